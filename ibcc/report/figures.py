"""The PNG files of results, each composed of the figures in `plots`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ibcc.files import PathLike
from ibcc.report.plots.curves import plot_roc
from ibcc.report.plots.model import matrix_size, plot_confusion, plot_option_confusion
from ibcc.report.plots.style import new_figure, off_screen, save_figure

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison
    from ibcc.project.fitted import Fitted

_MOST_TOGETHER = 6


def row_groups(comparison: "Comparison") -> dict[str, list[str]]:
    """The rows to draw together, by heading. Many rows are split by whether they learnt from gold."""
    used_gold = comparison.metrics["cross_validated"]
    if len(used_gold) <= _MOST_TOGETHER or used_gold.nunique() == 1:
        return {"": list(used_gold.index)}
    return {
        "Fitted without gold": list(used_gold.index[~used_gold]),
        "Fitted with gold, cross-validated": list(used_gold.index[used_gold]),
    }


def save_roc(comparison: "Comparison", path: PathLike) -> None:
    """Every method's ROC curve."""
    groups = row_groups(comparison)
    with off_screen():
        if len(groups) == 1:
            save_figure(plot_roc(comparison), path)
            return
        figure = new_figure((11.2 + 3.4 * sum(len(rows) > 12 for rows in groups.values()), 5.3))
        for ax, (heading, rows) in zip(figure.subplots(1, 2), groups.items(), strict=True):
            plot_roc(comparison, ax, rows).set_title(f"{ax.get_title('left')}\n{heading}", loc="left")
        save_figure(figure, path)


def save_confusion(model: Any, path: PathLike) -> None:
    """The crowd's matrix and, as many as can be read beside it, those of the busiest workers."""
    labels, n_classes = model.problem_.labels, len(model.classes_)
    longest = max(n_classes, len(labels.answers))
    busiest = np.argsort(-np.diff(labels.by_worker[0]), kind="stable")[
        : 5 if longest <= 6 else 3 if longest <= 14 else 0
    ]
    panels = [None, *labels.workers[busiest]]
    n_columns = 2 if len(panels) == 4 else min(len(panels), 3)
    n_rows = -(-len(panels) // n_columns)
    width, height = matrix_size(n_classes, len(labels.answers))
    with off_screen():
        figure = new_figure((width * n_columns, height * n_rows))
        for place, worker in enumerate(panels, 1):
            plot_confusion(model, worker, figure.add_subplot(n_rows, n_columns, place))
        save_figure(figure, path)


def save_option_confusion(options: Sequence["Fitted"], path: PathLike) -> None:
    """Which options of a survey workers take for which."""
    with off_screen():
        save_figure(plot_option_confusion(options), path)
