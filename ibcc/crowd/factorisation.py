"""Bayesian non-negative matrix factorisation (Psorakis, Roberts, Ebden and Sheldon 2011), and choosing among fits."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, softmax, xlogy

# The gamma prior on each component's precision.
SHAPE, RATE = 5.0, 2.0
# A factorisation starts with this many components, and those that are not needed die.
_COMPONENTS = 15
_ROUNDS, _ROUNDS_OF_LOADINGS = 300, 15
_FLOOR = 1e-12
# A component with less than this share of the reconstruction has died.
_DEAD = 1e-4
# The similarity is exp(-sharpness * distance / median distance); one start is made for each value.
SHARPNESS = (8.0, 4.0, 16.0, 8.0, 4.0, 16.0)
# Members of one community may scatter as a Dirichlet of this concentration does: about 0.08 at one half.
CONCENTRATION = 40.0
# Communities by shared items must reach this modularity on items that did not help to find them.
LEAST_MODULARITY = 0.05
# A kind of mistake that the panel makes fewer times than this is taken to be about as likely as the others.
_RARE = 20.0


@dataclass(frozen=True)
class Factors:
    """The components that survived: `w` is (nodes, C), `h` is (C, nodes) and `precision` is (C,)."""

    w: np.ndarray
    h: np.ndarray
    precision: np.ndarray

    def loadings(self, similarity: np.ndarray) -> np.ndarray:
        """Rows of W, (n, C), for further nodes, from their (n, nodes) similarity to the factorised ones.

        H is held, so that the cost is linear in n and no n x n matrix is needed.
        """
        similarity, h = similarity.astype(np.float32), self.h.astype(np.float32)
        w, precision = np.ones((len(similarity), len(h)), np.float32), self.precision.astype(np.float32)
        for _ in range(_ROUNDS_OF_LOADINGS):
            w = _updated(similarity, w, h, precision)
        return np.where(similarity.any(axis=1, keepdims=True), w, 0.0).astype(np.float64)


def factorise(similarity: np.ndarray, rng: np.random.Generator) -> Factors:
    """Factorise a symmetric (n, n) similarity in [0, 1], from one random start."""
    similarity, n = np.maximum(similarity, _FLOOR).astype(np.float32), len(similarity)
    w, h = rng.random((n, _COMPONENTS), np.float32), rng.random((_COMPONENTS, n), np.float32)
    precision = np.ones(_COMPONENTS, np.float32)
    for _ in range(_ROUNDS):
        h = _updated(similarity, h.T, w.T, precision).T
        w = _updated(similarity, w, h, precision)
        precision = (n + SHAPE - 1) / _spread(w, h)
        mass = w.sum(axis=0) * h.sum(axis=1)
        alive = mass >= _DEAD * mass.sum()
        w, h, precision = w[:, alive], h[alive], precision[alive]
    return Factors(w.astype(np.float64), h.astype(np.float64), precision.astype(np.float64))


def _updated(similarity: np.ndarray, w: np.ndarray, h: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """W after one multiplicative step. By symmetry the same step serves H."""
    ratio = w @ h
    np.divide(similarity, ratio, out=ratio)
    # The floor keeps WH positive, and the products clear of slow subnormal numbers.
    return np.maximum(w * (ratio @ h.T) / (h.sum(axis=1) + precision * w), _FLOOR)


def _spread(w: np.ndarray, h: np.ndarray) -> np.ndarray:
    return RATE + ((w * w).sum(axis=0) + (h * h).sum(axis=1)) / 2


@dataclass(frozen=True)
class Grouping:
    """A factorisation and `merged`, a (components, communities) table of which components belong together."""

    factors: Factors
    merged: np.ndarray
    support: float
    gamma: float = 0.0
    """By skill, the rate at which similarity falls with distance."""

    def memberships(self, similarity: np.ndarray) -> np.ndarray:
        """(n, communities), from an (n, panel) similarity. NaN for a worker who resembles nobody."""
        weights = self.factors.loadings(similarity) @ self.merged
        with np.errstate(invalid="ignore"):
            return weights / weights.sum(axis=1, keepdims=True)


def hellinger(roots: np.ndarray, other_roots: np.ndarray) -> np.ndarray:
    """The mean over classes of the squared Hellinger distance, (n, m), from square roots of matrices."""
    overlap = roots.reshape(len(roots), -1) @ other_roots.reshape(len(other_roots), -1).T
    return np.maximum(1 - overlap / roots.shape[1], 0)


def skill_similarity(distance: np.ndarray, gamma: float) -> np.ndarray:
    """exp(-γ distance), kept above zero so that an outlier still joins the nearest community."""
    return np.exp(-np.minimum(gamma * distance, 25).astype(np.float32))


def typical_distance(distance: np.ndarray) -> float:
    """The median distance between two different workers, guarded against zero."""
    apart = distance[distance > 1e-9]
    return float(np.median(apart)) if len(apart) else 1.0


def group_by_skill(
    matrices: np.ndarray, counts: np.ndarray, rng: np.random.Generator, scale: float | None = None
) -> Grouping:
    """Group a panel by its mean `matrices`, judged by its `counts`; both are (n, classes, answers)."""
    distance = hellinger(np.sqrt(matrices), np.sqrt(matrices))
    scale = scale or typical_distance(distance)
    evidence = _MixtureEvidence(counts)
    proposals = []
    for sharpness in SHARPNESS:
        factors = factorise(skill_similarity(distance, sharpness / scale), rng)
        for merged, members in _merges(factors, evidence.of_pooling):
            proposals.append(Grouping(factors, merged, evidence(members), sharpness / scale))
    return _best(proposals)


def group_by_items(similarity: np.ndarray, held_out: np.ndarray, rng: np.random.Generator) -> Grouping:
    """Group a panel by the (n, n) `similarity` from half of the items, judged by that from the others."""
    proposals = []
    for _ in SHARPNESS:
        factors = factorise(similarity / max(similarity.max(), 1e-12), rng)
        for merged, members in _merges(factors, lambda group: modularity(held_out, group[:, None])):
            support = modularity(held_out, members) if members.shape[1] > 1 else LEAST_MODULARITY
            proposals.append(Grouping(factors, merged, support))
    return _best(proposals)


def modularity(similarity: np.ndarray, members: np.ndarray) -> float:
    """Newman's modularity of groups given as (n, groups) indicators."""
    total = max(similarity.sum(), 1e-12)
    inside = (members * (similarity @ members)).sum() / total
    return float(inside - np.square(similarity.sum(axis=1) @ members / total).sum())


