"""What holds for every method of IBCC."""

import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import ibcc
from ibcc import IBCC, InputError
from ibcc.models.estimator import ENGINES
from tests.models.reference import random_crowd

FRAME, TRUTH = random_crowd(0, n_items=120)
every_method = pytest.mark.parametrize("method", ENGINES)


def make(method, **settings):
    return IBCC(method, draws=60, **settings)


@pytest.fixture(scope="module")
def large():
    return ibcc.simulate(n_items=24_000, n_workers=200, n_classes=3, labels_per_item=5, seed=1).frame


@every_method
def test_row_order_changes_nothing_and_the_frame_is_untouched(method):
    timed = FRAME.assign(time=np.arange(len(FRAME)))
    shuffled = timed.sample(frac=1, random_state=0)
    before = shuffled.copy()
    pd.testing.assert_frame_equal(
        make(method).fit(shuffled).proba_, make(method).fit(timed).proba_, atol=1e-8
    )
    pd.testing.assert_frame_equal(shuffled, before)


@every_method
def test_threads_change_nothing(method, large):
    one, three = (make(method, n_jobs=n_jobs, warmup=5).fit(large).proba_ for n_jobs in (1, 3))
    np.testing.assert_allclose(one, three, atol=1e-7)


@every_method
def test_gold_items_are_held(method):
    wrong = (TRUTH[:5] + 1) % 3
    model = make(method).fit(FRAME, wrong)
    np.testing.assert_array_equal(model.proba_[:5], np.eye(3)[wrong])


@every_method
def test_prediction_takes_new_items_and_unseen_workers(method):
    model = make(method).fit(FRAME)
    new = pd.DataFrame(
        {"item": list("aabbc"), "worker": [0, 1, "new", "newer", "2"], "label": [2, 2, 1, 1, 0]}
    )
    assert model.predict(new).to_dict() == {"a": 2, "b": 1, "c": 0}
    assert (model.predict(FRAME) == model.labels_).mean() > 0.93
    with pytest.raises(InputError, match="never seen the answer 7"):
        model.predict_proba(new.assign(label=7))


@every_method
def test_classes_may_differ_from_answers(method):
    search = ibcc.supernova_search(seed=1)
    with_map = make(method, answer_map=search.answer_map).fit(search.labels)
    with_gold = make(method).fit(search.labels, search.truth[:200])
    for model in (with_map, with_gold):
        assert model.confusion_.shape[1:] == (2, 3)
        assert (model.labels_ == search.truth)[200:].mean() > 0.85


@every_method
@pytest.mark.parametrize("rows", [[(1, 1, "a")], [(1, 1, "a"), (2, 1, "b")], [(1, 1, "a"), (1, 2, "b")]])
def test_the_smallest_inputs(method, rows):
    proba = make(method).fit(pd.DataFrame(rows, columns=["item", "worker", "label"])).proba_
    np.testing.assert_allclose(proba.sum(axis=1), 1)


def test_categorical_labels_come_back_categorical_and_in_order():
    grades = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    model = IBCC("vb").fit(FRAME.assign(label=pd.Categorical.from_codes(FRAME.label, dtype=grades)))
    assert model.labels_.dtype == grades
    np.testing.assert_allclose(model.proba_[["low", "mid", "high"]], IBCC("vb").fit(FRAME).proba_)


def test_the_order_of_classes_only_reorders_the_results():
    prior = np.array([[5, 1, 1], [1, 3, 2], [1, 1, 9]])
    order = [2, 0, 1]
    plain = IBCC("vb", confusion_prior=prior).fit(FRAME)
    turned = IBCC("vb", classes=order, confusion_prior=prior[np.ix_(order, order)]).fit(FRAME)
    np.testing.assert_allclose(turned.proba_, plain.proba_[order], atol=1e-9)
    np.testing.assert_allclose(turned.confusion_, plain.confusion_[:, order, order], atol=1e-9)


