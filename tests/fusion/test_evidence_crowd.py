import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import ibcc
from ibcc import datasets
from ibcc.data.simulate import simulate, supernova_search
from ibcc.errors import Notice
from ibcc.fusion.combiners.cosine import Cosine
from ibcc.fusion.evidence.crowd import DempsterShafer
from ibcc.fusion.evidence.mass import MassFunction
from ibcc.models.voting import Vote

both_methods = pytest.mark.parametrize("method", [DempsterShafer, Cosine])
ANSWERS = {
    "overlap": ["cat or dog", "dog or fox", "don't know"],
    "clear": ["cat", "cat", "fox"],
    "mixed": ["dog", "dog or fox", "cat or dog"],
    "blank": ["don't know", "don't know", "don't know"],
}
HEDGED = pd.DataFrame(
    [(item, worker, label) for item, row in ANSWERS.items() for worker, label in enumerate(row)],
    columns=["item", "worker", "label"],
)


@both_methods
def test_worded_answers_are_subsets_not_classes(method):
    with pytest.warns(Notice, match="read as subsets"):
        model = clone(method()).fit(HEDGED)
    assert list(model.classes_) == ["cat", "dog", "fox"] and model.subsets_["dog or fox"] == {"dog", "fox"}
    assert model.labels_[["overlap", "clear", "mixed"]].tolist() == ["dog", "cat", "dog"]
    assert model.proba_.loc["blank"].tolist() == pytest.approx([1 / 3] * 3)


@both_methods
def test_classes_or_gold_keep_such_an_answer_a_class(method):
    assert "don't know" in method().fit(HEDGED, {"blank": "don't know"}).classes_
    assert method(classes=["cat", "dog", "fox", "don't know"]).fit(HEDGED).labels_["blank"] == "don't know"


@both_methods
@pytest.mark.parametrize("others", [{}, {"cat": "cat", "dog": "dog", "fox": "fox", "pet": "cat or dog"}])
def test_an_answer_map_may_name_subsets(method, others):
    renamed = HEDGED.replace({"cat or dog": "pet", "dog or fox": "canid", "don't know": "?"})
    answer_map = {"pet": ["cat", "dog"], "canid": {"dog", "fox"}, **others}
    mapped = method(answer_map=answer_map, abstain="?").fit(renamed)
    pd.testing.assert_frame_equal(mapped.proba_, method().fit(HEDGED).proba_)


def test_an_answer_with_an_unknown_part_stays_a_class_and_says_so():
    labels = HEDGED[HEDGED["label"] != "fox"]
    with pytest.warns(Notice) as notices:
        assert "dog or fox" in DempsterShafer().fit(labels).classes_
    assert any("'dog or fox' is taken as a class" in str(notice.message) for notice in notices)
    assert DempsterShafer(classes=["cat", "dog", "fox"]).fit(labels).subsets_["dog or fox"] == {"dog", "fox"}


def test_crowd_beliefs_are_dempsters_rule():
    model = DempsterShafer().fit(HEDGED)
    for item, row in ANSWERS.items():
        labels = (MassFunction({label: model.weights_[k]}, model.classes_) for k, label in enumerate(row))
        expected = MassFunction.combine(*labels)
        assert model.proba_.loc[item].tolist() == pytest.approx(expected.pignistic().tolist())
        assert model.beliefs_.plausibility("fox")[item] == pytest.approx(expected.plausibility("fox"))
        assert model.beliefs_.conflict[item] == pytest.approx(expected.conflict)
    assert len(model.fit(HEDGED.iloc[3:]).beliefs_.items) == 3


def test_cosine_without_gold_is_the_vote():
    labels = simulate(300, 30, 4).labels
    np.testing.assert_allclose(Cosine().fit(labels).proba_, Vote().fit(labels).proba_, atol=1e-12)


@both_methods
def test_gold_finds_the_good_workers(method):
    crowd = simulate(2000, 30, 3, 7, types=[0.95, 0.34, 0.34], activity=0)
    gold = crowd.gold(0.2)
    unseen = crowd.truth.drop(gold.index)
    model, vote = method().fit(crowd.labels, gold), Vote().fit(crowd.labels)
    assert (model.labels_[unseen.index] == unseen).mean() > (
        vote.labels_[unseen.index] == unseen
    ).mean() + 0.1
    assert (model.labels_[gold.index] == gold).all()


@both_methods
def test_answers_need_not_be_the_classes(method):
    search = supernova_search(n_items=600)
    labels = method(answer_map=search.answer_map).fit_predict(search.labels)
    assert (labels == search.truth).mean() > 0.75


@both_methods
def test_row_order_changes_nothing_and_crowded_items_do_not_underflow(method):
    crowd = simulate(5, 4000, 2, 4000)
    model, shuffled = method().fit(crowd.frame), method().fit(crowd.frame.sample(frac=1, random_state=0))
    np.testing.assert_allclose(model.proba_, shuffled.proba_, atol=1e-9)
    assert model.labels_.tolist() == crowd.truth.tolist()


def test_dempster_shafer_beats_the_vote_on_real_labels(data_dir):
    labels, gold = datasets.load("web")
    ours, vote = (
        (method().fit_predict(labels)[gold.index] == gold).mean() for method in (DempsterShafer, Vote)
    )
    assert ours > vote + 0.03


@pytest.mark.parametrize("method", [Cosine, DempsterShafer])
def test_gold_keeps_the_origin_that_its_table_gives(method):
    crowd = ibcc.simulate(50, 5)
    gold = pd.DataFrame({"item": range(10), "truth": crowd.truth[:10].to_numpy(), "gold_sample": "training"})
    assert ibcc.counts(method().fit(crowd.labels, gold))["estimate"].sum() == pytest.approx(40)
