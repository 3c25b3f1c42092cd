"""Which columns of a table with a row per label hold the item, the worker and the answers.

Headers make the first guess, and the cells must bear it out: an item recurs among workers, and an answer
differs among an item's rows.
"""

import functools
import itertools
import shlex
from dataclasses import dataclass, field

import polars as pl

from ibcc.data.columns import candidates, find_columns, is_weak, plain_header, splitting_columns
from ibcc.data.ticks import TICK
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import (
    NOT_ASKED,
    as_boxes,
    is_bookkeeping,
    is_typed_text,
    is_unshared,
    joined,
    look_merged,
    varies_within,
    with_ticks,
)
from ibcc.readers.mark_tables import mark_columns
from ibcc.readers.options import Options, flag
from ibcc.readers.questions import looks_typed
from ibcc.readers.table import Columns, Table

# Pairs of columns are tried as the item only among so many.
_MOST_PAIRED = 12


@dataclass
class Roles:
    """The headers that play each role."""

    items: list[str]
    labels: list[str]
    """One for each question or, if `are_boxes`, for each answer to one question."""
    others: dict[str, str]
    """The `worker`, and perhaps their other name (`account`), `time`, `group`, `tainted`, `task` and `option`."""
    are_boxes: bool = False
    geometry: dict[str, str] = field(default_factory=dict)
    """For a table of drawn marks, the column for each part of a mark."""

    def spare(self, table: Table) -> list[str]:
        """The columns that play no role."""
        taken = {*self.items, *self.labels, *self.others.values()}
        return [name for name in table.columns if name not in taken]


def find_roles(table: Table, options: Options) -> Roles:
    """The roles that the options, the headers and the cells settle, or an error that says what to name."""
    if table.is_settled:
        return Roles(
            ["item"], ["label"], {name: name for name in ("worker", "task") if name in table.columns}
        )
    roles = _by_header(table, options)
    spare = [name for name in roles.spare(table) if name != table.find(options.gold_field or "")]
    has_both = (len(roles.items) == 1 or options.item) and (len(roles.labels) == 1 or options.label)
    geometry = None if options.label else mark_columns([*spare, *roles.labels])
    if has_both and not (geometry or _is_label_studio(table, options)):
        is_plain = len(roles.labels) == 1 and not spare and not is_weak(roles.labels[0], "label")
        if is_plain or _is_borne_out(table, roles, options):
            if not options.label and is_weak(roles.labels[0], "label"):
                _note_rivals(table, roles, spare, options)
            return roles
    _settle_by_cells(table, roles, spare, geometry, options)
    return roles


def _settle_by_cells(
    table: Table, roles: Roles, spare: list[str], geometry: dict[str, str] | None, options: Options
) -> None:
    """Choose the item and the answers among the headers' guesses and the `spare` columns."""
    cells = table.peek([*roles.items, *roles.labels, *roles.others.values(), *spare])
    ids = [*roles.items, roles.others["worker"]]
    cells |= {name: cells[name].forward_fill() for name in ids if look_merged(cells[name])}
    has_worker = _workers(cells, roles).is_not_null()  # A row of totals has none.
    cells = {name: column.filter(has_worker) for name, column in cells.items()}
    if not options.item:
        roles.items = _items(table, cells, roles, spare, options)
        roles.labels = [name for name in roles.labels if name not in roles.items]
        spare = [name for name in spare if name not in roles.items]
    items = _asked(cells, roles.items, roles)
    if geometry and _holds_positions(cells, geometry, items, roles):
        if roles.labels and joined([items, _workers(cells, roles)]).is_unique().all():
            notify(
                f"The columns {listing(geometry.values())} were read as drawn marks. "
                f"To fit {roles.labels[0]!r} alone, name it with {flag('label')}."
            )
        roles.geometry, roles.labels = geometry, []
    elif options.label:
        roles.are_boxes = _are_boxes([cells[name] for name in roles.labels])
    else:
        _settle_labels(table, cells, items, roles, spare, options)


def finer_items(table: Table, roles: Roles) -> list[str]:
    """Values for `--item` under which workers no longer answer an item again and again."""
    spare = roles.spare(table)
    cells = table.peek([*roles.items, *roles.others.values(), *spare])
    alone = [[name] for name in spare if _names_items(cells, [name], roles)]
    found = alone or [
        [*roles.items, name] for name in spare if _names_items(cells, [*roles.items, name], roles)
    ]
    return [shlex.quote(",".join(names)) for names in found]


