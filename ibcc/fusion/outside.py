"""Scores from outside the crowd, such as a machine classifier's, lined up with its items and classes."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.columns import candidates, find_columns, plain_header
from ibcc.data.ids import as_series, match
from ibcc.errors import InputError, listing, notify
from ibcc.files import PathLike
from ibcc.fusion.profiles import as_profiles
from ibcc.metrics.checks import likely_positive
from ibcc.readers.reading import read_table
from ibcc.readers.spelling import tidy_ids

_BLANKS = ("na", "n/a", "#n/a", "nan", "null", "none", "<na>")
# What a data frame's row numbers are called once they have been saved without a header.
_ROW_NUMBERS = ("column1", "unnamed0", "indexlevel0")
_KNOWN_CLASSES = ("truth", "gold", "goldlabel", "truelabel", "trueclass", "groundtruth")
# Probabilities saved to two or three decimals miss a total of 1 by about this much.
_ROUNDING = 0.02


def read_scores(
    path: PathLike,
    systems: Sequence[str] | Callable[[list[str]], list[str]] | None = None,
    item: str | None = None,
) -> pd.DataFrame:
    """Read a table of items x systems, indexed by item, with NaN for a blank or NA.

    By default every column is a system but the item, saved row numbers and a column of known classes.
    `systems` names the columns instead, or is a function that chooses among those. Decimal commas are read.
    """
    table, named = read_table(path), None if systems is None or callable(systems) else list(systems)
    unnamed = [name for name in table.columns if plain_header(name) in _ROW_NUMBERS]
    if item is None and unnamed and not candidates(table.columns, "item"):
        item = unnamed[0]
    item = str(find_columns(table.columns, ["item"], item=item)["item"])
    others = [name for name in table.columns if name != item]
    if named is None:
        known = [name for name in others if plain_header(name) in _KNOWN_CLASSES]
        if known:
            notify(f"The column {listing(known)} looks like known classes, so it is not taken as a system.")
        named = [name for name in others if name not in (*unnamed, *known)]
        named = systems(named) if callable(systems) else named
    if absent := [name for name in named if name not in others]:
        raise InputError(f"{path} has no system {listing(absent)}. It has {listing(others, 20)}.")
    if not named or table.is_empty():
        raise InputError(f"{path} has no scores. Give a row for each item and a column for each system.")
    items = tidy_ids(table[item])
    if candidates(others, "worker") and items.is_duplicated().any():
        raise InputError(
            f"{path} has a row for each worker and item ({listing(table.columns)}). Scores need a row for "
            "each item and a column for each system. For a crowd's labels, use `ibcc fit`."
        )
    if items.has_nulls():
        raise InputError(f"{path}: row {items.is_null().arg_true()[0] + 1} under the header names no item.")
    scores = pl.DataFrame([_numbers(table[name], items, path) for name in dict.fromkeys(named)])
    return pd.DataFrame(
        scores.to_numpy(), pd.Index(items.to_pandas(), name="item"), scores.columns, copy=False
    )


def _numbers(cells: pl.Series, items: pl.Series, path: PathLike) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    text = cells.cast(pl.String, strict=False)
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    # 0,5 shows the comma to be a decimal mark. 1,234 alone might be thousands, and is refused below.
    decimal = text.str.contains(",", literal=True) & ~text.str.contains(r"^-?[1-9]\d{0,2}(,\d{3})+")
    if decimal.any() and not text.str.contains(".", literal=True).any():
        values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    unread = (values.is_null() & text.is_not_null() & ~text.str.to_lowercase().is_in(_BLANKS)).arg_true()
    if len(unread):
        raise InputError(
            f"{path}: the column {cells.name!r} gives item {listing([items[unread[0]]])} the score "
            f"{listing([text[unread[0]]])}. Write plain numbers, such as 1234.5, or leave the column out."
        )
    return values


@dataclass(frozen=True, eq=False)
class OutsideScores:
    """One system's scores, (items, classes), with a row of NaN for each item that it did not score.

    `has_cut` is false for a lone score that is no probability: it orders items but names no class.
    """

    scores: np.ndarray
    are_probabilities: bool
    has_cut: bool = True


def positive_code(classes: pd.Index, counts: np.ndarray, positive: Any = None) -> int | None:
    """The position of the class `positive`. Without one, the likely one of two classes, or None."""
    if positive is None:
        return likely_positive(classes.tolist(), counts) if len(classes) == 2 else None
    code = int(match([positive], classes, ignore_case=True)[0])
    if code < 0:
        raise InputError(f"The positive class is {positive!r}, but the classes are {listing(classes)}.")
    return code


def outside_scores(
    scores: Any, items: pd.Index, classes: pd.Index, positive: int | None
) -> dict[str, OutsideScores]:
    """Read each system in `scores`, by name. `scores` is one of these, or a dict of them by name:

    - a frame or file with a column for each class, called `<class>` or `p_<class>`;
    - for two classes, a series of scores for the positive one, or a frame or file with a column per system.

    Items are the frame's `item` column, or else its index.
    """
    if not isinstance(scores, Mapping) or all(np.isreal(value) is True for value in scores.values()):
        return _systems(scores, None, items, classes, positive)
    return {
        name: system
        for key, part in scores.items()
        for name, system in _systems(part, str(key), items, classes, positive).items()
    }


def _systems(
    source: Any, name: str | None, items: pd.Index, classes: pd.Index, positive: int | None
) -> dict[str, OutsideScores]:
    frame = _as_frame(source, classes)
    whole_name = name or (Path(source).stem if isinstance(source, str | os.PathLike) else "machine")
    if by_class := _class_columns(list(frame.columns), classes):
        values = _by_item(frame[by_class], items)
        totals = values.sum(axis=1, keepdims=True)
        values[np.isnan(totals[:, 0])] = np.nan
        is_proba = not ((values < 0).any() or (np.abs(totals - 1) > _ROUNDING).any())
        return {whole_name: OutsideScores(values / totals if is_proba else values, is_proba)}
    if len(classes) != 2 or positive is None:
        raise InputError(
            f"The outside scores have the columns {listing(frame.columns)}. "
            f"Give one for each class ({listing(classes)}), called <class> or p_<class>."
        )
    systems, column_class = {}, _classes_named(list(frame.columns), classes)
    for header, code, column in zip(frame.columns, column_class, _by_item(frame, items).T, strict=True):
        is_proba = not ((column < 0) | (column > 1)).any()
        both = np.column_stack([1 - column if is_proba else -column, column])
        alone = frame.shape[1] == 1 and (name is not None or code >= 0)
        title = whole_name if alone else str(header) if name is None else f"{name} {header}"
        scored_class = code if code >= 0 else positive
        systems[title] = OutsideScores(both if scored_class else both[:, ::-1], is_proba, is_proba)
    return systems


def _classes_named(headers: list[Any], classes: pd.Index) -> np.ndarray:
    """The class that each header names, or -1."""
    names = [str(header) for header in headers]
    whole = match(names, classes, ignore_case=True)
    after_prefix = match([name.removeprefix("p_") for name in names], classes, ignore_case=True)
    return np.where(whole < 0, after_prefix, whole)


def _class_columns(headers: list[Any], classes: pd.Index) -> list[Any]:
    """The header of each class in turn, or none unless every class has one."""
    codes = _classes_named(headers, classes).tolist()
    found = dict(zip(codes, headers, strict=True))
    return [found[code] for code in range(len(classes))] if len(found.keys() - {-1}) == len(classes) else []


def _as_frame(source: Any, classes: pd.Index) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        return read_scores(source, lambda headers: _class_columns(headers, classes) or headers)
    if isinstance(source, pd.Series | Mapping):
        series = pd.Series(source)
        return series.to_frame("machine" if series.name is None else series.name)
    if not hasattr(source, "columns"):
        raise InputError(
            f"Outside scores must say which item has which score, and a {type(source).__name__} does not. "
            "Give a Series or frame indexed by item, or a file."
        )
    frame = source if isinstance(source, pd.DataFrame) else source.to_pandas()
    item = candidates(frame.columns, "item")
    return (
        frame.set_index(item[0]) if len(item) == 1 and not candidates([frame.index.name], "item") else frame
    )


def _by_item(frame: pd.DataFrame, items: pd.Index) -> np.ndarray:
    values, rows = as_profiles(frame).table, match(as_series(frame.index), items)
    if rows.max() < 0:
        raise InputError(
            f"The outside scores match no labelled item. Their items are {listing(frame.index, 4)}, "
            f"and the labels' are {listing(items, 4)}."
        )
    placed = np.full((len(items), frame.shape[1]), np.nan)
    placed[rows[rows >= 0]] = values[rows >= 0]
    return placed
