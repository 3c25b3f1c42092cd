"""Allowing for the luck of the sample: confidence intervals, and folds for cross-validation."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ibcc.errors import InputError


class Estimate(NamedTuple):
    """A measured value and the ends of its confidence interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        value, low, high = (format(number, spec or ".3f") for number in self)
        return f"{value} ({low} to {high})"


def upper_tail(level: float) -> float:
    """The quantile at which a central interval of this level ends."""
    if not 0 < level < 1:
        raise InputError(f"The interval's level is {level}. Give a fraction between 0 and 1, such as 0.95.")
    return (1 + level) / 2


def wilson(successes: ArrayLike, trials: ArrayLike, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
    """The ends of Wilson's interval for each proportion. No trials give 0 to 1."""
    z = NormalDist().inv_cdf(upper_tail(level))
    successes, trials = np.asarray(successes, dtype=np.float64), np.asarray(trials, dtype=np.float64)
    spread = z * np.sqrt(successes * (trials - successes) / np.where(trials > 0, trials, 1) + z * z / 4)
    centre, total = successes + z * z / 2, trials + z * z
    low = np.where(successes > 0, (centre - spread) / total, 0.0)
    return low, np.where(successes < trials, (centre + spread) / total, 1.0)


def proportion(successes: float, trials: float, level: float = 0.95) -> Estimate:
    """One proportion with Wilson's interval."""
    low, high = wilson(successes, trials, level)
    return Estimate(float(successes / trials) if trials else np.nan, float(low), float(high))


def t_interval(value: float, variance: float, freedom: float, level: float = 0.95) -> Estimate:
    """A difference between two shares with Student's interval, kept within -1 to 1."""
    from scipy.special import stdtrit

    margin = float(stdtrit(freedom, upper_tail(level)) * variance**0.5)
    return Estimate(value, max(value - margin, -1.0), min(value + margin, 1.0))


def mean_interval(differences: np.ndarray, level: float = 0.95) -> Estimate:
    """The mean of two or more paired differences between shares."""
    n = len(differences)
    return t_interval(float(differences.mean()), differences.var(ddof=1) / n, n - 1, level)


def stratified_folds(truth: ArrayLike, n_folds: int = 5, seed: int | None = 0) -> np.ndarray:
    """Deal items at random into folds, and return each item's fold, int[n].

    Each class is spread as evenly as it can be, so a class with two items or more is in every
    training set. With fewer items than folds, the later folds are empty.
    """
    if n_folds < 2:
        raise InputError(f"The number of folds is {n_folds}. Cross-validation needs 2 or more.")
    truth = np.asarray(truth)
    shuffled = np.random.default_rng(seed).permutation(len(truth))
    folds = np.empty(len(truth), dtype=np.intp)
    folds[shuffled[np.argsort(truth[shuffled], kind="stable")]] = np.arange(len(truth)) % n_folds
    return folds
