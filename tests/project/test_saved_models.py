"""Surveys and several tasks through `fit`, and `predict` and `update` on what it saved."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc.cli import main

SPECIES = ["LION", "../ZEBRA", "con", "CON"]


def run(words):
    return main(shlex.split(words))


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """all.csv, and its rows split into early.csv and late.csv."""
    monkeypatch.chdir(tmp_path)
    frame = ibcc.simulate(n_items=300, n_workers=12, seed=5).frame
    frame = frame.assign(worker="person-" + frame["worker"].astype(str))
    for name, rows in {"all": frame, "early": frame[:1000], "late": frame[1000:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    return frame


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """An export with a survey and a question, and the species planted in each subject. The last comes late."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    present = rng.random((90, 4)) < 0.3
    present[:60, 3] = False
    rows = []
    for subject in range(90):
        for user in rng.choice(9, 5, replace=False):
            seen = present[subject] & (rng.random(4) < 0.97)
            choices = [{"choice": name, "answers": {}, "filters": {}} for name in np.array(SPECIES)[seen]]
            light = {"task": "T1", "task_label": "Light?", "value": ["Day", "Night"][subject % 2]}
            rows.append(
                {
                    "classification_id": len(rows) + 1,
                    "user_name": f"person-{user}",
                    "user_id": user + 1,
                    "workflow_id": 1,
                    "workflow_name": "Traps",
                    "workflow_version": "1.1",
                    "created_at": f"{pd.Timestamp('2024-01-01') + pd.Timedelta(minutes=len(rows))} UTC",
                    "metadata": "{}",
                    "annotations": json.dumps([{"task": "T0", "value": choices}, light]),
                    "subject_data": json.dumps({str(subject): {"file": f"{subject}.jpg"}}),
                    "subject_ids": subject,
                }
            )
    pd.DataFrame(rows).to_csv("all.csv", index=False)
    pd.DataFrame(rows[:300]).to_csv("early.csv", index=False)
    pd.DataFrame(rows[300:]).to_csv("late.csv", index=False)
    return [set(np.array(SPECIES)[row]) for row in present]


def lists(folder):
    table = pd.read_csv(f"{folder}/consensus.csv", keep_default_na=False)
    return [set(text.split("; ")) - {"(nothing)"} for text in table["options"]]


def test_predict_gives_the_models_probabilities(frame):
    run("fit early.csv --no-report --out fit")
    assert run("predict fit/model.ibcc late.csv --out new") == 0
    expected = ibcc.load("fit/model.ibcc").predict_proba("late.csv")
    np.testing.assert_allclose(pd.read_csv("new/items.csv")[["p_0", "p_1"]], expected)
    assert run("predict fit/model.ibcc late.csv --out fit") == 2


@pytest.mark.parametrize("new", ["late.csv", "all.csv"])
def test_update_in_place_counts_each_label_once(frame, new, capsys):
    run("fit early.csv --no-report --out fit")
    assert run(f"update fit/model.ibcc {new} --no-report --out fit") == 0
    assert (pd.read_csv("fit/items.csv")["n_labels"] == 5).all()
    assert len(ibcc.load("fit/model.ibcc").problem_.labels) == 1500
    assert f"{len(pd.read_csv(new)):,} rows read = 500 used" in capsys.readouterr().out


def test_update_takes_gold_alone(frame):
    run("fit all.csv --no-report --out fit")
    flipped = 1 - pd.read_csv("fit/items.csv")["label"][7]
    Path("gold.csv").write_text(f"item,truth\n7,{flipped}\n")
    assert run("update fit --gold gold.csv --no-report --out fit") == 0
    assert pd.read_csv("fit/items.csv").loc[7, ["label", "is_gold"]].tolist() == [flipped, 1]


def test_an_anonymous_model_knows_its_workers_only_in_a_full_export(frame, capsys):
    run("fit early.csv --anonymise --no-report --out fit")
    assert run("update fit late.csv --no-report --out fit") == 2
    assert run("predict fit late.csv --out new") == 0
    assert "count as new" in capsys.readouterr().err
    assert run("update fit all.csv --no-report --out fit") == 0
    workers = pd.read_csv("fit/workers.csv")
    assert workers["worker"].str.startswith("anonymous-").all()
    assert sorted(workers["n_labels"]) == sorted(frame["worker"].value_counts())


def test_an_anonymous_prediction_names_no_stranger(frame, capsys):
    run("fit early.csv --no-report --out fit")
    frame.assign(worker=frame["worker"] + "-new").to_csv("strangers.csv", index=False)
    assert run("predict fit strangers.csv --anonymise --out new") == 0
    printed = "".join(capsys.readouterr())
    assert "none of these workers" in printed and "person-" not in printed


def test_anonymising_an_update_keeps_the_named_model(frame):
    run("fit early.csv --no-report --out fit")
    assert run("update fit late.csv --anonymise --no-report --out fit") == 2
    assert run("update fit late.csv --anonymise --no-report --out shared") == 0
    assert not any(b"person-" in path.read_bytes() for path in Path("shared").iterdir())


def test_a_project_that_turns_anonymous_keeps_its_named_results(frame):
    project = ibcc.Project(report=False).fit("all.csv")
    project.save("private")
    project.update(anonymise=True)
    assert project.save("public") == project.save("public")
    with pytest.raises(ibcc.InputError, match="knows the workers' names"):
        project.save("private")


