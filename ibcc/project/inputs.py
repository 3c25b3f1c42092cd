"""Reading a project's labels, and giving each task its part of the gold."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.data.merging import merge_by_item
from ibcc.data.problem import as_list
from ibcc.data.question import Question
from ibcc.data.ticks import options_of
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.kinds.base import model_of
from ibcc.project.anonymise import redact
from ibcc.project.task import (
    COUNTED,
    READING,
    WITHHELD,
    Key,
    Task,
    among,
)
from ibcc.readers.marks import mark_columns
from ibcc.readers.options import FOR_GOLD, NoExperts, texts
from ibcc.readers.reading import read_gold_table, read_project, read_table


def paths_in(*sources: Any) -> list[Path]:
    """The files among these sources, each of which may be a list."""
    flat = [one for source in sources for one in (source if isinstance(source, list | tuple) else [source])]
    return [Path(one).expanduser() for one in flat if isinstance(one, str | os.PathLike)]


def workers_of(questions: Iterable[Question]) -> pd.Index:
    """All who answered any of these questions."""
    first, *others = (question.labels.workers for question in questions)
    return first.append(others).unique()


def read(source: Any, options: Mapping[str, Any], held: Sequence[Task] = ()) -> list[Question]:
    """Each task's question. Under `anonymise` no notice names a worker, though the labels still do."""
    if models := [path for path in paths_in(source) if path.suffix == ".ibcc"]:
        raise InputError(
            f"{models[0]} is a saved model, where labels were expected. See --help for the order."
        )
    if withheld := [name for name, value in options.items() if isinstance(value, str) and value == WITHHELD]:
        raise InputError(f"An anonymous project does not keep the names in --{withheld[0]}. Give them again.")
    if options.get("by") is not None:
        options = {
            **options,
            "item_fields": list(dict.fromkeys([*texts(options.get("item_fields")), options["by"]])),
        }
    reading = among(options, READING)
    with collect_notices(quiet=bool(options.get("anonymise"))) as notices:
        try:
            questions = [Question(source)] if isinstance(source, Labels) else read_project(source, **reading)
        except NoExperts:
            # The experts of the fit need not take part in every batch.
            if not any(texts(task.options.get("experts")) == texts(options["experts"]) for task in held):
                raise
            questions = read_project(source, **reading | {"experts": None})
    questions = grouped(questions, options.get("groups"), [task.question for task in held])
    if not options.get("anonymise") or not notices:
        return questions
    names = {
        *texts(options.get("experts")),
        *texts(options.get("raters")),
        *workers_of(questions).astype(str),
    }
    redacted = {message: redact(message, names, questions[0].labels.sources) for message in notices}
    for message in redacted.values():
        notify(message)
    return [
        replace(
            one,
            labels=replace(
                one.labels, notices=tuple(redacted.get(each, each) for each in one.labels.notices)
            ),
        )
        for one in questions
    ]


def grouped(
    questions: list[Question], groups: Mapping[Any, Any] | None, held: Sequence[Question] = ()
) -> list[Question]:
    """The questions with these groups of workers. A member need only occur in one of them, or in one that is `held`."""
    if not groups:
        return questions
    workers = workers_of([*questions, *held])
    members = pd.Series({name: as_list(own) for name, own in groups.items()}).explode().dropna()
    code = match(members.tolist(), workers)
    if (code < 0).any():
        raise InputError(
            f"The group names {listing(members[code < 0])}, but the workers are {listing(workers)}."
        )
    declared = pd.Series(members.index.astype(str), workers[code])
    if declared.index.has_duplicates:
        raise InputError(
            f"{listing(declared.index[declared.index.duplicated()])} is named twice in the groups."
        )
    return [
        replace(
            one, labels=replace(one.labels, worker_groups=merge_by_item(one.labels.worker_groups, declared))
        )
        for one in questions
    ]


def with_gold(source: Any, tasks: Mapping[Key, Task]) -> dict[Key, Task]:
    """The tasks that the gold in `source` is for, each with its part.

    With several tasks, it says which in a `task` column or by a column for each, or its answers leave no doubt.
    """
    parts: dict[Key, Any] = dict.fromkeys(tasks, source)
    options = next(iter(tasks.values())).options
    if len(tasks) > 1:
        parts = _split(source, tasks) or {_sole_task(source, tasks, options): source}
    files = paths_in(source)
    name = files[0].name if files and not options.get("anonymise") else "gold"
    found = {}
    for key, part in parts.items():
        kind, reading = tasks[key].question.kind, among(options, FOR_GOLD)
        with collect_notices() as notices:
            if kind not in COUNTED:
                part = model_of(kind).read_gold(part, **reading)
            elif paths_in(part):
                part = read_gold_table(part, **reading)
        # The project may be anonymised later, when the file's name is no longer known.
        labels, noted = tasks[key].labels, (redact(each, (), files) for each in notices)
        task = tasks[key].with_labels(replace(labels, notices=(*labels.notices, *noted)))
        found[key] = task.with_gold(part, name)
    return found


def _split(source: Any, tasks: Mapping[Key, Task]) -> dict[Key, Any]:
    if isinstance(source, pd.Series | Mapping):
        return {}
    table = read_table(source)
    drawn = [key for key, task in tasks.items() if task.question.kind == "marks"]
    if "task" in table.columns:
        parts: dict[Key, Any] = {
            str(key): rows.drop("task") for (key,), rows in table.drop_nulls("task").group_by("task")
        }
        if unknown := parts.keys() - tasks.keys():
            raise InputError(
                f"The gold is for {listing(sorted(unknown))}, and the tasks are {listing(tasks)}."
            )
    elif len(drawn) == 1 and (mark_columns(table.columns) or "count" in table.columns):
        parts = {drawn[0]: table}
    else:
        named = [key for key in table.columns[1:] if key in tasks]
        parts = {key: table.select(item=pl.first(), truth=key) for key in named}
    return {key: rows for key, rows in parts.items() if "truth" not in rows.columns or rows["truth"].count()}


def _sole_task(source: Any, tasks: Mapping[Key, Task], options: Mapping[str, Any]) -> Key:
    with collect_notices(quiet=True):
        said = model_of("ticks").read_gold(source, **among(options, FOR_GOLD))
    offered = {key: task.labels.answers for key, task in tasks.items() if task.question.kind == "choice"}
    offered |= {
        key: pd.Index(options_of(task.labels)) for key, task in tasks.items() if task.question.kind == "ticks"
    }
    fitting = [key for key, answers in offered.items() if (match(said, answers, ignore_case=True) >= 0).all()]
    if len(fitting) != 1:
        raise InputError(
            f"The gold does not say which of the tasks {listing(fitting or tasks)} it is for. "
            "Give it a `task` column, or choose one with --task."
        )
    notify(f"The gold is taken to be for task {fitting[0]}, the only one that has its answers.")
    return fitting[0]
