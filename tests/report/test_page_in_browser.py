"""The page, opened as a file in headless Chromium and Firefox, with names full of markup."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ibcc
from ibcc.crowd import worker_table
from ibcc.report import write_report

MARKUP = "</script><img src=http://localhost/x onerror=alert(1)><!-- $x$ {{7}} 猫"
CLASSES = {"bogus": "<b>no</b>", "supernova": "</text></svg><script>alert(2)</script>$\\x$"}
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
FIREFOX_SETTINGS = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    # These let a page of the test's own drive the report in a frame, and print what it sees.
    "security.fileuri.strict_origin_policy": False,
    "browser.dom.window.dump.enabled": True,
}
FIREFOX_DRIVER = """<iframe src="report.html" width="1000" height="600"></iframe><script>onload = () => {
  const find = (id) => frames[0].document.getElementById(id);
  find("worker-search").value = "volunteer_07";
  find("worker-search").dispatchEvent(new Event("input"));
  find("worker-search").dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  dump(`SEEN ${JSON.stringify(["worker-name", "threshold-tp"].map((id) => find(id).textContent))}\\n`);
}</script>"""
NAMES = [
    "Gazelle (Grant's), adult male",
    "Gazelle (Thomson's), adult male",
    "غزال عربي",
    "گربه\u200cسان",
    "猫" * 20,
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    search = ibcc.supernova_search(n_items=900, n_workers=24, drift=0.5)
    frame = search.frame.assign(worker=MARKUP + search.frame["worker"], item=MARKUP + search.frame["item"])
    gold = search.gold(0.3).map(CLASSES).rename(lambda item: MARKUP + item)
    meaning = {answer: CLASSES[name] for answer, name in search.answer_map.items()}
    model = ibcc.IBCC("dynamic", answer_map=meaning).fit(frame, gold)
    comparison = ibcc.compare(frame, gold, "vb,vote", answer_map=meaning)
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_report(path, model, comparison)
    return path, model, comparison


@pytest.fixture
def visit(browser):
    """Open a page. The test fails on any console message, error, dialog or request but the page's own."""
    tab, faults = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        tab.on(event, lambda fault: faults.append(fault))
    tab.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def go(path):
        tab.goto(path.as_uri())
        return tab

    yield go
    tab.close()
    assert not faults


@pytest.fixture
def page(visit, results):
    return visit(results[0])


def names(page):
    return page.eval_on_selector_all(
        "#worker-table tbody button", "all => all.map(button => button.textContent)"
    )


def test_markup_stays_text(page):
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    assert page.inner_text("#worker-name").startswith(MARKUP)
    assert page.locator("summary b").first.inner_text().startswith(MARKUP)
    assert "<b>no</b>" in page.locator("#crowd .matrix th").all_text_contents()


def test_search_sort_and_turn_pages(page, results):
    table = worker_table(results[1])
    page.click("#worker-table th >> text=Information")
    assert names(page) == list(table["information"].nlargest(10).index)
    page.click("#worker-table th >> text=Worker")
    page.click("#worker-next")
    assert names(page) == list(table.index[10:20])
    page.fill("#worker-search", "VOLUNTEER_07")
    assert names(page) == [MARKUP + "volunteer_07"]
    page.fill("#worker-search", "(.*")
    assert page.inner_text("#worker-count") == "No worker matches"


def test_choosing_a_worker_by_keyboard_shows_their_matrix_and_trajectory(page, results):
    worker = worker_table(results[1])["trend"].dropna().index[-1]
    page.fill("#worker-search", worker)
    page.focus("#worker-table th:last-child button")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("#worker-name") == worker
    for table, expected in (
        ("#worker-matrix", results[1].confusion_.sel(worker=worker)),
        ("#crowd-matrix", results[1].pooled_confusion_),
    ):
        shown = [float(text.rstrip("%")) / 100 for text in page.locator(f"{table} b").all_inner_texts()]
        np.testing.assert_allclose(shown, np.ravel(expected), atol=0.006)
    assert page.locator("#worker-trajectory polyline").count() == 3


def counts(page):
    return [int(page.inner_text(f"#threshold-{name}")) for name in ("tp", "fp", "fn", "tn")]


