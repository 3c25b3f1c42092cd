"""Tables that several kinds write. They are polars frames, which hold millions of rows in little memory."""

from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from ibcc.crowd.view import CrowdView
from ibcc.data.labels import Labels
from ibcc.data.tables import to_polars
from ibcc.errors import notify
from ibcc.kernels.special import beta_interval
from ibcc.kernels.threads import run_all, thread_count
from ibcc.progress import track

# Past this many entries in all matrices, the table keeps those with at least LEAST_COUNT labels.
MOST_ENTRIES = 10_000_000
LEAST_COUNT = 0.1
_NULLABLE = {"i": "Int64", "u": "UInt64", "b": "boolean"}


class Entries(NamedTuple):
    """Entries of workers' confusion matrices, in codes. `n_labels` is the number expected to fall in each."""

    worker: np.ndarray
    true_class: np.ndarray
    answer: np.ndarray
    n_labels: np.ndarray
    probability: np.ndarray
    low: np.ndarray
    high: np.ndarray


def nullable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with columns whose whole numbers and truth values stay what they are beside missing ones."""
    return table.astype(
        {name: _NULLABLE[kind] for name in table if (kind := table[name].dtype.kind) in _NULLABLE}
    )


def field_name(name: str, taken: Container[str]) -> str:
    """The name under which an item field goes beside the columns of results."""
    while name in taken:
        name = f"field_{name}"
    return name


def with_fields(table: pl.DataFrame, labels: Labels, items: pd.Index) -> pl.DataFrame:
    """A table with a row for each of `items`, and after its columns the fields that came with the labels."""
    if labels.item_fields is not None:
        for field in to_polars(labels.item_fields.reindex(items).reset_index(drop=True)):
            table = table.with_columns(field.alias(field_name(field.name, [*table.columns, "option"])))
    return table


def rows_of(labels: Labels, item: object) -> np.ndarray:
    """The positions of one item's labels."""
    code, (start, order) = labels.items.get_loc(item), labels.by_item
    return order[start[code] : start[code + 1]]


def stack_options(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """The options' tables as one, with `option` as its second column and the rows of an id together."""
    parts = [
        table.select(pl.first(), pl.lit(option).alias("option"), pl.exclude(table.columns[0]))
        for option, table in tables.items()
    ]
    stacked = pl.concat(parts, how="diagonal_relaxed")
    rows = stacked.select(id=pl.first()).with_row_index("row")
    return stacked[rows.sort(pl.col("row").min().over("id"), "row")["row"]]


def matrix_entries(view: CrowdView, workers: np.ndarray, least_count: float = 0.0) -> Entries:
    """The entries of these workers' matrices that hold at least `least_count` labels, with 95% intervals."""
    alpha, counts = view.dirichlet(workers), view.counts(workers).clip(0)
    place = worker, true_class, answer = np.nonzero(counts >= least_count)
    own, total = alpha[place], alpha.sum(axis=2)[worker, true_class]
    codes = (column.astype(np.int32) for column in (workers[worker], true_class, answer))
    return Entries(*codes, counts[place], own / total, *beta_interval(own, total - own))  # type: ignore[call-arg]


def confusion_table(view: CrowdView) -> pl.DataFrame:
    """`worker, true_class, answer, count, probability, low, high`, for a model of any method."""
    labels = view.labels
    n_entries = len(labels.workers) * view.agreement.size
    least_count = 0.0 if n_entries <= MOST_ENTRIES else LEAST_COUNT
    if least_count:
        notify(
            f"The matrices have {n_entries:,} entries, so the confusion table lists only those that hold "
            f"{least_count} labels or more."
        )
    names = {"worker": labels.workers, "true_class": view.classes, "answer": labels.answers}
    ids = [to_polars(pd.DataFrame({name: index})).to_series() for name, index in names.items()]

    def table_of(workers: np.ndarray) -> pl.DataFrame:
        entries = matrix_entries(view, workers, least_count)
        named = [values.gather(codes) for values, codes in zip(ids, entries, strict=False)]
        return pl.DataFrame([*named, *map(pl.Series, ("count", "probability", "low", "high"), entries[3:])])

    batches, parts = list(view.batches(np.arange(len(labels.workers)), 8 * view.agreement.size)), []
    n_threads = thread_count(view.n_jobs, 10 * n_entries)
    with track("Measuring matrices", len(batches)) as advance:
        for first in range(0, len(batches), n_threads):
            parts += run_all(table_of, batches[first : first + n_threads], n_threads)
            advance(n_threads)
    return pl.concat(parts)
