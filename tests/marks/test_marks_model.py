"""`Marks` against planted truth, and on odd input."""

import itertools
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.cluster import DBSCAN

import ibcc
from ibcc.errors import InputError, Notice
from ibcc.kernels.marks import count_intervals, own_neighbours
from ibcc.marks.comparison import dbscan
from ibcc.marks.drawings import Drawings
from ibcc.marks.experts import UNMATCHED, Expert, match_to_expert, read_expert
from ibcc.marks.geometry import outlines, overlaps
from ibcc.marks.pictures import find_pictures


@pytest.fixture(scope="module")
def crowd():
    return ibcc.simulate_marks(300, workers_per_item=5)


@pytest.fixture(scope="module")
def model(crowd):
    return ibcc.Marks().fit(crowd.marks)


def found(model):
    return model.marks_[model.marks_["found"] == 1]


def by_three(**columns):
    """One mark from each of three workers on one image."""
    return pd.DataFrame({"item": 1, "worker": list("abc"), **columns})


def test_planted_worker_rates_are_recovered(crowd, model):
    for rate, tolerance in {"miss_rate": 0.03, "false_marks": 0.1, "scatter": 0.35}.items():
        assert (model.workers_[rate] - crowd.workers[rate]).abs().mean() < tolerance


def test_probabilities_and_intervals_are_calibrated(crowd, model):
    expert, chance = Expert.of([read_expert(crowd.truth)], model.items_.index), model.candidates_.probability
    is_real = match_to_expert(model.candidates_.table, chance, expert.marks, 15) != UNMATCHED
    assert np.abs(np.bincount((chance * 10).astype(int), chance - is_real)).sum() / len(chance) < 0.02
    items = model.items_
    assert ((items["low"] <= expert.counts) & (expert.counts <= items["high"])).mean() >= 0.95
    assert abs(items["p"].mean() - (items["count"] == expert.counts).mean()) < 0.1


DENSE = {"objects_per_item": 300, "miss_rate": 0.67, "false_marks": 4, "hardness": 0.7, "image_size": 600}


@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"n_items": 3, "workers_per_item": 25, **DENSE}, 0.93),
        ({"n_items": 300, "objects_per_item": 0.2}, 0.96),
        ({"n_items": 200, "workers_per_item": 2}, 0.83),
        ({"n_items": 10, "n_workers": 60, "workers_per_item": 40, "hardness": 1}, 0.98),
        ({"n_items": 60, "shape": "rectangle", "size_spread": 0.8}, 0.98),
        ({"n_items": 60, "size_spread": 0.6}, 0.97),
        ({"n_items": 60, "n_scribblers": 6}, 0.98),
        ({"n_items": 1, "objects_per_item": 3000, "image_size": 4000}, 0.98),
    ],
)
def test_one_setting_suits_very_different_crowds(settings, least):
    crowd = ibcc.simulate_marks(**settings)
    f1 = ibcc.compare_marks(crowd.marks, crowd.truth, within=10).metrics["f1"]
    assert f1["ibcc"] >= max(least, f1["majority"], f1["dbscan"] - 0.005)


def test_real_sets_reach_their_figures(data_dir):
    def scores(name):
        marks, truth = (
            pd.read_csv(data_dir / "marks" / name / f"{table}.csv") for table in ("marks", "truth")
        )
        return ibcc.compare_marks(marks.drop(columns="label", errors="ignore"), truth, within=6).metrics.loc[
            "ibcc"
        ]

    tuned_dbscan = {
        "pedestrians": 0.899,
        "cells_asthma": 0.969,
        "cells_mitosis": 0.812,
        "spots_synthetic": 0.844,
    }
    f1 = pd.Series({name: scores(name)["f1"] for name in tuned_dbscan})
    assert f1.mean() >= 0.9 and (f1 >= pd.Series(tuned_dbscan) - 0.01).all()
    assert scores("iguanas")["count_error"] <= 0.6


def test_row_order_threads_and_the_kind_of_frame_change_nothing(crowd, model, monkeypatch):
    monkeypatch.setattr("ibcc.kernels.threads.WORK_PER_THREAD", 100)
    other = ibcc.Marks(n_jobs=3).fit(pl.from_pandas(crowd.marks.sample(frac=1, random_state=0)))
    pd.testing.assert_frame_equal(
        other.marks_.sort_values("x", ignore_index=True), model.marks_.sort_values("x", ignore_index=True)
    )


