"""Drawn marks from every source, in one form.

A classification's marks are one JSON list of `Mark`, so that they are filtered, merged and saved like any other
answer. Units are pixels from the image's top left, and angles are degrees clockwise on the screen.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ibcc.data.columns import plain_header
from ibcc.errors import InputError, notify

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

NUMBERS = ("x", "y", "width", "height", "r", "rx", "ry", "angle", "x1", "y1", "x2", "y2")
PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".gif", ".tif", ".tiff", ".bmp", ".webp")


class Detail(msgspec.Struct, omit_defaults=True, gc=False):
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
    details: list[Detail] | None = None


_DETAIL = pl.Struct(
    {"question": pl.String, "choice": pl.String, "ticks": pl.List(pl.String), "text": pl.String}
)
_COLUMNS: dict[str, Any] = {
    "shape": pl.String,
    **dict.fromkeys(NUMBERS, pl.Float64),
    "points": pl.List(pl.Float64),
    "frame": pl.Int32,
    "tool": pl.String,
    "details": pl.List(_DETAIL),
}
_CELLS_PER_BATCH = 20_000
_encode = msgspec.json.Encoder().encode
_decode_marks = msgspec.json.Decoder(list[Mark]).decode


def _as_text(marks: list[Mark]) -> str:
    return _encode(marks).decode()


def unpack(answers: pl.Series) -> pl.DataFrame:
    """A row for each mark in these answers: the `answer`'s position, and those fields of `Mark` that occur."""

    def occur(cells: pl.Series, names: Iterable[str]) -> bool:
        return cells.str.contains(f'"(?:{"|".join(names)})":').any()

    # The first answers usually have every field, and one pass over the rest confirms it.
    used = {name: kind for name, kind in _COLUMNS.items() if occur(answers.head(1000), [name])}
    if occur(answers, _COLUMNS.keys() - used.keys()):
        used = {name: kind for name, kind in _COLUMNS.items() if occur(answers, [name])}
    # With a mark on each line, the JSON is read several times as fast as in lists. Quotes in text are escaped.
    opening, schema = '{"shape"', {"shape": pl.String, **used}
    lines = (
        pl.col("marks").str.slice(1).str.head(-1).str.replace_all(f",{opening}", f"\n{opening}", literal=True)
    )
    drawn = answers.filter(answers != NOTHING).to_frame("marks")
    batches = [
        pl.read_ndjson(batch.select(lines.str.join("\n").cast(pl.Binary)).item(), schema=schema)
        for batch in drawn.iter_slices(_CELLS_PER_BATCH)
    ]
    answer = np.repeat(np.arange(len(answers)), answers.str.count_matches(opening, literal=True))
    return pl.concat([pl.DataFrame(schema=schema), *batches]).with_columns(answer=answer)


# Zooniverse


class _Corner(msgspec.Struct, gc=False):
    x: float | None = None
    y: float | None = None


class _Drawn(msgspec.Struct, gc=False):
    """A mark as either front end writes it. Only the newer has `toolType`."""

    x: float | None = None
    y: float | None = None
    x_center: float | None = None
    y_center: float | None = None
    width: float | None = None
    height: float | None = None
    r: float | None = None
    rx: float | None = None
    ry: float | None = None
    angle: float | None = None
    radius: float | None = None
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None
    points: list[_Corner] | None = None
    closed: bool | None = None
    pathX: list[float | None] | None = None
    pathY: list[float | None] | None = None
    frame: int | None = None
    tool: int | None = None
    toolIndex: int | None = None
    toolType: str | None = None
    tool_label: str | None = None
    details: list[Any] | None = None


