"""The checks that every metric makes of its arrays."""

import numpy as np
from numpy.typing import ArrayLike

from ibcc.errors import InputError, listing


def class_scores(scores: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return float64[n, classes] scores and the column of each item's true class."""
    values, codes = np.asarray(scores, dtype=np.float64), np.asarray(truth)
    _check_items(values, codes, 2, "items x classes")
    if codes.dtype.kind not in "biu" or codes.min() < 0 or codes.max() >= values.shape[1]:
        raise InputError(
            f"The truth holds {listing(list(dict.fromkeys(codes.tolist())))}. "
            f"Give each item's column in the scores, a whole number from 0 to {values.shape[1] - 1}."
        )
    return values, codes.astype(np.intp, copy=False)


def binary_scores(scores: ArrayLike, positive: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return float64[n] scores and bool[n], true for the positive items. Both kinds must occur."""
    values, marks = np.asarray(scores, dtype=np.float64), np.asarray(positive)
    _check_items(values, marks, 1, "one an item")
    if marks.dtype != bool and not np.isin(marks, (0, 1)).all():
        raise InputError(
            f"The truth holds {listing(list(dict.fromkeys(marks.tolist())))}. "
            "Give True for positive items and False for the rest, such as truth == 'yes'."
        )
    marks = marks.astype(bool, copy=False)
    if marks.all() or not marks.any():
        kind = "positive" if marks.all() else "negative"
        raise InputError(f"All {len(marks):,} items are {kind}. Give the truth for items of both kinds.")
    return values, marks


def _check_items(scores: np.ndarray, truth: np.ndarray, ndim: int, shape: str) -> None:
    if scores.ndim != ndim or truth.shape != scores.shape[:1] or not truth.size:
        raise InputError(
            f"The scores have shape {scores.shape} and the truth {truth.shape}. "
            f"Give scores that are {shape}, and one true value for each of at least one item."
        )
    if np.isnan(scores.min()):
        row = np.argwhere(np.isnan(scores))[0, 0]
        raise InputError(f"The score in row {row} is missing. Leave out the items that have no score.")
