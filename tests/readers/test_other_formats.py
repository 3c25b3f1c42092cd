import json
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from ibcc.errors import InputError
from ibcc.readers.reading import inspect_labels, read_questions

WIDE = [("a", "ann", "x"), ("a", "bo", "x"), ("c", "bo", "y"), ("d", "ann", "y")]


@pytest.mark.parametrize(
    "content",
    [
        "picture,ann,bo,cy\na,x,x,\nb,,,\nc,,y,\nd,y\n",
        ",ann,bo\na,x,x\nc,,y\nd,y,\n",
        "item,ann,bo,note\na,x,x,dark\nc,,y,blurred\nd,y,,fine\n",
        "worker,a,c,d\nann,x,,y\nbo,x,y,\n",
    ],
)
def test_wide_tables(kit, content):
    assert sorted(kit.rows(content)) == WIDE
    assert "wide table" in kit.notices


def test_items_by_annotators_frame(kit):
    frame = pd.DataFrame([[0, np.nan, 1], [np.nan] * 3, [1, 1, 0], [0, 0, np.nan]])
    expected = [(0, "0", 0), (0, "2", 1), (2, "0", 1), (2, "1", 1), (2, "2", 0), (3, "0", 0), (3, "1", 0)]
    assert kit.rows(frame) == expected
    for index in (True, False):
        assert kit.rows(frame.to_csv(index=index)) == [tuple(map(str, row)) for row in expected]


@pytest.mark.parametrize("first_line", ["agent,thing,mark\n", "# crowd labels\n", ""])
def test_pyibcc_list_is_worker_item_score(kit, first_line):
    rows = [(str(item), str(worker), str(3 + item % 2)) for item in range(6) for worker in range(2)]
    assert (
        kit.rows(first_line + "".join(f"{worker},{item},{score}\n" for item, worker, score in rows)) == rows
    )
    assert "pyIBCC's order" in kit.notices


def test_pyibcc_table_keeps_its_row_numbers(kit):
    expected = [("0", "0", "3"), ("0", "1", "3"), ("0", "2", "4"), ("2", "0", "4"), ("2", "2", "3")]
    for blank_row in ("nan,nan,nan", ",,"):
        text = f"3,3,4\n{blank_row}\n4,nan,3\n"
        assert kit.rows(text) == kit.rows(text, layout="pyibcc-table") == expected


def test_a_table_without_a_header_needs_its_order_named(kit):
    text = "a,ann,x\na,bo,x\nc,bo,y\nd,ann,y\n"
    with pytest.raises(InputError, match=r"no header.*--layout"):
        kit.read(text)
    assert kit.rows(text, layout="long") == kit.rows(text, item=1, worker=2, label=3) == WIDE


def batch(kit, columns, *rows):
    header = [
        "HITId",
        "AssignmentId",
        "WorkerId",
        "AssignmentStatus",
        "SubmitTime",
        *columns,
        "Approve",
        "Reject",
    ]
    time = "Tue Mar 05 10:15:30 PST 2019"
    return kit.file(kit.csv([header, *([f"H{row}", f"A{row}", *row[:2], time, *row[2:]] for row in rows)]))


def test_mturk_items_outlast_their_hits(kit):
    columns = ["Input.url", "Answer.kind"]
    first = batch(kit, columns, ("W1", "Approved", "a.png", "cat"), ("W2", "Rejected", "a.png", "dog"))
    second = batch(kit, columns, ("W3", "Submitted", "a.png", "dog"), ("W1", "Approved", "a.png", "cat"))
    labels = kit.read([first, second])
    assert kit.triples(labels) == [("a.png", "W1", "cat"), ("a.png", "W3", "dog")]
    assert labels.left_out == {"rejected": 1, "same row read twice": 1}
    assert labels.time[0] == datetime(2019, 3, 5, 18, 15, 30)
    assert not kit.notices


def test_mturk_bundles_forms_and_ticks(kit):
    columns = ["Input.url1", "Input.url2", "Answer.kind1", "Answer.kind2"]
    assert kit.rows(batch(kit, columns, ("W", "", "a", "b", "x", "y"))) == [("a", "W", "x"), ("b", "W", "y")]
    forms = [{"mood": {"calm": calm, "tense": not calm}, "pet": {"label": "Cat"}} for calm in (True, False)]
    rows = [("W", "", item, json.dumps([form])) for item, form in zip("ab", forms, strict=True)]
    path = batch(kit, ["Input.url", "Answer.taskAnswers"], *rows)
    assert (kit.answers(path, task="mood"), kit.answers(path, task="pet")) == (
        ["calm", "tense"],
        ["Cat", "Cat"],
    )
    path = batch(kit, ["Input.url", "Answer.seen"], ("W", "", "a", "x|y"), ("W", "", "b", "y"))
    assert (kit.answers(path, option="x"), kit.answers(path, option="y")) == (["yes", "no"], ["yes", "yes"])


def test_toloka_control_tasks_are_gold(kit):
    header = "INPUT:a\tINPUT:b\tOUTPUT:r\tGOLDEN:r\tASSIGNMENT:worker_id\tASSIGNMENT:status\n"
    labels = kit.read(
        header + "p\tq\tx\ty\tw\tAPPROVED\n\t\t\t\t\t\np\tr\ty\t\tw\tSUBMITTED\np\tr\tx\t\tv\tREJECTED\n"
    )
    assert kit.triples(labels) == [("p | q", "w", "x"), ("p | r", "w", "y")]
    assert (labels.gold.to_dict(), labels.left_out) == ({"p | q": "y"}, {"rejected": 1})


def test_label_studio(kit):
    def annotation(user, mood, tags=(), **more):
        given = {"mood": [mood] * bool(mood), "tags": list(tags)}
        result = [
            {"from_name": name, "type": "choices", "value": {"choices": one}}
            for name, one in given.items()
            if one
        ]
        return {"completed_by": user, "result": result, **more}

    first = [
        annotation(1, "Calm", "ab"),
        annotation(2, None, was_cancelled=True),
        annotation({"email": "e@x"}, "Sad"),
    ]
    first.append(annotation(9, "Calm", "a", ground_truth=True))
    tasks = [{"id": 5, "data": {"text": "t"}, "annotations": first, "predictions": [annotation(3, "Sad")]}]
    path = kit.file(json.dumps([*tasks, {"id": 6, "data": {}, "annotations": [annotation(1, ["A", "B"])]}]))
    mood, a, b = read_questions(path, task="all", item_fields="text")
    assert kit.triples(mood) == [("5", "1", "Calm"), ("5", "e@x", "Sad"), ("6", "1", "A / B")]
    assert mood.left_out == {"skipped": 1, "used as gold": 1}
    assert [labels.gold["5"] for labels in (mood, a, b)] == ["Calm", "yes", "no"]
    assert [row[2] for row in kit.triples(b)] == ["yes", "no", "no"]
    assert mood.item_fields.loc["5", "text"] == "t"
    assert inspect_labels(path).format == "Label Studio JSON"


def test_json_lists_are_ticked_options(kit):
    lines = [
        json.dumps({"item": at, "worker": "w", "label": label}) for at, label in enumerate([["a"], [], None])
    ]
    labels = kit.read("\n".join(lines), option="a")
    assert (kit.triples(labels), labels.left_out) == (
        [("0", "w", "yes"), ("1", "w", "no")],
        {"missing label": 1},
    )
