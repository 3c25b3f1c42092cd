from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.svm import LinearSVC

from ibcc.errors import InputError
from ibcc.fusion.combiners.trained import (
    BehaviourKnowledgeSpace,
    DecisionTemplates,
    NaiveBayesCombiner,
    Stacking,
    WeightedVoteCombiner,
)
from ibcc.fusion.profiles import Profiles
from ibcc.models.base import NotFittedError

every_combiner = pytest.mark.parametrize(
    "combiner",
    [WeightedVoteCombiner, NaiveBayesCombiner, BehaviourKnowledgeSpace, DecisionTemplates, Stacking],
)


def ensemble(seed, n_items=600, n_classes=3, skills=(2.0, 1.5, 1.0, 0.5), gaps=0.0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=n_items)
    odds = np.exp(
        np.multiply.outer(skills, np.eye(n_classes)[truth])
        + rng.normal(size=(len(skills), n_items, n_classes))
    )
    odds[rng.random(odds.shape[:2]) < gaps] = np.nan
    return odds / odds.sum(axis=2, keepdims=True), truth


@every_combiner
def test_each_beats_the_best_member_on_new_items_with_gaps(combiner):
    model = clone(combiner()).fit(*ensemble(0, 3000, gaps=0.2))
    scores, truth = ensemble(1, 3000, gaps=0.2)
    scores[:, 0] = np.nan
    labels = model.predict(scores)
    assert pd.isna(labels[0]) and (labels == truth).mean() > (scores[0].argmax(axis=1) == truth).mean() + 0.03


@every_combiner
def test_names_align_scores_and_truth(combiner):
    scores, truth = ensemble(0)
    items, classes = [f"i{n}" for n in range(600)], np.array(["a", "b", "c"])
    named = {f"m{k}": pd.DataFrame(one, index=items, columns=classes) for k, one in enumerate(scores)}
    model = combiner().fit(named, pd.Series(classes[truth], index=items).iloc[399::-1])
    plain = combiner().fit(scores, [*truth[:400], *[None] * 200])
    scores[1] = np.nan
    reordered = {name: named[name].iloc[:, ::-1] for name in ("m3", "m0", "m2")}
    np.testing.assert_allclose(model.predict_scores(reordered), plain.predict_scores(scores))


@every_combiner
def test_a_table_is_a_two_class_problem(combiner):
    scores, truth = ensemble(0, n_classes=2)
    assert (combiner().fit(scores[:, :, 1].T, truth == 1).predict(scores[:, :, 1].T) == truth).mean() > 0.9


def test_weighted_vote_weighs_by_accuracy():
    scores, truth = ensemble(0)
    accuracy = (scores.argmax(axis=2) == truth).mean(axis=1)
    fused = WeightedVoteCombiner().fit(scores, truth).predict_scores(scores)
    np.testing.assert_allclose(fused, np.average(scores, axis=0, weights=accuracy))


def test_naive_bayes_follows_its_formula():
    scores, truth = ensemble(0, 60)
    chosen = scores.argmax(axis=2)
    odds = np.array(
        [
            (truth == c).sum()
            * np.prod(
                [((row[truth == c] == row[0]).sum() + 1 / 3) / ((truth == c).sum() + 1) for row in chosen]
            )
            for c in range(3)
        ]
    )
    proba = NaiveBayesCombiner().fit(scores, truth).predict_proba(scores)
    assert proba.iloc[0].tolist() == pytest.approx(odds / odds.sum())


@pytest.mark.parametrize("copies", [1, 30])
def test_behaviour_knowledge_space_counts_patterns(copies):
    scores, truth = ensemble(0, 300, skills=(0.5, 0.5, 0.5))
    scores = np.repeat(scores, copies, axis=0)
    patterns, seen = list(map(tuple, scores.argmax(axis=2).T)), defaultdict(Counter)
    for pattern, true_class in zip(patterns, truth, strict=True):
        seen[pattern][true_class] += 1
    model = BehaviourKnowledgeSpace().fit(scores, truth)
    for pattern, label in zip(patterns, model.predict(scores), strict=True):
        assert seen[pattern][label] == max(seen[pattern].values())
    scores[0] = np.nan
    fallback = NaiveBayesCombiner().fit(
        np.repeat(ensemble(0, 300, skills=(0.5,) * 3)[0], copies, axis=0), truth
    )
    np.testing.assert_allclose(model.predict_proba(scores), fallback.predict_proba(scores))


def test_behaviour_knowledge_space_learns_what_independence_cannot():
    decisions = Profiles.from_decisions([["n", "n"], ["n", "y"], ["y", "n"], ["y", "y"]])
    truth = ["same", "differ", "differ", "same"]
    assert BehaviourKnowledgeSpace().fit(decisions, truth).predict(decisions).tolist() == truth


@pytest.mark.parametrize(
    ("combiner", "reference"),
    [
        (DecisionTemplates(), NearestCentroid()),
        (Stacking(KNeighborsClassifier()), KNeighborsClassifier()),
        (Stacking(LinearSVC()), LinearSVC()),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_whole_profile_combiners_match_scikit_learn(combiner, reference, n_classes):
    (train, truth), (test, _) = ensemble(0, n_classes=n_classes), ensemble(1, n_classes=n_classes)
    expected = reference.fit(np.hstack(train), truth).predict(np.hstack(test))
    assert (combiner.fit(train, truth).predict(test) == expected).all()


def test_stacking_takes_a_regressor_and_leaves_it_unfitted():
    ridge, (scores, truth) = Ridge(), ensemble(1)
    model = Stacking(ridge).fit(*ensemble(0))
    assert (model.predict(scores) == truth).mean() > 0.9 and not hasattr(ridge, "coef_")
    with pytest.raises(InputError, match="no probabilities"):
        model.predict_proba(scores)


def test_misuse_is_explained():
    scores, truth = ensemble(0)
    with pytest.raises(NotFittedError):
        DecisionTemplates().predict(scores)
    with pytest.raises(InputError, match="one class for each item"):
        DecisionTemplates().fit(scores, truth[:5])
    with pytest.raises(InputError, match="two classes"):
        DecisionTemplates().fit(scores, truth * 0)
    with pytest.raises(InputError, match="trained on"):
        DecisionTemplates().fit(scores, truth).predict(scores[:2])
    with pytest.raises(InputError, match="scores' classes"):
        WeightedVoteCombiner().fit(scores, truth + 1)
