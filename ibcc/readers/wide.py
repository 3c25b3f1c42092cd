"""Tables with a column per worker or per item, as spreadsheets, forms, MACE and pyIBCC have them."""

import itertools
import re
from collections import Counter

import polars as pl

from ibcc.data.columns import candidates, is_weak, plain_header
from ibcc.data.spelling import tidy_ids
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import (
    Columns,
    are_uneven_counts,
    in_words,
    is_bookkeeping,
    is_transposed,
    joined,
    refuse_counts,
    words_of,
)
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.plain import extra_columns, question_from, read_long
from ibcc.readers.questions import Dump, looks_typed
from ibcc.readers.roles import Roles
from ibcc.readers.table import FIRST_ROWS, LINE, Table, text_of

Tallies = dict[str, Counter[str]]
"""By column, how often each answer occurs, without its case."""

_MOST_SUMMED = 30
_PYIBCC_LIST = ("worker", "item", "label")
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
_TOTALS = r"(?i)^((grand )?totals?|sum|average|mean):?$"
_PEOPLE = {
    "name",
    "yourname",
    "fullname",
    "email",
    "emailaddress",
    "respondent",
    "respondentid",
    "prolificpid",
}
_FORM_TIMES = {"timestamp", "startdate", "starttime", "completiontime", "submittedat"}


class NoRaters(InputError):
    """No columns hold several workers' answers."""


def read_other_layout(table: Table, options: Options) -> Dump:
    """Read a table whose header does not name an item, a worker and a label, by what its cells hold."""
    if options.layout in ("long", "pyibcc-list"):
        order = ("item", "worker", "label", "time") if options.layout == "long" else _PYIBCC_LIST
        return _read_in_order(table, options, order, table.columns)
    faults = table.faults.left_out.copy()
    columns = _grid(table)
    text = {name: text_of(cells) for name, cells in columns.items() if name != LINE and cells.count()}
    is_numeric = all(cells.cast(pl.Float64, strict=False).count() == cells.count() for cells in text.values())
    is_open = options.layout == "auto" and not (options.raters or table.first_is_unnamed or table.is_matrix)
    if is_open and is_numeric and _is_pyibcc_list(list(text.values())):
        notify(
            f"{table.short_name} names no columns, and was read in pyIBCC's order: worker, item, score. "
            f"For item, worker, label pass {flag('layout', 'long')}."
        )
        table.faults.left_out = faults  # The rows are about to be read again.
        return _read_in_order(table, options, _PYIBCC_LIST, list(text))
    keys, by_worker = _keys(table, text, options)
    is_pyibcc = options.layout == "pyibcc-table" or (is_numeric and not keys and not table.has_header)
    raters = table.named(options.raters) or _raters(table, text, keys, by_worker, options)
    columns |= _crosses_as_answers(text, raters)
    rows = _melted(table, columns, keys, raters, options)
    if (
        keys
        and options.layout == "auto"
        and not (by_worker or options.item or options.raters)
        and is_transposed(rows["key"], rows["header"], rows["label"])
    ):
        by_worker = True
    across, down = ("item", "worker") if by_worker else ("worker", "item")
    rows = rows.rename({"key": down, "header": across})
    named = in_words(keys) if keys else "the rows, numbered from 0"
    if options.layout == "auto":
        notify(f"{table.short_name} was read as a wide table: a column per {across}, and a row per {down}.")
    if is_pyibcc and "-1" not in texts(options.missing) and rows["label"].str.contains(r"^-1(\.0+)?$").any():
        notify(f"-1 was read as a score. If it marks an item not seen, pass {flag('missing', '-1')}.")
    taken = {
        down: named,
        across: f"the columns {listing(raters)}" if table.has_header else "the columns",
        "label": "their cells",
    }
    question = question_from(rows, table, options, taken)
    return Dump("pyIBCC table" if is_pyibcc else f"wide {table.format}", [question])


def _grid(table: Table) -> Columns:
    """Every column, and `LINE`. Blank rows keep their place, since a row's number may be its item."""
    wanted = {str(at): name for at, name in enumerate(table.columns)}
    frame = pl.concat(table.batches(wanted, ragged=True, gaps=True))
    if not table.has_header:  # NumPy writes its blanks out.
        frame = frame.with_columns(pl.col(pl.String).replace(["nan", "NaN"], None))
    frame = frame.fill_nan(None)
    if table.has_header and len(frame) > 3:
        is_total = text_of(frame["0"]).str.contains(_TOTALS).fill_null(False)
        is_total = is_total.reverse().cum_min().reverse()  # Only at the foot.
        table.faults.left_out += Counter({"row of totals": int(is_total.sum())})
        frame = frame.filter(~is_total)
    if _is_qualtrics(table):
        frame = _without_qualtrics_headers(frame, wanted)
    return {wanted.get(cells.name, LINE): cells for cells in frame}


