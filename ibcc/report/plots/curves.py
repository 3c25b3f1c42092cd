"""Figures of a comparison: ROC and precision-recall curves, AUC intervals, and calibration."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ibcc.data.positive import positive_code
from ibcc.errors import InputError, listing
from ibcc.metrics.ranking import Curve, roc_curve
from ibcc.metrics.scores import calibration_table
from ibcc.report.plots.style import BLUE, GREY, INK, VERMILION, axes, line_style, new_figure, plain, set_title

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison

Points = tuple[np.ndarray, np.ndarray]

_GRID = np.linspace(0, 1, 401)
_MOST_POINTS = 800
# A longer legend would cover the curves, so it goes beside them.
_MOST_INSIDE = 12
_MOST_TOGETHER = 4


def plot_roc(
    comparison: "Comparison",
    ax: Axes | None = None,
    methods: Sequence[str] | None = None,
    positive: Any = None,
) -> Axes:
    """The ROC curve of each of `methods` (by default all), with its AUC and 95% interval in the legend.

    The curves are for the class `positive`, by default the comparison's. Where it has none, they are
    means over the classes, each against the rest.
    """
    methods, code = _rows(comparison, methods), _class_code(comparison, positive)
    ax = _square(ax, len(methods))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, alpha=0.5)
    for method in methods if _classes_judged(comparison, code) else ():
        row = _figures(comparison, method, code)
        label = f"{plain(method, 22)}  {row['auc']:.3f} ({row['auc_low']:.3f}–{row['auc_high']:.3f})"
        ax.plot(
            *_points(comparison, method, code, _roc, _roc_on_grid),
            label=label,
            **_look(comparison, methods, method),
        )
    ax.set(xlabel="False positive rate (1 − specificity)", ylabel="True positive rate (sensitivity)")
    return _finish(ax, comparison, code, "ROC", "AUC (95% interval)", "lower right")


def plot_precision_recall(
    comparison: "Comparison",
    ax: Axes | None = None,
    methods: Sequence[str] | None = None,
    positive: Any = None,
) -> Axes:
    """Precision against recall, with the average precision in the legend. Arguments are as for `plot_roc`."""
    methods, code = _rows(comparison, methods), _class_code(comparison, positive)
    ax = _square(ax, len(methods))
    for method in methods if _classes_judged(comparison, code) else ():
        label = f"{plain(method, 22)}  {_figures(comparison, method, code)['average_precision']:.3f}"
        points = _points(comparison, method, code, _precision, _precision_on_grid)
        # Precision does not run straight between two cuts, and a line would flatter methods with many ties.
        ax.plot(*points, drawstyle="steps-pre", label=label, **_look(comparison, methods, method))
    ax.set(xlabel="Recall (sensitivity)", ylabel="Precision")
    return _finish(ax, comparison, code, "Precision and recall", "Average precision", "lower left")


def plot_auc_gain(comparison: "Comparison", ax: Axes | None = None) -> Axes:
    """Each method's AUC less that of voting on the same items, with the 95% interval of the difference."""
    metrics = comparison.metrics.drop(["vote", "vote+gold"], errors="ignore")
    ax = axes(ax, (5.0, 1.5 + 0.22 * max(len(metrics), 3)))
    ax.axvline(0, color=INK, linewidth=1)
    place = np.arange(len(metrics))
    for used_gold, label, colour, marker in (
        (False, "fitted without gold", BLUE, "o"),
        (True, "cross-validated", VERMILION, "s"),
    ):
        chosen = (metrics["cross_validated"] == used_gold).to_numpy()
        if chosen.any():
            rows = metrics[chosen]
            ax.hlines(place[chosen], rows["auc_vs_vote_low"], rows["auc_vs_vote_high"], color=colour)
            ax.plot(rows["auc_vs_vote"], place[chosen], marker, color=colour, markersize=5, label=label)
    ax.set_yticks(place, [plain(name, 22) for name in metrics.index])
    ax.set(ylim=(max(len(metrics), 1) - 0.4, -0.6), xlabel="Difference in AUC (above 0 beats voting)")
    ax.xaxis.set_major_locator(MaxNLocator(6))
    set_title(ax, "Gain over voting", comparison.problem.labels.simulated, pad=22)
    if len(metrics):
        ax.legend(
            frameon=False, fontsize=9, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0
        )
    return ax


