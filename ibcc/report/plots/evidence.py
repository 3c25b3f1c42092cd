"""Figures of Dempster-Shafer results."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ibcc.fusion.evidence.combination import Beliefs
from ibcc.report.plots.style import BLUE, GREY, INK, VERMILION, axes, line_style, plain, thinned

# More points than this cannot be told apart across a figure.
_MOST_POINTS = 4000


def plot_reliability(weights: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each source's weight over the steps, from the frame that `adaptive_weights` gives."""
    ax = axes(ax, size=(7.2, 3.2))
    steps = thinned(len(weights), _MOST_POINTS)
    for position, name in enumerate(weights):
        colour = line_style(position)["color"]
        ax.plot(
            steps,
            weights[name].iloc[steps],
            label=plain(name),
            color=colour,
            linewidth=1,
            zorder=2 + 1 / (position + 1),
        )
    ax.set(xlabel="Step", ylabel="Reliability", ylim=(0, 1.02))
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_beliefs(beliefs: Beliefs, subset: Any, cut: float = 0.5, ax: Axes | None = None) -> Axes:
    """Each item's span from belief to plausibility in a subset, sorted, and coloured by its verdict."""
    ax = axes(ax, size=(7.2, 3.2))
    low, high = beliefs.belief(subset).to_numpy(), beliefs.plausibility(subset).to_numpy()
    verdict = beliefs.verdict(subset, cut).to_numpy()
    first = 0
    for name, colour in (("reject", VERMILION), ("abstain", GREY), ("accept", BLUE)):
        items = np.flatnonzero(verdict == name)
        shown = thinned(len(items), _MOST_POINTS)
        ordered = items[np.argsort(low[items] + high[items])][shown]
        label = f"{name}: {len(items):,}"
        ax.plot(first + shown, low[ordered], ".", color=colour, markersize=1)
        ax.vlines(first + shown, low[ordered], high[ordered], color=colour, linewidth=1.5, label=label)
        first += len(items)
    ax.axhline(cut, color=INK, linewidth=0.8, linestyle="dashed", label="cut")
    frame = beliefs.lattice.frame
    words = plain(frame.describe(frame.subset(subset)))
    ax.set(xlabel="Items, sorted", ylabel=f"Belief to plausibility: {words}", ylim=(-0.02, 1.02))
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
