"""A project remembers its settings, and knows its questions."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ibcc
from ibcc import InputError, Project


def table(path):
    return pd.read_csv(path, index_col="item")


@pytest.mark.parametrize(
    "words",
    [
        "--task T1 --map Flooded=Raining --logged-out drop",
        "--task T1 --since 2024-01-03 --format parquet",
        "--task T0 --cut 0.999 --positive Yes",
        "--task T0 --experts person-3 --item-fields #truth",
        "--method vote",
    ],
)
def test_an_update_with_the_same_file_changes_nothing(export, run, contents, words):
    run(f"fit all.csv {words} --no-report --out out")
    before = contents("out")
    assert "= 0 used" in run("update out all.csv --no-report")
    after = contents("out")
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in before if not name.endswith(".ibcc"))


@pytest.mark.parametrize(
    ("first", "again", "fresh"),
    [
        ("--logged-out drop", "--logged-out keep", ""),
        ("", "--logged-out drop", "--logged-out drop"),
        ("--since 2024-01-03", "--since 2024-01-05", "--since 2024-01-05"),
        ("--since 2024-01-03", "--forget since", ""),
        ("", "--map Flooded=Raining", "--map Flooded=Raining"),
        ("--method gibbs --draws 20", "--method vb", "--method vb"),
    ],
)
def test_a_setting_given_again_replaces_the_old(export, run, first, again, fresh):
    run(f"fit all.csv --task T1 {first} --no-report --out out")
    assert "Setting changed" in run(f"update out all.csv {again} --no-report")
    assert "Setting changed" not in run("update out all.csv --no-report")
    run(f"fit all.csv --task T1 {fresh} --no-report --out fresh")
    pd.testing.assert_frame_equal(table("out/items.csv"), table("fresh/items.csv"))


def test_a_later_map_reaches_the_earlier_batch(export, run):
    run("fit early.csv --task T1 --no-report --out out")
    run("update out late.csv --map Flooded=Raining --no-report")
    assert list(table("out/items.csv").filter(like="p_")) == ["p_Clear", "p_Raining"]


def test_next_and_predict_use_the_cut(export, run):
    run("fit all.csv --task T0 --cut 0.999999 --positive Yes --no-report --out out")
    run("predict out all.csv --out new")
    assert table("out/items.csv")["p_Yes"].between(0.5, 0.999999).any()
    for items in (table("out/items.csv"), table("new/items.csv")):
        assert (items["label"] == "Yes").equals(items["p_Yes"] >= 0.999999)
    assert Project.load("out").next().items["label"].tolist() == table("out/items.csv")["label"].tolist()


def test_files_that_options_name_need_not_stay(export, run):
    pd.Series([0.1, 0.9] * 20, name="network").to_csv("scores.csv", index_label="item")
    run("fit early.csv --task T0 --scores scores.csv --no-report --out out")
    Path("scores.csv").unlink()
    run("update out all.csv --no-report")
    assert pd.read_csv("out/workers.csv", index_col="worker").loc["network", "n_labels"] == 40


@pytest.mark.parametrize("command", ["update out other.csv", "predict out other.csv --out new"])
@pytest.mark.parametrize("chosen", ["", "--workflow 1"])
@pytest.mark.parametrize("other", [{"workflow": 2}, {"wording": "Is it empty?"}])
def test_another_question_is_refused_by_name(export, run, contents, command, chosen, other):
    run(f"fit all.csv --task T0 {chosen} --no-report --out out")
    export(**other).to_csv("other.csv", index=False)
    before, printed = contents("out"), run(command, 2)
    assert "workflow 1 ('Is there an animal?')" in printed
    assert f"workflow {other.get('workflow', 1)} ('{other.get('wording', 'Is there an animal?')}')" in printed
    assert contents("out") == before
    run(f"{command} --same-question" + " --no-report" * ("update" in command))


def test_a_later_export_may_hold_other_workflows(export, run):
    run("fit early.csv --task T0 --no-report --out out")
    pd.concat([export(), export(workflow=2, seed=1)]).to_csv("both.csv", index=False)
    run("update out both.csv --no-report")
    assert table("out/items.csv")["n_labels"].tolist() == [4] * 40


@pytest.mark.parametrize("first", ["", "--repeats last"])
def test_corrections_count_under_repeats_last(export, run, first):
    rows = [(item, worker, "ab"[item % 2]) for item in range(6) for worker in "xyz"]
    pd.DataFrame(rows, columns=["item", "worker", "label"]).to_csv("first.csv", index=False)
    Path("corrected.csv").write_text("item,worker,label\n0,x,b\n0,y,b\n0,z,b\n1,x,b\n")
    run(f"fit first.csv {first} --no-report --out out")
    assert "4 rows read = 3 used + 1 left out" in run("update out corrected.csv --repeats last --no-report")
    assert table("out/items.csv").loc[0, ["label", "n_labels"]].tolist() == ["b", 3]


def test_python_does_what_the_commands_do(export, run):
    run("fit early.csv --logged-out drop --no-report --out out")
    run("update out late.csv --no-report")
    project = Project(logged_out="drop", report=False).fit("early.csv")
    project.save("mine")
    project.update(pd.read_csv("late.csv")).save("mine")
    assert Path("mine/subjects.csv").read_bytes() == Path("out/subjects.csv").read_bytes()
    pd.testing.assert_frame_equal(Project.load("out").subjects_, project.subjects_)
    assert isinstance(project.models_["T0"], ibcc.IBCC)
    pd.testing.assert_frame_equal(ibcc.load("out/T0/model.ibcc").proba_, project.models_["T0"].proba_)


def test_a_failed_update_leaves_the_project_as_it_was(export):
    project = Project(task="T0").fit("early.csv")
    before = project.subjects_
    with pytest.raises(InputError, match="matches no labelled item"):
        project.update("all.csv", {"nowhere": "Yes"}, method="vb")
    assert project.subjects_ is before and project.options == {"task": "T0"}
    assert len(project.update("late.csv").subjects_) == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [({"wrokflow": 1}, "no option 'wrokflow'"), ({"draws": 9}, "gibbs"), ({"repeats": "any"}, "Choose one")],
)
def test_a_mistake_in_the_options_is_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        Project(**options)


def test_a_task_that_fails_is_reported_and_keeps_its_labels(export, run):
    printed = run("fit early.csv --task T0,T1 --cut 0.9 --no-report --out out")
    assert "Task T1 has no results. A cut sets one class" in printed
    assert "T0" in table("out/subjects.csv") and "T1" not in table("out/subjects.csv")
    run("update out late.csv --no-report")
    run("update out --task T1 --forget cut --no-report")
    project = Project.load("out")
    assert project.subjects_["T1_n"].tolist() == [4] * 40 and project.results_["T0"].cut.value == 0.9


@pytest.mark.parametrize("anonymous", ["", "--anonymise"])
def test_groups_outlast_updates_and_pseudonyms(export, run, anonymous):
    reading = f"early.csv --task T0,T1 --worker user_name {anonymous} --no-report --out out"
    assert "'person-9', but the workers are" in run(f"fit {reading} --group twins=person-1,person-9", 2)
    run(f"fit {reading} --group twins=person-1,person-2")
    run("update out all.csv --no-report")
    labels = Project.load("out").questions_["T1"].labels
    sizes = labels.to_frame()["worker"].value_counts()[labels.worker_groups.index]
    assert sorted(sizes) == sorted(export()["user_name"].value_counts()[["person-1", "person-2"]])
    assert (b"person-" in Path("out/T1/model.ibcc").read_bytes()) != bool(anonymous)
    run("update out --forget groups --no-report")
    assert Project.load("out").questions_["T1"].labels.worker_groups is None


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 299), st.integers(1, 300)), max_size=3))
def test_overlapping_batches_give_the_result_of_one_fit(batches):
    frame = ibcc.simulate(n_items=60, n_workers=8, seed=1).frame
    project = Project(method="vb").fit(frame[:100])
    for start, size in [*batches, (100, 200)]:
        project.update(frame[start : start + size])
    pd.testing.assert_frame_equal(project.subjects_, Project(method="vb").fit(frame).subjects_)


def test_the_experts_need_not_be_in_every_batch(export, run):
    run("fit early.csv --task T0,T2 --experts person-3 --no-report --out out")
    export()[120:].query("user_name != 'person-3'").to_csv("batch.csv", index=False)
    run("update out batch.csv --no-report")
    assert len(table("out/subjects.csv")) == 40
    for task in ("T0", "T2"):
        assert pd.read_csv(f"out/{task}/workers.csv", index_col="worker").loc["71", "name"] == "person-1"
    assert "No answer comes from 'persn-3'" in run("update out all.csv --experts persn-3", 2)


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("T0", {"answer_map": {"No": "empty", "Yes": "animal"}, "class_prior": "2,1"}),
        ("T0", {"cut": 0.99, "positive": "Yes"}),
        ("T0", {"classes": "Yes,No"}),
        ("T1", {"abstain": ["Flooded"]}),
    ],
)
def test_a_setting_that_names_answers_is_for_the_task_that_has_them(export, key, options):
    plain, alone = Project().fit("early.csv"), Project(task=key, **options).fit("early.csv")
    project = Project(report=False, **options).fit("early.csv")
    for task in ("T0", "T1", "T2"):
        expected = (alone if task == key else plain).subjects_.filter(like=task)
        pd.testing.assert_frame_equal(project.subjects_.filter(like=task), expected)
    project.save("out")
    assert not Project.load("out/T1").update("late.csv").failures_


@pytest.mark.parametrize("words", ["--positive Yse", "--answer-map Yse=a", "--task T2 --classes No,Yes"])
def test_a_setting_that_names_no_answer_is_refused(export, run, words):
    assert words.split(" --")[-1] in run(f"fit early.csv {words} --out out", 2)


def test_the_summary_says_once_what_tasks_share(export):
    summary = Project(report=False).fit("early.csv").summary()
    assert "Every task: 120 rows read" in summary
    assert summary.count("rows read") == summary.count("Read items") == summary.count("no gold") == 1


def test_saved_results_open_in_silence_and_give_one_task(export, run):
    Path("gold.csv").write_text("item,T0\n" + "".join(f"{n},{['No', 'Yes'][n % 2]}\n" for n in range(31)))
    assert "Task T0: 1 of 31 gold items" in run("fit early.csv --gold gold.csv --no-report --out out")
    assert "gold items have no labels" not in run("next out")
    assert "judged on task T1 alone" in run("next out/T1")
    assert "Community 1" in run("communities out --task T0 --min-labels 5 --out kinds")
    run("compare out --task T0 --methods vote,vb --no-report --out saved")
    run("compare early.csv --task T0 --gold gold.csv --methods vote,vb --no-report --out read")
    assert pd.read_csv("saved/metrics.csv")["auc"].equals(pd.read_csv("read/metrics.csv")["auc"])


def test_an_update_of_one_task_says_that_the_others_lack_its_labels(export, run):
    run("fit early.csv --no-report --out out")
    assert "went only to 'T1'" in run("update out/T1 all.csv --no-report")
    assert "went only to 'T0'" in run("update out all.csv --task T0 --no-report")
    assert "went only" not in run("update out all.csv --no-report")


def test_a_prediction_does_not_say_that_its_model_lacks_gold(export):
    project = Project(report=False, task="T2").fit("early.csv", {0: "DEER"})
    assert "no gold" not in project.predict("late.csv").summary()


def test_ordered_classes_get_the_ordinal_agreement():
    grades = ["low", "middle", "high"]
    frame = ibcc.simulate(n_items=80, n_workers=8, class_shares=[1, 1, 1]).frame
    frame["label"] = frame["label"].astype(int).map(grades.__getitem__)
    result = Project(report=False, ordered=True, classes=grades).fit(frame).results_[None]
    pd.testing.assert_frame_equal(result.agreement.table, ibcc.agreement(frame, order=grades).table)
