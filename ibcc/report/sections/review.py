"""The items to review, each with who said what and how much it counted."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ibcc.project.fitted import Fitted
from ibcc.report.blocks import Case, Column, Facts, Heading, Note, Section, Table, name_of
from ibcc.report.findings import MODELS
from ibcc.report.review import DISPUTED, OVERRULED, UNCERTAIN, items_to_review, rows_of
from ibcc.report.surveys import ticked_by
from ibcc.text import count, percent, shorten

MOST_CASES = 10
MOST_LABELS = 40
MOST_FIELDS = 8

_HEADINGS = {
    UNCERTAIN: "Least certain",
    OVERRULED: "Where the model overrules the vote",
    DISPUTED: "Gold that the crowd disputes",
}
_SUMMARIES = {
    UNCERTAIN: "{label} at {chance}, then {rival}",
    OVERRULED: "{label} at {chance}, though most votes went to {rival}",
    DISPUTED: "the gold says {rival}, but the crowd says {label} at {chance}",
}


def review_section(questions: Sequence[Fitted], suffix: str | None) -> Section | None:
    """The most striking items of one question, or of all a task's options together."""
    found = pd.concat([items_to_review(fitted).assign(question=at) for at, fitted in enumerate(questions)])
    blocks: list[Any] = []
    for reason, heading in _HEADINGS.items():
        rows = found[found["reason"] == reason]
        if len(rows):
            first = (rows.nsmallest if reason == UNCERTAIN else rows.nlargest)(MOST_CASES, "probability")
            shown = f"{len(first)} of {len(rows):,}" if len(rows) > len(first) else str(len(rows))
            blocks.append(Heading(f"{heading} ({shown})"))
            blocks += [_case(questions[row.question], row, questions) for row in first.itertuples()]
    if not blocks:
        return None
    rest = f" The full list is in review.{suffix}." if suffix else ""
    return Section("review", "Items to review", [Note("Open an item to see who said what." + rest), *blocks])


def _case(fitted: Fitted, row: Any, questions: Sequence[Fitted]) -> Case:
    labels = fitted.labels
    rows, has_options = rows_of(labels, row.item), len(questions) > 1
    chance = percent(row.probability, 0) if fitted.method in MODELS else f"a score of {row.probability:.2f}"
    words = _SUMMARIES[row.reason].format(
        label=repr(shorten(row.label)), rival=repr(shorten(row.rival)), chance=chance
    )
    summary = f"{shorten(labels.option)}: " * has_options + f"{words}; {count(len(rows), 'label')}"
    blocks: list[Any] = []
    if labels.item_fields is not None:
        fields = labels.item_fields.reindex([row.item]).iloc[0].dropna().head(MOST_FIELDS)
        blocks.append(Facts({name_of(name): shorten(value, 300) for name, value in fields.items()}))
    columns = {"worker": Column("Worker"), "label": Column("Said"), "favours": Column("Which points to")}
    if hasattr(fitted.model, "explain"):
        said = fitted.model.explain(row.item)
        sides = (repr(shorten(said.attrs[side])) for side in ("class", "against"))
        blocks.append(
            Note(
                "A weight is the log-odds that a label adds for {} against {}, before the class shares and any "
                "calibration. Each 0.7 doubles the odds.".format(*sides)
            )
        )
        said = said.loc[said["weight"].abs().nlargest(MOST_LABELS).index.sort_values()]
        said, columns["weight"] = (
            said.assign(weight=said["weight"].map("{:+.2f}".format)),
            Column("Weight", "number"),
        )
    else:
        first = rows[:MOST_LABELS]
        said = pd.DataFrame(
            {"worker": labels.workers[labels.worker[first]], "label": labels.answers[labels.answer[first]]}
        )
    if has_options:
        ticked = ticked_by(questions, row.item)
        said["ticked"] = [", ".join(ticked.get(worker, ["nothing"])) for worker in said["worker"]]
        columns["ticked"] = Column("All that they ticked")
    blocks.append(Table.of("Labels", said, columns))
    if len(rows) > len(said):
        blocks.append(Note(f"{count(len(rows) - len(said), 'more label')} not shown."))
    return Case(name_of(row.item), summary, blocks)
