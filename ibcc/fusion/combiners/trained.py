"""Combiners that learn from items of known class."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from ibcc.data.ids import encode
from ibcc.errors import InputError, listing, require
from ibcc.fusion.combiners.rules import combine, decide
from ibcc.fusion.profiles import Floats, Profiles, as_profiles, class_codes, known_classes
from ibcc.kernels.combiners import chosen_classes
from ibcc.models.base import Estimator, NotFittedError


class TrainedCombiner(Estimator):
    """A combiner whose input is anything that `as_profiles` reads.

    Train it on outputs for items that the classifiers were not trained on. An item that nobody scored
    gets NaN scores and a missing label. `classes_` holds the classes that occur in the truth.
    """

    classes_: pd.Index

    def fit(self, scores: Any, truth: Any) -> Self:
        """Learn from the items whose truth is known: a list in the items' order, or gold by item."""
        profiles = as_profiles(scores)
        known = known_classes(truth, profiles.items)
        if known.nunique() < 2:
            raise InputError(
                f"Training needs items of two classes or more, not of [{listing(known.unique())}]."
            )
        self._inputs = profiles.classifiers, profiles.classes
        self.classes_ = self._find_classes(profiles, known)
        codes = class_codes(known, profiles.items, self.classes_)
        if not (used := codes >= 0).all():
            profiles = replace(profiles, scores=profiles.scores[:, used], items=profiles.items[used])
        self._fit(profiles, codes[used])
        return self

    def predict_scores(self, scores: Any) -> pd.DataFrame:
        """Support for each class, items x classes; higher is better."""
        profiles = self._aligned(as_profiles(scores))
        support = self._support(profiles)
        unscored = profiles.map_blocks(lambda block: np.isnan(block).all(axis=0).all(axis=1))
        support[unscored] = np.nan
        return pd.DataFrame(support, index=profiles.items, columns=self.classes_, copy=False)

    def predict(self, scores: Any) -> pd.Series:
        """Each item's best class, and the first of any that tie."""
        return decide(self.predict_scores(scores))

    def _find_classes(self, profiles: Profiles, known: pd.Series) -> pd.Index:
        return encode(known)[1]

    def _fit(self, profiles: Profiles, truth: np.ndarray) -> None:
        raise NotImplementedError

    def _support(self, profiles: Profiles) -> Floats:
        raise NotImplementedError

    def _aligned(self, profiles: Profiles) -> Profiles:
        """The profiles with the training's classifiers and classes, in its order. Absent ones are missing."""
        if not hasattr(self, "classes_"):
            raise NotFittedError(f"{type(self).__name__} is not fitted yet. Call fit(scores, truth).")
        scores = profiles.scores
        axes = zip((0, 2), (profiles.classifiers, profiles.classes), self._inputs, strict=True)
        for axis, given, trained in axes:
            by_name = not isinstance(given, pd.RangeIndex) and given.isin(trained).all()
            unnamed = isinstance(given, pd.RangeIndex) or isinstance(trained, pd.RangeIndex)
            if given.equals(trained) or (unnamed and not by_name and len(given) == len(trained)):
                continue
            if not by_name:
                raise InputError(
                    f"These scores have the {'classes' if axis else 'classifiers'} {listing(given)}, but the "
                    f"combiner was trained on {listing(trained)}. Give the same ones, or fit it again."
                )
            place = given.get_indexer(trained)
            scores = scores.take(place, axis=axis)
            np.moveaxis(scores, axis, 0)[place < 0] = np.nan
        return replace(profiles, scores=scores, classifiers=self._inputs[0], classes=self._inputs[1])


class WeightedVoteCombiner(TrainedCombiner):
    """The mean of the classifiers' outputs, weighted by their accuracy in training, held in `weights_`.

    The truth must use the scores' own classes; for a table those are 0 and 1.
    """

    def _find_classes(self, profiles: Profiles, known: pd.Series) -> pd.Index:
        return pd.RangeIndex(2) if profiles.is_table else profiles.classes

    def _fit(self, profiles: Profiles, truth: np.ndarray) -> None:
        chosen = _decisions(profiles)
        accuracy = (chosen == truth[:, None]).sum(axis=0) / np.maximum((chosen >= 0).sum(axis=0), 1)
        self.weights_ = pd.Series(accuracy, index=profiles.classifiers, name="weight")

    def _support(self, profiles: Profiles) -> Floats:
        return combine(profiles.with_classes(), "mean", self.weights_).to_numpy(copy=True)


