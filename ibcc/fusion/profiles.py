"""The input of the combiners: each classifier's score for each item and class, and the known classes."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ibcc.data.gold import as_gold, place_gold
from ibcc.data.ids import encode
from ibcc.data.problem import gold_codes
from ibcc.errors import InputError, listing
from ibcc.kernels.threads import run_all, thread_count
from ibcc.readers.frames import load_gold

Floats = NDArray[np.float64]
# Blocks of this many scores stay in the processor's cache, and bound the size of temporary arrays.
_BLOCK_SCORES = 200_000
# xarray dimensions are found by these names, and otherwise taken in order.
_DIMENSIONS = (
    ("classifier", "classifiers", "system", "systems", "source", "sensor", "worker", "model"),
    ("item", "items", "sample", "samples", "task"),
    ("class", "classes", "label", "labels"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Profiles:
    """Scores, classifiers x items x classes, with NaN where one is missing, and the names along each axis.

    A table of items x systems has one score for each item: `is_table` is set, and the class axis has
    length 1. `scores` may share memory with the caller's array, so it is read-only.
    """

    scores: Floats
    classifiers: pd.Index
    items: pd.Index
    classes: pd.Index
    is_table: bool = False

    @classmethod
    def from_decisions(cls, decisions: Any, classes: Sequence[Any] | None = None) -> "Profiles":
        """One-hot profiles from a table, items x classifiers, of the class that each one chose."""
        table = indexed(decisions)
        codes, chosen = pd.factorize(table.to_numpy().T.ravel(), sort=classes is None)
        names = pd.Index(list(chosen) if classes is None else classes)
        _check_unique(names, "class")
        place = names.get_indexer(chosen)
        if (place < 0).any():
            raise InputError(f"The decisions include {listing(chosen[place < 0])}. Add them to classes=.")
        # A missing decision has the code -1, which picks the last row.
        rows = np.vstack([np.eye(len(names))[place], np.full(len(names), np.nan)])
        return _checked(rows[codes.reshape(table.shape[::-1])], table.columns, table.index, names)

    @property
    def table(self) -> Floats:
        """The scores of a table, items x systems."""
        if self.scores.shape[2] != 1:
            raise InputError(f"This takes one score for each item and system, not {len(self.classes)}.")
        return self.scores[:, :, 0].T

    def with_classes(self) -> "Profiles":
        """These profiles, with a table's score s read as the probabilities (1 - s, s) of classes 0 and 1."""
        if not self.is_table:
            return self
        self.require_between(0, 1, "Here a table's scores are probabilities: scale them to between 0 and 1.")
        both = np.concatenate([1 - self.scores, self.scores], axis=2)
        return replace(self, scores=both, classes=pd.RangeIndex(2), is_table=False)

    def require_between(self, low: float, high: float, advice: str) -> None:
        """Refuse a score outside these bounds, saying where it is."""
        if np.fmin.reduce(self.scores, axis=None) < low or np.fmax.reduce(self.scores, axis=None) > high:
            raise InputError(f"{self.describe_first((self.scores < low) | (self.scores > high))}. {advice}")

    def describe_first(self, marked: NDArray[np.bool_]) -> str:
        """Words for the first marked score."""
        place = np.unravel_index(marked.argmax(), marked.shape)
        classifier, item = listing([self.classifiers[place[0]]]), listing([self.items[place[1]]])
        return f"System {classifier} gives item {item} the score {self.scores[place]:g}"

    def weights(self, given: Any = None) -> Floats:
        """A weight for each classifier, with a mean of 1. None, or all zeros, gives equal weights."""
        values = per_classifier(1.0 if given is None else given, self.classifiers, "weights")
        return values / values.mean() if values.any() else np.ones_like(values)

    def map_blocks(
        self, function: Callable[..., Any], n_jobs: int | None = None, *alongside: Any, width: int = 0
    ) -> NDArray[Any]:
        """Apply a function to the scores of one block of items at a time, and join its rows.

        Arrays `alongside` have the items as their second axis too, and are cut into the same blocks.
        `width` is the length of the function's vectors, if they are longer than the classes.
        """
        n_classifiers, n_items, n_classes = self.scores.shape
        step = max(1, _BLOCK_SCORES // (n_classifiers * max(n_classes, width)))

        def run(start: int) -> Any:
            # An item that nobody scored comes out as 0 / 0.
            with np.errstate(divide="ignore", invalid="ignore"):
                return function(*(array[:, start : start + step] for array in (self.scores, *alongside)))

        n_threads = thread_count(n_jobs, self.scores.size // 10)
        return np.concatenate(run_all(run, range(0, n_items, step), n_threads))

    def labelled(self, fused: Floats) -> Any:
        """Fused scores with their names: a frame of items x classes or, for a table, a series."""
        if self.is_table:
            return pd.Series(fused[:, -1], index=self.items, name="score")
        return pd.DataFrame(fused, index=self.items, columns=self.classes, copy=False)

    def __repr__(self) -> str:
        return "<Profiles: {:,} classifiers x {:,} items x {:,} classes>".format(*self.scores.shape)


def as_profiles(data: Any, classes: Sequence[Any] | None = None) -> Profiles:
    """Read any of these, with NaN or a mask for what is missing:

    - an array or xarray DataArray of classifiers x items x classes;
    - a table of items x systems: an array, a DataArray, or a frame (indexed by its `item` column, if any);
    - a dict or list with a frame (items x classes) or series for each classifier, aligned by their labels;
    - a frame whose columns have the two levels (classifier, class), or whose rows have (classifier, item).

    `classes` names the classes of an array that has no names.
    """
    profiles = _read(data)
    if classes is None:
        return profiles
    if len(classes) != len(profiles.classes):
        raise InputError(f"{len(classes)} classes are named, but the scores have {len(profiles.classes)}.")
    _check_unique(pd.Index(classes), "class")
    return replace(profiles, classes=pd.Index(classes))


def per_classifier(given: Any, classifiers: pd.Index, what: str, most: float = np.inf) -> Floats:
    """A number from 0 to `most` for each classifier, from one number, a list, or a dict or series by name."""
    if isinstance(given, Mapping | pd.Series):
        if absent := [name for name in classifiers if name not in given]:
            raise InputError(f"The {what} have no entry for {listing(absent)}. Give one for each system.")
        given = [given[name] for name in classifiers]
    values = _numbers(given)
    if values.ndim and values.shape != classifiers.shape:
        raise InputError(f"There are {values.size} {what} for {len(classifiers)} systems. Give one for each.")
    if not (np.isfinite(values) & (values >= 0) & (values <= most)).all():
        allowed = "finite and not negative" if most == np.inf else f"between 0 and {most:g}"
        raise InputError(f"The {what} are {listing(values.ravel())}. They must be {allowed}.")
    return np.broadcast_to(values, classifiers.shape).copy()


def _read(data: Any) -> Profiles:
    if isinstance(data, Profiles):
        return data
    if hasattr(data, "dims"):
        return _from_xarray(data)
    if isinstance(data, list | tuple) and any(isinstance(part, pd.DataFrame | pd.Series) for part in data):
        data = dict(enumerate(data))
    if isinstance(data, Mapping):
        return _from_parts(data)
    if hasattr(data, "columns"):
        return _from_frame(indexed(data))
    values = _numbers(data)
    return _named(values, *(pd.RangeIndex(size) for size in values.shape))


def _named(values: Floats, *names: pd.Index) -> Profiles:
    if values.ndim == 2:
        return _checked(values.T[:, :, None], names[1], names[0], pd.Index(["score"]), is_table=True)
    if values.ndim != 3:
        raise InputError(
            f"The scores have shape {values.shape}. Give items x systems, or classifiers x items x classes."
        )
    return _checked(values, names[0], names[1], names[2])


def _from_xarray(array: Any) -> Profiles:
    roles = _DIMENSIONS[1::-1] if array.ndim == 2 else _DIMENSIONS
    found = [next((name for name in array.dims if name in synonyms), None) for synonyms in roles]
    others = (name for name in array.dims if name not in found)
    if array.ndim == len(roles):
        array = array.transpose(*(next(others) if name is None else name for name in found))
    return _named(_numbers(array.to_numpy()), *(array.get_index(name) for name in array.dims))


def _from_frame(frame: pd.DataFrame) -> Profiles:
    if frame.columns.nlevels == 2:
        return _from_parts({name: frame[name] for name in frame.columns.unique(0)})
    if frame.index.nlevels == 2:
        level = int(frame.index.names[0] in _DIMENSIONS[1] or frame.index.names[1] in _DIMENSIONS[0])
        return _from_parts({name: frame.xs(name, level=level) for name in frame.index.unique(level)})
    return _named(_numbers(frame), frame.index, frame.columns)


def _from_parts(parts: Mapping[Any, Any]) -> Profiles:
    if not parts:
        raise InputError("There are no classifiers to combine.")
    frames = [indexed(part) for part in parts.values()]
    is_table = all(np.ndim(part) == 1 for part in parts.values())
    if is_table:
        frames = [frame.set_axis(["score"], axis=1) for frame in frames]
    items, classes = frames[0].index, frames[0].columns
    for frame in frames:
        _check_unique(frame.index, "item")
        _check_unique(frame.columns, "class")
        items, classes = items.union(frame.index, sort=False), classes.union(frame.columns, sort=False)
    scores = np.stack([_numbers(frame.reindex(index=items, columns=classes)) for frame in frames])
    return _checked(scores, pd.Index(list(parts)), items, classes, is_table)


def indexed(table: Any, by: str = "item") -> pd.DataFrame:
    """Any table as a pandas frame, with this column as its index if it has one."""
    frame = pd.DataFrame(table.to_pandas() if hasattr(table, "to_pandas") else table)
    return frame.set_index(by) if by in frame.columns and frame.columns.nlevels == 1 else frame


def _numbers(values: Any) -> Floats:
    try:
        if isinstance(values, pd.DataFrame):
            return values.to_numpy(dtype=float, na_value=np.nan)
        if np.ma.isMaskedArray(values):
            return np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The scores are not a regular array of numbers ({error}). Mark missing ones as NaN; "
            "for a table of chosen classes, use Profiles.from_decisions."
        ) from error


def _check_unique(names: pd.Index, noun: str) -> None:
    if not names.is_unique:
        repeated = names[names.duplicated()].unique()
        raise InputError(f"Each {noun} must appear once, but these are repeated: {listing(repeated)}.")


def _checked(
    scores: Floats, classifiers: pd.Index, items: pd.Index, classes: pd.Index, is_table: bool = False
) -> Profiles:
    if not scores.size:
        raise InputError("There are no scores to combine: {} systems, {} items.".format(*scores.shape))
    for names, noun in ((classifiers, "system"), (items, "item"), (classes, "class")):
        _check_unique(names, noun)
    scores = scores.view()
    scores.flags.writeable = False
    profiles = Profiles(scores, classifiers, items, classes, is_table)
    if any(np.isinf(one).any() for one in scores):
        raise InputError(f"{profiles.describe_first(np.isinf(scores))}. Give finite scores, or NaN for none.")
    return profiles


def known_classes(truth: Any, items: pd.Index) -> pd.Series:
    """The classes that are known, indexed by position in `items`.

    `truth` is a list or array in the items' order, or gold by item: a series, dict, frame or file.
    """
    if hasattr(truth, "dims") and truth.ndim == 1:
        truth = truth.to_series() if truth.indexes else truth.to_numpy()
    by_item = isinstance(truth, Mapping | str | os.PathLike) or hasattr(truth, "columns")
    if by_item or (isinstance(truth, pd.Series) and not truth.index.equals(items)):
        return place_gold(as_gold(load_gold(truth)), items)
    if np.shape(truth) != items.shape:
        raise InputError(
            f"The truth has shape {np.shape(truth)} for {len(items):,} items. Give one class for each item "
            "(None where it is not known), or a series indexed by item."
        )
    codes, values = encode(truth)
    return pd.Series(values[codes[codes >= 0]], index=np.flatnonzero(codes >= 0))


def class_codes(known: pd.Series, items: pd.Index, classes: pd.Index) -> np.ndarray:
    """`known_classes` as a position in `classes` for every item, or -1."""
    remedy = "Name the scores' classes with as_profiles(scores, classes=...)."
    return gold_codes(items, classes, known, remedy).astype(np.intp)
