"""Mechanical Turk and Toloka, whose exports have inputs in place of item ids, and a column for each question."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from ibcc.data.columns import candidates
from ibcc.data.spelling import BLANK_WORDS, tidy_ids
from ibcc.data.ticks import TICK, ticked
from ibcc.errors import listing, notify
from ibcc.readers.cells import (
    has_several_ticks,
    in_words,
    is_typed_text,
    joined,
    split_on,
    ticked_boxes,
    with_ticks,
)
from ibcc.readers.dates import with_times
from ibcc.readers.json_text import JSON_ERRORS, as_text
from ibcc.readers.options import Options, flag
from ibcc.readers.plain import answers_from, extra_columns
from ibcc.readers.questions import Dump, LazyQuestion, TaskKind, question_about, stable_keys
from ibcc.readers.table import LINE, Columns, Table

_FORM = "taskAnswers"
_NUMBERED = re.compile(r"(\D*)(\d{1,4})(\D*)")
# What people put in the slots that the last HIT of a batch does not need.
_UNUSED = [*BLANK_WORDS, "-"]


def read_toloka(table: Table, options: Options) -> Dump:
    """A question for each OUTPUT column. Control tasks give the gold, and answers to them remain labels."""
    inputs, golden = table.prefixed("INPUT:"), table.prefixed("GOLDEN:")
    outputs = _chosen(table.prefixed("OUTPUT:"), table, options)
    usual = {
        "worker": "ASSIGNMENT:worker_id",
        "time": "ASSIGNMENT:submitted" if table.find("ASSIGNMENT:submitted") else "ASSIGNMENT:started",
        "assignment": "ASSIGNMENT:assignment_id",
        "status": "ASSIGNMENT:status",
    }
    ids = table.named(options.item or table.find("ASSIGNMENT:task_id"))
    shown = {name: name for name in ids} or inputs or {"": table.require("ASSIGNMENT:task_id")}
    rows, taken = _read(table, options, usual, {"input": shown, "output": outputs, "golden": golden})
    cells = {name: rows[f"input {name}"] for name in shown}
    rows = rows.with_columns(item=joined(cells.values()) if ids else _item_from(cells))
    taken["item"] = in_words(shown.values())
    questions = []
    for name, column in outputs.items():
        own = rows.with_columns(label=rows[f"output {name}"])
        if name in golden and options.gold_field is None:
            own = own.with_columns(gold=rows[f"golden {name}"])
        questions.append(_question(name, own, table, options, taken | {"label": f"column {column!r}"}))
    return Dump("Toloka results", questions)


def read_mturk(table: Table, options: Options) -> Dump:
    """A question for each answer field. The item is the input, since a HIT's id changes with each batch."""
    inputs, fields = table.prefixed("Input."), _chosen(table.prefixed("Answer."), table, options)
    usual = {"worker": "WorkerId", "time": "SubmitTime", "assignment": "AssignmentId", "hit": "HITId"}
    ids = {name: name for name in table.named(options.item or (None if inputs else "HITId"))}
    columns = {"input": inputs, "answer": fields, "id": ids}
    table.expects_short_rows = True
    rows, taken = _read(table, options, usual | {"status": "AssignmentStatus"}, columns)
    form: Columns = {}
    if _FORM in fields:
        rows, form = _unpack_form(table, rows)
    given = _as_labels({name: rows[f"answer {name}"] for name in fields if name != _FORM} | form, options)
    gold = table.find(options.gold_field or "")
    shown = {name: rows[f"input {name}"] for name in [one for one in inputs if inputs[one] != gold] or inputs}

    slots = _paired(shown, given) if options.pairing and not ids else []
    parts = _by_slot(rows, shown, slots)
    item = joined(rows[f"id {name}"] for name in ids) if ids else _item_from(shown)
    taken["item"] = in_words(ids or [inputs[name] for name in shown])
    if not ids and not slots and "hit" in rows.columns and _hides_hits(item, rows):
        notify(f"The inputs ({listing(shown)}) do not tell the HITs apart, so each HIT is an item.")
        item, taken["item"] = rows["hit"], "column 'HITId'"
    for name, labels in given.items():
        if not (slots and _NUMBERED.fullmatch(name)):
            parts[name].append(rows.with_columns(item=item, label=labels))
    questions = []
    for name, frames in parts.items():
        own = pl.concat(frames).sort(LINE, maintain_order=True)
        questions.append(_question(name, own, table, options, taken | {"label": f"the answer {name!r}"}))
    return Dump("Mechanical Turk batch", questions)


