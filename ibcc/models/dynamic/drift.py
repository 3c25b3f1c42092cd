"""Following workers through time, as corrections to a static model."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, notify
from ibcc.kernels.dynamic import local_counts, weigh_labels
from ibcc.kernels.grouping import group, pieces, take
from ibcc.kernels.logit_filter import add_log_ratios, smoothed_dirichlet
from ibcc.kernels.rows import as_table, new_table, width_of
from ibcc.kernels.threads import run_all
from ibcc.models.auto import engine as auto
from ibcc.models.engine import Design, EngineSettings, Fit, lay_out
from ibcc.models.priors import Prior

# The memories, in labels, among which each worker's is chosen.
MEMORIES = (16.0, 40.0, 100.0, 250.0, 625.0, 2000.0)
# A finite memory must predict the worker's answers better than the static matrix by this much, in nats.
EVIDENCE_NEEDED = 4.0
FILTER_RATE = 1.0
# The filter's arithmetic for a label grows as answers x classes³. One worker may have a tenth of this much.
MOST_FILTER_WORK = 2e10
# Units of work in one kernel call, so that Ctrl-C is heard.
_WORK_AT_ONCE = 1 << 26
# Changing workers who gave less than this share of the labels cannot sway the choices.
LEAST_SHARE = 0.1
_MEMORIES_A_SPELL = 3


class Timeline(NamedTuple):
    """Worker k's labels are `start[k]:start[k + 1]` of the other arrays, earliest first."""

    start: np.ndarray
    row: np.ndarray
    item: np.ndarray
    answer: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> "Timeline":
        order = time_order(labels)
        start, places = group(take(labels.worker, order), len(labels.workers))
        row = take(order, places)
        return cls(
            start, row, take(labels.item, row).view(np.uint32), take(labels.answer, row).view(np.uint32)
        )

    def shuffled(self) -> "Timeline":
        """Each worker's labels in a fixed order that owes nothing to time."""
        sizes = np.diff(self.start)
        place = np.arange(self.start[-1]) - np.repeat(self.start[:-1], sizes)
        # Sorting by a hash of the place keeps a worker's order independent of the other workers.
        noise = pd.util.hash_array(place) >> np.uint64(32)
        order = np.argsort(np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes) << np.uint64(32) | noise)
        return Timeline(self.start, self.row[order], self.item[order], self.answer[order])


def time_order(labels: Labels) -> np.ndarray:
    """int32 (labels,): the rows by time. Equal times keep their row order, and missing ones come last."""
    if labels.time is None:
        notify("The labels have no times, so they are taken to have been given in the order of their rows.")
        return np.arange(len(labels), dtype=np.int32)
    if missing := np.count_nonzero(np.isnan(labels.time)):
        notify(f"{missing:,} of the labels have no time. They are taken to have come last, in row order.")
    return np.argsort(labels.time, kind="stable").astype(np.int32)


def keep_of(memory: np.ndarray | float) -> np.ndarray:
    """The weight λ that a label keeps at each further one. A memory of 50 labels is λ = 0.98."""
    return 1 - 1 / np.asarray(memory, np.float64)


class Discount:
    """Discounted counts. `memory` is (workers,) in labels, and infinite for a worker who does not change."""

    def __init__(self, timeline: Timeline, prior: Prior, n_threads: int) -> None:
        self.timeline, self.prior, self.n_threads = timeline, prior, n_threads
        self.n_labels = np.diff(timeline.start)
        self.memory = np.full(len(self.n_labels), np.inf)
        by_answer = prior.matrices.transpose(0, 2, 1)
        rows = np.concatenate([by_answer, by_answer.sum(axis=1, keepdims=True)], axis=1)
        self._priors = as_table(rows.reshape(-1, rows.shape[2]), padding=1.0)

    def learn_memory(self, beliefs: np.ndarray) -> None:
        """Give each worker the memory that best predicts each of their answers from their others."""
        best, no_ratios = np.full(len(self.memory), EVIDENCE_NEEDED), [beliefs[:0]] * self.n_threads
        control = Discount(self.timeline.shuffled(), self.prior, self.n_threads)
        for memory in reversed(MEMORIES):
            scores = self._sweep(beliefs, np.where(self.n_labels > 2 * memory, memory, np.inf), no_ratios)
            # Forgetting also leans on the prior, which can help in any order and is no sign of change.
            scores -= 2 * np.maximum(
                control._sweep(beliefs, np.where(scores > best, memory, np.inf), no_ratios), 0
            )
            better = scores > best + 1e-9
            self.memory[better], best[better] = memory, scores[better]

    def weigh(self, beliefs: np.ndarray, ratios: list[np.ndarray]) -> None:
        """Fill the tables `ratios`, one for each thread, whose product is the correction up to a factor an item."""
        for table in ratios:
            table.fill(1)
        self._sweep(beliefs, self.memory, ratios)

    def _sweep(self, beliefs: np.ndarray, memory: np.ndarray, ratios: list[np.ndarray]) -> np.ndarray:
        (start, _, item, answer), width = self.timeline, beliefs.shape[1]
        keep, scores, n_answers = keep_of(memory), np.zeros(len(memory)), self.prior.matrices.shape[2]

        def weigh(workers: np.ndarray, table: np.ndarray) -> None:
            scratch = (
                new_table(2 * n_answers, width),
                new_table(3 * self.n_labels[workers].max(initial=0), width),
            )
            weigh_labels(
                *(workers, start, item, answer, keep, self._priors, self.prior.matrix_of),
                *(beliefs, table, scores, *scratch, width_of(beliefs)),
            )

        _share_out(weigh, np.flatnonzero(np.isfinite(memory)), self.n_labels * width, ratios)
        return scores