@pytest.mark.parametrize("scale", [1e-3, 50])
def test_the_unit_of_length_changes_nothing(crowd, model, scale):
    other = ibcc.Marks().fit(crowd.marks.assign(x=crowd.marks["x"] * scale, y=crowd.marks["y"] * scale))
    pd.testing.assert_frame_equal(other.items_, model.items_, atol=1e-6)


def test_an_update_is_the_fit_of_everything(crowd, model):
    is_early = crowd.marks["item"] < 200
    updated = ibcc.Marks().fit(crowd.marks[is_early]).partial_fit(crowd.marks[crowd.marks["item"] >= 100])
    pd.testing.assert_frame_equal(updated.items_, model.items_)


@given(
    st.lists(st.tuples(*[st.integers(0, 3)] * 2, *[st.integers(-3, 40)] * 4), min_size=1, max_size=40),
    st.booleans(),
)
def test_any_marks_give_candidates_with_one_mark_of_a_worker_at_most(rows, as_points):
    frame = pd.DataFrame(rows, columns=["item", "worker", "x", "y", "width", "height"])
    model = ibcc.Marks().fit(frame.iloc[:, :4] if as_points else frame)
    assert not model.candidates_.marks.select("candidate", "worker").is_duplicated().any()
    assert model.marks_["n_marked"].sum() == len(model.drawings_.marks)
    assert model.marks_["probability"].between(0, 1).all() and model.marks_["spread"].notna().all()
    assert model.items_.eval("low <= count <= high").all()


def test_those_who_marked_nothing_are_evidence(crowd):
    pair = pd.DataFrame({"item": -1, "worker": [0, 1], "x": [500, 501], "y": 500})
    silent = pd.DataFrame({"item": -1, "worker": range(2, 20)})
    alone, among = (ibcc.Marks().fit(pd.concat([crowd.marks, *rows])) for rows in ([pair], [pair, silent]))
    assert (alone.items_.loc[-1, "count"], among.items_.loc[-1, "count"]) == (1, 0)


def test_a_steady_worker_counts_for_more_in_the_position():
    crowd = ibcc.simulate_marks(100, 4, 4, miss_rate=0.01, false_marks=0, scatter=1)
    shaky = crowd.marks["worker"] == 0
    crowd.marks.loc[shaky, "x"] += np.random.default_rng(0).normal(0, 8, shaky.sum())
    objects = found(ibcc.Marks().fit(crowd.marks)).merge(crowd.truth.dropna(), on="item")
    errors = np.hypot(objects["x_x"] - objects["x_y"], objects["y_x"] - objects["y_y"])
    assert errors[errors < 10].mean() < 1  # A plain mean would be off by 1.8.


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"x": [100, 102, 101], "y": 50, "r": [20, 22, 21]}, {"x": 101, "r": 21}),
        ({"x": [100, 102, 101], "width": 30}, {"x": 101, "width": 30}),
        (
            {"x": [100, 140, 100], "y": [50, 70, 50], "width": [40, -40, 40], "height": [20, -20, 20]},
            {"x": 100, "height": 20},
        ),
        (
            {"x": 100, "y": 50, "rx": [30, 10, 30], "ry": [10, 30, 10], "angle": [20, 110, -160]},
            {"rx": 30, "angle": 20},
        ),
        (
            {
                "x": [80, 90, 80],
                "y": [50, 40, 50],
                "width": [40, 20, 40],
                "height": [20, 40, 20],
                "angle": [179, 90, 1],
            },
            {"x": 80, "width": 40, "angle": 0},
        ),
        (
            {"x1": [10, 90, 10], "y1": [10, 50, 10], "x2": [90, 10, 90], "y2": [50, 10, 50], "shape": "line"},
            {"x1": 10, "y2": 50},
        ),
        ({"x": 100, "y": 50, "width": [0, 0, 0], "height": 0}, {"x": 100, "width": 0}),
    ],
)
def test_the_same_shape_drawn_in_different_ways_is_one_object(columns, expected):
    (row,) = ibcc.Marks().fit(by_three(**columns)).marks_.to_dict("records")
    assert row["found"] and {name: row[name] for name in expected} == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("hollow", [0, 30])
