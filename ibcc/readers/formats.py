"""Recognising each input's format by its content."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ibcc.data.columns import candidates, is_weak
from ibcc.errors import InputError, collect_notices
from ibcc.readers.containers import open_table
from ibcc.readers.joining import merge_dumps, stacked
from ibcc.readers.json_text import RecordTable
from ibcc.readers.label_studio import read_label_studio
from ibcc.readers.nested import unnest
from ibcc.readers.options import BY_FILE, Options, flag
from ibcc.readers.plain import read_long
from ibcc.readers.platforms import read_mturk, read_toloka
from ibcc.readers.questions import Dump
from ibcc.readers.raters import NoRaters
from ibcc.readers.table import Table, file_names
from ibcc.readers.wide import read_other_layout
from ibcc.readers.zooniverse.export import read_exports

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
        dumps.append(read_exports(exports, options))
    else:
        options.refuse(_FOR_EXPORTS, f"{tables[0].name} is not a Zooniverse classification export")
    if studios := [table for table in others if isinstance(table, RecordTable) and _is_label_studio(table)]:
        dumps += read_label_studio(studios, settings)
    others = [table for table in others if table not in studios]
    names = ["export"] * bool(exports) + file_names([*studios, *others])
    if others and not dumps and _are_one_workers_each(others, settings, by_file):
        return read_long(stacked(others, settings), settings)
    for table in others:
        table.header_order = others[0].columns
    dumps += [_read_other(table, settings) for table in others]
    if len(dumps) == 1 and not by_file:
        return dumps[0]
    return merge_dumps(dumps, names, options if by_file else replace(options, worker=None))


def _is_export(table: Table) -> bool:
    return bool(table.find("annotations") and (table.find("subject_data") or table.find("subject_ids")))


def is_workflows_export(table: Table) -> bool:
    """Whether this is Zooniverse's description of a project's workflows."""
    return all(map(table.find, ("workflow_id", "tasks", "strings")))


def _is_label_studio(table: Table) -> bool:
    has_answers = table.find("annotations") or table.find("completions")
    return bool(has_answers and table.find("data"))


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
    if by_file:
        return True
    if len(tables) < 2 or options.worker or options.raters or options.layout not in ("auto", "long"):
        return False
    are_matrices = any(not table.has_header and len(table.columns) > 2 for table in tables)
    if are_matrices or any(candidates(table.columns, "worker") for table in tables):
        return False
    trial = tables[0].uncounted()
    try:
        with collect_notices(quiet=True):
            if unnest(trial, options) is not None:
                return False
            read_other_layout(trial, replace(options, label=None))
    except NoRaters:
        return True
    except InputError:
        pass  # Two sets of answers may well be one worker's, and any other fault will be met again.
    # Columns that share answers are questions, and not workers, if every file has them for the same items.
    return _are_alike(tables[0], tables[1], options)


def _are_alike(first: Table, second: Table, options: Options) -> bool:
    """Whether two tables have the same columns, and a row each for mostly the same items."""
    if first.columns != second.columns or not first.has_header:
        return False
    key = (first.named(options.item) or candidates(first.columns, "item") or first.columns)[0]
    ids, others = (table.peek([key])[key] for table in (first, second))
    return 2 * ids.is_in(others.implode()).sum() > len(ids) == ids.n_unique()


def _read_other(table: Table, options: Options) -> Dump:
    if is_workflows_export(table):
        raise InputError(
            f"{table.name} is a Zooniverse workflows export, which holds no labels. "
            f"Give the classification export, and this file with {flag('workflows')}."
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
    name = table.require(options.worker) if options.worker else candidates(table.columns, "worker")[0]
    workers = table.peek([name])[name].drop_nulls()
    if item or label:
        ids = table.peek([name, *candidates(table.columns, "item")]).values()
        return any(cells.drop_nulls().is_duplicated().any() for cells in ids) or len(table.columns) <= 3
    return workers.n_unique() < 0.6 * len(workers) and bool(options.worker or not is_weak(name, "worker"))
