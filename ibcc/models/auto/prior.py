"""The prior that the default model learns from the crowd.

Arrays have a column per state: level * classes + class. The plain model has one level.
"""

from dataclasses import dataclass, replace

import numpy as np

from ibcc.kernels.blocks import Pairs
from ibcc.kernels.hierarchy import CrowdRows, log_rising, worker_priors
from ibcc.kernels.rows import as_table
from ibcc.models.engine import Design

# A strength that no number of labels outweighs.
_FIXED = 1e30
_STRENGTHS = 2.0 ** np.arange(1, 10)
# Counts that suffice to settle one number, the strength.
_ENOUGH_CELLS = 200_000


@dataclass(frozen=True)
class Constants:
    answer_strength: float = 3.0
    """In the plain model, pseudo-labels per answer in each row of a worker's prior."""
    least_strength: float = 20.0
    """The least in such a row. With fewer, matrices are so noisy that halving a common class fits better."""
    assumed_clarity: float = 0.7
    """The chance that a worker sees the class and need not guess, until labels can be compared."""
    least_lead: float = 0.25
    """The crowd beats chance on each class by at least this part of its lead over all classes."""
    skill_strength: float = 10.0
    """Pseudo-labels that hold a worker's overall accuracy at the crowd's."""
    habit_strength: float = 3.0
    """Pseudo-labels, for each answer, that hold a worker's liking for it at the crowd's."""
    clarity: tuple[float, ...] = (0.1, 0.5, 0.9)
    """At each level of difficulty, the chance that a typical worker sees the class and need not guess."""
    vote_anchor: float = 0.3
    """How far the class shares of the model with levels are drawn to the vote's."""
    least_weight: float = 0.3
    """The weight of the model with levels when it predicts held-out labels no better than the plain one."""
    most_weight: float = 0.64
    """Its greatest weight."""
    full_gain: float = 0.02
    """The gain in held-out log-likelihood per label at which it earns that weight."""
    visible_correlation: float = 6.0
    """The correlation of errors for each unit that shows once the classes have been fitted to them."""
    hidden_correlation: float = 0.6
    """The correlation assumed, times the error rate of a guess, where three labels an item can show none."""
    level_correlation: float = 0.5
    """The part of the correlation that the levels leave unexplained."""


DEFAULTS = Constants()


@dataclass(frozen=True, eq=False)
class Crowd:
    """What a worker is expected to be like before their labels are seen."""

    means: np.ndarray
    """(matrices, answers, states): P(answer | state). There is one matrix, unless the user gave several."""
    strength: np.ndarray
    """(matrices, states): how many labels each row of the prior is worth."""
    right: np.ndarray
    """(answers, states): 1 where the answer points to the state's class."""
    shares: np.ndarray
    """(states,): P(state)."""
    skill_strength: float = _FIXED
    habit_strength: float = _FIXED

    @property
    def accuracy(self) -> np.ndarray:
        """(matrices, states): the chance of a right answer."""
        return (self.means * self.right).sum(axis=1).clip(0, 1)

    def rows(self) -> CrowdRows:
        n_answers, n_states = self.right.shape
        accuracy = self.accuracy
        return CrowdRows(
            as_table(self.means.reshape(-1, n_states), padding=1 / n_answers),
            as_table(self.strength, padding=1.0),
            as_table(self.right),
            as_table(accuracy),
            min(max(float(accuracy[0] @ self.shares), 0.001), 0.999),
            float(self.skill_strength),
            float(self.habit_strength),
        )


def right_answers(design: Design) -> np.ndarray:
    """(answers, classes): 1 where the answer points to the class."""
    return (design.answer_class[:, None] == np.arange(design.n_classes)).astype(np.float64)


def given_crowd(design: Design, shares: np.ndarray) -> Crowd:
    """The user's confusion prior, exactly as it was given."""
    strength = design.prior.matrices.sum(axis=2)
    means = (design.prior.matrices / strength[:, :, None]).transpose(0, 2, 1)
    return Crowd(means, strength, right_answers(design), shares)


