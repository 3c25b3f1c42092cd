"""Which questions are asked only after certain answers, and what that means for their results."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.data.question import Question
from ibcc.errors import collect_notices
from ibcc.kinds.base import ByTask, Context, Key, QuestionModel
from ibcc.kinds.choice import Choice
from ibcc.kinds.links import Links, Paths
from ibcc.kinds.tables import nullable
from ibcc.models.estimator import IBCC
from ibcc.text import quoted

NOT_APPLICABLE = "not applicable"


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
        paths = Paths(questions)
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
        self._chances_if_asked: dict[Choice, pd.DataFrame] = {}

    def _next_of(self, waiting: list[Key], parents: Mapping[Key, Collection[Key]], paths: Paths) -> Key:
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

    def n_results(self, key: Key, results: ByTask) -> int:
        """The number of subjects that have a result for this question."""
        return int(self.restrict(key, results[key].items(), results)["status"].ne(NOT_APPLICABLE).sum())

    def __repr__(self) -> str:
        return "\n".join(self.lines()) or "Every question is asked of everyone."

    def with_labels(self, questions: Sequence[Question]) -> "Tree":
        """The same links between the same questions, holding other labels."""
        other = copy(self)
        other.questions = self.questions | {question.key: question for question in questions}
        other._chances_if_asked = {}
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

    def reach(self, key: Key, items: pd.Index, results: ByTask) -> tuple[np.ndarray, np.ndarray]:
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
        self, parent: QuestionModel | None, answers: tuple[Any, ...] | None, items: pd.Index
    ) -> tuple[Any, Any, np.ndarray]:
        """By item: the chance that the parent's truth leads on, whether its result does, and whether it was asked."""
        if answers is None:
            return 1.0, True, np.ones(len(items), bool)
        if not isinstance(parent, Choice):
            return 0.0, False, np.zeros(len(items), bool)
        problem, proba = parent.model.problem_, self._if_asked(parent)
        is_leading = match(problem.labels.answers, pd.Index(answers), ignore_case=True) >= 0
        leads = np.isin(np.arange(len(problem.classes)), problem.answer_class[is_leading])
        rows = proba.index.get_indexer(items)
        taken = np.append(leads[parent.chosen], False)[parent.proba.index.get_indexer(items)]
        return np.append(proba.to_numpy() @ leads, self._if_unasked(parent) @ leads)[rows], taken, rows >= 0

    def _if_unasked(self, choice: Choice) -> np.ndarray:
        """A choice's probabilities where nobody got that far: its usual ones. A first question was simply absent."""
        return choice.proba.mean().to_numpy() * self.is_conditional(choice.question.key)

    def _if_asked(self, choice: Choice) -> pd.DataFrame:
        """A choice's probabilities if it applies, on every item on which anyone answered it."""
        if choice not in self._chances_if_asked:
            model, proba, labels = choice.model, choice.proba, self.questions[choice.question.key].labels
            if not model.gives_probabilities:
                proba = pd.DataFrame(np.eye(proba.shape[1])[choice.chosen], proba.index, proba.columns)
            is_known = match(labels.answers, model.problem_.labels.answers, ignore_case=True) >= 0
            rest = ~labels.items.isin(proba.index)[labels.item] & is_known[labels.answer]
            if rest.any() and isinstance(model, IBCC):
                with collect_notices(quiet=True):
                    proba = pd.concat([proba, model.predict_proba(labels.take(rest))])
            self._chances_if_asked[choice] = proba
        return self._chances_if_asked[choice]

    def restrict(self, key: Key, items: pd.DataFrame, results: ByTask) -> pd.DataFrame:
        """A question's part of subjects.csv, blank where it does not apply, with the chances along the path."""
        if not self.is_conditional(key):
            return items
        chance, reached = self.reach(key, items.index, results)
        known, labels = (items["status"] == "gold").to_numpy(), self.questions[key].labels
        chance, reached = np.where(known, 1.0, chance), reached | known
        blanked = nullable(items.drop(columns=["status", "n"]))
        shown = {name: column.where(reached) for name, column in blanked.items()}
        return items.assign(
            **shown,
            status=items["status"].where(reached, NOT_APPLICABLE),
            n=np.append(np.bincount(labels.item), 0)[labels.items.get_indexer(items.index)],
            p_applies=chance,
            p_path=chance * shown["p"],
        )

    def probabilities(self, items: pd.Index, results: ByTask) -> pd.DataFrame:
        """For each answer of each choice, `T_answer` if it applies, and `T_answer_path` along the whole path."""
        columns = {}
        for key, result in results.items():
            if isinstance(result, Choice):
                chance, proba = self.reach(key, items, results)[0], self._if_asked(result)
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


def without_gold(question: Question) -> Question:
    """The question without the gold that came with its labels."""
    return replace(question, labels=replace(question.labels, gold=None))


def narrowed(question: Question, context: Context, applies: pd.Series | None) -> tuple[Question, Context]:
    """The question on the items of `Tree.applies`, so that its tables, counts and findings are about those alone."""
    if applies is None:
        return question, context
    labels = question.labels
    labels = labels.without({NOT_APPLICABLE: ~labels.items.isin(applies.index)[labels.item]})
    return replace(question, labels=labels), replace(context, applies=applies)