def test_outlines_give_their_median_even_if_they_are_not_star_shaped(hollow):
    shape = shapely.box(100, 100, 150, 150) - shapely.box(151 - hollow - 1e-3, 110, 160, 140)
    drawn = [
        shapely.get_coordinates(shape.buffer(margin, join_style="mitre")).tolist() for margin in (-2, 0, 3)
    ]
    (corners,) = found(ibcc.Marks().fit(by_three(polygon=drawn)))["points"]
    assert shapely.Polygon(corners).symmetric_difference(shape).area < 0.02 * shape.area


def test_points_and_boxes_in_one_table_stay_apart():
    frame = pd.concat([by_three(x=[50, 51, 52], y=50), by_three(x=[40, 41, 42], y=40, width=20, height=20)])
    assert sorted(found(ibcc.Marks().fit(frame))["shape"]) == ["point", "rectangle"]


def test_the_tool_is_judged_by_who_chose_it():
    crowd = ibcc.simulate_marks(60, 5, 5, miss_rate=0.01, false_marks=0, scatter=0.5)
    marks, random = crowd.marks.dropna(), np.random.default_rng(0)
    guesses = np.where(marks["worker"] < 2, marks["y"] > 500, random.random(len(marks)) < 0.5)
    objects = found(ibcc.Marks().fit(marks.assign(label=np.where(guesses, "low", "high"))))
    assert (
        (objects["tool"] == "low") == (objects["y"] > 500)
    ).mean() > 0.97  # A vote is right 87% of the time.


def test_frames_are_pooled_only_if_they_are_views_of_one_scene(crowd, model):
    with pytest.warns(Notice, match="pooled"):
        pooled = ibcc.Marks().fit(crowd.marks.assign(frame=crowd.marks["worker"] % 2))
    pd.testing.assert_frame_equal(pooled.items_, model.items_)
    twice = ibcc.Marks().fit(pd.concat([crowd.marks.assign(frame=frame) for frame in (0, 1)]))
    assert found(twice)["frame"].value_counts().to_list() == pytest.approx([len(found(model))] * 2, rel=0.03)


def test_gold_moves_the_threshold_for_the_other_images():
    real = ibcc.simulate_marks(100, 8, 8, miss_rate=0.1)
    decoys = ibcc.simulate_marks(100, 8, 8, 3, miss_rate=0.6, false_marks=0, seed=1).marks
    marks, truth = pd.concat([real.marks, decoys]), real.truth.groupby("item")["x"].count()
    errors = []
    for gold in (None, real.truth[real.truth["item"] < 20], truth[:20].rename("count").reset_index()):
        model = ibcc.Marks().fit(marks, gold)
        errors.append((model.items_["count"] - truth)[20:].abs().mean())
        assert (model.items_["status"] == "gold").sum() == (0 if gold is None else 20)
    assert max(errors[1:]) < errors[0] / 2


def test_counts_that_stray_from_the_experts_widen_the_intervals():
    crowd = ibcc.simulate_marks(80, objects_per_item=30)
    counts = crowd.truth.groupby("item")["x"].count()
    counts = (counts * np.random.default_rng(0).uniform(1, 1.3, len(counts))).round()
    items = ibcc.Marks().fit(crowd.marks, counts[:20]).items_
    assert counts.between(items["low"], items["high"])[20:].mean() > 0.85


def test_planted_objects_that_the_crowd_missed_are_no_fault_of_the_gold():
    crowd = ibcc.simulate_marks(30)
    planted = crowd.truth.dropna().groupby("item").head(1)
    planted = planted.assign(x=planted["x"] + 2000 * (planted["item"] % 2))
    with pytest.warns(Notice, match="some of the objects"):
        assert (ibcc.Marks().fit(crowd.marks, planted).marks_["n_marked"] == 0).sum() >= 14


def test_gold_images_get_the_experts_objects_and_judge_the_workers(crowd):
    unseen = pd.DataFrame({"item": [0], "x": -500, "y": -500})
    model = ibcc.Marks().fit(crowd.marks, pd.concat([crowd.truth, unseen]).astype({"item": str}))
    assert len(found(model)) == crowd.truth["x"].count() + 1
    assert found(model).set_index("x").loc[-500, "n_marked"] == 0
    assert (model.workers_["gold_miss_rate"] - crowd.workers["miss_rate"]).abs().mean() < 0.03


def test_gold_that_holds_only_some_objects_rejects_no_others(crowd, model):
    with pytest.warns(Notice, match="some of the objects"):
        helped = ibcc.Marks().fit(crowd.marks, crowd.truth.groupby("item").head(1).head(50))
    assert len(found(helped)) == pytest.approx(len(found(model)), abs=3)