def _by_slot(
    rows: pl.DataFrame, shown: Columns, slots: list[tuple[Columns, Columns]]
) -> defaultdict[str, list[pl.DataFrame]]:
    """For each answer field, the rows of each slot that was used, with their `item` and `label`."""
    shared = {name: cells for name, cells in shown.items() if not _NUMBERED.fullmatch(name)}
    parts = defaultdict(list)
    for inputs, answers in slots:
        used = [pl.lit(~cells.str.to_lowercase().is_in(_UNUSED)) for cells in inputs.values()]
        with_item = rows.with_columns(item=_item_from(shared | inputs))
        for name, labels in answers.items():
            parts[name].append(with_item.with_columns(label=labels).filter(pl.any_horizontal(used)))
    return parts


def _chosen(fields: dict[str, str], table: Table, options: Options) -> dict[str, str]:
    """The answer columns by their short names: all, or those that `label` names."""
    short = {column: name for name, column in fields.items()}
    return {short.get(column, column): column for column in table.named(options.label)} or fields


def _read(
    table: Table, options: Options, usual: dict[str, str], groups: dict[str, dict[str, str]]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The `usual` columns that exist, and each group's under "group name". Also whence the worker came."""
    wanted = {role: column for role, header in usual.items() if (column := table.find(header))}
    wanted["worker"] = table.require(options.worker or usual["worker"])
    if "time" in options.columns:
        wanted["time"] = table.require(options.columns["time"])
    for prefix, columns in groups.items():
        wanted |= {f"{prefix} {name}": column for name, column in columns.items()}
    rows = table.read_text(wanted | extra_columns(table, options))
    return with_times(table, rows, options), {"worker": f"column {wanted['worker']!r}"}


def _item_from(inputs: Columns) -> pl.Series:
    """An id for what the worker was shown: an input whose header says that it is one, or else all of them."""
    if len(named := candidates(inputs, "item")) == 1:
        ids = inputs[named[0]]
        if ids.n_unique() == pl.DataFrame(inputs).n_unique():
            return ids
    whole = pl.concat_str(list(inputs.values()), separator=" | ", ignore_nulls=True)
    return pl.select(whole.replace("", None)).to_series()


def _hides_hits(items: pl.Series, rows: pl.DataFrame) -> bool:
    """Whether the HITs differ in something that the inputs lack, so that workers seem to repeat themselves."""
    n_items, n_hits = items.n_unique(), rows["hit"].n_unique()
    n_pairs = rows.select("worker", item=items).n_unique()
    return (2 * n_items <= n_hits and 2 * n_pairs <= len(rows)) or (n_items == 1 and n_hits >= 4)


def _question(
    name: str, rows: pl.DataFrame, table: Table, options: Options, taken: dict[str, str]
) -> LazyQuestion:
    """The question in `item, worker, label` and perhaps `time, assignment, status, gold`."""
    rows = rows.with_columns(tidy_ids(rows["item"]), tidy_ids(rows["worker"]))
    if "assignment" in rows.columns and not rows["assignment"].has_nulls():
        rows = rows.with_columns(row_key=stable_keys(rows["assignment"], rows["item"]))
    unpaid: Counter[str] = Counter()
    if "status" in rows.columns:
        status = rows["status"].str.to_lowercase()
        is_unpaid = status.is_in(["rejected", "expired"]).fill_null(False)
        unpaid.update(status.filter(is_unpaid))
        rows = rows.filter(~is_unpaid)
    kind: TaskKind | None = None
    labels = rows["label"].fill_null("") if options.free_text else with_ticks(rows["label"])
    if labels.count() < rows["label"].count():
        labels, kind = rows["label"], "other"
    elif labels.str.ends_with(TICK).any():
        labels = labels.fill_null(TICK)
        rows = rows.with_columns(with_ticks(cells) for cells in rows if cells.name == "gold")
    elif labels.count() and labels.str.to_lowercase().is_in(["true", "on"]).all():
        # A box that was not ticked is not sent.
        labels = labels.is_not_null().cast(pl.String)
    answers = answers_from(rows.with_columns(label=labels), table, options, taken)
    answers.left_out += unpaid
    return question_about(name, answers, kind)


def _paired(inputs: Columns, answers: Columns) -> list[tuple[Columns, Columns]]:
    """The inputs and answers of each item in a HIT that bundles several, such as url1 with kind1."""
    shown, given = _slots(inputs), _slots({name: cells for name, cells in answers.items() if cells.count()})
    if len(shown) < 2 or len(given) < 2:
        return []
    # A form may count from 0 where its inputs count from 1.
    shift = min(shown) - min(given) if len(shown) == len(given) else 0
    if not {number + shift for number in given} <= shown.keys() or _are_different_questions(given):
        return []
    notify(
        f"Each HIT bundles {len(given)} items. Inputs and answers were paired by their numbers. "
        f"If a HIT is one item, pass {flag('pairing', False)}."
    )
    return [(shown[number + shift], slot) for number, slot in given.items()]


def _are_different_questions(slots: dict[int, Columns]) -> bool:
    """Whether no answer occurs under two numbers, although answers recur under each."""
    columns = [cells.drop_nulls() for slot in slots.values() for cells in slot.values()]
    if any(cells.is_unique().all() or is_typed_text(cells) for cells in columns):
        return False
    by_slot = [pl.concat(slot.values()).drop_nulls().unique() for slot in slots.values()]
    return pl.concat(by_slot).is_unique().all()


def _slots(columns: Columns) -> dict[int, Columns]:
    """Columns such as url1 and url2, by their number and then by the rest of their name."""
    slots: dict[int, Columns] = defaultdict(dict)
    for name, cells in columns.items():
        if found := _NUMBERED.fullmatch(name):
            slots[int(found[2])][(found[1] + found[3]).strip("_-. ") or "answer"] = cells
    return dict(sorted(slots.items()))


def _unpack_form(table: Table, rows: pl.DataFrame) -> tuple[pl.DataFrame, Columns]:
    """The fields inside the JSON that crowd elements submit."""
    cells = f"answer {_FORM}"
    forms: dict[str | None, dict[str, str | None]] = {None: {}}
    for cell in rows[cells].drop_nulls().unique(maintain_order=True):
        with contextlib.suppress(*JSON_ERRORS):
            decoded = msgspec.json.decode(cell, type=list[dict[str, Any]] | dict[str, Any])
            parts = decoded if isinstance(decoded, list) else [decoded]
            forms[cell] = {
                name: text for part in parts for key in part for name, text in _leaves(key, part[key])
            }
    broken = pl.Series([cell not in forms for cell in rows[cells]], dtype=pl.Boolean)
    rows = table.reject(rows, broken, cells, "the answer {} is not a form's JSON")
    names = dict.fromkeys(name for form in forms.values() for name in form)
    filled = [forms[cell] for cell in rows[cells]]
    return rows, {name: pl.Series([form.get(name) for form in filled], dtype=pl.String) for name in names}


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(name if key in ("label", "labels") else f"{name}.{key}", inner)
    elif isinstance(value, list) and all(isinstance(option, str) for option in value):
        yield name, ticked(value)
    else:
        yield name, as_text(value)


def _as_labels(fields: Columns, options: Options) -> Columns:
    """Gather true/false columns such as mood.calm and mood.tense into one, and split ticks joined by bars."""
    groups: dict[str, Columns] = defaultdict(dict)
    labels = {}
    for name, cells in fields.items():
        cells = cells.replace("{}", None)  # This is how an empty field is written.
        group, _, option = name.partition(".")
        if option and cells.count() and cells.str.to_lowercase().is_in(["true", "false"]).all():
            groups[group][re.sub(r"(?i)\.on$", "", option)] = cells.str.to_lowercase() == "true"
        else:
            has_bars = not options.free_text and cells.str.contains("|", literal=True).any()
            labels[re.sub(r"\.labels?$", "", name)] = split_on(cells, "|") if has_bars else cells
    lone = {group: box for group, boxes in groups.items() if len(boxes) == 1 for box in boxes.values()}
    for number, buttons in enumerate(_radio_groups(lone)):
        values = [value for name in buttons for value in groups[name]]
        names = values if len(set(values)) == len(values) else buttons
        boxes = {new: groups.pop(old)[value] for new, old, value in zip(names, buttons, values, strict=True)}
        groups["/".join(buttons) if number or "answer" in labels else "answer"] = boxes
    for group, boxes in groups.items():
        if len(boxes) == 1:
            labels[group] = next(iter(boxes.values())).cast(pl.String)
        else:
            chosen = ticked_boxes(boxes)
            is_several = has_several_ticks(chosen)
            labels[group] = chosen if is_several else chosen.str.strip_suffix(TICK).replace("", None)
    return labels


def _radio_groups(boxes: Columns) -> list[list[str]]:
    """Sets of buttons, each with a name of its own, of which nearly every row has exactly one on."""
    groups: list[list[str]] = []
    for name, box in boxes.items():
        group = next((one for one in groups if not any((box & boxes[other]).any() for other in one)), None)
        if group is None:
            groups.append([name])
        else:
            group.append(name)
    return [
        group
        for group in groups
        if len(group) > 1 and sum(boxes[name].sum() for name in group) >= 0.95 * len(boxes[group[0]])
    ]
