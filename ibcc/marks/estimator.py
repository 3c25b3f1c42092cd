"""The estimator for drawn marks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import ndtri

from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.kernels.marks import count_intervals
from ibcc.kernels.threads import thread_count
from ibcc.marks.coco import as_coco
from ibcc.marks.detection import detect, pooled_rates
from ibcc.marks.drawings import Drawings
from ibcc.marks.experts import (
    UNMATCHED,
    Expert,
    check_alignment,
    corrected,
    excess_error,
    match_to_expert,
    read_expert,
)
from ibcc.marks.geometry import FAMILIES, consensus_shapes, with_box
from ibcc.marks.grouping import Groups, group_marks
from ibcc.marks.questions import Columns, answers_about
from ibcc.models.base import Estimator
from ibcc.readers.marks import NUMBERS
from ibcc.readers.reading import read_project
from ibcc.text import count, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FOUND = 0.5
INTERVAL = 0.95
# An item is settled when the errors expected in it are at most this share of its objects, or of one.
SETTLED_ERRORS = 0.05

# A point matches an expert's within this many times the crowd's scatter.
_SCATTERS_TO_MATCH = 3
# An expert who passes over more than this share of the surest candidates has marked only some of the objects.
_MOST_PASSED_OVER = 1 / 3
# Frames are pooled if that makes this many times as many pairs of marks agree.
_GAIN_TO_POOL = 1.1
# What the crowd counts for in a worker's rates, in objects.
_PRIOR_OBJECTS = 4.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """Candidate objects, and the marks of each."""

    table: pl.DataFrame
    """`item` (a position), `frame`, `tool`, `shape`, the geometry, `probability`, `n_marked` and `spread`."""
    marks: pl.DataFrame
    """The drawings' marks, with their `candidate` (a row of `table`), `worker`, and what the fit says of each."""
    unseen: np.ndarray
    """By item: the expected number of objects that no one marked."""
    count_error: float = 0.0
    """How far counts strayed from an expert's beyond what the probabilities allow, as a share of the count."""

    @property
    def probability(self) -> np.ndarray:
        return self.table["probability"].to_numpy()

    @property
    def item(self) -> np.ndarray:
        return self.table["item"].to_numpy()


