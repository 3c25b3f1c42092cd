"""The table of workers, and what the page shows of a chosen one. Budgets keep the page small."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ibcc.crowd.communities import Communities
from ibcc.crowd.trajectories import CHART_POINTS, has_order, trajectory
from ibcc.crowd.view import CrowdView
from ibcc.kernels.grouping import pieces
from ibcc.kinds.base import QuestionModel
from ibcc.kinds.tables import matrix_entries
from ibcc.report.blocks import (
    LARGEST_MATRIX,
    Block,
    Column,
    Grid,
    Matrix,
    Note,
    Run,
    Section,
    Workers,
    formatted,
)
from ibcc.text import count, in_order, percent, printable, quoted, short_names

MOST_ROWS = 10_000
# Space goes first to this many of the busiest workers, and then to this many of the flagged.
_BUSIEST, MOST_FLAGGED = 50, 1_000
MOST_ENTRIES = 60_000
MOST_TRAJECTORIES = 200
_BATCH = 200

Detail = dict[str, Any]


class Breakdown(NamedTuple):
    """A small table about the chosen worker. `rows_of` gives the rows of some workers, indexed by worker."""

    title: str
    rows_of: Callable[[pd.Index], pd.DataFrame]
    columns: Mapping[str, Column]


def workers_section(
    result: QuestionModel,
    columns: Mapping[str, Column],
    note: str,
    run: Run,
    breakdown: Breakdown | None = None,
) -> Section:
    """`result.workers()` as a table to search and sort. Ids, names, labels and flags need no entry in `columns`."""
    shown = _most_telling(result)
    details = [{"note": words} for words in _flag_notes(shown)]
    n_detailed = len(shown)
    if breakdown is not None:
        n_detailed = _add(details, "breakdown", _breakdowns(breakdown, shown))
    note += _coverage(len(result.workers()), len(shown), n_detailed, run.file("workers"))
    return _section(shown, columns, details, note, breakdown)


def matrices_section(result: QuestionModel, view: CrowdView, communities: Communities, run: Run) -> Section:
    """The same for workers who have confusion matrices."""
    shown = _most_telling(result)
    shown["community"] = communities.community.reindex(shown.index) if len(communities) > 1 else None
    details = [{"note": words} for words in _skill_notes(shown, communities)]
    crowd, breakdown = None, None
    if max(view.agreement.shape) > LARGEST_MATRIX:
        breakdown = _entry_list(view)
        n_detailed = _add(details, "breakdown", _breakdowns(breakdown, shown))
    else:
        crowd = Matrix(pd.DataFrame(view.pooled, view.classes, view.labels.answers))
        n_detailed = _add(details, "matrix", _matrices(view, shown, crowd))
    rates = {"accuracy": Column("Accuracy", "share")}
    if len(view.classes) <= 3:
        names = zip(view.classes, short_names(view.classes), strict=True)
        rates |= {f"sensitivity_{name}": Column(f"On {quoted(short)}", "share") for name, short in names}
    if view.is_dynamic:
        _add_trajectories(details, view, shown, rates)
    columns = rates | {
        "information": Column("Information", "number"),
        "community": Column("Community", "count"),
        "trend": Column("Trend"),
        "group": Column("Group"),
        "weight": Column("Weight", "number"),
    }
    note = (
        "Accuracy is the chance of a right answer on a typical item, as the model estimates it; with few labels "
        "it stays near the prior. Information is the bits that one answer tells about the class. "
    )
    if "weight" in shown:
        note += "Weight is what a member of a group counts for, where an independent worker counts as 1. "
    note += "Choose a worker to see their matrix."
    files = f"{run.file('workers')} and {run.file('confusion')}"
    note += _coverage(len(view.n_labels), len(shown), n_detailed, files)
    return _section(shown, columns, details, note, breakdown, crowd)


def _most_telling(result: QuestionModel) -> pd.DataFrame:
    """The workers to list, in the order in which they are granted space: the busiest, and the flagged."""
    table = result.workers()
    by_labels = np.argsort(-table["n_labels"].to_numpy(), kind="stable")
    is_flagged = table.filter(["flag", "trend"]).notna().any(axis=1).to_numpy()
    first = np.r_[by_labels[:_BUSIEST], by_labels[is_flagged[by_labels]][:MOST_FLAGGED]]
    shown = table.iloc[pd.unique(np.r_[first, by_labels[:MOST_ROWS]])[:MOST_ROWS]].copy()
    names = pd.Series(result.labels.worker_names, dtype=object).reindex(shown.index)
    return shown.assign(name=names.where(names != shown.index.astype(str)))


def _section(
    shown: pd.DataFrame,
    own: Mapping[str, Column],
    details: Sequence[Detail],
    note: str,
    breakdown: Breakdown | None,
    crowd: Matrix | None = None,
) -> Section:
    order = np.argsort(-shown["n_labels"].to_numpy(), kind="stable")
    frame = shown.iloc[order].rename_axis("worker").reset_index()
    usual = {"worker": Column("Worker"), "name": Column("Name"), "n_labels": Column("Labels", "count")}
    wanted = {**usual, **own, "flag": Column("Flag")}
    columns = {key: column for key, column in wanted.items() if key in frame and frame[key].notna().any()}
    data = {
        "rows": Grid.of("Workers", frame, columns).rows,
        "ranks": [
            None if column.kind == "text" else pd.factorize(frame[key], sort=True)[0].tolist()
            for key, column in columns.items()
        ],
        "nameColumns": list(columns).index("n_labels"),
        "details": [details[at] | {"note": in_order(printable(details[at]["note"].strip()))} for at in order],
    }
    heading = None if breakdown is None else Grid(breakdown.title, list(breakdown.columns.values()), [])
    blocks: list[Block] = [Note(note), Workers(list(columns.values()), heading, crowd)]
    return Section("workers", "Workers", blocks, {"workers": data})


def _coverage(n_workers: int, n_rows: int, n_detailed: int, files: str) -> str:
    """What the page leaves to the files."""
    if n_detailed == n_workers:
        return " Choose a heading to sort."
    return (
        f" To stay small, this page lists {n_rows:,} of {count(n_workers, 'worker')}, the busiest and the flagged, "
        f"with the details of {n_detailed:,}. All are in {files}."
    )


def _add(details: list[Detail], key: str, entries: Iterator[Sequence[Any]]) -> int:
    """Give their entries to as many workers as the budget allows, and return their number."""
    spent = 0
    for done, (detail, own) in enumerate(zip(details, entries, strict=True)):
        if (spent := spent + len(own)) > MOST_ENTRIES:
            return done
        detail[key] = own
    return len(details)


def _breakdowns(breakdown: Breakdown, shown: pd.DataFrame) -> Iterator[Sequence[Any]]:
    for piece in pieces(len(shown), _BATCH):
        frame = breakdown.rows_of(shown.index[piece])
        rows, places = Grid.of("", frame, breakdown.columns).rows, frame.groupby(level=0).indices
        yield from ([rows[at] for at in places.get(worker, ())] for worker in shown.index[piece])


def _matrices(view: CrowdView, shown: pd.DataFrame, look: Matrix) -> Iterator[Sequence[Any]]:
    """Each worker's cells, row by row: the shade, the probability, its interval and the labels."""
    codes = view.labels.workers.get_indexer(shown.index)
    for piece in pieces(len(codes), _BATCH):
        entries = (column.tolist() for column in matrix_entries(view, codes[piece])[3:])
        cells = [
            [
                round(share, 2),
                look.text(share),
                f"{look.text(low)[:-1]}–{look.text(high)}",
                f"n = {_labels(n)}",
            ]
            for n, share, low, high in zip(*entries, strict=True)
        ]
        yield from (cells[each] for each in pieces(len(cells), view.agreement.size))