def learnt_crowd(
    means: np.ndarray, strength: float, right: np.ndarray, shares: np.ndarray, constants: Constants
) -> Crowd:
    """A crowd around `means` (answers, states), from which each worker departs by skill and habit."""
    strengths = np.full((1, len(shares)), strength)
    return Crowd(means[None], strengths, right, shares, constants.skill_strength, constants.habit_strength)


def guess_profile(design: Design, ordered: bool) -> np.ndarray:
    """(answers, classes): how wrong answers are expected to fall. On a scale, each step away halves the chance."""
    if not ordered:
        return np.ones((len(design.answer_class), design.n_classes))
    steps = np.abs(design.answer_class[:, None] - np.arange(design.n_classes))
    return np.where(design.answer_class[:, None] < 0, 0.5, np.maximum(0.5**steps, 1e-6))


def plain_means(
    pooled: np.ndarray, unchecked: np.ndarray, right: np.ndarray, guesses: np.ndarray, constants: Constants
) -> np.ndarray:
    """The crowd's matrix, from its pooled counts (answers, classes) and its lone labels (answers,).

    A few labels are added from a worker who sees the class or else answers as the crowd does overall. They
    fill the rows of rare classes and the cells that are empty, and by themselves never overrule a label.
    """
    popularity = _normalised(pooled.sum(axis=1) + unchecked + 1)[:, None]
    room = np.maximum((popularity * (1 - right)).sum(axis=0), 1e-12)
    assumed = _at_accuracy(
        1 - (1 - constants.assumed_clarity) * room, popularity * right, popularity * guesses * (1 - right)
    )
    # Every class gets the same number of errors, however seldom a guess would be wrong about it.
    means = _normalised(pooled + len(pooled) / room * assumed)

    # Without a floor, a rare class can come to stand for noise, or for the hard items of a common one.
    overall, chance = ((pooled * right).sum() + 1) / (pooled.sum() + 2), right.mean(axis=0)
    floor = np.minimum(chance + constants.least_lead * (overall - chance), overall)
    return _at_accuracy(np.maximum((means * right).sum(axis=0), floor), means * right, means * (1 - right))


def level_means(
    pooled: np.ndarray, right: np.ndarray, guesses: np.ndarray, clarity: tuple[float, ...]
) -> np.ndarray:
    """(answers, levels * classes). Each level's accuracy is fixed, which ties a state to its class's name.

    Only how the right answers and the wrong ones divide among themselves is learnt from `pooled`.
    """
    pooled = pooled + 1 / len(pooled)
    errors = _normalised(pooled * (1 - right)) + _normalised(guesses * (1 - right))
    luck = right.mean(axis=0)
    return np.hstack([_at_accuracy(seen + (1 - seen) * luck, pooled * right, errors) for seen in clarity])


def likeliest_strength(pairs: Pairs, crowd: Crowd, counts: np.ndarray) -> float:
    """The strength under which workers' counts (pairs, width) are likeliest, as Dirichlet-multinomials."""
    n_states = len(crowd.shares)
    workers = np.arange(0, pairs.n_workers, 1 + len(pairs) * n_states // _ENOUGH_CELLS)
    owner, chosen = pairs.of_workers(workers)
    sample = Pairs(owner.astype(np.int32), pairs.answer[chosen], len(workers), pairs.n_answers)
    counts, unit = counts[chosen], replace(crowd, strength=np.ones_like(crowd.strength))
    means = worker_priors(sample, np.zeros(len(workers), np.int32), unit.rows(), counts)[0]
    totals = sample.sum_by_worker(counts)
    means, counts, totals = (table[:, :n_states].ravel() for table in (means, counts, totals))
    evidence = np.array(
        [
            log_rising(each * means, counts) - log_rising(np.full_like(totals, each), totals)
            for each in _STRENGTHS
        ]
    )
    # The posterior mean of its logarithm moves smoothly with the data, where the best of a grid would jump.
    weights = np.exp(evidence - evidence.max())
    return float(np.exp(np.average(np.log(_STRENGTHS), weights=weights)))


def _at_accuracy(accuracy: float | np.ndarray, hits: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Columns that give `accuracy` to the right answers, in the proportions of `hits`, and the rest to `errors`."""
    return _normalised(accuracy * _normalised(hits) + (1 - accuracy) * _normalised(errors))


def _normalised(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(columns.sum(axis=0), 1e-300)
