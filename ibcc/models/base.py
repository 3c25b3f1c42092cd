"""The base of every estimator, and that of the methods which aggregate one categorical question."""

import copy
import inspect
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ibcc.data.labels import Labels
from ibcc.data.problem import Problem
from ibcc.errors import InputError, collect_notices, listing
from ibcc.kernels.grouping import first_best
from ibcc.readers.frames import as_labels, load_gold

DOUBT = 1e-4
"""The chance that an item's labels say nothing of it. Only gold can rule that out, however they agree."""


def best_class(scores: np.ndarray) -> np.ndarray:
    """Each row's best column. Scores within 1e-12 (relative) tie, and the first of them wins."""
    return first_best(np.ascontiguousarray(scores, dtype=np.float64))


def softmax(log_odds: Any) -> Any:
    """Each row's probabilities, for a NumPy or a Dask array."""
    weights = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def hold_gold(scores: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Set each gold item's scores, in place, to 1 for its class and 0 for the others."""
    known = np.flatnonzero(gold >= 0)
    scores[known] = gold[known, None] == np.arange(scores.shape[1])
    return scores


def proba_frame(proba: np.ndarray, items: pd.Index, classes: pd.Index) -> pd.DataFrame:
    """(items, classes) values with their names."""
    return pd.DataFrame(proba, index=items.rename("item"), columns=classes.rename("class"), copy=False)


def best_labels(proba: pd.DataFrame, categories: pd.CategoricalDtype | None = None) -> pd.Series:
    """Each item's best class, as a category if the labels came as `categories`."""
    classes = proba.columns
    best = classes[best_class(proba.to_numpy())]
    labels = pd.Series(best, index=proba.index, name="label")
    return labels.astype(categories) if categories and classes.isin(categories.categories).all() else labels


def item_frame(labels: Labels, decisions: pd.Series, proba: pd.DataFrame, **more: Any) -> pd.DataFrame:
    """`item, label, n_labels, p_<class>...`, then the columns in `more` that are not None."""
    columns = {
        "item": labels.items,
        "label": decisions,
        "n_labels": np.diff(labels.by_item[0]),
        **{f"p_{name}": column for name, column in proba.items()},
        **{name: column for name, column in more.items() if column is not None},
    }
    return pd.DataFrame(
        {name: getattr(column, "array", column) for name, column in columns.items()}, copy=False
    )


class NotFittedError(ValueError, AttributeError):
    """A result was asked for before `fit`."""


class Estimator:
    """scikit-learn's conventions: settings in the constructor, and learnt values that end in an underscore.

    It does not inherit from scikit-learn, whose import takes longer than most fits.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's settings, by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        """Change settings by name."""
        known = self.get_params()
        if unknown := [name for name in settings if name not in known]:
            raise InputError(
                f"{type(self).__name__} has no setting {listing(unknown)}. It has {listing(known, 30)}."
            )
        for name, value in settings.items():
            setattr(self, name, value)
        return self

    def unfitted(self, **changes: Any) -> Self:
        """A new model with the same settings, but for these."""
        return type(self)(**copy.deepcopy(self.get_params()) | changes)

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") and not name.startswith("_") for name in self.__dict__)

    def __sklearn_tags__(self) -> Any:
        from sklearn.base import BaseEstimator

        return BaseEstimator().__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and not self.__sklearn_is_fitted__():
            raise NotFittedError(f"{type(self).__name__} has no {name} before it is fitted. Call fit first.")
        # Looking again raises the original error, which a property may have worded itself.
        return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name].default)]
        return f"{type(self).__name__}({', '.join(changed)})"


class Aggregator(Estimator):
    """A method that turns crowd labels into one class, and a score for each class, per item.

    Parameters
    ----------
    classes
        The classes to infer, in order. By default the answers, or the gold's values if those differ.
    abstain
        Answers, such as "unsure", that are evidence but no class.
    answer_map
        The class to which each answer points, where answers are not classes.

    Attributes
    ----------
    labels_ : Series
        Each item's class. On a tie, the first in `classes_`.
    proba_ : DataFrame (items, classes)
        Probabilities, or scores where `gives_probabilities` is false.
    classes_ : Index
    problem_ : Problem
        The labels and gold that were fitted.
    notices_ : tuple of str
        The notices and warnings of the fit.
    """

    gives_probabilities: ClassVar[bool] = True
    learns_from_gold: ClassVar[bool] = False

    problem_: Problem
    classes_: pd.Index
    proba_: pd.DataFrame
    labels_: pd.Series
    notices_: tuple[str, ...]

    def __init__(self, classes: Any = None, abstain: Any = None, answer_map: Any = None) -> None:
        self.classes = classes
        self.abstain = abstain
        self.answer_map = answer_map

    def fit(self, labels: Any, gold: Any = None) -> Self:
        """Fit on `Labels`, a frame or a path. `gold` defaults to any that came with the labels."""
        with collect_notices() as notices:
            labels = as_labels(labels)
            problem = self.pose(labels, labels.gold if gold is None else gold)
        self.fit_problem(problem)
        self.notices_ = (*notices, *self.notices_)
        return self

    def fit_problem(self, problem: Problem) -> Self:
        """Fit on labels and gold that are already coded. The problem's classes outrank the settings."""
        with collect_notices() as notices:
            proba = self._fit(problem)
        self._publish(problem, proba, tuple(notices))
        return self

    def fit_predict(self, labels: Any, gold: Any = None) -> pd.Series:
        """Fit, and return `labels_`."""
        return self.fit(labels, gold).labels_

    def fit_predict_proba(self, labels: Any, gold: Any = None) -> pd.DataFrame:
        """Fit, and return `proba_`."""
        return self.fit(labels, gold).proba_

    def pose(self, labels: Labels, gold: Any) -> Problem:
        """The labels and gold as codes, under this model's classes and meanings."""
        return Problem.build(
            labels, load_gold(gold), classes=self.classes, abstain=self.abstain, answer_map=self.answer_map
        )

    def _fit(self, problem: Problem) -> np.ndarray:
        """Return float64 (items, classes)."""
        raise NotImplementedError

    def _publish(self, problem: Problem, proba: np.ndarray, notices: tuple[str, ...]) -> None:
        self.problem_, self.classes_, self.notices_ = problem, problem.classes, notices
        self.proba_ = proba_frame(proba, problem.labels.items, problem.classes)
        self.labels_ = best_labels(self.proba_, problem.labels.categories)
