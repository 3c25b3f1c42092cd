"""From counts to a sweep's table: exp E[ln π] under each worker's Dirichlet posteriors, or plain rates."""

from typing import Any

import numpy as np

from ibcc.kernels.blocks import Pairs
from ibcc.kernels.compile import kernel, tight_kernel
from ibcc.kernels.rows import as_table, filled, lane_sum, load, new_table, store, width_of
from ibcc.kernels.special import digamma_and_lgamma, exp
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
        arrays = (self._pairs.start, self._pairs.worker, *prior, counts, self._table, width_of(counts))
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


@tight_kernel
def _weights_and_terms(
    alpha: np.ndarray, count: np.ndarray, of_total: np.ndarray, weight: np.ndarray
) -> None:
    """Set `weight` to exp(ψ(α) − `of_total`), and then `of_total` to the term, as in `_digamma_and_terms`."""
    for at in range(len(weight)):
        digamma, lgamma = digamma_and_lgamma(alpha[at])
        weight[at] = exp(max(digamma - of_total[at], LOG_FLOOR))
        of_total[at] = lgamma - count[at] * digamma


@kernel
def _geometric_means(
    first: int,
    stop: int,
    start: np.ndarray,
    worker_of: np.ndarray,
    row_of: np.ndarray,
    matrix_of: np.ndarray,
    prior_rows: np.ndarray,
    prior_totals: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
    width: Any,
) -> float:
    """Rows go through the special functions in flat runs, which are vectorised however narrow a row is."""
    lanes = table.shape[1]
    room = 1 + _SCRATCH // lanes
    totals, scratch, alpha = np.empty(room * lanes), np.empty(room * lanes), np.empty(room * lanes)
    terms = filled(0.0, width)
    for begin in range(first, stop, room):
        n_workers = min(room, stop - begin)
        for at, worker in enumerate(range(begin, begin + n_workers)):
            total = filled(0.0, width)
            for pair in range(start[worker], start[worker + 1]):
                total += load(counts, pair, width)
            store(scratch, at, total)
            store(totals, at, total + load(prior_totals, matrix_of[worker], width))
        _digamma_and_terms(totals[: n_workers * lanes], scratch[: n_workers * lanes])
        for at in range(n_workers):
            terms += load(scratch, at, width)
        for low in range(start[begin], start[begin + n_workers], room):
            high = min(low + room, start[begin + n_workers])
            for at, pair in enumerate(range(low, high)):
                store(alpha, at, load(counts, pair, width) + load(prior_rows, row_of[pair], width))
                store(scratch, at, load(totals, worker_of[pair] - begin, width))
            _weights_and_terms(alpha, counts[low:high].ravel(), scratch, table[low:high].ravel())
            for at in range(high - low):
                terms -= load(scratch, at, width)
    return lane_sum(terms)
