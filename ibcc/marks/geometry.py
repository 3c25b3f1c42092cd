"""Shapes as numbers to group by, as outlines to draw and match, and as the consensus of a group.

Marks come as a frame with the fields of `readers.marks.Mark`, less those that no mark has.
"""

import itertools
from typing import Any

import numpy as np
import polars as pl
import shapely
from scipy.spatial import KDTree

from ibcc.median.distances import set_median
from ibcc.median.shapes.contours import polar_median, to_polar
from ibcc.readers.marks import SHAPES

FAMILIES = {
    "point": ("point",),
    "area": ("circle", "ellipse", "rectangle", "polygon"),
    "line": ("line", "path"),
    "column": ("column",),
}
"""Marks of one family can be of one object, as when one worker draws a circle and another an ellipse."""

_RING = np.exp(2j * np.pi * np.arange(48) / 48)
_SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
# A median outline keeps the corners that move it by more than this share of its size.
_DETAIL = 0.002
_MOST_OUTLINES_COMPARED = 15
_MOST_CORNERS_COMPARED = 100


def _by_shape(marks: pl.DataFrame) -> list[tuple[str, np.ndarray, pl.DataFrame]]:
    """Each shape that occurs, with the positions and the rows of its marks."""
    names = marks["shape"].unique().sort().to_list()
    masks = [marks["shape"] == name for name in names]
    return [
        (name, mask.arg_true().to_numpy(), marks.filter(mask))
        for name, mask in zip(names, masks, strict=True)
    ]


def _pair(marks: pl.DataFrame, across: str, down: str) -> np.ndarray:
    return marks[across].to_numpy() + 1j * marks[down].to_numpy()


def _turn(marks: pl.DataFrame) -> np.ndarray:
    degrees = marks["angle"].fill_null(0).to_numpy() if "angle" in marks.columns else np.zeros(len(marks))
    return np.radians(degrees)


