"""Stored Gibbs draws, whether their chains mixed, and both in the forms that ArviZ and pandas take."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ibcc.data.problem import Problem
from ibcc.errors import ConvergenceWarning, notify

if TYPE_CHECKING:
    import xarray as xr

WORST_RHAT, LEAST_ESS_PER_CHAIN = 1.05, 25
# Rank-normalised diagnostics cost more than sampling, so they go to this many suspects of each kind.
_SUSPECTS = 8


@dataclass(frozen=True, eq=False)
class Draws:
    """Each array starts with the axes (chain, draw)."""

    class_shares: np.ndarray
    log_likelihood: np.ndarray
    confusion: np.ndarray
    """float32 (chain, draw, worker, class, answer)"""
    workers: np.ndarray
    """The codes of the workers in `confusion`."""


def judge_mixing(draws: Draws) -> tuple[dict[str, np.ndarray], bool]:
    """R-hat and bulk ESS for the log-likelihood, the class shares and the matrix entries that mix worst.

    `entry` gives those entries as rows of (stored worker, class, answer). Warns, and returns False
    beside the figures, if mixing is poor.
    """
    from arviz_stats.base import array_stats

    entry = _suspects(draws.confusion)
    series = np.concatenate(
        [draws.log_likelihood[..., None], draws.class_shares, draws.confusion[:, :, *entry.T]], axis=2
    )
    n_chains = len(series)
    # One chain is judged by its halves.
    halves = series if n_chains > 1 else np.stack(np.split(series[0, : series.shape[1] // 2 * 2], 2))
    varies = np.ptp(series, axis=(0, 1)) > 0
    rhat, ess = np.ones(len(varies)), np.full(len(varies), float(series[..., 0].size))
    if varies.any():
        with np.errstate(all="ignore"):
            rhat[varies] = array_stats.rhat(halves[..., varies], chain_axis=0, draw_axis=1)
            ess[varies] = array_stats.ess(series[..., varies], chain_axis=0, draw_axis=1)
    mixed = bool(rhat.max() <= WORST_RHAT and ess.min() >= LEAST_ESS_PER_CHAIN * n_chains)
    if not mixed:
        notify(
            f"The chains mixed poorly: the worst R-hat is {rhat.max():.2f} (aim for {WORST_RHAT} or less) and the "
            f"least effective sample size is {ess.min():.0f} (aim for {LEAST_ESS_PER_CHAIN * n_chains} or more). "
            "Raise draws, or add gold.",
            ConvergenceWarning,
        )
    return {"r_hat": rhat, "ess": ess, "entry": entry}, mixed


def _suspects(confusion: np.ndarray) -> np.ndarray:
    """The entries whose variance lies most between halves of chains, and most between short runs of draws."""
    n_chains, n_draws, *shape = confusion.shape
    variance = np.maximum(sum(chain.var(axis=0) for chain in confusion), 1e-20)
    chosen = []
    for length in (n_draws // 2, max(n_draws // 50, 1)):
        runs = confusion[:, : n_draws // length * length].reshape(n_chains, n_draws // length, length, *shape)
        between = runs.mean(axis=2).var(axis=(0, 1)) / variance
        chosen.append(np.argsort(-between, axis=None, kind="stable")[:_SUSPECTS])
    flat = np.union1d(*chosen)
    return np.column_stack(np.unravel_index(flat, shape)) if len(flat) else np.empty((0, 3), np.intp)


def mixing_table(draws: Draws, mixing: dict[str, np.ndarray], problem: Problem) -> pd.DataFrame:
    """`judge_mixing`'s figures, indexed by parameter name."""
    workers, answers, classes = problem.labels.workers[draws.workers], problem.labels.answers, problem.classes
    names = [
        "log_likelihood",
        *(f"class_shares[{name}]" for name in classes),
        *(f"confusion[{workers[k]}, {classes[j]}, {answers[a]}]" for k, j, a in mixing["entry"]),
    ]
    return pd.DataFrame({"r_hat": mixing["r_hat"], "ess": mixing["ess"]}, pd.Index(names, name="parameter"))


def as_dataset(draws: Draws, problem: Problem) -> "xr.Dataset":
    """The draws as a plain Dataset, which every version of ArviZ takes."""
    import xarray as xr

    sample = ("chain", "draw")
    n_chains, n_draws = draws.log_likelihood.shape
    variables = {
        "class_shares": ((*sample, "true_class"), draws.class_shares),
        "log_likelihood": (sample, draws.log_likelihood),
    }
    coords = {
        "chain": np.arange(n_chains),
        "draw": np.arange(n_draws),
        "true_class": problem.classes.to_numpy(),
    }
    if len(draws.workers):
        variables["confusion"] = ((*sample, "worker", "true_class", "answer"), draws.confusion)
        coords["worker"] = problem.labels.workers[draws.workers].to_numpy()
        coords["answer"] = problem.labels.answers.to_numpy()
    return xr.Dataset(variables, coords)
