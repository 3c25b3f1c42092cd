"""Which columns of a wide table hold raters' answers, as against ids, text, counts, gold and majorities."""

import itertools
import re
from collections import Counter

import polars as pl

from ibcc.data.columns import plain_header
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import (
    are_uneven_counts,
    is_bookkeeping,
    joined,
    refuse_counts,
    words_of,
)
from ibcc.readers.options import Options, flag
from ibcc.readers.plain import extra_columns
from ibcc.readers.questions import looks_typed
from ibcc.readers.table import FIRST_ROWS, Columns, Table

Tallies = dict[str, Counter[str]]
"""By column, how often each answer occurs."""
_MOST_SUMMED = 30
_DERIVED = re.compile(
    r"(^|_)(gold|golden|truth|true|majority|consensus|final|agreed|adjudicated|aggregated?|resolved|mv|mean|avg"
    r"|average|median|mode|total|sum|counts?|votes(?!_\d)|std|sd|stdev|variance|entropy|unanimous|(dis)?agree)(_|$)"
    r"|^(n|num|is|has)_[a-z]|^n$|^(label|class|target|hard_?label|true_?label|ground_?truth|result|verdict"
    r"|decision|outcome|overall|same|match)$"
)
_COUNTS = re.compile(r"^data_|(^|_)(n|num|counts?|votes)_[a-z]|_(counts?|votes)$|^(yes|no)$")
_WHO = re.compile(
    r"rater|annotator|coder|judge|worker|reader|reviewer|observer|labell?er|expert|novice|student|crowd"
    r"|human|model|llm|gpt|^[a-z]_?$"
)
_NOT_INITIALS = ("ID", "N", "SUM", "AVG", "STD", "URL")
_FORM_TIMES = {"timestamp", "startdate", "starttime", "completiontime", "submittedat"}


class NoRaters(InputError):
    """No columns hold several workers' answers."""


def find_raters(table: Table, text: Columns, keys: list[str], by_worker: bool, options: Options) -> list[str]:
    """The columns that hold answers to one question. `keys` name the rows, which are workers if `by_worker`."""
    apart = {*keys, *table.columns[: table.first_is_unnamed], *extra_columns(table, options).values()}
    others = [name for name in text if name not in apart and not is_form_time(name)]
    pool = {name: tally_of(text[name]) for name in others}
    # Where the columns are items, their headers may hold any word.
    if table.has_header and not by_worker:
        pool = _without_derived(table, pool, text)
    is_told = options.layout != "auto" or (table.is_matrix and not _is_list(pool, text))
    raters = list(pool) if is_told and options.free_text else _sharing_answers(pool, text, table.has_header)
    if is_told and not raters:
        raters = [name for name, tally in pool.items() if not looks_typed(len(tally), tally.total())]
    if not is_told and not _is_plausible(text, keys, {name: pool[name] for name in raters}, table):
        found = f"Its columns are {listing(table.columns, 20)}" if table.has_header else "It has no header"
        raise NoRaters(
            f"{table.name}: cannot tell which columns hold the item, the worker and the label. {found}. "
            "Name them with --item, --worker and --label (item=, worker=, label= in Python), or with --raters "
            "if each worker has a column. Without a header pass --layout: long (item, worker, label), "
            "pyibcc-list (worker, item, score) or wide. If each worker has a file, give the files together."
        )
    is_named = table.has_header and not table.is_matrix
    _refuse_hidden_counts(table, {name: text[name] for name in raters}, is_named)
    if is_named and not by_worker:
        raters = _without_summaries(raters, text)
        _refuse_several_questions(raters)
    chosen = set(raters)
    if passed := [name for name in others if name not in chosen]:
        notify(
            f"The columns {listing(passed)} were not read as answers. To choose them, pass {flag('raters')}."
        )
    return raters


def is_form_time(header: str) -> bool:
    """Whether this is how a form heads the time of a response."""
    return plain_header(header) in _FORM_TIMES


def _without_derived(table: Table, pool: Tallies, text: Columns) -> Tallies:
    """Without the columns whose headers say that they are no rater's. A table of nothing but counts is refused."""
    plain = {name: tally for name, tally in pool.items() if not _is_no_rater(name)}
    if counts := {name: text[name] for name in pool if _COUNTS.search(words_of(name))}:
        rest = {name: tally for name, tally in plain.items() if name not in counts}
        if len(_sharing_answers(rest, text)) < 2:
            refuse_counts(table.name, counts, is_known=True)
    is_numbered = len(set(map(_stem, pool))) == 1
    return pool if is_numbered else plain


