"""What the exports of paid platforms share: inputs in place of item ids, and a column for each question."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from ibcc.data.columns import candidates
from ibcc.readers.options import Options
from ibcc.readers.plain import answers_from
from ibcc.readers.questions import Answers, stable_keys
from ibcc.readers.spelling import tidy_ids
from ibcc.readers.table import Table


def item_from_inputs(inputs: Mapping[str, pl.Series]) -> pl.Series:
    """An id for what the worker was shown: an input whose header says that it is one, or else all of them."""
    if len(named := candidates(inputs, "item")) == 1:
        ids = inputs[str(named[0])]
        if ids.n_unique() == pl.DataFrame(dict(inputs)).n_unique():
            return ids
    joined = pl.concat_str(list(inputs.values()), separator=" | ", ignore_nulls=True)
    return pl.select(joined.replace("", None)).to_series()


def platform_answers(rows: pl.DataFrame, table: Table, options: Options) -> Answers:
    """`Answers` from `item, worker, label` and perhaps `time, assignment, status, gold`."""
    rows = rows.with_columns(tidy_ids(rows["item"]), tidy_ids(rows["worker"]))
    if "assignment" in rows.columns and not rows["assignment"].has_nulls():
        rows = rows.with_columns(row_key=stable_keys(rows["assignment"], rows["item"]))
    unpaid: Counter[str] = Counter()
    if "status" in rows.columns:
        status = rows["status"].str.to_lowercase()
        is_unpaid = status.is_in(["rejected", "expired"]).fill_null(False)
        unpaid.update(status.filter(is_unpaid))
        rows = rows.filter(~is_unpaid)
    if options.free_text:
        rows = rows.with_columns(pl.col("label").fill_null(""))
    answers = answers_from(rows, table, options)
    answers.left_out += unpaid
    return answers
