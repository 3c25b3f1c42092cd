"""Workers who are not independent, such as models trained on the same data, and what their labels are worth.

Two workers agree partly because both see the class. How much of their agreement that explains can be read
from outsiders: if all are independent given the class, cov(a, b) = cov(a, x) cov(b, y) / cov(x, y) for any
others x and y (Spearman's tetrads). What is left over is the correlation ρ of their errors, and a label that
shares errors with others counts as 1 / (1 + Σρ) of one. Shared errors mislead twice, since they also pass for
the members' being right and so flatter their matrices. So ρ enters that sum as 1 − (1 − ρ)².
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing
from ibcc.kernels.blocks import expand_ranges
from ibcc.kernels.compile import kernel
from ibcc.kernels.grouping import group
from ibcc.text import quoted

# Undeclared workers are compared only where their kappa reaches this.
_LEAST_KAPPA = 0.6
# Hard items and shared habits give ordinary workers a ρ of up to the first, and the calibration allows for
# that. So a group starts only where ρ is surely higher. It then takes in those who reach the second.
_ORDINARY_CORRELATION, _JOINING_CORRELATION = 0.4, 0.25
# A few experts in a crowd that shares a misconception look like a group too, and labels cannot tell which they
# are. So those with less than this share of their items' labels are left alone, unless they all but copy.
_OUTVOTING_SHARE, _COPYING_CORRELATION = 0.4, 2 / 3
# The standard errors that make a finding sure.
_SURENESS = 3.0
# The ρ of a declared group until the labels show otherwise, and the disagreements that any assumption is worth.
_DECLARED_CORRELATION, _ASSUMED_DISAGREEMENTS = 0.6, 3.0
_LEAST_SHARED = 20
# The search covers the busiest workers, on evenly spaced items, so that its cost does not grow with the data.
_MOST_WORKERS, _MOST_LABELS, _MOST_CELLS = 300, 60_000, 400_000


class Weighing(NamedTuple):
    table: pd.DataFrame
    """A row for each worker in a group: the `group`, its `basis`, and a label's `weight`.

    The basis is "found", "declared", or "assumed" for a declared group whose worth could not be measured.
    """
    weight: np.ndarray | None
    """(workers,), or None if all are independent."""


def describe(table: pd.DataFrame | None) -> list[str]:
    """A sentence on what each group of a `Weighing.table` counts for."""
    sentences = []
    for name, members in () if table is None else table.groupby("group", sort=False):
        worth = f"{members['weight'].sum():.1f} independent workers, not {len(members):,}"
        named = f"The group {quoted(name)} ({listing(members.index, 4)})"
        by_basis = {
            "declared": f"{named} counts as {worth}.",
            "assumed": f"{named} is assumed to count as {worth}, since too few other workers can show its worth.",
            "found": f"The workers {listing(members.index)} nearly copy each other, errors included. "
            f"They count as {worth}.",
        }
        sentences.append(by_basis[members["basis"].iloc[0]])
    return sentences


def weigh_groups(labels: Labels, declared: Mapping[Any, Any] | None = None, search: bool = True) -> Weighing:
    """Weigh the `declared` groups, each a name and its workers, and with `search` any others that show."""
    named = declared_groups(labels, declared)
    if not named and not search:
        return Weighing(_table(labels, {}, {}, np.empty(0)), None)
    panel, shared = _Panel(labels), np.zeros(len(labels.workers))
    basis = {}
    # Two groups that witness each other cannot both be measured. What they do not share is laid to the tighter.
    at_first = {name: panel.within(members, _DECLARED_CORRELATION) for name, members in named.items()}
    for name in sorted(named, key=lambda name: -at_first[name][0]):
        members, is_measured = named[name], at_first[name][1] < np.inf
        correlation, error = panel.within(members, _DECLARED_CORRELATION)
        if correlation := 0.0 if is_measured and error == np.inf else max(correlation, 0.0):
            shared[members] = _twice(correlation) * (_company(labels, members, members) - 1)
        if correlation > _JOINING_CORRELATION:
            panel.unite(members)
        basis[name] = "declared" if is_measured else "assumed"
    found = []
    for joins in _found(labels, list(_joins(panel, list(named.values())))) if search else ():
        found.append(np.sort(joins[-1].members))
        # A join within the group had the rest of it as witnesses, which hides what they all share.
        inherited = np.zeros(len(shared))
        for first, second, correlation, _ in reversed(joins):
            inherited[first] = inherited[second] = correlation = max(correlation, inherited[first[0]])
            shared[first] += _twice(correlation) * _company(labels, first, second)
            shared[second] += _twice(correlation) * _company(labels, second, first)
    groups = named | {f"found {number}": members for number, members in enumerate(found, 1)}
    weight = 1 / (1 + shared)
    return Weighing(_table(labels, groups, basis, weight), weight if groups else None)


def _twice(correlation: float) -> float:
    return 1 - (1 - correlation) ** 2


def declared_groups(labels: Labels, declared: Mapping[Any, Any] | None) -> dict[str, np.ndarray]:
    """Each group's worker codes, from the labels' own column and then from the setting."""
    names = np.full(len(labels.workers), None, object)
    if labels.worker_groups is not None:
        names[:] = labels.worker_groups.reindex(labels.workers).to_numpy(object, na_value=None)
    claimed = np.zeros(len(names), np.bool_)
    for name, workers in (declared or {}).items():
        workers = pd.Index([workers] if np.isscalar(workers) else list(workers))
        codes = match(workers, labels.workers)
        if (codes < 0).any():
            raise InputError(
                f"The group {listing([name])} names {listing(workers[codes < 0])}, who gave no label. "
                f"The workers are {listing(labels.workers)}."
            )
        if claimed[codes].any():
            raise InputError(f"{listing(workers[claimed[codes]])} cannot be in two groups. Choose one.")
        names[codes], claimed[codes] = name, True
    members = pd.Series(names).groupby(names, sort=False).indices
    return {str(name): codes for name, codes in members.items() if len(codes) > 1}


def _table(
    labels: Labels, groups: Mapping[str, np.ndarray], basis: Mapping[str, str], weight: np.ndarray
) -> pd.DataFrame:
    codes = np.concatenate([np.empty(0, np.intp), *groups.values()])
    names = [name for name, members in groups.items() for _ in members]
    columns = {"group": names, "basis": [basis.get(name, "found") for name in names], "weight": weight[codes]}
    return pd.DataFrame(columns, labels.workers[codes].rename("worker"))


def _company(labels: Labels, workers: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `workers`, the mean number of labels that `others` gave on that worker's items."""
    n_workers = len(labels.workers)
    by_others = np.bincount(others, minlength=n_workers)[labels.worker]
    on_item = np.bincount(labels.item, by_others)[labels.item]
    return (np.bincount(labels.worker, on_item) / np.bincount(labels.worker))[workers]


