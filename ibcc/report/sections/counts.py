"""The section on how many items are of each class, and on the list of candidates for one."""

from typing import Any

import numpy as np
import pandas as pd

from ibcc.kinds.base import QuestionModel
from ibcc.kinds.choice import Choice
from ibcc.report.blocks import Block, Column, Columns, Grid, Heading, Note, Picture, Run, Section
from ibcc.report.plots.counts import plot_candidates, plot_counts
from ibcc.text import count, quoted

MOST_ROWS, MOST_BARS = 60, 20
_PURITIES = (0.99, 0.95, 0.9, 0.8, 0.5)
_COUNTS = {
    "class": Column("Class"),
    "estimate": Column("Estimate", "count"),
    "low": Column("95% interval from", "count"),
    "high": Column("to", "count"),
    "share": Column("Share", "share"),
    "n_checked": Column("Checked", "count"),
}


def counts_section(result: QuestionModel, run: Run) -> Section | None:
    if result.census is None or run.compared or len(result.counts) < 2 or not result.census.mass.any():
        return None
    blocks, files = _tables(result, run), {}
    if isinstance(result, Choice) and result.listed_class is not None:
        blocks += _candidates(result, result.proba.columns[result.listed_class], run)
    if isinstance(result, Choice) and result.settled_error is not None:
        files["settled_error"] = pd.DataFrame([result.settled_error], columns=["share", "low", "high"])
    return Section("counts", "Counts", blocks, files=files)


def _tables(result: QuestionModel, run: Run) -> list[Block]:
    """The counts of all items, and those by an item field."""
    total = result.counts.sort_values("estimate", ascending=False, kind="stable")
    if is_checked := total["low"].notna().all():
        note = "The 95% intervals rest on the checked items, so they hold even where the model is wrong."
        columns = _COUNTS
    else:
        note = "These are the model's own estimates. An audit would check them, and give each an interval."
        columns = {name: _COUNTS[name] for name in ("class", "estimate", "share")}
    bars = None
    if is_checked and len(total) > 2:
        bars = Picture.of("The commonest, with 95% intervals.", plot_counts, total.head(MOST_BARS))
    table = Grid.of("Counts", total.head(MOST_ROWS).reset_index(), columns)
    blocks: list[Block] = [Note(note), Columns([[table], [bars]])]
    if (by := result.settings.by) is not None:
        parts = result.count_tables["counts"].head(MOST_ROWS).reset_index()
        title = f"Counts by {by}"
        blocks += [Heading(title), Grid.of(title, parts, {parts.columns[0]: Column(by)} | columns)]
    if cut_short := [run.file(name) for name, rows in result.count_tables.items() if len(rows) > MOST_ROWS]:
        blocks.append(Note(f"All the rows are in {' and '.join(cut_short)}."))
    return blocks


def _candidates(result: Choice, name: Any, run: Run) -> list[Block]:
    listed = result.candidates.dropna().sort_values("rank")
    pure = (np.flatnonzero(listed["purity"] >= purity) for purity in _PURITIES)
    ends = listed.iloc[list(dict.fromkeys(rows[-1] for rows in pure if len(rows)))]
    columns = {
        "rank": Column("Down to rank", "count"),
        "purity": Column("Purity", "share"),
        "completeness": Column("Completeness", "share"),
    }
    caption = f"Purity is the share of a list that is {quoted(name)}. Completeness is the share of those that it holds."
    n_checked = int(result.counts["n_checked"].sum())
    basis = (
        f"corrected by {count(n_checked, 'sampled gold item')}" if n_checked else "which no audit has checked"
    )
    return [
        Heading("Candidates"),
        Note(
            f"Every item is ranked in {run.file('items')}. These figures come from its probabilities, {basis}. "
            "Completeness is no surer than the count."
        ),
        Columns([[Grid.of("Lists", ends, columns)], [Picture.of(caption, plot_candidates, listed, name)]]),
    ]
