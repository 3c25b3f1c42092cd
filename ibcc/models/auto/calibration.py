"""Turning log-odds that assume independent workers into probabilities that can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ibcc.kernels.blocks import Block, Blocks
from ibcc.kernels.checks import error_products, item_sums
from ibcc.kernels.grouping import pieces
from ibcc.kernels.rows import as_table
from ibcc.models.auto.members import Member
from ibcc.models.auto.prior import Constants

# With less variance than about 20 errors give, one item could set the visible correlation, so it is scaled down.
_LEAST_VARIANCE = 10.0
# Floats in each temporary array, which should stay in the cache.
_PIECE = 1 << 16
# An item's difficulty starts as that of its class, as if from this many labels.
_DIFFICULTY_STRENGTH = 2.0
# The chance that an item's labels say nothing of it. Agreement, however complete, cannot rule that out.
_DOUBT = 1e-4


def design_effect(n_labels: np.ndarray, correlation: float) -> np.ndarray:
    """How many of an item's labels are worth one independent label, if any two errors have this correlation."""
    # Even a lone label is overrated: its worker was judged against a consensus that shares their errors.
    return 1 + correlation * np.maximum(n_labels - 1, 0.5)


def temper(log_odds: np.ndarray, n_labels: np.ndarray, correlation: float) -> np.ndarray:
    """(items, classes) probabilities from log-odds of that shape, which may hold -inf.

    The log-odds are divided by the design effect, so the likeliest class stays the same. A fitted default
    model keeps its estimate of the correlation in `state_.blend.correlation`.
    """
    weights = log_odds - log_odds.max(axis=1, keepdims=True)
    weights /= design_effect(n_labels, correlation)[:, None]
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def mean_company(blocks: Blocks) -> float:
    """How many labels the item of a typical label has."""
    return blocks.total(_squared_sizes)[0] / max(blocks.n_labels, 1)


def _squared_sizes(block: Block) -> tuple[float]:
    return (float(np.square(np.diff(block.start), dtype=np.float64).sum()),)


def residuals(plain: Member) -> tuple[np.ndarray, np.ndarray]:
    """Two (pairs, width) tables: [the answer is right] less the worker's accuracy, and its standard deviation."""
    accuracy = plain.priors()[1].clip(0, 1)[plain.pairs.worker]
    return as_table(plain.crowd.right)[plain.pairs.answer] - accuracy, np.sqrt(accuracy * (1 - accuracy))


def visible_correlation(blocks: Blocks, plain: Member) -> float:
    """The correlation between two workers' being right about one item, given its inferred class.

    It is 0 on average if workers are independent. Otherwise it falls short of the true figure, since an
    error that most workers share is taken for the class.
    """
    shared, most = blocks.total(error_products, plain.table, plain.opening, *residuals(plain))
    return max(shared / max(most, _LEAST_VARIANCE), 0.0)


def error_correlation(visible: float, company: float, n_classes: int, constants: Constants) -> float:
    """The correlation to temper by. The fewer labels an item has, the more of it is assumed and not seen."""
    hidden = constants.hidden_correlation * (1 - 1 / n_classes) * (2 / max(company - 1, 2)) ** 1.5
    return min(constants.visible_correlation * visible + hidden, 1.0)


@dataclass(frozen=True, eq=False)
class Blend:
    """How the models' log-odds become probabilities."""

    correlation: float
    """Between two errors on one item; it tempers the plain model."""
    level_correlation: float
    """What the levels leave of it."""
    level_weight: float
    offsets: np.ndarray
    """(classes,): added to the final log-odds. Only gold makes them other than 0."""
    sharpness: float = 1.0
    """Multiplies the log-odds. Only gold makes it other than 1."""

    def apply(self, log_odds: Sequence[np.ndarray], n_labels: np.ndarray) -> np.ndarray:
        """(items, classes), from the log-odds of the plain model and, if it was fitted, of the other."""
        proba = temper(self.sharpness * log_odds[0], n_labels, self.correlation)
        if len(log_odds) > 1:
            proba *= 1 - self.level_weight
            proba += self.level_weight * temper(
                self.sharpness * log_odds[1], n_labels, self.level_correlation
            )
        if self.offsets.any():
            proba *= np.exp(self.offsets)
            proba /= proba.sum(axis=1, keepdims=True)
        return proba


class LogModel(NamedTuple):
    """A model in logarithms, which keep the odds that products would lose on items with many labels."""

    table: np.ndarray
    """(pairs, width)"""
    shares: np.ndarray
    """(levels, classes)"""

    @classmethod
    def of(cls, member: Member) -> "LogModel":
        return cls(np.log(member.table), np.log(member.crowd.shares).reshape(-1, member.n_classes))

    def log_odds(self, block: Block) -> np.ndarray:
        """(items, classes), whatever the gold."""
        states = item_sums(block, self.table, self.shares.size).reshape(*self.shares.shape, -1)
        states += self.shares[:, :, None]
        if len(states) == 1:
            return states[0].T
        greatest = states.max(axis=0)
        states -= greatest
        return (greatest + np.log(np.exp(states, out=states).sum(axis=0))).T


def blended(block: Block, models: Sequence[LogModel], blend: Blend) -> np.ndarray:
    """A step for `Blocks.collect`: (items, classes) probabilities."""
    proba = np.empty((len(block.gold), len(blend.offsets)))
    for items, part in _parts(block, models):
        proba[items] = _probabilities(part, models, blend)
    return proba


def blended_with_difficulty(
    block: Block, models: Sequence[LogModel], blend: Blend, residual: np.ndarray, accuracy: np.ndarray
) -> np.ndarray:
    """The same with one more column: the chance that a typical worker's answer is not the item's class.

    That is the crowd's error rate (1 − `accuracy`, by class), plus the mean amount by which the item's own
    workers did worse on it than they usually do.
    """
    results = np.empty((len(accuracy) + 1, len(block.gold)))
    for items, part in _parts(block, models):
        proba = results[:-1, items] = _probabilities(part, models, blend).T
        excess = item_sums(part, residual, len(accuracy)) / (np.diff(part.start) + _DIFFICULTY_STRENGTH)
        results[-1, items] = (proba * (1 - accuracy[:, None] - excess).clip(0, 1)).sum(axis=0)
    return results.T


def _parts(block: Block, models: Sequence[LogModel]) -> list[tuple[slice, Block]]:
    spans = pieces(len(block.gold), 1 + _PIECE // models[-1].table.shape[1])
    return [(span, block.run(span.start, span.stop)) for span in spans]


def _probabilities(block: Block, models: Sequence[LogModel], blend: Blend) -> np.ndarray:
    proba = blend.apply([model.log_odds(block) for model in models], np.diff(block.start))
    proba *= 1 - _DOUBT
    proba += _DOUBT / proba.shape[1]
    known = np.flatnonzero(block.gold >= 0)
    proba[known] = block.gold[known, None] == np.arange(proba.shape[1])
    return proba
