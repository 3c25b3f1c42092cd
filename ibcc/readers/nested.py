"""Tables whose rows hold several workers' answers, and tools' records, as plain tables with a row per label."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ibcc.data.columns import candidates, is_weak, plain_header
from ibcc.errors import InputError, notify
from ibcc.readers.cells import (
    Columns,
    decoded,
    in_words,
    is_bookkeeping,
    is_transposed,
    joined,
    refuse_counts,
    varies_within,
    words_of,
)
from ibcc.readers.json_text import RecordTable, as_text
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.table import LINE, FrameTable, Table

_UNFINISHED = {"draft", "discarded", "rejected", "ignore", "reject"}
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


def file_names(tables: Sequence[Table]) -> list[str]:
    """A short name for each table that tells it from the others."""
    paths = [Path(table.name) for table in tables]
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for names in (stems, [path.parent.name for path in paths], [path.name for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{stem} {number}" for number, stem in enumerate(stems, 1)]


def stacked(tables: Sequence[Table], options: Options) -> Table:
    """A file for each worker as one table, whose workers are the files' names."""
    frames = []
    for table, name in zip(tables, file_names(tables), strict=True):
        names = ["item", "label"] if not table.has_header and len(table.columns) == 2 else table.columns
        wanted = {f"column {new}": old for new, old in zip(names, table.columns, strict=True)}
        frames.append(table.read_text(wanted).with_columns(worker=pl.lit(name)))
    rows = pl.concat(frames, how="diagonal")
    cells = {name[7:]: rows[name] for name in rows.columns if name.startswith("column ")}
    cells = {name: column for name, column in cells.items() if not candidates([name], "worker")}
    for name, column in cells.items():
        # doccano writes a list even for one choice, and an empty one for a text that is not yet labelled.
        if not column.str.contains(r'^\[.*"\s*,').any():
            cells[name] = column.replace("[]", None)
    if not options.item and (text := cells.get("text")) is not None and "id" in cells:
        has_other_label = len([name for name in cells if not is_bookkeeping(name)]) > 1
        # Each project numbers its own copies of the texts.
        if has_other_label and text.is_duplicated().any() and varies_within(text, cells["id"]):
            del cells["id"]
    built = _built(tables[0], {"worker": rows["worker"], **cells}, rows[LINE], options)
    built.origins = {"worker": "the files"}
    for table in tables[1:]:
        built.faults.left_out += table.faults.left_out
    return built


def _built(table: Table, cells: Columns, lines: pl.Series, options: Options) -> Table:
    built = FrameTable(table.name, list(cells), list(cells.values()), lines, options)
    built.format, built.unit, built.faults = table.format, table.unit, table.faults
    return built


def _from_given(
    table: Table,
    given: list[tuple[int, _Given]],
    rows: Columns,
    options: Options,
    origins: dict[str, str],
    item: str = "",
) -> Table:
    """The plain table of answers, each with the position of its row among `rows`, which `_read` gave."""
    items = table.named(options.item or item or None) or [
        str(name) for name in candidates(table.columns, "item")[:1]
    ]
    ids = joined(rows[name] for name in items) if items else pl.int_range(len(rows[LINE]), eager=True)
    rows = {name: rows[name] for name in (*_fields(table, options), LINE)} | {"item": ids.cast(pl.String)}
    unfinished = [str(status).lower() for _, (*_, status) in given if str(status).lower() in _UNFINISHED]
    table.faults.left_out.update(
        {"ignore": "ignored", "reject": "rejected"}.get(one, one) for one in unfinished
    )
    given = [one for one in given if str(one[1][3]).lower() not in _UNFINISHED]
    positions = pl.Series([position for position, _ in given], dtype=pl.UInt32)
    cells = {name: column.gather(positions) for name, column in rows.items()}
    for at, role in enumerate(("task", "worker", "label")):
        cells[role] = pl.Series([as_text(one[at]) for _, one in given], dtype=pl.String)
    if cells["worker"].n_unique() * cells[LINE].n_unique() == len(given):
        # An object by class looks like one by worker.
        by_worker = pl.DataFrame(cells).group_by("worker", maintain_order=True).agg("label")
        refuse_counts(
            table.name,
            {str(worker): pl.Series(labels, dtype=pl.String) for worker, labels in by_worker.rows()},
        )
    origins = origins | {"item": in_words(items) if items else "the rows, numbered from 0"}
    is_bare = table.columns == ["item", "answers"] and not options.item
    if is_bare and is_transposed(cells["item"], cells["worker"], cells["label"]):
        notify(f"The outer keys were read as workers. If they are items, pass {flag('item', 'item')}.")
        cells["item"], cells["worker"] = cells["worker"], cells["item"]
        origins |= {"item": "the inner keys", "worker": "the outer keys"}
    if cells["task"].n_unique() == 1 and not options.task:
        del cells["task"]
    built = _built(
        table, {name: column for name, column in cells.items() if name != LINE}, cells[LINE], options
    )
    built.is_settled = True
    built.origins = origins
    return built


