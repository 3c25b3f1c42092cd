"""Reading a file of scores, with a row for each item and a column for each system."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.columns import candidates, find_columns, plain_header
from ibcc.data.spelling import BLANK_WORDS, parse_numbers, tidy_ids
from ibcc.errors import InputError, listing, notify
from ibcc.files import PathLike
from ibcc.readers.reading import read_table

# What a data frame's row numbers are called once they have been saved without a header.
_ROW_NUMBERS = ("column1", "unnamed0", "indexlevel0")
_KNOWN_CLASSES = ("truth", "gold", "goldlabel", "truelabel", "trueclass", "groundtruth")


def read_scores(
    path: PathLike,
    systems: Sequence[str] | Callable[[list[str]], list[str]] | None = None,
    item: str | None = None,
) -> pd.DataFrame:
    """Read a table of items x systems, indexed by item, with NaN for a blank or NA.

    By default every column is a system but the item, saved row numbers and a column of known classes.
    `systems` names the columns instead, or is a function that chooses among those. Decimal commas are read.
    """
    table, named = read_table(path), None if systems is None or callable(systems) else list(systems)
    unnamed = [name for name in table.columns if plain_header(name) in _ROW_NUMBERS]
    if item is None and unnamed and not candidates(table.columns, "item"):
        item = unnamed[0]
    item = str(find_columns(table.columns, ["item"], item=item)["item"])
    others = [name for name in table.columns if name != item]
    if named is None:
        known = [name for name in others if plain_header(name) in _KNOWN_CLASSES]
        if known:
            notify(f"The column {listing(known)} looks like known classes, so it is not taken as a system.")
        named = [name for name in others if name not in (*unnamed, *known)]
        named = systems(named) if callable(systems) else named
    if absent := [name for name in named if name not in others]:
        raise InputError(f"{path} has no system {listing(absent)}. It has {listing(others, 20)}.")
    if not named or table.is_empty():
        raise InputError(f"{path} has no scores. Give a row for each item and a column for each system.")
    items = tidy_ids(table[item])
    if candidates(others, "worker") and items.is_duplicated().any():
        raise InputError(
            f"{path} has a row for each worker and item ({listing(table.columns)}). Scores need a row for "
            "each item and a column for each system. For a crowd's labels, use `ibcc fit`."
        )
    if items.has_nulls():
        raise InputError(f"{path}: row {items.is_null().arg_true()[0] + 1} under the header names no item.")
    scores = pl.DataFrame([_numbers(table[name], items, path) for name in dict.fromkeys(named)])
    return pd.DataFrame(
        scores.to_numpy(), pd.Index(items.to_pandas(), name="item"), scores.columns, copy=False
    )


def _numbers(cells: pl.Series, items: pl.Series, path: PathLike) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    text = cells.cast(pl.String, strict=False)
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return plain
    text = text.fill_null("na")
    values, mark, is_ambiguous = parse_numbers(text)
    # 0,5 shows the comma to be the decimal mark. Any other mark before three digits might separate thousands.
    decimal = "," if (mark[~is_ambiguous] == ",").any() else "."
    is_blank = text.str.to_lowercase().is_in(BLANK_WORDS).to_numpy()
    if len(unread := np.flatnonzero((np.isnan(values) & ~is_blank) | (is_ambiguous & (mark != decimal)))):
        row = int(unread[0])
        raise InputError(
            f"{path}: the column {cells.name!r} gives item {listing([items[row]])} the score "
            f"{listing([text[row]])}. Write plain numbers, such as 1234.5, or leave the column out."
        )
    return pl.Series(cells.name, values)
