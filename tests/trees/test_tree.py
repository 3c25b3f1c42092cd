from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import trees as benchmark
from ibcc import InputError, Labels, Project, metrics
from ibcc.cli import main
from ibcc.data.question import Question
from ibcc.data.simulate_tree import simulate_tree
from ibcc.kinds.tree import Tree

PLANTED = simulate_tree(200, 30, 8)
LINKS = {
    "shape": {},
    "roundness": {"shape": ("smooth",)},
    "edge_on": {"shape": ("features",)},
    "bar": {"edge_on": ("no",)},
    "bulge": {"shape": ("features",)},
}


def tree_of(frame, **declared):
    questions = []
    for key in frame.columns[2:]:
        rows = frame.dropna(subset=key)
        labels = Labels.from_arrays(rows["item"], rows["worker"], rows[key], rows.index.to_numpy(), task=key)
        questions.append(Question(labels, asked_after=declared.get(key)))
    return Tree(questions)


def test_links_are_learnt_in_any_order_of_columns():
    assert tree_of(PLANTED.frame).links == LINKS
    backwards = tree_of(PLANTED.frame[["item", "worker", *list(LINKS)[::-1]]])
    assert backwards.links == LINKS
    assert list(backwards.questions).index("edge_on") < list(backwards.questions).index("bar")


def test_a_few_odd_rows_change_no_link():
    frame, random = PLANTED.frame.copy(), np.random.default_rng(0)
    for key, answer in {"bar": "bar", "roundness": "round"}.items():
        frame.loc[random.random(len(frame)) < 0.02, key] = answer
        frame.loc[random.random(len(frame)) < 0.02, key] = None
    assert tree_of(frame).links == LINKS


@pytest.mark.parametrize(
    ("key", "absent"),
    [
        ("bar", slice(0, 1450)),
        ("bar", slice(200, None)),
        ("roundness", slice(0, 800)),
        ("edge_on", slice(0, 300)),
    ],
)
def test_a_task_that_was_added_or_removed_keeps_its_place(key, absent):
    frame = PLANTED.frame.copy()
    frame.loc[absent, key] = None
    assert tree_of(frame).links == LINKS


def test_several_parents():
    shape = {
        "kind": {"bird": "flies", "fish": "swims", "rock": None},
        "flies": {"high": "speed", "low": None},
        "swims": {"deep": None, "near": "speed"},
        "speed": {"fast": None, "slow": None},
    }
    planted = simulate_tree(300, 20, 10, tree=shape, types=[0.9])
    assert tree_of(planted.frame).links["speed"] == {"flies": ("high",), "swims": ("near",)}
    project = Project(report=False).fit(planted.frame)
    assert benchmark.wrong_paths(project.subjects_, planted.truth) < 0.01
    paths = project.paths_
    assert project.subjects_["speed_p_applies"].to_numpy() == pytest.approx(
        paths["flies_high_path"] + paths["swims_near_path"]
    )


def test_optional_and_merely_related_questions_are_no_links():
    frame, random = PLANTED.frame.copy(), np.random.default_rng(0)
    frame["remark"] = np.where(random.random(len(frame)) < 0.1, "odd", None)
    # Whoever says "no bar" here has never been asked about a bar, but not because of it.
    frame["quality"] = np.where(frame["bar"].isna() & (random.random(len(frame)) < 0.7), "poor", "good")
    assert tree_of(frame).links == LINKS | {"remark": {}, "quality": {}}


def test_declared_links_are_used_without_their_loops_unless_the_data_refute_them():
    declared = LINKS | {"bulge": {"edge_on": ("YES",), "bar": None}}
    looping = declared | {"edge_on": {"shape": ("features",), "bulge": ("large",)}}
    for links in (declared, looping):
        tree = tree_of(PLANTED.frame, **links)
        assert tree.links == LINKS | {"bulge": {"edge_on": ("yes",), "bar": None}}
        assert tree.source == "from the workflow"
    with pytest.warns(UserWarning, match="roundness do not follow"):
        tree = tree_of(PLANTED.frame, **declared | {"roundness": {"shape": ("artifact",)}})
    assert tree.links["roundness"] == LINKS["roundness"]
    assert "learnt for roundness" in tree.source


def test_a_later_task_alone_is_called_out():
    with pytest.warns(UserWarning, match="only after certain answers to 'edge_on'"):
        assert not tree_of(PLANTED.frame[["item", "worker", "bar"]], **LINKS).branches
    with pytest.warns(UserWarning, match="only after certain answers to 'edge_on'"):
        tree_of(PLANTED.frame[["item", "worker", "shape", "bar"]], **LINKS)


