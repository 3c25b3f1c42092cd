"""Scores on gold items from fits that never saw those items' gold."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ibcc.data.problem import Problem, UndefinedClasses
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.metrics.intervals import stratified_folds
from ibcc.models.base import Aggregator
from ibcc.models.dawid_skene import DawidSkene
from ibcc.models.estimator import CORRECTED, IBCC
from ibcc.progress import Advance, reporting, track

FOLDS = 5
# Past this many labels x classes a fit takes seconds, so plentiful gold is split in two by default.
LARGE_FIT = 20_000_000
PLENTIFUL_GOLD = 1000

Preparation = Callable[[Problem], Problem]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One method's scores, (gold items, classes), and what may be read into them."""

    scores: np.ndarray
    are_probabilities: bool
    used_gold: bool = False
    has_cut: bool = True
    seconds: float = np.nan
    notices: tuple[str, ...] = ()


class Holdout:
    """A problem's gold, hidden whole or one fold at a time.

    `poser` is a model with the settings under which the problem was posed. `items` holds the codes of
    the gold items that are scored, and `truth` their classes. `needs_gold` is true where gold alone says
    what the answers mean, so that no method can be fitted without some.
    """

    def __init__(
        self, problem: Problem, poser: Aggregator, n_folds: int | None = None, seed: int | None = 0
    ) -> None:
        if not problem.has_gold:
            raise InputError("There is no gold to judge by. Give some with --gold (gold= in Python).")
        if problem.labels.gold is not None:
            problem = replace(problem, labels=replace(problem.labels, gold=None))
        self.problem, self._poser = problem, poser.unfitted(classes=problem.classes)
        self._unaided: dict[Aggregator, tuple[Aggregator, float]] = {}
        self.needs_gold = self._meaning_needs_gold()
        self.items = np.flatnonzero(problem.gold >= 0)
        # Planted items are no fair test, so they are scored only for want of others.
        if len(np.unique(problem.gold[real := self.items[~problem.is_training[self.items]]])) > 1:
            self.items = real
        if self.needs_gold:
            self._keep_lone_items_for_training()
        self.truth = problem.gold[self.items]
        self._is_large = len(problem.labels) * len(problem.classes) > LARGE_FIT
        if n_folds is None:
            n_folds = 2 if self._is_large and len(self.items) >= PLENTIFUL_GOLD else FOLDS
        self.folds = stratified_folds(self.truth, n_folds, seed)
        self.n_folds = min(n_folds, len(self.items))

    def blind(self, model: Aggregator, advance: Advance, prepare: Preparation | None = None) -> HeldOut:
        """Fit once, without gold."""
        problem = self.problem.without_gold()
        fitted, held_out = _fit(model, prepare(problem) if prepare else problem, self.items)
        if prepare is None and self._can_continue(model):
            self._unaided[model] = fitted, held_out.seconds
        advance(1)
        return held_out

    def cross_validated(
        self, model: Aggregator, advance: Advance, prepare: Preparation | None = None
    ) -> HeldOut:
        """Score each fold by the gold of the others."""
        scores, seconds = np.empty((len(self.items), len(self.problem.classes))), 0.0
        notices: tuple[str, ...] = ()
        unaided, first_seconds = None, 0.0
        if prepare is None and self._can_continue(model):
            if model not in self._unaided:
                self.blind(model, lambda _: None)
            unaided, first_seconds = self._unaided.pop(model)
        for fold, problem in enumerate(self._training):
            held, start = self.folds == fold, time.perf_counter()
            if isinstance(unaided, IBCC | DawidSkene):
                with collect_notices(quiet=True), reporting(None):
                    scores[held] = unaided.proba_given(problem, self.items[held])
            else:
                part = _fit(model, prepare(problem) if prepare else problem, self.items[held])[1]
                scores[held], notices = part.scores, notices or part.notices
            seconds += first_seconds + time.perf_counter() - start
            advance(1)
        return HeldOut(scores, model.gives_probabilities, True, True, seconds / self.n_folds, notices)

    def _can_continue(self, model: Aggregator) -> bool:
        """Whether the folds start from the fit without gold. Where that may end elsewhere, it must pay."""
        if self.needs_gold:
            return False
        if isinstance(model, IBCC):
            return model.method in CORRECTED or (model.method == "vb" and self._is_large)
        return isinstance(model, DawidSkene) and self._is_large

    def of_fitted(self, model: Aggregator) -> np.ndarray:
        """The gold items' scores by a model that was fitted on this problem, each without its own gold."""
        if not (model.learns_from_gold or self.needs_gold):
            return model.proba_.to_numpy()[self.items]
        if isinstance(model, IBCC) and model.unaided_ is not None:
            self._unaided[model] = model, 0.0
        with track("Cross-validating", self.n_folds) as advance:
            return self.cross_validated(model, advance).scores

    def warm_up(self, model: Aggregator) -> None:
        """Fit one label of each answer, so that loading and compiling code is no part of a method's time."""
        labels = self.problem.labels
        rows = np.empty(len(labels.answers), np.intp)
        rows[labels.answer] = np.arange(len(labels))
        few = labels.take(rows)
        problem = Problem(
            few, self.problem.classes, self.problem.answer_class, np.full(len(few.items), -1, np.int32)
        )
        with suppress(InputError):  # Settings may suit only the full data, as a prior for each worker does.
            _fit(model, problem, rows[:0])

    @cached_property
    def _training(self) -> list[Problem]:
        problems = []
        for fold in range(self.n_folds):
            problem = self.problem.without_gold(self.items[self.folds == fold])
            if self.needs_gold:
                # What the answers mean was learnt from all the gold, so it is learnt again from this part.
                with collect_notices(quiet=True):
                    problem = self._poser.pose(problem.labels, problem.gold_table)
            problems.append(problem)
        return problems

    def _meaning_needs_gold(self) -> bool:
        if self._poser.answer_map is not None:
            return False
        try:
            with collect_notices(quiet=True):
                self._poser.pose(self.problem.labels, None)
        except UndefinedClasses:
            return True
        return False

    def _keep_lone_items_for_training(self) -> None:
        truth = self.problem.gold[self.items]
        lone = np.bincount(truth)[truth] == 1
        if lone.all():
            raise InputError(
                "Only the gold says what the answers mean, and it has one item of each class, so none can be "
                "held out. Give more gold, or say what they mean with --answer-map (answer_map= in Python)."
            )
        if lone.any():
            notify(
                f"The only gold item of {listing(self.problem.classes[truth[lone]])} is needed to learn what "
                "the answers mean, so it is not scored."
            )
        self.items = self.items[~lone]


def _fit(model: Aggregator, problem: Problem, items: np.ndarray) -> tuple[Aggregator, HeldOut]:
    model, start = model.unfitted(), time.perf_counter()
    with collect_notices(quiet=True), reporting(None):
        model.fit_problem(problem)
    seconds = time.perf_counter() - start
    scores = model.proba_.to_numpy()[items]
    return model, HeldOut(scores, model.gives_probabilities, seconds=seconds, notices=model.notices_)