def test_gold_in_other_units_or_on_other_items_is_refused(crowd):
    with pytest.raises(InputError, match="match any of the crowd's"):
        ibcc.Marks().fit(crowd.marks, crowd.truth / [1, 1000, 1000])
    with pytest.raises(InputError, match="not among the crowd's"):
        ibcc.Marks().fit(crowd.marks, crowd.truth.assign(item="other"))


def test_unusable_marks_are_named_and_skipped():
    frame = pd.concat([by_three(x=[10, 11, 12], y=10), by_three(x=[np.inf, 5, 1e300], y=[1, np.nan, 1])])
    with pytest.warns(Notice, match="Skipped 3 marks"):
        assert ibcc.Marks().fit(frame).marks_["n_marked"].to_list() == [3]


def test_clicks_of_no_size_are_no_boxes():
    boxes = by_three(x=[10, 11, 12], y=10, width=30, height=30)
    with pytest.warns(Notice, match="3 marks of zero size"):
        assert len(ibcc.Marks().fit(pd.concat([boxes, boxes.assign(width=0, height=0)])).marks_) == 1


@pytest.mark.parametrize("worker", [0, 999])
def test_one_image_covered_in_scribbles_changes_little(crowd, model, worker):
    scribbles = pd.DataFrame(np.random.default_rng(0).uniform(0, 1000, (8000, 2)), columns=["x", "y"])
    other = ibcc.Marks().fit(pd.concat([crowd.marks, scribbles.assign(item=0, worker=worker)]))
    assert (other.items_["count"] - model.items_["count"]).abs().sum() <= 0.01 * len(found(model))


