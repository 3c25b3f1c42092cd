"""The marks of a drawing task, as either front end writes them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from ibcc.readers.marks import SHAPE_OF_TOOL, Mark, SubAnswer, marks_in, marks_label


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
    return marks_label(marks)


def drawn_mark(value: Mapping[str, Any]) -> Mark:
    """One mark from its decoded JSON."""
    return _from_drawn(msgspec.convert(value, _Drawn, strict=False))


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
    shape = SHAPE_OF_TOOL.get(tool_type, tool_type)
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
        detail = SubAnswer(question, choice=" / ".join(chosen) or None)
    elif isinstance(value, list):
        detail = SubAnswer(question, ticks=sorted(map(str, value)))
    elif isinstance(value, str):
        detail = SubAnswer(question, text=value.strip() or None)
    else:
        choice = value.get("selection") if isinstance(value, dict) else value
        detail = SubAnswer(question, choice=None if choice is None else str(choice))
    if detail != SubAnswer(question):
        mark.details = [*(mark.details or ()), detail]


def with_tools(answer: str, tools: Sequence[Mapping[str, Any]]) -> str:
    """Marks with what only the workflow knows: each tool's type, and the wording of its sub-tasks."""
    marks = marks_in(answer)
    for mark in marks:
        if mark.tool_index is None or not 0 <= mark.tool_index < len(tools):
            continue
        tool = tools[mark.tool_index]
        if tool.get("type") and tool["type"] not in SHAPE_OF_TOOL:
            mark.shape = tool["type"]
        if mark.tool == f"tool {mark.tool_index}":
            mark.tool = tool.get("label") or mark.tool
        subtasks = {
            f"subtask_{mark.tool_index}_{at}": task for at, task in enumerate(tool.get("details") or ())
        }
        for detail in mark.details or ():
            _word(detail, subtasks.get(detail.question, {}))
    return marks_label(marks)


def _word(detail: SubAnswer, subtask: Mapping[str, Any]) -> None:
    offered = [answer.get("label") for answer in subtask.get("answers") or ()] or subtask.get("options")
    names = {str(at): str(name) for at, name in enumerate(offered if isinstance(offered, list) else ())}
    detail.question = subtask.get("question") or subtask.get("instruction") or detail.question
    if detail.choice is not None:
        detail.choice = names.get(detail.choice, detail.choice)
    if detail.ticks is not None:
        detail.ticks = sorted(names.get(tick, tick) for tick in detail.ticks)
