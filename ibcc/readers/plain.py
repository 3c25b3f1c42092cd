"""Tables with a row per label."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd
import polars as pl

from ibcc.data.columns import plain_header
from ibcc.data.ids import as_series, plain_index
from ibcc.data.spelling import tidy_ids
from ibcc.data.ticks import TICK
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import (
    MOST_GRADES,
    NOT_ASKED,
    are_mostly_numbers,
    as_floats,
    as_one_choice,
    box_numbers,
    has_several_ticks,
    in_words,
    is_typed_text,
    is_unshared,
    joined,
    list_mark,
    look_merged,
    split_on,
    ticked_boxes,
    with_ticks,
)
from ibcc.readers.dates import with_times
from ibcc.readers.mark_tables import from_table, holds_marks
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import ITEM, Answers, Dump, LazyQuestion, TaskKind
from ibcc.readers.roles import Roles, find_roles, finer_items
from ibcc.readers.table import Columns, Table, text_of

_INDEX_OF = {"item": "items", "worker": "workers", "label": "answers"}
_CORE = ("item", "worker", "label", "time", "row_key", "account", "is_gold")
_MOST_TASKS = 1000
_TYPED = re.compile(r"column '(text|transcription)'", re.IGNORECASE)


def read_long(table: Table, options: Options, roles: Roles | None = None) -> Dump:
    """Read a table with a row per label: a question for each task, and for each column of answers."""
    roles = roles or find_roles(table, options)
    rows, id_types = _rows(table, roles, options)
    about = {"item": in_words(roles.items), "worker": in_words([roles.others["worker"]])} | table.origins
    questions = []
    for (task, option), part in _by_task(rows, roles.others.keys() & {"task", "option"}).items():
        for name, columns, own in _with_labels(table, part, roles):
            key, taken = ".".join(filter(None, (task, name))) or None, {"label": in_words(columns)} | about
            question = question_from(own, table, options, taken, key, is_one_of_several=name is not None)
            answers = question.load()
            answers.id_types, answers.finer_items = id_types, partial(finer_items, table, roles)
            answers.left_out += Counter(
                {"other task": len(rows) - len(part), "not asked": len(part) - len(own)}
            )
            questions.append(replace(question, option=option))
    return Dump(table.format, _options_gathered(questions))


def _rows(table: Table, roles: Roles, options: Options) -> tuple[pl.DataFrame, dict[str, str]]:
    """The columns under their roles' names, with clean ids and times, and `Answers.id_types`."""
    items = {f"item {at}": name for at, name in enumerate(roles.items)}
    labels = {f"label {name}": name for name in roles.labels}
    wanted = items | labels | roles.others | roles.geometry | extra_columns(table, options)
    rows, id_types = _read_typed(table, wanted) if table.is_typed else (table.read(wanted), {})
    if "tainted" in rows.columns:
        # CrowdFlower marks the work of those who failed its test questions.
        is_tainted = box_numbers(text_of(rows["tainted"])).eq_missing(1.0)
        table.faults.left_out += Counter(tainted=int(is_tainted.sum()))
        rows = rows.filter(~is_tainted)
    names_dates = bool(re.search("date|created|submit", plain_header(roles.others.get("time"))))
    rows = with_times(table, rows, options, are_dates=names_dates or "workbook" in table.format)
    for name in (*items, "worker"):
        if not table.is_settled and look_merged(rows[name]):
            notify(
                f"The blanks in column {wanted[name]!r} were read as the value above, as for merged cells."
            )
            rows = rows.with_columns(rows[name].forward_fill())
    workers = rows["worker"]
    if "account" in rows.columns and workers.has_nulls():  # Someone who was not logged in has only a name.
        workers = text_of(workers).fill_null(text_of(rows["account"]))
    rows = rows.with_columns(item=joined(tidy_ids(rows[name]) for name in items), worker=tidy_ids(workers))
    return rows.drop(items), id_types


