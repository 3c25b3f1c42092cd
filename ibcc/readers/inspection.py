"""A description of what a file holds, and of what a fit would make of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, listing
from ibcc.readers.assemble import assemble
from ibcc.readers.formats import is_workflows_export, open_tables, read_dump
from ibcc.readers.marks import ANSWER, count_marks
from ibcc.readers.options import Options
from ibcc.readers.questions import MEASURED, LazyQuestion, choose, selector, usable
from ibcc.readers.zooniverse.workflows import describe_workflows
from ibcc.text import row_sum

_MOST_ANSWERS_SHOWN = 60
_MOST_VERSIONS_SHOWN = 40
_KINDS = {
    "single": "single answer",
    "multiple": "multiple answers, a yes/no question for each option",
    "shortcut": "shortcut, an answer to the task beside it",
    "text": "free text",
    "number": "numbers",
    "drawing": "drawing, shown as counts of marks",
}


@dataclass
class TaskSummary:
    """One question. `rows_used` and `left_out` add up to the rows read."""

    workflow: str | None
    task: str | None
    kind: str
    prompt: str
    options: str
    """The command-line options that choose it."""
    usable: bool
    """Whether `read_questions` takes it with `task="all"`."""
    answers: dict[Any, int] = field(default_factory=dict)
    """Uses of each answer, or ticks of each option, commonest first."""
    columns: str = ""
    """What was read as the item, the worker and the label."""
    rows_used: int = 0
    n_items: int = 0
    n_workers: int = 0
    n_gold: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    error: str | None = None

    def lines(self) -> list[str]:
        """The summary as text."""
        lines = [f"{self.options or 'Labels'}: {_KINDS.get(self.kind, self.kind)}"]
        lines += [f"  Question: {self.prompt[:160]}"] * bool(self.prompt)
        if self.error:
            return [*lines, f"  Cannot be read: {self.error}"]
        lines += [f"  {self.columns}"] * bool(self.columns)
        lines.append(f"  {row_sum(self.rows_used, self.left_out)}")
        lines.append(f"  {self.n_items:,} items, {self.n_workers:,} workers, {self.n_gold:,} items with gold")
        most = 5 if self.kind in MEASURED else _MOST_ANSWERS_SHOWN
        shown = [(str(answer), count) for answer, count in list(self.answers.items())[:most]]
        lines += [f"  {count:>9,}  {' '.join(text.split())[:100] or '(empty)'}" for text, count in shown]
        if len(self.answers) > most:
            lines.append(f"             and {len(self.answers) - most:,} more")
        return lines + [f"  Note: {notice}" for notice in self.notices]


@dataclass(repr=False)
class Contents:
    """What `inspect_labels` found. Print it, or use its fields."""

    format: str
    versions: pd.DataFrame | None
    """For Zooniverse exports: `workflow, name, version, rows, first, last`."""
    subject_fields: list[str]
    tasks: list[TaskSummary]
    notices: list[str]

    def lines(self) -> list[str]:
        """The description as text."""
        lines = [f"Format: {self.format}", *(f"Note: {notice}" for notice in self.notices)]
        if not self.tasks:
            return [lines[0], *self.notices]
        if self.subject_fields:
            lines.append(f"Subject fields: {listing(self.subject_fields, 30)}")
        for workflow in dict.fromkeys(task.workflow for task in self.tasks):
            if self.versions is not None and workflow is not None:
                lines += ["", *_workflow_lines(self.versions[self.versions["workflow"] == workflow])]
            lines += [
                line for task in self.tasks if task.workflow == workflow for line in ("", *task.lines())
            ]
        if not (fitted := {task.workflow for task in self.tasks if task.rows_used}):
            return [*lines, "", "No task has answers for `ibcc fit`."]
        if len(fitted) > 1:
            return [*lines, "", "`ibcc fit` needs --workflow to choose one, or --task all."]
        if len(self.tasks) > 1:
            return [*lines, "", "`ibcc fit` takes every task, or those that --task names."]
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def _workflow_lines(versions: pd.DataFrame) -> list[str]:
    first, last = versions["first"].dropna(), versions["last"].dropna()
    dates = f", {first.min():%Y-%m-%d} to {last.max():%Y-%m-%d}" if len(first) else ""
    newest = versions.iloc[-1]
    title = f"Workflow {newest['workflow']} {newest['name']}".strip()
    shown = versions.tail(_MOST_VERSIONS_SHOWN)
    counts = ", ".join(
        f"{name} ({rows:,})" for name, rows in zip(shown["version"], shown["rows"], strict=True)
    )
    earlier = f"{len(versions) - len(shown):,} earlier, " * (len(shown) < len(versions))
    return [f"{title}: {versions['rows'].sum():,} rows{dates}", f"Versions (rows): {earlier}{counts}"]


def inspect(inputs: Sequence[Any], options: Options) -> Contents:
    """Describe every task, or those that `options` name. Bad rows are counted, not fatal."""
    options = replace(options, skip_bad_rows=True)
    with collect_notices(quiet=True) as notices:
        tables = open_tables(inputs, options)
        if len(tables) == 1 and is_workflows_export(tables[0]):
            return Contents("Zooniverse workflows export", None, [], [], describe_workflows(tables[0]))
        dump = read_dump(tables, options)
        shown = choose(dump.questions, options) if options.named_tasks else dump.questions
    with collect_notices(quiet=True):
        field_names = dump.field_names()
    tasks, categorical = [], usable(dump.questions, free_text=False)
    for question in shown:
        words = selector(question, dump.questions) + f" --option {question.option}" * bool(question.option)
        task = TaskSummary(
            question.workflow, question.task, question.kind, question.prompt, words, question in categorical
        )
        with collect_notices(quiet=True) as task.notices:
            try:
                _describe(task, _labels(question, options))
            except InputError as error:
                task.error = str(error)
        tasks.append(task)
    notices = [_with_skipping_advice(notice) for notice in notices]
    return Contents(dump.format, dump.versions, field_names, tasks, notices)


def _labels(question: LazyQuestion, options: Options) -> list[Labels]:
    answers = question.load()
    if question.kind == "drawing" and (labels := answers.rows["label"]).str.contains(ANSWER).all():
        answers = replace(answers, rows=answers.rows.with_columns(count_marks(labels).cast(str)))
    is_free = options.free_text or question.kind in MEASURED
    return assemble(question, answers, replace(options, free_text=is_free))


def _with_skipping_advice(notice: str) -> str:
    return notice.replace("Bad rows are left out.", "A fit stops at bad rows unless given --skip-bad-rows.")


def _describe(task: TaskSummary, found: list[Labels]) -> None:
    labels = found[0]
    if labels.option is not None and "--option" not in task.options:
        counts = {one.option: int(one.answer.sum()) for one in found}
    else:
        counts = dict(zip(labels.answers, np.bincount(labels.answer).tolist(), strict=False))
    task.answers = dict(sorted(counts.items(), key=lambda entry: -entry[1]))
    task.rows_used, task.left_out = len(labels), dict(labels.left_out)
    task.columns = labels.columns_taken
    task.n_items, task.n_workers = len(labels.items), len(labels.workers)
    task.n_gold = 0 if labels.gold is None else int(labels.gold.index.isin(labels.items).sum())
    task.notices = [_with_skipping_advice(notice) for notice in task.notices]
