"""Dempster-Shafer aggregation of crowd labels."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ibcc.data.gold import as_gold
from ibcc.data.ids import match, plain_index
from ibcc.data.labels import Labels
from ibcc.data.problem import Problem, as_list
from ibcc.errors import listing, notify
from ibcc.fusion.evidence.combination import Beliefs, Lattice
from ibcc.fusion.evidence.mass import Frame, Subset, spelling
from ibcc.fusion.profiles import Floats
from ibcc.models.base import Aggregator, hold_gold
from ibcc.models.voting import LEAST_WEIGHT, by_worker, worker_accuracy
from ibcc.readers.frames import load_gold

# Few enough for a block's arrays to stay in the cache.
_CELLS_AT_ONCE = 65_536


class SubsetAggregator(Aggregator):
    """An aggregator for which each answer is a subset of the classes.

    "A or B" and "don't know" are read as `Frame` describes, unless `classes` or the gold make them classes.
    `answer_map` may point an answer to a list of classes, or to such words. Any other answer that is no class rules
    nothing out. After a fit, `subsets_` gives each answer's classes and `weights_` each worker's weight.
    """

    learns_from_gold = True

    def pose(self, labels: Labels, gold: Any) -> Problem:
        gold = load_gold(gold)
        certain = as_list(self.classes) or ([] if gold is None else list(as_gold(gold).unique()))
        targets = {answer: as_list(to) for answer, to in (self.answer_map or {}).items()}
        named = [name for names in targets.values() for name in names]
        frame = Frame(dict.fromkeys([*labels.answers, *certain, *named]))
        reserved = set(map(spelling, certain))

        def is_worded(name: Any) -> bool:
            return frame.read_words(name) is not None and spelling(name) not in reserved

        mapped = match(labels.answers, plain_index(list(targets)), ignore_case=True) >= 0
        if worded := list(filter(is_worded, labels.answers[~mapped])):
            notify(
                f"These answers are read as subsets of the classes: {listing(worded)}. "
                "To make one a class, name it with --classes (classes= in Python)."
            )
        if self.classes is None and (partial := list(filter(frame.is_partly_known, labels.answers[~mapped]))):
            notify(
                f"{listing(partial)} is taken as a class, as some of its parts are no class. "
                "To read it as a subset, name all the classes with --classes (classes= in Python)."
            )
        # To the problem, an answer that names several classes points to none.
        several = [answer for answer, names in targets.items() if len(names) != 1 or is_worded(names[0])]
        answer_map = {name: name for name in named if not is_worded(name)}
        answer_map |= {answer: names[0] for answer, names in targets.items() if answer not in several}
        abstain = [*as_list(self.abstain), *several, *worded]
        return Problem.build(
            labels, gold, classes=self.classes, abstain=abstain, answer_map=answer_map or None
        )

    def _read_subsets(self, problem: Problem) -> tuple[Frame, list[Subset]]:
        """The frame, and each answer's subset of it."""
        frame, answers = Frame(problem.classes), problem.labels.answers
        keys, targets = list(self.answer_map or {}), list((self.answer_map or {}).values())
        entry = match(answers, plain_index(keys), ignore_case=True)

        def subset(answer: Any, code: int, at: int) -> Subset:
            if code >= 0:
                return frozenset([frame.classes[code]])
            return (frame.read_words(answer) if at < 0 else frame.find(as_list(targets[at]))) or frame.whole

        subsets = list(map(subset, answers, problem.answer_class, entry))
        self.subsets_ = dict(zip(answers, subsets, strict=True))
        return frame, subsets


def score_items(problem: Problem, weights: Floats, score: Callable[[Floats], Floats]) -> Floats:
    """Scores, items x classes, from `score` of the workers' weights summed by item and answer.

    Gold items are held at their class.
    """
    return hold_gold(_map_tallies(problem.labels, weights, score), problem.gold)


def _map_tallies(labels: Labels, weights: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """Apply a function to the summed weights, items x answers, of one block of items at a time."""
    start, order = labels.by_item
    n_items, n_answers = len(labels.items), len(labels.answers)
    step = max(1, _CELLS_AT_ONCE // n_answers)
    results = []
    for first in range(0, n_items, step):
        last = min(first + step, n_items)
        rows = order[start[first] : start[last]]
        cell = np.repeat(np.arange(last - first) * n_answers, np.diff(start[first : last + 1]))
        tally = np.bincount(
            cell + labels.answer[rows], weights[labels.worker[rows]], (last - first) * n_answers
        )
        results.append(function(np.asarray(tally, dtype=float).reshape(-1, n_answers)))
    return np.concatenate(results)


class DempsterShafer(SubsetAggregator):
    """Each label puts its worker's reliability on the answer's subset, and the rest on the whole frame.

    Dempster's rule combines an item's labels, and `proba_` holds the pignistic probabilities. A worker of
    accuracy a (see `worker_accuracy`, which uses any gold) among C classes has the reliability
    (a - 1/C) / (1 - 1/C), the share of answers that are more than a guess. It is always below 1, so
    workers are never in total conflict. `beliefs_` has each item's masses, belief, plausibility and conflict.
    """

    def _fit(self, problem: Problem) -> Floats:
        self.__dict__.pop("beliefs_", None)
        self._lattice = Lattice(*self._read_subsets(problem))
        chance = 1 / max(len(problem.classes), 2)
        reliability = np.maximum((worker_accuracy(problem) - chance) / (1 - chance), LEAST_WEIGHT)
        self.weights_ = by_worker(problem, reliability)
        return score_items(
            problem, -np.log1p(-reliability), lambda tally: self._lattice.pignistic(self._masses(tally)[0])
        )

    @cached_property
    def beliefs_(self) -> Beliefs:
        """What the labels alone say of each item, gold items too. Built when first asked for."""
        labels, evidence = self.problem_.labels, -np.log1p(-self.weights_.to_numpy())
        fused = _map_tallies(labels, evidence, lambda tally: np.column_stack(self._masses(tally)))
        return Beliefs(self._lattice, self.proba_.index, fused[:, :-1], fused[:, -1])

    def _masses(self, tally: Floats) -> tuple[Floats, Floats]:
        # A label's commonality is 1 within its subset and 1 - reliability outside it.
        return self._lattice.masses(tally @ self._lattice.implied - tally.sum(axis=1, keepdims=True))
