"""Mechanical Turk and Toloka, whose exports have inputs in place of item ids, and a column for each question."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import polars as pl

from ibcc.data.columns import candidates
from ibcc.data.spelling import tidy_ids
from ibcc.data.ticks import TICK, ticked
from ibcc.errors import notify
from ibcc.readers.dates import with_times
from ibcc.readers.json_text import JSON_ERRORS, as_text
from ibcc.readers.options import Options
from ibcc.readers.plain import answers_from, extra_columns, ticked_lists
from ibcc.readers.questions import Answers, Dump, looks_typed, question_about, stable_keys
from ibcc.readers.table import LINE, Table

Columns = dict[str, pl.Series]

_FORM = "taskAnswers"
_NUMBERED = re.compile(r"(\D*)(\d{1,4})(\D*)")


def item_from_inputs(inputs: Mapping[str, pl.Series]) -> pl.Series:
    """An id for what the worker was shown: an input whose header says that it is one, or else all of them."""
    if len(named := candidates(inputs, "item")) == 1:
        ids = inputs[str(named[0])]
        if ids.n_unique() == pl.DataFrame(dict(inputs)).n_unique():
            return ids
    joined = pl.concat_str(list(inputs.values()), separator=" | ", ignore_nulls=True)
    return pl.select(joined.replace("", None)).to_series()


def platform_answers(rows: pl.DataFrame, table: Table, options: Options) -> Answers:
    """`Answers` from `item, worker, label` and perhaps `time, assignment, status, gold`."""
    rows = rows.with_columns(tidy_ids(rows["item"]), tidy_ids(rows["worker"]))
    if "assignment" in rows.columns and not rows["assignment"].has_nulls():
        rows = rows.with_columns(row_key=stable_keys(rows["assignment"], rows["item"]))
    unpaid: Counter[str] = Counter()
    if "status" in rows.columns:
        status = rows["status"].str.to_lowercase()
        is_unpaid = status.is_in(["rejected", "expired"]).fill_null(False)
        unpaid.update(status.filter(is_unpaid))
        rows = rows.filter(~is_unpaid)
    if options.free_text:
        rows = rows.with_columns(pl.col("label").fill_null(""))
    answers = answers_from(rows, table, options)
    answers.left_out += unpaid
    return answers


def read_toloka(table: Table, options: Options) -> Dump:
    """A question for each OUTPUT column. Control tasks give the gold, and answers to them remain labels."""
    inputs, outputs, golden = (table.prefixed(prefix) for prefix in ("INPUT:", "OUTPUT:", "GOLDEN:"))
    if options.label is not None:
        label = table.require(options.label)
        outputs = {name: column for name, column in outputs.items() if column == label} or {label: label}
    usual = {
        "item": table.find("ASSIGNMENT:task_id"),
        "time": table.find("ASSIGNMENT:submitted") or table.find("ASSIGNMENT:started"),
        "assignment": table.find("ASSIGNMENT:assignment_id"),
        "status": table.find("ASSIGNMENT:status"),
    }
    wanted = {name: column for name, column in usual.items() if column} | extra_columns(table, options)
    wanted |= {role: table.require(name) for role, name in options.columns.items()}
    wanted["worker"] = table.require(options.worker or "ASSIGNMENT:worker_id")
    shown = {} if "item" in wanted else inputs or {"": table.require("ASSIGNMENT:task_id")}
    for prefix, columns in (("input", shown), ("output", outputs), ("golden", golden)):
        wanted |= {f"{prefix} {name}": column for name, column in columns.items()}
    rows = with_times(table, table.read_text(wanted), options)
    if shown:
        rows = rows.with_columns(item=item_from_inputs({name: rows[f"input {name}"] for name in shown}))
    questions = []
    for name in outputs:
        own = rows.with_columns(label=rows[f"output {name}"])
        if name in golden and options.gold_field is None:
            own = own.with_columns(gold=rows[f"golden {name}"])
        if not options.free_text and own["label"].count() and own["label"].str.contains(r'^\[("|\])').all():
            own = own.with_columns(
                ticked_lists(own[name]) for name in ("label", "gold") if name in own.columns
            )
        questions.append(question_about(name, platform_answers(own, table, options)))
    return Dump("Toloka results", questions)


def read_mturk(table: Table, options: Options) -> Dump:
    """A question for each answer field. The item is the input, since a HIT's id changes with each batch."""
    inputs, fields = table.prefixed("Input."), table.prefixed("Answer.")
    if options.label is not None:
        label = table.require(options.label)
        fields = {name: column for name, column in fields.items() if column == label} or {label: label}
    usual = {
        "worker": "WorkerId",
        "time": "SubmitTime",
        "assignment": "AssignmentId",
        "status": "AssignmentStatus",
    }
    wanted = {name: column for name, header in usual.items() if (column := table.find(header))}
    wanted |= {role: table.require(name) for role, name in options.columns.items()} | extra_columns(
        table, options
    )
    if not inputs and "item" not in wanted:
        wanted["item"] = table.require("HITId")
    for prefix, columns in (("input", inputs), ("answer", fields)):
        wanted |= {f"{prefix} {name}": column for name, column in columns.items()}
    rows = with_times(table, table.read_text(wanted, short_rows=True), options)
    form: Columns = {}
    if _FORM in fields:
        rows, form = _unpack_form(table, rows)
    given = _as_labels({name: rows[f"answer {name}"] for name in fields if name != _FORM} | form, options)
    gold_column = wanted.get("gold")
    shown = {name: rows[f"input {name}"] for name, column in inputs.items() if column != gold_column}
    shown = shown or {name: rows[f"input {name}"] for name in inputs}

    slots = {} if "item" in wanted else _slots(shown)
    bundled = _slots(given)
    if len(slots) < 2 or slots.keys() != bundled.keys():
        slots, bundled = {}, {}
    else:
        notify(f"Each HIT bundles {len(slots)} items. Inputs and answers were paired by their numbers.")
    parts = defaultdict(list)
    for number, answers in bundled.items():
        for name, labels in answers.items():
            parts[name].append(rows.with_columns(item=item_from_inputs(slots[number]), label=labels))
    whole = rows if "item" in wanted else rows.with_columns(item=item_from_inputs(shown))
    for name, labels in given.items():
        if not (bundled and _NUMBERED.fullmatch(name)):
            parts[name].append(whole.with_columns(label=labels))
    questions = [
        question_about(
            name, platform_answers(pl.concat(frames).sort(LINE, maintain_order=True), table, options)
        )
        for name, frames in parts.items()
    ]
    return Dump("Mechanical Turk batch", questions)


