"""Dynamic IBCC: a confusion matrix for each worker at each of their labels.

The default model is fitted first. Each label's evidence is then corrected from the worker's static matrix
to their matrix of that moment, and matrices and probabilities are updated in turn. So where no one
changes, the result is the default's.
"""

import numbers
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np

from ibcc.errors import InputError
from ibcc.kernels.blocks import Pairs
from ibcc.kernels.dynamic import correct, multiply_rows, recent_counts
from ibcc.kernels.grouping import pieces
from ibcc.kernels.rows import as_table, new_table, width_of
from ibcc.kernels.sweep import FLOOR, opening_rows, probabilities
from ibcc.models.auto import engine as auto
from ibcc.models.base import softmax
from ibcc.models.dynamic.drift import Discount, Filter, Timeline, keep_of, path_dirichlet, rechosen
from ibcc.models.engine import Design, EngineSettings, Fit, Posterior, iterate, per
from ibcc.models.priors import Prior

TOLERANCE = 1e-3
# Pseudo-counts in a row: for each answer at the crowd's matrix, and in all spread evenly. A worker's recent
# labels are few, and would be lost under a prior that was learnt for all of them.
_AT_CROWD, _EVEN = 1.0, 1.0
LEAST_MEMORY = 2.0


@dataclass(frozen=True, eq=False, kw_only=True)
class DynamicPosterior(Posterior):
    """A static posterior, and how each worker departs from it."""

    static: auto.AutoPosterior
    local_prior: Prior
    """The prior of a worker's matrix at one moment."""
    memory: np.ndarray = per("worker", np.inf)
    """(workers,): in labels. Infinite for a worker who does not change, and NaN under the filter."""
    latest: np.ndarray = per("pair")
    """(pairs, classes): the counts that stand at a changing worker's last label."""
    shift: np.ndarray = per("pair", 1.0)
    """(pairs, classes): the likelihood at the worker's last label over the static one, scaled to at most 1."""

    def predict(self, design: Design) -> Any:
        """New labels are taken to come from each worker as last seen."""
        table, opening = as_table(self.shift, padding=1.0), opening_rows(np.ones(design.n_classes))
        ratios = design.blocks.collect(probabilities, table, opening, design.n_classes)
        n_labels = design.blocks.collect(attrgetter("sizes"))
        return _calibrated(self.static.predict(design), ratios, n_labels, self.static)

    def dirichlet(self, workers: np.ndarray) -> np.ndarray:
        return self.static.dirichlet(workers)

    def latest_dirichlet(self, workers: np.ndarray) -> np.ndarray:
        """`dirichlet`, as of each worker's last label."""
        latest = _matrices(self.local_prior, workers) + self.dense(self.latest, workers)
        return np.where(np.isinf(self.memory[workers])[:, None, None], self.dirichlet(workers), latest)

    def path_dirichlet(
        self, worker: int, proba: np.ndarray, answer: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        """(steps, classes, answers) for one worker, from their items' `proba` and `answer`s in time order."""
        if np.isinf(self.memory[worker]):
            return np.repeat(self.dirichlet(np.array([worker])), len(steps), axis=0)
        return path_dirichlet(proba, answer, _matrices(self.local_prior, worker), self.memory[worker], steps)

    @property
    def class_shares(self) -> np.ndarray:
        return self.static.class_shares

    def moved(self, pairs: Pairs, worker_position: np.ndarray) -> Self:
        matrix_of = np.zeros(pairs.n_workers, np.int32)
        stays = worker_position >= 0
        matrix_of[worker_position[stays]] = self.local_prior.matrix_of[stays]
        return replace(
            super().moved(pairs, worker_position),
            static=self.static.moved(pairs, worker_position),
            local_prior=replace(self.local_prior, matrix_of=matrix_of),
        )


def fit(design: Design, settings: EngineSettings, start: DynamicPosterior | None = None) -> Fit:
    """Fit the default model, then correct it until no probability moves by `tol`."""
    if design.problem is None:
        raise InputError("The dynamic method runs on one machine. Use method='auto' or 'vb' on a cluster.")
    memory = _checked_memory(settings)
    timeline = Timeline.of(design.problem.labels)
    by_filter = settings.dynamics == "filter"
    if by_filter:
        Filter.check_size(np.diff(timeline.start), *design.prior.matrices.shape[1:])
    static_settings = replace(settings, max_iter=None, tol=None)
    first = auto.fit(design, static_settings, start and start.static)

    n_threads, n_labels = design.blocks.n_threads, np.diff(design.problem.labels.by_item[0])
    prior = design.prior if design.confusion_prior_given else _weak_prior(first.posterior)
    discount = Discount(timeline, prior, n_threads)
    if memory != np.inf:
        # The plain model's beliefs owe nothing to the calibration, which drift itself distorts.
        plain = _static(first).members(n_threads)[0]
        beliefs = design.blocks.collect(probabilities, plain.table, plain.opening, design.n_classes)
        discount.learn_memory(as_table(beliefs))
    # An update that kept the earlier choices has them from the spells already.
    if start is None or first.posterior.choices["calibration"] != start.static.choices["calibration"]:
        first = rechosen(first, design, static_settings, timeline, discount.memory)
    if memory is not None:
        discount.memory[:] = memory
    static, drift = _static(first), Filter(timeline, design.prior) if by_filter else discount
    beliefs = as_table(uncalibrated(first.proba, n_labels, static))
    ratios, n_iter, converged = _iterate(drift, beliefs, settings, n_threads)
    proba = _calibrated(first.proba, ratios, n_labels, static)
    latest, shift = _at_last_label(drift, static.pairs, uncalibrated(proba, n_labels, static))
    posterior = DynamicPosterior(
        pairs=static.pairs,
        prior=static.prior,
        counts=static.counts,
        class_counts=static.class_counts,
        n_iter=n_iter,
        converged=converged and static.converged,
        history=np.empty(0),
        choices={**static.choices, "drift": _drift_choice(drift.memory, learnt=memory is None)},
        worker_weight=design.worker_weight,
        static=static,
        local_prior=drift.prior,
        memory=drift.memory,
        latest=latest,
        shift=shift,
    )
    return Fit(posterior, proba, first.difficulty)


def _static(fit: Fit) -> auto.AutoPosterior:
    assert isinstance(fit.posterior, auto.AutoPosterior)
    return fit.posterior


def _checked_memory(settings: EngineSettings) -> float | None:
    """The memory in labels, whether it was given so or as a discount."""
    if settings.dynamics not in (None, "discount", "filter"):
        raise InputError(f"dynamics is {settings.dynamics!r}. Choose 'discount' or 'filter'.")
    memory: Any = settings.memory
    if memory is None:
        return None
    if settings.dynamics == "filter":
        raise InputError("The filter has no memory setting. Leave it out, or use dynamics='discount'.")
    if not isinstance(memory, numbers.Real) or not (
        0.5 <= float(memory) <= 1 or float(memory) >= LEAST_MEMORY
    ):
        raise InputError(
            f"memory is {memory!r}. Give a discount per label from 0.5 to 1, such as 0.98, "
            "or the same as a number of labels, such as 50."
        )
    return float(memory) if float(memory) > 1 else np.inf if memory == 1 else 1 / (1 - float(memory))


def _weak_prior(static: Posterior) -> Prior:
    pooled = static.pairs.sum_by_answer(static.counts).T + 1e-9
    matrix = (
        _AT_CROWD * pooled.shape[1] * pooled / pooled.sum(axis=1, keepdims=True) + _EVEN / pooled.shape[1]
    )
    return Prior.shared(static.prior.shares, matrix, static.pairs.n_workers)


def _iterate(
    drift: Discount | Filter, static: np.ndarray, settings: EngineSettings, n_threads: int
) -> tuple[np.ndarray, int, bool]:
    """The table of corrections to the table `static`, the number of iterations, and whether they converged."""
    beliefs, ratios = as_table(static), [new_table(*static.shape) for _ in range(n_threads)]

    def step() -> float:
        drift.weigh(beliefs, ratios)
        for others in ratios[1:]:
            multiply_rows(ratios[0], others, width_of(static))
        return correct(static, ratios[0], beliefs, width_of(static))

    return ratios[0], *iterate(step, settings, TOLERANCE, "Following workers through time")


def uncalibrated(proba: np.ndarray, n_labels: np.ndarray, static: auto.AutoPosterior) -> np.ndarray:
    """Probabilities with the tempering of the default model `static` undone. Matrices are learnt from these."""
    return static.blend.untempered(proba, n_labels)


def _calibrated(
    proba: np.ndarray, ratios: np.ndarray, n_labels: np.ndarray, static: auto.AutoPosterior
) -> np.ndarray:
    """The default's probabilities, with a correction that is tempered as their own evidence was."""
    log_ratios = np.log(np.maximum(ratios[:, : proba.shape[1]], FLOOR)) / static.blend.design_effect(n_labels)
    weights = proba * np.maximum(softmax(log_ratios), FLOOR)
    return weights / weights.sum(axis=1, keepdims=True)


def _at_last_label(
    drift: Discount | Filter, pairs: Pairs, proba: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior's `latest` and `shift`."""
    (start, _, item, answer), shape = drift.timeline, (len(pairs), proba.shape[1])
    latest, shift = np.zeros(shape), np.ones(shape)
    changing = np.flatnonzero(~np.isinf(drift.memory) & (drift.n_labels > 0))
    rows = np.arange(len(item), dtype=np.int32)
    for piece in pieces(len(changing), max(1, (1 << 16) // drift.prior.matrices[0].size)):
        workers = changing[piece]
        prior, first, stop = _matrices(drift.prior, workers), start[workers], start[workers + 1]
        labels = rows, item.view(np.int32), answer.view(np.int32), proba, pairs.n_answers
        overall = prior + recent_counts(first, stop, np.ones(len(workers)), *labels)
        if isinstance(drift, Discount):
            last = prior + recent_counts(first, stop, keep_of(drift.memory[workers]), *labels)
        else:
            last = np.concatenate(
                [
                    path_dirichlet(proba[item[a:b]], answer[a:b], matrix, np.nan, np.array([b - a - 1]))
                    for a, b, matrix in zip(first, stop, prior, strict=True)
                ]
            )
        ratio = last / overall * (overall.sum(axis=2) / last.sum(axis=2))[:, :, None]
        owner, pair = pairs.of_workers(workers)
        latest[pair] = (last - prior)[owner, :, pairs.answer[pair]]
        shift[pair] = (ratio / ratio.max(axis=1, keepdims=True))[owner, :, pairs.answer[pair]]
    return latest, shift


def _matrices(prior: Prior, workers: Any) -> np.ndarray:
    return prior.matrices[prior.matrix_of[workers]]


def _drift_choice(memory: np.ndarray, learnt: bool) -> str:
    if np.isnan(memory).any():
        return "Every worker is followed by the published filter and smoother."
    if not learnt:
        return f"Every worker has a memory of {memory[0]:,.0f} labels, as was asked."
    if not len(finite := memory[np.isfinite(memory)]):
        return "No worker's answers show a change over time, so the result is the static one."
    return (
        f"{len(finite):,} of {len(memory):,} workers are better predicted by their nearby labels than by all of "
        f"them. Their median memory is {np.median(finite):,.0f} labels; the others are held fixed."
    )
