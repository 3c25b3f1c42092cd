"""Grouping marks into candidate objects, with at most one mark of a worker in each, at a learnt scale.

A mark lies about its object's centre with Student's t error. The scale of that error is a product of the worker's
scatter, the image's and the size of the mark. Grouping and the scales are improved in turn.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from ibcc.kernels.marks import N_NEIGHBOURS, TAILS, UNGROUPED, own_neighbours, regroup
from ibcc.kernels.threads import run_all
from ibcc.marks.drawings import Drawings
from ibcc.marks.geometry import places

N_ROUNDS = 6
# Once the scales have settled, small groups start afresh, as an early scale may have split them off.
_ROUND_OF_FRESH_START = 3
# What the crowd's values count for, in degrees of freedom for the scales and in marks for the share left alone.
_WORKER_PRIOR, _IMAGE_PRIOR, _ALONE_PRIOR = 6.0, 60.0, 5.0
# Of the marks that are left alone, about this share are truly so. The rest were aimed at an object, and slipped.
_TRULY_ALONE = 1 / 3
# Two marks of one worker that lie within this many times the crowd's scatter are one, clicked twice.
_DOUBLE_CLICK = 1.5
_N_PAIRS_SAMPLED, _ENOUGH_PAIRS, _LEAST_EVIDENCE = 2000, 100, 5.0


@dataclass(frozen=True, eq=False)
class Groups:
    """Candidate objects. The arrays by mark are in the order of `marks`, which is by candidate."""

    marks: pl.DataFrame
    start: np.ndarray
    """(candidates + 1): where each candidate's marks start."""
    item: np.ndarray
    """By candidate, ascending."""
    spread: np.ndarray
    """By candidate: the standard error of its position along either axis."""
    crowding: np.ndarray
    """By candidate: how many other marks of a worker are expected so near it as to pass for its own."""
    log_chance: np.ndarray
    """By candidate: the log of how likely stray marks are to lie as close as its marks, against aimed ones."""
    worker: np.ndarray
    """By mark."""
    weight: np.ndarray
    """By mark: its precision."""
    square_error: np.ndarray
    """By mark: its squared distance from the candidate's centre."""
    freedom: np.ndarray
    """By mark: the share of its error that shows, since the mark itself pulls the centre."""

    @property
    def n_marked(self) -> np.ndarray:
        return np.diff(self.start)

    @property
    def candidate(self) -> np.ndarray:
        """By mark."""
        return np.repeat(np.arange(len(self.item)), self.n_marked)


class _Layout:
    """One family's marks, sorted by scene and view, as the kernels take them."""

    def __init__(self, drawings: Drawings, marks: pl.DataFrame, family: str) -> None:
        place, look = places(marks), marks["look"].to_numpy()
        keys = {
            "item": drawings.item[look],
            "frame": marks["frame"],
            "worker": drawings.worker[look],
            "look": look,
        }
        keyed = pl.DataFrame(keys | {"x": place[:, 0], "y": place[:, 1]}).with_row_index()
        keyed = keyed.sort(*keys, "x", "y")
        self.order, self.item, self.worker = (keyed[name].to_numpy() for name in ("index", "item", "worker"))
        self.place, self.unit = _place_and_unit(place[self.order], family)
        self.n_items, self.n_workers = len(drawings.items), len(drawings.workers)
        self.view_start = _starts(keyed.select(pl.struct("look", "frame").rle_id()).to_series().to_numpy())
        views = keyed[self.view_start[:-1]]
        self.scene_start = _starts(views.select(pl.struct("item", "frame").rle_id()).to_series().to_numpy())
        self.n_saw_of_mark = drawings.n_saw[self.item]
        self.n_saw = self.n_saw_of_mark[self.view_start[self.scene_start[:-1]]]
        self.n_in_view = np.repeat(np.diff(self.view_start), np.diff(self.view_start))
        self.sides = _sides(self.place)
        # The area that each mark has to itself among its worker's others. Objects crowd, and so do false marks.
        near = np.pi * own_neighbours(self.view_start, self.place) / (N_NEIGHBOURS - 1)
        self.room = np.minimum(self.sides.prod() / self.n_in_view, near + 1e-9 * self.sides.prod())

    def volume(self) -> np.ndarray:
        """`room`, times the range over which the extent of an unrelated mark would lie."""
        if self.place.shape[1] == 2:
            return self.room
        # The prior of one mark with a spread of 1 keeps a few marks of like size from seeming a coincidence.
        variety = np.sqrt(np.log(self.unit).var(axis=0) + 1 / len(self.unit))
        return self.room * (math.sqrt(2 * math.pi) * variety * self.unit).prod(axis=1)


