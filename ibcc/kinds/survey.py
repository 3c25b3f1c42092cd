"""A survey, fitted as a yes/no question for each species."""

from dataclasses import replace

from ibcc.data.question import Question
from ibcc.kinds.ticks import Ticks


class Survey(Ticks):
    """The species that each subject holds."""

    @staticmethod
    def from_ticks(question: Question) -> Question:
        """The survey whose species these ticks are."""
        return replace(question, kind="survey")
