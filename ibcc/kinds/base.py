"""What the model of every kind of question gives, and what a project gives it to fit."""

import importlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ibcc.data.gold import as_gold
from ibcc.data.labels import Labels
from ibcc.data.question import Question
from ibcc.evaluation.audit import count_sentences
from ibcc.kinds.settings import Settings
from ibcc.models.counts import Census
from ibcc.readers.reading import read_gold
from ibcc.text import count, percent

# An item is settled when its result has at least this probability.
SETTLED = 0.95
STATUS = pd.CategoricalDtype(["settled", "open", "gold", "not applicable", "unanswered"])

NO_GOLD = "There is no gold, so the accuracy of these results has not been measured."
# Each kind's class, in the module that is named after the kind. Only those that a project needs are imported.
_MODELS = {
    "choice": "Choice",
    "ticks": "Ticks",
    "survey": "Survey",
    "text": "Text",
    "number": "Number",
    "marks": "Marking",
}

Key = str | None
"""A task's name. The only question of a plain table has none."""
ByTask = Mapping[Key, "QuestionModel"]
Tables = Iterator[tuple[str, Any]]


@dataclass(frozen=True, eq=False)
class Gold:
    """Known answers from one source."""

    known: Any
    """What the kind's `read_gold` returned: a Series or a frame."""
    sample: Any = None
    """By item, how it was picked, where that is known: a Series of `data.gold.ORIGINS`."""
    name: str = "gold"


@dataclass(frozen=True, eq=False)
class Context:
    """All that bears on a question besides its own labels."""

    settings: Settings = field(default_factory=Settings)
    gold: Sequence[Gold] = ()
    """Oldest first. On an item, a later source outranks an earlier one, and any outranks `labels.gold`."""
    applies: pd.Series | None = None
    """By item, the chance that the question applies. None if it always does."""
    earlier: ByTask = field(default_factory=dict)
    """The project's questions that were fitted before this one, among them all that lead to it."""
    origins: pd.Series | None = None
    """By gold item, how it was picked, where that is known."""
    audits: tuple[pd.DataFrame, ...] = ()
    """The record of each audit that was drawn."""


class Update(NamedTuple):
    """What became of the rows that were read for an update."""

    used: int
    left_out: Mapping[str, int]
    held: int
    """The number of labels before it."""


