"""Each worker's prior, made from the crowd's matrix, and the sweep's table under that prior.

A lane is a state: a class, or a class at one level of difficulty. With M the crowd's matrix, worker k's
prior mean is M[answer, state] * skill_k^[the answer is right] * habit_k[answer], normalised over answers.
The answers that a worker never gave share one habit, so the work follows the pairs that occur.
"""

from typing import Any, NamedTuple

import numpy as np

from ibcc.kernels.blocks import Pairs, by_runs_of_rows
from ibcc.kernels.compile import kernel, tight_kernel
from ibcc.kernels.rows import filled, lane_sum, load, maximum, new_table, store, width_of
from ibcc.kernels.special import digamma_and_lgamma
from ibcc.kernels.sweep import FLOOR


class CrowdRows(NamedTuple):
    """A crowd's prior as tables. There is one matrix, unless the user gave workers their own."""

    means: np.ndarray
    """(matrices * answers, width)"""
    strength: np.ndarray
    """(matrices, width): the pseudo-labels behind each state's row."""
    right: np.ndarray
    """(answers, width): 1 where the answer points to the state's class."""
    accuracy: np.ndarray
    """(matrices, width): the sum of `means * right` over answers."""
    typical: float
    """The crowd's accuracy over all states."""
    n_options: int
    """The answers that are in use."""
    skill_strength: float
    """Pseudo-labels that hold a worker's skill at the crowd's."""
    habit_strength: float
    """Pseudo-labels, for each answer, that hold a worker's liking for it at the crowd's."""


def sweep_table(
    pairs: Pairs, matrix_of: np.ndarray, crowd: CrowdRows, counts: np.ndarray, out: np.ndarray, n_threads: int
) -> np.ndarray:
    """Fill `out` (pairs, width) with P(answer | state), less the count that one label of the pair adds.

    Without that deduction a worker's only label would be evidence of its own correctness.
    """
    _run(pairs, matrix_of, crowd, counts, out, new_table(0, counts.shape[1]), n_threads)
    return out


