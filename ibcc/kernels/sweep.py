"""The pass over items that every engine shares: each item's class probabilities, and the counts that they imply.

An item's belief is its opening row times the table's row for each of its labels. Multiplying, where textbooks
add logarithms, saves an exponential per item and class. Table entries must lie between FLOOR and 1.
"""

import math
from typing import Any

import numpy as np

from ibcc.kernels.blocks import Block
from ibcc.kernels.compile import inlined, tight_kernel
from ibcc.kernels.rows import as_table, filled, lane_sum, load, new_table, prefetch, store, width_of

FLOOR = 1e-150
LOG_FLOOR = math.log(FLOOR)
# The floats of a table that fit in a core's own cache, and in the one that the cores share.
_OWN_CACHE, _SHARED_CACHE = 1 << 17, 1 << 20


def opening_rows(class_weights: np.ndarray) -> np.ndarray:
    """The table of beliefs before any label: row 0 for items of unknown class, row 1 + j for gold class j."""
    weights = np.maximum(class_weights, FLOOR)
    return as_table(np.vstack([weights, np.diag(weights)]))


def labels_ahead(table: np.ndarray) -> int | None:
    """How early a pass should ask for this table's rows. With None, the kernel is compiled without the asking."""
    if table.size <= _OWN_CACHE:
        return None
    return 12 if table.size <= _SHARED_CACHE else 8 + 1024 // max(table.shape[1], 16)


def sweep_room(table: np.ndarray) -> tuple[np.ndarray, int | None, np.ndarray]:
    """The last three arguments of `item_belief`."""
    return np.empty((2, table.shape[1])), labels_ahead(table), width_of(table)


