"""Label Studio's JSON export."""

import functools
import itertools
import re
from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ibcc.data.ticks import TICK, ticked
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import has_several_ticks, joined
from ibcc.readers.dates import with_times
from ibcc.readers.json_text import JSON_ERRORS, RecordTable, path_text, text_column
from ibcc.readers.marks import NOTHING, PICTURE_ENDINGS
from ibcc.readers.options import Options, texts
from ibcc.readers.plain import answers_from
from ibcc.readers.questions import (
    ITEM,
    SKIPPED,
    Answers,
    Dump,
    LazyQuestion,
    TaskKind,
    question_about,
    stable_keys,
)
from ibcc.readers.regions import from_label_studio, is_region
from ibcc.readers.table import LINE

_KINDS: dict[str, TaskKind] = {
    **dict.fromkeys(["choices", "taxonomy", "rating", "pairwise"], "single"),
    **{"textarea": "text", "datetime": "text", "number": "number"},
}
_PLACES = {"x", "points", "rle", "start"}
# Each project files an uploaded picture under its own number, and a random prefix.
_UPLOADED = r"/data/upload/\d+/[0-9a-f]{8}-"
# A question counts as hidden after some answers if its absence there would be chance less often than this.
_CHANCE = 0.01
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class _Result(msgspec.Struct, gc=False):
    from_name: str | None = None
    type: str = ""
    value: msgspec.Raw = msgspec.Raw(b"{}")
    id: Any = None
    original_width: Any = None
    original_height: Any = None
    item_index: Any = None


class _Review(msgspec.Struct, gc=False):
    accepted: bool | None = None
    created_at: str | None = None


class _Submission(msgspec.Struct, gc=False):
    id: int | str | None = None
    completed_by: int | str | dict[str, Any] | None = None
    result: list[_Result] | None = None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    created_at: str | None = None
    last_action: str | None = None
    reviews: list[_Review] | None = None


class _Task(msgspec.Struct, gc=False):
    id: int | str | None = None
    data: dict[str, Any] = {}
    annotations: list[_Submission] | None = None
    completions: list[_Submission] | None = None


def read_label_studio(tables: Sequence[RecordTable], options: Options) -> list[Dump]:
    """For each file, a question for each control. Ground-truth annotations are gold, and predictions are not read."""
    options.refuse(["worker"], "Label Studio names the worker in completed_by")
    files = [_File(table, options) for table in tables]
    by_data = not options.item and len(files) > 1 and _ids_disagree(files)
    if by_data:
        notify("The files number their tasks differently, so tasks were joined by their data.")
    return [Dump("Label Studio JSON", file.questions(by_data)) for file in files]


def _ids_disagree(files: Sequence["_File"]) -> bool:
    """Whether different files give one id to different data or, mostly, different ids to the same data."""
    by_file = [pl.DataFrame({"id": file.ids, "data": file.contents()}) for file in files]
    tasks = pl.concat([one.unique("data", keep="first") for one in by_file]).unique()
    if tasks["data"].has_nulls():
        return False
    return any(2 * tasks[name].is_duplicated().sum() > len(tasks) for name in ("id", "data"))