def test_all_tasks_get_safe_folders_and_a_survey_its_lists(survey):
    assert run("fit all.csv --task all --item-fields file --out out") == 0
    assert lists("out/T0") == survey
    items = pd.read_csv("out/T0/items.csv")
    assert items["item"].tolist() == [at for at, species in enumerate(survey) for _ in species]
    assert (items["file"] == items["item"].astype(str) + ".jpg").all()
    assert pd.read_csv("out/T1/items.csv")["label"].tolist() == ["Day", "Night"] * 45
    assert 'href="./T1/report.html"' in Path("out/report.html").read_text("utf-8")
    run("fit all.csv --task T1 --no-report --out out")
    assert not any(path.is_dir() for path in Path("out").iterdir())


def test_a_surveys_gold_lists_the_species_present(survey, capsys):
    Path("gold.csv").write_text("item,truth\n0,LION; ../ZEBRA\n1,none\n2,LION\n2,con\n3,LOIN\n")
    assert run("fit all.csv --task T0 --gold gold.csv --no-report --out out") == 0
    assert lists("out")[:4] == [{"LION", "../ZEBRA"}, set(), {"LION", "con"}, survey[3]]
    assert "'LOIN', which no one ticked" in capsys.readouterr().err
    assert run("fit all.csv --gold gold.csv --out out") == 2


@pytest.mark.parametrize("new", ["late.csv", "all.csv"])
def test_updating_a_survey_adds_a_new_species(survey, new):
    run("fit early.csv --task all --no-report --out out")
    assert run(f"update out {new} --no-report --out out") == 0
    assert lists("out/T0") == survey
    assert (pd.read_csv("out/T0/items.csv")["n_labels"] == 5).all()


def test_an_anonymous_survey_takes_the_next_export(survey):
    run("fit early.csv --task T0 --anonymise --repeats all --no-report --out out")
    assert run("update out all.csv --no-report --out out") == 0
    assert lists("out") == survey and (pd.read_csv("out/items.csv")["n_labels"] == 5).all()
    assert pd.read_csv("out/workers.csv")["worker"].nunique() == 9


def test_a_survey_predicts_an_option_that_no_one_ticked(survey):
    run("fit all.csv --task T0 --no-report --out out")
    assert run("predict out early.csv --out new") == 0
    assert lists("new") == survey[:60]


def test_a_real_survey(data_dir, tmp_path):
    export = data_dir / "exports/zooniverse_michigan.csv"
    assert main(["fit", str(export), "--task", "T3", "--no-report", "--out", str(tmp_path)]) == 0
    items, consensus = pd.read_csv(tmp_path / "items.csv"), pd.read_csv(tmp_path / "consensus.csv")
    assert len(items) < 1.1 * len(consensus)
    assert consensus["n_options"].sum() == (items["label"] == "yes").sum()
    assert consensus["options"].mode()[0] == "DEER"


def test_next_and_communities_take_the_folder_of_a_fit(frame):
    run("fit all.csv --no-report --out fit")
    assert run("next fit --out fit") == run("communities fit --out fit") == 0
    expected = ibcc.plan_next(ibcc.load("fit/model.ibcc")).retire.index.astype(int)
    assert pd.read_csv("fit/retire.csv")["item"].tolist() == expected.tolist() != []
    assert len(pd.read_csv("fit/communities.csv")) == 12


def test_an_unrelated_file_leaves_the_model_whole(frame, capsys):
    run("fit early.csv --no-report --out fit")
    before = Path("fit/model.ibcc").read_bytes()
    frame.assign(label=frame["label"].map({0: "cat", 1: "dog"})).to_csv("other.csv", index=False)
    assert run("update fit other.csv --no-report --out fit") == 2
    assert "none in common" in capsys.readouterr().err
    assert Path("fit/model.ibcc").read_bytes() == before
    assert run("update fit other.csv --map cat=0 --map dog=1 --no-report --out fit") == 0


def test_a_model_in_place_of_labels_is_named_as_such(frame, capsys):
    run("fit early.csv --no-report --out fit")
    assert run("fit fit/model.ibcc --out again") == 2
    assert "is a saved model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("method", "words", "expected"),
    [
        ("dynamic", "--dynamics discount --memory 40", {"dynamics": "discount", "memory": 40}),
        ("gibbs", "--warmup 30 --draws 50", {"warmup": 30, "draws": 50}),
    ],
)
def test_a_methods_own_options_reach_it_and_no_other(frame, capsys, method, words, expected):
    assert run(f"fit early.csv --method {method} {words} --no-report --out fit") == 0
    assert expected.items() <= ibcc.load("fit/model.ibcc").get_params().items()
    assert run(f"fit early.csv {words} --no-report --out fit") == 2
    assert f"is for --method {method}" in capsys.readouterr().err


def test_only_probabilities_of_several_classes_settle_items(frame, capsys):
    run("fit all.csv --method dempster-shafer --no-report --out fit")
    settled = (pd.read_csv("fit/items.csv")[["p_0", "p_1"]].max(axis=1) >= 0.95).sum()
    assert f"{settled} of 300 items" in capsys.readouterr().out
    frame.assign(label="yes").to_csv("same.csv", index=False)
    run("fit same.csv --no-report --out fit")
    assert "settled" not in capsys.readouterr().out
