"""The options that every reader takes. `some_name` is `--some-name` in a command, and its docstring the help."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, get_args, get_origin, get_type_hints

from ibcc.errors import InputError, listing

BY_FILE = "file"
"""As the `worker` option, this makes each file one worker."""

Names = str | Iterable[str] | None


class NoExperts(InputError):
    """No answer comes from any of the named experts."""


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    """Reading: tasks and answers"""

    workflow: int | str | None = None
    "The Zooniverse workflow, by id or name."
    task: Names = None
    "Only this task, such as T0. May be repeated."
    option: Names = None
    "Only this option of a multiple-answer question, or this species of a survey. May be repeated."
    one_choice: bool = False
    "Read a survey or multiple-answer question as one choice per subject."
    free_text: bool = False
    "The labels are typed text or measurements, in any variety."
    versions: int | str | None = None
    "Workflow versions: 12, 12.3, 12.3-14.1, 12- or several with commas."
    workflows: str | os.PathLike[str] | None = None
    "The workflows export, to merge reworded answers and turn indexes into text."
    map: Mapping[Any, Any] | None = None
    "OLD=NEW: rename or merge an answer. May be repeated."
    missing: Any = None
    "A label that means blank, such as NA. May be repeated."
    keep_case: bool = False
    "Keep apart labels that differ only in case or a final full stop."


@dataclass(frozen=True, kw_only=True)
class GoldOptions:
    """Reading: gold and item fields"""

    gold_field: str | None = None
    "The subject field or column that holds known answers, such as '#truth'."
    experts: Any = None
    "Accounts whose answers are gold, by name or id, with commas between them."
    gold_rows: bool = True
    "Use rows marked as gold standard as gold, and not as ordinary labels."
    item_fields: Names = None
    "Subject fields or columns to carry into the results, with commas between them."


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """Reading: rows to leave out"""

    repeats: Literal["first", "last", "all"] | None = None
    "Which of a worker's answers on one item count. By default the first, unless very many repeat."
    since: str | date | None = None
    "The first day or moment to use, in UTC, such as 2024-03-31."
    until: str | date | None = None
    "The last day or moment to use."
    live_only: bool = False
    "Leave out rows from when the project was not live."
    before_retirement: bool = False
    "Leave out rows that came after their subject was retired."
    logged_out: Literal["keep", "drop", "by-session"] = "keep"
    "Logged-out volunteers: one worker per address, none, or one per browser session."
    skip_bad_rows: bool = False
    "Leave out and count broken rows instead of stopping."


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Reading: tables"""

    item: str | Sequence[str] | None = None
    "The item column, or several with commas between them."
    worker: str | None = None
    "The worker column, or `file` for a worker per file. In a Zooniverse export, user_name shows names in place of ids."
    label: str | Sequence[str] | None = None
    "The label column, or a column for each answer or question, with commas between them."
    raters: Names = None
    "In a wide table, the columns that hold answers, with commas between them or as `label_*`."
    time: str | None = None
    "The time column, or `none` to use row order."
    layout: Literal["auto", "long", "wide", "pyibcc-list", "pyibcc-table"] = "auto"
    "long has a row per label, and wide a column per worker."
    pairing: bool = True
    "Take a Mechanical Turk HIT's numbered inputs and answers as separate items."
    header: bool | None = None
    "Whether the first row names the columns. Without one they are 1, 2, 3 and so on."
    sheet: str | None = None
    "The workbook's sheet."
    dates: Literal["auto", "day-first", "month-first"] = "auto"
    "How to read 01/02/2024."
    decimal: Literal["auto", "comma", "point"] = "auto"
    "The decimal mark, for labels such as 1,234."
    encoding: str | None = None
    "For text that is not UTF-8, UTF-16 or Windows-1252, such as cp1251."


@dataclass(frozen=True, kw_only=True)
class Options(TableOptions, RowOptions, GoldOptions, TaskOptions):
    """How to read labels."""

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES.items():
            if getattr(self, name) not in (*allowed, getattr(Options, name)):
                raise InputError(f"{name} is {getattr(self, name)!r}. Choose one of {listing(allowed)}.")

    @property
    def columns(self) -> dict[str, str]:
        """The columns that the user named, by role."""
        named = {"item": self.item, "worker": self.worker, "label": self.label, "time": self.time}
        return {
            role: str(name)
            for role, name in named.items()
            if name is not None and (role, name) != ("time", "none")
        }

    @property
    def named_tasks(self) -> list[str]:
        """The tasks that the user picked out. None are, if all are wanted."""
        return named_tasks(self.task)

    @property
    def spelling(self) -> dict[str, Any]:
        """The keywords of `respell`."""
        same = {name: getattr(self, name) for name in ("keep_case", "decimal", "free_text")}
        return {"renames": self.map, "missing": texts(self.missing), **same}

    def refuse(self, names: Iterable[str], why: str) -> None:
        """Raise if one of these options is set: ignoring it would give a result that was not asked for."""
        for name in names:
            if getattr(self, name) != getattr(Options, name):
                raise InputError(f"{flag(name)} does not apply: {why}.")


FOR_GOLD = ("map", "missing", "keep_case", "decimal", "skip_bad_rows")
"""The options of the labels that also apply to their gold file."""

_CHOICES = {
    name: get_args(part)
    for name, hint in get_type_hints(Options).items()
    for part in (hint, *get_args(hint))
    if get_origin(part) is Literal
}


def flag(name: str, value: str | bool | None = None) -> str:
    """An option as a message names it, for the command line and for Python."""
    word = ("--no-" if value is False else "--") + name.replace("_", "-")
    typed = f"{word} {value}" if isinstance(value, str) else word
    return f"{typed} ({name}={'' if value is None else repr(value)} in Python)"


def named_tasks(option: Any) -> list[str]:
    """The tasks that a `task` option names. Naming none takes all."""
    return [] if texts(option) == ["all"] else texts(option)


def texts(values: Any) -> list[str]:
    """An option that takes none, one or several values, as a list of text."""
    if values is None:
        return []
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [str(value).strip() for value in (values if several else [values])]