class _File:
    """One file's annotations, and what each gives to each control."""

    def __init__(self, table: RecordTable, options: Options) -> None:
        self.table, self.options = table, options
        tasks = table.decode(_Task, "a Label Studio task")
        self.data = [task.data for task in tasks]
        self.ids = text_column([task.data if task.id is None else task.id for task in tasks])
        by_task = [task.annotations or task.completions or () for task in tasks]
        self.annotations = list(itertools.chain.from_iterable(by_task))
        if not self.annotations:
            raise InputError(f"{table.name} holds no annotations.")
        task = _owners(by_task)
        rows = _about(self.annotations).with_columns(
            pl.Series(LINE, table.places, pl.UInt32).gather(task), task=task
        )
        self.rows = with_times(table, rows.with_row_index("position"), options)
        self.results = _results(self.annotations)
        self.kinds = _kinds(self.results)

    def _field(self, name: str) -> pl.Series:
        if not any(name in data for data in self.data):
            known = sorted({key for data in self.data for key in data})
            raise InputError(f"No task has the data field {name!r}. They have {listing(known, 30)}.")
        return text_column([data.get(name) for data in self.data])

    def contents(self) -> pl.Series:
        """Each task's data as an id."""
        names = sorted({name for data in self.data for name in data})
        whole = joined(map(self._field, names)) if names else self.ids.clear(len(self.ids))
        return whole.str.replace_all(_UPLOADED, "")

    def questions(self, by_data: bool) -> list[LazyQuestion]:
        """A question for each control that is about the whole task, or draws regions."""
        options = self.options
        keys = [name for words in texts(options.item) for name in words.split(",")]
        items = joined(map(self._field, keys)) if keys else self.contents() if by_data else self.ids
        origin = (
            f"the data field {listing(keys)}" if keys else "the tasks' data" if by_data else "the task ids"
        )
        fields = {f"field {name}": name for name in texts(options.item_fields)}
        fields |= {"gold": options.gold_field} if options.gold_field else {}
        by_task = pl.DataFrame({"item": items, **{new: self._field(old) for new, old in fields.items()}})
        rows = self.rows.hstack(by_task[self.rows["task"]])
        if not rows["annotation"].has_nulls():
            rows = rows.with_columns(row_key=stable_keys(rows["annotation"], rows["item"]))
        if absent := set(texts(options.label)) - self.kinds.keys():
            raise InputError(f"There is no control {listing(absent)}, only {listing(self.kinds)}.")
        if per_region := [name for name, kind in self.kinds.items() if kind == "other"]:
            notify(
                f"The answers to {listing(per_region)} are about regions, and so are no label of the whole task."
            )
        taken = {"item": origin, "worker": "completed_by"}
        return [
            self._question(name, rows, taken | {"label": f"the control {name!r}"})
            for name in texts(options.label) or self.kinds
            if name not in per_region
        ]

    def _column(self, name: str) -> pl.Series:
        """What each of `rows` gives to a control: its text, its ticked options or its number of regions."""
        own = self.results.filter(name=name)
        if self.kinds[name] == "drawing":
            own = own.group_by("position").agg(label=pl.len().cast(pl.String))
        own = own.drop_nulls("label").unique("position", keep="first")
        return self.rows["position"].replace_strict(
            own["position"], own["label"], default=None, return_dtype=pl.String
        )

    def _question(self, name: str, rows: pl.DataFrame, taken: dict[str, str]) -> LazyQuestion:
        kind, labels = self.kinds[name], self._column(name)
        if kind == "drawing":
            rows = rows.with_columns(label=labels.fill_null("0"), is_hidden=False)
            question = question_about(name, self._answers(rows, taken), kind)
            return replace(question, load_whole=lambda: self._marks(name, rows, taken))
        asked_after, is_hidden = self._condition(name, labels.is_not_null())
        if kind == "single" and has_several_ticks(labels):
            kind, labels = "multiple", labels.fill_null(TICK)
        else:
            labels = labels.str.strip_suffix(TICK).replace("", None)
        answers = self._answers(rows.with_columns(label=labels, is_hidden=is_hidden), taken)
        return replace(question_about(name, answers, kind), asked_after=asked_after)

    def _answers(self, rows: pl.DataFrame, taken: dict[str, str]) -> Answers:
        answers = answers_from(rows, self.table, self.options, taken)
        flags = {SKIPPED: "is_cancelled", "rejected": "is_rejected", "not asked": "is_hidden"}
        answers.rows = answers.rows.hstack(rows.select(flags.values()))
        for reason, column in flags.items():
            answers.leave_out(reason, pl.col(column))
        answers.is_verbatim = True
        return answers

    def _condition(
        self, name: str, is_answered: pl.Series
    ) -> tuple[dict[str, tuple[str, ...]] | None, pl.Expr]:
        """The answers to another control after which this one was shown, and the rows in which it was not."""
        counted = ~self.rows["is_cancelled"]
        if is_answered.any() and not (is_answered | ~counted).all():
            for parent in (other for other, kind in self.kinds.items() if kind == "single" and other != name):
                chosen = self._column(parent)
                leading = chosen.filter(is_answered).unique()
                if leading.has_nulls() or has_several_ticks(chosen):
                    continue
                is_shown = chosen.is_in(leading.implode()).fill_null(False)
                n_others = int((~is_shown & chosen.is_not_null() & counted).sum())
                rate = (int(is_answered.sum()) + 1) / (int(is_shown.sum()) + 2)
                if (1 - rate) ** n_others < _CHANCE:
                    return {parent: tuple(sorted(leading.str.strip_suffix(TICK)))}, pl.lit(~is_shown)
        return None, pl.lit(False)

    def _marks(self, name: str, rows: pl.DataFrame, taken: dict[str, str]) -> Answers:
        labels, pictures = [], {}
        for position, task in rows.select("position", "task").iter_rows():
            try:
                results = [_as_dict(result) for result in self.annotations[position].result or ()]
                own = [result for result in results if result["from_name"] == name]
                labels.append(from_label_studio(results).get(name, NOTHING) if own else NOTHING)
            except JSON_ERRORS as error:
                raise InputError(f"{self.table.name} has a region that cannot be read ({error}).") from None
            if not all(map(is_region, own)):
                raise InputError("Only regions of pictures can be read, and not spans of text or sound.")
            if own:
                pictures[task] = own[0]["original_width"], own[0]["original_height"]
        answers = self._answers(rows.with_columns(label=pl.Series(labels, dtype=pl.String)), taken)
        shown = [
            (item, _picture(self.data[task]), *pictures.get(task, (None, None)))
            for task, item in rows.select("task", "item").unique(maintain_order=True).iter_rows()
        ]
        schema = {ITEM: pl.String, "image": pl.String, "image_width": pl.Float64, "image_height": pl.Float64}
        fields = pl.DataFrame(shown, schema, orient="row")
        asked = answers.item_fields
        answers.item_fields = fields if asked is None else pl.concat([asked, fields], how="diagonal_relaxed")
        return answers


