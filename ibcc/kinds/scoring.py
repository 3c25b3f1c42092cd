"""Scoring a survey or a tree whole: a subject is right when every one of its tasks that has gold is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.retirement import LABEL_LIMITS, RetirementRule
from ibcc.data.question import Question
from ibcc.errors import InputError, collect_notices, notify
from ibcc.evaluation.replay import ALL_BY_MODEL, ALL_BY_VOTE, FIXED, POLICY, Replay, summarised
from ibcc.kinds.base import Context, Key, QuestionModel, model_of
from ibcc.kinds.choice import against_voting
from ibcc.kinds.links import classifications
from ibcc.kinds.number import Number
from ibcc.kinds.retirement import judge_subjects
from ibcc.kinds.settings import Settings
from ibcc.kinds.tree import Tree, has_gold, narrowed, without_gold
from ibcc.metrics.intervals import mean_interval, wilson
from ibcc.progress import track
from ibcc.text import count, percent

WHOLE = "whole subject"
# The settings that every method shares.
_KEPT = ("classes", "abstain", "answer_map", "seed", "n_jobs")
Asked = Sequence[tuple[Question, Context]]


class _Blind:
    """A project's tasks without their gold, which is kept aside to score by."""

    def __init__(self, tasks: Asked) -> None:
        self.contexts = {question.key: replace(context, gold=()) for question, context in tasks}
        self.tree = Tree([without_gold(question) for question, _ in tasks])
        self.seen, self.visits = classifications(list(self.tree.questions.values()))
        self.truth: dict[Key, pd.Series] = {}
        self.tolerances: dict[Key, float] = {}
        for question, context in tasks:
            if context.gold or question.labels.gold is not None:
                result = _fitted_with_gold(question, context)
                known = _gold_results(result)
                # An estimate never equals the gold. Where people read off one number, the spread is 0.
                if isinstance(result, Number) and (spread := result.usual_spread):
                    self.tolerances[question.key] = spread
                    notify(
                        f"{question.key or 'A number'} counts as right within {spread:.3g} of the gold, "
                        "which is the usual spread of the answers on a subject."
                    )
                if self.tree.is_conditional(question.key):
                    # Gold on a question that nobody reached has no result to equal it.
                    known = known.reindex(self.seen.items[has_gold(question, context, self.seen.items)])
                self.truth[question.key] = known
        if not any(map(len, self.truth.values())):
            raise InputError(
                "This is scored on gold, and none was given. Give it with --gold (gold= in Python)."
            )

    def fit(
        self, method: str | None, shown: np.ndarray | None = None
    ) -> tuple[Tree, dict[Key, QuestionModel]]:
        """Fit on the classifications that are marked in `shown`, or on all."""
        tree, results = self.tree, dict[Key, QuestionModel]()
        if shown is not None:
            questions = zip(tree.questions.values(), self.visits, strict=True)
            tree = tree.with_labels(
                [replace(one, labels=one.labels.take(shown[rows])) for one, rows in questions]
            )
        for key, question in tree.questions.items():
            if len(question.labels):
                context = replace(_using(self.contexts[key], method), earlier=dict(results))
                with collect_notices(quiet=True):
                    asked = narrowed(question, context, tree.applies(question, context))
                    results[key] = model_of(question.kind)(*asked).fit()
        return tree, results

    def right(self, tree: Tree, results: dict[Key, QuestionModel]) -> pd.DataFrame:
        """By subject, 1 or 0 for the whole and for each task, or NaN where there is no gold."""
        columns = {}
        for key, truth in self.truth.items():
            found = results[key].items()["result"] if key in results else pd.Series(dtype=object)
            found = found.astype(object).reindex(truth.index).where(tree.reach(key, truth.index, results)[1])
            if key in self.tolerances:
                is_right = (found.astype(float) - truth.astype(float)).abs() <= self.tolerances[key]
            else:
                is_right = found.notna() & (found.fillna("") == truth)
            columns[key] = is_right.astype(float)
        table = pd.DataFrame(columns).reindex(self.seen.items)
        whole = pd.DataFrame({WHOLE: table.min(axis=1)})
        return whole.join(table) if len(columns) > 1 else whole

    def accuracy(self, method: str | None, shown: np.ndarray | None = None) -> float:
        return self.right(*self.fit(method, shown))[WHOLE].mean()


def _fitted_with_gold(question: Question, context: Context) -> QuestionModel:
    """The quickest fit that knows the gold."""
    method = "vote" if question.kind == "choice" else None
    with collect_notices(quiet=True):
        return model_of(question.kind)(question, _using(context, method)).fit()


def _gold_results(result: QuestionModel) -> pd.Series:
    """The gold, in the form that results have. Only a fitted kind knows that."""
    if result.question.kind == "choice":  # Voting does not put the gold in its results.
        return result.model.problem_.gold_series.astype(object)
    items = result.items()
    return items["result"][items["status"] == "gold"].astype(object)


def _using(context: Context, method: str | None) -> Context:
    """The context with another method, or with its own for None."""
    settings = context.settings
    if method is not None:
        settings = Settings(method=method, **{name: getattr(settings, name) for name in _KEPT})
    return replace(context, settings=replace(settings, report=False))


