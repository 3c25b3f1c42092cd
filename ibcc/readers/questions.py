"""What every format is read into: the questions that a file asks, and the rows that answer one."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
import polars as pl

from ibcc.data.labels import MAX_ANSWERS
from ibcc.data.question import Kind
from ibcc.data.ticks import TICK
from ibcc.errors import InputError, notify
from ibcc.readers.options import Options, flag

TaskKind = Literal[
    "single", "multiple", "survey", "dropdown", "shortcut", "text", "number", "drawing", "other"
]
"""The kinds of task that platforms have. Several are read as one `Kind` of question."""
WITH_OPTIONS = ("multiple", "survey", "shortcut")
CATEGORICAL = ("single", "multiple", "survey", "dropdown")
MEASURED = ("text", "number", "drawing")
KIND_OF_QUESTION: dict[TaskKind, Kind] = {
    **dict.fromkeys(["single", "dropdown"], "choice"),
    **dict.fromkeys(["multiple", "shortcut"], "ticks"),
    **{"survey": "survey", "text": "text", "number": "number", "drawing": "marks"},
}

SKIPPED = "skipped"
DUPLICATE = "same row read twice"
# The name of the item column beside item fields, one of which may be called "item".
ITEM = TICK
MAJOR = "major"


@dataclass
class Answers:
    """One question's rows."""

    rows: pl.DataFrame
    """`item, worker, label`, and perhaps `time`, `row_key`, `is_gold`, `account` (the worker's other name),
    `instead` (what a shortcut said in place of ticking anything) and `MAJOR` (the workflow's major version)."""
    left_out: Counter[str] = field(default_factory=Counter)
    gold: pl.DataFrame | None = None
    """`item, label`: answers known from a field or a column."""
    item_fields: pl.DataFrame | None = None
    """`ITEM`, then the fields."""
    id_types: dict[str, str] = field(default_factory=dict)
    """The dtype in which to return ids that were narrowed to save memory, by role."""
    is_verbatim: bool = False
    """Answers are a platform's own wording, so that case matters and none is a blank in disguise."""
    simulated: bool = False
    finer_items: Callable[[], list[str]] = list
    """Other values for the `item` option, to suggest if workers seem to repeat themselves."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields of `Labels`, such as `columns` and `worker_names`."""

    def leave_out(self, reason: str, unwanted: pl.Expr | pl.Series) -> None:
        """Drop and count the rows where `unwanted` is true."""
        mask = self.rows.select(unwanted).to_series().fill_null(False)
        if count := int(mask.sum()):
            self.rows = self.rows.filter(~mask)
            self.left_out[reason] += count


@dataclass
class LazyQuestion:
    """A task that a file holds answers to. Its rows are gathered only if it is chosen."""

    load: Callable[[], Answers]
    task: str | None = None
    option: str | None = None
    kind: TaskKind = "single"
    prompt: str = ""
    workflow: str | None = None
    n_answered: int = 0
    is_varied: bool = True
    """Whether the answers differ at all."""
    load_whole: Callable[[], Answers] | None = None
    """For a `Question`, where `load` gives less: the JSON of sightings or marks, which is kept as it is."""
    asked_after: Mapping[str, tuple[Any, ...] | None] | None = None
    form: Mapping[str, Any] = field(default_factory=dict)
    retired: pd.Index | None = None


@dataclass
class Dump:
    """What one input holds."""

    format: str
    questions: list[LazyQuestion]
    versions: pd.DataFrame | None = None
    """For exports: `workflow, name, version, rows, first, last`."""
    field_names: Callable[[], list[str]] = list


def stable_keys(*columns: pl.Series) -> pl.Series:
    """A uint64 for each row that depends only on its cells, on any machine and in any release."""
    text = pl.select(
        pl.concat_str([cells.cast(pl.String).fill_null("") for cells in columns], separator=TICK)
    )
    return pl.Series(pd.util.hash_array(text.to_series().to_numpy(), categorize=False))


def looks_typed(n_distinct: int, n_answered: int) -> bool:
    """Whether answers vary too much to have been chosen from a list."""
    return n_distinct > MAX_ANSWERS or (n_distinct >= 20 and 2 * n_distinct > n_answered)


