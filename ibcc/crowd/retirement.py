"""Which items are settled, which need an expert, and which need more labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.view import CrowdView, normalised
from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing, notify
from ibcc.kernels.grouping import repeated_rows, tally
from ibcc.models.base import best_class

STATUSES = ("open", "settled", "expert", "gold")
OPEN, SETTLED, EXPERT, GOLD = range(4)
DEFAULT_ERROR_RATE = 0.05
# An item goes to an expert once its workers have given this many times the evidence that settles a typical one.
PATIENCE = 2.5
# That is never on fewer labels than the first of these, and always by the second.
LABEL_LIMITS = (5, 30)


@dataclass(frozen=True)
class RetirementRule:
    """When to stop asking about an item.

    Parameters
    ----------
    error_rate
        An item is settled once the chance that its label is wrong is at most this. By default 0.05.
    costs
        Instead, what a wrong label costs, counted in crowd labels: one number, `{class: cost of missing
        it}`, or a true class x decision matrix. The label is then the one of least expected cost, and the
        item is settled once that is no more than the cost of one more label.
    min_labels
        No item is settled on fewer labels.
    max_labels
        An item that is not settled after this many needs an expert. By default the limit lies between 5
        and 30, and is lower where the item's workers are good.
    """

    error_rate: float | None = None
    costs: Any = None
    min_labels: int = 2
    max_labels: int | None = None

    def __post_init__(self) -> None:
        if self.error_rate is not None and self.costs is not None:
            raise InputError("Both an error rate and costs were given. Choose one.")
        if self.error_rate is not None and not 0 < self.error_rate < 0.5:
            raise InputError(f"The error rate is {self.error_rate}. Give a fraction below 0.5, such as 0.05.")
        if not self.min_labels >= 1:
            raise InputError(f"min_labels is {self.min_labels}. Give 1 or more.")
        if self.max_labels is not None and not self.max_labels >= self.min_labels:
            raise InputError(f"max_labels is {self.max_labels}, below min_labels ({self.min_labels}).")

    @property
    def asked_error(self) -> float | None:
        """The error rate in force, or None under costs."""
        return None if self.costs is not None else self.error_rate or DEFAULT_ERROR_RATE

    def losses(self, classes: pd.Index) -> np.ndarray:
        """(true class, decision), scaled so that an item is settled at an expected loss of 1."""
        wrong = 1 - np.eye(len(classes))
        return wrong / self.asked_error if self.asked_error else _cost_matrix(self.costs, classes, wrong)

    def decide(
        self, view: CrowdView, exhausted: np.ndarray | bool, chosen: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each item's status code and class code.

        `exhausted` marks those with no one left to ask. `chosen` holds classes that a cut has decided.
        """
        losses, n_labels = self.losses(view.classes), np.diff(view.labels.by_item[0])
        expected = view.proba @ losses
        decision = best_class(view.proba if self.asked_error else -expected)
        if chosen is not None and self.asked_error:
            decision = chosen
        sure = expected[np.arange(len(expected)), decision] <= 1 + 1e-12
        status = np.where(exhausted | self._is_stuck(view, n_labels), EXPERT, OPEN)
        status[sure & (n_labels >= self.min_labels)] = SETTLED
        status[(view.problem.gold >= 0) | view.problem.is_training] = GOLD
        return status, decision

    def decide_by_chance(
        self, chance: np.ndarray, is_settled: np.ndarray, n_labels: np.ndarray
    ) -> np.ndarray:
        """Status codes for results that are no single class. `is_settled` stands in where `chance` is missing."""
        is_rated = ~np.isnan(chance)
        allowed = self.asked_error or 1 / self.losses(pd.Index(["right", "wrong"])).max()
        sure = np.where(is_rated, 1 - chance <= allowed + 1e-12, is_settled)
        # Answers that are merely compared, such as text, gain little from more than a few.
        least, most = LABEL_LIMITS
        limit = self.max_labels or np.maximum(np.where(is_rated, most, least), self.min_labels)
        return np.select([sure & (n_labels >= self.min_labels), n_labels >= limit], [SETTLED, EXPERT], OPEN)

    def reasons(
        self,
        status: np.ndarray,
        exhausted: np.ndarray | bool,
        scope: str = "",
        unrated: np.ndarray | bool = False,
    ) -> pd.Categorical:
        """Status codes in words. `scope` says what the rule was applied to. `unrated` items have no probability."""
        settled = "the expected cost of an error is below that of another label"
        if self.asked_error:
            settled = f"the chance of an error is at most {100 * self.asked_error:g}%"
        enough = "more labels than a typical item needs"
        if self.max_labels:
            enough = f"{self.max_labels} or more labels"
        reasons = [
            "needs more labels",
            f"settled: {settled}{scope}",
            "needs an expert: not settled by " + enough,
            "gold: the answer is known, or it is a training subject",
            "needs an expert: not settled, and every worker has answered",
            "settled: the answers agree",
        ]
        # The first four reasons are in the order of the statuses, and the last two are special cases.
        special = [exhausted & (status == EXPERT), unrated & (status == SETTLED)]
        return pd.Categorical.from_codes(np.select(special, [4, 5], status), reasons)

    def _is_stuck(self, view: CrowdView, n_labels: np.ndarray) -> np.ndarray:
        if self.max_labels is not None:
            return n_labels >= self.max_labels
        needed = np.log(max(self.losses(view.classes).max(), 1))
        spent = np.bincount(view.labels.item, _evidence_per_label(view)[view.labels.worker])
        least, most = (max(limit, self.min_labels) for limit in LABEL_LIMITS)
        return (n_labels >= most) | ((n_labels >= least) & (spent >= PATIENCE * needed))