def _by_header(table: Table, options: Options) -> Roles:
    items, labels = table.named(options.item), table.named(options.label)
    free = [name for name in table.columns if name not in (*items, *labels)]
    try:
        wanted = ["worker"] if options.time == "none" else ["worker", "time"]
        found = find_columns(free, wanted, worker=options.worker, time=options.columns.get("time"))
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    free = [name for name in free if name not in found.values()]
    items = items or candidates(free, "item")
    free = [name for name in free if name not in items]
    labels = labels or candidates(free, "label")
    free = [name for name in free if name not in labels]
    found |= splitting_columns(free, found)
    for role, headers in (("account", "worker"), ("group", "group"), ("tainted", "tainted")):
        if names := candidates(free, headers):
            found[role] = names[0]
    return Roles(items, labels, found)


def _is_label_studio(table: Table, options: Options) -> bool:
    """Its CSV has a column for each control, whatever that is called."""
    return not options.label and bool(table.find("annotation_id") and table.find("lead_time"))


def _is_borne_out(table: Table, roles: Roles, options: Options) -> bool:
    """Whether there is one label column, and it behaves like one. The first rows usually show that."""
    if len(roles.labels) > 1 or options.label:
        return len(roles.labels) == 1 and not is_weak(roles.items[0], "item")
    (label,) = roles.labels
    looks = (table.peek([*roles.items, label], first_rows) for first_rows in (True, False))
    return any(
        _differs(label, cells[label], joined(cells[name] for name in roles.items), options) for cells in looks
    )


def _note_rivals(table: Table, roles: Roles, spare: list[str], options: Options) -> None:
    """Name the columns that behave like answers, where the label was chosen for a header such as "score"."""
    if pool := [name for name in spare if not is_bookkeeping(name)]:
        cells = table.peek([*roles.items, *roles.others.values(), *pool], first_rows=True)
        items, workers = _asked(cells, roles.items, roles), _workers(cells, roles)
        _note_passed(roles, [name for name in pool if _is_answered(cells[name], items, workers, options)])


def _note_passed(roles: Roles, passed: list[str]) -> None:
    if passed:
        notify(
            f"The labels were taken from {listing(roles.labels)}, and not from {listing(passed)}. "
            f"To choose otherwise, pass {flag('label')}."
        )


def _differs(name: str, cells: pl.Series, items: pl.Series, options: Options) -> bool:
    """Whether a column with a label's header differs within items, and is more than their text with a slip in it."""
    return varies_within(cells, items) and (options.free_text or not _is_item_text(name, cells, items))


def _asked(cells: Columns, names: list[str], roles: Roles) -> pl.Series:
    """What each row is about: its item, and its task and option if the table has several."""
    parts = [roles.others[role] for role in ("task", "option") if role in roles.others]
    return joined(cells[name] for name in (*names, *parts))


def _names_items(cells: Columns, names: list[str], roles: Roles) -> bool:
    """Whether these columns' values recur among workers, and hardly ever for one worker."""
    items = _asked(cells, names, roles)
    n_pairs = pl.DataFrame({"item": items, "worker": _workers(cells, roles)}).n_unique()
    return items.count() >= 0.9 * len(items) and n_pairs >= max(0.9 * len(items), 1.2 * items.n_unique())


def _workers(cells: Columns, roles: Roles) -> pl.Series:
    workers = cells[roles.others["worker"]]
    return workers.fill_null(cells[roles.others["account"]]) if "account" in roles.others else workers


def _items(table: Table, cells: Columns, roles: Roles, spare: list[str], options: Options) -> list[str]:
    named = roles.items
    # An id that never recurs numbers the rows.
    is_row_id = len(named) == 1 and is_weak(named[0], "item") and cells[named[0]].is_unique().all()
    if len(named) == 1 and not is_row_id:
        return named
    weak = [name for name in roles.labels if not options.label and is_weak(name, "label")]
    pool = named if len(named) > 1 else [*spare, *weak]
    fitting = [[name] for name in pool if _names_items(cells, [name], roles)]
    if not named and _workers(cells, roles).n_unique() == 1:
        fitting = [[name] for name in pool if cells[name].is_unique().all() and roles.labels != [name]]
    if not fitting and not is_row_id and len(pool) <= _MOST_PAIRED:
        pairs = map(list, itertools.combinations(pool, 2))
        fitting = [pair for pair in pairs if _names_items(cells, pair, roles)]
    ids = [joined(cells[name] for name in names) for names in fitting]
    if ids and all(
        joined([ids[0], other]).n_unique() == other.n_unique() == ids[0].n_unique() for other in ids
    ):
        return min(fitting, key=lambda names: not plain_header(names[0]).endswith("id"))
    if is_row_id and not fitting:
        return named
    choices = [",".join(names) for names in fitting] or named
    fault = (
        f"The item column could be any of {listing(choices)}."
        if choices
        else "No column looks like the item."
    )
    raise InputError(
        f"{table.name}: {fault} Name it with {flag('item')}, with commas if it takes several columns. "
        f"The columns are {listing(table.columns, 20)}."
    )


