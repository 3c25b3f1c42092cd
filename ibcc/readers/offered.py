"""Which versions of a workflow offered an option. A row of another version says neither yes nor no to it.

Exports do not list the options. But adding or removing one raises the major version, and shows in the ticks.
"""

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
    """The major version of each of a task's labels, and the options that some versions were found to lack."""

    def __init__(self, labels: Labels, rows: pl.DataFrame) -> None:
        known = rows.select("row_key", MAJOR).unique("row_key")
        major = pl.Series(labels.row_key).replace_strict(known["row_key"], known[MAJOR])
        seen = pl.DataFrame({MAJOR: major, "item": labels.item}).unique()[MAJOR].value_counts()
        self.major = major.to_numpy()
        self.majors, self.n_items = seen[MAJOR].to_numpy(), seen["count"].to_numpy()
        self.limited: list[str] = []

    def restrict(self, labels: Labels, votes: pl.DataFrame | None) -> tuple[Labels, pl.DataFrame | None]:
        """One option's yes/no labels and experts' votes, without the rows of versions that lacked it."""
        is_yes = labels.answer == 1
        if not is_yes.any():
            return labels, votes
        by_experts = [] if votes is None else votes.filter(label="yes")[MAJOR].to_list()
        ticked_in = [*np.unique(self.major[is_yes]).tolist(), *by_experts]
        first, last = min(ticked_in), max(ticked_in)
        before, after = self.n_items[self.majors < first].sum(), self.n_items[self.majors > last].sum()
        within = self.n_items.sum() - before - after
        # Items are counted, and not ticks, because all who see one rare animal tick it together.
        n_ticked = len(np.unique(labels.item[is_yes]))
        low = first if (within / (within + before)) ** n_ticked < _CHANCE else -np.inf
        high = last if (within / (within + after)) ** n_ticked < _CHANCE else np.inf
        lacking = (self.major < low) | (self.major > high)
        if not lacking.any() or labels.row_key is None:
            return labels, votes
        self.limited.append(f"{labels.option} ({'-'.join(map(str, dict.fromkeys([first, last])))})")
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
        if self.limited:
            notify(
                f"Task {task}: these options were ticked only in the versions shown, too often for that to be "
                f"chance: {listing(self.limited, 12)}. Versions that seem not to have offered one do not count "
                "as a no to it."
            )
