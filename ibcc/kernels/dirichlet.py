"""From counts to a sweep's table: exp E[ln π] under each worker's Dirichlet posteriors, or plain rates."""

from typing import Any

import numpy as np

from ibcc.kernels.blocks import Pairs
from ibcc.kernels.compile import kernel, tight_kernel
from ibcc.kernels.rows import as_table, filled, lane_sum, load, new_table, store, width_of
from ibcc.kernels.special import digamma_and_lgamma, exponentiate
from ibcc.kernels.sweep import LOG_FLOOR

# Floats in each of the scratch tables, which should stay in the fastest cache.
_SCRATCH = 1024
# How many times the work of a plain pass over a table its special functions take.
_COST = 4


class DirichletRows:
    """Turns tables of counts into tables of weights, under one prior.

    `prior` is (matrices, classes, answers), and `matrix_of` is int32 (workers,): which one each worker has.
    """

    def __init__(self, pairs: Pairs, prior: np.ndarray, matrix_of: np.ndarray, n_threads: int = 1) -> None:
        n_classes = prior.shape[1]
        self._pairs, self._matrix_of, self._n_threads = pairs, matrix_of, n_threads
        self._row_of = matrix_of[pairs.worker] * np.int32(pairs.n_answers) + pairs.answer
        # Padding with ones keeps the spare lanes finite, and adds ln Γ(1) = 0.
        self._rows = as_table(prior.transpose(0, 2, 1).reshape(-1, n_classes), padding=1.0)
        self._totals = as_table(prior.sum(axis=2), padding=1.0)
        self._table = new_table(len(pairs), n_classes)
        self._prior_term = _weighted_lgamma(self._totals, matrix_of) - _weighted_lgamma(
            self._rows, self._row_of
        )

    def geometric_means(self, counts: np.ndarray) -> tuple[np.ndarray, float]:
        """The table exp(ψ(α) − ψ(Σα)), and Σ KL(posterior ‖ prior). The next call reuses the table's memory."""
        prior = self._row_of, self._matrix_of, self._rows, self._totals
        arrays = (self._pairs.start, *prior, counts, self._table, width_of(counts))
        terms = self._pairs.by_runs_of_workers(
            lambda first, stop: _geometric_means(first, stop, *arrays), _COST * counts.size, self._n_threads
        )
        return self._table, sum(terms) - self._prior_term


def smoothed_rates(
    pairs: Pairs, counts: np.ndarray, smoothing: float, table: np.ndarray, n_threads: int
) -> np.ndarray:
    """Fill `table` with each pair's share of its worker's counts, after adding `smoothing` to every answer."""
    arrays = (counts, smoothing, smoothing * pairs.n_answers, table, width_of(table))
    pairs.by_runs_of_workers(
        lambda first, stop: _smoothed_rates(pairs.start[first : stop + 1], *arrays), table.size, n_threads
    )
    return table


@tight_kernel
def _smoothed_rates(
    start: np.ndarray, counts: np.ndarray, each: float, in_all: float, table: np.ndarray, width: Any
) -> None:
    for worker in range(len(start) - 1):
        total = filled(in_all, width)
        for pair in range(start[worker], start[worker + 1]):
            total += load(counts, pair, width)
        inverse = 1 / total
        for pair in range(start[worker], start[worker + 1]):
            store(table, pair, (load(counts, pair, width) + each) * inverse)


def _weighted_lgamma(rows: np.ndarray, uses: np.ndarray) -> float:
    """Σ ln Γ over `rows[uses]`."""
    digamma, terms = rows.copy(), np.zeros(rows.shape)
    _digamma_and_terms(digamma.ravel(), terms.ravel())
    return float((np.bincount(uses, minlength=len(rows)) * terms.sum(axis=1)).sum())


@kernel
def _digamma_and_terms(alpha: np.ndarray, count: np.ndarray) -> None:
    """In place: α becomes ψ(α), and its count n becomes ln Γ(α) − n ψ(α), its term of the KL divergence."""
    for at in range(len(alpha)):
        digamma, lgamma = digamma_and_lgamma(alpha[at])
        alpha[at], count[at] = digamma, lgamma - count[at] * digamma


@kernel
def _geometric_means(
    first: int,
    stop: int,
    start: np.ndarray,
    row_of: np.ndarray,
    matrix_of: np.ndarray,
    prior_rows: np.ndarray,
    prior_totals: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
    width: Any,
) -> float:
    lanes = table.shape[1]
    room = _SCRATCH // lanes + len(prior_rows) // len(prior_totals) + 1
    alpha, count = np.empty(room * lanes), np.empty(room * lanes)
    terms = filled(0.0, width)
    while first < stop:
        # Lay out some workers' pairs, each worker's followed by their totals, for one flat vectorised loop.
        last, used = first, 0
        while last < stop and used + start[last + 1] - start[last] < room:
            total = filled(0.0, width)
            for pair in range(start[last], start[last + 1]):
                seen = load(counts, pair, width)
                store(count, used, seen)
                store(alpha, used, seen + load(prior_rows, row_of[pair], width))
                total += seen
                used += 1
            store(count, used, total)
            store(alpha, used, total + load(prior_totals, matrix_of[last], width))
            last, used = last + 1, used + 1
        _digamma_and_terms(alpha[: used * lanes], count[: used * lanes])
        used = 0
        for worker in range(first, last):
            total_at = used + start[worker + 1] - start[worker]
            for pair in range(start[worker], start[worker + 1]):
                store(table, pair, load(alpha, used, width) - load(alpha, total_at, width))
                terms -= load(count, used, width)
                used += 1
            terms += load(count, total_at, width)
            used += 1
        exponentiate(table.ravel()[start[first] * lanes : start[last] * lanes], LOG_FLOOR)
        first = last
    return lane_sum(terms)
