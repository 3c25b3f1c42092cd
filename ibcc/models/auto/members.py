"""The two models that the default averages: a plain one, and one with levels of difficulty.

Both alternate a sweep over items with a table made from the summed counts, under a prior that is
itself learnt from those counts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ibcc.kernels.blocks import Block, Pairs
from ibcc.kernels.checks import Holdings
from ibcc.kernels.hierarchy import sweep_table, worker_priors
from ibcc.kernels.rows import as_table, new_table
from ibcc.kernels.sweep import FLOOR, expected_counts, opening_rows
from ibcc.models.auto import prior
from ibcc.models.auto.prior import Constants, Crowd
from ibcc.models.engine import Design, Settings, weighted
from ibcc.models.vb import Counts, first_counts
from ibcc.progress import track

MAX_ITER = 1000
TOLERANCE = 5e-4
# Pairs whose counts are watched for convergence.
_WATCHED = 4096
# The first sweeps of the model with levels, and its strength until they have shown a better one.
_FIRST_SWEEPS, _FIRST_STRENGTH = 3, 8.0
# In the vote, each label makes its class this many times likelier: a majority, but with ties shared.
_VOTE_ODDS = 10.0


@dataclass(frozen=True, eq=False)
class LoneLabels:
    """The pairs that have such labels."""

    pair: np.ndarray
    number: np.ndarray
    """How many each of them has."""
    by_answer: np.ndarray
    """(answers,)"""
    by_class: np.ndarray
    """(classes,)"""

    @classmethod
    def of(cls, design: Design) -> "LoneLabels":
        """There are none under the user's confusion prior, which is itself a check on every label."""
        pairs, names_class = design.blocks.pairs, design.answer_class >= 0
        number = design.blocks.total(_count, len(pairs))[0]
        pair = np.flatnonzero(number)
        pair = pair[names_class[pairs.answer[pair]] & (not design.confusion_prior_given)]
        by_answer = np.bincount(pairs.answer[pair], number[pair], pairs.n_answers)
        by_class = np.bincount(design.answer_class[names_class], by_answer[names_class], design.n_classes)
        return cls(pair, number[pair], by_answer, by_class)

    def counts(self, weights: np.ndarray) -> np.ndarray:
        """What they add to the counts of `pair`, if each one's belief is proportional to its row of `weights`."""
        return weights * (self.number / weights.sum(axis=1))[:, None]

    def set_aside(self, counts: Counts, weights: np.ndarray, shares: np.ndarray) -> None:
        """Take them out of a sweep's counts, in place. Their votes go to the levels as `shares` (states,) do."""
        own = self.counts(weights)
        rest = np.maximum(counts.pairs[self.pair] - own, 0)
        # Each row adds up to a whole number of labels, and rounding must not pass for one.
        counts.pairs[self.pair] = rest * (rest.sum(axis=1, keepdims=True) > 0.5)
        levels = shares.reshape(-1, len(self.by_class)).sum(axis=1)
        np.maximum(counts.classes - own.sum(axis=0), 0, out=counts.classes)
        counts.classes[: len(shares)] += np.outer(levels, self.by_class).ravel()


def _count(block: Block, n_pairs: int) -> tuple[np.ndarray]:
    items = np.flatnonzero((np.diff(block.start) == 1) & (block.gold < 0))
    return (np.bincount(block.pair[block.start[items]], minlength=n_pairs),)


