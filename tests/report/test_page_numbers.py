"""The pages that the commands write: every number against the files, and every command run."""

import json
import re
import shlex
from collections import Counter
from functools import cache
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, TreeBuilder

import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc.cli import main
from ibcc.data.export_writer import write_zooniverse_export
from ibcc.report import blocks
from ibcc.report import page as pages

NUMBER = re.compile(r"(?<![\w.'\"-])([<>]?)([+-]?\d+(?:,\d{3})*(?:\.(\d+))?)(%?)(?![\w'\"])")
# The levels and units that the page's explanations name.
CONSTANTS = np.array([0, 0.5, 0.7, 0.95, 1, 2])
# These tell of the fitting and of the run, which no table records.
NOT_RESULTS = ("convergence", "record")
EXAMPLE = "35 may stand for 3-5"
SOURCES = [
    "exports/zooniverse_michigan.csv",
    "faults/z_all_tasks.csv",
    "faults/tree_export.csv",
    "faults/z_slider_mostly_untouched.csv",
]


class Page(HTMLParser):
    """A page as a tree of elements, and the data of its script."""

    def __init__(self, path):
        super().__init__()
        self.builder = TreeBuilder()
        self.feed(path.read_text("utf-8"))
        self.root = self.builder.close()
        self.data = json.loads(self.find("page-data").text)

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "link", "input"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)

    def find(self, name) -> Element:
        return self.root.find(f".//*[@id='{name}']")

    def table(self, title):
        return [texts(row) for row in self.root.findall(f".//*[@aria-label='{title}']//tbody/tr")]


def text(element):
    return "".join(element.itertext()).strip()


def texts(elements):
    return [text(each) for each in elements]


class Files:
    """The tables of a folder, and the numbers that follow from them by counting and adding."""

    def __init__(self, folder):
        self.tables = {path: with_status(pd.read_parquet(path)) for path in folder.rglob("*.parquet")}
        if (subjects := folder.parent / "subjects.parquet").exists():
            self.tables[subjects] = pd.read_parquet(subjects).filter(regex=f"^item$|^{folder.name}(_|$)")
        self.numbers = [numbers(table) for table in self.tables.values()]
        self.words = [
            table.select_dtypes(exclude="floating").astype(str).astype(object)
            for table in self.tables.values()
        ]
        self.about = cache(self.about)

    def __getitem__(self, name):
        return next(table for path, table in self.tables.items() if path.stem == name)

    def overall(self):
        return np.concatenate([CONSTANTS, *map(totals, self.numbers, self.words)])

    def about(self, name, other=None):
        """What can be said of the rows that hold a name, and of those among them that hold another."""
        found = [[0] if other is None else self.about(name)]
        for values, words in zip(self.numbers, self.words, strict=True):
            cells = words.to_numpy()
            for rows in filter(np.any, (cells == name).T):
                if other is None:
                    found += [totals(values[rows], words[rows]), [rows.mean()]]
                for both in filter(np.any, (cells == other).T & rows):
                    sums = values[both].sum(axis=0)
                    found += [sums, sums / np.maximum(values[rows].sum(axis=0), 1e-300)]
        return np.concatenate(found)


def with_status(table):
    """A table of items, with what its probabilities say of each."""
    if "label" not in table or (chances := table.filter(regex="^p_")).empty:
        return table
    return table.assign(
        status=np.where(
            table.get("is_gold", 0), "gold", np.where(chances.max(axis=1) < 0.95, "open", "settled")
        )
    )


def numbers(table):
    return table.select_dtypes(["number", "bool"]).to_numpy(float, na_value=0)


def totals(values, words):
    """The cells of a few rows; and of any number, the counts and sums."""
    found = [[len(values)], values.sum(axis=0), values.ravel() if len(values) <= 60 else []]
    for cells in words.to_numpy().T:
        counts = Counter(cells)
        sizes = np.array(list(counts.values()) if len(counts) <= 60 else [])
        judged = counts["settled"] + counts["open"]
        found += [
            [len(+counts), judged, counts["settled"] / max(judged, 1)],
            sizes,
            sizes / len(cells),
            len(cells) - sizes,
        ]
    return np.concatenate(found)


def unfounded(words, values):
    """The numbers in a text that are none of these values, rounded once."""

    def is_founded(bound, digits, decimals, percent):
        shown, scaled = float(digits.replace(",", "")), values * (100 if percent else 1)
        if bound:
            return (scaled < shown if bound == "<" else scaled > shown).any()
        return (np.abs(scaled - shown) <= 0.5 * 10.0 ** -len(decimals) + 1e-9).any()

    return ["".join(each[:2]) + each[3] for each in NUMBER.findall(words) if not is_founded(*each)]


