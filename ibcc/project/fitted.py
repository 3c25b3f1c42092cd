"""One question, fitted as `ibcc fit` does it: the model, any cut, and its check against voting."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, notify
from ibcc.models.base import Aggregator
from ibcc.models.methods import METHODS, make_method

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison
    from ibcc.evaluation.cut import ChosenCut


class Update(NamedTuple):
    """What became of the rows that were read for an update."""

    added: int
    left_out: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model, with the cut that sets its labels and its comparison on gold, where it has them."""

    model: Aggregator
    cut: "ChosenCut | None" = None
    comparison: "Comparison | None" = None
    later_notices: tuple[str, ...] = ()
    update: Update | None = None

    @property
    def labels(self) -> Labels:
        """What the workers said."""
        return self.model.problem_.labels

    @property
    def decisions(self) -> pd.Series:
        """Each item's class."""
        return self.model.labels_ if self.cut is None else self.cut.labels

    @property
    def notices(self) -> list[str]:
        """All notices, from reading the labels onwards."""
        return list(dict.fromkeys([*self.labels.notices, *self.model.notices_, *self.later_notices]))

    @property
    def method(self) -> str:
        return method_name(self.model)

    @property
    def held_out_row(self) -> str | None:
        """The row of the comparison that stands for this model: the cross-validated one if there is one."""
        rows = () if self.comparison is None else self.comparison.scores
        return next((row for row in (f"{self.method}+gold", self.method) if row in rows), None)


def method_name(model: Aggregator) -> str:
    """The model's name in the table of methods, or else that of its class."""
    kind, settings = type(model).__name__, model.get_params()
    fitting = (
        name
        for name, entry in METHODS.items()
        if entry.class_name == kind and entry.settings.items() <= settings.items()
    )
    return next(fitting, kind)


def assess(
    fitted: Fitted, *, cut: Any = None, positive: Any = None, check: bool = False, seed: int | None = 0
) -> Fitted:
    """Label a fitted model's items by `cut` (see `choose_cut`), and with `check` compare it with voting.

    The check needs gold, and takes six more fits.
    """
    model = fitted.model
    if positive is not None:
        from ibcc.fusion.outside import positive_code

        positive = model.classes_[positive_code(model.classes_, np.empty(0), positive)]
    with collect_notices() as notices:
        if cut is not None:
            from ibcc.evaluation.cut import choose_cut

            fitted = replace(fitted, cut=choose_cut(model, cut, positive, seed=seed))
            positive = fitted.cut and fitted.cut.positive
        if check and model.problem_.has_gold:
            fitted = replace(fitted, comparison=_against_voting(model, positive, seed))
    return replace(fitted, later_notices=(*fitted.later_notices, *notices))


def _against_voting(model: Aggregator, positive: Any, seed: int | None) -> "Comparison | None":
    from ibcc.evaluation.compare import compare

    problem = model.problem_
    methods = {method_name(model): model, "vote": make_method("vote")}
    meaning = {"classes": problem.classes, "abstain": model.abstain, "answer_map": model.answer_map}
    try:
        # The fit itself has already said what these repeats of it would.
        with collect_notices(quiet=True):
            return compare(
                problem.labels, problem.gold_series, methods, positive=positive, seed=seed, **meaning
            )
    except InputError as error:
        # Gold that is too thin to judge by is no reason to lose the fit.
        notify(f"The model was not checked against voting. {error}")
        return None
