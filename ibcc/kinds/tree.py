"""Which questions are asked only after certain answers, and what that means for their results."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.ids import encode, match
from ibcc.data.labels import Labels
from ibcc.data.question import Question
from ibcc.errors import collect_notices, listing, notify
from ibcc.kinds.base import Context, QuestionModel
from ibcc.models.estimator import IBCC
from ibcc.text import quoted

Key = str | None
Links = dict[Key, tuple[Any, ...] | None]
"""The questions that lead to one, each with the answers that do, or None for any."""
Results = Mapping[Key, QuestionModel]

NOT_APPLICABLE = "not applicable"
# The share of classifications that may break a rule, through a slip or an old version, without refuting it.
_ODD = 0.1
# A question that most people skip is optional, and counts as hidden only where next to nobody answers it.
_ODD_IF_OPTIONAL = 0.02


class Tree:
    """The links between a project's questions.

    They are the platform's where it gives them and the classifications bear them out. Otherwise they are
    learnt from who was asked what. A link that leads back to an earlier question is dropped.

    Attributes
    ----------
    questions : dict
        The questions by key, each after all that lead to it.
    links : dict
        For each question's key, the keys that lead to it, each with the answers that do, or None for any.
    learnt : set
        The keys whose links were learnt.
    """

    def __init__(self, questions: Sequence[Question]) -> None:
        paths = _Paths(questions)
        declared = {key: paths.declared(key) for key in paths.questions}
        parents = {key: paths.gates(key) if links is None else links for key, links in declared.items()}
        self.links: dict[Key, Links] = {}
        self.learnt: set[Key] = set()
        while waiting := [key for key in parents if key not in self.links]:
            key = self._next_of(waiting, parents, paths)
            earlier = [parent for parent in parents[key] if parent in self.links]
            if (links := declared[key]) is not None:
                self.links[key] = {parent: links[parent] for parent in earlier}
            else:
                self.links[key] = paths.links_through(key, self._with_ancestors(earlier))
                self.learnt |= {key} if self.links[key] else set()
        self.questions = {key: paths.questions[key] for key in self.links}
        self._given_parent: dict[QuestionModel, pd.DataFrame] = {}

    def _next_of(self, waiting: list[Key], parents: Mapping[Key, Collection[Key]], paths: "_Paths") -> Key:
        for key in waiting:
            if all(parent in self.links for parent in parents[key]):
                return key
        # What is left starts with a loop, which is entered at its busiest question.
        entrances = [key for key in waiting if any(parent in self.links for parent in parents[key])]
        return max(entrances or waiting, key=lambda key: len(paths.questions[key].labels))

    def _with_ancestors(self, keys: Collection[Key]) -> list[Key]:
        """These keys and all that lead to them, parents first."""
        found = set(keys)
        for key in reversed(self.links):
            if key in found:
                found |= self.links[key].keys()
        return [key for key in self.links if key in found]

    def is_conditional(self, key: Key) -> bool:
        """Whether some answer keeps this question from being asked."""
        return any(
            answers is not None for one in self._with_ancestors([key]) for answers in self.links[one].values()
        )

    @property
    def branches(self) -> bool:
        """Whether any question is conditional."""
        return any(map(self.is_conditional, self.links))

    @property
    def source(self) -> str:
        """Where the links came from, in words."""
        learnt = [key for key in self.links if key in self.learnt]
        if len(learnt) == sum(map(bool, self.links.values())):
            return "learnt from who was asked what"
        return "from the workflow" + f", but learnt for {', '.join(map(str, learnt))}" * bool(learnt)

    def condition(self, key: Key) -> str:
        """When a question is asked, in words."""
        ways = [
            f"{parent}" if answers is None else f"{parent} = {' or '.join(map(quoted, answers))}"
            for parent, answers in self.links[key].items()
        ]
        return f"after {', or '.join(ways)}" if ways else "of everyone"

    def lines(self) -> list[str]:
        """The tree in words, or nothing if it does not branch."""
        asked = [f"- {key} is asked {self.condition(key)}." for key in self.links]
        return [f"The decision tree, {self.source}:", *asked] if self.branches else []

    def n_results(self, key: Key, results: Results) -> int:
        """The number of subjects that have a result for this question."""
        return int(self.restrict(key, results[key].items(), results)["status"].ne(NOT_APPLICABLE).sum())

    def __repr__(self) -> str:
        return "\n".join(self.lines()) or "Every question is asked of everyone."

    def with_labels(self, questions: Sequence[Question]) -> "Tree":
        """The same links between the same questions, holding other labels."""
        other = copy(self)
        other.questions = self.questions | {question.key: question for question in questions}
        other._given_parent = {}
        return other

    def applies(self, question: Question, context: Context) -> pd.Series | None:
        """On the items that the earlier results lead to, the chance that the question applies. None if it must."""
        if not self.is_conditional(question.key):
            return None
        labels = question.labels
        chance, reached = self.reach(question.key, labels.items, context.earlier)
        is_known = has_gold(question, context, labels.items)
        chance[is_known], reached[is_known] = 1, True
        applies = pd.Series(chance, labels.items.rename("item"))
        return applies[reached] if reached.any() else applies

    def reach(self, key: Key, items: pd.Index, results: Results) -> tuple[np.ndarray, np.ndarray]:
        """For these items, the chance that the question applies, and whether the earlier results lead to it."""
        chance: dict[Key, np.ndarray] = {}
        reached: dict[Key, np.ndarray] = {}
        for child in self._with_ancestors([key]):
            is_first = not self.links[child]
            chance[child], reached[child] = np.full((2, len(items)), float(is_first))
            untold, fallback = np.ones(len(items), bool), np.zeros(len(items))
            for parent, answers in self.links[child].items():
                step, taken, told = self._step(results.get(parent), answers, items)
                # A classification arrives by one link only, so their chances add up.
                chance[child] = np.minimum(chance[child] + chance[parent] * step, 1)
                reached[child] = np.maximum(reached[child], reached[parent] * taken)
                untold &= ~told
                fallback = np.maximum(fallback, reached[parent] * chance[parent])
            # Where no parent has a result, as before it was added, it is enough that someone got here.
            untold &= (fallback > 0) & (self.questions[child].labels.items.get_indexer(items) >= 0)
            chance[child][untold], reached[child][untold] = fallback[untold], 1
        return chance[key], reached[key] > 0

    def _step(
        self, parent: Any, answers: tuple[Any, ...] | None, items: pd.Index
    ) -> tuple[Any, Any, np.ndarray]:
        """By item: the chance that the parent's truth leads on, whether its result does, and whether it was asked."""
        if answers is None:
            return 1.0, True, np.ones(len(items), bool)
        if parent is None:
            return 0.0, False, np.zeros(len(items), bool)
        problem, proba = parent.model.problem_, self.given_parent(parent)
        leading = problem.answer_class[
            match(problem.labels.answers, pd.Index(answers), ignore_case=True) >= 0
        ]
        leads = np.isin(np.arange(len(problem.classes)), leading)
        rows = proba.index.get_indexer(items)
        taken = np.append(leads[parent.chosen], False)[parent.proba.index.get_indexer(items)]
        return np.append(proba.to_numpy() @ leads, self._if_unasked(parent) @ leads)[rows], taken, rows >= 0

    def _if_unasked(self, choice: Any) -> np.ndarray:
        """A choice's probabilities where nobody got that far: its usual ones. A first question was simply absent."""
        return choice.proba.mean().to_numpy() * self.is_conditional(choice.question.key)

    def given_parent(self, choice: Any) -> pd.DataFrame:
        """A choice's probabilities if it applies, on every item on which anyone answered it."""
        if choice not in self._given_parent:
            model, proba, labels = choice.model, choice.proba, self.questions[choice.question.key].labels
            if not model.gives_probabilities:
                proba = pd.DataFrame(np.eye(proba.shape[1])[choice.chosen], proba.index, proba.columns)
            is_known = match(labels.answers, model.problem_.labels.answers, ignore_case=True) >= 0
            rest = ~labels.items.isin(proba.index)[labels.item] & is_known[labels.answer]
            if rest.any() and isinstance(model, IBCC):
                with collect_notices(quiet=True):
                    proba = pd.concat([proba, model.predict_proba(labels.take(rest))])
            self._given_parent[choice] = proba
        return self._given_parent[choice]

    def restrict(self, key: Key, items: pd.DataFrame, results: Results) -> pd.DataFrame:
        """A question's part of subjects.csv, blank where it does not apply, with the chances along the path."""
        if not self.is_conditional(key):
            return items
        chance, reached = self.reach(key, items.index, results)
        known, labels = (items["status"] == "gold").to_numpy(), self.questions[key].labels
        chance, reached = np.where(known, 1.0, chance), reached | known
        shown = {name: _blanked(items[name], reached) for name in items.columns.difference(["status", "n"])}
        return items.assign(
            **shown,
            status=items["status"].where(reached, NOT_APPLICABLE),
            n=np.append(np.bincount(labels.item), 0)[labels.items.get_indexer(items.index)],
            p_applies=chance,
            p_path=chance * shown["p"],
        )

    def probabilities(self, items: pd.Index, results: Results) -> pd.DataFrame:
        """For each answer of each choice, `T_answer` if it applies, and `T_answer_path` along the whole path."""
        columns = {}
        for key, result in results.items():
            if result.question.kind == "choice":
                chance, proba = self.reach(key, items, results)[0], self.given_parent(result)
                for (name, given), usual in zip(
                    proba.reindex(items).items(), self._if_unasked(result), strict=True
                ):
                    columns[f"{key}_{name}"] = given
                    if self.is_conditional(key):
                        columns[f"{key}_{name}_path"] = chance * given.fillna(usual)
        return pd.DataFrame(columns, items)


