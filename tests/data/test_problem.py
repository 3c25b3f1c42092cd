import pandas as pd
import polars as pl
import pytest

from ibcc import InputError, Labels, Notice
from ibcc.data.problem import Problem, UndefinedClasses
from ibcc.errors import collect_notices
from ibcc.readers.frames import as_labels

WORDS = Labels.from_arrays([1, 1, 2, 2, 3], list("ababa"), ["no", "no", "yes", "unsure", "yes"])
SCORES = Labels.from_arrays([1, 1, 2, 2, 3], list("ababa"), [-1, -1, 3, 1, 3])


@pytest.mark.parametrize(
    "gold",
    [
        {2: "yes"},
        {"2": "Yes", 3: None},
        pd.Series(["yes"], [2.0]),
        pd.DataFrame({"task": [2], "true_label": ["yes"], "note": ["-"]}),
        pd.DataFrame({"verdict": ["yes"]}, [2]),
        pl.DataFrame({"item": ["2", "2"], "verdict": ["yes", "yes"]}),
    ],
)
def test_gold_in_any_form(gold):
    assert Problem.build(WORDS, gold).gold_series.to_dict() == {2: "yes"}


@pytest.mark.parametrize(
    ("given", "n_notices"),
    [
        ({}, 1),
        ({"gold": {2: "yes"}}, 1),
        ({"gold": {2: "unsure"}}, 0),
        ({"abstain": "unsure"}, 0),
        ({"classes": ["no", "yes", "unsure"]}, 0),
    ],
)
def test_an_unsure_answer_that_becomes_a_class_unasked_is_pointed_out(given, n_notices):
    with collect_notices(quiet=True) as notices:
        Problem.build(WORDS, **given)
    assert sum("'unsure' was taken as a class" in notice for notice in notices) == n_notices


def test_partly_matching_gold_is_reported():
    with pytest.warns(Notice, match="1 of 2 gold items have no labels"):
        Problem.build(WORDS, {2: "yes", 9: "no"})


@pytest.mark.parametrize(
    ("labels", "gold", "settings", "classes", "meaning"),
    [
        (WORDS, None, {}, ["no", "unsure", "yes"], [0, 1, 2]),
        (WORDS, None, {"abstain": "unsure"}, ["no", "yes"], [0, -1, 1]),
        (WORDS, None, {"classes": ["yes", "no"]}, ["yes", "no"], [1, -1, 0]),
        (SCORES, {1: "bogus", 2: "real"}, {}, ["bogus", "real"], [0, 1, 1]),
        (SCORES, {1: 1, 2: 0}, {"classes": [0, 1]}, [0, 1], [1, 0, 0]),
        (SCORES, None, {"answer_map": {"-1": 0, 1: None, 3: 1}}, [0, 1], [0, -1, 1]),
    ],
)
def test_classes_and_meanings(labels, gold, settings, classes, meaning):
    problem = Problem.build(labels, gold, **settings)
    assert (problem.classes.tolist(), problem.answer_class.tolist()) == (classes, meaning)


def test_answers_that_mean_nothing_say_what_to_supply():
    with pytest.raises(UndefinedClasses, match=r"gold for every class, an answer map.*or a confusion prior"):
        Problem.build(SCORES, classes=[0, 1])


@pytest.mark.parametrize(
    ("labels", "gold", "settings", "message"),
    [
        (WORDS, {7: "yes"}, {}, "matches no labelled item"),
        (WORDS, ["no", "yes", "yes"], {}, "which item"),
        (WORDS, pd.Series(["yes", "no"], [2, 2]), {}, "more than one class for 2"),
        (WORDS, {1: "unsure"}, {"classes": ["no", "yes"]}, "not among the classes"),
        (SCORES, {1: 0, 2: 1}, {}, "--classes"),
        (SCORES, {1: "real"}, {}, "only 'real', which is none of the answers"),
        (SCORES, None, {"classes": 2}, "names in a list"),
        (SCORES, None, {"answer_map": {-1: "a", 3: "b"}}, "what 1 means"),
        (SCORES, None, {"answer_map": {-1: 0, 1: 1, 3: 2}, "classes": [1, 2]}, "points to 0"),
    ],
)
def test_refusals(labels, gold, settings, message):
    with pytest.raises(InputError, match=message):
        Problem.build(labels, gold, **settings)


def test_losing_many_rows_of_a_frame_is_reported():
    with pytest.warns(Notice, match="Only 5 of 10 rows are used. Left out: 5 for repeat"):
        as_labels(pd.concat([WORDS.to_frame()] * 2))


def test_item_weights_are_placed_by_id_and_checked():
    problem = Problem.build(Labels.from_arrays([1, 2, 3], ["a", "a", "b"], ["x", "y", "x"]))
    assert problem.weighted({"3": 0.25, "9": 0.5}).item_weight.tolist() == [1, 1, 0.25]
    with pytest.raises(InputError, match="item_weight has 2"):
        problem.weighted({1: 2})
