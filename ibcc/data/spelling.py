"""One spelling for each id and each answer. All of it works on distinct values, so its cost is not by row."""

import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ibcc.data.ids import arrow_text
from ibcc.errors import InputError, listing, notify

if TYPE_CHECKING:
    import polars as pl

BLANK_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "<na>")
"""What programs write for no value, in lower case. Where a number is due they are blanks, but each may be a class."""
_BLANK_LOOKING = (*BLANK_WORDS, "nil", "#value!", "#ref!", "\\n", "?", "-")
_INVISIBLE = re.compile("^[\u200b\ufeff]+|[\u200b\ufeff]+$")
# Full-width letters and digits, and the minus sign, as their ASCII twins.
_NARROW = {0xFF01 + offset: 0x21 + offset for offset in range(94)} | {0x2212: ord("-")}

_UNTIDY_ID = r"[^\x00-\x7f]|^\s|\s$|^-?[0-9]+(?:[.,]|[eE]\+)[0-9.,eE+-]+$"
_SPELT_ID = "-?[0-9]+([., \u202f][0-9]+)+([eE][+-][0-9]{1,2})?|-?[0-9][eE][+][0-9]{2}"
_GROUPED_ID = "[1-9][0-9]{0,2}([, \u202f][0-9]{3})+"

_SIGNS = _NARROW | str.maketrans("–٫٬’", "-.''")
_NUMERAL = re.compile(
    r"(?P<sign>[+-]?)\s*"
    r"(?P<whole>\d*|\d{1,3}(?P<group>[.,'\s])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))\s*(?P<mark>[.,])\s*(?P<fraction>\d*))?"
    r"(?P<exponent>[eE][+-]?\d+)?"
)
# One and a bit, or over a thousand?
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# Among classes these are codes or lists, and not numbers: +1, "1, 2", 007, 2E3, "1." and 1e999.
_CODE = re.compile(r"^\+| |^-?0\d|^-?\d+[eE]\d|(^|\D)[.,]|[.,]($|\D)|[eE][+-]?\d{3}")


class Numeral(NamedTuple):
    """A number as someone typed it."""

    plain: str
    """As Python writes it, taking a lone mark as decimal."""
    mark: str
    group: str
    is_ambiguous: bool
    """Whether the mark might separate thousands."""


def read_numeral(typed: str) -> Numeral | None:
    """The number that a text spells in any locale, if it spells one."""
    text = typed.translate(_SIGNS)
    parts = _NUMERAL.fullmatch(text)
    if parts is None or not (parts["whole"] or parts["fraction"]):
        return None
    mark = parts["mark"] if parts["fraction"] else ""
    digits = re.sub(r"\D", "", parts["whole"]) + (mark and f".{parts['fraction']}")
    plain = parts["sign"] + digits + (parts["exponent"] or "")
    return Numeral(plain, mark, parts["group"] or "", bool(re.match(_AMBIGUOUS, text)))


def parse_numbers(texts: "pl.Series") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each text's value or NaN, taking a lone mark as decimal; that mark; and whether it might mean thousands."""
    texts = texts.str.strip_chars()
    values = texts.cast(float, strict=False).to_numpy(writable=True)
    mark = np.where(texts.str.contains(r"\.\d").to_numpy(), ".", "")
    ambiguous = texts.str.contains(_AMBIGUOUS).to_numpy(writable=True)
    odd = np.flatnonzero(~np.isfinite(values))
    for at, typed in zip(odd, texts.gather(odd), strict=True):
        plain, mark[at], _, ambiguous[at] = read_numeral(typed) or Numeral("nan", "", "", False)
        values[at] = float(plain)
    return np.where(np.isfinite(values), values, np.nan), mark, ambiguous


def tidy_ids(ids: "pl.Series") -> "pl.Series":
    """`id_spellings` applied to a column."""
    if ids.dtype.to_python() is not str or not (text := ids.cast(str)).str.contains(_UNTIDY_ID).any():
        return ids
    changes = id_spellings(pd.Index(text.drop_nulls().unique().to_pandas()))
    return text.replace(changes) if changes else ids


