"""The median of contours by dynamic programming (Wattuya and Jiang), and of drawn polygons as closed contours."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ibcc.errors import InputError
from ibcc.kernels.compile import kernel
from ibcc.median.distances import TOLERANCE, Median, finite_array, stack, weights_for

MAX_CELLS = 20_000_000
N_ANGLES = 360
N_RADII = 400
# A hand doubles back a little. A polygon passes if no more than this share of it is hidden from the centre.
HIDDEN_SHARE = 0.05
_ANGLES = 2 * np.pi * np.arange(N_ANGLES) / N_ANGLES
_RAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def contour_median(
    contours: Any, weights: Any = None, *, closed: bool = False, max_step: int | None = None
) -> Median:
    """The contiguous contour with the least weighted sum of absolute differences from `contours` (n, rows).

    A contour gives a column for each row of an image; a closed one gives a radius for each angle. The result
    has whole columns that change by at most `max_step` from row to row, and from last to first if `closed`.
    By default it may be as steep as the steepest contour, and identical contours give that contour.
    Among ties it keeps nearest to the mean. `agreement` is the share of the weight within one column, by row.
    """
    weights = weights_for(contours, weights)
    contours = stack(contours, "contours", 1)
    if max_step is None:
        if (contours == contours[0]).all() and (contours % 1).any():
            return Median(contours[0], np.zeros(len(contours)), weights, True, np.ones(contours.shape[1]))
        steps = np.diff(contours, append=contours[:, :1] if closed else contours[:, -1:])
        max_step = int(np.ceil(np.abs(steps).max()))
    if not isinstance(max_step, int | np.integer) or max_step < 0:
        raise InputError(f"max_step is {max_step!r}. Give a whole number of columns, 0 or more.")
    low, high = np.floor(contours.min()), np.ceil(contours.max())
    if contours.shape[1] * (high - low + 1) > MAX_CELLS:
        raise InputError(
            f"The contours span {contours.shape[1]:,} rows and {high - low + 1:,.0f} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Scale them down, or look for a stray value."
        )
    shares = weights / weights.sum()
    cost = _costs(contours - low, shares, int(high - low) + 1)
    path = (_closed_path if closed else _open_path)(cost, int(max_step)) + int(low)
    offsets = np.abs(contours - path)
    return Median(path, offsets.sum(axis=1), weights, True, shares @ (offsets <= 1))


@kernel
def _costs(contours: np.ndarray, shares: np.ndarray, n_columns: int) -> np.ndarray:
    cost = np.zeros((contours.shape[1], n_columns))
    for row in range(len(cost)):
        mean = 0.0
        for one in range(len(shares)):
            mean += shares[one] * contours[one, row]
            for column in range(n_columns):
                cost[row, column] += shares[one] * abs(column - contours[one, row])
        for column in range(n_columns):
            cost[row, column] += TOLERANCE * abs(column - mean)
    return cost


@kernel
def _cost_to_end(cost: np.ndarray, max_step: int) -> np.ndarray:
    """The least cost of a path from each cell to the last row."""
    rest = cost.copy()
    for row in range(len(cost) - 2, -1, -1):
        # Each row of `rest` is convex, so its least value in a window is the one nearest its overall least.
        lowest = 0
        for column in range(cost.shape[1]):
            lowest = column if rest[row + 1, column] < rest[row + 1, lowest] else lowest
        for column in range(cost.shape[1]):
            rest[row, column] += rest[row + 1, min(max(lowest, column - max_step), column + max_step)]
    return rest


@kernel
def _follow(rest: np.ndarray, start: int, max_step: int) -> np.ndarray:
    path = np.full(len(rest), start)
    for row in range(1, len(rest)):
        path[row] = min(max(rest[row].argmin(), path[row - 1] - max_step), path[row - 1] + max_step)
    return path


def _open_path(cost: np.ndarray, max_step: int) -> np.ndarray:
    rest = _cost_to_end(cost, max_step)
    return _follow(rest, rest[0].argmin(), max_step)


def _closed_path(cost: np.ndarray, max_step: int) -> np.ndarray:
    path = _open_path(cost, max_step)
    if abs(path[0] - path[-1]) <= max_step:
        return path

    def from_start(start: int) -> np.ndarray:
        pinned = cost.copy()
        pinned[-1, np.abs(np.arange(cost.shape[1]) - start) > max_step] = np.inf
        return _cost_to_end(pinned, max_step)

    # The best cost is convex in the starting radius too, so bisection finds its least.
    low, high = 0, cost.shape[1] - 1
    while low < high:
        middle = (low + high) // 2
        rising = from_start(middle)[0, middle] <= from_start(middle + 1)[0, middle + 1]
        low, high = (low, middle) if rising else (middle + 1, high)
    return _follow(from_start(low), low, max_step)


class NotStarShaped(InputError):
    """Polygons that a radius for each angle cannot describe."""

    def __init__(self, which: str) -> None:
        super().__init__(
            f"{which} cannot be described by one radius for each angle about a common centre. Outlines must "
            "overlap and be star-shaped; for shapes such as a C or a spiral, combine masks as segmentations."
        )


@dataclass(frozen=True)
class Polar:
    """Polygons as radii (polygons, angles) about a centre, and which of them that describes."""

    centre: np.ndarray
    radii: np.ndarray
    fits: np.ndarray


def outline_median(polygons: Sequence[Any], weights: Any = None) -> Median:
    """The median of polygons, each a list of (x, y) corners in either direction, as (360, 2) points.

    The distance is the mean difference in radius, in the polygons' units. `agreement` is the share of the
    weight within 5% of the mean radius, by point. Raises `InputError` unless all are star-shaped about one centre.
    """
    weights = weights_for(polygons, weights)
    polar = to_polar([as_polygon(one) for one in polygons])
    if not polar.fits.all():
        raise NotStarShaped(f"Polygon {polar.fits.argmin() + 1} of {len(weights)}")
    return polar_median(polar, weights)


def polar_median(polar: Polar, weights: np.ndarray) -> Median:
    """The median of the polygons that fit. The others are as far from it as its mean radius."""
    radii, fitting = polar.radii[polar.fits], weights[polar.fits]
    # The grid follows the typical polygon, so that one huge one does not coarsen it.
    step = np.median(radii.max(axis=1)) / N_RADII
    steps = np.minimum(radii / step, 20 * N_RADII)
    radius = step * contour_median(steps, fitting, closed=True).value
    offsets = np.where(polar.fits[:, None], np.abs(polar.radii - radius), radius.mean())
    agreement = weights @ (offsets <= 0.05 * radius.mean()) / weights.sum()
    return Median(polar.centre + radius[:, None] * _RAYS, offsets.mean(axis=1), weights, True, agreement)


def as_polygon(corners: Any) -> np.ndarray:
    """(corners, 2), from pairs or from Zooniverse's {"x": ..., "y": ...} points."""
    if isinstance(corners, dict):
        corners = corners.get("points", ())
    if isinstance(corners, list):
        corners = [(one.get("x"), one.get("y")) if isinstance(one, dict) else one for one in corners]
    polygon = finite_array(corners, "corners")
    if polygon.ndim != 2 or polygon.shape[1] != 2:
        raise InputError(f"A polygon is a list of (x, y) corners, but one has shape {polygon.shape}.")
    return polygon


