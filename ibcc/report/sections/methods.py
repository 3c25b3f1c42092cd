"""How each method did on gold: the table, the curves, the threshold control and calibration."""

import math
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc.kernels.grouping import TIE_TOLERANCE
from ibcc.models.methods import METHODS
from ibcc.report.blocks import (
    Block,
    Column,
    Columns,
    Grid,
    Heading,
    More,
    Note,
    Picture,
    Run,
    Section,
    Threshold,
)
from ibcc.report.plots.curves import (
    all_roc_figure,
    leading_rows,
    plot_auc_gain,
    plot_calibration,
    plot_precision_recall,
    plot_roc,
    row_groups,
)
from ibcc.report.plots.diversity import plot_rank_score
from ibcc.text import count, percent, quoted, short_names, signed_interval

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison
    from ibcc.kinds.scoring import WholeComparison

# The threshold control offers at most this many classes, the commonest in the gold.
MOST_CLASSES = 120
# Its steps of recall are as fine as keeps all curves together within this many.
MOST_STEPS, STEPS = 60_000, (200, 100, 20)


def methods_section(comparison: "Comparison", run: Run, featured: str | None = None) -> Section:
    """`featured` is the row with which the threshold control and the calibration plot begin."""
    leading = leading_rows(comparison)
    featured = featured or leading[0]
    files = {} if run.compared else tables(comparison, "accuracy")
    note = Note(
        f"Each method is scored on {count(len(comparison.truth), 'gold item')}, and never on one that it "
        "learnt from: a plain name saw no gold, and a name with +gold is cross-validated. AUC is the chance "
        "that an item of the class outscores one of another; 0.5 is guessing. Lower log-loss is better."
    )
    blocks: list[Block] = [note, metrics_table(comparison)]
    if len(np.unique(comparison.truth)) < 2:
        return Section("methods", "Accuracy", blocks, files=files)
    blocks.append(_curves(comparison, leading))
    if len(leading) < len(comparison.scores):
        others: list[Block] = []
        for heading, rows in row_groups(comparison).items():
            others += [Heading(heading), _curves(comparison, rows)]
        blocks.append(More("The curves of all methods", [*others, _diversity(comparison)]))
    control, stops = _threshold(comparison, featured, run)
    caption = "A bar that does not cross 0 is a difference beyond noise."
    gain = Picture.of(caption, plot_auc_gain, comparison) if len(comparison.scores) > 3 else None
    blocks += [control, Columns([[_calibration(comparison, featured)], [gain]])]
    if len(comparison.classes) > 2:
        blocks += [Heading(f"Each class against the rest, for {featured}"), _by_class(comparison, featured)]
    return Section("methods", "Accuracy", blocks, {"thresholds": stops}, files)


def whole_section(comparison: "WholeComparison", run: Run) -> Section:
    """How often each method gets a whole subject right, and each of its tasks."""
    frame = comparison.metrics.reset_index()
    frame["interval"] = _intervals(frame, "accuracy", lambda low, high: f"{percent(low)} to {percent(high)}")
    frame["gain"] = (100 * frame["accuracy_vs_vote"]).map("{:+z.1f}".format)
    frame["gain_interval"] = _intervals(
        frame, "accuracy_vs_vote", lambda low, high: f"{100 * low:+z.1f} to {100 * high:+z.1f}"
    )
    frame.loc[frame["method"] == "vote", ["gain", "gain_interval"]] = None
    columns = {
        "task": Column("Task"),
        "method": Column("Method"),
        "n_gold": Column("Gold subjects", "count"),
        "accuracy": Column("Right", "share"),
        "interval": Column("95% interval", "number"),
        "gain": Column("Points over voting", "number"),
        "gain_interval": Column("95% interval", "number"),
    }
    note = (
        "No method saw the gold. A whole subject is right only if it matches all its gold. "
        f"The table is in metrics.{run.suffix}."
    )
    return Section("methods", "Accuracy", [Note(note), Grid.of("Methods by task", frame, columns)])


