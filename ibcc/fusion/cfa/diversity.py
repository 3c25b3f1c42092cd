"""How much scoring systems differ. `scores` is anything that `as_profiles` reads."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ibcc.errors import InputError
from ibcc.fusion.cfa.rank_score import average_ranks, rank_score_function
from ibcc.fusion.profiles import Floats, as_profiles
from ibcc.metrics.scores import TIE_TOLERANCE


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
