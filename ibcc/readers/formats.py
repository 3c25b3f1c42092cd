"""Recognising each input's format by its content, and lining up the questions of several inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from ibcc.data.columns import candidates, is_weak
from ibcc.errors import InputError, collect_notices
from ibcc.readers.assemble import join
from ibcc.readers.containers import open_table
from ibcc.readers.json_text import RecordTable
from ibcc.readers.label_studio import read_label_studio
from ibcc.readers.nested import file_names, stacked, unnest
from ibcc.readers.options import BY_FILE, Options
from ibcc.readers.plain import read_long
from ibcc.readers.platforms import read_mturk, read_toloka
from ibcc.readers.questions import Answers, Dump, LazyQuestion
from ibcc.readers.table import Faults, Table
from ibcc.readers.wide import NoRaters, read_other_layout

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
    by_file = options.worker == BY_FILE and not any(table.find(BY_FILE) for table in tables)
    settings = replace(options, worker=None) if by_file else options
    exports = [table for table in tables if _is_export(table) and options.label is None]
    others = [table for table in tables if table not in exports]
    dumps = []
    if exports:
        from ibcc.readers.zooniverse.export import read_exports

        dumps.append(read_exports(exports, options))
    else:
        options.refuse(_FOR_EXPORTS, f"{tables[0].name} is not a Zooniverse classification export")
    if studios := [table for table in others if _is_label_studio(table)]:
        dumps += read_label_studio(cast(Any, studios), settings)
    others = [table for table in others if table not in studios]
    names = ["export"] * bool(exports) + file_names([*studios, *others])
    if others and not dumps and _are_one_workers_each(others, settings, by_file):
        return read_long(stacked(others, settings), settings)
    for table in others:
        table.header_order = others[0].columns
    dumps += [_read_other(table, settings) for table in others]
    if len(dumps) == 1 and not by_file:
        return dumps[0]
    return _merge(dumps, names, options if by_file else replace(options, worker=None))


def _is_export(table: Table) -> bool:
    return bool(table.find("annotations") and (table.find("subject_data") or table.find("subject_ids")))


def is_workflows_export(table: Table) -> bool:
    """Whether this is Zooniverse's description of a project's workflows."""
    return all(map(table.find, ("workflow_id", "tasks", "strings")))


def _is_label_studio(table: Table) -> bool:
    has_answers = table.find("annotations") or table.find("completions")
    return isinstance(table, RecordTable) and bool(has_answers and table.find("data"))


def _platform(table: Table) -> Callable[[Table, Options], Dump] | None:
    if table.prefixed("answer.") and table.find("WorkerId"):
        return read_mturk
    if table.prefixed("output:") and (table.prefixed("assignment:") or table.prefixed("input:")):
        return read_toloka
    return None


def _are_one_workers_each(tables: Sequence[Table], options: Options, by_file: bool) -> bool:
    """Whether each file is one worker's: none names its workers, and they are not batches of a wide table."""
    if any(_platform(table) or table.find("_input_hash") for table in tables):
        return False
    if (
        by_file
        or len(tables) < 2
        or options.worker
        or options.raters
        or options.layout not in ("auto", "long")
    ):
        return by_file
    if any(
        candidates(table.columns, "worker") or (not table.has_header and len(table.columns) > 2)
        for table in tables
    ):
        return False
    first, second = tables[:2]
    faults, first.faults = first.faults, Faults(first.name, skip=True)
    try:
        with collect_notices(quiet=True):
            if unnest(first, options) is not None:
                return False
            read_other_layout(first, replace(options, label=None))
    except NoRaters:
        return True
    except InputError:
        pass  # Two sets of answers may well be one worker's, and any other fault will be met again.
    finally:
        first.faults = faults
    # Columns that share answers are questions, and not workers, if every file has them for the same items.
    if first.columns != second.columns or not first.has_header:
        return False
    key = str((first.named(options.item) or candidates(first.columns, "item") or first.columns)[0])
    ids, others = (table.peek([key])[key] for table in (first, second))
    return 2 * ids.is_in(others.implode()).sum() > len(ids) == ids.n_unique()


def _read_other(table: Table, options: Options) -> Dump:
    if is_workflows_export(table):
        raise InputError(
            f"{table.name} is a Zooniverse workflows export, which holds no labels. "
            "Give the classification export, and this file with --workflows (workflows= in Python)."
        )
    if read_platform := _platform(table):
        return read_platform(table, options)
    if plain := unnest(table, options):
        return read_long(plain, options)
    return read_long(table, options) if _is_long(table, options) else read_other_layout(table, options)


def _is_long(table: Table, options: Options) -> bool:
    """Whether a column names each row's worker, and a row is one answer and not all of a worker's."""
    item, worker, label = (
        role in options.columns or bool(candidates(table.columns, role))
        for role in ("item", "worker", "label")
    )
    if options.layout != "auto" or options.raters:
        return options.layout == "long" and (item or worker or label)
    if options.label or (worker and item and label) or (worker and options.item):
        return True
    if not worker:
        return False
    name = table.require(options.worker) if options.worker else str(candidates(table.columns, "worker")[0])
    workers = table.peek([name])[name].drop_nulls()
    if item or label:
        ids = (
            [workers, *table.peek(list(map(str, candidates(table.columns, "item")))).values()]
            if item
            else [workers]
        )
        return any(cells.drop_nulls().is_duplicated().any() for cells in ids) or len(table.columns) <= 3
    return workers.n_unique() < 0.6 * len(workers) and bool(options.worker or not is_weak(name, "worker"))


def _merge(dumps: Sequence[Dump], names: Sequence[str], options: Options) -> Dump:
    """Questions of the same name are one question. So are the only questions of several files."""
    alone = all(len(dump.questions) == 1 for dump in dumps) and any(
        dump.questions[0].task is None for dump in dumps
    )
    groups: dict[Any, dict[str, LazyQuestion]] = {}
    for name, dump in zip(names, dumps, strict=True):
        for question in dump.questions:
            key = None if alone else (question.workflow, question.task, question.option)
            groups.setdefault(key, {})[name] = question
    questions = [_as_one(group, options) for group in groups.values()]
    if len(questions) > 1 and any(question.task is None for question in questions):
        raise InputError(
            "Some of these files hold several tasks, and others do not name theirs. Read them apart."
        )
    return Dump(", ".join(dict.fromkeys(dump.format for dump in dumps)), questions, dumps[0].versions)


def _as_one(by_file: dict[str, LazyQuestion], options: Options) -> LazyQuestion:
    parts = list(by_file.values())

    def load(whole: bool = False) -> Answers:
        return join([((whole and one.load_whole) or one.load)() for one in parts], list(by_file), options)

    return replace(
        next((one for one in parts if one.kind == "multiple"), parts[0]),
        load=load,
        load_whole=partial(load, whole=True) if all(one.load_whole for one in parts) else None,
        n_answered=sum(one.n_answered for one in parts),
        is_varied=len(parts) > 1 or parts[0].is_varied,
    )
