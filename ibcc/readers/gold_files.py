"""Files of known classes: a table of item and truth, or pyIBCC's and MACE's forms."""

import pandas as pd
import polars as pl
import polars.selectors as cs

from ibcc.data.columns import candidates, find_columns
from ibcc.data.gold import KEY, ORIGIN
from ibcc.data.ids import as_series, plain_index
from ibcc.data.spelling import note_blank_looking, respell, tidy_ids
from ibcc.errors import InputError, notify
from ibcc.readers.cells import renamed_in_kind
from ibcc.readers.options import Options, flag
from ibcc.readers.table import LINE, Table, are_totals

_SAMPLING = (ORIGIN, KEY)


def gold_in(table: Table, options: Options) -> pd.DataFrame:
    """By item, the `truth` and the columns that say how it was sampled. Rows that lack either are left out."""
    rows = _rows(table, options)
    if any(column.dtype.is_nested() for column in rows):
        raise InputError(f"{table.name}: gold needs one class for each item, not a list.")
    # An item may well be called "mean", but then its class recurs.
    is_total = are_totals(rows["item"]) & rows["truth"].is_unique()
    rows = rows.filter(~is_total).cast({cs.categorical(): pl.String})
    rows = rows.with_columns(tidy_ids(rows["item"]), _respelt(rows["truth"], table, options))
    rows = rows.drop_nulls(["item", "truth"]).drop_nans().unique(maintain_order=True)
    if not len(rows):
        raise InputError(f"{table.name} gives no item a class.")
    items, truths = (plain_index(as_series(rows[name])) for name in ("item", "truth"))
    sampled = {name: rows[name].cast(pl.String).to_list() for name in _SAMPLING if name in rows.columns}
    return pd.DataFrame({"truth": truths, **sampled}, items.rename("item"))


def _rows(table: Table, options: Options) -> pl.DataFrame:
    """`item`, `truth` and any of `_SAMPLING`, whatever the file's form."""
    names, is_bare = table.columns, _is_bare(table)
    if is_bare:  # A separator at the end of each line adds a column.
        names = [name for name, cells in table.peek(names).items() if cells.count()] or names
    if len(names) == 1:
        return _one_class_a_line(table, names[0])
    if len(names) == 3 and is_bare and not (options.columns or table.is_typed):
        return _in_pyibcc_order(table, *names[:2])
    sampling = {name: column for name in _SAMPLING if (column := table.find(name))}
    names = [name for name in names if name not in sampling.values()]
    return table.read(_gold_columns(table, names, options) | sampling, ragged=True).drop(LINE)


def _is_bare(table: Table) -> bool:
    """Whether no column has a name. A first row of numbers may have been taken for a header."""
    return all(map(str.isdigit, table.columns))


def _respelt(truths: pl.Series, table: Table, options: Options) -> pl.Series:
    if truths.dtype != pl.String:
        return renamed_in_kind(truths, options)
    spelt = respell(dict(truths.drop_nulls().value_counts().rows()), **options.spelling)
    classes = set(spelt.values())
    if _is_bare(table) and "-1" in classes and ("0" in classes or len(table.columns) == 1):
        notify(
            f"{table.short_name} has no header, so -1 means unknown, as in pyIBCC. Add a header if it is a class."
        )
        spelt = {text: None if name == "-1" else name for text, name in spelt.items()}
    note_blank_looking(filter(None, spelt.values()), "gold label")
    return truths.replace_strict(spelt, default=None, return_dtype=pl.String)


def _one_class_a_line(table: Table, name: str) -> pl.DataFrame:
    """pyIBCC's and MACE's form: the first line is the class of item 0, and a blank line is unknown."""
    if any(candidates([name], role) for role in ("truth", "label", "item")) or table.is_typed:
        raise InputError(f"{table.name} has only the column {name!r}. Gold needs an item and a truth column.")
    rows = table.read({"truth": name})
    if table.has_header:  # A class that never recurs was taken for one.
        rows = pl.concat([pl.DataFrame({"truth": name, LINE: table.header_line}, rows.schema), rows])
    return rows.select(item=(pl.col(LINE) - 1 - table.n_title_lines).cast(pl.String), truth="truth")


def _in_pyibcc_order(table: Table, item: str, truth: str) -> pl.DataFrame:
    """Item and class from a file with no header. pyIBCC's third column is the item's type."""
    rows = table.read({"item": item, "truth": truth}, ragged=True).drop(LINE)
    return pl.concat([pl.DataFrame({"item": item, "truth": truth}), rows]) if table.has_header else rows


def _gold_columns(table: Table, names: list[str], options: Options) -> dict[str, str]:
    """The item and truth columns by name or, if there are only two, by place."""
    if len(names) > 2 and table.first_is_unnamed:
        names = names[1:]
    if len(names) == 2 and not options.columns:
        swapped = candidates(names[1:], "item") or candidates(names[:1], "truth")
        in_order = not swapped or (candidates(names[:1], "item") or candidates(names[1:], "truth"))
        return dict(zip(("item", "truth"), names if in_order else names[::-1], strict=True))
    try:
        return find_columns(names, ["item", "truth"], item=options.item, truth=options.label)
    except InputError as error:
        advice = str(error).replace(f"Name it with {flag('item')}", "Call it 'item'")
        raise InputError(f"{table.name}: {advice}") from None
