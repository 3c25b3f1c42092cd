"""The top of the default model's hierarchy: its constants, and the crowd from which each worker is drawn.

Arrays have a column per state: level * classes + class. The plain model has one level.
"""

from dataclasses import dataclass, replace

import numpy as np

from ibcc.kernels.blocks import Pairs
from ibcc.kernels.hierarchy import CrowdRows, log_rising, worker_priors
from ibcc.kernels.rows import as_table
from ibcc.models.auto.screening import Screening
from ibcc.models.engine import Design

# A strength that no number of labels outweighs.
_FIXED = 1e30
_STRENGTHS = 2.0 ** np.arange(1, 10)
# Counts that suffice to settle one number, the strength.
_ENOUGH_CELLS = 200_000
# If a stray answer were a class, its workers would have agreed on it: it is allowed this part of the usual errors.
_STRAY_ERRORS = 0.01


@dataclass(frozen=True)
class Constants:
    """What was chosen on data. docs/default-model.md gives the reason for each."""

    assumed_accuracy: float = 0.85
    """The crowd's accuracy before any labels are compared. It is worth one label."""
    least_lead: float = 0.4
    """The crowd beats chance on each class by at least this part of its lead over all classes."""
    answer_strength: float = 3.0
    """In the plain model, pseudo-labels per answer in each row of a worker's prior."""
    least_strength: float = 40.0
    """The least in such a row. With fewer, matrices are so noisy that halving a common class fits better."""
    skill_strength: float = 20.0
    """Pseudo-labels that hold a worker's overall accuracy at the crowd's."""
    habit_strength: float = 0.25
    """Pseudo-labels, for each answer, that hold a worker's liking for it at the crowd's."""
    clarity: tuple[float, ...] = (0.1, 0.5, 0.9)
    """At each level of difficulty, the chance that a typical worker sees the class and need not guess."""
    anchor_items: float = 300.0
    """With this many items that teach, the class shares are drawn halfway to those of simpler methods."""
    level_anchor: float = 0.3
    """How far those of the model with levels are drawn to them, however many items there are."""
    weighing_labels: float = 75.0
    """The two models are weighted by their likelihoods for this many held-out labels."""
    least_correlation: float = 0.03
    """Between two errors on one item, in any crowd."""
    visible_correlation: float = 4.0
    """What is added for each unit of correlation that still shows once the classes have been fitted."""
    hidden_correlation: float = 0.6
    """What is added, times the error rate of a guess, where three labels an item can show none."""
    level_correlation: float = 0.5
    """The part of the correlation that the levels leave unexplained."""
    share_power: float = 0.4
    """Tempering leads towards the class shares raised to this power."""
    vote_correlation: float = 0.15
    """The visible correlation at which the models give way wholly to the vote."""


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
    n_options: int
    """The answers that are in use. Typos are not."""
    skill_strength: float = _FIXED
    habit_strength: float = _FIXED

    @classmethod
    def given(cls, design: Design, shares: np.ndarray) -> "Crowd":
        """The user's confusion prior, exactly as it was given."""
        strength = design.prior.matrices.sum(axis=2)
        means = (design.prior.matrices / strength[:, :, None]).transpose(0, 2, 1)
        return cls(means, strength, design.right, shares, len(design.answer_class))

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
            self.n_options,
            float(self.skill_strength),
            float(self.habit_strength),
        )


