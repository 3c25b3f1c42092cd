"""Redraw the pictures of the how-tos in docs/images: `python -m benchmarks.pictures [NAME ...]`.

Pictures of the page need Chromium on PATH. All data is simulated, but for the `rte` set of `replay`.
"""

import contextlib
import io
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import Page, sync_playwright

import ibcc
from ibcc import datasets
from ibcc.cli import main
from ibcc.report.plots.counts import plot_candidates
from ibcc.report.sections.tree import plot_tree

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextlib.contextmanager
def opened(folder: str, width: int = 900) -> Iterator[Page]:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE)
        page = browser.new_page(viewport={"width": width, "height": 2400})
        page.goto(Path(folder, "report.html").resolve().as_uri())
        yield page


def down_to(page: Page, last: str) -> Image.Image:
    """The page from its top to the end of an element."""
    box = page.locator(last).first.bounding_box()
    clip = {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": box["y"] + box["height"] + 14}
    return Image.open(io.BytesIO(page.screenshot(clip=clip)))


def part(page: Page, selector: str) -> Image.Image:
    return Image.open(io.BytesIO(page.locator(selector).first.screenshot()))


def drawn(axes: Any, dpi: int = 100) -> Image.Image:
    np.ravel(axes)[0].figure.savefig(buffer := io.BytesIO(), dpi=dpi)
    return Image.open(buffer)


def fit(labels: Any, **options: Any) -> ibcc.Project:
    project = ibcc.Project(**options).fit(labels)
    project.save("results")
    return project


def report() -> Image.Image:
    with contextlib.redirect_stdout(io.StringIO()):
        main(["demo", "--out", "demo"])
    with opened("demo", 1000) as page:
        findings, worker = down_to(page, "#findings"), part(page, "#worker-detail")
    with opened("demo/compare", 1000) as page:
        curves = part(page, "#methods > .columns")
    height = max(findings.height, curves.height + worker.height + 72)
    whole = Image.new("RGB", (1960, height), "#f4f6f9")
    whole.paste(findings, (0, 0))
    whole.paste("white", (1004, 16, 1948, height - 16))
    gap = (height - curves.height - worker.height) // 3
    whole.paste(curves, (1022, gap))
    whole.paste(worker, (1022, curves.height + 2 * gap))
    return whole


def threshold() -> Image.Image:
    search = ibcc.supernova_search(n_items=2000, n_workers=120)
    ibcc.write_zooniverse_export(search.labels, "export.csv")
    ibcc.Project(answer_map=search.answer_map).fit("export.csv", search.gold(0.3)).save("results")
    with opened("results", 1040) as page:
        page.fill("#threshold-aim", "95")
        page.locator("#threshold-aim").blur()
        return part(page, "#threshold-panel")


def zooniverse() -> Image.Image:
    ibcc.write_zooniverse_export(ibcc.simulate_survey(n_items=300, n_workers=20).frame, "export.csv")
    fit("export.csv")
    with opened("results") as page:
        return down_to(page, "#findings")


def survey() -> Image.Image:
    ibcc.write_zooniverse_export(ibcc.simulate_survey(3000, 60, 8).frame, "export.csv")
    return drawn(ibcc.report.plot_option_confusion(fit("export.csv", report=False).results_["T0"]))


def project() -> Image.Image:
    fit(ibcc.simulate_tree(300).frame)
    with opened("results") as page:
        return down_to(page, "#tasks")


def tree() -> Image.Image:
    fitted = fit(ibcc.simulate_tree(300).frame, report=False)
    return drawn(plot_tree(fitted.tree_, fitted.results_), 90)


def transcriptions() -> Image.Image:
    typed = {
        "sheet 1": ["Ely", "Ely", "Ely"],
        "sheet 2": ["Old Mill", "old  mill", "Old Mills"],
        "sheet 3": ["born in Lewes 1843", "born at Leeds 1843", "born in Leeds 1848"],
        "sheet 4": ["Old Mill Quarry", "not stated"],
        "sheet 5": ["Fen edge"],
    }
    rows = [(item, f"volunteer {at}", text) for item in typed for at, text in enumerate(typed[item], 1)]
    fit(pd.DataFrame(rows, columns=["item", "worker", "label"]), free_text=True)
    with opened("results", 700) as page:
        page.locator(".case", has_text="sheet 4").evaluate("element => element.open = true")
        return part(page, "#review")


def teams() -> Image.Image:
    rng = np.random.default_rng(0)
    truth = rng.random(1000) < 0.5
    shared = truth ^ (rng.random(1000) < 0.25)
    people = {name: truth ^ (rng.random(1000) < 0.15) for name in ("a", "b", "c")}
    models = {name: shared ^ (rng.random(1000) < 0.03) for name in ("m1", "m2", "m3", "m4")}
    table = pd.DataFrame(people | models).reset_index(names="item")
    fit(table.melt("item", var_name="worker", value_name="label"), groups={"models": list(models)})
    with opened("results", 1000) as page:
        return part(page, "#worker-table")


def roc() -> Image.Image:
    crowd = ibcc.simulate(n_items=1000, n_workers=40, class_shares=[4, 1])
    comparison = ibcc.compare(crowd.labels, crowd.truth[:400], ["auto", "vote", "cfa-rank"])
    return drawn(comparison.plot_roc(methods=["auto", "vote", "cfa-rank"]), 90)


def candidates() -> Image.Image:
    crowd = ibcc.simulate(n_items=3000, n_workers=60, class_shares=[19, 1], difficulty=0.2)
    audited = fit(crowd.labels, report=False)
    sheet = audited.audit(100)
    audited.update(gold=sheet.assign(truth=crowd.truth[sheet["item"]].to_numpy())).save("results")
    return drawn(plot_candidates(pd.read_csv("results/items.csv"), "class 1 (simulated)"), 90)


def communities() -> Image.Image:
    search = ibcc.supernova_search()
    found = ibcc.crowd.find_communities(ibcc.IBCC(answer_map=search.answer_map).fit(search.labels))
    return drawn(found.plot_prototypes(), 75)


def replay() -> Image.Image:
    return drawn(ibcc.replay(*datasets.load("rte")).plot())


PICTURES = (
    report,
    threshold,
    zooniverse,
    survey,
    project,
    tree,
    transcriptions,
    teams,
    roc,
    candidates,
    communities,
    replay,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore", ibcc.Notice)
    for draw in PICTURES:
        if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                picture = draw().convert("RGB")
            few_colours = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
            few_colours.save(IMAGES / f"{draw.__name__}.png", optimize=True)
