"""The two models that the default averages: a plain one, and one with levels of difficulty.

Both alternate a sweep over items with a table made from the summed counts, under a prior that is
itself learnt from those counts.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ibcc.kernels.blocks import Pairs
from ibcc.kernels.checks import Holdings
from ibcc.kernels.hierarchy import extrapolate, sweep_table, worker_priors
from ibcc.kernels.rows import as_table, new_table
from ibcc.kernels.sweep import FLOOR, expected_counts, opening_rows
from ibcc.models.auto.prior import Constants, Crowd, CrowdUpdate, likeliest_strength
from ibcc.models.auto.screening import Screening
from ibcc.models.engine import EngineSettings, Progress, iterate, weighted
from ibcc.models.vb import Counts, first_counts

TOLERANCE = 5e-4
# The first sweeps of the model with levels, and its strength until they have shown a better one.
_FIRST_SWEEPS, _FIRST_STRENGTH = 3, 8.0
# In the vote, each label makes its class this many times likelier: a majority, but with ties shared.
_VOTE_ODDS = 10.0


@dataclass(frozen=True, eq=False)
class Member:
    """One fitted model. `counts` is (pairs, width), with a lane per state, and `power` is (workers,).

    The `one_sided` workers get the crowd's matrix in place of their own.
    """

    pairs: Pairs
    matrix_of: np.ndarray
    power: np.ndarray
    one_sided: np.ndarray
    crowd: Crowd
    counts: np.ndarray
    n_classes: int
    n_threads: int = 1

    @functools.cached_property
    def table(self) -> np.ndarray:
        return self.fill(new_table(*self.counts.shape))

    def fill(self, table: np.ndarray) -> np.ndarray:
        """Write the sweep's table: each pair's likelihood in each state."""
        sweep_table(self.pairs, self.matrix_of, self.crowd.rows(), self.counts, table, self.n_threads)
        typical = np.flatnonzero(self.one_sided[self.pairs.worker])
        table[typical, : len(self.crowd.shares)] = np.maximum(
            self.crowd.means[0][self.pairs.answer[typical]], FLOOR
        )
        return weighted(table, self.pairs, self.power)

    @property
    def opening(self) -> np.ndarray:
        """Beliefs before any label: row 0 for items of unknown class, row 1 + j for the states of gold class j."""
        allowed, shares = np.vstack([np.ones(self.n_classes), np.eye(self.n_classes)]), self.crowd.shares
        return as_table(np.tile(allowed, len(shares) // self.n_classes) * np.maximum(shares, FLOOR))

    def priors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's pseudo-counts (pairs, width), and each worker's accuracy (workers, width)."""
        return worker_priors(self.pairs, self.matrix_of, self.crowd.rows(), self.counts, self.n_threads)

    @functools.cached_property
    def accuracy(self) -> np.ndarray:
        """(workers, width)"""
        return self.priors()[1].clip(0, 1)

    def holdings(self, heeded: np.ndarray) -> Holdings:
        """The fit, for predicting the labels of the `heeded` pairs from each other."""
        totals = self.pairs.sum_by_worker(self.counts)
        totals += as_table(self.crowd.strength, padding=1.0)[self.matrix_of]
        worker = np.where(heeded, self.pairs.worker, np.int32(-1))
        return Holdings(self.table, self.opening, self.counts, self.priors()[0], totals, worker)

    def by_class(self, values: np.ndarray) -> np.ndarray:
        """Sum (rows, states or more) over the levels, into (rows, classes)."""
        edges = range(0, len(self.crowd.shares), self.n_classes)
        return functools.reduce(np.add, (values[:, edge : edge + self.n_classes] for edge in edges))


class Trained(NamedTuple):
    member: Member
    state_counts: np.ndarray
    """(states,): the items expected in each state."""
    progress: Progress


