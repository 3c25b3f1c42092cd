"""Figures of a fitted model: its confusion matrices, how sure it is, and whether it converged."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ibcc.crowd.view import CrowdView, normalised
from ibcc.errors import InputError
from ibcc.kinds.base import SETTLED
from ibcc.report.plots.style import (
    BLUE,
    ON_DARK,
    ON_LIGHT,
    ORANGE,
    PALETTE,
    SHADES,
    axes,
    label_width,
    new_figure,
    plain,
    plain_names,
    set_title,
    thinned,
)
from ibcc.text import count, percent

_MOST_NUMBERED, _MOST_NAMES = 14, 64
_BANDS = (0.6, 0.8, 0.9, SETTLED, 0.99)
_MOST_DRAWS = 500


def plot_confusion(model: Any, worker: Any = None, ax: Axes | None = None) -> Axes:
    """A worker's confusion matrix or, by default, that of the whole crowd: P(answer | true class)."""
    view = CrowdView(model)
    if worker is None:
        matrix, title = view.pooled, f"The whole crowd: {count(len(view.labels), 'label')}"
    else:
        code = view.code_of(worker)
        matrix = normalised(view.dirichlet(np.array([code])))[0]
        name = f"Worker {worker}" if str(worker).isdecimal() else worker
        title = f"{plain(name)}: {count(int(view.n_labels[code]), 'label')}"
    ax = plot_matrix(pd.DataFrame(matrix, view.classes, view.labels.answers), ax)
    ax.set(xlabel="Answer", ylabel="True class")
    set_title(ax, title, view.labels.simulated)
    return ax


def confusion_figure(model: Any) -> Figure:
    """The crowd's matrix and, as many as can be read beside it, those of the busiest workers."""
    labels = model.problem_.labels
    longest = max(len(model.classes_), len(labels.answers))
    n_workers = 5 if longest <= 6 else 3 if longest <= _MOST_NUMBERED else 0
    busiest = np.argsort(-np.diff(labels.by_worker[0]), kind="stable")[:n_workers]
    workers = [None, *labels.workers[busiest]]
    panels = matrix_panels(len(workers), model.classes_, labels.answers)
    for worker, ax in zip(workers, panels, strict=True):
        plot_confusion(model, worker, ax)
    return panels[0].figure