def _picture(data: dict[str, Any]) -> str | None:
    paths = (re.sub(_UPLOADED, "", str(value)) for value in data.values())
    return next((path for path in paths if path.lower().endswith(PICTURE_ENDINGS)), None)


def _as_dict(result: _Result) -> dict[str, Any]:
    fields = msgspec.structs.asdict(result)
    fields["value"] = _decode_object(result.value)
    return fields


def _owners(lists: Sequence[Sized]) -> pl.Series:
    """For each entry of these lists, the position of its list."""
    return pl.Series(np.repeat(np.arange(len(lists), dtype=np.uint32), list(map(len, lists))))


def _about(annotations: list[_Submission]) -> pl.DataFrame:
    """Who made each annotation and when, and whether it counts."""
    users = [one.completed_by for one in annotations]
    emails = [user.get("email") if type(user) is dict else None for user in users]
    ids = [user.get("id") if type(user) is dict else user for user in users]
    return pl.DataFrame(
        {
            "annotation": text_column([one.id for one in annotations]),
            "worker": text_column(ids).fill_null(accounts := text_column(emails)),
            "account": accounts,
            "time": text_column([one.created_at for one in annotations]),
            "is_gold": [one.ground_truth is True for one in annotations],
            "is_cancelled": [one.was_cancelled is True for one in annotations],
            "is_rejected": [
                bool(one.last_action or one.reviews) and _is_rejected(one) for one in annotations
            ],
        }
    )


def _is_rejected(annotation: _Submission) -> bool:
    if annotation.last_action or not annotation.reviews:
        return annotation.last_action == "rejected"
    return sorted(annotation.reviews, key=lambda review: review.created_at or "")[-1].accepted is False


def _results(annotations: list[_Submission]) -> pl.DataFrame:
    """Each result's annotation (`position`), control (`name`), `type` and `label`, which is null for a region."""
    by_annotation = [one.result or () for one in annotations]
    results = list(itertools.chain.from_iterable(by_annotation))
    # Answers recur, so each is decoded once.
    label_of = functools.cache(_label)
    columns = {
        "name": [one.from_name for one in results],
        "type": [one.type for one in results],
        "label": [label_of(one.type, bytes(one.value)) if one.type in _KINDS else None for one in results],
    }
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return frame.with_columns(position=_owners(by_annotation)).drop_nulls("name")


def _kinds(results: pl.DataFrame) -> dict[str, TaskKind]:
    """Each control's kind. One that only ever answers about regions is "other"."""
    kinds: dict[str, TaskKind] = {}
    uses = results.select("name", "type", pl.col("label").is_null()).unique(maintain_order=True)
    for name, control, is_placed in uses.rows():
        if control not in _KINDS:
            kinds[name] = "drawing"
        elif kinds.get(name, "other") == "other":
            kinds[name] = "other" if is_placed else _KINDS[control]
    return kinds


def _label(control: str, raw: bytes) -> str | None:
    value = msgspec.json.decode(raw)
    if not isinstance(value, dict) or not _PLACES.isdisjoint(value):
        return None
    given = next((value[name] for name in (control, "text", "selected") if name in value), None)
    entries = given if isinstance(given, list) else [] if given is None else [given]
    parts = list(map(path_text, entries))
    return ticked(parts) if _KINDS[control] == "single" else "\n".join(parts)
