"""Fusing observers' visual judgements: points with confidence radii (Schweikert, Mulia, Sanchez and Hsu, 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ibcc.errors import InputError, listing
from ibcc.fusion.cfa.combination import combine_ranks, combine_scores
from ibcc.fusion.cfa.diversity import group_diversity
from ibcc.fusion.profiles import Floats, Profiles, as_profiles, indexed
from ibcc.kernels.grouping import TIE_TOLERANCE

Ties = Literal["centre", "first", "mean"]

MAX_CELLS = 1_000_000
# Lengths are compared to this many decimals of the space's size, so that mirror images tie exactly.
_DECIMALS = 10
_AXES = ("x", "y", "z")


@dataclass(frozen=True, eq=False, repr=False)
class VisualSpace:
    """Observers as scoring systems on a common set of cells.

    `points` is observers x coordinates, `cells` is cells x coordinates, and `axes` holds the unit
    directions in which the space extends from `centre`. `log_density` is cells x observers, 0 at each
    observer's best cell.
    """

    observers: pd.Index
    points: Floats
    radii: Floats
    centre: Floats
    axes: Floats
    cells: Floats
    log_density: Floats
    ties: Ties

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each observer's normal density, cells x observers, as a share of its highest."""
        return pd.DataFrame(np.exp(self.log_density), columns=self.observers).rename_axis("cell")

    @cached_property
    def score_combination(self) -> pd.Series:
        """Each cell's mean min-max normalised score; highest is best."""
        return combine_scores(self._profiles)

    @cached_property
    def rank_combination(self) -> pd.Series:
        """Each cell's mean rank; lowest is best. Ranks come from log densities, which never underflow."""
        return combine_ranks(self.log_density)

    @property
    def score_point(self) -> Floats:
        """The best cell under score combination."""
        return self._best(self.score_combination.to_numpy())

    @property
    def rank_point(self) -> Floats:
        """The best cell under rank combination."""
        return self._best(-self.rank_combination.to_numpy())

    def diversity(self, measure: str = "rms") -> float:
        """The observers' cognitive diversity, as a mean over pairs if there are more than two."""
        return group_diversity(self._profiles, measure) if len(self.observers) > 1 else 0.0

    def __repr__(self) -> str:
        return f"<VisualSpace: {len(self.cells):,} cells, observers {listing(self.observers)}>"

    @cached_property
    def _profiles(self) -> Profiles:
        return as_profiles(self.scores)

    def _best(self, merit: Floats) -> Floats:
        tied = self.cells[merit >= merit.max() - TIE_TOLERANCE * abs(merit.max())]
        if self.ties == "mean":
            return tied.mean(axis=0)
        for target in [self.centre, *self.points] if self.ties == "centre" else self.points:
            distance = np.linalg.norm(tied - target, axis=1)
            tied = tied[distance <= distance.min() * (1 + 10.0**-_DECIMALS)]
        return tied[0]


def mean_point(points: ArrayLike, radii: ArrayLike, order: float = 0) -> Floats:
    """The mean M_order of points, observers x coordinates, each weighted by 1 / radius^order."""
    points, radii, _ = _judgements(points, radii)
    if not order >= 0:
        raise InputError(f"The order of the mean is {order}. Give 0 (the plain mean) or more.")
    return np.average(points, axis=0, weights=(radii.min() / radii) ** order)


def visual_space(
    points: ArrayLike,
    radii: ArrayLike,
    order: float = 0,
    *,
    sigma: float = 0.5,
    extension: float = 0.3,
    intervals: int = 63,
    ties: Ties = "centre",
    observers: Sequence[Any] | None = None,
) -> VisualSpace:
    """Turn points, observers x coordinates, and their confidence radii into scoring systems.

    The space is centred on `mean_point` and reaches `extension` (a share) past the farthest point. For two
    observers, or any on one line, it is that line, cut into `intervals`. Otherwise it is a disc (a ball, in
    three dimensions) of square cells, `intervals` across. If all points coincide it is that one point.
    An observer scores a cell by a normal density on their own point, with deviation `sigma` x radius.
    One whose point or radius is missing takes no part.

    Of tied best cells, `ties` takes the one nearest the "centre" (and then the first observer), the one
    nearest the "first" observer, or their "mean".
    """
    if not (0 < sigma < np.inf and 0 <= extension < np.inf and intervals >= 1 and intervals % 1 == 0):
        raise InputError(
            f"Give a sigma above 0, an extension of 0 or more and a whole number of intervals, "
            f"not {sigma}, {extension} and {intervals}."
        )
    if ties not in ("centre", "first", "mean"):
        raise InputError(f"ties is {ties!r}. Choose 'centre', 'first' or 'mean'.")
    if observers is None and isinstance(points, pd.DataFrame):
        observers = list(points.index)
    points, radii, present = _judgements(points, radii)
    names = pd.RangeIndex(len(present)) if observers is None else pd.Index(observers)
    if len(names) != len(present):
        raise InputError(f"{len(names)} observers are named, but there are {len(present)} points.")
    centre, axes = mean_point(points, radii, order), _directions(points)
    reach = (1 + extension) * np.linalg.norm(points - centre, axis=1).max() if len(axes) else 1.0
    grid = _unit_ball(len(axes), int(intervals))
    distance = np.linalg.norm(grid[:, None] - (points - centre) @ axes.T / reach, axis=2).round(_DECIMALS)
    log_density = -((distance * reach / (sigma * radii)) ** 2) / 2
    log_density -= log_density.max(axis=0)
    return VisualSpace(
        names[present], points, radii, centre, axes, centre + reach * grid @ axes, log_density, ties
    )