def _is_qualtrics(table: Table) -> bool:
    return bool(table.find("ResponseId") and table.find("StartDate"))


def _without_qualtrics_headers(frame: pl.DataFrame, wanted: dict[str, str]) -> pl.DataFrame:
    """Without the rows of wording and import ids, previews, and the columns about the response."""
    at = {plain_header(name): key for key, name in wanted.items()}
    frame = frame.filter(pl.col(at["responseid"]).cast(pl.String).str.starts_with("R_"))
    if "distributionchannel" in at:
        frame = frame.filter(pl.col(at["distributionchannel"]).ne_missing("preview"))
    about = ["status", "progress", "finished", "durationinseconds", "recordeddate", "enddate", "userlanguage"]
    about += ["distributionchannel", "externalreference"]
    own = [
        key
        for name, key in at.items()
        if name in about or name.startswith(("recipient", "location", "ipaddress"))
    ]
    return frame.with_columns(pl.lit(None, pl.String).alias(key) for key in own)


def _read_in_order(table: Table, options: Options, roles: tuple[str, ...], names: list[str]) -> Dump:
    if len(names) < 3:
        raise InputError(f"{table.name} has {len(names)} columns, and needs {listing(roles[:3])}.")
    found = dict(zip(roles, names, strict=False))
    dump = read_long(table, options, Roles([found.pop("item")], [found.pop("label")], found))
    dump.format = "pyIBCC list" if roles == _PYIBCC_LIST else dump.format
    return dump


def _is_pyibcc_list(columns: list[pl.Series]) -> bool:
    """Three columns of numbers: workers who recur, more items than workers, and few scores."""
    if len(columns) != 3 or min(counts := [cells.count() for cells in columns[:2]]) < 0.9 * max(counts):
        return False
    n_workers, n_items, n_scores = (cells.drop_nulls().n_unique() for cells in columns)
    is_plausible = n_scores < n_items and n_workers <= n_items and n_workers < counts[0]
    is_full = 2 * columns[2].count() > counts[0] and joined(columns[:2]).n_unique() > 0.7 * counts[0]
    return (
        is_plausible
        and is_full
        and not _share_one_scale(dict(zip(_PYIBCC_LIST, map(_tally, columns), strict=True)))
    )


def _keys(table: Table, text: Columns, options: Options) -> tuple[list[str], bool]:
    """The columns that name the rows, if any do, and whether the rows are workers."""
    if options.worker or options.item:
        return table.named(options.worker or options.item), bool(options.worker)
    names = [name for name in text if name not in table.named(options.raters)]
    if _is_qualtrics(table):
        return [table.require("ResponseId")], True
    items = [str(name) for name in candidates(names, "item")]
    is_form = any(plain_header(name) in _FORM_TIMES for name in names[:3])
    asks_questions = 2 * sum(len(name.split()) >= 3 or "." in name[-5:] for name in names) > len(names)
    people = [str(name) for name in candidates(names[:1] if items else names, "worker")]
    people += [name for name in names if plain_header(name) in _PEOPLE and (is_form or asks_questions)]
    if people and (is_form or not items or text[people[0]].is_unique().all()):
        person = max(people, key=lambda name: text[name].drop_nulls().n_unique())
        is_anonymous = is_form and text[person].drop_nulls().n_unique() < 2
        if not (is_anonymous and items and not is_weak(items[0], "item")):
            return items[:1] if is_anonymous else [person], True
    if items or len(text) < 2 or options.layout == "pyibcc-table" or table.is_matrix:
        return items[:1], False
    if table.first_is_unnamed and table.columns[0] in text:
        return table.columns[:1], False
    ids = [
        name for name in names if words_of(name).endswith("_id") and text[name].drop_nulls().is_unique().all()
    ]
    first = [
        name for name in names[:2] if plain_header(name) not in _FORM_TIMES and _is_distinct(text[name], text)
    ]
    if is_form and plain_header(names[0]) in _FORM_TIMES and not ids:
        return [], True
    return (ids or [name for name in first if name == names[0] or table.has_header])[:1], False


def _is_distinct(cells: pl.Series, text: Columns) -> bool:
    """Whether every row has a value of its own, and not merely because there are few rows."""
    given = cells.drop_nulls()
    others = [other for other in text.values() if other is not cells]
    if given.is_duplicated().any() or any(other.count() > len(given) for other in others):
        return False
    return not others or _share(cells, others) < 0.5 or all(other.n_unique() < len(given) for other in others)


def _share(cells: pl.Series, others: list[pl.Series]) -> float:
    """The share of a column's cells whose values occur in others."""
    return int(cells.is_in(pl.concat([other.unique() for other in others]).implode()).sum()) / cells.count()