def has_gold(question: Question, context: Context, items: pd.Index) -> np.ndarray:
    """Whether any source gives each of these items a known answer to the question."""
    found = np.zeros(len(items), bool)
    for known in (question.labels.gold, *(source.known for source in context.gold)):
        if isinstance(known, pd.DataFrame):
            known = (known.set_index("item") if "item" in known else known).filter(["truth"])
        if known is not None and len(ids := known.dropna().index.unique()):
            found |= match(items, ids) >= 0
    return found


def narrowed(question: Question, context: Context, applies: pd.Series | None) -> tuple[Question, Context]:
    """The question on the items of `Tree.applies`, so that its tables, counts and findings are about those alone."""
    if applies is None:
        return question, context
    labels = question.labels
    labels = labels.without({NOT_APPLICABLE: ~labels.items.isin(applies.index)[labels.item]})
    return replace(question, labels=labels), replace(context, applies=applies)


def _blanked(column: pd.Series, kept: np.ndarray) -> pd.Series:
    """The column, missing where it is not kept. Whole numbers and truth values stay what they are."""
    return (column.convert_dtypes() if column.dtype.kind in "biu" else column).where(kept)


class _Paths:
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
        (strays, stopped), (hits, passed) = (
            (going_on[side].sum(), given[side].sum()) for side in (stops, ~stops)
        )
        evidence = _fit(strays, stopped) + _fit(hits, passed) - _fit(strays + hits, stopped + passed)
        is_hidden = rate >= 0.5 or (rate >= _ODD and strays <= _ODD_IF_OPTIONAL * hits)
        # Saying which answers stop costs a bit each, and the second rate about two nats.
        return stops & (is_hidden and evidence > len(stops) * np.log(2) + 2)


