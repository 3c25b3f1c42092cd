"""Tables with a column per worker or per item, as spreadsheets, forms, MACE and pyIBCC have them."""

import re
from collections import Counter

import polars as pl

from ibcc.data.columns import candidates, is_weak, plain_header
from ibcc.data.spelling import tidy_ids
from ibcc.errors import InputError, listing, notify
from ibcc.readers.cells import (
    Columns,
    in_words,
    is_bookkeeping,
    joined,
    refuse_counts,
    words_of,
)
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.plain import extra_columns, question_from, read_long
from ibcc.readers.questions import Dump, looks_typed
from ibcc.readers.roles import Roles
from ibcc.readers.table import LINE, Table, text_of

Tallies = dict[str, Counter[str]]
"""By column, how often each answer occurs, without its case."""

_PYIBCC_LIST = ("worker", "item", "label")
_DERIVED = re.compile(
    r"(^|_)(gold|golden|truth|true|majority|consensus|final|agreed|adjudicated|aggregated?|resolved|mv|mean|avg"
    r"|average|median|mode|total|sum|counts?|votes(?!_\d)|std|entropy)(_|$)|^(n|num|is|has)_[a-z]"
)
_COUNTS = re.compile(r"^data_|(^|_)(n|num|counts?|votes)_[a-z]|_(counts?|votes)$|^(yes|no)$")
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
    rows = _melted(table, columns, keys, raters, options)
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
        tally[text.strip().lower().removesuffix(".0")] += count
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
            refuse_counts(table.name, counts, by_header=True)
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
    if len({_stem(name) for name in raters}) > 1 or not table.has_header or table.is_matrix:
        refuse_counts(table.name, {name: text[name] for name in raters})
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
    is_verdict = plain_header(header) in ("label", "class", "target", "hardlabel", "truelabel", "groundtruth")
    return is_verdict or is_bookkeeping(header) or bool(_DERIVED.search(words_of(header)))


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
    ((stem, n_numbered),) = Counter(_stem(name) for name in pool if name in core).most_common(1)
    places = [at for at, name in enumerate(pool) if name in core]
    family = [text[name] for name in pool if _stem(name) == stem]
    usual = {answer for name, tally in pool.items() if _stem(name) == stem for answer in tally}
    fullest = max(pool[name].total() for name in core)

    def is_rater(at: int, name: str, n_cells: int, n_answers: int) -> bool:
        if has_header and n_numbered > 1:
            return _stem(name) == stem or (
                name in core
                and sum(pool[name][one] for one in usual) >= 0.9 * n_cells
                and _is_one_more(text[name], family)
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


def _is_one_more(cells: pl.Series, family: list[pl.Series]) -> bool:
    """Whether a column beside numbered raters is another rater, and not their majority."""
    n_alike = pl.select(
        pl.sum_horizontal((pl.lit(one) == cells).fill_null(False) for one in family)
    ).to_series()
    n_given = pl.select(pl.sum_horizontal(pl.lit(one).is_not_null() for one in family)).to_series()
    is_outvoted = (2 * n_alike < n_given) & (n_alike <= 1)
    n_split = int(((n_alike < n_given) & (2 * n_alike > n_given)).sum())
    # A rater who sides with the majority on 20 split items, and never stands alone, is the majority.
    return n_split < 20 or bool(is_outvoted.any())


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
