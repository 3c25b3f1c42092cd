"""Files that went through R, a spreadsheet, a chat window or another person's tool read as clean ones do."""

import json

import pandas as pd
import pytest

from ibcc.data.merging import merge_labels
from ibcc.errors import InputError, collect_notices
from ibcc.readers.reading import inspect_labels, read_gold, read_project


@pytest.mark.parametrize(
    ("spelt", "ids"),
    [(["99999", "1e+05"], ["99999", "100000"]), (["1E+00", "1.1E+01", "2E+01"], ["1", "11", "20"])],
)
def test_ids_in_scientific_form_are_whole_numbers(kit, spelt, ids):
    text = "item,worker,label\n" + "".join(f"{item},ann,yes\n" for item in spelt)
    assert list(kit.read(text).items) == ids


def test_ids_that_lost_their_digits_stay_and_are_named(kit):
    labels = kit.read("item,worker,label\n1.23457E+17,ann,yes\n1.23458E+17,ann,no\n")
    assert list(labels.items) == ["1.23457E+17", "1.23458E+17"]
    assert "rounded long ids, such as '1.23457E+17'" in kit.notices


def test_crowdflowers_tainted_rows_are_left_out(kit):
    rows = [(1, "ann", "false", "yes"), (1, "bo", "TRUE", "no"), (2, "ann", "false", "no")]
    labels = kit.read(kit.csv([("_unit_id", "_worker_id", "_tainted", "label"), *rows]))
    assert kit.triples(labels) == [("1", "ann", "yes"), ("2", "ann", "no")]
    assert labels.left_out == {"tainted": 1}


def test_gold_that_is_not_text_is_renamed_as_the_labels_are(kit):
    frame = pd.DataFrame({"item": [1, 2, 3], "worker": "ann", "label": [0, 1, 1], "truth": [0, 1, -1]})
    options = {"map": {0: "no", 1: "yes"}, "missing": -1}
    assert kit.read(frame, gold_field="truth", **options).gold.to_dict() == {1: "no", 2: "yes"}
    assert read_gold(frame[["item", "truth"]], **options).to_dict() == {1: "no", 2: "yes"}


@pytest.mark.parametrize(
    ("text", "gold"),
    [
        ("item,truth\na,1\nb,1\nTotal,2\n", {"a": "1", "b": "1"}),
        ("item,truth\nkind,adjective\nmean,adjective\n", {"kind": "adjective", "mean": "adjective"}),
        ("1,\n0,\n1,\n", {"0": "1", "1": "0", "2": "1"}),
        ("5,1,0,\n6,0,0,\n7,1,0,\n", {"5": "1", "6": "0", "7": "1"}),
    ],
)
def test_gold_with_totals_or_a_last_separator(kit, text, gold):
    assert read_gold(kit.file(text)).to_dict() == gold


@pytest.mark.parametrize("wrapping", ["```json\n{}\n```\n", "// from the lab\n{}"])
@pytest.mark.parametrize("as_lines", [False, True])
def test_pasted_json(kit, wrapping, as_lines):
    records = [{"item": "a", "worker": "ann", "label": "yes"}, {"item": "a", "worker": "bo", "label": "no"}]
    text = "\n".join(map(json.dumps, records)) if as_lines else json.dumps(records)
    assert kit.rows(wrapping.format(text)) == [("a", "ann", "yes"), ("a", "bo", "no")]


def test_a_blank_line_of_a_matrix_is_named(kit):
    assert list(kit.read("oak,oak,elm\n\nelm,elm,elm\noak,elm,oak\n").items) == ["0", "2", "3"]
    assert "line 2 is blank" in kit.notices


