"""Judging how gold was picked, where the user has not said."""

from typing import Any

import numpy as np

from ibcc.data.gold import BY_CLASS, BY_VOTES, MISTAKES, RANDOM, TRAINING, UNDECLARED
from ibcc.models.base import softmax
from ibcc.models.gold.regression import Regression

# The chance of a mistake that the probabilities do not foresee.
_UNFORESEEN = 0.05
# The share of such gold that is mistakes, and the power of its doubt by which a mistake is picked.
_WAYS_OF_PICKING_MISTAKES = (0.99, 0.0), (0.99, 1.0), (0.5, 1.0)
# Fewer gold items of a class than this can be most of it by chance.
_LEAST_PLANTED = 30


def weigh_origins(regression: Regression, origin: np.ndarray) -> tuple[int, np.ndarray]:
    """The likeliest origin of the undeclared gold, and the weights averaged over the origins by their evidence.

    The origins start equally likely. Training gold has the likelihood of gold picked by class.
    """
    undeclared = origin == UNDECLARED
    unaimed, as_random = regression.solve(np.where(undeclared, RANDOM, origin))
    aimed, by_class = regression.solve(np.where(undeclared, BY_CLASS, origin))
    sizes = np.bincount(regression.truth[undeclared], minlength=regression.n_classes)
    by_class += _log_chance_of_quotas(sizes, regression.rest.proba.sum(axis=0))
    # Items that were checked later, as by an audit, were passed over when this gold was picked.
    later, rest = regression.gold.proba[~undeclared & (origin != TRAINING)], regression.rest.proba
    passed_over = np.concatenate([rest, later[:: max(round(regression.n_rest / len(rest)), 1)]])
    by_looks = _log_odds_of_picking(
        regression.gold.proba[undeclared], passed_over, regression.n_rest + len(later)
    )
    unmoved, as_mistakes = regression.solve(np.where(undeclared, MISTAKES, origin))
    as_mistakes += _log_chance_of_mistakes(regression, undeclared, by_looks)
    chances = softmax(np.array([[as_random, as_random + by_looks, by_class, as_mistakes, by_class]]))[0]
    likeliest = (RANDOM, BY_VOTES, BY_CLASS, MISTAKES)[chances[:4].argmax()]
    anchored = regression.solve(np.where(undeclared, BY_VOTES, origin))[0] if chances[1] > 1e-3 else unaimed
    return likeliest, chances @ np.array([unaimed, anchored, aimed, unmoved, aimed])


def _log_chance_of_mistakes(regression: Regression, picked: np.ndarray, by_looks: float) -> float:
    """Of these gold items and their classes, if they were picked for being wrongly labelled.

    They may have been found among items that were picked by their votes, with the log-odds `by_looks`.
    """
    from scipy.special import logsumexp

    proba, truth = regression.gold.proba[picked], regression.truth[picked]
    own, rest = (
        (1 - _UNFORESEEN) * each + _UNFORESEEN / each.shape[1] for each in (proba, regression.rest.proba)
    )
    is_wrong, doubt, usual = proba.argmax(axis=1) != truth, 1 - own.max(axis=1), 1 - rest.max(axis=1)
    wrong, right = np.log(doubt[is_wrong]), np.count_nonzero(~is_wrong)
    ways = [
        len(wrong) * np.log(share / np.mean(usual**power))
        + (power - 1) * wrong.sum()
        + right * np.log((1 - share) / (1 - usual.mean()))
        for share, power in _WAYS_OF_PICKING_MISTAKES
    ]
    ways.append(ways[0] + by_looks)
    # No one can have found many more mistakes than there are.
    excess = (len(wrong) / (regression.n_rest * usual.mean() + doubt.sum())) ** 4
    return float(
        np.log(own[np.arange(len(truth)), truth]).sum() + logsumexp(ways) - np.log(len(ways)) - excess
    )


def looks_planted(regression: Regression, undeclared: np.ndarray) -> bool:
    """Whether this gold, while a small part of the items, would be most of some class, as a sample seldom is."""
    sizes = np.bincount(regression.truth[undeclared], minlength=regression.n_classes)
    elsewhere = regression.n_rest * regression.rest.proba.mean(axis=0)
    return bool((sizes > elsewhere.clip(_LEAST_PLANTED)).any()) and 3 * sizes.sum() < regression.n_rest


def _log_chance_of_quotas(sizes: np.ndarray, usual: np.ndarray) -> float:
    """Of a sequence with these numbers of each class, if someone chose the numbers.

    They are equal for the classes that occur, or else Dirichlet-multinomial. Whoever chooses seldom stints a
    class whose `usual` size is small, or takes only one that is most of the items.
    """
    from scipy.special import gammaln

    wish = 1 + 2 * (1 - usual / usual.mean()).clip(0)
    free = (gammaln(sizes + wish) - gammaln(wish)).sum() + gammaln(wish.sum()) - gammaln((sizes + wish).sum())
    used = sizes > 0
    equal = gammaln(sizes + 1).sum() - gammaln(sizes.sum() + 1) if np.ptp(sizes[used]) == 0 else -np.inf
    if used.sum() == 1:
        equal += 4 * np.log1p(-usual[used].sum() / (usual.sum() + 1))
    return float(np.logaddexp(free, equal) - np.log(2))


def _log_odds_of_picking(picked: np.ndarray, rest: np.ndarray, n_rest: float) -> float:
    """The log-odds that items of these probabilities were picked by looking at them, against at random.

    That means so many of each likeliest class, or from the head of a list: of one class, or of the doubtful.
    """
    from scipy.special import betaln, logsumexp

    def log_ways(taken: Any, left: Any) -> Any:
        """The log of the binomial coefficient."""
        return -betaln(taken + 1, left + 1) - np.log1p(taken + left)

    n, scale = len(picked), n_rest / len(rest)
    taken, left = (np.bincount(each.argmax(axis=1), minlength=each.shape[1]) for each in (picked, rest))
    orders = log_ways(taken, n - taken.cumsum()).sum()
    by_quota = _log_chance_of_quotas(taken, taken + left) + orders - log_ways(taken, scale * left).sum()
    ours, theirs = (np.sort(np.column_stack([-each, each.max(axis=1)]), axis=0) for each in (picked, rest))
    by_list = []
    for own, others in zip(ours.T, theirs.T, strict=True):
        # The head ends at the last pick, or at one that leaves some strays.
        ends = own[[n - 1, 9 * n // 10, n // 2]]
        inside, passed = np.searchsorted(own, ends, "right"), scale * np.searchsorted(others, ends, "right")
        by_list.append(-log_ways(inside, passed) - log_ways(n - inside, n_rest - passed) - np.log(n + 1))
    by_head = logsumexp(by_list) - np.log(np.size(by_list))
    return float(np.logaddexp(by_quota, by_head) - np.log(2) + log_ways(n, n_rest))
