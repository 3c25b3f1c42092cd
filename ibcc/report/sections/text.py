"""The sections of a text box."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ibcc.kinds.text import Text, Typed
from ibcc.report.blocks import Block, Column, Grid, Note, Run, Section, name_of
from ibcc.report.sections.review import MOST_LABELS, Cases, said_on
from ibcc.report.sections.workers import workers_section
from ibcc.text import cell, shorten

_MOST_CASES = 50


def sections(result: Text, run: Run) -> list[Section | None]:
    support = result.support().rename_axis("support").reset_index(name="items")
    columns = {"support": Column("Support for the result"), "items": Column("Items", "count")}
    note = Note(f"Each item's own count is in the support column of {run.file('items')}.")
    blocks: list[Block] = [Grid.of("Support", support, columns), note]
    return [
        Section("support", "Support", blocks, files={"support": support}),
        *review_and_workers(result, run),
    ]


def figures(result: Typed) -> dict[str, Callable[[], Any]]:
    return {}


def review_and_workers(result: Typed, run: Run) -> list[Section | None]:
    """The least agreed items with what people typed, and each worker's reliability."""
    note = "A reliability of 1 is average, and 2 is half as far from the consensus."
    columns = {"reliability": Column("Reliability", "number")}
    return [_review_section(result, run), workers_section(result, columns, note, run)]


def _review_section(result: Typed, run: Run) -> Section | None:
    review, cases = result.review(), Cases(result.labels, run)
    cases.add_heading("Least agreed", min(len(review), _MOST_CASES), len(review))
    for item, row in review.head(_MOST_CASES).iterrows():
        said = said_on(result.labels, item)
        # Answers may differ only far into a long text, so they are not cut short as names are.
        rows = [
            (name_of(worker), shorten(answer, 2000))
            for worker, answer in said.head(MOST_LABELS).to_numpy(object)
        ]
        found = "" if pd.isna(row["label"]) else shorten(cell(row["label"]), 80)
        support = row["support"] if "support" in row else f"agreement {cell(row['agreement'])}"
        shown = Grid("Labels", [Column("Worker"), Column("Said")], rows)
        cases.add(item, f"{found or '(blank)'}: {support}", said, shown)
    return cases.section("Items to review")