def _among(answer: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Whether each answer's code is marked in `chosen`. No answer, -1, is not."""
    return np.append(chosen, False)[answer]


def _best_rate(going_on: np.ndarray, given: np.ndarray) -> float:
    """How often a question is asked after the answer that most surely leads to it."""
    return (going_on / (given + 1)).max()


def _fit(hits: int, trials: int) -> float:
    """The log-likelihood of so many hits at their own rate."""
    return sum(count * np.log(count / trials) for count in (hits, trials - hits) if count)


def classifications(questions: Sequence[Question]) -> tuple[Labels, list[np.ndarray]]:
    """A row for each item and worker who answered anything on it, and those rows for each question's labels."""
    keys, ids = [np.zeros(len(question.labels), np.int64) for question in questions], []
    for role in ("item", "worker"):
        own = [getattr(question.labels, f"{role}s") for question in questions]
        codes, everyone = encode(own[0].append(own[1:]))
        ids.append(everyone)
        for key, question, code in zip(
            keys, questions, np.split(codes, np.cumsum(list(map(len, own)))), strict=False
        ):
            key *= len(everyone)
            key += code[getattr(question.labels, role)]
    rows, pairs = pd.factorize(np.concatenate(keys))
    item, worker = (codes.astype(np.int32) for codes in np.divmod(pairs, len(ids[1])))
    seen = Labels(item, worker, np.zeros(len(item), np.int32), ids[0], ids[1], pd.Index([""]))
    return seen, np.split(rows, np.cumsum(list(map(len, keys)))[:-1])
