"""One spelling for each id and each answer."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

from ibcc.errors import listing, notify
from ibcc.readers.numerals import NARROW, number_spellings, whole_ids
from ibcc.readers.options import Options, flag, texts

_BLANK_LOOKING = {
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "<na>",
    "nil",
    "#value!",
    "#ref!",
    "\\n",
    "?",
    "-",
}
_INVISIBLE = re.compile("^[\u200b\ufeff]+|[\u200b\ufeff]+$")


def tidy_ids(ids: pl.Series) -> pl.Series:
    """Text ids in one Unicode form, and without the marks that spreadsheets add to numbers."""
    if ids.dtype != pl.String or not ids.str.contains(r"[^\x00-\x2b\x2d\x2f-\x7f]").any():
        return ids
    ids = whole_ids(ids)
    if ids.str.contains(r"[^\x00-\x7f]").any():
        ids = ids.str.normalize("NFC").str.strip_chars("\u200b\ufeff").str.replace_all("\xa0", " ")
    return ids


def fold(text: str) -> str:
    """What is left of an answer without its case and spacing."""
    return " ".join(text.split()).translate(NARROW).casefold()


def respell(counts: Mapping[str, int], options: Options, keep_case: bool = False) -> dict[str, str | None]:
    """Map each answer, given with its count, to the spelling to use, or to None if it stands for a blank."""
    blanks = {"", *texts(options.missing)}
    trimmed = {text: _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).strip() for text in counts}
    kept = {text for text in trimmed.values() if text not in blanks and text.removesuffix(".0") not in blanks}
    # A median reads each number beside the others on its item, and needs it as it was typed.
    numbers = {} if options.free_text else number_spellings(kept, options)
    spelt = {text: numbers.get(plain, plain) for text, plain in trimmed.items() if plain in kept}
    if not (keep_case or options.keep_case or options.free_text):
        spelt = _merge_case(spelt, counts)
    if options.map:
        spelt = _apply_map(spelt, options.map)
    return {text: spelt.get(text) for text in counts}


def note_blank_looking(answers: Iterable[str], what: str = "label") -> None:
    """Say that text such as NA was kept as an answer."""
    if doubtful := sorted(text for text in answers if text.casefold() in _BLANK_LOOKING):
        notify(
            f"The {what} {listing(doubtful)} looks like a blank, and was kept as an answer. "
            f"If it is a blank, pass {flag('missing', doubtful[0])}."
        )


def _merge_case(spelt: dict[str, str], counts: Mapping[str, int]) -> dict[str, str]:
    """The commonest spelling stands for the others. A tie goes to the last in code order: lower case."""
    groups: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for text, spelling in spelt.items():
        groups[fold(spelling)][" ".join(spelling.split())] += counts[text]
    chosen = {key: max(group, key=lambda one: (group[one], one)) for key, group in groups.items()}
    if merged := [" = ".join(sorted(group)) for _, group in sorted(groups.items()) if len(group) > 1]:
        notify(
            f"Labels that differ only in case were merged: {listing(merged)}. "
            "Pass --keep-case (keep_case=True in Python) to keep them apart."
        )
    return {text: chosen[fold(spelling)] for text, spelling in spelt.items()}


def _apply_map(spelt: dict[str, str], renames: Mapping[object, object]) -> dict[str, str]:
    """Rename answers by their spelling in the file or after cleaning. One renamed to nothing is a blank."""
    new = {str(old).strip(): "" if name is None else str(name).strip() for old, name in renames.items()}
    alike = {spelling: new[text.strip()] for text, spelling in spelt.items() if text.strip() in new} | new
    renamed = {text: new.get(text.strip(), alike.get(spelling, spelling)) for text, spelling in spelt.items()}
    return {text: name for text, name in renamed.items() if name}