def _best(proposals: list[Grouping]) -> Grouping:
    """The best supported; within 1e-6 of it, the one with the fewest communities, then the first."""
    most = max(proposal.support for proposal in proposals)
    tied = [proposal for proposal in proposals if proposal.support >= most - 1e-6]
    return min(tied, key=lambda proposal: proposal.merged.shape[1])


def _merges(
    factors: Factors, worth: Callable[[np.ndarray], float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each step of a greedy merge down to one group: the merge table and the (n, groups) indicators."""
    merged = np.eye(factors.w.shape[1])
    known: dict[bytes, float] = {}

    def value(group: np.ndarray) -> float:
        if (key := group.tobytes()) not in known:
            known[key] = worth(group)
        return known[key]

    members = merged[factors.w.argmax(axis=1)]
    occupied = members.any(axis=0)
    merged, members = merged[:, occupied], members[:, occupied]
    yield merged, members
    while (n_groups := merged.shape[1]) > 1:
        gains = {
            (a, b): value(members[:, a] + members[:, b]) - value(members[:, a]) - value(members[:, b])
            for a, b in itertools.combinations(range(n_groups), 2)
        }
        kept, absorbed = max(gains, key=gains.__getitem__)
        join = np.eye(n_groups)
        join[absorbed, kept] = 1
        join = np.delete(join, absorbed, axis=1)
        merged, members = merged @ join, members @ join
        yield merged, members


class _MixtureEvidence:
    """A lower bound on the evidence that the counts come from one confusion matrix for each group."""

    def __init__(self, counts: np.ndarray) -> None:
        # However many labels a worker gave, a row says no more about its community than the scatter allows.
        self.counts = counts * (1 + CONCENTRATION) / (counts.sum(axis=2, keepdims=True) + CONCENTRATION)
        # A prior at the panel's own rare mistakes would reward giving each of their makers a community.
        totals = self.counts.sum(axis=0) + 1e-3
        usual = totals == totals.max(axis=1, keepdims=True)
        rest = (totals * ~usual).sum(axis=1, keepdims=True) / np.maximum(
            (~usual).sum(axis=1, keepdims=True), 1
        )
        smoothed = np.where(usual, totals, (totals * rest + _RARE * rest) / (rest + _RARE) + 1e-3)
        self.prior = counts.shape[2] * smoothed / smoothed.sum(axis=1, keepdims=True) + 0.05
        self.of_one = float((totals * np.log(smoothed / smoothed.sum(axis=1, keepdims=True))).sum())

    def of_pooling(self, group: np.ndarray) -> float:
        """The log evidence of one group's counts, given as (n,) weights."""
        return _log_beta(self.prior + np.tensordot(group, self.counts, 1)) - _log_beta(self.prior)

    def __call__(self, members: np.ndarray) -> float:
        if members.shape[1] == 1:
            # The prior is centred on the panel, which makes sparse counts cheaper in pieces than whole.
            return max(self.of_pooling(members[:, 0]), self.of_one)
        # Groups cut out of noise fit it well, until their members are free to move.
        given, flat = members, self.counts.reshape(len(members), -1)
        for _ in range(3):
            alpha = self.prior + np.tensordot(members.T, self.counts, 1)
            log_matrices = np.log(alpha / alpha.sum(axis=2, keepdims=True)).reshape(len(alpha), -1)
            members = softmax(flat @ log_matrices.T + np.log(members.sum(axis=0) + 1), axis=1)
        # The memberships that are reported are the factorisation's, so it pays for each one that moved.
        moved = np.count_nonzero(members.argmax(axis=1) != given.argmax(axis=1))
        sizes = _log_beta(members.sum(axis=0) + 1) - _log_beta(np.ones(members.shape[1]))
        return sum(map(self.of_pooling, members.T)) + sizes - float(xlogy(members, members).sum()) - moved


def _log_beta(alpha: np.ndarray) -> float:
    return float(gammaln(alpha).sum() - gammaln(alpha.sum(axis=-1)).sum())
