"""Tables with a row per label, and gold files."""

import re
from collections.abc import Mapping
from functools import partial

import pandas as pd
import polars as pl

from ibcc.data.columns import candidates, find_columns, plain_header, splitting_columns
from ibcc.data.ids import as_series, plain_index
from ibcc.data.spelling import note_blank_looking, respell, tidy_ids
from ibcc.data.ticks import ticked
from ibcc.errors import InputError, listing, notify
from ibcc.readers.dates import with_times
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import ITEM, Answers, Dump, LazyQuestion
from ibcc.readers.table import LINE, Table

_INDEX_OF = {"item": "items", "worker": "workers", "label": "answers"}
_MOST_TASKS = 1000
_SAMPLING = ("gold_sample", "audit_key")


def read_long(table: Table, options: Options, columns: Mapping[str, str] | None = None) -> Dump:
    """Read a table of item, worker, label and perhaps time, task and option."""
    if columns is None:
        try:
            roles = ["item", "worker", "label", *["time"] * (options.time != "none")]
            found = find_columns(table.columns, roles, **options.columns)
        except InputError as error:
            raise InputError(f"{table.name}: {error}") from None
        columns = {role: str(name) for role, name in found.items()}
    parts = splitting_columns(table.columns, columns)
    wanted = dict(columns) | parts | extra_columns(table, options)
    rows, id_types = _read_typed(table, wanted) if table.is_typed else (table.read(wanted), {})
    are_dates = (
        re.search("date|created|submit", plain_header(columns.get("time"))) or "workbook" in table.format
    )
    rows = with_times(table, rows, options, bool(are_dates))
    rows = rows.with_columns(tidy_ids(rows["item"]), tidy_ids(rows["worker"]))
    rows, has_lists = _with_lists_ticked(table, rows, options)
    if options.free_text and rows["label"].dtype == pl.String and not table.is_typed:
        rows = rows.with_columns(pl.col("label").fill_null(""))

    def load(part: pl.DataFrame) -> Answers:
        answers = answers_from(part, table, options)
        answers.id_types = id_types
        if len(part) < len(rows):
            answers.left_out["other task"] = len(rows) - len(part)
        return answers

    groups = _by_task(rows, list(parts))
    questions = [
        LazyQuestion(
            partial(load, part), task, option, "multiple" if has_lists else "single", n_answered=len(part)
        )
        for (task, option), part in groups.items()
    ]
    return Dump(table.format, questions)


def extra_columns(table: Table, options: Options) -> dict[str, str]:
    """The columns that `gold_field` and `item_fields` name, under the names that `answers_from` expects."""
    extra = {f"field {name}": table.require(name) for name in texts(options.item_fields)}
    return extra | ({"gold": table.require(options.gold_field)} if options.gold_field else {})


def answers_from(rows: pl.DataFrame, table: Table, options: Options) -> Answers:
    """`Answers` from a table's rows, with their gold and item fields set apart."""
    core = [name for name in ("item", "worker", "label", "time", "row_key") if name in rows.columns]
    answers = Answers(rows.select(core), table.faults.left_out.copy())
    if "gold" in rows.columns:
        answers.gold = rows.select("item", label="gold").drop_nulls().unique()
    if names := texts(options.item_fields):
        answers.item_fields = pl.DataFrame(
            {ITEM: rows["item"], **{name: rows[f"field {name}"] for name in names}}
        )
    return answers