def _starts(sorted_codes: np.ndarray) -> np.ndarray:
    return np.r_[0, np.flatnonzero(np.diff(sorted_codes)) + 1, len(sorted_codes)]


def _place_and_unit(place: np.ndarray, family: str) -> tuple[np.ndarray, np.ndarray]:
    """The columns of `place` that tell marks apart, and (marks, 2) the lengths with which their errors grow."""
    size = place[:, 2:] if family == "area" else np.repeat(np.hypot(*place[:, 2:].T)[:, None], 2, axis=1)
    # Even a mark of no size is placed with some error.
    unit = size + 0.1 * np.median(size[size > 0]) if size.any() else np.ones_like(size)
    extent_varies = np.ptp(place[:, 2:], axis=0).max() > 1e-6 * unit.max()
    columns = [0, 2] if family == "column" else [0, 1, 2, 3] if extent_varies else [0, 1]
    return np.ascontiguousarray(place[:, columns]), unit


def _sides(place: np.ndarray) -> np.ndarray:
    """The width and height of a typical image, as far as marks can show them."""
    low, high = np.quantile(place[:: 1 + len(place) // 100_000, :2], [0.002, 0.998], axis=0)
    # An image reaches to the origin, even if its few marks do not.
    sides = np.maximum(high - low, np.maximum(np.abs(low), np.abs(high)))
    return np.maximum(sides, sides.max() / 100) if sides.any() else np.ones(2)


def _first_variance(layout: _Layout) -> tuple[float, bool]:
    """A first scale, from the distance between a mark and the nearest of some other worker, and whether they show it.

    That distance is either the error on one object or the gap to another. The scale is the one at which such a
    mixture is likeliest, so it holds even where each worker marks only a few of many objects.
    """
    random = np.random.default_rng(0)
    # Views are drawn evenly, so that a scribbler's many marks count for no more than anyone's few.
    view = random.integers(len(layout.view_start) - 1, size=min(_N_PAIRS_SAMPLED, len(layout.place)))
    marks = random.integers(layout.view_start[view], layout.view_start[view + 1])
    scene = np.searchsorted(layout.scene_start, view, "right") - 1
    first, n_views = layout.scene_start[scene], np.diff(layout.scene_start)[scene]
    other = first + (view - first + random.integers(1, np.maximum(n_views, 2))) % n_views

    def nearest(mark: int, view: int) -> float:
        others = layout.place[layout.view_start[view] : layout.view_start[view + 1], :2]
        return (((others - layout.place[mark, :2]) / layout.unit[mark]) ** 2).sum(axis=1).min()

    squares = np.array(list(map(nearest, marks, other)))
    # Exact copies, as of a suggestion that workers accepted, say nothing of how far a hand strays.
    squares, room = squares[squares > 0], (layout.room / layout.unit.prod(axis=1))[marks[squares > 0]]
    is_sized = (layout.unit != 1).any()
    usual = 0.1**2 if is_sized else (layout.sides.mean() / 200) ** 2
    variance = usual * np.geomspace(1e-6, 1e2, 81)[:, None]
    gain = room * np.exp(_log_density(squares / (2 * variance), 2)) / (2 * variance)
    likelihood = np.max(
        [np.log1p(share * (gain - 1)).sum(axis=1) for share in (0.02, 0.1, 0.3, 0.6, 0.9)], axis=0
    )
    is_shown = bool(likelihood.max() >= _LEAST_EVIDENCE)
    if len(squares) >= _ENOUGH_PAIRS and not is_shown:
        # The marks coincide no more than by chance, and at any larger scale chance would pass for objects.
        return float(variance[0, 0]), False
    return float(variance[np.argmax(likelihood - np.log(variance[:, 0] / usual) ** 2 / 8), 0]), is_shown


def _second_clicks(layout: _Layout, marks: pl.DataFrame, variance: float) -> np.ndarray:
    """By row of `marks`: whether it repeats another, closer than a hand can aim and oftener than by chance."""
    within = _DOUBLE_CLICK * math.sqrt(variance)
    is_close, is_near = (_has_neighbour(layout, marks, distance) for distance in (within, 2 * within))
    # By chance, a quarter of the marks that are within twice the distance would be within it.
    return is_close & (2 * is_close.sum() > is_near.sum())


def _has_neighbour(layout: _Layout, marks: pl.DataFrame, within: float) -> np.ndarray:
    """By row of `marks`: whether a mark of the same worker and tool lies to its left, `within` so many units."""
    reach = within * np.tile(layout.unit, layout.place.shape[1] // 2)
    tools = marks["tool" if "tool" in marks.columns else "shape"]
    tool = tools.rank("dense").fill_null(0).to_numpy()[layout.order]
    first_in_view = np.repeat(layout.view_start[:-1], np.diff(layout.view_start))
    found, mark = np.zeros(len(marks), bool), np.arange(len(marks))
    other = mark - 1
    # A view is sorted by x, so each mark looks back until the others are out of reach.
    while len(mark):
        is_near = other >= first_in_view[mark]
        is_near &= layout.place[mark, 0] - layout.place[other, 0] < reach[mark, 0]
        mark, other = mark[is_near], other[is_near]
        square = (((layout.place[mark] - layout.place[other]) / reach[mark]) ** 2).sum(axis=1)
        is_twin = (square < 1) & (tool[mark] == tool[other])
        found[layout.order[mark[is_twin]]] = True
        mark, other = mark[~is_twin], other[~is_twin] - 1
    return found


def _log_density(square: np.ndarray | float, n_columns: int) -> np.ndarray:
    """The log density of Student's t with unit scale, at a squared distance from its centre."""
    power = (TAILS + n_columns) / 2
    peak = math.lgamma(power) - math.lgamma(TAILS / 2) - n_columns / 2 * math.log(TAILS * math.pi)
    return peak - power * np.log1p(square / TAILS)


def _shrunk(
    codes: np.ndarray, top: np.ndarray, bottom: np.ndarray, n: int, prior: float, usual: float
) -> np.ndarray:
    """By code, the ratio of two sums, drawn towards the usual one."""
    return (np.bincount(codes, top, n) + prior * usual) / (np.bincount(codes, bottom, n) + prior)


def shares_of(start: np.ndarray, n_shares: int) -> list[tuple[int, int]]:
    """Ranges of the runs that `start` marks, with about as much in each."""
    cuts = np.searchsorted(start, np.linspace(0, start[-1], n_shares + 1))
    return list(itertools.pairwise(cuts.tolist()))


def _sweep(
    layout: _Layout,
    variance: np.ndarray,
    lead: np.ndarray,
    group: np.ndarray,
    weight: np.ndarray,
    n_threads: int,
) -> None:
    """Match every view's marks to the groups anew, updating `group` and `weight`."""
    square = TAILS * (lead * layout.n_saw_of_mark) ** (2 / (TAILS + layout.place.shape[1]))
    marks = layout.place, variance, lead, np.sqrt(square * np.maximum(*variance.T))

    def sweep_scenes(scenes: tuple[int, int]) -> None:
        scene_start, n_saw = layout.scene_start[scenes[0] : scenes[1] + 1], layout.n_saw[slice(*scenes)]
        regroup(scene_start, layout.view_start, n_saw, marks, group, weight)

    run_all(sweep_scenes, shares_of(layout.view_start[layout.scene_start], 4 * n_threads), n_threads)


class _Errors:
    """How each mark lies about the centre of its group. All the arrays are by mark."""

    def __init__(self, layout: _Layout, group: np.ndarray, weight: np.ndarray, variance: np.ndarray) -> None:
        self.variance, self.precision = variance, weight / variance
        self.group_precision = np.bincount(group, self.precision)[group]
        self.group_size = np.bincount(group)[group]
        self.offsets = [
            column - np.bincount(group, self.precision * column)[group] / self.group_precision
            for column in layout.place.T
        ]
        self.square = sum((offset / layout.unit[:, at % 2]) ** 2 for at, offset in enumerate(self.offsets))
        self.freedom = 1 - self.precision / self.group_precision
        # The ratio of the sums of these two estimates a variance. Exact copies are no evidence of one.
        self.weighted = weight * self.square
        self.evidence = len(self.offsets) * weight * self.freedom * (self.square > 1e-9 * variance)


class _Scales:
    """The variance of each worker's marks, its factor on each image, and the share of their marks left alone."""

    def __init__(self, layout: _Layout, first_variance: float) -> None:
        self.layout, self.first_variance = layout, first_variance
        self.by_worker, self.by_item = np.full(layout.n_workers, first_variance), np.ones(layout.n_items)
        self.alone = np.full(layout.n_workers, 0.2)

    def variance(self) -> np.ndarray:
        """By mark, in its units."""
        return self.by_worker[self.layout.worker] * self.by_item[self.layout.item]

    def odds_of_company(self) -> np.ndarray:
        """By mark: the odds that other workers mark the same object."""
        return ((1 - self.alone) / (_TRULY_ALONE * self.alone))[self.layout.worker]

    def learn(self, errors: _Errors) -> None:
        item, worker, evidence = self.layout.item, self.layout.worker, errors.evidence
        n_items, n_workers = self.layout.n_items, self.layout.n_workers
        own = errors.weighted / self.by_item[item]
        usual = (own.sum() + _WORKER_PRIOR * self.first_variance) / (evidence.sum() + _WORKER_PRIOR)
        self.by_worker = _shrunk(worker, own, evidence, n_workers, _WORKER_PRIOR, usual)
        rest = errors.weighted / self.by_worker[worker]
        self.by_item = _shrunk(item, rest, evidence, n_items, _IMAGE_PRIOR, 1.0)
        is_alone = errors.group_size == 1
        usual = (np.count_nonzero(is_alone) + 1) / (len(worker) + 5)
        self.alone = _shrunk(worker, is_alone, np.ones(len(worker)), n_workers, _ALONE_PRIOR, usual)


def group_marks(drawings: Drawings, marks: pl.DataFrame, family: str, n_threads: int) -> Groups:
    """Group those of the drawings' marks that are of one family of shapes, less double clicks."""
    layout = _Layout(drawings, marks, family)
    first_variance, is_shown = _first_variance(layout)
    if is_shown and (is_second := _second_clicks(layout, marks, first_variance)).any():
        marks = marks.filter(~is_second)
        layout = _Layout(drawings, marks, family)
    item, (n_marks, n_columns) = layout.item, layout.place.shape
    log_volume = np.log(layout.volume() / layout.unit.prod(axis=1) ** (n_columns // 2))
    scales, group, weight = _Scales(layout, first_variance), np.full(n_marks, UNGROUPED), np.ones(n_marks)

    for round_ in range(N_ROUNDS):
        variance = scales.variance()
        log_peak = log_volume + _log_density(0.0, n_columns) - n_columns / 2 * np.log(variance)
        lead = np.exp(log_peak) * scales.odds_of_company()
        _sweep(layout, variance[:, None] * layout.unit**2, lead, group, weight, n_threads)
        errors = _Errors(layout, group, weight, variance)
        scales.learn(errors)
        if round_ + 1 == _ROUND_OF_FRESH_START:
            size = errors.group_size
            group[2 * size * np.bincount(item)[item] < np.bincount(item, size)[item]] = UNGROUPED

    log_fit = log_peak - _log_density(0.0, n_columns) + _log_density(errors.square / variance, n_columns)
    return _as_groups(marks, layout, group, errors, log_fit)


def _as_groups(
    marks: pl.DataFrame, layout: _Layout, group: np.ndarray, errors: _Errors, log_fit: np.ndarray
) -> Groups:
    """`log_fit` is the log of each mark's density about its centre, against that of a mark placed anywhere."""
    order = np.argsort(group, kind="stable")
    start = _starts(group[order])
    founders = order[start[:-1]]
    size = errors.group_size[founders]
    unrest = _shrunk(group, errors.weighted / errors.variance, errors.evidence, len(group), TAILS, 1.0)
    return Groups(
        marks=marks[layout.order[order]],
        start=start,
        item=layout.item[founders],
        spread=np.sqrt((unrest * layout.unit.prod(axis=1) / errors.group_precision)[founders]),
        crowding=np.exp(-np.maximum(np.bincount(group, log_fit)[founders] / size, 0)),
        # One of the marks sets the place, and only the others coincide with it.
        log_chance=np.bincount(group, -log_fit - np.log(layout.n_in_view))[founders] * (1 - 1 / size),
        worker=layout.worker[order],
        weight=errors.precision[order],
        square_error=(errors.offsets[0] ** 2 + errors.offsets[1] ** 2)[order],
        freedom=errors.freedom[order],
    )
