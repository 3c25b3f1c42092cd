"""The default model's accuracy, calibration and speed, beside its peers.

python -m benchmarks.accuracy [sets] [families] [few_labels] [ordered] [classes] [speed] [updates] [limits] [plot]

Without arguments it runs all but `plot`, which redraws docs/images/calibration.png. The eleven further sets are
read from IBCC_DATA. baselines.csv holds the peers' scores without gold, with default settings: crowd-kit 1.4.2's
ds, glad and mace, Li's ibcc, bwa and ebcc (best of 3 starts, 1 on sets over 30,000 labels), and CrowdFM.
"""

import copy
import functools
import os
import sys
import time
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ibcc
from benchmarks.harness import best_time, print_table
from ibcc import datasets
from ibcc.metrics.scores import credit, log_loss
from ibcc.models.auto import engine as auto
from ibcc.models.auto.prior import DEFAULTS, Constants
from ibcc.models.engine import Design, EngineSettings, lay_out
from ibcc.models.methods import make_method

SONYC = [name for name in datasets.names() if name.startswith("sonyc")]
STANDARD = [name for name in datasets.names() if name not in SONYC]
FURTHER = Path(os.environ.get("IBCC_DATA", ""), "more_benchmarks")
MORE = sorted(path.name for path in FURTHER.glob("*/"))
GROUPS = {"17 standard": STANDARD, "8 SONYC": SONYC} | ({"11 further": MORE} if MORE else {})
ALL = STANDARD + SONYC + MORE
FAMILIES = {
    "entity matching": ("product", "zencrowd"),
    "sentences": ("cf", "rte", "sp", "tweet"),
    "relevance": ("adult", "trec", "web", "abstracts"),
    "images": ("bluebird", "dog", "face", "objects", "waterbirds"),
    "sounds": ("ms", "sonyc"),
    "radiology": ("chexpert", "viper"),
    "quizzes": ("quiz",),
}
"""How the names of each family's sets begin."""


@functools.cache
def load(name: str) -> datasets.Dataset:
    if name not in MORE:
        return datasets.load(name)
    truth = pd.read_csv(FURTHER / name / "truth.csv", index_col="item")["truth"]
    return datasets.Dataset(ibcc.Labels.from_frame(pd.read_csv(FURTHER / name / "label.csv")), truth)


def fitted(name: str, method: str = "auto", **settings: Any) -> Any:
    return make_method(method, **settings).fit(load(name).labels)


