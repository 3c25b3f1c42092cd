"""Passes over items that look at a finished fit: sums per item, held-out predictions, shared errors and tallies."""

import math
from typing import Any, NamedTuple

import numpy as np

from ibcc.kernels.blocks import Block
from ibcc.kernels.compile import inlined, kernel, tight_kernel
from ibcc.kernels.rows import filled, lane_sum, load, maximum, new_table, store, width_of
from ibcc.kernels.sweep import FLOOR, item_belief


class Holdings(NamedTuple):
    """A fit in the form from which one item's counts can be taken out again."""

    table: np.ndarray
    """(pairs, width): the sweep's table."""
    opening: np.ndarray
    counts: np.ndarray
    """(pairs, width)"""
    prior: np.ndarray
    """(pairs, width): pseudo-counts."""
    totals: np.ndarray
    """(workers, width): counts and pseudo-counts, summed over all answers."""
    worker: np.ndarray
    """int32 (pairs,)"""


def item_sums(block: Block, table: np.ndarray, n_lanes: int) -> np.ndarray:
    """(lanes, items): the sum of the table's rows over each item's labels. NumPy is quickest this way round."""
    sums = np.empty((n_lanes, len(block.gold)))
    _item_sums(block.start, block.pair, table, sums, np.empty(table.shape[1]), width_of(table))
    return sums


def held_out_score(block: Block, fit: Holdings) -> tuple[float]:
    """A step for `Blocks.total`: Σ ln P(label | the item's other labels), by a fit without the item."""
    return (_hold_out(*block[:3], *fit, *_room(0, fit.table)),)


def held_out_beliefs(block: Block, fit: Holdings) -> np.ndarray:
    """(items, width): each item's beliefs, by a fit without the item and in ignorance of its gold."""
    beliefs, scratch, width = _room(len(block.gold), fit.table)
    _hold_out(*block[:3], *fit, beliefs, scratch, width)
    return beliefs


def error_products(
    block: Block, table: np.ndarray, opening: np.ndarray, residual: np.ndarray, spread: np.ndarray
) -> tuple[float, float]:
    """A step for `Blocks.total`: the expected sums of products, over any two labels of one item, of two tables.

    If `residual` (pairs, width) has standard deviation `spread`, the first over the second is its correlation.
    """
    return _error_products(*block[:3], table, opening, residual, spread, *_room(0, table)[1:])


