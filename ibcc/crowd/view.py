"""What a fitted model says about its workers, as arrays."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ibcc.data.ids import match
from ibcc.errors import InputError, listing
from ibcc.kernels.dynamic import recent_counts
from ibcc.kernels.grouping import pieces
from ibcc.kernels.special import beta_interval
from ibcc.models.auto.engine import AutoPosterior
from ibcc.models.base import Aggregator, best_class
from ibcc.models.dynamic.engine import DynamicPosterior, uncalibrated
from ibcc.models.estimator import IBCC

# Matrices are made for a few workers at a time: all of them at once may not fit in memory.
_CELLS_AT_ONCE = 1 << 19


class CrowdView:
    """A fitted model's labels, probabilities and confusion matrices. Workers are given by their codes.

    A model that was fitted on a cluster holds no labels, and is taken only with `matrices_suffice`.
    """

    def __init__(self, model: Any, matrices_suffice: bool = False) -> None:
        if not isinstance(model, Aggregator):
            raise InputError(
                f"Expected a fitted model, but got a {type(model).__name__}. Give ibcc.IBCC().fit(labels)."
            )
        self.model: Any = model
        self.problem = model.problem_
        self.labels, self.classes = self.problem.labels, self.problem.classes
        self.agreement = self.problem.agreement
        # Methods other than IBCC keep no posterior, and their matrices are counted from their results.
        bayesian = model if isinstance(model, IBCC) else None
        self.state: Any = self.model.state_ if bayesian else None
        self.n_jobs = bayesian.n_jobs if bayesian else 1
        self.is_dynamic = isinstance(self.state, DynamicPosterior)
        self.holds_labels = not (bayesian and bayesian.cluster_)
        if not self.holds_labels:
            if not matrices_suffice:
                self.model.require_labels()
            state = self.model.state_
            self.shares = normalised(state.class_counts + 1e-9)
            by_worker = state.pairs.sum_by_worker(state.counts)
            self.n_labels = by_worker.sum(axis=1).round().astype(np.int64)
            return
        self.proba = np.ascontiguousarray(model.proba_.to_numpy(np.float64))
        if not model.gives_probabilities:
            self.proba = np.eye(len(self.classes))[best_class(self.proba)]
        self.shares = normalised(np.ones(len(self.proba)) @ self.proba + 1e-9)
        self.n_labels = np.diff(self.labels.by_worker[0])

    @cached_property
    def pooled_counts(self) -> np.ndarray:
        """(classes, answers): the sum of all workers' `counts`."""
        if self.state:
            return self.state.pairs.sum_by_answer(self.state.counts).T
        rows = np.arange(len(self.labels), dtype=np.int32)
        runs = pieces(len(rows), (1 << 27) // len(self.classes))
        return np.sum([self.tally(np.array([run.start]), np.array([run.stop]), rows)[0] for run in runs], 0)

    @cached_property
    def pooled(self) -> np.ndarray:
        """(classes, answers): the confusion matrix of all labels together. No entry is exactly 0."""
        return normalised(self.pooled_counts + 1e-6)

    @cached_property
    def certainty(self) -> float:
        """The share of the variance of the classes that the probabilities explain: what a label is worth as a test."""
        chance = self.shares @ self.shares
        explained = np.vdot(self.proba, self.proba) / len(self.proba) - chance
        return float(np.clip(explained / max(1 - chance, 1e-9), 1e-9, 1))

    @cached_property
    def beliefs(self) -> np.ndarray:
        """(items, classes): the probabilities from which the model learnt its matrices."""
        return self.beliefs_of(slice(None))

    def beliefs_of(self, items: np.ndarray | slice) -> np.ndarray:
        """The same for some items. Calibration allows for shared errors, and would blur each worker's own."""
        static = self.state.static if self.is_dynamic else self.state
        if not isinstance(static, AutoPosterior):
            return self.proba[items]
        start = self.labels.by_item[0]
        return uncalibrated(self.proba[items], start[1:][items] - start[:-1][items], static)

    def counts(self, workers: np.ndarray) -> np.ndarray:
        """(n, classes, answers): each worker's answers, shared among the classes by their probabilities."""
        if self.state:
            return self.state.dense(self.state.counts, workers)
        start, rows = self.labels.by_worker
        return self.tally(start[workers], start[workers + 1], rows)

    def tally(
        self, first: np.ndarray, stop: np.ndarray, rows: np.ndarray, keep: np.ndarray | None = None
    ) -> np.ndarray:
        """The counts of each run `rows[first:stop]`, discounted by `keep` for each label before its last."""
        keep = np.ones(len(first)) if keep is None else keep
        labels = self.labels
        return recent_counts(
            first, stop, keep, rows, labels.item, labels.answer, self.beliefs, len(labels.answers)
        )

    def dirichlet(self, workers: np.ndarray) -> np.ndarray:
        """(n, classes, answers): the model's posterior, or Jeffreys' for a method that has none."""
        if self.state:
            return self.model.dirichlet(workers)
        return self.counts(workers) + 1 / len(self.labels.answers)

    def present_dirichlet(self, workers: np.ndarray) -> np.ndarray:
        """The same, but as of each worker's last label where the model is dynamic."""
        if self.is_dynamic:
            return self.state.latest_dirichlet(workers)
        return self.dirichlet(workers)

    def batches(self, workers: np.ndarray, cells: int = 0) -> Iterator[np.ndarray]:
        """The workers, as many at a time as keep their matrices, or `cells` numbers each, small."""
        size = max(1, _CELLS_AT_ONCE // max(cells, self.agreement.size))
        return (workers[piece] for piece in pieces(len(workers), size))

    def code_of(self, worker: Any) -> int:
        """The code of one worker's id."""
        code = int(match([worker], self.labels.workers)[0])
        if code < 0:
            raise InputError(
                f"The model has no worker {listing([worker])}. Its workers are {listing(self.labels.workers)}."
            )
        return code


def normalised(weights: np.ndarray) -> np.ndarray:
    """The weights, scaled to sum to 1 along their last axis."""
    return weights / (weights @ np.ones(weights.shape[-1]))[..., None]


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """In bits, along the last axis."""
    return -(probabilities * np.log2(np.maximum(probabilities, 1e-300))) @ np.ones(probabilities.shape[-1])


def information(proba: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """The bits that one answer tells about a class drawn from `proba`, for each (..., classes, answers)."""
    return np.maximum(entropy(np.tensordot(matrices, proba, (-2, 0))) - entropy(matrices) @ proba, 0)


def rate_columns(
    alpha: np.ndarray, view: CrowdView, level: float, by_class: Collection[str]
) -> dict[str, np.ndarray]:
    """Accuracy, and those of "sensitivity" and "specificity" in `by_class`, for (n, classes, answers) posteriors.

    A sensitivity is a Beta variable. The others are sums of several, weighted by the class shares, and get
    the interval of the Beta with their mean and variance.
    """
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a fraction, such as 0.95.")
    shares, n_classes = view.shares, len(view.classes)
    totals = (alpha @ np.ones(alpha.shape[2]))[:, :, None]
    says = (alpha.reshape(-1, alpha.shape[2]) @ view.agreement.T).reshape(len(alpha), n_classes, -1) / totals
    variance = says * (1 - says) / (totals + 1)
    hits, hit_variance = says.diagonal(0, 1, 2), variance.diagonal(0, 1, 2)
    rates = {"accuracy": (hits @ shares, hit_variance @ shares**2)}
    by_kind = {"sensitivity": (hits, hit_variance)} if "sensitivity" in by_class else {}
    if "specificity" in by_class:
        # Column j weighs the true classes other than j.
        others = shares[:, None] * (1 - np.eye(n_classes))
        others /= np.maximum(others.sum(axis=0), 1e-300)
        false_alarms = np.einsum("ntj,tj->nj", says, others)
        by_kind["specificity"] = 1 - false_alarms, np.einsum("ntj,tj->nj", variance, others**2)
    for j, name in enumerate(view.classes):
        rates |= {f"{kind}_{name}": (mean[:, j], spread[:, j]) for kind, (mean, spread) in by_kind.items()}
    means, variances = map(np.array, zip(*rates.values(), strict=True))
    measured = dict(zip(("", "_low", "_high"), _with_interval(means, variances, level), strict=True))
    # Copies, so that a caller who joins batches can free them a column at a time.
    return {name + end: rows[n].copy() for n, name in enumerate(rates) for end, rows in measured.items()}


def _with_interval(mean: np.ndarray, variance: np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    mean = np.clip(mean, 0, 1)
    inside = np.clip(mean, 1e-12, 1 - 1e-12)
    strength = np.clip(inside * (1 - inside) / np.maximum(variance, 1e-300) - 1, 1e-3, 1e9)
    low, high = beta_interval(inside * strength, (1 - inside) * strength, level)
    return mean, np.minimum(low, mean), np.maximum(high, mean)
