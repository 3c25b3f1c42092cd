"""Counts with their intervals, and the purity and completeness of a list of candidates."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from ibcc.report.plots.style import BLUE, axes, label_width, line_style, plain, plain_names, thinned

_MOST_POINTS = 400


def plot_counts(counts: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each row's `estimate`, with a bar from `low` to `high`, as `counts_` holds them."""
    ax = axes(ax, (max(5.0, 3.0 + label_width(counts.index)), 1.0 + 0.28 * len(counts)))
    rows = np.arange(len(counts))
    ax.hlines(rows, counts["low"], counts["high"], color=BLUE, linewidth=2)
    ax.plot(counts["estimate"], rows, "o", color=BLUE)
    ax.set_yticks(rows, plain_names(counts.index))
    ax.set(xlim=(0, None), ylim=(len(counts) - 0.5, -0.5), xlabel="Items, with a 95% interval")
    ax.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}"))
    return ax


def plot_candidates(candidates: pd.DataFrame, name: object = None, ax: Axes | None = None) -> Axes:
    """The `purity` and `completeness` to expect of the list down to each `rank`, as far as it is of any use."""
    listed = candidates.dropna(subset="rank").sort_values("rank")
    listed = listed.head(max(10, np.count_nonzero(listed["purity"] >= 0.25 * listed["purity"].max())))
    listed = listed.iloc[thinned(len(listed), _MOST_POINTS)]
    ax = axes(ax, (5.0, 3.2))
    for position, column in enumerate(("purity", "completeness")):
        ax.plot(listed["rank"].astype(float), listed[column], label=column, **line_style(position))
    ax.set(xlim=(0, None), ylim=(0, 1.03), xlabel="Length of the list")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize=9, loc="lower center", ncols=2)
    ax.set_title("Candidates" if name is None else f"Candidates for {plain(name)}", loc="left")
    return ax
