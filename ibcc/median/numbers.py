"""Medians of numbers and points, for one item and across a data set."""

from typing import Any, Literal

import numpy as np

from ibcc.errors import InputError, listing
from ibcc.kernels.compile import inlined, kernel
from ibcc.median.distances import TOLERANCE, Median, finite_array, stack, weights_for
from ibcc.median.reliability import PRIOR_ANSWERS, Rows, Solver

Average = Literal["mean", "median", "geometric", "harmonic"]
# Each mean is the plain mean on its own scale: the way there, and the way back.
SCALES: dict[str, tuple[np.ufunc, np.ufunc]] = {
    "mean": (np.positive, np.positive),
    "median": (np.positive, np.positive),
    "geometric": (np.log, np.exp),
    "harmonic": (np.reciprocal, np.reciprocal),
}
_ROBUST = ("robust", "majority")
_POINTS_PER_CALL = 50_000
# An answer fades out between this many typical deviations from its item's median, and twice as many.
OUTLIER = 4.0
# A worker is discounted whose answers move by less than this when the others' move by 1.
FULL_RESPONSE = 0.8


def number_median(values: Any, weights: Any = None, *, average: Average = "median") -> Median:
    """The number with the least weighted sum of distances to `values`.

    The distance is the absolute difference for "median" (the midpoint, where a range ties), and the squared
    difference of the values, their logarithms or their reciprocals for "mean", "geometric" and "harmonic".
    """
    weights = weights_for(values, weights)
    scaled = _to_scale(stack([values], "values", 1)[0], average)
    item = np.zeros(len(scaled), np.intp)
    centre = (_grouped_median if average == "median" else _grouped_mean)(scaled, weights, item)[0]
    distances = np.abs(scaled - centre) ** (1 if average == "median" else 2)
    return Median(float(SCALES[average][1](centre)), distances, weights, exact=True)


def geometric_median(points: Any, weights: Any = None) -> Median:
    """The point with the least weighted sum of Euclidean distances to `points` (n, dimensions)."""
    weights = weights_for(points, weights)
    points = stack(points, "points", 1)
    centre = _grouped_geometric_median(points, weights, np.array([0, len(points)]))[0]
    return Median(centre, np.linalg.norm(points - centre, axis=1), weights, exact=True)


def _to_scale(values: np.ndarray, average: str) -> np.ndarray:
    """The values on the scale where this average is taken."""
    if average not in SCALES:
        raise InputError(f"average is {average!r}. Choose from {listing(SCALES)}.")
    if average in ("geometric", "harmonic") and values.min() <= 0:
        raise InputError(
            f"The {average} mean needs numbers above zero, but {values.min():g} is among them. "
            "Use the mean or the median."
        )
    return SCALES[average][0](finite_array(values, "values"))