def _with_labels(
    table: Table, rows: pl.DataFrame, roles: Roles
) -> Iterator[tuple[str | None, list[str], pl.DataFrame]]:
    """For each question in these rows: its name if there are several, its columns, and its rows with a `label`."""
    for box in (f"label {name}" for name in roles.labels if roles.are_boxes):
        # A row of totals has no worker.
        numbers = box_numbers(text_of(rows[box])).set(rows["worker"].is_null(), None)
        is_stray = (numbers != 0) & (numbers != 1)
        rows = table.reject(rows.with_columns(ticked=numbers == 1), is_stray, box, "{} is neither 0 nor 1")
        rows = rows.drop(box).rename({"ticked": box})
    cells = {name: rows[f"label {name}"] for name in roles.labels}
    rows = rows.drop(f"label {name}" for name in roles.labels)
    if roles.geometry:
        yield None, list(roles.geometry.values()), rows
    elif roles.are_boxes:
        yield None, roles.labels, rows.with_columns(label=_from_boxes(cells))
    elif len(cells) == 1:
        yield None, roles.labels, rows.with_columns(label=cells[roles.labels[0]])
    else:
        for name, column in cells.items():
            text = text_of(column)
            is_asked = text.is_not_null() & ((text != NOT_ASKED) | (text == "+").any())
            yield name, [name], rows.with_columns(label=column).filter(is_asked)


def _from_boxes(cells: Columns) -> pl.Series:
    """Ticked labels from a boolean column for each answer, or plain ones if no row ticks two."""
    shared = re.sub(r"[^._:/ \[]*$", "", os.path.commonprefix(list(cells)))  # noqa: RUF071
    ticks = pl.DataFrame({name.removeprefix(shared): box for name, box in cells.items()})
    # panoptes-aggregation has a column for no answer.
    ticks = ticks.drop("None", strict=False) if shared == "data." else ticks
    labels = ticked_boxes(ticks.to_dict())
    is_blank = ticks.select(pl.all_horizontal(pl.all().is_null())).to_series()
    has_zeros = not all(box.all() for box in ticks)
    is_choice = not has_several_ticks(labels)
    return labels.set(is_blank, None) if has_zeros or is_choice else labels


def question_from(
    rows: pl.DataFrame,
    table: Table,
    options: Options,
    taken: dict[str, str],
    task: str | None = None,
    is_one_of_several: bool = False,
) -> LazyQuestion:
    """The question in rows of `item`, `worker` and a `label` or a mark's geometry. `taken` says whence they came."""
    kind: TaskKind = "single"
    if "label" not in rows.columns:
        rows, kind = from_table(rows), "drawing"
    elif rows["label"].dtype == pl.String or rows["label"].dtype.is_nested():
        rows = rows.with_columns(text_of(rows["label"]))
        if not options.free_text:
            rows, kind = _with_lists_read(rows, table, options)
        elif not (table.is_typed or is_one_of_several):
            rows = rows.with_columns(pl.col("label").fill_null(""))
        may_be_typed = is_one_of_several or _TYPED.search(taken["label"])
        if kind == "single" and may_be_typed and not options.free_text:
            kind = _kind_of(rows.drop_nulls("label"))
    if kind == "drawing":
        taken = taken | {"label": f"{taken['label']}, with a worker's marks on an item counted as one row"}
    answers = answers_from(rows, table, options, taken)
    if kind == "multiple" and answers.gold is not None:
        answers.gold = answers.gold.with_columns(with_ticks(text_of(answers.gold["label"]))).drop_nulls()
    question = LazyQuestion(lambda: answers, task, kind=kind, n_answered=len(rows))
    return replace(question, load_whole=question.load) if kind == "drawing" else question


def _with_lists_read(rows: pl.DataFrame, table: Table, options: Options) -> tuple[pl.DataFrame, TaskKind]:
    """The rows with labels that list marks or options in their usual form, and the kind of their question."""
    distinct = rows["label"].unique()
    if not distinct.str.contains(r"^[\[{(]|[\n\x1f]").any():
        may_join = not options.one_choice and distinct.str.contains("[;|,]").any()
        if may_join and (mark := list_mark(rows["label"])):
            labels = split_on(rows["label"], mark)
            if labels.str.ends_with(TICK).any():
                notify(
                    f"Labels with {mark!r} in them were read as several ticks. "
                    f"If each is one answer, pass {flag('one_choice', True)}."
                )
                return rows.with_columns(label=labels), "multiple"
        return rows, "single"
    if holds_marks(rows["label"]):
        return from_table(rows), "drawing"
    labels = with_ticks(rows["label"])
    rows = rows.with_columns(ticks=labels if options.option or options.one_choice else as_one_choice(labels))
    is_bad = labels.is_null() & rows["label"].is_not_null()
    fault = "the label {} is neither one answer nor a list of options (`ibcc median` takes others)"
    rows = table.reject(rows, is_bad, "label", fault).with_columns(label="ticks")
    return rows, "multiple" if rows["label"].str.ends_with(TICK).any() else "single"


