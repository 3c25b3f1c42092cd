"""The consensus against an expert's marks, beside DBSCAN and a majority of marks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import polars as pl
import shapely
from scipy.sparse import coo_array

from ibcc.errors import InputError
from ibcc.marks.drawings import Drawings
from ibcc.marks.estimator import FOUND, Marks, match_distance
from ibcc.marks.experts import LEAST_OVERLAP, UNMATCHED, match_to_expert
from ibcc.marks.geometry import FAMILIES, consensus_shapes, outlines, overlap, places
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
        model = marks if gold is None else Marks(**marks.get_params()).fit(marks.as_drawn_, gold)
    else:
        model = Marks().fit(marks, gold)
    drawings, expert = model.drawings_, model.expert_
    is_judged = expert.is_marked | ~np.isnan(expert.counts)
    if not is_judged.any():
        raise InputError(
            "To compare methods, give an expert's marks or counts with --gold (gold= in Python)."
        )
    within = match_distance(model.crowd_candidates_) if within is None else within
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
    from sklearn.cluster import DBSCAN

    marks = drawings.marks.with_columns(
        item=drawings.item[drawings.marks["look"].to_numpy()].astype(np.int64)
    )
    marks = marks.filter(is_wanted[marks["item"].to_numpy()])
    none = marks.clear().with_columns(n_marked=0)
    if marks.is_empty():
        return none
    place, shapes = places(marks), shapely.make_valid(outlines(marks))
    is_area, pairs = marks["shape"].is_in(FAMILIES["area"]).to_numpy(), []
    for rows in (
        marks.with_row_index().group_by("item", "frame", is_area=pl.lit(is_area)).agg("index")["index"]
    ):
        own = rows.to_numpy()
        near = shapely.STRtree(shapes[own]).query(shapes[own], "dwithin", 0 if is_area[own[0]] else pixels)
        pairs.append(own[near])
    first, second = np.concatenate(pairs, axis=1)
    are_neighbours = np.linalg.norm(place[first] - place[second], axis=1) <= pixels
    areas = is_area[first]
    are_neighbours[areas] = overlap(shapes[first[areas]], shapes[second[areas]]) >= least_overlap
    graph = coo_array(
        (np.ones(are_neighbours.sum()), (first[are_neighbours], second[are_neighbours])), (len(marks),) * 2
    )
    cluster = DBSCAN(1, min_samples=min_marks, metric="precomputed").fit_predict(graph.tocsr())
    if cluster.max() < 0:
        return none
    marks, cluster = marks.filter(cluster >= 0), cluster[cluster >= 0]
    firsts = marks[np.unique(cluster, return_index=True)[1]]
    return consensus_shapes(marks, cluster, np.ones(len(marks))).with_columns(
        firsts["item"], firsts["frame"], n_marked=np.bincount(cluster)
    )
