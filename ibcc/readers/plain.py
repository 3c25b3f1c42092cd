"""Tables with a row per label, and gold files."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd
import polars as pl

from ibcc.data.columns import candidates, find_columns, plain_header
from ibcc.data.ids import as_series, plain_index
from ibcc.data.spelling import note_blank_looking, respell, tidy_ids
from ibcc.data.ticks import TICK
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import (
    MOST_GRADES,
    NOT_ASKED,
    Columns,
    as_one_choice,
    box_numbers,
    in_words,
    is_typed_text,
    is_unshared,
    joined,
    list_mark,
    split_on,
    ticked_boxes,
    with_ticks,
)
from ibcc.readers.dates import with_times
from ibcc.readers.marks import from_table, holds_marks
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import ITEM, Answers, Dump, Kind, LazyQuestion
from ibcc.readers.roles import Roles, find_roles, finer_items
from ibcc.readers.table import LINE, Table, text_of

_INDEX_OF = {"item": "items", "worker": "workers", "label": "answers"}
_MOST_TASKS = 1000
_TYPED = re.compile(r"column '(text|transcription)'", re.IGNORECASE)
_SAMPLING = ("gold_sample", "audit_key")


def read_long(table: Table, options: Options, roles: Roles | None = None) -> Dump:
    """Read a table with a row per label: a question for each task, and for each column of answers."""
    roles = roles or find_roles(table, options)
    items = {f"item {at}": name for at, name in enumerate(roles.items)}
    labels = {f"label {name}": name for name in roles.labels}
    wanted = items | labels | roles.others | roles.geometry | extra_columns(table, options)
    rows, id_types = _read_typed(table, wanted) if table.is_typed else (table.read(wanted), {})
    time = plain_header(roles.others.get("time"))
    rows = with_times(
        table, rows, options, bool(re.search("date|created|submit", time)) or "workbook" in table.format
    )
    # Someone who was not logged in has a name and no id.
    is_partly_named = "account" in rows.columns and rows["worker"].has_nulls()
    workers = (
        text_of(rows["worker"]).fill_null(text_of(rows["account"])) if is_partly_named else rows["worker"]
    )
    rows = rows.with_columns(item=joined(tidy_ids(rows[name]) for name in items), worker=tidy_ids(workers))
    taken = {"item": roles.items, "worker": [roles.others["worker"]]}
    about = {role: in_words(names) for role, names in taken.items()} | table.origins
    questions = []
    for (task, option), part in _by_task(rows.drop(items), roles.others.keys() & {"task", "option"}).items():
        for name, columns, own in _with_labels(table, part, roles):
            words = {"label": in_words(columns)} | about
            question = question_from(
                own, table, options, words, ".".join(filter(None, (task, name))) or None, name is not None
            )
            answers = question.load()
            answers.id_types, answers.finer_items = id_types, partial(finer_items, table, roles)
            answers.left_out += Counter(
                {"other task": len(rows) - len(part), "not asked": len(part) - len(own)}
            )
            questions.append(replace(question, option=option))
    return Dump(table.format, _options_gathered(questions))


def _with_labels(
    table: Table, rows: pl.DataFrame, roles: Roles
) -> Iterator[tuple[str | None, list[str], pl.DataFrame]]:
    """For each question in these rows: its name if there are several, its columns, and its rows with a `label`."""
    for box in (f"label {name}" for name in roles.labels if roles.are_boxes):
        rows = rows.with_columns(pl.when(pl.col("worker").is_not_null()).then(rows[box]).alias(box))
        is_stray = ~box_numbers(text_of(rows[box])).is_in([0.0, 1.0])
        rows = table.reject(rows, is_stray, box, "{} is neither 0 nor 1")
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
    """Ticked labels from a column for each answer, or plain ones if no row ticks two."""
    shared = re.sub(r"[^._:/ \[]*$", "", os.path.commonprefix(list(cells)))  # noqa: RUF071
    ticks = pl.DataFrame(
        {name.removeprefix(shared): box_numbers(text_of(one)) == 1 for name, one in cells.items()}
    )
    # panoptes-aggregation has a column for no answer.
    ticks = ticks.drop("None", strict=False) if shared == "data." else ticks
    labels = ticked_boxes(ticks.to_dict())
    is_blank = ticks.select(pl.all_horizontal(pl.all().is_null())).to_series()
    has_zeros = not all(box.all() for box in ticks)
    is_choice = not labels.str.contains(f"{TICK}.").any()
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
    kind: Kind = "single"
    if "label" not in rows.columns:
        rows, kind = from_table(rows), "drawing"
    elif rows["label"].dtype == pl.String or rows["label"].dtype.is_nested():
        rows = rows.with_columns(text_of(rows["label"]))
        if not options.free_text:
            rows, kind = _with_lists_read(rows, table, options)
        elif not (table.is_typed or is_one_of_several):
            rows = rows.with_columns(pl.col("label").fill_null(""))
        if (
            kind == "single"
            and not options.free_text
            and (is_one_of_several or _TYPED.search(taken["label"]))
        ):
            kind = _kind_of(rows.drop_nulls("label"))
    answers = answers_from(rows, table, options)
    if kind == "drawing" and "label" in taken:
        taken = taken | {"label": f"{taken['label']}, with a worker's marks on an item counted as one row"}
    answers.details["columns"] = taken
    if kind == "multiple" and answers.gold is not None:
        answers.gold = answers.gold.with_columns(with_ticks(text_of(answers.gold["label"]))).drop_nulls()
    question = LazyQuestion(lambda: answers, task, kind=kind, n_answered=len(rows))
    return replace(question, load_whole=question.load) if kind == "drawing" else question


def _with_lists_read(rows: pl.DataFrame, table: Table, options: Options) -> tuple[pl.DataFrame, Kind]:
    """The rows with labels that list marks or options in their usual form, and the kind of their question."""
    distinct = rows["label"].unique()
    if not distinct.str.contains(r"^[\[{(]|[\n\x1f]").any():
        may_join = not options.one_choice and distinct.str.contains("[;|,]").any()
        if may_join and (mark := list_mark(rows["label"])):
            labels = split_on(rows["label"], mark)
            if labels.str.ends_with(TICK).any():
                notify(
                    f"Labels with {mark!r} in them were read as several ticks. "
                    "If each is one answer, pass --one-choice (one_choice=True in Python)."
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


def _kind_of(rows: pl.DataFrame) -> Kind:
    """Whether answers were chosen from a list, or typed as numbers or text."""
    labels = rows["label"]
    numbers = labels.cast(pl.Float64, strict=False).drop_nulls()
    if 2 * len(numbers) > len(labels) and numbers.n_unique() > MOST_GRADES:
        return "number"
    return (
        "text"
        if is_typed_text(labels) or (labels.n_unique() >= 10 and is_unshared(labels, rows["item"]))
        else "single"
    )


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


def answers_from(rows: pl.DataFrame, table: Table, options: Options) -> Answers:
    """`Answers` from a table's rows, with their gold and item fields set apart."""
    core = [
        name for name in ("item", "worker", "label", "time", "row_key", "account") if name in rows.columns
    ]
    answers = Answers(rows.select(core), table.faults.left_out.copy())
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


