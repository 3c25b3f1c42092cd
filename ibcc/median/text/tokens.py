"""Cutting text in any script into the units that are compared."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from ibcc.errors import InputError

Unit = Literal["word", "character"]

_SCRIPTS_WITHOUT_SPACES = ("Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Thai", "Lao", "Khmer", "Myanmar")
_UNSPACED = "[" + "".join(rf"\p{{scx={script}}}" for script in _SCRIPTS_WITHOUT_SPACES) + r"&&\p{L}]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_MARK = r"[\p{M}\u200c\u200d]"
_RUN = rf"{_LETTER}(?:{_LETTER}|{_MARK})*"
_MARKUP = r"\[/?[a-z]+\]"  # Zooniverse's [unclear]...[/unclear] and its like.
# A sign or a leading decimal point is part of its number, but not the dash of 10-12 or the point of "no.5".
_SIGN = r"\B(?:[-+−–]\.?|\.)"
_CHARACTER = rf"(?s:.){_MARK}*"

# A word that would fuse with the next one if nothing stood between them.
SPACED_WORD = rf"(?:(?:{_SIGN}\d+(?:[.,:/]\d+)*|\d+(?:[.,:/]\d+)+)(?:{_RUN})?|{_RUN})(?:['’ʼ]{_RUN})*"
# Feet and inches, or minutes and seconds: 5' is not 5". The 1950's stay one word.
_MEASURE = rf"""(?:{_SIGN})?\d+(?:[.,:/]\d+)*(?:['’]s\b|["”″]|['’′]{{1,2}})"""
# For transcriptions. Spaces and punctuation lie between the words.
LOOSE = {
    "word": rf"{_MARKUP}|{_MEASURE}|{SPACED_WORD}|[{_UNSPACED}\p{{S}}&%#@§′″]{_MARK}*",
    "character": _CHARACTER,
}
# For plain edit distance. Punctuation is part of its word.
_STRICT = {"word": rf"{_UNSPACED}{_MARK}*|[\S--{_UNSPACED}]+", "character": _CHARACTER}


def clean(texts: Any) -> pl.Series:
    """Texts in Unicode's composed form, so that an accent counts the same however it was typed."""
    texts = pl.Series(texts, dtype=pl.String)
    beyond_ascii = (texts.str.len_bytes() != texts.str.len_chars()).arg_true()
    return texts.clone().scatter(beyond_ascii, texts.gather(beyond_ascii).str.normalize("NFC"))


def check_unit(unit: str) -> str:
    """The unit, if it is one."""
    if unit not in LOOSE:
        raise InputError(f"unit is {unit!r}. Choose 'word' or 'character'.")
    return unit


def split(texts: Sequence[str], unit: str) -> list[list[str]]:
    """Each text's characters (with their accents) or words. Without spaces, each character is a word."""
    pattern = _STRICT[check_unit(unit)]
    if all(text.isascii() for text in texts):  # Spares compiling the pattern for every item.
        return [list(text) if unit == "character" else text.split() for text in texts]
    return clean(texts).str.extract_all(pattern).to_list()


def join(parts: Sequence[str], unit: str) -> str:
    """The text whose `split` is `parts`."""
    if unit == "character":
        return "".join(parts)
    text = " ".join(parts)
    return (
        text if text.isascii() else clean([text]).str.replace_all(rf" ?({_UNSPACED}{_MARK}*) ?", "$1").item()
    )


def fold(tokens: pl.Series) -> pl.Series:
    """Tokens without the differences of case, width, apostrophe and dash that are not disagreements."""
    lower = tokens.str.normalize("NFKC").str.to_lowercase()
    return lower.str.replace_many(list("’ʼ′”−–"), list("'''\"--")).str.replace("''", '"', literal=True)


def letters(words: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """All the words' code points in one array, and where each word starts in it."""
    points = np.frombuffer(words.str.join("").item().encode("utf-32-le"), np.uint32).astype(np.int64)
    return points, starts(words.str.len_chars().to_numpy())


def starts(sizes: np.ndarray) -> np.ndarray:
    """Where runs of these sizes start, with the end of the last."""
    return np.r_[0, np.cumsum(sizes, dtype=np.int64)]
