"""The default model's accuracy, calibration and speed, beside its peers.

python -m benchmarks.accuracy [sets] [gold] [scarce_gold] [families] [few_labels]
                              [ordered] [classes] [speed] [updates] [batches] [limits] [plot]

Without arguments it runs all but `plot`, which redraws docs/images/calibration.png. `reefdiver` needs IBCC_DATA.
baselines.csv holds the peers' scores without gold, with default settings: crowd-kit 1.4.2's ds, glad and mace,
and Li's ibcc, bwa and ebcc (best of 3 starts, 1 on sets over 30,000 labels).
"""

import copy
import functools
import os
import sys
import time
import warnings
from collections.abc import Callable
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
from ibcc.models.engine import Design, Settings, lay_out
from ibcc.models.methods import make_method

SONYC = [name for name in datasets.names() if name.startswith("sonyc")]
STANDARD = [name for name in datasets.names() if name not in SONYC]
REEF = ["reefdiver"] if os.environ.get("IBCC_DATA") else []
FAMILIES = {
    "entity matching": ["product", "zencrowd_all", "zencrowd_in", "zencrowd_us"],
    "sentences": ["cf", "cf_amt", "rte", "sp", "sp_amt", "tweet_sentiment"],
    "web pages": ["adult", "trec", "web"],
    "images": ["bluebird", "dog", "face"],
    "sounds": ["ms", *SONYC],
}
load = functools.cache(datasets.load)


def fitted(name: str, method: str = "auto", gold: pd.Series | None = None, **settings: Any) -> Any:
    labels, truth = load(name)
    classes = sorted(truth.unique()) if name == "reefdiver" else None
    return make_method(method, classes=classes, **settings).fit(labels, gold)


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
    names = STANDARD + SONYC + REEF
    return pd.DataFrame([scores(fitted(name, method).proba_, load(name).gold) for name in names], names)


def summary(table: pd.DataFrame) -> dict[str, str]:
    standard, sonyc = table.loc[STANDARD], table.loc[SONYC]
    row = {
        "17 sets, %": f"{standard['accuracy'].mean():.2f}",
        "log-loss": f"{standard['log_loss'].mean():.3f}",
        "SONYC, %": f"{sonyc['accuracy'].mean():.2f}",
        "SONYC log-loss": f"{sonyc['log_loss'].mean():.3f}",
    }
    if "sure" in table:
        wrong, sure = standard[["sure and wrong", "sure"]].sum()
        row["wrong over 99%"] = f"{wrong / sure:.1%} of {sure:,.0f}"
    return row


def worst_loss(table: pd.DataFrame) -> dict[str, str]:
    loss = (scores_by_set("vote")["accuracy"] - table["accuracy"])[STANDARD + SONYC]
    return {"worst loss to vote": f"{loss.max():.1f} ({loss.idxmax()})" if loss.max() > 0 else ""}


def sets() -> None:
    """No gold in any fit."""
    peers = pd.read_csv(Path(__file__).with_name("baselines.csv"), index_col=["method", "set"])
    peers = peers.drop("vote").assign(accuracy=lambda table: 100 * table["accuracy"])
    tables = {method: scores_by_set(method) for method in ("auto", "vb", "vote")}
    tables |= {f"peer {method}": peers.loc[method] for method in peers.index.unique("method")}
    print_table([{"method": method} | summary(table) | worst_loss(table) for method, table in tables.items()])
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


def crowd_kit(frame: pd.DataFrame, gold: pd.Series | None = None) -> pd.DataFrame:
    from crowdkit.aggregation import DawidSkene

    return DawidSkene().fit_predict_proba(frame.rename(columns={"item": "task"}), gold)


def labelled_gold(name: str) -> pd.Series:
    labels, truth = load(name)
    return truth[truth.index.isin(labels.items)]


def gold(draws: int = 2) -> None:
    """A tenth of the gold is given to each method, and the rest is scored."""
    results: dict[str, dict[Any, Any]] = {"auto": {}, "auto, no gold": {}, "crowd-kit DawidSkene": {}}
    for name in STANDARD + SONYC + REEF:
        truth, frame, unaided = labelled_gold(name), load(name).labels.to_frame(), fitted(name).proba_
        for seed in range(draws):
            given = truth.sample(frac=0.1, random_state=seed)
            each = fitted(name, gold=given).proba_, unaided, crowd_kit(frame, given)
            for result, proba in zip(results.values(), each, strict=True):
                result[name, seed] = scores(proba, truth.drop(given.index))
    tables = {method: pd.DataFrame(result).T.groupby(level=0).mean() for method, result in results.items()}
    print_table(
        [
            {"method": method}
            | summary(table.drop(columns="sure"))
            | {name: "{accuracy:.1f}, {log_loss:.2f}".format(**table.loc[name]) for name in REEF}
            for method, table in tables.items()
        ]
    )
    lead = tables["auto"]["accuracy"] - tables["crowd-kit DawidSkene"]["accuracy"]
    print("Behind crowd-kit's accuracy on:", lead[lead < -0.05].round(1).to_dict(), "\n")


