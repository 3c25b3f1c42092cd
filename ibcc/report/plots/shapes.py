"""Figures of contours, outlines and segmentations with their consensus."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from ibcc.errors import InputError, require
from ibcc.median.distances import Median
from ibcc.median.kinds import check_drawn
from ibcc.median.shapes.contours import as_polygon
from ibcc.report.plots import style

if TYPE_CHECKING:
    from ibcc.median.consensus import Consensus

_MOST_PANELS = 6


def plot_contours(contours: Any, median: Median, ax: Axes | None = None, *, closed: bool = False) -> Axes:
    """Contours (n, rows) and their median, as in the image: rows run down, or round the centre if `closed`."""
    lines = np.vstack([np.asarray(list(contours), np.float64), median.value])
    if closed:
        angles = np.linspace(0, 2 * np.pi, lines.shape[1], endpoint=False)
        points = lines[..., None] * np.column_stack([np.cos(angles), np.sin(angles)])
        return _draw(_closed(points), ax, "x", "y", to_scale=True)
    return _draw(
        [np.column_stack([line, np.arange(len(line))]) for line in lines], ax, "Column", "Row", to_scale=False
    )


def plot_outlines(polygons: Sequence[Any], median: Median, ax: Axes | None = None) -> Axes:
    """Drawn polygons and their median, with y running down as in an image."""
    return _draw(_closed([*map(as_polygon, polygons), median.value]), ax, "x", "y", to_scale=True)


def _closed(rings: Any) -> list[np.ndarray]:
    return [np.vstack([ring, ring[:1]]) for ring in rings]


def _draw(lines: list[np.ndarray], ax: Axes | None, x: str, y: str, to_scale: bool) -> Axes:
    """The last line is the consensus."""
    ax = style.axes(ax)
    for line in lines[:-1]:
        (answer,) = ax.plot(*line.T, color=style.GREY, linewidth=0.8, alpha=0.6)
    (consensus,) = ax.plot(*lines[-1].T, color=style.VERMILION, linewidth=2.2)
    names = [f"Answers ({len(lines) - 1})", "Consensus"]
    ax.legend(
        [answer, consensus],
        names,
        frameon=False,
        fontsize=9,
        ncols=2,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.14),
    )
    ax.set(xlabel=x, ylabel=y, aspect="equal" if to_scale else "auto")
    ax.yaxis.set_inverted(True)
    return ax


def plot_segmentations(
    segmentations: Sequence[Any], median: Median, names: Sequence[Any] | None = None
) -> np.ndarray:
    """The first six inputs above; the consensus and each pixel's agreement below. Returns the axes."""
    shown = list(segmentations)[:_MOST_PANELS]
    names = list(names) if names is not None else [f"Answer {number + 1}" for number in range(len(shown))]
    tall = float(np.clip(median.value.shape[0] / median.value.shape[1], 0.4, 1.5))
    heights = (7 * tall / max(len(shown), 3) + 0.4, 3 * tall + 0.4)
    figure: Any = style.new_figure((7.4, sum(heights) + 0.2))
    above, below = figure.subfigures(2, height_ratios=heights)
    panels = np.r_[above.subplots(1, len(shown), squeeze=False)[0], below.subplots(1, 2)]
    for panel, regions, name in zip(panels, shown, names, strict=False):
        _draw_regions(panel, regions, median.value)
        panel.set_title(style.plain(name, 16), fontsize=9)
    _draw_regions(panels[-2], median.value, median.value)
    panels[-2].set_title(f"Consensus of {len(segmentations)}", fontsize=11)
    image = panels[-1].imshow(median.agreement, cmap=style.SHADES.reversed(), vmin=0, vmax=1)
    panels[-1].set_title("Agreement", fontsize=11)
    below.colorbar(image, ax=panels[-1], shrink=0.8, label="Share of the weight")
    for panel in panels:
        panel.set(xticks=[], yticks=[])
    return panels


def _draw_regions(ax: Axes, regions: Any, consensus: np.ndarray) -> None:
    """Outline the regions, each in the colour of the consensus region that holds most of it."""
    ours, theirs = (pd.factorize(np.asarray(one).ravel())[0] for one in (regions, consensus))
    pairs = pd.DataFrame({"ours": ours, "theirs": theirs}).value_counts().reset_index()
    main = pairs.drop_duplicates("ours").sort_values("ours")["theirs"].to_numpy()
    tints = 1 - np.vstack([(1 - to_rgba_array(style.PALETTE[:6])) * depth for depth in (0.6, 0.25)])
    picture = tints[main[ours] % len(tints)].reshape(*consensus.shape, 4)
    borders = require("skimage.segmentation", "median").find_boundaries(ours.reshape(consensus.shape))
    picture[borders, :3] *= 0.35
    ax.imshow(picture)


def plot_item(model: "Consensus", item: Any, ax: Axes | None = None) -> Any:
    """One item of a fitted `Consensus`. Segmentations take a figure of their own."""
    check_drawn(model.kind)
    answers = model.answers_to(item)
    if item not in model.medians_:
        raise InputError(f"Item {item!r} has no consensus to draw.")
    given, median = answers.to_list(), model.medians_[item]
    if model.kind == "segmentation":
        panels = plot_segmentations(given, median, list(answers.index))
        panels[0].figure.figure.suptitle(style.plain(item, 60))
        return panels
    ax = (
        plot_outlines(given, median, ax)
        if model.kind == "outline"
        else plot_contours(given, median, ax, closed=bool(model.closed))
    )
    ax.set_title(style.plain(item, 60))
    return ax
