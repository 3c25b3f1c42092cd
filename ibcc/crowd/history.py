"""How communities, and who belongs to them, change over time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.communities import (
    Basis,
    Communities,
    check_settings,
    choose_panel,
    communities_of,
    default_min_labels,
    mean_matrices,
)
from ibcc.crowd.factorisation import hellinger, typical_distance
from ibcc.crowd.view import CrowdView, as_view
from ibcc.errors import InputError
from ibcc.kernels.grouping import group
from ibcc.models.dynamic.drift import time_order

MAX_PERIODS = 100
# Two communities are the same one if this share of the smaller's membership is common to both.
_LEAST_OVERLAP = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class CommunityHistory:
    """Communities at a series of cut-offs. A community keeps its number for as long as it lives.

    `memberships` has a row for each period and grouped worker: `community`, and their `membership` of it.
    `communities` has a row for each period and community: `until` (the time, or the number of labels),
    `workers`, `event` ("born", "ended" or missing) and `description`.
    """

    memberships: pd.DataFrame
    communities: pd.DataFrame

    def moves(self) -> pd.DataFrame:
        """Each change of a worker's main community: worker, period, from and to."""
        earlier = self.memberships.groupby("worker", sort=False)["community"].shift()
        moved = earlier.notna() & (earlier != self.memberships["community"])
        changes = {"from": earlier[moved].astype(np.int64), "to": self.memberships["community"][moved]}
        return self.memberships.loc[moved, ["worker", "period"]].assign(**changes).reset_index(drop=True)

    def __repr__(self) -> str:
        return f"<CommunityHistory\n{self.communities.to_string(index=False)}>"


def communities_over_time(
    source: Any,
    gold: Any = None,
    *,
    periods: int = 4,
    by: Basis = "skill",
    min_labels: int | None = None,
    seed: int | None = 0,
) -> CommunityHistory:
    """Find communities at the end of each of `periods` periods with equal numbers of labels.

    By skill, a worker counts as their recent labels show them: as recent as a dynamic model's memory of
    them, and otherwise half a period's worth, or twice `min_labels` if that is more. By items, all
    their items so far count. The other arguments are those of `find_communities`.
    """
    check_settings(by, min_labels)
    if not 2 <= periods <= MAX_PERIODS:
        raise InputError(f"periods is {periods}. Give a number from 2 to {MAX_PERIODS}.")
    view = as_view(source, gold)
    labels, least, rng = view.labels, min_labels or default_min_labels(view, by), np.random.default_rng(seed)
    order = time_order(labels)
    start, places = group(labels.worker[order], len(labels.workers))
    rows = order[places]
    memory = np.maximum(view.n_labels / (2 * periods), 2 * least)
    keep = 1 - 1 / (np.maximum(view.model.state_.memory, least) if view.is_dynamic else memory)
    scale = _typical_distance(view, least, rng)

    tracker = _Tracker()
    for period in range(1, periods + 1):
        so_far = order[: max(1, len(order) * period // periods)]
        given = np.bincount(labels.worker[so_far], minlength=len(labels.workers))

        def counts_of(workers: np.ndarray, given: np.ndarray = given) -> np.ndarray:
            return view.tally(start[workers], start[workers] + given[workers], rows, keep[workers])

        found = communities_of(view, counts_of, given, by, least, rng, so_far, scale)
        tracker.add(found, period, len(so_far) if labels.time is None else labels.time[so_far[-1]])
    return CommunityHistory(
        *(pd.concat(parts, ignore_index=True) for parts in (tracker.members, tracker.groups))
    )


def _typical_distance(view: CrowdView, least: int, rng: np.random.Generator) -> float:
    """One scale for all periods, so that a change in the communities is a change in the workers."""
    panel = choose_panel(np.flatnonzero(view.n_labels >= least), view.n_labels, least, rng)
    if not len(panel):
        raise InputError(f"No worker gave {least} labels, which is too few to follow communities over time.")
    roots = np.sqrt(mean_matrices(view, view.counts(panel)))
    return typical_distance(hellinger(roots, roots))


class _Tracker:
    """Gives each period's communities the numbers of those that they continue."""

    def __init__(self) -> None:
        self.members: list[pd.DataFrame] = []
        self.groups: list[pd.DataFrame] = []
        self.weights = np.empty((0, 0))
        self.numbers = np.empty(0, np.int64)
        self.born = 0

    def add(self, found: Communities, period: int, until: Any) -> None:
        weights = found.memberships.fillna(0).to_numpy(np.float64)
        numbers = self._continued(weights)
        is_new = numbers == 0
        numbers[is_new] = self.born + 1 + np.arange(is_new.sum())
        ended = np.setdiff1d(self.numbers, numbers)
        self.weights, self.numbers, self.born = weights, numbers, self.born + int(is_new.sum())

        grouped = found.community.notna().to_numpy()
        members = {
            "period": period,
            "worker": found.workers.index[grouped],
            "community": numbers[found.community[grouped].to_numpy(np.int64) - 1],
            "membership": weights[grouped].max(axis=1, initial=0),
        }
        summary = found.summary()
        groups = {
            "period": period,
            "until": until,
            "community": np.concatenate([numbers, ended]),
            "workers": np.concatenate([summary["workers"], np.zeros_like(ended)]),
            "event": pd.array(["born" if new else None for new in is_new] + ["ended"] * len(ended), "string"),
            "description": pd.array([*summary["description"], *[None] * len(ended)], "string"),
        }
        self.members.append(pd.DataFrame(members))
        self.groups.append(pd.DataFrame(groups).sort_values("community"))

    def _continued(self, weights: np.ndarray) -> np.ndarray:
        """For each community, the number of the last period's that it continues, or 0."""
        from scipy.optimize import linear_sum_assignment

        numbers = np.zeros(weights.shape[1], np.int64)
        if len(self.numbers):
            overlap = self.weights.T @ weights
            for old, new in zip(*linear_sum_assignment(overlap, maximize=True), strict=True):
                if overlap[old, new] > _LEAST_OVERLAP * min(overlap[old].sum(), overlap[:, new].sum()):
                    numbers[new] = self.numbers[old]
        return numbers
