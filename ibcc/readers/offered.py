"""Which versions of a workflow offered an option. A row of another version says neither yes nor no to it.

Exports do not list the options. But adding or removing one raises the major version, and shows in the ticks.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from ibcc.data.labels import Labels
from ibcc.errors import listing, notify
from ibcc.readers.questions import MAJOR

NOT_OFFERED = "option not offered in that version"
# Versions count as lacking an option if its items would miss them by chance less often than this.
_CHANCE = 1e-4


class Offers:
    """The major versions of a task's labels, and the options that some of them were found to lack."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        seen = (
            pl.DataFrame({MAJOR: labels.version, "item": labels.item})
            .unique()[MAJOR]
            .value_counts()
            .sort(MAJOR)
        )
        self.majors, self.n_items = seen[MAJOR].to_numpy(), seen["count"].to_numpy()
        self._limited: list[str] = []

    def span(self, option: str, is_ticked: np.ndarray, by_experts: Iterable[int] = ()) -> tuple[float, float]:
        """The lowest and highest versions that offered the option which these rows ticked."""
        if not is_ticked.any():
            return -np.inf, np.inf
        ticked_in = [*np.unique(np.asarray(self.labels.version)[is_ticked]).tolist(), *by_experts]
        first, last = min(ticked_in), max(ticked_in)
        before, after = self.n_items[self.majors < first].sum(), self.n_items[self.majors > last].sum()
        within = self.n_items.sum() - before - after
        # Items are counted, and not ticks, because all who see one rare animal tick it together.
        n_ticked = len(np.unique(self.labels.item[is_ticked]))
        low = first if (within / (within + before)) ** n_ticked < _CHANCE else -np.inf
        high = last if (within / (within + after)) ** n_ticked < _CHANCE else np.inf
        if np.isfinite([low, high]).any():
            self._limited.append(f"{option} ({'-'.join(map(str, dict.fromkeys([first, last])))})")
        return low, high

    def restrict(
        self, labels: Labels, votes: pl.DataFrame | None = None
    ) -> tuple[Labels, pl.DataFrame | None]:
        """One option's yes/no labels and experts' votes, without the rows of versions that lacked it."""
        by_experts = [] if votes is None else votes.filter(label="yes")[MAJOR].to_list()
        low, high = self.span(str(labels.option), labels.answer == 1, by_experts)
        version = np.asarray(self.labels.version)
        lacking = (version < low) | (version > high)
        if not lacking.any() or labels.row_key is None:
            return labels, votes
        kept = labels.without({NOT_OFFERED: lacking})
        # An update takes the rows under `repeat_keys` out of a model that had counted them as "no".
        withdrawn = [keys for keys in (labels.repeat_keys, labels.row_key[lacking]) if keys is not None]
        kept = replace(
            kept,
            answer=labels.answer[~lacking],
            answers=labels.answers,
            repeat_keys=np.concatenate(withdrawn),
            item_fields=None if labels.item_fields is None else labels.item_fields.reindex(kept.items),
        )
        return kept, None if votes is None else votes.filter(pl.col(MAJOR).is_between(low, high))

    def note(self, task: str | None) -> None:
        """Say which options were restricted."""
        if self._limited:
            notify(
                f"Task {task}: these options were ticked only in the versions shown, too often for that to be "
                f"chance: {listing(self._limited, 12)}. Versions that seem not to have offered one do not count "
                "as a no to it."
            )
