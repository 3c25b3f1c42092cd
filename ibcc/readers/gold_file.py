"""Files of known classes."""

import pandas as pd
import polars as pl

from ibcc.data.columns import candidates, find_columns
from ibcc.data.ids import as_series, plain_index
from ibcc.errors import InputError, notify
from ibcc.readers.options import Options
from ibcc.readers.spelling import note_blank_looking, respell, tidy_ids
from ibcc.readers.table import LINE, Table


def gold_in(table: Table, options: Options) -> pd.Series:
    """The table's classes by item. Rows that lack either are left out."""
    if len(table.columns) == 1:
        rows = _one_class_a_line(table)
    else:
        rows = table.read(_columns(table, options), ragged=True).drop(LINE)
    if not table.is_typed:
        rows = rows.with_columns(tidy_ids(rows["item"]))
    if any(column.dtype.is_nested() for column in rows):
        raise InputError(f"{table.name}: gold needs one class for each item, not a list.")
    if rows["truth"].dtype == pl.String:
        spelt = respell(dict(rows["truth"].drop_nulls().value_counts().rows()), options)
        classes = set(spelt.values()) - {None}
        if not table.has_header and "-1" in classes and ("0" in classes or len(table.columns) == 1):
            notify(
                f"{table.short_name} has no header, so -1 means unknown, as in pyIBCC. Add a header if it is a class."
            )
            spelt = {text: None if name == "-1" else name for text, name in spelt.items()}
        note_blank_looking(set(filter(None, spelt.values())), "gold label")
        rows = rows.with_columns(pl.col("truth").replace_strict(spelt, default=None, return_dtype=pl.String))
    rows = rows.drop_nulls().drop_nans().unique(maintain_order=True)
    if not len(rows):
        raise InputError(f"{table.name} gives no item a class.")
    items, truths = (plain_index(as_series(rows[name])) for name in ("item", "truth"))
    return pd.Series(truths, items.rename("item"), name="truth")


def _one_class_a_line(table: Table) -> pl.DataFrame:
    """pyIBCC's form: the first line is the class of item 0."""
    rows = table.read({"truth": table.columns[0]})
    if table.has_header:
        raise InputError(
            f"{table.name} has only the column {table.columns[0]!r}. Gold needs an item and a truth column."
        )
    return rows.select(item=(pl.col(LINE) - 1).cast(pl.String), truth="truth")


def _columns(table: Table, options: Options) -> dict[str, str]:
    """The item and truth columns by name or, if there are only two, by place."""
    names = table.columns
    if len(names) > 2 and table.first_is_unnamed:
        names = names[1:]
    if len(names) == 2 and not options.columns:
        swapped = candidates(names[1:], "item") or candidates(names[:1], "truth")
        in_order = not swapped or (candidates(names[:1], "item") or candidates(names[1:], "truth"))
        return dict(zip(("item", "truth"), names if in_order else names[::-1], strict=True))
    try:
        found = find_columns(names, ["item", "truth"], item=options.item, truth=options.label)
    except InputError as error:
        advice = str(error).replace("Name it with --item (item= in Python)", "Call it 'item'")
        raise InputError(f"{table.name}: {advice}") from None
    return {role: str(name) for role, name in found.items()}
