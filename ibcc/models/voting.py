"""The usual baselines: the vote and the mean score, plain or with a weight for each worker."""

from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.ids import as_numbers
from ibcc.data.problem import Problem
from ibcc.errors import InputError
from ibcc.kernels.compile import kernel
from ibcc.models.base import Aggregator, hold_gold

MEMORY = 100
# A worker's accuracy starts at a wider estimate that is worth this many labels.
PRIOR_LABELS = 5
# Workers who do no better than chance still decide items that no one else saw.
LEAST_WEIGHT = 0.01


def answer_scale(problem: Problem) -> np.ndarray:
    """Return float64 (answers, classes), whose rows sum to 1.

    An answer gives 1 to its class, and one that points to no class gives all classes the same.
    Where several numbers point to two classes in order, the scores follow the numbers in a straight
    line that passes 0.5 where the class changes: -1 | 1, 3 give the upper class 1/3 | 2/3, 1.
    """
    scale = problem.agreement.T.copy()
    pointing = problem.answer_class >= 0
    scale[~pointing] = 1 / len(problem.classes)
    if len(problem.classes) == 2 and pointing.sum() > 2:
        values, sides = as_numbers(problem.labels.answers[pointing]), problem.answer_class[pointing]
        if values is not None and np.count_nonzero(np.diff(sides[np.argsort(values)])) == 1:
            upper = sides[values.argmax()]
            centred = values - (values[sides == upper].min() + values[sides != upper].max()) / 2
            score = 0.5 + centred / (2 * np.abs(centred).max())
            scale[pointing, upper], scale[pointing, 1 - upper] = score, 1 - score
    return scale


def settle(scores: np.ndarray) -> np.ndarray:
    """Round in place to 12 decimals, so that the order in which labels were added breaks no tie."""
    return np.round(scores, 12, out=scores)


def sequential_losses(problem: Problem, beta: float) -> np.ndarray:
    """Each worker's total loss on their last 100 gold items.

    Gold items are taken in order of their first label's time, or else of their ids. On each, a worker
    loses (1 - s)(1 - y): s is their score for the true class, and y the weighted mean of those scores
    under the weights beta^loss so far.
    """
    labels = problem.labels
    rows = np.flatnonzero(problem.gold[labels.item] >= 0)
    if labels.time is not None:
        rows = rows[np.argsort(labels.time[rows], kind="stable")]
    _, first, item = np.unique(labels.item[rows], return_index=True, return_inverse=True)
    turn = item if labels.time is None else labels.time[rows[first]].argsort(kind="stable").argsort()[item]
    rows = rows[np.argsort(turn, kind="stable")]
    worker = labels.worker[rows]
    by_worker = np.argsort(worker, kind="stable")
    forgotten = np.full(len(rows), -1)
    same = worker[by_worker[MEMORY:]] == worker[by_worker[:-MEMORY]]
    forgotten[by_worker[MEMORY:][same]] = by_worker[:-MEMORY][same]
    score = answer_scale(problem)[labels.answer[rows], problem.gold[labels.item[rows]]]
    start = np.r_[0, np.bincount(turn).cumsum()]
    return _running_losses(start, worker, score, forgotten, len(labels.workers), float(beta))


@kernel
def _running_losses(
    start: np.ndarray,
    worker: np.ndarray,
    score: np.ndarray,
    forgotten: np.ndarray,
    n_workers: int,
    beta: float,
) -> np.ndarray:
    """Visit each item's rows in turn. A row's loss replaces that of row `forgotten`, if there is one."""
    total, loss = np.zeros(n_workers), np.zeros(len(worker))
    for item in range(len(start) - 1):
        rows = range(start[item], start[item + 1])
        least = np.inf
        for row in rows:
            least = min(least, total[worker[row]])
        weighted = weights = 0.0
        for row in rows:
            weight = beta ** (total[worker[row]] - least)
            weighted += weight * score[row]
            weights += weight
        for row in rows:
            loss[row] = (1 - score[row]) * (1 - weighted / weights)
            total[worker[row]] += loss[row] - (loss[forgotten[row]] if forgotten[row] >= 0 else 0.0)
    return total


class Vote(Aggregator):
    """Majority vote. `proba_` holds the vote shares. Answers that point to no class do not count."""

    def _fit(self, problem: Problem) -> np.ndarray:
        return vote_shares(problem)


class MeanScore(Aggregator):
    """The mean of an item's answers on the answer scale (see `answer_scale`), one class against the rest."""

    gives_probabilities = False

    def _fit(self, problem: Problem) -> np.ndarray:
        return settle(mean_scores(problem))


class WeightedVote(Aggregator):
    """A vote in which a worker of accuracy a weighs ln((classes - 1)·a / (1 - a)).

    That is the best weight for workers who err independently. `weights_` holds it by worker;
    `worker_accuracy` says how a is measured, with or without gold.
    """

    gives_probabilities = False
    learns_from_gold = True

    def _fit(self, problem: Problem) -> np.ndarray:
        accuracy = worker_accuracy(problem)
        weights = np.log(max(len(problem.classes) - 1, 1) * accuracy / (1 - accuracy)).clip(LEAST_WEIGHT)
        self.weights_ = by_worker(problem, weights)
        return hold_gold(settle(vote_shares(problem, weights[problem.labels.worker])), problem.gold)


