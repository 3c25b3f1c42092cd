"""Dates and times in their usual spellings."""

import re
import warnings
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta

import polars as pl
from dateutil import parser

from ibcc.data.spelling import BLANK_WORDS
from ibcc.errors import InputError, notify
from ibcc.readers.options import Options, flag
from ibcc.readers.table import LINE, Table

_DATETIME = pl.Datetime("us")
_SERIAL_OF_1970 = 25569
_SERIALS = (32874, 73051)  # 1990 to 2100
_TWO_FIRST = r"^([0-9]{1,2})([/.-]) ?([0-9]{1,2})[/.-] ?([0-9]{4}|[0-9]{2})\b,?(.*)$"
# Mechanical Turk and spreadsheets write these, and no parser takes them for granted.
_ZONES = {"UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5}
_ZONES |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# dateutil reads these too, but a Mechanical Turk batch then takes thirty times as long.
_FORMATS = [
    *(f"%Y-%m-%d{clock}" for clock in (" %H:%M:%S%.f", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p")),
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f %#z",
    "%a %b %d %H:%M:%S %z %Y",
]


def with_times(table: Table, frame: pl.DataFrame, options: Options, are_dates: bool = True) -> pl.DataFrame:
    """The frame with its `time` column as UTC datetimes or numbers. An unreadable time is a broken row.

    If the times `are_dates`, numbers of the right size are a spreadsheet's day counts.
    """
    if "time" not in frame.columns or frame["time"].dtype != pl.String:
        return frame
    text = frame["time"]
    if text.null_count() == len(text):
        return frame.drop("time")
    times = _read(text, options, f"{table.name}, {table.unit}", frame[LINE])
    if times.null_count() == len(times) and options.time is None:
        notify(
            f"{table.short_name}: times such as {text.drop_nulls()[0]!r} are not dates, so row order is used."
        )
        return frame.drop("time")
    if are_dates and times.dtype == pl.Float64 and times.is_between(*_SERIALS).all():
        seconds = ((times - _SERIAL_OF_1970) * 86400).round().cast(pl.Int64)
        times = (seconds * 10**6).cast(_DATETIME)
    unread = times.is_null() & text.is_not_null()
    if unread.any():
        unread &= ~text.str.to_lowercase().is_in([*BLANK_WORDS, "", "nat", "-"])
    frame = table.reject(frame.with_columns(parsed=times), unread, "time", "the time {} is not a date")
    return frame.with_columns(time="parsed").drop("parsed")


def _read(text: pl.Series, options: Options, place: str, lines: pl.Series) -> pl.Series:
    sample = text.drop_nulls().head(9)
    if 2 * _as_numbers(sample).null_count() < len(sample):
        return _as_numbers(text)
    usual = text.str.strip_suffix(" UTC").str.strip_suffix("Z")
    usual_format = "%Y-%m-%dT%H:%M:%S%.f" if sample[0][10:11] == "T" else "%Y-%m-%d %H:%M:%S%.f"
    if "." not in sample[0]:
        usual_format = usual_format.removesuffix("%.f")  # A fixed width parses several times faster.
    times = _parse(usual, usual_format)
    if times.null_count() == text.null_count():
        return times
    rest = text.filter(times.is_null()).drop_nulls().unique(maintain_order=True)
    spelt = _year_first(rest, options, lambda value: f"{place} {lines[text.index_of(value) or 0]}")
    return times.fill_null(text.replace_strict(rest, _parse_any(spelt), default=None))


def _as_numbers(text: pl.Series) -> pl.Series:
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    times = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    times = times.dt.replace_time_zone(None)
    # %Y also takes the 31 of 31-01-24.
    return times.set(times < datetime(1000, 1, 1), None)


def _year_first(text: pl.Series, options: Options, place_of: Callable[[str], str]) -> pl.Series:
    """Rewrite 31/01/2024 and 01/31/24 as 2024-01-31, in the one order that fits them all."""
    first, mark, second, year, clock = text.str.extract_groups(_TWO_FIRST).struct.unnest()
    order: str = options.dates
    if order == "auto":
        day_first, month_first = ((part.cast(pl.Int8) > 12).any() for part in (first, second))
        doubtful = text.filter(first.cast(pl.Int8) != second.cast(pl.Int8))
        if day_first != month_first:
            order = "day-first" if day_first else "month-first"
        elif len(doubtful) and (day_first or (mark != ".").any()):
            raise InputError(
                f"{place_of(doubtful[0])}: the date {doubtful[0]!r} could have the day or the month first, "
                f"and the others do not settle it. Pass {flag('dates', 'day-first')} or --dates month-first."
            )
    day, month = (second, first) if order == "month-first" else (first, second)
    year = year.str.replace(r"^([7-9].)$", "19${1}").str.replace(r"^(..)$", "20${1}")
    return (year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + clock).fill_null(text)


def _parse_any(text: pl.Series) -> pl.Series:
    text = text.str.replace(r"^([0-9]{4})[/.]([0-9]+)[/.]", "${1}-${2}-").str.replace(r"([0-9])T", "${1} ")
    text = text.str.replace_all(r"\s+", " ")
    text = text.str.replace_many({f" {name}": f" {hours:+03}00" for name, hours in _ZONES.items()})
    text = text.str.replace(r"\+0000([+-])", "${1}")
    times = pl.repeat(None, len(text), dtype=_DATETIME, eager=True)
    for spelling in _FORMATS:
        if len(unread := times.is_null().arg_true()):
            times = times.scatter(unread, _parse(text[unread], spelling))
    unread = times.is_null().arg_true()
    # One by one is slow, so a column that holds no dates at all is given up early.
    if any(map(_parse_one, text[unread[:50]])):
        times = times.scatter(unread, pl.Series([_parse_one(one) for one in text[unread]], dtype=_DATETIME))
    return times


def _parse_one(text: str) -> datetime | None:
    if len(text) > 80 or re.match(r"\d{4}-(1[3-9]|[2-9]\d)", text):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            moment = parser.parse(text, default=datetime(1, 1, 1))
        return _in_utc(moment) if moment.year >= 1000 else None
    except (ValueError, ArithmeticError, Warning):
        return None


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def bound(name: str, given: str | date) -> datetime:
    """The option `since` or `until` as a UTC moment. A plain date in `until` includes its whole day."""
    text = str(given).strip()
    try:
        moment = _in_utc(datetime.fromisoformat(text))
    except ValueError:
        raise InputError(f"{flag(name)} takes a date such as 2024-03-31, but got {text!r}.") from None
    return moment + timedelta(days=1, microseconds=-1) if name == "until" and len(text) <= 10 else moment
