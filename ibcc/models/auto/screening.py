"""What the labels can teach, settled before any model is fitted.

Labels teach only by being compared. So a worker whose answers have nothing to do with other people's counts
for nothing, an item teaches only if two workers who count have seen it, and an answer is taken for a class
only if workers agree on it. None of this depends on items with one label.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ibcc.errors import listing, notify
from ibcc.kernels.blocks import UNWEIGHTED, Block
from ibcc.kernels.checks import against_others, item_votes
from ibcc.models.engine import Design

# A worker who looks is taken to lie at least this part of the way from one who does not to a usual or perfect one.
_FAIR_PART = 0.5
# The evidence that a worker does not look, as odds, past which their labels lose weight.
_BENEFIT_OF_DOUBT = 10.0
# In averages over the crowd, no worker counts for more than this many labels.
MOST_SAY = 20.0
# A stray answer is given less than this part as often as the usual one.
_SELDOM = 0.1
# Keeps a power above 0, so that an item's votes can always be shared out.
_LEAST_ATTENTION = 1e-9


class Standing(NamedTuple):
    """How each worker's labels are taken. The arrays are (workers,)."""

    attention: np.ndarray
    """1, falling to 0 for a worker whose answers are unrelated to other people's."""
    one_sided: np.ndarray
    """bool: those who seem to report one answer, when they see it. They show no matrix of their own."""
    power: np.ndarray
    """On each label's likelihood during the fit: the attention, times the worth.

    It is 0 for those who pick the items that they answer. The fit would inflate their class to explain that.
    """
    voice: np.ndarray
    """How far a label is an opinion on its item. See `checked`."""
    worth: np.ndarray
    """The weight that the design gave the worker."""


@dataclass(frozen=True, eq=False)
class Screening:
    design: Design
    """The labels, with each item weighted by what it can teach and each worker by their power."""
    workers: Standing
    n_items: float
    """The items that teach."""
    company: float
    """How many labels the item of a typical label has, among those."""
    given: np.ndarray
    """(answers,): how often each was given on them."""
    stray: np.ndarray
    """bool (classes,): those that are seldom named and never agreed on, as a typo is."""

    @cached_property
    def in_use(self) -> np.ndarray:
        """bool (answers,)"""
        return (self.given >= 0.5) & (self.design.right @ self.stray == 0)

    @cached_property
    def heeded(self) -> np.ndarray:
        """bool (pairs,): those on whose labels a fit is judged."""
        pairs, workers = self.design.blocks.pairs, self.workers
        return (workers.power > workers.worth / 2)[pairs.worker] & self.in_use[pairs.answer]


def screen(design: Design) -> Screening:
    """Weigh the workers and the items. A confusion prior is itself a check on every label, so all then count."""
    pairs = design.blocks.pairs
    everyone = np.ones(pairs.n_workers)
    worth = everyone if design.worker_weight is None else design.worker_weight
    if design.confusion_prior_given:
        workers = Standing(everyone, everyone == 0, power=worth, voice=2 * everyone, worth=worth)
        named = np.zeros(design.n_classes)
    else:
        first = _Comparison(design, worth)
        workers, named = _weigh_workers(design, worth, first), first.given @ design.right
    blocks = design.blocks.changed(checked, workers.voice[pairs.worker])
    design, heed = replace(design, blocks=blocks, worker_weight=workers.power), worth * workers.attention
    n_items, n_labels, squares, wins, given = design.blocks.total(
        _tally, design.pair_class, heed[pairs.worker], design.n_classes
    )
    given = np.bincount(pairs.answer, given * heed[pairs.worker], pairs.n_answers)
    seldom = np.maximum(named, 1) * named.sum() < _SELDOM * named @ named
    stray = seldom & (wins < 0.5) & design.right.any(axis=0)
    _announce_typos(design, design.right @ (stray & (named > 0)) > 0)
    return Screening(design, workers, n_items, squares / max(n_labels, 1e-9), given, stray)


def _announce_typos(design: Design, is_typo: np.ndarray) -> None:
    """`is_typo` is (answers,). The only rival of one common answer is more likely a rare "yes"."""
    if is_typo.any() and len(is_typo) > 2 and design.answers is not None:
        notify(
            "Some answers were seldom given, and never won an item that others saw: "
            f"{listing(design.answers[is_typo])}. Merge any typo with --map TYPO=ANSWER (map= in Python)."
        )


