"""The default model on rare classes and on sparse labels, beside `vb` and voting. No fit has gold.

python -m benchmarks.rare_classes [simulated] [real]

The finer SONYC questions need IBCC_DATA.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ibcc
from benchmarks.accuracy import SONYC, STANDARD, labelled_gold, load, scores
from benchmarks.harness import print_table
from ibcc.data.simulate import WorkerType
from ibcc.models.methods import make_method

METHODS = ("auto", "vb", "vote")
SHARES = (0.01, 0.05, 0.2)
CROWDS: dict[str, dict[str, Any]] = {
    "2 classes": {"n_classes": 2},
    "2 classes, hard items": {"n_classes": 2, "difficulty": 0.3},
    "5 classes": {"n_classes": 5},
    "5 classes, hard items": {"n_classes": 5, "difficulty": 0.3},
    "half guess": {"n_classes": 2, "types": [0.85, 0.5]},
    "15% swap classes": {
        "n_classes": 2,
        "types": [WorkerType("good", 0.85, 0.85), WorkerType("swapping", 0.15, 0.15)],
    },
}
Case = tuple[Any, pd.Series]


def measure(labels: Any, truth: pd.Series) -> dict[str, float]:
    models = {method: make_method(method).fit(labels) for method in METHODS}
    each = {method: scores(model.proba_, truth) for method, model in models.items()}
    rarest = truth.value_counts().idxmin()
    return {
        f"{method} {name}": each[method][name] for method in METHODS for name in ("accuracy", "log_loss")
    } | {
        "gap": each["auto"]["accuracy"] - max(each["vb"]["accuracy"], each["vote"]["accuracy"]),
        "true share": 100 * (truth == rarest).mean(),
        "fitted share": 100 * models["auto"].class_shares_[rarest],
        "mean probability": 100 * models["auto"].proba_[rarest].mean(),
    }


def summary(table: pd.DataFrame) -> dict[str, Any]:
    mean = table.mean()
    cells = {
        method: f"{mean[f'{method} accuracy']:.1f}, {mean[f'{method} log_loss']:.2f}" for method in METHODS
    }
    return {"cases": len(table)} | cells | {"worst gap": f"{table['gap'].min():.1f}"}


def simulated() -> None:
    """3,000 items; a class of 1, 5 or 20%; 3, 5, 10 or 20 labels an item; 30 busy workers or 1,500 occasional."""
    results = {}
    # These seeds are not those of the crowds on which the constants were chosen.
    for seed, case in enumerate(product(CROWDS, SHARES, (3, 5, 10, 20), (30, 1500)), 1000):
        kind, share, n_labels, n_workers = case
        n_common = CROWDS[kind]["n_classes"] - 1
        shares = [(1 - share) / n_common] * n_common + [share]
        crowd = ibcc.simulate(
            3000, n_workers, labels_per_item=n_labels, class_shares=shares, seed=seed, **CROWDS[kind]
        )
        results[case] = measure(crowd.labels, crowd.truth)
    table, rows = pd.DataFrame(results).T, []
    for kind, cases in table.groupby(level=0, sort=False):
        by_share = cases.groupby(level=1).mean()
        shown = {
            name: ", ".join(map("{:.0f}".format, by_share[name]))
            for name in ("fitted share", "mean probability")
        }
        rows.append({"crowd": kind} | summary(cases) | shown)
    print_table(rows)


def thinned() -> Iterator[Case]:
    """Each two-class standard set, with either class cut to 5% of its gold items."""
    for name in STANDARD:
        truth, frame = labelled_gold(name), load(name).labels.to_frame()
        for rare in np.unique(truth) if truth.nunique() == 2 else ():
            common, others = truth[truth != rare], truth[truth == rare]
            kept = pd.concat([common, others.sample(len(common) // 19, random_state=0)])
            yield frame[frame["item"].isin(kept.index)], kept


def sparse() -> Iterator[Case]:
    """Each of the 25 sets, with 80% of its items cut to one label, 15% to two and 5% to three."""
    for name in STANDARD + SONYC:
        frame = load(name).labels.to_frame().sample(frac=1, random_state=1)
        by_item = frame.groupby("item")
        most = np.random.default_rng(1).choice([1, 2, 3], by_item.ngroups, p=[0.8, 0.15, 0.05])
        yield frame[by_item.cumcount() < most[by_item.ngroup()]], labelled_gold(name)


def finer_sounds() -> Iterator[Case]:
    """SONYC's finer questions that have three positive gold items or more."""
    table = pd.read_csv(Path(os.environ["IBCC_DATA"], "citizen_science", "sonyc_annotations.csv"))
    table = table.rename(columns={"audio_filename": "item", "annotator_id": "worker"})
    for question in table.filter(regex=r"^\d-.*presence$"):
        rows = table.loc[table[question] >= 0, ["item", "worker", question]].rename(
            columns={question: "label"}
        )
        truth = rows[rows["worker"] == 0].groupby("item")["label"].first()
        if truth.sum() >= 3:
            yield rows[rows["worker"] > 0], truth


def real() -> None:
    """Real labels."""
    kinds = {"a class cut to 5%": thinned, "most items cut to one label": sparse}
    if os.environ.get("IBCC_DATA"):
        kinds["finer SONYC questions"] = finer_sounds
    rows = []
    for kind, cases in kinds.items():
        table = pd.DataFrame([measure(*case) for case in cases()])
        shares = table[["true share", "fitted share", "mean probability"]].mean()
        rows.append({"data": kind} | summary(table) | shares.round().to_dict())
    print_table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for chosen in sys.argv[1:] or ("simulated", "real"):
        part = {"simulated": simulated, "real": real}[chosen]
        print(f"## {chosen}: {part.__doc__}\n")
        part()