def test_results_follow_the_tree_and_survive_saving(export_of, capsys):
    assert main(["fit", export_of(PLANTED.frame), "--out", "out"]) == 0
    assert "bar is asked after edge_on = 'no'" in capsys.readouterr().out
    subjects, paths = (pd.read_csv(f"out/{name}.csv", index_col="item") for name in ("subjects", "paths"))
    applies = subjects["edge_on"] == "no"
    assert (subjects["bar"].notna() == applies).all()
    assert ((subjects["bar_status"] == "not applicable") == ~applies).all()
    assert subjects["bar_n"].to_list() == PLANTED.frame.groupby("item")["bar"].count().to_list()
    assert set(pd.read_csv("out/bar/items.csv")["item"]) == set(subjects.index[applies])

    along = subjects["shape_p"] * subjects["edge_on_p"] * subjects["bar_p"]
    assert subjects["bar_p_path"][applies].to_numpy() == pytest.approx(along[applies])
    ends = paths.filter(regex="^shape_artifact$|^(roundness|bulge)_.*_path$")
    assert ends.sum(axis=1).to_numpy() == pytest.approx(1)
    assert "Decision tree" in Path("out/report.html").read_text("utf-8")

    loaded = Project.load("out")
    assert loaded.subjects_["bar_p_path"].to_numpy(float) == pytest.approx(
        subjects["bar_p_path"], nan_ok=True
    )
    assert Project.load("out/bar").subjects_["bar"].count() == applies.sum()
    predicted = loaded.predict("export.csv").subjects
    assert (predicted["bar"].notna() == (predicted["edge_on"] == "no")).all()


def test_gold_on_a_later_question_stands():
    item = PLANTED.frame.dropna(subset="bar").merge(PLANTED.truth.query("shape == 'smooth'")[[]], on="item")[
        "item"
    ][0]
    gold = pd.DataFrame({"item": [item], "task": "bar", "truth": "bar"})
    found = Project(report=False).fit(PLANTED.frame, gold).subjects_.rename(int).loc[item]
    assert found[["shape", "bar", "bar_status"]].to_list() == ["smooth", "bar", "gold"]


def test_a_parent_that_came_later_leaves_older_results():
    frame = PLANTED.frame[["item", "worker", "shape", "roundness"]].copy()
    frame.loc[frame["item"] < 40, ["shape", "roundness"]] = [None, "round"]
    found = Project(report=False).fit(frame).subjects_.rename(int)
    assert (found.loc[:39, "roundness"] == "round").all()
    assert (found.loc[40:, "roundness"].notna() == (found.loc[40:, "shape"] == "smooth")).all()


def test_any_kind_can_hang_below_a_choice(export_of):
    frame = PLANTED.frame[["item", "worker", "shape"]]
    is_asked = frame["shape"] == "artifact"
    frame = frame.assign(
        text=("Satellite trail " + frame["item"].astype(str)).where(is_asked),
        ticks=[["bright"] if asked else None for asked in is_asked],
    )
    found = Project(report=False).fit(export_of(frame)).subjects_
    for key in ("text", "ticks"):
        assert (found[key].notna() == (found["shape"] == "artifact")).all()
        assert (found[f"{key}_status"].eq("not applicable") == found[key].isna()).all()


def test_paths_have_a_third_fewer_errors_than_the_product_of_vote_shares():
    ours, theirs = benchmark.leaf_errors(n_items=600, n_workers=50)
    assert ours <= 2 / 3 * theirs


def test_a_real_tree_ranks_as_well_as_the_flat_vote(data_dir):
    truth, scores = benchmark.screening()
    assert metrics.auc(scores["tree"], truth) >= metrics.auc(scores["flat vote"], truth)


def test_no_later_label_where_a_real_first_answer_ends_the_tree(data_dir):
    found = Project(report=False).fit(data_dir / "exports/zooniverse_nepal_2015.csv").subjects_
    ends = (found["T1"].astype(str) == "6") & found["init"].isna()
    assert ends.sum() > 100
    assert found["T2"][ends].isna().all()


def test_simulated_workers_follow_their_own_answers():
    frame = PLANTED.frame
    assert (frame["bar"].notna() == (frame["edge_on"] == "no")).all()
    perfect = simulate_tree(50, 5, 3, types=[1.0])
    assert benchmark.wrong_paths(perfect.frame.groupby("item").first(), perfect.truth) == 0
    with pytest.raises(InputError, match="loop"):
        simulate_tree(tree={"a": {"x": "b", "y": None}, "b": {"x": "a", "y": None}})
