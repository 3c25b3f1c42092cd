"""Writing any input as the plain table that a fit would use."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from ibcc.data.labels import Labels
from ibcc.data.tables import table_suffix, to_polars, write_table
from ibcc.errors import InputError, notify
from ibcc.files import PathLike, replacing
from ibcc.readers.reading import read_questions


def convert_labels(
    source: Any, out: PathLike, gold_out: PathLike | None = None, **options: Any
) -> list[Labels]:
    """Write `item, worker, label[, time]` to `out`, and any gold found to `gold_out`. Returns what was read.

    Several questions add a `task` or an `option` column, by which the readers split the table again.
    `source` and `options` are as for `read_questions`.
    """
    for path in filter(None, (out, gold_out)):
        table_suffix(path)
    if gold_out is not None and Path(gold_out).resolve() == Path(out).resolve():
        raise InputError(f"The labels and the gold cannot both go to {out}.")
    questions = read_questions(source, **options)
    tables = {out: _stacked(questions, [_label_table(labels) for labels in questions])}
    golds = [None if labels.gold is None else to_polars(labels.gold.to_frame()) for labels in questions]
    has_gold = any(gold is not None for gold in golds)
    if gold_out is not None:
        if not has_gold:
            raise InputError("The labels hold no gold to write. Name it with --gold-field or --experts.")
        tables[gold_out] = _stacked(questions, golds)
    elif has_gold:
        notify("The labels come with gold. To write it too, pass --gold-out FILE.")
    with ExitStack() as stack:
        for path, table in tables.items():
            write_table(table, stack.enter_context(replacing(path, questions[0].sources)))
    return questions


def _label_table(labels: Labels) -> pl.DataFrame:
    table = to_polars(labels.to_frame())
    if labels.item_fields is None:
        return table
    fields = to_polars(labels.item_fields.reset_index(drop=True))[labels.item]
    return table.hstack(
        [cells.alias(f"item_{cells.name}") if cells.name in _OWN else cells for cells in fields]
    )


_OWN = ("item", "worker", "label", "time", "task", "option")


def _stacked(questions: Sequence[Labels], tables: Sequence[pl.DataFrame | None]) -> pl.DataFrame:
    names = ["task"] * (len({labels.task for labels in questions}) > 1)
    names += ["option"] * (len(questions) > 1 and any(labels.option is not None for labels in questions))
    marked = [
        table.with_columns(**{name: pl.lit(getattr(labels, name), pl.String) for name in names})
        for labels, table in zip(questions, tables, strict=True)
        if table is not None
    ]
    return pl.concat(marked, how="diagonal_relaxed", rechunk=False)