def trial_spaces(trials: Any, order: float = 0, **settings: Any) -> dict[Any, VisualSpace]:
    """The `visual_space` of each row of a frame with the columns NAME_x, NAME_y and NAME_radius per observer.

    There may be any number of observers, and NAME_z too, or NAME_x alone.
    """
    table, observers, axes = _trial_table(trials)
    points = np.stack([_columns(table, name, axes) for name in observers], axis=1)
    radii = np.hstack([_columns(table, name, ["radius"]) for name in observers])
    spaces = {}
    for trial, judged, sizes in zip(table.index, points, radii, strict=True):
        try:
            spaces[trial] = visual_space(judged, sizes, order, observers=observers, **settings)
        except InputError as error:
            raise InputError(f"Trial {trial}: {error}") from error
    return spaces


def fuse_trials(trials: Any, order: float = 0, **settings: Any) -> pd.DataFrame:
    """For each trial of `trial_spaces`: the diversity, and the mean, score and rank points by coordinate.

    If the frame has actual_x and actual_y, each point's distance from there follows as NAME_error,
    for the observers too.
    """
    table, observers, axes = _trial_table(trials)
    spaces = trial_spaces(table, order, **settings).values()
    fused = {
        "mean": np.array([space.centre for space in spaces]),
        "score": np.array([space.score_point for space in spaces]),
        "rank": np.array([space.rank_point for space in spaces]),
    }
    if clash := [name for name in observers if name in fused]:
        raise InputError(f"An observer is called {listing(clash)}, as a fused point is. Rename the columns.")
    columns = {"diversity": np.array([space.diversity() for space in spaces])}
    columns |= {f"{name}_{axis}": point[:, n] for name, point in fused.items() for n, axis in enumerate(axes)}
    if "actual_x" in table:
        actual = _columns(table, "actual", axes)
        judged = {name: _columns(table, name, axes) for name in observers} | fused
        columns |= {f"{name}_error": np.linalg.norm(point - actual, axis=1) for name, point in judged.items()}
    return pd.DataFrame(columns, index=table.index)


def _judgements(points: ArrayLike, radii: ArrayLike) -> tuple[Floats, Floats, np.ndarray]:
    """The points and radii that are present, and which those are."""
    given, sizes = np.asarray(points, dtype=float), np.asarray(radii, dtype=float)
    given = given[:, None] if given.ndim == 1 else given
    if given.ndim != 2 or sizes.shape != given.shape[:1]:
        raise InputError(
            f"Give a point and a radius for each observer, not shapes {given.shape} and {sizes.shape}."
        )
    present = ~(np.isnan(given).any(axis=1) | np.isnan(sizes))
    given, sizes = given[present], sizes[present]
    if not len(sizes):
        raise InputError("No observer gave both a point and a radius.")
    if not (np.isfinite(given).all() and np.isfinite(sizes).all() and (sizes > 0).all()):
        raise InputError(
            f"Points must be finite, and radii finite and above 0. The radii are {listing(sizes)}."
        )
    return given, sizes, present


def _directions(points: Floats) -> Floats:
    """Orthonormal directions that span the points. They turn with the points, so no result depends on the axes."""
    offsets, found = points - points[0], []
    negligible = max(np.abs(offsets).max() * 1e-9, np.abs(points).max() * 1e-14)
    while (lengths := np.linalg.norm(offsets, axis=1)).max() > negligible:
        longest = np.argmax(lengths >= lengths.max() * (1 - 1e-9))
        found.append(offsets[longest] / lengths[longest])
        offsets = offsets - np.outer(offsets @ found[-1], found[-1])
    return np.reshape(found, (len(found), points.shape[1]))


def _unit_ball(dimensions: int, intervals: int) -> Floats:
    """The midpoints, cells x dimensions, of the grid's cells that lie within 1 of the origin."""
    if intervals**dimensions > MAX_CELLS:
        raise InputError(
            f"{intervals:,} intervals in each of {dimensions} dimensions are over the limit of {MAX_CELLS:,} cells. "
            "Give fewer intervals."
        )
    steps = np.indices((intervals,) * dimensions).reshape(dimensions, intervals**dimensions).T
    grid = (2 * steps + 1 - intervals) / intervals
    return grid[(grid**2).sum(axis=1) <= 1]


def _trial_table(trials: Any) -> tuple[pd.DataFrame, list[str], list[str]]:
    table = indexed(trials, "trial")
    observers = [str(name).removesuffix("_radius") for name in table if str(name).endswith("_radius")]
    axes = [axis for axis in _AXES if any(f"{name}_{axis}" in table for name in observers)]
    if not axes or table.empty or not table.index.is_unique:
        raise InputError(
            "Give one row for each trial, with the columns NAME_x, NAME_y and NAME_radius for each observer. "
            f"There are {len(table):,} rows, {table.index.nunique():,} trials and the columns {listing(table.columns)}."
        )
    return table, observers, axes


def _columns(table: pd.DataFrame, name: str, parts: Sequence[str]) -> Floats:
    wanted = [f"{name}_{part}" for part in parts]
    try:
        return table[wanted].to_numpy(dtype=float, na_value=np.nan)
    except (KeyError, ValueError) as error:
        raise InputError(f"The trials need numbers in the columns {listing(wanted)} ({error}).") from error
