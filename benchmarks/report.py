"""The page and the result files on large crowds, and the start-up of `ibcc fit`. All data is simulated.

python -m benchmarks.report [page] [start] [files]
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

import ibcc
from benchmarks.harness import print_table, run_process


def page(folder: Path) -> list[dict]:
    """Writing report.html with its check against voting done, as `ibcc fit` has it."""
    from ibcc.kinds.choice import Choice
    from ibcc.report.blocks import Run
    from ibcc.report.page import question_page

    rows = []
    for n_items, n_workers in (1_000, 100), (100_000, 10_000), (1_000_000, 100_000):
        crowd = ibcc.simulate(n_items=n_items, n_workers=n_workers, n_classes=3)
        result = Choice.of(ibcc.IBCC("vb").fit(crowd.labels, crowd.gold(0.05)))
        result.summary()
        start = time.perf_counter()
        question_page(result, Run()).write(folder / "report.html")
        seconds, size = time.perf_counter() - start, (folder / "report.html").stat().st_size / 1e6
        rows.append({"items": n_items, "workers": n_workers, "seconds": seconds, "page MB": size})
    return rows


def start(folder: Path) -> list[dict]:
    """Whole processes, the best of three after one that fills the caches."""
    ibcc.simulate(n_items=2_000, n_workers=100).frame.to_csv(folder / "labels.csv", index=False)
    fit = ("-m", "ibcc", "fit", folder / "labels.csv", "--out", folder / "out")
    commands = {
        "ibcc --help": ("-m", "ibcc", "--help"),
        "ibcc fit --no-report, 10,000 labels": (*fit, "--no-report"),
        "ibcc fit, 10,000 labels": fit,
        "import crowdkit.aggregation": ("-c", "import crowdkit.aggregation"),
    }
    return [
        {"process": name, "seconds": min([run_process(*words)[0] for _ in range(4)][1:])}
        for name, words in commands.items()
    ]


def files(folder: Path, n_items: int = 10_000_000, n_workers: int = 1_000_000) -> list[dict]:
    """Writing the tables and the model, and the memory that takes beyond the fitted model's own."""
    frame = ibcc.simulate(n_items=n_items, n_workers=n_workers, n_classes=3, labels_per_item=2).frame
    project = ibcc.Project(method="vb", max_iter=3, tol=0, report=False).fit(
        frame[["item", "worker", "label"]]
    )
    del frame
    process, done = psutil.Process(), threading.Event()
    used = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            used.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    begun = time.perf_counter()
    project.save(folder)
    seconds = time.perf_counter() - begun
    done.set()
    return [
        {"items": n_items, "workers": n_workers, "seconds": seconds, "extra MB": (max(used) - used[0]) / 1e6}
    ]


if __name__ == "__main__":
    for name in sys.argv[1:] or ["page", "start", "files"]:
        with tempfile.TemporaryDirectory() as scratch:
            print_table({"page": page, "start": start, "files": files}[name](Path(scratch)))
