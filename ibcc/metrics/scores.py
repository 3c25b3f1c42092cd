"""Accuracy, log-loss, Brier score and calibration. `proba` is items x classes; `truth` is each item's column."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ibcc.errors import InputError
from ibcc.kernels.grouping import TIE_TOLERANCE
from ibcc.metrics.checks import class_scores
from ibcc.metrics.intervals import wilson

LEAST_PROBABILITY = 1e-6


def credit(proba: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Each item's share of a right answer, float64[n]: 1/k if its class is among k tied for the top, else 0.

    Scores within a relative 1e-12 of the top are tied.
    """
    proba, truth = class_scores(proba, truth)
    top = proba.max(axis=1, keepdims=True)
    tied = proba >= top * (1 - TIE_TOLERANCE * np.sign(top))
    return tied[np.arange(len(truth)), truth] / tied.sum(axis=1)


def accuracy(proba: ArrayLike, truth: ArrayLike) -> float:
    """The share of items whose top class is right. Classes tied for the top share the credit."""
    return float(credit(proba, truth).mean())


def log_loss(proba: ArrayLike, truth: ArrayLike) -> float:
    """The mean of -ln(probability of the true class), with probabilities clipped at 1e-6."""
    proba, truth = class_scores(proba, truth)
    return float(-np.log(proba[np.arange(len(truth)), truth].clip(LEAST_PROBABILITY, 1)).mean()) + 0.0


def brier(proba: ArrayLike, truth: ArrayLike) -> float:
    """The mean squared distance from the true class's indicator, summed over classes: 0 to 2."""
    proba, truth = class_scores(proba, truth)
    squares = np.einsum("ij,ij->i", proba, proba)
    return max(0.0, float((squares - 2 * proba[np.arange(len(truth)), truth] + 1).mean()))


def calibration_table(
    proba: ArrayLike, truth: ArrayLike, positive: int | None = None, bins: int = 10, level: float = 0.95
) -> pd.DataFrame:
    """Stated against observed frequency, in bins of equal width. Empty bins are left out.

    `proba` is items x classes and `truth` each item's column. The probability is that of column
    `positive`, or else of each item's top class. Columns: stated, observed, low, high, n_items.
    """
    proba, truth = class_scores(proba, truth)
    if bins < 1:
        raise InputError(f"The number of bins is {bins}. Give 1 or more.")
    if positive is None:
        stated, outcome = proba.max(axis=1), credit(proba, truth)
    else:
        stated, outcome = proba[:, positive], (truth == positive).astype(np.float64)
    _, slot, items = np.unique(
        (stated * bins).astype(np.intp).clip(0, bins - 1), return_inverse=True, return_counts=True
    )
    hits = np.bincount(slot, outcome)
    low, high = wilson(hits, items, level)
    mean = np.bincount(slot, stated) / items
    return pd.DataFrame(
        {"stated": mean, "observed": hits / items, "low": low, "high": high, "n_items": items}
    )


def calibration_error(
    proba: ArrayLike, truth: ArrayLike, positive: int | None = None, bins: int = 10
) -> float:
    """The expected calibration error: the mean over items of their bin's |stated - observed|."""
    table = calibration_table(proba, truth, positive, bins)
    return float(np.average((table["stated"] - table["observed"]).abs(), weights=table["n_items"]))
