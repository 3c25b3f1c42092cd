"""Drawn marks in plain tables: a column for each part of a mark, or JSON in a cell."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ibcc.data.columns import Header, plain_header
from ibcc.data.spelling import BLANK_WORDS, parse_numbers
from ibcc.errors import InputError, notify
from ibcc.readers.marks import FIELDS, NOTHING, NUMBERS, SHAPE_OF_TOOL, Mark, marks_label
from ibcc.readers.regions import region_mark
from ibcc.readers.zooniverse.drawings import drawn_mark

_HEADERS = {
    **{name: name for name in (*NUMBERS, "frame", "shape")},
    **dict.fromkeys(["left", "xpos", "posx", "xpx"], "x"),
    **dict.fromkeys(["top", "ypos", "posy", "ypx"], "y"),
    **dict.fromkeys(["xcenter", "xcentre", "centerx", "centrex", "cx"], "x_center"),
    **dict.fromkeys(["ycenter", "ycentre", "centery", "centrey", "cy"], "y_center"),
    **{"w": "width", "h": "height", "radius": "r", "rotation": "angle"},
    **dict.fromkeys(["points", "polygon"], "points"),
    **{name: name for name in ("xmin", "ymin", "xmax", "ymax")},
    **dict.fromkeys(["tool", "toollabel", "label", "class", "category"], "tool"),
}
_POSITIONS = [
    {"x", "y"},
    {"x", "width"},
    {"x_center", "y_center"},
    {"x1", "y1", "x2", "y2"},
    {"xmin", "ymin", "xmax", "ymax"},
]
_MEASURES = (*NUMBERS, "x_center", "y_center", "xmin", "ymin", "xmax", "ymax", "frame")
_NUMBER = r"\s*-?[\d.]+(e[-+]?\d+)?\s*"
_CELL_OF_MARKS = rf'^\s*([\[(]{_NUMBER},{_NUMBER}[\])]\s*$|\[?\s*\{{.*"(x|x1|x_center|points)"\s*:)'


def mark_columns(header: Iterable[Header]) -> dict[str, Header] | None:
    """The column for each part of a mark, or None if the table has no positions."""
    found: dict[str, Header] = {}
    plain = {plain_header(name): name for name in header}
    for spelling, role in _HEADERS.items():
        if spelling in plain:
            found.setdefault(role, plain[spelling])
    # A column called points is more often a score than a polygon.
    has_outlines = "polygon" in plain or {"points", "shape"} <= found.keys()
    return found if has_outlines or any(needed <= found.keys() for needed in _POSITIONS) else None


def holds_marks(cells: pl.Series) -> bool:
    """Whether a column's cells are positions, such as [10, 20] or {"x": 10, "y": 20}, or lists of the latter."""
    filled = cells.cast(pl.String).drop_nulls().str.strip_chars()
    filled = filled.filter(~filled.is_in(["", NOTHING])).head(1000)
    return len(filled) > 0 and bool(filled.str.contains(_CELL_OF_MARKS).all())


