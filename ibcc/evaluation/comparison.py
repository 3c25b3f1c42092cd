"""The result of comparing methods on gold, and the measuring that makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.positive import positive_code
from ibcc.data.problem import Problem
from ibcc.errors import InputError
from ibcc.evaluation.holdout import HeldOut
from ibcc.metrics.intervals import Estimate
from ibcc.metrics.ranking import Curve, Ranking, roc_curve
from ibcc.metrics.scores import accuracy, brier, log_loss
from ibcc.text import signed_interval

RIVALS = {"voting": ("vote",), "CFA": ("cfa-score", "cfa-rank")}
# With fewer gold items than this on either side of the cut, the intervals cannot be trusted.
LEAST_GOLD = 5
_NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan)


def verdict(rankings: Mapping[str, Ranking], methods: Sequence[str], suffix: str, scope: str) -> str:
    """Judge the first of `methods` that is no rival against the rivals' rows with the same `suffix`.

    It beats CFA only if it beats both forms, so asking more than once adds no chance of a false claim.
    `scope` words the measure, such as "AUC for 'yes'".
    """
    if not rankings:
        return "The gold holds only one class, so no method has an AUC and none can be said to beat another."
    named = [name for name in methods if not any(name in group for group in RIVALS.values())]
    if not named:
        return "Only voting and CFA were run, so there is no method to judge against them."
    judged = named[0] + suffix
    own = rankings[judged]
    sizes = np.sort(np.bincount(own.groups))
    if sizes[:-1].sum() < LEAST_GOLD:
        return (
            f"With {sizes[:-1].sum()} of {sizes.sum():,} gold items outside the largest class, there are "
            f"too few to say whether {judged} beats voting and CFA."
        )
    outcomes: dict[str, list[str]] = {}
    figures = []
    for group, names in RIVALS.items():
        rows = [name + suffix for name in names if name + suffix in rankings]
        gaps = [own.minus(rankings[row]) for row in rows]
        figures += [
            f"{rankings[row].auc:.3f} for {row} (difference {signed_interval(gap.low, gap.high)})"
            for row, gap in zip(rows, gaps, strict=True)
        ]
        if any(gap.high < 0 for gap in gaps):
            outcomes.setdefault("loses to {} by more than noise", []).append(group)
        elif any(gap.low <= 0 for gap in gaps):
            outcomes.setdefault("is within noise of {}", []).append(group)
        elif gaps:
            outcomes.setdefault("beats {} by more than noise", []).append(group)
    claim = " but ".join(wording.format(" and ".join(groups)) for wording, groups in outcomes.items())
    others = " and ".join(filter(None, [", ".join(figures[:-1]), figures[-1]]))
    return (
        f"{'Cross-validated' if suffix else 'Fitted without gold'}, {judged} {claim} on {sizes.sum():,} gold "
        f"items: its {scope} is {own.auc:.3f}, against {others}. The intervals are at 95%."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How each method did on gold items that it never saw."""

    metrics: pd.DataFrame
    """By method: auc, accuracy, log_loss, brier, average_precision, auc_low and auc_high (95%), the paired
    auc_vs_vote with its _low and _high, the seconds of one fit, and whether the row is cross_validated."""
    by_class: pd.DataFrame
    """By method and class, against the rest: n_gold, auc, auc_low, auc_high, average_precision."""
    verdict: str
    positive: Any
    """The class that auc and average_precision are for, or None if they are means over the classes."""
    classes: pd.Index
    items: pd.Index
    """The gold items that were scored."""
    truth: np.ndarray
    """int (items,): each one's position in `classes`."""
    scores: dict[str, np.ndarray]
    """By method, float64 (items, classes)."""
    problem: Problem
    n_folds: int
    notices: tuple[str, ...] = ()

    @property
    def positive_code(self) -> int | None:
        """The position of `positive` in `classes`."""
        return None if self.positive is None else int(self.classes.get_loc(self.positive))

    def curve(self, method: str, positive: Any = None) -> Curve:
        """A method's ROC and precision-recall curve for one class, by default the positive one."""
        if method not in self.scores:
            raise InputError(f"There is no row {method!r}. Choose from {', '.join(self.scores)}.")
        if positive is None and self.positive is None:
            raise InputError(
                f"There are {len(self.classes)} classes. Say whose curve you want with positive=."
            )
        code = positive_code(self.classes, self.truth[:0], self.positive if positive is None else positive)
        return roc_curve(self.scores[method][:, code], self.truth == code)

    def plot_roc(self, ax: Any = None, **options: Any) -> Any:
        """Draw every method's ROC curve, and return the axes."""
        from ibcc.report.plots.curves import plot_roc

        return plot_roc(self, ax=ax, **options)

    def __repr__(self) -> str:
        shown = self.metrics[["auc", "auc_low", "auc_high", "auc_vs_vote", "accuracy", "log_loss"]]
        return f"{self.verdict}\n\n{shown.to_string(float_format='{:.3f}'.format, na_rep='')}"

    def _repr_html_(self) -> str:
        from ibcc.report.notebook import comparison_html

        return comparison_html(self)


def rank(scores: np.ndarray, truth: np.ndarray, positive: int | None) -> tuple[Ranking, dict[int, Any]]:
    """A method's ranking of the positive class, or its mean over classes, and each class's own figures."""
    macro, each = Ranking.macro(scores, truth)
    return macro if positive is None else Ranking.of(scores[:, positive], truth == positive), each


def metrics_table(
    rows: Mapping[str, HeldOut], truth: np.ndarray, rankings: Mapping[str, Ranking], vote: Ranking | None
) -> pd.DataFrame:
    """The table `Comparison.metrics`. Without `rankings`, as on gold of one class, there are no AUCs."""
    table = {}
    for name, row in rows.items():
        own = rankings.get(name)
        area = own.interval() if own else _NO_ESTIMATE
        gap = (
            _NO_ESTIMATE
            if not own or not vote
            else Estimate(0.0, 0.0, 0.0)
            if own is vote
            else own.minus(vote)
        )
        table[name] = {
            "auc": area.value,
            "accuracy": accuracy(row.scores, truth) if row.has_cut else np.nan,
            "log_loss": log_loss(row.scores, truth) if row.are_probabilities else np.nan,
            "brier": brier(row.scores, truth) if row.are_probabilities else np.nan,
            "average_precision": own.average_precision if own else np.nan,
            "auc_low": area.low,
            "auc_high": area.high,
            "auc_vs_vote": gap.value,
            "auc_vs_vote_low": gap.low,
            "auc_vs_vote_high": gap.high,
            "seconds": row.seconds,
            "cross_validated": row.used_gold,
        }
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("method")


def class_table(each: Mapping[str, Mapping[int, Any]], truth: np.ndarray, classes: pd.Index) -> pd.DataFrame:
    """The table `Comparison.by_class`, from each method's figures by class."""
    sizes = np.bincount(truth)
    rows = [
        (name, classes[code], sizes[code], *area, precision)
        for name, figures in each.items()
        for code, (area, precision) in figures.items()
    ]
    columns = ["method", "class", "n_gold", "auc", "auc_low", "auc_high", "average_precision"]
    return pd.DataFrame(rows, columns=columns).set_index(["method", "class"])