@dataclass(frozen=True, eq=False, repr=False)
class WholeComparison:
    """Methods scored on gold that none of them saw.

    `metrics` has a row for each method and task, the whole subject first: `n_gold`, `accuracy` and
    `accuracy_vs_vote`, each of the last two with the `_low` and `_high` ends of its 95% interval.
    """

    metrics: pd.DataFrame

    def files(self) -> dict[str, Any]:
        """The tables that `ibcc compare` writes, by name."""
        return {"metrics": self.metrics}

    @property
    def verdict(self) -> str:
        """How the first method does against voting."""
        whole = self.metrics.xs(WHOLE, level="task")
        own, vote = whole.iloc[0], whole.loc["vote"]
        low, high = own["accuracy_vs_vote_low"], own["accuracy_vs_vote_high"]
        outcome = against_voting(low, high)
        return (
            f"Of {count(int(own['n_gold']), 'gold subject')}, {own.name} gets {percent(own['accuracy'])} wholly "
            f"right, and voting {percent(vote['accuracy'])}. It {outcome} (95% interval of the difference: "
            f"{100 * low:+z.1f} to {100 * high:+z.1f} points)."
        )

    def __repr__(self) -> str:
        return f"<WholeComparison: {self.verdict}>"


def compare_whole(tasks: Asked, methods: Iterable[str] | None = None) -> WholeComparison:
    """Score each method, by default "auto", and voting. Survey and text models have no other methods."""
    given = [methods] if isinstance(methods, str) else methods or ()
    names = [name for name in given if name != "vote"] or ["auto"]
    if names != ["auto"] and all(question.kind not in ("choice", "ticks") for question, _ in tasks):
        raise InputError("These tasks have one model, auto, to compare with voting. Leave out --methods.")
    blind = _Blind(tasks)
    right = {name: blind.right(*blind.fit(name)) for name in (*names, "vote")}
    rows = {}
    for task in right["vote"].columns[right["vote"].count() > 0]:
        for name, table in right.items():
            own = table[task].dropna()
            lead = (
                (0.0, 0.0, 0.0) if name == "vote" else _lead((own - right["vote"][task]).dropna().to_numpy())
            )
            rows[name, task] = (len(own), own.mean(), *map(float, wilson(own.sum(), len(own))), *lead)
    measures = [name + end for name in ("accuracy", "accuracy_vs_vote") for end in ("", "_low", "_high")]
    index = pd.MultiIndex.from_tuples(rows, names=["method", "task"])
    return WholeComparison(pd.DataFrame(list(rows.values()), index, ["n_gold", *measures]))


def _lead(differences: np.ndarray) -> Iterable[float]:
    """The mean of the subjects' differences from voting, and the ends of its 95% interval."""
    if np.ptp(differences):
        return mean_interval(differences)
    # One subject, or the same difference on all, gives no estimate of the spread.
    margin = float(wilson(0, len(differences))[1])
    return np.clip(differences[0] + np.array([0, -margin, margin]), -1, 1)


def replay_whole(tasks: Asked, *, cap: int | None = None, seed: int | None = 0, **retirement: Any) -> Replay:
    """`replay`, where a label is a whole classification, and each open subject gets its next at random."""
    if cap is not None:
        raise InputError("cap limits whom to ask, and a whole project is replayed with workers as they come.")
    rule, blind = RetirementRule(**retirement), _Blind(tasks)
    seen = blind.seen
    shuffled = pd.Series(seen.item).sample(frac=1, random_state=seed)
    turn, available = shuffled.groupby(shuffled).cumcount().sort_index().to_numpy(), np.bincount(seen.item)
    n_asked = np.minimum(available, min(max(rule.min_labels, 2), rule.max_labels or len(seen)))
    was_settled, reopened = np.zeros((2, len(seen.items)), bool)
    points: list[tuple[str, Any, Any, float]] = []
    with track("Replaying") as advance:
        while True:
            shown = turn < n_asked[seen.item]
            tree, results = blind.fit(None, shown)
            items = judge_subjects(tree, results, rule, seen.take(shown), n_asked == available)
            right = blind.right(tree, results)[WHOLE]
            points.append((POLICY, len(points) + 1, n_asked.sum(), right.mean()))
            is_settled, is_open = ((items["status"] == name).to_numpy() for name in ("settled", "open"))
            reopened |= was_settled & ~is_settled
            was_settled, n_asked = is_settled, n_asked + is_open
            advance(1)
            if not is_open.any():
                break
        for fixed in range(1, min(available.max(), rule.max_labels or LABEL_LIMITS[1]) + 1):
            first = turn < fixed
            points.append((FIXED, fixed, np.count_nonzero(first), blind.accuracy("vote", first)))
    points.append((ALL_BY_VOTE, None, len(seen), blind.accuracy("vote")))
    points.append((ALL_BY_MODEL, None, len(seen), blind.accuracy(None)))
    items = items[["status", "label", "n_labels"]].assign(reopened=reopened)
    simulated = tasks[0][0].labels.simulated
    return summarised(points, items, 1 - right.to_numpy(), rule, np.flatnonzero(shown), simulated)
