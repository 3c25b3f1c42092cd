"""The default engine: IBCC with a prior learnt from the crowd, hard items, and calibrated probabilities.

It screens the labels, fits two models to what is left, and calibrates their average. docs/default-model.md
gives the equations.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ibcc.kernels.blocks import Block, Blocks, Pairs
from ibcc.kernels.hierarchy import worker_priors
from ibcc.kernels.rows import as_table, padded
from ibcc.kernels.sweep import expected_counts, vote_counts
from ibcc.models.auto import calibration
from ibcc.models.auto.calibration import TOO_FEW_LABELS, Blend, Predictor, choose_blend
from ibcc.models.auto.members import Member, Trained, Trainer
from ibcc.models.auto.prior import DEFAULTS, Constants, Crowd
from ibcc.models.auto.screening import Screening, checked, screen
from ibcc.models.engine import Design, EngineSettings, Fit, Posterior, per
from ibcc.models.priors import Prior
from ibcc.models.vb import GROWTH_BEFORE_REFIT, Counts

# Past this, three levels for each class cost more memory and time than they repay.
MOST_CLASSES_WITH_LEVELS = 20
# New labels count as change in an update's first sweep, and when they are few that sweep does the work.
UPDATE_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoPosterior(Posterior):
    """Both models and their blend. `counts` and `prior` sum them up as one matrix per worker."""

    attention: np.ndarray = per("worker", 1.0)
    """(workers,): 1, falling to 0 for a worker whose answers are unrelated to other people's."""
    one_sided: np.ndarray = per("worker")
    """bool (workers,): those who only ever gave one answer, and are taken to be typical."""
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
    chosen_with: float
    """The number of labels that taught when the blend was chosen."""

    def members(self, n_threads: int) -> list[Member]:
        power = self.attention * (1 if self.worker_weight is None else self.worker_weight)
        fitted = zip(self.crowds, (self.plain_counts, self.level_counts), strict=False)
        workers, n_classes = (self.pairs, self.prior.matrix_of, power, self.one_sided), len(self.class_counts)
        return [Member(*workers, crowd, as_table(counts), n_classes, n_threads) for crowd, counts in fitted]

    def predict(self, design: Design) -> Any:
        members = self.members(design.blocks.n_threads)
        predictor = Predictor.of(members, self.blend, design.pair_class, self.counts)
        return design.blocks.collect(calibration.blended, predictor)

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


def table_floats(blocks: Blocks, n_classes: int) -> int:
    """About how many floats a fit holds beyond those of variational Bayes."""
    has_levels = n_classes <= MOST_CLASSES_WITH_LEVELS and blocks.n_labels > TOO_FEW_LABELS * blocks.n_items
    return len(blocks.pairs) * (4 * padded(n_classes) + 6 * padded(3 * n_classes) * has_levels)


def fit(
    design: Design, settings: EngineSettings, start: Posterior | None = None, constants: Constants = DEFAULTS
) -> Fit:
    """Fit both models, and choose their blend. After a small addition, continue from `start` with its blend."""
    screening = screen(design)
    size, reason = float(screening.given.sum()), _reason_against_levels(screening)
    if isinstance(start, AutoPosterior) and _may_continue(start, design, size):
        if settings.tol is None and start.converged:
            settings = replace(settings, tol=UPDATE_TOLERANCE)
        trainer = Trainer(screening, settings, constants)
        runs, size = _continued(trainer, start), start.chosen_with
        blend = replace(start.blend, stray=np.flatnonzero(screening.stray))
        choices = {name: start.choices[name] for name in ("hard items", "calibration")}
    else:
        trainer = Trainer(screening, settings, constants)
        runs = [trainer.plain()]
        if not reason:
            runs.append(trainer.levels(runs[0]))
        blend, choices = choose_blend(screening, [run.member for run in runs], constants)
        choices = {"hard items": f"Levels of difficulty were not fitted: {reason}."} | choices

    members = [run.member for run in runs]
    plain, taught = members[0], _averaged(runs, blend.level_weight)
    crowd, prior = _summary_prior(trainer, taught)
    counts, class_counts = _with_unchecked(taught, design, screening, plain)
    by_state = [member.counts[:, : len(member.crowd.shares)] for member in members]
    posterior = AutoPosterior(
        pairs=design.blocks.pairs,
        prior=prior,
        counts=counts,
        class_counts=class_counts,
        n_iter=max(run.progress.n_iter for run in runs),
        converged=all(run.progress.converged for run in runs),
        history=np.empty(0),
        choices={"prior": _describe_prior(trainer, crowd)} | _describe_screening(design, screening) | choices,
        worker_weight=design.worker_weight,
        attention=screening.workers.attention,
        one_sided=screening.workers.one_sided,
        crowds=[member.crowd for member in members],
        plain_counts=by_state[0],
        level_counts=by_state[1] if len(members) > 1 else counts[:, :0],
        state_counts=[run.state_counts for run in runs],
        blend=blend,
        summary_crowd=crowd,
        chosen_with=size,
    )
    power = screening.workers.attention * screening.workers.worth
    heeded = [replace(member, power=power) for member in members]
    predictor = Predictor.of(heeded, blend, design.pair_class, counts)
    usual = plain.pairs.worker, plain.accuracy, plain.crowd.accuracy[0]
    results = design.blocks.collect(calibration.blended_with_difficulty, predictor, *usual)
    return Fit(posterior, results[:, :-1], results[:, -1])


