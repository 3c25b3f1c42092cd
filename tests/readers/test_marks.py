"""Marks from every source come out in one form."""

import json

import numpy as np
import polars as pl
import pytest
import shapely

from ibcc.errors import InputError, Notice
from ibcc.marks.geometry import outlines
from ibcc.readers import mark_tables, marks, regions
from ibcc.readers.zooniverse import drawings, known


def drawn(*values, subtasks=()):
    subtasks = [(key, index, json.dumps(value)) for key, index, value in subtasks]
    return drawings.from_zooniverse([json.dumps(list(values))], subtasks)


def outline(answer):
    return outlines(marks.unpack(pl.Series([answer])))[0]


def from_rows(**columns):
    rows = pl.DataFrame(columns)
    rows = rows.rename({name: role for role, name in (mark_tables.mark_columns(rows.columns) or {}).items()})
    return json.loads(mark_tables.from_table(rows.with_columns(item=1, worker=1))["label"][0])


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"x": 1, "y": 2}, {"toolType": "point", "x": 1, "y": 2}),
        ({"x": 9, "y": 8, "r": 3, "angle": 70}, {"toolType": "circle", "x_center": 9, "y_center": 8, "r": 3}),
        (
            {"x": 9, "y": 8, "rx": 6, "ry": 2, "angle": 24},
            {"toolType": "ellipse", "x_center": 9, "y_center": 8, "rx": 6, "ry": 2, "angle": -24},
        ),
        (
            {"x": 10, "y": 20, "width": 8, "height": 4, "angle": 30},
            {
                "toolType": "rotateRectangle",
                "x_center": 14,
                "y_center": 22,
                "width": 8,
                "height": 4,
                "angle": 30,
            },
        ),
        ({"x": 10, "width": 8, "0": 1}, {"toolType": "graph2dRangeX", "x": 14, "width": 8}),
        (
            {"points": [{"x": 0, "y": 1}, {"x": 5, "y": 2}, {"x": 9, "y": 9}]},
            {"toolType": "freehandLine", "pathX": [0, 5, 9], "pathY": [1, 2, 9]},
        ),
    ],
)
def test_both_front_ends_give_the_same_shape(older, newer):
    assert json.loads(drawn(older | {"tool": 0})) == json.loads(drawn(newer | {"toolIndex": 0}))


def test_an_older_ellipse_turns_anticlockwise_on_the_screen():
    ellipse = outline(drawn({"x": 0, "y": 0, "rx": 10, "ry": 1, "angle": 45}))
    assert ellipse.contains(shapely.Point(6, -6)) and not ellipse.contains(shapely.Point(6, 6))


def test_label_studio_turns_a_box_about_its_corner_in_pixels():
    value = {"x": 10, "y": 20, "width": 25, "height": 10, "rotation": 90, "rectanglelabels": ["Owl"]}
    region = {"id": "k", "original_width": 800, "original_height": 600}
    answer = regions.from_label_studio(
        [
            region
            | {"from_name": "age", "type": "choices", "value": {"x": 10, "y": 20, "choices": ["chick"]}},
            region | {"from_name": "box", "type": "rectanglelabels", "value": value},
        ]
    )["box"]
    assert np.allclose(outline(answer).bounds, (20, 120, 80, 320))
    assert json.loads(answer)[0]["tool"] == "Owl"
    assert json.loads(answer)[0]["details"] == [{"question": "age", "choice": "chick"}]


def test_sub_tasks_are_alike_from_both_front_ends_and_take_the_workflows_wording():
    older = drawn(
        {"x": 1, "y": 2, "tool": 0, "details": [{"value": 1}, {"value": [1, 0]}, {"value": "mossy"}]}
    )
    newer = drawn(
        {"x": 1, "y": 2, "toolIndex": 0, "toolType": "point", "details": [{"task": "T0.0.0"}]},
        subtasks=[("T0.0.0", 0, 1), ("T0.0.1", 0, [0, 1]), ("T0.0.2", 0, "mossy")],
    )
    assert older == newer
    answers = [{"label": "old"}, {"label": "new"}]
    subtasks = [{"question": "Age", "answers": answers}, {"question": "Eggs", "answers": answers}]
    (mark,) = json.loads(
        drawings.with_tools(older, [{"type": "point", "label": "Nest", "details": subtasks}])
    )
    assert mark["tool"] == "Nest"
    assert mark["details"] == [
        {"question": "Age", "choice": "new"},
        {"question": "Eggs", "ticks": ["new", "old"]},
        {"question": "subtask_0_2", "text": "mossy"},
    ]


