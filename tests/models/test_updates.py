import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc import IBCC, InputError, Labels
from ibcc.models.estimator import ENGINES
from tests.models.reference import random_crowd

FRAME, TRUTH = random_crowd(0, n_items=120)


def held(model):
    return model.problem_.labels.to_frame()


@pytest.mark.parametrize("method", ["auto", "vb", "dynamic"])
def test_ten_batches_agree_with_one_fit(method):
    frame = ibcc.simulate(n_items=3000, n_workers=60, n_classes=3, difficulty=0.2, seed=4).frame.sort_values(
        "time"
    )
    model = IBCC(method)
    for rows in np.array_split(np.arange(len(frame)), 10):
        model.partial_fit(frame.iloc[rows])
    assert (model.labels_ == IBCC(method).fit(frame).labels_).mean() >= 0.99


@pytest.mark.parametrize("method", ENGINES)
def test_items_workers_classes_and_gold_are_added(method):
    first = FRAME.query("label < 2 and worker > 1 and item < 100")
    model = IBCC(method, draws=50).fit(first, {3: 1, 2: 0, 110: 1})
    model.partial_fit(FRAME.astype(str), {2: 2})
    assert model.confusion_.shape == (9, 3, 3)
    assert model.labels_.index.tolist() == list(range(120))
    assert model.problem_.gold_series.to_dict() == {2: 2, 3: 1, 110: 1}
    assert model.partial_fit(gold={6: 0}).proba_.loc[6, 0] == 1


@pytest.mark.parametrize("repeats", ["first", "last", "all"])
def test_the_next_full_table_counts_nothing_twice(repeats):
    full = pd.concat([FRAME[:50], FRAME, FRAME[:20].assign(label=1)], ignore_index=True)
    first = Labels.from_frame(full[:300], repeats=repeats)
    model = IBCC("vb").fit(first).partial_fit(full)
    expected = Labels.from_frame(full, repeats=repeats).to_frame()
    assert sorted(held(model).itertuples(index=False)) == sorted(expected.itertuples(index=False))
    assert model.problem_.labels.rows_read == len(first) + len(full)


@pytest.mark.parametrize("method", ["auto", "vb", "dynamic"])
@pytest.mark.parametrize("repeats", ["first", "last", "all"])
def test_logged_out_workers_renamed_by_each_export_count_once(method, repeats):
    full = pd.concat([FRAME, FRAME[:40].assign(label=1)], ignore_index=True)

    def export(rows, salt):
        worker = rows["worker"].map(lambda code: f"logged-out-{salt}{code}" if code < 4 else f"user{code}")
        return Labels.from_arrays(rows["item"], worker, rows["label"], row_key=rows.index, repeats=repeats)

    model = IBCC(method).fit(export(full[:470], "a")).partial_fit(export(full, "b"))
    pd.testing.assert_frame_equal(held(model), export(full, "b").to_frame())
    assert (model.labels_ == IBCC(method).fit(export(full, "b")).labels_).mean() > 0.95


def test_a_failed_update_changes_nothing():
    model = IBCC().fit(FRAME[:300])
    before = model.proba_.copy()
    with pytest.raises(InputError, match="matches no labelled item"):
        model.partial_fit(FRAME, {"nowhere": 1})
    pd.testing.assert_frame_equal(model.proba_, before)
    assert len(held(model)) == 300


def test_a_new_grade_takes_its_place_on_an_ordered_scale():
    grades = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    graded = FRAME.assign(label=pd.Categorical.from_codes(FRAME.label, dtype=grades))
    model = IBCC("vb").fit(graded[graded.label != "mid"]).partial_fit(graded)
    pd.testing.assert_frame_equal(model.proba_, IBCC("vb").fit(graded).proba_)
