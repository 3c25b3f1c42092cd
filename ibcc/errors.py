"""The errors and notices that users see."""

import importlib
import itertools
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, ModuleType
from typing import Any

from ibcc.text import quoted, shorten


class InputError(ValueError):
    """Input that cannot be used. The message says what was found and what to do."""


class MissingExtra(InputError, ImportError):
    """A feature needs an optional package that is not installed."""


class Notice(UserWarning):
    """Something that the user should know about the data or a result."""


class ConvergenceWarning(Notice):
    """A fit stopped before its result settled."""


_collectors: ContextVar[tuple[tuple[list[str], bool], ...]] = ContextVar("collectors", default=())


def notify(message: str, category: type[Notice] = Notice) -> None:
    """Record a notice with the enclosing collectors and, unless one is quiet, issue it as a warning."""
    for messages, quiet in reversed(_collectors.get()):
        if message not in messages:
            messages.append(message)
        if quiet:
            return
    warnings.warn(message, category, stacklevel=_depth_of_caller())


@contextmanager
def collect_notices(quiet: bool = False) -> Iterator[list[str]]:
    """Gather this thread's notices in a list. Quiet ones go no further."""
    messages: list[str] = []
    token = _collectors.set((*_collectors.get(), (messages, quiet)))
    try:
        yield messages
    finally:
        _collectors.reset(token)


def _depth_of_caller() -> int:
    """The stack level at which a warning points to the user's own line."""
    frame: FrameType | None = sys._getframe(1)
    depth = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("ibcc."):
        frame, depth = frame.f_back, depth + 1
    return depth


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs {module}, which comes with ibcc[{extra}]. "
            f'In your clone of ibcc, run: pip install ".[{extra}]"'
        ) from error


def listing(values: Collection[Any], most: int = 8) -> str:
    """Values quoted for a message, cut short after `most`."""
    plain = (value.item() if hasattr(value, "item") else value for value in itertools.islice(values, most))
    shown = ", ".join(
        quoted(value) if isinstance(value, str) else shorten(repr(value), 60) for value in plain
    )
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
