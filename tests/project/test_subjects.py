"""subjects.csv, against plain counts and the gold."""

import csv
import json
import re
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest

from ibcc import InputError, Project


def table(path):
    return pd.read_csv(path, index_col="item")


def plain_count(path):
    """By task and subject, each volunteer's first answer, read with csv and json alone."""
    csv.field_size_limit(1 << 30)
    with path.open(newline="", encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["created_at"])
    said = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        if row["gold_standard"].lower() != "true":
            subject = row.get("subject_ids") or next(iter(json.loads(row["subject_data"])))
            volunteer = row.get("user_name") or row["user_id"] or row["user_ip"]
            for annotation in json.loads(row["annotations"]):
                if annotation.get("value") is not None:
                    said[annotation["task"]][subject].setdefault(volunteer, annotation["value"])
    return said


def spelt(answer):
    """An answer of any kind, in the form of a result."""
    if not isinstance(answer, list):
        return {str(answer).strip()}
    names = {each["choice"] if isinstance(each, dict) else each.strip() for each in answer}
    return names - {"NTHNGHR", "NOTHINGHERE"}


@pytest.mark.parametrize("name", ["andromeda", "cats", "chicago", "michigan", "nepal_2015", "small"])
def test_the_votes_of_a_real_export_equal_a_plain_count(data_dir, name):
    path = data_dir / f"exports/zooniverse_{name}.csv"
    project, said = Project(report=False).fit(path), plain_count(path)
    assert not project.failures_
    for key, question in project.questions_.items():
        columns = project.subjects_.loc[list(said[key]), [key, f"{key}_n", f"{key}_votes"]]
        for subject, result, n, share in columns.itertuples():
            answers = said[key][subject].values()
            assert n == len(answers), (key, subject)
            if question.kind != "marks" and not pd.isna(result):
                expected = (
                    {str(result)} if question.kind == "choice" else set(result.split("; ")) - {"(nothing)"}
                )
                assert share == pytest.approx(sum(spelt(each) == expected for each in answers) / n), (
                    key,
                    subject,
                )


def test_my_gold_stands_against_the_exports(export, run):
    Path("mine.csv").write_text("item,truth\n0,Yes\n20,Yes\n")
    run("fit early.csv --task T0 --gold-field #truth --gold mine.csv --no-report --out out")
    run("update out all.csv --no-report")
    assert table("out/items.csv").query("is_gold == 1")["label"].to_dict() == {0: "Yes", 20: "Yes"}

    run("fit early.csv --task T0 --gold-field #truth --no-report --out out")
    run("update out --gold mine.csv --no-report")
    run("update out all.csv --no-report")
    known = table("out/items.csv").query("is_gold == 1")["label"]
    assert len(known) == 11 and known[0] == known[20] == "Yes"


@pytest.mark.parametrize("gold", ["item,truth\n1,No\n", "item,task,truth\n1,T0,No\n", "item,T0,T1\n1,No,\n"])
def test_gold_finds_its_task(export, gold):
    Path("gold.csv").write_text(gold)
    subjects = Project(report=False).fit("all.csv", "gold.csv").subjects_
    assert subjects.loc["1", ["T0", "T0_status"]].tolist() == ["No", "gold"]
    assert (subjects.filter(like="_status") == "gold").sum().sum() == 1


def test_a_subject_with_gold_is_published_as_its_gold_by_any_method(export):
    subjects = Project(task="T0", method="vote").fit("all.csv", {0: "Yes"}).subjects_
    assert subjects.loc["0", ["T0", "T0_status", "T0_p"]].tolist() == ["Yes", "gold", 1]
    assert subjects.loc["0", "T0_votes"] < 0.5


def test_a_subject_that_only_an_expert_saw_has_a_row(export):
    rows = export()
    rows.loc[[0, 39 * 4], ["user_name", "user_id"]] = ["expert", 99]
    rows = rows[: 39 * 4 + 1]
    rows.to_csv("export.csv", index=False)
    said = [each["value"] for each in json.loads(rows["annotations"].iloc[-1])]
    row = Project(experts="expert").fit("export.csv").subjects_.loc["39"]
    assert row[["T0", "T1", "T2"]].tolist() == [*said[:2], said[2][0]["choice"]]
    assert set(row.filter(like="_status")) == {"gold"} and row["n_classifications"] == row["T0_n"] == 0


