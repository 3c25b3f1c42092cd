"""ROC and precision-recall curves, and their areas with DeLong's intervals."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from ibcc.errors import InputError
from ibcc.kernels.grouping import pieces, place_scores
from ibcc.metrics.checks import binary_scores, class_scores
from ibcc.metrics.intervals import Estimate, proportion, t_interval, upper_tail

# One item has no spread to measure, so it is given that of an item ranked at random.
_LONE_ITEM_VARIANCE = 1 / 12
_COLUMNS_AT_ONCE = 8
_SCORES_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Curve:
    """Counts at every cut, from infinity (no item is called positive) down through each distinct score."""

    cuts: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @property
    def false_negatives(self) -> np.ndarray:
        return self.true_positives[-1] - self.true_positives

    @property
    def true_negatives(self) -> np.ndarray:
        return self.false_positives[-1] - self.false_positives

    @property
    def sensitivity(self) -> np.ndarray:
        """TP / (TP + FN), also called recall: the ROC curve's y."""
        return self.true_positives / self.true_positives[-1]

    @property
    def specificity(self) -> np.ndarray:
        """TN / (TN + FP)."""
        return self.true_negatives / self.false_positives[-1]

    @property
    def false_positive_rate(self) -> np.ndarray:
        """1 - specificity: the ROC curve's x."""
        return self.false_positives / self.false_positives[-1]

    @property
    def precision(self) -> np.ndarray:
        """TP / (TP + FP), and NaN where no item is called positive."""
        called = self.true_positives + self.false_positives
        return self.true_positives / np.where(called > 0, called, np.nan)


def roc_curve(scores: ArrayLike, positive: ArrayLike) -> Curve:
    """The curve of scores[n] against positive[n], which is true for the items of the positive class."""
    scores, positive = binary_scores(scores, positive)
    distinct, items = np.unique(scores, return_counts=True)
    below = np.searchsorted(np.sort(scores[positive]), distinct)
    true_positives = np.r_[0, positive.sum() - below[::-1]]
    return Curve(
        np.r_[np.inf, distinct[::-1]], true_positives, np.r_[0, items[::-1].cumsum()] - true_positives
    )


@dataclass(frozen=True, eq=False)
class Ranking:
    """How well scores put a class above the rest, averaged over one or more classes.

    `influence[i]` is item i's part in the AUC's sampling error. Variances are sums over the
    `groups` of items whose sizes count as fixed, which for one class is DeLong's estimate.
    """

    auc: float
    average_precision: float
    influence: np.ndarray
    groups: np.ndarray
    n_classes: int = 1

    @classmethod
    def of(cls, scores: ArrayLike, positive: ArrayLike) -> "Ranking":
        """Judge scores[n] against positive[n], which is true for the items of the positive class."""
        scores, positive = binary_scores(scores, positive)
        influence = np.zeros(len(scores))
        area, _, precision = _judge(scores, positive, influence)
        return cls(area, precision, influence, positive.view(np.uint8))

    @classmethod
    def macro(
        cls, scores: ArrayLike, truth: ArrayLike
    ) -> tuple["Ranking", dict[int, tuple[Estimate, float]]]:
        """Judge scores[n, classes] one class against the rest, and average over the classes in truth[n].

        Also returns each of those columns' AUC, with its 95% interval, and average precision.
        """
        scores, truth = class_scores(scores, truth)
        present = np.unique(truth).tolist()
        influence, each = np.zeros(len(truth)), {}
        for first in range(0, len(present), _COLUMNS_AT_ONCE):
            block = present[first : first + _COLUMNS_AT_ONCE]
            for code, column in zip(block, np.ascontiguousarray(scores[:, block].T), strict=True):
                positive = truth == code
                area, squares, precision = _judge(*binary_scores(column, positive), influence)
                sizes = np.array([np.count_nonzero(~positive), np.count_nonzero(positive)])
                variance = _pooled(squares, sizes, _LONE_ITEM_VARIANCE)[0]
                each[code] = _interval(area, variance, sizes[1:], len(truth), 0.95), precision
        area, precision = np.mean([(own.value, precision) for own, precision in each.values()], axis=0)
        return cls(float(area), float(precision), influence / len(present), truth, len(present)), each

    def interval(self, level: float = 0.95) -> Estimate:
        """The AUC with Wilson's interval for a proportion of the same variance, so it stays within 0 to 1.

        Few items hide most of that variance, and an AUC of 1 shows none. So the interval is at least as wide
        as Newcombe's (2006), which depends only on the AUC and the numbers of items.
        """
        sizes = np.bincount(self.groups)
        n_hits = sizes[sizes > 0] if self.n_classes > 1 else sizes[1:]
        # Newcombe's allows for a class of one item. In Wilson's, a guess at its variance would swamp the rest.
        variance = self._variance(self.influence, _LONE_ITEM_VARIANCE if self.n_classes == 1 else 0.0)[0]
        return _interval(self.auc, variance, n_hits, len(self.groups), level)

    def minus(self, other: "Ranking", level: float = 0.95) -> Estimate:
        """The paired difference from another method's AUC on the same items, with a t interval."""
        if not np.array_equal(self.groups, other.groups):
            raise InputError("The two methods were judged on different items. Score both on the same ones.")
        spread = self._variance(self.influence - other.influence, _LONE_ITEM_VARIANCE / self.n_classes**2)
        return t_interval(self.auc - other.auc, *spread, level)

    def _variance(self, influence: np.ndarray, of_lone_item: float) -> tuple[float, float]:
        sizes = np.bincount(self.groups)
        means = np.bincount(self.groups, influence) / sizes.clip(1)
        return _pooled(np.bincount(self.groups, (influence - means[self.groups]) ** 2), sizes, of_lone_item)


