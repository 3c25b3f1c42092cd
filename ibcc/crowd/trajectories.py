"""Each worker's confusion matrix through time, and who improved or fell off."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc.crowd.view import CrowdView, normalised, rate_columns
from ibcc.errors import InputError
from ibcc.progress import track

if TYPE_CHECKING:
    import xarray

TRENDS = ("improved", "fell off")
# The best of all split points is tested, so the bar is higher than for a single test.
LEAST_Z, LEAST_CHANGE, LEAST_EACH_SIDE = 3.5, 0.1, 10
# A trend is measured on this many points of a trajectory, which are those that the report draws.
CHART_POINTS = 40
_MOST_CELLS = 5e7


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    """One worker's skill at their labels.

    `table` is indexed by `step`, the label's place among the worker's own, from 1. It has `time` (where the
    labels have times), `item`, and `accuracy` and each `sensitivity_<class>` with `_low` and `_high` bounds.
    `dirichlet` is (steps, classes, answers), and `trend` is "improved", "fell off" or None.
    """

    worker: Any
    table: pd.DataFrame
    dirichlet: np.ndarray
    trend: str | None
    level: float
    classes: pd.Index
    answers: pd.Index

    @cached_property
    def confusion(self) -> "xarray.DataArray":
        """The mean matrices, labelled (step, true_class, answer)."""
        import xarray

        names = {"step": self.table.index, "true_class": self.classes, "answer": self.answers}
        coords = {dim: np.asarray(index) for dim, index in names.items()}
        return xarray.DataArray(normalised(self.dirichlet), dims=list(coords), coords=coords)

    def plot(self, ax: Any = None) -> Any:
        """Draw the trajectory with its intervals, and return the axes."""
        from ibcc.report.plots.crowd import plot_trajectory

        return plot_trajectory(self, ax)

    def __repr__(self) -> str:
        first, last = self.table["accuracy"].iloc[[0, -1]]
        return (
            f"<Trajectory of {self.worker}: accuracy {first:.0%} to {last:.0%}; {self.trend or 'no trend'}>"
        )


def trajectory(model: Any, worker: Any, *, points: int | None = None, level: float = 0.95) -> Trajectory:
    """A dynamic model's view of one worker at each of their labels, or at `points` evenly spaced ones."""
    view = _dynamic_view(model)
    code = view.code_of(worker)
    steps, rows, alpha = _path(view, code, points)
    trend = _trend(view, code)[0]
    return Trajectory(
        worker=view.labels.workers[code],
        table=_table(view, steps, rows, alpha, level).set_index("step"),
        dirichlet=alpha,
        trend=None if trend < 0 else TRENDS[trend],
        level=level,
        classes=view.classes,
        answers=view.labels.answers,
    )


def trajectory_table(model: Any, *, points: int | None = 20, level: float = 0.95) -> pd.DataFrame:
    """The `Trajectory.table` of every worker whose matrix changes, as rows of worker and step."""
    view = _dynamic_view(model)
    changing = _changing(view)
    tables = []
    with track("Tracing workers", len(changing)) as advance:
        for workers in view.batches(changing, view.agreement.size * (points or 1000)):
            paths = [_path(view, code, points) for code in workers]
            steps, rows, alpha = map(np.concatenate, zip(*paths, strict=True))
            tables.append(_table(view, steps, rows, alpha, level, by_worker=True))
            advance(len(workers))
    if not tables:
        return _table(view, *_path(view, 0, 1), level, by_worker=True).iloc[:0]
    return pd.concat(tables, ignore_index=True)


def trend_columns(view: CrowdView) -> dict[str, Any]:
    """For the worker table: the trend, the accuracy before and after the change, and the memory."""
    trend, sides = np.full(len(view.n_labels), -1), np.full((2, len(view.n_labels)), np.nan)
    changing = _changing(view)
    for code in changing[view.n_labels[changing] >= 2 * LEAST_EACH_SIDE]:
        trend[code], sides[0, code], sides[1, code] = _trend(view, code)
    memory = view.state.memory
    return {
        "trend": pd.Categorical.from_codes(trend, TRENDS),
        "accuracy_before": sides[0],
        "accuracy_after": sides[1],
        "memory": np.where(np.isinf(memory), np.nan, memory),
    }