def test_dense_noise_is_not_passed_off_as_objects():
    noise = pd.DataFrame(np.random.default_rng(0).uniform(0, 100, (5000, 2)), columns=["x", "y"])
    with pytest.warns(Notice, match="coincide with no other"):
        assert found(ibcc.Marks().fit(noise.assign(item=noise.index // 500, worker=noise.index % 20))).empty


def test_no_marks_at_all_and_too_many():
    with pytest.warns(Notice, match="No one marked anything"):
        model = ibcc.Marks().fit(by_three(x=np.nan, y=np.nan))
    assert model.marks_.empty and model.items_["count"].to_list() == [0]
    with pytest.raises(InputError, match="limit is 20,000"):
        ibcc.Marks().fit(pd.DataFrame({"item": 1, "worker": 1, "x": range(20_001), "y": 0}))
    with pytest.raises(InputError, match="needs the columns item, worker, x and y"):
        ibcc.Marks().fit(by_three(x=1))


def test_matching_is_the_best_one_to_one_and_prefers_the_likelier():
    def points(*xs):
        return pl.DataFrame({"x": xs, "y": 0.0, "item": 0, "frame": 0, "shape": "point"})

    # The first is nearest to the expert's first, but only it can reach the expert's second.
    matched = match_to_expert(points(2.0, -1.0, 0.0), np.array([0.9, 0.8, 0.1]), points(0.0, 5.0), 3.5)
    assert matched.tolist() == [1, 0, UNMATCHED]


@given(st.lists(st.floats(0, 1), max_size=7), st.integers(0, 7))
def test_the_chance_of_a_count_is_that_by_enumeration(chances, count):
    exact = sum(
        np.prod(np.where(real, chances, 1 - np.array(chances)))
        for real in itertools.product([0, 1], repeat=len(chances))
        if sum(real) == count
    )
    start = np.array([0, len(chances)])
    chance = count_intervals(start, np.array(chances), np.zeros(1), np.array([count]), 0.025)[0, 2]
    assert chance == pytest.approx(exact, abs=1e-9)


def test_own_neighbours_are_those_by_brute_force():
    place = np.random.default_rng(0).random((50, 2))
    place = place[place[:, 0].argsort()]
    squares = np.sort(((place[:, None] - place) ** 2).sum(axis=2), axis=1)
    assert np.allclose(own_neighbours(np.array([0, 50]), place), squares[:, 3])


@pytest.mark.parametrize("shape", ["point", "rectangle"])
def test_double_clicks_that_slip_do_not_add_objects(shape):
    marks = ibcc.simulate_marks(40, shape=shape).marks
    again = marks.dropna(subset="x").sample(frac=0.5, random_state=0)
    again[["x", "y"]] += np.random.default_rng(0).normal(0, 0.5, (len(again), 2))
    with pytest.warns(Notice, match="double clicks"):
        doubled = ibcc.Marks().fit(pd.concat([marks, again]))
    assert len(found(doubled)) == pytest.approx(len(found(ibcc.Marks().fit(marks))), abs=2)


def test_close_marks_of_a_lone_worker_are_not_taken_for_double_clicks():
    marks = pd.DataFrame({"item": 1, "worker": "a", "x": [900, 901, 902], "y": 900})
    assert len(ibcc.Marks().fit(marks).marks_) == 3


def test_gold_that_is_half_out_of_place_is_refused():
    crowd = ibcc.simulate_marks(20)
    shifted = crowd.truth.assign(x=crowd.truth["x"] + 25 * (np.arange(len(crowd.truth)) % 2))
    with pytest.raises(InputError, match="match any of the crowd's"):
        ibcc.Marks().fit(crowd.marks, shifted)


def test_fractions_of_the_image_are_scaled_for_coco_and_for_the_picture(tmp_path):
    model = ibcc.Marks().fit(by_three(x=[0.499, 0.5, 0.501], y=0.25, width=0.1, height=0.5))
    sizes = pd.DataFrame({"image_width": [800], "image_height": [400]}, index=[1])
    assert model.to_coco(sizes)["annotations"][0]["bbox"] == pytest.approx([400, 100, 80, 200], abs=0.5)
    with pytest.raises(InputError, match="COCO needs pixels"):
        model.to_coco()
    Image.new("RGB", (800, 400)).save(tmp_path / "1.png")
    ax = model.plot(1, picture=tmp_path / "1.png")
    assert (ax.get_xlim(), ax.get_aspect()) == ((0, 1), 0.5)


def test_a_point_just_off_the_corner_of_a_box_matches_it():
    box = pl.DataFrame(
        {"item": 0, "frame": 0, "shape": "rectangle", "x": 0.0, "y": 0.0, "width": 40.0, "height": 40.0}
    )
    point = pl.DataFrame({"item": 0, "frame": 0, "shape": "point", "x": -2.0, "y": -2.0})
    assert match_to_expert(box, np.ones(1), point, 5).tolist() == [0]


def test_neighbours_in_a_crowded_image_are_not_taken_for_double_clicks():
    marks = ibcc.simulate_marks(2, objects_per_item=800).marks
    assert ibcc.Marks().fit(marks).marks_["n_marked"].sum() == marks["x"].count()


@pytest.mark.parametrize("min_marks", [1, 3, 5])
def test_dbscan_is_that_of_scikit_learn_and_does_not_need_it(min_marks, monkeypatch):
    marks = ibcc.simulate_marks(1, objects_per_item=60, image_size=150).marks.dropna()
    cluster = DBSCAN(5, min_samples=min_marks).fit_predict(marks[["x", "y"]])
    expected = marks[cluster >= 0].groupby(cluster[cluster >= 0])[["x", "y"]].mean()
    monkeypatch.setitem(sys.modules, "sklearn.cluster", None)
    found = dbscan(Drawings.from_frame(marks), np.ones(1, bool), min_marks, 5)
    assert np.allclose(found.select("x", "y"), expected)


def test_overlaps_of_upright_and_turned_boxes_are_those_of_their_outlines():
    sizes = np.random.default_rng(0).uniform(1, 30, (40, 4))
    boxes = pl.DataFrame(sizes, ["x", "y", "width", "height"]).with_columns(
        shape=pl.lit("rectangle"), angle=pl.Series([0.0, 20.0] * 20)
    )
    shapes, (first, second) = outlines(boxes), np.triu_indices(40)
    shared, whole = (join(shapes[first], shapes[second]) for join in (shapely.intersection, shapely.union))
    assert np.allclose(overlaps(shapes, first, second), shapely.area(shared) / shapely.area(whole))


def test_a_missing_picture_does_not_move_the_later_frames(tmp_path):
    for name in ("a0", "a1", "a2", "b0", "b2", "c1"):
        (tmp_path / f"{name}.png").touch()
    names = pd.Series({item: f"raw.tif|{item}0.png|{item}1.png|{item}2.png" for item in "abc"})
    pictures = find_pictures(tmp_path, names.index, names)
    assert {item: [path.stem for path in paths] for item, paths in pictures.items()} == {
        "a": ["a0", "a1", "a2"],
        "b": ["b0"],
    }
