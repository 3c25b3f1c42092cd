"""Reading labels and gold from the files that people have, and converting them."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from ibcc.readers.options import NoExperts, Options, flag, texts
from ibcc.readers.plain import gold_in
from ibcc.readers.questions import LazyQuestion, choose, choose_all

if TYPE_CHECKING:
    from ibcc.readers.inspection import Contents

_OWN = ("item", "worker", "label", "time", "task", "option")
Chooser = Callable[[Sequence[LazyQuestion], Options], list[LazyQuestion]]


@safe_after_fork
def read_project(source: Any, **options: Any) -> list[Question]:
    """Read every task of every kind, or those that `task` names. Arguments are as for `read_labels`.

    Ticks, sightings and marks keep one row for each time that the task was answered. A task that cannot
    be read is left out with a notice.
    """
    return _read(source, Options(**options), choose_all, lambda *task: [assemble_whole(*task)])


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
    return pl.DataFrame(table.read_all())


def inspect_labels(source: Any, **options: Any) -> "Contents":
    """What a file holds: its format, workflows, versions, questions, answers and what a fit would leave out."""
    from ibcc.readers.inspection import inspect

    return inspect(_inputs(source), Options(**options))


def _inputs(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def _read(
    source: Any, options: Options, select: Chooser, build: Callable[[LazyQuestion, Options], list[Question]]
) -> list[Question]:
    """What `build` makes of each selected task. Unless tasks are named, one that fails does not stop the rest."""
    inputs = _inputs(source)
    named = [given for given in (*inputs, options.workflows) if isinstance(given, str | os.PathLike)]
    paths = tuple(Path(given).expanduser() for given in named if str(given) != "-")
    built, failures, lacking = [], [], []
    with collect_notices() as on_file:
        tasks = _with_option(
            select(read_dump(open_tables(inputs, options), options).questions, options), options
        )
    several_workflows = len({task.workflow for task in tasks}) > 1
    for task in tasks:
        name = f"{task.workflow}-{task.task}" if several_workflows else task.task
        if select is choose_all and task.option is not None:
            name = f"{name}.{task.option}"
        has_options = task.option is not None or task.kind in ("multiple", "survey")
        settings = options if has_options or len(tasks) == 1 else replace(options, option=None)
        with collect_notices(quiet=True) as on_task:
            try:
                try:
                    found = build(task, settings)
                except NoExperts as error:
                    notify(str(error))
                    lacking.append(error)
                    found = build(task, replace(settings, experts=None))
            except InputError as error:
                may_fail = select is choose_all and texts(options.task) in ([], ["all"])
                if len(tasks) == 1 or not (may_fail or isinstance(error, NoLabels)):
                    raise
                failures.append(f"Task {name} is left out. {error}")
                continue
            if len(tasks) > 1 and task.workflow is not None:
                found = list(map(_without_foreign_gold, found))
        built += [(question, name, on_task) for question in found]
    if lacking and len(lacking) + len(failures) >= len(tasks):
        raise lacking[0]
    if not built:
        raise InputError("\n".join(["No task can be read.", *failures]))
    # A renaming is meant for whichever task has that answer.
    if not all(any(notice.startswith(MAP_UNUSED) for notice in own) for *_, own in built):
        built = [
            (question, name, [one for one in own if not one.startswith(MAP_UNUSED)])
            for question, name, own in built
        ]
    for notice in dict.fromkeys([*(one for *_, own in built for one in own), *failures]):
        notify(notice)
    return [
        replace(
            one, labels=replace(one.labels, task=name, sources=paths, notices=(*on_file, *failures, *own))
        )
        for one, name, own in built
    ]


def _read_split(source: Any, options: Options, want_one: bool) -> list[Labels]:
    def build(task: LazyQuestion, settings: Options) -> list[Question]:
        settings = _one_species(settings) if want_one and task.kind == "survey" else settings
        return [Question(labels) for labels in assemble(task, task.load(), settings)]

    return [question.labels for question in _read(source, options, choose, build)]


def _without_foreign_gold(question: Question) -> Question:
    """Of several tasks, a subject field belongs to those whose answers it holds."""
    labels = question.labels
    if labels.gold is None or question.kind != "choice" or labels.gold.isin(labels.answers).any():
        return question
    notify(f"The gold holds none of task {labels.task}'s answers, and is not used for it.")
    return replace(question, labels=replace(labels, gold=None))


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
