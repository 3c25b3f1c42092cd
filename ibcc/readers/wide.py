"""Tables with a column per worker or per item, as spreadsheets, forms, MACE and pyIBCC have them."""

import re
from collections import Counter

import polars as pl

from ibcc.data.columns import candidates, is_weak, plain_header
from ibcc.data.spelling import tidy_ids
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import (
    as_floats,
    in_words,
    is_transposed,
    joined,
    words_of,
)
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.plain import extra_columns, question_from, read_long
from ibcc.readers.questions import Dump
from ibcc.readers.raters import find_raters, is_form_time, share_one_scale, tally_of
from ibcc.readers.roles import Roles
from ibcc.readers.table import LINE, Columns, Table, are_totals, text_of

_PYIBCC_LIST = ("worker", "item", "label")
_PEOPLE = re.compile(r"(your|full)?name|email(address)?|respondent(id)?|prolificpid")
_QUALTRICS = re.compile(
    r"status|progress|finished|durationinseconds|recordeddate|enddate|userlanguage|distributionchannel"
    r"|externalreference|(recipient|location|ipaddress).*"
)


def read_other_layout(table: Table, options: Options) -> Dump:
    """Read a table whose header does not name an item, a worker and a label, by what its cells hold."""
    if options.layout in ("long", "pyibcc-list"):
        order = ("item", "worker", "label", "time") if options.layout == "long" else _PYIBCC_LIST
        return _read_in_order(table, options, order, table.columns)
    faults = table.faults.left_out.copy()
    columns = _grid(table)
    text = {name: text_of(cells) for name, cells in columns.items() if name != LINE and cells.count()}
    is_numeric = all(as_floats(cells).count() == cells.count() for cells in text.values())
    is_open = options.layout == "auto" and not (options.raters or table.first_is_unnamed or table.is_matrix)
    if is_open and is_numeric and _is_pyibcc_list(list(text.values())):
        notify(
            f"{table.short_name} names no columns, and was read in pyIBCC's order: worker, item, score. "
            f"For item, worker, label pass {flag('layout', 'long')}."
        )
        table.faults.left_out = faults  # The rows are about to be read again.
        return _read_in_order(table, options, _PYIBCC_LIST, list(text))
    keys, by_worker = _keys(table, text, options)
    is_pyibcc = options.layout == "pyibcc-table" or (is_numeric and not keys and not table.has_header)
    raters = table.named(options.raters) or find_raters(table, text, keys, by_worker, options)
    columns |= _crosses_as_answers(text, raters)
    rows = _melted(table, columns, keys, raters, options)
    if keys and options.layout == "auto" and not (by_worker or options.item or options.raters):
        by_worker = is_transposed(rows["key"], rows["header"], rows["label"])
    if not (keys or table.has_header):
        _note_blank_lines(table, rows[LINE])
    across, down = ("item", "worker") if by_worker else ("worker", "item")
    rows = rows.rename({"key": down, "header": across})
    named = in_words(keys) if keys else "the rows, numbered from 0"
    if options.layout == "auto":
        notify(f"{table.short_name} was read as a wide table: a column per {across}, and a row per {down}.")
    if is_pyibcc and "-1" not in texts(options.missing) and rows["label"].str.contains(r"^-1(\.0+)?$").any():
        notify(f"-1 was read as a score. If it marks an item not seen, pass {flag('missing', '-1')}.")
    taken = {
        down: named,
        across: f"the columns {listing(raters)}" if table.has_header else "the columns",
        "label": "their cells",
    }
    question = question_from(rows, table, options, taken)
    return Dump("pyIBCC table" if is_pyibcc else f"wide {table.format}", [question])


def _grid(table: Table) -> Columns:
    """Every column, and `LINE`. Blank rows keep their place, since a row's number may be its item."""
    columns = table.read_columns(table.columns, ragged=True, gaps=True)
    for name, cells in columns.items():
        if cells.dtype.is_float():
            columns[name] = cells.fill_nan(None)
        elif cells.dtype == pl.String and not table.has_header:  # NumPy writes its blanks out.
            columns[name] = cells.replace(["nan", "NaN"], None)
    if table.has_header and len(columns[LINE]) > 3:
        is_total = are_totals(columns[table.columns[0]])
        table.faults.left_out += Counter({"row of totals": int(is_total.sum())})
        columns = _where(columns, ~is_total)
    return _qualtrics_responses(table, columns) if _is_qualtrics(table) else columns


def _where(columns: Columns, is_kept: pl.Series) -> Columns:
    if is_kept.all(ignore_nulls=False):
        return columns
    return {name: cells.filter(is_kept) for name, cells in columns.items()}


def _note_blank_lines(table: Table, filled: pl.Series) -> None:
    """A stray blank line moves every later item away from its gold, and cannot be told from one that is meant."""
    before_gap = filled.filter(filled.diff().shift(-1) > 1)
    if len(before_gap):
        notify(
            f"{table.short_name}: {table.unit} {before_gap[0] + 1} is blank, and counts as an item with no "
            "labels, as every blank line does. If it is no item, delete it."
        )


def _is_qualtrics(table: Table) -> bool:
    return bool(table.find("ResponseId") and table.find("StartDate"))


def _qualtrics_responses(table: Table, columns: Columns) -> Columns:
    """Without the rows of wording and import ids, and previews. The columns about the response are blanked."""
    is_response = text_of(columns[table.require("ResponseId")]).str.starts_with("R_")
    if channel := table.find("DistributionChannel"):
        is_response &= text_of(columns[channel]).ne_missing("preview")
    return {
        name: cells.clear(len(cells)) if _QUALTRICS.fullmatch(plain_header(name)) else cells
        for name, cells in _where(columns, is_response).items()
    }


