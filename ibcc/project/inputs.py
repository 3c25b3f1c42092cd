"""Reading a project's labels, and giving each task its part of the gold."""

import os
from collections.abc import Mapping, Sequence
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
from ibcc.kinds.base import Key, QuestionModel, model_of
from ibcc.project.anonymise import redact, workers_of
from ibcc.project.task import COUNTED, READING, WITHHELD, Task, among, anonymised, require_taken
from ibcc.readers.mark_tables import mark_columns
from ibcc.readers.options import FOR_GOLD, NoExperts, texts
from ibcc.readers.reading import read_gold_table, read_project, read_table


def paths_in(*sources: Any) -> list[Path]:
    """The files among these sources, each of which may be a list."""
    flat = [one for source in sources for one in (source if isinstance(source, list | tuple) else [source])]
    return [Path(one).expanduser() for one in flat if isinstance(one, str | os.PathLike)]


def read_tasks(labels: Any, gold: Any, options: Mapping[str, Any]) -> dict[Key, Task]:
    """The tasks of a new project. Their `gold` takes the place of any that comes with the labels."""
    questions = read(labels, options)
    tasks = {one.key: Task(one, options, is_shared=len(questions) > 1) for one in questions}
    if options.get("anonymise"):
        tasks = anonymised(tasks)
    if gold is not None:
        for key, task in with_gold(gold, tasks).items():
            if task.labels.gold is not None:
                notify("The gold file is used in place of the gold that came with the labels.")
            tasks[key] = replace(task, takes_gold=False)
    if options.get("scores") is not None and len(tasks) > 1:
        raise InputError(f"--scores is for one question. Choose one of {listing(tasks)} with --task.")
    require_taken(tasks.values(), options)
    return tasks


def read(source: Any, options: Mapping[str, Any], held: Sequence[Task] = ()) -> list[Question]:
    """Each task's question. Under `anonymise` no notice names a worker, though the labels still do."""
    if models := [path for path in paths_in(source) if path.suffix == ".ibcc"]:
        raise InputError(
            f"{models[0]} is a saved model, where labels were expected. See --help for the order."
        )
    if withheld := [name for name, value in options.items() if isinstance(value, str) and value == WITHHELD]:
        raise InputError(f"An anonymous project does not keep the names in --{withheld[0]}. Give them again.")
    reading = among(options, READING)
    if options.get("by") is not None:
        reading["item_fields"] = list(dict.fromkeys([*texts(options.get("item_fields")), options["by"]]))
    with collect_notices(quiet=bool(options.get("anonymise"))) as notices:
        try:
            questions = [Question(source)] if isinstance(source, Labels) else read_project(source, **reading)
        except NoExperts:
            # The experts of the fit need not take part in every batch.
            if not any(texts(task.options.get("experts")) == texts(options["experts"]) for task in held):
                raise
            questions = read_project(source, **reading | {"experts": None})
    questions = grouped(questions, options.get("groups"), [task.question for task in held])
    return _without_names(questions, notices, options) if options.get("anonymise") and notices else questions


def _without_names(
    questions: list[Question], notices: Sequence[str], options: Mapping[str, Any]
) -> list[Question]:
    """Give the notices without the names of people or files, and have the questions keep them in that form."""
    names = {*texts(options.get("experts")), *texts(options.get("raters"))}
    names.update(workers_of(one.labels for one in questions).astype(str))
    redacted = {message: redact(message, names, questions[0].labels.sources) for message in notices}
    for message in redacted.values():
        notify(message)

    def disguised(labels: Labels) -> Labels:
        return replace(labels, notices=tuple(redacted.get(each, each) for each in labels.notices))

    return [replace(one, labels=disguised(one.labels)) for one in questions]


def grouped(
    questions: list[Question], groups: Mapping[Any, Any] | None, held: Sequence[Question] = ()
) -> list[Question]:
    """The questions with these groups of workers. A member need only occur in one of them, or in one that is `held`."""
    if not groups:
        return questions
    workers = workers_of(one.labels for one in (*questions, *held))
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
    """Each task's part of the gold, or nothing if its columns do not say."""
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
        said = QuestionModel.read_gold(source, **among(options, FOR_GOLD))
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
