"""The consensus of several ways to group the same objects (Fred and Jain's evidence accumulation)."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from ibcc.errors import InputError, listing
from ibcc.kernels.compile import kernel
from ibcc.median.distances import TOLERANCE, Median, first_least, pairwise_distances, stack, weights_for

# Time and memory are quadratic in the number of groups.
MAX_GROUPS = 6000


def joint_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code for each distinct pair of codes, in order of appearance."""
    return pd.factorize(first * (int(second.max()) + 1) + second)[0]


def identical_columns(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the columns of codes (inputs, things) that no input tells apart.

    Returns each thing's group, and the codes (inputs, groups).
    """
    group = np.zeros(labels.shape[1], np.int64)
    for row in labels:
        group = joint_codes(group, row)
    member = np.empty(group.max() + 1, np.intp)
    member[group] = np.arange(len(group))
    return group, labels[:, member]


def share_apart(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(groups, groups): the share of the weight that separates each pair."""
    apart = np.zeros((labels.shape[1],) * 2)
    for row, share in zip(labels, weights / weights.sum(), strict=True):
        np.add(apart, share, out=apart, where=row[:, None] != row)
    return apart


class Dendrogram:
    """Average or single linkage on groups of given sizes, which SciPy's `linkage` cannot take."""

    def __init__(self, apart: np.ndarray, sizes: np.ndarray, single: bool = False) -> None:
        pairs, heights = _nearest_neighbour_chain(apart.copy(), sizes.astype(np.float64), single)
        order = np.argsort(heights.round(12), kind="stable")
        self.pairs, self.heights = pairs[order], heights[order]

    def cut(self, n_clusters: int) -> np.ndarray:
        """Each group's cluster, from 0."""
        parent = np.arange(len(self.pairs) + 1)
        absorbed, kept = self.pairs[: len(parent) - n_clusters].T
        parent[absorbed] = kept
        while not np.array_equal(above := parent[parent], parent):
            parent = above
        return np.unique(parent, return_inverse=True)[1]


@kernel
def _nearest_neighbour_chain(
    apart: np.ndarray, sizes: np.ndarray, single: bool
) -> tuple[np.ndarray, np.ndarray]:
    n = len(sizes)
    pairs, heights = np.zeros((n - 1, 2), np.int64), np.zeros(n - 1)
    chain, depth = np.zeros(n + 1, np.int64), 0
    for merge in range(n - 1):
        while True:
            if depth == 0:
                chain[0], depth = 0, 1
                while sizes[chain[0]] == 0:
                    chain[0] += 1
            tip = chain[depth - 1]
            previous = chain[depth - 2] if depth > 1 else -1
            nearest, least = previous, apart[tip, previous] if depth > 1 else np.inf
            for other in range(n):
                if apart[tip, other] < least and sizes[other] > 0 and other != tip:
                    nearest, least = other, apart[tip, other]
            if nearest == previous:
                break
            chain[depth] = nearest
            depth += 1
        depth -= 2
        pairs[merge, 0], pairs[merge, 1], heights[merge] = tip, nearest, least
        share = sizes[tip] / (sizes[tip] + sizes[nearest])
        for other in range(n):
            ours, theirs = apart[nearest, other], apart[tip, other]
            joined = min(ours, theirs) if single else ours + share * (theirs - ours)
            apart[nearest, other] = apart[other, nearest] = joined
        sizes[nearest] += sizes[tip]
        sizes[tip] = 0
    return pairs, heights


def pair_distance(first: Any, second: Any) -> float:
    """The number of pairs of objects that one clustering puts together and the other apart."""
    return _pair_distance(*_as_codes([first, second]))


def clustering_median(
    clusterings: Sequence[Any],
    weights: Any = None,
    *,
    n_clusters: int | Literal["gap"] | None = None,
    linkage: Literal["average", "single"] = "average",
) -> Median:
    """One clustering from several. Each lists a label for every object, or maps objects to labels.

    Objects are linked by how often the inputs put them together. The tree is cut into `n_clusters`; or in its
    widest gap, for "gap"; or by default where most of the weight starts to separate, which gives the cut of
    least `pair_distance`. After average linkage, objects move between clusters while that lowers the cost.
    Clusters are numbered in order of appearance. `agreement` is each object's mean Jaccard overlap between its
    cluster here and in the inputs.
    """
    weights, clusterings = weights_for(clusterings, weights), list(clusterings)
    if linkage not in ("average", "single"):
        raise InputError(f"linkage is {linkage!r}. Choose 'average' or 'single'.")
    codes = _as_codes(clusterings)
    group, distinct = identical_columns(codes)
    sizes = np.bincount(group)
    if len(sizes) > MAX_GROUPS:
        raise InputError(
            f"The clusterings tell {len(sizes):,} kinds of object apart, and the limit is {MAX_GROUPS:,}. "
            "Combine them on a sample of the objects."
        )
    apart = share_apart(distinct, weights)
    tree = Dendrogram(apart, sizes, single=linkage == "single")
    cluster = tree.cut(_how_many(n_clusters, tree.heights))
    if linkage == "average":
        _move_while_better(cluster, apart, sizes, keep_count=n_clusters is not None)
    result = pd.factorize(cluster[group])[0]

    distances = np.array([_pair_distance(result, row) for row in codes])
    agreement = np.average([_overlap(result, row) for row in codes], axis=0, weights=weights)
    named = isinstance(clusterings[0], Mapping)
    value = dict(zip(clusterings[0], result.tolist(), strict=True)) if named else result
    pairwise = partial(pairwise_distances, list(codes), _pair_distance)
    return Median(value, distances, weights, not distances.any(), agreement, pairwise=pairwise)


def label_codes(labels: Any, name: str) -> np.ndarray:
    """Labels of any type and shape as codes from 0."""
    array = labels if isinstance(labels, np.ndarray) else np.array(labels, dtype=object)
    try:
        codes = pd.factorize(array.ravel())[0]
    except TypeError:
        raise InputError(f"The {name} must hold single labels, in lists of equal length.") from None
    if (codes < 0).any():
        raise InputError(f"The {name} hold a missing label. Give a label to every element.")
    return codes.reshape(array.shape)


def _as_codes(clusterings: list[Any]) -> np.ndarray:
    if all(isinstance(one, Mapping) for one in clusterings):
        names = list(clusterings[0])
        for one in clusterings:
            if odd := one.keys() ^ names:
                raise InputError(
                    f"Every clustering must place the same objects, but some lack {listing(sorted(odd, key=str))}."
                )
        clusterings = [[one[name] for name in names] for one in clusterings]
    return stack(clusterings, "clusterings", 1, label_codes)


def _shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each object, the number that are with it in both clusterings, itself included."""
    joint = joint_codes(first, second)
    return np.bincount(joint)[joint]


def _pair_distance(first: np.ndarray, second: np.ndarray) -> float:
    together = (np.bincount(first) ** 2).sum() + (np.bincount(second) ** 2).sum()
    return float(together / 2 - _shared(first, second).sum())


def _overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = _shared(first, second)
    return both / (np.bincount(first)[first] + np.bincount(second)[second] - both)


def _how_many(n_clusters: int | str | None, heights: np.ndarray) -> int:
    most = len(heights) + 1
    if n_clusters is None:
        return most - int(np.count_nonzero(heights < 0.5 - TOLERANCE))
    if n_clusters == "gap":
        return most - first_least(-np.diff(np.r_[0, heights, 1]))
    if not isinstance(n_clusters, int | np.integer) or not 1 <= n_clusters <= most:
        raise InputError(
            f"n_clusters is {n_clusters!r}. Give 'gap', or a whole number from 1 to {most}, "
            "the most groups that these clusterings tell apart."
        )
    return int(n_clusters)


def _move_while_better(cluster: np.ndarray, apart: np.ndarray, sizes: np.ndarray, keep_count: bool) -> None:
    members = np.bincount(cluster, minlength=len(cluster))
    moved = True
    while moved:
        moved = False
        for group in range(len(cluster)):
            home = cluster[group]
            if keep_count and members[home] == 1:
                continue
            # What joining each cluster adds to the cost; an empty cluster adds nothing.
            strain = (2 * apart[group] - 1) * sizes
            strain[group] = 0
            added = np.bincount(cluster, strain, len(cluster))
            if keep_count:
                added[members == 0] = np.inf
            best = first_least(added)
            if added[best] < added[home] - 1e-6:
                members[home] -= 1
                members[best] += 1
                cluster[group], moved = best, True