def counted(comparison, page):
    """What the threshold should say, by the menus and the cut that the page shows."""
    method, name = (page.input_value(f"#threshold-{menu}") for menu in ("method", "class"))
    code = comparison.classes.get_loc(name)
    called = comparison.scores[method][:, code] >= float(page.inner_text("#threshold-value"))
    return [
        np.sum(a & b) for a in (called, ~called) for b in (comparison.truth == code, comparison.truth != code)
    ]


def test_the_threshold_counts_the_gold(page, results):
    for method, key in ("vb+gold", "PageUp"), ("vote", "ArrowLeft"), ("vote", "End"), ("vb", "Home"):
        page.select_option("#threshold-method", label=method)
        page.press("#threshold", key)
        tp, _, fn, _ = counts(page)
        assert counts(page) == counted(results[2], page)
        assert page.inner_text("#threshold-sensitivity") == f"{tp / (tp + fn):.1%}"
    page.fill("#threshold-aim", "95")
    tp, _, fn, _ = counts(page)
    assert counts(page) == counted(results[2], page) and tp == np.ceil(0.95 * (tp + fn))


def test_menus_and_numbers_agree_after_back_and_forward(page, results, tmp_path):
    page.select_option("#threshold-method", label="vote")
    page.select_option("#threshold-class", index=1 - results[2].positive_code)
    (tmp_path / "other.html").write_text("<p>Another page")
    page.goto((tmp_path / "other.html").as_uri())
    for move in page.go_back, page.go_forward, page.go_back:
        move()
    assert counts(page) == counted(results[2], page)


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """Five classes with long and foreign names, and volunteers who have both ids and names."""
    crowd, meaning = ibcc.simulate(n_items=300, n_workers=30, n_classes=5, seed=1), dict(enumerate(NAMES))
    labels = ibcc.Labels.from_frame(crowd.frame.assign(label=crowd.frame["label"].map(meaning)))
    # The least busy worker's name is the start of ten others'.
    names = pd.Series(
        [f"volunteer{n}" for n in range(1, 31)], crowd.frame["worker"].value_counts().index[::-1]
    )
    labels = replace(labels, worker_names=names)
    comparison = ibcc.compare(labels, crowd.gold(0.5).map(meaning), "vb,vote,cfa-score,cfa-rank")
    path = tmp_path_factory.mktemp("named") / "report.html"
    write_report(path, ibcc.IBCC("vb").fit(labels), comparison)
    return path, names, comparison


def test_any_class_has_curves_for_any_method(visit, named):
    page, comparison = visit(named[0]), named[2]
    for method, name in ("cfa-rank", NAMES[1]), ("vb+gold", NAMES[2]), ("vote", NAMES[4]):
        page.select_option("#threshold-method", label=method)
        page.select_option("#threshold-class", label=name)
        drawn = page.get_attribute("#threshold-roc polyline", "points").split()
        x, y = np.array([point.split(",") for point in drawn[::-1]], float).T
        area = np.trapezoid((y - y[0]) / (y[-1] - y[0]), (x - x[0]) / (x[-1] - x[0]))
        assert area == pytest.approx(comparison.by_class.loc[(method, name), "auc"])
        assert f"AUC is {area:.3f}" in page.inner_text("#threshold-note")


def test_the_main_roc_figure_has_three_lines(visit, named):
    page, auc = visit(named[0]), named[2].metrics["auc"]
    legend = page.locator("#methods figure").first.locator("text").all_text_contents()
    assert [text.split()[0] for text in legend if "–" in text] == [
        "vb",
        "vote",
        auc.filter(like="cfa").idxmax(),
    ]
    assert page.is_hidden("#methods .more figure")


def test_a_volunteer_is_found_by_name_or_id(visit, named):
    page, worker = visit(named[0]), str(named[1].index[0])
    for text in "Volunteer1", worker:
        page.fill("#worker-search", text)
        assert names(page)[0] == worker
        page.press("#worker-search", "Enter")
        assert page.inner_text("#worker-name") == f"Worker {worker} · volunteer1"


