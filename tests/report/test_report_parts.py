"""What goes into the page and the files, against plain calculations."""

import json
import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import ibcc
from ibcc import report
from ibcc.crowd.view import CrowdView
from ibcc.kinds import tables
from ibcc.kinds.choice import Choice
from ibcc.report.blocks import Matrix, Note, Run, fragment
from ibcc.report.page import question_page
from ibcc.report.plots.model import plot_matrix
from ibcc.report.plots.style import as_svg, off_screen, plain
from ibcc.report.sections import methods, workers
from ibcc.report.sections.ticks import option_confusion
from ibcc.text import percent, short_names, signed_interval


@pytest.fixture(scope="module")
def crowd():
    return ibcc.simulate(n_items=600, n_workers=20, n_classes=3, types=[0.95, 0.4, 0.35], seed=2)


@pytest.fixture(scope="module")
def comparison(crowd):
    return ibcc.compare(crowd.labels, crowd.gold(0.5), "vb,vote")


def blank_axes():
    return Figure().add_subplot()


@pytest.mark.parametrize("positive", [None, 1])
def test_the_drawn_curves_have_the_stated_areas(comparison, positive):
    stated = comparison.metrics if positive is None else comparison.by_class.xs(positive, level="class")
    roc = report.plot_roc(comparison, blank_axes(), positive=positive).lines[1:]
    np.testing.assert_allclose(
        [np.trapezoid(*line.get_data()[::-1]) for line in roc], stated["auc"], atol=3e-3
    )
    steps = [
        line.get_data()
        for line in report.plot_precision_recall(comparison, blank_axes(), positive=positive).lines
    ]
    np.testing.assert_allclose([np.diff(x) @ y[1:] for x, y in steps], stated["average_precision"], atol=3e-3)


def test_each_figure_returns_the_axes_that_it_was_given(crowd, comparison):
    model = ibcc.IBCC("gibbs", draws=40, chains=2).fit(crowd.labels)
    for plot, subject in (
        (report.plot_auc_gain, comparison),
        (report.plot_calibration, comparison),
        (report.plot_confusion, model),
        (report.plot_certainty, model),
        (report.plot_traces, model),
        (report.plot_bound, ibcc.IBCC("vb").fit(crowd.labels)),
    ):
        ax = blank_axes()
        assert plot(subject, ax=ax) is ax and ax.has_data() and "simulated" in ax.get_title("left")
    drawn = report.plot_confusion(model, 4, blank_axes()).images[0].get_array()
    np.testing.assert_allclose(drawn, model.confusion_.sel(worker=4))


@pytest.mark.parametrize("name", ["$x^2$", "$\\frac$", "a\\$b$", "\\$a$ $", "_first", "a\x00<b>"])
def test_a_label_is_drawn_as_it_is_spelt(name):
    ax = blank_axes()
    ax.plot([0], label=plain(name))
    ax.legend()
    assert f">{name}</text>".replace("\x00", "\\x00") in unescape(as_svg(ax)).replace("\u200b", "")


def test_the_review_finds_planted_faults(crowd):
    model = ibcc.IBCC("vb").fit(crowd.labels)
    sure = model.proba_.max(axis=1).nlargest(3).index
    gold = (model.labels_[sure] + [1, 0, 0]) % 3
    model.fit(crowd.labels, gold)
    found = dict(list(report.items_to_review(model).groupby("reason", observed=True)["item"]))
    assert found["disputed gold"].tolist() == [sure[0]]
    assert set(found["uncertain"]) == set(model.proba_.index[model.proba_.max(axis=1) < 0.95])
    votes = pd.crosstab(crowd.frame["item"], crowd.frame["label"]).drop(sure)
    outvoted = {item for item, row in votes.iterrows() if row[model.labels_[item]] < row.max()}
    assert outvoted and set(found["overrules the vote"]) == outvoted


def test_the_claim_against_voting_follows_the_cross_validated_interval(crowd):
    fitted = Choice.of(ibcc.IBCC("vb").fit(crowd.labels, crowd.gold(0.5)))
    sentence = fitted.voting_sentence()
    assert sentence.startswith("Cross-validated on 300 gold items, the model beats voting by more than noise")
    assert f"is {fitted.comparison.metrics.loc['vb+gold', 'auc']:.3f} against" in sentence
    for (low, high), words in {(-0.2, -0.1): "loses to", (-0.1, 0.1): "is within noise of"}.items():
        metrics = fitted.comparison.metrics.assign(auc_vs_vote_low=low, auc_vs_vote_high=high)
        assert words in Choice.of(fitted.model, replace(fitted.comparison, metrics=metrics)).voting_sentence()


@pytest.mark.parametrize(
    ("rows", "gold", "method"),
    [
        ([("a", "w", "x")], None, "auto"),
        ([("a", "w", "x"), ("b", "w", "y"), ("b", "v", "x")], {"a": "x"}, "auto"),
        ([("a", "w", "x"), ("b", "w", "y"), ("b", "v", "x")], {"a": "x", "b": "y"}, "cfa-rank"),
    ],
)
def test_the_least_data_gets_a_page(rows, gold, method, tmp_path):
    model = ibcc.make_method(method).fit(pd.DataFrame(rows, columns=["item", "worker", "label"]), gold)
    report.write_report(tmp_path / "report.html", model)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert f"= {len(rows)} used" in text and not re.search(r"\bnan\b|beats voting by", text)