def _read(table: Table, names: Iterable[str], options: Options) -> Columns:
    """These columns as text, with `LINE` and those that may name the item or that the options ask for."""
    others = [
        *table.named(options.item),
        *map(str, candidates(table.columns, "item")),
        *_fields(table, options),
    ]
    wanted = {str(at): name for at, name in enumerate(dict.fromkeys([*names, *others]))}
    return {wanted.get(cells.name, LINE): cells for cells in table.read_text(wanted)}


def _fields(table: Table, options: Options) -> list[str]:
    return [table.require(name) for name in (*texts(options.item_fields), *texts(options.gold_field))]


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
    shown = [
        name
        for name in ("text", "image")
        if name in cells
        and joined([cells[name], hashes]).n_unique()
        == cells[name].drop_nulls().n_unique()
        == hashes.n_unique()
        and not cells[name].str.starts_with("data:").any()
    ]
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
    if not (isinstance(table, RecordTable) or table.is_typed or names or named):
        return None
    own = table.named(options.worker) or [str(name) for name in candidates(table.columns, "worker")]
    if own and not any(
        cells.str.starts_with("[").any() for cells in table.peek(own, first_rows=True).values()
    ):
        return None
    first = table.peek(
        table.columns if table.is_typed or isinstance(table, RecordTable) or names else named, first_rows=True
    )
    workers, sample = [name for name in names if _plural_of(name, "worker")], list(_records(first, 200))
    if workers and not named and not any(one for record in sample for one in _answers(record, [])):
        named = [
            name for name in table.columns if name not in workers and _is_parallel(name, workers[0], sample)
        ]
    if not (used := list(dict.fromkeys(name for record in sample for name, _ in _answers(record, named)))):
        return None
    cells = _read(
        table, [*used, *workers, *(name for name in table.columns if name.endswith(".status"))], options
    )
    given = []
    for position, record in enumerate(_records(cells)):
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
    lists = {
        name: [decoded(cell) for cell in cells[:200].drop_nulls()]
        for name, cells in table.peek(names, first_rows=True).items()
    }
    names = [
        name
        for name, values in lists.items()
        if all(
            isinstance(one, list) and not any(isinstance(part, list | dict) for part in one) for one in values
        )
        and 4 * sum(len(set(one)) < len(one) for one in values) > len(values)
    ]
    if len(names) != 1:
        return None
    ids = [name for name in table.columns if words_of(name).endswith("_id")]
    cells = _read(table, [*names, *ids], options)
    own = [name for name in ids if cells[name].is_unique().all() and not candidates(table.columns, "item")]
    answers = [_as_list(decoded(cell)) if cell else [] for cell in cells[names[0]]]
    refuse_counts(
        table.name,
        {
            f"{names[0]}[{at}]": pl.Series(list(map(as_text, column)), dtype=pl.String)
            for at, column in enumerate(zip(*answers, strict=False))
        },
    )
    given = [
        (at, ("", place, one, None)) for at, row in enumerate(answers) for place, one in enumerate(row, 1)
    ]
    notify(f"{table.short_name} names no workers, so each place in the lists of {names[0]!r} counts as one.")
    origins = {"worker": "the places in the lists", "label": in_words(names)}
    return _from_given(table, given, cells, options, origins, item="".join(own[:1]))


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
    frame = pl.DataFrame({name: column[:most] for name, column in cells.items() if name != LINE})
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
