"""Who looked at which image, and what they drew on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.columns import find_columns
from ibcc.data.ids import arrow_text, as_series, encode
from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing, notify
from ibcc.marks.geometry import corners_of, places
from ibcc.readers.json_text import as_text
from ibcc.readers.mark_tables import from_table, mark_columns, with_shapes
from ibcc.readers.marks import ANSWER, SHAPES, unpack
from ibcc.text import count

MAX_MARKS_PER_LOOK = 20_000
MAX_COORDINATE = 1e9
# A freehand tool draws outlines if its strokes mostly end this near their start, as a share of their size.
_CLOSED_GAP = 0.3


@dataclass(frozen=True, eq=False)
class Drawings:
    """A look is one worker's visit to one item. Its marks, if any, are the rows of `marks` with its number."""

    items: pd.Index
    workers: pd.Index
    item: np.ndarray
    """By look."""
    worker: np.ndarray
    """By look."""
    marks: pl.DataFrame
    """`look`, `frame`, `shape`, and the other fields of `readers.marks.Mark` that occur."""

    @classmethod
    def from_labels(cls, labels: Labels) -> "Drawings":
        """From the labels of a question of the kind "marks"."""
        answers = pl.Series(arrow_text(labels.answers))
        if not answers.str.contains(ANSWER).all():
            raise InputError(
                f"These answers are not marks: {listing(labels.answers, 3)}. Give a drawing task, or a table "
                "with the columns item, worker, x and y."
            )
        marks = unpack(answers.gather(labels.answer)).rename({"answer": "look"})
        return cls(labels.items, labels.workers, labels.item, labels.worker, _usable(marks))._checked()

    @classmethod
    def from_answers(cls, answers: pd.Series) -> "Drawings":
        """From one worker's answers by item, as the readers give an expert's."""
        item, items = encode(answers.index)
        marks = unpack(pl.Series(answers.tolist(), dtype=pl.String)).rename({"answer": "look"})
        return cls(items, pd.Index([0]), item, np.zeros_like(item), _usable(marks))

    @classmethod
    def from_frame(cls, frame: Any) -> "Drawings":
        """From a pandas or polars frame with a row per mark, and a row with no position for a look at nothing."""
        geometry = mark_columns(frame.columns) or {}
        others = [name for name in frame.columns if name not in geometry.values()]
        try:
            names = find_columns(others, ["item", "worker"] if geometry else ["item", "worker", "label"])
        except InputError:
            raise InputError(
                "A table of marks needs the columns item, worker, x and y, and for boxes width and height. "
                f"This one has {listing(list(frame.columns), 20)}."
            ) from None
        (item, items), (worker, workers) = encode(frame[names["item"]]), encode(frame[names["worker"]])
        is_named = (item >= 0) & (worker >= 0)
        if not is_named.any():
            raise InputError("The table of marks has no rows with an item and a worker.")
        if not is_named.all():
            notify(f"Left out {count(int((~is_named).sum()), 'row')} with no item or no worker.")
        look, pairs = encode((item.astype(np.int64) * len(workers) + worker)[is_named])
        columns = geometry or {"label": names["label"]}
        rows = pl.DataFrame({role: as_polars(frame[name]) for role, name in columns.items()}).filter(is_named)
        if geometry:
            marks = with_shapes(rows).with_columns(look=look).drop_nulls("shape")
        else:
            answers = from_table(rows.with_columns(item=look)).sort("item")["label"]
            marks = unpack(answers).rename({"answer": "look"})
        item, worker = np.divmod(pairs.to_numpy(), len(workers))
        return cls(items, workers, item, worker, _usable(marks))._checked()

    @property
    def n_saw(self) -> np.ndarray:
        """The number of looks at each item."""
        return np.bincount(self.item, minlength=len(self.items))

    @cached_property
    def are_fractions(self) -> bool:
        """Whether positions run from 0 to 1 across the image, as for YOLO, and so are not pixels."""
        # A mark may be dragged some way off the image.
        return len(self.marks) > 0 and bool(np.abs(places(self.marks)).max() < 2)

    def with_looks(self, later: "Drawings") -> "Drawings":
        """These and later looks. A worker's later look at an item replaces their earlier one."""
        item, items = encode(self.items[self.item].append(later.items[later.item]))
        worker, workers = encode(self.workers[self.worker].append(later.workers[later.worker]))
        pair, n_earlier = item.astype(np.int64) * len(workers) + worker, len(self.item)
        is_kept = np.r_[~np.isin(pair[:n_earlier], pair[n_earlier:]), np.ones(len(later.item), bool)]
        marks = pl.concat(
            [self.marks, later.marks.with_columns(pl.col("look") + n_earlier)], how="diagonal_relaxed"
        )
        look = marks["look"].to_numpy()
        marks = marks.with_columns(look=(np.cumsum(is_kept) - 1)[look]).filter(is_kept[look])
        return Drawings(items, workers, item[is_kept], worker[is_kept], marks)

    def on_one_frame(self) -> "Drawings":
        """As if every mark had been drawn on its item's first frame."""
        return replace(self, marks=self.marks.with_columns(frame=pl.lit(0, pl.Int32)))

    def _checked(self) -> "Drawings":
        n_marks = np.bincount(self.marks["look"].to_numpy(), minlength=1)
        if n_marks[look := n_marks.argmax()] > MAX_MARKS_PER_LOOK:
            raise InputError(
                f"Worker {listing([self.workers[self.worker[look]]])} has {n_marks[look]:,} marks on item "
                f"{listing([self.items[self.item[look]]])}, and the limit is {MAX_MARKS_PER_LOOK:,}. "
                "Check the item column, or cut the image into tiles."
            )
        return self


