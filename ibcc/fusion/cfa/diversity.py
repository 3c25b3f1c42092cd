"""A scoring system's scores, ranks and scores by rank, and how much systems differ in them.

`scores` is anything that `as_profiles` reads.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ibcc.errors import InputError
from ibcc.fusion.profiles import Floats, Profiles, as_profiles
from ibcc.kernels.combiners import borda_points
from ibcc.kernels.grouping import TIE_TOLERANCE
from ibcc.kernels.threads import run_all, thread_count

NORMALISATIONS = ("min-max", "none")


def normalised(scores: Any, normalise: str | None = "min-max") -> Profiles:
    """Profiles in which each system runs from 0 to 1. A constant system becomes zeros."""
    profiles = as_profiles(scores)
    if normalise is None or normalise == "none":
        return profiles
    if normalise != "min-max":
        raise InputError(f"normalise is {normalise!r}. Choose from {', '.join(NORMALISATIONS)}.")
    values = np.multiply(profiles.scores, 0.5, order="C")  # Halved, so that no range overflows.
    for system in values:
        system -= np.fmin.reduce(system, axis=None)
        system /= np.fmax.reduce(system, axis=None) or 1
    return replace(profiles, scores=values)


def average_ranks(values: Floats, tolerance: float = 0.0) -> Floats:
    """Rank values[n], 1 for the highest. Ties take their average rank, and NaN has none.

    Neighbours tie if they differ by no more than `tolerance`, relative to their size.
    """
    ranks, present = np.full(len(values), np.nan), ~np.isnan(values)
    if not present.all():
        ranks[present] = average_ranks(values[present], tolerance)
        return ranks
    order = np.argsort(values)[::-1]
    ordered = values[order]
    apart = ordered[:-1] > (ordered[1:] + tolerance * np.abs(ordered[1:]) if tolerance else ordered[1:])
    if apart.all():
        ranks[order] = np.arange(1.0, len(order) + 1)
    else:
        edges = np.r_[0, np.flatnonzero(apart) + 1, len(order)]
        ranks[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks


def ranked(scores: Any) -> Profiles:
    """Profiles of ranks: of the items in a table, or else of each item's classes.

    A system that left some out has its ranks stretched over the full range, as in Borda's count.
    """
    profiles = as_profiles(scores)
    if not profiles.is_table:
        points = profiles.map_blocks(lambda block: borda_points(block.copy()).swapaxes(0, 1))
        return replace(profiles, scores=len(profiles.classes) - points.swapaxes(0, 1))

    def stretched(values: Floats) -> Floats:
        ranks, n = average_ranks(values), int(np.count_nonzero(~np.isnan(values)))
        return (len(values) + 1) / 2 + (ranks - (n + 1) / 2) * ((len(values) - 1) / max(n - 1, 1))

    rows = run_all(stretched, profiles.table.T, thread_count(None, profiles.scores.size))
    return replace(profiles, scores=np.array(rows)[:, :, None])


def score_function(scores: Any, normalise: str | None = "min-max") -> pd.DataFrame:
    """Each system's normalised scores, items x systems (or items x (system, class))."""
    return _as_frame(normalised(scores, normalise))


def rank_function(scores: Any) -> pd.DataFrame:
    """Each system's ranks, shaped like `score_function`: 1 is best, and ties take their average rank."""
    return _as_frame(ranked(scores))


def rank_score_function(scores: Any, normalise: str | None = "min-max") -> pd.DataFrame:
    """Each system's scores sorted downwards, ranks x systems.

    A system that left items out is read at the same quantiles as the others. For classifiers x items x
    classes, the ranks are those of an item's classes, and the curves are averaged over the items.
    """
    profiles = normalised(scores, normalise)
    curves = [_curve(system.T if profiles.is_table else system) for system in profiles.scores]
    ranks = pd.RangeIndex(1, len(curves[0]) + 1, name="rank")
    return pd.DataFrame(np.array(curves).T, index=ranks, columns=profiles.classifiers, copy=False)


def _curve(rows: Floats) -> Floats:
    """The mean of the sorted rows, each stretched over its missing entries."""
    length, counts = rows.shape[1], np.count_nonzero(~np.isnan(rows), axis=1)
    ordered = 0.0 - np.sort(-rows, axis=1)
    if (counts < length).any():
        places = (2 * np.arange(length) + 1) * counts[:, None] // (2 * length)
        ordered = np.take_along_axis(ordered, places, axis=1)[counts > 0]
    return ordered.mean(axis=0) if len(ordered) else np.full(length, np.nan)


