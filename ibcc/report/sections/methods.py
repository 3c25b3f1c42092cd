"""How each method did on gold: the table, the curves, the threshold control and calibration."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc.metrics.scores import TIE_TOLERANCE
from ibcc.report.blocks import Column, Columns, Heading, Note, Picture, Section, Table, Threshold, name_of
from ibcc.report.plots.curves import (
    plot_auc_gain,
    plot_calibration,
    plot_precision_recall,
    plot_roc,
    row_groups,
)
from ibcc.report.plots.diversity import plot_rank_score
from ibcc.text import count

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison

STEPS = 100
# The threshold control offers at most this many classes, the commonest in the gold.
MOST_CLASSES = 120


def methods_section(comparison: "Comparison", featured: str | None = None) -> Section:
    """`featured` is the row with which the threshold control and the calibration plot begin."""
    featured = featured or next(iter(comparison.scores))
    blocks: list[Any] = [
        Note(
            f"Each method is scored on {count(len(comparison.truth), 'gold item')}, and never on one that it "
            "learnt from: a plain name saw no gold, and a name with +gold is cross-validated. AUC is the chance "
            "that an item of the class outscores one of another; 0.5 is guessing. Lower log-loss is better."
        ),
        metrics_table(comparison),
    ]
    if len(np.unique(comparison.truth)) < 2:
        return Section("methods", "Accuracy", blocks)
    control, counts = _threshold(comparison, featured)
    blocks += [*_curves(comparison), Columns([[control], _calibration(comparison, featured)])]
    if len(comparison.scores) > 3:
        blocks += _gain_and_diversity(comparison)
    if len(comparison.classes) > 2:
        blocks += [Heading(f"Each class against the rest, for {featured}"), _by_class(comparison, featured)]
    return Section("methods", "Accuracy", blocks, {"thresholds": counts})


def metrics_table(comparison: "Comparison") -> Table:
    frame = comparison.metrics.reset_index()
    frame["interval"] = _intervals(frame, "auc", "{:.3f} to {:.3f}")
    frame["gain_interval"] = _intervals(frame, "auc_vs_vote", "{:+z.3f} to {:+z.3f}")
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
    return replace(Table.of("Methods", frame, columns), rule_above=next(iter(second_kind.tolist()), None))


def _intervals(frame: pd.DataFrame, name: str, wording: str) -> list[str | None]:
    ends = zip(frame[f"{name}_low"], frame[f"{name}_high"], strict=True)
    return [None if np.isnan(low) else wording.format(low, high) for low, high in ends]


def _curves(comparison: "Comparison") -> list[Any]:
    blocks: list[Any] = []
    for heading, rows in row_groups(comparison).items():
        roc = Picture.of(
            "Nearer the top left is better; the diagonal is guessing.", plot_roc, comparison, methods=rows
        )
        caption = "Nearer the top right is better. Precision depends on how common the class is in the gold."
        precision = Picture.of(caption, plot_precision_recall, comparison, methods=rows)
        blocks += [Heading(heading) if heading else None, Columns([[roc], [precision]])]
    return blocks


def _calibration(comparison: "Comparison", featured: str) -> list[Picture]:
    probable = comparison.metrics["log_loss"].dropna().index
    rows = [
        row for row in dict.fromkeys([featured, "vb", "vote", "vote+gold", *probable[:1]]) if row in probable
    ][:3]
    if not rows:
        return []
    caption = (
        "Probabilities can be believed where the points lie on the diagonal. Larger points hold more items, "
        f"and the bars are 95% intervals for {rows[0]}."
    )
    return [Picture.of(caption, plot_calibration, comparison, methods=rows)]


def _gain_and_diversity(comparison: "Comparison") -> list[Any]:
    code = comparison.positive_code
    code = int(np.bincount(comparison.truth).argmax()) if code is None else code
    rows = next(iter(row_groups(comparison).values()))
    scores = pd.DataFrame({row: comparison.scores[row][:, code] for row in rows})
    gain = Picture.of("A bar that does not cross 0 is a difference beyond noise.", plot_auc_gain, comparison)
    caption = (
        f"Each method's scores for {name_of(comparison.classes[code])!r}, from the highest down. Methods whose "
        "curves lie far apart are diverse, and may gain from being fused."
    )
    return [Columns([[gain], [Picture.of(caption, plot_rank_score, scores)]])]


def _by_class(comparison: "Comparison", row: str) -> Table:
    frame = comparison.by_class.loc[row].reset_index()
    frame["interval"] = _intervals(frame, "auc", "{:.3f} to {:.3f}")
    columns = {
        "class": Column("Class"),
        "n_gold": Column("Gold items", "count"),
        "auc": Column("AUC", "number"),
        "interval": Column("95% interval", "number"),
        "average_precision": Column("Average precision", "number"),
    }
    return Table.of("Each class against the rest", frame, columns)


def _threshold(comparison: "Comparison", featured: str) -> tuple[Threshold, list[dict[str, Any]]]:
    """The control, and for each method and class the gold items, in and outside it, that reach each cut."""
    sizes = np.bincount(comparison.truth)
    codes = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MOST_CLASSES)]).tolist()
    methods = []
    for scores in comparison.scores.values():
        least, most = min(np.floor(scores.min()), 0), max(np.ceil(scores.max()), 1)
        cuts = np.round(np.linspace(least, most, STEPS + 1), 10)
        counts = [
            [
                _reaching(scores[chosen, code], cuts)
                for chosen in (comparison.truth == code, comparison.truth != code)
            ]
            for code in codes
        ]
        methods.append({"cuts": cuts.tolist(), "counts": counts})
    control = Threshold(
        methods=[name_of(row) for row in comparison.scores],
        classes=[name_of(comparison.classes[code]) for code in codes],
        first_method=list(comparison.scores).index(featured),
        first_class=codes.index(comparison.positive_code) if comparison.positive_code in codes else 0,
        steps=STEPS,
    )
    return control, methods


def _reaching(scores: np.ndarray, cuts: np.ndarray) -> list[int]:
    return (len(scores) - np.searchsorted(np.sort(scores), cuts - TIE_TOLERANCE * np.abs(cuts))).tolist()
