"""Choosing the score at or above which an item is called positive."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ibcc.errors import InputError
from ibcc.kernels.grouping import TIE_TOLERANCE
from ibcc.metrics.checks import binary_scores
from ibcc.metrics.intervals import Estimate, proportion, stratified_folds, upper_tail, wilson
from ibcc.metrics.ranking import Curve, roc_curve

RESAMPLES = 200
FOLDS = 10
_MOST_CUTS = 5000
_RULES = "youden, costs=FP:FN (such as costs=1:10), sensitivity=0.95 or precision=0.9"


@dataclass(frozen=True)
class CutRule:
    """What a cut should achieve. Give one field, or none for the best Youden index.

    costs: of a false positive and of a false negative; their total is made least.
    sensitivity: the least allowed; specificity is made greatest.
    precision: the least allowed; sensitivity is made greatest.
    """

    costs: tuple[float, float] | None = None
    sensitivity: float | None = None
    precision: float | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in vars(self).values()) > 1:
            raise InputError("A cut follows one rule. Give only one of costs, sensitivity and precision.")
        if self.costs is not None and not (
            np.shape(self.costs) == (2,) and all(0 < cost < np.inf for cost in self.costs)
        ):
            raise InputError(
                f"The costs are {self.costs}. Give two numbers above 0: "
                "the cost of a false positive, then that of a false negative."
            )
        for name, share in ("sensitivity", self.sensitivity), ("precision", self.precision):
            if share is not None and not 0 < share <= 1:
                raise InputError(f"The required {name} is {share:g}. Give a fraction up to 1, such as 0.95.")

    @classmethod
    def parse(cls, rule: "str | CutRule") -> "CutRule":
        """Read "youden", "costs=1:10", "sensitivity=0.95" or "precision=0.9"."""
        if isinstance(rule, CutRule):
            return rule
        name, _, text = str(rule).replace(" ", "").lower().partition("=")
        try:
            numbers = [float(part) for part in text.replace(",", ":").split(":")] if text else []
        except ValueError:
            name, numbers = "", []
        match name, numbers:
            case "youden", []:
                return cls()
            case "costs", [false_positive, false_negative]:
                return cls(costs=(false_positive, false_negative))
            case "sensitivity", [share]:
                return cls(sensitivity=share)
            case "precision", [share]:
                return cls(precision=share)
        raise InputError(f"{rule!r} is not a rule for a cut. Give {_RULES}.")

    def __str__(self) -> str:
        if self.costs is not None:
            return "the least cost, at {:g} a false positive and {:g} a false negative".format(*self.costs)
        if self.sensitivity is not None:
            return f"a sensitivity of at least {self.sensitivity:g}"
        if self.precision is not None:
            return f"a precision of at least {self.precision:g}"
        return "the best Youden index"

    def choose(self, curve: Curve) -> float:
        """The best cut, or infinity if it is best to call nothing positive. The highest of tied cuts wins.

        It lies about midway between the last score that it accepts and the first that it rejects, and has
        few digits, so that it can be printed and passed back exactly.
        """
        if self.costs is not None:
            merit = -(self.costs[0] * curve.false_positives + self.costs[1] * curve.false_negatives)
        elif self.sensitivity is not None:
            allowed = curve.sensitivity >= self.sensitivity - TIE_TOLERANCE
            merit = np.where(
                allowed, curve.specificity + curve.sensitivity / (2 * curve.false_positives[-1]), -1
            )
        elif self.precision is not None:
            merit = np.where(curve.precision >= self.precision - TIE_TOLERANCE, curve.sensitivity, 0)
        else:
            merit = curve.sensitivity + curve.specificity
        best = int(np.argmax(merit >= merit.max() - TIE_TOLERANCE * abs(merit.max())))
        accepted, rejected = curve.cuts[best], curve.cuts[min(best + 1, len(curve.cuts) - 1)]
        if not np.isfinite(accepted - rejected):
            return float(accepted)
        # The last cut has no rejected score below it, so it may only be rounded down.
        margin = (accepted - rejected) / 4 or abs(accepted) / 4000
        middle = float(accepted - 2 * margin)
        rounded = (round(middle, digits) for digits in range(1, 17))
        return next((value for value in rounded if abs(value - middle) < margin), float(accepted))


@dataclass(frozen=True)
class Rates:
    """How a set of calls fared, with Wilson's intervals."""

    sensitivity: Estimate
    specificity: Estimate
    precision: Estimate

    @classmethod
    def of(cls, called: np.ndarray, positive: np.ndarray, level: float) -> "Rates":
        hits = (called & positive).sum()
        return cls(
            proportion(hits, positive.sum(), level),
            proportion((~called & ~positive).sum(), (~positive).sum(), level),
            proportion(hits, called.sum(), level),
        )

    def __str__(self) -> str:
        return ", ".join(f"{name} {rate:.1%}" for name, rate in vars(self).items())


