"""Tables whose rows hold several workers' answers, and tools' records, as plain tables with a row per label."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from ibcc.data.columns import candidates, is_weak, plain_header
from ibcc.errors import InputError, notify
from ibcc.readers.cells import (
    decoded,
    in_words,
    is_bookkeeping,
    is_transposed,
    joined,
    refuse_counts,
    words_of,
)
from ibcc.readers.json_text import RecordTable, text_column
from ibcc.readers.options import Options, flag
from ibcc.readers.plain import extra_columns
from ibcc.readers.table import LINE, Columns, Table, file_names, rebuilt, text_of

# The statuses of answers that do not count, and the reason given for each.
_UNFINISHED = {name: name for name in ("draft", "discarded", "rejected")}
_UNFINISHED |= {"ignore": "ignored", "reject": "rejected"}
_SAMPLE = 200
_NUMBERED = re.compile(r"(\D*?)[_ .]?(\d{1,3}|(?<=[_ .])[A-Za-z]$)(\D*)")
_Given = tuple[str, Any, Any, Any]
"""A question, a worker, their answer and its status."""


def unnest(table: Table, options: Options) -> Table | None:
    """The table with a row per label, if it has one of the shapes that hold several in a row."""
    if options.raters or options.layout not in ("auto", "long"):
        return None
    if table.find("answer") and table.find("_input_hash") and not options.label:
        return _from_prodigy(table, options)
    return (
        _from_numbered_pairs(table, options)
        or _from_lists(table, options)
        or _from_bare_lists(table, options)
    )


def _from_given(
    table: Table,
    given: list[tuple[int, _Given]],
    rows: Columns,
    options: Options,
    origins: dict[str, str],
    item: str | None = None,
) -> Table:
    """The plain table of answers, each with the position of its row among `rows`, which `_read` gave."""
    items = table.named(options.item or item) or candidates(table.columns, "item")[:1]
    ids = joined(rows[name] for name in items) if items else pl.int_range(len(rows[LINE]), eager=True)
    by_row = {name: rows[name] for name in (*_fields(table, options), LINE)} | {"item": ids.cast(pl.String)}
    cells = _finished(table, given, by_row)
    lines = cells.pop(LINE)
    if cells["worker"].n_unique() * lines.n_unique() == len(lines):
        # An object by class looks like one by worker.
        by_worker = pl.DataFrame(cells).partition_by("worker")
        refuse_counts(table.name, {str(own["worker"][0]): own["label"] for own in by_worker})
    origins = origins | {"item": in_words(items) if items else "the rows, numbered from 0"}
    is_bare = table.columns == ["item", "answers"] and not options.item
    if is_bare and is_transposed(cells["item"], cells["worker"], cells["label"]):
        notify(f"The outer keys were read as workers. If they are items, pass {flag('item', 'item')}.")
        cells["item"], cells["worker"] = cells["worker"], cells["item"]
        origins |= {"item": "the inner keys", "worker": "the outer keys"}
    if cells["task"].n_unique() == 1 and not options.task:
        del cells["task"]
    built = rebuilt(table, cells, lines, options)
    built.is_settled, built.origins = True, origins
    return built


def _finished(table: Table, given: list[tuple[int, _Given]], by_row: Columns) -> Columns:
    """The `task`, `worker` and `label` of each answer that counts, beside its row's columns."""
    task, worker, label, status = (text_column([one[at] for _, one in given]) for at in range(4))
    reason = status.str.to_lowercase().replace_strict(_UNFINISHED, default=None, return_dtype=pl.String)
    table.faults.left_out.update(reason.drop_nulls())
    positions = pl.Series([position for position, _ in given], dtype=pl.UInt32)
    cells = {name: column.gather(positions) for name, column in by_row.items()}
    cells |= {"task": task, "worker": worker, "label": label}
    return {name: column.filter(reason.is_null()).alias(name) for name, column in cells.items()}


def _read(table: Table, names: Iterable[str], options: Options) -> Columns:
    """These columns as text, with `LINE` and those that may name the item or that the options ask for."""
    others = [*table.named(options.item), *candidates(table.columns, "item"), *_fields(table, options)]
    columns = table.read_columns([*names, *others])
    return {name: cells if name == LINE else text_of(cells) for name, cells in columns.items()}


def _fields(table: Table, options: Options) -> list[str]:
    return list(extra_columns(table, options).values())


