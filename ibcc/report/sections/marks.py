"""The sections of a drawing task."""

from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from ibcc.kinds.marks import Marking
from ibcc.marks.pictures import UNREADABLE
from ibcc.report.blocks import Block, Column, Columns, Grid, Heading, Note, Picture, Run, Section, name_of
from ibcc.report.sections.workers import workers_section
from ibcc.text import count

N_DOUBTFUL, N_SURE = 6, 2
MOST_TOOLS = 30

_WORKERS = {
    "n_marks": Column("Marks", "count"),
    "miss_rate": Column("Misses", "share"),
    "false_marks": Column("False marks", "number"),
    "scatter": Column("Scatter", "number"),
    "gold_miss_rate": Column("Misses on gold", "share"),
    "gold_false_marks": Column("False marks on gold", "number"),
}
_SCORES = {
    "method": Column("Method"),
    "precision": Column("Precision", "share"),
    "recall": Column("Recall", "share"),
    "f1": Column("F1", "share"),
    "count_error": Column("Error of a count", "number"),
}


def sections(result: Marking, run: Run) -> list[Section | None]:
    note = (
        "Misses is the share of objects that a worker overlooks. False marks are per image, and scatter is the "
        f"error of a mark in {_unit(result)}. With few images, each stays near the crowd's."
    )
    columns = {name: column for name, column in _WORKERS.items() if name in result.model.workers_}
    return [_images(result, run), _expert(result), workers_section(result, columns, note, run)]


def figures(result: Marking) -> dict[str, Callable[[], Any]]:
    doubtful = _samples(result)[0]
    return {"marks.png": partial(_plot, result, doubtful[0])} if doubtful else {}


def _unit(result: Marking) -> str:
    return "image sides" if result.model.drawings_.are_fractions else "pixels"


def _samples(result: Marking) -> tuple[list[Any], list[Any]]:
    """The most doubtful images that have marks, and the surest that have objects. Those with pictures go first."""
    items = result.model.items_.loc[result.marks()["item"].unique()]
    if (has_picture := items.index.isin(list(result.pictures))).any():
        items = items[has_picture]
    items = items.sort_values("expected_errors", ascending=False, kind="stable")
    doubtful, rest = items[:N_DOUBTFUL], items[N_DOUBTFUL:]
    return list(doubtful.index), list(rest.index[rest["count"] > 0][-N_SURE:])


def _plot(result: Marking, item: Any) -> Axes:
    """The item's frame that has the most marks."""
    marks = result.model.marks_
    frame = marks[marks["item"] == item].groupby("frame")["n_marked"].sum().idxmax()
    pictures = dict(enumerate(result.pictures.get(item, ())))
    try:
        return result.model.plot(item, frame, pictures.get(frame))
    except UNREADABLE:
        return result.model.plot(item, frame)


def _images(result: Marking, run: Run) -> Section:
    def pictures(items: list[Any]) -> list[Columns]:
        drawn = [[Picture.of(_caption(result, item), _plot, result, item)] for item in items]
        return [Columns(drawn[at : at + 2]) for at in range(0, len(drawn), 2)]

    doubtful, sure = _samples(result)
    marks = result.marks()
    tools = marks[marks["found"] == 1].groupby("tool").size().nlargest(MOST_TOOLS).reset_index(name="found")
    by_tool = Grid.of("Objects by tool", tools, {"tool": Column("Tool"), "found": Column("Found", "count")})
    note = (
        f"The most doubtful images come first. {run.file('review')} lists all that are open, and "
        f"{run.file('marks')} has every candidate object."
    )
    if not result.pictures:
        note += " To draw over the pictures, pass --images FOLDER."
    blocks: list[Block] = [Note(note), *pictures(doubtful)]
    if sure:
        blocks += [Heading("The surest images"), *pictures(sure)]
    if len(tools) > 1:
        blocks += [Heading(by_tool.title), by_tool]
    return Section("marks", "Marks and their consensus", blocks)


def _caption(result: Marking, item: Any) -> str:
    row = result.model.items_.loc[item]
    interval = f" (95% interval: {row['low']:,} to {row['high']:,})" if row["status"] == "open" else ""
    return f"{name_of(item)}: {count(row['count'], 'object')}{interval}, {row['status']}."


def _expert(result: Marking) -> Section | None:
    if (comparison := result.comparison) is None:
        return None
    blocks: list[Block] = [Grid.of("Scores", comparison.metrics.reset_index(), _SCORES)]
    if len(comparison.curves):
        blocks.append(Picture.of("Each dot is a method's own threshold.", comparison.plot))
    note = (
        "No method saw the expert's answers here. Areas match if they overlap by half of their union, and points "
        f"if they lie within {comparison.within:.3g} {_unit(result)}. DBSCAN has its usual setting."
    )
    return Section(
        "expert", "Against the expert", [Note(note), *blocks], files={"accuracy": comparison.metrics}
    )
