"""What a column holds, going by its cells: sets of ticks, boxes, typed text, or the parts of an id."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ibcc.data.ids import match, plain_index
from ibcc.data.spelling import BLANK_WORDS, fold, read_numeral
from ibcc.data.ticks import TICK, options_in, ticked
from ibcc.errors import InputError, listing
from ibcc.readers.json_text import JSON_ERRORS, path_text
from ibcc.readers.options import Options, flag, texts
from ibcc.readers.questions import looks_typed
from ibcc.readers.table import FIRST_ROWS, Columns

NOT_ASKED = "-"
MOST_GRADES = 30
_BOX_WORDS = {"false": "0"} | dict.fromkeys(["true", "x", "✓", "✔"], "1")
_STRUCTURED = r"""^(\[\s*["'\d\]\[{]|\{\s*["'}])"""
# The keys under which platforms wrap an answer.
_WRAPPERS = {"choices", "labels", "label", "taxonomy", "rating", "number", "selected", "value"}
_NOT_AN_ANSWER = re.compile(
    r"^_|(^|_)(ms|rt)$|(^|_)(ids?|index|row|uuid|hash|url|link|ip|e?mail|version|extractor|status|split|batch|session"
    r"|time|timestamp|date|utc|created|updated|started|submitted|duration|seconds|secs|elapsed"
    r"|conf|confidence|certainty|trust|weight|agreement|comments?|notes?|remarks?)(_|\d*$)"
)


def words_of(header: str) -> str:
    """A header in lower case with `_` between its words: "leadTime (s)" is "lead_time_s"."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header)).lower()


def in_words(columns: Collection[str]) -> str:
    """Headers as a summary names them."""
    return f"{'column' if len(columns) == 1 else 'the columns'} {listing(columns)}"


def is_bookkeeping(header: str) -> bool:
    """Whether a header names something about an answer, such as its id, its time or a comment on it."""
    return bool(_NOT_AN_ANSWER.search(words_of(header.lstrip("#(["))))


def is_typed_text(cells: pl.Series) -> bool:
    """Whether the cells vary too much to have been chosen from a list."""
    return looks_typed(cells.drop_nulls().n_unique(), cells.count())


def as_floats(cells: pl.Series) -> pl.Series:
    """The cells as numbers, and null where they are none."""
    return cells.cast(pl.Float64, strict=False)


def are_mostly_numbers(cells: pl.Series) -> bool:
    """Whether over half of the filled cells are numbers."""
    return 2 * as_floats(cells).count() > cells.count()


def look_merged(ids: pl.Series) -> bool:
    """Whether each id stands once, above the blanks of its other rows, as merged cells leave it."""
    if 3 * ids.null_count() < len(ids) or ids.count() < 3 or ids[0] is None:
        return False
    is_over_blank = ids.shift(-1).is_null().filter(ids.is_not_null())
    return is_over_blank.sum() >= 0.9 * ids.count() and ids.drop_nulls().is_unique().all()


def varies_within(cells: pl.Series, keys: pl.Series) -> bool:
    """Whether some rows with one key differ in these cells."""
    pairs = pl.DataFrame({"key": keys, "cell": cells})
    return any(part.n_unique() > part["key"].n_unique() for part in (pairs.head(FIRST_ROWS), pairs))


def is_unshared(cells: pl.Series, items: pl.Series) -> bool:
    """Whether each item has values of its own, as it has its own text, where classes would recur among items."""
    pairs = pl.DataFrame({"item": items, "cell": cells}).drop_nulls()
    most = 1.1 * pairs["cell"].n_unique()
    return (
        all(part.n_unique() <= most for part in (pairs.head(FIRST_ROWS), pairs))
        and pairs["item"].n_unique() >= 3
    )


def joined(parts: Iterable[pl.Series]) -> pl.Series:
    """One id from several columns. A blank keeps its place, so that a, blank differs from blank, a."""
    first, *others = parts
    if not others:
        return first
    text = pl.concat_str([cells.cast(pl.String).fill_null("") for cells in (first, *others)], separator=" | ")
    return pl.select(text.replace(" | " * len(others), None)).to_series()


def decoded(cell: str) -> Any:
    """The list or object in a cell, as JSON or Python writes it. Any other text stays as it is."""
    if not re.match(_STRUCTURED, cell):
        return cell
    try:
        return msgspec.json.decode(cell)
    except JSON_ERRORS:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(cell) if len(cell) < 10_000 else cell
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return cell


def options_from(value: Any) -> list[str] | None:
    """The options in a list, a wrapped list or an object of true and false. None for anything else."""
    if isinstance(value, dict):
        if all(isinstance(one, bool) for one in value.values()):
            return [str(option) for option, is_ticked in value.items() if is_ticked]
        (key, inner), *others = value.items()
        is_wrapper = not others and key in _WRAPPERS
        return options_from(inner if isinstance(inner, list) else [inner]) if is_wrapper else None
    if not isinstance(value, list):
        return None
    if len(value) == 1 and isinstance(value[0], dict):
        return options_from(value[0])
    steps = (step for entry in value for step in (entry if isinstance(entry, list) else [entry]))
    return list(map(path_text, value)) if all(isinstance(step, str | int | float) for step in steps) else None


def with_ticks(cells: pl.Series) -> pl.Series:
    """Cells that list options, in JSON or a line each, as ticked labels. One that holds other JSON becomes null."""
    distinct = cells.unique().drop_nulls()
    if cells.dtype != pl.String or not distinct.str.contains(_STRUCTURED + r"|\n").any():
        return cells
    values = {cell: decoded(cell) for cell in distinct}
    if all(isinstance(value, str) for value in values.values()):
        # One answer with a line break does not make a list of every other.
        is_usual = cells.str.contains("\n").sum() >= max(2, 0.01 * cells.count())
        return split_on(cells, "\n") if is_usual else cells
    sets = {
        cell: options_from([cell] if value is cell and not re.match(_STRUCTURED, cell) else value)
        for cell, value in values.items()
    }
    bare = {cell for cell, value in values.items() if value is cell}
    listed = [options for cell, options in sets.items() if cell not in bare and options is not None]
    # A few lists among plain answers are damage, unless they are lists of those answers.
    is_mixed = any(bare.intersection(options) for options in listed)
    if not is_mixed and not (listed and 2 * cells.is_in(list(bare)).sum() <= cells.count()):
        return cells.replace(list(values.keys() - bare), None)
    labels = {cell: None if options is None else ticked(options) for cell, options in sets.items()}
    return cells.replace_strict(labels, default=None, return_dtype=pl.String)


def split_on(cells: pl.Series, mark: str) -> pl.Series:
    """Cells as ticked labels, if the parts between marks are options, which recur in different cells."""
    sets = {cell: {part.strip() for part in cell.split(mark)} - {""} for cell in cells.drop_nulls().unique()}
    offered = set().union(*sets.values())
    if sum(map(len, sets.values())) == len(offered) or looks_typed(len(offered), cells.count()):
        return cells
    labels = {cell: ticked(options) for cell, options in sets.items()}
    return cells.replace_strict(labels, default=None, return_dtype=pl.String)


def list_mark(labels: pl.Series) -> str | None:
    """The mark between options, if many cells join answers that others give alone, as forms write their ticks."""
    distinct = set(labels.drop_nulls().unique())
    for mark in ";|," if len(distinct) < 100_000 else "":
        sets = [{part.strip() for part in cell.split(mark)} - {""} for cell in distinct if mark in cell]
        uses = Counter(part for parts in sets for part in parts)
        alone = {cell.rstrip(mark) for cell in distinct} & uses.keys()
        n_recurring = sum(count > 1 or part in alone for part, count in uses.items())
        if len(alone) < 2 or n_recurring < 0.75 * len(uses) or (mark == "," and any(map(read_numeral, uses))):
            continue
        if labels.str.contains(mark, literal=True).sum() >= max(2, 0.02 * labels.count()):
            return mark
    return None


def are_measurements(labels: pl.Series, items: pl.Series) -> bool:
    """Whether labels are many numbers that miss each other narrowly, where classes' codes would match or not."""
    rows = pl.DataFrame({"item": items, "value": as_floats(labels)}).drop_nulls()
    values = rows["value"]
    if 2 * len(values) <= labels.count() or values.n_unique() <= MOST_GRADES:
        return False
    gaps = rows.select(pl.col("value").diff().over("item").abs()).to_series().drop_nulls().to_numpy()
    by_chance = np.abs(np.diff(values.shuffle(seed=0).to_numpy())).mean()
    misses = gaps[gaps > 0]
    return bool(
        ((values % 1 != 0) | (values < -1)).any()
        or (2 * len(misses) > len(gaps) and misses.mean() < 0.85 * by_chance)
    )


def as_one_choice(labels: pl.Series) -> pl.Series:
    """Ticked labels as plain ones if each has exactly one option, since some tools put any answer in a list."""
    if labels.dtype != pl.String or not labels.str.ends_with(TICK).any():
        return labels
    is_single = all(len(options_in(label)) == 1 for label in labels.drop_nulls().unique())
    return labels.str.strip_suffix(TICK) if is_single else labels


def has_several_ticks(labels: pl.Series) -> bool:
    """Whether any label ticks more than one option."""
    return bool(labels.str.contains(f"{TICK}.").any())


def box_numbers(cells: pl.Series) -> pl.Series:
    """Cells as numbers, with true or a cross as 1 and false as 0. A blank is null, and any other text NaN."""
    if (numbers := as_floats(cells)).is_finite().sum() == cells.count():
        return numbers
    spelt: dict[str, float | None] = {}
    for text in cells.drop_nulls().unique():
        word = fold(text)
        numeral = read_numeral(_BOX_WORDS.get(word, word))
        spelt[text] = None if word in BLANK_WORDS else float(numeral.plain if numeral else "nan")
    return cells.replace_strict(spelt, default=None, return_dtype=pl.Float64)


def as_boxes(cells: pl.Series) -> pl.Series | None:
    """A column of 0 and 1, or false and true, as booleans. None if it holds other numbers, or much other text."""
    if cells.head(FIRST_ROWS).n_unique() > 20:
        return None
    numbers = box_numbers(cells)
    known = numbers.fill_nan(None)
    return numbers == 1 if known.is_in([0.0, 1.0]).all() and known.count() >= 0.8 * numbers.count() else None


def ticked_boxes(boxes: Mapping[str, pl.Series]) -> pl.Series:
    """The ticked label of each row, from a boolean column for each option."""
    marks = (pl.when(pl.lit(boxes[option])).then(pl.lit(option)) for option in sorted(boxes))
    return pl.select(pl.concat_str(marks, separator=TICK, ignore_nulls=True) + TICK).to_series()


def is_transposed(items: pl.Series, workers: pl.Series, labels: pl.Series) -> bool:
    """Whether the supposed workers are the items: they are many, and labels agree by them and not by the items."""
    rows = pl.DataFrame({"item": items, "worker": workers, "label": labels}).drop_nulls()
    if rows["worker"].n_unique() < max(10, 2 * rows["item"].n_unique()) or rows["item"].n_unique() < 2:
        return False

    def agreement(*keys: str) -> float:
        alike = rows.group_by(*keys, "label").len()["len"].cast(pl.Float64)
        sizes = (rows.group_by(keys).len()["len"] if keys else pl.Series([len(rows)])).cast(pl.Float64)
        return float((alike * (alike - 1)).sum()) / max(1, float((sizes * (sizes - 1)).sum()))

    chance = agreement()
    return agreement("worker") - chance > max(0.3 * (1 - chance), 5 * (agreement("item") - chance))


def are_uneven_counts(columns: Columns) -> bool:
    """Whether these are counts whose total varies: mostly small, with long tails that do not go together."""
    numbers = pl.DataFrame(columns).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if len(numbers) < 10 or numbers.min() != 0 or numbers.max() <= 10 or not numbers.std(axis=0).all():
        return False
    pairs = np.corrcoef(numbers.T)[np.triu_indices(len(columns), 1)]
    return bool(4 * np.median(numbers) < numbers.max() and pairs.mean() < 0.15)


def refuse_counts(source: str, columns: Columns, is_known: bool = False) -> None:
    """Raise if the columns count votes: they are numbers, and that `is_known` or their sums say so.

    Raters rise and fall together, while one class's count takes from the others'.
    """
    numbers = list(map(as_floats, columns.values()))
    if len(numbers) < 2 or sum(map(pl.Series.count, numbers)) < sum(map(pl.Series.count, columns.values())):
        return
    if not is_known:
        if any(
            len(cells) != len(numbers[0]) or cells.count() < max(4, 0.9 * len(cells)) for cells in numbers
        ):
            return
        counts = np.nan_to_num(np.column_stack([cells.to_numpy() for cells in numbers]))
        # Of three raters who say 0 or 1, one who always disagrees leaves a third of the variance.
        limit = counts.var(axis=0).sum() * (0.25 if counts.max() > 1 else 0.01)
        if counts.min() < 0 or counts.min(axis=0).max() >= 1 or counts.sum(axis=1).var() >= limit:
            return
    raise InputError(
        f"{source}: {listing(columns)} hold counts of votes, and counts have no workers. Give the labels that "
        f"were counted, one for each worker. If these are workers' columns, pass {flag('raters')}."
    )


def renamed_in_kind(labels: pl.Series, options: Options) -> pl.Series:
    """Apply `map` and `missing` to labels that are not text, keeping their type if the new names have it."""
    if not (options.map or options.missing):
        return labels
    old = labels.drop_nulls().unique()
    renames = {**dict.fromkeys(texts(options.missing)), **(options.map or {})}
    entries = match(old, plain_index(texts(renames)), ignore_case=True)
    names = list(renames.values())
    new = [value if entry < 0 else names[entry] for value, entry in zip(old, entries, strict=True)]
    return labels.replace_strict(old, pl.Series(new, strict=False), default=None)
