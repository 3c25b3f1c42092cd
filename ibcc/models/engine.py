"""What an inference engine is given, and what it returns.

An engine is a module with `fit(design, settings, start=None) -> Fit`. `start` is an earlier result of the
same engine, already moved onto the design's pairs, from which it may continue.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ibcc.data.ids import encode
from ibcc.data.problem import Problem
from ibcc.errors import ConvergenceWarning, notify
from ibcc.kernels.blocks import UNWEIGHTED, Block, Blocks, LocalBlocks, Pairs
from ibcc.kernels.grouping import take
from ibcc.kernels.threads import thread_count
from ibcc.models.priors import Prior
from ibcc.progress import track

MAX_ITER = 1000
# A score on held-out gold needs fewer digits than a fit's own results.
HELD_OUT_TOLERANCE = 1e-3


@dataclass(frozen=True)
class EngineSettings:
    """The estimator's settings that steer an engine. Where one is None, the engine chooses."""

    max_iter: int | None = None
    tol: float | None = None
    seed: int | None = 0
    n_jobs: int | None = None
    ordered: bool = False
    draws: int = 1000
    chains: int = 4
    warmup: int | None = None
    draw_memory: float = 128.0
    dynamics: str | None = None
    memory: float | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """The labels and what is known beforehand."""

    blocks: Blocks
    answer_class: np.ndarray
    """int32 (answers,): the class to which each answer points, or -1."""
    prior: Prior
    confusion_prior_given: bool = False
    problem: Problem | None = None
    """The rows themselves, in the codes of `blocks.pairs`. None on a cluster."""
    worker_weight: np.ndarray | None = None
    """(workers,), above 0 and at most 1: what each of a worker's labels is worth beside an independent one."""
    answers: pd.Index | None = None
    """Their names, for notices."""

    @property
    def n_classes(self) -> int:
        return len(self.prior.shares)

    @cached_property
    def right(self) -> np.ndarray:
        """float64 (answers, classes): 1 where the answer points to the class."""
        return (self.answer_class[:, None] == np.arange(self.n_classes)).astype(np.float64)

    @cached_property
    def pair_class(self) -> np.ndarray:
        """int32 (pairs,): the class to which each pair's answer points, or -1."""
        return self.answer_class[self.blocks.pairs.answer]

    def without_gold(self) -> Self:
        return replace(self, blocks=self.blocks.changed(Block.without_gold))


def weighted(table: np.ndarray, pairs: Pairs, worker_weight: np.ndarray | None) -> np.ndarray:
    """Raise each row of a sweep's table to the power of its worker's weight, in place."""
    if worker_weight is not None:
        rows = np.flatnonzero((worker_weight != 1)[pairs.worker])
        table[rows] **= worker_weight[pairs.worker[rows], None]
    return table


class Progress(NamedTuple):
    n_iter: int
    converged: bool


def iterate(
    step: Callable[[], float], settings: EngineSettings, usual_tol: float, title: str = "Fitting"
) -> Progress:
    """The fitting loop: repeat `step` until the change that it reports is below the tolerance.

    A tolerance of 0 runs every iteration, and the result is then judged by the engine's `usual_tol`.
    """
    max_iter = MAX_ITER if settings.max_iter is None else settings.max_iter
    tol = usual_tol if settings.tol is None else settings.tol
    n_iter, change = 0, np.inf
    with track(title) as advance:
        while n_iter < max_iter and not change < tol:
            n_iter, change = n_iter + 1, step()
            advance(1)
    if tol > 0 and not change < tol:
        notify(f"The fit had not converged after {max_iter} iterations. Raise max_iter.", ConvergenceWarning)
    return Progress(n_iter, bool(change < (tol or usual_tol)))