def _entry_list(view: CrowdView) -> Breakdown:
    def rows_of(workers: pd.Index) -> pd.DataFrame:
        batches = view.batches(view.labels.workers.get_indexer(workers), 8 * view.agreement.size)
        rows = pd.concat(pd.DataFrame(matrix_entries(view, batch, 0.5)._asdict()) for batch in batches)
        rows = rows.sort_values(["true_class", "n_labels"], ascending=[True, False])
        return rows.assign(
            crowd=view.pooled[rows["true_class"], rows["answer"]],
            true_class=view.classes[rows["true_class"]],
            answer=view.labels.answers[rows["answer"]],
            n_labels=rows["n_labels"].map(_labels),
            interval=list(
                map("{} to {}".format, formatted(rows["low"], "share"), formatted(rows["high"], "share"))
            ),
        ).set_index(view.labels.workers[rows["worker"]])

    columns = {
        "true_class": Column("True class"),
        "answer": Column("Answer"),
        "n_labels": Column("Labels", "number"),
        "probability": Column("Probability", "share"),
        "interval": Column("95% interval", "number"),
        "crowd": Column("The whole crowd", "share"),
    }
    return Breakdown("The entries of this worker's matrix that hold labels", rows_of, columns)


def _labels(expected: float) -> str:
    return f"{expected:.1f}".removesuffix(".0") if expected < 10 else f"{expected:,.0f}"


def _flag_notes(shown: pd.DataFrame) -> list[str]:
    reasons = shown.reindex(columns=["flag_reason"])["flag_reason"]
    return ["" if pd.isna(reason) else f" Flagged: {reason}." for reason in reasons]


def _skill_notes(shown: pd.DataFrame, communities: Communities) -> Iterator[str]:
    described = communities.descriptions.to_dict()
    rows = shown.reindex(columns=shown.columns.union(["trend"])).itertuples()
    for row, flagged in zip(rows, _flag_notes(shown), strict=True):
        interval = f"{percent(row.accuracy_low)} to {percent(row.accuracy_high)}"
        note = f"Accuracy {percent(row.accuracy)} (95% interval {interval})."
        if not pd.isna(row.trend):
            note += f" {row.trend.capitalize()}, from {row.accuracy_before:.0%} to {row.accuracy_after:.0%}."
        if not pd.isna(row.community):
            note += f" In community {row.community}, whose typical member {described[row.community]}."
        yield note + flagged


def _add_trajectories(
    details: list[Detail], view: CrowdView, shown: pd.DataFrame, rates: Mapping[str, Column]
) -> None:
    ends, n_drawn = {"mean": "", "low": "_low", "high": "_high"}, 0
    for detail, worker, memory in zip(details, shown.index, shown["memory"], strict=True):
        if pd.isna(memory):
            detail["note"] += " The model saw no change over time."
        elif not has_order(view, view.labels.workers.get_loc(worker)):
            detail["note"] += " All their labels bear one time, so no change can be traced."
        elif (n_drawn := n_drawn + 1) > MOST_TRAJECTORIES:
            detail["note"] += " Their trajectory is in the trajectories.csv that ibcc communities writes."
        else:
            table = trajectory(view.model, worker, points=CHART_POINTS).table
            lines = [
                {"name": in_order(column.title)}
                | {end: table[key + suffix].round(3).tolist() for end, suffix in ends.items()}
                for key, column in rates.items()
            ]
            detail["trajectory"] = {"steps": table.index.tolist(), "lines": lines}