def _holds_positions(cells: Columns, geometry: dict[str, str], items: pl.Series, roles: Roles) -> bool:
    """Whether the x and y are of workers' marks, and not the item's own place."""
    places = [cells[name] for part, name in geometry.items() if part not in ("tool", "frame", "shape")]
    return varies_within(joined(places), items) or (not roles.labels and items.is_unique().all())


def _settle_labels(
    table: Table, cells: Columns, items: pl.Series, roles: Roles, spare: list[str], options: Options
) -> None:
    named, workers = roles.labels, _workers(cells, roles)
    varying = [name for name in named if _differs(name, cells[name], items, options)]
    if len(varying) == 1 and not _is_label_studio(table, options):
        roles.labels = varying
        return
    pool = [name for name in table.columns if name in (*named, *spare) and not is_bookkeeping(name)]
    answered = [name for name in pool if _is_answered(cells[name], items, workers, options)]
    # A box that follows the worker, such as is_expert, is no option.
    asked = [
        name
        for name in pool
        if varies_within(cells[name], workers)
        or cells[name].n_unique() == 1
        or workers.n_unique() > len(workers) / 5
    ]
    if boxes := _boxes(cells, asked, answered):
        roles.labels, roles.are_boxes = boxes, True
    elif answered and len(varying) < 2:
        roles.labels = answered
    elif not named and len(pool) == 1 and not is_unshared(cells[pool[0]], items):
        roles.labels = pool
    elif len(named) == 1 and (
        options.free_text
        or varies_within(cells[named[0]], items)
        or not _is_item_text(named[0], cells[named[0]], items)
    ):
        return  # Everyone agrees, or these are transcriptions.
    else:
        raise _no_label(table, named)
    typed = [
        name
        for name in pool
        if name not in roles.labels and is_typed_text(cells[name]) and varies_within(cells[name], items)
    ]
    passed = [name for name in dict.fromkeys([*named, *answered, *typed]) if name not in roles.labels]
    _note_passed(roles, [name for name in passed if not (roles.are_boxes and name in named)])


def _no_label(table: Table, named: list[str]) -> InputError:
    if len(named) > 1:
        fault = f"The label column could be any of {listing(named)}."
    elif named:
        fault = f"The column {named[0]!r} describes the item, and no other differs among an item's rows."
    else:
        fault = "No column looks like the label."
    return InputError(
        f"{table.name}: {fault} Name it with {flag('label')}, with commas if there is a column for each "
        f"answer or question. The columns are {listing(table.columns, 20)}."
    )


def _is_item_text(name: str, cells: pl.Series, items: pl.Series) -> bool:
    return is_weak(name, "label") and is_unshared(cells, items)


def _is_answered(cells: pl.Series, items: pl.Series, workers: pl.Series, options: Options) -> bool:
    """Whether a column behaves like answers: it follows neither the item nor the worker, and its values recur."""
    if not varies_within(cells, items) or not (varies_within(cells, workers) or workers.is_unique().all()):
        return False
    given = with_ticks(cells)
    given = given.filter(given != NOT_ASKED)
    if options.free_text or given.str.ends_with(TICK).any():
        return len(given) > 0
    n_distinct = given.n_unique()
    recur = n_distinct < len(given) or len(given) < 6
    return recur and not looks_typed(n_distinct, len(given)) and not is_unshared(cells, items)


def _are_boxes(columns: list[pl.Series]) -> bool:
    """Whether each column is one answer's box. A blank beside zeros is a question that was not asked."""
    boxes = [as_boxes(cells) for cells in columns]
    if len(boxes) < 2 or any(box is None for box in boxes):
        return False
    ticks = pl.DataFrame({str(at): box for at, box in enumerate(boxes)})
    asked = ticks.filter(pl.any_horizontal(pl.all().is_not_null()))
    return not any(box.has_nulls() for box in asked) or all(box.all() for box in asked)


def _boxes(cells: Columns, pool: list[str], answered: list[str]) -> list[str]:
    """The longest run of neighbouring boxes of one style, if it holds every answered column but stray boxes."""

    @functools.cache
    def style(name: str) -> bool | None:
        is_box = as_boxes(cells[name]) is not None
        return bool(cells[name].unique().str.contains("(?i)true|false").any()) if is_box else None

    runs = [list(run) for key, run in itertools.groupby(pool, style) if key is not None]
    # panoptes-aggregation marks its answers' columns, so they are known even where everyone agrees.
    runs = [run for run in runs if set(run) & set(answered) or run[0].startswith("data.")]
    longest = [name for name in max(runs, key=len, default=[]) if cells[name].count()]
    is_whole = all(name in longest or style(name) is not None for name in answered)
    return longest if is_whole and _are_boxes([cells[name] for name in longest]) else []
