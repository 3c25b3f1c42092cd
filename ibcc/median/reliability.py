"""The one loop that learns how reliable each worker is, for every kind of answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ibcc.progress import track

# Every worker starts as if they had given this many answers of average quality.
PRIOR_ANSWERS = 3.0
# The loop ends when reliabilities move by less than this share, on average.
_SETTLED = 0.01


@dataclass(frozen=True, eq=False)
class Rows:
    """Whose answer each row is, and to what. Rows are sorted by item, and every item has one at least."""

    item: np.ndarray
    worker: np.ndarray
    n_workers: int

    @cached_property
    def count(self) -> np.ndarray:
        """(items,): the number of answers."""
        return np.bincount(self.item)

    @cached_property
    def start(self) -> np.ndarray:
        """(items + 1,): each item's first row."""
        return np.r_[0, np.cumsum(self.count)]

    def total(self, values: np.ndarray) -> np.ndarray:
        """(items,): the sum of a value over each item's rows."""
        return np.bincount(self.item, values)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(items,): the mean of a value over each item's rows."""
        return self.total(values) / self.count

    def by_worker(self, values: np.ndarray) -> np.ndarray:
        """(workers,): the sum of a value over each worker's rows."""
        return np.bincount(self.worker, values, self.n_workers)

    def without_dictators(self, weights: np.ndarray) -> np.ndarray:
        """Weights under which no answer outweighs two or more others together.

        A median would copy such an answer, and its zero distance would then confirm its weight.
        """
        others = (self.total(weights)[self.item] - weights) * 0.9
        return np.where(self.count[self.item] > 2, np.minimum(weights, others), weights)


class Solver:
    """Finds the consensus of one kind of answer, across a data set."""

    discount: np.ndarray | float = 1.0
    """A factor on each worker's reliability, for faults that distances do not show."""

    def solve(self, reliability: np.ndarray) -> np.ndarray:
        """Find every item's consensus, given the reliability behind each row. Return each row's distance."""
        raise NotImplementedError

    def columns(self) -> dict[str, Any]:
        """The last solution by item: "label", "agreement", and whatever else the kind reports."""
        raise NotImplementedError


def learn_reliability(
    solver: Solver, rows: Rows, max_iter: int, item_weight: np.ndarray | float
) -> tuple[np.ndarray, int]:
    """Alternate consensus and reliability. Return each worker's reliability and the rounds of reweighting.

    Reliability is the mean distance of all answers on a worker's items, over the worker's own. So 1 is
    average, 2 is half as far, and hard items count against nobody. Each item counts by its weight.
    """
    reliability = np.ones(rows.n_workers)
    # Of two answers that differ, nothing says which is wrong.
    telling = ((rows.count > 2) * item_weight)[rows.item]
    with track("Finding the consensus", max_iter + 1) as advance:
        for n_iter in range(max_iter + 1):
            distances = solver.solve(reliability[rows.worker]) * telling
            advance(1)
            if n_iter == max_iter or not distances.any():
                break
            prior = PRIOR_ANSWERS * distances.sum() / telling.sum()
            expected = rows.by_worker(rows.mean(distances)[rows.item])
            updated = solver.discount * (expected + prior) / (rows.by_worker(distances) + prior)
            if np.abs(np.log(updated / reliability))[rows.worker].mean() < _SETTLED:
                break
            reliability = updated
    return reliability, n_iter
