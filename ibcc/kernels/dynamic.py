"""Confusion matrices that change along each worker's labels, by discounted counts.

At a worker's label n, their label m counts with weight keep^|n - m|. With keep = 1 that is the static model.
"""

import math
from typing import Any

import numpy as np

from ibcc.kernels.compile import inlined, kernel, tight_kernel
from ibcc.kernels.rows import filled, lane_max, lane_sum, load, maximum, prefetch, store

_HUGE = 1e100
_AHEAD = 12


@tight_kernel
def weigh_labels(
    workers: np.ndarray,
    start: np.ndarray,
    item: np.ndarray,
    answer: np.ndarray,
    keeps: np.ndarray,
    priors: np.ndarray,
    matrix_of: np.ndarray,
    proba: np.ndarray,
    ratios: np.ndarray,
    scores: np.ndarray,
    sums: np.ndarray,
    trail: np.ndarray,
    width: Any,
) -> None:
    """Compare, for each label of `workers`, its likelihood under the local and under the static matrix.

    Both leave the label itself out, so that an answer cannot vouch for itself. The ratio, per class, is
    multiplied into the item's row of `ratios` (unless that has no rows), and `scores[k]` becomes the log of
    how much better the local matrices predict worker k's answers.

    Worker k's labels are `start[k]:start[k + 1]`. `priors` has, for each matrix, a row per answer and then
    their sum. `sums` has 2 rows per answer and `trail` 3 per label of the busiest worker; both are scratch.
    """
    n_answers, zero = len(sums) // 2, filled(0.0, width)
    for k in workers:
        items, answers = item[start[k] : start[k + 1]], answer[start[k] : start[k + 1]]
        keep, first_prior = keeps[k], matrix_of[k] * (n_answers + 1)
        growth = 1 / keep
        for row in range(len(sums)):
            store(sums, row, zero)
        # Instead of shrinking every older count at each step, newer ones are added with growing weight.
        total, near, weight, shrink = zero, zero, 1.0, 1.0
        for n in range(len(items)):
            prefetch(proba, items[min(n + _AHEAD, len(items) - 1)], width)
            belief, said = load(proba, items[n], width), answers[n]
            near_said = load(sums, said, width)
            store(trail, 3 * n, belief)
            store(trail, 3 * n + 1, near_said * shrink)
            store(trail, 3 * n + 2, near * shrink)
            store(sums, said, near_said + belief * weight)
            store(sums, n_answers + said, load(sums, n_answers + said, width) + belief)
            near, total = near + belief * weight, total + belief
            weight, shrink = weight * growth, shrink * keep
            if weight > _HUGE:
                _scale(sums, n_answers, shrink, width)
                near, weight, shrink = near * shrink, 1.0, 1.0

        _scale(sums, n_answers, 0.0, width)
        prior_total = load(priors, first_prior + n_answers, width)
        near, weight, shrink, score, product = zero, 1.0, 1.0, 0.0, 1.0
        for n in range(len(items) - 1, -1, -1):
            belief, said = load(trail, 3 * n, width), answers[n]
            near_said, prior = load(sums, said, width), load(priors, first_prior + said, width)
            all_said = maximum(load(sums, n_answers + said, width) - belief, 0.0)
            everything = maximum(total - belief, 0.0)
            local_said = load(trail, 3 * n + 1, width) + near_said * shrink
            local = load(trail, 3 * n + 2, width) + near * shrink
            ratio = (
                (prior + local_said)
                * (prior_total + everything)
                / ((prior_total + local) * (prior + all_said))
            )
            if len(ratios):
                prefetch(ratios, items[max(n - _AHEAD, 0)], width)
                _multiply_into(ratios, items[n], ratio, width)
            else:
                product *= lane_sum(belief * ratio)
                if not 1 / _HUGE < product < _HUGE:
                    score, product = score + math.log(product), 1.0
            store(sums, said, near_said + belief * weight)
            near += belief * weight
            weight, shrink = weight * growth, shrink * keep
            if weight > _HUGE:
                _scale(sums, n_answers, shrink, width)
                near, weight, shrink = near * shrink, 1.0, 1.0
        scores[k] = score + math.log(product)


@tight_kernel
def multiply_rows(ratios: np.ndarray, others: np.ndarray, width: Any) -> None:
    """Multiply the table `others` into `ratios`, each row up to a factor."""
    for item in range(len(ratios)):
        _multiply_into(ratios, item, load(others, item, width), width)


@tight_kernel
def correct(static: np.ndarray, ratios: np.ndarray, beliefs: np.ndarray, width: Any) -> float:
    """Set `beliefs` to `static` times `ratios`, normalised, and return the greatest change."""
    change = filled(0.0, width)
    for item in range(len(static)):
        weights = load(static, item, width) * maximum(load(ratios, item, width), 1 / _HUGE**2)
        belief, earlier = weights * (1 / lane_sum(weights)), load(beliefs, item, width)
        change = maximum(change, maximum(belief - earlier, earlier - belief))
        store(beliefs, item, belief)
    return lane_max(change)


@inlined
def _scale(table: np.ndarray, n_rows: int, factor: float, width: Any) -> None:
    for row in range(n_rows):
        store(table, row, load(table, row, width) * factor)


@inlined
def _multiply_into(ratios: np.ndarray, item: int, ratio: Any, width: Any) -> None:
    row = load(ratios, item, width) * ratio
    size = lane_sum(row)
    if not 1 / _HUGE < size < _HUGE:
        row = maximum(row * (1 / size), 1 / _HUGE)
    store(ratios, item, row)


@kernel
def local_counts(
    proba: np.ndarray, answer: np.ndarray, n_answers: int, keep: float, steps: np.ndarray
) -> np.ndarray:
    """(steps, classes, answers): one worker's discounted counts at some of their labels, in rising order.

    `proba` is (labels, classes) and `answer` (labels,).
    """
    n_labels, n_classes = proba.shape
    counts = np.zeros((len(steps), n_classes, n_answers))
    before, after = np.zeros((n_classes, n_answers)), np.zeros((n_classes, n_answers))
    done = 0
    for place, step in enumerate(steps):
        before *= keep ** (step + 1 - done)
        for n in range(done, step + 1):
            weight = keep ** (step - n)
            for j in range(n_classes):
                before[j, answer[n]] += weight * proba[n, j]
        counts[place], done = before, step + 1
    done = n_labels - 1
    for place in range(len(steps) - 1, -1, -1):
        after *= keep ** (done - steps[place])
        for n in range(done, steps[place], -1):
            weight = keep ** (n - steps[place])
            for j in range(n_classes):
                after[j, answer[n]] += weight * proba[n, j]
        counts[place] += after
        done = steps[place]
    return counts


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
