"""Diversity and agreement of crisp labels.

`decisions` is a table of items x systems that holds each one's class, blank where it gave none, or a
crowd's labels: `Labels`, a path, or a frame with item, worker and label columns.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ibcc.data.columns import candidates
from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing
from ibcc.fusion.profiles import indexed, known_classes
from ibcc.readers.frames import as_labels

MAX_PAIRED_SYSTEMS = 5000
LEVELS = ("nominal", "ordinal", "interval")


def disagreement(decisions: Any) -> pd.DataFrame:
    """The share of the items that both labelled on which each pair differ, systems x systems."""
    labels, systems = _read(decisions)
    cell = np.unique(labels.item * np.int64(len(labels.answers)) + labels.answer, return_inverse=True)[1]
    seen, said = _counts(labels, labels.item), _counts(labels, cell)
    both = (seen.T @ seen).toarray()
    return _ratio(both - (said.T @ said).toarray(), both, labels, systems)


def q_statistic(decisions: Any, truth: Any) -> pd.DataFrame:
    """Yule's Q for each pair: 1 if they err on the same items, 0 if independently, -1 if on others."""
    labels, systems = _read(decisions)
    both_right, one_right, both_wrong = _joint_outcomes(labels, truth, decisions)
    alike, unlike = both_right * both_wrong, one_right * one_right.T
    return _ratio(alike - unlike, alike + unlike, labels, systems)


def double_fault(decisions: Any, truth: Any) -> pd.DataFrame:
    """The share of the gold items that both labelled on which each pair are both wrong."""
    labels, systems = _read(decisions)
    both_right, one_right, both_wrong = _joint_outcomes(labels, truth, decisions)
    return _ratio(both_wrong, both_right + one_right + one_right.T + both_wrong, labels, systems)


def fleiss_kappa(decisions: Any) -> float:
    """Agreement beyond chance: 1 is perfect and 0 is chance. NaN if only one class was ever chosen.

    Items with two labels or more count, each equally, so their numbers of labels may differ.
    """
    return float(Coincidences(_read(decisions)[0]).fleiss_kappa()[0])


def krippendorff_alpha(decisions: Any, level: str = "nominal", order: Any = None) -> float:
    """1 less the ratio of observed to expected disagreement. NaN if only one class was ever chosen.

    `level` is "nominal", "ordinal" or "interval". The last needs numbers. The ordinal level takes numbers,
    ordered categories, or named grades listed from the lowest in `order`.
    """
    if level not in LEVELS:
        raise InputError(f"level is {level!r}. Choose from {', '.join(LEVELS)}.")
    labels = _read(decisions)[0]
    scales = answer_scales(labels, order)
    if level not in scales:
        needs = "numbers, or the grades in order=" if level == "ordinal" else "numbers"
        raise InputError(f"The {level} level needs {needs}, but the labels are {listing(labels.answers)}.")
    return float(Coincidences(labels).alpha(level, scales[level])[0])


def answer_scales(labels: Labels, order: Any = None) -> dict[str, np.ndarray]:
    """The levels at which these answers can be compared, each with a value for every answer."""
    scales = {"nominal": np.arange(len(labels.answers))}
    if order is None and labels.categories is not None and labels.categories.ordered:
        order = labels.categories.categories
    if order is not None:
        scales["ordinal"] = match(labels.answers, pd.Index(order), ignore_case=True)
        if (unplaced := scales["ordinal"] < 0).any():
            raise InputError(
                f"The order {listing(order)} has no place for {listing(labels.answers[unplaced])}. List every "
                "grade, or leave an answer out with --missing (missing= in Python)."
            )
    if (values := labels.answer_values) is not None:
        scales |= {"ordinal": scales.get("ordinal", values), "interval": values}
    return scales