def to_polar(polygons: list[np.ndarray]) -> Polar:
    """The polygons about the first centre tried that suits the most of them."""
    tried = []
    for centre in _centres(polygons):
        crossings = np.array([_crossings(polygon - centre, _RAYS) for polygon in polygons])
        near, far, count = crossings.transpose(1, 0, 2)
        inside = (count % 2).mean(axis=1) > 0.5
        fits = inside & ((near**2).sum(axis=1) >= (1 - HIDDEN_SHARE) * (far**2).sum(axis=1))
        tried.append(Polar(centre, far, fits))
        if fits.all():
            break
    return max(tried, key=lambda polar: polar.fits.sum())


def _centres(polygons: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The middle of the centroids; the point deepest inside all edges; then a grid."""
    corners = [polygon - polygon[0] for polygon in polygons]
    edges = [np.roll(polygon, -1, axis=0) - polygon for polygon in polygons]
    slices = [at[:, 0] * edge[:, 1] - at[:, 1] * edge[:, 0] for at, edge in zip(corners, edges, strict=True)]
    centroids = [
        polygon[0] + (area @ (2 * at + edge) / (3 * area.sum()) if area.sum() else 0)
        for polygon, at, edge, area in zip(polygons, corners, edges, slices, strict=True)
    ]
    yield np.median(centroids, axis=0)

    from scipy.optimize import linprog

    turned = np.concatenate([edge * np.sign(area.sum()) for edge, area in zip(edges, slices, strict=True)])
    outward, length = turned[:, ::-1] * [1, -1], np.hypot(*turned.T)
    limits = (outward * np.concatenate(polygons)).sum(axis=1)
    deepest = linprog([0, 0, -1], np.column_stack([outward, length]), limits, bounds=(None, None))
    if deepest.success:
        yield deepest.x[:2]
    low = np.median([polygon.min(axis=0) for polygon in polygons], axis=0)
    high = np.median([polygon.max(axis=0) for polygon in polygons], axis=0)
    for place in itertools.product(np.linspace(0.125, 0.875, 7), repeat=2):
        yield low + (high - low) * place


@kernel
def _crossings(polygon: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """(3, rays): the nearest and farthest distance at which each ray meets the polygon, and how often it does."""
    found = np.zeros((3, len(rays)))
    for ray in range(len(rays)):
        x, y = rays[ray, 0], rays[ray, 1]
        for corner in range(len(polygon)):
            x0, y0 = polygon[corner - 1, 0], polygon[corner - 1, 1]
            x1, y1 = polygon[corner, 0], polygon[corner, 1]
            side0, side1 = x * y0 - y * x0, x * y1 - y * x1
            if (side0 > 0) != (side1 > 0):
                reach = (side1 * (x * x0 + y * y0) - side0 * (x * x1 + y * y1)) / (side1 - side0)
                if reach > 0:
                    found[0, ray] = min(found[0, ray], reach) if found[2, ray] else reach
                    found[1, ray] = max(found[1, ray], reach)
                    found[2, ray] += 1
    return found