def _judge(
    scores: np.ndarray, positive: np.ndarray, influence: np.ndarray
) -> tuple[float, np.ndarray, float]:
    """The AUC, the summed squared influence of negative and of positive items, and the average precision.

    Each item's own influence is added to `influence`.
    """
    # Slot 2j holds the scores just below the j-th distinct positive score, and 2j + 1 those equal to it.
    rows = np.flatnonzero(positive)
    steps, scores = np.unique(scores[rows]), np.require(scores, requirements=["C", "W"])
    slot, counts = np.empty(len(scores), np.intp), np.zeros(2 * len(steps) + 1, np.intp)
    for piece in pieces(len(scores), _SCORES_AT_ONCE):
        place_scores(steps, scores[piece], slot[piece], counts)
    hits = np.bincount(slot[rows], minlength=len(counts))
    misses, n_hits, n_misses = counts - hits, len(rows), len(scores) - len(rows)
    hits_from, misses_from = hits[::-1].cumsum()[::-1], misses[::-1].cumsum()[::-1]
    beats = 1 - (misses_from - misses / 2) / n_misses
    area = float(hits @ beats / n_hits)
    of_hit, of_miss = (beats - area) / n_hits, ((hits_from - hits / 2) / n_hits - area) / n_misses
    own = of_miss.take(slot)
    own[rows] = of_hit[slot[rows]]
    influence += own
    precision = hits_from[1::2] / (hits_from + misses_from)[1::2]
    return area, np.array([misses @ of_miss**2, hits @ of_hit**2]), float(hits[1::2] @ precision / n_hits)


def _pooled(squares: np.ndarray, sizes: np.ndarray, of_lone_item: float) -> tuple[float, float]:
    """The variance of a sum of influences, from each group's squares, and Satterthwaite's degrees of freedom."""
    freedom = (sizes - 1).clip(1)
    parts = squares * sizes / freedom
    parts[sizes == 1] = of_lone_item
    variance = float(parts.sum())
    return variance, 1 / float(((parts / variance) ** 2 / freedom).sum()) if variance > 0 else 1.0


def _interval(area: float, variance: float, n_hits: np.ndarray, n_items: int, level: float) -> Estimate:
    """For the mean AUC of classes that have `n_hits` items each."""
    from scipy.optimize import brentq

    z = NormalDist().inv_cdf(upper_tail(level))
    scale = z**2 * np.mean(1 / n_hits / (n_items - n_hits)) / len(n_hits)

    def excess(true: float) -> float:
        shape = 1 + (n_items / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return (area - true) ** 2 - scale * true * (1 - true) * shape

    inside = min(max(area, 1e-12), 1 - 1e-12)
    low, high = (
        brentq(excess, inside, end) if excess(inside) < 0 < excess(end) else end for end in (0.0, 1.0)
    )
    if (spread := area * (1 - area)) > 1e-15 and variance > 1e-24:
        seen = proportion(area * spread / variance, spread / variance, level)
        low, high = min(low, seen.low), max(high, seen.high)
    return Estimate(area, low, high)


def auc(scores: ArrayLike, truth: ArrayLike) -> float:
    """The area under the ROC curve: P(positive > negative) + P(tie) / 2.

    Takes scores[n] with true-or-false truth[n], or scores[n, classes] with each item's column,
    for the mean over the classes that occur of one class against the rest.
    """
    if np.ndim(scores) == 2:
        return Ranking.macro(scores, truth)[0].auc
    # Without an interval to find, sorting alone will do, which is several times quicker.
    scores, positive = binary_scores(scores, truth)
    hits, misses = np.sort(scores[positive]), np.sort(scores[~positive])
    beaten = np.searchsorted(misses, hits).sum() + np.searchsorted(misses, hits, "right").sum()
    return float(beaten / (2 * len(hits) * len(misses)))


def average_precision(scores: ArrayLike, truth: ArrayLike) -> float:
    """The mean, over positive items, of the precision when cutting at their score. Shapes as in `auc`."""
    ranking = Ranking.macro(scores, truth)[0] if np.ndim(scores) == 2 else Ranking.of(scores, truth)
    return ranking.average_precision
