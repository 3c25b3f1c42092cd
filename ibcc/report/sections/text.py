"""The sections of a text box."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ibcc.kinds.tables import rows_of
from ibcc.kinds.text import MOST_ANSWERS, Text, Typed
from ibcc.report.blocks import Case, Column, Grid, Note, Run, Section, name_of
from ibcc.report.sections.workers import workers_section
from ibcc.text import cell, shorten

_MOST_CASES = 50


def sections(result: Text, run: Run) -> list[Section | None]:
    support = result.support().rename_axis("support").reset_index(name="items")
    columns = {"support": Column("Support for the result"), "items": Column("Items", "count")}
    note = Note(f"Each item's own count is in the support column of {run.file('items')}.")
    return [
        Section(
            "support", "Support", [Grid.of("Support", support, columns), note], files={"support": support}
        ),
        *review_and_workers(result, run),
    ]


def figures(result: Typed) -> dict[str, Callable[[], Any]]:
    return {}


def review_and_workers(result: Typed, run: Run) -> list[Section | None]:
    """The least agreed items with what people typed, and each worker's reliability."""
    review, labels = result.review(), result.labels
    cases = []
    for item, row in review.head(_MOST_CASES).iterrows():
        said = labels.take(rows_of(labels, item)[:MOST_ANSWERS]).to_frame()
        # Answers may differ only far into a long text, so they are not cut short as names are.
        rows = [
            (name_of(worker), shorten(answer, 2000))
            for worker, answer in said[["worker", "label"]].to_numpy()
        ]
        doubt = row["support"] if "support" in row else f"agreement {cell(row['agreement'])}"
        found = "" if pd.isna(row["label"]) else shorten(cell(row["label"]), 80)
        table = Grid("Answers", [Column("Worker"), Column("Answer")], rows)
        more = [Note(f"These are the first {MOST_ANSWERS} answers.")] * (
            len(rows_of(labels, item)) > MOST_ANSWERS
        )
        cases.append(Case(name_of(item), f"{found or '(blank)'}: {doubt}", [table, *more]))
    listed = Note(f"The {len(cases):,} least agreed of the {len(review):,} in {run.file('review')}.")
    note = "A reliability of 1 is average, and 2 is half as far from the consensus."
    return [
        Section("review", "Items to review", [listed, *cases]) if cases else None,
        workers_section(result, {"reliability": Column("Reliability", "number")}, note, run),
    ]