def _read_typed(table: Table, wanted: Mapping[str, str]) -> tuple[pl.DataFrame, dict[str, str]]:
    """Read with integers narrowed batch by batch, which halves the memory that a large file needs."""
    batches, id_types = [], {}
    for batch in table.batches(wanted):
        for role, index in _INDEX_OF.items():
            values = batch[role]
            if values.dtype.is_nested() and (role != "label" or values.dtype != pl.List):
                raise InputError(f"{table.name}: the {role} column holds {values.dtype}, not single values.")
            if values.dtype == pl.Int64:
                id_types[index] = "int64"
                narrow = values.cast(pl.Int8 if role == "label" else pl.Int32, strict=False)
                batch = batch.with_columns(narrow if narrow.null_count() == values.null_count() else values)
            elif values.dtype == pl.Categorical:
                batch = batch.with_columns(values.cast(pl.String))
        if "time" in wanted and isinstance(kind := batch["time"].dtype, pl.Datetime) and kind.time_zone:
            batch = batch.with_columns(pl.col("time").dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        batches.append(batch if batch.schema.get("time") == pl.String else batch.drop(LINE))
    return pl.concat(batches, how="vertical_relaxed", rechunk=True), id_types


def _with_lists_ticked(table: Table, rows: pl.DataFrame, options: Options) -> tuple[pl.DataFrame, bool]:
    """Labels that are lists answer a multiple-answer question."""
    labels = rows["label"]
    if labels.dtype == pl.List and not options.free_text:
        lists = [None if cell is None else ticked(map(str, cell)) for cell in labels.to_list()]
        return rows.with_columns(label=pl.Series(lists, dtype=pl.String)), True
    if not table.holds_json or options.free_text or not labels.str.contains(r"^[\[{]").any():
        return rows, False
    is_list = 2 * labels.str.starts_with("[").sum() > labels.count()
    cleaned = ticked_lists(labels) if is_list else labels
    bad = (
        labels.is_not_null() & cleaned.is_null()
        if is_list
        else labels.str.contains(r'^(\[["\d\]\[{]|\{["}])')
    )
    fault = f"the label {{}} is not {'a list of options' if is_list else 'one answer'} (`ibcc median` takes others)"
    rows = table.reject(rows.with_columns(cleaned=cleaned), bad, "label", fault)
    return rows.with_columns(label="cleaned").drop("cleaned"), is_list


def ticked_lists(cells: pl.Series) -> pl.Series:
    """JSON lists of options as ticked labels, and anything else as null."""
    from ibcc.readers.json_text import decode_list

    lists = {text: decode_list(text) for text in cells.drop_nulls().unique()}
    new = {text: ticked(found) for text, found in lists.items() if found is not None}
    return cells.replace_strict(new, default=None, return_dtype=pl.String)


def _by_task(rows: pl.DataFrame, parts: list[str]) -> dict[tuple[str | None, str | None], pl.DataFrame]:
    """Split the rows if a task or option column asks several things about the same item."""
    if not parts or rows.select("item", *parts).n_unique() == rows["item"].n_unique():
        return {(None, None): rows}
    keys = [
        pl.col(name).cast(pl.String) if name in parts else pl.lit(None, pl.String)
        for name in ("task", "option")
    ]
    rows = rows.with_columns(task=keys[0].fill_null("label"), option=keys[1])
    if rows.select("task", "option").n_unique() > _MOST_TASKS:
        raise InputError(
            f"The columns {listing(parts)} split the labels into over {_MOST_TASKS:,} questions. "
            f"If one of them is the item, name it with {flag('item')}; otherwise remove it."
        )
    return rows.partition_by("task", "option", as_dict=True)  # type: ignore[return-value]


def gold_in(table: Table, options: Options) -> pd.DataFrame:
    """By item, the `truth` and the columns that say how it was sampled. Rows that lack either are left out."""
    if len(table.columns) == 1:
        rows = _one_class_a_line(table)
    else:
        sampling = {name: column for name in _SAMPLING if (column := table.find(name))}
        names = [name for name in table.columns if name not in sampling.values()]
        rows = table.read(_gold_columns(table, names, options) | sampling, ragged=True).drop(LINE)
    rows = rows.with_columns(tidy_ids(rows["item"]))
    if any(column.dtype.is_nested() for column in rows):
        raise InputError(f"{table.name}: gold needs one class for each item, not a list.")
    if rows["truth"].dtype == pl.String:
        spelt = respell(dict(rows["truth"].drop_nulls().value_counts().rows()), **options.spelling)
        classes = set(spelt.values()) - {None}
        if not table.has_header and "-1" in classes and ("0" in classes or len(table.columns) == 1):
            notify(
                f"{table.short_name} has no header, so -1 means unknown, as in pyIBCC. Add a header if it is a class."
            )
            spelt = {text: None if name == "-1" else name for text, name in spelt.items()}
        note_blank_looking(set(filter(None, spelt.values())), "gold label")
        rows = rows.with_columns(pl.col("truth").replace_strict(spelt, default=None, return_dtype=pl.String))
    rows = rows.drop_nulls(["item", "truth"]).drop_nans().unique(maintain_order=True)
    if not len(rows):
        raise InputError(f"{table.name} gives no item a class.")
    items, truths = (plain_index(as_series(rows[name])) for name in ("item", "truth"))
    sampled = {name: rows[name].cast(pl.String).to_list() for name in _SAMPLING if name in rows.columns}
    return pd.DataFrame({"truth": truths, **sampled}, items.rename("item"))


def _one_class_a_line(table: Table) -> pl.DataFrame:
    """pyIBCC's form: the first line is the class of item 0."""
    rows = table.read({"truth": table.columns[0]})
    if table.has_header:
        raise InputError(
            f"{table.name} has only the column {table.columns[0]!r}. Gold needs an item and a truth column."
        )
    return rows.select(item=(pl.col(LINE) - 1).cast(pl.String), truth="truth")


def _gold_columns(table: Table, names: list[str], options: Options) -> dict[str, str]:
    """The item and truth columns by name or, if there are only two, by place."""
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
