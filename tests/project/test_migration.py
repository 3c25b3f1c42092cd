"""Folders of results in every format open whole, and update."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import ibcc
from ibcc import Project


def table(path):
    return pd.read_csv(path, index_col="item")


@pytest.fixture(params=["format1", "format2"])
def saved(request, export):
    """Copies of the folders `one` and `tasks`, as a release wrote them from early.csv. See saved/README.md."""
    shutil.copytree(Path(__file__).parent / "saved" / request.param, ".", dirs_exist_ok=True)


def test_a_saved_question_opens_whole_and_updates(saved, run):
    written, project = pd.read_parquet("one/items.parquet"), Project.load("one")
    assert project.subjects_["T0"].tolist() == written["label"].tolist()
    assert project.models_["T0"].proba_["Yes"].tolist() == written["p_Yes"].tolist()
    run("update one all.csv --no-report")
    gold = {0: "Yes", 1: "Yes", 2: "No", 39: "No"}
    expected = ibcc.IBCC("vb", class_prior=[2, 3]).fit(ibcc.read_labels("all.csv", task="T0"), gold)
    assert pd.read_parquet("one/items.parquet")["p_Yes"].tolist() == pytest.approx(
        expected.proba_["Yes"].tolist()
    )
    assert list(Path("one").glob("retire.*"))


def test_a_saved_anonymous_workflow_opens_whole_and_updates(saved, run, contents):
    subjects = Project.load("tasks").subjects_
    assert subjects["T1"].tolist() == table("tasks/T1/items.csv")["label"].tolist()
    assert (subjects["T2_n"] == 4).all() and subjects["T2"].value_counts()[["DEER", "FOX"]].min() > 10
    before = pd.read_csv("tasks/T0/workers.csv", index_col="worker")["n_labels"]
    run("update tasks all.csv --no-report")
    assert (table("tasks/subjects.csv").filter(regex="_n$") == 4).sum().tolist() == [40, 40, 40]
    after = pd.read_csv("tasks/T0/workers.csv", index_col="worker")["n_labels"]
    assert after.index.equals(before.index) and (after - before).between(0, 10).all()
    assert not any("models/" in name or b"person-" in data for name, data in contents("tasks").items())


def test_a_survey_of_format_1_keeps_its_probabilities(export):
    folder = Path(__file__).parent / "saved" / "format1" / "tasks"
    project, written = Project.load(folder, report=False), table(folder / "T2" / "items.csv")
    project.save("copy")
    for opened in (project, Project.load("copy")):
        for option, rows in written.groupby("option"):
            proba = opened.models_["T2"][option].proba_["yes"]
            assert proba[rows.index.astype(str)].tolist() == pytest.approx(rows["p_yes"].tolist(), abs=1e-12)
