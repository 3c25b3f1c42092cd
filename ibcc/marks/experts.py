"""Expert marks: matching candidates to them, and correcting the probabilities by them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import shapely
from scipy.optimize import minimize
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.special import expit, log_expit, logit

from ibcc.data.columns import find_columns, plain_header
from ibcc.data.ids import as_series, encode, match
from ibcc.errors import InputError, listing, notify
from ibcc.marks.drawings import Drawings, as_polars
from ibcc.marks.geometry import FAMILIES, outlines, overlaps, pairs_in_reach, places
from ibcc.readers.mark_tables import from_table, mark_columns
from ibcc.readers.marks import ANSWER
from ibcc.readers.reading import read_table
from ibcc.text import count

LEAST_OVERLAP = 0.5
UNMATCHED = -1

# Two lines match if neither strays from the other by more than this share of the expert's length.
_LINE_TOLERANCE = 0.25
# A point that matches nothing is beside an object if it is within this many times the distance for a match.
_BESIDE = 5
_RIVALRIES_AT_ONCE = 500
# The prior deviations of a correction's offset and slope, on the log-odds.
_PRIOR_DEVIATION = np.array([2.0, 0.3])


@dataclass(frozen=True, eq=False)
class Expert:
    """What an expert says of some items: where the objects are, or only how many there are."""

    marks: pl.DataFrame
    """With the position of its `item` among the crowd's."""
    is_marked: np.ndarray
    """By item: whether the expert drew its objects, if any."""
    is_whole: np.ndarray
    """By item: whether those are all of its objects."""
    counts: np.ndarray
    """By item: the number of objects, or NaN."""

    @classmethod
    def of(cls, sources: Sequence[pd.Series], items: pd.Index, pool_frames: bool = False) -> "Expert":
        """From what `read_expert` gives. On an item, the last source holds."""
        marks = pl.DataFrame(
            schema={"item": pl.Int64, "frame": pl.Int32, "shape": pl.String, "tool": pl.String}
        )
        is_marked, counts = np.zeros(len(items), bool), np.full(len(items), np.nan)
        for source in sources:
            drawings, counted = _marks_and_counts(source)
            placed = _place(drawings.items.append(counted.index), items)
            drawn_at, counted_at = np.split(placed, [len(drawings.items)])
            item = drawn_at[drawings.item[drawings.marks["look"].to_numpy()]]
            later = (drawings.on_one_frame() if pool_frames else drawings).marks.with_columns(item=item)
            earlier = marks.filter(~np.isin(marks["item"].to_numpy(), placed))
            marks = pl.concat([earlier, later.drop("look").filter(item >= 0)], how="diagonal_relaxed")
            is_marked[drawn_at[drawn_at >= 0]], is_marked[counted_at[counted_at >= 0]] = True, False
            counts[counted_at[counted_at >= 0]] = counted.to_numpy()[counted_at >= 0]
        counts = np.where(is_marked, np.bincount(marks["item"].to_numpy(), minlength=len(items)), counts)
        return cls(marks, is_marked, is_marked, counts)


def _place(given: pd.Index, items: pd.Index) -> np.ndarray:
    placed = match(given, items)
    if len(lost := given[placed < 0]) == len(given) > 0:
        raise InputError(
            f"The expert's items ({listing(given, 3)}) are not among the crowd's ({listing(items, 3)})."
        )
    if len(lost):
        notify(f"No worker saw {count(len(lost), 'item')} of the expert's: {listing(lost)}.")
    return placed


def read_expert(source: Any) -> pd.Series:
    """By item, an expert's marks as the readers give them, or their count. `source` is a path, a frame or those."""
    if isinstance(source, pd.Series | Mapping):
        return pd.Series(source)
    table: Any = source if hasattr(source, "columns") else read_table(source)
    geometry, names = mark_columns(table.columns), list(table.columns)
    counts = next((name for name in names if plain_header(name) == "count"), None)
    found = find_columns(names, ["item"] if geometry else ["item", "truth"], truth=counts)
    item, items = encode(table[found["item"]])
    if geometry is None:
        return pd.Series(as_series(table[found["truth"]]).to_numpy()[item >= 0], items[item[item >= 0]])
    rows = pl.DataFrame({role: as_polars(table[name]) for role, name in geometry.items()})
    answers = from_table(rows.with_columns(item=item).filter(item >= 0))
    return pd.Series(answers["label"].to_list(), items[answers["item"].to_numpy()])


def _marks_and_counts(gold: pd.Series) -> tuple[Drawings, pd.Series]:
    gold = gold.dropna()
    is_drawn = gold.astype(str).str.match(ANSWER).to_numpy(bool)
    counts = pd.to_numeric(gold[~is_drawn], errors="coerce").astype(float)
    if len(odd := gold[~is_drawn][~((counts >= 0) & (counts % 1 == 0))]):
        raise InputError(
            f"Gold for marks is a table with item, x and y, or with item and count. This has {listing(odd, 3)}."
        )
    return Drawings.from_answers(gold[is_drawn]), counts


