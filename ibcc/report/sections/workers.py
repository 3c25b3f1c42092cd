"""The table of workers, and what the page shows of a chosen one. Budgets keep the page small."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc.crowd.trajectories import trajectory
from ibcc.crowd.view import CrowdView
from ibcc.report.blocks import Column, Note, Section, Workers, name_of
from ibcc.report.tables import Entries, matrix_entries
from ibcc.text import count, shorten

if TYPE_CHECKING:
    from ibcc.crowd.communities import Communities

MOST_ROWS = 10_000
MOST_FLAGGED = 1_000
MOST_ENTRIES = 80_000
MOST_TRAJECTORIES = 200
# A matrix with more rows or columns than this is shown as a list of the entries that hold about a label or more.
LARGEST_MATRIX = 12
_TRAJECTORY_POINTS = 40


def workers_section(
    view: CrowdView, table: pd.DataFrame, communities: "Communities", suffix: str | None
) -> Section:
    """`table` is the `worker_table`, and `suffix` that of the tables written beside the page, if any were."""
    marks = table.filter(["flag", "trend"])
    priority = most_telling(view.n_labels, marks.notna().any(axis=1).to_numpy())
    shown = table.iloc[priority].copy().assign(community=communities.community.iloc[priority].array)
    details: list[dict[str, Any]] = [{} for _ in priority]
    for detail, community, note in zip(details, shown["community"], _notes(shown), strict=True):
        detail |= ({} if pd.isna(community) else {"community": int(community)}) | (
            {"note": note} if note else {}
        )
    n_matrices = _add_matrices(details, view, priority)
    if view.is_dynamic:
        _add_trajectories(details, view, shown)
    columns = _columns(view, shown)
    data = worker_data(shown, columns, details, suffix) | {
        "communities": [
            f"Community {number}: {words}." for number, words in communities.descriptions.items()
        ],
        "classes": [name_of(name) for name in view.classes],
        "answers": [name_of(name) for name in view.labels.answers],
        "asList": _is_large(view),
    }
    reading = (
        "Accuracy is the chance of a right answer on a typical item, as the model estimates it; with few labels "
        "it stays near the prior. Information is the bits that one answer tells about the class. "
    )
    blocks = [
        Note(reading + coverage(len(table), len(shown), n_matrices, suffix)),
        Workers(list(columns.values())),
    ]
    return Section("workers", "Workers", blocks, {"workers": data})


def most_telling(n_labels: np.ndarray, is_flagged: np.ndarray) -> np.ndarray:
    """The workers to list, in the order in which they are granted space: the busiest, and the flagged."""
    by_labels = np.argsort(-n_labels, kind="stable")
    first = np.r_[by_labels[:50], by_labels[is_flagged[by_labels]][:MOST_FLAGGED]]
    return pd.unique(np.r_[first, by_labels[:MOST_ROWS]])[:MOST_ROWS]


def worker_data(
    shown: pd.DataFrame, columns: Mapping[str, Column], details: Sequence[Any], suffix: str | None
) -> dict[str, Any]:
    """The table's rows and their details, busiest first, as the script takes them."""
    order = np.argsort(-shown["n_labels"].to_numpy(), kind="stable")
    frame = shown.iloc[order].rename_axis("worker").reset_index()
    return {
        "columns": [column._asdict() for column in columns.values()],
        "rows": list(zip(*(_values(frame[key], column) for key, column in columns.items()), strict=True)),
        "details": [details[at] for at in order],
        "noMatrix": f"This worker's matrix is left to {_file('confusion', suffix)}.",
    }


def coverage(n_workers: int, n_rows: int, n_matrices: int, suffix: str | None) -> str:
    """What the page leaves to the files."""
    if n_matrices == n_workers:
        return "Choose a worker to see their matrix, or a heading to sort."
    return (
        f"To stay small, this page lists {n_rows:,} of {count(n_workers, 'worker')}, the busiest and the flagged, "
        f"with the matrices of {n_matrices:,}. All are in {_file('workers', suffix)} and {_file('confusion', suffix)}."
    )


