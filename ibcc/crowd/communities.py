"""Overlapping communities of workers, by how they answer or by the items that they share, and over time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from ibcc.crowd.descriptions import describe
from ibcc.crowd.factorisation import (
    group_by_items,
    group_by_skill,
    hellinger,
    skill_similarity,
    typical_distance,
)
from ibcc.crowd.view import CrowdView, normalised
from ibcc.errors import InputError, notify
from ibcc.kernels.grouping import group
from ibcc.models.base import Aggregator, best_class
from ibcc.models.dynamic.drift import time_order
from ibcc.models.estimator import IBCC
from ibcc.progress import track

if TYPE_CHECKING:
    import xarray

Basis = Literal["skill", "items"]
# From the codes of some workers: their (n, classes, answers) counts, and their (n, communities) memberships.
CountsOf = Callable[[np.ndarray], np.ndarray]
Placing = Callable[[np.ndarray], np.ndarray]
# Communities are found among this many workers, and the others are placed by their likeness to those.
PANEL = 384
GROUPED, TOO_FEW, APART = "grouped", "too few labels", "shares no items"
# Pseudo-counts a row, at the crowd's matrix. A model's own prior may pull so hard that
# workers would be grouped by how many labels they gave.
_SHRINKAGE = 2.0
MAX_PERIODS = 100
# Two communities are the same one if this share of the smaller's membership is common to both.
_LEAST_OVERLAP = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Communities:
    """Communities, numbered from 1 by falling size.

    `memberships` is workers x communities; a row sums to 1, or is missing for a worker who is not grouped.
    `workers` gives each worker's `community` (the largest membership; the first on a tie), `status` and
    `n_labels`. `matrices` is (communities, classes, answers), the members' mean weighted by membership.
    """

    memberships: pd.DataFrame
    workers: pd.DataFrame
    matrices: np.ndarray
    descriptions: pd.Series
    classes: pd.Index
    answers: pd.Index
    by: Basis
    min_labels: int

    def __len__(self) -> int:
        return len(self.descriptions)

    @property
    def community(self) -> pd.Series:
        """Each worker's main community."""
        return self.workers["community"]

    @cached_property
    def prototypes(self) -> "xarray.DataArray":
        """`matrices`, labelled (community, true_class, answer)."""
        import xarray

        names = {"community": self.descriptions.index, "true_class": self.classes, "answer": self.answers}
        coords = {dim: np.asarray(index) for dim, index in names.items()}
        return xarray.DataArray(self.matrices, dims=list(coords), coords=coords)

    def table(self) -> pd.DataFrame:
        """`workers`, with a column `membership_<community>` for each community."""
        return pd.concat([self.workers, self.memberships.add_prefix("membership_")], axis=1)

    def prototype_table(self) -> pd.DataFrame:
        """The prototypes as rows of community, true_class, answer and probability."""
        names = ["community", "true_class", "answer"]
        cells = pd.MultiIndex.from_product([self.descriptions.index, self.classes, self.answers], names=names)
        return cells.to_frame(index=False).assign(probability=self.matrices.ravel())

    def summary(self) -> pd.DataFrame:
        """Each community's number of workers and of labels, and its description."""
        sizes = self.workers.groupby("community")["n_labels"].agg(workers="size", labels="sum")
        return sizes.reindex(self.descriptions.index, fill_value=0).assign(description=self.descriptions)

    def plot_prototypes(self, axs: Any = None) -> Any:
        """Draw each community's prototype, and return the axes."""
        from ibcc.report.plots.crowd import plot_prototypes

        return plot_prototypes(self, axs)

    def __repr__(self) -> str:
        rows = self.summary().itertuples()
        lines = "".join(f"\n  {row.Index} (size {row.workers:,}): {row.description}" for row in rows)
        return f"<Communities: {len(self)} by {self.by}, {self.community.isna().sum():,} workers ungrouped{lines}>"