def match_to_expert(found: pl.DataFrame, score: np.ndarray, known: pl.DataFrame, within: float) -> np.ndarray:
    """For each of `found`, the row of `known` that it matches, or `UNMATCHED`. Both have `item` and `frame`.

    Matches are one to one, and as many as can be among those with a score above any threshold. Areas match if they
    overlap by half of their union, points if they are `within` reach, and a point matches an area that holds it.
    """
    matched = np.full(len(found), UNMATCHED)
    rows = np.flatnonzero(np.isin(found["item"].to_numpy(), known["item"].to_numpy()))
    if not len(rows):
        return matched
    ours, theirs = _matching_pairs(found[rows], known, within)
    rank, n_nodes = np.argsort(np.argsort(-score[rows], kind="stable")), len(rows) + len(known)
    # The solver's time grows with the square of its input, so it gets only so many sets of rivals at once.
    links = coo_array((np.ones(len(ours)), (ours, len(rows) + theirs)), (n_nodes, n_nodes))
    batch = connected_components(links, directed=False)[1][ours] // _RIVALRIES_AT_ONCE
    for pairs in pd.Series(batch).groupby(batch).indices.values():
        chosen, partners = _best_matching(ours[pairs], theirs[pairs], rank[ours[pairs]])
        matched[rows[chosen]] = partners
    return matched


def _best_matching(ours: np.ndarray, theirs: np.ndarray, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As many of these pairs as can be had one to one, with the least sum of their ranks."""
    (ours, column), (theirs, row) = (np.unique(side, return_inverse=True) for side in (ours, theirs))
    # Each expert mark has a stand-in of its own, dearer than any match, so that a full matching exists.
    own = np.arange(len(theirs))
    costs = np.r_[rank + 1.0, np.full(len(own), rank.max() + 2.0)]
    graph = coo_array((costs, (np.r_[row, own], np.r_[column, len(ours) + own])))
    row, column = min_weight_full_bipartite_matching(graph.tocsr())
    return ours[column[column < len(ours)]], theirs[row[column < len(ours)]]


def check_alignment(
    found: pl.DataFrame, is_sure: np.ndarray, known: pl.DataFrame, matched: np.ndarray, within: float
) -> None:
    """Refuse an expert's marks that seldom match, or that often lie just beside the crowd's surest objects."""
    n_matched, n_matchable = (matched != UNMATCHED).sum(), min(len(known), is_sure.sum())
    passed = found.filter(is_sure & (matched == UNMATCHED))
    added = known.filter(~np.isin(np.arange(len(known)), matched))
    n_beside = (match_to_expert(passed, np.ones(len(passed)), added, _BESIDE * within) != UNMATCHED).sum()
    if n_matchable >= 5 and (n_matched < n_matchable / 5 or n_beside > n_matchable / 3):
        raise InputError(
            f"Only {n_matched:,} of the expert's {len(known):,} marks match any of the crowd's. Both must be in "
            "pixels from the top left, with a box's x, y as its top left corner, and a point on its object."
        )


def _matching_pairs(found: pl.DataFrame, known: pl.DataFrame, within: float) -> tuple[np.ndarray, np.ndarray]:
    both = pl.concat([found, known], how="diagonal_relaxed")
    place, shapes = places(both), shapely.make_valid(outlines(both))
    ours, theirs = pairs_in_reach(both, place, np.hypot(*place[:, 2:].T) + within)
    is_across = (ours < len(found)) & (theirs >= len(found))
    ours, theirs = ours[is_across], theirs[is_across]
    is_point, is_line = (both["shape"].is_in(FAMILIES[family]).to_numpy() for family in ("point", "line"))
    points, lines = is_point[ours] | is_point[theirs], is_line[ours] & is_line[theirs]
    is_match = overlaps(shapes, ours, theirs) >= LEAST_OVERLAP
    is_match[points] = shapely.dwithin(shapes[ours[points]], shapes[theirs[points]], within)
    apart = shapely.hausdorff_distance(shapes[ours[lines]], shapes[theirs[lines]])
    is_match[lines] = apart <= _LINE_TOLERANCE * shapely.length(shapes[theirs[lines]])
    return ours[is_match], theirs[is_match] - len(found)


def corrected(
    probability: np.ndarray, item: np.ndarray, is_real: np.ndarray, is_checked: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The probabilities, shifted and scaled on the log-odds to fit what an expert found.

    `is_real` holds for the candidates that are `is_checked`. `counts` is by item, and NaN where it adds nothing.
    """
    odds = logit(np.clip(probability, 1e-6, 1 - 1e-6))
    checked, sign = odds[is_checked], np.where(is_real[is_checked], 1, -1)
    has_count = ~np.isnan(counts)
    counted, counted_item = odds[has_count[item]], item[has_count[item]]
    # An expert's count is itself a little off, and more so when it is large.
    count_variance = 0.5 + 0.25 * counts[has_count]

    def cost(change: np.ndarray) -> float:
        expected = np.bincount(counted_item, expit(change[0] + np.exp(change[1]) * counted), len(counts))
        # A normal prior, a logistic likelihood for the checks, and Student's t on 4 degrees for the counts.
        return (
            ((change / _PRIOR_DEVIATION) ** 2).sum() / 2
            - log_expit(sign * (change[0] + np.exp(change[1]) * checked)).sum()
            + 2.5 * np.log1p((expected - counts)[has_count] ** 2 / count_variance / 4).sum()
        )

    offset, log_slope = minimize(cost, np.zeros(2), method="L-BFGS-B").x
    return expit(offset + np.exp(log_slope) * odds)


def excess_error(probability: np.ndarray, item: np.ndarray, unseen: np.ndarray, counts: np.ndarray) -> float:
    """The root-mean-square error against the known `counts` that chance does not explain, as a share of a count."""
    expected = np.bincount(item, probability, len(counts)) + unseen
    variance = np.bincount(item, probability * (1 - probability), len(counts)) + unseen
    excess = np.nansum((expected - counts) ** 2 - variance)
    return float(np.sqrt(max(excess, 0) / (np.nansum(counts**2) + 1)))
