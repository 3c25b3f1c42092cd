"""The `annotations` cell, reduced to what a label needs.

Most cells of an export recur, so each distinct one is decoded once, and a row keeps only its pattern's number.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec
import polars as pl

from ibcc.readers.json_text import JSON_ERRORS, as_text, describe

Shape = Literal["null", "empty", "text", "number", "list", "indexes", "survey", "menu", "marks", "odd"]
UNKNOWN = "unknown answer label"

_NULL = msgspec.Raw(b"null")
_MOST_REMEMBERED_BYTES = 2**25


class Entry(NamedTuple):
    """One task's answer in one row."""

    task: str
    prompt: str
    shape: Shape
    value: Any = None
    """Text for text, numbers, menus and counts of marks; a tuple of text for lists and surveys."""


class _Annotation(msgspec.Struct, gc=False):
    task: str
    value: msgspec.Raw = _NULL
    task_label: Any = None
    markIndex: Any = None


class _Part(msgspec.Struct, gc=False):
    """An object in a value. Fields that are not named here, such as a drawing's points, are skipped."""

    task: Any = None
    choice: Any = None
    select_label: Any = msgspec.UNSET
    option: Any = None
    label: Any = None
    value: msgspec.Raw = _NULL


_Single = str | int | float | bool | None | _Part
_decode_cell = msgspec.json.Decoder(list[_Annotation]).decode
_decode_value = msgspec.json.Decoder(_Single | list[_Single]).decode


class Patterns:
    """Numbers the distinct sets of answers."""

    def __init__(self) -> None:
        self.entries: list[tuple[Entry, ...]] = []
        self.faults: dict[int, str] = {}
        """Why a pattern's cell could not be read."""
        self._numbers: dict[tuple[Entry, ...] | str, int] = {}
        self._cells: dict[str, int] = {}
        self._cell_bytes = 0

    def number(self, cells: pl.Series) -> pl.Series:
        """The pattern number of each cell."""
        if self._cell_bytes > _MOST_REMEMBERED_BYTES:
            self._cells, self._cell_bytes = {}, 0
        cells = cells.fill_null("")
        distinct, known = cells.unique(maintain_order=True), self._cells
        numbers = [known[cell] if cell in known else self._add(cell) for cell in distinct.to_list()]
        return cells.replace_strict(distinct, pl.Series(numbers, dtype=pl.UInt32)).cast(pl.UInt32)

    def _add(self, cell: str) -> int:
        pattern: tuple[Entry, ...] | str
        try:
            pattern = tuple(dict.fromkeys(_entries(cell)))
        except JSON_ERRORS as error:
            pattern = f"the annotations are not a JSON list of tasks ({describe(error)})"
        number = self._cells[cell] = self._numbers.setdefault(pattern, len(self.entries))
        self._cell_bytes += len(cell) + 100
        if number == len(self.entries):
            self.entries.append(() if isinstance(pattern, str) else pattern)
            if isinstance(pattern, str):
                self.faults[number] = pattern
        return number


def _entries(cell: Any) -> Iterator[Entry]:
    for annotation in _decode_cell(cell):
        if annotation.markIndex is not None:
            continue  # A sub-question about one drawn mark.
        task, prompt = (
            annotation.task,
            annotation.task_label if isinstance(annotation.task_label, str) else "",
        )
        try:
            value = _decode_value(annotation.value)
        except msgspec.ValidationError:
            yield Entry(task, prompt, "odd")
            continue
        if isinstance(value, _Part):
            is_known = value.choice is not None or _is_menu(value)
            yield from _objects(task, prompt, [value]) if is_known else [Entry(task, prompt, "odd")]
        elif not isinstance(value, list):
            yield Entry(task, prompt, _SHAPES.get(type(value), "odd"), as_text(value))
        elif not value:
            yield Entry(task, prompt, "empty")
        elif len(kinds := set(map(type, value))) > 1 and kinds != {str, int}:
            yield Entry(task, prompt, "odd")
        elif kinds != {_Part}:
            shape: Shape = "list" if kinds == {str} else "indexes" if kinds == {int} else "odd"
            yield Entry(task, prompt, shape, tuple(map(as_text, value)))
        elif all(isinstance(part.task, str) for part in value):
            yield from _entries(annotation.value)  # A combo holds whole annotations.
        else:
            yield from _objects(task, prompt, value)


_SHAPES: dict[type, Shape] = {type(None): "null", str: "text", int: "number", float: "number"}


def _is_menu(part: _Part) -> bool:
    return part.select_label is not msgspec.UNSET or isinstance(part.option, bool)


def _objects(task: str, prompt: str, parts: list[_Part]) -> Iterator[Entry]:
    if any(part.choice is not None for part in parts):
        choices = {part.choice for part in parts if isinstance(part.choice, str)}
        is_whole = all(isinstance(part.choice, str) for part in parts)
        yield Entry(task, prompt, "survey" if is_whole else "odd", tuple(sorted(choices)))
    elif any(map(_is_menu, parts)):
        for number, menu in enumerate(parts, 1):
            name = task if len(parts) == 1 else f"{task}.{number}"
            title = menu.select_label if isinstance(menu.select_label, str) else prompt
            value = msgspec.json.decode(menu.value)
            # A listed option has an id for its value, which is no answer. Typed text has no label.
            text = (
                menu.label
                if menu.label is not None
                else UNKNOWN
                if menu.option and value is not None
                else value
            )
            yield Entry(name, title, "null" if text is None else "menu", as_text(text))
    else:
        yield Entry(task, prompt, "marks", str(len(parts)))