_decode_drawn = msgspec.json.Decoder(list[_Drawn] | _Drawn | None, strict=False).decode
_SHAPE_OF_TOOL = {
    **{shape: shape for shape in SHAPES},
    "anchoredEllipse": "ellipse",
    "rotateRectangle": "rectangle",
    "transcriptionLine": "line",
    "graph2dRangeX": "column",
    **dict.fromkeys(["freehandShape", "freehandSegmentShape"], "polygon"),
    **dict.fromkeys(["freehandLine", "freehandSegmentLine"], "path"),
}
_NOTHING_HERE = re.compile(r"\b(nothing|none|empty|blank|zero|no|non|nein|nee|não|nie)\b", re.IGNORECASE)
_CANNOT_TELL = re.compile(r"load|image|picture|photo|idea|sure|clue|know|tell|broken|error", re.IGNORECASE)
_NOTHING_IN_IMAGE = re.compile(r"\b(in|on) (this|the) (image|picture|photo)", re.IGNORECASE)


def from_zooniverse(passes: Iterable[Any], subtasks: Iterable[tuple[str, int, Any]] = ()) -> str:
    """One classification's marks, from the JSON `value` of each pass through a drawing task.

    `subtasks` are the newer front end's answers about single marks: the key, `markIndex` and JSON `value` of each.
    """
    marks: list[Mark] = []
    for value in passes:
        drawn = _decode_drawn(value) or []
        marks += map(_from_drawn, drawn if isinstance(drawn, list) else [drawn])
    for key, position, value in subtasks:
        if isinstance(position, int) and 0 <= position < len(marks):
            _add_detail(marks[position], key.rpartition(".")[2], msgspec.json.decode(value))
    return _as_text(marks)


def _from_drawn(drawn: _Drawn) -> Mark:
    mark = _from_older(drawn) if drawn.toolType is None else _from_newer(drawn, drawn.toolType)
    mark.frame, mark.tool = drawn.frame or 0, drawn.tool_label
    mark.tool_index = drawn.tool if drawn.toolIndex is None else drawn.toolIndex
    if mark.tool is None and mark.tool_index is not None:
        mark.tool = f"tool {mark.tool_index}"
    if drawn.details:
        for position, answer in enumerate(drawn.details):
            if isinstance(answer, dict):
                _add_detail(mark, str(position), answer.get("value"))
    return mark


def _from_older(drawn: _Drawn) -> Mark:
    """The older front end names no shape, so its keys must tell."""
    if drawn.points is not None:
        is_closed = drawn.closed is not None or drawn.points[:1] == drawn.points[-1:]
        return Mark("polygon" if is_closed else "path", points=_flat(drawn.points))
    if drawn.width is not None:
        if drawn.height is None:
            return Mark("column", drawn.x, width=drawn.width)
        return Mark("rectangle", drawn.x, drawn.y, drawn.width, drawn.height, angle=drawn.angle)
    if drawn.r is not None:
        return Mark("circle", drawn.x, drawn.y, r=drawn.r)
    if drawn.rx is not None:
        # Its ellipses, alone of all shapes, turn anticlockwise.
        return Mark("ellipse", drawn.x, drawn.y, rx=drawn.rx, ry=drawn.ry, angle=-(drawn.angle or 0.0))
    if drawn.x1 is not None:
        return Mark("line", x1=drawn.x1, y1=drawn.y1, x2=drawn.x2, y2=drawn.y2)
    return Mark("point" if drawn.radius is None else "fan", drawn.x, drawn.y)


def _from_newer(drawn: _Drawn, tool_type: str) -> Mark:
    shape = _SHAPE_OF_TOOL.get(tool_type, tool_type)
    x, y = (drawn.x, drawn.y) if drawn.x_center is None else (drawn.x_center, drawn.y_center)
    if shape in ("rectangle", "column"):
        x, y = _edge(x, drawn.width), _edge(y, drawn.height)
    mark = Mark(shape, x, y, drawn.width, drawn.height, drawn.r, drawn.rx, drawn.ry, drawn.angle)
    if shape == "line":
        mark.x1, mark.y1, mark.x2, mark.y2 = drawn.x1, drawn.y1, drawn.x2, drawn.y2
    elif drawn.pathX is not None:
        mark.points = [
            value for corner in zip(drawn.pathX, drawn.pathY or (), strict=False) for value in corner
        ]
    elif drawn.points is not None:
        mark.points = _flat(drawn.points)
    return mark


