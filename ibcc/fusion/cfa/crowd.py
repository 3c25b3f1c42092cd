"""Combinatorial fusion of a crowd: each worker is a scoring system over the items they saw."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from ibcc.data.problem import Problem
from ibcc.errors import InputError
from ibcc.kernels.grouping import group
from ibcc.models.base import Aggregator
from ibcc.models.voting import answer_scale, settle

# Points at which rank-score functions are compared. The cost does not depend on it.
GRID = 1000
# A worker whose curve is everyone's has no strength; this makes such weights equal instead of undefined.
LEAST_STRENGTH = 1e-6
_STRENGTH_POWERS = {"diversity": 1, "equal": 0, "inverse-diversity": -1}


class CFAScore(Aggregator):
    """Score combination, one class against the rest, weighted by diversity strength.

    Scores come from the answer scale, not from the worker's own range, so that someone who only said
    yes still says yes. `weights` is "diversity", "equal" or "inverse-diversity".
    """

    gives_probabilities = False
    _by_rank: ClassVar[bool] = False

    def __init__(
        self, classes: Any = None, abstain: Any = None, answer_map: Any = None, weights: str = "diversity"
    ) -> None:
        super().__init__(classes, abstain, answer_map)
        self.weights = weights

    def _fit(self, problem: Problem) -> np.ndarray:
        if self.weights not in list(_STRENGTH_POWERS):
            raise InputError(f"weights is {self.weights!r}. Choose from {', '.join(_STRENGTH_POWERS)}.")
        scores = np.empty((len(problem.classes), len(problem.labels.items)))
        power = _STRENGTH_POWERS[self.weights]
        for code, column in enumerate(_fuse_each_class(problem, self._by_rank, power)):
            scores[code] = column
        return settle(np.ascontiguousarray(scores.T))


class CFARank(CFAScore):
    """Rank combination, one class against the rest, weighted by diversity strength.

    A worker's rank of an item is (rank - 1/2)/n among their n items, with ties averaged. Ranks forget how
    common a class is, so an item of mean rank r scores (2(1 - r) + m)/3, where m is the class's mean
    score over all labels. That leaves each class's order of items as it is, and lets classes be compared.
    """

    _by_rank = True


def _fuse_each_class(problem: Problem, by_rank: bool, power: int) -> Iterator[np.ndarray]:
    from scipy.sparse import csr_array

    labels = problem.labels
    n_items, n_workers = len(labels.items), len(labels.workers)
    start, order = labels.by_item
    saw = csr_array((np.ones(len(labels)), labels.worker[order], start), shape=(n_items, n_workers))
    seen = np.bincount(labels.worker).astype(np.float64)
    answer_start, by_answer = group(labels.answer, len(labels.answers))
    for answer_scores in answer_scale(problem).T:
        levels, answer_level = np.unique(answer_scores, return_inverse=True)
        # Most labels give a class its lowest score, so only the others are visited.
        raised = [by_answer[answer_start[a] : answer_start[a + 1]] for a in np.flatnonzero(answer_level)]
        rows = np.concatenate([by_answer[:0], *raised])
        cell = answer_level[labels.answer[rows]] * n_workers + labels.worker[rows]
        counts = np.bincount(cell, minlength=len(levels) * n_workers).reshape(-1, n_workers).astype(float)
        counts[0] = seen - counts.sum(axis=0)
        at_least = _totals_from(counts) / seen
        weight = _crowd_strength(levels, at_least, seen).clip(LEAST_STRENGTH) ** power
        if by_rank:
            mean_score = levels @ counts.sum(axis=1) / len(labels)
            value = (2 * (1 - at_least + counts / (2 * seen)) + mean_score) / 3
        else:
            value = levels[:, None]
        weighted = weight * value
        extra = np.bincount(labels.item[rows], (weighted - weighted[0]).ravel()[cell], n_items)
        yield (saw @ weighted[0] + extra) / (saw @ weight)


def _crowd_strength(levels: np.ndarray, at_least: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Each worker's diversity strength: the root mean square of their cognitive diversity from the others.

    `at_least[l, k]` is the share of worker k's `seen[k]` items that score `levels[l]` or more, in rising
    order. Others count by their number of labels, as a curve drawn from a few is mostly noise.
    Curves are steps on a grid of quantiles. The sum of |f - g|² over all curves g is
    n|f|² - 2 f·Σg + Σ|g|², so no pair of workers is visited.
    """
    width = np.ceil(at_least * GRID - 0.5 - 1e-9).astype(np.intp)
    rise = np.diff(levels, prepend=0)
    ends = rise @ np.array([np.bincount(row, seen, GRID + 1) for row in width])
    square = np.diff(levels**2, prepend=0) @ width
    overlap = rise @ np.r_[0, _totals_from(ends)[1:].cumsum()][width]
    total = seen.sum() * square - 2 * overlap + seen @ square
    return np.sqrt(total.clip(0) / (seen.sum() - seen).clip(1) / GRID)


def _totals_from(counts: np.ndarray) -> np.ndarray:
    """The sum of each row and those after it."""
    return counts[::-1].cumsum(axis=0)[::-1]
