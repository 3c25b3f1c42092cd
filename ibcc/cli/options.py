"""The command line's flags, made from the library's own declarations of its options."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from cyclopts import Group, Parameter, validators

from ibcc.errors import InputError
from ibcc.kinds.settings import (
    ClassSettings,
    ModelSettings,
    OutputSettings,
    Settings,
    WorkerSettings,
    split_list,
)
from ibcc.readers.options import Options

Declaration = TypeVar("Declaration", bound=type)

OUTPUT = Group("Output", sort_key=0)
LabelFiles = list[Path]
Out = Annotated[Path, Parameter(group=OUTPUT, help="The folder for the results.")]
Text = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Seed = Annotated[int | None, Parameter(validator=validators.Number(gte=0))]
Positive = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]

# What a flag needs beyond its declaration.
_PARAMETERS: dict[str, dict[str, Any]] = {
    "anonymise": {"alias": "--anonymize"},
    "one_choice": {"alias": "--one-species"},
    "versions": {"alias": "--workflow-version"},
    "experts": {"alias": "--expert"},
    "item_fields": {"alias": "--item-field"},
    "groups": {"name": ["--group", "--groups"]},
    "classes": {"consume_multiple": True, "allow_leading_hyphen": False},
    "abstain": {"consume_multiple": True, "allow_leading_hyphen": False},
    "seed": {"validator": validators.Number(gte=0)},
    "n_jobs": {"name": ["--jobs", "--n-jobs"], "validator": validators.Number(gte=1)},
}


def flags(cls: Declaration) -> Declaration:
    """Make a subclass of declarations the flags of a command. Each is None unless it was typed."""
    bases = [base for base in reversed(cls.__mro__[1:]) if vars(base).get("__annotations__")]
    hints = {}
    for place, base in enumerate(bases):
        # The reading options are many, so they come last in the help.
        order = 1 + place + (10 if issubclass(cls, Options) else 0)
        group = OUTPUT if base is OutputSettings else Group(str(base.__doc__), sort_key=order)
        for name, hint in base.__annotations__.items():
            hints[name] = _flag(name, hint, getattr(base, name), group)
            setattr(cls, name, None)
    # The declarations check their values, which is for the library to do once they are parsed.
    cls.__annotations__, cls.__post_init__ = hints, lambda self: None  # type: ignore[attr-defined]
    Parameter(name="*")(dataclass(frozen=True, kw_only=True)(cls))
    return cls


def _flag(name: str, hint: Any, default: Any, group: Group) -> Any:
    """The annotation that makes an option a flag."""
    kind = _typed_as(name, hint)
    details: dict[str, Any] = {"show_default": (lambda _: str(default)) if default else False}
    if kind is bool:
        details["negative"] = f"--no-{name.replace('_', '-')}"
    else:
        details["allow_leading_hyphen"] = True
    return Annotated[kind | None, Parameter(group=group, **details | _PARAMETERS.get(name, {}))]


def _typed_as(name: str, hint: Any) -> Any:
    """The type in which the command line takes an option that Python takes as `hint`."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    first, *others = kinds = [kind for kind in members if kind is not NoneType]
    if name in ("experts", "missing") or any(get_origin(kind) in (Iterable, Mapping) for kind in kinds):
        return list[str]
    is_plain = not others and (first in (bool, int, float) or get_origin(first) is Literal)
    return first if is_plain else str


def typed(**options: Any) -> dict[str, Any]:
    """Those of the options that are not None, so that the library's defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def given(*groups: Any) -> dict[str, Any]:
    """The options that were typed, as the library takes them."""
    options = typed(**{name: value for group in groups if group for name, value in vars(group).items()})
    return {name: _PARSERS[name](value) if name in _PARSERS else value for name, value in options.items()}


def _names(words: list[str]) -> list[str]:
    return [part for word in words for part in word.split(",") if part]


def _pairs(words: list[str], usage: str) -> dict[str, str]:
    # An answer such as ">=5" has its own equals sign, so a spaced one is looked for first.
    pairs = [word.rpartition(" = " if " = " in word else "=") for word in words]
    if faulty := [word for word, (old, _, _) in zip(words, pairs, strict=True) if not old]:
        raise InputError(f"{usage}, but got {faulty[0]!r}.")
    return {old: new for old, _, new in pairs}


_PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["task", "experts", "item_fields"], _names),
    "map": lambda words: _pairs(words, "--map takes OLD=NEW, such as Spirl=Spiral"),
    "groups": lambda words: {
        name: _names([members]) for name, members in _pairs(words, "--group takes NAME=a,b,c").items()
    },
    "answer_map": lambda words: _pairs(
        split_list(words) if words[0].count("=") > 1 else words,
        "--answer-map takes ANSWER=CLASS, such as 3=real",
    ),
}


@flags
class ReaderFlags(Options):
    pass


@flags
class OutputFlags(OutputSettings):
    pass


@flags
class WorkerFlags(WorkerSettings):
    pass


@flags
class ClassFlags(ClassSettings, WorkerSettings, OutputSettings):
    pass


@flags
class ModelFlags(ModelSettings, OutputSettings):
    pass


@flags
class FitFlags(Settings):
    pass
