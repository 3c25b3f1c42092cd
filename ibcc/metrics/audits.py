"""Choosing items for an expert to check, and counting a class from the answers. docs/audits.md has the method."""

import numpy as np
import pandas as pd

from ibcc.metrics.intervals import Estimate, upper_tail

# The share of items on which the model is taken to know nothing. It gives every item a chance of a check.
DISTRUST = 0.1
# The most of an audit that goes to candidates.
_FOR_CANDIDATES = 0.25
# Imagined checks in each stratum that come out as the model expects: few for the interval, more for the estimate.
_PRIOR_CHECKS, _ESTIMATE_PRIOR_CHECKS = 0.25, 5.0
# Each end of an interval adds this much of a contrary answer where it matters most, so that a stratum
# in which nothing was found is not taken to be empty.
_CONTRARY_CHECKS = 0.4
_CHECKS_PER_STRATUM, _MOST_STRATA = 14, 16
# The draw is spread evenly along the probabilities, give or take this many picks.
_JITTER = 2.0
_TRIALS = 25
# How often a sheet that was sorted, and then filled in from the top, is taken for one whose rows were chosen.
_FALSE_ALARMS = 0.02


def audit_priority(proba: np.ndarray) -> np.ndarray:
    """(items,): how much a check of each would teach, from (items, columns) probabilities of yes.

    Most of it is Neyman's allocation for the columns' totals, each weighted by how rare it is. The rest goes to
    the likeliest members of rare columns, which show how pure a list is. The columns may be classes, or species
    of which an item shows several.
    """
    # A column that is expected on no item should not take the whole audit.
    shares = np.maximum(proba.mean(axis=0), 1 / len(proba))
    rarity = (1 - shares / shares.mean()).clip(0) ** 4
    parts = _FOR_CANDIDATES * rarity / max(rarity.sum(), 1)
    squares, for_lists = np.full(len(proba), 1e-18), np.zeros(len(proba))
    for column, share, part in zip(proba.T, shares, parts, strict=True):
        squares += _spread(column) ** 2 / share
        for_lists += part * column**2 / max(column @ column, 1)
    return (1 - for_lists.sum()) * np.sqrt(squares) / np.sqrt(squares).sum() + for_lists


def audit_chances(priority: np.ndarray, n: float) -> np.ndarray:
    """Chances in proportion to `priority`, none above 1, that add up to `n` or take every item above 0."""
    ranked = np.sort(priority[priority > 0])[::-1]
    if n >= len(ranked):
        return (priority > 0).astype(np.float64)
    # With the k highest taken for certain, the others share what is left of n.
    scales = (n - np.arange(len(ranked))) / ranked[::-1].cumsum()[::-1]
    return np.minimum(priority * scales[np.argmax(ranked * scales <= 1)], 1)


def draw_audit(proba: np.ndarray, chances: np.ndarray, seed: int | np.random.Generator | None) -> np.ndarray:
    """The positions of items drawn with these chances."""
    rng = np.random.default_rng(seed)
    order = np.lexsort((proba.max(axis=1), proba.argmax(axis=1)))
    order = order[chances[order] > 0]
    order = order[np.argsort(chances[order].cumsum() + rng.normal(0, _JITTER, len(order)))]
    reach = chances[order].cumsum()
    picks = np.searchsorted(reach, np.arange(round(chances.sum())) + rng.random())
    return order[np.unique(picks.clip(max=len(order) - 1))]


def looks_picked(proba: np.ndarray, is_answered: np.ndarray) -> bool:
    """Whether the answered items are less doubtful than the others, or lean to a column, beyond chance."""
    from scipy.special import ndtr

    n, n_answered = len(proba), np.count_nonzero(is_answered)
    if n_answered in (0, n):
        return False
    ranks = pd.DataFrame(np.column_stack([(proba * (1 - proba)).sum(axis=1), proba])).rank().to_numpy()
    # Wilcoxon's rank-sum test, with half of the false alarms for the doubt and half for the columns.
    spread = np.sqrt(ranks.var(axis=0) * n_answered * (n - n_answered) / (n - 1)).clip(1e-9)
    leads = (ranks[is_answered] - ranks.mean(axis=0)).sum(axis=0) / spread
    return bool(min(ndtr(leads[0]), proba.shape[1] * ndtr(-leads[1:].max())) < _FALSE_ALARMS / 2)