def as_polars(column: Any) -> pl.Series:
    """A column of a pandas or polars frame, in the form that `readers.marks` takes."""
    if isinstance(column, pl.Series):
        return column
    column = as_series(column)
    if column.dtype != object:
        return pl.Series(column)
    # Lists, numbers and text may share such a column, and all can be read from their JSON.
    return pl.Series([as_text(value) for value in column.where(column.notna(), None)], dtype=pl.String)


def _usable(marks: pl.DataFrame) -> pl.DataFrame:
    """The marks that have a supported shape and all of its geometry, each once."""
    shapes = marks["shape"].unique().sort().to_list()
    if unsupported := [shape for shape in shapes if shape not in SHAPES]:
        is_skipped = marks["shape"].is_in(unsupported)
        notify(
            f"Skipped {count(int(is_skipped.sum()), 'mark')} made with a tool that is not supported: "
            f"{listing(unsupported)}."
        )
        marks = marks.filter(~is_skipped)
    needs = {
        shape: [name for name in SHAPES[shape] if name != "angle"] for shape in shapes if shape in SHAPES
    }
    absent = {name for names in needs.values() for name in names} - set(marks.columns)
    marks = marks.with_columns(
        *(
            pl.lit(None, pl.List(pl.Float64) if name == "points" else pl.Float64).alias(name)
            for name in absent
        ),
        look=pl.col("look").cast(pl.Int64),
        frame=pl.col("frame").fill_null(0) if "frame" in marks.columns else pl.lit(0, pl.Int32),
    )
    is_whole = pl.any_horizontal(
        False,
        *(
            pl.all_horizontal(pl.col("shape") == shape, *map(_is_sound, names))
            for shape, names in needs.items()
        ),
    )
    whole = marks.filter(is_whole)
    if len(whole) < len(marks):
        notify(
            f"Skipped {count(len(marks) - len(whole), 'mark')} whose position or size is missing or out of range."
        )
    whole = _without_clicks(_with_loops_closed(_with_positive_sizes(whole)))
    # A double click leaves the same mark twice.
    return whole.filter(whole.drop("details", strict=False).hash_rows().is_first_distinct())


def _is_sound(name: str) -> pl.Expr:
    if name != "points":
        return pl.col(name).abs() <= MAX_COORDINATE
    points = pl.col(name).list
    are_in_range = points.eval((pl.element().abs() <= MAX_COORDINATE).fill_null(False)).list.all()
    return are_in_range & (points.len() >= 2) & (points.len() % 2 == 0)


def _with_positive_sizes(marks: pl.DataFrame) -> pl.DataFrame:
    """A box that was dragged backwards has a negative size."""
    changes = [pl.col(name).abs() for name in ("width", "height", "r", "rx", "ry") if name in marks.columns]
    for edge, size in (("x", "width"), ("y", "height")):
        if {edge, size} <= set(marks.columns):
            changes.append(pl.col(edge) + pl.col(size).fill_null(0).clip(upper_bound=0))
    if "angle" in marks.columns:
        changes.append(pl.when(pl.col("angle").is_finite()).then("angle"))
    return marks.with_columns(changes)


def _without_clicks(marks: pl.DataFrame) -> pl.DataFrame:
    """A click without a drag leaves a shape of no size. If nearly all are so, they were meant as points."""
    is_click = (marks["shape"] != "point").to_numpy(writable=True)
    n_shapes = is_click.sum()
    is_click[is_click] = ~places(marks.filter(is_click))[:, 2:].any(axis=1)
    if not 0 < is_click.sum() < 0.9 * n_shapes:
        return marks
    notify(f"Skipped {count(int(is_click.sum()), 'mark')} of zero size.")
    return marks.filter(~is_click)


def _with_loops_closed(marks: pl.DataFrame) -> pl.DataFrame:
    """The newer front end has one freehand tool, for outlines and for open lines alike."""
    is_path = marks["shape"] == "path"
    if not is_path.any():
        return marks
    corners, start = corners_of(marks.filter(is_path))
    size = np.maximum.reduceat(corners, start[:-1]) - np.minimum.reduceat(corners, start[:-1])
    gap = corners[start[1:] - 1] - corners[start[:-1]]
    is_loop = np.full(len(marks), np.nan)
    is_loop[is_path] = np.hypot(*gap.T) < _CLOSED_GAP * np.hypot(*size.T)
    marks = marks.with_columns(loops=pl.Series(is_loop, nan_to_null=True))
    are_loops = pl.col("loops").mean().over("tool" if "tool" in marks.columns else "shape") > 0.5
    shape = pl.when(is_path, are_loops).then(pl.lit("polygon")).otherwise("shape")
    return marks.with_columns(shape=shape).drop("loops")