class WeightedSum(Aggregator):
    """The mean score with a weight of beta^loss for each worker, held in `weights_`.

    The loss is the worker's error rate (see `worker_accuracy`), over log10(classes) if that exceeds 1.
    With `sequential`, it is instead the published running total over gold items (see `sequential_losses`),
    which penalises busy workers.
    """

    gives_probabilities = False
    learns_from_gold = True

    def __init__(
        self,
        classes: Any = None,
        abstain: Any = None,
        answer_map: Any = None,
        beta: float = 0.01,
        sequential: bool = False,
    ) -> None:
        super().__init__(classes, abstain, answer_map)
        self.beta = beta
        self.sequential = sequential

    def _fit(self, problem: Problem) -> np.ndarray:
        if not 0 < self.beta <= 1:
            raise InputError(f"beta is {self.beta}. Give a number above 0 and up to 1, such as 0.01.")
        if self.sequential:
            loss = sequential_losses(problem, self.beta)
        else:
            # Among many classes, agreement is seldom luck, so one good worker should not outweigh several.
            loss = (1 - worker_accuracy(problem)) / np.log10(max(len(problem.classes), 10))
        weights = (self.beta ** (loss - loss.min())).clip(np.finfo(np.float64).tiny)
        self.weights_ = by_worker(problem, weights)
        return hold_gold(settle(mean_scores(problem, weights[problem.labels.worker])), problem.gold)


def vote_shares(problem: Problem, weights: np.ndarray | None = None) -> np.ndarray:
    """Each class's share of each item's votes, (items, classes). `weights` has one entry per label."""
    tally = _tally(problem, weights)
    tally[~tally.any(axis=1)] = 1
    tally /= np.einsum("ij->i", tally)[:, None]
    return tally


def mean_scores(problem: Problem, weights: np.ndarray | None = None) -> np.ndarray:
    """Each item's mean score on the answer scale, (items, classes). `weights` has one entry per label."""
    labels, n_classes = problem.labels, len(problem.classes)
    # An answer's scores are a floor for all classes plus a lead for its own, so no label costs a whole row.
    scale = answer_scale(problem)
    lead = (scale.max(axis=1) - scale.min(axis=1))[labels.answer]
    tally = _tally(problem, lead if weights is None else lead * weights)
    tally /= np.bincount(labels.item, weights)[:, None]
    tally += (1 - np.einsum("ij->i", tally)[:, None]) / n_classes
    return tally.clip(0, 1, out=tally)


def worker_accuracy(problem: Problem) -> np.ndarray:
    """Each worker's share of right answers, strictly between 0 and 1.

    It is their agreement with the vote, shrunk towards the crowd's. Where there is gold, it is their
    accuracy on gold items, shrunk towards that agreement.
    """
    labels, n_workers = problem.labels, len(problem.labels.workers)
    said = problem.answer_class[labels.answer]
    counted = said >= 0
    item, worker, said = labels.item[counted], labels.worker[counted], said[counted]

    def shrink(worker: np.ndarray, right: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
        hits = np.bincount(worker, right, n_workers) + PRIOR_LABELS * prior
        return hits / (np.bincount(worker, minlength=n_workers) + PRIOR_LABELS)

    agreed = _share_of_win(*labels.by_item, problem.answer_class[labels.answer], len(problem.classes))[
        counted
    ]
    accuracy = shrink(worker, agreed, (agreed.sum() + 1) / (len(agreed) + 2))
    truth = problem.gold[item]
    return shrink(worker[truth >= 0], (said == truth)[truth >= 0], accuracy)


@kernel
def _share_of_win(start: np.ndarray, order: np.ndarray, said: np.ndarray, n_classes: int) -> np.ndarray:
    """(labels,): 1 for one that names the class with most votes on its item, shared among classes that tie."""
    share, votes = np.zeros(len(said)), np.zeros(n_classes + 1, np.int64)
    for item in range(len(start) - 1):
        rows = order[start[item] : start[item + 1]]
        most = n_winners = 0
        for row in rows:
            if said[row] >= 0:
                votes[said[row]] += 1
                if votes[said[row]] > most:
                    most, n_winners = most + 1, 0
                n_winners += votes[said[row]] == most
        for row in rows:
            if said[row] >= 0 and votes[said[row]] == most:
                share[row] = 1 / n_winners
        for row in rows:
            votes[said[row]] = 0
    return share


def _tally(problem: Problem, weights: np.ndarray | None = None) -> np.ndarray:
    labels, n_classes = problem.labels, len(problem.classes)
    cell = labels.item * np.int64(n_classes) + problem.answer_class.clip(0)[labels.answer]
    if (problem.answer_class < 0).any():
        counted = (problem.answer_class >= 0)[labels.answer]
        weights = counted if weights is None else weights * counted
    tally = np.bincount(cell, weights, len(labels.items) * n_classes)
    return tally.astype(np.float64, copy=False).reshape(-1, n_classes)


def by_worker(problem: Problem, weights: np.ndarray) -> pd.Series:
    """Weights as `weights_` holds them."""
    return pd.Series(weights, index=problem.labels.workers.rename("worker"), name="weight")