def test_a_large_crowd_is_cut_to_the_budget_and_the_page_says_so(crowd, monkeypatch):
    monkeypatch.setattr(workers, "MOST_ROWS", 12)
    monkeypatch.setattr(workers, "MOST_ENTRIES", 45)
    html = question_page(
        Choice.of(ibcc.IBCC("gibbs", draws=40, chains=2).fit(crowd.labels)), Run(suffix="csv")
    ).html()
    data = json.loads(re.search('id="page-data"[^>]*>(.*?)</script>', html)[1])["workers"]
    assert [int(row[1]) for row in data["rows"]] == crowd.frame["worker"].value_counts().head(12).tolist()
    assert ["matrix" in detail for detail in data["details"]] == [True] * 5 + [False] * 7
    assert "lists 12 of 20 workers" in html and "All are in workers.csv" in html and "worst R-hat" in html


def test_a_huge_confusion_table_keeps_the_entries_that_hold_labels(crowd, monkeypatch):
    model = ibcc.IBCC("vb").fit(crowd.labels)
    monkeypatch.setattr(tables, "MOST_ENTRIES", 100)
    with pytest.warns(ibcc.Notice, match="lists only"):
        table = tables.confusion_table(CrowdView(model)).to_pandas()
    expected = model.confusion_table().query("count >= 0.1").reset_index(drop=True)
    assert len(expected) < 180
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)


def test_options_are_confused_only_where_one_is_absent():
    item, worker = np.repeat(["both", "cat", "lone"], [3, 3, 1]), [0, 1, 2, 0, 1, 2, 0]
    ticks = {"cat": [1, 1, 1, 1, 1, 0, 1], "dog": [1, 1, 1, 0, 0, 1, 0]}
    questions = [
        ibcc.Labels.from_arrays(item, worker, np.where(row, "yes", "no"), option=name)
        for name, row in ticks.items()
    ]
    rates, _ = option_confusion([Choice.of(ibcc.make_method("vote").fit(labels)) for labels in questions])
    np.testing.assert_allclose(rates, [[5 / 6, 1 / 3], [np.nan, 1]])


def test_cells_are_rounded_once():
    matrix = Matrix(pd.DataFrame([[0.0945, 0.9055], [0.00949, 0.99051]]))
    assert re.findall("<b>(.*?)</b>", fragment([matrix])) == ["9%", "91%", "0.9%", "99.1%"]


def test_a_command_is_set_as_code_and_other_backticks_stay():
    html = fragment([Note("Of '`a`' and '<b>', `ibcc audit` says more.")])
    assert "Of &#39;`a`&#39; and &#39;&lt;b&gt;&#39;, <code>ibcc audit</code> says more." in html


def test_no_cut_lies_between_scores_that_differ_only_by_rounding():
    scores = np.array([0.1, 0.3, 0.1 + 0.2, 0.9])
    stops = methods._stops(scores, np.array([False, False, True, True]), 200)
    assert stops == {"cuts": ["0", "0.2", "0.5", "0.6"], "hits": [2, 2, 1, 1], "alarms": [2, 1, 0, 0]}


def test_an_interval_shows_on_which_side_of_zero_it_ends():
    assert signed_interval(-0.008, -0.00004) == "-0.008 to -0.00004"


@given(st.lists(st.text("ab ", min_size=1, max_size=90), unique=True), st.integers(12, 40))
def test_shortened_names_stay_distinct(names, most):
    short = short_names(names, most)
    assert len(set(short)) == len(names) and all(len(name.split(" #")[0]) <= most for name in short)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_long_names_are_whole_and_apart_in_a_matrix():
    names = ["Gazelle (Grant's), adult male", "Gazelle (Thomson's), adult male", "猫" * 20]
    with off_screen():
        ax = plot_matrix(pd.DataFrame(np.eye(3), names, names))
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == names
    for texts in ax.get_xticklabels(), ax.texts:
        boxes = [text.get_window_extent() for text in texts]
        assert all(box.count_overlaps(boxes) == 1 and ax.figure.bbox.contains(*box.min) for box in boxes)


def test_no_import_cycle_runs_through_the_report():
    graph = pytest.importorskip("grimp").build_graph(
        "ibcc", exclude_type_checking_imports=True, cache_dir=None
    )
    modules = graph.find_descendants("ibcc.report")
    pairs = [(module, user) for module in modules for user in graph.find_modules_that_directly_import(module)]
    assert pairs and not [chain for pair in pairs if (chain := graph.find_shortest_chain(*pair))]


def test_only_certainty_reads_as_certain():
    assert [percent(share) for share in (0, 1e-9, 0.5, 1 - 1e-9, 1)] == [
        "0.0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100.0%",
    ]


def test_notebook_summaries_show_names_as_text(crowd):
    frame = crowd.frame.assign(label="<i>" + crowd.frame["label"].astype(str))
    html = ibcc.IBCC("vb").fit(frame)._repr_html_()
    assert "&lt;i&gt;2" in html and "<i>" not in html and "3,000 labels on 600 items" in html
    compared = ibcc.compare(frame, "<i>" + crowd.gold().astype(str), "vote", positive="<i>1")
    assert f"{compared.metrics['auc'].iloc[0]:.3f}" in compared._repr_html_()
