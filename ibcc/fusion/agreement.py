"""Diversity and agreement of crisp labels.

`decisions` is a table of items x systems that holds each one's class, blank where it gave none, or a
crowd's labels: `Labels`, a path, or a frame with item, worker and label columns.
"""

import os
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.columns import candidates
from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing
from ibcc.fusion.profiles import known_classes
from ibcc.readers.frames import as_labels

MAX_PAIRED_SYSTEMS = 5000
LEVELS = ("nominal", "ordinal", "interval")


def disagreement(decisions: Any) -> pd.DataFrame:
    """The share of the items that both labelled on which each pair differ, systems x systems."""
    labels, systems = _read(decisions)
    cell = np.unique(labels.item * np.int64(len(labels.answers)) + labels.answer, return_inverse=True)[1]
    seen, said = _marks(labels, labels.item), _marks(labels, cell)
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
    counts, size = _pairable_counts(_read(decisions)[0])
    observed = (((counts * counts).sum(axis=1) - size) / (size * (size - 1))).mean()
    shares = counts.T @ (1 / size) / len(size)
    return (
        float((observed - shares @ shares) / (1 - shares @ shares))
        if np.count_nonzero(shares) > 1
        else np.nan
    )


def krippendorff_alpha(decisions: Any, level: str = "nominal") -> float:
    """1 less the ratio of observed to expected disagreement. NaN if only one class was ever chosen.

    `level` is "nominal", or for numbers "ordinal" or "interval". Ordered categories count as ordinal.
    """
    if level not in LEVELS:
        raise InputError(f"level is {level!r}. Choose from {', '.join(LEVELS)}.")
    labels = _read(decisions)[0]
    counts, size = _pairable_counts(labels)
    totals = counts.sum(axis=0)
    if level == "nominal":
        distance = 1 - np.eye(len(totals))
    else:
        in_order = level == "ordinal" and labels.categories is not None and labels.categories.ordered
        if labels.answer_values is None and not in_order:
            raise InputError(
                f"The {level} level needs numbers, but the labels are {listing(labels.answers)}."
            )
        position = totals.cumsum() - totals / 2 if level == "ordinal" else np.asarray(labels.answer_values)
        distance = (position[:, None] - position) ** 2
    observed = ((counts.T @ (counts / (size - 1)[:, None])).toarray() * distance).sum()
    expected = totals @ distance @ totals / (totals.sum() - 1)
    return float(1 - observed / expected) if expected else np.nan


def _read(decisions: Any) -> tuple[Labels, pd.Index]:
    """The labels, and the systems in the caller's order."""
    names = getattr(decisions, "columns", ())
    if isinstance(decisions, Labels | str | os.PathLike) or (
        candidates(names, "worker") and candidates(names, "label")
    ):
        labels = as_labels(decisions)
        return labels, labels.workers
    table = _as_table(decisions)
    if not table.index.is_unique or not table.columns.is_unique:
        raise InputError(
            "The table repeats an item or a system. Give one row an item and one column a system."
        )
    item = table.index[np.tile(np.arange(len(table)), table.shape[1])]
    said = pd.concat([column for _, column in table.items()], ignore_index=True)
    return Labels.from_arrays(item, table.columns.repeat(len(table)), said), table.columns


def _as_table(decisions: Any) -> pd.DataFrame:
    table = pd.DataFrame(decisions.to_pandas() if hasattr(decisions, "to_pandas") else decisions)
    return table.set_index("item") if "item" in table.columns else table


def _marks(labels: Labels, row: np.ndarray, chosen: Any = slice(None)) -> Any:
    """A sparse table, rows x workers, that counts the chosen labels."""
    from scipy.sparse import csr_array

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
        items = _as_table(decisions).index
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
    right = _marks(labels, labels.item, actual == labels.answer)
    wrong = _marks(labels, labels.item, (actual != labels.answer) & (actual > -2))
    return (right.T @ right).toarray(), (right.T @ wrong).toarray(), (wrong.T @ wrong).toarray()


def _pairable_counts(labels: Labels) -> tuple[Any, np.ndarray]:
    """Sparse counts, items x answers, and their row sums, for the items with two labels or more."""
    from scipy.sparse import csr_array

    size = np.bincount(labels.item).astype(np.float64)
    if size.max() < 2:
        raise InputError("No item has two labels, so there is no agreement to measure.")
    return csr_array((np.ones(len(labels)), (labels.item, labels.answer)))[size > 1], size[size > 1]


def _ratio(part: np.ndarray, whole: np.ndarray, labels: Labels, systems: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(part / np.where(whole > 0, whole, np.nan), labels.workers, labels.workers)
    return table.reindex(index=systems, columns=systems)
