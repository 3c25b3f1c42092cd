"""Whole workflows: every kind of task, shortcuts, groups of subjects, and what the workflows export adds."""

import json

import pandas as pd
import pytest

from ibcc.data.export_writer import write_zooniverse_export
from ibcc.data.sightings import means_empty, sightings_in, sightings_label
from ibcc.errors import collect_notices
from ibcc.readers.reading import read_project


def single(task, value):
    return {"task": task, "task_label": f"{task}?", "value": value}


def shortcut(wording):
    return {"task": "T9", "task_label": None, "value": [wording]}


def survey(**species):
    value = [{"choice": name, "answers": given, "filters": {}} for name, given in species.items()]
    return {"task": "T0", "value": value}


def points(*xs):
    return single("T0", [{"x": x, "y": 1, "tool": 0, "frame": 0, "details": []} for x in xs])


def export(kit, *rows, **shared):
    """One subject, and a classification of it by a new volunteer for each list of annotations."""
    return kit.export(*((1, user, {"annotations": row, **shared}) for user, row in enumerate(rows, 1)))


def workflows(kit, tasks, strings=(), first="T0"):
    header = ["workflow_id", "version", "minor_version", "first_task", "tasks", "strings"]
    return kit.file(kit.csv([header, [7, 3, 4, first, json.dumps(tasks), json.dumps(dict(strings))]]))


def choices(**leads_to):
    return {"type": "single", "answers": [{"label": text, "next": task} for text, task in leads_to.items()]}


def read(path, **options):
    with collect_notices(quiet=True):
        return {question.key: question for question in read_project(path, **options)}


def said(question):
    return question.labels.to_frame()["label"].tolist()


def test_a_survey_keeps_its_follow_ups_and_the_workflows_wording(kit):
    bins = {"35": {"label": "few"}, "1": {"label": "one"}}
    design = {
        "type": "survey",
        "choices": {"OWL": {"label": "owl", "confusions": "mixed"}, "FOX": {"label": "fox"}},
        "choicesOrder": ["FOX", "OWL"],
        "questions": {"N": {"label": "n", "answers": bins, "answersOrder": ["1", "35"]}},
    }
    strings = {"owl": "Barn owl", "fox": "Red fox", "mixed": {}, "n": "How many?", "few": "3-5", "one": "1"}
    rows = [survey(FOX={"N": "35", "DO": ["RUN", "EAT"], "YOUNG": []}, OWL={})], [survey()]
    question = read(export(kit, *rows), workflows=workflows(kit, {"T0": design}, strings))["T0"]
    assert list(map(sightings_in, said(question))) == [
        {"FOX": {"N": "35", "DO": ["EAT", "RUN"]}, "OWL": {}},
        {},
    ]
    assert question.kind == "survey" and question.form["wording"] == {"FOX": "Red fox", "OWL": "Barn owl"}
    assert list(question.form["follow_ups"]["N"]["answers"].items()) == [("1", "1"), ("35", "3-5")]


def test_a_surveys_choices_can_be_renamed_or_dropped_and_named_by_gold(kit):
    path = export(kit, [survey(FX={"N": "1"}, RIEN={})], [survey(OWL={})], fields={"#truth": "fox; OWL"})
    question = read(path, map={"FX": "FOX"}, missing="RIEN", gold_field="#truth")["T0"]
    assert sightings_in(said(question)[0]) == {"FOX": {"N": "1"}}
    assert question.labels.gold.tolist() == [sightings_label(["FOX", "OWL"])]


@pytest.mark.parametrize(
    "choice", ["NTHNGHR", "NOTHINGHERE", "No animals present", "Empty", "Nothing there!"]
)
def test_choices_that_mean_empty(choice):
    assert means_empty(choice)


@pytest.mark.parametrize(
    "choice", ["None of these", "NOTLISTED", "BLANFORDSFOX", "NOCTULE", "Unknown animal"]
)
def test_choices_that_are_animals(choice):
    assert not means_empty(choice)


def test_a_shortcut_is_an_answer_to_a_question(kit):
    rows = [[single("T0", None), shortcut("Nothing here")]] * 4 + [[single("T0", "Fox")]]
    assert said(read(export(kit, *rows))["T0"]) == ["Nothing here"] * 4 + ["Fox"]


def test_ticks_after_an_optional_question_are_no_shortcut(kit):
    rows = [[single("T0", None), single("T1", ["Rain"])]] * 30 + [
        [single("T0", "Wow"), single("T1", ["Sun"])]
    ]
    questions = read(export(kit, *rows))
    assert said(questions["T0"]) == ["Wow"] and questions["T1"].kind == "ticks"


def test_only_a_shortcut_that_says_nothing_here_is_no_marks(kit):
    rows = (
        [points(), shortcut("Image will not load")],
        [points(), shortcut("Nothing here")],
        [points(1, 2, 3)],
    )
    path = export(kit, *rows)
    questions = read(path)
    assert [len(json.loads(marks)) for marks in said(questions["T0"])] == [0, 3]
    assert said(questions["T9"]) == ["Image will not load", "Nothing here", "(not pressed)"]
    assert kit.answers(path, task="T0", free_text=True) == ["0", "3"]