@dataclass(frozen=True, eq=False)
class Member:
    """One fitted model. `counts` is (pairs, width), with a lane per state, and leaves out the lone labels."""

    pairs: Pairs
    matrix_of: np.ndarray
    crowd: Crowd
    counts: np.ndarray
    n_classes: int
    n_threads: int = 1
    worker_weight: np.ndarray | None = None

    @cached_property
    def table(self) -> np.ndarray:
        out = new_table(*self.counts.shape)
        sweep_table(self.pairs, self.matrix_of, self.crowd.rows(), self.counts, out, self.n_threads)
        return weighted(out, self.pairs, self.worker_weight)

    @property
    def opening(self) -> np.ndarray:
        return _opening(self.crowd.shares, self.n_classes)

    def priors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's pseudo-counts (pairs, width), and each worker's accuracy (workers, width)."""
        return worker_priors(self.pairs, self.matrix_of, self.crowd.rows(), self.counts, self.n_threads)

    def holdings(self) -> Holdings:
        totals = self.pairs.sum_by_worker(self.counts)
        totals += as_table(self.crowd.strength, padding=1.0)[self.matrix_of]
        return Holdings(self.table, self.opening, self.counts, self.priors()[0], totals, self.pairs.worker)

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """Sum (rows, states or more) over the levels, into (rows, classes)."""
        edges = range(0, len(self.crowd.shares), self.n_classes)
        return sum((values[:, edge : edge + self.n_classes] for edge in edges), np.zeros(1))


class Run(NamedTuple):
    member: Member
    state_counts: np.ndarray
    """(states,): the items expected in each state."""
    history: list[float]
    """The log-likelihood at each iteration."""
    converged: bool


def count_votes(design: Design) -> np.ndarray:
    """(classes,): the items that the majority puts in each class. Shares of labels would inflate a rare class."""
    ballots = as_table(np.where(prior.right_answers(design), 1, 1 / _VOTE_ODDS), padding=1.0)
    table, opening = ballots[design.blocks.pairs.answer], opening_rows(np.ones(design.n_classes))
    weighted(table, design.blocks.pairs, design.worker_weight)
    return design.blocks.total(expected_counts, table, opening)[1][: design.n_classes]


@dataclass(frozen=True, eq=False)
class Trainer:
    """Fits either model to one design. `votes` is from `count_votes`."""

    design: Design
    settings: Settings
    constants: Constants
    votes: np.ndarray

    @cached_property
    def lone(self) -> LoneLabels:
        return LoneLabels.of(self.design)

    def first_counts(self) -> Counts:
        """Where the plain model starts."""
        counts, n_classes = first_counts(self.design), self.design.n_classes
        ballots = as_table(self._right)[self.design.blocks.pairs.answer[self.lone.pair]]
        self.lone.set_aside(counts, ballots, np.full(n_classes, 1 / n_classes))
        return counts

    def plain(self, counts: Counts) -> Run:
        """One matrix per worker, around the crowd's own."""
        design = self.design

        def learn(counts: Counts) -> Crowd:
            shares = design.prior.shares + counts.classes[: design.n_classes]
            shares /= shares.sum()
            if design.confusion_prior_given:
                return prior.given_crowd(design, shares)
            return self.plain_crowd(counts.pairs, shares)

        return self._settle(learn, counts)

    def plain_crowd(self, counts: np.ndarray, shares: np.ndarray) -> Crowd:
        constants, pooled = self.constants, self._pooled(counts, 1)
        strength = max(constants.answer_strength * len(self._right), constants.least_strength)
        means = prior.plain_means(pooled, self.lone.by_answer, self._right, self._guesses, constants)
        return prior.learnt_crowd(means, strength, self._right, shares, constants)

    def first_levels(self, votes: Counts) -> tuple[Counts, float]:
        """Where the model with levels starts, and the strength of its prior."""
        blocks, n_classes, n_levels = self.design.blocks, self.design.n_classes, len(self.constants.clarity)
        even = np.tile(votes.pairs[:, :n_classes], n_levels), np.tile(self.votes, n_levels)
        crowd = self._level_crowd(Counts(as_table(even[0] / n_levels), even[1] / n_levels), _FIRST_STRENGTH)
        table = as_table(crowd.means[0], padding=1.0)[blocks.pairs.answer]
        for _ in range(_FIRST_SWEEPS):
            counts = self._sweep(table, crowd)[0]
            crowd = self._level_crowd(counts, _FIRST_STRENGTH)
            self._fill(table, crowd, counts)
        return counts, prior.likeliest_strength(blocks.pairs, crowd, counts.pairs)

    def levels(self, counts: Counts, strength: float) -> Run:
        """Items are hard, middling or easy, and a worker has a matrix for each, around a fixed accuracy."""
        return self._settle(lambda counts: self._level_crowd(counts, strength), counts)

    def _level_crowd(self, counts: Counts, strength: float) -> Crowd:
        clarity, n_classes = self.constants.clarity, self.design.n_classes
        items = counts.classes[: len(clarity) * n_classes].reshape(len(clarity), n_classes)
        # Left free, the hard items of a common class can swallow a rarer one.
        assumed, anchor = self.design.prior.shares, self.constants.vote_anchor
        of_class = (assumed + items.sum(axis=0)) ** (1 - anchor) * (assumed + self.votes) ** anchor
        shares = np.outer(items.sum(axis=1) + 1, of_class).ravel()
        shares /= shares.sum()
        pooled = self._pooled(counts.pairs, len(clarity))
        means = prior.level_means(pooled, self._right, self._guesses, clarity)
        return prior.learnt_crowd(means, strength, np.tile(self._right, len(clarity)), shares, self.constants)

    @cached_property
    def _right(self) -> np.ndarray:
        return prior.right_answers(self.design)

    @cached_property
    def _guesses(self) -> np.ndarray:
        return prior.guess_profile(self.design, self.settings.ordered)

    def _pooled(self, counts: np.ndarray, n_levels: int) -> np.ndarray:
        """(answers, classes): the counts of all workers and levels."""
        pairs, n_classes = self.design.blocks.pairs, self.design.n_classes
        sums = pairs.sum_by_answer(counts)[:, : n_levels * n_classes]
        return sums.reshape(pairs.n_answers, n_levels, n_classes).sum(axis=1)

    def _fill(self, table: np.ndarray, crowd: Crowd, counts: Counts) -> None:
        blocks, matrix_of = self.design.blocks, self.design.prior.matrix_of
        sweep_table(blocks.pairs, matrix_of, crowd.rows(), counts.pairs, table, blocks.n_threads)
        weighted(table, blocks.pairs, self.design.worker_weight)

    def _sweep(self, table: np.ndarray, crowd: Crowd) -> tuple[Counts, float]:
        """The expected counts without the lone labels, and the log-likelihood."""
        opening = _opening(crowd.shares, self.design.n_classes)
        *sums, score = self.design.blocks.total(expected_counts, table, opening)
        counts = Counts(*sums)
        self.lone.set_aside(counts, table[self.lone.pair] * opening[0], crowd.shares)
        return counts, score

    def _settle(self, learn: Callable[[Counts], Crowd], counts: Counts) -> Run:
        """Iterate until a sweep moves less than `tol` of the labels from one state to another."""
        design, blocks = self.design, self.design.blocks
        max_iter = MAX_ITER if self.settings.max_iter is None else self.settings.max_iter
        tol = TOLERANCE if self.settings.tol is None else self.settings.tol
        watched = slice(None, None, 1 + len(blocks.pairs) // _WATCHED)
        table, crowd = new_table(*counts.pairs.shape), learn(counts)
        history: list[float] = []
        change = np.inf
        with track("Fitting") as advance:
            while len(history) < max_iter and not change < tol:
                self._fill(table, crowd, counts)
                before = counts.pairs[watched].copy()
                del counts  # The largest array of a fit, which the sweep is about to make anew.
                counts, score = self._sweep(table, crowd)
                crowd = learn(counts)
                change = np.abs(counts.pairs[watched] - before).sum() / max(2 * before.sum(), 1)
                history.append(score)
                advance(1)
        member = Member(
            blocks.pairs,
            design.prior.matrix_of,
            crowd,
            counts.pairs,
            design.n_classes,
            blocks.n_threads,
            design.worker_weight,
        )
        return Run(member, counts.classes[: len(crowd.shares)], history, bool(change < (tol or TOLERANCE)))


def _opening(shares: np.ndarray, n_classes: int) -> np.ndarray:
    """Beliefs before any label: row 0 for items of unknown class, row 1 + j for the states of gold class j."""
    allowed = np.vstack([np.ones(n_classes), np.eye(n_classes)])
    return as_table(np.tile(allowed, len(shares) // n_classes) * np.maximum(shares, FLOOR))
