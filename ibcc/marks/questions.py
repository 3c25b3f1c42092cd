"""What the workers said about each candidate: with which tool they drew it, and their answers to its sub-tasks."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.labels import MAX_ANSWERS, Labels
from ibcc.errors import collect_notices
from ibcc.median.consensus import Consensus
from ibcc.models.estimator import IBCC

Columns = dict[str, pd.Series]


def answers_about(marks: pl.DataFrame, is_found: np.ndarray, n_jobs: int | None) -> Columns:
    """Columns by candidate, from marks with a `candidate` and a `worker`.

    A one-answer question `Q` gives `Q` and its probability `Q_p`, and ticks give the probability `Q_<answer>`.
    """

    def choose(rows: pl.DataFrame, answer: str) -> tuple[pd.Series, pd.Series]:
        return _choose(rows.select("candidate", "worker", label=answer).drop_nulls(), is_found, n_jobs)

    columns: Columns = {"tool": pd.Series(index=range(len(is_found)), dtype="str")}
    tools = marks["tool"].unique().drop_nulls().to_list() if "tool" in marks.columns else []
    if len(tools) > 1:
        columns["tool"], columns["tool_p"] = choose(marks, "tool")
    elif tools:
        columns["tool"] = columns["tool"].fillna(tools[0])
    if "details" in marks.columns:
        details = marks.select("candidate", "worker", "details").explode("details").unnest("details")
        details = details.drop_nulls("question").sort("question")
        for (question,), rows in details.group_by("question", maintain_order=True):
            columns |= _subtask(str(question), rows, choose, len(is_found))
    return columns


def _subtask(
    name: str,
    rows: pl.DataFrame,
    choose: Callable[[pl.DataFrame, str], tuple[pd.Series, pd.Series]],
    n_candidates: int,
) -> Columns:
    columns: Columns = {}
    if rows["choice"].count():
        columns[name], columns[f"{name}_p"] = choose(rows, "choice")
    elif rows["text"].count():
        written = rows.select("worker", item="candidate", label="text").drop_nulls().to_pandas()
        with collect_notices(quiet=True):
            columns[name] = Consensus("text").fit_predict(written).reindex(range(n_candidates))
    for option in rows["ticks"].explode().drop_nulls().unique().sort():
        is_ticked, sureness = choose(rows.with_columns(pl.col("ticks").list.contains(option)), "ticks")
        columns[f"{name}_{option}"] = sureness.where(is_ticked.eq(True), 1 - sureness)
    return columns


def _choose(rows: pl.DataFrame, is_found: np.ndarray, n_jobs: int | None) -> tuple[pd.Series, pd.Series]:
    """Each candidate's answer and its probability: by IBCC for those found, and by vote for the others.

    What workers call their false marks says nothing of how well they tell real objects apart.
    """
    votes = (
        rows.group_by("candidate", "label")
        .len()
        .with_columns(share=pl.col("len") / pl.col("len").sum().over("candidate"))
    )
    winners = votes.sort("len", "label", descending=[True, False]).unique("candidate", keep="first")
    chosen = winners.to_pandas().set_index("candidate")
    on_found = rows.filter(is_found[rows["candidate"].to_numpy()])
    if 1 < on_found["label"].n_unique() <= MAX_ANSWERS:
        # Its notices would speak of items, by numbers that mean nothing to the user.
        with collect_notices(quiet=True):
            model = IBCC(n_jobs=n_jobs).fit(Labels.from_arrays(*on_found.get_columns(), repeats="all"))
        chosen.loc[model.labels_.index, "label"] = model.labels_
        chosen.loc[model.labels_.index, "share"] = model.proba_.max(axis=1)
    chosen = chosen.reindex(range(len(is_found)))
    return chosen["label"], chosen["share"]
