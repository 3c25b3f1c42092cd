"""Variational Bayes for the published IBCC model (Simpson, Roberts, Psorakis and Smith 2013)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ibcc.kernels.blocks import Pairs
from ibcc.kernels.dirichlet import DirichletRows
from ibcc.kernels.rows import as_table
from ibcc.kernels.sweep import FLOOR, expected_counts, opening_rows, probabilities, vote_counts
from ibcc.models.engine import Design, EngineSettings, Fit, Posterior, iterate, weighted
from ibcc.models.priors import Prior

TOLERANCE = 1e-8
# An update that adds more than this share starts afresh, or it would keep the mistakes of a thinner fit.
GROWTH_BEFORE_REFIT = 0.1


class Counts(NamedTuple):
    """Expected counts, padded to the kernels' width."""

    pairs: np.ndarray
    """(pairs, width)"""
    classes: np.ndarray
    """(width,)"""


# From counts to the sweep's table, its opening rows, and what the objective deducts for them.
Weigh = Callable[[Counts], tuple[np.ndarray, np.ndarray, float]]


@dataclass(frozen=True, eq=False, kw_only=True)
class VariationalPosterior(Posterior):
    """q(π) = Dirichlet(prior + counts) and q(κ) = Dirichlet(prior + class counts)."""

    def predict(self, design: Design) -> Any:
        weigh = variational_weights(self.pairs, self.prior, design.blocks.n_threads)
        table, opening, _ = weigh(padded_counts(self))
        weighted(table, self.pairs, self.worker_weight)
        return design.blocks.collect(probabilities, table, opening, design.n_classes)


def fit(design: Design, settings: EngineSettings, start: Posterior | None = None) -> Fit:
    """Alternate the two updates until the lower bound settles."""
    weigh = variational_weights(design.blocks.pairs, design.prior, design.blocks.n_threads)
    if start is not None and start.counts.sum() * (1 + GROWTH_BEFORE_REFIT) >= design.blocks.n_labels:
        counts = padded_counts(start)
    else:
        counts = first_counts(design)
    return alternate(design, weigh, counts, settings, VariationalPosterior)


def variational_weights(pairs: Pairs, prior: Prior, n_threads: int) -> Weigh:
    """exp E[ln π], exp E[ln κ], and the divergence of both posteriors from their priors."""
    workers = DirichletRows(pairs, prior.matrices, prior.matrix_of, n_threads)
    # The class shares are one more Dirichlet: a single worker's row, with an answer per class.
    n_classes = len(prior.shares)
    one_row = Pairs.from_keys(np.arange(n_classes), 1, n_classes)
    shares = DirichletRows(one_row, prior.shares[None, None], np.zeros(1, np.int32))

    def weigh(counts: Counts) -> tuple[np.ndarray, np.ndarray, float]:
        table, divergence = workers.geometric_means(counts.pairs)
        weights, share_divergence = shares.geometric_means(as_table(counts.classes[:n_classes, None]))
        return table, opening_rows(weights[:, 0]), divergence + share_divergence

    return weigh


def first_counts(design: Design) -> Counts:
    """Counts from vote shares or, where the user's prior says what answers mean, from its mean."""
    blocks, prior, pairs = design.blocks, design.prior, design.blocks.pairs
    if not design.confusion_prior_given:
        return Counts(*blocks.total(vote_counts, design.pair_class, design.n_classes))
    means = prior.matrices / prior.matrices.sum(axis=2, keepdims=True)
    table = as_table(np.maximum(means[prior.matrix_of[pairs.worker], :, pairs.answer], FLOOR), padding=1.0)
    return Counts(*blocks.total(expected_counts, table, opening_rows(prior.shares / prior.shares.sum()))[:2])


def padded_counts(posterior: Posterior) -> Counts:
    return Counts(as_table(posterior.counts), as_table(posterior.class_counts[None])[0])


def alternate(
    design: Design, weigh: Weigh, counts: Counts, settings: EngineSettings, kind: type[Posterior]
) -> Fit:
    """Weights from counts, then counts from a sweep, until the objective settles.

    The objective is Σ_i ln Σ_j ρ_ij less the deduction, which for variational weights is the full lower
    bound. An iteration's change is that of the objective, per item.
    """
    blocks, history, latest = design.blocks, [-np.inf], [counts]
    del counts  # The largest array of a fit must be gone before each sweep makes it anew.

    def step() -> float:
        table, opening, deduction = weigh(latest.pop())
        weighted(table, blocks.pairs, design.worker_weight)
        pair_counts, class_counts, log_evidence = blocks.total(expected_counts, table, opening)
        latest.append(Counts(pair_counts, class_counts))
        history.append(log_evidence - deduction)
        return abs(history[-1] - history[-2]) / blocks.n_items

    n_iter, converged = iterate(step, settings, TOLERANCE)
    counts = latest.pop()
    table, opening, _ = weigh(counts)
    weighted(table, blocks.pairs, design.worker_weight)
    posterior = kind(
        pairs=blocks.pairs,
        prior=design.prior,
        counts=counts.pairs[:, : design.n_classes],
        class_counts=counts.classes[: design.n_classes],
        n_iter=n_iter,
        converged=converged,
        history=np.array(history[1:]),
        worker_weight=design.worker_weight,
    )
    return Fit(posterior, blocks.collect(probabilities, table, opening, design.n_classes))
