"""The estimator for drawn marks."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.kernels.threads import thread_count
from ibcc.marks.candidates import FOUND, Candidates, find_candidates, groups_by_family, with_expert
from ibcc.marks.coco import as_coco
from ibcc.marks.drawings import Drawings
from ibcc.marks.experts import Expert, read_expert
from ibcc.marks.questions import answers_about
from ibcc.marks.tables import items_table, marks_table, workers_table
from ibcc.models.base import Estimator
from ibcc.readers.reading import read_project
from ibcc.text import count, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Frames are pooled if that makes this many times as many pairs of marks agree.
_GAIN_TO_POOL = 1.1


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
            drawings, own_gold = _as_drawings(marks)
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
                later, own_gold = _as_drawings(marks)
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
        as_drawn = drawings
        if is_pooled:
            drawings = drawings.on_one_frame()
        candidates = find_candidates(drawings, n_threads)
        _note_doubts(drawings, candidates)
        answers = answers_about(candidates.marks, candidates.probability >= FOUND, self.n_jobs)
        tool = pl.Series(answers.pop("tool").astype("str"))
        candidates = replace(candidates, table=candidates.table.with_columns(tool=tool))
        self.candidates_, self.expert_ = with_expert(candidates, expert) if gold else (candidates, expert)
        self.as_drawn_, self.drawings_, self.gold_ = as_drawn, drawings, gold
        self.crowd_candidates_ = candidates
        self.marks_ = marks_table(drawings, self.candidates_, answers)
        self.items_ = items_table(drawings, self.candidates_, self.expert_)
        self.workers_ = workers_table(drawings, self.candidates_, self.expert_)
        return self


def _as_drawings(source: Any) -> tuple[Drawings, pd.Series | None]:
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
    frames_of_look = drawings.marks.group_by("look").agg(pl.col("frame").n_unique())["frame"].to_numpy()
    if np.mean(frames_of_look > 1) > 0.5:
        return False

    def agreeing_pairs(these: Drawings) -> int:
        sizes = [groups.n_marked for groups in groups_by_family(these, n_threads)]
        return sum(n @ (n - 1) for n in sizes)

    if agreeing_pairs(drawings.on_one_frame()) <= _GAIN_TO_POOL * agreeing_pairs(drawings):
        return False
    notify(
        "Workers mark the same objects on different frames, so each image's frames were pooled as frame 0. "
        "To keep them apart, pass --no-pool-frames (pool_frames=False in Python)."
    )
    return True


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
    elif (share := int((candidates.table["n_marked"] == 1).sum()) / len(drawings.marks)) > 0.9:
        notify(
            f"{percent(share, 0)} of the marks coincide with no other worker's. Check that all positions are in "
            "the same pixels. If only the number of marks matters, use `ibcc median`."
        )
