"""The loops that decide whom to ask, and when to stop asking."""

import numpy as np

from ibcc.kernels.compile import kernel

# A class this unlikely moves the gain by less than a thousandth of a bit.
_NEGLIGIBLE = 1e-7


@kernel
def pair_gains(
    proba: np.ndarray, matrices: np.ndarray, entropies: np.ndarray, item: np.ndarray, worker: np.ndarray
) -> np.ndarray:
    """The mutual information, in bits, of the class of `item[p]` and the answer of `worker[p]`.

    `proba` is (items, classes), `matrices` (workers, classes, answers), and `entropies` (workers, classes)
    holds the entropy of each of their rows, in bits.
    """
    gains, chance = np.empty(len(item)), np.empty(matrices.shape[2])
    for pair in range(len(item)):
        i, k, gain = np.uint32(item[pair]), np.uint32(worker[pair]), 0.0
        for answer in range(len(chance)):
            chance[answer] = 0.0
        for j in range(proba.shape[1]):
            if proba[i, j] > _NEGLIGIBLE:
                gain -= proba[i, j] * entropies[k, j]
                for answer in range(len(chance)):
                    chance[answer] += proba[i, j] * matrices[k, j, answer]
        for answer in range(len(chance)):
            if chance[answer] > 0:
                gain -= chance[answer] * np.log2(chance[answer])
        gains[pair] = max(gain, 0.0)
    return gains


@kernel
def take_greedily(
    order: np.ndarray, item: np.ndarray, worker: np.ndarray, wanted: np.ndarray, capacity: np.ndarray
) -> np.ndarray:
    """Those pairs of `order` whose item still wants a label and whose worker has room. Both counts fall."""
    taken, n_taken = np.empty(len(order), np.int64), 0
    for pair in order:
        if wanted[item[pair]] > 0 and capacity[worker[pair]] > 0:
            wanted[item[pair]] -= 1
            capacity[worker[pair]] -= 1
            taken[n_taken] = pair
            n_taken += 1
    return taken[:n_taken]


@kernel
def unanswered(
    start: np.ndarray, order: np.ndarray, worker: np.ndarray, items: np.ndarray, place: np.ndarray, size: int
) -> np.ndarray:
    """(items, size): whether each worker of a pool has yet to answer each item, which is -1 if new.

    `place` holds each worker's position in the pool, or -1.
    """
    free = np.ones((len(items), size), np.bool_)
    for row in range(len(items)):
        if items[row] < 0:
            continue
        for label in range(start[items[row]], start[items[row] + 1]):
            if place[worker[order[label]]] >= 0:
                free[row, place[worker[order[label]]]] = False
    return free


@kernel
def score_stopping(
    start: np.ndarray,
    vote: np.ndarray,
    truth: np.ndarray,
    n_classes: int,
    used: np.ndarray,
    right: np.ndarray,
) -> None:
    """Add up the labels used and the items right, both (2, settings), under two rules and majority vote.

    Row 0, column s: stop after s + 1 labels. Row 1: stop when one class leads by s + 1 votes.
    Item i's votes are `vote[start[i]:start[i + 1]]`, -1 for none, and `truth[i]` is -1 where unknown.
    Tied classes share the credit.
    """
    votes, n_settings = np.zeros(n_classes, np.int64), used.shape[1]
    for i in range(len(truth)):
        for j in range(n_classes):
            votes[j] = 0
        top, second, leaders, reached, credit = 0, 0, n_classes, 0, 0.0
        n_labels = start[i + 1] - start[i]
        for n in range(n_labels):
            chosen = vote[start[i] + n]
            if chosen >= 0:
                votes[chosen] += 1
                if votes[chosen] > top:
                    top, leaders = top + 1, 1
                else:
                    second, leaders = max(second, votes[chosen]), leaders + (votes[chosen] == top)
            credit = 1 / leaders if truth[i] >= 0 and votes[truth[i]] == top else 0.0
            if n < n_settings:
                used[0, n] += n + 1
                right[0, n] += credit
            if reached < min(top - second, n_settings):
                used[1, reached] += n + 1
                right[1, reached] += credit
                reached += 1
        for rule, first in enumerate((n_labels, reached)):
            for setting in range(first, n_settings):
                used[rule, setting] += n_labels
                right[rule, setting] += credit
