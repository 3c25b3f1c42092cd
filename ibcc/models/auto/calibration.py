"""Turning log-odds that assume independent workers into probabilities that can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ibcc.kernels.blocks import Block
from ibcc.kernels.checks import Residuals, error_products, held_out_score, item_sums, item_votes
from ibcc.kernels.rows import as_table, new_table
from ibcc.kernels.sweep import FLOOR
from ibcc.models.auto.members import Member
from ibcc.models.auto.prior import DEFAULTS, Constants
from ibcc.models.auto.screening import MOST_SAY, Screening
from ibcc.models.base import DOUBT, hold_gold, softmax

# With this many labels on an item, a hard item cannot be told from an item of another class.
TOO_FEW_LABELS = 3
# The variance of about 20 errors, added so that a few items cannot set the visible correlation.
_PRIOR_VARIANCE = 10.0
# An item's difficulty starts as that of its class, as if from this many labels.
_DIFFICULTY_STRENGTH = 2.0
# The least chance of a class that all of an item's labels name, until those workers are seen to be wrong about it.
_WORD = 0.2


@dataclass(frozen=True, eq=False)
class Blend:
    """How the models' log-odds become probabilities."""

    correlation: float
    """Between two errors on one item; it tempers the plain model."""
    level_correlation: float
    """What the levels leave of it."""
    level_weight: float
    vote_weight: float
    base: np.ndarray
    """(classes,): the log-odds towards which tempering leads."""
    stray: np.ndarray
    """The classes that can win no item on which they are outvoted, whoever outvotes them."""
    word: float = _WORD
    offsets: np.ndarray | float = 0.0
    """Added to the final log-odds. Only models saved in format 1 have any, or a sharpness other than 1."""
    sharpness: float = 1.0

    def design_effect(self, n_labels: np.ndarray, of_levels: bool = False) -> np.ndarray:
        """(items, 1): how many of an item's labels are worth one independent label."""
        correlation = self.level_correlation if of_levels else self.correlation
        # Even a lone label is overrated: its worker was judged against a consensus that shares their errors.
        return ((1 + correlation * np.maximum(n_labels - 1, 0.5)) / self.sharpness)[:, None]

    def tempered(self, log_odds: np.ndarray, n_labels: np.ndarray, of_levels: bool = False) -> np.ndarray:
        """(items, classes) probabilities from log-odds of that shape, which may hold -inf."""
        return softmax(self.base + (log_odds - self.base) / self.design_effect(n_labels, of_levels))

    def untempered(self, proba: np.ndarray, n_labels: np.ndarray) -> np.ndarray:
        """The reverse, for the plain model."""
        with np.errstate(divide="ignore"):
            return softmax(self.base + (np.log(proba) - self.base) * self.design_effect(n_labels))


def choose_blend(
    screening: Screening, members: Sequence[Member], constants: Constants
) -> tuple[Blend, dict[str, str]]:
    """The blend that the labels call for, and sentences on it."""
    blocks, plain, company = screening.design.blocks, members[0], screening.company
    level_weight, choices, heeded = 0.0, {}, screening.heeded
    if len(members) > 1:
        without, with_levels = (blocks.total(held_out_score, each.holdings(heeded)) for each in members)
        gain = (with_levels[0] - without[0]) / max(without[1], 1)
        level_weight = float(expit(constants.weighing_labels * gain))
        level_weight *= min(company - TOO_FEW_LABELS, 1)
        margin = f"{abs(np.expm1(gain)):.1%} {'better' if gain > 0 else 'worse'} than"
        choices["hard items"] = (
            "A model with levels of difficulty predicts held-out labels "
            f"{'as well as' if margin.startswith('0.0%') else margin} one without, "
            f"and has {level_weight:.0%} of the weight."
        )

    # The correlation of two workers' being right about one item, given its inferred class. It falls short of
    # the true figure, since an error that most workers share is taken for the class.
    shared, most = blocks.total(error_products, plain.table, plain.opening, _residuals(plain, screening))
    visible = max(shared / (max(most, 0) + _PRIOR_VARIANCE), 0.0)
    hidden = (1 - 1 / plain.crowd.n_options) * (2 / max(company - 1, 2)) ** 1.5
    added = constants.visible_correlation * visible + constants.hidden_correlation * hidden
    correlation = min(constants.least_correlation + added, 1.0)
    # Both models weigh workers as if they erred apart. Where they plainly do not, the vote is the safer guide.
    vote_weight = min(visible / constants.vote_correlation, 1.0) ** 3
    base = constants.share_power * np.log(plain.crowd.shares)
    blend = Blend(
        correlation,
        constants.level_correlation * correlation,
        level_weight,
        vote_weight,
        base,
        np.flatnonzero(screening.stray),
    )
    if screening.design.confusion_prior_given:
        blend = replace(blend, vote_weight=0.0, word=0.0)  # The prior may say that answers mislead.

    size, is_seen = max(round(company), 2), 2 * constants.visible_correlation * visible > correlation
    basis = "judging by the labels" if is_seen else "mostly as a caution that the labels cannot test"
    choices["calibration"] = (
        f"Errors on one item are taken to have a correlation of {correlation:.2f}, {basis}, so "
        f"{size} labels count as {size / blend.design_effect(np.array([size])).item():.1f} independent ones. "
        f"The plain vote has {blend.vote_weight:.0%} of the weight."
    )
    return blend, choices


