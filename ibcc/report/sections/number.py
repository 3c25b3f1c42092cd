"""The sections of a slider or a measurement."""

from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from ibcc.kinds.number import Number
from ibcc.report.blocks import Picture, Run, Section
from ibcc.report.plots.style import BLUE, axes, set_title
from ibcc.report.sections.text import review_and_workers


def sections(result: Number, run: Run) -> list[Section | None]:
    picture = Picture.of(
        "Each item's result is the mean of its answers, without the wild ones.", _plot, result
    )
    return [Section("values", "Results", [picture]), *review_and_workers(result, run)]


def figures(result: Number) -> dict[str, Callable[[], Any]]:
    return {"values.png": partial(_plot, result)}


def _plot(result: Number) -> Axes:
    ax = axes(size=(5.0, 3.0))
    ax.hist(result.items()["result"].dropna(), bins="sturges", color=BLUE)
    ax.set(xlabel="Result", ylabel="Items")
    set_title(ax, "Items by their result", result.labels.simulated)
    return ax
