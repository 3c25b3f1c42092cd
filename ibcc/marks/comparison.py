"""The consensus against an expert's marks, beside DBSCAN and a majority of marks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import polars as pl
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ibcc.errors import InputError
from ibcc.marks.candidates import FOUND
from ibcc.marks.drawings import Drawings
from ibcc.marks.estimator import Marks
from ibcc.marks.experts import LEAST_OVERLAP, UNMATCHED, match_to_expert
from ibcc.marks.geometry import FAMILIES, consensus_shapes, outlines, overlaps, pairs_in_reach, places
from ibcc.text import count, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The usual setting of panoptes-aggregation: three marks within five pixels.
DBSCAN_MARKS, DBSCAN_PIXELS = 3, 5.0
# Where positions are fractions of the image, it is taken to be this many pixels wide.
_USUAL_SIDE = 1000
_MOST_CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class MarksComparison:
    """Methods scored on an expert's marks or counts, which none of them saw."""

    metrics: pd.DataFrame
    """By method: `precision`, `recall`, `f1`, `average_precision`, and the mean `count_error` of an image."""
    curves: pd.DataFrame
    """`method, threshold, precision, recall`. The threshold is a probability, a share of workers or a size."""
    n_items: int
    within: float
    """How near a point had to be to the expert's, in pixels."""

    @property
    def verdict(self) -> str:
        """The scores in a sentence."""
        images = f"On the expert's {count(self.n_items, 'image')}, without using them,"
        if "f1" not in self.metrics:
            own, majority, dbscan = self.metrics["count_error"]
            return (
                f"{images} the count is off by {own:.2f} on average, against {majority:.2f} for a majority of "
                f"marks and {dbscan:.2f} for DBSCAN."
            )
        own, majority, dbscan = map(percent, self.metrics["f1"])
        precision, recall = map(percent, self.metrics.loc["ibcc", ["precision", "recall"]])
        return (
            f"{images} the model has precision {precision} and recall {recall}. Its F1 is {own}, against "
            f"{majority} for a majority of marks and {dbscan} for DBSCAN."
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the precision-recall curves."""
        from ibcc.report.plots.marks import plot_precision_recall

        return plot_precision_recall(self, ax)

    def files(self) -> dict[str, Any]:
        """What `ibcc compare` writes, by name."""
        curves = {"precision_recall": self.curves, "precision_recall.png": self.plot}
        return {"metrics": self.metrics} | (curves if len(self.curves) else {})

    def __repr__(self) -> str:
        return f"<MarksComparison: {self.verdict}>"


def compare_marks(marks: Any, gold: Any = None, *, within: float | None = None) -> MarksComparison:
    """Score `Marks`, a majority of marks and DBSCAN against an expert's marks or counts.

    `marks` and `gold` are as for `Marks.fit`, or `marks` is a model that was fitted with gold. Objects match one to
    one: areas if they overlap by half of their union, and points if they are `within` so many pixels, which is by
    default three times the crowd's scatter.
    """
    if isinstance(marks, Marks):
        model = marks if gold is None else marks.unfitted().fit(marks.as_drawn_, gold)
    else:
        model = Marks().fit(marks, gold)
    drawings, expert = model.drawings_, model.expert_
    is_judged = expert.is_marked | ~np.isnan(expert.counts)
    if not is_judged.any():
        raise InputError(
            "To compare methods, give an expert's marks or counts with --gold (gold= in Python)."
        )
    within = model.crowd_candidates_.match_distance if within is None else within
    groups = model.crowd_candidates_.table.filter(is_judged[model.crowd_candidates_.item])
    share = groups["n_marked"].to_numpy() / drawings.n_saw[groups["item"].to_numpy()]
    clusters = dbscan(
        drawings, is_judged, pixels=DBSCAN_PIXELS / (_USUAL_SIDE if drawings.are_fractions else 1)
    )
    methods = {
        "ibcc": (groups, groups["probability"].to_numpy(), FOUND),
        "majority": (groups, share, np.nextafter(0.5, 1)),
        "dbscan": (clusters, clusters["n_marked"].to_numpy(), 0),
    }
    metrics: dict[str, dict[str, float]] = {}
    curves = [pd.DataFrame()]
    for name, (table, score, threshold) in methods.items():
        item, metrics[name] = table["item"].to_numpy(), {}
        if len(expert.marks):
            is_hit = match_to_expert(table, score, expert.marks, within) != UNMATCHED
            judged = expert.is_marked[item]
            metrics[name], curve = _scores(score[judged], is_hit[judged], threshold, len(expert.marks))
            curves.append(curve.assign(method=name)[["method", *curve.columns]])
        if not np.isnan(expert.counts).all():
            counts = np.bincount(item[score >= threshold], minlength=len(is_judged))
            metrics[name]["count_error"] = np.nanmean(np.abs(counts - expert.counts))
    table = pd.DataFrame.from_dict(metrics, "index").rename_axis("method")
    return MarksComparison(table, pd.concat(curves, ignore_index=True), int(is_judged.sum()), within)


def _scores(
    score: np.ndarray, is_hit: np.ndarray, threshold: float, n_true: int
) -> tuple[dict[str, float], pd.DataFrame]:
    """The scores at the threshold, and the precision-recall curve."""
    levels, level = np.unique(-score, return_inverse=True)
    hits, taken = np.cumsum(np.bincount(level, is_hit)), np.cumsum(np.bincount(level))
    curve = pd.DataFrame({"threshold": -levels, "precision": hits / taken, "recall": hits / n_true})
    n_hits, n_found = is_hit[score >= threshold].sum(), (score >= threshold).sum()
    scores = {
        "precision": n_hits / max(n_found, 1),
        "recall": n_hits / n_true,
        "f1": 2 * n_hits / (n_found + n_true),
        "average_precision": curve["precision"] @ np.diff(curve["recall"], prepend=0),
    }
    shown = np.linspace(0, len(curve) - 1, min(len(curve), _MOST_CURVE_POINTS)).round().astype(int)
    return scores, curve.iloc[shown]


def dbscan(
    drawings: Drawings,
    is_wanted: np.ndarray,
    min_marks: int = DBSCAN_MARKS,
    pixels: float = DBSCAN_PIXELS,
    least_overlap: float = LEAST_OVERLAP,
) -> pl.DataFrame:
    """The mean shape, `item`, `frame` and `n_marked` of each DBSCAN cluster on the items that are wanted.

    Areas are neighbours if they overlap enough, and other marks if they lie within so many pixels.
    """
    item = drawings.item[drawings.marks["look"].to_numpy()].astype(np.int64)
    marks = drawings.marks.with_columns(item=item).filter(is_wanted[item])
    cluster = _clusters(*_neighbours(marks, pixels, least_overlap), len(marks), min_marks)
    marks, cluster = marks.filter(cluster >= 0), cluster[cluster >= 0]
    if marks.is_empty():
        return marks.with_columns(n_marked=0)
    firsts = marks[np.unique(cluster, return_index=True)[1]]
    return consensus_shapes(marks, cluster, np.ones(len(marks))).with_columns(
        firsts["item"], firsts["frame"], n_marked=np.bincount(cluster)
    )


def _neighbours(marks: pl.DataFrame, pixels: float, least_overlap: float) -> tuple[np.ndarray, np.ndarray]:
    """Every ordered pair of different marks that are neighbours."""
    place, is_area = places(marks), marks["shape"].is_in(FAMILIES["area"]).to_numpy()
    first, second = pairs_in_reach(marks, place, np.where(is_area, np.hypot(*place[:, 2:].T), pixels))
    is_alike = is_area[first] == is_area[second]
    first, second = first[is_alike], second[is_alike]
    are_near, areas = np.linalg.norm(place[first] - place[second], axis=1) <= pixels, is_area[first]
    shapes = shapely.make_valid(outlines(marks.filter(is_area)))
    shape = np.cumsum(is_area) - 1
    are_near[areas] = overlaps(shapes, shape[first[areas]], shape[second[areas]]) >= least_overlap
    return np.r_[first[are_near], second[are_near]], np.r_[second[are_near], first[are_near]]


def _clusters(first: np.ndarray, second: np.ndarray, n_marks: int, min_marks: int) -> np.ndarray:
    """Each mark's cluster, or -1. Core marks that touch form one, and any other joins the first that it touches."""
    is_core = np.bincount(first, minlength=n_marks) + 1 >= min_marks
    links = is_core[first] & is_core[second]
    graph = coo_array((np.ones(links.sum()), (first[links], second[links])), (n_marks, n_marks))
    cluster = np.full(n_marks, n_marks)
    cluster[is_core] = pd.factorize(connected_components(graph, directed=False)[1][is_core])[0]
    np.minimum.at(cluster, first[is_core[second]], cluster[second[is_core[second]]])
    return np.where(cluster < n_marks, cluster, -1)
