"""Surveys and ticks from an export to their tables."""

import csv
import json
from collections import defaultdict

import pandas as pd
import pytest

from ibcc import Project, write_zooniverse_export
from ibcc.data.labels import Labels
from ibcc.data.question import Question
from ibcc.data.sightings import joined_sightings
from ibcc.data.simulate_survey import simulate_survey
from ibcc.data.ticks import ticked
from ibcc.errors import collect_notices
from ibcc.kinds.base import Context
from ibcc.kinds.settings import Settings
from ibcc.kinds.ticks import Ticks, survey_as_ticks
from ibcc.project.analysis import one_question


@pytest.fixture
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey = simulate_survey(500, 30, 6, seed=4)
    write_zooniverse_export(survey.frame, "survey.csv", metadata=False)
    return survey


def test_a_saved_survey_opens_with_the_same_tables(survey, run):
    run("fit survey.csv --out out")
    sightings = pd.read_csv("out/sightings.csv", dtype={"HOWMANY": str})
    assert {"probability", "votes", "n_classifications", "HOWMANY_low", "BEHAVIOUR_EATING"} < set(sightings)
    assert len(sightings.merge(survey.sightings, on=["item", "option", "HOWMANY"])) > 0.85 * len(
        survey.sightings
    )
    Project.load("out").save("again")
    for name in ("subjects", "sightings", "workers", "review", "confusion"):
        assert pd.read_csv(f"again/{name}.csv").equals(pd.read_csv(f"out/{name}.csv"))


def test_only_the_lazy_and_the_guessers_are_flagged(survey):
    workers = Project().fit("survey.csv").results_["T0"].workers()
    flags = workers["flag"][workers["animals"] >= 25].astype(object).fillna("")
    expected = survey.workers[flags.index].map({"lazy": "one answer", "guesser": "guessing"}).fillna("")
    assert flags.tolist() == expected.tolist() and flags.nunique() == 3


def test_gold_names_species_or_nothing_and_the_crowd_may_dispute_it(survey):
    empty = survey.truth.index[survey.truth == "(nothing)"][0]
    gold = {**survey.truth[20:60].replace("(nothing)", "Nothing here"), empty: "gazelle | IMPALA"}
    result = Project().fit("survey.csv", gold).results_["T0"]
    items = result.items().set_axis(survey.truth.index)
    assert items["result"][20:60].tolist() == survey.truth[20:60].tolist()
    assert items.loc[empty, ["result", "status"]].tolist() == ["GAZELLE; IMPALA", "gold"]
    assert str(empty) in result.review.query("reason == 'disputed gold'")["item"].tolist()


def test_gold_may_hold_only_empty_subjects(survey):
    items = Project().fit("survey.csv", {1: "nothing", 2: "none"}).results_["T0"].items()
    assert items.loc[items["status"] == "gold", "result"].tolist() == ["(nothing)"] * 2


def test_species_can_be_merged_and_a_misspelt_one_is_named(survey):
    with collect_notices(quiet=True) as notices:
        result = Project(map={"IMPALA": "GAZELLE", "DIKDIC": "GAZELLE"}).fit("survey.csv").results_["T0"]
    assert "IMPALA" not in result.species.index
    assert any(notice.startswith("--map names 'DIKDIC', but") for notice in notices)


def test_a_species_named_twice_keeps_every_tick_and_the_answers_that_agree():
    groups = [{"N": "3", "YOUNG": "NO", "DOING": ["EATING"]}, {"N": "4", "YOUNG": "NO", "DOING": ["MOVING"]}]
    joined = joined_sightings([("GNU", groups[0]), ("FOX", {"N": "1"}), ("GNU", groups[1])])
    assert joined == {"GNU": {"YOUNG": "NO", "DOING": ["EATING", "MOVING"]}, "FOX": {"N": "1"}}


def test_the_published_table_has_the_species_wording(data_dir):
    workflows = data_dir / "faults/z_survey_workflows.csv"
    subjects = Project(workflows=workflows).fit(data_dir / "faults/z_survey.csv").subjects_
    assert subjects[["T0", "T0_name"]][:2].to_numpy().tolist() == [["FOX", "Fox"], ["DEER", "Deer"]]


def test_ticks_are_settled_by_the_chance_that_all_are_right(survey):
    question = survey_as_ticks(Question(survey.labels, "survey"))
    items = Ticks(question, Context(Settings(method="vb"))).fit().items()
    assert (items["status"] == "settled").equals(items["p"] >= 0.95)


def test_an_audit_gives_each_species_an_interval_that_holds_its_count(survey):
    project = Project(report=False).fit("survey.csv")
    sheet = project.audit(120)
    sheet["truth"] = survey.truth[sheet["item"].astype(int)].replace("(nothing)", "nothing").to_numpy()
    project.update(gold=sheet).save("out")
    counts, truth = Project.load("out").results_["T0"].counts, survey.sightings["option"].value_counts()
    assert truth[counts.index].between(counts["low"], counts["high"]).sum() >= len(truth) - 1


def test_one_species_is_a_yes_or_no_question(survey):
    project = Project(option="GAZELLE").fit("survey.csv", survey.truth[:100])
    assert list(project.models_["T0"]) == ["GAZELLE"]
    assert (
        one_question(project._tasks).gold.eq("yes").sum() == survey.truth[:100].str.contains("GAZELLE").sum()
    )


def test_ticks_that_no_one_made_have_no_rows():
    rows = [(item, worker, ticked("abc"[item % 3] * (item > 0))) for item in range(30) for worker in "wxyz"]
    labels = Labels.from_arrays(*zip(*rows, strict=True), max_answers=None)
    tables = dict(Ticks(Question(labels, "ticks")).fit().tables())
    assert sorted(tables["items"]["item"]) == list(range(1, 30))
    assert tables["consensus"]["options"][0] == "(nothing)"


def test_chicagos_species_compete_and_its_votes_are_a_plain_count(data_dir):
    path, said = data_dir / "exports/zooniverse_chicago.csv", defaultdict(dict)
    with path.open(newline="", encoding="utf-8") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: row["created_at"]):
            if row["gold_standard"] != "true":
                choices = {one["choice"] for one in json.loads(row["annotations"])[0]["value"]} - {"NTHNGHR"}
                said[row["subject_ids"]].setdefault(
                    row["user_name"], "; ".join(sorted(choices)) or "(nothing)"
                )
    result = Project(task="T0").fit(path).results_["T0"]
    items, split = result.items(), ["4621754", "4625370", "4631435"]
    assert items["votes"].tolist() == [
        list(said[item].values()).count(found) / len(said[item]) for item, found in items["result"].items()
    ]
    assert (items["status"][split] == "open").all() and items["empty"][split].max() < 0.05
    assert set(split) <= set(result.review["item"]) and items.at["4622484", "result"] == "SQRRLGR"
    assert result.confused_pairs.iloc[0].tolist() == ["SQRRLFX", "SQRRLGR", 5]


def test_kenyas_shortcut_is_empty_and_its_lone_livestock_stands(data_dir):
    result = Project(workflow=2030, task="T3").fit(data_dir / "exports/zooniverse_kenya.csv").results_["T3"]
    sightings = result.sightings().query("n_classifications == 1")
    assert sightings["found"].all() and (sightings["option"] == "LIVESTOCK").sum() >= 24
    assert (result.items()["result"] == "(nothing)").sum() > 850
