"""A scoring system's three functions: its scores, its ranks, and its scores sorted by rank."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ibcc.errors import InputError
from ibcc.fusion.profiles import Floats, Profiles, as_profiles
from ibcc.kernels.combiners import borda_points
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
