"""The default model on rare classes and on items with one label. All crowds are simulated."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from ibcc import IBCC
from ibcc.data.simulate import simulate


def survey(n_twice, seed=0):
    """Faultless workers with cameras of their own, where 0.5% to 30% of items are "yes". Few are seen twice."""
    rng = np.random.default_rng(seed)
    worker = rng.integers(20, size=2000)
    truth = pd.Series(rng.random(2000) < np.geomspace(0.005, 0.3, 20)[worker]).astype(int)
    once = pd.DataFrame({"item": truth.index, "worker": worker, "label": truth})
    return pd.concat([once, once[:n_twice].assign(worker=(worker[:n_twice] + 1) % 20)]), truth


@pytest.mark.parametrize(
    ("n_workers", "n_labels", "settings"),
    [(1500, 10, {}), (1500, 20, {}), (30, 3, {}), (100, 5, {"types": [0.85, 0.5]})],
)
def test_noise_does_not_pass_for_a_rare_class(n_workers, n_labels, settings):
    crowd = simulate(3000, n_workers, 2, n_labels, class_shares=[0.99, 0.01], seed=0, **settings)
    model = IBCC().fit(crowd.labels)
    assert model.class_shares_[1] < 0.06
    assert (model.labels_ == crowd.truth).mean() > 0.98


@pytest.mark.parametrize("n_twice", [0, 20, 400])
def test_an_uncontradicted_label_stands_but_is_not_certain(n_twice):
    frame, truth = survey(n_twice)
    model = IBCC().fit(frame)
    assert (model.labels_ == truth).all()
    assert model.proba_.min(axis=None) >= 5e-5
    assert model.class_shares_[1] == pytest.approx(truth.mean(), abs=0.005)


def test_lone_labels_are_counted_but_vouch_for_nobody():
    frame, _ = survey(0)
    model = IBCC().fit(frame)
    counted = model.confusion_table().groupby("worker")["count"].sum()
    np.testing.assert_allclose(counted, frame.groupby("worker").size())
    np.testing.assert_allclose(model.dirichlet(np.arange(20)), model.dirichlet(np.zeros(20, int)))
    bounds = model.confusion_interval(0.95)
    assert (bounds["high"] - bounds["low"]).sel(true_class=1).min() > 0.3


def test_the_lone_label_of_a_worker_who_is_always_contradicted_is_overruled():
    frame = simulate(600, 10, 2, 4, class_shares=[0.9, 0.1], types=[0.95], seed=0).frame.drop(columns="time")
    eager = pd.DataFrame({"item": [*range(200), 9999], "worker": 99, "label": 1})
    assert IBCC().fit(pd.concat([frame, eager])).labels_[9999] == 0


def test_mostly_lone_labels_keep_the_classes_and_do_not_depend_on_threads():
    crowd = simulate(60_000, 3000, 4, 4, class_shares=[6, 2, 1, 1], difficulty=0.3, seed=0)
    frame = crowd.frame[(crowd.frame["item"] % 10 == 0) | ~crowd.frame["item"].duplicated()]
    one, other = IBCC(n_jobs=1).fit(frame), IBCC(n_jobs=2).fit(frame[::-1])
    np.testing.assert_allclose(other.proba_, one.proba_, atol=1e-9)
    first_labels = frame.groupby("item")["label"].first()
    assert (one.labels_ == crowd.truth).mean() > (first_labels == crowd.truth).mean()


def test_lone_labels_give_the_same_result_on_dask():
    frame, _ = survey(400)
    spread, local = IBCC().fit(dd.from_pandas(frame.reset_index(drop=True), 3)), IBCC().fit(frame)
    np.testing.assert_allclose(spread.proba_.compute().sort_index(), local.proba_, atol=1e-9)
    assert "(1,600) are no test" in spread.choices_["prior"]


def test_a_few_checked_items_do_not_unsettle_all_others():
    frame, truth = survey(0)
    again = frame[truth == 1][:2].assign(worker=99)
    assert IBCC().fit(pd.concat([frame, again])).state_.blend.correlation < 0.4
