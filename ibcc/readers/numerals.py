"""Numbers as spreadsheets in any locale write them, in ids and in labels."""

import re
from collections import defaultdict
from decimal import Decimal

import polars as pl

from ibcc.errors import InputError
from ibcc.readers.options import Options, flag

NARROW = {0xFF01 + offset: 0x21 + offset for offset in range(94)} | {0x2212: ord("-")}
"""Full-width letters and digits, and the minus sign, as their ASCII twins."""

# Leading zeros mark a code, not a number, and so does an exponent without a point or a sign (2E3).
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40}([eE][0-9]{1,2})?)?([eE][+-][0-9]{1,2})?")
_LEAD = r"-?[1-9][0-9]{0,2}"
_POINT_STYLE = re.compile(rf"({_LEAD}(,[0-9]{{3}})+|-?[0-9]+)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_COMMA_STYLE = re.compile(rf"({_LEAD}(\.[0-9]{{3}})+|-?[0-9]+)(,[0-9]+)?([eE][+-]?[0-9]+)?")
_SPACED = re.compile(rf"{_LEAD}([\xa0\u202f'’][0-9]{{3}})+([.,][0-9]+)?")
_GROUPED_ID = r"^[1-9][0-9]{0,2}([,\xa0\u202f][0-9]{3})+$"


def whole_ids(ids: pl.Series) -> pl.Series:
    """Ids without the ".0" or the separators that a trip through a spreadsheet adds to whole numbers."""
    spelt = ids.filter(ids.str.contains(r"^-?[0-9]+([.,\xa0\u202f][0-9]+)+([eE][+-][0-9]{1,2})?$")).unique()
    if not len(spelt):
        return ids
    if spelt.str.contains(_GROUPED_ID).all():
        # "12,345" beside "12,7" or "a,7" is a pair, and "1234" shows that nothing was grouped.
        is_grouped = ids.str.contains(_GROUPED_ID) | ids.str.contains(r"^[0-9]{1,3}$")
        return ids.str.replace_all(r"[^0-9]", "") if is_grouped.all() else ids
    if spelt.str.contains(r"^-?[0-9]+[.,]0{1,2}$").all():
        whole = spelt.filter(~spelt.str.contains(r"^-?0[0-9]"))
        return ids.replace(whole, whole.str.replace(r"[.,]0+$", ""))
    # Beside 1.1, the id 1.0 is a section or a version. And 1.2E+11 is an id that has lost its digits.
    if not spelt.str.contains(r"^-?[0-9]\.[0-9]{1,30}[eE]").all():
        return ids
    numbers = [Decimal(text) for text in spelt]
    is_exact = all(int(number.as_tuple().exponent) <= 0 and number == int(number) for number in numbers)
    return ids.replace(spelt, [str(int(number)) for number in numbers]) if is_exact else ids


def number_spellings(answers: set[str], options: Options) -> dict[str, str]:
    """Equal numbers share their shortest spelling, and a column of whole numbers loses its decimals."""
    plain = {text: text.translate(NARROW) for text in answers if len(text) <= 60}
    plain = {
        text: re.sub(r"[^-0-9.,]", "", one) if _SPACED.fullmatch(one) else one for text, one in plain.items()
    }
    numeric = {
        text: one for text, one in plain.items() if _POINT_STYLE.fullmatch(one) or _COMMA_STYLE.fullmatch(one)
    }
    has_lists = any(re.search(r"[0-9],[0-9]", text) for text in answers - numeric.keys())
    if not has_lists and any("," in one for one in numeric.values()):
        is_comma = _decimal_mark(sorted(numeric.values()), options) == "comma"
        style, marks = (_COMMA_STYLE, {46: None, 44: "."}) if is_comma else (_POINT_STYLE, {44: None})
        numeric = {
            text: one.translate(marks) if style.fullmatch(one) else one for text, one in numeric.items()
        }
    spellings = defaultdict(list)
    for text, one in numeric.items():
        if _NUMBER.fullmatch(one):
            spellings[Decimal(one)].append(text)
    all_whole = all(value == int(value) for value in spellings)
    chosen: dict[str, str] = {}
    for value, equal in spellings.items():
        shortest = min((numeric[text] for text in equal), key=lambda one: (len(one), one))
        if "e" in shortest.lower() and -6 <= value.adjusted() < 16:
            shortest = format(value.normalize(), "f")
        chosen |= dict.fromkeys(equal, str(int(value)) if all_whole and value.adjusted() < 16 else shortest)
    return chosen


def _decimal_mark(numbers: list[str], options: Options) -> str:
    if options.decimal != "auto":
        return options.decimal
    if not all(map(_POINT_STYLE.fullmatch, numbers)):
        return "comma"
    if not all(map(_COMMA_STYLE.fullmatch, numbers)):
        return "point"
    raise InputError(
        f"The comma in the label {next(one for one in numbers if ',' in one)!r} could mark decimals or "
        f"thousands. Pass {flag('decimal', 'comma')} or --decimal point."
    )