def _residuals(plain: Member, screening: Screening) -> Residuals:
    pairs, accuracy = plain.pairs, plain.accuracy
    return Residuals(
        pairs.worker,
        pairs.answer,
        as_table(plain.crowd.right),
        accuracy,
        deviation=np.sqrt(accuracy * (1 - accuracy)),
        power=plain.power[pairs.worker] * screening.in_use[pairs.answer],
        # A weight of w in the design already allows for correlations with others that add up to 1 / w − 1.
        allowed=1 / screening.workers.worth - 1,
    )


class LogModel(NamedTuple):
    """A model in logarithms, which keep the odds that products would lose on items with many labels."""

    table: np.ndarray
    """(pairs, width)"""
    shares: np.ndarray
    """(levels, classes)"""

    @classmethod
    def of(cls, member: Member) -> "LogModel":
        logs = np.log(member.table, out=new_table(*member.table.shape))
        return cls(logs, np.log(member.crowd.shares).reshape(-1, member.n_classes))

    def log_odds(self, block: Block) -> np.ndarray:
        """(items, classes), whatever the gold."""
        states = item_sums(block, self.table, self.shares.size).reshape(*self.shares.shape, -1)
        states += self.shares[:, :, None]
        if len(states) == 1:
            return states[0].T
        greatest = states.max(axis=0)
        states -= greatest
        return (greatest + np.log(np.exp(states, out=states).sum(axis=0))).T


class Predictor(NamedTuple):
    """All that a block needs for its probabilities. The arrays are (pairs,)."""

    models: list[LogModel]
    blend: Blend
    pair_class: np.ndarray
    power: np.ndarray
    ones: np.ndarray
    """The power under which labels are simply counted."""
    overruled: np.ndarray
    """How often the pair's answer was found wrong, on items that others saw."""
    least_alone: np.ndarray
    """The least chance that it is right, on an item that no one else saw."""

    @classmethod
    def of(
        cls, members: Sequence[Member], blend: Blend, pair_class: np.ndarray, counts: np.ndarray
    ) -> "Predictor":
        """`counts` (pairs, classes) are of all labels, where the members' are of those that were checked."""
        plain = members[0]
        overruled = plain.counts.sum(axis=1) - plain.counts[np.arange(len(pair_class)), pair_class]
        models = [LogModel.of(member) for member in members]
        alone = _least_right(plain, pair_class, (counts.sum(axis=1) - plain.counts.sum(axis=1)).clip(0))
        power = plain.power[plain.pairs.worker]
        return cls(models, blend, pair_class, power, np.ones_like(power), overruled, alone)

    def proba(self, block: Block) -> np.ndarray:
        """(items, classes)"""
        blend, shares = self.blend, np.exp(self.models[0].shares[0])
        votes = item_votes(block, self.pair_class, self.power, len(shares))
        n_labels, votes = votes.sum(axis=0), votes[:-1].T
        proba = blend.tempered(self.models[0].log_odds(block), n_labels)
        for model in self.models[1:]:
            proba += blend.level_weight * (blend.tempered(model.log_odds(block), n_labels, True) - proba)
        # Half a label from the class shares breaks the vote's ties.
        smoothed = votes + shares / 2
        proba += blend.vote_weight * (smoothed / smoothed.sum(axis=1, keepdims=True) - proba)
        self._keep_word(block, votes, n_labels, proba)
        if len(blend.stray):
            heads = item_votes(block, self.pair_class, self.ones, len(shares))[:-1]
            proba[:, blend.stray] *= np.where(heads[blend.stray] < heads.max(axis=0), DOUBT, 1).T
        proba *= np.exp(blend.offsets)
        proba *= (1 - DOUBT) / proba.sum(axis=1, keepdims=True)
        proba += DOUBT / len(shares)
        return hold_gold(proba, block.gold)

    def _keep_word(self, block: Block, votes: np.ndarray, n_labels: np.ndarray, proba: np.ndarray) -> None:
        """What is known only of the crowd may make unanimous labels unlikely, but cannot rule them out."""
        if not self.blend.word:
            return
        highest_floor = np.where(block.sizes == 1, DEFAULTS.assumed_accuracy, self.blend.word)
        items, named = np.nonzero((votes == n_labels[:, None]) & (proba < highest_floor[:, None]))
        part, before = block.select(items), proba[items, named]
        overruled, least = (
            item_votes(part, self.pair_class, values, proba.shape[1]).sum(axis=0)
            for values in (self.overruled, self.least_alone * self.power)
        )
        after = np.maximum(before, self.blend.word / (1 + overruled / np.maximum(part.sizes, 1)))
        after = np.maximum(after, least * (part.sizes == 1))
        proba[items] *= ((1 - after) / (1 - before))[:, None]
        proba[items, named] = after