def find_communities(
    source: Any, gold: Any = None, *, by: Basis = "skill", min_labels: int | None = None, seed: int | None = 0
) -> Communities:
    """Find the communities of a fitted model's workers. Labels, with any gold, are fitted first.

    `by` is "skill" (similar confusion matrices) or "items" (the same items answered). Workers with fewer
    than `min_labels` labels are marked, not grouped; the default is 20, or 3 for each class if that is more,
    and 11 by items.
    """
    view, least = _prepare(source, gold, by, min_labels)
    if view.n_labels.max() < least:
        notify(f"No worker gave {least} labels, which is too few to find communities.")
    return _communities_of(view, view.counts, view.n_labels, by, least, np.random.default_rng(seed))


def _prepare(source: Any, gold: Any, by: Basis, min_labels: int | None) -> tuple[CrowdView, int]:
    """The view of the model, fitted now if `source` is labels, and the labels that a worker needs to be grouped."""
    if by not in ("skill", "items"):
        raise InputError(f"by is {by!r}. Choose 'skill' or 'items'.")
    if min_labels is not None and not min_labels >= 1:
        raise InputError(f"min_labels is {min_labels}. Give a number of labels, 1 or more.")
    if not isinstance(source, Aggregator):
        source = IBCC().fit(source, gold)
    elif gold is not None:
        raise InputError("Gold cannot be added to a fitted model here. Give it to fit(labels, gold).")
    view = CrowdView(source)
    return view, min_labels or (max(20, 3 * len(view.classes)) if by == "skill" else 11)


def _communities_of(
    view: CrowdView,
    counts_of: CountsOf,
    n_labels: np.ndarray,
    by: Basis,
    min_labels: int,
    rng: np.random.Generator,
    rows: np.ndarray | slice = slice(None),
    scale: float | None = None,
) -> Communities:
    """Communities from the given counts, or from the items of the given `rows` (by default all).

    `scale` fixes the distance between matrices that counts as typical.
    """
    eligible = np.flatnonzero(n_labels >= min_labels)
    weights = np.empty((0, 0))
    if len(eligible):
        panel = _choose_panel(eligible, n_labels, min_labels, rng)
        if by == "skill":
            weights = _place_all(view, eligible, _by_skill(view, counts_of, panel, rng, scale))
        else:
            weights = _place_all(view, eligible, _by_items(view, rows, panel, rng))
    placed = ~np.isnan(weights).any(axis=1)
    grouped, weights = eligible[placed], _ranked(weights[placed])

    matrices = np.zeros((weights.shape[1], *view.agreement.shape))
    for positions in view.batches(np.arange(len(grouped))):
        matrices += np.tensordot(weights[positions].T, _mean_matrices(view, counts_of(grouped[positions])), 1)
    matrices = normalised(matrices)

    ids, numbers = view.labels.workers.rename("worker"), pd.RangeIndex(1, len(matrices) + 1, name="community")
    memberships, main = np.full((len(ids), len(numbers)), np.nan), np.zeros(len(ids), np.int64)
    memberships[grouped], main[grouped] = weights, best_class(weights) + 1
    status = np.where(main > 0, 0, np.where(n_labels < min_labels, 1, 2))
    columns = {
        "community": pd.arrays.IntegerArray(main, main == 0),
        "status": pd.Categorical.from_codes(status, [GROUPED, TOO_FEW, APART]),
        "n_labels": n_labels,
    }
    return Communities(
        memberships=pd.DataFrame(memberships, ids, numbers),
        workers=pd.DataFrame(columns, ids),
        matrices=matrices,
        descriptions=pd.Series([describe(matrix, view) for matrix in matrices], numbers, str, "description"),
        classes=view.classes,
        answers=view.labels.answers,
        by=by,
        min_labels=min_labels,
    )


def _place_all(view: CrowdView, workers: np.ndarray, place: Placing) -> np.ndarray:
    parts = []
    with track("Placing workers", len(workers)) as advance:
        for batch in view.batches(workers, PANEL):
            parts.append(place(batch))
            advance(len(batch))
    return np.concatenate(parts)


def _choose_panel(
    eligible: np.ndarray, n_labels: np.ndarray, min_labels: int, rng: np.random.Generator
) -> np.ndarray:
    """All eligible workers, or a sample that favours those who are well measured."""
    if len(eligible) <= PANEL:
        return eligible
    weights = np.minimum(n_labels[eligible], 10.0 * min_labels) ** 2
    return np.sort(rng.choice(eligible, PANEL, replace=False, p=weights / weights.sum()))


