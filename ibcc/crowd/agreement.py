"""How far workers agree, as a paper reports it: Krippendorff's alpha and Fleiss's and Cohen's kappas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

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
    pairs, sums = [], np.zeros((2, 1 + DRAWS))
    for first, second, items, answers in _pairs(labels):
        kappa = _cohen(answers, items, resampling)
        sums += len(items) * np.array([np.nan_to_num(kappa), ~np.isnan(kappa)])
        same = (answers[0] == answers[1]).mean()
        pairs.append((labels.workers[first], labels.workers[second], len(items), same, *_interval(kappa)))
    draws[COHEN] = sums[0] / np.where(sums[1] > 0, sums[1], np.nan)
    table = pd.DataFrame(
        [(name, *_interval(values)) for name, values in draws.items()],
        columns=["measure", "value", "low", "high"],
    )
    sizes = {"n_items": coincidences.is_paired.sum(), "n_workers": len(labels.workers)}
    return Agreement(table.assign(**sizes), pd.DataFrame(pairs, columns=_PAIR_COLUMNS))


class _Resampling:
    """How often each bundle of items is drawn. The first draw is the sample itself."""

    def __init__(self, is_paired: np.ndarray, rng: np.random.Generator) -> None:
        n_bundles = min(max(is_paired.sum(), 1), _MOST_BUNDLES)
        self.bundle = np.zeros(len(is_paired), np.intp)
        self.bundle[is_paired] = rng.permutation(is_paired.sum()) % n_bundles
        drawn = rng.multinomial(n_bundles, np.full(n_bundles, 1 / n_bundles), DRAWS)
        self.times = np.vstack([np.ones(n_bundles), drawn]).T.copy()

    def total(self, values: Any) -> np.ndarray:
        """(items, n), dense or sparse, summed into (draws, n)."""
        items = np.arange(len(self.bundle))
        return self.times.T @ (self.tally(items, items).T @ values)

    def tally(self, items: np.ndarray, rows: np.ndarray) -> Any:
        """A sparse count of these items, by their `rows` and their bundle."""
        from scipy.sparse import csr_array

        return csr_array((np.ones(len(items)), (rows, self.bundle[items])), (rows.max() + 1, len(self.times)))


def _pairs(labels: Labels) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """The pairs that share the most items: the two workers, those items, and their answers (2, items)."""
    from scipy.sparse import csr_array

    busiest = np.sort(np.argsort(-np.bincount(labels.worker), kind="stable")[:_MOST_WORKERS])
    said = csr_array((labels.answer + 1, (labels.worker, labels.item)))[busiest]
    seen = (said > 0).astype(np.int32)
    shared = np.triu((seen @ seen.T).toarray(), 1)
    chosen = np.argsort(-shared, axis=None, kind="stable")[: min(MOST_PAIRS, np.count_nonzero(shared > 1))]
    spans = [slice(*ends) for ends in zip(said.indptr[:-1], said.indptr[1:], strict=True)]
    for first, second in zip(*np.unravel_index(np.sort(chosen), shared.shape), strict=True):
        ours, theirs = spans[first], spans[second]
        items, here, there = np.intersect1d(said.indices[ours], said.indices[theirs], True, True)
        answers = np.array([said.data[ours][here], said.data[theirs][there]])
        yield busiest[first], busiest[second], items, answers


def _cohen(answers: np.ndarray, items: np.ndarray, resampling: _Resampling) -> np.ndarray:
    """Cohen's kappa in each draw, from two workers' answers (2, items)."""
    used, codes = np.unique(answers, return_inverse=True)
    first, second = codes.reshape(2, -1)
    # A row for each answer of each worker, then one for their agreements and one for their disagreements.
    rows = np.r_[first, len(used) + second, 2 * len(used) + (first != second)]
    sums = resampling.tally(np.tile(items, 3), rows) @ resampling.times
    ours, theirs, outcomes = np.split(sums, [len(used), 2 * len(used)])
    n_items = ours.sum(axis=0)
    return beyond_chance(
        outcomes[1:].sum(axis=0) * n_items, n_items**2 - (ours * theirs).sum(axis=0), n_items**2
    )


def _interval(draws: np.ndarray) -> tuple[float, float, float]:
    defined = draws[~np.isnan(draws)]
    return draws[0], *(np.quantile(defined, [0.025, 0.975]) if len(defined) else (np.nan, np.nan))