def plot_calibration(
    comparison: "Comparison", ax: Axes | None = None, methods: Sequence[str] | None = None, bins: int = 10
) -> Axes:
    """How often stated probabilities came true. Areas show the number of items.

    By default it draws the first three methods that give probabilities, and intervals for the first.
    """
    if methods is None:
        methods = list(comparison.metrics["log_loss"].dropna().index[:3])
    methods, code = _rows(comparison, methods), comparison.positive_code
    ax = _square(ax, len(methods))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.9, label="perfect calibration")
    for position, (method, marker) in enumerate(zip(methods, "os^Dv" * len(methods), strict=False)):
        table = calibration_table(comparison.scores[method], comparison.truth, code, bins)
        look = _look(comparison, methods, method)
        look["linewidth"] = 1
        ax.plot(table["stated"], table["observed"], alpha=0.6, **look)
        area = 8 + 220 * table["n_items"] / len(comparison.truth)
        ax.scatter(
            table["stated"],
            table["observed"],
            area,
            look["color"],
            marker=marker,
            zorder=look["zorder"],
            clip_on=False,
        )
        ax.plot([], [], marker=marker, label=plain(method, 22), **look)
        if position == 0:
            ax.vlines(
                table["stated"], table["low"], table["high"], color=look["color"], linewidth=1, alpha=0.6
            )
    stated = "the likeliest class" if code is None else f"“{plain(comparison.positive, 32)}”"
    ax.set(xlabel=f"Stated probability of {stated}", ylabel="Share that came true")
    set_title(ax, "Calibration", comparison.problem.labels.simulated)
    ax.legend(fontsize=10, loc="best", edgecolor="none")
    return ax


def leading_rows(comparison: "Comparison") -> list[str]:
    """The rows of the main figure. Of many, they are the first method, voting and the best CFA."""
    auc = comparison.metrics["auc"]
    if len(auc) <= _MOST_TOGETHER:
        return list(auc.index)
    # Like the verdict, they are rows that learnt from gold only where voting has to.
    needs_gold = "vote+gold" in auc or auc.index[0].endswith("+gold")
    rows = auc[auc.index.str.endswith("+gold") == needs_gold]
    best = rows.filter(regex="^cfa").nlargest(1)
    return list(dict.fromkeys([rows.index[0], *rows.filter(["vote", "vote+gold"]).index, *best.index]))


def row_groups(comparison: "Comparison") -> dict[str, list[str]]:
    """All rows, by whether they learnt from gold."""
    used_gold = comparison.metrics["cross_validated"]
    groups = {"Fitted without gold": ~used_gold, "Fitted with gold, cross-validated": used_gold}
    return {heading: list(used_gold.index[own]) for heading, own in groups.items() if own.any()}


def all_roc_figure(comparison: "Comparison") -> Figure:
    """Every method's ROC curve, in a panel for each of the `row_groups`."""
    groups = row_groups(comparison)
    figure = new_figure((sum(_width(len(rows)) for rows in groups.values()), 5.0))
    for place, (heading, rows) in enumerate(groups.items(), 1):
        ax = plot_roc(comparison, figure.add_subplot(1, len(groups), place), rows)
        ax.set_title(f"{ax.get_title('left')}\n{heading}", loc="left")
    return figure


def _rows(comparison: "Comparison", methods: Sequence[str] | None) -> list[str]:
    if methods is None:
        return list(comparison.scores)
    rows = [methods] if isinstance(methods, str) else list(methods)
    if unknown := [row for row in rows if row not in comparison.scores]:
        raise InputError(f"There is no row {listing(unknown)}. Choose from {listing(comparison.scores, 30)}.")
    return rows