def question_about(task: str, answers: Answers, kind: TaskKind | None = None) -> LazyQuestion:
    """The question for rows in which a null label was skipped. Unless given, its kind is inferred."""
    answers.leave_out(SKIPPED, pl.col("label").is_null())
    labels = answers.rows["label"]
    if kind is None and labels.str.ends_with(TICK).any():
        kind = "multiple"
    elif kind is None:
        kind = "text" if looks_typed(labels.n_unique(), len(labels)) else "single"
    return LazyQuestion(
        lambda: answers, task, kind=kind, n_answered=len(labels), is_varied=labels.n_unique() > 1
    )


def usable(questions: Sequence[LazyQuestion], free_text: bool) -> list[LazyQuestion]:
    """The questions that are read when none is named: the best suited that the file has."""
    answered = [question for question in questions if question.n_answered or question.task is None]
    categorical = [question for question in answered if question.kind in CATEGORICAL]
    if free_text:
        measured = [question for question in answered if question.kind in MEASURED]
        return measured or [question for question in categorical if question.kind not in WITH_OPTIONS]
    return [question for question in categorical if question.is_varied] or categorical


def choose(questions: Sequence[LazyQuestion], options: Options) -> list[LazyQuestion]:
    """The questions that the options ask for, or an error that lists the choices."""
    if options.named_tasks:
        return [
            question for task in dict.fromkeys(options.named_tasks) for question in _named(questions, task)
        ]
    chosen = usable(questions, options.free_text)
    if not chosen:
        found = f" Text, numbers and drawings are for `ibcc median`.\n{_menu(questions)}" if questions else ""
        raise InputError(f"No task has answers that can be used as labels.{found}")
    n_tasks = len({(question.workflow, question.task) for question in chosen})
    if n_tasks > 1 and not options.task:
        every = ", or take each in turn with --task all" * (not options.free_text)
        raise InputError(
            f"There are {n_tasks} tasks. Choose one with the options on its line (workflow= and task= in "
            f"Python){every}.\n{_menu(chosen, questions)}"
        )
    if others := [question for question in questions if question not in chosen and question.n_answered]:
        names = ", ".join(f"{question.task} ({question.kind})" for question in others[:8])
        notify(f"Using {', '.join(str(one.task) for one in chosen)}, and not {names}. See `ibcc inspect`.")
    return chosen


def choose_all(questions: Sequence[LazyQuestion], options: Options) -> list[LazyQuestion]:
    """The questions that the options name or, if none, all that were answered in the one workflow."""
    if options.named_tasks:
        return choose(questions, options)
    # A shortcut is an answer to the task beside it.
    answered = [one for one in questions if (one.n_answered or one.task is None) and one.kind != "shortcut"]
    if not answered:
        raise InputError("No task has any answers.")
    if not options.task and len({question.workflow for question in answered}) > 1:
        raise InputError(
            f"There are several workflows. Choose one with {flag('workflow')}, or take them all with "
            f"--task all.\n{_menu(answered)}"
        )
    return answered


def _named(questions: Sequence[LazyQuestion], task: str) -> list[LazyQuestion]:
    found = [question for question in questions if question.task == task]
    found = found or [question for question in questions if str(question.task).casefold() == task.casefold()]
    found = found or [question for question in questions if str(question.task).startswith(f"{task}.")]
    if not found:
        if all(question.task is None for question in questions):
            raise InputError(f"There is no task {task!r}: this table holds one question. Leave out --task.")
        raise InputError(f"There is no task {task!r}. The tasks are:\n{_menu(questions)}")
    if len({question.workflow for question in found}) > 1:
        raise InputError(f"Several workflows have a task {task}. Choose one:\n{_menu(found, questions)}")
    return found


def selector(question: LazyQuestion, everything: Sequence[LazyQuestion]) -> str:
    """The command-line options that choose this question."""
    several = len({other.workflow for other in everything}) > 1
    workflow = f"--workflow {shlex.quote(str(question.workflow))} " * several
    return "" if question.task is None else f"{workflow}--task {shlex.quote(question.task)}"


def _menu(questions: Sequence[LazyQuestion], everything: Sequence[LazyQuestion] = ()) -> str:
    lines = {selector(one, everything or questions): one for one in questions}
    width = max(map(len, lines), default=0)
    menu = [
        f"  {words:{width}}  {one.kind}, {one.n_answered:,} answers  {one.prompt[:70]}".rstrip()
        for words, one in lines.items()
    ]
    return "\n".join(menu if len(menu) <= 40 else [*menu[:40], f"  and {len(menu) - 40:,} more"])
