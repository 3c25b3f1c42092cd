"""Whether gold is a fair sample of the items, and how it adjusts the calibration."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ibcc.kernels.blocks import Block
from ibcc.kernels.checks import held_out_beliefs, item_sums
from ibcc.kernels.rows import as_table
from ibcc.kernels.sweep import vote_counts
from ibcc.models.auto.calibration import Blend
from ibcc.models.auto.members import Member
from ibcc.models.engine import Design

# The most vote shares of gold items that are compared or scored.
_MOST_CELLS = 50_000
LEAST_GOLD = 30
# The gain in log-likelihood on the gold that justifies a change: odds of 20 to 1.
CLEAR_GAIN = 3.0
_SHARPNESSES = 2.0 ** np.linspace(-2, 2, 17)
_WEIGHT_STEPS = np.linspace(-0.7, 0.7, 15)
# Prior standard deviations: of ln(sharpness), of the change in weight, of an offset, and of a free offset.
_SHARPNESS_SPREAD, _WEIGHT_SPREAD, _OFFSET_SPREAD, _FREE = 0.4, 0.15, 0.5, 100.0


def unknown(block: Block) -> Block:
    """The same items, with their gold hidden."""
    return block._replace(gold=np.full_like(block.gold, -1))


def gold_sample(design: Design) -> Block:
    """The gold items, evenly thinned if there are more than a few numbers need."""
    gold = design.blocks.gold_items()
    n_gold = len(gold.gold)
    return gold.select(np.arange(0, n_gold, 1 + n_gold * design.n_classes // _MOST_CELLS))


class GoldVotes(NamedTuple):
    """The votes on gold items beside those on all items. A biased crowd does not make them differ."""

    shares: np.ndarray
    """(classes, gold items): vote shares."""
    overall: np.ndarray
    """(classes,): the mean vote shares of all items."""
    truth: np.ndarray

    @classmethod
    def of(cls, design: Design, gold: Block) -> "GoldVotes":
        n_classes, pair_class = design.n_classes, design.answer_class[design.blocks.pairs.answer]
        overall = design.without_gold().blocks.total(vote_counts, pair_class, n_classes)[1][:n_classes]
        votes = item_sums(gold, as_table(pair_class[:, None] == np.arange(n_classes)), n_classes)
        return cls(votes / np.maximum(votes.sum(axis=0), 1), overall / design.blocks.n_items, gold.gold)

    def look_random(self) -> bool:
        """Whether the gold has every common class and drew the usual votes. Random gold passes 19 times in 20."""
        n_gold, missing = len(self.truth), self.overall[self._class_sizes() == 0]
        if np.ptp(self.truth) == 0:
            by_chance = (1 - missing.sum()) ** n_gold
        else:
            by_chance = (1 - missing.max(initial=0)) ** n_gold * len(self.overall)
        if n_gold > 1 and by_chance < 0.05:
            return False
        return bool(self._squared_z(self.shares.mean(axis=1)).max() < 2 * np.log(len(self.overall)) + 3)

    def evidence_against(self, class_shares: np.ndarray) -> float:
        """The log-odds that all items have the gold's class shares, and not these.

        It is near 0 where the votes hardly depend on the class, and so could not reveal uneven gold.
        """
        weights = (class_shares / np.maximum(self._class_sizes(), 1))[self.truth]
        theirs = self._squared_z(np.average(self.shares, axis=1, weights=weights)).sum()
        ours = self._squared_z(self.shares.mean(axis=1)).sum()
        # Shares sum to 1, which takes away one degree of freedom.
        return float((theirs - ours) / 2 * (1 - 1 / len(class_shares)))

    def _class_sizes(self) -> np.ndarray:
        return np.bincount(self.truth, minlength=len(self.overall))

    def _squared_z(self, expected: np.ndarray) -> np.ndarray:
        n_gold = len(self.truth)
        return (expected - self.overall) ** 2 * n_gold / (self.shares.var(axis=1) + 1 / n_gold)


class HeldOut(NamedTuple):
    """Gold items, and each model's log-odds for each of them when that item is left out of the counts."""

    log_odds: list[np.ndarray]
    n_labels: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, members: Sequence[Member], as_fitted: Block, truth: np.ndarray) -> "HeldOut":
        beliefs = (member.by_class(held_out_beliefs(as_fitted, member.holdings())) for member in members)
        log_odds = [np.asfortranarray(np.log(np.maximum(each, 1e-300))) for each in beliefs]
        return cls(log_odds, np.diff(as_fitted.start), truth)

    def proba(self, blend: Blend) -> np.ndarray:
        return blend.apply(self.log_odds, self.n_labels)

    def separation(self, blend: Blend) -> float:
        """How well the blend tells the gold's classes apart: its log-likelihood, given the best offsets."""
        return _fit_offsets(self.proba(blend), self.truth, _FREE)[1]