def test_an_optional_task_that_everyone_skipped_is_unanswered(export):
    rows = export()
    skipped = rows["subject_ids"] == 5
    rows.loc[skipped, "annotations"] = [
        json.dumps(json.loads(each)[::2]) for each in rows["annotations"][skipped]
    ]
    rows.to_csv("export.csv", index=False)
    assert Project().fit("export.csv").subjects_.loc["5", ["T1_status", "T1_n"]].tolist() == ["unanswered", 0]


def test_an_experts_answers_mean_what_the_crowds_do(export):
    known = Project(experts="person-1").fit("early.csv").subjects_.query("T0_status == 'gold'")
    meaning = {"answer_map": {"No": "empty", "Yes": "animal"}, "abstain": ["Flooded"]}
    subjects = Project(experts="person-1", **meaning).fit("early.csv").subjects_.loc[known.index]
    assert subjects["T0"].tolist() == known["T0"].map(meaning["answer_map"]).tolist()
    assert subjects["T1_status"].eq("gold").equals(known["T1"] != "Flooded") and "Flooded" in set(known["T1"])


def test_what_only_an_expert_saw_is_published_as_a_class(export):
    rows = export()[: 39 * 4 + 1]
    rows.loc[[0, 39 * 4], ["user_name", "user_id"]] = ["expert", 99]
    rows.to_csv("export.csv", index=False)
    said = [each["value"] for each in json.loads(rows["annotations"].iloc[-1])]
    meaning = {"answer_map": {"No": "empty", "Yes": "animal"}, "abstain": [said[1]]}
    row = Project(experts="expert", **meaning).fit("export.csv").subjects_.loc["39"]
    assert row["T0"] == meaning["answer_map"][said[0]] and row["T1_status"] == "unanswered"


@pytest.mark.parametrize("options", [{"task": "T0"}, {"task": "T2"}, {"task": "T2", "option": "FOX"}])
def test_voting_settles_nothing_whatever_the_kind(export, options):
    subjects = Project(method="vote", **options).fit("all.csv").subjects_
    assert (subjects[f"{options['task']}_p"] == 1).any()
    assert set(subjects[f"{options['task']}_status"]) == {"open"}


def test_a_dropdown_has_its_support(export):
    rows = export()[:13]
    said = ["North"] * 4 + ["North", "North", "North", "South"] + ["North", "South", "East", "West", "East"]
    menus = [[{"select_label": "Region", "option": True, "value": each, "label": each}] for each in said]
    rows["annotations"] = [json.dumps([{"task": "T0", "value": menu}]) for menu in menus]
    rows.to_csv("export.csv", index=False)
    support = Project().fit("export.csv").subjects_.filter(like="_support").squeeze()
    assert support.tolist() == ["4 of 4", "3 of 4", "no match", "one answer"]


def test_no_question_overwrites_the_column_of_another():
    rows = [(item, worker, "ab"[item % 2], "xy"[item % 3 > 0]) for item in range(9) for worker in "uvw"]
    frame = pd.DataFrame(rows, columns=["item", "worker", "plant", "plant_status"])
    with pytest.raises(InputError, match="two columns called 'plant_status'"):
        _ = Project(label=["plant", "plant_status"]).fit(frame).subjects_


def test_an_experts_nothing_here_is_no_species(export):
    rows = export()[: 39 * 4 + 1]
    rows.loc[[0, 39 * 4], ["user_name", "user_id"]] = ["expert", 99]
    rows.loc[39 * 4, "annotations"] = re.sub("DEER|FOX", "NOTHINGHERE", rows.loc[39 * 4, "annotations"])
    rows.to_csv("export.csv", index=False)
    assert Project(experts="expert", task="T2").fit("export.csv").subjects_.loc["39", "T2"] == "(nothing)"