def matrix_panels(n_panels: int, rows: pd.Index, columns: pd.Index, headroom: float = 0) -> np.ndarray:
    """The axes of a new figure for matrices with these names, each with `headroom` more inches for its title."""
    n_across = 2 if n_panels == 4 else min(n_panels, 3)
    n_down = -(-n_panels // n_across)
    width, height = _matrix_size(rows, columns)
    figure = new_figure((width * n_across, (height + headroom) * n_down))
    return np.array([figure.add_subplot(n_down, n_across, place + 1) for place in range(n_panels)])


def _matrix_size(rows: pd.Index, columns: pd.Index) -> tuple[float, float]:
    """Inches in which a matrix with these names can be read."""
    width, height = (
        min(0.36 * min(n, _MOST_NUMBERED) + 0.12 * max(n - _MOST_NUMBERED, 0), 9)
        for n in (len(columns), len(rows))
    )
    beside, below = label_width(rows), label_width(columns) * _is_crowded(columns)
    return max(width, 3.0) + 1.0 + beside, max(height, 1.5) + 1.2 + below


def _is_crowded(columns: pd.Index) -> bool:
    return len(columns) * (0.1 + label_width(columns)) > max(3.0, 0.36 * min(len(columns), _MOST_NUMBERED))


def plot_matrix(matrix: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A table of probabilities as shaded cells: with numbers if it is small, and with a colour bar if not."""
    ax = axes(ax, _matrix_size(matrix.index, matrix.columns), grid=False)
    values, longest = matrix.to_numpy(np.float64), max(matrix.shape)
    # Among many classes each mistake is rare, and would not show on an even scale.
    scale = PowerNorm(1 if longest <= _MOST_NUMBERED else 0.5, vmin=0, vmax=1)
    image = ax.imshow(values, cmap=SHADES, norm=scale, aspect="auto", interpolation="none")
    if longest <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(values):
            if value >= 0.005 or (longest <= 6 and value >= 0):
                colour, size = ON_DARK if value > 0.55 else ON_LIGHT, 10 if longest <= 6 else 7.5
                ax.text(column, row, f"{value:.0%}", ha="center", va="center", color=colour, fontsize=size)
    else:
        bar = ax.figure.colorbar(
            image, ax=ax, format=PercentFormatter(1, 0), fraction=0.03, pad=0.02, aspect=30
        )
        bar.set_ticks([0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1])
        bar.ax.tick_params(labelsize=8)
    for axis, names in (ax.xaxis, matrix.columns), (ax.yaxis, matrix.index):
        step = -(-len(names) // _MOST_NAMES)
        axis.set_ticks(
            range(0, len(names), step), plain_names(names)[::step], fontsize=9 if longest <= 24 else 7
        )
    if _is_crowded(matrix.columns):
        ax.tick_params(axis="x", labelrotation=90)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def plot_certainty(model: Any, ax: Axes | None = None) -> Axes:
    """The items without gold, counted by the probability of their likeliest class."""
    top = model.proba_.to_numpy().max(axis=1)[model.problem_.gold < 0]
    sizes = np.bincount(np.searchsorted(_BANDS, top, side="right"), minlength=len(_BANDS) + 1)
    edges = [f"{100 * edge:.0f}" for edge in _BANDS]
    names = [f"under {edges[0]}%", *map("{}–{}%".format, edges, edges[1:]), f"{edges[-1]}% or more"]
    ax = axes(ax, (5.0, 2.6), grid=False)
    bars = ax.barh(names, sizes, color=[BLUE if edge >= SETTLED else ORANGE for edge in (0, *_BANDS)])
    ax.bar_label(
        bars, [f"{size:,} ({percent(size / max(len(top), 1), 0)})" for size in sizes], padding=4, fontsize=9
    )
    ax.set(xlim=(0, 1.4 * max(sizes.max(), 1)), xticks=[])
    ax.spines["bottom"].set_visible(False)
    set_title(ax, "Items by probability of their class", model.problem_.labels.simulated)
    return ax


def plot_bound(model: Any, ax: Axes | None = None) -> Axes:
    """The lower bound at each iteration of vb, which levels off as the fit converges."""
    history, ax = model.bound_history_, axes(ax, (5.0, 2.8))
    if not len(history):
        ax.text(0.5, 0.5, f"The method {model.method} has no bound. Only vb has one.", ha="center")
        ax.set_axis_off()
        return ax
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
    ax.set(xlabel="Iteration", ylabel="Lower bound")
    set_title(ax, "Convergence", model.problem_.labels.simulated)
    return ax


def plot_traces(model: Any, ax: Axes | None = None) -> Axes:
    """Each Gibbs chain's log-likelihood, draw by draw. Chains that have mixed overlap in one level band."""
    if model.method != "gibbs":
        raise InputError(
            "Only a model fitted with method='gibbs' has traces. For the others, use plot_bound."
        )
    chains = model.state_.draws.log_likelihood
    ax = axes(ax, (5.0, 3.0))
    draws = thinned(chains.shape[1], _MOST_DRAWS)
    for position, chain in enumerate(chains):
        colour = PALETTE[position % len(PALETTE)]
        ax.plot(draws + 1, chain[draws], color=colour, linewidth=0.6, alpha=0.7, label=str(position + 1))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="Draw", ylabel="Log-likelihood")
    set_title(ax, "Traces", model.problem_.labels.simulated)
    if len(chains) <= len(PALETTE):
        ax.legend(
            title="Chain",
            frameon=False,
            fontsize=9,
            title_fontsize=9,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
    return ax
