"""Fixed rules that combine classifiers' scores and need no training."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ibcc.errors import InputError, listing, notify
from ibcc.fusion.profiles import Floats, Profiles, as_profiles
from ibcc.kernels.combiners import borda_points, commonest_vectors, top_classes
from ibcc.kernels.grouping import TIE_TOLERANCE
from ibcc.models.base import best_class

RULES = (
    *("sum", "mean", "product", "geometric-mean", "min", "max", "median", "borda"),
    *("micro-majority", "macro-majority"),
)
_LOG_RANGE = np.log(np.finfo(float).tiny), np.log(np.finfo(float).max)


def combine(
    scores: Any,
    rule: str = "mean",
    weights: Any = None,
    *,
    multilabel: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Fuse scores by one of `RULES`; higher is better under all of them.

    `scores` is anything that `as_profiles` reads. The result is a frame of items x classes, which `decide`
    turns into labels, or a series for a table of items x systems.

    - A missing score is left out; `sum`, `product` and `borda` scale the rest up to the full number of
      classifiers, so that items stay comparable. What nobody scored is NaN.
    - `weights`, a list or a dict by name, count relative to their mean. `min`, `max` and `median` take none.
    - `borda` ranks the classes of each item or, in a table, the items of each system.
    - The majorities read a classifier as asserting its top class or, with `multilabel` and in a table,
      every score above 0.5. `micro-majority` gives the share that assert each class, and
      `macro-majority` the commonest whole vector (the earliest classifier's on a tie).
    """
    if rule not in RULES:
        raise InputError(f"There is no rule {rule!r}. Choose from {listing(RULES, len(RULES))}.")
    profiles = as_profiles(scores)
    weight = profiles.weights(weights)
    count = len(weight)

    def mean_of(change: Callable[[Floats], Floats]) -> Floats:
        return profiles.map_blocks(lambda block: weighted_mean(change(block), weight), n_jobs)

    if rule in _ORDER_STATISTICS:
        if weights is not None:
            raise InputError(f"The {rule} rule takes no weights. Leave them out, or use another rule.")
        fused = profiles.map_blocks(_ORDER_STATISTICS[rule], n_jobs)
    elif rule in ("sum", "mean"):
        fused = mean_of(lambda block: block) * (count if rule == "sum" else 1)
    elif rule in ("product", "geometric-mean"):
        profiles.require_between(0, np.inf, f"The {rule} rule needs scores that are not negative.")
        fused = _from_logs(mean_of(np.log), count if rule == "product" else 1)
    elif rule == "borda" and profiles.is_table:
        fused = weighted_mean(borda_points(profiles.table.T[:, None].copy()), weight).T * count
    elif rule == "borda":
        fused = mean_of(lambda block: borda_points(block.copy())) * count
    elif rule == "micro-majority":
        fused = mean_of(_asserting(profiles, multilabel))
    else:
        crisp = _asserting(profiles, multilabel)
        fused = profiles.map_blocks(lambda block: commonest_vectors(crisp(block), weight), n_jobs)
    return profiles.labelled(fused)


def decide(fused: Any, multilabel: bool = False) -> Any:
    """Labels from fused scores, items x classes: the top class, and the first of any that tie.

    An item without scores gets a missing label. With `multilabel`, or for a series of scores, the result is
    True wherever a score exceeds 0.5, so an even split says no.
    """
    if multilabel or np.ndim(fused) == 1:
        scores = pd.Series(fused) if np.ndim(fused) == 1 else pd.DataFrame(fused)
        return (scores > 0.5 + TIE_TOLERANCE).astype("boolean").mask(scores.isna())
    frame = pd.DataFrame(fused)
    codes = best_present(frame.to_numpy(dtype=float))
    labels = pd.Series(frame.columns[codes], index=frame.index, name="label")
    return labels if codes.min(initial=0) >= 0 else labels.astype(object).mask(codes < 0)


def best_present(scores: Floats) -> np.ndarray:
    """Each row's best column by the shared tie rule, passing over NaN; -1 where all are NaN."""
    missing = np.isnan(scores)
    if not missing.any():
        return best_class(scores)
    return np.where(missing.all(axis=1), -1, best_class(np.where(missing, -np.inf, scores)))


def _asserting(profiles: Profiles, multilabel: bool) -> Callable[[Floats], Floats]:
    """The function that turns a block of these scores into 1 for each asserted class and 0 for the others."""
    if not (multilabel or profiles.is_table):
        return lambda block: top_classes(block.copy())
    profiles.require_between(0, 1, "A score above 0.5 counts as a yes here: scale them to between 0 and 1.")
    return lambda block: np.where(np.isnan(block), np.nan, block > 0.5)


def weighted_mean(block: Floats, weights: Floats) -> Floats:
    """The mean over the first axis, the classifiers, of the values that are present."""
    if not weights.all():  # 0 x infinity would be NaN.
        block, weights = block[weights > 0], weights[weights > 0]
    total = np.einsum("k,kij->ij", weights, block)
    if not np.isnan(total).any():
        return total / weights.sum()
    present = ~np.isnan(block)
    total = np.einsum("k,kij->ij", weights, np.where(present, block, 0.0))
    with np.errstate(invalid="ignore"):
        return total / np.einsum("k,kij->ij", weights, present.astype(float))


def _from_logs(mean_logs: Floats, count: int) -> Floats:
    low, high = (bound / count for bound in _LOG_RANGE)
    if count > 1 and (((mean_logs < low) & (mean_logs > -np.inf)) | (mean_logs > high)).any():
        notify(
            "The products are past a float's range, so these are geometric means, which have the same order."
        )
        count = 1
    return np.exp(mean_logs * count)


def _median(block: Floats) -> Floats:
    ordered = np.sort(block, axis=0)  # NaN sorts last.
    if not np.isnan(ordered[-1]).any():
        return (ordered[(len(block) - 1) // 2] + ordered[len(block) // 2]) / 2
    count = np.count_nonzero(~np.isnan(block), axis=0)
    return np.take_along_axis(ordered, np.stack([(count - 1) // 2, count // 2]), axis=0).mean(axis=0)


_ORDER_STATISTICS: dict[str, Callable[[Floats], Floats]] = {
    "min": np.fmin.reduce,
    "max": np.fmax.reduce,
    "median": _median,
}