def _class_code(comparison: "Comparison", positive: Any) -> int | None:
    if positive is None:
        return comparison.positive_code
    return positive_code(comparison.classes, np.empty(0), positive)


def _classes_judged(comparison: "Comparison", code: int | None) -> list[int]:
    present = np.unique(comparison.truth).tolist()
    return [] if len(present) < 2 else [each for each in present if code in (None, each)]


def _figures(comparison: "Comparison", method: str, code: int | None) -> Any:
    if code == comparison.positive_code:
        return comparison.metrics.loc[method]
    return comparison.by_class.loc[(method, comparison.classes[code])]


def _points(
    comparison: "Comparison",
    method: str,
    code: int | None,
    exact: Callable[[Curve], Points],
    on_grid: Callable[[Curve], np.ndarray],
) -> Points:
    """One class's curve, thinned if long, or the mean of all classes' curves on a grid."""
    scores, truth = comparison.scores[method], comparison.truth
    curves = (roc_curve(scores[:, each], truth == each) for each in _classes_judged(comparison, code))
    if code is None:
        mean = np.mean([on_grid(curve) for curve in curves], axis=0)
        return np.r_[0, _GRID], np.r_[0 if exact is _roc else mean[0], mean]
    x, y = exact(next(curves))
    if len(x) <= _MOST_POINTS:
        return x, y
    travelled = np.r_[0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)))]
    kept = np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], _MOST_POINTS)))
    return x[kept], y[kept]


def _roc(curve: Curve) -> Points:
    return curve.false_positive_rate, curve.sensitivity


def _roc_on_grid(curve: Curve) -> np.ndarray:
    return np.interp(_GRID, *_roc(curve))


def _precision(curve: Curve) -> Points:
    return curve.sensitivity, np.r_[curve.precision[1], curve.precision[1:]]


def _precision_on_grid(curve: Curve) -> np.ndarray:
    recall, precision = _precision(curve)
    return precision[np.searchsorted(recall, _GRID)]


def _look(comparison: "Comparison", drawn: Sequence[str], method: str) -> dict[str, Any]:
    """A method looks the same in every figure. Its two rows differ only where both are drawn."""
    names = list(
        dict.fromkeys(row.removesuffix("+gold") for row in [*leading_rows(comparison), *comparison.scores])
    )
    name = method.removesuffix("+gold")
    position = names.index(name)
    look = line_style(position) | {
        "linewidth": 2.2 if position == 0 else 1.3,
        "zorder": 4 - position / len(names),
    }
    if name != method and name in drawn:
        look |= {"linewidth": 1.2, "linestyle": (0, (3, 1, 1, 1, 1, 1)), "zorder": 4.1}
        if len(names) <= 3:
            look["color"] = INK
    return look


def _width(n_lines: int) -> float:
    return 5.0 if n_lines <= _MOST_INSIDE else 8.6


def _square(ax: Axes | None, n_lines: int) -> Axes:
    ax = axes(ax, (_width(n_lines), 4.6))
    ax.set(xlim=(-0.015, 1.015), ylim=(-0.015, 1.015))
    return ax


def _finish(
    ax: Axes, comparison: "Comparison", code: int | None, title: str, legend: str, corner: str
) -> Axes:
    n_classes = len(_classes_judged(comparison, code))
    scope = f"mean of {n_classes} classes" if code is None else f"“{plain(comparison.classes[code], 32)}”"
    set_title(ax, f"{title}: {scope}", comparison.problem.labels.simulated)
    n_lines = len(ax.get_legend_handles_labels()[1])
    if not n_lines:
        ax.text(0.5, 0.7, "A curve needs gold both in and outside the class.", ha="center", color=GREY)
        return ax
    place: dict[str, Any] = (
        {"loc": corner} if n_lines <= _MOST_INSIDE else {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    )
    ax.legend(
        title=legend,
        fontsize=10 if n_lines <= _MOST_TOGETHER else 9,
        title_fontsize=9,
        alignment="left",
        edgecolor="none",
        handlelength=3,
        **place,
    )
    return ax