def _from_prodigy(table: Table, options: Options) -> Table:
    """The options in `accept` or else, for each `label`, the verdict in `answer`."""
    who = table.named(options.worker) or [
        name for name in ("_annotator_id", "_session_id") if name in table.columns
    ]
    known = ("_input_hash", "answer", "accept", "label", "text", "image", *who)
    cells = _read(table, (name for name in known if name in table.columns), options)
    if "spans" in table.columns and not {"accept", "label"} & cells.keys():
        raise InputError(f"{table.name} holds Prodigy's spans. Only its choices and verdicts can be read.")
    hashes = cells["_input_hash"]
    shown = [name for name in ("text", "image") if name in cells and _stands_for(cells[name], hashes)]
    blank = hashes.clear(len(hashes))
    workers = pl.select(
        pl.coalesce(*(cells[name] for name in who), blank.fill_null(file_names([table])[0]))
    ).to_series()
    if "accept" in cells:
        label, columns = "accept", (blank, workers, cells["accept"], cells["answer"])
    else:
        ignored = cells["answer"].replace("reject", "accept")
        label, columns = "answer", (cells.get("label", blank), workers, cells["answer"], ignored)
    origins = {"worker": in_words(who[:1]) if who else "the files", "label": in_words([label])}
    given = list(enumerate(zip(*columns, strict=True)))
    built = _from_given(table, given, cells, options, origins, item=[*shown, "_input_hash"][0])
    built.format = "Prodigy JSON Lines"
    return built


def _stands_for(cells: pl.Series, hashes: pl.Series) -> bool:
    """Whether a column tells items apart just as the hashes do, and holds no whole pictures."""
    is_alike = joined([cells, hashes]).n_unique() == cells.drop_nulls().n_unique() == hashes.n_unique()
    return is_alike and not cells.str.starts_with("data:").any()


def _from_numbered_pairs(table: Table, options: Options) -> Table | None:
    """Columns such as annotator_1, label_1, annotator_2, label_2."""
    families: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in table.columns:
        if found := _NUMBERED.fullmatch(name):
            families[found[3], found[1]][found[2]] = name
    # In annotator_1_label, the last word tells.
    roles = {
        words: next(
            (role for word in words for role in ("worker", "label") if candidates([word], role)), None
        )
        for words in families
    }
    who = next((families[words] for words, role in roles.items() if role == "worker" and not words[0]), None)
    who = who or next((families[words] for words, role in roles.items() if role == "worker"), {})
    if len(who) < 2 or options.worker:
        return None
    beside = [words for words, own in families.items() if own is not who and own.keys() == who.keys()]
    labels = [words for words in beside if roles[words] == "label"]
    if not labels:
        labels = [words for words in beside if not is_bookkeeping("".join(words[::-1]))]
        # Otherwise the numbered raters' columns hold their answers.
        first, second, *_ = table.peek(list(who.values()), first_rows=True).values()
        if len(labels) != 1 or (first == second).any():
            return None
    slots = {"worker": who, "label": families[labels[-1]]}
    cells = _read(table, (name for columns in slots.values() for name in columns.values()), options)
    pairs = [
        zip(cells[name], cells[slots["label"][number]], strict=True)
        for number, name in slots["worker"].items()
    ]
    given = [(at, ("", *pair, None)) for slot in pairs for at, pair in enumerate(slot) if any(pair)]
    origins = {role: in_words(list(columns.values())) for role, columns in slots.items()}
    return _from_given(table, given, cells, options, origins)


def _from_lists(table: Table, options: Options) -> Table | None:
    """Rows with parallel lists of workers and answers, an object of answers by worker, or a list of objects."""
    named = table.named(options.label)
    names = [name for name in table.columns if _plural_of(name, "worker") or _plural_of(name, "label")]
    may_be_anywhere = isinstance(table, RecordTable) or table.is_typed or bool(names)
    if not (may_be_anywhere or named):
        return None
    own = table.named(options.worker) or candidates(table.columns, "worker")
    if own and not any(
        cells.str.starts_with("[").any() for cells in table.peek(own, first_rows=True).values()
    ):
        return None
    first = table.peek(table.columns if may_be_anywhere else named, first_rows=True)
    workers, sample = [name for name in names if _plural_of(name, "worker")], list(_records(first, _SAMPLE))
    if workers and not named and not any(one for record in sample for one in _answers(record, [])):
        named = [
            name for name in table.columns if name not in workers and _is_parallel(name, workers[0], sample)
        ]
    if not (used := list(dict.fromkeys(name for record in sample for name, _ in _answers(record, named)))):
        return None
    holders = [*used, *workers, *(name for name in table.columns if name.endswith(".status"))]
    cells = _read(table, holders, options)
    given = []
    for position, record in enumerate(_records({name: cells[name] for name in holders})):
        try:
            given += [(position, one) for _, one in _answers(record, used, strict=True)]
        except ValueError:
            table.faults.add(
                f"{table.unit} {cells[LINE][position]}", "it has more or fewer answers than workers"
            )
    return _from_given(
        table, given, cells, options, {"worker": in_words(workers or used), "label": in_words(used)}
    )