class NaiveBayesCombiner(TrainedCombiner):
    """Class counts times, for each classifier, (count of its choice in the class + 1/n) / (class count + 1).

    There are n choices. `confusion_` holds those factors, classifiers x classes x choices.
    """

    def predict_proba(self, scores: Any) -> pd.DataFrame:
        """Probabilities, items x classes."""
        return self.predict_scores(scores)

    def _fit(self, profiles: Profiles, truth: np.ndarray) -> None:
        self._learn(_decisions(profiles), truth, 2 if profiles.is_table else len(profiles.classes))

    def _support(self, profiles: Profiles) -> Floats:
        return profiles.with_classes().map_blocks(lambda block: self._posterior(chosen_classes(block.copy())))

    def _learn(self, chosen: np.ndarray, truth: np.ndarray, n_choices: int) -> None:
        shape = len(self.classes_), n_choices + 1
        cells = (truth * shape[1] + column + 1 for column in chosen.T)
        counts = np.stack(
            [np.bincount(cell, minlength=np.prod(shape)).reshape(shape)[:, 1:] for cell in cells]
        )
        self.confusion_ = (counts + 1 / n_choices) / (counts.sum(axis=2, keepdims=True) + 1)
        self._log_prior = np.log(np.bincount(truth))
        # No choice has the code -1, which picks a last row of zeros.
        self._log_factors = np.pad(np.log(self.confusion_).transpose(0, 2, 1), ((0, 0), (0, 1), (0, 0)))

    def _posterior(self, chosen: np.ndarray) -> Floats:
        logs = np.tile(self._log_prior, (len(chosen), 1))
        for factors, column in zip(self._log_factors, chosen.T, strict=True):
            logs += factors.take(column, axis=0)
        return softmax(logs, axis=1)


class BehaviourKnowledgeSpace(NaiveBayesCombiner):
    """The commonest true class among training items with exactly this pattern of choices, gaps included.

    Naive Bayes adds half an item to each pattern, so it settles ties and patterns that were never seen.
    """

    def _learn(self, chosen: np.ndarray, truth: np.ndarray, n_choices: int) -> None:
        super()._learn(chosen, truth, n_choices)
        n_classes, self._radix = len(self.classes_), n_choices + 1
        self._digits = max(1, int((62 - np.log2(len(truth) + 1)) / np.log2(self._radix)))
        self._known: list[pd.Index] = []
        pattern = self._patterns(chosen, learn=True)
        # An unseen pattern has the code -1, which picks a last row of zeros.
        counts = np.bincount(pattern * n_classes + truth, minlength=(pattern.max() + 2) * n_classes)
        self._counts = counts.reshape(-1, n_classes)

    def _support(self, profiles: Profiles) -> Floats:
        def shares(block: Floats) -> Floats:
            chosen = chosen_classes(block.copy())
            counts = self._counts[self._patterns(chosen)] + self._posterior(chosen) / 2
            return counts / counts.sum(axis=1, keepdims=True)

        # A pandas index builds its hash table on first use, which is not safe on several threads.
        return profiles.with_classes().map_blocks(shares, n_jobs=1)

    def _patterns(self, chosen: np.ndarray, learn: bool = False) -> np.ndarray:
        """Number the distinct rows, reading as many choices at a time as fit in one integer."""
        pattern = np.zeros(len(chosen), dtype=np.int64)
        for step, first in enumerate(range(0, chosen.shape[1], self._digits)):
            digits = chosen[:, first : first + self._digits] + np.int64(1)
            width = digits.shape[1]
            key = pattern * self._radix**width + digits @ self._radix ** np.arange(width)
            if learn:
                pattern, keys = pd.factorize(key)
                self._known.append(pd.Index(keys))
            else:
                pattern = self._known[step].get_indexer(key)
        return pattern


def _decisions(profiles: Profiles) -> np.ndarray:
    """Each classifier's choice, items x classifiers, or -1 for none."""
    return profiles.with_classes().map_blocks(lambda block: chosen_classes(block.copy()))


