"""What gold of each origin teaches the default model."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import check_grad

import ibcc
from ibcc import IBCC, InputError, Notice, simulate
from ibcc.data.gold import ORIGINS
from ibcc.metrics import calibration_error

# Hard items of the common class pass for the rare one, so the labels alone overstate it.
CROWD = simulate(3000, 40, labels_per_item=5, class_shares=[19, 1], difficulty=0.35, seed=0)
TRUTH = CROWD.truth


@pytest.fixture(scope="module")
def alone():
    return IBCC().fit(CROWD.labels)


def picked(alone, way):
    is_wrong = alone.labels_ != TRUTH
    return {
        "random": TRUTH.sample(60, random_state=0),
        "by-votes": TRUTH[alone.proba_[1].nlargest(60).index],
        "by-class": TRUTH.groupby(TRUTH).sample(30, random_state=0),
        "mistakes": TRUTH[is_wrong].sample(30, random_state=0),
    }[way]


def accuracy(model, gold, truth=TRUTH):
    return (model.labels_ == truth).drop(gold.index).mean()


@pytest.mark.parametrize("way", ["random", "by-votes", "by-class", "mistakes"])
def test_each_origin_is_recognised_and_does_no_harm(alone, way):
    gold = picked(alone, way)
    declared, undeclared = (IBCC(gold_sample=each).fit(CROWD.labels, gold) for each in (way, None))
    assert ORIGINS[undeclared.correction_.assumed] == way
    for model in (declared, undeclared):
        assert (model.labels_[gold.index] == gold).all() and (
            model.proba_.loc[gold.index].max(axis=1) == 1
        ).all()
        assert accuracy(model, gold) > accuracy(alone, gold) - 0.01
        assert model.counts_["low"].notna().all() == (way == "random")


def test_random_gold_moves_the_line_between_classes():
    shy = simulate(3000, 30, labels_per_item=5, types=[0.9], seed=0)
    # The expert is stricter than the crowd: half of what it calls 1 is 0, those with a dissent first.
    truth = shy.truth * (shy.frame.groupby("item")["label"].mean() == 1)
    gold = truth.sample(80, random_state=0)
    before, after = IBCC().fit(shy.labels), IBCC(gold_sample="random").fit(shy.labels, gold)
    assert accuracy(after, gold, truth) > accuracy(before, gold, truth) + 0.08
    assert abs(after.class_shares_[1] - truth.mean()) < 0.08 < abs(before.class_shares_[1] - truth.mean())


def test_gold_reveals_shared_errors_that_the_labels_cannot():
    crowd = simulate(4000, 40, 2, 7, types=[0.9], seed=0)
    truth = crowd.truth.where(np.random.default_rng(0).random(4000) > 0.15, 1 - crowd.truth)
    before, after = (IBCC().fit(crowd.labels, gold).proba_[400:] for gold in (None, truth[:400]))
    assert calibration_error(after, truth[400:]) < 0.06 < 0.1 < calibration_error(before, truth[400:])


@pytest.mark.parametrize(("n_gold", "origin"), [(100, None), (12, "random")])
def test_gold_overturns_a_crowd_that_is_mostly_wrong(n_gold, origin):
    crowd = simulate(600, 9, 2, 7, types=[0.2], lapses=0, seed=0)
    model = IBCC(gold_sample=origin).fit(crowd.labels, crowd.truth[:n_gold])
    assert accuracy(model, crowd.truth[:n_gold], crowd.truth) > 0.9
    assert np.diag(model.pooled_confusion_).max() < 0.3


def test_a_few_corrections_change_no_other_item(alone):
    gold = picked(alone, "mistakes")
    with pytest.warns(Notice, match="list of corrections"):
        model = IBCC().fit(CROWD.labels, gold)
    assert (model.labels_ == alone.labels_).drop(gold.index).mean() > 0.99


@pytest.mark.parametrize("origin", ["training", None])
def test_training_subjects_are_in_no_count(origin):
    crowd = simulate(4000, 40, labels_per_item=6, class_shares=[12, 1], types=[0.9], seed=0)
    gold = crowd.truth.groupby(crowd.truth).head(260)
    model = IBCC(gold_sample=origin).fit(crowd.labels, gold)
    assert model.counts_["estimate"].sum() == pytest.approx(4000 - 520)
    assert model.counts_.loc[1, "estimate"] == pytest.approx(crowd.truth.drop(gold.index).sum(), abs=20)


def test_several_origins_outlast_an_update_and_a_save(alone, tmp_path):
    first = picked(alone, "by-class").to_frame().assign(gold_sample="training")
    model = IBCC(gold_sample="random").fit(CROWD.labels, first).partial_fit(gold=TRUTH.drop(first.index)[:50])
    model.save(tmp_path / "model.ibcc")
    loaded = ibcc.load(tmp_path / "model.ibcc")
    assert loaded.problem_.gold_table["gold_sample"].value_counts().to_dict() == {
        "training": 60,
        "random": 50,
    }
    pd.testing.assert_frame_equal(loaded.counts_, model.counts_)
    others = loaded.problem_.gold < 0
    np.testing.assert_allclose(loaded.predict_proba(CROWD.labels)[others], model.proba_[others], atol=1e-6)


def test_the_regressions_slope_is_that_of_its_loss(alone, monkeypatch):
    from scipy import optimize

    minimize, errors = optimize.minimize, []

    def checking(loss, start, **options):
        point = np.random.default_rng(0).normal(0, 0.5, len(start))
        errors.append(check_grad(lambda at: loss(at)[0], lambda at: loss(at)[1], point))
        return minimize(loss, start, **options)

    monkeypatch.setattr(optimize, "minimize", checking)
    for way in ("by-class", "by-votes"):
        IBCC().fit(CROWD.labels, picked(alone, way))
    assert len(errors) >= 3 and max(errors) < 1e-3


def test_a_little_gold_gives_an_interval_only_if_it_is_declared_random():
    counts = [IBCC(gold_sample=origin).fit(CROWD.labels, TRUTH[:20]).counts_ for origin in (None, "random")]
    assert counts[0]["low"].isna().all() and counts[1]["low"].notna().all()


def test_an_unknown_origin_is_refused():
    with pytest.raises(InputError, match="gold_sample is 'top'"):
        IBCC(gold_sample="top").fit(CROWD.labels, TRUTH[:5])


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_of_lone_labels_does_not_change_what_undeclared_gold_teaches(seed):
    gold, frame = TRUTH.sample(60, random_state=seed), CROWD.frame[["item", "worker", "label"]]
    batch = pd.DataFrame({"item": np.arange(3000, 5000), "worker": 99, "label": 1})
    before, after = (
        IBCC().fit(labels, gold).proba_.loc[TRUTH.index] for labels in (frame, pd.concat([frame, batch]))
    )
    assert (before.idxmax(axis=1) != after.idxmax(axis=1)).mean() <= 0.01
    assert (after.max(axis=1) >= 0.95).sum() == pytest.approx((before.max(axis=1) >= 0.95).sum(), rel=0.1)


def test_much_bad_gold_does_not_hide_itself_from_the_review():
    made = ibcc.simulate(600, 30, 2, labels_per_item=7, types=[0.9], seed=3)
    gold = made.truth[:60].copy()
    gold.iloc[:15] = 1 - gold.iloc[:15]
    review = ibcc.report.items_to_review(ibcc.IBCC().fit(made.labels, gold))
    disputed = set(review.loc[review["reason"] == "disputed gold", "item"])
    assert len(disputed) >= 12
    assert disputed <= set(gold.index[:15])
