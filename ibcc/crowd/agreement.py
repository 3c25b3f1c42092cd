"""How far workers agree, as a paper reports it: Krippendorff's alpha and Fleiss's and Cohen's kappas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing, notify
from ibcc.fusion.agreement import Coincidences, answer_scales, beyond_chance
from ibcc.models.groups import declared_groups
from ibcc.readers.frames import as_labels
from ibcc.text import shorten

EVERYONE = "(all)"
COHEN = "Cohen's kappa, mean of pairs"
DRAWS = 1000
MOST_PAIRS = 1000
# Pairs are sought among this many of the busiest workers.
_MOST_WORKERS = 200
# More items than this are dealt at random into as many bundles, which are resampled whole.
_MOST_BUNDLES = 1000
# Pairs are measured in batches of about this many rows of draws. One row takes the memory of 256 labels.
_ROWS_AT_ONCE, _LABELS_A_ROW = 2048, 256
_PAIR_COLUMNS = ["worker", "other", "n_items", "same", "kappa", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class Agreement:
    """Measures of agreement, each with a 95% interval from resampling the items."""

    table: pd.DataFrame
    """`group, measure, value, low, high, n_items, n_workers`, for all workers and within each group."""
    pairs: pd.DataFrame
    """`worker, other, n_items, same, kappa, low, high`, for the pairs that share the most items."""

    @property
    def summary(self) -> str:
        """A sentence for all workers, and one for each group."""
        sentences = []
        keys = list(self.table.columns[: self.table.columns.get_loc("group") + 1])
        for (*question, group), rows in self.table.groupby(keys, sort=False):
            who = "All" if group == EVERYONE else f"Group {listing([group])}:"
            who = "".join(f"{shorten(name)}: " for name in question) + who
            measures = "; ".join(f"{row.measure}: {_worded(row)}" for row in rows.itertuples())
            size = rows.iloc[0]
            sentences.append(
                f"{who} {size.n_workers:,} workers, on {size.n_items:,} shared items. {measures}."
            )
        return "\n".join(sentences)

    def __repr__(self) -> str:
        return self.summary


def _worded(row: Any) -> str:
    return "undefined" if np.isnan(row.value) else f"{row.value:z.2f} ({row.low:z.2f} to {row.high:z.2f})"


def agreement(
    labels: Any, *, order: Any = None, groups: Mapping[Any, Any] | None = None, seed: int | None = 0
) -> Agreement:
    """Measure the agreement in one question's labels: `Labels`, a frame or a path.

    Alpha is given at every level that the answers allow. Named grades need `order`, from the lowest.
    `groups` maps a name to its workers, beside any that the table's `group` column declares.
    """
    labels = as_labels(labels)
    if labels.repeats == "all":
        raise InputError("A worker's repeats would count as agreement. Read the labels with --repeats first.")
    parts = {EVERYONE: labels}
    for name, members in declared_groups(labels, groups).items():
        part = labels.take(np.isin(labels.worker, members))
        if len(part) > len(part.items):
            parts[name] = part
    measured = {name: _measure(part, order, np.random.default_rng(seed)) for name, part in parts.items()}
    tables = {name: one.table for name, one in measured.items()}
    return Agreement(_stacked(tables, "group"), measured[EVERYONE].pairs)


def agreement_by_question(questions: Sequence[Labels], **options: Any) -> Agreement:
    """The `agreement` on each task or option, which a first column, `question`, names if there are several."""
    if len(questions) == 1:
        return agreement(questions[0], **options)
    measured = {}
    for labels in questions:
        name = " ".join(filter(None, (labels.task, labels.option)))
        try:
            measured[name] = agreement(labels, **options)
        except InputError as error:
            notify(f"{shorten(name)} is left out. {error}")
    if not measured:
        raise InputError("There is no question on which agreement can be measured.")
    tables = {name: one.table for name, one in measured.items()}
    pairs = {name: one.pairs for name, one in measured.items()}
    return Agreement(_stacked(tables, "question"), _stacked(pairs, "question"))


def _stacked(tables: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    return pd.concat(tables, names=[column, None]).reset_index(column).reset_index(drop=True)


def _measure(labels: Labels, order: Any, rng: np.random.Generator) -> Agreement:
    resampling = _Resampling(np.bincount(labels.item) > 1, rng)
    coincidences, scales = Coincidences(labels, resampling.total), answer_scales(labels, order)
    if len(labels.answers) <= 2:  # Every level gives the same value.
        scales = {"nominal": scales["nominal"]}
    draws = {f"Krippendorff's alpha, {level}": coincidences.alpha(level, scales[level]) for level in scales}
    draws["Fleiss's kappa"] = coincidences.fleiss_kappa()
    pairs, draws[COHEN] = _by_pair(labels, resampling)
    sizes = {"n_items": coincidences.is_paired.sum(), "n_workers": len(labels.workers)}
    table = pd.DataFrame({"measure": list(draws), **_with_intervals(np.array(list(draws.values()))), **sizes})
    return Agreement(table, pairs)


class _Resampling:
    """How often each bundle of items is drawn. The first draw is the sample itself."""

    def __init__(self, is_paired: np.ndarray, rng: np.random.Generator) -> None:
        n_bundles = min(max(is_paired.sum(), 1), _MOST_BUNDLES)
        self.bundle = np.zeros(len(is_paired), np.intp)
        self.bundle[is_paired] = rng.permutation(is_paired.sum()) % n_bundles
        self.times = np.ones((n_bundles, 1 + DRAWS))
        # This is a multinomial, drawn several times faster than by `rng.multinomial`.
        cells = rng.integers(n_bundles, size=(n_bundles, DRAWS)) * DRAWS + np.arange(DRAWS)
        self.times[:, 1:] = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)

    def total(self, values: Any) -> np.ndarray:
        """(items, n), dense or sparse, summed into (draws, n)."""
        items = np.arange(len(self.bundle))
        return self.times.T @ (self._by_bundle(items, items, len(items)).T @ values)

    def tally(self, items: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
        """(n_rows, draws): how often these items are drawn, summed by their `rows`."""
        return self._by_bundle(items, rows, n_rows) @ self.times

    def _by_bundle(self, items: np.ndarray, rows: np.ndarray, n_rows: int) -> csc_array:
        return csc_array((np.ones(len(items)), (rows, self.bundle[items])), (n_rows, len(self.times)))


def _by_pair(labels: Labels, resampling: _Resampling) -> tuple[pd.DataFrame, np.ndarray]:
    """The table of pairs, and in each draw their mean kappa, weighted by the items that each pair shares."""
    said = csr_array((labels.answer + 1, (labels.worker, labels.item)))
    tables, total, weight = [], np.zeros(1 + DRAWS), np.zeros(1 + DRAWS)
    for first, second in _pairs(said, len(labels.answers)):
        left, right = said[first], said[second]
        ours, theirs = left.multiply(right > 0), right.multiply(left > 0)
        kappa, n_items = _cohen(ours, theirs, resampling), np.diff(ours.indptr).astype(np.int64)
        total += n_items @ np.nan_to_num(kappa)
        weight += n_items @ ~np.isnan(kappa)
        same = (n_items - (ours != theirs).sum(axis=1)) / n_items
        columns = (
            labels.workers[first],
            labels.workers[second],
            n_items,
            same,
            *_with_intervals(kappa).values(),
        )
        tables.append(pd.DataFrame(dict(zip(_PAIR_COLUMNS, columns, strict=True))))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_PAIR_COLUMNS)
    return table, total / np.where(weight > 0, weight, np.nan)


def _pairs(said: csr_array, n_answers: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the pairs that share the most items, as the first and the second worker of each."""
    n_labels = np.diff(said.indptr)
    busiest = np.sort(np.argsort(-n_labels, kind="stable")[:_MOST_WORKERS])
    seen = (said[busiest] > 0).astype(np.int32)
    shared = np.triu((seen @ seen.T).toarray(), 1)
    n_pairs = min(MOST_PAIRS, np.count_nonzero(shared > 1))
    chosen = np.sort(np.argsort(-shared, axis=None, kind="stable")[:n_pairs])
    first, second = busiest[np.array(np.unravel_index(chosen, shared.shape))]
    rows = (
        np.minimum(2 * shared.ravel()[chosen], n_answers)
        + (n_labels[first] + n_labels[second]) / _LABELS_A_ROW
    )
    batch = rows.cumsum() // _ROWS_AT_ONCE
    return ((first[batch == each], second[batch == each]) for each in np.unique(batch))