def aligned(proba: pd.DataFrame, truth: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    truth = truth[truth.index.isin(proba.index)]
    proba = proba.reindex(index=truth.index, columns=proba.columns.union(truth.unique()), fill_value=0)
    return proba.to_numpy(float), proba.columns.get_indexer(truth)


def scores(proba: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    values, codes = aligned(proba, truth)
    right, sure = credit(values, codes), values.max(axis=1) > 0.99
    counts = {"sure": sure.sum(), "sure and wrong": (1 - right[sure]).sum()}
    return {"accuracy": 100 * right.mean(), "log_loss": log_loss(values, codes)} | counts


@functools.cache
def scores_by_set(method: str) -> pd.DataFrame:
    return pd.DataFrame([scores(fitted(name, method).proba_, load(name).gold) for name in ALL], ALL)


def summary(table: pd.DataFrame) -> dict[str, str]:
    """Accuracy and log-loss on each group of sets that the table has in full, and its worst loss to the vote."""
    table = table.reindex(ALL)
    means = {group: table.loc[names].mean(skipna=False) for group, names in GROUPS.items()}
    loss = scores_by_set("vote")["accuracy"] - table["accuracy"]
    row = {
        group: "{accuracy:.1f}, {log_loss:.2f}".format(**mean).replace("nan, nan", "")
        for group, mean in means.items()
    }
    row["worst loss to vote"] = f"{loss.max():.1f} ({loss.idxmax()})" if loss.max() > 0 else ""
    if "sure" in table:
        wrong, sure = table[["sure and wrong", "sure"]].sum()
        row["wrong over 99%"] = f"{wrong:,.0f} of {sure:,.0f}"
    return row


def sets() -> None:
    """No gold in any fit."""
    peers = pd.read_csv(Path(__file__).with_name("baselines.csv"), index_col=["method", "set"])
    peers = peers.drop("vote").assign(accuracy=lambda table: 100 * table["accuracy"])
    tables = {method: scores_by_set(method) for method in ("auto", "vb", "vote")}
    tables |= {f"peer {method}": peers.loc[method] for method in peers.index.unique("method")}
    print_table([{"method": method} | summary(table) for method, table in tables.items()])
    best = peers.groupby("set").agg({"accuracy": "max", "log_loss": "min"})
    shown = {"auto": tables["auto"], "vb": tables["vb"], "vote": tables["vote"], "best peer": best}
    print_table(
        [
            {"set": name}
            | {
                method: "{accuracy:.1f}, {log_loss:.2f}".format(**table.loc[name])
                for method, table in shown.items()
            }
            for name in tables["auto"].index
        ]
    )


def crowd_kit(frame: pd.DataFrame) -> pd.DataFrame:
    from crowdkit.aggregation import DawidSkene

    return DawidSkene().fit_predict_proba(frame.rename(columns={"item": "task"}))


def labelled_gold(name: str) -> pd.Series:
    labels, truth = load(name)
    return truth[truth.index.isin(labels.items)]


def random_constants(rng: np.random.Generator) -> Constants:
    """Each from half to twice its default, and the levels over most of their range."""
    scaled = {
        name: value * 2 ** rng.uniform(-1, 1) for name, value in asdict(DEFAULTS).items() if name != "clarity"
    }
    clarity = rng.uniform(0.05, 0.3), rng.uniform(0.4, 0.7), rng.uniform(0.8, 0.97)
    return Constants(**scaled | {"assumed_accuracy": rng.uniform(0.7, 0.95), "clarity": clarity})


def families(n_candidates: int = 60) -> None:
    """Each family is scored with the random constants that did best on the other families."""
    rng = np.random.default_rng(0)
    candidates, results = [random_constants(rng) for _ in range(n_candidates)], {}
    for name in ALL:
        model = fitted(name, "vb")
        design = Design(lay_out(model.problem_, None), model.problem_.answer_class, model.state_.prior)
        for at, constants in enumerate(candidates):
            proba = auto.fit(design, EngineSettings(), constants=constants).proba
            results[at, name] = scores(
                pd.DataFrame(proba, model.proba_.index, model.classes_), load(name).gold
            )
    table = pd.DataFrame(results).T
    # A point of accuracy is worth 0.02 of log-loss.
    merit = (table["accuracy"] - 50 * table["log_loss"]).unstack()
    members = [[name for name in ALL if name.startswith(starts)] for starts in FAMILIES.values()]
    held_out = pd.concat(
        table.loc[merit.drop(columns=names).mean(axis=1).idxmax()].loc[names] for names in members
    )
    rows = {"chosen without the family": held_out, "median candidate": table.groupby(level=1).median()}
    print_table([{"constants": kind} | summary(each) for kind, each in rows.items()])


def few_labels() -> None:
    """The model is fitted on half of each of the 17 sets' items, and shown the first labels of the others."""
    shown: dict[tuple[str, int], list[pd.DataFrame]] = {}
    for name in STANDARD:
        frame, truth = load(name).labels.to_frame().sample(frac=1, random_state=0), load(name).gold
        new = frame["item"].isin(truth.index[::2])
        for method in ("auto", "vb"):
            model = ibcc.IBCC(method).fit(frame[~new])
            for n_labels in (1, 2, 3, 5):
                proba, codes = aligned(model.predict_proba(frame[new].groupby("item").head(n_labels)), truth)
                items = pd.DataFrame({"stated, %": proba.max(axis=1), "right, %": credit(proba, codes)})
                shown.setdefault((method, n_labels), []).append(100 * items)
    print_table(
        [
            {"method": method, "labels": n_labels}
            | pd.concat(each).mean().to_dict()
            | {"right when over 95%": pd.concat(each).query("`stated, %` > 95")["right, %"].mean()}
            for (method, n_labels), each in shown.items()
        ]
    )


def ordered() -> None:
    """The two sets whose classes are a scale."""
    print_table(
        [
            {"set": name, "ordered": flag} | scores(fitted(name, ordered=flag).proba_, load(name).gold)
            for name in ("web", "adult")
            for flag in (False, True)
        ]
    )


def classes() -> None:
    """Accuracy on simulated crowds with many classes and 5 labels an item."""
    rows = []
    for n_classes in (50, 100):
        for n_items, n_workers in ((1000, 100), (10_000, 100)):
            crowd = ibcc.simulate(n_items, n_workers, n_classes, 5)
            each = {method: make_method(method).fit(crowd.labels).proba_ for method in ("auto", "vote", "vb")}
            if n_items <= 1000:
                each["crowd-kit"] = crowd_kit(crowd.frame)
            accuracies = {method: scores(proba, crowd.truth)["accuracy"] for method, proba in each.items()}
            rows.append({"classes": n_classes, "items": n_items} | accuracies)
    print_table(rows)


def million(per_item: int, n_workers: int) -> pd.DataFrame:
    crowd = ibcc.simulate(1_000_000 // per_item, n_workers, 3, per_item, difficulty=0.2)
    return crowd.frame[["item", "worker", "label"]]


def speed() -> None:
    """From a frame of 1M simulated labels in 3 classes to probabilities, with each method's defaults."""
    rows = []
    for per_item, n_workers in ((5, 2000), (10, 50_000)):
        frame = million(per_item, n_workers)
        own = best_time(lambda frame=frame: ibcc.IBCC("auto").fit(frame).proba_)
        peer = best_time(lambda frame=frame: crowd_kit(frame))
        rows.append(
            {
                "labels an item": per_item,
                "workers": n_workers,
                "auto, s": own,
                "crowd-kit, s": peer,
                "ratio": peer / own,
            }
        )
    print_table(rows)


def updates() -> None:
    """Adding the last 1% of 1M simulated labels."""
    rows = []
    for per_item, n_workers in ((5, 2000), (10, 50_000), (3, 2000)):
        frame = million(per_item, n_workers)
        cut = len(frame) * 99 // 100
        before, times = ibcc.IBCC("auto").fit(frame[:cut]), []
        for model in (copy.deepcopy(before) for _ in range(3)):
            start = time.perf_counter()
            model.partial_fit(frame[cut:])
            times.append(time.perf_counter() - start)
        refit = ibcc.IBCC("auto")
        seconds = best_time(lambda refit=refit, frame=frame: refit.fit(frame))
        rows.append(
            {"labels an item": per_item, "workers": n_workers, "refit over update": seconds / min(times)}
            | {"same class, %": f"{100 * (model.labels_ == refit.labels_).mean():.2f}"}
        )
    print_table(rows)


def limits() -> None:
    """Simulated crowds on which the default is no better than the published model."""
    crowds = {
        "independent workers": ibcc.simulate(5000, 100, 5, 5),
        "5% class, hard items": ibcc.simulate(8000, 300, None, 8, class_shares=[0.95, 0.05], difficulty=0.3),
    }
    print_table(
        [
            {"crowd": kind, "method": method}
            | scores(make_method(method).fit(crowd.labels).proba_, crowd.truth)
            for kind, crowd in crowds.items()
            for method in ("auto", "vb", "vote")
        ]
    )


def plot() -> None:
    """How often the likeliest class is wrong, against how often it is said to be, pooled over the 17 sets."""

    from ibcc.report.plots import style

    ax = style.axes(size=(5.6, 4.6))
    ax.plot([1e-3, 0.7], [1e-3, 0.7], color=style.GREY, linewidth=1, label="perfect calibration")
    for position, method in enumerate(("auto", "vb")):
        each = [aligned(fitted(name, method).proba_, load(name).gold) for name in STANDARD]
        stated = np.concatenate([1 - proba.max(axis=1) for proba, _ in each]).clip(1e-3)
        items = pd.DataFrame(
            {"stated": stated, "wrong": np.concatenate([1 - credit(*pair) for pair in each])}
        )
        bins = items.groupby(np.digitize(stated, [0.002, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4]))
        points = bins.mean()[bins.size() >= 100]
        ax.plot(points["stated"], points["wrong"], marker="o", label=method, **style.line_style(position))
    ax.set(
        xscale="log",
        yscale="log",
        xlabel="Stated chance of being wrong (0.1% or more)",
        ylabel="Share that is wrong",
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.legend(frameon=False, loc="lower right")
    style.save_figure(ax, Path(__file__).parents[1] / "docs" / "images" / "calibration.png")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    PARTS = {
        part.__name__: part for part in (sets, families, few_labels, ordered, classes, speed, updates, limits)
    }
    for chosen in sys.argv[1:] or PARTS:
        part = (PARTS | {"plot": plot})[chosen]
        print(f"## {chosen}: {part.__doc__}\n")
        part()