class Coincidences:
    """The answers that meet on an item, for the items with two labels or more.

    `total` sums an (items, n) array into (draws, n), under each draw of a bootstrap. By default there is one
    draw, of every item once. Each measure has a value for each draw.
    """

    def __init__(self, labels: Labels, total: Callable[[Any], np.ndarray] | None = None) -> None:
        size = np.bincount(labels.item).astype(np.float64)
        if size.max() < 2:
            raise InputError("No item has two labels, so there is no agreement to measure.")
        self.is_paired, self.size = size > 1, size.clip(2)
        self.counts = csr_array((self.is_paired[labels.item] * 1.0, (labels.item, labels.answer)))
        self.total = total or (lambda values: values.sum(axis=0).reshape(1, -1))
        self.unlike = self.is_paired * (size**2 - (self.counts * self.counts).sum(axis=1))

    def fleiss_kappa(self) -> np.ndarray:
        shares = self.total(self.counts / self.size[:, None])
        observed = self.total((self.unlike / (self.size * (self.size - 1)))[:, None])[:, 0]
        n_items = shares.sum(axis=1)
        return beyond_chance(observed * n_items, n_items**2 - np.square(shares).sum(axis=1), n_items**2)

    def alpha(self, level: str, values: np.ndarray) -> np.ndarray:
        """`values` are those of `answer_scales`. Ordinal distances stay those of the whole sample."""
        if level == "nominal":
            totals, within = self.total(self.counts), self.unlike
            n_labels = totals.sum(axis=1)
            expected = n_labels**2 - np.square(totals).sum(axis=1)
        else:
            overall = self.counts.sum(axis=0)
            if level == "ordinal":
                grade = np.unique(values, return_inverse=True)[1]
                by_grade = np.bincount(grade, overall)
                values = (by_grade.cumsum() - by_grade / 2)[grade]
            values = values - np.average(values, weights=overall)
            moments = self.counts @ (values / (np.abs(values).max() or 1))[:, None] ** np.arange(3)
            within = moments[:, 0] * moments[:, 2] - moments[:, 1] ** 2
            n_labels, first, second = self.total(moments).T
            expected = n_labels * second - first**2
        observed = self.total((within / (self.size - 1))[:, None])[:, 0]
        return beyond_chance(observed * (n_labels - 1), expected, n_labels**2)


def beyond_chance(observed: np.ndarray, expected: np.ndarray, most: np.ndarray) -> np.ndarray:
    """1 − observed / expected disagreement. NaN where, against the `most` possible, only rounding is expected."""
    return 1 - observed / np.where(expected > 1e-13 * most, expected, np.nan)


def _read(decisions: Any) -> tuple[Labels, pd.Index]:
    """The labels, and the systems in the caller's order."""
    names = getattr(decisions, "columns", ())
    is_long = candidates(names, "worker") and candidates(names, "label")
    if is_long or isinstance(decisions, Labels | str | os.PathLike):
        labels = as_labels(decisions)
        return labels, labels.workers
    table = indexed(decisions)
    if not table.index.is_unique or not table.columns.is_unique:
        raise InputError(
            "The table repeats an item or a system. Give one row an item and one column a system."
        )
    item = table.index[np.tile(np.arange(len(table)), table.shape[1])]
    said = pd.concat([column for _, column in table.items()], ignore_index=True)
    return Labels.from_arrays(item, table.columns.repeat(len(table)), said), table.columns


def _counts(labels: Labels, row: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> csr_array:
    """A sparse table, rows x workers, that counts the chosen labels."""
    if len(labels.workers) > MAX_PAIRED_SYSTEMS:
        raise InputError(
            f"There are {len(labels.workers):,} systems, and a table of pairs takes {MAX_PAIRED_SYSTEMS:,}. "
            "Choose some, or use fleiss_kappa or krippendorff_alpha."
        )
    ones = np.ones(len(labels))[chosen]
    return csr_array((ones, (row[chosen], labels.worker[chosen])), shape=(row.max() + 1, len(labels.workers)))


def _joint_outcomes(labels: Labels, truth: Any, decisions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair, the items on which both are right, only the first is, and neither is."""
    if isinstance(truth, np.ndarray | list | tuple) and not isinstance(decisions, Labels | str | os.PathLike):
        items = indexed(decisions).index
        in_order = known_classes(truth, items)
        truth = in_order.set_axis(items[in_order.index])
    known = known_classes(truth, labels.items)
    true_answer = np.full(len(labels.items), -2)
    true_answer[known.index] = match(known, labels.answers, ignore_case=True)
    if true_answer.max() < 0:
        raise InputError(
            f"The truth ({listing(known.unique())}) names none of the labels ({listing(labels.answers)})."
        )
    actual = true_answer[labels.item]
    right = _counts(labels, labels.item, actual == labels.answer)
    wrong = _counts(labels, labels.item, (actual != labels.answer) & (actual > -2))
    return (right.T @ right).toarray(), (right.T @ wrong).toarray(), (wrong.T @ wrong).toarray()


def _ratio(part: np.ndarray, whole: np.ndarray, labels: Labels, systems: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(part / np.where(whole > 0, whole, np.nan), labels.workers, labels.workers)
    return table.reindex(index=systems, columns=systems)
