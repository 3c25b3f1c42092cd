"""Tables with a row per item and a column per worker, and pyIBCC's list and table files."""

import polars as pl

from ibcc.data.columns import candidates
from ibcc.data.spelling import tidy_ids
from ibcc.errors import InputError, listing, notify
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.plain import answers_from, extra_columns, read_long
from ibcc.readers.questions import Dump, LazyQuestion, looks_typed
from ibcc.readers.table import Table

_PYIBCC_LIST = ("worker", "item", "label")


def read_other_layout(table: Table, options: Options) -> Dump:
    """Read a table whose header does not name an item, a worker and a label, by what its cells hold."""
    if options.layout == "long":
        return _read_in_order(table, options, ("item", "worker", "label", "time"), table.columns)
    if options.layout == "pyibcc-list":
        return _read_in_order(table, options, _PYIBCC_LIST, table.columns)
    columns = table.read_all(as_grid=True)
    if not table.has_header:  # NumPy writes its blanks out.
        columns = {name: cells.replace(["nan", "NaN"], None) for name, cells in columns.items()}
    if options.layout != "auto":
        return _read_wide(table, columns, options, options.layout == "pyibcc-table")
    filled = {
        name: cells.cast(pl.String)
        for name, cells in columns.items()
        if cells.count() and not cells.dtype.is_nested()
    }
    is_numeric = all(
        cells.cast(pl.Float64, strict=False).count() == cells.count() for cells in filled.values()
    )
    if is_numeric and _is_pyibcc_list(list(filled.values())) and not table.first_is_unnamed:
        notify(
            f"{table.short_name} names no columns, and was read in pyIBCC's order: worker, item, score. "
            f"For item, worker, label pass {flag('layout', 'long')}."
        )
        table.faults.left_out.clear()  # The rows are about to be read again.
        return _read_in_order(table, options, _PYIBCC_LIST, list(filled))
    key = _key_column(table, columns, options)
    apart = (key, *_set_apart(table, options))
    workers = _sharing_a_scale(
        {name: cells for name, cells in filled.items() if name not in apart}, key is None
    )
    if workers and (key is None or columns[key].drop_nulls().n_unique() >= 0.9 * columns[key].count()):
        if others := [name for name in filled if name not in (*apart, *workers)]:
            notify(
                f"The columns {listing(others)} share no answer with the rest, and were not read as workers."
            )
        kept = {name: cells for name, cells in columns.items() if name not in others}
        return _read_wide(table, kept, options, is_numeric and key is None and not table.has_header)
    found = f"Its columns are {listing(table.columns, 20)}" if table.has_header else "It has no header"
    raise InputError(
        f"{table.name}: cannot tell which columns hold the item, the worker and the label. {found}. "
        "Name them with --item, --worker and --label (item=, worker=, label= in Python), or pass --layout: "
        "long (item, worker, label), pyibcc-list (worker, item, score) or wide (a column per worker)."
    )


def _read_in_order(table: Table, options: Options, roles: tuple[str, ...], names: list[str]) -> Dump:
    if len(names) < 3:
        raise InputError(f"{table.name} has {len(names)} columns, and needs {listing(roles[:3])}.")
    dump = read_long(table, options, dict(zip(roles, names, strict=False)))
    dump.format = "pyIBCC list" if roles == _PYIBCC_LIST else dump.format
    return dump


def _is_pyibcc_list(columns: list[pl.Series]) -> bool:
    """Three columns of numbers: workers who recur, more items than workers, and few scores."""
    if len(columns) != 3 or min(counts := [cells.count() for cells in columns]) < 0.9 * max(counts):
        return False
    n_workers, n_items, n_scores = (cells.drop_nulls().n_unique() for cells in columns)
    is_plausible = n_scores < n_items and n_workers <= n_items and n_workers < counts[0]
    return is_plausible and not _sharing_a_scale(dict(zip(_PYIBCC_LIST, columns, strict=True)), strictly=True)