class Trainer:
    """Fits either model to the labels that the screening lets teach."""

    def __init__(self, screening: Screening, settings: EngineSettings, constants: Constants) -> None:
        self.screening, self.settings, self.constants = screening, settings, constants
        self.design = design = screening.design
        self.update = CrowdUpdate(screening, settings.ordered, constants)
        ballots = as_table(np.where(design.right, 1, 1 / _VOTE_ODDS), padding=1.0)
        self.vote = self._sweep_by_answer(ballots, opening_rows(np.where(screening.stray, 0.0, 1.0)))
        """The counts if each item has the class that most labels name. Shares of labels would inflate a rare one."""

    def plain(self, start: Counts | None = None) -> Trained:
        """One matrix per worker, around the crowd's own."""
        if start is None:
            start = first_counts(self.design) if self.design.confusion_prior_given else self.vote
        return self._settle(self.plain_crowd, start)

    def plain_crowd(self, counts: Counts) -> Crowd:
        if self.design.confusion_prior_given:
            shares = self.design.prior.shares + counts.classes[: self.design.n_classes]
            return Crowd.given(self.design, shares / shares.sum())
        shares = self._shares(counts, self.vote.classes[: self.design.n_classes], 1, 0.0)
        return self.update.plain(self._pooled(counts, 1), shares)

    def levels(self, plain: Trained, start: tuple[Counts, float] | None = None) -> Trained:
        """Items are hard, middling or easy, and a worker has a matrix for each. `start` has the prior's strength."""
        n_levels = len(self.constants.clarity)
        # Guessers mislead the vote, and hard items mislead the plain model.
        anchor = np.sqrt(self.vote.classes[: self.design.n_classes] * plain.state_counts)

        def learn(counts: Counts, strength: float = _FIRST_STRENGTH) -> Crowd:
            shares = self._shares(counts, anchor, n_levels, self.constants.level_anchor)
            return self.update.levels(self._pooled(counts, n_levels), shares, strength)

        counts, strength = start or self._first_levels(learn)
        return self._settle(lambda counts: learn(counts, strength), counts)

    def _first_levels(self, learn: Callable[[Counts], Crowd]) -> tuple[Counts, float]:
        blocks, n_levels = self.design.blocks, len(self.constants.clarity)
        pairs, items = (
            np.tile(each[..., : self.design.n_classes], n_levels) / n_levels for each in self.vote
        )
        member = self._member(learn(Counts(pairs, items)), self.vote)
        counts = self._sweep_by_answer(as_table(member.crowd.means[0], padding=1.0), member.opening)
        for _ in range(_FIRST_SWEEPS - 1):
            member = self._member(learn(counts), counts)
            counts = Counts(*blocks.total(expected_counts, member.table, member.opening)[:2])
        return counts, likeliest_strength(blocks.pairs, self.screening.heeded, learn(counts), counts.pairs)

    def _shares(self, counts: Counts, anchor: np.ndarray, n_levels: int, least_pull: float) -> np.ndarray:
        """(states,): level and class are independent, and the classes' sizes are drawn towards `anchor`.

        A few items hardly tell a rare class that is often claimed from a common one that is often missed,
        and a fit left free would wander between the two.
        """
        assumed = self.design.prior.shares
        items = counts.classes[: n_levels * len(assumed)].reshape(n_levels, -1)
        free = (1 - least_pull) * (1 - 1 / (1 + (self.screening.n_items / self.constants.anchor_items) ** 2))
        of_class = (assumed + items.sum(axis=0)) ** free * (assumed + anchor) ** (1 - free)
        shares = np.outer(items.sum(axis=1) + 1, of_class).ravel()
        return shares / shares.sum()

    def _pooled(self, counts: Counts, n_levels: int) -> np.ndarray:
        """(answers, classes): the counts of all workers and levels."""
        pairs, n_classes = self.design.blocks.pairs, self.design.n_classes
        sums = pairs.sum_by_answer(counts.pairs, self.design.worker_weight)[:, : n_levels * n_classes]
        return sums.reshape(pairs.n_answers, n_levels, n_classes).sum(axis=1)

    def _member(self, crowd: Crowd, counts: Counts) -> Member:
        design, blocks, standing = self.design, self.design.blocks, self.screening.workers
        workers = blocks.pairs, design.prior.matrix_of, standing.power, standing.one_sided
        return Member(*workers, crowd, counts.pairs, design.n_classes, blocks.n_threads)

    def _sweep_by_answer(self, rows: np.ndarray, opening: np.ndarray) -> Counts:
        """The counts if all workers have the same likelihood, `rows` (answers, width)."""
        blocks, table = self.design.blocks, new_table(len(self.design.blocks.pairs), rows.shape[1])
        np.take(rows, blocks.pairs.answer, axis=0, out=table, mode="clip")  # Unclipped, NumPy makes a copy.
        weighted(table, blocks.pairs, self.design.worker_weight)
        return Counts(*blocks.total(expected_counts, table, opening)[:2])

    def _settle(self, learn: Callable[[Counts], Crowd], start: Counts) -> Trained:
        """Sweep, with Nesterov's momentum, until going on as long again would reclass under `tol` of the labels.

        Plain sweeps creep along the directions that the labels hardly determine, and a small step there is no
        sign of arrival. Momentum restarts whenever a sweep pulls against it.
        """
        table, last = new_table(*start.pairs.shape), start
        guess = Counts(as_table(start.pairs), start.classes.copy())
        n_labels, n_sweeps, since_restart = max(start.pairs.sum(), 1), 0, 0

        def step() -> float:
            nonlocal last, guess, n_sweeps, since_restart
            member = self._member(learn(guess), guess)
            new = Counts(*self.design.blocks.total(expected_counts, member.fill(table), member.opening)[:2])
            momentum = since_restart / (since_restart + 3)
            moved, pull = extrapolate(
                new.pairs, last.pairs, guess.pairs, momentum, member.n_classes, member.n_threads
            )
            extrapolate(
                new.classes[None], last.classes[None], guess.classes[None], momentum, member.n_classes
            )
            # A rare class can double while hardly any labels move.
            sizes, before = member.by_class(np.stack([new.classes, last.classes])) + 1
            shifted = np.abs(sizes - before) / np.sqrt(sizes * sizes.sum())
            last, n_sweeps, since_restart = new, n_sweeps + 1, since_restart + 1
            if pull < 0:
                guess.pairs[:], guess.classes[:], since_restart = *new, 1
            return n_sweeps * max(moved / (2 * n_labels), shifted.max())

        progress = iterate(step, self.settings, TOLERANCE)
        member = self._member(learn(last), last)
        return Trained(member, last.classes[: len(member.crowd.shares)], progress)