def from_table(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each item and worker, with their marks as `label`, from a row for each mark.

    `rows` has `item`, perhaps `worker`, and either columns named as by `mark_columns` or a `label` that
    `holds_marks`. Other columns keep their first value.
    """
    keys = [name for name in ("item", "worker") if name in rows.columns]
    if mark_columns(rows.columns) is None and "points" not in rows.columns:
        cells = rows["label"].cast(pl.String).fill_null("")
        texts = {cell: marks_label(marks_in_cell(cell))[1:-1] or None for cell in cells.unique()}
        rows = rows.with_columns(label=cells.replace_strict(texts, return_dtype=pl.String))
    else:
        rows = with_shapes(rows)
        fields = [name for name in FIELDS if name in rows.columns]
        text = pl.when(pl.col("shape").is_not_null()).then(pl.struct(fields).struct.json_encode())
        rows = rows.with_columns(label=text).drop(fields)
    grouped = rows.group_by(keys, maintain_order=True).agg(pl.exclude("label").first(), pl.col("label"))
    return grouped.with_columns(label="[" + pl.col("label").list.join(",") + "]")


def with_shapes(rows: pl.DataFrame) -> pl.DataFrame:
    """A table's marks with the fields of `Mark`. A row with no geometry has no `shape`."""
    rows = rows.with_columns(_numbers(rows[name]) for name in _MEASURES if name in rows.columns)
    if "points" in rows.columns:
        outlines = [_corners(cell) for cell in rows["points"].to_list()]
        rows = rows.with_columns(points=pl.Series(outlines, dtype=FIELDS["points"]))
    rows = _with_corner_and_size(rows)

    def has(*names: str) -> pl.Expr:
        return pl.any_horizontal(
            False, *(pl.col(name).is_not_null() for name in names if name in rows.columns)
        )

    has_only_boxes = "height" in rows.columns and "shape" not in rows.columns
    signs = {
        "polygon": has("points"),
        "line": has("x1", "y1", "x2", "y2"),
        "ellipse": has("rx", "ry"),
        "circle": has("r"),
        "rectangle": has("height", "width") if has_only_boxes else has("height"),
        "column": has("width"),
        "point": has("x", "y"),
    }
    guessed = pl.coalesce(pl.when(sign).then(pl.lit(shape)) for shape, sign in signs.items())
    if "shape" in rows.columns:
        named = pl.col("shape").cast(pl.String).replace_strict(SHAPE_OF_TOOL, default=None)
        guessed = pl.when(guessed.is_not_null()).then(pl.coalesce(named, guessed))
    rows = rows.with_columns(shape=guessed)
    if "tool" in rows.columns:
        rows = rows.with_columns(pl.col("tool").cast(pl.String).str.strip_chars().replace("", None))
    return (
        rows.with_columns(pl.col("frame").cast(pl.Int32, strict=False)) if "frame" in rows.columns else rows
    )


def _numbers(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    text = column.cast(pl.String).str.strip_chars()
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    rows = numbers.is_null().arg_true()
    rows = rows.filter(~text[rows].str.to_lowercase().is_in(["", *BLANK_WORDS]))
    if len(odd := text[rows]):
        values, mark, is_ambiguous = parse_numbers(odd)
        # Beside decimal points, the comma in 1,234 may well separate thousands.
        has_points = text.str.contains(".", literal=True).any()
        is_unread = np.isnan(values) | (is_ambiguous & (mark == ",") & has_points)
        if is_unread.any():
            raise InputError(
                f"A mark's {column.name} is {odd.filter(is_unread)[0][:60]!r}, which is not a number. "
                "Mend it, or leave the whole position blank for someone who marked nothing."
            )
        numbers = numbers.scatter(rows, values)
    return numbers


def _with_corner_and_size(rows: pl.DataFrame) -> pl.DataFrame:
    """Put boxes that are given by their centre, or by two corners, as a top left and a size."""
    given = set(rows.columns)
    if {"x1", "y1", "x2", "y2"} <= given and given.isdisjoint({"shape", "x", "xmin"}):
        are_ordered = (rows["x1"] <= rows["x2"]) & (rows["y1"] <= rows["y2"])
        # Lines run every way, and only a box dragged backwards has its second corner first.
        are_boxes = are_ordered.sum() > 0.9 * are_ordered.count()
        notify(
            f"x1, y1, x2, y2 were read as {'the corners of boxes' if are_boxes else 'the ends of lines'}. "
            "To say which they are, add a column `shape` of rectangle or line."
        )
        rows = rows.with_columns(shape=pl.lit("rectangle" if are_boxes else "line"))
    if {"x1", "y1", "x2", "y2"} <= given and "x" not in given and (rows["shape"] == "rectangle").any():
        rows = rows.rename({"x1": "xmin", "y1": "ymin", "x2": "xmax", "y2": "ymax"})
    for axis, size in (("x", "width"), ("y", "height")):
        low, high, centre = f"{axis}min", f"{axis}max", f"{axis}_center"
        if {low, high} <= set(rows.columns):
            rows = rows.with_columns(pl.col(low).alias(axis), (pl.col(high) - pl.col(low)).alias(size))
        elif centre in given and axis not in given:
            half = pl.col(size).fill_null(0) / 2 if size in given else 0
            rows = rows.with_columns((pl.col(centre) - half).alias(axis))
        rows = rows.drop(low, high, centre, strict=False)
    return rows


def _corners(cell: Any) -> list[float] | None:
    """x and y in turn, from a list of numbers, of pairs or of {"x", "y"}, or from the JSON of one."""
    try:
        if isinstance(cell, str):
            cell = None if cell.strip().lower() in ("", *BLANK_WORDS) else _parsed(cell)
        parts = [(part["x"], part["y"]) if isinstance(part, dict) else part for part in cell or ()]
        return [
            float(at) for part in parts for at in (part if isinstance(part, list | tuple) else [part])
        ] or None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The points {str(cell)[:60]!r} are not a list of [x, y] corners.") from error


def _parsed(cell: str) -> Any:
    """JSON, in which a pair may be in round brackets, as Python prints it."""
    return msgspec.json.decode(cell if '"' in cell else cell.replace("(", "[").replace(")", "]"))


def marks_in_cell(cell: Any) -> list[Mark]:
    """The marks in one cell: a pair of numbers, an object as any platform writes it, or a list of either."""
    try:
        value = (_parsed(cell) if cell.strip() else []) if isinstance(cell, str) else cell
        is_list = isinstance(value, list) and all(isinstance(part, list | dict) for part in value)
        return [_from_value(part) for part in (value if is_list else [value])]
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"{str(cell)[:60]!r} is not a position such as [10, 20]: {error}.") from error


def _from_value(value: Any) -> Mark:
    if not isinstance(value, dict):
        return Mark("point", *msgspec.convert(value, tuple[float, float], strict=False))
    if "shape" in value:
        return msgspec.convert(value, Mark)
    if "original_width" in value:
        return region_mark(value)
    return drawn_mark({"tool_label": value.get("label"), **value})
