"""The `annotations` cell, reduced to what a label needs.

Most cells of an export recur, so each distinct one is decoded once, and a row keeps only its pattern's number.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

import msgspec
import polars as pl

from ibcc.data.sightings import joined_sightings, sightings_label
from ibcc.readers.json_text import JSON_ERRORS, as_text, describe
from ibcc.readers.zooniverse.drawings import from_zooniverse

Shape = Literal[
    "null", "empty", "text", "typed", "number", "index", "list", "indexes", "survey", "menu", "marks", "odd"
]
UNKNOWN = "unknown answer label"
GRID = "subjectGroupComparison"

IN_ROW = "*"
"""Marks never recur, so they stay out of a pattern, in the row's column "marks <task>"."""

_STARTS_WITH_MARK = re.compile(rb'\[\s*\{[^{}]*"tool(Index)?"\s*:')
_NULL, _YES, _NO = map(msgspec.Raw, (b"null", b'"yes"', b'"no"'))
_SHAPES: dict[type, Shape] = {type(None): "null", str: "text", int: "number", float: "number"}
_MOST_REMEMBERED_BYTES = 2**25


class Entry(NamedTuple):
    """One task's answer in one row."""

    task: str
    prompt: str
    shape: Shape
    value: Any = None
    """Text for text, numbers, menus and counts of marks; a tuple of text for lists and a survey's choices."""
    whole: str | None = None
    """The JSON of the sightings, or `IN_ROW` for marks."""


class _Annotation(msgspec.Struct, gc=False, omit_defaults=True):
    task: str
    task_label: Any = None
    value: msgspec.Raw = _NULL
    taskType: Any = None
    markIndex: Any = None
    cellIndex: Any = None


class _Part(msgspec.Struct, gc=False):
    """An object in a value. Fields that are not named here, such as a drawing's points, are skipped."""

    task: Any = None
    choice: Any = None
    answers: Any = None
    select_label: Any = msgspec.UNSET
    selection: Any = msgspec.UNSET
    option: Any = None
    label: Any = None
    value: msgspec.Raw = _NULL
    width: Any = None
    labelInformation: Any = None


class _Cell(msgspec.Struct):
    index: int
    subject: str | int


_Single = str | int | float | bool | None | _Part
_decode_cell = msgspec.json.Decoder(list[_Annotation]).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_value = msgspec.json.Decoder(_Single | list[_Single]).decode


class Patterns:
    """Numbers the distinct sets of answers. Marks are kept only for the `wanted` tasks, if any are named."""

    def __init__(self, wanted: Collection[str] = ()) -> None:
        self.entries: list[tuple[Entry, ...]] = []
        self.faults: dict[int, str] = {}
        """Why a pattern's cell could not be read."""
        self._wanted = {task.casefold() for task in wanted}
        self._numbers: dict[tuple[Entry, ...] | str, int] = {}
        self._cells: dict[str, int] = {}
        self._cell_bytes = 0

    def number(self, cells: pl.Series) -> pl.DataFrame:
        """The `pattern` number of each cell, and its marks for each drawing task."""
        if self._cell_bytes > _MOST_REMEMBERED_BYTES:
            self._cells, self._cell_bytes = {}, 0
        rows = cells.fill_null("").to_frame("cell").with_row_index("row")
        first = rows.select(pl.col("row").first().over("cell")).to_series()
        distinct = rows["cell"].filter(first == rows["row"])
        numbers: list[int] = []
        drawn: dict[str, list[str | None]] = defaultdict(lambda: [None] * len(distinct))
        for at, cell in enumerate(distinct.to_list()):
            if (number := self._cells.get(cell)) is None:
                number, marks = self._add(cell)
                for task, text in marks.items():
                    drawn[task][at] = text
            numbers.append(number)
        columns = [pl.Series(f"marks {task}", own, pl.String) for task, own in drawn.items()]
        return pl.DataFrame([pl.Series("pattern", numbers, pl.UInt32), *columns])[first.rank("dense") - 1]

    def _add(self, cell: str) -> tuple[int, dict[str, str]]:
        """A new cell's number, and its marks by task."""
        pattern: tuple[Entry, ...] | str
        marks: dict[str, str] = {}
        try:
            pattern = self._pattern(cell, marks)
        except JSON_ERRORS as error:
            pattern = f"the annotations are not a JSON list of tasks ({describe(error)})"
        number = self._numbers.setdefault(pattern, len(self.entries))
        if not marks:
            self._cells[cell] = number
            self._cell_bytes += len(cell) + 100
        if number == len(self.entries):
            self.entries.append(() if isinstance(pattern, str) else pattern)
            if isinstance(pattern, str):
                self.faults[number] = pattern
        return number, marks

    def _pattern(self, cell: str, marks: dict[str, str]) -> tuple[Entry, ...]:
        annotations = _decode_cell(cell)
        entries = []
        # The marks of every pass through a task add up, since a workflow may loop.
        passes: dict[str, dict[bytes, int]] = {}
        for entry, raw in _entries(annotations, cell):
            entries.append(entry)
            if entry.shape == "marks":
                passes.setdefault(entry.task, {})[bytes(raw)] = entry.value
        for task, counts in passes.items():
            is_wanted = not self._wanted or task.casefold() in self._wanted
            if is_wanted and (text := _marks(task, counts, annotations)):
                marks[task] = text
            total, whole = str(sum(counts.values())), IN_ROW if task in marks else None
            entries = [
                Entry(task, one.prompt, "marks", total, whole) if one.task == task else one for one in entries
            ]
        return tuple(dict.fromkeys(entries))