def _mean_matrices(view: CrowdView, counts: np.ndarray) -> np.ndarray:
    """Posterior mean matrices under a weak prior at the crowd's."""
    return normalised(counts + _SHRINKAGE * view.pooled)


def _ranked(weights: np.ndarray) -> np.ndarray:
    """The memberships of those communities that are someone's main one, largest first."""
    sizes = np.bincount(best_class(weights), minlength=weights.shape[1])
    return normalised(weights[:, np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]])


def _by_skill(
    view: CrowdView, counts_of: CountsOf, panel: np.ndarray, rng: np.random.Generator, scale: float | None
) -> Placing:
    counts = counts_of(panel)
    matrices = _mean_matrices(view, counts)
    grouping = group_by_skill(matrices, counts, rng, scale)
    roots = np.sqrt(matrices)

    def place(workers: np.ndarray) -> np.ndarray:
        distance = hellinger(np.sqrt(_mean_matrices(view, counts_of(workers))), roots)
        return grouping.memberships(skill_similarity(distance, grouping.gamma))

    return place


def _by_items(
    view: CrowdView, rows: np.ndarray | slice, panel: np.ndarray, rng: np.random.Generator
) -> Placing:
    from scipy.sparse import csr_array

    labels = view.labels
    pairs = (labels.worker[rows], labels.item[rows])
    shape = (len(labels.workers), len(labels.items))
    answered = csr_array((np.ones(len(pairs[0]), bool), pairs), shape).astype(np.float32)
    totals, by_panel = answered.sum(axis=1), answered[panel].T.tocsr()

    def similarity(workers: np.ndarray, shared_with: Any) -> np.ndarray:
        both = (answered[workers] @ shared_with).toarray()
        return np.where(workers[:, None] == panel, 0, both / (totals[workers, None] + totals[panel]))

    in_half = rng.random((shape[1], 1)) < 0.5
    halves = [similarity(panel, by_panel.multiply(half).tocsr()) for half in (in_half, ~in_half)]
    grouping = group_by_items(halves[0], halves[1], rng)
    greatest = max((halves[0] + halves[1]).max(), 1e-12)
    return lambda workers: grouping.memberships(similarity(workers, by_panel) / greatest)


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
    if not 2 <= periods <= MAX_PERIODS:
        raise InputError(f"periods is {periods}. Give a number from 2 to {MAX_PERIODS}.")
    view, least = _prepare(source, gold, by, min_labels)
    labels, rng = view.labels, np.random.default_rng(seed)
    order = time_order(labels)
    start, places = group(labels.worker[order], len(labels.workers))
    rows = order[places]
    if view.is_dynamic:
        keep = 1 - 1 / np.maximum(view.state.memory, least)
    else:
        keep = 1 - 1 / np.maximum(view.n_labels / (2 * periods), 2 * least)
    scale = _typical_distance(view, least, rng)

    tracker = _Tracker()
    for period in range(1, periods + 1):
        so_far = order[: max(1, len(order) * period // periods)]
        given = np.bincount(labels.worker[so_far], minlength=len(labels.workers))

        def counts_of(workers: np.ndarray, given: np.ndarray = given) -> np.ndarray:
            return view.tally(start[workers], start[workers] + given[workers], rows, keep[workers])

        found = _communities_of(view, counts_of, given, by, least, rng, so_far, scale)
        tracker.add(found, period, len(so_far) if labels.time is None else labels.time[so_far[-1]])
    return CommunityHistory(
        *(pd.concat(parts, ignore_index=True) for parts in (tracker.members, tracker.groups))
    )


def _typical_distance(view: CrowdView, least: int, rng: np.random.Generator) -> float:
    """One scale for all periods, so that a change in the communities is a change in the workers."""
    panel = _choose_panel(np.flatnonzero(view.n_labels >= least), view.n_labels, least, rng)
    if not len(panel):
        raise InputError(f"No worker gave {least} labels, which is too few to follow communities over time.")
    roots = np.sqrt(_mean_matrices(view, view.counts(panel)))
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
