"""Figures of confusion matrices: the crowd's, one worker's, and that of a survey's options."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter
from rich.cells import cell_len

from ibcc.crowd.view import CrowdView, normalised
from ibcc.report.plots.style import INK, SHADES, axes, plain
from ibcc.report.text import count

if TYPE_CHECKING:
    from ibcc.project.fitted import Fitted

_MOST_NUMBERED, _MOST_NAMES = 14, 64


def plot_confusion(model: Any, worker: Any = None, ax: Axes | None = None) -> Axes:
    """A worker's confusion matrix or, by default, that of the whole crowd: P(answer | true class)."""
    view = CrowdView(model)
    if worker is None:
        matrix, title = pooled_matrix(view), f"The whole crowd: {count(len(view.labels), 'label')}"
    else:
        code = view.code_of(worker)
        matrix = normalised(view.dirichlet(np.array([code])))[0]
        name = f"Worker {worker}" if str(worker).isdecimal() else worker
        title = f"{plain(name, 22)}: {count(int(view.n_labels[code]), 'label')}"
    ax = plot_matrix(pd.DataFrame(matrix, view.classes, view.labels.answers), ax)
    ax.set(xlabel="Answer", ylabel="True class")
    ax.set_title(title + " (simulated)" * view.labels.simulated, loc="left")
    return ax


def pooled_matrix(view: CrowdView) -> np.ndarray:
    """(classes, answers): the crowd's matrix, as the model itself gives it if it has one."""
    return view.model.pooled_confusion_.to_numpy() if hasattr(view.model, "state_") else view.pooled


def plot_option_confusion(options: Sequence["Fitted"], ax: Axes | None = None) -> Axes:
    """For the items that hold each option of a survey, how often workers ticked it, and each absent option."""
    from ibcc.report.surveys import option_confusion

    rates, _ = option_confusion(options)
    ax = plot_matrix(rates.dropna(how="all") if rates.notna().any(axis=None) else rates, ax)
    ax.set(xlabel="Ticked", ylabel="Present, by the consensus")
    ax.set_title("What workers ticked" + " (simulated)" * options[0].labels.simulated, loc="left")
    return ax


def matrix_size(n_rows: int, n_columns: int) -> tuple[float, float]:
    """Inches in which such a matrix and its names can be read."""
    width, height = (
        min(0.34 * min(n, _MOST_NUMBERED) + 0.11 * max(n - _MOST_NUMBERED, 0), 9) for n in (n_columns, n_rows)
    )
    return max(5.6, 2.2 + width), max(3.0, 1.9 + height)


def plot_matrix(matrix: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A table of probabilities as shaded cells: with numbers if it is small, and with a colour bar if not."""
    ax = axes(ax, matrix_size(*matrix.shape), grid=False)
    values, longest = matrix.to_numpy(np.float64), max(matrix.shape)
    # Among many classes each mistake is rare, and would not show on an even scale.
    scale = PowerNorm(1 if longest <= _MOST_NUMBERED else 0.5, vmin=0, vmax=1)
    image = ax.imshow(values, cmap=SHADES, norm=scale, aspect="auto", interpolation="none")
    if longest <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(values):
            if value >= 0.005 or (longest <= 6 and value >= 0):
                colour, size = "white" if value > 0.55 else INK, 10 if longest <= 6 else 7.5
                ax.text(column, row, f"{value:.0%}", ha="center", va="center", color=colour, fontsize=size)
    else:
        bar = ax.figure.colorbar(
            image, ax=ax, format=PercentFormatter(1, 0), fraction=0.03, pad=0.02, aspect=30
        )
        bar.set_ticks([0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1])
        bar.ax.tick_params(labelsize=8)
    for axis, names in (ax.xaxis, matrix.columns), (ax.yaxis, matrix.index):
        shown = range(0, len(names), -(-len(names) // _MOST_NAMES))
        axis.set_ticks(shown, [plain(names[at], 20) for at in shown], fontsize=9 if longest <= 24 else 7)
    labels = ax.get_xticklabels()
    if len(labels) * (1 + max(cell_len(label.get_text()) for label in labels)) > 44:
        slant = (
            {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            if len(labels) <= 14
            else {"rotation": 90}
        )
        for label in labels:
            label.set(**slant)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax
