"""Label Studio's JSON export."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import polars as pl

from ibcc.data.ticks import TICK, ticked
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import joined
from ibcc.readers.dates import with_times
from ibcc.readers.json_text import JSON_ERRORS, RecordTable, as_text
from ibcc.readers.marks import NOTHING, PICTURE_ENDINGS, from_label_studio, is_region
from ibcc.readers.options import Options, texts
from ibcc.readers.plain import answers_from
from ibcc.readers.questions import (
    ITEM,
    SKIPPED,
    Answers,
    Dump,
    Kind,
    LazyQuestion,
    question_about,
    stable_keys,
)
from ibcc.readers.table import LINE

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["choices", "taxonomy", "rating", "pairwise"], "single"),
    **{"textarea": "text", "datetime": "text", "number": "number"},
}
_PLACES = {"x", "points", "rle", "start"}
# Each project files an uploaded picture under its own number, and a random prefix.
_UPLOADED = r"/data/upload/\d+/[0-9a-f]{8}-"
# A question counts as hidden after some answers if its absence there would be chance less often than this.
_CHANCE = 0.01


class _Result(msgspec.Struct, gc=False):
    from_name: str | None = None
    type: str = ""
    value: msgspec.Raw = msgspec.Raw(b"{}")


class _Review(msgspec.Struct, gc=False):
    accepted: bool | None = None
    created_at: str | None = None


class _Annotation(msgspec.Struct, gc=False):
    id: int | str | None = None
    completed_by: int | str | dict[str, Any] | None = None
    result: msgspec.Raw = msgspec.Raw(b"null")
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    created_at: str | None = None
    last_action: str | None = None
    reviews: list[_Review] | None = None


class _Task(msgspec.Struct, gc=False):
    id: int | str | None = None
    data: dict[str, Any] = {}
    annotations: list[_Annotation] | None = None
    completions: list[_Annotation] | None = None


_decode_results = msgspec.json.Decoder(list[_Result] | None).decode
_ABOUT = {
    **{
        "task": pl.UInt32,
        "annotation": pl.String,
        "worker": pl.String,
        "account": pl.String,
        "time": pl.String,
    },
    **dict.fromkeys(["is_gold", "is_cancelled", "is_rejected"], pl.Boolean),
}


def read_label_studio(tables: Sequence[RecordTable], options: Options) -> list[Dump]:
    """For each file, a question for each control. Ground-truth annotations are gold, and predictions are not read."""
    options.refuse(["worker"], "Label Studio names the worker in completed_by")
    exports = [_Export(table, options) for table in tables]
    by_data = not options.item and len(exports) > 1 and _ids_disagree(exports)
    if by_data:
        notify("The files number their tasks differently, so tasks were joined by their data.")
    return [Dump("Label Studio JSON", export.questions(by_data)) for export in exports]


def _ids_disagree(exports: Sequence["_Export"]) -> bool:
    """Whether different files give one id to different data or, mostly, different ids to the same data."""
    files = [pl.DataFrame({"id": one.ids, "data": one.contents()}) for one in exports]
    tasks = pl.concat([one.unique("data", keep="first") for one in files]).unique()
    if tasks["data"].has_nulls():
        return False
    return any(2 * tasks[name].is_duplicated().sum() > len(tasks) for name in ("id", "data"))


class _Export:
    """One file's annotations, and what each gives to each control."""

    def __init__(self, table: RecordTable, options: Options) -> None:
        self.table, self.options = table, options
        self.data: list[dict[str, Any]] = []
        self.kinds: dict[str, Kind] = {}
        self.given: dict[str, dict[int, str]] = defaultdict(dict)
        """By control and annotation: a text, or ticked options."""
        self.regions: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        """By control and annotation: the number of regions."""
        self.results: list[msgspec.Raw] = []
        self._meanings: dict[tuple[str, bytes], str | None] = {}
        ids, places, about = [], [], []
        for task, place in table.decode(_Task, "a Label Studio task"):
            for annotation in task.annotations or task.completions or ():
                try:
                    self._add(annotation.result)
                except JSON_ERRORS as error:
                    table.faults.add(f"{table.unit} {place}", f"this is not a Label Studio result ({error})")
                else:
                    about.append(_about(annotation, len(ids)))
            ids.append(as_text(task.data if task.id is None else task.id))
            places.append(place)
            self.data.append(task.data)
        if not about:
            raise InputError(f"{table.name} holds no annotations.")
        self.ids = pl.Series(ids, dtype=pl.String)
        rows = pl.DataFrame(dict(zip(_ABOUT, zip(*about, strict=True), strict=True)), _ABOUT)
        rows = rows.with_columns(pl.Series(LINE, places, pl.UInt32).gather(rows["task"])).with_row_index(
            "position"
        )
        self.rows = with_times(table, rows, options)

    def _add(self, raw: msgspec.Raw) -> None:
        found = [(one, self._meaning(one)) for one in _decode_results(raw) or () if one.from_name is not None]
        position = len(self.results)
        self.results.append(raw)
        for result, meaning in found:
            name = str(result.from_name)
            if meaning is not None:
                self.kinds.setdefault(name, _KINDS[result.type])
                self.given[name][position] = meaning
            elif result.type in _KINDS:
                self.kinds.setdefault(name, "other")
            else:
                self.kinds[name] = "drawing"
                self.regions[name][position] += 1

    def _meaning(self, result: _Result) -> str | None:
        """A result's text or ticked options, or None if it is about a region."""
        if result.type not in _KINDS:
            return None
        key = result.type, bytes(result.value)
        if key not in self._meanings:
            value = msgspec.json.decode(result.value, type=dict[str, Any])
            given = next((value[name] for name in (result.type, "text", "selected") if name in value), None)
            entries = given if isinstance(given, list) else [] if given is None else [given]
            # A nested choice is its path from the top.
            paths = (entry if isinstance(entry, list) else [entry] for entry in entries)
            parts = [" / ".join(str(as_text(step)) for step in path) for path in paths]
            meaning = ticked(parts) if _KINDS[result.type] == "single" else "\n".join(parts)
            self._meanings[key] = meaning if _PLACES.isdisjoint(value) else None
        return self._meanings[key]

    def _field(self, name: str) -> pl.Series:
        if not any(name in data for data in self.data):
            known = sorted({key for data in self.data for key in data})
            raise InputError(f"No task has the data field {name!r}. They have {listing(known, 30)}.")
        return pl.Series([as_text(data.get(name)) for data in self.data], dtype=pl.String)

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

    def _column(self, values: dict[int, Any]) -> pl.Series:
        blank = pl.repeat(None, len(self.results), dtype=pl.String, eager=True)
        return blank.scatter(list(values), pl.Series(list(values.values())).cast(pl.String)).gather(
            self.rows["position"]
        )

    def _question(self, name: str, rows: pl.DataFrame, taken: dict[str, str]) -> LazyQuestion:
        kind = self.kinds[name]
        labels = self._column(self.regions[name] if kind == "drawing" else self.given[name])
        asked_after, is_hidden = self._condition(name, labels.is_not_null())
        if kind == "single" and labels.str.contains(f"{TICK}.").any():
            kind, labels = "multiple", labels.fill_null(TICK)
        elif kind == "drawing":
            asked_after, is_hidden, labels = None, is_hidden & False, labels.fill_null("0")
        else:
            labels = labels.str.strip_suffix(TICK).replace("", None)
        answers = self._answers(rows.with_columns(label=labels, is_hidden=is_hidden), taken)
        question = replace(question_about(name, answers, kind), asked_after=asked_after)
        if kind == "drawing":
            question.load_whole = lambda: self._marks(name, rows.with_columns(is_hidden=False), taken)
        return question

    def _answers(self, rows: pl.DataFrame, taken: dict[str, str]) -> Answers:
        answers = answers_from(rows, self.table, self.options)
        flags = {SKIPPED: "is_cancelled", "rejected": "is_rejected", "not asked": "is_hidden"}
        answers.rows = answers.rows.hstack(rows.select("is_gold", *flags.values()))
        for reason, column in flags.items():
            answers.leave_out(reason, pl.col(column))
        answers.is_verbatim, answers.details["columns"] = True, taken
        return answers

    def _condition(
        self, name: str, is_answered: pl.Series
    ) -> tuple[dict[str, tuple[str, ...]] | None, pl.Series]:
        """The answers to another control after which this one was shown, and the rows in which it was not."""
        counted = ~self.rows["is_cancelled"]
        if is_answered.any() and not (is_answered | ~counted).all():
            for parent in (other for other, kind in self.kinds.items() if kind == "single" and other != name):
                chosen = self._column(self.given[parent])
                leading = chosen.filter(is_answered).unique()
                if leading.has_nulls() or chosen.str.contains(f"{TICK}.").any():
                    continue
                is_shown = chosen.is_in(leading.implode()).fill_null(False)
                n_others = int((~is_shown & chosen.is_not_null() & counted).sum())
                if n_others and (1 - (is_answered.sum() + 1) / (is_shown.sum() + 2)) ** n_others < _CHANCE:
                    return {parent: tuple(sorted(leading.str.strip_suffix(TICK)))}, ~is_shown
        return None, is_answered & False

    def _marks(self, name: str, rows: pl.DataFrame, taken: dict[str, str]) -> Answers:
        labels, pictures = dict.fromkeys(range(len(self.results)), NOTHING), {}
        tasks = dict(self.rows.select("position", "task").iter_rows())
        for position in self.regions[name]:
            try:
                results = msgspec.json.decode(self.results[position], type=list[dict[str, Any]])
                own = [one for one in results if one.get("from_name") == name and is_region(one)]
                labels[position] = from_label_studio(results).get(name, NOTHING)
            except JSON_ERRORS as error:
                raise InputError(f"{self.table.name} has a region that cannot be read ({error}).") from None
            if not own:
                raise InputError("Spans of text or sound cannot be read.")
            pictures[tasks.get(position)] = own[0]["original_width"], own[0].get("original_height")
        answers = self._answers(rows.with_columns(label=self._column(labels)), taken)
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


def _about(annotation: _Annotation, task: int) -> tuple[Any, ...]:
    """An annotation's values for the columns of `_ABOUT`."""
    user, email = annotation.completed_by, None
    if isinstance(user, dict):
        email = as_text(user.get("email"))
        user = email if user.get("id") is None else as_text(user["id"])
    is_rejected = annotation.last_action == "rejected"
    if annotation.reviews and annotation.last_action is None:
        is_rejected = sorted(annotation.reviews, key=lambda one: one.created_at or "")[-1].accepted is False
    return (
        task,
        None if annotation.id is None else str(annotation.id),
        None if user is None else str(user),
        email,
        annotation.created_at,
        bool(annotation.ground_truth),
        bool(annotation.was_cancelled),
        is_rejected,
    )