def _centre_and_half(shape: str, marks: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The centre, and the half-sizes before any turning, each as x + iy."""
    if shape == "point":
        return _pair(marks, "x", "y"), np.zeros(len(marks), complex)
    if shape == "rectangle":
        half = _pair(marks, "width", "height") / 2
        return _pair(marks, "x", "y") + half, half
    return _pair(marks, "x", "y"), _pair(marks, *(("r", "r") if shape == "circle" else ("rx", "ry")))


def corners_of(marks: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """All the outlines' corners as (corners, 2), and where each outline starts, and the last ends, among them."""
    lengths = marks["points"].list.len().to_numpy().astype(np.int64) // 2
    return marks["points"].explode().to_numpy().reshape(-1, 2), np.r_[0, np.cumsum(lengths)]


def places(marks: pl.DataFrame) -> np.ndarray:
    """(marks, 4): the centre and the half-sizes of the upright box about each mark.

    A line has its direction in place of the half-sizes, at twice its angle, so that its ends can be swapped.
    """
    found = np.empty((len(marks), 2), complex)
    for shape, rows, own in _by_shape(marks):
        if shape == "column":
            half = own["width"].to_numpy() / 2 + 0j
            centre = own["x"].to_numpy() + half
        elif shape == "line":
            first, last = _pair(own, "x1", "y1"), _pair(own, "x2", "y2")
            centre, half = (first + last) / 2, _direction(last - first)
        elif shape in ("polygon", "path"):
            corners, start = corners_of(own)
            low, high = (end.reduceat(corners, start[:-1]) @ [1, 1j] for end in (np.minimum, np.maximum))
            centre, half = (low + high) / 2, (high - low) / 2
            if shape == "path":
                half = _direction((corners[start[1:] - 1] - corners[start[:-1]]) @ [1, 1j])
        else:
            centre, half = _centre_and_half(shape, own)
            if (turn := _turn(own)).any():
                cos, sin = np.abs(np.cos(turn)), np.abs(np.sin(turn))
                span: Any = np.add if shape == "rectangle" else np.hypot
                half = span(half.real * cos, half.imag * sin) + 1j * span(half.real * sin, half.imag * cos)
        found[rows, 0], found[rows, 1] = centre, half
    return found.view(np.float64)


def _direction(step: np.ndarray) -> np.ndarray:
    return np.abs(step) / 2 * np.exp(2j * np.angle(step))


def outlines(marks: pl.DataFrame) -> np.ndarray:
    """Each mark as a shapely geometry. A column, which has no height, is one unit high."""
    found = np.empty(len(marks), object)
    for shape, rows, own in _by_shape(marks):
        if shape == "point":
            found[rows] = shapely.points(own.select("x", "y").to_numpy())
        elif shape == "column":
            found[rows] = shapely.box(own["x"], 0, own["x"] + own["width"], 1)
        elif shape == "line":
            found[rows] = shapely.linestrings(own.select(SHAPES["line"]).to_numpy().reshape(-1, 2, 2))
        elif shape in ("polygon", "path"):
            corners, start = corners_of(own)
            owner = np.repeat(np.arange(len(own)), np.diff(start))
            # A click or a stroke of a polygon tool has too few corners for a ring, so they are repeated.
            copies = np.where(np.diff(start) < 4, 4, 1)[owner]
            build = shapely.linestrings if shape == "path" else shapely.linearrings
            drawn = build(np.repeat(corners, copies, axis=0), indices=np.repeat(owner, copies))
            found[rows] = drawn if shape == "path" else shapely.polygons(drawn)
        else:
            centre, half = _centre_and_half(shape, own)
            unit = _SQUARE if shape == "rectangle" else _RING
            upright = np.outer(half.real, unit.real) + 1j * np.outer(half.imag, unit.imag)
            ring = centre[:, None] + upright * np.exp(1j * _turn(own))[:, None]
            found[rows] = shapely.polygons(np.stack([ring.real, ring.imag], axis=-1))
    return found


def overlaps(shapes: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, for pairs of positions among valid geometries. It is 0 where neither has any area."""
    bounds, area = shapely.bounds(shapes), shapely.area(shapes)
    low, high = bounds[:, :2], bounds[:, 2:]
    sides = np.minimum(high[first], high[second]) - np.maximum(low[first], low[second])
    shared = sides.clip(0).prod(axis=1)
    # That is exact for upright boxes, and many times quicker than intersecting them.
    is_box = area >= (high - low).prod(axis=1) * (1 - 1e-9)
    others = (shared > 0) & ~(is_box[first] & is_box[second])
    shared[others] = shapely.area(shapely.intersection(shapes[first[others]], shapes[second[others]]))
    union = area[first] + area[second] - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def pairs_in_reach(
    marks: pl.DataFrame, place: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of rows, the earlier first, on one `item` and `frame` whose centres are within the reach of either."""
    scene = marks.select(pl.struct("item", "frame").rank("dense")).to_series().to_numpy()
    # Scenes lie out of each other's reach along a third axis, so that one tree serves them all.
    centres = np.c_[place[:, :2], scene * (2 * reach.max(initial=0) + 1)]
    near = KDTree(centres).query_ball_point(centres, reach)
    own = np.repeat(np.arange(len(near)), [len(others) for others in near])
    other = np.fromiter(itertools.chain.from_iterable(near), np.int64, len(own))
    pairs = np.unique((np.minimum(own, other) * len(near) + np.maximum(own, other))[own != other])
    return np.divmod(pairs, len(near))


def consensus_shapes(marks: pl.DataFrame, candidate: np.ndarray, weight: np.ndarray) -> pl.DataFrame:
    """A shape for each candidate, in order: the weighted middle of its marks of the shape that weighs most."""
    shapes, n_candidates = _by_shape(marks), candidate.max() + 1
    totals = [np.bincount(candidate[rows], weight[rows], n_candidates) for _, rows, _ in shapes]
    winner = np.argmax(totals, axis=0)
    parts = []
    for number, (shape, rows, own) in enumerate(shapes):
        is_used = winner[candidate[rows]] == number
        if is_used.any():
            group = (np.cumsum(winner == number) - 1)[candidate[rows[is_used]]]
            geometry = _middle(shape, own.filter(is_used), group, weight[rows[is_used]])
            parts.append(
                pl.DataFrame(geometry).with_columns(shape=pl.lit(shape), at=np.flatnonzero(winner == number))
            )
    return with_box(pl.concat(parts, how="diagonal").sort("at").drop("at"))


def with_box(marks: pl.DataFrame) -> pl.DataFrame:
    """Outlines with the upright box about them as their `x`, `y`, `width` and `height`."""
    if "points" not in marks.columns:
        return marks
    across, down = (pl.col("points").list.gather_every(2, axis).list for axis in range(2))
    box = {
        "x": across.min(),
        "y": down.min(),
        "width": across.max() - across.min(),
        "height": down.max() - down.min(),
    }
    return marks.with_columns(
        pl.coalesce(side, name if name in marks.columns else None).alias(name) for name, side in box.items()
    )


def _middle(shape: str, marks: pl.DataFrame, group: np.ndarray, weight: np.ndarray) -> dict[str, Any]:
    if shape in ("polygon", "path"):
        return _median_outlines(shape, marks, group, weight)
    total = np.bincount(group, weight)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, weight * values) / total

    if shape == "line":
        first, last = _pair(marks, "x1", "y1"), _pair(marks, "x2", "y2")
        doubled = _direction(last - first)
        heading = np.angle(mean(doubled.real) + 1j * mean(doubled.imag)) / 2
        is_backwards = np.cos(np.angle(last - first) - heading[group]) < 0
        first, last = np.where(is_backwards, [last, first], [first, last])
        ends = (first.real, first.imag, last.real, last.imag)
        return dict(zip(SHAPES[shape], map(mean, ends), strict=True))
    if not (turn := _turn(marks)).any() or "angle" not in SHAPES[shape]:
        return {name: mean(marks[name].to_numpy()) for name in SHAPES[shape] if name != "angle"}
    # A quarter turn with the sides swapped is the same shape, so angles are averaged four times over.
    centre, half = _centre_and_half(shape, marks)
    angle = np.arctan2(mean(np.sin(4 * turn)), mean(np.cos(4 * turn))) / 4
    is_swapped = np.cos(2 * (turn - angle[group])) < 0
    across, down = map(mean, np.where(is_swapped, [half.imag, half.real], [half.real, half.imag]))
    x, y = mean(centre.real), mean(centre.imag)
    sides = (x, y, across, down) if shape == "ellipse" else (x - across, y - down, 2 * across, 2 * down)
    return dict(zip(SHAPES[shape], (*sides, np.degrees(angle)), strict=True))


def _median_outlines(
    shape: str, marks: pl.DataFrame, group: np.ndarray, weight: np.ndarray
) -> dict[str, Any]:
    corners, start = corners_of(marks)
    drawn = np.split(corners, start[1:-1])
    heaviest_first = np.lexsort((-weight, group))
    medians = [
        _median_outline([drawn[row] for row in rows], weight[rows], is_closed=shape == "polygon")
        for rows in np.split(heaviest_first, np.cumsum(np.bincount(group))[:-1])
    ]
    return {"points": pl.Series([median.ravel().tolist() for median in medians], dtype=pl.List(pl.Float64))}


def _median_outline(drawn: list[np.ndarray], weight: np.ndarray, is_closed: bool) -> np.ndarray:
    """The median of outlines, given heaviest first. Unless most are star-shaped, it is the most central of them."""
    if len(drawn) < 3:
        return drawn[0]
    if is_closed and (polar := to_polar(drawn)).fits @ weight > weight.sum() / 2:
        median = polar_median(polar, weight).value
        ring = shapely.simplify(shapely.linearrings(median), _DETAIL * np.ptp(median, axis=0).max())
        return shapely.get_coordinates(ring)[:-1]
    drawn = drawn[:_MOST_OUTLINES_COMPARED]
    lines = [
        shapely.linestrings(np.r_[one[:: 1 + len(one) // _MOST_CORNERS_COMPARED], one[-1:]]) for one in drawn
    ]
    central = set_median(lines, shapely.hausdorff_distance, weight[: len(drawn)])
    return drawn[int(np.argmin(central.distances))]
