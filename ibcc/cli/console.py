"""What commands print: results to standard output, notices and progress to standard error.

Text is never read as markup, and control characters in it never reach the terminal.
"""

import io
import sys
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ibcc.errors import Notice
from ibcc.progress import Advance, Tracker, reporting
from ibcc.text import cell, printable, shorten

if TYPE_CHECKING:
    import pandas as pd

_WIDTH = 100
_MOST_FILES = 12
_arguments: ContextVar[Sequence[str]] = ContextVar("arguments", default=())


def say(text: Any = "") -> None:
    """Print a result."""
    print(printable(text))


def tell(text: str) -> None:
    """Print each line as a short paragraph."""
    for line in text.splitlines():
        say(textwrap.fill(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False))


def list_files(folder: Path, written: Sequence[str]) -> None:
    """Print what was written, and which file to open."""
    names = list(dict.fromkeys("".join(name.partition("/")[:2]) for name in written))
    more = f" and {len(names) - _MOST_FILES} more" if len(names) > _MOST_FILES else ""
    tell(f"\nWrote to {folder}: {', '.join(names[:_MOST_FILES])}{more}")
    for page in (name for name in names if name.endswith("report.html")):
        say(f"Open {folder / page} in a browser.")


def complain(text: Any, heading: str = "Error") -> None:
    """Print an error or a notice."""
    print(f"{heading}: {printable(text)}", file=sys.stderr)


def show_table(frame: "pd.DataFrame", most: int = 40) -> None:
    """Print up to `most` rows in aligned columns, with the index if it has a name."""
    from rich.cells import cell_len

    shown = frame.head(most)
    columns = [(name, shown.index.get_level_values(name).map(str)) for name in shown.index.names if name]
    aligned = []
    for name, values in [*columns, *shown.items()]:
        texts = [shorten(name, 72), *(shorten(cell(value), 72) for value in values)]
        width = max(map(cell_len, texts))
        gaps = [" " * (width - cell_len(text)) for text in texts]
        parts = (gaps, texts) if values.dtype.kind in "iuf" else (texts, gaps)
        aligned.append([left + right for left, right in zip(*parts, strict=True)])
    for row in zip(*aligned, strict=True):
        say("  ".join(row).rstrip())
    if len(frame) > most:
        say(f"... and {len(frame) - most:,} more rows")


def arguments() -> list[str]:
    """The words that followed `ibcc` in the running command."""
    return list(_arguments.get())


@contextmanager
def running(words: Sequence[str]) -> Iterator[None]:
    """Show each notice once, and progress bars if standard error is a terminal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not stop a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    shown: set[str] = set()
    show_other = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, Notice):
            show_other(message, category, *place, **more)
        elif str(message) not in shown:
            shown.add(str(message))
            complain(message, "Note" if category is Notice else "Warning")

    with ExitStack() as stack:
        stack.callback(_arguments.reset, _arguments.set(words))
        stack.enter_context(warnings.catch_warnings(action="always", category=Notice))
        warnings.showwarning = show
        stack.enter_context(reporting(_progress_bars() if sys.stderr.isatty() else None))
        yield


def _progress_bars() -> Tracker:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(file=sys.stderr, markup=False, highlight=False, emoji=False),
        transient=True,
        redirect_stdout=False,
    )

    @contextmanager
    def tracker(description: str, total: int | None) -> Iterator[Advance]:
        task = bars.add_task(shorten(description, 48), total=total)
        bars.start()
        try:
            yield lambda units: bars.advance(task, units)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    return tracker
