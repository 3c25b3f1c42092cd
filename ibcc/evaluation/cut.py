"""Setting a fitted model's labels by a cut on one class's probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ibcc.errors import InputError, listing, notify
from ibcc.evaluation.holdout import Holdout
from ibcc.fusion.outside import positive_code
from ibcc.metrics.cuts import Cut, CutRule, best_cut
from ibcc.metrics.scores import TIE_TOLERANCE
from ibcc.models.base import Aggregator, best_class
from ibcc.progress import track


@dataclass(frozen=True, eq=False, repr=False)
class ChosenCut:
    """`labels` calls an item `positive` where that class's score is at least `value`.

    Other items get the best of the other classes, and gold items their own. `cut` holds the intervals
    and rates of a cut that a rule chose, and is None for a fixed one.
    """

    labels: pd.Series
    positive: Any
    value: float
    cut: Cut | None = None

    @property
    def summary(self) -> str:
        """The cut, and what to expect of it, in words."""
        n_called = (self.labels == self.positive).sum()
        called = f"{n_called:,} of {len(self.labels):,} items are labelled {self.positive!r}"
        where = (
            f"at a score of {_digits(self.value)} or more" if self.value < np.inf else "and only gold items"
        )
        if self.cut is None:
            return f"{called}, {where}."
        return (
            f"{called}, {where}: the cut for {self.cut.rule} (95% interval {_digits(self.cut.low)} to "
            f"{_digits(self.cut.high)}). On held-out gold that rule gives {self.cut.held_out}."
        )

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
    A rule needs the model to have been fitted with gold. A fit holds gold items at their class, so the
    cut is chosen on their cross-validated scores, which takes one more fit for each fold.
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
    if isinstance(parsed, CutRule):
        cut = _chosen_on_held_out_scores(model, parsed, code, folds, seed)
        value, called = cut.value, proba[:, code] >= cut.value
    else:
        cut, value, called = None, parsed, proba[:, code] >= parsed * (1 - TIE_TOLERANCE)
    rest = proba.copy()
    rest[:, code] = np.where(called, np.inf, -np.inf)
    best = best_class(rest)
    best[known] = problem.gold[known]
    labels = pd.Series(problem.classes[best], index=model.labels_.index, name="label")
    return ChosenCut(labels.astype(model.labels_.dtype), problem.classes.tolist()[code], value, cut)


def _chosen_on_held_out_scores(
    model: Aggregator, rule: CutRule, code: int, folds: int | None, seed: int | None
) -> Cut:
    if not model.problem_.has_gold:
        raise InputError(
            f"Choosing the cut for {rule} needs gold. Fit with --gold (gold= in Python), "
            "or give the cut as a probability, such as 0.9."
        )
    holdout = Holdout(model.problem_, model, folds, seed)
    if model.learns_from_gold or holdout.needs_gold:
        with track("Choosing the cut", holdout.n_folds) as advance:
            scores = holdout.cross_validated(model, advance).scores
    else:
        scores = model.proba_.to_numpy()[holdout.items]
    cut = best_cut(scores[:, code], holdout.truth == code, rule, seed=seed)
    if rule.precision is not None or rule.costs is not None:
        gold_share, share = (
            np.mean(holdout.truth == code),
            np.mean(best_class(model.proba_.to_numpy()) == code),
        )
        if not share / 2 <= gold_share <= 2 * share:
            notify(
                f"The positive class is {gold_share:.1%} of the gold but about {share:.1%} of all items. "
                "Precision and costs depend on that share, so the cut may not carry over."
            )
    return cut


def _digits(value: float) -> str:
    """Three significant digits, of the distance from 1 where that is the smaller."""
    return f"{value:.{2 - int(np.floor(np.log10(1 - value)))}f}" if 0.9 < value < 1 else f"{value:.3g}"
