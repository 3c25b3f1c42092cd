"""A survey, fitted as a yes/no question for each species."""

from collections.abc import Callable
from dataclasses import replace

from ibcc.data.ids import encode
from ibcc.data.labels import Labels
from ibcc.data.question import Question
from ibcc.data.sightings import sightings_in, sightings_label
from ibcc.data.ticks import options_in, ticked
from ibcc.kinds.base import Context
from ibcc.kinds.ticks import Ticks


class Survey(Ticks):
    """The species that each subject holds."""

    def __init__(self, question: Question, context: Context | None = None) -> None:
        super().__init__(_as_ticks(question), context)

    def predict(self, question: Question) -> Ticks:
        return super().predict(_as_ticks(question))

    @staticmethod
    def from_ticks(question: Question) -> Question:
        """The survey whose species these ticks are."""
        labels = _relabelled(question.labels, lambda label: sightings_label(options_in(label)))
        return replace(question, labels=labels, kind="survey")


def _as_ticks(question: Question) -> Question:
    return replace(question, labels=_relabelled(question.labels, lambda label: ticked(sightings_in(label))))


def _relabelled(labels: Labels, new_label: Callable[[str], str]) -> Labels:
    codes, answers = encode([new_label(label) for label in labels.answers])
    gold = None if labels.gold is None else labels.gold.map(new_label)
    return replace(labels, answer=codes[labels.answer], answers=answers, gold=gold)
