"""The links between a project's questions, as the paths that workers took through them show."""

from collections.abc import Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.ids import encode, match
from ibcc.data.labels import Labels
from ibcc.data.question import Question
from ibcc.errors import listing, notify
from ibcc.kinds.base import Key

Links = dict[Key, tuple[Any, ...] | None]
"""The questions that lead to one, each with the answers that do, or None for any."""

# The share of classifications that may break a rule, through a slip or an old version, without refuting it.
_ODD = 0.1
# A question that most people skip is optional, and counts as hidden only where next to nobody answers it.
_ODD_IF_OPTIONAL = 0.02


class Paths:
    """The way that each classification took through the questions."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = {question.key: question for question in questions}

    @cached_property
    def visits(self) -> dict[Key, np.ndarray]:
        """By question, the classification to which each row belongs."""
        return dict(zip(self.questions, classifications(list(self.questions.values()))[1], strict=True))

    @cached_property
    def answer(self) -> dict[Key, np.ndarray]:
        """By question and classification: the code of a choice, 0 for any other answer, or -1 for none."""
        size = max(visit.max() for visit in self.visits.values()) + 1
        answers = {key: np.full(size, -1, np.int16) for key in self.questions}
        for key, question in self.questions.items():
            answers[key][self.visits[key]] = question.labels.answer if question.kind == "choice" else 0
        return answers

    @cached_property
    def time(self) -> np.ndarray:
        """When each classification was made, as a number. It is 0 where that is not known."""
        time = np.zeros(max(map(len, self.answer.values())))
        for key, question in self.questions.items():
            if question.labels.time is not None:
                time[self.visits[key]] = np.nan_to_num(question.labels.time.astype(np.float64))
        return time

    def declared(self, key: Key) -> Links | None:
        """The platform's links to this question, or None if there are none that can be used."""
        given = self.questions[key].asked_after
        if not given:
            return None if given is None else {}
        if absent := [parent for parent in given if parent not in self.questions]:
            if deciding := [parent for parent in absent if given[parent]]:
                notify(
                    f"Task {key} is asked only after certain answers to {listing(deciding)}. Without that task, "
                    "its results are given even for subjects to which it does not apply."
                )
            return None
        links: Links = {}
        answered, allowed = np.zeros((2, len(self.answer[key])), bool)
        for parent, answers in given.items():
            names, answer = self.questions[parent].labels.answers, self.answer[parent]
            if answers is not None and self.questions[parent].kind == "choice":
                leads = np.isin(np.arange(len(names)), match(list(answers), names, ignore_case=True))
            else:
                # A shortcut ends the classification, wherever the task's other answers go.
                leads = ~self._stops(parent, key)
            links[parent] = None if leads.all() else tuple(names[leads])
            answered |= answer >= 0
            allowed |= _among(answer, leads)
        asked = self.answer[key] >= 0
        if np.count_nonzero(asked & answered & ~allowed) > _ODD * np.count_nonzero(asked) + 1:
            notify(
                f"Many answers to task {key} do not follow the workflow's links, so its links were learnt."
            )
            return None
        return links

    def gates(self, key: Key) -> list[Key]:
        """The questions with an answer after which this one is not asked."""
        stopped, strength = {}, {}
        for parent in self.questions:
            if (stops := self._stops(parent, key)).any():
                stopped[parent] = _among(self.answer[parent], stops)
                strength[parent] = np.mean(self.answer[key][_among(self.answer[parent], ~stops)] >= 0)
        # An answer may merely go with the real cause. It then stops nobody whom the other gates let through.
        for parent in sorted(stopped, key=strength.__getitem__, reverse=True)[::-1]:
            alone = stopped[parent].copy()
            for other in stopped.keys() - {parent}:
                alone &= ~stopped[other]
            if np.count_nonzero(alone) <= _ODD * np.count_nonzero(stopped[parent]):
                del stopped[parent]
        return list(stopped)

    def links_through(self, key: Key, candidates: Sequence[Key]) -> Links:
        """The answers to `candidates`, which come parents first, that are the last to decide on this question."""
        links: Links = {}
        if not candidates:
            return links
        asked = self.answer[key] >= 0
        explained = np.zeros(len(asked), bool)
        choices = [parent for parent in candidates if self.questions[parent].kind == "choice"]
        rate = max(_best_rate(self._count(parent, asked), self._count(parent)) for parent in choices)
        for parent in reversed(choices):
            going_on = self._count(parent, asked)
            leads = going_on > _ODD * rate * self._count(parent)
            leads &= self._count(parent, asked & explained) <= _ODD * going_on
            if leads.any():
                links[parent] = None if leads.all() else tuple(self.questions[parent].labels.answers[leads])
                explained |= _among(self.answer[parent], leads)
        return dict(reversed(links.items()))

    def _count(self, key: Key, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How often each answer to a choice was given."""
        n_answers = len(self.questions[key].labels.answers)
        return np.bincount(self.answer[key][among] + 1, minlength=n_answers + 1)[1:]

    def _stops(self, parent: Key, key: Key) -> np.ndarray:
        """Which answers to `parent` keep the question from being asked. None do, if chance can explain it."""
        question = self.questions[parent]
        if parent == key or question.kind != "choice" or question.workflow != self.questions[key].workflow:
            return np.zeros(1, bool)
        asked = self.answer[key] >= 0
        going_on, given = self._count(parent, asked), self._count(parent)
        if _best_rate(going_on, given) < 0.5:
            # The question may have been added or removed, so only those count who came while it existed.
            first, last = self.time[asked].min(), self.time[asked].max()
            given = self._count(parent, (first <= self.time) & (self.time <= last))
        rate = _best_rate(going_on, given)
        stops = going_on <= _ODD * rate * given
        strays, stopped = going_on[stops].sum(), given[stops].sum()
        hits, passed = going_on[~stops].sum(), given[~stops].sum()
        evidence = (
            _log_likelihood(strays, stopped)
            + _log_likelihood(hits, passed)
            - _log_likelihood(strays + hits, stopped + passed)
        )
        is_hidden = rate >= 0.5 or (rate >= _ODD and strays <= _ODD_IF_OPTIONAL * hits)
        # Saying which answers stop costs a bit each, and the second rate about two nats.
        return stops & (is_hidden and evidence > len(stops) * np.log(2) + 2)


def _among(answer: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Whether each answer's code is marked in `chosen`. No answer, -1, is not."""
    return np.append(chosen, False)[answer]


def _best_rate(going_on: np.ndarray, given: np.ndarray) -> float:
    """How often a question is asked after the answer that most surely leads to it."""
    return (going_on / (given + 1)).max()


def _log_likelihood(hits: int, trials: int) -> float:
    """The log-likelihood of so many hits at their own rate."""
    return sum(count * np.log(count / trials) for count in (hits, trials - hits) if count)


def classifications(questions: Sequence[Question]) -> tuple[Labels, list[np.ndarray]]:
    """A row for each item and worker who answered anything on it, and those rows for each question's labels."""
    every = [question.labels for question in questions]
    item_codes, items = _pooled([labels.items for labels in every])
    worker_codes, workers = _pooled([labels.workers for labels in every])
    keys = [
        item[labels.item].astype(np.int64) * len(workers) + worker[labels.worker]
        for labels, item, worker in zip(every, item_codes, worker_codes, strict=True)
    ]
    rows, pairs = pd.factorize(np.concatenate(keys))
    item, worker = (codes.astype(np.int32) for codes in np.divmod(pairs, len(workers)))
    seen = Labels(item, worker, np.zeros(len(item), np.int32), items, workers, pd.Index([""]))
    return seen, _split_like(rows, keys)


def _pooled(ids: Sequence[pd.Index]) -> tuple[list[np.ndarray], pd.Index]:
    """The codes of each list of ids in their sorted union, and that union."""
    codes, union = encode(ids[0].append(list(ids[1:])))
    return _split_like(codes, ids), union


def _split_like(values: np.ndarray, parts: Sequence[Sized]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(part) for part in parts[:-1]], dtype=np.intp))