class _Comparison:
    """Each worker's answers beside the vote shares of the others, who have this `weight`, on the same items."""

    def __init__(self, design: Design, weight: np.ndarray) -> None:
        self._pairs = pairs = design.blocks.pairs
        pair_class, names_class = design.pair_class, design.pair_class >= 0
        shares, sums = design.blocks.total(against_others, pair_class, weight[pairs.worker], design.n_classes)
        self.usual_backing = shares[-1, pair_class] / max(sums[-1, 0], 1e-9) * names_class
        """(pairs,): the vote share for the pair's answer, over all items."""
        shares, sums = shares[:-1], sums[:-1]
        self._n_given, (self.n_labels, squares) = sums[:, 0], pairs.sum_by_worker(sums).T
        self.given = np.bincount(pairs.answer, self._n_given, pairs.n_answers)
        """(answers,): how often each was given on an item that others saw."""
        self.one_answer = self._by_worker(self._n_given > 0) == 1
        """bool (workers,): those who gave the same answer to all such items."""

        size, all_shares = np.maximum(self.n_labels, 1e-9), pairs.sum_by_worker(shares)
        self.backing = all_shares[pairs.worker, pair_class] / size[pairs.worker] * names_class
        """(pairs,): the others' share for the pair's answer, over all of the worker's items."""
        agreed = shares[np.arange(len(pairs)), pair_class] * names_class
        self._covariance = self._by_worker(agreed - self._n_given * self.backing)
        self._their_variance = squares - np.einsum("ij,ij->i", all_shares, all_shares) / size
        self._own_variance = self.contradictions(self._n_given / size[pairs.worker])

    def popularity(self, trust: np.ndarray) -> np.ndarray:
        """(pairs,): how often a trusted worker gives each one's answer."""
        given = np.bincount(self._pairs.answer, self._n_given * self._say(trust)[self._pairs.worker])
        return given[self._pairs.answer] / max(given.sum(), 1e-9)

    def contradictions(self, backing: np.ndarray) -> np.ndarray:
        """(workers,): how many of their labels another would contradict, who gives each answer at this rate."""
        return self._by_worker(self._n_given * (1 - backing))

    def follows(self, trust: np.ndarray) -> np.ndarray:
        """(workers,): the log-odds that the slope of answers on shares is a fair part of the usual one, not 0.

        The slope may have either sign: a worker who swaps two classes does look.
        """
        say = self._say(trust)
        slope = _FAIR_PART * max(_dot(say, self._covariance), 0) / (_dot(say, self._their_variance) + 1e-9)
        usual_noise = _dot(say, self._own_variance) / (_dot(say, self.n_labels) + 1e-9)
        noise = np.maximum(self._own_variance / (self.n_labels + 1e-9), usual_noise) + 1e-9
        return (slope * np.abs(self._covariance) - slope**2 * self._their_variance / 2) / noise

    def _say(self, trust: np.ndarray) -> np.ndarray:
        return trust / (self.n_labels + MOST_SAY)

    def _by_worker(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._pairs.worker, values, self._pairs.n_workers)


def _weigh_workers(design: Design, worth: np.ndarray, first: _Comparison) -> Standing:
    # Those who do not look blur the votes that would expose them, so a second comparison leaves out the suspects.
    doubt = first.follows(~first.one_answer)
    trust = _weight(doubt, 1.0) * ~first.one_answer
    second = _Comparison(design, worth * trust)
    apart = 1 - second.n_labels / np.maximum(first.n_labels, 1e-9)
    follows = second.follows(trust) + apart * np.minimum(doubt, 0)

    # A worker with one answer has no slope. If they look, it shows in the items that they choose to label.
    chooses = _fewer_than_usual(*map(second.contradictions, (second.backing, second.usual_backing)))
    attention = _weight(np.where(first.one_answer, chooses, follows), _BENEFIT_OF_DOUBT)
    selective = first.one_answer & (chooses > np.log(_BENEFIT_OF_DOUBT))
    untested = first.one_answer & (apart > 0.5)
    # Where other workers vary, a long untested run of one answer may be a stuck key, and must not set the shares.
    usual = first.contradictions(first.popularity(attention)) * untested * (_dot(first.n_labels, trust) > 0)
    power = worth * attention * ~selective
    voice = power * _weight(_fewer_than_usual(usual, usual), _BENEFIT_OF_DOUBT)
    return Standing(attention, selective | untested, power, voice, worth)


def _fewer_than_usual(count: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The log-odds that a Poisson count has a fair part less than the usual mean."""
    return _FAIR_PART * usual + np.log(1 - _FAIR_PART) * count


def _weight(evidence: np.ndarray, prior_odds: float) -> np.ndarray:
    """The odds after this evidence, up to 1."""
    return np.exp((np.log(prior_odds) + evidence).clip(np.log(_LEAST_ATTENTION), 0))


def checked(block: Block, voice: np.ndarray) -> Block:
    """Weigh each item by its labels' `voice` (pairs,) beyond the first one, up to 1. Gold is a check too."""
    voices = item_votes(block, np.full(len(voice), -1, np.int32), voice, 0)[0]
    weight = np.where(block.gold >= 0, 1.0, (voices - 1).clip(0, 1)) * block.weights
    return block._replace(weight=weight if (weight < 1).any() else UNWEIGHTED)


def _tally(
    block: Block, pair_class: np.ndarray, power: np.ndarray, n_classes: int
) -> tuple[float, float, float, np.ndarray, np.ndarray]:
    """Weighted sums over items: of 1, of their labels, of the square of that, of wins, and of each pair's labels.

    A class wins an item, whatever its weight, if it comes first with two labels or more, or is the gold.
    """
    n_labels, squares, wins = 0.0, 0.0, np.zeros(n_classes)
    for _, part in block.parts(n_classes):
        votes, weight = item_votes(part, pair_class, power, n_classes), part.weights
        sizes, most = votes.sum(axis=0), votes[:-1].max(axis=0)
        n_labels, squares = n_labels + _dot(weight, sizes), squares + _dot(weight, sizes**2)
        wins += _dot(votes[:-1] >= most - 1e-9, (most - 1).clip(0, 1))
    wins += np.bincount(block.gold[block.gold >= 0], minlength=n_classes)
    by_label = np.repeat(block.weight, block.sizes) if len(block.weight) else None
    given = np.bincount(block.trimmed().pair.view(np.int32), by_label, len(power))
    return block.weights.sum(), n_labels, squares, wins, given.astype(np.float64)


def _dot(rows: np.ndarray, vector: np.ndarray) -> Any:
    """`rows @ vector` without BLAS, whose threads would go on spinning beside ours."""
    return np.einsum("...i,i", rows, vector)
