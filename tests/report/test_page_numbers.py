"""The pages that the commands write: every number against the files, and every command run."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup

import ibcc
from ibcc.cli import main
from ibcc.data.export_writer import write_zooniverse_export
from ibcc.report import blocks
from ibcc.report import page as pages
from tests.report.page_sources import Check, Files, Page, faults_of, text, texts

SOURCES = [
    "exports/zooniverse_michigan.csv",
    "faults/z_all_tasks.csv",
    "faults/tree_export.csv",
    "faults/z_slider_mostly_untouched.csv",
]


def run(words):
    assert main(shlex.split(words) if isinstance(words, str) else words) == 0


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The folder of results. Figures take most of a page's time, and other tests draw them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        blocks.Picture, "of", lambda caption, *_, **__: blocks.Picture(Markup(), caption, 100)
    )
    monkeypatch.setattr(pages, "_save_figures", lambda *arguments: None)
    return tmp_path / "out"


@pytest.fixture
def crowd(folder):
    simulation = ibcc.simulate(n_items=300, n_workers=14, n_classes=3, types=[0.9, 0.5], seed=3)
    frame = simulation.frame.assign(
        item="item " + simulation.frame["item"].astype(str),
        worker="person " + simulation.frame["worker"].astype(str),
        label=simulation.frame["label"].map(dict(enumerate("abc"))),
    )
    frame.to_csv("labels.csv", index=False)
    simulation.gold(0.3).map(dict(enumerate("abc"))).rename("item {}".format).rename("truth").to_csv(
        "gold.csv"
    )
    return frame


def fit(source, options=""):
    """Fit, and put the files of `ibcc communities` beside each page that shows some."""
    run(["fit", str(source), *options.split(), "--format", "parquet", "--out", "out"])
    paths = sorted(Path("out").resolve().rglob("report.html"))
    for path in paths:
        if re.search("Community 1|form one community", path.read_text("utf-8")):
            run(
                [
                    "communities",
                    str(path.parent),
                    "--format",
                    "parquet",
                    "--out",
                    str(path.parent / "communities"),
                ]
            )
    return paths


def test_the_check_finds_a_slip_in_the_last_digit_of_any_sort_of_number(crowd):
    (path,) = fit("labels.csv", "--gold gold.csv --gold-sample random")
    page, files = Page(path), Files(path.parent)
    places = {
        "findings": ".//dd",
        "counts": ".//td[@class='number']",
        "methods": ".//td[@class='number']",
        "crowd": ".//td/b",
        "agreement": ".//td[@class='number']",
        "review": ".//td[@class='number']",
    }
    elements = [page.find(section).find(place) for section, place in places.items()]
    for element in [*elements, page.find("findings").findall(".//li")[3]]:
        right = element.text
        for digit in re.finditer(r"\d(?![\d,.]*\d|% (interval|or more))", right):
            element.text = f"{right[: digit.start()]}{(int(digit[0]) + 1) % 10}{right[digit.end() :]}"
            assert Check(page, files).faults, element.text
        element.text = right
    assert not Check(page, files).faults


@pytest.mark.parametrize("options", ["--gold gold.csv", "--method dynamic --seed 3", "--method vote"])
def test_a_choice(crowd, options):
    (path,) = fit("labels.csv", options)
    assert not faults_of(path)


def test_a_comparison(crowd, folder):
    fit("labels.csv", "--gold gold.csv")
    run("compare labels.csv --gold gold.csv --methods auto,vote --format parquet --out out")
    assert not faults_of(folder / "compare_report.html")


def test_a_comparison_of_whole_subjects(folder):
    galaxies = ibcc.simulate_tree(100)
    galaxies.frame.to_csv("labels.csv", index=False)
    galaxies.truth.to_csv("gold.csv")
    run("compare labels.csv --gold gold.csv --format parquet --out out")
    assert not faults_of(folder / "report.html")


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind(data_dir, folder, source):
    paths = fit(data_dir / source)
    assert paths and [(path.parent.name, *fault) for path in paths for fault in faults_of(path)] == []
    titles = [text(Page(path).root.find("head/title")) for path in paths]
    assert len(set(titles)) == len(paths)
    for path in paths:
        page = Page(path)
        links = {
            (path.parent / each.get("href")).resolve()
            for each in page.root.iter("a")
            if each.get("href")[0] == "."
        }
        assert links == (set(paths) - {path} if path.parent == folder else {folder / "report.html"})
        assert all(text(part) != text(part.find("h2")) for part in page.root.iter("section"))


def commands_of(page):
    return [shlex.split(line)[1:] for line in texts(page.root.iterfind(".//ul[@class='steps']/li/code"))]


@pytest.mark.parametrize(
    "first",
    [
        "fit labels.csv",
        "fit labels.csv --method vote",
        "compare labels.csv --gold gold.csv --methods vb,vote",
    ],
)
def test_the_findings_end_with_commands_that_run(crowd, folder, first):
    run(f"{first} --out out")
    page = Page(folder / "report.html")
    assert page.find("findings")[-1].get("class") == "steps" and commands_of(page)
    for words in commands_of(page):
        run([word.replace("NEW_LABELS", "labels") for word in words])


@pytest.mark.parametrize(("name", "method"), [("rte", "auto"), ("product", "vb")])
def test_the_command_for_95_percent_recall_gives_the_counts_shown(data_dir, folder, name, method):
    labels, gold = (str(data_dir / "benchmarks" / name / file) for file in ("label.csv", "truth.csv"))
    run(["compare", labels, "--gold", gold, "--methods", f"{method},vote", "--positive", "1", "--out", "out"])
    data = Page(folder / "report.html").data["thresholds"]
    stops = data["methods"][0]["classes"][1]
    at = np.flatnonzero(np.array(stops["hits"]) >= 0.95 * stops["hits"][0])[-1]
    run(
        f"{data['methods'][0]['command'].removeprefix('ibcc')} {data['positives'][1]} --cut {stops['cuts'][at]}"
    )
    truth = pd.read_csv(gold, index_col="item")["truth"]
    called = pd.read_csv("results-with-cut/items.csv", index_col="item")["label"][truth.index] == 1
    assert [called[truth == 1].sum(), called[truth == 0].sum()] == [stops["hits"][at], stops["alarms"][at]]
    assert 0.95 <= called[truth == 1].mean() < 0.96


def test_a_comparison_of_saved_results_gives_a_command_for_its_threshold(crowd, folder):
    run("fit labels.csv --gold gold.csv --repeats last --no-report --out saved")
    run("compare saved --methods vb,vote --out out")
    data = Page(folder / "report.html").data["thresholds"]
    (command,) = (method["command"] for method in data["methods"] if method["command"])
    run(f"{command.removeprefix('ibcc')} {data['positives'][1]} --cut 0.3 --no-report")
    cut = ibcc.Project.load("results-with-cut")
    assert (cut.settings.method, float(cut.settings.cut)) == ("vb", 0.3)


@pytest.mark.parametrize(
    ("command", "prefix"),
    [("fit labels.csv --method vb", ""), ("compare labels.csv --methods vb,vote", "compare_")],
)
def test_what_the_page_cuts_short_is_in_a_file(folder, command, prefix):
    crowd = ibcc.simulate(n_items=80, n_workers=60, labels_per_item=50, seed=1)
    crowd.frame.to_csv("labels.csv", index=False)
    crowd.truth.where(np.arange(80) >= 12, 1 - crowd.truth).rename("truth").to_csv("gold.csv")
    run(f"{command} --gold gold.csv --out out")
    words = text(Page(folder / "report.html").find("review"))
    assert (
        "disputes (10 of 12)" in words
        and f"{prefix}review.csv" in words
        and f"{prefix}review_labels.csv" in words
    )
    assert pd.read_csv(folder / f"{prefix}review.csv")["reason"].tolist() == ["disputed gold"] * 12
    assert pd.read_csv(folder / f"{prefix}review_labels.csv")["item"].value_counts().tolist() == [50] * 10


@pytest.mark.parametrize("kind", ["survey", "text"])
def test_every_kind_files_the_labels_that_it_cuts_short(folder, kind):
    said = pd.DataFrame({"item": 1, "worker": [f"person {at}" for at in range(44)]})
    if kind == "survey":
        write_zooniverse_export(said.assign(sightings=['{"FOX":{}}', '{"OWL":{}}'] * 22), "labels.csv")
    else:
        said.assign(label=["fox", "owl"] * 22).to_csv("labels.csv", index=False)
    run(f"fit labels.csv {'--free-text' if kind == 'text' else '--method vote'} --out out")
    assert "40 of the labels. All are in review_labels.csv" in text(
        Page(folder / "report.html").find("review")
    )
    assert len(pd.read_csv(folder / "review_labels.csv")) == 44


def test_a_survey_flags_a_volunteer_who_always_says_nothing_here(folder):
    survey = ibcc.simulate_survey(500, 30, 6, seed=4)
    write_zooniverse_export(survey.frame, "survey.csv", metadata=False)
    run("fit survey.csv --format parquet --out out")
    lazy = survey.frame["worker"].value_counts()[survey.workers.index[survey.workers == "lazy"]].idxmax()
    row = next(row for row in Page(folder / "report.html").data["workers"]["rows"] if row[0] == str(lazy))
    assert row[-1] == "one answer" and not faults_of(folder / "report.html")


@pytest.mark.parametrize("option", ["--free-text", ""], ids=["text", "ticks"])
def test_text_and_ticks(crowd, folder, option):
    rng = np.random.default_rng(0)
    chosen = [[label, *rng.choice(["d", "e"], rng.integers(2))] for label in crowd["label"]]
    crowd.assign(label=list(map(" ".join if option else json.dumps, chosen))).to_csv(
        "labels.csv", index=False
    )
    assert not faults_of(*fit("labels.csv", option))


def test_one_class_gets_no_empty_sections(crowd, folder):
    crowd.assign(label="a").to_csv("labels.csv", index=False)
    run("fit labels.csv --method vote --out out")
    sections = [each.get("id") for each in Page(folder / "report.html").root.iter("section")]
    assert sections == ["findings", "classes", "workers", "record"]
