"""JSON files, JSON Lines and JSON in cells."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import polars as pl

from ibcc.data.columns import candidates
from ibcc.errors import InputError
from ibcc.readers.options import Options
from ibcc.readers.source import Source
from ibcc.readers.table import Faults, Table

# What decoding raises on bad text. The decoder follows nesting as deep as Python's own recursion goes.
JSON_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeError)
# The keys under which an item's record holds its answers.
_HOLDERS = {"annotations", "annotators", "responses", "answers", "labels", "ratings", "judgments"}


def describe(error: Exception) -> str:
    """A decoding error in a few words."""
    return "nested too deeply; up to 500 levels are read" if isinstance(error, RecursionError) else str(error)


def as_text(value: Any) -> str | None:
    """A JSON value as a table's cell."""
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def _entries(source: Source) -> tuple[list[msgspec.Raw], Sequence[int], str]:
    """The undecoded entries of a JSON list or of JSON Lines, the place of each, and what the places count."""
    text = b"".join(source.chunks())
    if (b"NaN" in text or b"Infinity" in text) and re.search(rb"[:,\[]\s*(NaN|-?Infinity)\s*[,\]}]", text):
        # Python writes these, and JSON lacks them.
        text = re.sub(
            rb'("[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?)|NaN|-?Infinity', lambda found: found[1] or b"null", text
        )
    try:
        whole = msgspec.json.decode(text, type=list[msgspec.Raw] | dict[str, Any])
    except JSON_ERRORS as error:
        first = text.lstrip()[: 2**20].splitlines()[0].strip()
        if first.startswith(b"[") or first == b"{":
            raise InputError(
                f"{source.name} is not valid JSON{_place(text, error)}: {describe(error)}."
            ) from None
        lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip()}
        return list(map(msgspec.Raw, lines.values())), list(lines), "line"
    if isinstance(whole, dict):
        whole = [msgspec.Raw(msgspec.json.encode(record)) for record in _records_in(whole)]
    return whole, range(1, len(whole) + 1), "entry"


def _records_in(whole: dict[str, Any]) -> list[Any]:
    """The records in one object: under a wrapping key, in a column each, by item, or the object itself."""
    values = list(whole.values())
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1 and not candidates(whole, "item") and not isinstance(whole.get("data"), dict):
        return lists[0]
    if not values or not all(isinstance(value, dict | list) for value in values):
        return [whole]
    if all(candidates(whole, role) for role in ("item", "worker", "label")):
        columns = [list(value.values()) if isinstance(value, dict) else value for value in values]
        return [dict(zip(whole, row, strict=True)) for row in zip(*columns, strict=False)]

    def is_record(value: Any) -> bool:
        return isinstance(value, dict) and not _HOLDERS.isdisjoint(map(str.lower, value))

    are_records = any(map(is_record, values))
    return [
        {"item": item} | (value if are_records and isinstance(value, dict) else {"answers": value})
        for item, value in whole.items()
    ]


def _place(text: bytes, error: Exception) -> str:
    offset = str(error).rpartition("(byte ")[2].rstrip(")")
    return f" at line {len(text[: int(offset) + 1].splitlines())}" if offset.isdigit() else ""


class RecordTable(Table):
    """JSON objects as rows of text."""

    format = "JSON records"

    def __init__(self, source: Source, options: Options) -> None:
        self.faults = faults = Faults(source.name, options.skip_bad_rows)
        self._entries, self._places, self.unit = _entries(source)
        # The values stay undecoded, since a platform's reader may want them as its own types.
        keyed = self.decode(dict[str, msgspec.Raw], "a JSON object, with a name for each value")
        self._keys = list(
            dict.fromkeys(key for keys in dict.fromkeys(tuple(one) for one, _ in keyed) for key in keys)
        )
        if not self._keys:
            raise InputError(f"{source.name} holds no records.")
        super().__init__(source.name, self._keys, options)
        self.faults = faults

    def decode(self, shape: Any, expected: str) -> Iterator[tuple[Any, int]]:
        """Each record as a `shape`, and its place. One that does not fit is a broken row, and is dropped."""
        decode, broken = msgspec.json.Decoder(shape, strict=False).decode, set()
        for entry, place in zip(self._entries, self._places, strict=True):
            try:
                yield decode(entry), place
            except JSON_ERRORS as error:
                is_json = isinstance(error, msgspec.ValidationError)
                fault = f"this is not {expected if is_json else 'valid JSON'} ({describe(error)})"
                self.faults.add(f"{self.unit} {place}", fault)
                broken.add(place)
        if broken:
            self._entries = [
                one for one, at in zip(self._entries, self._places, strict=True) if at not in broken
            ]
            self._places = [at for at in self._places if at not in broken]

    @functools.cached_property
    def _records(self) -> list[dict[str, Any]]:
        return [record for record, _ in self.decode(dict[str, Any], "a JSON object")]

    def _batches(self, positions: list[int], ragged: bool) -> Any:
        keys = [self._keys[at] for at in positions]
        columns = [_text_column([record.get(key) for record in self._records]) for key in keys]
        yield columns, pl.Series(self._places, dtype=pl.UInt32)


def _text_column(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values))
    if not kinds <= {str, type(None)}:
        values = list(map(str if kinds <= {str, int} else as_text, values))
    return pl.Series(values, dtype=pl.String)