def audited_count(
    proba: np.ndarray,
    truth: np.ndarray,
    chances: np.ndarray,
    *,
    expected: np.ndarray | None = None,
    weight: np.ndarray | None = None,
    level: float = 0.95,
) -> Estimate:
    """How many items are of a class, with an interval that rests on the checks and not on the model.

    All arrays are (items,). Without a sampled check there is no interval, and its ends are NaN.

    Parameters
    ----------
    proba
        The probability of the class by the labels alone, which sorts the items into strata.
    truth
        1 or 0 for the checked items, and NaN for the others.
    chances
        For a checked item, its chance of being sampled, to any scale. It is 0 for an item that was picked in
        some other way, which then counts only for itself.
    expected
        A better probability, such as one corrected by the gold. It steadies the estimate.
    weight
        How much of an item each unchecked one counts for.
    """
    expected, unchecked = proba if expected is None else expected, np.isnan(truth)
    mass = unchecked * (1.0 if weight is None else weight)
    found, sampled = float(np.nansum(truth)), np.flatnonzero(~unchecked & (chances > 0))
    if not mass.any():
        return Estimate(found, found, found)
    if not len(sampled):
        return Estimate(found + float(mass @ expected), np.nan, np.nan)
    stratum = _strata(proba, int(np.clip(len(sampled) // _CHECKS_PER_STRATUM, 1, _MOST_STRATA)))
    sizes, n_items = np.bincount(stratum, mass), np.bincount(stratum).clip(1)

    def checks(values: np.ndarray) -> np.ndarray:
        """Each stratum's weighted total over the sample, scaled to Kish's effective number of checks."""
        inverse = 1 / chances[sampled]
        total, weights, squares = (
            np.bincount(stratum[sampled], each, len(sizes))
            for each in (inverse * values, inverse, inverse**2)
        )
        return total * weights / np.where(squares > 0, squares, 1)

    n_checks, hits = checks(np.ones(len(sampled))), checks(truth[sampled])
    surprise = (hits - checks(expected[sampled])) / (n_checks + _ESTIMATE_PRIOR_CHECKS)
    estimate = (np.bincount(stratum, mass * expected) + sizes * surprise).clip(0, sizes).sum()
    usual = (np.bincount(stratum, _distrusted(expected)) / n_items).clip(1e-9, 1 - 1e-9)
    yes, no = hits + _PRIOR_CHECKS * usual, n_checks - hits + _PRIOR_CHECKS * (1 - usual)
    low, high = sizes.sum() - _most(sizes, no, yes, level), _most(sizes, yes, no, level)
    value, low, high = (found + float(each) for each in (estimate, low, high))
    return Estimate(value, min(value, float(round(low))), max(value, float(round(high))))


def expected_width(
    proba: np.ndarray,
    truth: np.ndarray,
    chances: np.ndarray,
    planned: np.ndarray,
    *,
    expected: np.ndarray | None = None,
    weight: np.ndarray | None = None,
) -> float:
    """The mean width of `audited_count`'s interval after a further round, in simulated audits.

    `planned` holds that round's chances, and `chances` those of all rounds together, for every item that is
    sampled or may be.
    """
    rng, widths = np.random.default_rng(0), []
    likely = proba if expected is None else expected
    for _ in range(_TRIALS):
        drawn, answers = np.flatnonzero(rng.random(len(proba)) < planned), truth.copy()
        answers[drawn] = rng.random(len(drawn)) < likely[drawn]
        count = audited_count(proba, answers, chances, expected=expected, weight=weight)
        if len(drawn):
            widths.append(count.high - count.low)
    return float(np.mean(widths))


def _distrusted(proba: np.ndarray) -> np.ndarray:
    return (1 - DISTRUST) * proba + DISTRUST * proba.mean()


def _spread(proba: np.ndarray) -> np.ndarray:
    chance = _distrusted(proba)
    return np.sqrt((chance * (1 - chance)).clip(0))


def _strata(proba: np.ndarray, n_strata: int) -> np.ndarray:
    """Each item's band of probability. The bands hold equal parts of the doubt."""
    ranked = np.sort(proba)
    reach = _spread(ranked).cumsum()
    ends = ranked[np.searchsorted(reach, reach[-1] * np.arange(1, n_strata) / n_strata)]
    # Equal probabilities stay in one band.
    return np.searchsorted(np.unique(ends), proba)


def _most(sizes: np.ndarray, yes: np.ndarray, no: np.ndarray, level: float) -> float:
    """The upper limit of a sum of beta-binomial counts, by the Beta of the same mean and variance."""
    from scipy.special import betaincinv

    gain = sizes * no / (yes + no) / (yes + no + _CONTRARY_CHECKS)
    yes = yes + _CONTRARY_CHECKS * (np.arange(len(yes)) == gain.argmax())
    checks, total = yes + no, sizes.sum()
    share = sizes @ (yes / checks) / total
    variance = (sizes * yes * no * (checks + sizes) / (checks**2 * (checks + 1))).sum() / total**2
    strength = max(share * (1 - share) / variance - 1, 0.1)
    return float(total * betaincinv(share * strength, (1 - share) * strength, upper_tail(level)))
