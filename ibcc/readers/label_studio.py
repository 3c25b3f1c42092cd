"""Label Studio's JSON export."""

from collections import defaultdict
from typing import Any

import msgspec
import polars as pl

from ibcc.data.ticks import ticked
from ibcc.errors import InputError, listing
from ibcc.readers.dates import with_times
from ibcc.readers.json_text import RecordTable, as_text
from ibcc.readers.options import Options, texts
from ibcc.readers.plain import answers_from
from ibcc.readers.questions import SKIPPED, Dump, Kind, LazyQuestion, question_about, stable_keys
from ibcc.readers.table import LINE

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["choices", "taxonomy", "rating", "pairwise"], "single"),
    **{"textarea": "text", "datetime": "text", "number": "number"},
}
Given = dict[str, list[list[str]]]
"""By question, the values of each of an annotation's results."""


class _Result(msgspec.Struct):
    from_name: str | None = None
    type: str = ""
    value: dict[str, Any] = {}


class _Annotation(msgspec.Struct):
    id: int | str | None = None
    completed_by: int | str | dict[str, Any] | None = None
    result: list[_Result] | None = None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    created_at: str | None = None


class _Task(msgspec.Struct):
    id: int | str | None = None
    data: dict[str, Any] = {}
    annotations: list[_Annotation] | None = None
    completions: list[_Annotation] | None = None


def read_label_studio(table: RecordTable, options: Options) -> Dump:
    """A question for each control. Ground-truth annotations are gold, and predictions are not read."""
    options.refuse(["worker"], "Label Studio names the worker in completed_by")
    fields = {f"field {name}": name for name in texts(options.item_fields)}
    fields |= {role: name for role, name in (("gold", options.gold_field), ("item", options.item)) if name}
    records, given, kinds, seen = [], list[Given](), dict[str, Kind](), set[str]()
    for record, place in zip(table.records, table.places, strict=True):
        try:
            task = msgspec.convert(record, _Task, strict=False)
        except msgspec.ValidationError as error:
            table.faults.add(f"{table.unit} {place}", f"this is not a Label Studio task ({error})")
            continue
        seen.update(task.data)
        data = {"item": as_text(task.data if task.id is None else task.id)}
        data |= {column: as_text(task.data.get(name)) for column, name in fields.items()}
        for annotation in task.annotations or task.completions or ():
            records.append({**data, **_about(annotation), LINE: place, "position": len(given)})
            given.append(_values(annotation, kinds))
    if absent := set(fields.values()) - seen:
        raise InputError(
            f"No task has the data field {listing(absent)}. They have {listing(sorted(seen), 30)}."
        )
    if not records:
        raise InputError(f"{table.name} holds no annotations.")
    schema = {LINE: pl.UInt32, "position": pl.UInt32, "is_gold": pl.Boolean, "is_cancelled": pl.Boolean}
    rows = with_times(
        table, pl.DataFrame(records, {name: schema.get(name, pl.String) for name in records[0]}), options
    )
    if not rows["annotation"].has_nulls():
        rows = rows.with_columns(row_key=stable_keys(rows["annotation"], rows["item"]))
    given = [given[position] for position in rows["position"]]
    names = [name for name in kinds if options.label in (None, name)]
    if options.label and not names:
        raise InputError(f"There is no control {options.label!r}, only {listing(kinds)}.")
    return Dump(
        "Label Studio JSON", [_question(name, kinds[name], rows, given, table, options) for name in names]
    )


def _about(annotation: _Annotation) -> dict[str, Any]:
    user = annotation.completed_by
    details = user if isinstance(user, dict) else {"id": user}
    return {
        "worker": as_text(details.get("id") if details.get("id") is not None else details.get("email")),
        "account": as_text(details.get("email")),
        "annotation": as_text(annotation.id),
        "time": annotation.created_at,
        "is_gold": bool(annotation.ground_truth),
        "is_cancelled": bool(annotation.was_cancelled),
    }


def _values(annotation: _Annotation, kinds: dict[str, Kind]) -> Given:
    given: Given = defaultdict(list)
    for result in annotation.result or ():
        if result.from_name is not None:
            kinds.setdefault(result.from_name, _KINDS.get(result.type, "drawing"))
            value: Any = next(
                (result.value[key] for key in (result.type, "text", "selected") if key in result.value), []
            )
            entries = value if isinstance(value, list) else [] if value is None else [value]
            # A nested choice is its path from the top.
            paths = (entry if isinstance(entry, list) else [entry] for entry in entries)
            given[result.from_name].append(
                [" / ".join(str(as_text(step)) for step in path) for path in paths]
            )
    return given


def _question(
    name: str, kind: Kind, rows: pl.DataFrame, given: list[Given], table: RecordTable, options: Options
) -> LazyQuestion:
    results = [one.get(name, []) for one in given]
    if kind == "single" and any(len(values) > 1 for found in results for values in found):
        kind = "multiple"
    labels: list[str | None]
    if kind == "drawing":
        labels = [str(len(found)) for found in results]
    elif kind == "multiple":
        labels = [ticked(value for values in found for value in values) for found in results]
    else:
        labels = ["\n".join(found[0]) if found and found[0] else None for found in results]
    rows = rows.with_columns(label=pl.Series(labels, dtype=pl.String))
    is_single = kind not in ("drawing", "multiple")
    varies = pl.Series(
        [is_single and any(values != found[0] for values in found) for found in results], dtype=pl.Boolean
    )
    answers = answers_from(rows, table, options)
    answers.rows = answers.rows.with_columns(
        rows["is_gold"], rows["account"], rows["is_cancelled"], varies=varies
    )
    answers.leave_out(SKIPPED, pl.col("is_cancelled"))
    answers.leave_out("different answers for several regions", pl.col("varies"))
    answers.is_verbatim = True
    return question_about(name, answers, kind)