def has_order(view: CrowdView, worker: int) -> bool:
    """Whether a worker's labels follow one another: they are several, and do not all bear one time."""
    rows, time = _rows(view, worker), view.labels.time
    return len(rows) > 1 and (time is None or time[rows[0]] != time[rows[-1]])


def _dynamic_view(model: Any) -> CrowdView:
    view = CrowdView(model)
    if not view.is_dynamic:
        raise InputError(
            "This model holds each worker's skill fixed. Fit IBCC(method='dynamic') to trace it."
        )
    return view


def _changing(view: CrowdView) -> np.ndarray:
    return np.flatnonzero(~np.isinf(view.state.memory) & (view.n_labels > 1))


def _rows(view: CrowdView, worker: int) -> np.ndarray:
    """The worker's rows, in the order of `ibcc.models.dynamic.drift`."""
    (start, order), time = view.labels.by_worker, view.labels.time
    rows = order[start[worker] : start[worker + 1]]
    return rows if time is None else rows[np.argsort(time[rows], kind="stable")]


def _path(view: CrowdView, worker: int, points: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chosen steps, their rows, and the Dirichlet parameters at each."""
    if points is not None and not points >= 1:
        raise InputError(f"points is {points}. Give 1 or more, or None for every label.")
    rows, labels = _rows(view, worker), view.labels
    n_steps = min(points or len(rows), len(rows))
    if n_steps * view.agreement.size > _MOST_CELLS:
        raise InputError(f"A matrix at each of {n_steps:,} labels is too much to hold. Ask for fewer points.")
    steps = np.linspace(len(rows) - 1, 0, n_steps).round().astype(np.int64)[::-1].copy()
    alpha = view.state.path_dirichlet(worker, view.beliefs_of(labels.item[rows]), labels.answer[rows], steps)
    return steps, rows[steps], alpha


def _table(
    view: CrowdView,
    steps: np.ndarray,
    rows: np.ndarray,
    alpha: np.ndarray,
    level: float,
    by_worker: bool = False,
) -> pd.DataFrame:
    labels = view.labels
    columns = {
        **({"worker": labels.workers[labels.worker[rows]]} if by_worker else {}),
        "step": steps + 1,
        **({} if labels.time is None else {"time": labels.time[rows]}),
        "item": labels.items[labels.item[rows]],
    }
    return pd.DataFrame(columns | rate_columns(alpha, view, level, ("sensitivity",)))


def _trend(view: CrowdView, worker: int) -> tuple[int, float, float]:
    """The trend's code (-1 for none), and the trajectory's mean accuracy on either side of the change."""
    if not np.isinf(view.state.memory[worker]) and (split := _surest_change(view, _rows(view, worker))):
        steps, _, alpha = _path(view, worker, CHART_POINTS)
        accuracy = (normalised(alpha) * view.agreement).sum(axis=2) @ view.shares
        before, after = accuracy[steps < split].mean(), accuracy[steps >= split].mean()
        if abs(after - before) >= LEAST_CHANGE:
            return int(after < before), before, after
    return -1, np.nan, np.nan


def _surest_change(view: CrowdView, rows: np.ndarray) -> int | None:
    """The number of one worker's labels after which their accuracy changes most surely, if it surely does.

    Answers are measured against the worker's own rate on the item's class, so that a run of hard classes is
    no change in the worker. Labels that bear one time have no order, and are never split.
    """
    labels, n_labels = view.labels, len(rows)
    splits = np.arange(LEAST_EACH_SIDE, n_labels - LEAST_EACH_SIDE + 1)
    if labels.time is not None:
        splits = splits[labels.time[rows[splits - 1]] < labels.time[rows[splits]]]
    if not len(splits):
        return None
    beliefs = view.beliefs_of(labels.item[rows])
    hits = beliefs * view.agreement.T[labels.answer[rows]]
    surplus = hits.sum(axis=1) - beliefs @ (hits.sum(axis=0) / (beliefs.sum(axis=0) + 1e-12))
    # With rare errors the sum is far from normal, and the floor keeps a few of them from counting as a change.
    variance = max(np.mean(surplus**2), 0.1)
    z = np.abs(surplus.cumsum()[splits - 1]) / np.sqrt(variance * splits * (1 - splits / n_labels))
    return int(splits[z.argmax()]) if z.max() >= LEAST_Z else None
