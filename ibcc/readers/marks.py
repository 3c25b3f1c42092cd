"""Drawn marks from every source, in one form.

A classification's marks are one JSON list of `Mark`, so that they are filtered, merged and saved like any other
answer. Units are pixels from the image's top left, and angles are degrees clockwise on the screen.
"""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import polars as pl

NOTHING = "[]"
"""The answer of someone who looked and marked nothing."""

ANSWER = r'^\[(?:\]|\{"shape")'
"""How every answer in this form begins."""

SHAPES = {
    "point": ("x", "y"),
    "circle": ("x", "y", "r"),
    "ellipse": ("x", "y", "rx", "ry", "angle"),
    "rectangle": ("x", "y", "width", "height", "angle"),
    "line": ("x1", "y1", "x2", "y2"),
    "column": ("x", "width"),
    "polygon": ("points",),
    "path": ("points",),
}
"""The geometry of each shape. A rectangle's x, y is its top left before it is turned about its centre."""

SHAPE_OF_TOOL = {
    **{shape: shape for shape in SHAPES},
    "anchoredEllipse": "ellipse",
    "rotateRectangle": "rectangle",
    "transcriptionLine": "line",
    "graph2dRangeX": "column",
    **dict.fromkeys(["freehandShape", "freehandSegmentShape"], "polygon"),
    **dict.fromkeys(["freehandLine", "freehandSegmentLine"], "path"),
}
"""The shape that each of Zooniverse's tools draws."""

NUMBERS = ("x", "y", "width", "height", "r", "rx", "ry", "angle", "x1", "y1", "x2", "y2")
PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".gif", ".tif", ".tiff", ".bmp", ".webp")


class SubAnswer(msgspec.Struct, omit_defaults=True, gc=False):
    """The answer to a sub-task about one mark: a choice, ticks or text."""

    question: str
    choice: str | None = None
    ticks: list[str] | None = None
    text: str | None = None


class Mark(msgspec.Struct, omit_defaults=True, gc=False):
    """One mark. A tool that is not supported has its own name as `shape`."""

    shape: str
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    r: float | None = None
    rx: float | None = None
    ry: float | None = None
    angle: float | None = None
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None
    points: list[float | None] | None = None
    """x and y in turn."""
    frame: int = 0
    tool: str | None = None
    tool_index: int | None = None
    details: list[SubAnswer] | None = None


_SUB_ANSWER = pl.Struct(
    {"question": pl.String, "choice": pl.String, "ticks": pl.List(pl.String), "text": pl.String}
)
FIELDS: dict[str, Any] = {
    "shape": pl.String,
    **dict.fromkeys(NUMBERS, pl.Float64),
    "points": pl.List(pl.Float64),
    "frame": pl.Int32,
    "tool": pl.String,
    "details": pl.List(_SUB_ANSWER),
}
"""The fields of `Mark` as columns."""
_OPENING = '{"shape"'
_CELLS_PER_BATCH = 20_000
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[Mark]).decode
_NOTHING_HERE = re.compile(r"\b(nothing|none|empty|blank|zero|no|non|nein|nee|não|nie)\b", re.IGNORECASE)
_CANNOT_TELL = re.compile(r"load|image|picture|photo|idea|sure|clue|know|tell|broken|error", re.IGNORECASE)
_NOTHING_IN_IMAGE = re.compile(r"\b(in|on) (this|the) (image|picture|photo)", re.IGNORECASE)


def marks_label(marks: list[Mark]) -> str:
    """The answer that stands for these marks."""
    return _encode(marks).decode()


def marks_in(label: str) -> list[Mark]:
    """Undo `marks_label`."""
    return _decode(label)


def count_marks(answers: pl.Series) -> pl.Series:
    """The number of marks in each answer."""
    return answers.str.count_matches(_OPENING, literal=True)


def unpack(answers: pl.Series) -> pl.DataFrame:
    """A row for each mark in these answers: the `answer`'s position, and those fields of `Mark` that occur."""

    def occur(cells: pl.Series, names: Iterable[str]) -> bool:
        return cells.str.contains(f'"(?:{"|".join(names)})":').any()

    # The first answers usually have every field, and one pass over the rest confirms it.
    used = {name: kind for name, kind in FIELDS.items() if occur(answers.head(1000), [name])}
    if occur(answers, FIELDS.keys() - used.keys()):
        used = {name: kind for name, kind in FIELDS.items() if occur(answers, [name])}
    # With a mark on each line, the JSON is read several times as fast as in lists. Quotes in text are escaped.
    schema = {"shape": pl.String, **used}
    inside = pl.col("marks").str.slice(1).str.head(-1)
    lines = inside.str.replace_all(f",{_OPENING}", f"\n{_OPENING}", literal=True)
    drawn = answers.filter(answers != NOTHING).to_frame("marks")
    batches = [
        pl.read_ndjson(batch.select(lines.str.join("\n").cast(pl.Binary)).item(), schema=schema)
        for batch in drawn.iter_slices(_CELLS_PER_BATCH)
    ]
    answer = np.repeat(np.arange(len(answers)), count_marks(answers))
    return pl.concat([pl.DataFrame(schema=schema), *batches]).with_columns(answer=answer)


def says_nothing_here(wording: str) -> bool:
    """Whether an answer says that there is nothing to mark, as against "Image will not load" or "No idea"."""
    return bool(_NOTHING_HERE.search(wording)) and not _CANNOT_TELL.search(_NOTHING_IN_IMAGE.sub("", wording))