def _from_bare_lists(table: Table, options: Options) -> Table | None:
    """A list of an item's answers with no workers, as SNLI has. Unlike a list of ticks, it repeats an answer."""
    names = table.named(options.label) or [
        name
        for name in table.columns
        if name.endswith("s") and _plural_of(words_of(name).split("_")[-1], "label")
    ]
    if not names or options.worker or candidates(table.columns, "worker"):
        return None
    names = [name for name, cells in table.peek(names, first_rows=True).items() if _repeats_answers(cells)]
    if len(names) != 1:
        return None
    ids = [name for name in table.columns if words_of(name).endswith("_id")]
    cells = _read(table, [*names, *ids], options)
    own = [name for name in ids if cells[name].is_unique().all() and not candidates(table.columns, "item")]
    answers = [_as_list(decoded(cell)) if cell else [] for cell in cells[names[0]]]
    places = enumerate(zip(*answers, strict=False))
    refuse_counts(table.name, {f"{names[0]}[{at}]": text_column(list(column)) for at, column in places})
    given = [
        (at, ("", place, one, None)) for at, row in enumerate(answers) for place, one in enumerate(row, 1)
    ]
    notify(f"{table.short_name} names no workers, so each place in the lists of {names[0]!r} counts as one.")
    origins = {"worker": "the places in the lists", "label": in_words(names)}
    return _from_given(table, given, cells, options, origins, item=next(iter(own), None))


def _repeats_answers(cells: pl.Series) -> bool:
    """Whether the first cells are flat lists, many of which hold some answer twice."""
    lists = [decoded(cell) for cell in cells[:_SAMPLE].drop_nulls()]
    if not all(isinstance(one, list) and {list, dict}.isdisjoint(map(type, one)) for one in lists):
        return False
    return 4 * sum(len(set(one)) < len(one) for one in lists) > len(lists)


def _is_parallel(name: str, workers: str, records: list[dict[str, Any]]) -> bool:
    """Whether a column's lists are always as long as those of workers."""
    pairs = [(record.get(name), _as_list(record[workers])) for record in records if workers in record]
    return not is_bookkeeping(name) and all(
        isinstance(own, list) and len(own) == len(who) for own, who in pairs
    )


@functools.lru_cache(maxsize=1024)
def _plural_of(header: str, role: str) -> bool:
    word = re.sub("(s|list)$", "", plain_header(header.rpartition(".")[2]))
    # "text" says too little, and "scores" enough.
    return bool(candidates([word], role)) and (header.endswith("s") or not is_weak(header, role))


def _records(cells: Columns, most: int | None = None) -> Iterator[dict[str, Any]]:
    frame = pl.DataFrame({name: column[:most] for name, column in cells.items()})
    for row in frame.iter_rows(named=True):
        yield {name: decoded(cell) for name, cell in row.items() if cell is not None}


def _answers(record: dict[str, Any], named: list[str], strict: bool = False) -> Iterator[tuple[str, _Given]]:
    """Each answer in one row, with the column that holds it."""
    lists = {name: value for name, value in record.items() if _plural_of(name, "worker")}
    has_objects = any(_as_objects(value) for value in lists.values())
    for name, value in record.items():
        if named and name not in named:
            continue
        is_answers = name in named or _plural_of(name, "label")
        task = name.removesuffix(".responses")
        if objects := _as_objects(value):
            yield from ((name, (task, *one)) for one in objects)
        elif isinstance(value, dict) and is_answers:
            for key, inner in value.items():
                if isinstance(inner, list) and (objects := _as_objects(inner)):
                    yield from ((name, (key, *one)) for one in objects)
                else:
                    yield name, (task, key, inner, None)
        elif is_answers and lists and not has_objects and name not in lists:
            workers = lists.get(f"{name}.users") or next(iter(lists.values()))
            # A bare text beside a list of workers is the item's own text or its agreed label.
            if isinstance(value, list) or (isinstance(workers, str) and plain_header(name).endswith("s")):
                answers = _as_list(value)
                statuses = record.get(f"{name}.status") or [None] * len(answers)
                for one in zip(_as_list(workers), answers, statuses, strict=strict):
                    yield name, (task, *one)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [part.strip() for part in str(value).split(",")]


def _as_objects(value: Any) -> list[tuple[Any, Any, Any]]:
    """The worker, answer and status in each of a list of objects that name them."""
    if not (isinstance(value, list) and value and all(isinstance(one, dict) for one in value)):
        return []
    worker, label = (_key_for(tuple(value[0]), role) for role in ("worker", "label"))
    return [(one.get(worker), one.get(label), one.get("status")) for one in value if worker and label]


@functools.lru_cache(maxsize=256)
def _key_for(keys: tuple[str, ...], role: str) -> Any:
    """The key that fits a role. The label's may have any name, if no other is left."""
    others = [key for key in keys if not (is_bookkeeping(str(key)) or candidates([key], "worker"))]
    return next(
        iter(candidates(keys, role) or (others if role == "label" and len(others) == 1 else [])), None
    )