def tables(comparison: "Comparison", name: str) -> dict[str, pd.DataFrame]:
    """The metrics and, for more than two classes, those of each."""
    by_class = {f"{name}_by_class": comparison.by_class} if len(comparison.classes) > 2 else {}
    return {name: comparison.metrics, **by_class}


def figures(comparison: "Comparison") -> dict[str, Callable[[], Any]]:
    leading = leading_rows(comparison)
    drawn: dict[str, Callable[[], Any]] = {"roc.png": partial(plot_roc, comparison, methods=leading)}
    if len(leading) < len(comparison.scores):
        drawn["roc_all.png"] = partial(all_roc_figure, comparison)
    return drawn


def metrics_table(comparison: "Comparison") -> Grid:
    frame = comparison.metrics.reset_index()
    frame["interval"] = _intervals(frame, "auc")
    frame["gain_interval"] = _intervals(frame, "auc_vs_vote", signed_interval)
    frame["gain"] = frame["auc_vs_vote"].map("{:+z.3f}".format, na_action="ignore")
    frame.loc[frame["method"].isin(["vote", "vote+gold"]), ["gain", "gain_interval"]] = None
    columns = {
        "method": Column("Method"),
        "auc": Column("AUC", "number"),
        "interval": Column("95% interval", "number"),
        "gain": Column("Gain over voting", "number"),
        "gain_interval": Column("95% interval", "number"),
        "accuracy": Column("Accuracy", "share"),
        "average_precision": Column("Average precision", "number"),
        "log_loss": Column("Log-loss", "number"),
        "brier": Column("Brier score", "number"),
        "seconds": Column("Seconds", "number"),
    }
    second_kind = np.flatnonzero(frame["cross_validated"].ne(frame["cross_validated"].iloc[0]))
    return replace(Grid.of("Methods", frame, columns), rule_above=next(iter(second_kind.tolist()), None))


def _intervals(
    frame: pd.DataFrame, name: str, word: Callable[..., str] = "{:.3f} to {:.3f}".format
) -> list[str | None]:
    ends = zip(frame[f"{name}_low"], frame[f"{name}_high"], strict=True)
    return [None if np.isnan(low) else word(low, high) for low, high in ends]


def _curves(comparison: "Comparison", rows: list[str]) -> Columns:
    roc = "Nearer the top left is better; the diagonal is guessing."
    precision = "Nearer the top right is better. Precision depends on how common the class is in the gold."
    plots = {roc: plot_roc, precision: plot_precision_recall}
    return Columns([[Picture.of(caption, plot, comparison, methods=rows)] for caption, plot in plots.items()])


def _calibration(comparison: "Comparison", featured: str) -> Picture | None:
    probable = comparison.metrics["log_loss"].dropna().index
    wanted = dict.fromkeys([featured, "vb", "vote", "vote+gold", *probable[:1]])
    if not (rows := [row for row in wanted if row in probable][:3]):
        return None
    caption = (
        "Probabilities can be believed where the points lie on the diagonal. Larger points hold more items, "
        f"and the bars are 95% intervals for {rows[0]}."
    )
    return Picture.of(caption, plot_calibration, comparison, methods=rows)


def _diversity(comparison: "Comparison") -> Picture:
    code = comparison.positive_code
    code = int(np.bincount(comparison.truth).argmax()) if code is None else code
    rows = next(iter(row_groups(comparison).values()))
    scores = pd.DataFrame({row: comparison.scores[row][:, code] for row in rows})
    caption = (
        f"Each method's scores for {quoted(comparison.classes[code])}, from the highest down. Methods whose "
        "curves lie far apart are diverse, and may gain from being fused."
    )
    return Picture.of(caption, plot_rank_score, scores)


def _by_class(comparison: "Comparison", row: str) -> Grid:
    frame = comparison.by_class.loc[row].reset_index()
    frame["interval"] = _intervals(frame, "auc")
    columns = {
        "class": Column("Class"),
        "n_gold": Column("Gold items", "count"),
        "auc": Column("AUC", "number"),
        "interval": Column("95% interval", "number"),
        "average_precision": Column("Average precision", "number"),
    }
    return Grid.of("Each class against the rest", frame, columns)