def faults_of(path):
    """Each sentence or row of a page with a number that the files do not bear out."""
    page, files, faults = Page(path), Files(path.parent), []
    overall = files.overall()

    def check(words, values):
        if EXAMPLE not in words and (wrong := unfounded(words, values)):
            faults.append((wrong, words))

    def check_row(cells, is_number):
        names = [cell for cell, number in zip(cells, is_number, strict=True) if cell and not number]
        check(" | ".join(np.array(cells)[is_number]), files.about(*names[:2] or [cells[0].replace(",", "")]))

    for section in page.root.iter("section"):
        if section.get("id") in NOT_RESULTS:
            continue
        for part in [
            *section.iterfind(".//*[@class='findings']/li"),
            *section.iterfind(".//*[@class='tiles']//dd"),
        ]:
            check(text(part).partition(" read = ")[2].partition(" used")[0] or text(part), overall)
        for case in section.iterfind(".//*[@class='case']/summary"):
            check(text(case).removeprefix(text(case[0])), files.about(text(case[0])))
        for row in section.iterfind(".//*[@role='group']/table/tbody/tr"):
            if (link := row[0].find("a")) is not None:
                key, subjects = text(link).removeprefix("Task ").split(":")[0], files["subjects"]
                status = subjects[f"{key}_status"]
                sizes = subjects.groupby([status, (status == "open") & (subjects[f"{key}_n"] == 0)]).size()
                assert sorted(cell for cell in texts(row[2:]) if cell != "0") == sorted(
                    map("{:,}".format, sizes[sizes > 0])
                )
            elif row[0].tag == "td":
                check_row(texts(row), np.array([cell.get("class") == "number" for cell in row]))
    workers = page.data.get("workers", {"rows": [], "details": []})
    for row, detail in list(zip(workers["rows"], workers["details"], strict=True))[:15]:
        check_row(row, np.array([ranks is not None for ranks in workers["ranks"]]))
        check(re.split("In community|Flagged", detail["note"])[0], np.r_[files.about(row[0]), 0.95])
    return faults


def run(words):
    assert main(shlex.split(words) if isinstance(words, str) else words) == 0


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The folder of results. Figures take most of a page's time, and other tests draw them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(blocks.Picture, "of", lambda *arguments, **options: None)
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


def test_the_check_finds_a_wrong_number(crowd, folder):
    run("fit labels.csv --format parquet --out out")
    page = folder / "report.html"
    right = f"{pd.read_parquet(folder / 'workers.parquet')['information'].max():.3f}"
    text, found = page.read_text("utf-8"), []
    # One of the two may happen to be another number of the same files.
    for wrong in (f"{float(right) + slip:.3f}" for slip in (0.001, -0.001)):
        page.write_text(text.replace(right, wrong), "utf-8")
        found.append(any(wrong in numbers for numbers, _ in faults_of(page)))
    assert any(found)


@pytest.mark.parametrize("options", ["--gold gold.csv", "--method dynamic", "--method vote"])
def test_a_choice(crowd, folder, options):
    run(f"fit labels.csv {options} --format parquet --out out")
    run("communities out --format parquet --out out")
    assert not faults_of(folder / "report.html")
    page, entries = Page(folder / "report.html"), Files(folder)["confusion"]
    pooled = entries.groupby(["true_class", "answer"])["count"].sum()
    shares = pooled / pooled.groupby("true_class").transform("sum")
    mistakes = pooled[[true != said for true, said in pooled.index]].sort_index()
    assert sorted(page.table("Most confused")) == [
        [*cell, f"{n:.0f}", f"{shares[cell]:.1%}"] for cell, n in mistakes.items()
    ]
    assert texts(page.find("crowd-matrix").iter("b")) == [f"{share:.0%}" for share in shares]
    for row, detail in zip(*map(page.data["workers"].get, ["rows", "details"]), strict=True):
        own = entries[entries["worker"] == row[0]]
        for cell, values in zip(
            detail["matrix"], own[["probability", "low", "high", "count"]].to_numpy(), strict=True
        ):
            assert not unfounded(" ".join(cell[1:]).replace("–", "% "), values)


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind(data_dir, folder, source):
    run(["fit", str(data_dir / source), "--format", "parquet", "--out", "out"])
    paths = sorted(folder.rglob("report.html"))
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
    run(f"fit labels.csv {option} --format parquet --out out")
    assert not faults_of(folder / "report.html")


def test_one_class_gets_no_empty_sections(crowd, folder):
    crowd.assign(label="a").to_csv("labels.csv", index=False)
    run("fit labels.csv --method vote --out out")
    sections = [each.get("id") for each in Page(folder / "report.html").root.iter("section")]
    assert sections == ["findings", "classes", "workers", "record"]
