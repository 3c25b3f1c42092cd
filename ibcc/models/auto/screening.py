"""What the labels can teach, settled before any model is fitted.

Labels teach only by being compared. So a worker whose answers have nothing to do with other people's counts
for nothing, an item teaches only if two workers who count have seen it, and an answer is taken for a class
only if workers agree on it. None of this depends on items with one label.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ibcc.errors import listing, notify
from ibcc.kernels.blocks import UNWEIGHTED, Block
from ibcc.kernels.checks import against_others, item_votes
from ibcc.models.engine import Design

# A worker who looks follows the others' votes at least this closely, as a part of the crowd's usual slope.
_LEAST_SLOPE = 0.5
# Such a worker also leaves their commonest answer at least this part as often as others do.
_LEAST_VARIETY = 0.15
# The evidence that a worker does not look, as odds, past which their labels lose weight.
_BENEFIT_OF_DOUBT = 10.0
# In averages over the crowd, no worker counts for more than this many labels.
_MOST_SAY = 20.0
# A stray answer is given less than this part as often as the usual one.
_SELDOM = 0.1
# Keeps a power above 0, so that an item's votes can always be shared out.
_LEAST_ATTENTION = 1e-9


@dataclass(frozen=True, eq=False)
class Screening:
    design: Design
    """The labels, with each item weighted by what it can teach and each worker by their attention too."""
    attention: np.ndarray
    """(workers,): 1, falling to 0 for a worker whose answers are unrelated to other people's."""
    power: np.ndarray
    """(workers,): the attention, times any weight that the design gave the worker."""
    voice: np.ndarray
    """(pairs,): how far a label of each counts as an opinion. See `checked`."""
    n_items: float
    """The items that teach."""
    company: float
    """How many labels the item of a typical label has, among those."""
    given: np.ndarray
    """(answers,): how often each was given on them."""
    stray: np.ndarray
    """bool (classes,): those that are seldom named and always outvoted, as a typo is."""

    @cached_property
    def in_use(self) -> np.ndarray:
        """bool (answers,)"""
        return (self.given >= 0.5) & (self.design.right @ self.stray == 0)

    def announce_strays(self) -> None:
        """A lone rival of one common answer is a rare "yes", and no typo."""
        strays, answers = self.design.right @ self.stray > 0, self.design.answers
        if strays.any() and len(strays) > 2 and answers is not None:
            notify(
                f"The answer {listing(answers[strays])} was seldom given, and outvoted wherever others saw the "
                "item. If it is a typo, merge it with --map TYPO=ANSWER (map= in Python)."
            )


def screen(design: Design) -> Screening:
    """Weigh the workers and the items. A confusion prior is itself a check on every label, so all then count."""
    pairs = design.blocks.pairs
    attention = np.ones(pairs.n_workers)
    worth = attention if design.worker_weight is None else design.worker_weight
    voice, named = np.full(len(pairs), 2.0), np.zeros(design.n_classes)
    if not design.confusion_prior_given:
        first = _Comparison.of(design, worth)
        attention, named = _attention(design, worth, first), first.given @ design.right
        # One answer to a long run of items may be right, but cannot be told from a stuck key.
        variety = _weight(first.rut_in_crowd, _BENEFIT_OF_DOUBT)
        voice = (worth * attention * variety)[pairs.worker]
    power = worth * attention
    design = replace(design, blocks=design.blocks.changed(checked, voice), worker_weight=power)
    n_items, n_labels, squares, wins, given = design.blocks.total(
        _tally, design.pair_class, power[pairs.worker], design.n_classes
    )
    given = np.bincount(pairs.answer, given * power[pairs.worker], pairs.n_answers)
    stray = (wins < 0.5) & (named > 0) & (named * named.sum() < _SELDOM * named @ named)
    return Screening(design, attention, power, voice, n_items, squares / max(n_labels, 1e-9), given, stray)


def _attention(design: Design, worth: np.ndarray, first: "_Comparison") -> np.ndarray:
    doubt = first.evidence(np.ones(len(worth)))
    # Those who do not look blur the votes that expose them, so a second pass sets the suspects aside.
    trust = _weight(doubt, 1.0)
    second = _Comparison.of(design, worth * trust)
    only_suspects = 1 - second.n_labels / np.maximum(first.n_labels, 1e-9)
    return _weight(second.evidence(trust) + only_suspects * np.minimum(doubt, 0), _BENEFIT_OF_DOUBT)


def _weight(evidence: np.ndarray, prior_odds: float) -> np.ndarray:
    """The odds after this evidence, up to 1."""
    return np.exp((np.log(prior_odds) + evidence).clip(np.log(_LEAST_ATTENTION), 0))