def _marks(task: str, passes: Collection[bytes], annotations: list[_Annotation]) -> str | None:
    subtasks = [
        (one.task, one.markIndex, one.value)
        for one in annotations
        if one.markIndex is not None and one.task.startswith(f"{task}.")
    ]
    try:
        return from_zooniverse(passes, subtasks)
    except msgspec.ValidationError:
        return None


def _entries(annotations: list[_Annotation], cell: str) -> Iterator[tuple[Entry, msgspec.Raw]]:
    """Each answer, with the JSON that it came from."""
    for annotation in annotations:
        if annotation.markIndex is not None:
            continue  # A sub-question about one drawn mark.
        task = annotation.task
        prompt = annotation.task_label if isinstance(annotation.task_label, str) else ""
        if _STARTS_WITH_MARK.match(annotation.value):
            # Marks are decoded later, and there may be millions.
            yield Entry(task, prompt, "marks", len(_decode_list(annotation.value))), annotation.value
            continue
        try:
            value = _decode_value(annotation.value)
        except msgspec.ValidationError:
            value = False  # As odd as lists inside lists.
        if isinstance(value, list) and value and all(isinstance(part, _Part) and part.task for part in value):
            yield from _entries(_decode_cell(annotation.value), cell)  # A combo holds whole annotations.
            continue
        for entry in _shaped(task, prompt, value):
            if entry.shape == "number" and annotation.taskType == "single":
                entry = entry._replace(shape="index")
            elif entry.shape == "text" and _is_text_box(annotation, cell):
                entry = entry._replace(shape="typed")
            yield entry, annotation.value


def _is_text_box(annotation: _Annotation, cell: str) -> bool:
    """Exports name no task's type, but only a text box has its value before its `task_label`."""
    task = annotation.task
    is_value_first = f'"{task}","value"' in cell or f'"{task}", "value"' in cell
    return annotation.taskType in ("text", "textFromSubject") or (
        is_value_first and bool(annotation.task_label)
    )


def _shaped(task: str, prompt: str, value: Any) -> Iterator[Entry]:
    if isinstance(value, _Part):
        is_known = value.choice is not None or value.width is not None or _is_menu(value)
        yield from _objects(task, prompt, [value]) if is_known else [Entry(task, prompt, "odd")]
    elif not isinstance(value, list):
        yield Entry(task, prompt, _SHAPES.get(type(value), "odd"), as_text(value))
    elif not value:
        yield Entry(task, prompt, "empty")
    elif len(kinds := set(map(type, value))) > 1 and kinds != {str, int}:
        yield Entry(task, prompt, "odd")
    elif kinds == {_Part}:
        yield from _objects(task, prompt, value)
    else:
        shape: Shape = "list" if kinds == {str} else "indexes" if kinds == {int} else "odd"
        yield Entry(task, prompt, shape, tuple(map(as_text, value)))


def _is_menu(part: _Part) -> bool:
    named = part.select_label is not msgspec.UNSET or part.selection is not msgspec.UNSET
    return named or isinstance(part.option, bool)


def _objects(task: str, prompt: str, parts: list[_Part]) -> Iterator[Entry]:
    if all(isinstance(part.choice, str) for part in parts):
        sightings = joined_sightings((part.choice, _follow_ups(part.answers)) for part in parts)
        yield Entry(task, prompt, "survey", tuple(sorted(sightings)), sightings_label(sightings))
    elif any(part.choice is not None or part.labelInformation for part in parts):
        yield Entry(task, prompt, "odd")  # A broken survey, or highlighted text.
    elif any(map(_is_menu, parts)):
        for number, menu in enumerate(parts, 1):
            title = menu.select_label if isinstance(menu.select_label, str) else prompt
            yield Entry(task if len(parts) == 1 else f"{task}.{number}", title, *_menu_answer(menu))
    else:
        yield Entry(task, prompt, "marks", len(parts))


def _follow_ups(answers: Any) -> dict[str, str | list[str]]:
    """Several ticks come in the order of the clicks, and one that was undone leaves an empty list."""
    return {
        key: sorted(map(str, answer)) if isinstance(answer, list) else str(answer)
        for key, answer in (answers.items() if isinstance(answers, dict) else ())
        if answer not in (None, "", [])
    }


def _menu_answer(menu: _Part) -> tuple[Shape, str | None]:
    if menu.label is not None:
        return "menu", as_text(menu.label)
    value = msgspec.json.decode(menu.value) if menu.selection is msgspec.UNSET else menu.selection
    if value is None:
        return "null", None
    if menu.option and isinstance(menu.selection, int):
        return "index", str(value)
    # A listed option has an id for its value, which is no answer. Typed text has no label.
    return "menu", UNKNOWN if menu.option and menu.selection is msgspec.UNSET else as_text(value)


def split_grid(cell: str, subjects: list[str]) -> dict[str, str]:
    """A grid's annotations by subject: whether its cell was picked, and the answers about that cell.

    Answers about the whole grid are under the key "".
    """
    annotations = _decode_cell(cell)
    shares: dict[str, list[_Annotation]] = {subject: [] for subject in subjects}
    for grid in (one for one in annotations if one.taskType == GRID):
        cells = msgspec.json.decode(grid.value, type=list[_Cell] | None) or []
        picked = {str(one.subject): one.index for one in cells}
        about_cells = [one for one in annotations if one.task.startswith(f"{grid.task}.")]
        for subject, own in shares.items():
            own.append(_Annotation(grid.task, grid.task_label, _YES if subject in picked else _NO))
            if subject in picked:
                own += [one for one in about_cells if one.cellIndex == picked[subject]]
    shares[""] = [one for one in annotations if one.taskType != GRID and one.cellIndex is None]
    return {subject: msgspec.json.encode(own).decode() for subject, own in shares.items() if own}