def _tally(cells: pl.Series) -> Counter[str]:
    tally: Counter[str] = Counter()
    for text, count in cells.drop_nulls().alias("cell").value_counts().iter_rows():
        tally[text.strip().lower().removesuffix(".0").removesuffix(".")] += count
    return tally


def _shares(tallies: Tallies) -> dict[str, float]:
    """For each column, the share of its cells whose answers occur in another."""
    n_columns = Counter(answer for tally in tallies.values() for answer in tally)
    return {
        name: sum(count for answer, count in tally.items() if n_columns[answer] > 1) / tally.total()
        for name, tally in tallies.items()
    }


def _share_one_scale(tallies: Tallies) -> bool:
    """Columns of small whole-number ids overlap too, but one has far more values than another."""
    sizes = list(map(len, tallies.values()))
    return min(_shares(tallies).values()) >= 0.8 and max(sizes) <= 1.5 * min(sizes) + 1


def _raters(table: Table, text: Columns, keys: list[str], by_worker: bool, options: Options) -> list[str]:
    """The columns that hold answers to one question."""
    apart = {*keys, *table.columns[: table.first_is_unnamed], *extra_columns(table, options).values()}
    pool = {
        name: _tally(cells)
        for name, cells in text.items()
        if name not in apart and plain_header(name) not in _FORM_TIMES
    }
    # Where the columns are items, their headers may hold any word.
    if table.has_header and not by_worker:
        plain = {name: tally for name, tally in pool.items() if not _is_no_rater(name)}
        counts = {name: text[name] for name in pool if _COUNTS.search(words_of(name))}
        if (
            counts
            and len(_sharing_answers({name: plain[name] for name in plain if name not in counts}, text)) < 2
        ):
            refuse_counts(table.name, counts, is_known=True)
        is_numbered = len(set(map(_stem, pool))) == 1
        pool = pool if is_numbered else plain
    # A full array of three columns, one far more varied than another, is a list of labels.
    sizes = sorted(map(len, pool.values())) or [0]
    is_list = (
        len(text) <= 4
        and sizes[-1] > 2 * sizes[0] + 2
        and not any(cells.has_nulls() for cells in text.values())
    )
    is_told = options.layout != "auto" or (table.is_matrix and not is_list)
    raters = list(pool) if is_told and options.free_text else _sharing_answers(pool, text, table.has_header)
    raters = raters or [
        name for name in pool if is_told and not looks_typed(len(pool[name]), pool[name].total())
    ]
    if not is_told and not _is_plausible(text, keys, {name: pool[name] for name in raters}, table):
        found = f"Its columns are {listing(table.columns, 20)}" if table.has_header else "It has no header"
        raise NoRaters(
            f"{table.name}: cannot tell which columns hold the item, the worker and the label. {found}. "
            "Name them with --item, --worker and --label (item=, worker=, label= in Python), or with --raters "
            "if each worker has a column. Without a header pass --layout: long (item, worker, label), "
            "pyibcc-list (worker, item, score) or wide. If each worker has a file, give the files together."
        )
    stems = {_stem(name) for name in raters}
    is_named = table.has_header and not table.is_matrix
    # A few answers of numbered raters may well have a steady sum.
    if (
        len(stems) > 1
        or not is_named
        or any(not _WHO.search(one) and len(text[raters[0]]) >= 10 for one in stems)
    ):
        counts = {name: text[name] for name in raters}
        refuse_counts(table.name, counts, is_named and len(stems) > 1 and are_uneven_counts(counts))
    if is_named and not by_worker:
        raters = _without_summaries(raters, text)
        _refuse_several_questions(raters)
    if others := [
        name for name in text if name not in (*apart, *raters) and plain_header(name) not in _FORM_TIMES
    ]:
        notify(
            f"The columns {listing(others)} were not read as answers. To choose them, pass {flag('raters')}."
        )
    return raters


def _is_no_rater(header: str) -> bool:
    if header.isupper() and len(header) <= 3:
        return header == "ID"  # Any others are initials.
    return is_bookkeeping(header) or bool(_DERIVED.search(words_of(header)))


def _stem(header: str) -> str:
    """What is left of a numbered header, such as label_2 or rater B."""
    stem = re.sub(r"\d+|(?<=[_ .])[A-Za-z]$|(?<=[a-z])[A-Z]$", "#", header)
    return stem if stem != header else header.casefold() + "!"