def favouring(odds: float) -> Callable[[pd.Series, np.random.Generator], pd.Series]:
    """Draws a tenth of the gold, or half of one random class if that is less, with these odds for that class."""

    def draw(truth: pd.Series, rng: np.random.Generator) -> pd.Series:
        favoured = (truth == rng.choice(truth.unique())).to_numpy()
        weights, size = np.where(favoured, odds, 1.0), max(1, min(len(truth) // 10, favoured.sum() // 2))
        return truth.iloc[rng.choice(len(truth), size, replace=False, p=weights / weights.sum())]

    return draw


def scarce_gold(draws: int = 20) -> None:
    """Points of accuracy gained, on the other items, over a fit without gold."""
    kinds = {
        "ten items": lambda truth, rng: truth.sample(10, random_state=rng),
        "one class, 5 to 1": favouring(5),
        "one class, 20 to 1": favouring(20),
        "one class only": favouring(1e12),
    }
    gains: dict[str, dict[str, float]] = {kind: {} for kind in kinds}
    for name in STANDARD + SONYC:
        truth, unaided = labelled_gold(name), fitted(name).proba_
        for kind, draw in kinds.items():
            each = []
            for seed in range(draws):
                given = draw(truth, np.random.default_rng(seed))
                rest, aided = truth.drop(given.index), fitted(name, gold=given).proba_
                each.append(scores(aided, rest)["accuracy"] - scores(unaided, rest)["accuracy"])
            gains[kind][name] = float(np.mean(each))
    print_table(
        [
            {
                "gold": kind,
                "mean of 25 sets": f"{gain.mean():+.2f}",
                "sets that lose over 0.2": (gain < -0.2).sum(),
            }
            | {"worst set": f"{gain.min():+.1f} ({gain.idxmin()})"}
            for kind, gain in pd.DataFrame(gains).items()
        ]
    )


def random_constants(rng: np.random.Generator) -> Constants:
    """Strengths from a quarter to four times the defaults, and the others over most of their range."""
    scaled = {
        name: value * 4 ** rng.uniform(-1, 1)
        for name, value in asdict(DEFAULTS).items()
        if "strength" in name
    }
    return Constants(
        **scaled,
        assumed_clarity=rng.uniform(0.5, 0.95),
        least_lead=rng.uniform(0, 0.5),
        clarity=(rng.uniform(0.05, 0.35), rng.uniform(0.4, 0.7), rng.uniform(0.8, 0.97)),
        vote_anchor=rng.uniform(0, 1),
        least_weight=rng.uniform(0, 0.5),
        most_weight=rng.uniform(0.5, 1),
        full_gain=rng.uniform(0.005, 0.05),
        visible_correlation=rng.uniform(1, 10),
        hidden_correlation=rng.uniform(0, 1),
        level_correlation=rng.uniform(0.1, 1),
    )


def families(n_candidates: int = 100) -> None:
    """Each family is scored with the random constants that did best on the other families, three times over."""
    print_table([row for seed in range(3) for row in leave_families_out(n_candidates, seed)])


def leave_families_out(n_candidates: int, seed: int) -> list[dict[str, str]]:
    rng = np.random.default_rng(seed)
    candidates, results = [random_constants(rng) for _ in range(n_candidates)], {}
    for name in STANDARD + SONYC:
        model = fitted(name, "vb")
        design = Design(lay_out(model.problem_, None), model.problem_.answer_class, model.state_.prior)
        for at, constants in enumerate(candidates):
            proba = auto.fit(design, Settings(), constants=constants).proba
            results[at, name] = scores(
                pd.DataFrame(proba, model.proba_.index, model.classes_), load(name).gold
            )
    table = pd.DataFrame(results).T
    # A point of accuracy is worth 0.02 of log-loss.
    merit = (table["accuracy"] - 50 * table["log_loss"]).unstack()
    winners = {family: merit.drop(columns=names).mean(axis=1).idxmax() for family, names in FAMILIES.items()}
    held_out = pd.concat(table.loc[winners[family]].loc[names] for family, names in FAMILIES.items())
    rows = {"chosen without the family": held_out, "median candidate": table.groupby(level=1).median()}
    return [{"constants": kind} | summary(each) | worst_loss(each) for kind, each in rows.items()]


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
        peer = best_time(lambda frame=frame: crowd_kit(frame), 1)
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


def batches() -> None:
    """Agreement with one fit, when each of the 25 sets is shuffled and added in batches."""
    rows = []
    # Batches of a tenth are each fitted afresh; the small ones all continue from the first fit.
    for kind, cuts in {
        "ten equal": np.arange(1, 10) / 10,
        "92%, then 8 of 1%": np.arange(92, 100) / 100,
    }.items():
        same = []
        for name in STANDARD + SONYC:
            frame, model = load(name).labels.to_frame().sample(frac=1, random_state=0), ibcc.IBCC("auto")
            for batch in np.split(np.arange(len(frame)), (cuts * len(frame)).astype(int)):
                model.partial_fit(frame.iloc[batch])
            same.append((model.labels_ == fitted(name).labels_).mean())
        rows.append(
            {"batches": kind, "same class": f"{np.mean(same):.2%}", "in the worst set": f"{min(same):.2%}"}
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
        part.__name__: part
        for part in (
            sets,
            gold,
            scarce_gold,
            families,
            few_labels,
            ordered,
            classes,
            speed,
            updates,
            batches,
            limits,
        )
    }
    for chosen in sys.argv[1:] or PARTS:
        part = (PARTS | {"plot": plot})[chosen]
        print(f"## {chosen}: {part.__doc__}\n")
        part()