class QuestionModel(ABC):
    """One question, fitted. It is all that a project, its tables and its report know of a kind.

    A kind writes `fit`, `items`, `workers`, `tables`, `findings`, `as_results` and `predict`. The rest have defaults.
    Raise `InputError` for a question that cannot be fitted, and `notify` of anything doubtful.
    """

    model: Any = None
    """The estimator, which `Project.models_` gives to the user."""
    update: Update | None = None

    def __init__(self, question: Question, context: Context | None = None) -> None:
        self.question, self.context = question, context or Context()
        self.notices: list[str] = list(question.labels.notices)

    @property
    def labels(self) -> Labels:
        """What the workers said."""
        return self.question.labels

    @property
    def settings(self) -> Settings:
        return self.context.settings

    @abstractmethod
    def fit(self) -> Self:
        """Fit the question in its context. An update fits a new instance on all the labels."""

    @abstractmethod
    def items(self) -> pd.DataFrame:
        """The question's part of subjects.csv, indexed by item.

        `result` is the answer, `status` one of `STATUS`, `p` the chance that the result is right, `n` the
        number of answers, and `votes` the share of them that gave the result. More columns may follow.
        """

    @abstractmethod
    def workers(self) -> pd.DataFrame:
        """What was learnt of each worker, indexed by worker, with `n_labels` among its columns."""

    @abstractmethod
    def tables(self) -> Tables:
        """The files of results, one at a time so that few are in memory.

        A name such as "items" comes with a pandas or polars frame. A name with a suffix comes with its text.
        """

    @abstractmethod
    def findings(self) -> list[str]:
        """What was found and how far to trust it, in plain sentences."""

    @abstractmethod
    def as_results(self, answers: pd.Series) -> pd.Series:
        """Workers' or experts' answers, by item, in the form that results have."""

    def summary(self, is_alone: bool = True) -> list[str]:
        """What was read, and then the findings. Among other tasks, its heading says where its labels came from."""
        columns = {role: name for role, name in self.labels.columns.items() if is_alone or role != "label"}
        return [
            rows_sentence(self.labels, self.update),
            *filter(None, [replace(self.labels, columns=columns).columns_taken]),
            *self.findings(),
            *([] if self.census is None else count_sentences(self.census, self.counts)),
        ]

    @cached_property
    def census(self) -> Census | None:
        """The items as a population, for a kind whose classes can be audited and counted."""
        return None

    @cached_property
    def counts(self) -> pd.DataFrame:
        """Each class's number and share. It needs a `census`."""
        assert self.census is not None
        return self.census.counts()

    @cached_property
    def count_tables(self) -> dict[str, pd.DataFrame]:
        """counts.csv. If that is `by` an item field, counts_total.csv is for all items."""
        if self.census is None:
            return {}
        if self.settings.by is None:
            return {"counts": self.counts}
        return {"counts": self.census.counts(self.settings.by), "counts_total": self.counts}

    def choices(self) -> list[str]:
        """What the method chose by itself, and why."""
        return []

    @abstractmethod
    def predict(self, question: Question) -> "QuestionModel":
        """The results for new items, by what was learnt here. They need no `workers` or `state`."""

    def as_choices(self) -> list[Labels]:
        """The one-answer questions within this one, each holding its gold, for comparing methods. It needs no fit."""
        return []

    def state(self) -> dict[str, Any]:
        """What `restore` needs besides the question and its context, as dicts, lists, arrays and pandas objects."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> Self:
        """Become the model whose `state` this is. By default that is a new fit, which suits a quick kind."""
        return self.fit()

    @staticmethod
    def read_gold(source: Any, **options: Any) -> Any:
        """Known answers from a file or frame, as a Series or frame. `options` are those of `ibcc.read_gold`."""
        return read_gold(source, **options) if isinstance(source, str | os.PathLike) else as_gold(source)


def model_of(kind: str) -> type[QuestionModel]:
    """The class that fits this kind of question."""
    return getattr(importlib.import_module(f"{__package__}.{kind}"), _MODELS[kind])


def statuses(is_gold: Any, is_settled: Any) -> pd.Categorical:
    """Each item's status, from two arrays of truth values. Gold comes before the model's word."""
    gold, settled, still_open = map(STATUS.categories.get_loc, ("gold", "settled", "open"))
    codes = np.select([np.asarray(is_gold), np.asarray(is_settled)], [gold, settled], still_open)
    return pd.Categorical.from_codes(codes, dtype=STATUS)


def settled_sentence(status: pd.Series, noun: str, ending: str = "") -> str:
    """How many of the items without gold are settled. `ending` goes before the full stop."""
    sizes = status.value_counts()
    if not (n_judged := sizes["settled"] + sizes["open"]):
        return f"Every {noun} has gold, and is held at its known answer."
    judged = count(n_judged, noun) + " without gold" * bool(sizes["gold"])
    return (
        f"{sizes['settled']:,} of {judged} ({percent(sizes['settled'] / n_judged)}) are settled, with a "
        f"probability of {SETTLED:.0%} or more{ending}."
    )


def unrated_sentence(method: str, noun: str) -> str:
    """Why a method that gives no probabilities settles nothing."""
    results = "vote shares" if method == "vote" else "scores"
    return f"The results of {method} are {results}, which do not say how many {noun}s are settled."


def summaries(results: Sequence[QuestionModel]) -> tuple[list[list[str]], list[str]]:
    """Each task's summary without the sentences that others have too, and those sentences, each with its tasks."""
    own = [result.summary(is_alone=len(results) == 1) for result in results]
    tasks_of: dict[str, list[str]] = {}
    for result, (rows, *findings) in zip(results, own, strict=True):
        # Figures that two tasks share by chance stay with each.
        for sentence in (rows, *(each for each in findings if not re.search(r"\d", each))):
            tasks_of.setdefault(sentence, []).append(str(result.question.key))
    shared = {sentence: keys for sentence, keys in tasks_of.items() if len(keys) > 1}
    apart = [[sentence for sentence in sentences if sentence not in shared] for sentences in own]
    return apart, [of_tasks(sentence, keys, len(results)) for sentence, keys in shared.items()]


def of_tasks(sentence: str, keys: Sequence[str], n_tasks: int) -> str:
    """A sentence after the tasks of which it is true."""
    named = f"Task{'s' * (len(keys) > 1)} {', '.join(keys)}"
    return f"{'Every task' if len(keys) == n_tasks else named}: {sentence}"


def rows_sentence(labels: Labels, update: Update | None = None) -> str:
    """Rows read = rows used + rows left out, by reason. After an update, it counts the new rows."""
    used, left_out, held = update or (len(labels), labels.left_out, 0)
    read = count(used + sum(left_out.values()), "simulated row" if labels.simulated else "row")
    reasons = "".join(f" + {rows:,} left out ({reason})" for reason, rows in left_out.items())
    earlier = f" The model already held {count(held, 'label')}." * bool(held)
    return f"{read} read = {used:,} used{reasons or ' + 0 left out'}.{earlier}"


def size_phrase(labels: Labels) -> str:
    """Such as "900 labels by 12 workers on 300 items"."""
    given = count(len(labels), "simulated label" if labels.simulated else "label")
    return f"{given} by {count(len(labels.workers), 'worker')} on {count(len(labels.items), 'item')}"