def _room(n_items: int, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    return new_table(n_items, table.shape[1]), np.empty((2, table.shape[1])), width_of(table)


@tight_kernel
def _item_sums(
    start: np.ndarray, pair: np.ndarray, table: np.ndarray, sums: np.ndarray, scratch: np.ndarray, width: Any
) -> None:
    for item in range(len(start) - 1):
        total = filled(0.0, width)
        for label in pair[start[item] : start[item + 1]]:
            total += load(table, label, width)
        store(scratch, 0, total)
        for lane in range(len(sums)):
            sums[lane, item] = scratch[lane]


@inlined
def _without(own: Any, label: int, counts: np.ndarray, prior: np.ndarray, totals: Any, width: Any) -> Any:
    """P(the label's answer | state), once the item's own belief is taken out of the counts."""
    count = load(counts, label, width)
    others = maximum(count - own, 0.0)
    return maximum((others + load(prior, label, width)) / (totals - count + others), FLOOR)


@tight_kernel
def _hold_out(
    start: np.ndarray,
    pair: np.ndarray,
    gold: np.ndarray,
    table: np.ndarray,
    opening: np.ndarray,
    counts: np.ndarray,
    prior: np.ndarray,
    totals: np.ndarray,
    worker: np.ndarray,
    beliefs: np.ndarray,
    scratch: np.ndarray,
    width: Any,
) -> float:
    score, surprise = 0.0, 1.0
    for item in range(len(gold)):
        labels = pair[start[item] : start[item + 1]]
        own = item_belief(labels, table, load(opening, gold[item] + 1, width), scratch, width)[0]
        belief = load(opening, 0, width)
        for label in labels:
            belief *= _without(own, label, counts, prior, load(totals, worker[label], width), width)
            if lane_sum(belief) < 1e-50:
                belief *= 1 / lane_sum(belief)
        belief *= 1 / lane_sum(belief)
        if len(beliefs):
            store(beliefs, item, belief)
        for label in labels:
            chance = _without(own, label, counts, prior, load(totals, worker[label], width), width)
            surprise *= lane_sum(belief / chance)
            if surprise > 1 / FLOOR:
                score, surprise = score - math.log(surprise), 1.0
    return score - math.log(surprise)


@tight_kernel
def _error_products(
    start: np.ndarray,
    pair: np.ndarray,
    gold: np.ndarray,
    table: np.ndarray,
    opening: np.ndarray,
    residual: np.ndarray,
    spread: np.ndarray,
    scratch: np.ndarray,
    width: Any,
) -> tuple[float, float]:
    zero = filled(0.0, width)
    shared, most = zero, zero
    for item in range(len(gold)):
        labels = pair[start[item] : start[item + 1]]
        if len(labels) < 2:
            continue
        belief = item_belief(labels, table, load(opening, gold[item] + 1, width), scratch, width)[0]
        # Each label has one vote, so that a few items with hundreds of labels do not decide alone.
        belief *= 1 / (len(labels) - 1)
        residuals, spreads = zero, zero
        for label in labels:
            shared += belief * residuals * load(residual, label, width)
            most += belief * spreads * load(spread, label, width)
            residuals += load(residual, label, width)
            spreads += load(spread, label, width)
    return lane_sum(shared), lane_sum(most)


@kernel
def recent_counts(
    first: np.ndarray,
    stop: np.ndarray,
    keep: np.ndarray,
    rows: np.ndarray,
    item: np.ndarray,
    answer: np.ndarray,
    proba: np.ndarray,
    n_answers: int,
) -> np.ndarray:
    """(workers, classes, answers): the sum of `proba[item]` over worker k's labels `rows[first[k]:stop[k]]`.

    The last has weight 1, and each earlier one `keep[k]` times that of the next.
    """
    counts = np.zeros((len(first), n_answers, proba.shape[1]))
    for k in range(len(first)):
        weight = 1.0
        for place in range(stop[k] - 1, first[k] - 1, -1):
            i, said = np.uint32(item[rows[place]]), np.uint32(answer[rows[place]])
            for j in range(proba.shape[1]):
                counts[k, said, j] += weight * proba[i, j]
            weight *= keep[k]
            if weight < 1e-12:
                break
    return counts.transpose(0, 2, 1)


@kernel
def largest_shift(proba: np.ndarray, said: np.ndarray, margin: int) -> tuple[float, float, float]:
    """Where one worker's accuracy changes most surely: the accuracy before, that after, and the z-score.

    `proba` is (labels, classes) in time order and `said` the class to which each answer points, or -1.
    Each side has at least `margin` labels. Answers are measured against the worker's own rate on the
    item's class, so that a run of hard classes is no change in the worker.
    """
    n_labels, n_classes = proba.shape
    hits, seen, surplus = np.zeros(n_classes), np.full(n_classes, 1e-12), np.zeros(n_labels)
    for n in range(n_labels):
        for j in range(n_classes):
            seen[j] += proba[n, j]
        if said[n] >= 0:
            surplus[n] = proba[n, said[n]]
            hits[said[n]] += surplus[n]
    squares = 0.0
    for n in range(n_labels):
        for j in range(n_classes):
            surplus[n] -= proba[n, j] * hits[j] / seen[j]
        squares += surplus[n] ** 2
    # With rare errors the sum is far from normal, and the floor keeps a few of them from counting as a change.
    variance, mean = max(squares / n_labels, 0.1), hits.sum() / n_labels
    before, after, best, running = mean, mean, 0.0, 0.0
    for n in range(1, n_labels - margin + 1):
        running += surplus[n - 1]
        z = abs(running) / np.sqrt(variance * n * (n_labels - n) / n_labels)
        if n >= margin and z > best + 1e-12:
            before, after, best = mean + running / n, mean - running / (n_labels - n), z
    return min(max(before, 0.0), 1.0), min(max(after, 0.0), 1.0), best
