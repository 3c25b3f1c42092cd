"""The sections of a survey: its species, their confusions, the workers, and the subjects to review."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from ibcc.data.sightings import set_name, sightings_in
from ibcc.kinds.survey import Survey
from ibcc.report.blocks import Block, Column, Columns, Grid, Heading, Matrix, Note, Run, Section
from ibcc.report.sections.choice import MOST_MISTAKES
from ibcc.report.sections.review import MOST_LABELS, Cases, doubt, said_on
from ibcc.report.sections.ticks import plot_option_confusion
from ibcc.report.sections.workers import workers_section
from ibcc.text import percent

_LONE = (
    "Subjects with one classification and no gold are left out of the rates, as it would only confirm itself."
)
_RATES = {
    "animals": Column("Animals checked", "count"),
    "named": Column("Named", "share"),
    "missed": Column("Missed", "share"),
    "misnamed": Column("Misnamed", "share"),
    "false_alarms": Column("False alarms", "share"),
}


def sections(result: Survey, run: Run) -> list[Section | None]:
    note = (
        "Each animal that a worker saw was named rightly, missed, or misnamed as another species. False alarms are "
        f"the share of empty subjects on which they named a species. {_LONE}"
    )
    return [
        _species_section(result, run),
        workers_section(result, _RATES, note, run),
        _confusion_section(result, run),
        _review_section(result, run),
    ]


def figures(result: Survey) -> dict[str, Callable[[], Any]]:
    has_rates = result.species["named"].notna().any()
    return {"confusion.png": partial(plot_option_confusion, result)} if has_rates else {}


def _species_section(result: Survey, run: Run) -> Section:
    columns = {
        "option": Column("Species"),
        "found": Column("Subjects with it", "count"),
        "in_doubt": Column("In doubt", "count"),
        "ticks": Column("Ticks", "count"),
        "named": Column("Named when present", "share"),
    }
    note = (
        f"Each subject's species, with their counts and behaviours, are in {run.file('sightings')}. {_LONE}"
    )
    table = result.species.rename(result.wording).reset_index()
    return Section("species", "Species", [Note(note), Grid.of("Species", table, columns)])


def _confusion_section(result: Survey, run: Run) -> Section | None:
    if not len(result.confusion):
        return None
    caption = (
        "Each row is the subjects that hold one of the commonest species, and what workers named on them."
    )
    pairs = result.confused_pairs.head(MOST_MISTAKES).replace(dict.fromkeys(["one", "other"], result.wording))
    columns = {"one": Column("Species"), "other": Column("and"), "subjects": Column("Subjects", "count")}
    note = f"On these subjects both were named and one is found. All are in {run.file('confused_pairs')}."
    matrix = Matrix(result.named_rates(), "present ↓ named →")
    mistakes: list[Block] = [Heading("Most confused"), Grid.of("Most confused", pairs, columns), Note(note)]
    both = Columns([[Heading("Confusion matrix"), matrix, Note(caption)], mistakes])
    return Section("crowd", "The crowd", [both], files={"confused_pairs": result.confused_pairs})


def _review_section(result: Survey, run: Run) -> Section | None:
    cases, columns = Cases(result.labels, run), {"worker": Column("Worker"), "label": Column("Said")}
    for row in cases.by_reason(result.review):
        said = said_on(result.labels, row.item)
        said["label"] = [result.worded(set_name(sightings_in(label))) for label in said["label"]]
        rival = None if pd.isna(row.rival) else result.worded(row.rival)
        summary = doubt(row.reason, result.worded(row.label), percent(row.probability, 0), rival)
        cases.add(row.item, summary, said, Grid.of("Labels", said.head(MOST_LABELS), columns))
    return cases.section("Subjects to review")