class _Panel:
    """A sample of the items, on which sets of workers are compared with the rest."""

    def __init__(self, labels: Labels) -> None:
        start, order = labels.by_item
        self.n_answers, self.n_workers = len(labels.answers), len(labels.workers)
        sizes = np.diff(start)
        items = np.flatnonzero(sizes > 1)
        step = max(sizes[items].sum() // _MOST_LABELS, len(items) * self.n_answers // _MOST_CELLS)
        items = items[:: 1 + step]
        self.start = np.r_[0, sizes[items].cumsum()]
        self.item, places = expand_ranges(start, items)
        rows = order[places]
        self.worker, self.answer = labels.worker[rows], labels.answer[rows]
        self._by_worker = group(self.worker, self.n_workers)
        self.n_labels = np.diff(self._by_worker[0])
        self.is_witness = np.ones(self.n_workers, np.bool_)

    def unite(self, members: np.ndarray) -> None:
        """Let only the busiest of these workers bear witness on others, as their agreement shows nothing."""
        self.is_witness[members] = members == members[self.n_labels[members].argmax()]

    def within(self, members: np.ndarray, assumed: float) -> tuple[float, float]:
        """The `correlation` between two halves of a group."""
        return self.correlation(members[::2], members[1::2], assumed)

    def correlation(self, first: np.ndarray, second: np.ndarray, assumed: float) -> tuple[float, float]:
        """ρ between the errors of two sets of workers, and its standard error, by the Bayesian bootstrap."""
        counts = self._answers_by_side(first, second)
        if (n_items := counts.shape[1]) < _LEAST_SHARED:
            return assumed, np.inf
        sizes = counts.sum(axis=2)
        shares = counts / sizes[:, :, None]
        agree = np.einsum("sia,tia->sti", shares, shares)
        agree[2, 2] = (agree[2, 2] * sizes[2] - 1) / (sizes[2] - 1)  # No label agrees with itself.
        draws = np.random.default_rng(0).exponential(size=(50, n_items))
        draws[0] = 1
        draws /= draws.sum(axis=1, keepdims=True)
        means = draws @ shares
        chance = np.einsum("sda,tda->std", means, means)
        covariance = agree @ draws.T - chance
        if covariance[2, 2, 0] <= _SURENESS * covariance[2, 2].std() + 1e-9:
            return assumed, np.inf  # Witnesses who only guess can tell nothing.
        explained = covariance[0, 2].clip(0) * covariance[1, 2].clip(0) / covariance[2, 2].clip(1e-9)
        expected = n_items * (1 - chance[0, 1] - explained).clip(0)
        observed = n_items * (1 - chance[0, 1] - covariance[0, 1])
        ratio = (observed + _ASSUMED_DISAGREEMENTS * (1 - assumed)) / (expected + _ASSUMED_DISAGREEMENTS)
        # A bootstrap cannot show the luck in a count of no disagreements, which is a Poisson variable.
        error = np.hypot(ratio.std(), _ASSUMED_DISAGREEMENTS / (expected[0] + _ASSUMED_DISAGREEMENTS))
        return float(1 - ratio[0]), float(error)

    def _answers_by_side(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(3, items, answers): the counts of both sets and of the witnesses, where both met two witnesses."""
        side = np.where(self.is_witness, 2, 3)
        side[first], side[second] = 0, 1
        # Only the items of the smaller set can count, and they are usually few.
        start, order = self._by_worker
        smaller = min(first, second, key=lambda workers: self.n_labels[workers].sum())
        items = np.unique(self.item[order[expand_ranges(start, smaller)[1]]])
        item, rows = expand_ranges(self.start, items)
        shape = 4, len(items), self.n_answers
        cell = (side[self.worker[rows]] * len(items) + item) * self.n_answers + self.answer[rows]
        counts = np.bincount(cell, minlength=math.prod(shape)).reshape(shape)[:3]
        return counts[:, (counts.sum(axis=2) > np.array([[0], [0], [1]])).all(axis=0)]


class _Join(NamedTuple):
    """Two sets of workers, the ρ between them or 0 if that is in doubt, and the least that it surely is."""

    first: np.ndarray
    second: np.ndarray
    correlation: float
    least: float

    @property
    def members(self) -> np.ndarray:
        return np.r_[self.first, self.second]


def _found(labels: Labels, joins: list[_Join]) -> Iterator[list[_Join]]:
    """The joins that make up each group, with the widest last."""
    taken = np.zeros(len(labels.workers), np.bool_)
    for at, widest in reversed(list(enumerate(joins))):
        if widest.correlation and not taken[widest.first[0]]:
            members = widest.members
            taken[members] = True
            within = [join for join in joins[: at + 1] if join.first[0] in members]
            own, every = (
                _company(labels, members, others).sum() for others in (members, np.arange(len(taken)))
            )
            if own >= _OUTVOTING_SHARE * every or max(join.least for join in within) > _COPYING_CORRELATION:
                yield within


def _joins(panel: _Panel, declared: list[np.ndarray]) -> Iterator[_Join]:
    """Join undeclared workers by average linkage on kappa, from the closest."""
    activity = panel.n_labels.copy()
    for members in declared:
        activity[members] = 0
    busiest = np.argsort(-activity, kind="stable")[:_MOST_WORKERS]
    busiest = busiest[activity[busiest] >= _LEAST_SHARED]
    place = np.full(panel.n_workers, -1)
    place[busiest] = np.arange(len(busiest))
    both, agree, habits = _pair_counts(
        panel.start, place[panel.worker], panel.answer, len(busiest), panel.n_answers
    )
    habits /= activity[busiest, None]
    chance = both * (habits @ habits.T)
    # Summed over pairs of labels: their number, their agreement beyond chance, and the most that it could be.
    sums = np.stack([both, agree - chance, both - chance])
    clusters = [busiest[at : at + 1] for at in range(len(busiest))]
    kappa = _kappa(sums)
    while kappa.max(initial=0) >= _LEAST_KAPPA:
        a, b = np.unravel_index(kappa.argmax(), kappa.shape)
        first, second = clusters[a], clusters[b]
        clusters[a] = np.r_[first, second]
        correlation, error = panel.correlation(first, second, 0.0)
        grows = not panel.is_witness[clusters[a]].all() and correlation > _JOINING_CORRELATION
        least = correlation - _SURENESS * error
        if is_sure := least > (0 if grows else _ORDINARY_CORRELATION):
            panel.unite(clusters[a])
        yield _Join(first, second, correlation * is_sure, least)
        sums[:, a] += sums[:, b]
        sums[:, a, [a, b]] = sums[:, b] = sums[:, :, b] = kappa[b] = kappa[:, b] = 0
        sums[:, :, a] = sums[:, a]
        kappa[a] = kappa[:, a] = _kappa(sums[:, a])


def _kappa(sums: np.ndarray) -> np.ndarray:
    return np.where(sums[0] >= _LEAST_SHARED, sums[1] / sums[2].clip(1), 0)


@kernel
def _pair_counts(
    start: np.ndarray, worker: np.ndarray, answer: np.ndarray, n_workers: int, n_answers: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The items that each two workers share, those on which they agree, and each worker's answers."""
    both, agree = np.zeros((n_workers, n_workers)), np.zeros((n_workers, n_workers))
    habits = np.zeros((n_workers, n_answers))
    for item in range(len(start) - 1):
        for row in range(start[item], start[item + 1]):
            if worker[row] >= 0:
                habits[worker[row], answer[row]] += 1
                for other in range(start[item], start[item + 1]):
                    if worker[other] >= 0 and worker[other] != worker[row]:
                        both[worker[row], worker[other]] += 1
                        agree[worker[row], worker[other]] += answer[row] == answer[other]
    return both, agree, habits