def gold_in(table: Table, options: Options) -> pd.DataFrame:
    """By item, the `truth` and the columns that say how it was sampled. Rows that lack either are left out."""
    if len(table.columns) == 1:
        rows = _one_class_a_line(table)
    elif (
        len(table.columns) == 3
        and all(map(str.isdigit, table.columns))
        and not (options.columns or table.is_typed)
    ):
        rows = _in_pyibcc_order(table)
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
        is_bare = not table.has_header or all(map(str.isdigit, table.columns))
        if is_bare and "-1" in classes and ("0" in classes or len(table.columns) == 1):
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
    """pyIBCC's and MACE's form: the first line is the class of item 0, and a blank line is unknown."""
    (name,) = table.columns
    if any(candidates([name], role) for role in ("truth", "label", "item")) or table.is_typed:
        raise InputError(f"{table.name} has only the column {name!r}. Gold needs an item and a truth column.")
    rows = table.read({"truth": name})
    if table.has_header:  # A class that never recurs was taken for one.
        rows = pl.concat([pl.DataFrame({"truth": name, LINE: table.header_line}, rows.schema), rows])
    return rows.select(item=(pl.col(LINE) - 1 - table.n_title_lines).cast(pl.String), truth="truth")


def _in_pyibcc_order(table: Table) -> pl.DataFrame:
    """Item and class from a file with no header. pyIBCC's third column is the item's type."""
    item, truth, _ = table.columns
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
        found = find_columns(names, ["item", "truth"], item=options.item, truth=options.label)
    except InputError as error:
        advice = str(error).replace("Name it with --item (item= in Python)", "Call it 'item'")
        raise InputError(f"{table.name}: {advice}") from None
    return {role: str(name) for role, name in found.items()}