def test_only_the_workflow_tells_a_triangle_from_a_circle():
    answer = drawings.with_tools(drawn({"x": 1, "y": 2, "r": 3, "tool": 0}), [{"type": "triangle"}])
    assert json.loads(answer)[0]["shape"] == "triangle"


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [10], "y": [20], "width": [8], "height": [4]},
        {"Left": ["10,0"], "Top": [" 20"], "W": ["8"], "H": ["4"]},
        {"xmin": [10], "ymin": [20], "xmax": [18], "ymax": [24]},
        {"x1": [10], "y1": [20], "x2": [18], "y2": [24]},
        {"x_center": [14], "y_center": [22], "width": [8], "height": [4]},
        {"label": ['{"x": 10, "y": 20, "width": 8, "height": 4}']},
    ],
)
def test_every_spelling_of_a_box(columns):
    assert from_rows(**columns) == [{"shape": "rectangle", "x": 10, "y": 20, "width": 8, "height": 4}]


def test_two_corners_that_run_every_way_are_lines():
    with pytest.warns(Notice, match="ends of lines"):
        rows = from_rows(x1=[0, 9], y1=[0, 0], x2=[5, 2], y2=[5, 5])
    assert [row["shape"] for row in rows] == ["line", "line"]


def test_a_blank_row_marks_nothing_and_a_word_is_refused():
    assert from_rows(x=["", "NA"], y=[None, "nan"]) == []
    with pytest.raises(InputError, match="'1O', which is not a number"):
        from_rows(x=["1O"], y=["2"])


def test_text_that_looks_like_a_mark_stays_text():
    name = '},{"shape":"point"}\n'
    answers = pl.Series([marks.NOTHING, drawn({"x": 1, "y": 2, "tool_label": name}, {"x": 3, "y": 4})])
    assert marks.unpack(answers).select("answer", "x", "tool").rows() == [(1, 1, name), (1, 3, None)]


def test_a_field_that_only_a_late_answer_has_is_kept():
    answers = pl.Series([drawn({"x": 1, "y": 2})] * 1500 + [drawn({"x": 1, "y": 2, "r": 5})])
    assert marks.unpack(answers)["r"][-1] == 5


@pytest.mark.parametrize("wording", ["No", "Nothing here", "No animals in this image", "None"])
def test_wordings_of_nothing(wording):
    assert marks.says_nothing_here(wording)


@pytest.mark.parametrize("wording", ["Image will not load", "No idea", "No image", "Yes", "Not sure"])
def test_wordings_that_say_nothing_of_what_is_there(wording):
    assert not marks.says_nothing_here(wording)


def test_known_positions_in_subject_fields():
    fields = {"#feedback_1_x": "5", "#feedback_1_y": "6", "#feedback_2_x": "", "px": 1, "py": 2}
    assert json.loads(known.known_marks(fields, "#feedback")) == [{"shape": "point", "x": 5, "y": 6}]
    assert json.loads(known.known_marks(fields, "px,py")) == [{"shape": "point", "x": 1, "y": 2}]
    assert known.known_marks({}, "px,py") is None


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"x": 10, "y": 20, "keypointlabels": ["egg"]}, {"shape": "point", "x": 20, "y": 10}),
        ({"points": [[10, 20]], "polygonlabels": ["egg"]}, {"shape": "polygon", "points": [20, 10]}),
        (
            {"x": 10, "y": 20, "radiusX": 1, "radiusY": 2, "ellipselabels": ["egg"]},
            {"shape": "ellipse", "x": 20, "y": 10, "rx": 2, "ry": 1},
        ),
    ],
)
def test_label_studios_other_shapes_have_their_tool_and_their_answers(value, expected):
    region = {"id": "r", "original_width": 200, "original_height": 50}
    about = region | {"from_name": "age", "type": "choices", "value": value | {"choices": ["old"]}}
    answer = regions.from_label_studio([about, region | {"from_name": "where", "value": value}])["where"]
    assert json.loads(answer) == [
        expected | {"tool": "egg", "details": [{"question": "age", "choice": "old"}]}
    ]