def per(axis: str, fill: float = 0.0, **options: Any) -> Any:
    """Declare a posterior's array whose first axis is "pair" or "worker". New rows get `fill`."""
    return field(metadata={"axis": axis, "fill": fill}, **options)


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior:
    """What has been learnt about the workers and the classes. Each engine subclasses it.

    Models are saved field by field, so fields hold arrays, numbers, text, None, or lists, dicts and
    dataclasses of those. Renaming a field or a subclass needs a new version of the saved format.
    """

    pairs: Pairs
    prior: Prior
    """The prior that the fit used, whether given or learnt."""
    counts: np.ndarray = per("pair")
    """(pairs, classes): how many of each pair's labels are expected to be on items of each class."""
    class_counts: np.ndarray
    """(classes,)"""
    n_iter: int
    converged: bool
    history: np.ndarray
    """The objective at each iteration; empty where the engine climbs none."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """For each thing that the engine chose by itself, a sentence on what and why."""
    worker_weight: np.ndarray | None = per("worker", 1.0, default=None)
    """The design's, which predictions use too."""

    def predict(self, design: Design) -> Any:
        """(items, classes) probabilities for a design on `self.pairs`. Nothing is learnt from it."""
        raise NotImplementedError

    def dirichlet(self, workers: np.ndarray) -> np.ndarray:
        """(len(workers), classes, answers): the Dirichlet parameters of these workers' confusion matrices."""
        return self.prior.matrices[self.prior.matrix_of[workers]] + self.dense(self.counts, workers)

    def dense(self, values: np.ndarray, workers: np.ndarray) -> np.ndarray:
        """Spread (pairs, classes) values over (len(workers), classes, answers), with zeros elsewhere."""
        owner, pair = self.pairs.of_workers(workers)
        out = np.zeros((len(workers), values.shape[1], self.pairs.n_answers))
        out[owner, :, self.pairs.answer[pair]] = values[pair]
        return out

    @property
    def class_shares(self) -> np.ndarray:
        weights = self.prior.shares + self.class_counts
        return weights / weights.sum()

    def moved(self, pairs: Pairs, worker_position: np.ndarray) -> Self:
        """The same knowledge on other pairs, among which worker k has the code `worker_position[k]`, or -1."""
        is_unmoved = np.array_equal(worker_position, np.arange(pairs.n_workers))
        if is_unmoved and np.array_equal(pairs.keys, self.pairs.keys):
            return self
        pair_position = pairs.find(worker_position[self.pairs.worker], self.pairs.answer)
        layout = {"pair": (pair_position, len(pairs)), "worker": (worker_position, pairs.n_workers)}

        def spread(values: np.ndarray, axis: str, fill: float) -> np.ndarray:
            position, length = layout[axis]
            out = np.full((length + 1, *values.shape[1:]), fill, values.dtype)
            out[position] = values  # The spare last row takes whatever has no place.
            return out[:length]

        arrays: dict[str, Any] = {
            each.name: spread(getattr(self, each.name), **each.metadata)
            for each in fields(self)
            if each.metadata and getattr(self, each.name) is not None
        }
        prior = replace(self.prior, matrix_of=spread(self.prior.matrix_of, "worker", 0))
        return replace(self, pairs=pairs, prior=prior, **arrays)


class Fit(NamedTuple):
    """An engine's result. Per-item arrays come from `Blocks.collect`, so on a cluster they are lazy."""

    posterior: Posterior
    proba: Any
    """(items, classes)"""
    difficulty: Any = None
    """(items,), from engines that estimate it."""


def pair_keys(worker: np.ndarray, answer: np.ndarray, n_workers: int, n_answers: int) -> np.ndarray:
    """worker * n_answers + answer, in the smallest type that holds it."""
    keys = np.multiply(worker, n_answers, dtype=np.int32 if n_workers * n_answers < 2**31 else np.int64)
    keys += answer
    return keys


def lay_out(problem: Problem, n_jobs: int | None, including: Pairs | None = None) -> LocalBlocks:
    """Sort the labels by item and code them as pairs. `including` adds pairs that need not occur."""
    labels = problem.labels
    shape = len(labels.workers), len(labels.answers)
    pair, distinct = encode(pair_keys(labels.worker, labels.answer, *shape))
    keys = distinct.to_numpy()
    if including is not None:
        occurring, keys = keys, encode(np.append(keys, including.keys))[1].to_numpy()
        pair = take(np.searchsorted(keys, occurring).astype(np.int32), pair)
    start, order = labels.by_item
    pair = take(pair, order, thread_count(n_jobs, len(labels))).view(np.uint32)
    whole = Block(
        start, pair, problem.gold, UNWEIGHTED if problem.item_weight is None else problem.item_weight
    )
    return LocalBlocks(whole, Pairs.from_keys(keys, *shape), len(problem.classes), n_jobs)
