"""Recognising each input's format by its content, and lining up the questions of several inputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from ibcc.data.columns import candidates
from ibcc.errors import InputError
from ibcc.readers.assemble import join
from ibcc.readers.containers import open_table
from ibcc.readers.options import Options
from ibcc.readers.plain import read_long
from ibcc.readers.questions import Answers, Dump, LazyQuestion
from ibcc.readers.table import Table

_FOR_EXPORTS = ("workflow", "versions", "workflows", "live_only", "before_retirement", "logged_out")


def open_tables(inputs: Sequence[Any], options: Options) -> list[Table]:
    """A table for each file or frame."""
    if not inputs:
        raise InputError("No file was given.")
    if options.layout == "pyibcc-table":
        options = replace(options, header=False)
    return [open_table(given, options) for given in inputs]


def read_dump(tables: Sequence[Table], options: Options) -> Dump:
    """Read several tables as one."""
    exports = [table for table in tables if _is_export(table) and options.label is None]
    dumps = []
    if exports:
        from ibcc.readers.zooniverse.export import read_exports

        dumps.append(read_exports(exports, options))
    else:
        options.refuse(_FOR_EXPORTS, f"{tables[0].name} is not a Zooniverse classification export")
    dumps += [_read_other(table, options) for table in tables if table not in exports]
    return dumps[0] if len(dumps) == 1 else _merge(dumps)


def _is_export(table: Table) -> bool:
    return bool(table.find("annotations") and (table.find("subject_data") or table.find("subject_ids")))


def is_workflows_export(table: Table) -> bool:
    """Whether this is Zooniverse's description of a project's workflows."""
    return all(map(table.find, ("workflow_id", "tasks", "strings")))


def _read_other(table: Table, options: Options) -> Dump:
    if is_workflows_export(table):
        raise InputError(
            f"{table.name} is a Zooniverse workflows export, which holds no labels. "
            "Give the classification export, and this file with --workflows (workflows= in Python)."
        )
    if table.holds_json and (table.find("annotations") or table.find("completions")) and table.find("data"):
        from ibcc.readers.label_studio import read_label_studio

        return read_label_studio(cast(Any, table), options)
    if table.prefixed("answer.") and table.find("WorkerId"):
        from ibcc.readers.platforms import read_mturk

        return read_mturk(table, options)
    if table.prefixed("output:") and (table.prefixed("assignment:") or table.prefixed("input:")):
        from ibcc.readers.platforms import read_toloka

        return read_toloka(table, options)
    if _is_long(table, options):
        return read_long(table, options)
    from ibcc.readers.wide import read_other_layout

    return read_other_layout(table, options)


def _is_long(table: Table, options: Options) -> bool:
    """Whether columns are to be found by name. If some are not, the error says which."""
    item, worker, label = (
        role in options.columns or bool(candidates(table.columns, role))
        for role in ("item", "worker", "label")
    )
    if options.layout not in ("auto", "long"):
        return False
    if options.layout == "long":
        return item or worker or label
    return bool(options.worker or options.label) or item + worker + label >= 2


def _merge(dumps: Sequence[Dump]) -> Dump:
    """Questions of the same name are one question. So are the only questions of several files."""
    alone = all(len(dump.questions) == 1 for dump in dumps) and any(
        dump.questions[0].task is None for dump in dumps
    )
    groups: dict[Any, list[LazyQuestion]] = {}
    for question in (question for dump in dumps for question in dump.questions):
        groups.setdefault(None if alone else (question.workflow, question.task, question.option), []).append(
            question
        )
    questions = [
        replace(
            next((one for one in group if one.kind == "multiple"), group[0]),
            load=partial(_load_all, group),
            n_answered=sum(one.n_answered for one in group),
            is_varied=len(group) > 1 or group[0].is_varied,
        )
        for group in groups.values()
    ]
    if len(questions) > 1 and any(question.task is None for question in questions):
        raise InputError(
            "Some of these files hold several tasks, and others do not name theirs. Read them apart."
        )
    return Dump(", ".join(dict.fromkeys(dump.format for dump in dumps)), questions, dumps[0].versions)


def _load_all(questions: Sequence[LazyQuestion]) -> Answers:
    return join([question.load() for question in questions])