def _cohen(ours: csr_array, theirs: csr_array, resampling: _Resampling) -> np.ndarray:
    """Cohen's kappa, (pairs, draws), from the two sides' answers (pairs, items) on the items that they share."""
    n_pairs, items = ours.shape[0], ours.indices
    pair, width = np.repeat(np.arange(n_pairs), np.diff(ours.indptr)), 1 + max(ours.max(), theirs.max())
    # A row for each answer that either worker of a pair gave.
    rows, used = pd.factorize(np.r_[pair * width + ours.data, pair * width + theirs.data])
    first, second = (resampling.tally(items, side, len(used)) for side in np.split(rows, 2))
    by_pair = csr_array((np.ones(len(used)), (used // width, np.arange(len(used)))))
    differ = ours.data != theirs.data
    n_items, n_differing = by_pair @ first, resampling.tally(items[differ], pair[differ], n_pairs)
    return beyond_chance(n_differing * n_items, n_items**2 - by_pair @ (first * second), n_items**2)


def _with_intervals(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Each row's first draw, and the central 95% of those that are defined. `np.nanquantile` loops in Python."""
    ordered, last = np.sort(draws, axis=1), np.maximum((~np.isnan(draws)).sum(axis=1) - 1, 0)
    place = np.outer(last, [0.025, 0.975])
    below, above = (np.take_along_axis(ordered, end(place).astype(np.intp), 1) for end in (np.floor, np.ceil))
    low, high = (below + (above - below) * (place % 1)).T
    return {"value": draws[:, 0], "low": low, "high": high}