def test_the_passes_of_a_loop_add_up(kit):
    path = export(kit, [points(1, 2), single("T1", "More"), points(), points(3, 4)])
    assert [mark["x"] for mark in json.loads(said(read(path)["T0"])[0])] == [1, 2, 3, 4]
    assert kit.answers(path, task="T0", free_text=True) == ["4"]
    path = export(kit, [survey(FOX={"N": "1"}), survey(OWL={})])
    assert sightings_in(said(read(path)["T0"])[0]) == {"FOX": {"N": "1"}, "OWL": {}}


def test_a_text_box_is_text_although_all_agree(kit):
    box = {"task": "T0", "value": "Dear Ann,\nall well", "task_label": "Transcribe"}
    question = read(export(kit, [box], [box], [box]))["T0"]
    assert (question.kind, question.wording, said(question)) == ("text", "Transcribe", [box["value"]] * 3)


def test_a_slider_is_read_whether_or_not_it_was_moved(kit):
    question = read(export(kit, *([{"task": "T0", "value": value}] for value in ["0", "0", "0", 3.5])))["T0"]
    assert (question.kind, said(question)) == ("number", ["0", "0", "0", "3.5"])


def test_a_simple_dropdown_gives_its_selection(kit):
    values = [{"selection": 1, "option": True}, {"selection": "teal", "option": False}]
    path = export(kit, *([{"task": "T0", "taskType": "dropdown-simple", "value": one}] for one in values))
    assert said(read(path)["T0"]) == ["1", "teal"]
    design = {"type": "dropdown", "selects": [{"options": {"*": [{"label": "red"}, {"label": "blue"}]}}]}
    assert said(read(path, workflows=workflows(kit, {"T0": design}))["T0"]) == ["blue", "teal"]


def test_a_group_of_subjects_is_one_item_in_any_order(kit):
    assert list(kit.read(kit.export(("9;10", 1, "a"), ("10;9", 2, "b"))).items) == ["9;10"]


def test_a_grid_cells_answer_belongs_to_its_subject(kit):
    annotations = [
        {"task": "T0", "taskType": "subjectGroupComparison", "value": [{"index": 0, "subject": "6"}]},
        {"task": "T0.0", "taskType": "single", "value": 1, "cellIndex": 0},
        single("T1", "Hard"),
    ]
    questions = read(kit.export(("5;6", 1, {"annotations": annotations})))
    assert {key: kit.triples(one.labels) for key, one in questions.items()} == {
        "T0": [("5", "1", "no"), ("6", "1", "yes")],
        "T0.0": [("6", "1", "1")],
        "T1": [("5;6", "1", "Hard")],
    }


def test_links_follow_answers_through_combos_and_leave_out_loops(kit):
    tasks = {
        "T0": choices(**{"**Disc**": "T1", "Ring": "T1", "Star": None}),
        "T1": {"type": "combo", "tasks": ["T2", "T3"], "next": "T4"},
        "T2": choices(Bar=None),
        "T3": choices(Arms=None),
        "T4": choices(Again="T0", Done=None),
    }
    combo = single("T1", [single("T2", "Bar"), single("T3", "Arms")])
    path = export(kit, [single("T0", "**Disc**"), combo, single("T4", "Done")], [single("T0", "Ring")])
    questions = read(path, workflows=workflows(kit, tasks), map={"Ring": "Loop"})
    after_first = {"T0": ("Disc", "Loop")}
    assert [one.asked_after for one in questions.values()] == [{}, after_first, after_first, {"T2": None}]
    assert questions["T0"].form["options"] == ["Disc", "Loop", "Star"]
    assert read(path)["T2"].asked_after is None
    tasks["T4"] = choices(Again="S1", Done=None)
    assert read(path, workflows=workflows(kit, tasks))["T2"].asked_after is None


def test_retired_and_training_subjects_are_known_without_options(kit):
    fields = [
        {
            "retired": {"retired_at": "2021-04-01T00:00:00.000Z", "retirement_reason": "human"},
            "#feedback_1_id": "",
        },
        {
            "#feedback_1_id": "other",
            "#feedback_1_answer": "0",
            "#feedback_2_id": "lens",
            "#feedback_2_answer": "1",
        },
        {"#training_subject": "TRUE"},
        {"#training_subject": "false"},
    ]
    path = kit.export(*((at, 1, "No" if at else "Yes", {"fields": own}) for at, own in enumerate(fields)))
    question = read(path)["T0"]
    assert list(question.retired) == question.form["withdrawn"] == ["0"]
    assert question.labels.worker_names.to_dict() == {"1": "name1"}
    assert question.labels.item_fields["is_training"].tolist() == [False, True, True, False]
    design = choices(No=None, Yes=None) | {"feedback": {"rules": [{"id": "lens"}]}}
    assert read(path, workflows=workflows(kit, {"T0": design}))["T0"].labels.gold.to_dict() == {"1": "Yes"}


def test_a_simulated_survey_and_tree_read_back(kit):
    fox = sightings_label({"FOX": {"N": "2"}})
    rows = [(1, "a", "T0", None, fox), (1, "a", "T1", "Day", None), (2, "a", "T0", None, "{}")]
    frame = pd.DataFrame(rows, columns=["item", "worker", "task", "label", "sightings"])
    write_zooniverse_export(frame, path := kit.folder / "survey.csv", wording={"T1": "When?"})
    questions = read(path)
    assert said(questions["T0"]) == [fox, "{}"] and said(questions["T1"]) == ["Day"]
    assert questions["T1"].wording == "When?" and questions["T1"].labels.rows_read == 2