class CrowdUpdate:
    """Makes a crowd from `pooled` (answers, classes), the counts of all workers and levels.

    On an `ordered` scale, each step away from the class is expected to halve an answer's chance.
    """

    def __init__(self, screening: Screening, ordered: bool, constants: Constants) -> None:
        design, in_use, stray = screening.design, screening.in_use, screening.stray
        self.right, self.constants, self._in_use = design.right, constants, in_use[:, None]
        # Two labels an item cannot show on which class the crowd does worse, so the floor rises to meet the mean.
        self._lead = (
            constants.least_lead + (1 - constants.least_lead) * np.clip(3 - screening.company, 0, 1) ** 2
        )
        n_right = self.right.sum(axis=0)
        self.n_options = int(max(in_use.sum(), n_right.max() + 1))
        self._luck, self._leeway = n_right / self.n_options, np.where(stray, _STRAY_ERRORS, 1.0)
        self._wrong = 1 - self.right
        if ordered:
            steps = np.abs(design.answer_class[:, None] - np.arange(design.n_classes))
            self._wrong *= np.where(design.answer_class[:, None] < 0, 0.5, np.maximum(0.5**steps, 1e-6))

    def plain(self, pooled: np.ndarray, shares: np.ndarray) -> Crowd:
        """Each class has its own accuracy, which starts at the crowd's over all classes."""
        constants, hits, seen = self.constants, (pooled * self.right).sum(axis=0), pooled.sum(axis=0)
        overall = (hits.sum() + constants.assumed_accuracy) / (seen.sum() + 1)
        borrowed = constants.answer_strength
        accuracy = (hits + borrowed * overall + constants.assumed_accuracy) / (seen + borrowed + 1)
        # Without a floor, a rare class can come to stand for noise, or for the hard items of a common one.
        floor = np.minimum(self._luck + self._lead * (overall - self._luck), overall)
        means = self._means(np.maximum(accuracy, floor), pooled, self._errors(pooled))
        return self._crowd(means, max(borrowed * self.n_options, constants.least_strength), shares)

    def levels(self, pooled: np.ndarray, shares: np.ndarray, strength: float) -> Crowd:
        """Each level's accuracy is fixed, which ties a state to its class's name.

        The harder the level, the more of its errors are guesses. Otherwise a class's hard items could be
        another class's in disguise.
        """
        errors, guesses = self._errors(pooled), _normalised(self._wrong * self._in_use)
        means = [
            self._means(seen + (1 - seen) * self._luck, pooled, seen * errors + (1 - seen) * guesses)
            for seen in self.constants.clarity
        ]
        return self._crowd(np.hstack(means), strength, shares)

    def _errors(self, pooled: np.ndarray) -> np.ndarray:
        """How each class's errors fall: as its own did, as all classes' did, and one of them anywhere."""
        own = pooled * (1 - self.right)
        usual = _normalised((own.sum(axis=1, keepdims=True) + 1) * self._wrong)
        return _normalised(own + self.n_options * usual + self._wrong / self.n_options)

    def _means(self, accuracy: np.ndarray, pooled: np.ndarray, errors: np.ndarray) -> np.ndarray:
        error_rate, hits = (1 - accuracy) * self._leeway, (pooled + 1) * self.right
        return _normalised((1 - error_rate) * _normalised(hits) + error_rate * _normalised(errors))

    def _crowd(self, means: np.ndarray, strength: float, shares: np.ndarray) -> Crowd:
        right = np.tile(self.right, len(shares) // self.right.shape[1])
        tilts = self.constants.skill_strength, self.constants.habit_strength
        return Crowd(means[None], np.full((1, len(shares)), strength), right, shares, self.n_options, *tilts)


def likeliest_strength(pairs: Pairs, heeded: np.ndarray, crowd: Crowd, counts: np.ndarray) -> float:
    """The strength under which the `heeded` pairs' counts (pairs, width) are likeliest, as Dirichlet-multinomials."""
    n_states, heeded = len(crowd.shares), heeded & counts.any(axis=1)
    workers = np.flatnonzero(np.bincount(pairs.worker[heeded], minlength=1))
    workers = workers[:: 1 + np.count_nonzero(heeded) * n_states // _ENOUGH_CELLS]
    owner, chosen = pairs.of_workers(workers)
    sample = Pairs(owner.astype(np.int32), pairs.answer[chosen], len(workers), pairs.n_answers)
    counts, unit = (
        counts[chosen] * heeded[chosen, None],
        replace(crowd, strength=np.ones_like(crowd.strength)),
    )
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


def _normalised(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(columns.sum(axis=0), 1e-300)
