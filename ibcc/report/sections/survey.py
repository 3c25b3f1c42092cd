"""The sections of a survey: its species, their confusions, the workers, and the subjects to review."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from ibcc.data.sightings import set_name, sightings_in
from ibcc.kinds.survey import Survey
from ibcc.kinds.tables import rows_of
from ibcc.report.blocks import (
    Case,
    Column,
    Columns,
    Facts,
    Grid,
    Heading,
    Matrix,
    Note,
    Run,
    Section,
    name_of,
)
from ibcc.report.sections.choice import HEADINGS, MOST_CASES, MOST_LABELS, MOST_MISTAKES
from ibcc.report.sections.ticks import plot_option_confusion
from ibcc.report.sections.workers import workers_section
from ibcc.text import percent, quoted, shorten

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
    note = f"False alarms are the share of empty subjects on which a worker named a species. {_LONE} "
    return [
        _species_section(result, run),
        workers_section(result, _RATES, note, run),
        _confusion_section(result, run),
        _review_section(result, run),
    ]


def figures(result: Survey) -> dict[str, Callable[[], Any]]:
    return (
        {"confusion.png": partial(plot_option_confusion, result)} if result.species["named"].count() else {}
    )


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
    mistakes = [Heading("Most confused"), Grid.of("Most confused", pairs, columns), Note(note)]
    return Section(
        "crowd",
        "The crowd",
        [Columns([[Matrix(result.named_rates(), "present ↓ named →"), Note(caption)], mistakes])],
        files={"confused_pairs": result.confused_pairs},
    )


def _review_section(result: Survey, run: Run) -> Section | None:
    blocks: list[Any] = []
    for reason, rows in result.review.groupby("reason", sort=False):
        shown = f"{MOST_CASES} of {len(rows):,}" if len(rows) > MOST_CASES else len(rows)
        blocks.append(Heading(f"{HEADINGS[str(reason)]} ({shown})"))
        blocks += [_case(result, row) for row in rows.head(MOST_CASES).itertuples()]
    note = Note(f"Open a subject to see who said what. The full list is in {run.file('review')}.")
    return Section("review", "Subjects to review", [note, *blocks]) if blocks else None


def _case(result: Survey, row: Any) -> Case:
    labels, blocks = result.labels, list[Any]()
    if labels.item_fields is not None:
        fields = labels.item_fields.reindex([row.item]).iloc[0].dropna()
        blocks.append(Facts({name_of(name): shorten(value, 300) for name, value in fields.items()}))
    rows = rows_of(labels, row.item)
    said = {
        "worker": labels.workers[labels.worker[rows[:MOST_LABELS]]],
        "said": [
            result.worded(set_name(sightings_in(one)))
            for one in labels.answers[labels.answer[rows[:MOST_LABELS]]]
        ],
    }
    blocks.append(Grid.of("Labels", pd.DataFrame(said), {"worker": Column("Worker"), "said": Column("Said")}))
    blocks += [Note(f"These are the first {MOST_LABELS} of {len(rows):,}.")] * (len(rows) > MOST_LABELS)
    rival = "" if pd.isna(row.rival) else f", against {quoted(result.worded(row.rival))}"
    summary = f"{quoted(result.worded(row.label))} at {percent(row.probability, 0)}{rival}"
    return Case(name_of(row.item), summary, blocks)
