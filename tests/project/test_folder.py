"""The folder of results loses nothing, and an anonymous one names no one."""

import json
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ibcc
from ibcc import InputError, Project
from ibcc.project.anonymise import anonymise, recognise
from ibcc.project.folder import RECORD, safe_names


@pytest.mark.parametrize("name", ["items.csv", "confusion.csv", "model.ibcc"])
def test_a_file_of_my_own_is_never_replaced(export, run, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert name in run("fit all.csv --task T0 --no-report --out out", 2)
    assert Path("out", name).read_text() == "mine" and not Path("out/subjects.csv").exists()


def test_of_two_updates_at_once_no_batch_is_lost_in_silence(export):
    rows = export()
    Project(task="T0", report=False).fit(rows[:80]).save("out")
    both_ready, refused = threading.Barrier(2), []

    def save(project):
        both_ready.wait()
        try:
            project.save("out")
        except InputError as error:
            refused.append(str(error))

    projects = [Project.load("out", report=False).update(batch) for batch in (rows[80:120], rows[120:])]
    threads = [threading.Thread(target=save, args=[project]) for project in projects]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(refused) == 1 and "Another run changed" in refused[0]
    assert len(Project.load("out").subjects_) == 30


def test_the_index_follows_the_update_of_one_task(export, run):
    run("fit early.csv --task T0,T1 --out out")
    run("update out/T0 all.csv")
    index = Path("out/report.html").read_text("utf-8")
    assert "From 160 labels" in index and "From 120 labels" in index
    assert pd.read_csv("out/subjects.csv")[["T0_n", "T1_n"]].sum().tolist() == [160, 120]
    assert "is a task of the project" in run("fit all.csv --task T1 --no-report --out out/T0", 2)
    assert "holds other models too" in run("update out/T0 all.csv --out out", 2)


def test_a_tasks_folder_can_be_copied_away_and_updated(export, run):
    run("fit early.csv --task T0,T1 --no-report --out out")
    shutil.copytree("out/T0", "alone")
    run("update alone all.csv --task T0 --no-report")
    assert len(pd.read_csv("alone/items.csv")) == 40


def test_a_list_of_files_from_a_newer_release_is_refused(export, run):
    Path("out").mkdir()
    Path("out", RECORD).write_text(json.dumps({"format": 99, "files": {}}))
    assert "newer ibcc" in run("fit all.csv --out out", 2)


def test_an_anonymous_fit_leaves_no_name_from_earlier_commands(export, run, contents):
    reading = "all.csv --task T0 --worker user_name"
    run(f"fit {reading} --no-report --out out")
    run("next out --error-rate 0.0001 --out out")
    run("communities out --out out")
    assert all(b"person-" in contents("out")[name] for name in ("assignments.csv", "communities.csv"))
    assert "may name workers are removed" in run(f"fit {reading} --anonymise --no-report --out out")
    assert not [name for name, data in contents("out").items() if b"person-" in data]
    assert "holds anonymous results" in run(f"communities {reading} --out out", 2)
    run("next out --out out")
    run("update out all.csv --no-report")
    assert Path("out/retire.csv").exists()


def test_an_anonymous_page_shows_no_expert_and_no_path(export, run, contents, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("person-x").mkdir()
    Path("person-x/gold.csv").write_text("item,truth\n0,No\n1,Yes\n")
    out = "person-new/results"
    run(f"fit early.csv --task T0 --experts person-3 --anonymise --gold=~/person-x/gold.csv --out {out}")
    assert not [name for name, data in contents(out).items() if b"person-" in data]
    assert "does not keep the names in --experts" in run(f"update {out} all.csv", 2)
    run(f"update {out} all.csv --experts person-3,person-absent")
    assert not [name for name, data in contents(out).items() if b"person-" in data]
    assert len(pd.read_csv(f"{out}/workers.csv")) == 7


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no full disk to write to")
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_full_disk_gets_one_message(export, run, contents, monkeypatch, suffix):
    run(f"fit all.csv --task T0 --format {suffix} --no-report --out out")
    before, opened = contents("out"), Path.open

    def full(path, *mode, **more):
        return opened(Path("/dev/full") if path.stem == "items" else path, *mode, **more)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", full)
        printed = run("update out all.csv --method vb --no-report", 2)
    assert printed.count("Error:") == 1 and "No space left" in printed
    assert contents("out") == before


@pytest.fixture(scope="module")
def frame():
    return ibcc.simulate(n_items=200, n_workers=20, n_classes=3, seed=2).frame


@given(st.permutations(range(20)), st.booleans())
def test_pseudonyms_owe_nothing_to_names_or_row_order(frame, renaming, timed):
    frame = frame if timed else frame.drop(columns="time")
    renamed = frame.assign(worker=np.array(renaming)[frame["worker"]])[::-1]
    first, second = (
        anonymise(ibcc.Labels.from_frame(each)).to_frame()["worker"].tolist() for each in (frame, renamed)
    )
    assert first == second[::-1] and len(set(first)) == 20


@given(st.integers(400, 999), st.booleans())
def test_workers_are_recognised_only_in_labels_that_repeat_the_old(frame, n_old, timed):
    frame = frame if timed else frame.drop(columns="time")
    old = ibcc.Labels.from_frame(frame[:n_old])
    hidden = anonymise(old)
    known = recognise([(hidden, ibcc.Labels.from_frame(frame))])
    assert known[old.workers[old.worker]].tolist() == hidden.workers[hidden.worker].tolist()
    assert recognise([(hidden, ibcc.Labels.from_frame(frame[1:]))]) is None


@given(
    st.lists(
        st.text(max_size=300)
        | st.sampled_from(["..", "A", "a", "a-2", "NUL", "c:\\x", "猫" * 200, "𠀀" * 99])
    )
)
def test_file_names_are_safe_and_distinct(texts):
    names = safe_names(texts)
    assert len({name.casefold() for name in names}) == len(texts)
    assert all(
        re.fullmatch(r"\w[\w-]*", name) and len(name.encode()) < 240 and name != "NUL" for name in names
    )


def test_anonymous_results_name_no_file(export, run, contents):
    for name in ("annabel", "benedict", "clementine"):
        pd.DataFrame({"item": range(20), "label": ["a", "b"] * 10}).to_csv(f"{name}.csv", index=False)
    Path("dorothea.csv").write_text("item,truth\n0,a\n1,b\n")
    run(
        "fit annabel.csv benedict.csv clementine.csv --worker file --gold dorothea.csv --no-report --out named"
    )
    run("update named --anonymise --no-report --out copy")
    run("fit annabel.csv benedict.csv clementine.csv --worker file --gold=dorothea.csv --anonymise --out out")
    for data in (*contents("out").values(), *contents("copy").values()):
        assert not re.search(b"annabel|benedict|clementine|dorothea", data)


def test_named_results_in_a_subfolder_stop_an_anonymous_fit(export, run):
    run("fit early.csv --task T0 --no-report --out out/first")
    assert "may name workers" in run("fit early.csv --task T0 --anonymise --no-report --out out", 2)
    assert Path("out/first/model.ibcc").exists() and not Path("out/model.ibcc").exists()


@pytest.mark.parametrize("first", ["fit", "compare"])
def test_a_fit_and_a_comparison_share_a_folder_and_both_keep_their_pages(export, run, monkeypatch, first):
    monkeypatch.setattr("ibcc.report.blocks.Picture.of", lambda *arguments, **options: None)
    monkeypatch.setattr("ibcc.report.page._save_figures", lambda *arguments: None)
    words = {"fit": "fit --method vote", "compare": "compare --methods vote"}
    for command in sorted(words, key=first.__ne__):
        run(f"{words[command]} --task T0 --gold-field #truth --out out all.csv")
    assert "ibcc fit --method vote" in Path("out/report.html").read_text()
    assert "ibcc compare --methods vote" in Path("out/compare_report.html").read_text()
    run(f"{words['compare']} --task T0 --gold-field #truth --no-report --out out all.csv")
    assert [path.name for path in Path("out").glob("*.html")] == ["report.html"]


@pytest.mark.parametrize("label", [["cat"], "Old Mill"], ids=["ticks", "text"])
def test_a_prediction_names_no_worker(tmp_path, contents, label):
    rows = [(item, f"person-{worker}", label) for item in range(6) for worker in range(3)]
    frame = pd.DataFrame(rows, columns=["item", "worker", "label"])
    project = Project(free_text=isinstance(label, str)).fit(frame)
    assert "subjects.csv" in project.predict(frame, anonymise=True).save(tmp_path)
    assert not any(b"person-" in data for data in contents(tmp_path).values())
    with pytest.raises(InputError, match="cut is a setting of the fit"):
        project.predict(frame, cut=0.9)


def test_opening_results_neither_fakes_anonymity_nor_loses_tasks(export, contents):
    Project(report=False).fit("early.csv").save("out")
    before = contents("out")
    with pytest.raises(InputError, match="used as it is"):
        Project.load("out", anonymise=True)
    with pytest.raises(InputError, match="would replace the input"):
        Project.open("out", task=["T0", "T1"], report=False).save("out")
    assert contents("out") == before