def adjust_to_gold(gold: HeldOut, blend: Blend, may_shift: bool) -> tuple[Blend, str]:
    """The adjusted blend, and a sentence on what changed."""
    if len(gold.truth) < LEAST_GOLD or np.ptp(gold.truth) == 0:
        return blend, f"Adjusting the calibration needs {LEAST_GOLD} gold items, of two classes or more."
    first_weight, has_levels = blend.level_weight, len(gold.log_odds) > 1

    def support(candidate: Blend) -> float:
        sharpening = np.log(candidate.sharpness) / _SHARPNESS_SPREAD
        reweighting = (candidate.level_weight - first_weight) / _WEIGHT_SPREAD
        return gold.separation(candidate) - (sharpening**2 + reweighting**2) / 2

    if has_levels:
        weights = np.unique((first_weight + _WEIGHT_STEPS).clip(0, 1))
        blend = max((replace(blend, level_weight=float(weight)) for weight in weights), key=support)
    blend = max((replace(blend, sharpness=float(sharpness)) for sharpness in _SHARPNESSES), key=support)
    changes = f"scaled the log-odds by {blend.sharpness:.2f}"
    if has_levels:
        changes += f", set the weight of the levels to {blend.level_weight:.0%}"

    proba = gold.proba(blend)
    offsets, with_offsets = _fit_offsets(proba, gold.truth, _OFFSET_SPREAD)
    if may_shift and with_offsets - _log_likelihood(proba, gold.truth) > CLEAR_GAIN:
        blend = replace(blend, offsets=offsets)
        changes += f" and shifted the odds between classes up to {np.exp(np.ptp(offsets)):.1f} times"
    else:
        changes += " and left the odds between classes alone"
    return blend, f"Predicting {len(gold.truth):,} gold items, each left out in turn, {changes}."


def _log_likelihood(proba: np.ndarray, truth: np.ndarray) -> float:
    # One gold item in a thousand may itself be wrong.
    return float(np.log(proba[np.arange(len(truth)), truth] + 0.001 / proba.shape[1]).sum())


def _fit_offsets(proba: np.ndarray, truth: np.ndarray, spread: float) -> tuple[np.ndarray, float]:
    """The likeliest offsets to ln `proba` under a normal prior, and their log-posterior; by damped Newton."""
    wanted, offsets, shifted = np.bincount(truth, minlength=proba.shape[1]), np.zeros(proba.shape[1]), proba
    for _ in range(25):
        slope = wanted - shifted.sum(axis=0) - offsets / spread**2
        if np.abs(slope).max() < 0.01:
            break
        offsets += (slope / (2 * (shifted * (1 - shifted)).sum(axis=0) + 1 / spread**2)).clip(-1, 1)
        shifted = proba * np.exp(offsets)
        shifted /= shifted.sum(axis=1, keepdims=True)
    return offsets, _log_likelihood(shifted, truth) - np.square(offsets / spread).sum() / 2
