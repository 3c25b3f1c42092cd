"""Several files as one input."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import polars as pl

from ibcc.data.columns import candidates
from ibcc.data.spelling import fold
from ibcc.errors import InputError, notify
from ibcc.readers.cells import (
    is_bookkeeping,
    varies_within,
)
from ibcc.readers.options import BY_FILE, Options, flag
from ibcc.readers.questions import (
    DUPLICATE,
    Answers,
    Dump,
    LazyQuestion,
    stable_keys,
)
from ibcc.readers.table import LINE, Table, file_names, rebuilt


def stacked(tables: Sequence[Table], options: Options) -> Table:
    """A file for each worker as one table, whose workers are the files' names."""
    frames = []
    for table, name in zip(tables, file_names(tables), strict=True):
        names = ["item", "label"] if not table.has_header and len(table.columns) == 2 else table.columns
        wanted = {f"column {new}": old for new, old in zip(names, table.columns, strict=True)}
        frames.append(table.read_text(wanted).with_columns(worker=pl.lit(name)))
    rows = pl.concat(frames, how="diagonal")
    cells = {name.removeprefix("column "): rows[name] for name in rows.columns if name.startswith("column ")}
    cells = {name: column for name, column in cells.items() if not candidates([name], "worker")}
    for name, column in cells.items():
        # doccano writes a list even for one choice, and an empty one for a text that is not yet labelled.
        if not column.str.contains(r'^\[.*"\s*,').any():
            cells[name] = column.replace("[]", None)
    if not options.item and (text := cells.get("text")) is not None and "id" in cells:
        has_other_label = len([name for name in cells if not is_bookkeeping(name)]) > 1
        # Each project numbers its own copies of the texts.
        if has_other_label and text.is_duplicated().any() and varies_within(text, cells["id"]):
            del cells["id"]
    built = rebuilt(tables[0], {"worker": rows["worker"], **cells}, rows[LINE], options)
    built.origins = {"worker": "the files"}
    for table in tables[1:]:
        built.faults.left_out += table.faults.left_out
    return built


def merge_dumps(dumps: Sequence[Dump], names: Sequence[str], options: Options) -> Dump:
    """Questions of the same name are one question. So are the only questions of several files."""
    everything = [question for dump in dumps for question in dump.questions]
    alone = all(len(dump.questions) == 1 for dump in dumps) and any(one.task is None for one in everything)
    # Each worker may have typed the names into a tool of their own.
    by_file = [{one.task for one in dump.questions if one.task} for dump in dumps]
    case_matters = any(len(set(map(fold, tasks))) < len(tasks) for tasks in by_file)
    groups: dict[tuple[str | None, ...], dict[str, LazyQuestion]] = defaultdict(dict)
    for name, dump in zip(names, dumps, strict=True):
        for question in dump.questions:
            task = question.task if case_matters else fold(question.task or "")
            groups[() if alone else (question.workflow, task, question.option)][name] = question
    questions = [_as_one(group, options) for group in groups.values()]
    if len(questions) > 1 and any(question.task is None for question in questions):
        raise InputError(
            "Some of these files hold several tasks, and others do not name theirs. Read them apart."
        )
    return Dump(", ".join(dict.fromkeys(dump.format for dump in dumps)), questions, dumps[0].versions)


def _as_one(by_file: dict[str, LazyQuestion], options: Options) -> LazyQuestion:
    parts = list(by_file.values())

    def load(whole: bool = False) -> Answers:
        loaded = [one.load_whole() if whole and one.load_whole else one.load() for one in parts]
        return _join(loaded, list(by_file), options)

    return replace(
        next((one for one in parts if one.kind == "multiple"), parts[0]),
        load=load,
        load_whole=partial(load, whole=True) if all(one.load_whole for one in parts) else None,
        n_answered=sum(one.n_answered for one in parts),
        is_varied=len(parts) > 1 or parts[0].is_varied,
    )


def _join(parts: Sequence[Answers], names: Sequence[str], options: Options) -> Answers:
    """The same question's rows from several files, which have these `names`. A row that two share counts once."""
    if options.worker != BY_FILE and len(parts) == 1:
        return parts[0]
    frames = [part.rows for part in parts]
    details = _joined_details(parts)
    if options.worker == BY_FILE or (options.repeats is None and _workers_clash(frames)):
        if options.worker != BY_FILE:
            notify("The files use the same ids for different workers, so each file's workers bear its name.")
        frames = [_with_workers_of(name, rows, options) for name, rows in zip(names, frames, strict=True)]
        details = {"columns": {**details.get("columns", {}), "worker": "the files"}}
    answers = Answers(
        _stack(frames),
        sum((part.left_out for part in parts), Counter()),
        is_verbatim=all(part.is_verbatim for part in parts),
        id_types={role: kind for part in parts for role, kind in part.id_types.items()},
        finer_items=parts[0].finer_items,
        details=details,
    )
    for name in ("gold", "item_fields"):
        if found := [frame for part in parts if (frame := getattr(part, name)) is not None]:
            setattr(answers, name, _stack(found))
    if "row_key" in answers.rows.columns and answers.rows["row_key"].has_nulls():
        answers.rows = answers.rows.drop("row_key")
    if "row_key" in answers.rows.columns:
        answers.leave_out(DUPLICATE, ~pl.struct("row_key", "item", "worker", "label").is_first_distinct())
    if len(parts) > 1 and answers.rows["item"].is_unique().all():
        notify(
            f"The files share no item. If their ids differ, join them by another column with {flag('item')}."
        )
    return answers


def _joined_details(parts: Sequence[Answers]) -> dict[str, Any]:
    details = {name: value for part in reversed(parts) for name, value in part.details.items()}
    for name in details.keys() & {"worker_groups", "worker_names"}:
        by_worker = pd.concat([part.details[name] for part in parts if part.details.get(name) is not None])
        details[name] = by_worker[~by_worker.index.duplicated()]
    return details


def _workers_clash(frames: Sequence[pl.DataFrame]) -> bool:
    """Whether one id is different people in different files, as when each ran a tool on their own machine."""
    has_keys = all({"row_key", "time"} <= set(rows.columns) for rows in frames)
    if has_keys:
        known = _stack([rows.select("row_key", "worker", "time") for rows in frames]).unique()
        if 2 * known.select("row_key", "worker").is_duplicated().sum() > len(known):
            return True
    if any(rows["worker"].n_unique() > 1 for rows in frames):
        return False
    given = _stack([rows.select("item", "worker", "label").unique(["item", "worker"]) for rows in frames])
    return given.n_unique() > given.n_unique(["item", "worker"])


def _with_workers_of(name: str, rows: pl.DataFrame, options: Options) -> pl.DataFrame:
    is_one = options.worker == BY_FILE or rows["worker"].n_unique() == 1
    rows = rows.with_columns(worker=pl.lit(name) if is_one else name + " " + pl.col("worker").cast(pl.String))
    if "row_key" not in rows.columns:
        return rows
    return rows.with_columns(row_key=stable_keys(rows["row_key"], rows["worker"]))


def _stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if len({frame["time"].dtype.is_numeric() for frame in frames if "time" in frame.columns}) > 1:
        raise InputError("Some files give times as dates and others as numbers. Read them separately.")
    return pl.concat(frames, how="diagonal_relaxed")
