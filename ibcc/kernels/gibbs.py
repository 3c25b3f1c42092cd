"""Blocked Gibbs sweeps: draw every confusion matrix given the classes, then every class given the matrices."""

import math
from typing import Any

import numpy as np

from ibcc.kernels.compile import inlined, kernel, tight_kernel
from ibcc.kernels.rows import load, store
from ibcc.kernels.sweep import FLOOR, item_belief, labels_of


@kernel
def draw_matrices(
    random: np.random.Generator,
    start: np.ndarray,
    prior: np.ndarray,
    prior_rest: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
) -> None:
    """Fill `table` with a draw from each worker's and class's Dirichlet(prior + counts).

    `prior` is (pairs, classes). The answers that a worker never gave matter only through their sum,
    so they are drawn as one, from `prior_rest` (workers, classes).
    """
    longest = 0
    for worker in range(len(prior_rest)):
        longest = max(longest, start[worker + 1] - start[worker])
    value, exponent = np.empty(longest + 1), np.empty(longest + 1)
    for worker in range(len(prior_rest)):
        first, size = start[worker], start[worker + 1] - start[worker]
        for lane in range(prior.shape[1]):
            top = -math.inf
            for at in range(size + 1):
                shape = (
                    prior[first + at, lane] + counts[first + at, lane]
                    if at < size
                    else prior_rest[worker, lane]
                )
                # Small shapes underflow, so they use G(a) = G(a + 1) U^(1/a) with the power kept apart.
                if shape >= 1:
                    value[at], exponent[at] = random.standard_gamma(shape), 0.0
                elif shape > 0:
                    value[at], exponent[at] = (
                        random.standard_gamma(shape + 1),
                        -random.standard_exponential() / shape,
                    )
                else:
                    value[at], exponent[at] = 0.0, -math.inf
                top = max(top, exponent[at])
            total = 0.0
            for at in range(size + 1):
                if value[at] > 0 and exponent[at] < top:
                    value[at] *= math.exp(exponent[at] - top)
                total += value[at]
            for at in range(size):
                table[first + at, lane] = max(value[at] / total, FLOOR)


@inlined
def _next_class(belief: np.ndarray, present: int, uniform: float) -> int:
    """A Metropolised Gibbs draw, which leaves the present class more often than a plain one and so mixes better.

    Another class j is taken with probability p_j / (1 − min(p_j, p_present)). Without a present class, that is p_j.
    """
    own = belief[present] if present >= 0 else 0.0
    # The other classes' chances add up to at most this, which settles most items at once.
    if uniform * own > 1 - own and own > 0.5:
        return present
    for lane in range(len(belief)):
        if lane != present:
            uniform -= belief[lane] / (1 - min(belief[lane], own))
            if uniform < 0:
                return lane
    return present if present >= 0 else len(belief) - 1


@tight_kernel
def draw_classes(
    start: np.ndarray,
    pair: np.ndarray,
    gold: np.ndarray,
    table: np.ndarray,
    opening: np.ndarray,
    uniform: np.ndarray,
    assigned: np.ndarray,
    counts: np.ndarray,
    class_counts: np.ndarray,
    belief_sums: np.ndarray,
    scratch: np.ndarray,
    ahead: int | None,
    width: Any,
) -> float:
    """Redraw each item's class by its `uniform` number, keep the counts in step, and add up the beliefs.

    `assigned` is -1 for items not yet counted. Returns the log-likelihood with the classes summed out.
    """
    log_likelihood, likelihood = 0.0, 1.0
    for item in range(len(gold)):
        labels = labels_of(start, item)
        belief, scale, shift = item_belief(
            pair, labels, table, load(opening, gold[item] + 1, width), scratch, ahead, width
        )
        log_likelihood += shift
        likelihood *= scale
        if likelihood < FLOOR:
            log_likelihood += math.log(likelihood)
            likelihood = 1.0
        store(belief_sums, item, load(belief_sums, item, width) + belief)
        store(scratch, 0, belief)
        before = assigned[item]
        drawn = (
            gold[item]
            if gold[item] >= 0
            else _next_class(scratch[0, : len(class_counts)], before, uniform[item])
        )
        if drawn != before:
            assigned[item] = drawn
            class_counts[drawn] += 1
            for at in labels:
                counts[pair[at], drawn] += 1
            if before >= 0:
                class_counts[before] -= 1
                for at in labels:
                    counts[pair[at], before] -= 1
    return log_likelihood + math.log(likelihood)


@tight_kernel
def add_moments(
    start: np.ndarray,
    prior: np.ndarray,
    prior_totals: np.ndarray,
    prior_squares: np.ndarray,
    counts: np.ndarray,
    pair_sums: np.ndarray,
    worker_sums: np.ndarray,
) -> None:
    """Add this sweep's exact moments of the matrices, given the counts n and the totals A = Σ(prior + n).

    `pair_sums` (2, pairs, classes) gains n and n / A. `worker_sums` (2, workers, classes) gains 1 / A
    and E[Σ π²].
    """
    for worker in range(len(prior_totals)):
        for lane in range(prior.shape[1]):
            total, squares = prior_totals[worker, lane], prior_squares[worker, lane]
            for pair in range(start[worker], start[worker + 1]):
                total += counts[pair, lane]
                squares += counts[pair, lane] * (counts[pair, lane] + 2 * prior[pair, lane])
            inverse = 1 / total
            for pair in range(start[worker], start[worker + 1]):
                pair_sums[0, pair, lane] += counts[pair, lane]
                pair_sums[1, pair, lane] += counts[pair, lane] * inverse
            worker_sums[0, worker, lane] += inverse
            worker_sums[1, worker, lane] += (squares + total) * inverse / (total + 1)