def _reason_against_levels(screening: Screening) -> str | None:
    design = screening.design
    if design.confusion_prior_given:
        return "the confusion prior that was given says how workers behave"
    if screening.company < TOO_FEW_LABELS + 0.01:
        return f"that needs more than {TOO_FEW_LABELS} labels an item"
    if not 2 <= np.count_nonzero(screening.in_use @ design.right) <= MOST_CLASSES_WITH_LEVELS:
        return f"that needs from 2 to {MOST_CLASSES_WITH_LEVELS} classes"
    if not design.right.any(axis=0).all():
        return "that needs an answer for every class"
    return None


def _may_continue(start: AutoPosterior, design: Design, size: float) -> bool:
    """Whether little enough has changed. Refitting otherwise keeps early guesses from setting."""
    prior_replaced = design.confusion_prior_given and len(start.crowds) > 1
    return not prior_replaced and abs(size - start.chosen_with) < GROWTH_BEFORE_REFIT * start.chosen_with


def _continued(trainer: Trainer, start: AutoPosterior) -> list[Trained]:
    tables = (as_table(counts) for counts in (start.plain_counts, start.level_counts)[: len(start.crowds)])
    plain, *levels = map(Counts, tables, (as_table(items[None])[0] for items in start.state_counts))
    strength = float(start.crowds[-1].strength.flat[0])
    first = trainer.plain(plain)
    return [first, *(trainer.levels(first, (counts, strength)) for counts in levels)]


def _averaged(runs: list[Trained], level_weight: float) -> Counts:
    """The models' counts, summed over levels and averaged: (pairs, classes) and (classes,)."""
    plain, *levels = (
        Counts(run.member.by_class(run.member.counts), run.member.by_class(run.state_counts[None])[0])
        for run in runs
    )
    if not levels:
        return plain
    return Counts(*(own + level_weight * (other - own) for own, other in zip(plain, *levels, strict=True)))


def _with_unchecked(taught: Counts, design: Design, screening: Screening, plain: Member) -> Counts:
    """The counts that are reported, which include the items that did not teach. Class shares take their word."""
    if screening.n_items == design.blocks.n_items:
        return taught
    rest, n_classes = (
        design.blocks.changed(_unchecked, screening.workers.voice[plain.pairs.worker]),
        design.n_classes,
    )
    counts = rest.total(expected_counts, plain.table, plain.opening)[0]
    items = rest.total(vote_counts, design.pair_class, n_classes)[1]
    return Counts(taught.pairs + counts[:, :n_classes], taught.classes + items[:n_classes])


def _unchecked(block: Block, voice: np.ndarray) -> Block:
    return block._replace(weight=block.weights - checked(block, voice).weights)


def _summary_prior(trainer: Trainer, taught: Counts) -> tuple[Crowd, Prior]:
    """The prior under which each worker's one matrix is reported."""
    design, crowd = trainer.design, trainer.plain_crowd(taught)
    if design.confusion_prior_given:
        return crowd, design.prior
    newcomer = crowd.means[0] / (1 / crowd.strength + 1 / crowd.skill_strength)
    return crowd, replace(design.prior, matrices=newcomer.T[None])


def _describe_prior(trainer: Trainer, crowd: Crowd) -> str:
    if trainer.design.confusion_prior_given:
        return "The confusion prior was used as given."
    scale = " Wrong answers were expected to fall near the class." if trainer.settings.ordered else ""
    return (
        f"Each worker starts as a typical member of this crowd, who is right {crowd.accuracy[0] @ crowd.shares:.0%} "
        f"of the time, and departs from that as far as their labels show.{scale}"
    )


def _describe_screening(design: Design, screening: Screening) -> dict[str, str]:
    sentences = []
    if n_blind := np.count_nonzero(screening.workers.attention < 0.5):
        sentences.append(f"Workers whose answers do not follow other people's ({n_blind:,}) are not heeded.")
    if n_unchecked := round(design.blocks.total(_total_weight)[0] - screening.n_items):
        sentences.append(f"Items without a second opinion ({n_unchecked:,}) are no test of a worker.")
    return {"screening": " ".join(sentences)} if sentences else {}


def _total_weight(block: Block) -> tuple[float]:
    return (block.weights.sum(),)
