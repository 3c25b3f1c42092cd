"""Gibbs sampling for the published IBCC model (Kim and Ghahramani 2012)."""

import functools
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from ibcc.kernels.blocks import Block, Pairs
from ibcc.kernels.compile import kernel
from ibcc.kernels.gibbs import add_moments, draw_classes, draw_matrices
from ibcc.kernels.rows import as_table, new_table
from ibcc.kernels.sweep import FLOOR, opening_rows, probabilities, sweep_room
from ibcc.kernels.threads import run_all, thread_count
from ibcc.models.base import hold_gold
from ibcc.models.diagnostics import Draws, judge_mixing
from ibcc.models.engine import Design, EngineSettings, Fit, Posterior, lay_out, per
from ibcc.models.priors import Prior
from ibcc.models.vb import first_counts
from ibcc.progress import track

# Labels times classes, or gamma draws, between two looks at the keyboard.
_WORK_PER_CALL = 1 << 24


class Target(NamedTuple):
    """The posterior that all chains sample, laid out for the kernels."""

    items: Block
    worker_start: np.ndarray
    shares: np.ndarray
    """(classes, 1): the prior on class shares, as one more worker's row."""
    prior: np.ndarray
    """(pairs, classes)"""
    totals: np.ndarray
    """(workers, classes): each prior row's sum. `squares` is its sum of squares."""
    squares: np.ndarray
    rest: np.ndarray
    """(workers, classes): the part of `totals` on answers that the worker never gave."""
    kept_pairs: np.ndarray
    """The pairs whose draws are stored."""


class Record(NamedTuple):
    """A chain's sums and draws after warm-up. Classes are the last axis of all but the last."""

    belief_sums: np.ndarray
    pair_sums: np.ndarray
    worker_sums: np.ndarray
    share_draws: np.ndarray
    matrix_draws: np.ndarray
    log_likelihood: np.ndarray


class _State(NamedTuple):
    table: np.ndarray
    opening: np.ndarray
    assigned: np.ndarray
    counts: np.ndarray
    class_counts: np.ndarray


def make_target(items: Block, pairs: Pairs, prior: Prior, kept_pairs: np.ndarray) -> Target:
    rows = np.ascontiguousarray(prior.matrices[prior.matrix_of[pairs.worker], :, pairs.answer])
    totals = prior.matrices.sum(axis=2)[prior.matrix_of]
    squares = (prior.matrices**2).sum(axis=2)[prior.matrix_of]
    rest = np.maximum(totals - pairs.sum_by_worker(rows), 0)
    rest[np.diff(pairs.start) == pairs.n_answers] = 0
    return Target(items, pairs.start, prior.shares[:, None].copy(), rows, totals, squares, rest, kept_pairs)


class Chain:
    """A chain that starts from matrices drawn around `first_counts` (pairs, classes)."""

    def __init__(
        self, target: Target, first_counts: np.ndarray, draws: int, seed: np.random.SeedSequence
    ) -> None:
        n_items, (n_pairs, n_classes) = len(target.items.gold), target.prior.shape
        self._target, self._random = target, np.random.default_rng(seed)
        self._state = _State(
            table=as_table(np.ones((n_pairs, n_classes)), padding=1.0),
            opening=opening_rows(target.shares[:, 0] / target.shares.sum()),
            assigned=np.full(n_items, -1, np.int32),
            counts=np.zeros((n_pairs, n_classes)),
            class_counts=np.zeros(n_classes),
        )
        self.record = Record(
            belief_sums=new_table(n_items, n_classes),
            pair_sums=np.zeros((2, n_pairs, n_classes)),
            worker_sums=np.zeros((2, *target.totals.shape)),
            share_draws=np.empty((draws, n_classes)),
            matrix_draws=np.empty((draws, len(target.kept_pairs), n_classes), np.float32),
            log_likelihood=np.empty(draws),
        )
        draw_matrices(
            self._random, target.worker_start, target.prior, target.rest, first_counts, self._state.table
        )

    def run(self, sweeps: range) -> None:
        """Make these sweeps, of which the negative ones are warm-up."""
        room = sweep_room(self._state.table)
        _run(self._random, sweeps.start, sweeps.stop, self._target, self._state, self.record, *room)