def _edge(centre: float | None, size: float | None) -> float | None:
    return None if centre is None or size is None else centre - size / 2


def _flat(corners: list[_Corner]) -> list[float | None]:
    return [value for corner in corners for value in (corner.x, corner.y)]


def _add_detail(mark: Mark, position: str, value: Any) -> None:
    question = f"subtask_{mark.tool_index}_{position}"
    if isinstance(value, list) and value and all(isinstance(menu, dict) for menu in value):
        chosen = [str(menu.get("label") or menu["value"]) for menu in value if menu.get("value") is not None]
        detail = Detail(question, choice=" / ".join(chosen) or None)
    elif isinstance(value, list):
        detail = Detail(question, ticks=sorted(map(str, value)))
    elif isinstance(value, str):
        detail = Detail(question, text=value.strip() or None)
    else:
        choice = value.get("selection") if isinstance(value, dict) else value
        detail = Detail(question, choice=None if choice is None else str(choice))
    if detail != Detail(question):
        mark.details = [*(mark.details or ()), detail]


def with_tools(answer: str, tools: Sequence[Mapping[str, Any]]) -> str:
    """Marks with what only the workflow knows: each tool's type, and the wording of its sub-tasks."""
    marks = _decode_marks(answer)
    for mark in marks:
        if mark.tool_index is None or not 0 <= mark.tool_index < len(tools):
            continue
        tool = tools[mark.tool_index]
        if tool.get("type") and tool["type"] not in _SHAPE_OF_TOOL:
            mark.shape = tool["type"]
        if mark.tool == f"tool {mark.tool_index}":
            mark.tool = tool.get("label") or mark.tool
        subtasks = {
            f"subtask_{mark.tool_index}_{at}": task for at, task in enumerate(tool.get("details") or ())
        }
        for detail in mark.details or ():
            _word(detail, subtasks.get(detail.question, {}))
    return _as_text(marks)


def _word(detail: Detail, subtask: Mapping[str, Any]) -> None:
    offered = [answer.get("label") for answer in subtask.get("answers") or ()] or subtask.get("options")
    names = {str(at): str(name) for at, name in enumerate(offered if isinstance(offered, list) else ())}
    detail.question = subtask.get("question") or subtask.get("instruction") or detail.question
    if detail.choice is not None:
        detail.choice = names.get(detail.choice, detail.choice)
    if detail.ticks is not None:
        detail.ticks = sorted(names.get(tick, tick) for tick in detail.ticks)


def says_nothing_here(wording: str) -> bool:
    """Whether an answer says that there is nothing to mark, as against "Image will not load" or "No idea"."""
    return bool(_NOTHING_HERE.search(wording)) and not _CANNOT_TELL.search(_NOTHING_IN_IMAGE.sub("", wording))


def picture_names(fields: Mapping[str, Any]) -> str | None:
    """The pictures that a subject's fields name, with | between them."""
    names = (value.strip() for value in fields.values() if isinstance(value, str))
    return "|".join(dict.fromkeys(name for name in names if name.lower().endswith(PICTURE_ENDINGS))) or None


def known_marks(fields: Mapping[str, Any], name: str) -> str | None:
    """The positions that a subject's fields give, or None if they give none.

    `name` is two fields as "X,Y"; "#feedback", for Zooniverse's #feedback_1_x and so on; or one field of JSON.
    """
    if name in fields:
        return None if fields[name] in (None, "") else _as_text(_from_cell(fields[name]))
    if name.startswith("#feedback"):
        pairs = [(key, key[:-1] + "y") for key in fields if re.fullmatch(r"#feedback_\w+_x", key)]
    else:
        x, _, y = name.partition(",")
        pairs = [(x.strip(), y.strip())]
    filled = [
        [fields[x], fields[y]] for x, y in pairs if {fields.get(x), fields.get(y)}.isdisjoint({None, ""})
    ]
    return _as_text([mark for pair in filled for mark in _from_cell(pair)]) if filled else None