class _Comparison(NamedTuple):
    """Each worker's answers beside the vote shares of the other workers on the same items. Arrays are (workers,)."""

    n_labels: np.ndarray
    covariance: np.ndarray
    """Of the answers with those shares. This and the next two are sums over labels and classes."""
    their_variance: np.ndarray
    own_variance: np.ndarray
    rut: np.ndarray
    """About the log-chance that a worker who looks would keep to one answer so, where the others did not."""
    rut_in_crowd: np.ndarray
    """The same, beside the whole crowd's answers to all items."""
    given: np.ndarray
    """(answers,): how often each was given on an item that others saw."""

    @classmethod
    def of(cls, design: Design, weight: np.ndarray) -> "_Comparison":
        pairs, pair_class = design.blocks.pairs, design.pair_class
        shares, sums = design.blocks.total(against_others, pair_class, weight[pairs.worker], design.n_classes)
        n_given, (n_labels, squares) = sums[:, 0], pairs.sum_by_worker(sums).T
        size, all_shares = np.maximum(n_labels, 1e-9), pairs.sum_by_worker(shares)
        own_size, names_class = size[pairs.worker], pair_class >= 0
        others_share = all_shares[pairs.worker, pair_class] / own_size * names_class
        agreed = shares[np.arange(len(pairs)), pair_class] * names_class
        popularity = np.bincount(pairs.answer, n_given / (own_size + _MOST_SAY))

        def by_worker(values: np.ndarray) -> np.ndarray:
            return np.bincount(pairs.worker, values, pairs.n_workers)

        def rut(usual_share: np.ndarray) -> np.ndarray:
            return -_LEAST_VARIETY * by_worker(n_given * (1 - usual_share) / (1 + own_size - n_given) ** 2)

        return cls(
            n_labels,
            by_worker(agreed - n_given * others_share),
            squares - np.einsum("ij,ij->i", all_shares, all_shares) / size,
            by_worker(n_given * (1 - n_given / own_size)),
            rut(others_share),
            rut(popularity[pairs.answer] / max(popularity.sum(), 1e-9)),
            np.bincount(pairs.answer, n_given, pairs.n_answers),
        )

    def evidence(self, trust: np.ndarray) -> np.ndarray:
        """The log-odds that each worker's regression slope is a fair part of the trusted workers', and not 0.

        The slope may have either sign: a worker who swaps two classes does look.
        """
        say = trust / (self.n_labels + _MOST_SAY)
        slope = _LEAST_SLOPE * max(say @ self.covariance, 0) / (say @ self.their_variance + 1e-9)
        usual_noise = say @ self.own_variance / (say @ self.n_labels + 1e-9)
        noise = np.maximum(self.own_variance / (self.n_labels + 1e-9), usual_noise) + 1e-9
        return (slope * np.abs(self.covariance) - slope**2 * self.their_variance / 2) / noise + self.rut


def checked(block: Block, voice: np.ndarray) -> Block:
    """Weigh each item by the voices that it has beyond the first, up to one. Gold is a check too."""
    voices = item_votes(block, np.full(len(voice), -1, np.int32), voice, 0)[0]
    weight = np.where(block.gold >= 0, 1.0, (voices - 1).clip(0, 1)) * block.weights
    return block._replace(weight=weight if (weight < 1).any() else UNWEIGHTED)


def _tally(
    block: Block, pair_class: np.ndarray, power: np.ndarray, n_classes: int
) -> tuple[float, float, float, np.ndarray, np.ndarray]:
    """Weighted sums over items: of 1, of their labels, of the square of that, of wins, and of each pair's labels."""
    n_labels, squares, wins = 0.0, 0.0, np.zeros(n_classes)
    for _, part in block.parts(n_classes):
        votes, weight = item_votes(part, pair_class, power, n_classes), part.weights
        sizes, most = votes.sum(axis=0), votes[:-1].max(axis=0)
        n_labels, squares = n_labels + weight @ sizes, squares + weight @ sizes**2
        wins += (votes[:-1] >= most - 1e-9) @ (weight * (most - 1).clip(0, 1))
    wins += np.bincount(block.gold[block.gold >= 0], minlength=n_classes)
    weight = np.repeat(block.weight, block.sizes) if len(block.weight) else None
    given = np.bincount(block.pair[block.start[0] : block.start[-1]].view(np.int32), weight, len(power))
    return block.weights.sum(), n_labels, squares, wins, given.astype(np.float64)
