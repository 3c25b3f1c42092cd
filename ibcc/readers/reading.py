"""Reading labels and gold from the files that people have, and converting them."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from ibcc.data.labels import Labels, NoLabels
from ibcc.data.question import Question
from ibcc.data.tables import table_suffix, to_polars, write_table
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.files import PathLike, replacing
from ibcc.forks import safe_after_fork
from ibcc.readers.assemble import MAP_UNUSED, assemble, assemble_whole
from ibcc.readers.containers import open_table
from ibcc.readers.formats import open_tables, read_dump
from ibcc.readers.gold_files import gold_in
from ibcc.readers.inspection import Contents, inspect
from ibcc.readers.options import NoExperts, Options, flag, texts
from ibcc.readers.questions import LazyQuestion, choose, choose_all

_OWN = ("item", "worker", "label", "time", "task", "option")
Builder = Callable[[LazyQuestion, Options], list[Question]]


@safe_after_fork
def read_project(source: Any, **options: Any) -> list[Question]:
    """Read every task of every kind, or those that `task` names. Arguments are as for `read_labels`.

    Ticks, sightings and marks keep one row for each time that the task was answered. A task that cannot
    be read is left out with a notice.
    """
    return _read(source, Options(**options), lambda *task: [assemble_whole(*task)], every_kind=True)


@safe_after_fork
def read_labels(source: Any, **options: Any) -> Labels:
    """Read one question's labels.

    `source` is a path, a list of paths, "-" for standard input, an open file, or a pandas or polars frame.
    The format is recognised by content. The options are the command line's, such as `workflow=2276`,
    `task="T3"`, `versions="12-14"`, `map={"Spirl": "Spiral"}` and `repeats="last"`. A survey is read as one
    species per subject unless `option=` names one; `read_questions` gives a yes/no question for each.
    `free_text=True` admits any number of answers, and keeps their case and the empty ones.
    """
    first, *others = _read_split(source, Options(**options), want_one=True)
    if not others:
        return first
    if all(other.task == first.task for other in others):
        names = listing([labels.option for labels in (first, *others)], 30)
        raise InputError(
            f"Task {first.task} is a yes/no question for each of its options: {names}. Choose one with "
            f"{flag('option')}, pass --one-choice, or take them all with `ibcc fit` or ibcc.read_questions."
        )
    raise InputError("This takes one task at a time. For several, use `ibcc fit` or ibcc.read_questions.")


@safe_after_fork
def read_questions(source: Any, **options: Any) -> list[Labels]:
    """Read a `Labels` for each chosen task, and for each option of a multiple-answer task or survey.

    Each has its `.task` and `.option` set. A plain table gives one. Arguments are as for `read_labels`,
    and `task="all"` takes every task that has categorical answers.
    """
    return _read_split(source, Options(**options), want_one=False)


def read_gold(source: Any, **options: Any) -> pd.Series:
    """Read known classes, as a Series by item, from a table of item and truth or a pyIBCC gold file.

    `item=` and `label=` name the columns where their headers do not. `missing`, `map`, `keep_case`,
    `sheet`, `encoding`, `decimal` and `skip_bad_rows` work as for labels.
    """
    return read_gold_table(source, **options)["truth"]


@safe_after_fork
def read_gold_table(source: Any, **options: Any) -> pd.DataFrame:
    """As `read_gold`, but a frame of `truth` and, where the file has them, `gold_sample` and `audit_key`."""
    settings = Options(**options)
    return gold_in(open_table(source, settings), settings)


def read_table(source: Any, **options: Any) -> pl.DataFrame:
    """Read any table as a polars frame of trimmed text, null where blank. Parquet keeps its types."""
    settings = Options(**{"header": True, **options})
    table = open_table(source, settings)
    columns = table.read_columns(table.columns)
    return pl.DataFrame({name: columns[name] for name in table.columns})


@safe_after_fork
def inspect_labels(source: Any, **options: Any) -> Contents:
    """What a file holds: its format, workflows, versions, questions, answers and what a fit would leave out."""
    return inspect(_inputs(source), Options(**options))


def _inputs(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


@contextmanager
def _without_collection() -> Iterator[None]:
    """Decoded JSON holds no cycles, and looking for them among so many new objects can double the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collection()
def _read(source: Any, options: Options, build: Builder, every_kind: bool) -> list[Question]:
    """What `build` makes of each chosen task. With `every_kind`, all tasks are chosen unless some are named."""
    inputs = _inputs(source)
    with collect_notices() as on_file:
        tasks = read_dump(open_tables(inputs, options), options).questions
        tasks = _with_option((choose_all if every_kind else choose)(tasks, options), options)
    built, failures = _build_each(tasks, options, build, every_kind)
    built = _without_idle_warnings(built)
    for notice in dict.fromkeys([*(notice for one in built for notice in one.labels.notices), *failures]):
        notify(notice)
    named = [given for given in (*inputs, options.workflows) if isinstance(given, str | os.PathLike)]
    paths = tuple(Path(given).expanduser() for given in named if str(given) != "-")
    return [_with(one, sources=paths, notices=(*on_file, *failures, *one.labels.notices)) for one in built]