def _kind_of(rows: pl.DataFrame) -> TaskKind:
    """Whether answers were chosen from a list, or typed as numbers or text."""
    labels = rows["label"]
    if are_mostly_numbers(labels) and as_floats(labels).drop_nulls().n_unique() > MOST_GRADES:
        return "number"
    is_text = is_typed_text(labels) or (labels.n_unique() >= 10 and is_unshared(labels, rows["item"]))
    return "text" if is_text else "single"


def _options_gathered(questions: list[LazyQuestion]) -> list[LazyQuestion]:
    """The yes/no questions that `convert_labels` wrote for a task's options as one again, where nothing is lost."""
    gathered = []
    for _, group in itertools.groupby(questions, lambda question: question.task):
        first, *others = parts = list(group)
        answers, rows = first.load(), [one.load().rows for one in parts]
        is_alike = all(
            one.drop("label").equals(rows[0].drop("label"))
            and text_of(one["label"]).is_in(["yes", "no"]).sum() == len(one)
            for one in rows
        )
        if others and is_alike and answers.gold is None and all(one.option for one in parts):
            boxes = {str(one.option): own["label"] == "yes" for one, own in zip(parts, rows, strict=True)}
            answers.rows = answers.rows.with_columns(label=ticked_boxes(boxes))
            parts = [replace(first, option=None, kind="multiple")]
        gathered += parts
    return gathered


def extra_columns(table: Table, options: Options) -> dict[str, str]:
    """The columns that `gold_field` and `item_fields` name, under the names that `answers_from` expects."""
    extra = {f"field {name}": table.require(name) for name in texts(options.item_fields)}
    return extra | ({"gold": table.require(options.gold_field)} if options.gold_field else {})


def answers_from(rows: pl.DataFrame, table: Table, options: Options, taken: dict[str, str]) -> Answers:
    """`Answers` from a table's rows, with their gold and item fields set apart. `taken` says whence they came."""
    core = rows.select(name for name in _CORE if name in rows.columns)
    answers = Answers(core, table.faults.left_out.copy(), details={"columns": taken})
    if "gold" in rows.columns:
        answers.gold = rows.select("item", label="gold").drop_nulls().unique()
    if "group" in rows.columns:
        groups = rows.select("worker", "group").drop_nulls().unique(maintain_order=True)
        # Otherwise these are groups of items.
        if len(groups) and groups["worker"].is_unique().all():
            workers = plain_index(as_series(groups["worker"])).rename("worker")
            answers.details["worker_groups"] = pd.Series(
                text_of(groups["group"]).to_list(), workers, name="group"
            )
    if names := texts(options.item_fields):
        answers.item_fields = pl.DataFrame(
            {ITEM: rows["item"], **{name: rows[f"field {name}"] for name in names}}
        )
    return answers


def _read_typed(table: Table, wanted: Mapping[str, str]) -> tuple[pl.DataFrame, dict[str, str]]:
    """Read with integers narrowed batch by batch, which halves the memory that a large file needs."""
    batches, id_types = [], {}
    for batch in table.batches(wanted):
        for values in batch:
            if (index := _INDEX_OF.get(role := values.name.partition(" ")[0])) is None:
                continue
            if values.dtype.is_nested() and role != "label":
                raise InputError(f"{table.name}: the {role} column holds {values.dtype}, not single values.")
            if values.dtype == pl.Int64:
                id_types[index] = "int64"
                narrow = values.cast(pl.Int8 if role == "label" else pl.Int32, strict=False)
                batch = batch.with_columns(narrow if narrow.null_count() == values.null_count() else values)
            elif values.dtype == pl.Categorical:
                batch = batch.with_columns(values.cast(pl.String))
        if "time" in wanted and isinstance(kind := batch["time"].dtype, pl.Datetime) and kind.time_zone:
            batch = batch.with_columns(pl.col("time").dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        batches.append(batch)
    return pl.concat(batches, how="vertical_relaxed", rechunk=True), id_types


def _by_task(rows: pl.DataFrame, parts: Collection[str]) -> dict[tuple[str | None, str | None], pl.DataFrame]:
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
