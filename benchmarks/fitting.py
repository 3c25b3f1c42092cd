"""Variational IBCC beside crowd-kit's DawidSkene and a SciPy-sparse version, on simulated labels.

python -m benchmarks.fitting [whole] [iteration] [growth] [threads]

Each side's time is the best of the same number of runs. ibcc uses all cores, and each peer uses one.
"""

import sys
import warnings

import pandas as pd

import ibcc
from benchmarks.harness import best_time, print_table
from benchmarks.sparse_vb import SparseVB


def shuffled(n_labels: int, n_classes: int, n_workers: int = 2000) -> pd.DataFrame:
    simulation = ibcc.simulate(n_labels // 10, n_workers, n_classes, labels_per_item=10, seed=n_classes)
    return simulation.frame[["item", "worker", "label"]].sample(frac=1, random_state=0, ignore_index=True)


def with_text_ids(frame: pd.DataFrame) -> pd.DataFrame:
    """File names for items, and account names for workers."""
    text = frame.astype(str)
    return text.assign(item="IMG_" + text["item"].str.zfill(8) + ".jpg", worker="volunteer_" + text["worker"])


def ours(frame: pd.DataFrame, iterations: int, n_jobs: int | None = None) -> float:
    model = ibcc.IBCC("vb", max_iter=iterations, tol=0, n_jobs=n_jobs)
    return best_time(lambda: model.fit(frame).proba_)


def crowd_kit(frame: pd.DataFrame, iterations: int) -> float:
    from crowdkit.aggregation import DawidSkene

    renamed = frame.rename(columns={"item": "task"})
    return best_time(lambda: DawidSkene(n_iter=iterations, tol=-float("inf")).fit_predict_proba(renamed))


def whole() -> None:
    """From a shuffled frame of 1M labels to probabilities, in ten iterations."""
    rows = []
    for n_classes in (2, 10):
        numbered = shuffled(1_000_000, n_classes)
        for ids, frame in (("integer", numbered), ("text", with_text_ids(numbered))):
            own, sparse = ours(frame, 10), best_time(lambda frame=frame: SparseVB(frame).fit(10))
            peer = crowd_kit(frame, 10)
            rows.append(
                {"classes": n_classes, "ids": ids, "ibcc, ms": 1e3 * own}
                | {"x crowd-kit": peer / own, "x SciPy sparse": sparse / own}
            )
    print_table(rows)


def iteration() -> None:
    """One iteration on 1M labels: the difference between a long and a short fit, over the iterations between."""
    rows = []
    for n_classes, extra in ((2, 100), (10, 50), (50, 20)):
        frame = shuffled(1_000_000, n_classes)
        own = (ours(frame, 1 + extra) - ours(frame, 1)) / extra
        row = {
            "classes": n_classes,
            "ibcc, ms": 1e3 * own,
            "x SciPy sparse": best_time(SparseVB(frame).iterate) / own,
        }
        if n_classes <= 10:
            row["x crowd-kit"] = (crowd_kit(frame, 11) - crowd_kit(frame, 1)) / 10 / own
        rows.append(row)
    print_table(rows)


def growth() -> None:
    """From 1M labels by 10,000 workers to 10M by 100,000, with log-normal activity: a frame to ten iterations."""
    rows = []
    for n_classes in (2, 3, 10):
        small, large = (ours(shuffled(n, n_classes, n // 100), 10) for n in (1_000_000, 10_000_000))
        rows.append({"classes": n_classes, "1M, ms": 1e3 * small, "10M, ms": 1e3 * large, "x": large / small})
    print_table(rows)


def threads() -> None:
    """Twenty iterations on 10M labels, on one thread and on all."""
    from ibcc.kernels.threads import available_cores

    rows = []
    for n_classes, n_workers in ((3, 100_000), (10, 2000)):
        labels = ibcc.Labels.from_frame(shuffled(10_000_000, n_classes, n_workers))
        one, every = (ours(labels, 20, n_jobs) for n_jobs in (1, -1))
        rows.append(
            {"classes": n_classes, "workers": n_workers, "1 thread, s": one}
            | {f"{available_cores()} threads, s": every, "speed-up": one / every}
        )
    print_table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (whole, iteration, growth, threads):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(part.__doc__, end="\n\n")
            part()
