"""The default engine: IBCC with a prior learnt from the crowd, hard items, and calibrated probabilities.

docs/default-model.md describes the model.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ibcc.errors import ConvergenceWarning, notify
from ibcc.kernels.blocks import Pairs
from ibcc.kernels.checks import held_out_score
from ibcc.kernels.hierarchy import worker_priors
from ibcc.kernels.rows import as_table
from ibcc.metrics.scores import accuracy
from ibcc.models.auto import calibration
from ibcc.models.auto.calibration import Blend, LogModel, blended, blended_with_difficulty
from ibcc.models.auto.gold import (
    CLEAR_GAIN,
    GoldVotes,
    HeldOut,
    adjust_to_gold,
    gold_sample,
    unknown,
)
from ibcc.models.auto.members import Member, Run, Trainer, count_votes
from ibcc.models.auto.prior import DEFAULTS, Constants, Crowd
from ibcc.models.engine import Design, Fit, Posterior, Settings, per
from ibcc.models.priors import Prior
from ibcc.models.vb import GROWTH_BEFORE_REFIT, Counts

# With this many labels on an item, a hard item cannot be told from an item of another class.
TOO_FEW_LABELS = 3
# Past this, three levels for each class cost more memory and time than they repay.
MOST_CLASSES_WITH_LEVELS = 20
# Uneven gold is followed anyway if the crowd gets most of at least this many items wrong.
_GOLD_TO_OVERRULE = 10
# New labels count as change in an update's first sweep, and when they are few that sweep does the work.
UPDATE_TOLERANCE = 0.01


class Selection(NamedTuple):
    trainer: Trainer
    runs: list[Run]
    """The plain model and, if it was fitted, the one with levels."""
    blend: Blend
    choices: dict[str, str]
    learnt_from_gold: bool = True
    """Whether gold items were held at their class while the workers were judged."""


def choose(design: Design, settings: Settings, constants: Constants) -> Selection:
    """Fit from the votes, and settle how the models are blended and how far the gold is followed."""
    chosen = _from_labels(design, settings, constants)
    gold = gold_sample(design)
    if not len(gold.gold):
        return chosen
    held_out = HeldOut.of([run.member for run in chosen.runs], gold, gold.gold)
    use = "The gold helps to judge the workers."
    votes = GoldVotes.of(design, gold)
    if not (is_random := votes.look_random()):
        # Correcting the crowd on one class alone tilts the whole fit to that class.
        blind = _from_labels(design.without_gold(), settings, constants)._replace(learnt_from_gold=False)
        unaided = HeldOut.of([run.member for run in blind.runs], unknown(gold), gold.gold)
        gain = held_out.separation(chosen.blend) - unaided.separation(blind.blend)
        misled = len(gold.gold) >= _GOLD_TO_OVERRULE and accuracy(unaided.proba(blind.blend), gold.gold) < 0.5
        if gain > CLEAR_GAIN or misled:
            use = "The gold is no random sample of the items, but it clearly helps to judge the workers."
        else:
            chosen, held_out = blind, unaided
            use = (
                "The gold is no random sample of the items, and did not clearly help to judge the workers, "
                "so they were judged without it."
            )
    may_shift = is_random and votes.evidence_against(chosen.runs[0].member.crowd.shares) > CLEAR_GAIN
    blend, adjustment = adjust_to_gold(held_out, chosen.blend, may_shift)
    return chosen._replace(blend=blend, choices=chosen.choices | {"gold": f"{use} {adjustment}"})


def _from_labels(design: Design, settings: Settings, constants: Constants) -> Selection:
    blocks, trainer = design.blocks, Trainer(design, settings, constants, count_votes(design))
    votes = trainer.first_counts()
    runs = [trainer.plain(votes)]
    company = calibration.mean_company(blocks)
    if reason := _reason_against_levels(design, company):
        weight, on_levels = 0.0, f"Levels of difficulty were not fitted: {reason}."
    else:
        runs.append(trainer.levels(*trainer.first_levels(votes)))
        weight, on_levels = _weigh_levels(trainer, runs, company)

    visible = calibration.visible_correlation(blocks, runs[0].member)
    correlation = calibration.error_correlation(visible, company, design.n_classes, constants)
    size = max(round(company), 2)
    worth = size / calibration.design_effect(np.array(size), correlation)
    choices = {
        "hard items": on_levels,
        "calibration": f"Errors on one item are taken to have a correlation of {correlation:.2f}, judging by the "
        f"labels, so {size} labels count as {worth:.1f} independent ones.",
    }
    blend = Blend(correlation, constants.level_correlation * correlation, weight, np.zeros(design.n_classes))
    return Selection(trainer, runs, blend, choices)


def _reason_against_levels(design: Design, company: float) -> str | None:
    if design.confusion_prior_given:
        return "the confusion prior that was given says how workers behave"
    if company <= TOO_FEW_LABELS:
        return f"that needs more than {TOO_FEW_LABELS} labels an item"
    if not 2 <= design.n_classes <= MOST_CLASSES_WITH_LEVELS:
        return f"that needs from 2 to {MOST_CLASSES_WITH_LEVELS} classes"
    if not np.isin(np.arange(design.n_classes), design.answer_class).all():
        return "that needs an answer for every class"
    return None


def _weigh_levels(trainer: Trainer, runs: list[Run], company: float) -> tuple[float, str]:
    """The weight of the model with levels, from how well it predicts each label from the item's others."""
    blocks, constants = trainer.design.blocks, trainer.constants
    plain, levels = (blocks.total(held_out_score, run.member.holdings())[0] for run in runs)
    gain = (levels - plain) / blocks.n_labels
    weight = np.interp(gain, [0, constants.full_gain], [constants.least_weight, constants.most_weight])
    weight *= min(company - TOO_FEW_LABELS, 1)
    return float(weight), (
        f"A model with levels of difficulty predicts held-out labels {abs(np.expm1(gain)):.1%} "
        f"{'better' if gain > 0 else 'worse'} than one without, and has {weight:.0%} of the weight."
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoPosterior(Posterior):
    """Both models and their blend. `counts` and `prior` sum them up as one matrix per worker."""

    crowds: list[Crowd]
    """The prior of the plain model and, if it was fitted, that of the model with levels."""
    plain_counts: np.ndarray = per("pair")
    """(pairs, classes). Unlike `counts`, this and the next leave out the labels that nothing checks."""
    level_counts: np.ndarray = per("pair")
    """(pairs, levels * classes); it has no columns if that model was not fitted."""
    state_counts: list[np.ndarray]
    blend: Blend
    summary_crowd: Crowd
    """The prior that goes with `counts`."""
    votes: np.ndarray
    """(classes,): the share of the items that voting puts in each class."""
    chosen_with: list[int]
    """The numbers of labels and of gold items on which the choices were made."""
    learnt_from_gold: bool

    def members(self, n_threads: int) -> list[Member]:
        fitted = zip(self.crowds, (self.plain_counts, self.level_counts), strict=False)
        shared = self.pairs, self.prior.matrix_of
        return [
            Member(*shared, crowd, as_table(counts), len(self.votes), n_threads, self.worker_weight)
            for crowd, counts in fitted
        ]

    def predict(self, design: Design) -> Any:
        models = [LogModel.of(member) for member in self.members(design.blocks.n_threads)]
        return design.blocks.collect(blended, models, self.blend)

    def held_out(self, design: Design) -> np.ndarray:
        """(gold items, classes): each gold item's probabilities, by a fit without it and in ignorance of its gold."""
        gold = design.blocks.gold_items()
        return HeldOut.of(self.members(1), gold, gold.gold).proba(self.blend)

    def dirichlet(self, workers: np.ndarray) -> np.ndarray:
        counts = self.dense(self.plain_counts, workers)
        n_workers, n_classes, n_answers = counts.shape
        if n_levels := self.level_counts.shape[1] // n_classes:
            by_level = self.dense(self.level_counts, workers).reshape(
                n_workers, n_levels, n_classes, n_answers
            )
            counts += self.blend.level_weight * (by_level.sum(axis=1) - counts)
        every_answer = Pairs.from_keys(np.arange(n_workers * n_answers), n_workers, n_answers)
        table = as_table(counts.transpose(0, 2, 1).reshape(-1, n_classes))
        crowd = self.summary_crowd
        prior = worker_priors(every_answer, self.prior.matrix_of[workers], crowd.rows(), table)[0]
        prior = prior[:, :n_classes].reshape(n_workers, n_answers, n_classes).transpose(0, 2, 1)
        # A prior centred on the worker's own skill is no surer than that skill is.
        known = crowd.skill_strength + counts.sum(axis=(1, 2), keepdims=True)
        return counts + prior / (1 + prior.sum(axis=2, keepdims=True) / known)


def fit(
    design: Design, settings: Settings, start: Posterior | None = None, constants: Constants = DEFAULTS
) -> Fit:
    """Fit both models, and choose their weights and calibration. After a small addition, continue from `start`."""
    size = [design.blocks.n_labels, len(design.blocks.gold_items().gold)]
    if isinstance(start, AutoPosterior) and _choices_hold(start, design, size):
        chosen, size = _continue(design, settings, constants, start), start.chosen_with
    else:
        chosen = choose(design, settings, constants)
    trainer, runs, blend, choices, learnt_from_gold = chosen
    n_iter = max(len(run.history) for run in runs)
    converged = all(run.converged for run in runs)
    if not converged and settings.tol != 0:
        notify(f"The fit had not converged after {n_iter} iterations. Raise max_iter.", ConvergenceWarning)

    members = [run.member for run in runs]
    counts, class_counts = _class_counts(runs, blend.level_weight)
    crowd, prior = _summary_prior(trainer, members[0].crowd, counts, class_counts)
    lone, plain = trainer.lone, members[0]
    counts[lone.pair] += lone.counts(plain.by_class(plain.table[lone.pair] * plain.opening[0]))
    by_state = [member.counts[:, : len(member.crowd.shares)] for member in members]
    posterior = AutoPosterior(
        pairs=design.blocks.pairs,
        prior=prior,
        counts=counts,
        class_counts=class_counts,
        n_iter=n_iter,
        converged=converged,
        history=np.array(runs[0].history),
        choices={"prior": _describe_prior(trainer, crowd)} | choices,
        crowds=[member.crowd for member in members],
        plain_counts=by_state[0],
        level_counts=by_state[1] if len(members) > 1 else counts[:, :0],
        state_counts=[run.state_counts for run in runs],
        blend=blend,
        summary_crowd=crowd,
        votes=trainer.votes / design.blocks.n_items,
        chosen_with=size,
        learnt_from_gold=learnt_from_gold,
        worker_weight=design.worker_weight,
    )
    models = [LogModel.of(member) for member in members]
    usual = calibration.residuals(members[0])[0], members[0].crowd.accuracy[0]
    results = design.blocks.collect(blended_with_difficulty, models, blend, *usual)
    return Fit(posterior, results[:, :-1], results[:, -1])


def _choices_hold(start: AutoPosterior, design: Design, size: list[int]) -> bool:
    """Whether little enough has changed to continue. Refitting otherwise keeps early guesses from setting."""
    prior_replaced = design.confusion_prior_given and len(start.crowds) > 1
    return not prior_replaced and np.allclose(size, start.chosen_with, rtol=GROWTH_BEFORE_REFIT, atol=0)


def _continue(design: Design, settings: Settings, constants: Constants, start: AutoPosterior) -> Selection:
    if settings.tol is None and start.converged:
        settings = replace(settings, tol=UPDATE_TOLERANCE)
    seen = design if start.learnt_from_gold else design.without_gold()
    trainer = Trainer(seen, settings, constants, start.votes * design.blocks.n_items)
    plain, *levels = map(Counts, (member.counts for member in start.members(1)), start.state_counts)
    strength = float(start.crowds[-1].strength.flat[0])
    runs = [trainer.plain(plain), *(trainer.levels(counts, strength) for counts in levels)]
    return Selection(trainer, runs, start.blend, dict(start.choices), start.learnt_from_gold)


def _class_counts(runs: list[Run], level_weight: float) -> tuple[np.ndarray, np.ndarray]:
    """The models' counts, summed over levels and averaged: (pairs, classes) and (classes,)."""
    weighted = list(zip((1 - level_weight, level_weight), runs, strict=False))
    counts = sum((weight * run.member.by_class(run.member.counts) for weight, run in weighted), np.zeros(1))
    items = sum(
        (weight * run.member.by_class(run.state_counts[None]) for weight, run in weighted), np.zeros(1)
    )
    return counts, items[0]


def _summary_prior(
    trainer: Trainer, plain: Crowd, counts: np.ndarray, items: np.ndarray
) -> tuple[Crowd, Prior]:
    """The prior under which each worker's one matrix is reported."""
    design = trainer.design
    if design.confusion_prior_given:
        return plain, design.prior
    crowd = trainer.plain_crowd(as_table(counts), items / items.sum())
    newcomer = crowd.means[0] / (1 / crowd.strength + 1 / crowd.skill_strength)
    return crowd, replace(design.prior, matrices=newcomer.T[None])


def _describe_prior(trainer: Trainer, crowd: Crowd) -> str:
    if trainer.design.confusion_prior_given:
        return "The confusion prior was used as given."
    scale = " Wrong answers were expected to fall near the class." if trainer.settings.ordered else ""
    n_lone = trainer.lone.number.sum()
    lone = (
        f" Labels that are the only one on their item ({n_lone:,}) are no test of a worker." if n_lone else ""
    )
    return (
        f"Each worker starts as a typical member of this crowd, who is right {crowd.accuracy[0] @ crowd.shares:.0%} "
        f"of the time, and departs from that as far as their labels show.{scale}{lone}"
    )