def _sharing_answers(pool: Tallies, text: Columns, has_header: bool = True) -> list[str]:
    """The largest set of columns that share answers, and those that stand with them although they share none."""
    groups: list[tuple[set[str], list[str]]] = []
    for name in (name for name, share in _shares(pool).items() if share >= 0.5):
        scale, names = set(pool[name]), [name]
        for group in [group for group in groups if not group[0].isdisjoint(scale)]:
            groups.remove(group)
            scale, names = scale | group[0], names + group[1]
        groups.append((scale, names))
    groups = [
        one for one in groups if not looks_typed(len(one[0]), sum(pool[name].total() for name in one[1]))
    ]
    if not groups:
        return []
    scale, names = max(groups, key=lambda group: (len(group[1]), -len(group[0])))
    if has_header and (
        rivals := [own for _, own in groups if own is not names and len(own) >= max(2, len(names) - 1)]
    ):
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

    def is_rater(at: int, name: str, n_cells: int, n_answers: int) -> bool:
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
            return max(map(len, pool[name])) <= 2 * max(map(len, scale)) + 2 and not looks_typed(
                n_answers, n_cells
            )
        is_among = not has_header or places[0] < at < places[-1] or (at > places[0] and n_cells < fullest)
        return is_among and n_answers < min(n_cells, 2 * len(scale) + 2) and name not in paired

    return [
        name for at, (name, tally) in enumerate(pool.items()) if is_rater(at, name, tally.total(), len(tally))
    ]


def _follows(cells: pl.Series, family: list[pl.Series]) -> bool:
    """Whether a column beside numbered raters has to do with their answers, as a flag or a difficulty has not."""

    def kappa(pairs: list[tuple[pl.Series, pl.Series]]) -> float:
        left, right = pl.concat(pl.DataFrame({"a": a, "b": b}) for a, b in pairs).drop_nulls()
        ours, theirs = _tally(left), _tally(right)
        chance = sum(count * theirs[answer] for answer, count in ours.items()) / max(1, len(left)) ** 2
        is_alike = left.str.to_lowercase().str.strip_suffix(
            ".0"
        ) == right.str.to_lowercase().str.strip_suffix(".0")
        return (int(is_alike.sum()) / max(1, len(left)) - chance) / (1 - chance) if chance < 1 else 0.0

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
        ids = (
            joined(text[key] for key in keys if key in text).drop_nulls() if keys[0] in text else pl.Series()
        )
        return ids.n_unique() >= 0.6 * len(ids) > 0
    stems = set(map(_stem, raters))
    is_numbered = table.has_header and len(stems) == 1 and stems != {"#"}
    is_whole = len(raters) > 0.6 * sum(not is_bookkeeping(name) for name in text)
    return (
        is_numbered
        or (is_whole and len(raters) > 4)
        or (_share_one_scale(raters) and (is_whole or table.has_header))
    )


def _crosses_as_answers(text: Columns, raters: list[str]) -> Columns:
    """The raters' columns as yes and no, if they hold only crosses and blanks."""
    filled = [name for name in raters if name in text]
    if not filled or not all(text[name].str.contains("^[xX✓✔]$").all() for name in filled):
        return {}
    notify("The cells hold only crosses, so a cross was read as yes, and a blank as no.")
    is_row = pl.any_horizontal(pl.lit(cells).is_not_null() for cells in text.values())
    answers = (
        pl.when(pl.lit(text[name]).is_not_null())
        .then(pl.lit("yes"))
        .when(is_row)
        .then(pl.lit("no"))
        .alias(name)
        for name in filled
    )
    return pl.select(answers).to_dict()


def _melted(
    table: Table, columns: Columns, keys: list[str], raters: list[str], options: Options
) -> pl.DataFrame:
    """A row for each filled cell: its row's `key`, its column's `header` and its `label`."""
    lines = columns[LINE]
    if keys:
        ids = tidy_ids(joined(columns[key] for key in keys))
    else:
        ids = pl.int_range(len(lines), eager=True) if table.has_header else lines - 1 - table.n_title_lines
        ids = ids if table.is_typed else ids.cast(pl.String)
    extra = {name: columns[old] for name, old in extra_columns(table, options).items()}
    whole = pl.DataFrame({"key": ids, LINE: lines, **extra})
    parts = []
    for name in raters:
        header = name if table.has_header else str(table.columns.index(name) - len(keys))
        cells = text_of(columns[name]) if columns[name].dtype.is_nested() else columns[name]
        parts.append(whole.with_columns(label=cells).drop_nulls("label").with_columns(header=pl.lit(header)))
    if not sum(map(len, parts)):
        raise InputError(f"{table.name} has no labels.")
    rows = pl.concat(parts, how="vertical_relaxed").sort(LINE, maintain_order=True)
    if rows["label"].dtype.is_float() and (rows["label"] % 1 == 0).all():
        # Blanks turn a frame's whole numbers into floats.
        rows = rows.with_columns(pl.col("label").cast(pl.Int64, strict=False))
    return rows