# Label Studio


def is_region(result: Mapping[str, Any]) -> bool:
    """Whether a result is about a region of an image, and so no answer about the whole."""
    value = result.get("value") or {}
    return "original_width" in result and not value.keys().isdisjoint({"x", "points", "rle"})


def from_label_studio(results: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """An annotation's marks, by the control that drew them. Results that share an id are about one region."""
    regions = defaultdict(list)
    for position, result in enumerate(filter(is_region, results)):
        regions[result.get("id", position)].append(result)
    marks = defaultdict(list)
    for parts in regions.values():
        drawn = next((part for part in parts if part.get("type") not in _ABOUT_A_REGION), parts[0])
        mark = _from_percentages({**drawn, **drawn["value"]})
        for part in parts:
            given = part["value"].get("text" if part.get("type") == "textarea" else part.get("type"))
            answers = [str(one) for one in (given if isinstance(given, list) else [given]) if one is not None]
            if part.get("type") == "labels":
                mark.tool = ", ".join(answers) or mark.tool
            elif part is not drawn and answers:
                name, said = str(part.get("from_name")), ", ".join(sorted(answers))
                detail = (
                    Detail(name, text=said) if part.get("type") == "textarea" else Detail(name, choice=said)
                )
                mark.details = [*(mark.details or ()), detail]
        marks[str(drawn.get("from_name"))].append(mark)
    return {control: _as_text(drawn) for control, drawn in marks.items()}


_ABOUT_A_REGION = ("labels", "choices", "taxonomy", "textarea", "number", "rating", "datetime")


class _Region(msgspec.Struct):
    original_width: float
    original_height: float
    x: float = math.nan
    y: float = math.nan
    width: float = math.nan
    height: float | None = None
    radiusX: float | None = None
    radiusY: float = math.nan
    rotation: float = 0.0
    points: list[tuple[float, float]] | None = None
    item_index: int | None = None


def _from_percentages(value: Mapping[str, Any]) -> Mark:
    region = msgspec.convert(value, _Region, strict=False)
    across, down = region.original_width / 100, region.original_height / 100
    x, y, angle = region.x * across, region.y * down, region.rotation or None
    if "rle" in value:
        mark = Mark("brush")
    elif region.points is not None:
        mark = Mark("polygon", points=[at for x, y in region.points for at in (x * across, y * down)])
    elif region.radiusX is not None:
        mark = Mark("ellipse", x, y, rx=region.radiusX * across, ry=region.radiusY * down, angle=angle)
    elif region.height is None:
        mark = Mark("point", x, y)
    else:
        # Label Studio turns a box about its corner, which moves its centre.
        half = complex(region.width * across, region.height * down) / 2
        shift = half * 1j ** (region.rotation / 90) - half
        mark = Mark("rectangle", x + shift.real, y + shift.imag, 2 * half.real, 2 * half.imag, angle=angle)
    names = next((names for key, names in value.items() if key.endswith("labels") and names), ())
    mark.frame, mark.tool = region.item_index or 0, ", ".join(map(str, names)) or None
    return mark


# Plain tables

_HEADERS = {
    **{name: name for name in (*NUMBERS, "frame", "shape")},
    **dict.fromkeys(["left", "xpos", "posx", "xpx"], "x"),
    **dict.fromkeys(["top", "ypos", "posy", "ypx"], "y"),
    **dict.fromkeys(["xcenter", "xcentre", "centerx", "centrex", "cx"], "x_center"),
    **dict.fromkeys(["ycenter", "ycentre", "centery", "centrey", "cy"], "y_center"),
    **{
        "w": "width",
        "h": "height",
        "radius": "r",
        "rotation": "angle",
        "points": "points",
        "polygon": "points",
    },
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
_BLANK = ("", "na", "nan", "null", "none", "n/a")
_NUMBER = r"\s*-?[\d.]+(e[-+]?\d+)?\s*"
_CELL_OF_MARKS = rf'^\s*([\[(]{_NUMBER},{_NUMBER}[\])]\s*$|\[?\s*\{{.*"(x|x1|x_center|points)"\s*:)'


def mark_columns(header: Iterable[Any]) -> dict[str, Any] | None:
    """The column for each part of a mark, or None if the table has no positions."""
    found: dict[str, Any] = {}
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
        texts = {cell: _as_text(_from_cell(cell))[1:-1] or None for cell in cells.unique()}
        rows = rows.with_columns(label=cells.replace_strict(texts, return_dtype=pl.String))
    else:
        rows = with_shapes(rows)
        fields = [name for name in _COLUMNS if name in rows.columns]
        text = pl.when(pl.col("shape").is_not_null()).then(pl.struct(fields).struct.json_encode())
        rows = rows.with_columns(label=text).drop(fields)
    grouped = rows.group_by(keys, maintain_order=True).agg(pl.exclude("label").first(), pl.col("label"))
    return grouped.with_columns(label="[" + pl.col("label").list.join(",") + "]")


def with_shapes(rows: pl.DataFrame) -> pl.DataFrame:
    """A table's marks with the fields of `Mark`. A row with no geometry has no `shape`."""
    rows = rows.with_columns(_numbers(rows[name]) for name in _MEASURES if name in rows.columns)
    if "points" in rows.columns:
        outlines = [_corners(cell) for cell in rows["points"].to_list()]
        rows = rows.with_columns(points=pl.Series(outlines, dtype=_COLUMNS["points"]))
    rows = _with_corner_and_size(rows)

    def has(*names: str) -> pl.Expr:
        return pl.any_horizontal(
            False, *(pl.col(name).is_not_null() for name in names if name in rows.columns)
        )

    guessed = pl.coalesce(
        pl.when(has(*evidence)).then(pl.lit(shape))
        for shape, evidence in [
            ("polygon", ["points"]),
            ("line", ["x1", "y1", "x2", "y2"]),
            ("ellipse", ["rx", "ry"]),
            ("circle", ["r"]),
            ("rectangle", ["height"]),
            (
                "rectangle" if "height" in rows.columns and "shape" not in rows.columns else "column",
                ["width"],
            ),
            ("point", ["x", "y"]),
        ]
    )
    if "shape" in rows.columns:
        named = pl.col("shape").cast(pl.String).replace_strict(_SHAPE_OF_TOOL, default=None)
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
    if not text.str.contains(".", literal=True).any():
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    unread = text.filter(numbers.is_null()).drop_nulls()
    if len(unread := unread.filter(~unread.str.to_lowercase().is_in(_BLANK))):
        raise InputError(
            f"A mark's {column.name} is {unread[0][:60]!r}, which is not a number. Mend it, or leave the "
            "whole position blank for someone who marked nothing."
        )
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
            cell = None if cell.strip().lower() in _BLANK else _parsed(cell)
        parts = [(part["x"], part["y"]) if isinstance(part, dict) else part for part in cell or ()]
        return [
            float(at) for part in parts for at in (part if isinstance(part, list | tuple) else [part])
        ] or None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The points {str(cell)[:60]!r} are not a list of [x, y] corners.") from error


def as_cell(value: Any) -> str | None:
    """A value of a frame as a file would hold it."""
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist()).decode()


def _parsed(cell: str) -> Any:
    """JSON, in which a pair may be in round brackets, as Python prints it."""
    return msgspec.json.decode(cell if '"' in cell else cell.replace("(", "[").replace(")", "]"))


def _from_cell(cell: Any) -> list[Mark]:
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
        return _from_percentages(value)
    return _from_drawn(msgspec.convert({"tool_label": value.get("label"), **value}, _Drawn, strict=False))
