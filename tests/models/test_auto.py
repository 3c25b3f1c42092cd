"""The default model, on simulated crowds whose truth is known, and on a few real ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ibcc
from ibcc import IBCC, datasets
from ibcc.data.simulate import simulate, supernova_search
from ibcc.errors import ConvergenceWarning, InputError
from ibcc.metrics.scores import accuracy, calibration_error, log_loss
from ibcc.models.methods import make_method


def auto(**options):
    return IBCC("auto", **options)


def scored(measure, proba, truth):
    return measure(proba.loc[truth.index].to_numpy(), proba.columns.get_indexer(truth))


@pytest.fixture(scope="module")
def hard():
    return simulate(3000, 80, 3, 13, difficulty=0.4, seed=1)


@pytest.fixture(scope="module")
def fitted(hard):
    return auto().fit(hard.labels)


def test_probabilities_hold_where_workers_err_together(hard, fitted):
    textbook = IBCC("vb").fit(hard.labels).proba_
    assert scored(log_loss, fitted.proba_, hard.truth) < 0.75 * scored(log_loss, textbook, hard.truth)
    assert scored(calibration_error, fitted.proba_, hard.truth) < 0.04
    assert scored(accuracy, fitted.proba_, hard.truth) > scored(accuracy, textbook, hard.truth) - 0.005


def test_independent_workers_are_hardly_tempered(fitted):
    crowd = simulate(3000, 80, 3, 13, seed=1)
    model = auto().fit(crowd.labels)
    assert model.state_.blend.correlation < 0.1 < fitted.state_.blend.correlation
    assert scored(calibration_error, model.proba_, crowd.truth) < 0.02


@pytest.mark.parametrize("n_labels", [1, 2, 4])
def test_a_few_labels_of_new_items_are_calibrated_too(hard, n_labels):
    new = hard.frame["item"] >= 1500
    model = auto().fit(hard.frame[~new])
    proba = model.predict_proba(hard.frame[new].groupby("item").head(n_labels))
    assert scored(calibration_error, proba, hard.truth.loc[proba.index]) < 0.07


def test_difficulty_follows_the_planted_hardness(hard, fitted):
    assert fitted.difficulty_.between(0, 1).all()
    assert fitted.difficulty_.corr(hard.difficulty) > 0.3


def test_many_classes_beat_the_vote():
    crowd = simulate(1000, 60, 30, 5, seed=0)
    vote = make_method("vote").fit(crowd.labels).proba_
    assert scored(accuracy, auto().fit(crowd.labels).proba_, crowd.truth) > scored(
        accuracy, vote, crowd.truth
    )


def test_a_rare_class_keeps_its_share():
    crowd = simulate(8000, 100, None, 8, class_shares=[0.97, 0.03], seed=0)
    model = auto().fit(crowd.labels)
    assert model.class_shares_[1] == pytest.approx(0.03, abs=0.015)
    assert (model.labels_ == crowd.truth).mean() > 0.99


@pytest.mark.parametrize("skill", [0.6, 0.95])
def test_a_newcomer_is_a_typical_member_of_the_crowd(skill):
    crowd = simulate(1500, 30, 3, 7, types=[skill], lapses=0, seed=0)
    once = pd.DataFrame({"item": [0], "worker": [999], "label": [crowd.truth[0]]})
    model = auto().fit(pd.concat([crowd.frame[list(once)], once]))
    assert np.diag(model.confusion_.sel(worker=999)).mean() == pytest.approx(skill, abs=0.06)


def test_intervals_cover_the_planted_matrices():
    crowd = simulate(4000, 150, 3, 8, seed=2)
    model = auto().fit(crowd.labels)
    bounds = model.confusion_interval(0.95)
    covered = (bounds["low"] <= crowd.confusion) & (crowd.confusion <= bounds["high"])
    assert covered.mean() > 0.88
    assert (bounds["high"] - bounds["low"]).median() < 0.25


def test_ordered_classes_help_on_sparse_ratings():
    near = 0.3 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    gains = []
    for seed in range(5):
        crowd = simulate(120, 40, 8, 3, types=[near / near.sum(axis=1, keepdims=True)], lapses=0, seed=seed)
        plain, ordered = (auto(ordered=flag).fit(crowd.labels).proba_ for flag in (False, True))
        gains.append(scored(log_loss, plain, crowd.truth) - scored(log_loss, ordered, crowd.truth))
    assert np.mean(gains) > 0.02


def test_answers_need_not_be_classes():
    crowd = supernova_search(seed=0)
    gold = crowd.gold(0.1)
    rest = crowd.truth.drop(gold.index)
    for model in (auto(answer_map=crowd.answer_map).fit(crowd.labels), auto().fit(crowd.labels, gold)):
        assert scored(accuracy, model.proba_, rest) > 0.93
        assert model.confusion_.shape[1:] == (2, 3)


def test_a_given_prior_is_used_as_it_stands(hard):
    prior = 1 + 3 * np.eye(3)
    model = auto(confusion_prior=prior).fit(hard.labels)
    counts = model.confusion_table(workers=[0])["count"].to_numpy().reshape(3, 3)
    np.testing.assert_allclose(model.dirichlet([0])[0], prior + counts)
    contrary = auto(confusion_prior=1 + 1e4 * np.roll(np.eye(3), 1, axis=1), classes=[0, 1, 2]).fit(
        hard.labels
    )
    assert ((contrary.labels_ + 1) % 3 == hard.truth).mean() > 0.7


def test_a_strong_class_prior_sets_the_shares(hard):
    shares = auto(class_prior=[8e6, 1e6, 1e6]).fit(hard.labels).class_shares_
    np.testing.assert_allclose(shares, [0.8, 0.1, 0.1], atol=0.001)


def test_row_order_and_threads_change_nothing():
    frame = simulate(22_000, 300, 3, 5, difficulty=0.2, seed=0).frame
    one = auto(n_jobs=1).fit(frame)
    other = auto(n_jobs=2).fit(frame.sample(frac=1, random_state=0))
    np.testing.assert_allclose(other.proba_, one.proba_, atol=1e-9)
    assert other.choices_ == one.choices_


def test_a_saved_model_predicts_its_own_results(hard, fitted, tmp_path):
    fitted.save(tmp_path / "model.ibcc")
    loaded = ibcc.load(tmp_path / "model.ibcc")
    pd.testing.assert_frame_equal(loaded.predict_proba(hard.labels), fitted.proba_)
    np.testing.assert_array_equal(loaded.confusion_, fitted.confusion_)
    assert loaded.choices_ == fitted.choices_
    assert set(loaded.choices_) >= {"prior", "hard items", "calibration"}


@pytest.mark.parametrize("n_batches", [10, 60])
def test_batches_agree_with_one_fit(hard, fitted, n_batches):
    model = auto()
    for rows in np.array_split(np.arange(len(hard.frame)), n_batches):
        model.partial_fit(hard.frame.iloc[rows])
    assert (model.labels_ == fitted.labels_).mean() >= 0.99


def test_a_small_update_takes_few_sweeps(hard, fitted):
    cut = len(hard.frame) * 99 // 100
    model = auto().fit(hard.frame[:cut]).partial_fit(hard.frame[cut:])
    assert model.n_iter_ <= 2 < fitted.n_iter_ / 5
    assert (model.labels_ == fitted.labels_).mean() >= 0.99


def test_no_history_passes_for_a_bound(fitted):
    assert len(fitted.bound_history_) == 0


def test_an_item_of_no_weight_teaches_nothing(hard):
    kept = hard.frame[hard.frame["item"] < 1000]
    weighted = auto().fit(hard.labels, item_weight=pd.Series(1.0 * (hard.truth.index < 1000)))
    np.testing.assert_allclose(weighted.proba_[:1000], auto().fit(kept).proba_, atol=1e-6)


def test_stopping_early_is_announced(hard):
    with pytest.warns(ConvergenceWarning):
        assert not auto(max_iter=2).fit(hard.labels).converged_
    assert auto(max_iter=7, tol=0).fit(hard.labels).n_iter_ == 7


def test_items_with_thousands_of_labels_stay_finite():
    crowd = simulate(30, 3000, 3, 3000, seed=0)
    model = auto().fit(crowd.labels)
    assert (model.labels_ == crowd.truth).all()
    assert model.proba_.max(axis=1).min() > 0.99


@pytest.mark.filterwarnings("ignore::ibcc.errors.Notice")
@settings(max_examples=60)
@given(
    st.dictionaries(st.tuples(st.integers(0, 5), st.integers(0, 6)), st.integers(0, 2), min_size=1),
    st.dictionaries(st.integers(0, 5), st.integers(0, 2)),
    st.booleans(),
)
def test_any_small_table_gives_probabilities(answers, gold, ordered):
    frame = pd.DataFrame(
        [(*key, label) for key, label in answers.items()], columns=["item", "worker", "label"]
    )
    gold = pd.Series({item: truth for item, truth in gold.items() if item in set(frame["item"])})
    options = {"classes": [0, 1, 2]} if len(gold) else {}
    model = auto(ordered=ordered, **options).fit(frame, gold if len(gold) else None)
    np.testing.assert_allclose(model.proba_.sum(axis=1), 1)
    np.testing.assert_allclose(model.confusion_.sum("answer").to_numpy(), 1)
    assert model.difficulty_.between(0, 1).all()
    assert model.converged_


@pytest.mark.filterwarnings("ignore::ibcc.errors.Notice")
@pytest.mark.parametrize("name", ["zencrowd_us", "sonyc_engine", "bluebird", "dog"])
def test_real_crowds_beat_the_vote_and_the_textbook(data_dir, name):
    labels, truth = datasets.load(name)
    ours, vote, textbook = (make_method(each).fit(labels).proba_ for each in ("auto", "vote", "vb"))
    assert scored(accuracy, ours, truth) > max(
        scored(accuracy, vote, truth), scored(accuracy, textbook, truth) - 0.01
    )
    assert scored(log_loss, ours, truth) < 0.5 * scored(log_loss, textbook, truth)


@pytest.mark.parametrize(
    ("grades", "is_plain"),
    [
        (["none", "mild", "severe"], False),
        (["1 low", "2 mid", "10 high"], False),
        (["grade 1", "grade 2", "grade 3"], True),
        (["L", "M", "H"], False),
        (["A", "B", "C"], True),
        (["2", "9", "10"], True),
    ],
)
def test_the_alphabet_never_orders_a_scale(grades, is_plain):
    frame = simulate(60, 6, 3, 3, seed=0).frame
    frame["label"] = np.array(grades)[frame["label"]]
    if not is_plain:
        with pytest.raises(InputError, match="--classes"):
            auto(ordered=True).fit(frame)
    assert auto(ordered=True, classes=None if is_plain else grades).fit(frame).classes_.tolist() == grades
