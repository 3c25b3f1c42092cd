"""One score and rank for each item of a table of items x systems, by any combiner that applies."""

import importlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ibcc.errors import InputError, notify
from ibcc.fusion.cfa.combination import combine_ranks, system_weights
from ibcc.fusion.cfa.diversity import average_ranks, normalised
from ibcc.fusion.cfa.search import Judge, Search
from ibcc.fusion.combiners.rules import RULES, combine
from ibcc.fusion.profiles import Floats, Profiles, as_profiles
from ibcc.metrics.intervals import stratified_folds
from ibcc.metrics.scores import TIE_TOLERANCE

_TRAINED = {
    "weighted-vote": "WeightedVoteCombiner",
    "naive-bayes": "NaiveBayesCombiner",
    "decision-templates": "DecisionTemplates",
    "bks": "BehaviourKnowledgeSpace",
    "stacking": "Stacking",
}
TABLE_METHODS = ("score", "rank", *RULES, "cosine", "dempster-shafer", *_TRAINED)


def fuse(
    scores: Any,
    method: str | Search = "score",
    weights: Any = None,
    *,
    normalise: str | None = "min-max",
    gold: Any = None,
    positive: Any = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Fuse a table of items x systems into the columns `score` and `rank`, in the table's order.

    `method` is one of `TABLE_METHODS`, or a `Search`, whose best combination is used. Rank 1 is best,
    and tied items take their average rank. A higher score is better, except under "rank", whose score is
    the mean rank. `weights` is as in `combine_scores`. Combiners that train need `gold`, and give each
    gold item a score from a fit without it. What nobody scored is NaN.
    """
    profiles = as_profiles(scores)
    if not profiles.is_table:
        raise InputError(
            "fuse takes a table of items x systems. For scores by class, use combine_scores, combine_ranks "
            "or combine."
        )
    if isinstance(method, Search):
        if weights is not None:
            raise InputError("The search chose its own weights. Leave them out, or name a method.")
        weights, method = (
            method.best_weights.reindex(profiles.classifiers, fill_value=0),
            method.best["method"],
        )
    if method not in TABLE_METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(TABLE_METHODS)}.")
    weight = system_weights(profiles, weights, normalise, gold, positive)
    if weight is not None and (method == "dempster-shafer" or method in _TRAINED):
        raise InputError(f"The method {method} takes no weights. Leave them out, or use another method.")
    # Scaling cannot change an order, but could round two close scores into a tie.
    scaled = profiles if method in ("rank", "borda") else normalised(profiles, normalise)
    if method in _TRAINED:
        if gold is None:
            raise InputError(f"The method {method} learns from gold. Give it with --gold (gold= in Python).")
        fused = _trained(scaled, method, Judge.of(profiles, gold, positive), seed)
    else:
        fused = np.array(_untrained(scaled, method, weight))
    if scaled is profiles and method in ("score", "sum", "mean"):
        # Raw scores can cancel, and leave only rounding, which no relative tolerance would tie.
        fused[np.abs(fused) < TIE_TOLERANCE * np.fmax.reduce(np.abs(profiles.table), axis=1)] = 0
    fused[np.isnan(profiles.table).all(axis=1)] = np.nan
    if unscored := np.count_nonzero(np.isnan(fused)):
        notify(f"{unscored:,} of {len(fused):,} items have no score from the systems used, and so no rank.")
    rank = average_ranks(-fused if method == "rank" else fused, TIE_TOLERANCE)
    return pd.DataFrame({"score": fused, "rank": rank}, index=profiles.items.rename("item"))


def _untrained(profiles: Profiles, method: str, weight: Floats | None) -> pd.Series:
    if method == "rank":
        return combine_ranks(profiles, weight)
    if method == "cosine":
        from ibcc.fusion.combiners.cosine import combine_cosine

        return combine_cosine(profiles, weights=weight)
    if method == "dempster-shafer":
        from ibcc.fusion.evidence.combination import combine_evidence

        return combine_evidence(profiles).pignistic().iloc[:, 1]
    return combine(profiles, "mean" if method == "score" else method, weight)


def _trained(profiles: Profiles, method: str, judge: Judge, seed: int | None, n_folds: int = 5) -> Floats:
    if np.bincount(judge.truth, minlength=2).min() < 2:
        raise InputError(f"The method {method} needs at least 2 gold items of each class.")
    combiner = getattr(importlib.import_module("ibcc.fusion"), _TRAINED[method])

    def rows(items: np.ndarray) -> Profiles:
        return replace(profiles, scores=profiles.scores[:, items], items=pd.RangeIndex(len(items)))

    def support(training: Judge, wanted: Profiles) -> Floats:
        model = combiner().fit(rows(training.items), training.truth.astype(int))
        no, yes = model.predict_scores(wanted).to_numpy().T
        return (1 + yes - no) / 2 if method == "decision-templates" else yes.copy()

    fused, folds = support(judge, profiles), stratified_folds(judge.truth, n_folds, seed)
    for fold in np.unique(folds):
        held = judge.items[folds == fold]
        fused[held] = support(judge.part(folds != fold), rows(held))
    return fused
