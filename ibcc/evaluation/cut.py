"""Setting a fitted model's labels by a cut on one class's probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.gold import AUDIT, BY_CLASS, BY_VOTES, MISTAKES, RANDOM, TRAINING, UNDECLARED
from ibcc.data.positive import positive_code
from ibcc.errors import InputError, listing
from ibcc.evaluation.holdout import Holdout
from ibcc.kernels.grouping import TIE_TOLERANCE
from ibcc.metrics.cuts import Cut, CutRule, best_cut
from ibcc.metrics.intervals import Estimate
from ibcc.metrics.ranking import Curve
from ibcc.models.base import Aggregator, best_class
from ibcc.models.counts import Census
from ibcc.text import count, percent, quoted

# With this many positives, random gold shows a cut's precision more surely than the model does.
_PLENTY_OF_POSITIVES = 50
# The checked items that a list must hold before anything is said of its precision.
_LEAST_LISTED = 5


@dataclass(frozen=True, eq=False, repr=False)
class ChosenCut:
    """`labels` calls an item `positive` where that class's score is at least `value`.

    Other items get the best of the other classes, and gold items their own. `cut` holds the intervals
    and rates of a cut that a rule chose on the gold items alone, and is otherwise None.
    """

    labels: pd.Series
    positive: Any
    value: float
    summary: str
    """The cut, and what to expect of it, in words."""
    cut: Cut | None = None

    def __repr__(self) -> str:
        return self.summary


def parse_cut(rule: str | float | CutRule) -> float | CutRule:
    """A fixed cut from 0 to 1, or a rule. Call it before a long fit, to catch a misspelt one."""
    try:
        value = float(rule)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return CutRule.parse(rule)  # type: ignore[arg-type]
    if not 0 <= value <= 1:
        raise InputError(f"The cut is {rule}. Give a probability from 0 to 1, or a rule such as youden.")
    return value


def choose_cut(
    model: Aggregator,
    rule: str | float | CutRule = "youden",
    positive: Any = None,
    *,
    folds: int | None = None,
    seed: int | None = 0,
) -> ChosenCut:
    """Label a fitted model's items by a cut. The model is left as it is.

    `rule` is a probability, or one of "youden", "costs=FP:FN", "sensitivity=0.95" and "precision=0.9".
    A rule needs the model to have been fitted with gold, and is met among all items, training subjects apart.
    `positive` and `folds` are as in `compare`; `positive` must be given for more than two classes.
    """
    parsed, problem, proba = parse_cut(rule), model.problem_, model.proba_.to_numpy()
    known = np.flatnonzero(problem.gold >= 0)
    counts = np.bincount(problem.gold[known] if len(known) else best_class(proba), minlength=proba.shape[1])
    code = positive_code(problem.classes, counts, positive)
    if code is None or len(problem.classes) < 2:
        raise InputError(
            f"A cut sets one class against the rest, and the classes are {listing(problem.classes)}. "
            "Name it with --positive (positive= in Python)."
        )
    census, name = Census.of(model), problem.classes.tolist()[code]
    scores, judged = proba[:, code].copy(), known
    if len(known):
        holdout = Holdout(census.set_apart(problem), model, folds, seed)
        judged = holdout.items
        scores[judged] = holdout.of_fitted(model)[:, code]
    on_gold, cut = (scores[judged], problem.gold[judged] == code), None
    if not isinstance(parsed, CutRule):
        value = parsed
    elif _gold_is_enough(parsed, census, judged, on_gold[1]):
        value = (cut := best_cut(*on_gold, parsed, seed=seed)).value
    else:
        value = _for_population(parsed, census, scores, code)
    is_called = scores >= value * (1 - TIE_TOLERANCE)
    rest = proba.copy()
    rest[:, code] = np.where(is_called, np.inf, -np.inf)
    best = best_class(rest)
    best[known] = problem.gold[known]
    labels = pd.Series(problem.classes[best], index=model.labels_.index, name="label")

    is_real = census.origins != TRAINING
    where = f"at a score of {value!r} or more" if value < np.inf else "and only gold items"
    why = f": the cut for {parsed}" if isinstance(parsed, CutRule) else ""
    sentences = [
        f"{np.count_nonzero(best[is_real] == code):,} of {count(int(is_real.sum()), 'item')} are labelled "
        f"{quoted(name)}, {where}{why}{'' if cut is None else f' (95% interval {cut.low!r} to {cut.high!r})'}.",
        f"On held-out gold that rule gives {cut.held_out}." if cut else "",
        _on_gold(is_called[judged], on_gold[1], census.origins[judged], name),
        _without_gold(census, is_called, code) if model.gives_probabilities or len(known) else "",
    ]
    return ChosenCut(labels.astype(model.labels_.dtype), name, value, " ".join(filter(None, sentences)), cut)


def _gold_is_enough(rule: CutRule, census: Census, judged: np.ndarray, is_positive: np.ndarray) -> bool:
    """Whether the rule can be met on the gold items alone. If not, it takes the corrected probabilities."""
    if not len(judged):
        raise InputError(
            f"Choosing the cut for {rule} needs gold. Fit with --gold (gold= in Python), "
            "or give the cut as a probability, such as 0.9."
        )
    origins = census.origins[judged]
    if rule.precision is None and rule.costs is None:
        # Rates within each class do not depend on how many of each class were picked.
        return not np.isin(origins, (AUDIT, BY_VOTES, MISTAKES)).any()
    return bool(np.isin(origins, (RANDOM, UNDECLARED)).all() and is_positive.sum() >= _PLENTY_OF_POSITIVES)


def _for_population(rule: CutRule, census: Census, scores: np.ndarray, code: int) -> float:
    """The cut that meets the rule when each item is as much of a positive as its corrected probability."""
    rows = np.flatnonzero(census.mass)
    cuts, place = np.unique(-scores[rows], return_inverse=True)
    hits = np.bincount(place, census.mass[rows] * census.expected[rows, code])
    misses = np.bincount(place, census.mass[rows]) - hits
    curve = Curve(np.r_[np.inf, -cuts], np.r_[0, hits.cumsum()], np.r_[0, misses.cumsum()])
    value = rule.choose(curve)
    # Gold that was picked by its class says nothing of how many false alarms lie among the other items.
    telling = census.is_checked & ~np.isin(census.origins, (BY_CLASS, TRAINING, MISTAKES))
    remedy = "Have items checked with `ibcc audit`, or give the cut as a probability, such as 0.9."
    if not telling.any():
        verb = "is" if census.assumed == UNDECLARED else "seems, as --gold-sample does not say, to be"
        raise InputError(
            f"The gold cannot tell which cut gives {rule} among all items. It {verb} planted or picked by "
            f"class, so it does not show how common the class is. {remedy}"
        )
    if n_skipped := int(census.sample.is_skipped.sum()):
        raise InputError(
            f"The gold cannot tell which cut gives {rule}, as the audit has {count(n_skipped, 'blank row')}, unlike "
            "those that were answered. Fill them in, or give the cut as a probability, such as 0.9."
        )
    if rule.precision is not None:
        if value == np.inf:
            best = np.nanmax(curve.precision)
            raise InputError(f"No cut reaches {rule}: the best is {best:.3f}. Ask for a lower one.")
        if (n_listed := np.count_nonzero(telling & (scores >= value))) < _LEAST_LISTED:
            raise InputError(
                f"The gold cannot tell which cut gives {rule}, as such a list would hold only "
                f"{count(int(n_listed), 'checked item')}. {remedy}"
            )
    return value


def _on_gold(is_called: np.ndarray, is_positive: np.ndarray, origins: np.ndarray, name: Any) -> str:
    if not len(origins):
        return ""
    kind = "training subjects" if (origins == TRAINING).all() else "gold items"
    return (
        f"Among held-out {kind}, that cut takes {(is_called & is_positive).sum():,} of the {is_positive.sum():,} "
        f"that are {quoted(name)} and {(is_called & ~is_positive).sum():,} of the {(~is_positive).sum():,} others."
    )


def _without_gold(census: Census, is_called: np.ndarray, code: int) -> str:
    """What to expect of the cut on the items whose class is not known."""
    if not census.mass[~census.is_checked].any():
        return ""
    n_listed = census.mass[is_called & ~census.is_checked].sum()
    found, missed = (census.count_unchecked(code, side) for side in (is_called, ~is_called))

    def about(number: Estimate) -> str:
        interval = f" (95% interval {number.low:,.0f} to {number.high:,.0f})" * (not np.isnan(number.low))
        return f"about {number.value:,.0f}{interval}"

    listed = f"Of the {n_listed:,.0f} without gold that it takes, expect {about(found)} to be right"
    start = (
        f"{listed}, a precision of {percent(found.value / n_listed, 0)};"
        if n_listed
        else "It takes none without gold;"
    )
    caveat = (
        "" if census.is_sampled.any() else " That is the model's own estimate, which no audit has checked."
    )
    return f"{start} {about(missed)} more lie below the cut.{caveat}"