def test_names_are_whole_and_in_order(visit, named):
    page = visit(named[0])
    assert set(page.locator("#crowd-matrix tbody th").all_inner_texts()) == set(NAMES)
    assert "\\u200c" not in page.inner_text("main") and "…" not in page.inner_text("#findings")
    # On one line, each digit lies to the right of the one before, whatever the names between them.
    lefts = page.locator(".findings li", has_text="the model (vb) labels").evaluate(
        """line => {
          line.style.whiteSpace = "nowrap";
          const texts = [...line.childNodes].filter(node => node.data);
          return texts.flatMap(node => [...node.data.matchAll(/\\d/g)].map(({ index }) => {
            const range = new Range();
            range.setStart(node, index);
            range.setEnd(node, index + 1);
            return range.getBoundingClientRect().left;
          }));
        }"""
    )
    assert len(lefts) > 10 and lefts == sorted(lefts)


def test_a_phone_keeps_row_names_in_view_and_legends_legible(visit, named):
    page = visit(named[0])
    page.set_viewport_size({"width": 360, "height": 700})
    page.click(".case summary")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for table in "#methods table", "#worker-table", "#worker-matrix table":
        moved = page.locator(table).first.evaluate(
            "table => (table.parentNode.scrollLeft = 999, table.parentNode.scrollLeft)"
        )
        assert moved > 0 and page.locator(f"{table} tbody tr > *").first.bounding_box()["x"] >= 0
    assert page.locator("#methods svg text", has_text="vote").first.bounding_box()["height"] >= 10


def test_matrices_with_long_names_fit_the_paper(visit, named):
    page = visit(named[0])
    page.set_viewport_size({"width": 690, "height": 900})
    page.emulate_media(media="print")
    own, crowd = (page.locator(f"#{name}-matrix table").bounding_box() for name in ("worker", "crowd"))
    assert own["y"] + own["height"] <= crowd["y"] and own["x"] + own["width"] <= 690


def test_the_dark_theme_reaches_the_figures(page):
    def lightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{style}")
        return np.mean([int(value) for value in re.findall(r"\d+", colour)[:3]])

    for scheme, sign in ("light", 1), ("dark", -1):
        page.emulate_media(color_scheme=scheme)
        assert sign * (lightness("section", "backgroundColor") - lightness("section", "color")) > 150
        assert sign * (lightness("figure path", "fill") - lightness("figure text", "fill")) > 150


def test_items_to_review_print_open(page):
    page.evaluate(
        "addEventListener('beforeprint', () => window.shut = document.querySelectorAll('details:not([open])').length)"
    )
    page.pdf(page_ranges="1")
    assert page.evaluate("window.shut") == 0 and page.is_hidden(".case table")


def test_the_page_works_in_firefox(results, tmp_path):
    program = (
        shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("there is no Firefox on PATH")
    )
    path, _, comparison = results
    settings = (
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in FIREFOX_SETTINGS.items()
    )
    (tmp_path / "user.js").write_text("".join(settings))
    (driver := path.with_name("driver.html")).write_text(FIREFOX_DRIVER)
    words = [
        "--headless",
        "--offline",
        "--no-remote",
        "--profile",
        tmp_path,
        "--screenshot",
        tmp_path / "seen.png",
    ]
    run = subprocess.run(
        [program, *words, driver.as_uri()], capture_output=True, encoding="utf-8", timeout=120, check=True
    )
    code = comparison.positive_code
    hits = np.sum(comparison.scores["vb"][comparison.truth == code, code] >= 0.5)
    assert json.loads(re.search("SEEN (.*)", run.stdout)[1]) == [MARKUP + "volunteer_07", str(hits)]


def test_many_classes_get_a_list_in_place_of_the_matrix(visit, tmp_path):
    model = ibcc.make_method("vote").fit(ibcc.simulate(n_items=200, n_workers=8, n_classes=16).frame)
    write_report(tmp_path / "report.html", model)
    page = visit(tmp_path / "report.html")
    assert page.is_hidden("#worker-matrices") and page.locator("#worker-breakdown tbody tr").count() >= 16
    assert page.locator("#methods, #convergence").count() == 0