@kernel
def _run(
    random: np.random.Generator,
    first: int,
    stop: int,
    target: Target,
    state: _State,
    record: Record,
    scratch: np.ndarray,
    ahead: int | None,
    width: Any,
) -> None:
    table, opening, assigned, counts, class_counts = state
    n_classes = len(class_counts)
    one_row, no_rest, shares = np.array([0, n_classes]), np.zeros((1, 1)), np.empty((n_classes, 1))
    uniform = np.empty(len(assigned))
    start, pair, gold, _ = target.items
    for sweep in range(first, stop):
        if sweep == 0:
            record.belief_sums.fill(0.0)
        for item in range(len(uniform)):
            uniform[item] = random.random()
        log_likelihood = draw_classes(
            start,
            pair,
            gold,
            table,
            opening,
            uniform,
            assigned,
            counts,
            class_counts,
            record.belief_sums,
            scratch,
            ahead,
            width,
        )
        if sweep >= 0:
            record.log_likelihood[sweep] = log_likelihood
            for lane in range(n_classes):
                record.share_draws[sweep, lane] = opening[0, lane]
            for kept in range(len(target.kept_pairs)):
                for lane in range(n_classes):
                    record.matrix_draws[sweep, kept, lane] = table[target.kept_pairs[kept], lane]
            add_moments(
                target.worker_start,
                target.prior,
                target.totals,
                target.squares,
                counts,
                record.pair_sums,
                record.worker_sums,
            )
        draw_matrices(random, target.worker_start, target.prior, target.rest, counts, table)
        draw_matrices(random, one_row, target.shares, no_rest, class_counts.reshape(n_classes, 1), shares)
        for lane in range(n_classes):
            opening[0, lane] = opening[1 + lane, lane] = shares[lane, 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class GibbsPosterior(Posterior):
    """Rao-Blackwellised averages over all chains, and the stored draws.

    Each matrix row is summarised by the Dirichlet with its posterior mean and total variance:
    `prior_weight * prior + weighted_counts`.
    """

    weighted_counts: np.ndarray = per("pair")
    prior_weight: np.ndarray = per("worker", fill=1.0)
    draws: Draws
    mixing: dict[str, np.ndarray]
    """R-hat and ESS of the parameters that `judge_mixing` examined."""

    def dirichlet(self, workers: np.ndarray) -> np.ndarray:
        prior = self.prior.matrices[self.prior.matrix_of[workers]]
        return self.prior_weight[workers, :, None] * prior + self.dense(self.weighted_counts, workers)

    def predict(self, design: Design) -> Any:
        pairs, matrices, matrix_of = self.pairs, self.prior.matrices, self.prior.matrix_of
        alpha = self.prior_weight[pairs.worker] * matrices[matrix_of[pairs.worker], :, pairs.answer]
        totals = self.prior_weight * matrices.sum(axis=2)[matrix_of] + pairs.sum_by_worker(
            self.weighted_counts
        )
        table = as_table(
            np.maximum((alpha + self.weighted_counts) / totals[pairs.worker], FLOOR), padding=1.0
        )
        return design.blocks.collect(probabilities, table, opening_rows(self.class_shares), design.n_classes)


def fit(design: Design, settings: EngineSettings, start: Posterior | None = None) -> Fit:
    """Run the chains side by side, align them and pool them. Sampling always starts afresh."""
    assert design.problem is not None
    pairs, n_classes = design.blocks.pairs, design.n_classes
    kept_workers = _busiest_workers(design, settings)
    # A stored matrix needs its every entry drawn, also for answers that the worker never gave.
    kept_keys = (kept_workers[:, None] * pairs.n_answers + np.arange(pairs.n_answers)).ravel()
    blocks = lay_out(
        design.problem, 1, including=Pairs.from_keys(kept_keys, pairs.n_workers, pairs.n_answers)
    )
    occurring = blocks.pairs.find(pairs.worker, pairs.answer)
    counts = np.zeros((len(blocks.pairs), n_classes))
    counts[occurring] = first_counts(design).pairs[:, :n_classes]
    target = make_target(
        blocks.whole, blocks.pairs, design.prior, np.searchsorted(blocks.pairs.keys, kept_keys)
    )
    seeds = np.random.SeedSequence(settings.seed).spawn(settings.chains)
    chains = [Chain(target, counts, settings.draws, seed) for seed in seeds]

    warmup = max(settings.draws // 4, 100) if settings.warmup is None else settings.warmup
    sweeps = range(-warmup, settings.draws)
    work = n_classes * (blocks.n_labels + 16 * len(blocks.pairs))
    batch, n_threads = max(1, _WORK_PER_CALL // work), thread_count(settings.n_jobs, work * len(sweeps))
    with track("Sampling", len(sweeps)) as advance:
        for first in range(0, len(sweeps), batch):
            run_all(methodcaller("run", sweeps[first : first + batch]), chains, n_threads)
            advance(len(sweeps[first : first + batch]))

    records = align([chain.record for chain in chains], counts)
    n_draws = settings.draws * settings.chains
    proba, pair_means, worker_means = (
        functools.reduce(np.add, (record[part] for record in records)) / n_draws for part in range(3)
    )
    hold_gold(proba, design.problem.gold)
    mean_counts, count_ratio = pair_means[:, occurring]
    inverse_total, second_moment = worker_means
    prior_part = inverse_total[pairs.worker] * target.prior[occurring]
    squared_mean = inverse_total**2 * target.squares + pairs.sum_by_worker(
        count_ratio * (count_ratio + 2 * prior_part)
    )
    # For a Dirichlet of total S, E[Σπ²] − Σ E[π]² = (1 − E[Σπ²]) / S.
    concentration = np.maximum(1 - second_moment, 1e-15) / np.maximum(second_moment - squared_mean, 1e-15)

    matrix_draws = np.stack([record.matrix_draws for record in records])
    shape = (settings.chains, settings.draws, len(kept_workers), pairs.n_answers, n_classes)
    draws = Draws(
        class_shares=np.stack([record.share_draws for record in records]),
        log_likelihood=np.stack([record.log_likelihood for record in records]),
        confusion=matrix_draws.reshape(shape).swapaxes(3, 4),
        workers=kept_workers,
    )
    mixing, mixed = judge_mixing(draws)
    posterior = GibbsPosterior(
        pairs=pairs,
        prior=design.prior,
        counts=mean_counts,
        class_counts=proba.sum(axis=0),
        n_iter=len(sweeps),
        converged=mixed,
        history=np.empty(0),
        weighted_counts=count_ratio * concentration[pairs.worker],
        prior_weight=inverse_total * concentration,
        draws=draws,
        mixing=mixing,
    )
    return Fit(posterior, proba)


def align(records: list[Record], first_counts: np.ndarray) -> list[Record]:
    """Undo label switching: reorder each chain's classes to match the chain that stayed nearest the start.

    The records come back without their padding.
    """
    n_classes = first_counts.shape[1]
    nearest = max(records, key=lambda record: (record.pair_sums[0] * first_counts).sum())
    reference = nearest.belief_sums[:, :n_classes].copy()
    aligned = []
    for record in records:
        overlap = reference.T @ record.belief_sums[:, :n_classes]
        order: Any = slice(n_classes)
        if (overlap.argmax(axis=1) != np.arange(n_classes)).any():
            from scipy.optimize import linear_sum_assignment

            order = linear_sum_assignment(overlap, maximize=True)[1]
        by_class = (values[..., order] for values in record[:-1])
        aligned.append(Record._make([*by_class, record.log_likelihood]))
    return aligned


def _busiest_workers(design: Design, settings: EngineSettings) -> np.ndarray:
    """The workers, busiest first in line, whose float32 draws fit in `draw_memory` megabytes."""
    assert design.problem is not None
    labels = design.problem.labels
    per_worker = 4 * settings.chains * settings.draws * design.n_classes * len(labels.answers)
    busiest = np.argsort(-np.bincount(labels.worker), kind="stable")
    return np.sort(busiest[: int(settings.draw_memory * 1e6 // per_worker)])
