"""The table of kinds: the settings that each takes, and how it is set up on a data set."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ibcc.errors import InputError, listing, notify
from ibcc.median.distances import Distance, Median, set_median, stack
from ibcc.median.numbers import Numbers, Points
from ibcc.median.reliability import Rows, Solver
from ibcc.median.shapes import contours
from ibcc.median.shapes.clusterings import clustering_median
from ibcc.median.shapes.graphs import graph_median
from ibcc.median.shapes.segmentations import segmentation_median
from ibcc.median.text.strings import string_median
from ibcc.median.text.transcriptions import Texts
from ibcc.progress import track

Extent = Callable[[Median, Any], np.ndarray | float]
"""The size against which an item's distances are measured, so that large items do not count for more."""

# An item is solved again only when some answer's share of its weight has moved by more than this.
_WORTH_SOLVING = 0.02
# The kinds whose answers are single cells of a table.
PLAIN = ("text", "string", "number")
SETTINGS = {
    "text": ("unit", "skip_blanks"),
    "string": ("unit", "costs"),
    "number": ("average", "decimal"),
    "point": (),
    "clustering": ("n_clusters", "linkage"),
    "contour": ("closed", "max_step"),
    "outline": (),
    "segmentation": ("n_regions",),
    "graph": (),
}


@contextmanager
def _naming(item: Any) -> Iterator[None]:
    """Say which item an error is about."""
    try:
        yield
    except InputError as error:
        if isinstance(error, ImportError):
            raise
        raise InputError(f"Item {listing([item])}: {error}") from None


@dataclass
class Structures(Solver):
    """Any kind with a function from an item's answers and weights to a `Median`."""

    answers: Sequence[Any]
    """By item."""
    rows: Rows
    items: pd.Index
    median: Callable[[Any, np.ndarray], Median]
    extent: Extent

    def __post_init__(self) -> None:
        self.medians: dict[int, Median] = {}
        self.distances = np.zeros(len(self.rows.item))

    def solve(self, reliability: np.ndarray) -> np.ndarray:
        weights = self.rows.without_dictators(reliability)
        weights = weights / self.rows.mean(weights)[self.rows.item]
        with track("Items", len(self.answers)) as advance:
            for item, answers in enumerate(self.answers):
                own = slice(*self.rows.start[item : item + 2])
                if answers is not None and self._is_stale(item, weights[own]):
                    with _naming(self.items[item]):
                        median = self.medians[item] = self.median(answers, weights[own])
                    self.distances[own] = median.distances / np.maximum(self.extent(median, answers), 1e-300)
                advance(1)
        return self.distances

    def _is_stale(self, item: int, weights: np.ndarray) -> bool:
        known = self.medians.get(item)
        return known is None or np.abs(known.weights - weights).max() > _WORTH_SOLVING * len(weights)

    def columns(self) -> dict[str, Any]:
        def by_item(read: Callable[[Median], Any], absent: Any) -> list[Any]:
            return [
                read(self.medians[item]) if item in self.medians else absent
                for item in range(len(self.answers))
            ]

        solved = by_item(lambda median: 1.0, np.nan)
        return {
            "label": by_item(lambda median: median.value, None),
            "agreement": self.rows.mean(np.clip(1 - self.distances, 0, 1)) * solved,
            "distance": by_item(lambda median: median.distances.mean(), np.nan),
            "exact": by_item(lambda median: median.exact, False),
        }


def _polar_forms(polygons: Sequence[Any], items: pd.Index) -> list[contours.Polar | None]:
    """Each item's polygons about a centre, or None where most of them cannot be put so."""
    forms: list[contours.Polar | None] = []
    for item, drawn in zip(items, polygons, strict=True):
        with _naming(item):
            form = contours.to_polar([contours.as_polygon(one) for one in drawn])
        forms.append(form if form.fits.mean() > 0.5 else None)
    failed = [item for item, form in zip(items, forms, strict=True) if form is None]
    if failed:
        problem = contours.NotStarShaped(f"Half or more of the polygons on {listing(failed)}")
        if len(failed) == len(forms):
            raise problem
        notify(f"{problem} Those items have no consensus.")
    if mixed := [item for item, form in zip(items, forms, strict=True) if form and not form.fits.all()]:
        notify(f"Polygons that miss the others or are not star-shaped were left out on {listing(mixed)}.")
    return forms


def check_kind(kind: str | Distance) -> None:
    """Raise unless this names a kind or is a distance."""
    if not callable(kind) and kind not in SETTINGS:
        raise InputError(
            f"kind is {kind!r}. Choose from {listing(SETTINGS, 20)}, or give a distance function."
        )


def check_drawn(kind: str | Distance) -> None:
    """Raise unless this kind has a figure."""
    if kind not in ("contour", "outline", "segmentation"):
        raise InputError(f"Only contours, outlines and segmentations can be drawn, and the kind is {kind}.")


def set_up(
    kind: str | Distance, answers: Any, rows: Rows, items: pd.Index, n_jobs: int | None, **settings: Any
) -> Solver:
    """The solver for these answers, which are in the order of `rows`."""
    if kind == "text":
        return Texts(answers, rows, items, n_jobs=n_jobs, **settings)
    if kind == "number":
        return Numbers(answers, rows, **settings)
    if kind == "point":
        return Points(_points(answers, rows, items), rows)
    by_item = [list(answers[first:last]) for first, last in itertools.pairwise(rows.start)]
    if callable(kind):
        return Structures(
            by_item, rows, items, lambda own, weights: set_median(own, kind, weights), _diameter
        )
    if kind == "outline":
        return Structures(_polar_forms(by_item, items), rows, items, contours.polar_median, _mean_radius)
    median, extent = _STRUCTURES[kind]
    return Structures(by_item, rows, items, partial(median, **settings), extent)


def _points(answers: list[Any], rows: Rows, items: pd.Index) -> np.ndarray:
    answers = [
        [one.get(axis) for axis in "xyz" if axis in one] if isinstance(one, dict) else one for one in answers
    ]
    try:
        return stack([answers], "points", 2)[0]
    except InputError:
        for row, point in enumerate(answers):
            with _naming(items[rows.item[row]]):
                stack([answers[0], point], "points", 1)
        raise


def _diameter(found: Median, answers: Any) -> float:
    return found.distances.max()


def _mean_radius(found: Median, polar: contours.Polar) -> float:
    return np.linalg.norm(found.value - polar.centre, axis=1).mean()


def _length(found: Median, answers: Any) -> np.ndarray:
    return np.maximum(len(found.parts or ()), found.distances)


def _pairs(found: Median, answers: Any) -> float:
    return len(found.value) * (len(found.value) - 1) / 2


def _tenth_of_square(found: Median, answers: Any) -> np.ndarray:
    return np.maximum(len(found.value) * max(len(found.value) / 10, 2), found.distances)


def _elements(found: Median, graphs: Any) -> np.ndarray:
    return np.array(
        [sum(len(one) + one.number_of_edges() for one in (found.value, graph)) for graph in graphs]
    )


def _one(found: Median, answers: Any) -> float:
    return 1.0


# Each kind's median, and the distance at which an answer has nothing in common with it. For a contour, which has
# no such distance, that is a mean offset of a tenth of its length.
_STRUCTURES: dict[str, tuple[Callable[..., Median], Extent]] = {
    "string": (string_median, _length),
    "clustering": (clustering_median, _pairs),
    "contour": (contours.contour_median, _tenth_of_square),
    "segmentation": (segmentation_median, _one),
    "graph": (graph_median, _elements),
}