def _sharing_a_scale(columns: dict[str, pl.Series], strictly: bool) -> list[str]:
    """The columns that look like workers' answers to one question, or none if most do not."""
    filled = {name: tidy_ids(cells).drop_nulls().str.to_lowercase() for name, cells in columns.items()}
    if len(filled) < 2:
        return []
    seen = pl.concat([cells.unique() for cells in filled.values()])
    shared = seen.filter(seen.is_duplicated()).unique().implode()
    shares = {name: int(cells.is_in(shared).sum()) / len(cells) for name, cells in filled.items()}
    if strictly and len(filled) <= 4:
        # Columns of small whole-number ids overlap too, but one has far more values than another.
        sizes = [cells.n_unique() for cells in filled.values()]
        return list(filled) if min(shares.values()) >= 0.8 and max(sizes) <= 1.5 * min(sizes) + 1 else []
    # A worker who labelled little may share nothing by chance. A full column that shares nothing is a note.
    few = max(3, max(map(len, filled.values())) / 2)
    workers = [name for name in filled if shares[name] or len(filled[name]) < few]
    answers = pl.concat([filled[name] for name in workers] or [seen])
    is_scale = sum(share >= 0.5 for share in shares.values()) > 0.6 * len(filled)
    return workers if is_scale and not looks_typed(answers.n_unique(), len(answers)) else []


def _set_apart(table: Table, options: Options) -> list[str]:
    """Columns of a wide table that are no worker's."""
    row_names = table.columns[:1] if table.first_is_unnamed else []
    return [*row_names, *extra_columns(table, options).values(), *map(str, candidates(table.columns, "time"))]


def _key_column(table: Table, columns: dict[str, pl.Series], options: Options) -> str | None:
    """The column that names the rows, if there is one."""
    if options.item is not None:
        return table.require(options.item)
    filled = [name for name, values in columns.items() if values.count()]
    if named := candidates(filled, "item") or candidates(filled[:1], "worker"):
        return str(named[0])
    if len(filled) < 2 or options.layout == "pyibcc-table":
        return None
    first = columns[filled[0]].drop_nulls()
    is_unnamed = table.first_is_unnamed and filled[0] == table.columns[0]
    is_complete = len(first) >= max(values.count() for values in columns.values())
    is_distinct = (
        first.n_unique() == len(first) > max(columns[name].drop_nulls().n_unique() for name in filled[1:])
    )
    return filled[0] if is_unnamed or (is_complete and is_distinct) else None


def _read_wide(table: Table, columns: dict[str, pl.Series], options: Options, is_pyibcc: bool) -> Dump:
    key = None if is_pyibcc else _key_column(table, columns, options)
    extra = {name: columns[old] for name, old in extra_columns(table, options).items()}
    apart = {
        key,
        *_set_apart(table, options),
    }
    if table.has_header and (truths := [name for name in candidates(columns, "truth") if name not in apart]):
        notify(f"The column {truths[0]!r} was read as a worker. If it is gold, pass {flag('gold_field')}.")
    n_rows = len(next(iter(columns.values())))
    items = pl.int_range(n_rows, eager=True) if key is None else columns[key]
    items = tidy_ids(items if table.is_typed else items.cast(pl.String))
    parts = []
    for number, (name, values) in enumerate(columns.items()):
        if name not in apart and values.count():
            worker = name if table.has_header else str(number - (key is not None))
            part = pl.DataFrame({"item": items, "label": values, **extra}).with_row_index("row")
            parts.append(part.drop_nulls("label").with_columns(worker=pl.lit(worker)))
    if not parts:
        raise InputError(f"{table.name} has no labels.")
    rows = pl.concat(parts, how="vertical_relaxed").sort("row", maintain_order=True)
    if rows["label"].dtype.is_float():
        rows = rows.drop_nans("label")
        if (rows["label"] % 1 == 0).all():  # Blanks turn a frame's whole numbers into floats.
            rows = rows.with_columns(pl.col("label").cast(pl.Int64, strict=False))
    by_worker = key is not None and options.item is None and bool(candidates([key], "worker"))
    if by_worker:
        rows = rows.rename({"item": "worker", "worker": "item"})
    if options.layout == "auto":
        across, down = ("item", "worker") if by_worker else ("worker", "item")
        named = "numbered from 0" if key is None else f"named in column {key!r}"
        notify(
            f"{table.short_name} was read as a wide table: a column per {across}, and a row per {down}, {named}."
        )
    if is_pyibcc and "-1" not in texts(options.missing) and rows["label"].str.contains(r"^-1(\.0+)?$").any():
        notify(f"-1 was read as a score. If it marks an item not seen, pass {flag('missing', '-1')}.")
    question = LazyQuestion(lambda: answers_from(rows, table, options), n_answered=len(rows))
    return Dump("pyIBCC table" if is_pyibcc else f"wide {table.format}", [question])
