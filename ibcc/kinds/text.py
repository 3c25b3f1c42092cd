"""A text box: each item's transcriptions reconciled, with the support for the result."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.data.merging import merge_by_item
from ibcc.data.question import Question
from ibcc.kinds.base import QuestionModel, Tables, size_phrase, statuses
from ibcc.median.consensus import Consensus
from ibcc.text import count, percent

# Review shows no more of an item's answers.
MOST_ANSWERS = 20


class Typed(QuestionModel):
    """What text and numbers share: a `Consensus`, which gives an agreement and no probability."""

    model: Consensus
    details: tuple[str, ...]
    """The columns of the consensus that go into subjects.csv."""
    consensus_settings: ClassVar[dict[str, Any]] = {}

    def fit(self) -> Self:
        weighted = self.settings.method != "vote"
        model = Consensus(
            self.question.kind, weighted, n_jobs=self.settings.n_jobs, **self.consensus_settings
        )
        self.model = model.fit(self.labels, item_weight=self.context.applies)
        return self

    def predict(self, question: Question) -> QuestionModel:
        return type(self)(question, replace(self.context, gold=(), applies=None)).fit()

    @abstractmethod
    def is_settled(self, found: pd.DataFrame) -> pd.Series:
        """Whether each row of the consensus needs no second look."""

    def values(self) -> np.ndarray:
        """Each row's answer, in the form that results have."""
        return self.as_results(self.labels.answers.to_series()).to_numpy()[self.labels.answer]

    def items(self) -> pd.DataFrame:
        return self._items

    @cached_property
    def _items(self) -> pd.DataFrame:
        found, labels = self.model.items_, self.labels
        result, is_gold = found["label"].copy(), np.zeros(len(found), np.bool_)
        gold = reduce(merge_by_item, [source.known for source in self.context.gold], labels.gold)
        if gold is not None:
            known = self.as_results(gold).dropna()
            rows = match(known.index, found.index)
            result.iloc[rows[rows >= 0]], is_gold[rows[rows >= 0]] = known[rows >= 0].to_numpy(), True
        n = np.bincount(labels.item)
        columns = {
            "result": result,
            "status": statuses(is_gold, self.is_settled(found)),
            "p": np.nan,
            "n": n,
            "votes": np.bincount(labels.item, self.values() == result.to_numpy()[labels.item]) / n,
        }
        return pd.DataFrame(columns).join(found[list(self.details)])

    def workers(self) -> pd.DataFrame:
        return self.model.workers_

    def review(self) -> pd.DataFrame:
        """The open items with what people typed, the least agreed first."""
        items, labels = self.items(), self.labels
        doubtful = items[items["status"] == "open"].sort_values("agreement", kind="stable")
        rows = np.flatnonzero(labels.items.isin(doubtful.index)[labels.item])
        typed = pd.Series(labels.answers.astype(str)[labels.answer[rows]], labels.items[labels.item[rows]])
        place = typed.groupby(level=0).cumcount()
        answers = {f"answer_{at + 1}": typed[place == at] for at in np.unique(place)[:MOST_ANSWERS]}
        return doubtful[["result", *self.details]].rename(columns={"result": "label"}).assign(**answers)

    def tables(self) -> Tables:
        items = self.items()
        found = self.model.items_.drop(columns="is_agreed", errors="ignore")
        yield "items", found.assign(label=items["result"], status=items["status"])
        yield "workers", self.workers()
        yield "review", self.review()

    def findings(self) -> list[str]:
        status = self.items()["status"]
        settled, doubtful = (int((status == name).sum()) for name in ("settled", "open"))
        share = f" ({percent(settled / (settled + doubtful))})" if settled + doubtful else ""
        return [
            f"From {size_phrase(self.labels)}, {count(settled, 'result is', 'results are')} agreed{share}, "
            f"and {count(doubtful, 'goes', 'go')} to review."
        ]


class Text(Typed):
    """A result is settled when most of those who wrote gave it, or gave each of its words."""

    details = ("support", "agreement")
    # The only transcription of a field is kept, and goes to review.
    consensus_settings: ClassVar[dict[str, Any]] = {"skip_blanks": True}

    def is_settled(self, found: pd.DataFrame) -> pd.Series:
        return found["is_agreed"]

    def as_results(self, answers: pd.Series) -> pd.Series:
        return answers.astype(str).str.normalize("NFC").str.replace("\xa0", " ").str.strip()

    def tables(self) -> Tables:
        yield from super().tables()
        yield "words", self.model.words_

    def support(self) -> pd.Series:
        """How many of the items without gold have each sort of support."""
        items = self.items()
        support = items["support"][items["status"] != "gold"]
        sorts = support.str.replace(r"^(\d+) of \1\b", "all answers", regex=True)
        return sorts.str.replace(r"^\d+ of \d+", "two or more answers", regex=True).value_counts()

    def findings(self) -> list[str]:
        support = self.support()
        doubts = {
            "no match": "no two answers match on {}",
            "one answer": "only one person wrote on {}",
            "word by word": "the result is voted word by word on {}",
            "all answers blank": "nobody wrote anything on {}",
        }
        parts = [
            text.format(count(support[sort], "item")) for sort, text in doubts.items() if sort in support
        ]
        return [*super().findings(), *[f"{'; '.join(parts).capitalize()}."] * bool(parts)]

    @staticmethod
    def read_gold(source: Any, **options: Any) -> Any:
        return QuestionModel.read_gold(source, **options | {"free_text": True, "keep_case": True})
