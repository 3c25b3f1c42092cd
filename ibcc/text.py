"""Users' text and numbers, made fit to show."""

import math
import re
from typing import Any

# Control characters, which a terminal would obey, and the marks that reverse the text after them.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: Any) -> str:
    """The text with control characters, other than line feeds, spelt out as escapes."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def shorten(text: Any, most: int = 28) -> str:
    """One line of at most `most` characters. The middle goes, as names often differ only at the end."""
    line = printable(" ".join(str(text).split()))
    tail = (most - 1) // 3
    return line if len(line) <= most else f"{line[: most - 1 - tail]}…{line[-tail:]}"


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 item" or "2,500 items"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float, digits: int = 1) -> str:
    """A share as a percentage, which reads 0% or 100% only when it is exactly that."""
    step = 10.0**-digits
    if 0 < share * 100 < step / 2:
        return f"<{step:.{digits}f}%"
    if 0 < 100 - share * 100 <= step / 2:
        return f">{100 - step:.{digits}f}%"
    return f"{share:.{digits}%}"


def cell(value: Any) -> str:
    """A table cell: blank if missing, counts with separators, other numbers to three decimals."""
    value = value.item() if hasattr(value, "item") else value
    if value is None or str(type(value).__name__) in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
