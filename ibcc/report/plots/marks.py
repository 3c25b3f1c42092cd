"""Drawn marks with their consensus, and precision against recall."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import PercentFormatter

from ibcc.data.ids import match
from ibcc.errors import InputError, listing
from ibcc.files import PathLike
from ibcc.marks.geometry import outlines, places
from ibcc.marks.pictures import open_picture
from ibcc.report.plots.style import GREEN, ON_DARK, ORANGE, SKY, VERMILION, axes, line_style, plain

if TYPE_CHECKING:
    from ibcc.marks.comparison import MarksComparison
    from ibcc.marks.estimator import Marks

# A candidate that is less likely than this is shown only by its marks.
_DOUBTFUL = 0.1
_LARGEST_PICTURE = 1200
# More marks than this are drawn as a bitmap, to keep a page small.
_MOST_VECTORS = 300


def plot_marks(
    model: "Marks", item: Any, frame: int = 0, picture: PathLike | None = None, ax: Axes | None = None
) -> Axes:
    """One image's marks, the objects that were found, the doubtful candidates, and any marks of an expert."""
    drawings, (position,) = model.drawings_, match([item], model.drawings_.items)
    if position < 0:
        raise InputError(f"There is no item {listing([item])}. The items are {listing(drawings.items)}.")
    ax = axes(ax, (5.0, 4.4), grid=False)
    marks = drawings.marks.filter(drawings.item[drawings.marks["look"].to_numpy()] == position, frame=frame)
    candidates, chance = model.candidates_.table.filter(item=position, frame=frame), pl.col("probability")
    layers: dict[str, tuple[pl.DataFrame, str, Any, float]] = {
        "marks": (marks, SKY, "solid", 0.7),
        "found": (candidates.filter(chance >= 0.5, pl.col("n_marked") > 0), VERMILION, "solid", 1.5),
        "doubtful": (candidates.filter(chance.is_between(_DOUBTFUL, 0.5, "left")), ORANGE, "dashed", 1.2),
        "expert": (model.expert_.marks.filter(item=position, frame=frame), GREEN, "dotted", 1.5),
    }
    keys = []
    for name, (shapes, colour, dashes, width) in layers.items():
        if len(shapes):
            style = {"color": colour, "linestyle": dashes, "linewidth": width}
            _draw(ax, shapes, name, style, on_picture=picture is not None)
            keys.append(Line2D([], [], color=colour, linestyle=dashes, label=f"{name} ({len(shapes):,})"))
    if picture is None:
        # The view takes in where other images have marks, so that a lone object keeps its size and place.
        usual = places(drawings.marks.gather_every(1 + len(drawings.marks) // 1000))[:, :2]
        ax.update_datalim(np.quantile(usual, [0.1, 0.9], axis=0) if len(usual) else [(0, 0), (1, 1)])
        ax.autoscale()
        ax.margins(0.08)
        ax.set_aspect("equal", "datalim")
        ax.yaxis.set_inverted(True)
    else:
        _show_picture(ax, picture, drawings.are_fractions)
    image = f"{plain(item, 32)}, frame {frame}" if frame else plain(item, 32)
    ax.set_title(f"{image}: seen by {drawings.n_saw[position]:,}")
    if keys:
        ax.legend(
            handles=keys,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.07),
            ncols=4,
            frameon=False,
            fontsize=9,
            handlelength=1.3,
            columnspacing=1,
        )
    return ax


def _draw(ax: Axes, marks: pl.DataFrame, layer: str, style: dict[str, Any], on_picture: bool) -> None:
    is_raw = layer == "marks"
    common: dict[str, Any] = {"alpha": 0.7 if is_raw else 1, "rasterized": len(marks) > _MOST_VECTORS}
    if on_picture and not is_raw:
        common["path_effects"] = [withStroke(linewidth=style["linewidth"] + 1, foreground=ON_DARK)]
    shapes, shape = outlines(marks), marks["shape"].to_numpy()
    x, y = shapely.get_coordinates(shapes[shape == "point"]).T
    if is_raw:
        ax.scatter(x, y, s=7, color=style["color"], linewidths=0, **common)
    else:
        size = (110 if layer == "expert" else 50) * min(1.0, 10 / np.sqrt(len(marks)))
        ax.scatter(x, y, s=size, facecolors="none", **style, **common)
    lines = [shapely.get_coordinates(one) for one in shapes[(shape != "point") & (shape != "column")]]
    ax.add_collection(LineCollection(lines, **style, **common))
    edges = shapely.bounds(shapes[shape == "column"])[:, ::2].ravel()
    ax.vlines(edges, 0, 1, transform=ax.get_xaxis_transform(), **style, **common)


def _show_picture(ax: Axes, path: PathLike, in_fractions: bool) -> None:
    picture = open_picture(path)
    width, height = (1, 1) if in_fractions else picture.size
    aspect = picture.height / picture.width if in_fractions else 1
    # Microscopes and telescopes write more than 8 bits, which RGB would clip to white.
    picture = picture.convert("F" if picture.mode[0] in "IF" else "RGB")
    picture.thumbnail((_LARGEST_PICTURE, _LARGEST_PICTURE))
    ax.imshow(np.asarray(picture), cmap="gray", extent=(0, width, height, 0), aspect=aspect)
    ax.set(xlim=(0, width), ylim=(height, 0))


def plot_precision_recall(comparison: "MarksComparison", ax: Axes | None = None) -> Axes:
    """Each method's curve, with a dot at its usual threshold."""
    if "f1" not in comparison.metrics:
        raise InputError("Precision and recall need the expert's marks, and there are only counts.")
    ax = axes(ax)
    for position, (method, scores) in enumerate(comparison.metrics.iterrows()):
        curve, style = comparison.curves[comparison.curves["method"] == method], line_style(position)
        ax.plot(curve["recall"], curve["precision"], label=f"{method}: F1 {scores['f1']:.1%}", **style)
        ax.plot(scores["recall"], scores["precision"], "o", color=style["color"], clip_on=False)
    ax.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower left", frameon=False, fontsize=9)
    return ax
