"""Label Studio's regions as marks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from ibcc.readers.marks import (
    Mark,
    SubAnswer,
    marks_label,
)

_ABOUT_A_REGION = ("labels", "choices", "taxonomy", "textarea", "number", "rating", "datetime")


class _Region(msgspec.Struct, gc=False):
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
    labels: list[Any] | None = None
    keypointlabels: list[Any] | None = None
    rectanglelabels: list[Any] | None = None
    ellipselabels: list[Any] | None = None
    polygonlabels: list[Any] | None = None
    brushlabels: list[Any] | None = None


def is_region(result: Mapping[str, Any]) -> bool:
    """Whether a result is about a region of an image, and so no answer about the whole."""
    value = result.get("value") or {}
    return result.get("original_width") is not None and ("x" in value or "points" in value or "rle" in value)


def from_label_studio(results: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """An annotation's marks, by the control that drew them. Results that share an id are about one region."""
    regions = defaultdict(list)
    for position, result in enumerate(filter(is_region, results)):
        regions[position if result.get("id") is None else result["id"]].append(result)
    marks = defaultdict(list)
    for parts in regions.values():
        if len(parts) > 1:
            parts.sort(key=lambda part: part.get("type") in _ABOUT_A_REGION)
        drawn, *about = parts
        mark = region_mark({**drawn, **drawn["value"]})
        for part in about:
            _add_answer(mark, part)
        marks[str(drawn.get("from_name"))].append(mark)
    return {control: marks_label(drawn) for control, drawn in marks.items()}


def _add_answer(mark: Mark, result: Mapping[str, Any]) -> None:
    control, name = result.get("type"), str(result.get("from_name"))
    given = result["value"].get("text" if control == "textarea" else control)
    answers = [str(one) for one in (given if isinstance(given, list) else [given]) if one is not None]
    if answers and control == "labels":
        mark.tool = ", ".join(answers)
    elif said := ", ".join(sorted(answers)):
        detail = SubAnswer(name, text=said) if control == "textarea" else SubAnswer(name, choice=said)
        mark.details = [*(mark.details or ()), detail]


def region_mark(value: Mapping[str, Any]) -> Mark:
    """A region, which is given in percent of its picture, in pixels."""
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
    names = region.rectanglelabels or region.keypointlabels or region.ellipselabels or region.polygonlabels
    names = names or region.brushlabels or region.labels or []
    mark.frame, mark.tool = region.item_index or 0, ", ".join(map(str, names)) or None
    return mark
