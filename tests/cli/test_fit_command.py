"""`ibcc fit`, `compare` and `demo`, as a user runs them."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc.cli import main
from ibcc.data.export_writer import write_zooniverse_export
from ibcc.models.methods import METHODS


@pytest.fixture
def crowd(tmp_path, monkeypatch):
    """labels.csv and gold.csv in the working folder, and the simulation behind them."""
    monkeypatch.chdir(tmp_path)
    simulation = ibcc.simulate(n_items=300, n_workers=15, seed=3)
    frame = simulation.frame.assign(worker="person-" + simulation.frame["worker"].astype(str))
    frame.to_csv("labels.csv", index=False)
    simulation.gold(0.3).rename("truth").to_csv("gold.csv")
    return simulation


def run(words):
    return main(shlex.split(words))


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_fit_writes_the_librarys_results(crowd, tmp_path):
    assert run("fit labels.csv --gold gold.csv --no-report --format parquet --out out") == 0
    model = ibcc.IBCC(method="auto").fit("labels.csv", "gold.csv")
    items = pd.read_parquet("out/items.parquet")
    assert list(items) == [
        "item",
        "label",
        "n_labels",
        "p_0",
        "p_1",
        "difficulty",
        "is_gold",
        "rank",
        "purity",
        "completeness",
    ]
    np.testing.assert_array_equal(items[["p_0", "p_1"]], model.proba_)
    assert items["label"].tolist() == model.labels_.tolist()
    assert (items["n_labels"] == 5).all() and items["is_gold"].sum() == 90
    pd.testing.assert_frame_equal(
        pd.read_parquet("out/confusion.parquet"), model.confusion_table(), check_dtype=False
    )
    assert pd.read_parquet("out/workers.parquet")["n_labels"].sum() == 1500
    pd.testing.assert_frame_equal(ibcc.load("out/model.ibcc").proba_, model.proba_)
    assert not list(tmp_path.glob("out/*.png")) + list(tmp_path.glob("out/*.html"))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits(crowd, method):
    assert run(f"fit labels.csv --method {method} --no-report --out out") == 0
    items = pd.read_csv("out/items.csv", index_col="item")
    assert (items["label"] == crowd.truth).mean() > 0.8
    assert pd.read_csv("out/confusion.csv")["count"].sum() == pytest.approx(1500, rel=1e-3)


def test_the_summary_accounts_for_every_row(crowd, capsys):
    with open("labels.csv", "a") as file:  # noqa: PTH123
        file.write("0,late,,\n0,twice,1,\n0,twice,0,\n")
    run("fit labels.csv --time none --no-report --out out")
    summary = " ".join(capsys.readouterr().out.split())
    assert "1,503 rows read = 1,501 used + 1 left out (missing label) + 1 left out (repeat" in summary


def test_model_options_reach_the_model(crowd):
    words = "--method vb --classes 1,0 --confusion-prior 9,2 --class-prior 3,5 --max-iter 2 --tol 0 --jobs 1"
    assert run(f"fit labels.csv {words} --no-report --out out") == 0
    expected = ibcc.IBCC(
        "vb", classes=["1", "0"], confusion_prior=[[9, 2], [2, 9]], class_prior=[3, 5], max_iter=2, tol=0
    )
    np.testing.assert_allclose(
        pd.read_csv("out/items.csv")[["p_1", "p_0"]], expected.fit("labels.csv").proba_
    )


def test_a_cut_sets_the_label(crowd):
    run("fit labels.csv --cut 0.9 --positive 0 --no-report --out out")
    items = pd.read_csv("out/items.csv")
    assert items["p_0"].between(0.5, 0.9).any()
    assert (items["label"] == 0).equals(items["p_0"] >= 0.9)


def test_outside_scores_join_as_a_worker(crowd):
    (0.1 + 0.8 * crowd.truth).rename("network").to_csv("scores.csv")
    assert run("fit labels.csv --scores scores.csv --no-report --out out") == 0
    assert pd.read_csv("out/workers.csv", index_col="worker")["accuracy"].idxmax() == "network"


def test_a_field_never_replaces_a_result(crowd):
    pd.read_csv("labels.csv").assign(n_labels="mine", file="=A1").to_csv("fields.csv", index=False)
    run("fit fields.csv --item-fields n_labels,file --no-report --out out")
    assert pd.read_csv("out/items.csv").loc[0, ["n_labels", "field_n_labels", "file"]].tolist() == [
        5,
        "mine",
        "'=A1",
    ]


def test_a_rerun_removes_its_own_old_files_and_no_others(crowd, tmp_path):
    run("fit labels.csv --no-report --format parquet --out out")
    (tmp_path / "out/report.html").write_text("mine")
    run("fit labels.csv --method vote --no-report --out out")
    assert set(contents(tmp_path / "out")) == {
        ".ibcc-files.json",
        ".ibcc-lock",
        "subjects.csv",
        "model.ibcc",
        "items.csv",
        "workers.csv",
        "counts.csv",
        "confusion.csv",
        "report.html",
    }


def test_the_list_of_old_files_reaches_nothing_outside_its_folder(crowd, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.ibcc-files.json").write_text(
        json.dumps({"../gold.csv": "fit", str(tmp_path / "gold.csv"): "fit"})
    )
    assert run("fit labels.csv --no-report --out out") == 0
    assert (tmp_path / "gold.csv").exists()


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_failed_run_leaves_the_earlier_results(crowd, tmp_path, monkeypatch, failure, status):
    run("fit labels.csv --no-report --out out")
    before = contents(tmp_path / "out")

    def fail(*_):
        raise failure

    monkeypatch.setattr(ibcc.IBCC, "contents", fail)
    assert run("fit labels.csv --method vb --no-report --out out") == status
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit absent.csv --out out", "absent.csv"),
        ("fit labels.csv", "--out"),
        ("fit labels.csv --out gold.csv", "is a file"),
        ("fit labels.csv --gold items.csv --out .", "would replace the input"),
        ("fit labels.csv --method best --out out", "There is no method 'best'"),
        ("fit labels.csv --cut best --out out", "not a rule"),
        ("fit labels.csv --cut youden --out out", "needs gold"),
        ("fit labels.csv --positive cat --out out", "The positive class is 'cat'"),
        ("fit labels.csv --confusion-prior 4 --out out", "two numbers"),
        ("fit labels.csv --class-prior x --out out", "takes numbers"),
        ("fit labels.csv --answer-map yes --out out", "ANSWER=CLASS"),
        ("fit labels.csv --jobs 0 --out out", "--jobs"),
        ("compare labels.csv --out out", "no gold"),
        ("predict . labels.csv --out out", "holds no model"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(crowd, tmp_path, capsys, words, message):
    (tmp_path / "items.csv").write_bytes((tmp_path / "gold.csv").read_bytes())
    before = contents(tmp_path)
    assert run(words) == 2
    printed = capsys.readouterr()
    assert printed.err.count("Error:") == 1 and message in printed.err and not printed.out
    assert contents(tmp_path) == before


def test_names_cannot_steer_the_terminal(crowd, capsys):
    pd.read_csv("labels.csv").replace({"label": {0: "\x1b[2Jno", 1: "[bold]yes"}}).to_csv(
        "odd.csv", index=False
    )
    assert run("fit odd.csv --no-report --out out") == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and "[bold]yes" in printed


def test_anonymise_leaves_no_name_in_any_output(crowd, tmp_path, capsys):
    (tmp_path / "person-folder").mkdir()
    write_zooniverse_export(pd.read_csv("labels.csv"), "person-folder/export.csv")
    words = "fit person-folder/export.csv --experts person-3,person-absent"
    assert run(f"{words} --anonymise --out hidden") == 0
    assert "person-" not in "".join(capsys.readouterr())
    for name, data in contents(tmp_path / "hidden").items():
        assert b"person-" not in data, name
    saved = ibcc.load("hidden/model.ibcc").problem_.labels
    assert "person-" not in repr(vars(saved)) and saved.row_key is None
    run(f"{words} --no-report --out named")
    np.testing.assert_allclose(
        *(pd.read_csv(f"{out}/items.csv")["p_1"] for out in ("hidden", "named")), atol=1e-4
    )


def test_compare_writes_the_librarys_metrics(crowd, tmp_path):
    (0.1 + 0.8 * crowd.truth).rename("network").to_csv("scores.csv")
    words = "--methods vb,vote,cfa-rank --positive 0 --scores scores.csv --fuse --no-report"
    assert run(f"compare labels.csv --gold gold.csv {words} --out out") == 0
    expected = ibcc.compare(
        "labels.csv", "gold.csv", "vb,vote,cfa-rank", positive="0", scores="scores.csv", fuse=True
    )
    written = pd.read_csv("out/metrics.csv", index_col="method")
    assert {"vb+gold", "network", "fused-rank"} < set(written.index)
    pd.testing.assert_frame_equal(written.drop(columns="seconds"), expected.metrics.drop(columns="seconds"))
    assert set(contents(tmp_path / "out")) == {
        ".ibcc-files.json",
        ".ibcc-lock",
        "metrics.csv",
        "roc.png",
        "roc_all.png",
    }


def test_the_demo_says_simulated_and_its_last_line_repeats_its_fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run("demo") == 0
    printed, files = capsys.readouterr().out, contents(tmp_path / "ibcc-demo")
    assert {"items.csv", "workers.csv", "confusion.csv", "model.ibcc", "counts.csv", "roc.png"} < set(files)
    assert (tmp_path / "ibcc-demo/compare/metrics.csv").exists()
    assert "simulated" in printed.splitlines()[0] and b"Simulated data" in files["report.html"]
    assert run(printed.splitlines()[-1].replace("ibcc fit", "fit --no-report")) == 0
    assert (tmp_path / "results/items.csv").read_bytes() == files["items.csv"]


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        ("--help", "numba pandas numpy"),
        ("fit labels.csv --no-report --out out", "matplotlib xarray sklearn jinja2"),
    ],
)
def test_commands_load_only_what_they_need(crowd, words, unwanted):
    script = f"import sys; from ibcc.cli import main; assert main({words.split()}) == 0; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not set(done.stdout.splitlines()[-1].split()) & set(unwanted.split())