def _read_in_order(table: Table, options: Options, roles: tuple[str, ...], names: list[str]) -> Dump:
    if len(names) < 3:
        raise InputError(f"{table.name} has {len(names)} columns, and needs {listing(roles[:3])}.")
    found = dict(zip(roles, names, strict=False))
    dump = read_long(table, options, Roles([found.pop("item")], [found.pop("label")], found))
    dump.format = "pyIBCC list" if roles == _PYIBCC_LIST else dump.format
    return dump


def _is_pyibcc_list(columns: list[pl.Series]) -> bool:
    """Three columns of numbers: workers who recur, more items than workers, and few scores."""
    if len(columns) != 3 or min(counts := [cells.count() for cells in columns[:2]]) < 0.9 * max(counts):
        return False
    n_workers, n_items, n_scores = (cells.drop_nulls().n_unique() for cells in columns)
    is_plausible = n_scores < n_items and n_workers <= n_items and n_workers < counts[0]
    is_full = 2 * columns[2].count() > counts[0] and joined(columns[:2]).n_unique() > 0.7 * counts[0]
    tallies = dict(zip(_PYIBCC_LIST, map(tally_of, columns), strict=True))
    return is_plausible and is_full and not share_one_scale(tallies)


def _keys(table: Table, text: Columns, options: Options) -> tuple[list[str], bool]:
    """The columns that name the rows, if any do, and whether the rows are workers."""
    if options.worker or options.item:
        return table.named(options.worker or options.item), bool(options.worker)
    raters = set(table.named(options.raters))
    names = [name for name in text if name not in raters]
    if _is_qualtrics(table):
        return [table.require("ResponseId")], True
    items = candidates(names, "item")
    is_form = any(is_form_time(name) for name in names[:3])
    asks_questions = 2 * sum(len(name.split()) >= 3 or "." in name[-5:] for name in names) > len(names)
    people = candidates(names[:1] if items else names, "worker")
    people += [
        name for name in names if _PEOPLE.fullmatch(plain_header(name)) and (is_form or asks_questions)
    ]
    if people and (is_form or not items or text[people[0]].is_unique().all()):
        person = max(people, key=lambda name: text[name].drop_nulls().n_unique())
        is_anonymous = is_form and text[person].drop_nulls().n_unique() < 2
        if not (is_anonymous and items and not is_weak(items[0], "item")):
            return items[:1] if is_anonymous else [person], True
    if items or len(text) < 2 or options.layout == "pyibcc-table" or table.is_matrix:
        return items[:1], False
    if table.first_is_unnamed and table.columns[0] in text:
        return table.columns[:1], False
    ids = [
        name for name in names if words_of(name).endswith("_id") and text[name].drop_nulls().is_unique().all()
    ]
    first = [name for name in names[:2] if not is_form_time(name) and _is_distinct(text[name], text)]
    if is_form and is_form_time(names[0]) and not ids:
        return [], True
    return (ids or [name for name in first if name == names[0] or table.has_header])[:1], False


def _is_distinct(cells: pl.Series, text: Columns) -> bool:
    """Whether every row has a value of its own, and not merely because there are few rows."""
    given = cells.drop_nulls()
    others = [other for other in text.values() if other is not cells]
    if given.is_duplicated().any() or any(other.count() > len(given) for other in others):
        return False
    return not others or _share(cells, others) < 0.5 or all(other.n_unique() < len(given) for other in others)


def _share(cells: pl.Series, others: list[pl.Series]) -> float:
    """The share of a column's cells whose values occur in others."""
    return int(cells.is_in(pl.concat([other.unique() for other in others]).implode()).sum()) / cells.count()


def _crosses_as_answers(text: Columns, raters: list[str]) -> Columns:
    """The raters' columns as yes and no, if they hold only crosses and blanks."""
    filled = [name for name in raters if name in text]
    if not filled or not all(text[name].str.contains("^[xX✓✔]$").all() for name in filled):
        return {}
    notify("The cells hold only crosses, so a cross was read as yes, and a blank as no.")
    is_row = pl.any_horizontal(pl.lit(cells).is_not_null() for cells in text.values())
    noes = pl.select(pl.when(is_row).then(pl.lit("no"))).to_series()
    return {name: text[name].str.replace(".", "yes").fill_null(noes) for name in filled}


def _melted(
    table: Table, columns: Columns, keys: list[str], raters: list[str], options: Options
) -> pl.DataFrame:
    """A row for each filled cell: its row's `key`, its column's `header` and its `label`."""
    lines = columns[LINE]
    if keys:
        ids = tidy_ids(joined(columns[key] for key in keys))
    else:
        ids = pl.int_range(len(lines), eager=True) if table.has_header else lines - 1 - table.n_title_lines
        ids = ids if table.is_typed else ids.cast(pl.String)
    extra = {name: columns[old] for name, old in extra_columns(table, options).items()}
    whole = pl.DataFrame({"key": ids, LINE: lines, **extra})
    parts = []
    for name in raters:
        header = name if table.has_header else str(int(name) - 1 - len(keys))
        cells = text_of(columns[name]) if columns[name].dtype.is_nested() else columns[name]
        parts.append(whole.with_columns(label=cells).drop_nulls("label").with_columns(header=pl.lit(header)))
    if not sum(map(len, parts)):
        raise InputError(f"{table.name} has no labels.")
    rows = pl.concat(parts, how="vertical_relaxed").sort(LINE, maintain_order=True)
    if rows["label"].dtype.is_float() and (rows["label"] % 1 == 0).all():
        # Blanks turn a frame's whole numbers into floats.
        rows = rows.with_columns(pl.col("label").cast(pl.Int64, strict=False))
    return rows
