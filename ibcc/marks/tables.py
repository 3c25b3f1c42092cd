"""The tables that `Marks` publishes: of candidates, of items and of workers."""

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import ndtri

from ibcc.kernels.marks import count_intervals
from ibcc.marks.candidates import FOUND, Candidates
from ibcc.marks.detection import pooled_rates
from ibcc.marks.drawings import Drawings
from ibcc.marks.experts import Expert
from ibcc.marks.questions import Columns
from ibcc.readers.marks import NUMBERS

INTERVAL = 0.95
# An item is settled when the errors expected in it are at most this share of its objects, or of one.
SETTLED_ERRORS = 0.05
# What the crowd counts for in a worker's rates, in objects.
_PRIOR_OBJECTS = 4.0


def marks_table(drawings: Drawings, candidates: Candidates, answers: Columns) -> pd.DataFrame:
    """A row for each candidate, by item and frame, the surest first."""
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


def items_table(drawings: Drawings, candidates: Candidates, expert: Expert) -> pd.DataFrame:
    """Each item's count of objects, with its interval and status."""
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


def workers_table(drawings: Drawings, candidates: Candidates, expert: Expert) -> pd.DataFrame:
    """Each worker's rates, against the consensus and against any expert."""
    n_items, n_workers, marks = len(drawings.items), len(drawings.workers), candidates.marks
    worker, candidate = marks["worker"].to_numpy(), marks["candidate"].to_numpy()
    item, probability = candidates.item, candidates.probability

    def by_mark(values: np.ndarray | None) -> np.ndarray:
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