def id_spellings(ids: pd.Index) -> dict[Any, Any]:
    """The ids that change: text takes one Unicode form, and loses what a spreadsheet adds to whole numbers."""
    if ids.inferred_type != "string":
        text, twins = _text_and_twins(ids)
        changes = id_spellings(pd.Index(text)) if text else {}
        return {old: twins.get(new := changes.get(old, old), new) for old in text}
    column = arrow_text(ids)
    content = bytes(column.buffers()[2] or b"")
    if content.isascii() and not any(mark in content for mark in b" \t\n.,+"):
        return {}  # Several times faster than any pattern.
    untidy = column.filter(pc.match_substring_regex(column, _UNTIDY_ID))
    changes = {old: _plain_id(old) for old in untidy.to_pylist()}
    whole = _whole_numbers([new for new in changes.values() if re.fullmatch(_SPELT_ID, new)], ids)
    return {old: last for old, new in changes.items() if (last := whole.get(new, new)) != old}


def _text_and_twins(values: pd.Index) -> tuple[list[str], dict[str, Any]]:
    """Of values of mixed types, those that are text, and the others by the text that would stand for them."""
    if values.dtype != object:
        return [], {}
    others = {str(value).removesuffix(".0"): value for value in values if not isinstance(value, str)}
    return [value for value in values if isinstance(value, str)], others


def _trimmed(text: str) -> str:
    return _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).strip()


def _plain_id(text: str) -> str:
    text = _trimmed(text).replace("\xa0", " ")
    # A Japanese file name keeps its full-width digits, since that is what the file is called.
    return narrow if (narrow := text.translate(_NARROW)).isascii() else text


def _whole_numbers(spelt: list[str], ids: pd.Index) -> dict[str, str]:
    """The ids such as 1.0 and 1,000 without their marks, if all the `ids` bear that reading out."""
    if spelt and all(re.fullmatch(_GROUPED_ID, text) for text in spelt):
        # "12,345" beside "12,7" or "a,7" is a pair, and "1234" shows that nothing was grouped.
        is_grouped = len(spelt) + ids.str.fullmatch("[0-9]{1,3}").sum() == len(ids)
        return {text: re.sub(r"\D", "", text) for text in spelt if is_grouped}
    if all(re.fullmatch(r"-?\d+[.,](0{1,2}|0{4,})", text) for text in spelt):
        return {text: text.rstrip("0")[:-1] for text in spelt if not re.match(r"-?0\d", text)}
    # Beside 1.1, the id 1.0 is a section or a version.
    if not all(re.match(r"-?\d(\.\d{1,30})?[eE]", text) for text in spelt):
        return {}
    numbers = {text: Decimal(text) for text in spelt}
    if any(one != int(one) for one in numbers.values()):
        return {}
    # R writes 100000 as 1e+05. A spreadsheet cuts short only what has twelve digits or more.
    if rounded := [
        text for text, one in numbers.items() if one.adjusted() >= 11 and int(one.as_tuple().exponent) > 0
    ]:
        notify(
            f"A spreadsheet has rounded long ids, such as {listing(sorted(rounded), 2)}, so different ones may "
            "have become one. Use the original file, or import that column as text."
        )
        return {}
    return {text: str(int(number)) for text, number in numbers.items()}


def fold(text: str) -> str:
    """What is left of an answer without its case and spacing."""
    return " ".join(text.split()).translate(_NARROW).casefold()


def _bare(text: str) -> str:
    """As `fold`, and without the full stop that people and language models put after a word."""
    return re.sub(r"(?<=[^\W\d])\.$", "", fold(text))


def respell(
    counts: Mapping[str, int],
    *,
    renames: Mapping[Any, Any] | None = None,
    missing: Sequence[str] = (),
    keep_case: bool = False,
    decimal: str = "auto",
    free_text: bool = False,
) -> dict[str, str | None]:
    """Map each answer, given with its count, to the spelling to use, or to None if it stands for a blank."""
    blanks = {"", *missing}
    trimmed = {text: _trimmed(text) for text in counts}
    kept = {text for text in trimmed.values() if text not in blanks and text.removesuffix(".0") not in blanks}
    # A median reads each number beside the others on its item, and needs it as it was typed.
    numbers = {} if free_text else _number_spellings(kept, decimal)
    if numbers and all(text in numbers or text.lower() == "nan" for text in kept):
        kept = set(numbers)  # NumPy writes its blanks out.
    spelt = {text: numbers.get(plain, plain) for text, plain in trimmed.items() if plain in kept}
    if not (keep_case or free_text):
        spelt = _merge_case(spelt, counts)
    if renames:
        spelt = _apply_map(spelt, renames)
    return {text: spelt.get(text) for text in counts}