@dataclass(eq=False, repr=False)
class Marks(Estimator):
    """Find the objects that a crowd has marked in images, and learn how well each worker marks.

    Parameters
    ----------
    pool_frames
        Whether an item's frames show the same objects, so that marks on different frames can be of one.
        By default, they do if workers mostly keep to one frame and their marks agree across frames.
    n_jobs
        The most threads to use. By default, all cores.

    Attributes
    ----------
    marks_ : DataFrame
        A row per candidate object: `item`, `frame`, `tool`, `shape`, the geometry, `probability`, `found`,
        `n_marked`, `n_saw`, `spread`, and the answers to sub-tasks.
    items_ : DataFrame
        By item: the `count` of objects found, `low` and `high` of a 95% interval for the true number, the chance
        `p` that the count is exact, the `expected_errors` (false and missing objects), `n_saw` and `status`.
    workers_ : DataFrame
        By worker: `n_labels` (images seen), `n_marks`, `n_objects` (in those images), `miss_rate`, `false_marks`
        (per image) and `scatter` (pixels along either axis). With expert marks, also
        `gold_n`, `gold_miss_rate` and `gold_false_marks`.
    drawings_ : Drawings
        The marks that were fitted.
    notices_ : tuple of str
    """

    pool_frames: bool | None = None
    n_jobs: int | None = None

    def fit(self, marks: Any, gold: Any = None) -> Self:
        """Fit on a frame with a row per mark, or on the path of any file with one drawing task.

        The frame has `item, worker, x, y`, and perhaps `width, height` (x, y is then the top left), `r` and
        `label`. A row with no position says that the worker looked and marked nothing. `gold` is an expert's
        marks in the same form, less the worker, or their counts as `item, count`.
        """
        with collect_notices() as notices:
            drawings, own_gold = as_drawings(marks)
            self.fit_drawings(drawings, [own_gold if gold is None else gold])
        self.notices_ = tuple(notices)
        return self

    def partial_fit(self, marks: Any = None, gold: Any = None) -> Self:
        """Add marks or gold, and fit again. A worker's new marks on an item replace their earlier ones there."""
        if not self.__sklearn_is_fitted__():
            return self.fit(marks, gold)
        with collect_notices() as notices:
            drawings, own_gold = self.as_drawn_, None
            if marks is not None:
                later, own_gold = as_drawings(marks)
                drawings = drawings.with_looks(later)
            self.fit_drawings(drawings, [*self.gold_, own_gold, gold])
        self.notices_ = tuple(notices)
        return self

    def plot(self, item: Any, frame: int = 0, picture: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draw an item's marks and their consensus, over its picture if that file is given."""
        from ibcc.report.plots.marks import plot_marks

        return plot_marks(self, item, frame, picture, ax)

    def to_coco(self, images: pd.DataFrame | None = None) -> dict[str, Any]:
        """The boxes and outlines that were found, as the contents of a COCO JSON file.

        `images` may give each item's `image` (a file name), `image_width` and `image_height`.
        """
        return as_coco(self.candidates_.table.filter(pl.col("probability") >= FOUND), self.drawings_, images)

    def fit_drawings(self, drawings: Drawings, gold: list[Any]) -> Self:
        """Fit on marks that are already coded. Of the sources of `gold`, a later one outranks an earlier."""
        gold = [read_expert(source) for source in gold if source is not None]
        n_threads = thread_count(self.n_jobs, len(drawings.marks))
        is_pooled = _frames_are_alike(drawings, n_threads) if self.pool_frames is None else self.pool_frames
        expert = Expert.of(gold, drawings.items, is_pooled)
        self.as_drawn_, drawings = drawings, drawings.on_one_frame() if is_pooled else drawings
        candidates = find_candidates(drawings, n_threads)
        _note_doubts(drawings, candidates)
        answers = answers_about(candidates.marks, candidates.probability >= FOUND, self.n_jobs)
        tool = pl.Series(answers.pop("tool").astype("str"))
        candidates = replace(candidates, table=candidates.table.with_columns(tool=tool))
        self.candidates_, self.expert_ = _with_expert(candidates, expert) if gold else (candidates, expert)
        self.drawings_, self.gold_, self.crowd_candidates_ = drawings, gold, candidates
        self.marks_ = _marks_table(drawings, self.candidates_, answers)
        self.items_ = _items_table(drawings, self.candidates_, self.expert_)
        self.workers_ = _workers_table(drawings, self.candidates_, self.expert_)
        return self


def as_drawings(source: Any) -> tuple[Drawings, pd.Series | None]:
    """The marks in a frame, in labels or in a file, and any gold that came with them."""
    if isinstance(source, Drawings):
        return source, None
    if isinstance(source, pd.DataFrame | pl.DataFrame):
        return Drawings.from_frame(source), None
    if not isinstance(source, Labels):
        tasks = [question.labels for question in read_project(source) if question.kind == "marks"]
        if len(tasks) != 1:
            raise InputError(
                f"The input has the drawing tasks {listing([each.task for each in tasks])}. Fit them with ibcc.Project."
                if tasks
                else "The input has no drawing task, and is no table with the columns item, worker, x and y."
            )
        source = tasks[0]
    return Drawings.from_labels(source), source.gold


def _frames_are_alike(drawings: Drawings, n_threads: int) -> bool:
    """Whether frames are views of one scene, such as two filters, of which each worker picks one to draw on."""
    if drawings.marks["frame"].n_unique() < 2:
        return False
    if (drawings.marks.group_by("look").agg(pl.col("frame").n_unique() > 1)["frame"]).to_numpy().mean() > 0.5:
        return False

    def agreeing_pairs(these: Drawings) -> int:
        sizes = [groups.n_marked for groups in _groups_by_family(these, n_threads)]
        return sum(n @ (n - 1) for n in sizes)

    if agreeing_pairs(drawings.on_one_frame()) <= _GAIN_TO_POOL * agreeing_pairs(drawings):
        return False
    notify(
        "Workers mark the same objects on different frames, so each image's frames were pooled as frame 0. "
        "To keep them apart, pass --no-pool-frames (pool_frames=False in Python)."
    )
    return True


def _groups_by_family(drawings: Drawings, n_threads: int) -> Iterator[Groups]:
    for family, shapes in FAMILIES.items():
        if len(own := drawings.marks.filter(pl.col("shape").is_in(shapes))):
            yield group_marks(drawings, own, family, n_threads)


def _note_doubts(drawings: Drawings, candidates: Candidates) -> None:
    n_saw = drawings.n_saw
    if n_doubled := len(drawings.marks) - len(candidates.marks):
        notify(f"Skipped {count(n_doubled, 'double click')}: a mark on top of another by the same worker.")
    if drawings.marks.is_empty():
        notify("No one marked anything.")
    elif (share := float(np.mean(n_saw < 3))) > 0.5:
        notify(
            f"{percent(share, 0)} of the images were seen by fewer than three workers. A lone mark cannot then "
            "be told from a false one, so its probability is largely a guess."
        )
    elif (share := candidates.table["n_marked"].to_list().count(1) / len(drawings.marks)) > 0.9:
        notify(
            f"{percent(share, 0)} of the marks coincide with no other worker's. Check that all positions are in "
            "the same pixels. If only the number of marks matters, use `ibcc median`."
        )


def find_candidates(drawings: Drawings, n_threads: int = 1) -> Candidates:
    """Group and weigh the marks of each family of shapes."""
    tables: list[pl.DataFrame] = []
    parts, unseen = [], np.zeros(len(drawings.items))
    for groups in _groups_by_family(drawings, n_threads):
        detection, candidate = detect(drawings, groups, n_threads), groups.candidate
        parts.append(
            groups.marks.with_columns(
                candidate=candidate + sum(map(len, tables)),
                worker=groups.worker,
                square_error=groups.square_error,
                freedom=groups.freedom,
            )
        )
        tables.append(
            consensus_shapes(groups.marks, candidate, groups.weight).with_columns(
                item=groups.item.astype(np.int64),
                frame=groups.marks["frame"].gather(groups.start[:-1]),
                probability=detection.probability,
                n_marked=groups.n_marked,
                spread=groups.spread,
            )
        )
        unseen += detection.unseen
    table = pl.concat([_NO_CANDIDATES, *tables], how="diagonal_relaxed")
    return Candidates(table, pl.concat([_NO_MARKS, *parts], how="diagonal_relaxed"), unseen)


_NO_CANDIDATES = pl.DataFrame(
    schema={"item": pl.Int64, "frame": pl.Int32, "shape": pl.String, "n_marked": pl.Int64}
    | dict.fromkeys(["probability", "spread"], pl.Float64)
)
_NO_MARKS = pl.DataFrame(
    schema=dict.fromkeys(["look", "candidate", "worker"], pl.Int64)
    | dict.fromkeys(["square_error", "freedom"], pl.Float64)
)


def crowd_scatter(candidates: Candidates) -> float:
    """The error of a typical mark along either axis, in pixels."""
    marks = candidates.marks.filter(pl.col("freedom") > 0.1)
    # The median squared distance of a round normal is 2 log 2 times its variance.
    square = (marks["square_error"] / marks["freedom"]).median()
    return float(np.sqrt(square / np.log(4))) if isinstance(square, float) else 0.0


def match_distance(candidates: Candidates) -> float:
    """How near a point must be to an expert's, to be of the same object."""
    # Where workers' marks are exact copies, only the spread that the model allows them is left to go by.
    least = np.median(candidates.table["spread"].to_numpy()) if len(candidates.table) else 0.0
    return _SCATTERS_TO_MATCH * max(crowd_scatter(candidates), float(least))


def _with_expert(candidates: Candidates, expert: Expert) -> tuple[Candidates, Expert]:
    """Correct all the probabilities by the expert's images, and give those images the expert's objects."""
    item, probability = candidates.item, candidates.probability
    within = match_distance(candidates)
    matched = match_to_expert(candidates.table, probability, expert.marks, within)
    is_real, is_checked = matched != UNMATCHED, expert.is_marked[item]
    is_sure = is_checked & (probability > 0.9)
    check_alignment(candidates.table, is_sure, expert.marks, matched, within)
    if (n_passed := int((is_sure & ~is_real).sum())) > _MOST_PASSED_OVER * is_sure.sum() + 1:
        notify(
            f"The expert marks lack {count(n_passed, 'object')} of the {is_sure.sum():,} that the crowd is sure of "
            "on those images. They were taken as some of the objects, not all, and do not set the threshold."
        )
        is_partial, is_checked = expert.is_marked & (expert.counts > 0), np.zeros_like(is_checked)
        counts = np.where(is_partial, np.nan, expert.counts)
        expert = replace(expert, is_whole=expert.is_marked & ~is_partial, counts=counts)
    only_counts = np.where(expert.is_marked, np.nan, expert.counts)
    probability = corrected(probability, item, is_real, is_checked, only_counts)
    count_error = excess_error(probability, item, candidates.unseen, expert.counts)
    probability = np.where(expert.is_whole[item] | is_real, is_real, probability)
    overlooked = with_box(expert.marks.filter(~np.isin(np.arange(len(expert.marks)), matched)))
    table = pl.concat(
        [
            candidates.table.with_columns(probability=probability, is_known=is_real),
            overlooked.drop("details", strict=False).with_columns(probability=1.0, n_marked=0, is_known=True),
        ],
        how="diagonal_relaxed",
    )
    unseen = np.where(expert.is_whole, 0, candidates.unseen)
    return Candidates(table, candidates.marks, unseen, count_error), expert


def _marks_table(drawings: Drawings, candidates: Candidates, answers: Columns) -> pd.DataFrame:
    table, is_found = candidates.table, candidates.probability >= FOUND
    geometry = [name for name in NUMBERS if name in table.columns and table[name].count()]
    columns = {
        "item": drawings.items[candidates.item],
        "frame": table["frame"].to_numpy(),
        "tool": table["tool"].to_pandas(),
        "shape": table["shape"].to_pandas(),
        **{name: table[name].to_numpy() for name in geometry},
        **({"points": _as_pairs(table["points"])} if "points" in table.columns else {}),
        "probability": candidates.probability,
        "found": is_found.astype(np.int8),
        "n_marked": table["n_marked"].to_numpy(),
        "n_saw": drawings.n_saw[candidates.item],
        "spread": table["spread"].to_numpy(),
    }
    columns |= {f"subtask_{name}" if name in columns else name: values for name, values in answers.items()}
    order = table.select(
        pl.arg_sort_by("item", "frame", -pl.col("probability"), maintain_order=True)
    ).to_series()
    return pd.DataFrame(columns).take(order.to_numpy()).reset_index(drop=True)


def _as_pairs(points: pl.Series) -> pd.Series:
    return pd.Series(
        [flat and np.reshape(flat, (-1, 2)).round(6).tolist() for flat in points.to_list()], dtype=object
    )


def _items_table(drawings: Drawings, candidates: Candidates, expert: Expert) -> pd.DataFrame:
    item, probability, n_items = candidates.item, candidates.probability, len(drawings.items)
    found = np.bincount(item[probability >= FOUND], minlength=n_items)
    false = np.bincount(item, (1 - probability) * (probability >= FOUND), n_items)
    missing = np.bincount(item, probability * (probability < FOUND), n_items) + candidates.unseen
    errors = false + missing
    start = np.r_[0, np.cumsum(np.bincount(item, minlength=n_items))]
    by_item = probability[np.argsort(item, kind="stable")]
    low, high, chance = count_intervals(start, by_item, candidates.unseen, found, (1 - INTERVAL) / 2).T
    # A crowd shares its blind spots, so an image's errors come together, which coins would not. Their expected
    # number is therefore taken to be uncertain by as much as itself.
    deviations = ndtri((1 + INTERVAL) / 2)
    below, above = (
        np.hypot(end - found, deviations * np.hypot(expected, candidates.count_error * found)).astype(int)
        for end, expected in ((low, false), (high, missing))
    )
    is_gold = ~np.isnan(expert.counts)
    is_settled = errors <= SETTLED_ERRORS * np.maximum(found, 1)
    counts = {"count": found, "low": np.maximum(found - below, 0), "high": found + above}
    return pd.DataFrame(
        {
            **{
                name: np.where(is_gold, expert.counts, values).astype(np.int64)
                for name, values in counts.items()
            },
            "p": np.where(is_gold, 1.0, chance),
            "expected_errors": errors,
            "n_saw": drawings.n_saw,
            "status": np.select([is_gold, is_settled], ["gold", "settled"], "open"),
        },
        index=drawings.items.rename("item"),
    )


def _workers_table(drawings: Drawings, candidates: Candidates, expert: Expert) -> pd.DataFrame:
    n_items, n_workers, marks = len(drawings.items), len(drawings.workers), candidates.marks
    worker, candidate = marks["worker"].to_numpy(), marks["candidate"].to_numpy()
    item, probability = candidates.item, candidates.probability

    def by_mark(values: Any) -> np.ndarray:
        return np.bincount(worker, values, n_workers)

    def by_look(values_by_item: np.ndarray) -> np.ndarray:
        return np.bincount(drawings.worker, values_by_item[drawings.item], n_workers)

    def pooled(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        return (top + _PRIOR_OBJECTS * top.sum() / bottom.sum()) / (bottom + _PRIOR_OBJECTS)

    n_looks, n_marks = np.bincount(drawings.worker, minlength=n_workers), by_mark(None)
    is_hit = probability[candidate]
    hits, shown = by_mark(is_hit), by_look(np.bincount(item, probability, n_items) + candidates.unseen)
    errors, freedom = (by_mark(is_hit * marks[name].to_numpy()) for name in ("square_error", "freedom"))
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = {
            "n_labels": n_looks,
            "n_marks": n_marks,
            "n_objects": shown.round().astype(np.int64),
            "miss_rate": 1 - pooled(hits, shown),
            "false_marks": pooled_rates(np.maximum(n_marks - hits, 0), n_looks),
            "scatter": np.sqrt(pooled(errors, freedom) / 2),
        }
        if expert.is_marked.any():
            is_known = candidates.table["is_known"].to_numpy()
            columns["gold_n"] = by_look(np.bincount(item[is_known], minlength=n_items)).astype(np.int64)
            columns["gold_miss_rate"] = 1 - by_mark(is_known[candidate]) / columns["gold_n"]
            false = by_mark((expert.is_whole[item] & ~is_known)[candidate])
            columns["gold_false_marks"] = false / by_look(expert.is_whole)
    return pd.DataFrame(columns, index=drawings.workers.rename("worker"))
