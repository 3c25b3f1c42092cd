"""Where a table starts among title rows, and whether its first row names the columns."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ibcc.data.columns import candidates, plain_header
from ibcc.readers.options import Options

_MOST_TITLE_ROWS = 40
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?|nan?", re.IGNORECASE)
_PLATFORM = re.compile(r"(input|output|assignment|answer)[:.]|annotations$|subject_data$|hitid$|strings$")


class Start(NamedTuple):
    """Where a table starts."""

    row: int
    is_header: bool
    familiarity: int
    """How many kinds of known column the row names."""


def find_start(rows: Sequence[Sequence[str]], options: Options) -> Start:
    """The start of the table in a file's first rows, whose cells are trimmed."""
    named = {plain_header(name) for name in options.columns.values() if not name.isdigit()}
    scores = [_familiarity(row, named) for row in rows[:_MOST_TITLE_ROWS]]
    if max(scores, default=0) >= 2 and options.header is not False:
        return Start(scores.index(max(scores)), True, max(scores))
    width = usual_width(rows)[0]
    fullest = max((sum(map(bool, row)) for row in rows), default=0)
    for at, (row, score) in enumerate(zip(rows, scores, strict=False)):
        filled = [cell for cell in row if cell]
        is_full = len(row) >= width - (width > 3) and (2 * len(filled) > fullest or (score and not row[0]))
        is_data = len(row) >= width and (
            all(map(_NUMBER.fullmatch, filled)) or _recur(filled, rows[at + 1 :])
        )
        if filled and (is_full or is_data):
            is_header = _is_header(row, rows[at + 1 :], score) if options.header is None else options.header
            return Start(at, is_header, score)
    return Start(next((at for at, row in enumerate(rows) if any(row)), 0), options.header is not False, 0)


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths.items(), key=lambda entry: entry[::-1], default=(0, 0))


def _familiarity(row: Sequence[str], named: set[str]) -> int:
    short = [cell for cell in row[:200] if 0 < len(cell) < 60]
    return len(
        {plain_header(cell) if plain_header(cell) in named else _role(cell) for cell in short} - {None}
    )


@functools.lru_cache(maxsize=4096)
def _role(cell: str) -> str | None:
    if known := _PLATFORM.match(cell.lower()):
        return known[0]
    return next((role for role in ("item", "worker", "label", "truth") if candidates([cell], role)), None)


def _recur(cells: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether most of a row's cells occur again below it, as answers do and headers do not."""
    below = {cell.casefold() for row in body for cell in row}
    return 2 * sum(cell.casefold() in below for cell in cells) > len(cells)


def _is_header(row: Sequence[str], body: Sequence[Sequence[str]], familiarity: int) -> bool:
    filled = [cell for cell in row if cell]
    if not all(map(_NUMBER.fullmatch, filled)):
        column = max(at for at, cell in enumerate(row) if cell)
        is_data = any(row[column] in other[column : column + 1] for other in body) or _recur(filled, body)
        return familiarity > 0 or not is_data
    # Numbers are a header only where they are a wide table's worker ids.
    ids = row[1:] if not row[0] else row
    if len(row) < 3 or not all(cell.isdigit() for cell in ids) or len(set(ids)) < len(ids):
        return False
    if list(ids) == [str(number) for number in range(len(ids))]:
        return True
    answers = {cell.removesuffix(".0") for other in body for cell in other[1:]}
    return not answers & set(ids[1:])