def _build_each(
    tasks: Sequence[LazyQuestion], options: Options, build: Builder, every_kind: bool
) -> tuple[list[Question], list[str]]:
    """The questions, each with its name and its own notices, and why any task was left out."""
    built, failures, without_experts = [], [], []
    is_alone, several_workflows = len(tasks) == 1, len({task.workflow for task in tasks}) > 1
    may_fail = every_kind and not options.named_tasks
    for task in tasks:
        name = f"{task.workflow}-{task.task}" if several_workflows else task.task
        if every_kind and task.option is not None:
            name = f"{name}.{task.option}"
        has_options = task.option is not None or task.kind in ("multiple", "survey")
        settings = options if has_options or is_alone else replace(options, option=None)
        try:
            with collect_notices(quiet=True) as notices:
                try:
                    found = build(task, settings)
                except NoExperts as error:
                    notify(str(error))
                    without_experts.append(error)
                    found = build(task, replace(settings, experts=None))
                if not is_alone and task.workflow is not None:
                    found = list(map(_without_foreign_gold, found))
        except InputError as error:
            if is_alone or not (may_fail or isinstance(error, NoLabels)):
                raise
            failures.append(f"Task {name} is left out. {error}")
        else:
            built += [_with(question, task=name, notices=tuple(notices)) for question in found]
    if without_experts and len(without_experts) + len(failures) >= len(tasks):
        raise without_experts[0]
    if not built:
        raise InputError("\n".join(["No task can be read.", *failures]))
    return built, failures


def _without_idle_warnings(built: list[Question]) -> list[Question]:
    """A renaming is meant for whichever task has that answer, so only one that no task used is worth a notice."""
    kept = [tuple(text for text in one.labels.notices if not text.startswith(MAP_UNUSED)) for one in built]
    if all(own != one.labels.notices for own, one in zip(kept, built, strict=True)):
        return built
    return [_with(one, notices=own) for own, one in zip(kept, built, strict=True)]


def _with(question: Question, **fields: Any) -> Question:
    """The question with these fields of its labels changed."""
    return replace(question, labels=replace(question.labels, **fields))


def _read_split(source: Any, options: Options, want_one: bool) -> list[Labels]:
    def build(task: LazyQuestion, settings: Options) -> list[Question]:
        settings = _one_species(settings) if want_one and task.kind == "survey" else settings
        return [Question(labels) for labels in assemble(task, task.load(), settings)]

    return [question.labels for question in _read(source, options, build, every_kind=False)]


def _without_foreign_gold(question: Question) -> Question:
    """Of several tasks, a subject field belongs to those whose answers it holds."""
    labels = question.labels
    if labels.gold is None or question.kind != "choice" or labels.gold.isin(labels.answers).any():
        return question
    notify(f"The gold holds none of task {labels.task}'s answers, and is not used for it.")
    return _with(question, gold=None)


def _with_option(questions: list[LazyQuestion], options: Options) -> list[LazyQuestion]:
    """Apply `option` to a table that already has a question for each."""
    wanted = texts(options.option)
    kept = [one for one in questions if not wanted or one.option is None or one.option in wanted]
    if not kept:
        raise InputError(
            f"There is no option {listing(wanted)}, only {listing([q.option for q in questions])}."
        )
    return kept


def _one_species(options: Options) -> Options:
    if options.option is None and not options.one_choice:
        notify(
            "The survey was read as one species per subject. For a yes/no question on one species, "
            f"pass {flag('option')}."
        )
        return replace(options, one_choice=True)
    return options


def convert_labels(
    source: Any, out: PathLike, gold_out: PathLike | None = None, **options: Any
) -> list[Labels]:
    """Write `item, worker, label[, time]` to `out`, and any gold found to `gold_out`. Returns what was read.

    Several questions add a `task` or an `option` column, by which the readers split the table again.
    `source` and `options` are as for `read_questions`.
    """
    for path in filter(None, (out, gold_out)):
        table_suffix(path)
    if gold_out is not None and Path(gold_out).resolve() == Path(out).resolve():
        raise InputError(f"The labels and the gold cannot both go to {out}.")
    questions = read_questions(source, **options)
    tables = {out: _stacked(questions, [_label_table(labels) for labels in questions])}
    golds = [None if labels.gold is None else to_polars(labels.gold.to_frame()) for labels in questions]
    has_gold = any(gold is not None for gold in golds)
    if gold_out is not None:
        if not has_gold:
            raise InputError("The labels hold no gold to write. Name it with --gold-field or --experts.")
        tables[gold_out] = _stacked(questions, golds)
    elif has_gold:
        notify("The labels come with gold. To write it too, pass --gold-out FILE.")
    with ExitStack() as stack:
        for path, table in tables.items():
            write_table(table, stack.enter_context(replacing(path, questions[0].sources)))
    return questions


def _label_table(labels: Labels) -> pl.DataFrame:
    table = to_polars(labels.to_frame())
    if labels.item_fields is None:
        return table
    fields = to_polars(labels.item_fields.reset_index(drop=True))[labels.item]
    return table.hstack(
        [cells.alias(f"item_{cells.name}") if cells.name in _OWN else cells for cells in fields]
    )


def _stacked(questions: Sequence[Labels], tables: Sequence[pl.DataFrame | None]) -> pl.DataFrame:
    names = ["task"] * (len({labels.task for labels in questions}) > 1)
    names += ["option"] * (len(questions) > 1 and any(labels.option is not None for labels in questions))
    marked = [
        table.with_columns(**{name: pl.lit(getattr(labels, name), pl.String) for name in names})
        for labels, table in zip(questions, tables, strict=True)
        if table is not None
    ]
    return pl.concat(marked, how="diagonal_relaxed", rechunk=False)
