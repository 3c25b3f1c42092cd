"""Items to review, each of which opens to show who said what."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from ibcc.data.labels import Labels
from ibcc.kinds.choice import DISPUTED, MODELS, OVERRULED, UNCERTAIN, Choice
from ibcc.kinds.tables import rows_of
from ibcc.models.estimator import IBCC
from ibcc.report.blocks import Block, Case, Column, Facts, Grid, Heading, Note, Run, Section, name_of
from ibcc.text import count, percent, quoted, shorten

MOST_CASES, MOST_LABELS = 10, 40
_HEADINGS = {
    UNCERTAIN: "Least certain",
    OVERRULED: "Where the model overrules the vote",
    DISPUTED: "Gold that the crowd disputes",
}
_DOUBTS = {
    UNCERTAIN: "{label} at {chance}, then {rival}",
    OVERRULED: "{label} at {chance}, though most votes went to {rival}",
    DISPUTED: "the gold says {rival}, but the crowd says {label} at {chance}",
}
_WEIGHTS = " A weight is how far a label moves the log-odds, before calibration: 0.7 doubles the odds."
TickedBy = Callable[[Any], Mapping[Any, str]]


class Cases:
    """The items that a section shows, and the file that holds all their labels."""

    def __init__(self, labels: Labels, run: Run) -> None:
        self.labels, self.run = labels, run
        self.blocks: list[Block] = []
        self._said: list[pd.DataFrame] = []

    def by_reason(self, review: pd.DataFrame) -> Iterator[Any]:
        """The most striking rows of a review table. Each reason's heading is added before its rows are given."""
        for reason, heading in _HEADINGS.items():
            rows = review[review["reason"] == reason]
            first = (rows.nsmallest if reason == UNCERTAIN else rows.nlargest)(MOST_CASES, "probability")
            self.add_heading(heading, len(first), len(rows))
            yield from first.itertuples()

    def add_heading(self, words: str, n_shown: int, n_items: int) -> None:
        if n_items:
            size = f"{n_shown} of {n_items:,}" if n_items > n_shown else n_items
            self.blocks.append(Heading(f"{words} ({size})"))

    def add(self, item: Any, summary: str, said: pd.DataFrame, shown: Grid) -> None:
        """An item with all its labels, of which the page has room for those `shown`."""
        blocks: list[Block] = [shown]
        if self.labels.item_fields is not None:
            fields = self.labels.item_fields.reindex([item]).iloc[0].dropna()
            blocks.insert(0, Facts({name_of(name): shorten(value, 300) for name, value in fields.items()}))
        if len(said) > len(shown.rows):
            file = self.run.file("review_labels")
            blocks.append(Note(f"These are {len(shown.rows)} of the labels. All are in {file}."))
        self.blocks.append(Case(name_of(item), f"{summary}; {count(len(said), 'label')}", blocks))
        self._said.append(said.assign(item=item)[["item", *said]])

    def section(self, title: str, note: str = "") -> Section | None:
        if not self._said:
            return None
        note = f"Open one to see who said what. The full list is in {self.run.file('review')}.{note}"
        files = {"review_labels": pd.concat(self._said).drop_duplicates(ignore_index=True)}
        return Section("review", title, [Note(note), *self.blocks], files=files)


def said_on(labels: Labels, item: Any) -> pd.DataFrame:
    """An item's rows of `worker` and `label`."""
    return labels.take(rows_of(labels, item)).to_frame()[["worker", "label"]].reset_index(drop=True)


def doubt(reason: str, label: Any, chance: str, rival: Any) -> str:
    """Why an item is listed."""
    if pd.isna(rival):
        return f"{quoted(label)} at {chance}"
    return _DOUBTS[reason].format(label=quoted(label), chance=chance, rival=quoted(rival))


def review_section(questions: Sequence[Choice], run: Run, ticked: TickedBy | None = None) -> Section | None:
    """The most striking items of one question, or of all a task's options together.

    For options, `ticked(item)` gives all that each worker ticked.
    """
    cases = Cases(questions[0].labels, run)
    review = pd.concat([each.review().assign(question=at) for at, each in enumerate(questions)])
    for row in cases.by_reason(review):
        result = questions[row.question]
        model, option = result.model, result.labels.option
        said = (
            model.explain(row.item) if isinstance(model, IBCC) else said_on(model.problem_.labels, row.item)
        )
        chance = (
            percent(row.probability, 0) if result.method in MODELS else f"a score of {row.probability:.2f}"
        )
        summary = doubt(row.reason, row.label, chance, row.rival)
        if ticked is not None:
            said = said.assign(option=option, ticked=said["worker"].map(ticked(row.item)))
            summary = f"{name_of(option)}: {summary}"
        cases.add(row.item, summary, said, _weightiest(said))
    return cases.section("Items to review", _WEIGHTS if isinstance(questions[0].model, IBCC) else "")


def _weightiest(said: pd.DataFrame) -> Grid:
    """The labels that counted most or, if the model cannot tell, the first."""
    columns = {
        "worker": Column("Worker"),
        "label": Column("Said"),
        "favours": Column("Which points to"),
        "ticked": Column("All that they ticked"),
    }
    if "weight" not in said:
        return Grid.of("Labels", said.head(MOST_LABELS), columns)
    title = f"Weight for {quoted(said.attrs['class'])} against {quoted(said.attrs['against'])}"
    shown = said.loc[said["weight"].abs().nlargest(MOST_LABELS).index.sort_values()]
    shown = shown.assign(weight=shown["weight"].map("{:+z.2f}".format))
    return Grid.of("Labels", shown, columns | {"weight": Column(title, "number")})