def test_a_spreadsheets_sums_are_no_raters_initials(kit):
    rows = [(at, at % 3, at % 3, at // 4 % 3, at % 3 + 1, 3) for at in range(12)]
    labels = kit.read(kit.csv([("ID", "JT", "MS", "SD", "SUM", "N"), *rows]))
    assert list(labels.workers) == ["JT", "MS", "SD"]


def test_a_ticked_box_is_true_in_any_case(kit):
    text = "INPUT:image\tOUTPUT:owl\tASSIGNMENT:worker_id\na\tTRUE\tw\nb\t\tw\n"
    assert kit.answers(text) == ["true", "false"]


def test_positions_in_any_locale_and_their_count_in_an_inspection(kit):
    path = kit.file("item;worker;x;y\na;ann;−3,5;1 210,25\na;ann;2;4\na;bo;;\n")
    (question,) = read_project(path)
    first = json.loads(kit.triples(question.labels)[0][2])[0]
    assert (first["x"], first["y"]) == (-3.5, 1210.25)
    assert inspect_labels(path).tasks[0].answers == {"0": 1, "2": 1}
    with pytest.raises(InputError, match="'1,234', which is not a number"):
        read_project(kit.file("item;worker;x;y\na;ann;1,234;1\na;ann;2.5;4\n"))


def test_a_control_that_each_worker_typed_in_their_own_case_is_one_question(kit):
    def export(worker, control):
        result = {"from_name": control, "type": "choices", "value": {"choices": ["good"]}}
        task = {
            "id": 1,
            "data": {"text": "Soup"},
            "annotations": [{"completed_by": worker, "result": [result]}],
        }
        return kit.file(json.dumps([task]))

    assert kit.rows([export(1, "mood"), export(2, "Mood")]) == [("1", "1", "good"), ("1", "2", "good")]


def test_an_update_whose_inputs_changed_places_is_refused(kit):
    old = kit.read("WorkerId,Input.left,Input.right,Answer.best\nW1,a,b,left\n")
    new = kit.read("WorkerId,Input.right,Input.left,Answer.best\nW2,b,a,left\n")
    with pytest.raises(InputError, match="Put the columns in the earlier order"):
        merge_labels(old, new)


def test_a_drawing_that_starts_late_in_an_export_has_its_pictures(kit):
    filler = {"metadata": {"padding": "x" * 2**16}}
    drawn = {
        "workflow_id": 8,
        "fields": {"file": "nest.jpg", "X": 3, "Y": 4},
        "metadata": {"subject_dimensions": [{"naturalWidth": 640, "naturalHeight": 480}]},
    }
    path = kit.export(
        *[(at, 1, "Cat", filler) for at in range(20)], (99, 1, [{"x": 1, "y": 2, "tool": 0}], drawn)
    )
    (question,) = read_project(path, workflow=8, gold_field="X,Y")
    assert question.labels.item_fields.loc["99"].tolist() == ["nest.jpg", 640, 480]
    assert json.loads(question.labels.gold["99"]) == [{"shape": "point", "x": 3, "y": 4}]


def test_subjects_keep_their_fields_when_a_spreadsheet_groups_their_digits(kit):
    path = kit.export(("1,234", 1, "Cat", {"fields": {"#truth": "Cat"}}), ("1,235", 1, "Dog"))
    assert kit.read(path, gold_field="#truth").gold.to_dict() == {"1234": "Cat"}


def test_a_workflows_export_with_decimal_points_and_a_stray_row(kit):
    tasks = json.dumps({"T0": {"type": "single", "answers": [{"label": "Cat"}, {"label": "Dog"}]}})
    header = ("workflow_id", "version", "minor_version", "tasks", "strings")
    workflows = kit.file(kit.csv([header, ("7.0", "3.0", "4.0", tasks, "{}"), ("Total", "", "", "", "")]))
    export = kit.export((1, 1, 0), (2, 1, 1))
    assert kit.answers(export, workflows=workflows, skip_bad_rows=True) == ["Cat", "Dog"]


@pytest.mark.parametrize(("answer", "is_noted"), [("cat", False), ("dog", True)])
def test_a_changed_answer_that_an_update_passes_over_is_pointed_out(kit, answer, is_noted):
    old, new = (kit.read(f"item,worker,label\n1,a,{one}\n1,b,dog\n") for one in ("cat", answer))
    with collect_notices(quiet=True) as notices:
        assert kit.triples(merge_labels(old, new)) == kit.triples(old)
    assert any("1 of the 2 labels differ" in notice for notice in notices) == is_noted
