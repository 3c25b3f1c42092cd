"""Passes over items beside the sweep: sums and votes per item, held-out predictions, shared errors and tallies."""

import math
from typing import Any, NamedTuple

import numpy as np

from ibcc.kernels.blocks import Block
from ibcc.kernels.compile import inlined, tight_kernel
from ibcc.kernels.rows import as_table, filled, lane_sum, load, maximum, new_table, store, width_of
from ibcc.kernels.sweep import FLOOR, item_belief, label_row, labels_ahead, labels_of, sweep_room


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
    """int32 (pairs,); -1 for the pairs whose labels are to be passed over."""


class Residuals(NamedTuple):
    """A label's residual in a state is [its answer is right] less its worker's accuracy, times their power."""

    worker: np.ndarray
    answer: np.ndarray
    """int32 (pairs,), as is `worker`."""
    right: np.ndarray
    """(answers, width)"""
    accuracy: np.ndarray
    """(workers, width)"""
    deviation: np.ndarray
    """(workers, width): that of being right."""
    power: np.ndarray
    """(pairs,)"""
    allowed: np.ndarray
    """(workers,): the sum of a label's known correlations with others, which is left out."""


def item_sums(block: Block, table: np.ndarray, n_lanes: int) -> np.ndarray:
    """(lanes, items): the sum of the table's rows over each item's labels. NumPy is quickest this way round."""
    sums = np.empty((n_lanes, len(block.gold)))
    _item_sums(block.start, block.pair, table, sums, *sweep_room(table))
    return sums


def item_votes(block: Block, pair_class: np.ndarray, power: np.ndarray, n_classes: int) -> np.ndarray:
    """(classes + 1, items): the sum of `power` (pairs,) over the labels that name each class, and then none."""
    votes = np.zeros((n_classes + 1, len(block.gold)))
    _item_votes(block.start, block.pair, pair_class, power, votes)
    return votes