def test_a_workers_own_prior_is_used_in_every_form():
    expert = 1 + 500 * np.eye(3)
    stacked = np.tile(1 + 3 * np.eye(3), (9, 1, 1))
    stacked[4] = expert
    by_array = IBCC("vb", confusion_prior=stacked).fit(FRAME)
    assert by_array.confusion_.sel(worker=4, true_class=0, answer=0) > 0.97
    labelled = by_array.confusion_.copy(data=stacked).isel(worker=slice(None, None, -1), answer=[2, 1, 0])
    for prior in ({"4": expert}, {4: pd.DataFrame(expert)[[2, 0, 1]]}, labelled):
        np.testing.assert_allclose(IBCC("vb", confusion_prior=prior).fit(FRAME).proba_, by_array.proba_)


def test_intervals_are_beta_quantiles():
    model = IBCC("vb").fit(FRAME)
    alpha = model.dirichlet([3])[0]
    low, high = stats.beta.interval(0.9, alpha, alpha.sum(axis=1, keepdims=True) - alpha)
    table = model.confusion_table(0.9, workers=[3])
    np.testing.assert_allclose(table[["low", "high"]].T, [low.ravel(), high.ravel()], atol=1e-7)
    np.testing.assert_allclose(model.confusion_interval(0.9)["high"].sel(worker=3), high, atol=1e-7)
    assert table["count"].sum() == pytest.approx((FRAME.worker == 3).sum())


def test_explained_weights_add_up_to_the_log_odds():
    model = IBCC("vb", class_prior=1e9).fit(FRAME)
    said = model.explain("7")
    odds = model.proba_.loc[7, said.attrs["class"]] / model.proba_.loc[7, said.attrs["against"]]
    assert said.weight.sum() == pytest.approx(np.log(odds), abs=1e-6)
    assert sorted(said.worker) == sorted(FRAME.worker[FRAME.item == 7])


@pytest.mark.parametrize("method", ["vb", "auto"])
def test_memory_follows_the_pairs_that_occur(method):
    n_workers, n_classes = 6000, 100
    item = np.arange(n_workers) // 3
    frame = pd.DataFrame({"item": item, "worker": np.arange(n_workers), "label": item % n_classes})
    IBCC(method, max_iter=2).fit(frame[:600])
    tracemalloc.start()
    IBCC(method, max_iter=2).fit(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_workers * n_classes**2 / 4


def test_a_fit_too_large_for_memory_is_refused_first(monkeypatch, large):
    monkeypatch.setattr("ibcc.memory.available_bytes", lambda: 1e8)
    with pytest.raises(MemoryError, match=r"GB of memory, and 0\.1 GB is free"):
        IBCC("gibbs", chains=1000).fit(large)


def test_scikit_learn_conventions():
    model = IBCC("gibbs", classes=[0, 1, 2], draws=20)
    assert clone(model).get_params() == model.get_params()
    assert repr(model.set_params(draws=30)) == "IBCC(method='gibbs', classes=[0, 1, 2], draws=30)"
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    check_is_fitted(clone(model).fit(FRAME))
    for name in ("proba_", "confusion_", "n_iter_"):
        with pytest.raises(AttributeError, match="before it is fitted"):
            getattr(model, name)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model.fit(FRAME))).proba_, model.proba_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "em", "max_iter": 0}, "method is 'em'.*max_iter is 0"),
        ({"confusion_prior": np.eye(3)}, "must be positive"),
        ({"confusion_prior": np.ones((3, 4))}, "a column for each answer"),
        ({"confusion_prior": np.ones((2, 3, 3))}, "2 matrices for 9 workers"),
        ({"class_prior": [1, 2]}, "a value for each"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        IBCC(**settings).fit(FRAME)


def _fit(frame):
    return IBCC(n_jobs=2).fit(frame).proba_.to_numpy()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_fits_from_several_threads_and_after_a_fork(large, tmp_path):
    large.to_parquet(path := tmp_path / "labels.parquet")
    expected = _fit(path)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(_fit, [large] * 3))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results += pool.map_async(_fit, [large, path]).get(timeout=120)
        with pytest.raises(FileNotFoundError):
            pool.apply_async(_fit, [tmp_path / "absent.csv"]).get(timeout=120)
    for result in results:
        np.testing.assert_array_equal(result, expected)
