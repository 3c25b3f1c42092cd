"""What holds for any distance: the set median, the sum of distances and its lower bound."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ibcc.errors import InputError

Distance = Callable[[Any, Any], float]

# Sums within this share of each other tie, and the first wins.
TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Median:
    """A consensus object, and how near it is to the inputs."""

    value: Any
    distances: np.ndarray
    """(inputs,): the distance to each input."""
    weights: np.ndarray
    exact: bool
    """Whether no object can have a lower cost. If false, the result is approximate."""
    agreement: Any = None
    """The share of the weight behind each part of the value (a word, a row, a pixel), where it has parts."""
    parts: Sequence[Any] | None = None
    """For strings, the symbols to which `agreement` refers."""
    pairwise: Callable[[], np.ndarray] | None = None
    """Gives the distances between the inputs, if they are a metric's."""

    @property
    def cost(self) -> float:
        """The weighted sum of distances."""
        return float(self.weights @ self.distances)

    @cached_property
    def lower_bound(self) -> float | None:
        """A cost below which no object can go, or None where the distance gives no bound."""
        if self.exact:
            return self.cost
        return None if self.pairwise is None else min(self.cost, matrix_bound(self.pairwise(), self.weights))

    def __repr__(self) -> str:
        is_long = isinstance(self.value, np.ndarray) and self.value.size > 12
        shown = f"array {self.value.shape}" if is_long else repr(self.value)
        return f"<Median {shown}: cost {self.cost:.6g}, {'exact' if self.exact else 'approximate'}>"


def weights_for(objects: Any, weights: Any) -> np.ndarray:
    """One checked weight for each object; ones by default."""
    if isinstance(objects, str):
        raise InputError("Expected a list of answers, but got one string.")
    if not len(objects):
        raise InputError("There are no answers. A median needs at least one.")
    if weights is None:
        return np.ones(len(objects))
    checked = finite_array(weights, "weights")
    if checked.shape != (len(objects),):
        raise InputError(f"There are {len(objects)} answers, but the weights have shape {checked.shape}.")
    if checked.min() < 0 or not checked.any():
        raise InputError("Weights must be zero or more, and not all zero.")
    return checked


def finite_array(values: Any, name: str) -> np.ndarray:
    """A float64 copy of numbers of any shape."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {name} must be numbers, in lists of equal length ({error}).") from None
    if not np.isfinite(array).all():
        raise InputError(f"The {name} hold a missing or infinite value. Remove it or fill it in.")
    return array


def stack(
    objects: Any, name: str, ndim: int, convert: Callable[[Any, str], np.ndarray] = finite_array
) -> np.ndarray:
    """Arrays of one shape, with `ndim` axes each, along a new first axis."""
    arrays = [convert(one, name) for one in objects]
    for position, array in enumerate(arrays):
        if array.ndim != ndim or not array.size:
            form = "list" if ndim == 1 else "2-D array"
            raise InputError(
                f"Each of the {name} must be a {form} of values, but number {position + 1} has shape {array.shape}."
            )
        if array.shape != arrays[0].shape:
            raise InputError(
                f"The {name} must have one size, but the first has shape {arrays[0].shape} and "
                f"number {position + 1} has {array.shape}."
            )
    return np.stack(arrays)


def first_least(costs: np.ndarray) -> int:
    """The position of the least cost; the first of those that tie."""
    least = costs.min()
    return int(np.argmax(costs <= least + TOLERANCE * abs(least)))


def pairwise_distances(objects: Sequence[Any], distance: Distance) -> np.ndarray:
    """The (n, n) matrix of a symmetric distance."""
    matrix = np.zeros((len(objects), len(objects)))
    for i, j in itertools.combinations(range(len(objects)), 2):
        matrix[i, j] = matrix[j, i] = distance(objects[i], objects[j])
    if not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise InputError("The distance gave a negative, infinite or missing value.")
    return matrix


def sum_of_distances(
    candidate: Any, objects: Sequence[Any], distance: Distance, weights: Any = None
) -> float:
    """Σ weight × distance(candidate, object): what a median minimises."""
    return float(weights_for(objects, weights) @ np.array([distance(candidate, one) for one in objects]))


def set_median(objects: Sequence[Any], distance: Distance, weights: Any = None) -> Median:
    """The input with the least sum of distances to the others; on a tie, the first.

    `distance` must be symmetric. The result has a `lower_bound` unless the inputs break the triangle inequality.
    """
    weights, objects = weights_for(objects, weights), list(objects)
    matrix = pairwise_distances(objects, distance)
    best = first_least(matrix @ weights)
    pairwise = partial(np.asarray, matrix) if is_metric(matrix) else None
    return Median(objects[best], matrix[best], weights, not matrix[best].any(), pairwise=pairwise)


def lower_bound(objects: Sequence[Any], distance: Distance, weights: Any = None) -> float:
    """A sum of distances below which no object can go. `distance` must be a metric."""
    weights = weights_for(objects, weights)
    matrix = pairwise_distances(list(objects), distance)
    if not is_metric(matrix):
        raise InputError(
            "These distances break the triangle inequality, and the bound holds only for a metric."
        )
    return matrix_bound(matrix, weights)


def is_metric(matrix: np.ndarray) -> bool:
    """Whether the matrix is symmetric, with no detour shorter than the direct way."""
    direct = matrix - TOLERANCE * matrix.max()
    return bool((direct <= matrix.T).all()) and all((direct <= via[:, None] + via).all() for via in matrix)


def matrix_bound(matrix: np.ndarray, weights: np.ndarray) -> float:
    """The least Σ w_i z_i with z_i + z_j ≥ d_ij and z ≥ 0.

    Jiang and Bunke's programme also asks |z_i − z_j| ≤ d_ij, which under a metric some optimum always meets.
    """
    from scipy import optimize, sparse

    if np.ptp(weights) == 0 or not matrix.any():
        # The dual is then an assignment problem.
        return float(weights[0] * matrix[optimize.linear_sum_assignment(matrix, maximize=True)].sum() / 2)
    first, second = np.triu_indices(len(matrix), 1)
    identity = sparse.eye_array(len(matrix), format="csr")
    # The solver's tolerances are absolute.
    scale, total = matrix.max(), weights.sum()
    limits = -matrix[first, second] / scale
    solved = optimize.linprog(weights / total, A_ub=-identity[first] - identity[second], b_ub=limits)
    return float(solved.fun * scale * total)
