import os
from contextlib import contextmanager

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import ibcc
from ibcc import IBCC, InputError
from ibcc.cli import main
from ibcc.progress import reporting

SIMULATION = ibcc.simulate(n_items=1500, n_workers=40, n_classes=3, labels_per_item=5, difficulty=0.3, seed=2)
GOLD = SIMULATION.truth[:150].rename(lambda item: f"s{item}")
CLEAN = SIMULATION.frame.drop(columns="time").assign(item=lambda frame: "s" + frame["item"].astype(str))
# Repeats that land in other partitions, with other answers.
FRAME = pd.concat([CLEAN, CLEAN[:300].assign(label=0)], ignore_index=True)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        yield client


def assert_same(spread, local):
    pd.testing.assert_frame_equal(
        spread.proba_.compute().sort_index(), local.proba_, atol=1e-8, check_index_type=False
    )
    np.testing.assert_allclose(spread.confusion_, local.confusion_, atol=1e-8)
    assert spread.n_iter_ == local.n_iter_


@pytest.mark.parametrize(("method", "gold"), [("vb", None), ("vb", GOLD), ("auto", None), ("auto", GOLD)])
def test_results_equal_the_local_ones(client, method, gold, tmp_path):
    spread, local = (IBCC(method, max_iter=8).fit(frame, gold) for frame in (dd.from_pandas(FRAME, 4), FRAME))
    assert_same(spread, local)
    assert spread.problem_.labels.left_out == local.problem_.labels.left_out
    spread.items_.to_parquet(tmp_path, write_index=False)
    assert len(list(tmp_path.iterdir())) == 4
    written = pd.read_parquet(tmp_path).set_index("item")
    assert written["label"].to_dict() == local.labels_.to_dict() == spread.labels_.compute().to_dict()


def test_a_worker_killed_mid_fit_changes_nothing(client):
    killed = []

    @contextmanager
    def saboteur(description, total):
        def advance(units):
            if description == "Fitting" and not killed:
                address, pid = next(iter(client.run(os.getpid).items()))
                assert client.has_what()[address]
                os.kill(pid, 9)
                killed.append(pid)

        yield advance

    with reporting(saboteur):
        spread = IBCC("vb").fit(dd.from_pandas(FRAME, 4), GOLD)
    assert killed
    assert_same(spread, IBCC("vb").fit(FRAME, GOLD))


def test_empty_partitions_and_reordered_classes(client):
    few = FRAME[FRAME["item"].isin(["s1", "s2", "s3"])]
    classes = sorted(few["label"].unique(), reverse=True)
    assert_same(*(IBCC("vb", classes=classes).fit(frame) for frame in (dd.from_pandas(few, 8), few)))


def test_a_saved_cluster_model_predicts_and_says_what_it_cannot_do(client, tmp_path):
    IBCC("vb").fit(dd.from_pandas(FRAME, 2)).save(tmp_path / "model.ibcc")
    model = ibcc.load(tmp_path / "model.ibcc")
    pd.testing.assert_frame_equal(model.predict_proba(FRAME), IBCC("vb").fit(FRAME).proba_, atol=1e-8)
    with pytest.raises(InputError, match="does not hold its labels"):
        model.partial_fit(FRAME)


@pytest.mark.parametrize("method", ["gibbs", "dynamic", "vote"])
def test_other_methods_say_that_they_run_on_one_machine(method):
    with pytest.raises(InputError, match="runs on one machine"):
        ibcc.make_method(method).fit(dd.from_pandas(FRAME, 2))


def test_the_command_line_writes_what_a_local_fit_does(client, tmp_path, capsys):
    words = FRAME.assign(label=FRAME["label"].map({0: "owl", 1: "hawk", 2: "kite"}))
    words.loc[::50, "label"] = words["label"].str.upper() + " "
    dd.from_pandas(words, 3).to_parquet(tmp_path / "parts", write_index=False)
    words.to_parquet(tmp_path / "all.parquet")
    GOLD.map({0: "owl", 1: "hawk", 2: "kite"}).rename("truth").to_csv(
        tmp_path / "gold.csv", index_label="item"
    )
    shared = ["--gold", tmp_path / "gold.csv", "--method", "vb", "--no-report", "--out"]
    spread, local = tmp_path / "spread", tmp_path / "local"
    parts = [tmp_path / "parts" / "*.parquet", "--scheduler", client.scheduler.address]
    assert main(["fit", *parts, *shared, spread]) == 0
    assert "7,800 rows read = 7,500 used + 300 left out" in capsys.readouterr().out
    assert main(["fit", tmp_path / "all.parquet", *shared, local]) == 0
    items = pd.read_parquet(spread / "items.parquet").sort_values("item", ignore_index=True)
    pd.testing.assert_frame_equal(items, pd.read_csv(local / "items.csv"), check_dtype=False, atol=1e-8)
    for name in ("workers.csv", "confusion.csv"):
        table = pd.read_csv(spread / name)
        pd.testing.assert_frame_equal(table, pd.read_csv(local / name)[table.columns], atol=1e-3)
    assert main(["next", spread / "model.ibcc", "--out", tmp_path / "next"]) == 2
    assert "does not hold its labels" in capsys.readouterr().err