@dataclass(frozen=True)
class Cut:
    """A chosen cut, `value`, with the bootstrap interval `low` to `high`.

    `fitted` holds the rates on the items that chose it, which flatter it. `held_out` holds those to
    expect on new items: each item was called by a cut chosen without it.
    """

    rule: CutRule
    value: float
    low: float
    high: float
    fitted: Rates
    held_out: Rates


def cut_table(scores: ArrayLike, positive: ArrayLike, level: float = 0.95) -> pd.DataFrame:
    """Counts, and sensitivity, specificity and precision with intervals, at each score, highest first."""
    curve = roc_curve(scores, positive)
    counts = ("true_positives", "false_positives", "false_negatives", "true_negatives")
    table = {"cut": curve.cuts} | {name: getattr(curve, name) for name in counts}
    for name, right, wrong in (
        ("sensitivity", curve.true_positives, curve.false_negatives),
        ("specificity", curve.true_negatives, curve.false_positives),
        ("precision", curve.true_positives, curve.false_positives),
    ):
        table[name] = getattr(curve, name)
        table[f"{name}_low"], table[f"{name}_high"] = wilson(right, right + wrong, level)
    return pd.DataFrame({name: column[1:] for name, column in table.items()})


def best_cut(
    scores: ArrayLike,
    positive: ArrayLike,
    rule: str | CutRule = "youden",
    level: float = 0.95,
    seed: int | None = 0,
) -> Cut:
    """Choose a cut for scores[n], given positive[n], which is true for the items of the positive class.

    `rule` is a `CutRule`, or "youden", "costs=FP:FN", "sensitivity=0.95" or "precision=0.9".
    """
    rule, tail = CutRule.parse(rule), upper_tail(level)
    scores, positive = binary_scores(scores, positive)
    if min(positive.sum(), (~positive).sum()) < 2:
        raise InputError(
            f"The truth has {positive.sum():,} positive and {(~positive).sum():,} negative items. "
            "Choosing a cut needs at least 2 of each."
        )
    # A fixed order keeps the folds and resamples the same however the items were listed.
    order = np.lexsort((scores, positive))
    scores, positive = scores[order], positive[order]
    curve = roc_curve(scores, positive)
    value = rule.choose(curve)
    if rule.precision is not None and value == np.inf:
        raise InputError(
            f"No cut reaches {rule}: the best is {np.nanmax(curve.precision):.3f}. Ask for a lower one."
        )
    called = np.empty(len(scores), dtype=bool)
    folds = stratified_folds(positive, FOLDS, seed)
    for fold in range(FOLDS):
        held = folds == fold
        called[held] = scores[held] >= rule.choose(roc_curve(scores[~held], positive[~held]))
    rng = np.random.default_rng(seed)
    resampled = [rule.choose(_resample(curve, rng)) for _ in range(RESAMPLES)]
    low, high = np.quantile(resampled, [1 - tail, tail], method="nearest").tolist()
    fitted, held_out = (Rates.of(calls, positive, level) for calls in (scores >= value, called))
    return Cut(rule, value, min(low, value), max(high, value), fitted, held_out)


def _resample(curve: Curve, rng: np.random.Generator) -> Curve:
    """The curve of a bootstrap sample of each class. A long curve is thinned, evenly in both rates."""
    kept = np.arange(len(curve.cuts))
    if len(kept) > _MOST_CUTS:
        marks = np.linspace(0, 1, _MOST_CUTS // 2)
        counts = curve.true_positives, curve.false_positives
        kept = np.unique(
            [np.searchsorted(count, np.round(marks * count[-1]).astype(int)) for count in counts]
        )
    hits, misses = (
        rng.multinomial(count[-1], np.diff(count, prepend=0) / count[-1])
        for count in (curve.true_positives[kept], curve.false_positives[kept])
    )
    drawn = (hits + misses > 0) | (kept == 0)
    return Curve(curve.cuts[kept][drawn], hits.cumsum()[drawn], misses.cumsum()[drawn])