def entry_rows(entries: Entries, crowd: np.ndarray) -> list[list[float]]:
    """[class, answer, count, probability, low, high, the crowd's] for each entry, rounded for the page."""
    digits = (0, 0, 1, 3, 3, 3, 3)
    values = (*entries[1:], crowd[entries.true_class, entries.answer])
    columns = (column.round(places).tolist() for column, places in zip(values, digits, strict=True))
    return [list(row) for row in zip(*columns, strict=True)]


def _is_large(view: CrowdView) -> bool:
    return max(view.agreement.shape) > LARGEST_MATRIX


def _file(name: str, suffix: str | None) -> str:
    return f"{name}.{suffix}" if suffix else f"the {name}.csv of ibcc fit"


def _values(values: pd.Series, column: Column) -> list[Any]:
    known = values.notna().tolist()
    convert = (
        name_of if column.kind == "text" else int if column.kind == "count" else lambda value: round(value, 3)
    )
    return [
        convert(value) if is_known else None for value, is_known in zip(values.tolist(), known, strict=True)
    ]


def _columns(view: CrowdView, shown: pd.DataFrame) -> dict[str, Column]:
    columns = {
        "worker": Column("Worker"),
        "n_labels": Column("Labels", "count"),
        "accuracy": Column("Accuracy", "share"),
        **{
            f"sensitivity_{name}": Column(f"On {shorten(name, 16)!r}", "share")
            for name in (view.classes if len(view.classes) <= 3 else ())
        },
        "information": Column("Information", "number"),
        "community": Column("Community", "count"),
        "flag": Column("Flag"),
        "trend": Column("Trend"),
    }
    return {
        key: column
        for key, column in columns.items()
        if key == "worker" or (key in shown and shown[key].notna().any())
    }


def _notes(shown: pd.DataFrame) -> list[str]:
    notes = [
        f"Accuracy {row.accuracy:.0%} (95% interval {row.accuracy_low:.0%} to {row.accuracy_high:.0%})."
        + ("" if pd.isna(row.flag) else f" Flagged: {shorten(row.flag_reason, 240)}.")
        for row in shown[["accuracy", "accuracy_low", "accuracy_high", "flag", "flag_reason"]].itertuples()
    ]
    if "trend" in shown:
        for at in np.flatnonzero(shown["trend"].notna()):
            trend, before, after = shown[["trend", "accuracy_before", "accuracy_after"]].iloc[at]
            notes[at] += f" {trend.capitalize()}, from {before:.0%} to {after:.0%}."
    return notes


def _add_matrices(details: list[dict[str, Any]], view: CrowdView, workers: np.ndarray) -> int:
    """Give matrices to as many workers as the budget allows, and return their number."""
    least_count = 0.5 if _is_large(view) else 0.0
    spent = done = 0
    for batch in view.batches(workers, 8 * view.agreement.size):
        entries = matrix_entries(view, batch, least_count)
        rows = entry_rows(entries, view.pooled)
        stops = np.searchsorted(pd.Index(batch).get_indexer(entries.worker), np.arange(len(batch) + 1))
        for first, stop in itertools.pairwise(stops):
            if (spent := spent + stop - first) > MOST_ENTRIES:
                return done
            details[done]["entries"] = rows[first:stop]
            done += 1
    return done


def _add_trajectories(details: list[dict[str, Any]], view: CrowdView, shown: pd.DataFrame) -> None:
    lines = {"accuracy": "all items"}
    if len(view.classes) <= 3:
        lines |= {f"sensitivity_{name}": f"on {shorten(name)!r}" for name in view.classes}
    changing = np.flatnonzero(shown["memory"].notna() & (shown["n_labels"] > 1))
    for at in changing[:MOST_TRAJECTORIES]:
        table = trajectory(view.model, shown.index[at], points=_TRAJECTORY_POINTS).table
        ends = {"mean": "", "low": "_low", "high": "_high"}
        details[at]["trajectory"] = {
            "steps": table.index.tolist(),
            "lines": [
                {"name": name} | {end: table[key + suffix].round(2).tolist() for end, suffix in ends.items()}
                for key, name in lines.items()
            ],
        }
    for at in np.flatnonzero(shown["memory"].isna()):
        details[at]["note"] += " The model saw no change over time."
    for at in changing[MOST_TRAJECTORIES:]:
        details[at]["note"] += " For the trajectory, see ibcc.crowd.trajectory."
