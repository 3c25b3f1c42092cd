"""The `ibcc` command. Each command is a function that parses its words, calls the library and prints.

The library is imported only when a command runs, so that `ibcc --help` starts at once.
"""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ibcc import __version__
from ibcc.errors import InputError

if TYPE_CHECKING:
    from cyclopts import App

# Each command, and the file that holds the function of its name.
COMMANDS = {
    "demo": "demo",
    "fit": "fitting",
    "update": "fitting",
    "predict": "fitting",
    "audit": "audit",
    "compare": "compare",
    "inspect": "reading",
    "convert": "reading",
    "communities": "communities",
    "agreement": "agreement",
    "next": "next",
    "replay": "replay",
    "fuse": "fuse",
    "median": "median",
}

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def build_app(commands: Iterable[str] = COMMANDS) -> "App":
    """The parser for these commands."""
    from cyclopts import App, Parameter

    app = App(
        name="ibcc",
        help="Turn noisy crowd labels into answers that scientists can trust.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, name in enumerate(commands):
        module = importlib.import_module(f"{__name__}.{COMMANDS[name]}")
        app.command(getattr(module, name), name=name, sort_key=position)
    return app


def _collect_garbage_rarely() -> None:
    """Most objects here are loaded modules, and searching them for cycles takes a quarter of a small fit."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if arguments is None:
        _collect_garbage_rarely()
    try:
        return _run([str(word) for word in (sys.argv[1:] if arguments is None else arguments)])
    except BaseException as error:
        if not _was_interrupted(error):
            raise
        print("Stopped: Interrupted.", file=sys.stderr)
        return INTERRUPTED


def _was_interrupted(error: BaseException | None) -> bool:
    """Ctrl-C during an import or a compiled call can surface as another error, which it caused."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _was_interrupted(error.__cause__ or error.__context__)
    )


def _run(arguments: list[str]) -> int:
    from cyclopts import CycloptsError

    from ibcc.cli import console

    app = build_app(arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS)
    try:
        with console.running(arguments):
            app(arguments, print_error=False, exit_on_error=False)
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes standard output again on exit, which would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (InputError, CycloptsError) as error:
        console.complain(str(error))
        return BAD_INPUT
    except OSError as error:
        console.complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        return BAD_INPUT
    except MemoryError:
        console.complain("This machine ran out of memory. Earlier results are unchanged.")
        return BAD_INPUT
    return 0