def expected_counts(
    block: Block, table: np.ndarray, opening: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """A step for `Blocks.total`: counts (pairs, width), class counts (width,), and Σ ln of the items' normalisers."""
    counts, class_counts = new_table(*table.shape), np.zeros(table.shape[1])
    return counts, class_counts, _expect(*block, table, opening, counts, class_counts, *sweep_room(table))


def probabilities(block: Block, table: np.ndarray, opening: np.ndarray, n_classes: int) -> np.ndarray:
    """A step for `Blocks.collect`: (items, classes)."""
    size, lanes = len(block.gold) * n_classes, table.shape[1]
    proba = np.empty(size + lanes)
    _normalise(*block[:3], table, opening, n_classes, proba, *sweep_room(table))
    return proba[:size].reshape(-1, n_classes)


def vote_counts(block: Block, pair_class: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A step for `Blocks.total`: counts and class counts if beliefs are vote shares.

    `pair_class` is int32 (pairs,): the class that each pair votes for, or -1.
    """
    counts = new_table(len(pair_class), n_classes)
    class_counts = np.zeros(counts.shape[1])
    # The last ballot, for answers that point to no class, is empty.
    ballots = as_table(np.eye(n_classes + 1, n_classes))
    _vote(*block, pair_class, ballots, counts, class_counts, labels_ahead(counts), width_of(counts))
    return counts, class_counts


@inlined
def labels_of(start: np.ndarray, item: int) -> range:
    """The places of an item's labels in `pair`. Unsigned indexes spare numba the check for negative ones."""
    return range(np.uint64(start[item]), np.uint64(start[item + 1]))


@inlined
def label_row(table: np.ndarray, pair: np.ndarray, at: int, ahead: int | None, width: Any) -> Any:
    """The table's row for the label `at`. It asks meanwhile for the row of the label that is `ahead` of it.

    A steady trickle of requests keeps memory busy, where a burst for each item would stall.
    """
    if ahead is not None:
        prefetch(table, pair[min(at + np.uint64(ahead), np.uint64(len(pair) - 1))], width)
    return load(table, pair[at], width)


@inlined
def item_belief(
    pair: np.ndarray,
    labels: range,
    table: np.ndarray,
    opening: Any,
    scratch: np.ndarray,
    ahead: int | None,
    width: Any,
) -> tuple[Any, float, float]:
    """An item's class probabilities as a row, and its normaliser as `(scale, shift)`: scale * e^shift.

    `scratch` is a table of two rows.
    """
    belief = opening
    for at in labels:
        belief *= label_row(table, pair, at, ahead, width)
    scale, shift = lane_sum(belief), 0.0
    # Lanes only shrink, so one that underflowed is negligible beside a sum above the floor.
    if scale < FLOOR:
        store(scratch, 0, opening)
        shift = _belief_by_logarithms(pair[labels.start : labels.stop], table, scratch)
        belief = load(scratch, 0, width)
        scale = lane_sum(belief)
    return belief * (1 / scale), scale, shift


@inlined
def _add_belief(
    pair: np.ndarray, labels: range, counts: np.ndarray, belief: Any, ahead: int | None, width: Any
) -> None:
    """Add an item's belief to the counts of each of its labels."""
    for at in labels:
        store(counts, pair[at], label_row(counts, pair, at, ahead, width) + belief)


@tight_kernel
def _belief_by_logarithms(labels: np.ndarray, table: np.ndarray, scratch: np.ndarray) -> float:
    """Multiply `scratch[0]` by the labels' rows and divide it by its greatest lane, whose logarithm is returned."""
    product, logs = scratch[0], scratch[1]
    for lane in range(len(logs)):
        logs[lane], product[lane] = math.log(product[lane]), 1.0
    for pair in labels:
        for lane in range(len(logs)):
            product[lane] *= table[pair, lane]
            if product[lane] < FLOOR:
                logs[lane] += math.log(product[lane])
                product[lane] = 1.0
    shift = -math.inf
    for lane in range(len(logs)):
        logs[lane] += math.log(product[lane])
        shift = max(shift, logs[lane])
    for lane in range(len(logs)):
        product[lane] = math.exp(logs[lane] - shift)
    return shift


@tight_kernel
def _expect(
    start: np.ndarray,
    pair: np.ndarray,
    gold: np.ndarray,
    weight: np.ndarray,
    table: np.ndarray,
    opening: np.ndarray,
    counts: np.ndarray,
    class_counts: np.ndarray,
    scratch: np.ndarray,
    ahead: int | None,
    width: Any,
) -> float:
    beliefs = filled(0.0, width)
    log_evidence, evidence = 0.0, 1.0
    for item in range(len(gold)):
        if len(weight) and weight[item] == 0:
            continue
        labels = labels_of(start, item)
        belief, scale, shift = item_belief(
            pair, labels, table, load(opening, gold[item] + 1, width), scratch, ahead, width
        )
        if len(weight) and weight[item] != 1:
            belief *= weight[item]
            scale, shift = 1.0, weight[item] * (math.log(scale) + shift)
        _add_belief(pair, labels, counts, belief, ahead, width)
        beliefs += belief
        log_evidence += shift
        evidence *= scale
        if not FLOOR < evidence < 1 / FLOOR:
            log_evidence += math.log(evidence)
            evidence = 1.0
    store(class_counts, 0, beliefs)
    return log_evidence + math.log(evidence)


@tight_kernel
def _normalise(
    start: np.ndarray,
    pair: np.ndarray,
    gold: np.ndarray,
    table: np.ndarray,
    opening: np.ndarray,
    n_classes: int,
    proba: np.ndarray,
    scratch: np.ndarray,
    ahead: int | None,
    width: Any,
) -> None:
    for item in range(len(gold)):
        labels = labels_of(start, item)
        belief = item_belief(
            pair, labels, table, load(opening, gold[item] + 1, width), scratch, ahead, width
        )[0]
        # Dividing makes a certain class exactly 1. The next item overwrites the spare lanes.
        store(proba[item * n_classes :], 0, belief / lane_sum(belief))


@tight_kernel
def _vote(
    start: np.ndarray,
    pair: np.ndarray,
    gold: np.ndarray,
    weight: np.ndarray,
    pair_class: np.ndarray,
    ballots: np.ndarray,
    counts: np.ndarray,
    class_counts: np.ndarray,
    ahead: int | None,
    width: Any,
) -> None:
    beliefs = filled(0.0, width)
    n_classes = len(ballots) - 1
    for item in range(len(gold)):
        labels = labels_of(start, item)
        votes = filled(0.0, width)
        if gold[item] >= 0:
            votes = load(ballots, gold[item], width)
        else:
            for at in labels:
                named = pair_class[pair[at]]
                votes += load(ballots, n_classes if named < 0 else named, width)
        # An item on which everyone abstained adds nothing.
        belief = votes * ((weight[item] if len(weight) else 1.0) / max(lane_sum(votes), 1.0))
        _add_belief(pair, labels, counts, belief, ahead, width)
        beliefs += belief
    store(class_counts, 0, beliefs)