def _grouped_mean(values: np.ndarray, weights: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Each item's weighted mean. `item` is sorted, and skips none."""
    # Measured from one of the values, so that equal values come back exactly.
    origin = np.empty(item[-1] + 1)
    counted = weights > 0
    origin[item[counted]] = values[counted]
    return origin + np.bincount(item, weights * (values - origin[item])) / np.bincount(item, weights)


def _grouped_median(values: np.ndarray, weights: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Each item's weighted median. `item` is sorted, and skips none."""
    count = np.bincount(item)
    middles, first = np.zeros(len(count)), np.cumsum(count) - count
    # Items with the same number of answers form one block, whose rows are sorted together.
    for size in np.unique(count):
        items = np.flatnonzero(count == size)
        rows = first[items, None] + np.arange(size)
        rows = first[items, None] + values[rows].argsort(axis=1)
        passed = weights[rows].cumsum(axis=1)
        ends = ((passed < passed[:, -1:] * (0.5 + side)).sum(axis=1) for side in (-TOLERANCE, TOLERANCE))
        low, high = (values[rows[np.arange(len(items)), end]] for end in ends)
        middles[items] = low + (high - low) / 2
    return middles


def _grouped_geometric_median(points: np.ndarray, weights: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Each item's geometric median, where item i holds the rows from `start[i]`."""
    centres = np.zeros((len(start) - 1, points.shape[1]))
    stride = max(1, _POINTS_PER_CALL * len(centres) // points.size)
    for first in range(0, len(centres), stride):
        _weiszfeld(points, weights, start[first : first + stride + 1], centres[first : first + stride])
    return centres


@inlined
def _pull(points: np.ndarray, weights: np.ndarray, at: np.ndarray, force: np.ndarray) -> tuple[float, int]:
    """Put the points' pull on `at` into `force`. Return the step along it, and the nearest point.

    The step is 0 at the optimum: points that lie on `at` hold back as much pull as they weigh (Vardi and Zhang).
    """
    held, stiffness, nearest, least = 0.0, 0.0, 0, np.inf
    for axis in range(len(at)):
        force[axis] = 0.0
    for row in range(len(points)):
        squared = 0.0
        for axis in range(len(at)):
            squared += (points[row, axis] - at[axis]) ** 2
        if squared < least:
            nearest, least = row, squared
        if squared == 0:
            held += weights[row]
            continue
        share = weights[row] / np.sqrt(squared)
        stiffness += share
        for axis in range(len(at)):
            force[axis] += share * (points[row, axis] - at[axis])
    size = 0.0
    for axis in range(len(at)):
        size += force[axis] ** 2
    size = np.sqrt(size)
    return (0.0 if size <= held + 1e-9 * weights.sum() else (1 - held / size) / stiffness), nearest


@kernel
def _weiszfeld(
    all_points: np.ndarray, all_weights: np.ndarray, start: np.ndarray, centres: np.ndarray
) -> None:
    force = np.zeros(centres.shape[1])
    for item in range(len(centres)):
        own = slice(start[item], start[item + 1])
        points, weights = all_points[own], all_weights[own]
        centre, total, tried = centres[item], weights.sum(), -1
        for row in range(len(points)):
            for axis in range(len(centre)):
                centre[axis] += weights[row] / total * points[row, axis]
        for _ in range(5000):
            step, nearest = _pull(points, weights, centre, force)
            if step == 0:
                break
            for axis in range(len(centre)):
                centre[axis] += step * force[axis]
            # The iteration only creeps towards an optimum that is one of the points, so those are tried outright.
            if nearest != tried and _pull(points, weights, points[nearest], force)[0] == 0:
                for axis in range(len(centre)):
                    centre[axis] = points[nearest, axis]
                break
            tried = nearest


class Numbers(Solver):
    """Answers as numbers. The "robust" average is a weighted mean without the wild answers.

    "majority" is the number that most gave, provided that most items have one, and otherwise "robust".
    """

    def __init__(self, values: np.ndarray, rows: Rows, average: str = "robust") -> None:
        if average not in (*_ROBUST, *SCALES):
            raise InputError(f"average is {average!r}. Choose from {listing([*_ROBUST, *SCALES])}.")
        self.rows, self.average, self.given = rows, average, values
        self.scale = "mean" if average in _ROBUST else average
        self.values, ones = _to_scale(values, self.scale), np.ones(len(values))
        middle = self.middle = _grouped_median(self.values, ones, rows.item)
        deviation = np.abs(self.values - middle[rows.item])
        self.typical = _typical_deviation(deviation, middle, rows)
        own = 1.4826 * _grouped_median(deviation, ones, rows.item)[rows.item]
        self.tame = np.clip(2 - _ratio(deviation, OUTLIER * np.maximum(own, self.typical)), 0, 1)

    def solve(self, reliability: np.ndarray) -> np.ndarray:
        rows, values = self.rows, self.values
        weights = reliability * self.tame
        self.centre = _grouped_mean(values, weights, rows.item)
        # Each answer is judged against the others alone: a mean follows its heaviest answer.
        rest = rows.total(weights)[rows.item] - weights
        stretch = np.divide(rest + weights, rest, out=np.zeros(len(rest)), where=rest > 0)
        offset = (values - self.centre[rows.item]) * stretch
        self.discount = self._responsiveness(values - offset, self.tame * (rows.count[rows.item] > 2))
        if self.average == "median":
            self.centre = _grouped_median(values, rows.without_dictators(reliability), rows.item)
        elif self.average not in _ROBUST:
            self.centre = _grouped_mean(values, reliability, rows.item)
        return _ratio(np.abs(offset), self.typical) ** 2

    def columns(self) -> dict[str, Any]:
        rows = self.rows
        is_middle = self.values == self.middle[rows.item]
        share = rows.mean(is_middle)
        # Where a majority is the rule, people are reading off one number. Where it is rare, they are estimating.
        are_exact = 2 * np.count_nonzero((share > 0.5) & (rows.count > 1)) > np.count_nonzero(rows.count > 1)
        is_carried = share > 0.5 if self.average == "majority" and are_exact else share == 1
        taken = is_middle & is_carried[rows.item]
        centre, label = self.centre.copy(), SCALES[self.scale][1](self.centre)
        centre[rows.item[taken]], label[rows.item[taken]] = self.values[taken], self.given[taken]
        near = _near(np.abs(self.values - centre[rows.item]), self.typical)
        return {
            "label": label,
            "agreement": rows.mean(near),
            "spread": rows.mean(np.abs(self.given - label[rows.item])),
        }

    def _responsiveness(self, others: np.ndarray, counted: np.ndarray) -> np.ndarray | float:
        """The squared slope of each worker's answers on the others', where it is low.

        Someone who always answers near the middle is never far off, and yet tells nothing.
        """
        if not counted.any():
            return 1.0
        centre = np.average(others, weights=counted)
        theirs, ours = others - centre, self.values - centre
        # Mere noise among the answers to an item is nothing to respond to.
        spread = np.average(theirs**2, weights=counted)
        noise = np.average((ours - theirs) ** 2, weights=counted)
        if not (prior := PRIOR_ANSWERS * max(spread, noise)):
            return 1.0
        moved, expected = (self.rows.by_worker(counted * theirs * one) + prior for one in (ours, theirs))
        return np.clip(moved / expected / FULL_RESPONSE, 0.05, 1) ** 2


class Points(Solver):
    """Answers as points, combined by the geometric median."""

    def __init__(self, points: np.ndarray, rows: Rows) -> None:
        self.points, self.rows = points, rows
        self.typical: float | None = None

    def solve(self, reliability: np.ndarray) -> np.ndarray:
        rows = self.rows
        self.centres = _grouped_geometric_median(self.points, rows.without_dictators(reliability), rows.start)
        self.distances = np.linalg.norm(self.points - self.centres[rows.item], axis=1)
        if self.typical is None:
            compared = self.distances[rows.count[rows.item] > 1]
            self.typical = float(np.quantile(compared, 0.75, method="lower")) if len(compared) else 0.0
        return _ratio(self.distances, self.typical)

    def columns(self) -> dict[str, Any]:
        agreement = self.rows.mean(_near(self.distances, self.typical))
        return {"label": list(self.centres), "agreement": agreement, "spread": self.rows.mean(self.distances)}


def _typical_deviation(deviation: np.ndarray, middle: np.ndarray, rows: Rows) -> np.ndarray:
    """By row, the upper quartile of the deviations among items of like size, since large counts vary more."""
    size = np.abs(middle) / (np.abs(middle).max() or 1)
    band = np.floor(-np.log2(np.maximum(size, 1e-300)) / 2 + 1e-9).astype(np.int16)[rows.item]
    compared = np.flatnonzero(rows.count[rows.item] > 1)
    order, count = compared[np.argsort(band[compared], kind="stable")], np.bincount(band[compared])
    typical = np.zeros(band.max() + 1)
    for number, members in enumerate(np.split(order, np.cumsum(count))):
        if len(members):
            typical[number] = np.quantile(deviation[members], 0.75, method="lower")
    return typical[band]


def _ratio(distance: np.ndarray, typical: Any) -> np.ndarray:
    """Distances in typical ones, capped so that one slip ruins nobody. Where none is typical, any is the cap."""
    cap = 2 * OUTLIER
    return np.divide(distance, typical, out=cap * (distance > 0), where=distance < cap * typical)


def _near(distance: np.ndarray, typical: Any) -> np.ndarray:
    return distance <= typical * (1 + 1e-9)
