"""Retiring, replaying and comparing whole subjects. Sending is tried only on a stand-in on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.trees import wrong_paths
from ibcc import InputError, Project
from ibcc.cli import main
from ibcc.data.export_writer import write_zooniverse_export
from ibcc.data.simulate_survey import simulate_survey
from ibcc.data.simulate_tree import simulate_tree

PLANTED = simulate_tree(250, 30, 6)
TASKS = list(PLANTED.truth)


@pytest.fixture(scope="module")
def project():
    return Project(report=False).fit(PLANTED.frame)


class StandIn(BaseHTTPRequestHandler):
    """The few calls of Zooniverse's API that retiring needs."""

    def do_GET(self):
        self.reply({"workflows": [{"id": "77"}], "meta": {}})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.startswith("/api/"):
            self.server.posts.append((self.path.removeprefix("/api/workflows/"), json.loads(body)))
        self.reply(
            self.server.error or {"users": [{"id": 1}], "access_token": "stand-in", "expires_in": 9999}
        )

    def reply(self, body):
        self.send_response(401 if "error" in body else 200)
        self.send_header("x-csrf-token", "stand-in")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def zooniverse(monkeypatch):
    """The stand-in, which is the only address that a test here can look up."""
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.posts, server.error, look_up = [], None, socket.getaddrinfo

        def only_the_stand_in(host, port, *rest, **options):
            assert (host, port) == server.server_address
            return look_up(host, port, *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", only_the_stand_in)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("PANOPTES_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PANOPTES_USERNAME", "owner")
        monkeypatch.setenv("PANOPTES_PASSWORD", "stand-in")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_subject_is_settled_when_every_question_that_applies_is(project):
    plan, subjects = project.next(max_labels=20), project.subjects_
    is_open = pd.DataFrame({task: subjects[f"{task}_status"] == "open" for task in project.results_})
    for task in is_open:
        is_open[task] |= subjects[task].notna() & (subjects[f"{task}_n"] < 2)
    assert 0 < is_open.any(axis=1).mean() < 1
    assert ((plan.items["status"] == "settled") == ~is_open.any(axis=1)).all()
    assert plan.items["task"].dropna().to_dict() == is_open[is_open.any(axis=1)].idxmax(axis=1).to_dict()
    settled = plan.retire.index
    assert wrong_paths(subjects, PLANTED.truth.loc[settled.astype(int)]) < 0.05


def test_nobody_gets_a_subject_twice_or_more_than_the_cap(project):
    plan = project.next(max_labels=20, cap=3, per_item=2)
    asked = plan.assignments
    assert asked["task"].nunique() > 1
    assert asked["worker"].value_counts().max() == 3
    assert asked[["item", "worker"]].astype(int).merge(PLANTED.frame).empty
    assert (plan.items["task"][asked["item"]].to_numpy() == asked["task"]).all()


def test_the_cut_decides_the_label():
    frame = PLANTED.frame.dropna(subset="edge_on")[["item", "worker", "edge_on"]].rename(
        columns={"edge_on": "label"}
    )
    project = Project(report=False, cut=0.01, positive="yes").fit(frame)
    items, proba = project.next().items, project.models_[None].proba_["yes"]
    doubtful = items[proba.between(0.01, 0.9)]
    assert set(doubtful["label"]) == {"yes"}
    assert "settled" not in set(doubtful["status"])
    assert doubtful["error"].to_numpy() == pytest.approx(1 - proba[doubtful.index])


def test_a_removed_task_blocks_nothing_and_a_new_one_reopens_the_rest(export_of):
    frame = simulate_tree(60, 8, 4, types=[1.0]).frame[["item", "worker", "shape"]]
    is_early = frame["item"] < 20
    items = (
        Project(report=False).fit(export_of(frame.assign(old=frame["shape"].where(is_early)))).next().items
    )
    assert set(items["status"]) == {"settled"}
    items = Project(report=False).fit(export_of(frame.assign(new=frame["shape"].mask(is_early)))).next().items
    assert items["task"].dropna().rename(int).to_dict() == dict.fromkeys(range(20), "new")


def test_a_lone_optional_button_blocks_nothing(export_of):
    frame = simulate_tree(60, 8, 4, types=[1.0]).frame[["item", "worker", "shape"]]
    pressed = frame.assign(wow=pd.Series("Wow!", frame.index[::7]))
    assert set(Project(report=False).fit(export_of(pressed)).next().items["status"]) == {"settled"}


def test_text_blocks_until_people_agree(export_of):
    typed = [["Ely", "Ely"], ["Ely", "Wells"], ["a", "b", "c", "d", "e"], ["Ely"] * 6]
    rows = [(item, worker, text) for item, texts in enumerate(typed) for worker, text in enumerate(texts)]
    plan = Project(report=False).fit(export_of(pd.DataFrame(rows, columns=["item", "worker", "text"]))).next()
    assert plan.items["status"].to_list() == ["settled", "open", "expert", "settled"]
    assert plan.assignments["item"].astype(int).to_list() == [1]
    assert plan.items["reason"].iloc[0] == "settled: the answers agree"


def test_zooniverse_runs_out_of_workers_only_if_they_are_listed(export_of):
    first_day = pd.DataFrame({"item": range(10), "worker": 0, "T0": list("ab" * 5)})
    project = Project(report=False).fit(export_of(first_day))
    assert project.next().retire.empty
    assert project.next(workers=[100]).retire["action"].to_list() == ["expert"] * 10


def test_a_subject_is_not_reopened_for_classifications_that_the_export_lacks(export_of):
    rows = [(item, worker, "ab"[item % 2]) for item in range(1, 40) for worker in range(4)]
    rows += [(0, worker, "ab"[worker % 2]) for worker in range(2)]
    export = pd.read_csv(export_of(pd.DataFrame(rows, columns=["item", "worker", "T0"]), {0: "consensus"}))
    export["subject_data"] = export["subject_data"].str.replace(
        '"retired_at"', '"classifications_count": 2, "retired_at"'
    )
    export.to_csv("full.csv", index=False)
    export[:-1].to_csv("part.csv", index=False)
    project = Project(report=False).fit("part.csv")
    assert "reopen" not in set(project.next().retire["action"])
    assert "lacks some of the classifications of 1 retired subject" in project.next().summary()
    project.update("full.csv")
    assert project.next().retire.query("action == 'reopen'")["subject_id"].to_list() == [0]


def test_training_subjects_stay_in_circulation(export_of):
    rows = pd.read_csv(export_of(simulate_tree(40, 8, 4, types=[1.0]).frame))
    planted = rows["subject_data"].str.replace('"file"', '"#training_subject": "true", "file"')
    rows["subject_data"] = planted.where(rows["subject_ids"] < 5, rows["subject_data"])
    rows.to_csv("export.csv", index=False)
    assert Project(report=False).fit("export.csv").next().retire["subject_id"].to_list() == list(range(5, 40))


def test_each_workflow_retires_by_itself(export_of):
    frame = simulate_tree(30, 8, 4, types=[1.0]).frame
    files = [export_of(frame), export_of(frame.groupby("item").head(1), name="other.csv", workflow=78)]
    plan = Project(report=False, task="all").fit(files).next()
    assert plan.retire["workflow_id"].value_counts().to_dict() == {77: 30}
    assert len(plan.items) == 60


@pytest.fixture
def results(export_of):
    """Subjects 1 to 119 are settled and 120 is disputed. 121 to 123 have one classification each."""
    rows = [(item, worker, "ab"[item % 2]) for item in range(1, 120) for worker in range(5)]
    rows += [(120, worker, "ab"[worker % 2]) for worker in range(4)] + [
        (item, 0, "a") for item in (121, 122, 123)
    ]
    retired = {1: "classification_count", 121: "classification_count", 122: "human"}
    export = export_of(pd.DataFrame(rows, columns=["item", "worker", "T0"]), retired)
    assert main(["fit", export, "--no-report", "--out", "out"]) == 0
    return "out"


def test_next_knows_what_is_retired_and_sends_nothing_unasked(results, zooniverse):
    assert main(["next", results, "--max-labels", 4]) == 0
    retire = pd.read_csv("out/retire.csv", dtype=str).set_index("subject_id")
    actions = dict.fromkeys(map(str, range(2, 120)), "retire") | {"120": "expert", "121": "reopen"}
    assert retire["action"].to_dict() == actions
    assert set(retire["workflow_id"]) == {"77"}
    assert set(retire["reason"]) == {"consensus", "other"}
    assert pd.read_csv("out/assignments.csv")["item"].to_list() == [123]
    assert zooniverse.posts == []


def test_send(results, zooniverse, capsys):
    pytest.importorskip("panoptes_client")
    assert main(["next", results, "--max-labels", 4, "--send"]) == 0
    assert "retire 119 subjects and to reopen 1" in capsys.readouterr().out
    assert zooniverse.posts == [
        ("77/retired_subjects", {"subject_ids": [120], "retirement_reason": "other"}),
        ("77/unretire_subjects", {"subject_ids": [121]}),
        ("77/retired_subjects", {"subject_ids": list(range(2, 102)), "retirement_reason": "consensus"}),
        ("77/retired_subjects", {"subject_ids": list(range(102, 120)), "retirement_reason": "consensus"}),
    ]
    zooniverse.error = {"error": "Invalid email or password."}
    assert main(["next", results, "--send"]) == 2
    assert "Invalid email or password" in capsys.readouterr().err


def test_send_is_refused_without_subject_ids_or_a_login(project, results, zooniverse, monkeypatch):
    pytest.importorskip("panoptes_client")
    for other in (project, Project(report=False, item="file").fit("export.csv")):
        with pytest.raises(InputError, match="not the subject ids"):
            other.next().send()
    monkeypatch.delenv("PANOPTES_PASSWORD")
    with pytest.raises(InputError, match="PANOPTES_PASSWORD"):
        Project.load(results).next().send()
    assert zooniverse.posts == []


def test_no_assignment_goes_to_a_really_retired_subject(data_dir):
    plan = Project(report=False).fit(data_dir / "exports/zooniverse_michigan.csv").next()
    assert plan.items["is_retired"].sum() > 100
    assert len(plan.assignments)
    assert not plan.items["is_retired"][plan.assignments["item"]].any()


def test_compare_scores_whole_paths_on_unseen_gold(project, export_of):
    PLANTED.truth.to_csv("gold.csv")
    PLANTED.frame.to_csv("labels.csv", index=False)
    assert main(["compare", "labels.csv", "--gold", "gold.csv", "--out", "out"]) == 0
    table = pd.read_csv("out/metrics.csv", index_col=["method", "task"])
    own, vote = (table.loc[(method, "whole subject")] for method in ("auto", "vote"))
    assert own["accuracy"] == pytest.approx(1 - wrong_paths(project.subjects_, PLANTED.truth))
    assert own["accuracy_vs_vote"] == pytest.approx(own["accuracy"] - vote["accuracy"])
    assert table.loc["auto", "n_gold"][TASKS[0]] == 250
    assert f"gets {own['accuracy']:.1%} wholly right" in Path("out/report.html").read_text()


def test_replay_of_a_tree_sees_only_what_it_asked_for():
    planted = simulate_tree(80, 12, 7, types=[0.9])
    gold = planted.truth.reset_index()
    result = Project(report=False).read(planted.frame, gold).replay()
    own = result.metrics.loc["ibcc"]
    assert (
        own["labels_used"] == len(result.asked) == result.items["n_labels"].sum() < 0.8 * len(planted.frame)
    )
    shown = Project(report=False).fit(planted.frame.iloc[result.asked]).subjects_
    assert own["accuracy"] == pytest.approx(1 - wrong_paths(shown, planted.truth))
    with pytest.raises(InputError, match="--gold"):
        Project().read(planted.frame).replay()


def test_a_survey_is_retired_and_scored_whole(export_of):
    planted = simulate_survey(120, 15, n_species=4, labels_per_item=5)
    write_zooniverse_export(planted.frame, "survey.csv")
    project = Project(report=False).fit("survey.csv")
    retire = project.next().retire.query("action == 'retire'")
    assert ((retire["reason"] == "nothing_here") == (retire["label"] == "(nothing)")).all()
    assert set(retire["reason"]) == {"consensus", "nothing_here"}
    with pytest.raises(InputError, match="simulated"):
        project.next().send()

    scored = Project(report=False).read("survey.csv", planted.truth)
    everything, accuracy = scored.replay().metrics["accuracy"], scored.compare().metrics["accuracy"]
    assert [everything["all-labels-ibcc"], everything["all-labels-vote"]] == accuracy.to_list()
    assert 0.8 < accuracy.iloc[0] < 1


@pytest.mark.parametrize(("scatter", "least"), [(0.0, 1.0), (0.3, 0.7)])
def test_a_number_is_right_within_the_usual_spread_of_its_gold(export_of, scatter, least):
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.uniform(0, 10, 60).round(2))
    frame = pd.DataFrame({"item": np.repeat(truth.index, 5), "worker": np.tile(range(5), 60)})
    export = export_of(
        frame.assign(T0=(np.repeat(truth.to_numpy(), 5) + rng.normal(0, scatter, 300)).round(2))
    )
    near, far = (
        Project(report=False).read(export, gold).compare().metrics["accuracy"]
        for gold in (truth, truth + 3 * scatter + 0.01)
    )
    assert near.min() >= least
    assert far.max() == 0