def _as_frame(profiles: Profiles) -> pd.DataFrame:
    if profiles.is_table:
        return pd.DataFrame(profiles.table, index=profiles.items, columns=profiles.classifiers)
    columns = pd.MultiIndex.from_product([profiles.classifiers, profiles.classes], names=["system", "class"])
    return pd.DataFrame(np.hstack(list(profiles.scores)), index=profiles.items, columns=columns)


def cognitive_diversity(scores: Any, measure: str = "rms", normalise: str | None = "min-max") -> pd.DataFrame:
    """The gap between each pair's rank-score functions, systems x systems.

    `measure` is "rms", its root mean square, or "area", its mean size. Neither looks at which item
    got which score, so shuffling a system's scores changes nothing.
    """
    from scipy.spatial.distance import pdist, squareform

    if measure not in ("rms", "area"):
        raise InputError(f"measure is {measure!r}. Choose 'rms' or 'area'.")
    curves = rank_score_function(scores, normalise)
    metric, size = ("euclidean", len(curves) ** 0.5) if measure == "rms" else ("cityblock", len(curves))
    gaps = squareform(pdist(curves.to_numpy().T, metric)) / size
    return pd.DataFrame(gaps, index=curves.columns, columns=curves.columns)


def diversity_strength(scores: Any, measure: str = "rms", normalise: str | None = "min-max") -> pd.Series:
    """Each system's mean cognitive diversity from the others."""
    gaps = cognitive_diversity(scores, measure, normalise)
    return pd.Series(mean_gaps(gaps.to_numpy()), index=gaps.index, name="strength")


def mean_gaps(gaps: Floats) -> Floats:
    """Each row's mean off the diagonal, passing over systems that scored nothing."""
    return np.nansum(gaps, axis=1) / (np.count_nonzero(~np.isnan(gaps), axis=1) - 1).clip(1)


def group_diversity(scores: Any, measure: str = "rms", normalise: str | None = "min-max") -> float:
    """The diversity of any number of systems: the mean cognitive diversity of their pairs."""
    return float(_each_pair(cognitive_diversity(scores, measure, normalise)).mean())


def diversity_rank_score(
    scores: Any = None,
    measure: str = "rms",
    normalise: str | None = "min-max",
    *,
    pairs: Mapping[Any, Any] | Sequence[Any] | None = None,
) -> pd.DataFrame:
    """Pairs of systems from the most diverse to the least, with the columns diversity and rank.

    Give `scores` for all pairs of its systems, or `pairs`: a table of two systems for each trial.
    Tied pairs keep their order and share their average rank.
    """
    if (scores is None) == (pairs is None):
        raise InputError(
            "Give either scores, for all pairs of its systems, or pairs=, with a table for each."
        )
    if pairs is None:
        diversity = _each_pair(cognitive_diversity(scores, measure, normalise))
    else:
        named = pairs if isinstance(pairs, Mapping) else dict(enumerate(pairs))
        diversity = pd.Series(
            {name: group_diversity(pair, measure, normalise) for name, pair in named.items()}
        )
    rank = average_ranks(diversity.to_numpy(dtype=float), TIE_TOLERANCE)
    return pd.DataFrame({"diversity": diversity, "rank": rank}).sort_values("rank", kind="stable")


def score_correlation(scores: Any) -> pd.DataFrame:
    """Pearson's correlation of each pair's scores, over what both scored. A constant system gives NaN."""
    return _correlations(scores, lambda first, second: np.corrcoef(first, second)[0, 1])


def kendall_tau(scores: Any) -> pd.DataFrame:
    """Kendall's tau-b of each pair's scores, over what both scored. A constant system gives NaN."""
    from scipy.stats import kendalltau

    return _correlations(scores, lambda first, second: kendalltau(first, second).statistic)


def _correlations(scores: Any, correlate: Callable[[Floats, Floats], float]) -> pd.DataFrame:
    profiles = as_profiles(scores)
    rows = np.ascontiguousarray(profiles.scores).reshape(len(profiles.classifiers), -1)
    present, table = ~np.isnan(rows), np.full((len(rows), len(rows)), np.nan)
    for i, j in itertools.combinations_with_replacement(range(len(rows)), 2):
        both = present[i] & present[j]
        first, second = (rows[i], rows[j]) if both.all() else (rows[i, both], rows[j, both])
        if len(first) and np.ptp(first) and np.ptp(second):
            table[i, j] = table[j, i] = 1.0 if i == j else correlate(first, second)
    return pd.DataFrame(table, index=profiles.classifiers, columns=profiles.classifiers)


def _each_pair(table: pd.DataFrame) -> pd.Series:
    first, second = np.triu_indices(len(table), 1)
    names = pd.MultiIndex.from_arrays([table.index[first], table.index[second]], names=["first", "second"])
    return pd.Series(table.to_numpy()[first, second], index=names)
