import numpy as np
import pandas as pd
import pytest

import ibcc
from benchmarks.crowd import STANDARD_SETS, seven_workers
from ibcc import IBCC, InputError, Notice, crowd, datasets


def accuracy(model, labels, truth):
    return 100 * (model.fit(labels).labels_.reindex(truth.index) == truth).mean()


@pytest.fixture(scope="module")
def drifting():
    labels, truth = seven_workers(0, drift=True)
    return IBCC("dynamic").fit(labels), labels.to_frame(), truth


@pytest.mark.parametrize("dynamics", ["discount", "filter"])
def test_beats_static_on_drift_and_matches_it_without(dynamics):
    models = [IBCC("dynamic", dynamics=dynamics), IBCC("vb"), IBCC("auto")]
    for drift, least_gain in ((True, 5), (False, -0.5)):
        cases = [seven_workers(seed, drift) for seed in range(10)]
        dynamic, *static = (np.mean([accuracy(model, *case) for case in cases]) for model in models)
        assert dynamic >= max(static) + least_gain


def test_loses_nothing_on_real_sets(data_dir):
    sets = [datasets.load(name) for name in STANDARD_SETS]
    dynamic, *static = (
        np.mean([accuracy(IBCC(name), *each) for each in sets]) for name in ("dynamic", "vb", "auto")
    )
    assert len(sets) == 17
    assert dynamic >= max(static) - 0.5


def test_without_forgetting_it_is_the_default(drifting):
    frame = drifting[1]
    np.testing.assert_allclose(IBCC("dynamic", memory=1).fit(frame).proba_, IBCC("auto").fit(frame).proba_)


def test_memory_may_be_a_discount_or_a_number_of_labels(drifting):
    first, second = (IBCC("dynamic", memory=memory).fit(drifting[1]).proba_ for memory in (0.98, 50))
    np.testing.assert_allclose(first, second)


def test_drift_is_not_taken_for_hard_items(drifting):
    model, _, truth = drifting
    right = (model.labels_ == truth).mean()
    assert right - 0.05 <= model.proba_.max(axis=1).mean() <= right + 0.01


def test_time_decides_and_row_order_stands_in(drifting):
    model, frame, _ = drifting
    np.testing.assert_allclose(IBCC("dynamic").fit(frame.sample(frac=1, random_state=0)).proba_, model.proba_)
    with pytest.warns(Notice, match="no times"):
        np.testing.assert_allclose(IBCC("dynamic").fit(frame.drop(columns="time")).proba_, model.proba_)
    with pytest.warns(Notice, match="7 of the labels have no time"):
        gaps = IBCC("dynamic").fit(frame.assign(time=frame["time"].where(frame["item"] < 599)))
    np.testing.assert_allclose(gaps.proba_, model.proba_)


def test_threads_agree():
    labels = ibcc.simulate(12_000, 60, 3, 10, drift=0.5).labels
    one, two = (IBCC("dynamic", n_jobs=n_jobs).fit(labels).proba_ for n_jobs in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-6)


def test_gold_is_held_and_priors_may_be_per_worker(drifting):
    _, frame, truth = drifting
    wrong = 1 - truth[:5]
    model = IBCC("dynamic", confusion_prior={0: [[9, 1], [1, 9]]}).fit(frame, wrong)
    assert model.proba_.to_numpy()[np.arange(5), wrong].tolist() == [1] * 5
    assert model.predict_proba(frame.assign(worker=frame["worker"] + 3)).notna().all(axis=None)


@pytest.mark.parametrize("dynamics", ["discount", "filter"])
def test_saved_model_predicts_from_workers_as_last_seen(drifting, dynamics, tmp_path):
    model = IBCC("dynamic", dynamics=dynamics).fit(drifting[1])
    model.save(tmp_path / "model.ibcc")
    loaded = ibcc.load(tmp_path / "model.ibcc")
    new = pd.DataFrame({"item": ["a", "b", "c"], "worker": [0, 4, 99], "label": 1})
    pd.testing.assert_frame_equal(loaded.predict_proba(new), model.predict_proba(new))
    # Worker 0 is right 57% of the time overall, but has ended up mostly wrong.
    assert loaded.predict(new).tolist() == [0, 1, 1]
    pd.testing.assert_frame_equal(crowd.trajectory(loaded, 0).table, crowd.trajectory(model, 0).table)


def test_updates_agree_with_one_fit(drifting):
    whole, frame, _ = drifting
    model = IBCC("dynamic")
    for stop in (200, 400, 590, 600):
        model.partial_fit(frame[(frame["item"] < stop) & (frame["worker"] != (1 if stop < 590 else -1))])
    assert (model.labels_ == whole.labels_).mean() >= 0.99


def test_iteration_limits(drifting):
    assert IBCC("dynamic", max_iter=17, tol=0).fit(drifting[1]).n_iter_ == 17
    with pytest.warns(ibcc.ConvergenceWarning):
        assert not IBCC("dynamic", max_iter=1).fit(drifting[1]).converged_


@pytest.mark.parametrize(
    "settings",
    [
        {"dynamics": "x"},
        {"memory": 0},
        {"memory": np.nan},
        {"memory": "long"},
        {"dynamics": "filter", "memory": 9},
    ],
)
def test_bad_settings(drifting, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        IBCC("dynamic", **settings).fit(drifting[1])


def test_filter_refuses_what_would_take_too_long():
    with pytest.raises(InputError, match="discount"):
        IBCC("dynamic", dynamics="filter").fit(ibcc.simulate(2000, 20, 60).labels)


def test_trajectories_show_the_fall(drifting):
    model = drifting[0]
    assert crowd.worker_table(model)["trend"].dropna().to_dict() == {0: "fell off", 1: "fell off"}
    path = crowd.trajectory(model, "0")
    assert path.confusion.shape == (600, 2, 2)
    early, late = path.table.loc[50:250].mean(), path.table.loc[350:550].mean()
    # The prior and the doubt about each item draw 0.95 and 0.2 inwards.
    assert (early.accuracy, late.accuracy) == pytest.approx((0.9, 0.25), abs=0.07)
    assert late.accuracy_low < 0.2 < late.accuracy_high < early.accuracy_low < early.accuracy_high
    pd.testing.assert_frame_equal(crowd.trajectory(model, 0, points=2).table, path.table.iloc[[0, -1]])
    table = crowd.trajectory_table(model, points=None)
    np.testing.assert_allclose(table.loc[table["worker"] == 0, "accuracy"], path.table["accuracy"])
    backwards = IBCC("dynamic").fit(drifting[1].assign(time=lambda frame: -frame["time"]))
    assert crowd.trajectory(backwards, 1).trend == "improved"


def test_trajectories_need_a_dynamic_model_and_a_known_worker(drifting):
    with pytest.raises(InputError, match="dynamic"):
        crowd.trajectory(IBCC("vb").fit(drifting[1]), 0)
    with pytest.raises(InputError, match="no worker 'nobody'"):
        crowd.trajectory(drifting[0], "nobody")