class Filter:
    """The published filter and smoother, measured against static variational Bayes."""

    def __init__(self, timeline: Timeline, prior: Prior) -> None:
        self.timeline, self.prior = timeline, prior
        self.n_labels = np.diff(timeline.start)
        self.memory = np.full(len(self.n_labels), np.nan)

    @staticmethod
    def check_size(n_labels: np.ndarray, n_classes: int, n_answers: int) -> None:
        """Refuse a problem on which one iteration would take minutes."""
        work = n_labels.astype(np.float64) * n_answers * n_classes**3
        if work.sum() > MOST_FILTER_WORK or work.max() > MOST_FILTER_WORK / 10:
            raise InputError(
                f"The filter is too slow for {n_labels.sum():,} labels with {n_classes} classes: its cost grows "
                "as the fourth power of the classes. Use dynamics='discount', the default."
            )

    def weigh(self, beliefs: np.ndarray, ratios: list[np.ndarray]) -> None:
        """As `Discount.weigh`."""
        (start, _, item, answer), prior = self.timeline, self.prior
        n_classes, n_answers = prior.matrices.shape[1:]

        def weigh(workers: np.ndarray, logs: np.ndarray) -> None:
            add_log_ratios(
                workers, start, item, answer, prior.matrices, prior.matrix_of, FILTER_RATE, beliefs, logs
            )

        for logs in ratios:
            logs.fill(0)
        _share_out(
            weigh, np.flatnonzero(self.n_labels > 1), self.n_labels * n_answers * (n_classes**3 + 50), ratios
        )
        for logs in ratios:
            logs -= logs[:, :n_classes].max(axis=1, keepdims=True)
            np.exp(logs.clip(-200, 0), out=logs)


def path_dirichlet(
    proba: np.ndarray, answer: np.ndarray, prior: np.ndarray, memory: float, steps: np.ndarray
) -> np.ndarray:
    """(steps, classes, answers): one worker's Dirichlet parameters at some of their labels, in rising order.

    `proba` is (labels, classes), `answer` (labels,) and `prior` (classes, answers). A memory of NaN means
    the filter, whose separate Betas are renormalised to one Dirichlet of their mean concentration.
    """
    if not np.isnan(memory):
        return prior + local_counts(proba, answer, prior.shape[1], float(keep_of(memory)), steps)
    return smoothed_dirichlet(proba, answer, prior, FILTER_RATE, steps)


def _share_out(
    weigh: Callable[[np.ndarray, np.ndarray], None],
    workers: np.ndarray,
    cost: np.ndarray,
    tables: list[np.ndarray],
) -> None:
    """Call `weigh` on runs of workers of like cost. Each thread has one of the `tables` to itself."""
    spent, n_threads = np.cumsum(cost[workers], dtype=np.float64), len(tables)
    total = spent[-1] if len(spent) else 0.0
    n_runs = n_threads * (1 + int(total // (_WORK_AT_ONCE * n_threads)))
    runs = np.split(workers, np.searchsorted(spent, total * np.arange(1, n_runs) / n_runs))
    for wave in pieces(n_runs, n_threads):
        run_all(lambda task: weigh(*task), zip(runs[wave], tables, strict=True), n_threads)


def rechosen(
    first: Fit, design: Design, settings: EngineSettings, timeline: Timeline, memory: np.ndarray
) -> Fit:
    """The default's `first` fit, under the calibration and the weight of hard items that the spells show."""
    n_labels, static, problem = np.diff(timeline.start), first.posterior, design.problem
    assert problem is not None and isinstance(static, auto.AutoPosterior)
    if n_labels[np.isfinite(memory)].sum() < LEAST_SHARE * n_labels.sum():
        return first
    n_spells = np.maximum(np.ceil(n_labels / (_MEMORIES_A_SPELL * memory)), 1).astype(np.int64)
    owner = np.repeat(np.arange(len(n_labels)), n_labels)
    place = np.arange(len(owner)) - timeline.start[owner]
    spell = np.empty(len(owner), np.int32)
    spell[timeline.row] = (np.cumsum(n_spells) - n_spells)[owner] + place * n_spells[owner] // n_labels[owner]
    problem = replace(
        problem, labels=replace(problem.labels, worker=spell, workers=pd.RangeIndex(n_spells.sum()))
    )
    prior = replace(design.prior, matrix_of=np.repeat(design.prior.matrix_of, n_spells))
    in_spells = replace(design, blocks=lay_out(problem, settings.n_jobs), prior=prior, problem=problem)
    if design.worker_weight is not None:
        in_spells = replace(in_spells, worker_weight=np.repeat(design.worker_weight, n_spells))
    with collect_notices(quiet=True):
        steady = auto.fit(in_spells, settings).posterior
    assert isinstance(steady, auto.AutoPosterior)
    # Drift can pass for hard items, and so can the noise of short spells. Both fits must speak for them.
    blend = replace(steady.blend, level_weight=steady.blend.level_weight * static.blend.level_weight)
    return auto.fit(design, settings, replace(static, blend=blend, choices=steady.choices))
