"""The options that every reader takes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, get_args, get_origin, get_type_hints

from ibcc.errors import InputError, listing


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read labels. docs/formats.md describes each; `some_name` is `--some-name` in a command."""

    item: str | None = None
    worker: str | None = None
    label: str | None = None
    time: str | None = None
    layout: Literal["auto", "long", "wide", "pyibcc-list", "pyibcc-table"] = "auto"
    header: bool | None = None
    sheet: str | None = None
    encoding: str | None = None
    dates: Literal["auto", "day-first", "month-first"] = "auto"
    decimal: Literal["auto", "comma", "point"] = "auto"
    skip_bad_rows: bool = False

    workflow: int | str | None = None
    task: str | Iterable[str] | None = None
    option: str | Iterable[str] | None = None
    one_choice: bool = False
    free_text: bool = False
    versions: int | str | None = None
    workflows: str | os.PathLike[str] | None = None

    map: Mapping[Any, Any] | None = None
    missing: Any = None
    keep_case: bool = False
    repeats: Literal["first", "last", "all"] = "first"

    since: str | date | None = None
    until: str | date | None = None
    live_only: bool = False
    before_retirement: bool = False
    logged_out: Literal["keep", "drop", "by-session"] = "keep"

    gold_rows: bool = True
    experts: Any = None
    gold_field: str | None = None
    item_fields: str | Iterable[str] | None = None

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES.items():
            if getattr(self, name) not in allowed:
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

    def refuse(self, names: Iterable[str], why: str) -> None:
        """Raise if one of these options is set: ignoring it would give a result that was not asked for."""
        for name in names:
            if getattr(self, name) != getattr(Options, name):
                raise InputError(f"{flag(name)} does not apply: {why}.")


_CHOICES = {
    name: get_args(hint) for name, hint in get_type_hints(Options).items() if get_origin(hint) is Literal
}


def flag(name: str, value: str | None = None) -> str:
    """An option as a message names it, for the command line and for Python."""
    word = "--" + name.replace("_", "-")
    return f"{word} ({name}= in Python)" if value is None else f"{word} {value} ({name}={value!r} in Python)"


def texts(values: Any) -> list[str]:
    """An option that takes none, one or several values, as a list of text."""
    if values is None:
        return []
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [str(value).strip() for value in (values if several else [values])]
