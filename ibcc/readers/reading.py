"""Reading labels and gold from the files that people have. docs/formats.md lists formats and options."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import polars as pl

from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.forks import safe_after_fork
from ibcc.readers.assemble import assemble
from ibcc.readers.containers import open_table
from ibcc.readers.formats import open_tables, read_dump
from ibcc.readers.gold_file import gold_in
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import Question, choose

if TYPE_CHECKING:
    from ibcc.readers.inspection import Inspection


@safe_after_fork
def read_labels(source: Any, **options: Any) -> Labels:
    """Read one question's labels.

    `source` is a path, a list of paths, "-" for standard input, an open file, or a pandas or polars frame.
    The format is recognised by content. The options are the command line's, such as `workflow=2276`,
    `task="T3"`, `versions="12-14"`, `map={"Spirl": "Spiral"}` and `repeats="last"`. A survey is read as one
    species per subject unless `option=` names one; `read_questions` gives a yes/no question for each.
    `free_text=True` admits any number of answers, and keeps their case and the empty ones.
    """
    first, *others = _read(source, Options(**options), want_one=True)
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
    return list(_read(source, Options(**options), want_one=False))


@safe_after_fork
def read_gold(source: Any, **options: Any) -> pd.Series:
    """Read known classes, as a Series by item, from a table of item and truth or a pyIBCC gold file.

    `item=` and `label=` name the columns where their headers do not. `missing`, `map`, `keep_case`,
    `sheet`, `encoding`, `decimal` and `skip_bad_rows` work as for labels.
    """
    settings = Options(**options)
    return gold_in(open_table(source, settings), settings)


def read_table(source: Any, **options: Any) -> pl.DataFrame:
    """Read any table as a polars frame of trimmed text, null where blank. Parquet keeps its types."""
    settings = Options(**{"header": True, **options})
    table = open_table(source, settings)
    return pl.DataFrame(table.read_all())


def inspect_labels(source: Any, **options: Any) -> "Inspection":
    """What a file holds: its format, workflows, versions, questions, answers and what a fit would leave out."""
    from ibcc.readers.inspection import inspect

    return inspect(_inputs(source), Options(**options))


def _inputs(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def _read(source: Any, options: Options, want_one: bool) -> Iterator[Labels]:
    inputs = _inputs(source)
    named = [given for given in (*inputs, options.workflows) if isinstance(given, str | os.PathLike)]
    paths = tuple(Path(given).expanduser() for given in named if str(given) != "-")
    with collect_notices() as on_file:
        dump = read_dump(open_tables(inputs, options), options)
        questions = _with_option(choose(dump.questions, options), options)
    several_workflows = len({question.workflow for question in questions}) > 1
    failures = []
    for question in questions:
        with collect_notices() as on_question:
            settings = _one_species(options) if want_one and question.kind == "survey" else options
            name = f"{question.workflow}-{question.task}" if several_workflows else question.task
            if len(questions) > 1 and settings.option is not None and question.option is None:
                settings = (
                    settings if question.kind in ("multiple", "survey") else replace(settings, option=None)
                )
            answers = question.load()
            if len(questions) > 1 and answers.rows.is_empty():
                failures.append(name)
                continue
            found = assemble(question, answers, settings)
            if len(questions) > 1 and question.workflow is not None:
                found = [_without_foreign_gold(labels) for labels in found]
        for labels in found:
            yield replace(labels, task=name, sources=paths, notices=(*on_file, *on_question))
    if len(failures) == len(questions):
        raise InputError("The filters leave no labels in any task.")
    if failures:
        notify(f"The filters leave no labels in {listing(failures)}.")


def _without_foreign_gold(labels: Labels) -> Labels:
    """Of several tasks, a subject field belongs to those whose answers it holds."""
    if labels.gold is None or labels.gold.isin(labels.answers).any():
        return labels
    notify(f"The gold holds none of task {labels.task}'s answers, and is not used for it.")
    return replace(labels, gold=None)


def _with_option(questions: list[Question], options: Options) -> list[Question]:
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
