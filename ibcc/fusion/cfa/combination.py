"""Score and rank combination of scoring systems (Hsu and others).

`scores` is anything that `as_profiles` reads. A table of items x systems gives a series, and classifiers x
items x classes a frame of items x classes. Missing scores are left out, and what nobody scored is NaN.

`weights` is a number for each system, as a list or a dict by name, or one of `WEIGHTINGS`:
"diversity" is diversity strength, "inverse-diversity" its reciprocal, and "performance" each system's AUC
on `gold` (its accuracy, where there are scores for each class). Weights that are all 0 become equal.
"""

from typing import Any

import numpy as np

from ibcc.errors import InputError
from ibcc.fusion.cfa.diversity import diversity_strength, normalised, ranked
from ibcc.fusion.cfa.search import Judge
from ibcc.fusion.combiners.rules import combine
from ibcc.fusion.profiles import Floats, Profiles, as_profiles

WEIGHTINGS = ("equal", "diversity", "inverse-diversity", "performance")


def combine_scores(
    scores: Any,
    weights: Any = None,
    *,
    normalise: str | None = "min-max",
    gold: Any = None,
    positive: Any = None,
) -> Any:
    """The weighted mean of the normalised scores. Higher is better."""
    profiles = normalised(scores, normalise)
    return combine(profiles, "mean", system_weights(profiles, weights, None, gold, positive))


def combine_ranks(
    scores: Any,
    weights: Any = None,
    *,
    normalise: str | None = "min-max",
    gold: Any = None,
    positive: Any = None,
) -> Any:
    """The weighted mean of the ranks. Lower is better. `normalise` bears only on diversity weights."""
    profiles = as_profiles(scores)
    return combine(ranked(profiles), "mean", system_weights(profiles, weights, normalise, gold, positive))


def system_weights(
    profiles: Profiles, weights: Any, normalise: str | None, gold: Any = None, positive: Any = None
) -> Floats | None:
    """A weight for each system, or None for equal ones."""
    if not isinstance(weights, str):
        return None if weights is None else profiles.weights(weights)
    if weights not in WEIGHTINGS:
        raise InputError(
            f"weights is {weights!r}. Give a number for each system, or {', '.join(WEIGHTINGS)}."
        )
    if weights == "equal":
        return None
    if weights == "performance":
        if gold is None:
            raise InputError("Weights by performance need gold. Give it with --gold (gold= in Python).")
        judge = Judge.of(profiles, gold, positive)
        return np.array([judge.performance(system[judge.items]) for system in profiles.scores])
    strength = diversity_strength(profiles, normalise=normalise).to_numpy()
    if weights == "diversity":
        return strength
    return np.divide(1, strength, np.zeros_like(strength), where=strength > 0)