def _slots(columns: Columns) -> dict[int, Columns]:
    """Columns such as url1 and url2, by their number and then by the rest of their name."""
    slots: dict[int, Columns] = defaultdict(dict)
    for name, cells in columns.items():
        if found := _NUMBERED.fullmatch(name):
            slots[int(found[2])][(found[1] + found[3]).strip("_-. ") or "answer"] = cells
    return slots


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
        group, _, option = name.partition(".")
        if option and cells.count() and cells.str.to_lowercase().is_in(["true", "false"]).all():
            groups[group][option] = cells.str.to_lowercase() == "true"
        elif not options.free_text and cells.str.contains("|", literal=True).any():
            distinct = cells.str.split("|").explode().n_unique()
            is_list = not looks_typed(distinct, cells.count())
            labels[name] = cells.str.replace_all("|", TICK, literal=True) + TICK if is_list else cells
        else:
            labels[name.removesuffix(".label")] = cells
    for group, boxes in groups.items():
        if len(boxes) == 1:
            labels[group] = next(iter(boxes.values())).cast(pl.String)
            continue
        marks = (pl.when(pl.lit(box)).then(pl.lit(option)) for option, box in boxes.items())
        chosen = pl.select(pl.concat_str(marks, separator=TICK, ignore_nulls=True)).to_series()
        labels[group] = chosen + TICK if chosen.str.contains(TICK).any() else chosen.replace("", None)
    return labels