class DecisionTemplates(TrainedCombiner):
    """The class whose mean training profile, in `templates_`, is nearest over the scores that are present.

    `templates_` is classes x classifiers x scores. The support is 1 minus the mean squared distance.
    """

    def _fit(self, profiles: Profiles, truth: np.ndarray) -> None:
        member = truth == np.arange(len(self.classes_))[:, None]

        def totals(block: Floats, member: np.ndarray) -> Floats:
            values, present = _flattened(block)
            return np.stack([member @ values, member @ present])[None]

        sums, counts = profiles.map_blocks(totals, None, member).sum(axis=0)
        self._centre = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        means = np.where(counts > 0, sums / np.maximum(counts, 1), self._centre)
        self.templates_ = means.reshape(len(means), len(profiles.classifiers), -1)

    def _support(self, profiles: Profiles) -> Floats:
        # Centring first keeps the expanded square accurate for scores far from 0.
        templates = (self.templates_.reshape(len(self.classes_), -1) - self._centre).T

        def nearness(block: Floats) -> Floats:
            values, present = _flattened(block)
            values -= self._centre
            values *= present
            squares = np.einsum("ij,ij->i", values, values)[:, None]
            distance = squares - 2 * (values @ templates) + present @ templates**2
            return 1 - distance / present.sum(axis=1, keepdims=True)

        return profiles.map_blocks(nearness)


class Stacking(TrainedCombiner):
    """Any scikit-learn estimator on the flattened profile; by default, logistic regression on scaled scores.

    A copy of it is fitted, as `estimator_`. A missing score becomes that score's training mean; scores that
    were ever missing in training also get a feature that says when. A regressor learns one class against
    the rest. The support is the estimator's probabilities, its decision function, or else its choice.
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def predict_proba(self, scores: Any) -> pd.DataFrame:
        """Probabilities, items x classes, if the estimator gives them."""
        support = self.predict_scores(scores)
        if not hasattr(self.estimator_, "predict_proba"):
            raise InputError(f"{self.estimator!r} gives no probabilities. Use predict_scores.")
        return support

    def _fit(self, profiles: Profiles, truth: np.ndarray) -> None:
        require("sklearn", "stacking")
        from sklearn.base import clone, is_regressor
        from sklearn.linear_model import LogisticRegression
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        counts = np.count_nonzero(~np.isnan(profiles.scores), axis=1).ravel()
        totals = np.concatenate([np.nansum(one, axis=0) for one in profiles.scores])
        self._means = totals / np.maximum(counts, 1)
        self._flagged = counts < len(truth)
        features = profiles.map_blocks(self._features)
        if self.estimator is None:
            default = make_pipeline(StandardScaler(copy=False), LogisticRegression(max_iter=1000))
            self.estimator_ = default.fit(features, truth)
        elif is_regressor(self.estimator):
            self.estimator_ = MultiOutputRegressor(self.estimator).fit(
                features, np.eye(len(self.classes_))[truth]
            )
        else:
            self.estimator_ = clone(self.estimator).fit(features, truth)

    def _support(self, profiles: Profiles) -> Floats:
        return profiles.map_blocks(lambda block: self._estimate(self._features(block)), n_jobs=1)

    def _features(self, block: Floats) -> Floats:
        values, present = _flattened(block)
        absent = 1 - present
        return np.hstack([values + absent * self._means, absent[:, self._flagged]])

    def _estimate(self, features: Floats) -> Floats:
        if hasattr(self.estimator_, "predict_proba"):
            return self.estimator_.predict_proba(features).astype(float)
        if hasattr(self.estimator_, "decision_function"):
            margin = self.estimator_.decision_function(features).astype(float)
            return margin if margin.ndim == 2 else np.column_stack([-margin, margin])
        predicted = self.estimator_.predict(features)
        return predicted.astype(float) if predicted.ndim == 2 else np.eye(len(self.classes_))[predicted]


def _flattened(block: Floats) -> tuple[Floats, Floats]:
    """Each item's profile as one row with 0 for what is missing, and 1 or 0 for whether it is present."""
    values = block.transpose(1, 0, 2).copy().reshape(block.shape[1], -1)
    missing = np.isnan(values)
    values[missing] = 0
    return values, (~missing).astype(float)
