"""Figures of a fit: how sure it is of the items, and whether it converged."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ibcc.errors import InputError
from ibcc.project.questions import SETTLED
from ibcc.report.plots.style import BLUE, ORANGE, PALETTE, axes
from ibcc.report.text import percent

_BANDS = (0.6, 0.8, 0.9, SETTLED, 0.99)
_MOST_DRAWS = 500


def plot_certainty(model: Any, ax: Axes | None = None) -> Axes:
    """The items without gold, counted by the probability of their likeliest class."""
    top = model.proba_.to_numpy().max(axis=1)[model.problem_.gold < 0]
    sizes = np.bincount(np.searchsorted(_BANDS, top, side="right"), minlength=len(_BANDS) + 1)
    edges = [f"{100 * edge:.0f}" for edge in _BANDS]
    names = [f"under {edges[0]}%", *map("{}–{}%".format, edges, edges[1:]), f"{edges[-1]}% or more"]
    ax = axes(ax, (5.6, 2.7), grid=False)
    bars = ax.barh(names, sizes, color=[BLUE if edge >= SETTLED else ORANGE for edge in (0, *_BANDS)])
    ax.bar_label(
        bars, [f"{size:,} ({percent(size / max(len(top), 1), 0)})" for size in sizes], padding=4, fontsize=9
    )
    ax.set(xlim=(0, 1.4 * max(sizes.max(), 1)), xticks=[])
    ax.spines["bottom"].set_visible(False)
    ax.set_title("Items by probability of their class" + _simulated(model), loc="left")
    return ax


def plot_bound(model: Any, ax: Axes | None = None) -> Axes:
    """The fit's objective at each iteration, which levels off as it converges. For vb it is the lower bound."""
    history = model.bound_history_
    ax = axes(ax, (5.6, 3.0))
    ax.plot(
        np.arange(1, len(history) + 1),
        history,
        color=BLUE,
        marker="o" if len(history) <= 40 else "",
        markersize=3.5,
    )
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter("{x:,.6g}" if np.abs(history).max(initial=0) < 1e4 else "{x:,.0f}")
    ax.set(xlabel="Iteration", ylabel="Lower bound" if model.method == "vb" else "Objective")
    ax.set_title("Convergence" + _simulated(model), loc="left")
    return ax


def plot_traces(model: Any, ax: Axes | None = None) -> Axes:
    """Each Gibbs chain's log-likelihood, draw by draw. Chains that have mixed overlap in one level band."""
    if not hasattr(model.state_, "draws"):
        raise InputError(
            "Only a model fitted with method='gibbs' has traces. For the others, use plot_bound."
        )
    chains = model.state_.draws.log_likelihood
    ax = axes(ax, (5.6, 3.2))
    draws = np.arange(0, chains.shape[1], -(-chains.shape[1] // _MOST_DRAWS))
    for position, chain in enumerate(chains):
        colour = PALETTE[position % len(PALETTE)]
        ax.plot(draws + 1, chain[draws], color=colour, linewidth=0.6, alpha=0.7, label=str(position + 1))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="Draw", ylabel="Log-likelihood")
    ax.set_title("Traces" + _simulated(model), loc="left")
    if len(chains) <= len(PALETTE):
        ax.legend(
            title="Chain",
            frameon=False,
            fontsize=8,
            title_fontsize=8,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
    return ax


def _simulated(model: Any) -> str:
    return " (simulated)" * model.problem_.labels.simulated