def _is_list(pool: Tallies, text: Columns) -> bool:
    """Whether an array has a row per label: a few full columns, one far more varied than another."""
    sizes = sorted(map(len, pool.values())) or [0]
    is_full = not any(cells.has_nulls() for cells in text.values())
    return len(text) <= 4 and is_full and sizes[-1] > 2 * sizes[0] + 2


def _refuse_hidden_counts(table: Table, columns: Columns, is_named: bool) -> None:
    """Raise if the supposed raters' cells count votes, although their headers do not say so."""
    stems = set(map(_stem, columns))
    if not is_named or len(stems) > 1:
        refuse_counts(table.name, columns, is_known=is_named and are_uneven_counts(columns))
    # A few answers of numbered raters may well have a steady sum.
    elif stems and not _WHO.search(stems.pop()) and max(map(len, columns.values())) >= 10:
        refuse_counts(table.name, columns)


def tally_of(cells: pl.Series) -> Counter[str]:
    """How often each answer occurs, without its case."""
    return Counter(dict(_bare(cells.drop_nulls().alias("cell")).value_counts().iter_rows()))


def _bare(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().str.strip_suffix(".0").str.strip_suffix(".")


def _shares(tallies: Tallies) -> dict[str, float]:
    """For each column, the share of its cells whose answers occur in another."""
    n_columns = Counter(answer for tally in tallies.values() for answer in tally)
    return {
        name: sum(count for answer, count in tally.items() if n_columns[answer] > 1) / tally.total()
        for name, tally in tallies.items()
    }


def share_one_scale(tallies: Tallies) -> bool:
    """Whether columns hold the same answers. Small ids overlap too, but one kind far outnumbers another."""
    sizes = list(map(len, tallies.values()))
    return min(_shares(tallies).values()) >= 0.8 and max(sizes) <= 1.5 * min(sizes) + 1


def _is_no_rater(header: str) -> bool:
    if header.isupper() and len(header) <= 3:
        return header in _NOT_INITIALS
    return is_bookkeeping(header) or bool(_DERIVED.search(words_of(header)))


def _stem(header: str) -> str:
    """What is left of a numbered header, such as label_2 or rater B."""
    stem = re.sub(r"\d+|(?<=[_ .])[A-Za-z]$|(?<=[a-z])[A-Z]$", "#", header)
    return stem if stem != header else header.casefold() + "!"


def _scales(pool: Tallies) -> list[tuple[set[str], list[str]]]:
    """Each list of answers that several columns draw on, with those columns."""
    groups: list[tuple[set[str], list[str]]] = []
    for name in (name for name, share in _shares(pool).items() if share >= 0.5):
        scale, names = set(pool[name]), [name]
        for group in [group for group in groups if not group[0].isdisjoint(scale)]:
            groups.remove(group)
            scale, names = scale | group[0], names + group[1]
        groups.append((scale, names))
    return [
        (scale, names)
        for scale, names in groups
        if not looks_typed(len(scale), sum(pool[name].total() for name in names))
    ]


def _sharing_answers(pool: Tallies, text: Columns, has_header: bool = True) -> list[str]:
    """The largest set of columns that share answers, and those that stand with them although they share none."""
    if not (groups := _scales(pool)):
        return []
    scale, names = max(groups, key=lambda group: (len(group[1]), -len(group[0])))
    rivals = [own for _, own in groups if own is not names and len(own) >= max(2, len(names) - 1)]
    if has_header and rivals:
        raise InputError(
            f"The columns {listing(sorted(names))} share one set of answers, and {listing(sorted(rivals[0]))} another. "
            f"Name one question's with {flag('raters')}."
        )
    core, paired = set(names), {name for _, names in groups if len(names) > 1 for name in names}
    stems = Counter(_stem(name) for name in pool if name in core)
    ((stem, n_numbered),) = stems.most_common(1)
    places = [at for at, name in enumerate(pool) if name in core]
    family = [text[name] for name in pool if _stem(name) == stem]
    usual = {answer for name, tally in pool.items() if _stem(name) == stem for answer in tally}
    fullest = max(pool[name].total() for name in core)

    def is_rater(at: int, name: str) -> bool:
        n_cells, n_answers = pool[name].total(), len(pool[name])
        if has_header and n_numbered > 1:
            return _stem(name) == stem or (
                name in core
                and sum(pool[name][one] for one in usual) >= 0.9 * n_cells
                and (stems[_stem(name)] > 1 or _follows(text[name], family))
            )
        if name in core:
            return True
        if n_cells < max(3, fullest / 2):
            # A few labels may share nothing by chance, and a few comments are longer than any answer.
            is_short = max(map(len, pool[name])) <= 2 * max(map(len, scale)) + 2
            return is_short and not looks_typed(n_answers, n_cells)
        is_among = not has_header or places[0] < at < places[-1] or (at > places[0] and n_cells < fullest)
        return is_among and n_answers < min(n_cells, 2 * len(scale) + 2) and name not in paired

    return [name for at, name in enumerate(pool) if is_rater(at, name)]


def _follows(cells: pl.Series, family: list[pl.Series]) -> bool:
    """Whether a column beside numbered raters has to do with their answers, as a flag or a difficulty has not."""

    def kappa(pairs: list[tuple[pl.Series, pl.Series]]) -> float:
        left, right = pl.concat(pl.DataFrame({"a": a, "b": b}) for a, b in pairs).drop_nulls()
        ours, theirs = tally_of(left), tally_of(right)
        chance = sum(count * theirs[answer] for answer, count in ours.items()) / max(1, len(left)) ** 2
        return (
            (int((_bare(left) == _bare(right)).sum()) / max(1, len(left)) - chance) / (1 - chance)
            if chance < 1
            else 0.0
        )

    among = kappa(list(itertools.pairwise(family)))
    return cells.count() < 30 or abs(kappa([(cells, one) for one in family])) >= among / 3


def _without_summaries(raters: list[str], text: Columns) -> list[str]:
    """Without columns that were worked out from the raters beside them, as a majority or a flag of agreement is."""
    stems, kept = Counter(map(_stem, raters)), raters[:2]

    def is_summary(name: str, others: list[str]) -> bool:
        may_be = stems[_stem(name)] == 1 and 2 <= len(others) <= _MOST_SUMMED
        return may_be and _is_fixed_by(text[name], [text[one] for one in others])

    for name in raters[2:]:
        kept += [] if is_summary(name, kept) else [name]
    return kept[1:] if kept and is_summary(kept[0], kept[1:]) else kept


def _is_fixed_by(cells: pl.Series, raters: list[pl.Series]) -> bool:
    """Whether the raters' votes fix these cells, even on many items where they are split. Ties may go either way."""
    seen: dict[frozenset[tuple[str, int]], str] = {}
    n_confirmed = 0
    for cell, *answers in zip(*(one[:FIRST_ROWS] for one in (cells, *raters)), strict=True):
        votes = Counter(filter(None, answers))
        counts = sorted(votes.values())
        if cell is None or not votes or counts[-2:-1] == counts[-1:] == [votes[cell]]:
            continue
        key = frozenset(votes.items())
        n_confirmed += len(votes) > 1 and (key in seen or votes[cell] == counts[-1])
        if seen.setdefault(key, cell) != cell:
            return False
    # The chance that one more rater makes no slip while the others make so many is under 3%.
    return n_confirmed >= 4 * len(raters) and len(set(seen.values())) > 1


def _refuse_several_questions(raters: list[str]) -> None:
    """Raise if the headers cross questions with workers, as in fluency_1, adequacy_1, fluency_2, adequacy_2."""
    for pattern in (r"(.*\D)(\d+)", r"([^_]+)_(.+)", r"(.+)_([^_]+)"):
        parts = [found.groups() for name in raters if (found := re.fullmatch(pattern, words_of(name)))]
        firsts, lasts = ({part[side] for part in parts} for side in (0, 1))
        if min(len(firsts), len(lasts)) < 2 or len(set(parts)) < len(firsts) * len(lasts):
            continue
        # With expert_1 and student_1, neither side is a question.
        if not all(_WHO.search(word) or word.isdigit() for word in firsts | lasts):
            raise InputError(
                f"The columns {listing(raters)} seem to hold each worker's answers to several questions. "
                f"Name one question's columns with {flag('raters')}, or all if each is a worker of its own."
            )


def _is_plausible(text: Columns, keys: list[str], raters: Tallies, table: Table) -> bool:
    if len(raters) < 2:
        return False
    if keys:
        if keys[0] not in text:
            return False
        ids = joined(text[key] for key in keys if key in text).drop_nulls()
        return ids.n_unique() >= 0.6 * len(ids) > 0
    stems = set(map(_stem, raters))
    is_numbered = table.has_header and len(stems) == 1 and stems != {"#"}
    is_whole = len(raters) > 0.6 * sum(not is_bookkeeping(name) for name in text)
    return (
        is_numbered
        or (is_whole and len(raters) > 4)
        or (share_one_scale(raters) and (is_whole or table.has_header))
    )