def against_others(
    block: Block, pair_class: np.ndarray, power: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """A step for `Blocks.total`: sums, over each pair's labels, of the vote shares of the item's other labels.

    The first is (pairs, width), of the shares. The second is (pairs, 2), of 1 and of their squares. A label
    counts only as far as the others' `power` (pairs,) adds up to 1. Both have one more row, for a worker of no
    power who labels each item that has two labels or more.
    """
    shares, sums = new_table(len(power) + 1, n_classes), np.zeros((len(power) + 1, 2))
    # The last ballot, for answers that point to no class, is empty.
    ballots, ballot = as_table(np.eye(n_classes + 1, n_classes)), pair_class % (n_classes + 1)
    arrays = ballot, power, ballots, shares, sums, labels_ahead(shares), width_of(shares)
    _against_others(block.start, block.pair, block.weight, *arrays)
    return shares, sums


def held_out_score(block: Block, fit: Holdings) -> tuple[float, int]:
    """A step for `Blocks.total`: Σ ln P(label | the item's other labels) by a fit without the item, and its terms.

    Items of less than half weight are passed over.
    """
    return _hold_out(*block, *fit, *sweep_room(fit.table))


def error_products(
    block: Block, table: np.ndarray, opening: np.ndarray, residuals: Residuals
) -> tuple[float, float]:
    """A step for `Blocks.total`: expected sums over any two labels of one item, whose ratio is their correlation.

    They are of the product of the labels' residuals, and of the product of their standard deviations.
    """
    return _error_products(*block, table, opening, *residuals, *sweep_room(table))


@tight_kernel
def _item_votes(
    start: np.ndarray, pair: np.ndarray, pair_class: np.ndarray, power: np.ndarray, votes: np.ndarray
) -> None:
    for item in range(len(start) - 1):
        for label in pair[start[item] : start[item + 1]]:
            votes[pair_class[label], item] += power[label]


@tight_kernel
def _against_others(
    start: np.ndarray,
    pair: np.ndarray,
    weight: np.ndarray,
    ballot: np.ndarray,
    power: np.ndarray,
    ballots: np.ndarray,
    shares: np.ndarray,
    sums: np.ndarray,
    ahead: int | None,
    width: Any,
) -> None:
    for item in range(len(start) - 1):
        labels, votes, total = pair[start[item] : start[item + 1]], filled(0.0, width), 0.0
        for label in labels:
            votes += load(ballots, ballot[label], width) * power[label]
            total += power[label]
        if len(labels) > 1:
            share, outsider = weight[item] if len(weight) else 1.0, len(power)
            _add_shares(outsider, load(shares, outsider, width), votes, total, share, shares, sums)
            for at in labels_of(start, item):
                label, so_far = pair[at], label_row(shares, pair, at, ahead, width)
                others = votes - load(ballots, ballot[label], width) * power[label]
                _add_shares(label, so_far, others, total - power[label], share, shares, sums)


@inlined
def _add_shares(
    row: int, so_far: Any, votes: Any, total: float, weight: float, shares: np.ndarray, sums: np.ndarray
) -> None:
    if total > 1e-6:
        share, worth = votes * (1 / total), weight * min(total, 1.0)
        store(shares, row, so_far + share * worth)
        sums[row, 0] += worth
        sums[row, 1] += worth * lane_sum(share * share)


@tight_kernel
def _item_sums(
    start: np.ndarray,
    pair: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
    ahead: int | None,
    width: Any,
) -> None:
    for item in range(len(start) - 1):
        total = filled(0.0, width)
        for at in labels_of(start, item):
            total += label_row(table, pair, at, ahead, width)
        store(scratch, 0, total)
        for lane in range(len(sums)):
            sums[lane, item] = scratch[0, lane]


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
    weight: np.ndarray,
    table: np.ndarray,
    opening: np.ndarray,
    counts: np.ndarray,
    prior: np.ndarray,
    totals: np.ndarray,
    worker: np.ndarray,
    scratch: np.ndarray,
    ahead: int | None,
    width: Any,
) -> tuple[float, int]:
    score, surprise, n_scored = 0.0, 1.0, 0
    for item in range(len(gold)):
        share = weight[item] if len(weight) else 1.0
        if share < 0.5:
            continue
        labels = pair[start[item] : start[item + 1]]
        first = load(opening, gold[item] + 1, width)
        own = item_belief(pair, labels_of(start, item), table, first, scratch, ahead, width)[0] * share
        belief = load(opening, 0, width)
        for label in labels:
            if worker[label] >= 0:
                belief *= _without(own, label, counts, prior, load(totals, worker[label], width), width)
                if lane_sum(belief) < 1e-50:
                    belief *= 1 / lane_sum(belief)
        belief *= 1 / lane_sum(belief)
        for label in labels:
            if worker[label] >= 0:
                chance = _without(own, label, counts, prior, load(totals, worker[label], width), width)
                surprise, n_scored = surprise * lane_sum(belief / chance), n_scored + 1
                if surprise > 1 / FLOOR:
                    score, surprise = score - math.log(surprise), 1.0
    return score - math.log(surprise), n_scored


@tight_kernel
def _error_products(
    start: np.ndarray,
    pair: np.ndarray,
    gold: np.ndarray,
    weight: np.ndarray,
    table: np.ndarray,
    opening: np.ndarray,
    worker: np.ndarray,
    answer: np.ndarray,
    right: np.ndarray,
    accuracy: np.ndarray,
    deviation: np.ndarray,
    power: np.ndarray,
    allowed: np.ndarray,
    scratch: np.ndarray,
    ahead: int | None,
    width: Any,
) -> tuple[float, float]:
    zero = filled(0.0, width)
    shared, most = zero, zero
    for item in range(len(gold)):
        labels = pair[start[item] : start[item + 1]]
        if len(labels) < 2:
            continue
        first = load(opening, gold[item] + 1, width)
        belief = item_belief(pair, labels_of(start, item), table, first, scratch, ahead, width)[0]
        # Each label has one vote, so that a few items with hundreds of labels do not decide alone.
        belief *= (weight[item] if len(weight) else 1.0) / (len(labels) - 1)
        residuals, spreads = zero, zero
        for label in labels:
            who = worker[label]
            own_residual = (load(right, answer[label], width) - load(accuracy, who, width)) * power[label]
            own_spread = load(deviation, who, width) * power[label]
            known = own_spread * own_spread * (allowed[who] / 2)
            shared += belief * (residuals * own_residual - known)
            most += belief * (spreads * own_spread - known)
            residuals, spreads = residuals + own_residual, spreads + own_spread
    return lane_sum(shared), lane_sum(most)
