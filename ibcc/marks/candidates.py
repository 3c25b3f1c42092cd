"""Candidate objects: as the crowd's marks give them, and as an expert's correct them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ibcc.errors import notify
from ibcc.marks.detection import detect
from ibcc.marks.drawings import Drawings
from ibcc.marks.experts import UNMATCHED, Expert, check_alignment, corrected, excess_error, match_to_expert
from ibcc.marks.geometry import FAMILIES, consensus_shapes, with_box
from ibcc.marks.grouping import Groups, group_marks
from ibcc.text import count

FOUND = 0.5
"""A candidate counts as an object from this probability up."""

# A point matches an expert's within this many times the crowd's scatter.
_SCATTERS_TO_MATCH = 3
# An expert who passes over more than this share of the surest candidates has marked only some of the objects.
_MOST_PASSED_OVER = 1 / 3
_NO_CANDIDATES = pl.DataFrame(
    schema={"item": pl.Int64, "frame": pl.Int32, "shape": pl.String, "n_marked": pl.Int64}
    | dict.fromkeys(["probability", "spread"], pl.Float64)
)
_NO_MARKS = pl.DataFrame(
    schema=dict.fromkeys(["look", "candidate", "worker"], pl.Int64)
    | dict.fromkeys(["square_error", "freedom"], pl.Float64)
)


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

    @property
    def match_distance(self) -> float:
        """How near a point must be to an expert's, to be of the same object."""
        marks = self.marks.filter(pl.col("freedom") > 0.1)
        squares = (marks["square_error"] / marks["freedom"]).to_numpy()
        # The median squared distance of a round normal is 2 log 2 times its variance.
        scatter = np.sqrt(np.median(squares) / np.log(4)) if len(squares) else 0.0
        # Where workers' marks are exact copies, only the spread that the model allows them is left to go by.
        least = np.median(self.table["spread"].to_numpy()) if len(self.table) else 0.0
        return _SCATTERS_TO_MATCH * float(max(scatter, least))


def groups_by_family(drawings: Drawings, n_threads: int) -> Iterator[Groups]:
    """The groups of each family of shapes that occurs."""
    for family, shapes in FAMILIES.items():
        if len(own := drawings.marks.filter(pl.col("shape").is_in(shapes))):
            yield group_marks(drawings, own, family, n_threads)


def find_candidates(drawings: Drawings, n_threads: int) -> Candidates:
    """Group and weigh the marks of each family of shapes."""
    tables: list[pl.DataFrame] = []
    parts, unseen = [], np.zeros(len(drawings.items))
    for groups in groups_by_family(drawings, n_threads):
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


def with_expert(candidates: Candidates, expert: Expert) -> tuple[Candidates, Expert]:
    """Correct all the probabilities by the expert's images, and give those images the expert's objects."""
    item, probability = candidates.item, candidates.probability
    within = candidates.match_distance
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