def _evidence_per_label(view: CrowdView) -> np.ndarray:
    """(workers,): the log-odds that an answer adds, on average, for the true class against the rest."""
    shares, parts = view.shares, []
    for workers in view.batches(np.arange(len(view.n_labels))):
        matrices = normalised(view.dirichlet(workers))
        joint = shares[:, None] * matrices
        rest = normalised(np.maximum(joint.sum(axis=1, keepdims=True) - joint, 1e-300))
        parts.append((joint * np.log(matrices / rest)).sum(axis=(1, 2)))
    return np.concatenate(parts)


def item_status(model: Any, rule: RetirementRule | None = None) -> pd.DataFrame:
    """Each item's `status` ("settled", "expert", "gold" or "open") with its `reason`.

    The other columns are `label`, `error` (the chance that the label is wrong) and `n_labels`.
    """
    view = probable_view(model)
    return status_table(view, rule or RetirementRule(), seen_by_all(view.labels))


def seen_by_all(labels: Labels) -> np.ndarray:
    """For each item, whether every worker has answered it."""
    repeats = repeated_rows(*labels.by_item, labels.worker, len(labels.workers))
    return tally(labels.item[~repeats], len(labels.items)) == len(labels.workers)


def probable_view(model: Any) -> CrowdView:
    """The view of a model whose probabilities can be acted on."""
    view = CrowdView(model)
    if not model.gives_probabilities:
        raise InputError(f"{type(model).__name__} gives scores, not probabilities. Fit ibcc.IBCC() instead.")
    return view


def status_table(
    view: CrowdView, rule: RetirementRule, exhausted: np.ndarray | bool, chosen: np.ndarray | None = None
) -> pd.DataFrame:
    """The table of `item_status`. The last two arguments are those of `RetirementRule.decide`."""
    status, decision = rule.decide(view, exhausted, chosen)
    columns = {
        "reason": rule.reasons(status, exhausted),
        "status": pd.Categorical.from_codes(status, STATUSES),
        "label": view.classes[decision],
        "error": np.maximum(1 - view.proba[np.arange(len(decision)), decision], 0),
        "n_labels": np.diff(view.labels.by_item[0]),
    }
    return pd.DataFrame(columns, view.labels.items.rename("item"))


def warn_if_uncalibrated(model: Any) -> None:
    """Say so if this method's probabilities are too bold to retire by."""
    if getattr(model, "method", None) not in ("auto", "dynamic"):
        notify(
            "This model's probabilities are not calibrated, so more of the settled items may be wrong than "
            "was asked for. Fit with the default method to retire items."
        )


def _cost_matrix(costs: Any, classes: pd.Index, wrong: np.ndarray) -> np.ndarray:
    if isinstance(costs, pd.DataFrame):
        costs = costs.to_numpy()[np.ix_(_positions(costs.index, classes), _positions(costs.columns, classes))]
    elif isinstance(costs, Mapping | pd.Series):
        names, values = zip(*costs.items(), strict=True) if len(costs) else ((), ())
        costs = [values[position] for position in _positions(names, classes)]
    try:
        given = np.asarray(costs, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The costs must be numbers, but they are {costs!r}.") from None
    if given.shape not in ((), (len(classes),), wrong.shape) or not (np.isfinite(given) & (given >= 0)).all():
        raise InputError(
            f"The costs are {given.tolist()}. Give one number, one for each class ({listing(classes)}), "
            "or a true class x decision matrix, with none negative."
        )
    matrix = given - given.min(axis=1, keepdims=True) if given.ndim == 2 else given.reshape(-1, 1) * wrong
    if len(classes) > 1 and matrix.max() <= 1:
        raise InputError(
            "No error costs more than one label, so no label would be worth asking for. "
            "Count costs in labels: 50 means that avoiding an error is worth 50 labels."
        )
    return matrix


def _positions(names: Any, classes: pd.Index) -> np.ndarray:
    """Where each class stands among `names`."""
    codes = match(list(names), classes, ignore_case=True)
    if sorted(codes) != list(range(len(classes))):
        raise InputError(
            f"The costs name {listing(list(names))}. Give one cost for each class: {listing(classes)}."
        )
    return np.argsort(codes)