def answer_spellings(codes: np.ndarray, answers: pd.Index, keep_case: bool) -> dict[Any, Any]:
    """`respell` for the text among answers of any type. `codes` index them, a row each."""
    text, twins = (list(answers), {}) if answers.inferred_type == "string" else _text_and_twins(answers)
    # Counting takes a pass over the rows, and matters only between spellings of one answer.
    counts = dict.fromkeys(text, 1)
    if len({_bare(_trimmed(answer)) for answer in text}) < len(text):
        uses = np.bincount(codes + 1)[1:]
        counts = {answer: n for answer, n in zip(answers, uses, strict=True) if isinstance(answer, str)}
    spelt = respell(counts, keep_case=keep_case)
    note_blank_looking(filter(None, spelt.values()))
    return {old: twins.get(new or "", new) for old, new in spelt.items() if new != old or new in twins}


def note_blank_looking(answers: Iterable[str], what: str = "label") -> None:
    """Say that text such as NA was kept as an answer."""
    for text in sorted({text for text in answers if text.casefold() in _BLANK_LOOKING}):
        notify(
            f"The {what} {text!r} looks like a blank, and was kept as an answer. "
            f"If it is a blank, pass --missing {shlex.quote(text)} (missing={text!r} in Python)."
        )


def _number_spellings(answers: set[str], decimal: str) -> dict[str, str]:
    """Equal numbers share their shortest spelling, and a column of whole numbers loses its decimals."""
    short = (text for text in answers if len(text) <= 60 and not _CODE.search(text.translate(_NARROW)))
    numerals = {text: numeral for text in short if (numeral := read_numeral(text))}
    words = answers - numerals.keys()
    # Among lists, or in what is mostly words, a comma is only a comma.
    has_lists = len(words) > 2 * len(numerals) or any(re.search(r"\d,\d", text) for text in words)
    numerals = {text: one for text, one in numerals.items() if not (has_lists and "," in text)}
    mark = {"comma": ",", "point": "."}.get(decimal) or _decimal_mark(numerals)
    spellings: dict[Decimal, dict[str, str]] = defaultdict(dict)
    for text, one in numerals.items():
        plain = one.plain.replace(".", "") if one.is_ambiguous and one.mark != mark else one.plain
        if one.is_ambiguous or one.mark in ("", ".", mark):
            spellings[Decimal(plain)][text] = plain
    all_whole = all(value == int(value) for value in spellings)
    chosen: dict[str, str] = {}
    for value, equal in spellings.items():
        shortest = min(equal.values(), key=lambda one: (len(one), one))
        if "e" in shortest.lower() and -6 <= value.adjusted() < 16:
            shortest = format(value.normalize(), "f")
        chosen |= dict.fromkeys(equal, str(int(value)) if all_whole and value.adjusted() < 16 else shortest)
    return chosen


def _decimal_mark(numerals: Mapping[str, Numeral]) -> str:
    certain = [one for one in numerals.values() if not one.is_ambiguous]
    if any(one.mark == "," for one in certain):
        return ","
    doubtful = sorted(text for text, one in numerals.items() if one.mark == ",")
    if doubtful and not any(one.mark == "." or one.group == "," for one in certain):
        raise InputError(
            f"The comma in the label {doubtful[0]!r} could mark decimals or thousands. "
            "Pass --decimal comma (decimal='comma' in Python) or --decimal point."
        )
    return "."


def _merge_case(spelt: dict[str, str], counts: Mapping[str, int]) -> dict[str, str]:
    """The commonest spelling with no full stop stands for the others. A tie goes to lower case."""
    groups: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for text, spelling in spelt.items():
        groups[_bare(spelling)][" ".join(spelling.split())] += counts[text]
    chosen = {
        key: max(group, key=lambda one: (one[-1] != ".", group[one], one)) for key, group in groups.items()
    }
    if merged := [" = ".join(sorted(group)) for _, group in sorted(groups.items()) if len(group) > 1]:
        notify(
            f"Labels that differ only in case or a full stop were merged: {listing(merged)}. "
            "Pass --keep-case (keep_case=True in Python) to keep them apart."
        )
    return {text: chosen[_bare(spelling)] for text, spelling in spelt.items()}


def _apply_map(spelt: dict[str, str], renames: Mapping[object, object]) -> dict[str, str]:
    """Rename answers by their spelling in the file or after cleaning. One renamed to nothing is a blank."""
    new = {str(old).strip(): "" if name is None else str(name).strip() for old, name in renames.items()}
    alike = {spelling: new[text.strip()] for text, spelling in spelt.items() if text.strip() in new} | new
    renamed = {text: new.get(text.strip(), alike.get(spelling, spelling)) for text, spelling in spelt.items()}
    return {text: name for text, name in renamed.items() if name}