def _least_right(plain: Member, pair_class: np.ndarray, unchecked: np.ndarray) -> np.ndarray:
    """(pairs,): the least chance that each pair's answer is right, on an item that no one else saw.

    The class shares are those of the checked items, and need not hold for the others: many projects look again
    only where the first worker saw something. But whatever the shares, an answer that the `unchecked` (pairs,)
    labels give more often than any other class would draw it must be right for the excess. That bounds each
    worker's errors, and the crowd's answers bound the class's share.
    """
    pairs, crowd = plain.pairs, plain.crowd
    sizes = np.bincount(pairs.worker, unchecked, pairs.n_workers)[pairs.worker] + MOST_SAY
    say = np.bincount(pairs.answer, unchecked / sizes, pairs.n_answers)
    usual_rate = say / (say.sum() + 1)
    rate = (unchecked + MOST_SAY * usual_rate[pairs.answer]) / sizes

    likelihood, is_wrong = plain.table[:, : plain.n_classes], crowd.right == 0
    if_right = likelihood[np.arange(len(pairs)), pair_class]
    if_wrong = likelihood.max(axis=1, where=is_wrong[pairs.answer], initial=FLOOR)
    usually_wrong = crowd.means[0].max(axis=1, where=is_wrong, initial=0)
    # The square heeds only an answer that most lone items get, so a mixed batch does not move the other ones.
    share = ((usual_rate**2 - usually_wrong).clip(0) / (1 - usually_wrong).clip(FLOOR))[pairs.answer]
    by_crowd = share * if_right / (share * if_right + (1 - share) * if_wrong)
    by_worker = 1 - if_wrong / np.maximum(rate, if_wrong)
    return np.maximum(by_crowd, by_worker).clip(0, DEFAULTS.assumed_accuracy)


def blended(block: Block, predictor: Predictor) -> np.ndarray:
    """A step for `Blocks.collect`: (items, classes) probabilities."""
    proba = np.empty((len(block.gold), len(predictor.blend.base)))
    for items, part in block.parts(predictor.models[-1].table.shape[1]):
        proba[items] = predictor.proba(part)
    return proba


def blended_with_difficulty(
    block: Block, predictor: Predictor, worker: np.ndarray, own_accuracy: np.ndarray, accuracy: np.ndarray
) -> np.ndarray:
    """The same with one more column: the chance that a typical worker's answer is not the item's class.

    That is the crowd's error rate (1 − `accuracy`, by class), plus the mean amount by which the item's own
    workers did worse on it than their `own_accuracy` (workers, width). `worker` is each pair's.
    """
    results = np.empty((len(block.gold), len(accuracy) + 1))
    for items, part in block.parts(predictor.models[-1].table.shape[1]):
        proba = results[items, :-1] = predictor.proba(part)
        hits = item_votes(part, predictor.pair_class, predictor.ones, len(accuracy))[:-1]
        expected = item_sums(part.recoded(worker), own_accuracy, len(accuracy))
        excess = (hits - expected) / (part.sizes + _DIFFICULTY_STRENGTH)
        results[items, -1] = (proba.T * (1 - accuracy[:, None] - excess).clip(0, 1)).sum(axis=0)
    return results