def worker_priors(
    pairs: Pairs, matrix_of: np.ndarray, crowd: CrowdRows, counts: np.ndarray, n_threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's pseudo-counts (pairs, width), and each worker's posterior accuracy (workers, width)."""
    prior, accuracy = new_table(*counts.shape), new_table(pairs.n_workers, counts.shape[1])
    _run(pairs, matrix_of, crowd, counts, prior, accuracy, n_threads)
    return prior, accuracy


def _run(
    pairs: Pairs,
    matrix_of: np.ndarray,
    crowd: CrowdRows,
    counts: np.ndarray,
    out: np.ndarray,
    accuracy: np.ndarray,
    n_threads: int,
) -> None:
    arrays = (pairs.start, pairs.answer, matrix_of, *crowd, counts, out, accuracy, width_of(counts))
    pairs.by_runs_of_workers(lambda first, stop: _personalise(first, stop, *arrays), counts.size, n_threads)


@tight_kernel
def _personalise(
    first: int,
    stop: int,
    start: np.ndarray,
    answer: np.ndarray,
    matrix_of: np.ndarray,
    means: np.ndarray,
    strengths: np.ndarray,
    right: np.ndarray,
    crowd_accuracy: np.ndarray,
    typical: float,
    n_options: int,
    skill_strength: float,
    habit_strength: float,
    counts: np.ndarray,
    out: np.ndarray,
    accuracy: np.ndarray,
    width: Any,
) -> None:
    """Write the sweep's table to `out` or, if `accuracy` has rows, the pseudo-counts and the accuracies."""
    n_answers, zero = len(right), filled(0.0, width)
    for worker in range(first, stop):
        own_pairs, matrix = range(start[worker], start[worker + 1]), matrix_of[worker]
        total, agreed = zero, zero
        for pair in own_pairs:
            total += load(counts, pair, width)
            agreed += load(counts, pair, width) * load(right, answer[pair], width)

        # Skill: the odds that this worker is right, over the crowd's odds on the same items.
        usual = load(crowd_accuracy, matrix, width)
        n_labels, n_right, n_expected = lane_sum(total), lane_sum(agreed), lane_sum(total * usual)
        hits, misses = skill_strength * typical, skill_strength * (1 - typical)
        skill = (n_right + hits) * (n_labels - n_expected + misses)
        skill /= (n_expected + hits) * (n_labels - n_right + misses)
        rescale = 1 / (1 + (skill - 1) * usual)

        # Habit: how often they gave each answer, over how often a worker of that skill would have.
        n_unused, unused, unused_right, norm = n_options, filled(1.0, width), usual * skill * rescale, zero
        prior_right = zero
        for pair in own_pairs:
            is_right = load(right, answer[pair], width)
            mean = (
                load(means, matrix * n_answers + answer[pair], width) * (1 + (skill - 1) * is_right) * rescale
            )
            n_given = lane_sum(load(counts, pair, width))
            if n_given > 0:
                n_unused, unused, unused_right = n_unused - 1, unused - mean, unused_right - mean * is_right
                mean *= (n_given + habit_strength) / (lane_sum(mean * total) + habit_strength)
                norm += mean
                prior_right += mean * is_right
            store(out, pair, mean)
        unused, spare = maximum(unused, 0.0), max(n_unused, 1) * habit_strength
        unused_habit = spare / (spare + lane_sum(unused * total))
        strength = load(strengths, matrix, width)
        scale = strength / (norm + unused_habit * unused)

        for pair in own_pairs:
            count = load(counts, pair, width)
            n_given = lane_sum(count)
            prior = load(out, pair, width) * scale * (1.0 if n_given > 0 else unused_habit)
            if len(accuracy):
                store(out, pair, prior)
            else:
                others = count * (1 - 1 / max(n_given, 1.0))
                store(out, pair, maximum((others + prior) / (total - count + others + strength), FLOOR))
        if len(accuracy):
            prior_right = (prior_right + unused_habit * unused_right) * scale
            store(accuracy, worker, (agreed + prior_right) / (total + strength))


def extrapolate(
    new: np.ndarray, last: np.ndarray, guess: np.ndarray, momentum: float, n_classes: int, n_threads: int = 1
) -> tuple[float, float]:
    """Replace `guess`, which led to the table of counts `new`, by the next guess. No count falls by over half.

    Returns Σ |new − last| with each class's levels added up, and a number that is negative if the sweep
    pulled against the move.
    """

    def on(rows: slice) -> tuple[float, float]:
        scratch = np.empty((1, new.shape[1]))
        return _extrapolate(new[rows], last[rows], guess[rows], momentum, n_classes, scratch, width_of(new))

    moved, pull = np.sum(by_runs_of_rows(on, new, n_threads), axis=0)
    return moved, pull


@tight_kernel
def _extrapolate(
    new: np.ndarray,
    last: np.ndarray,
    guess: np.ndarray,
    momentum: float,
    n_classes: int,
    scratch: np.ndarray,
    width: Any,
) -> tuple[float, float]:
    moved, pull = 0.0, filled(0.0, width)
    for row in range(len(new)):
        counts = load(new, row, width)
        move = counts - load(last, row, width)
        pull += move * (counts - load(guess, row, width))
        store(guess, row, maximum(counts + move * momentum, counts * 0.5))
        if 2 * n_classes > scratch.shape[1]:  # There is one level.
            moved += lane_sum(maximum(move, 0 - move))
            continue
        store(scratch, 0, move)
        for first in range(n_classes):
            net, lane = 0.0, first
            while lane < scratch.shape[1]:
                net, lane = net + scratch[0, np.uint32(lane)], lane + n_classes
            moved += abs(net)
    return moved, lane_sum(pull)


@kernel
def log_rising(base: np.ndarray, steps: np.ndarray) -> float:
    """Σ ln Γ(base + steps) − ln Γ(base), over flat arrays: the terms of a Dirichlet-multinomial's evidence."""
    terms = np.empty(len(base))
    for at in range(len(base)):
        terms[at] = digamma_and_lgamma(base[at] + steps[at])[1] - digamma_and_lgamma(base[at])[1]
    return terms.sum()
