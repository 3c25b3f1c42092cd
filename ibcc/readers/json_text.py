"""JSON files, JSON Lines and JSON in cells."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import polars as pl

from ibcc.data.columns import candidates
from ibcc.errors import InputError
from ibcc.readers.options import Options
from ibcc.readers.source import Source
from ibcc.readers.table import FIRST_ROWS, Table, distinct_names

# What decoding raises on bad text. The decoder follows nesting as deep as Python's own recursion goes.
JSON_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeError)
# Python writes these, and JSON lacks them. The first branch passes over strings.
_NOT_A_NUMBER = re.compile(rb'("[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?)|NaN|-?Infinity')
# Pasted JSON keeps its code fence, or a comment above it.
_ABOVE = rb"(?:\s*(?:```|//|#)[^\n]*\n)*"
_OPENING = re.compile(rb'(%s)\s*(\{\s*["}]|\[\s*([{\[]|\]\s*$))' % _ABOVE)
# The keys under which an item's record holds its answers.
_HOLDERS = {"annotations", "annotators", "responses", "answers", "labels", "ratings", "judgments"}
_MOST_COLUMNS = 1000
_encode = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode


def describe(error: Exception) -> str:
    """A decoding error in a few words."""
    return "nested too deeply; up to 500 levels are read" if isinstance(error, RecursionError) else str(error)


def as_text(value: Any) -> str | None:
    """A JSON value, or an array in a frame, as a table's cell."""
    return value if value is None or isinstance(value, str) else _encode(value).decode()


def path_text(entry: Any) -> str:
    """A choice as one text. A nested choice is its path from the top."""
    return " / ".join(str(as_text(step)).strip() for step in (entry if isinstance(entry, list) else [entry]))


def is_json(source: Source) -> bool:
    """Whether the text opens as a list or an object does."""
    return bool(_OPENING.match(next(source.chunks(4096), b"")))


def _entries(source: Source) -> tuple[Sequence[Any], Sequence[int], str]:
    """The undecoded entries of a JSON list or of JSON Lines, the place of each, and what the places count."""
    text = b"".join(source.chunks())
    if (opening := _OPENING.match(text)) and (above := opening[1]):
        text = b"\n" * above.count(b"\n") + text[len(above) :].rstrip().removesuffix(b"```")
    decode: Any = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, Any]).decode
    try:
        try:
            whole = decode(text)
        except msgspec.DecodeError:
            if b"NaN" not in text and b"Infinity" not in text:
                raise
            whole = decode(text := _NOT_A_NUMBER.sub(lambda found: found[1] or b"null", text))
    except JSON_ERRORS as error:
        first = text.lstrip()[: 2**20].splitlines()[0].strip()
        if first.startswith(b"[") or first == b"{":
            raise InputError(
                f"{source.name} is not valid JSON{_place(text, error)}: {describe(error)}."
            ) from None
        lines = text.splitlines()
        if all(lines) and not any(map(bytes.isspace, lines)):
            return lines, range(1, len(lines) + 1), "line"
        numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
        return [lines[number - 1] for number in numbers], numbers, "line"
    if isinstance(whole, dict):
        whole = [msgspec.json.encode(record) for record in _records_in(whole)]
    return whole, range(1, len(whole) + 1), "entry"


def _records_in(whole: dict[str, Any]) -> list[Any]:
    """The records in one object: under a wrapping key, in a column each, by item, or the object itself."""
    values = list(whole.values())
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1 and not candidates(whole, "item") and not isinstance(whole.get("data"), dict):
        return lists[0]
    if not values or not all(isinstance(value, dict | list) for value in values):
        return [whole]
    if len(whole) <= _MOST_COLUMNS and all(candidates(whole, role) for role in ("item", "worker", "label")):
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
        super().__init__(source.name, [], options)
        self._entries, self.places, self.unit = _entries(source)
        self._decoded: dict[Any, list[Any]] = {}
        # Label Studio's reader wants the records as its own types, and they all have the same keys.
        first = bytes(self._entries[0]) if self._entries else b""
        is_studio = b'"data"' in first and b'"result"' in first
        shape = dict[str, msgspec.Raw] if is_studio else dict[str, Any]
        records = self.decode(shape, "a JSON object, with a name for each value")
        self._keys = list(dict.fromkeys(key for keys in dict.fromkeys(map(tuple, records)) for key in keys))
        if not self._keys:
            raise InputError(f"{source.name} holds no records.")
        self.columns = distinct_names(self._keys)

    def decode(self, shape: Any, expected: str) -> list[Any]:
        """Each record as a `shape`. One that does not fit is a broken row, and is dropped from `places` too."""
        if shape in self._decoded:
            return self._decoded[shape]
        decode = msgspec.json.Decoder(shape, strict=False).decode
        try:
            return self._decoded.setdefault(shape, list(map(decode, self._entries)))
        except JSON_ERRORS:
            kept = {}
        for entry, place in zip(self._entries, self.places, strict=True):
            try:
                decode(entry)
                kept[place] = entry
            except JSON_ERRORS as error:
                wanted = expected if isinstance(error, msgspec.ValidationError) else "valid JSON"
                self.faults.add(f"{self.unit} {place}", f"this is not {wanted} ({describe(error)})")
        self._entries, self.places, self._decoded = list(kept.values()), list(kept), {}
        return self.decode(shape, expected)

    def _batches(self, positions: list[int], ragged: bool) -> Iterator[tuple[list[pl.Series], pl.Series]]:
        records = self.decode(dict[str, Any], "a JSON object")
        records = records[:FIRST_ROWS] if self.wants_first_rows else records
        columns = [
            text_column([record.get(key) for record in records])
            for key in map(self._keys.__getitem__, positions)
        ]
        yield columns, pl.Series(self.places[: len(records)], dtype=pl.UInt32)


def text_column(values: list[Any]) -> pl.Series:
    """JSON values as a column of text, made without a call for each value where all are whole numbers or all text."""
    kinds = set(map(type, values)) - {type(None)}
    is_plain = kinds <= {str} or (kinds == {int} and max(map(abs, filter(None, values)), default=0) < 2**63)
    return pl.Series(values if is_plain else list(map(as_text, values))).cast(pl.String)
