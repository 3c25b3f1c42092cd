"""Users' text and numbers, made fit to show."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

# Control characters, which a terminal would obey, and the marks that reverse the text after them.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
# A name in such a script, up to its closing quote if it has one. Unless it is set apart, it draws the
# numbers and punctuation after it into its own order.
RIGHT_TO_LEFT_NAME = re.compile(
    f"""({_RIGHT_TO_LEFT}(?:[^'"”A-Za-z]*(?=['"”])|[^'"”A-Za-z]*{_RIGHT_TO_LEFT})?)"""
)


def printable(text: Any) -> str:
    """The text with control characters, other than line feeds, spelt out as escapes."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def shorten(text: Any, most: int = 28) -> str:
    """One line of at most `most` characters. The middle goes, as names often differ only at the end."""
    return _cut(printable(" ".join(str(text).split())), most)


def _cut(line: str, most: int) -> str:
    tail = max(1, (most - 1) // 3)
    return line if len(line) <= most else f"{line[: most - 1 - tail]}…{line[-tail:]}"


def short_names(names: Iterable[Any], most: int = 40) -> list[str]:
    """Each name shortened so that it can still be told from the others."""
    lines = [printable(" ".join(str(name).split())) for name in names]
    short = [shorten(line, most) for line in lines]
    for clash in [text for text, uses in Counter(short).items() if uses > 1]:
        places = [at for at, text in enumerate(short) if text == clash]
        letters = zip(*(lines[at] for at in places), strict=False)
        shared = "".join(each[0] for each in takewhile(lambda each: len(set(each)) == 1, letters))
        # The start gives way, up to the word in which they part.
        start = max(shared.rfind(" ") + 1, len(shared) - most // 4)
        for at in places:
            if start > most // 4 and len(lines[at]) > most:
                opening = lines[at][: most // 4] + "…"
                short[at] = opening + shorten(lines[at][start:], most - len(opening))
    uses = Counter(short)
    return [text if uses[text] == 1 else f"{text} #{at}" for at, text in enumerate(short, 1)]


def quoted(name: Any, most: int = 60) -> str:
    """A name in quotes for a sentence. Unlike `repr`, it keeps the joiners that some scripts are spelt with."""
    line = _cut(printable(name).replace("\n", "\\n"), most)
    return f'"{line}"' if "'" in line else f"'{line}'"


def in_order(text: str) -> str:
    """A sentence that reads from left to right, even if it holds Arabic or Hebrew names."""
    return RIGHT_TO_LEFT_NAME.sub("\u200e\\1\u200e", text)


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 item" or "2,500 items"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float, digits: int = 1) -> str:
    """A share as a percentage, which reads 0% or 100% only when it is exactly that."""
    step = 10.0**-digits
    if 0 < share * 100 <= step / 2:
        return f"<{step:.{digits}f}%"
    if 0 < 100 - share * 100 <= step / 2:
        return f">{100 - step:.{digits}f}%"
    return f"{share:.{digits}%}"


def signed_interval(low: float, high: float) -> str:
    """Such as "-0.008 to -0.0002": three decimals, or as many as show on which side of 0 each end lies."""
    digits = (max(3, -math.floor(math.log10(abs(end)))) if abs(end) > 1e-9 else 3 for end in (low, high))
    return " to ".join(f"{end:+z.{places}f}" for end, places in zip((low, high), digits, strict=True))


def cell(value: Any) -> str:
    """A table cell: blank if missing, counts with separators, other numbers to three decimals."""
    value = value.item() if hasattr(value, "item") else value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def row_sum(used: int, left_out: Mapping[str, int]) -> str:
    """The rows read, as the sum of those used and those left out for each reason."""
    reasons = "".join(f" + {count:,} {reason}" for reason, count in left_out.items())
    return f"{used + sum(left_out.values()):,} rows read = {used:,} used{reasons}"
