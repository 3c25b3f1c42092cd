"""Drawing tasks through `Project` and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ibcc
from ibcc.cli import main
from ibcc.errors import Notice


def run(*words):
    assert not main(list(map(str, words)))


def write_export(path, classifications):
    """From (subject, worker, annotations)."""
    rows = [
        {
            "classification_id": number,
            "user_name": worker,
            "workflow_id": 1,
            "workflow_version": "1.1",
            "created_at": "2024-03-01 10:00:00 UTC",
            "metadata": "{}",
            "annotations": json.dumps(
                [{"task": "", "task_label": "Any eggs?", **one} for one in annotations]
            ),
            "subject_data": json.dumps({subject: {}}),
            "subject_ids": subject,
        }
        for number, (subject, worker, annotations) in enumerate(classifications, 1)
    ]
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


def drawing(*marks):
    return {"task": "T1", "value": [{"tool": 0, **mark} for mark in marks]}


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    folder, crowd = tmp_path_factory.mktemp("boxes"), ibcc.simulate_marks(12, 8, 5, shape="rectangle")
    crowd.marks.to_csv(folder / "marks.csv", index=False)
    crowd.truth.to_csv(folder / "truth.csv", index=False)
    return folder, crowd


def test_two_marks_by_each_worker_are_two_objects(tmp_path):
    rows = [(1, worker, str([at, at])) for worker in "abc" for at in (10, 200)]
    pd.DataFrame(rows, columns=["item", "worker", "label"]).to_csv(tmp_path / "labels.csv", index=False)
    run("fit", tmp_path / "labels.csv", "--out", tmp_path / "results", "--no-report")
    marks = pd.read_csv(tmp_path / "results" / "marks.csv")
    assert marks[["x", "y", "found"]].to_numpy().tolist() == [[10, 10, 1], [200, 200, 1]]
    assert pd.read_csv(tmp_path / "results" / "subjects.csv")["label"].to_list() == [2]


def test_no_at_an_earlier_question_is_evidence_and_another_way_out_is_not(tmp_path):
    said = ["Yes"] * 6 + ["No"] * 2 + ["Image will not load"]
    rows = [
        (
            subject,
            f"w{worker}",
            [
                {"task": "T0", "value": answer},
                *[drawing({"x": 50 + worker, "y": 9 * subject})] * (answer == "Yes"),
            ],
        )
        for subject in range(1, 9)
        for worker, answer in enumerate(np.roll(said, subject).tolist())
    ]
    with pytest.warns(Notice, match="answered 'No' to task T0"):
        project = ibcc.Project(method="vote", report=False).fit(write_export(tmp_path / "export.csv", rows))
    project.save(tmp_path / "results")
    for model in (project.models_["T1"], ibcc.Project.load(tmp_path / "results" / "T1").models_["T1"]):
        assert model.marks_[["n_marked", "n_saw", "found"]].to_numpy().tolist() == [[6, 8, 1]] * 8


def test_sub_tasks_are_answered_and_an_unsupported_tool_is_named(tmp_path):
    def marks(worker):
        details = [{"value": int(worker != 0)}, {"value": [0]}, {"value": "mossy" if worker else "messy"}]
        return drawing({"x": 50 + worker, "y": 50, "details": details}, {"x": 5, "y": 5, "r": 9, "tool": 1})

    export = write_export(
        tmp_path / "export.csv", [(1, f"w{worker}", [marks(worker)]) for worker in range(5)]
    )
    answers = [{"label": "old"}, {"label": "new"}]
    subtasks = [
        {"question": "Age", "answers": answers},
        {"question": "Eggs", "answers": answers},
        {"instruction": "Note"},
    ]
    tasks = {
        "T1": {
            "type": "drawing",
            "tools": [{"type": "point", "label": "Nest", "details": subtasks}, {"type": "triangle"}],
        }
    }
    workflow = {
        "workflow_id": 1,
        "version": 1,
        "minor_version": 1,
        "tasks": json.dumps(tasks),
        "strings": "{}",
    }
    pd.DataFrame([workflow]).to_csv(tmp_path / "workflows.csv", index=False)
    with pytest.warns(Notice, match="not supported: 'triangle'"):
        model = ibcc.Project(workflows=tmp_path / "workflows.csv").fit(export).models_["T1"]
    (row,) = model.marks_.to_dict("records")
    assert (row["tool"], row["Age"], row["Note"]) == ("Nest", "new", "mossy") and row["Eggs_old"] > 0.9


def test_the_page_draws_over_pictures_and_coco_names_them(boxes, tmp_path):
    folder, _ = boxes
    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (1000, 900), "grey").save(tmp_path / "pictures" / "3.PNG")
    (tmp_path / "pictures" / "4.png").write_text("broken")
    run(
        "fit",
        folder / "marks.csv",
        "--images",
        tmp_path / "pictures",
        "--coco",
        "--out",
        tmp_path / "results",
    )
    assert (tmp_path / "results" / "report.html").read_text().count("data:image/png") == 1
    coco = json.loads((tmp_path / "results" / "marks.coco.json").read_text())
    assert [coco["images"][3][key] for key in ("file_name", "width", "height")] == ["3.PNG", 1000, 900]
    found = pd.read_csv(tmp_path / "results" / "marks.csv").query("found == 1")
    written = sorted([each["image_id"] - 1, *each["bbox"]] for each in coco["annotations"])
    assert np.allclose(written, sorted(found[["item", "x", "y", "width", "height"]].to_numpy().tolist()))


def test_compare_writes_curves_for_three_methods(boxes, tmp_path):
    folder, crowd = boxes
    run("compare", folder / "marks.csv", "--gold", folder / "truth.csv", "--out", tmp_path)
    metrics = pd.read_csv(tmp_path / "metrics.csv", index_col="method")
    assert np.allclose(metrics, ibcc.compare_marks(crowd.marks, crowd.truth).metrics)
    assert set(pd.read_csv(tmp_path / "precision_recall.csv")["method"]) == {"ibcc", "majority", "dbscan"}
    assert "Against the expert" in (tmp_path / "report.html").read_text()


def test_update_and_predict_give_what_one_fit_does(boxes, tmp_path):
    folder, crowd = boxes
    is_early = crowd.marks["item"] < 8
    ibcc.Project(report=False).fit(crowd.marks[is_early]).save(tmp_path)
    whole, project = ibcc.Project().fit(folder / "marks.csv").subjects_["label"], ibcc.Project.load(tmp_path)
    assert project.predict(crowd.marks[~is_early]).subjects["label"].to_list() == whole[8:].to_list()
    assert project.update(crowd.marks).subjects_["label"].to_list() == whole.to_list()


def test_scribblers_are_flagged_and_no_one_else():
    workers = ibcc.Project().fit(ibcc.simulate_marks(40, n_scribblers=2).marks).results_[None].workers()
    assert workers["flag"].dropna().to_dict() == {0: "scribbles", 1: "scribbles"}


def test_real_exports_need_no_options(data_dir):
    cats, andromeda = (
        ibcc.Project().fit(data_dir / "exports" / f"zooniverse_{name}.csv").subjects_
        for name in ("cats", "andromeda")
    )
    assert cats["T0"].value_counts().to_dict() == {1: 26, 2: 4}
    assert (andromeda["T0_status"] == "gold").sum() == 7


def test_shrunken_pictures_are_pointed_out(tmp_path, capsys):
    ibcc.simulate_marks(5).marks.to_csv(tmp_path / "in.csv", index=False)
    Image.new("RGB", (100, 100)).save(tmp_path / "0.png")
    run("fit", tmp_path / "in.csv", "--images", tmp_path, "--out", tmp_path / "out", "--no-report")
    assert "outside their pictures" in capsys.readouterr().err
