"""One score and rank for each item of a table of items x systems, by any combiner that applies."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.tables import table_suffix, write_table
from ibcc.errors import InputError, notify
from ibcc.files import refuse_inputs, staging
from ibcc.fusion.cfa.combination import combine_ranks, system_weights
from ibcc.fusion.cfa.diversity import average_ranks, normalised
from ibcc.fusion.cfa.search import Judge, Search, TooLittleToSearch, search_subsets
from ibcc.fusion.combiners import trained
from ibcc.fusion.combiners.cosine import combine_cosine
from ibcc.fusion.combiners.rules import RULES, combine
from ibcc.fusion.evidence.combination import combine_evidence
from ibcc.fusion.profiles import Floats, Profiles, as_profiles
from ibcc.fusion.reading import read_scores
from ibcc.kernels.grouping import TIE_TOLERANCE
from ibcc.metrics.intervals import stratified_folds
from ibcc.readers.reading import read_gold

_TRAINED = {
    "weighted-vote": trained.WeightedVoteCombiner,
    "naive-bayes": trained.NaiveBayesCombiner,
    "decision-templates": trained.DecisionTemplates,
    "bks": trained.BehaviourKnowledgeSpace,
    "stacking": trained.Stacking,
}
TABLE_METHODS = ("score", "rank", *RULES, "cosine", "dempster-shafer", *_TRAINED)
_FOLDS = 5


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
        weights = method.best_weights.reindex(profiles.classifiers, fill_value=0)
        method = method.best["method"]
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


def fuse_file(
    scores: Path,
    out: Path,
    method: str = "score",
    weights: Any = None,
    *,
    gold: Path | None = None,
    systems: Sequence[str] | None = None,
    item: str | None = None,
    max_exhaustive: int | None = None,
    **options: Any,
) -> tuple[str, Search | None]:
    """Fuse a file of scores into `out`, and with gold write the search beside it. The method "best" is its choice.

    `options` are those that `fuse` and `search_subsets` share. Return what was written, in words, and the search.
    """
    table_suffix(out)
    inputs, search_file = [scores, *filter(None, [gold])], out.with_stem(f"{out.stem}_search")
    refuse_inputs([out, search_file] if gold else [out], inputs)
    if method == "best" and gold is None:
        raise InputError("--method best is the choice of the search, which needs --gold.")
    table, search = as_profiles(read_scores(scores, systems, item)), None
    options["gold"] = None if gold is None else read_gold(gold)
    # A named method goes first, so that a mistake in it is found before a long search.
    fused = None if method == "best" else fuse(table, method, weights, **options)
    if gold is not None:
        try:
            search = search_subsets(table, max_exhaustive=max_exhaustive, **options)
        except TooLittleToSearch as error:
            if fused is None:
                raise
            notify(f"There was no search. {error}")
    members = f"{len(table.classifiers):,} systems"
    if fused is None:
        assert search is not None
        fused = fuse(table, search, weights, **options)
        members, method = search.best["systems"], search.best["method"]
    with staging(out.parent, inputs) as folder:
        write_table(fused, folder / out.name)
        if search:
            write_table(search.table, folder / search_file.name)
    searched = f"Wrote every combination to {search_file}.\n" if search else ""
    caution = " Its score is the mean rank, so lower is better." if method == "rank" else ""
    wrote = f"Wrote {len(fused):,} items to {out}, fused from {members} by {method}."
    return searched + wrote + caution, search


def _untrained(profiles: Profiles, method: str, weight: Floats | None) -> pd.Series:
    if method == "rank":
        return combine_ranks(profiles, weight)
    if method == "cosine":
        return combine_cosine(profiles, weights=weight)
    if method == "dempster-shafer":
        return combine_evidence(profiles).pignistic().iloc[:, 1]
    return combine(profiles, "mean" if method == "score" else method, weight)


def _trained(profiles: Profiles, method: str, judge: Judge, seed: int | None) -> Floats:
    if np.bincount(judge.truth, minlength=2).min() < 2:
        raise InputError(f"The method {method} needs at least 2 gold items of each class.")

    def rows(items: np.ndarray) -> Profiles:
        return replace(profiles, scores=profiles.scores[:, items], items=pd.RangeIndex(len(items)))

    def support(training: Judge, wanted: Profiles) -> Floats:
        model = _TRAINED[method]().fit(rows(training.items), training.truth.astype(int))
        no, yes = model.predict_scores(wanted).to_numpy().T
        return (1 + yes - no) / 2 if method == "decision-templates" else yes.copy()

    fused, folds = support(judge, profiles), stratified_folds(judge.truth, _FOLDS, seed)
    for fold in np.unique(folds):
        held = judge.items[folds == fold]
        fused[held] = support(judge.part(folds != fold), rows(held))
    return fused
