"""One task of a project, with the answers given to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from ibcc.data.labels import Labels

Kind = Literal["choice", "ticks", "survey", "text", "number", "marks"]


@dataclass(frozen=True, eq=False)
class Question:
    """A task, and a row of `labels` for each time that a worker answered it.

    Whatever the kind, a row's answer is one value: a choice, a set of ticks, or the JSON of sightings or marks.
    So a tick that was not made takes no room, and all kinds are filtered, merged, disguised and saved alike.
    """

    labels: Labels
    kind: Kind = "choice"
    wording: str = ""
    workflow: str | None = None
    asked_after: Mapping[str, tuple[Any, ...] | None] | None = None
    """The tasks that lead to this one, each with the answers that do, or None for any. None if it is not known."""
    form: Mapping[str, Any] = field(default_factory=dict)
    """What the platform says of the task, as JSON holds it: its options, follow-ups or tools."""
    retired: pd.Index | None = None
    """The items that the platform no longer shows."""

    @property
    def key(self) -> str | None:
        """The task's name, such as T0. The only question of a plain table has none."""
        return self.labels.task