def _threshold(comparison: "Comparison", featured: str, run: Run) -> tuple[Threshold, dict[str, Any]]:
    """The control, and for each method and class its cuts and the gold items that reach each."""
    sizes, classes = np.bincount(comparison.truth), comparison.classes
    codes = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MOST_CLASSES)]).tolist()
    n_steps = next((n for n in STEPS if n * len(codes) * len(comparison.scores) <= MOST_STEPS), STEPS[-1])
    by_class = comparison.by_class.to_dict("index")
    summary = (
        "For this class, the AUC is {auc:.3f} (95% interval {auc_low:.3f} to {auc_high:.3f}) and the average "
        "precision {average_precision:.3f}."
    )
    methods = []
    for row, scores in comparison.scores.items():
        curves = [
            _stops(scores[:, code], comparison.truth == code, n_steps)
            | {"summary": summary.format(**by_class[row, classes[code]])}
            for code in codes
        ]
        methods.append(_fitting(row, run, row == featured and not run.compared) | {"classes": curves})
    control = Threshold(
        methods=short_names(comparison.scores),
        classes=short_names(classes[codes], 60),
        first_method=list(comparison.scores).index(featured),
        first_class=codes.index(comparison.positive_code) if comparison.positive_code in codes else 0,
    )
    positives = [shlex.quote(f"--positive={name}") for name in classes[codes]]
    return control, {"methods": methods, "positives": positives}


def _fitting(row: str, run: Run, is_fitted: bool) -> dict[str, Any]:
    """The command that labels items by a row's method, if one does, and what to expect of it."""
    method, words = row.removesuffix("+gold"), []
    if is_fitted and run.out:
        words = ["update", run.out, *run.task]
    # Gold that comes with the labels cannot be left out, so a row that saw none has no command then.
    elif run.labels and method in METHODS and (run.gold or method != row):
        gold = run.gold if method != row else ()
        words = ["fit", *run.labels, *run.task, *gold, "--method", method, "--out", "results-with-cut"]
    elif run.saved and method in METHODS and method != row:
        words = ["update", *run.saved, "--method", method, "--out", "results-with-cut"]
    if not words:
        return {"command": "", "note": ""}
    if method == row and not is_fitted:
        note = "The command uses no gold, and gives these counts on the gold items."
    else:
        note = "These counts are on held-out gold. The command keeps each gold item at its known class."
    return {"command": shlex.join(["ibcc", *words]), "note": note}


def _stops(scores: np.ndarray, is_positive: np.ndarray, n_steps: int) -> dict[str, Any]:
    """Rising cuts, as they are typed, with the gold items in and outside the class that reach each.

    There is one just below and one just above the score at which each step of recall is reached, so that
    they are also the corners of the ROC curve. The first accepts every item.
    """
    hits, alarms, ranked = np.sort(scores[is_positive]), np.sort(scores[~is_positive]), np.sort(scores)
    # No cut can part two scores that differ only by rounding.
    gaps = np.flatnonzero(np.diff(ranked) > 4 * TIE_TOLERANCE * np.abs(ranked[1:]))
    lows, highs = ranked[gaps], ranked[gaps + 1]
    needed = -(-np.arange(1, n_steps + 1) * len(hits) // n_steps)
    above = np.searchsorted(lows, hits[-needed])
    chosen = np.intersect1d(np.r_[above - 1, above], np.arange(len(gaps)))
    cuts = {str(min(math.floor(ranked[0]), 0)), "0.5"}
    cuts |= set(map(_between, lows[chosen].tolist(), highs[chosen].tolist()))
    typed = sorted(cuts, key=float)
    values = np.array(typed, np.float64)
    least = values - TIE_TOLERANCE * np.abs(values)
    reaching = [(len(own) - np.searchsorted(own, least)).tolist() for own in (hits, alarms)]
    return {"cuts": typed, "hits": reaching[0], "alarms": reaching[1]}


def _between(low: float, high: float) -> str:
    """A number of few digits inside the gap, so that rounding in a later fit does not move a score across it."""
    middle = (low + high) / 2
    digits = math.floor(math.log10(max(abs(middle) / (high - low), 1))) + 2
    return f"{middle:.{min(digits, 17)}g}"
