"""JSON files, JSON Lines and JSON in cells."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
import polars as pl

from ibcc.errors import InputError
from ibcc.readers.options import Options
from ibcc.readers.source import Source
from ibcc.readers.table import Faults, FrameTable

# What decoding raises on bad text. The decoder follows nesting as deep as Python's own recursion goes.
JSON_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeError)


def describe(error: Exception) -> str:
    """A decoding error in a few words."""
    return "nested too deeply; up to 500 levels are read" if isinstance(error, RecursionError) else str(error)


def as_text(value: Any) -> str | None:
    """A JSON value as a table's cell."""
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def read_records(source: Source, faults: Faults) -> tuple[list[dict[str, Any]], list[int], str]:
    """The objects in a JSON list or in JSON Lines, the place of each, and what the places count."""
    text = b"".join(source.chunks())
    if b"NaN" in text or b"Infinity" in text:
        # Python writes these, and JSON lacks them.
        text = re.sub(
            rb'("[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?)|NaN|-?Infinity', lambda found: found[1] or b"null", text
        )
    values: Iterable[tuple[int, Any]]
    try:
        whole = msgspec.json.decode(text)
        values, unit = enumerate(whole if isinstance(whole, list) else [whole], 1), "entry"
    except JSON_ERRORS as error:
        first = text.lstrip()[: 2**20].splitlines()[0].strip()
        if first.startswith(b"[") or first == b"{":
            raise InputError(
                f"{source.name} is not valid JSON{_place(text, error)}: {describe(error)}."
            ) from None
        values, unit = _line_values(text, faults), "line"
    records, places = [], []
    for place, value in values:
        if isinstance(value, dict):
            records.append(value)
            places.append(place)
        else:
            faults.add(f"{unit} {place}", "expected a JSON object, with a name for each value")
    if not records:
        raise InputError(f"{source.name} holds no records.")
    return records, places, unit


def _place(text: bytes, error: Exception) -> str:
    offset = str(error).rpartition("(byte ")[2].rstrip(")")
    return f" at line {len(text[: int(offset) + 1].splitlines())}" if offset.isdigit() else ""


def _line_values(text: bytes, faults: Faults) -> Iterable[tuple[int, Any]]:
    decode = msgspec.json.Decoder().decode
    for number, line in enumerate(text.splitlines(), 1):
        try:
            yield number, decode(line)
        except JSON_ERRORS as error:
            if line.strip():
                faults.add(f"line {number}", f"this is not valid JSON ({describe(error)})")


class RecordTable(FrameTable):
    """JSON objects as rows of text."""

    format = "JSON records"
    holds_json = True

    def __init__(self, source: Source, options: Options) -> None:
        faults = Faults(source.name, options.skip_bad_rows)
        self.records, self.places, self.unit = read_records(source, faults)
        self._keys = list(
            dict.fromkeys(key for keys in dict.fromkeys(map(tuple, self.records)) for key in keys)
        )
        super().__init__(source.name, self._keys, [], pl.Series(self.places, dtype=pl.UInt32), options)
        self.faults = faults

    def _batches(self, positions: list[int], ragged: bool) -> Any:
        keys = [self._keys[at] for at in positions]
        yield [_text_column([record.get(key) for record in self.records]) for key in keys], self._lines


def _text_column(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values))
    if not kinds <= {str, type(None)}:
        values = list(map(str if kinds <= {str, int} else as_text, values))
    return pl.Series(values, dtype=pl.String)


def decode_list(text: str) -> list[str] | None:
    """The entries of a JSON list of single values, or None if the text is something else."""
    try:
        return [
            str(as_text(entry)) for entry in msgspec.json.decode(text, type=list[str | int | float | bool])
        ]
    except JSON_ERRORS:
        return None
