"""A workflow's version numbers."""

import math
import re
from collections.abc import Callable, Collection
from typing import Any

from ibcc.errors import InputError
from ibcc.readers.options import flag, texts

Version = tuple[int, int]
"""Major and minor. As pairs of integers, 12.9 comes before 12.10."""
NO_VERSION = (-1, -1)
_END = r"(?:(\d{1,9})(?:\.(\d{1,9}))?)?"
_RANGE = re.compile(rf"{_END}\s*(-|\.\.|:)?\s*{_END}")


def parse_version(text: str | None) -> Version:
    """The pair in a cell, or `NO_VERSION`."""
    found = re.fullmatch(r"(\d{1,9})(?:[.,](\d{1,9}))?", text or "")
    return (int(found[1]), int(found[2] or 0)) if found else NO_VERSION


def show(version: Version) -> str:
    """A version as the export spells it."""
    return "unknown" if version == NO_VERSION else f"{version[0]}.{version[1]}"


def span(versions: Collection[Version]) -> str:
    """The range that covers these versions."""
    return "-".join(dict.fromkeys([show(min(versions)), show(max(versions))]))


def version_test(wanted: Any) -> Callable[[Version], bool]:
    """Whether a version is among "12" (any 12.x), "12.3", "12.3-14", "12-", "-14", or several with commas."""
    if any(isinstance(one, float) for one in (wanted if isinstance(wanted, list | tuple) else [wanted])):
        raise InputError(
            f"Give versions as text, such as '{wanted}': as numbers, 12.1 and 12.10 are the same."
        )
    ranges = []
    for words in ",".join(texts(wanted)).split(","):
        found = _RANGE.fullmatch(words.strip())
        if not found or not (found[1] or found[4]) or (found[4] and not found[3]):
            raise InputError(f"{flag('versions')} takes 12, 12.3, 12.3-14.1, 12- or -14, but got {words!r}.")
        major, minor = (found[4], found[5]) if found[3] else (found[1], found[2])
        lowest = (int(found[1] or 0), int(found[2] or 0))
        ranges.append((lowest, (float(major or math.inf), float(minor or math.inf))))
    return lambda version: any(lowest <= version <= highest for lowest, highest in ranges)


def with_lost_zeros(versions: Collection[Version]) -> dict[Version, Version]:
    """Mend one workflow's versions that were saved as decimals, where 83.70 became 83.7.

    The minor number is never reset, so one that falls below an earlier major version's has lost zeros.
    """
    if any(minor and minor % 10 == 0 for _, minor in versions):
        return {}
    mended: dict[Version, Version] = {}
    floor = 0
    for major in sorted({major for major, _ in versions}):
        minors = {minor: minor for other, minor in versions if other == major}
        for minor in minors:
            while 0 < minors[minor] < floor:
                minors[minor] *= 10
        mended |= {(major, old): (major, new) for old, new in minors.items() if new != old}
        floor = max(floor, *minors.values())
    return mended


def version_used(history: Collection[Version], version: Version) -> Version:
    """The stored version whose wording an export gives to a row: its own, or the next, or the newest."""
    return next((stored for stored in history if stored >= version), max(history))
