"""Users' own ids and labels as integer codes, and finding one spelling of an id by another."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ibcc.errors import InputError
from ibcc.kernels.grouping import rank_densely, take


def as_series(values: Any) -> pd.Series:
    """A pandas view of a list, array, or pandas or polars column, with its types kept."""
    if isinstance(values, pd.Series):
        return values
    if hasattr(values, "to_arrow"):
        if values.dtype.is_integer() and not values.has_nulls():
            return pd.Series(values.to_numpy(), copy=False)
        values = values.to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray):
        is_plain = pa.types.is_dictionary(values.type) or pa.types.is_temporal(values.type)
        return values.to_pandas() if is_plain else pd.Series(pd.arrays.ArrowExtensionArray(values))
    if isinstance(values, np.ndarray) and values.ndim != 1:
        raise InputError(f"Expected one value for each row, but got an array of shape {values.shape}.")
    if isinstance(values, list | tuple):
        # Left to pandas, integers beside a None would become floats.
        return pd.Series(values, dtype=object)
    return pd.Series(values, copy=False)


def encode(values: Any) -> tuple[np.ndarray, pd.Index]:
    """Return int32 codes (-1 where missing) and the sorted distinct values that they index.

    Sorting makes the codes independent of row order. Text that is all numbers sorts as numbers,
    and ordered categories keep their order.
    """
    series = as_series(values)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu" and len(series):
        numbers = series.to_numpy()
        least, most = numbers.min(), numbers.max()
        span = int(most) - int(least) + 1
        if span <= min(4 * len(numbers) + 1024, 2**31 - 1):
            offsets = np.empty(len(numbers), np.int32)
            # Wrapping in 32 bits is harmless, as each true difference fits.
            np.subtract(numbers, least, out=offsets, dtype=np.int32, casting="unsafe")
            codes, distinct = rank_densely(offsets, span)
            return codes, pd.Index(distinct.astype(numbers.dtype) + least)
    found, uniques = _factorize(series)
    index = plain_index(uniques)
    is_ordered = isinstance(uniques, pd.CategoricalIndex) and uniques.ordered
    order = np.argsort(uniques.codes) if is_ordered else sort_order(index)
    rank = np.full(len(order) + 1, -1, np.int32)
    order = order[index.notna()[order]]
    rank[order + 1] = np.arange(len(order))
    return take(rank, np.add(found, 1, dtype=np.int32, casting="unsafe")), index[order]


def _factorize(series: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes (-1 where missing) and distinct values, in no set order."""
    try:
        return series.factorize()
    except (TypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"Ids and labels must be single values, such as text or numbers ({error})."
        ) from error


def arrow_text(values: pd.Series | pd.Index) -> pa.Array:
    """Text as one Arrow array."""
    text = pa.array(values).cast(pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def plain_index(values: Any) -> pd.Index:
    """Distinct values as an unnamed index of an ordinary dtype: not categorical, nullable or Arrow."""
    index = pd.Index(values, tupleize_cols=False).rename(None)
    if isinstance(index, pd.CategoricalIndex):
        return plain_index(index.categories[index.codes])
    if isinstance(index.dtype, pd.ArrowDtype):
        return pd.Index(pa.array(index).to_pandas()).rename(None)
    if hasattr(index.dtype, "numpy_dtype"):
        return index.astype(index.dtype.numpy_dtype)
    return index.infer_objects()


def sort_order(index: pd.Index) -> np.ndarray:
    """The positions that sort distinct values of any type."""
    if index.inferred_type == "string":
        return _text_order(index)
    try:
        return index.argsort()
    except TypeError:
        return np.array(sorted(range(len(index)), key=lambda at: (type(index[at]).__name__, str(index[at]))))


def _text_order(index: pd.Index) -> np.ndarray:
    text, numbers = arrow_text(index), as_numbers(index)
    # Comparing strings is slow, and numbers or a few bytes usually settle the order.
    keys = _leading_bytes(text) if numbers is None else numbers
    if np.diff(keys[order := np.argsort(keys)]).all():
        return order
    order = pc.sort_indices(text).to_numpy().astype(np.intp)
    return order if numbers is None else order[np.argsort(numbers[order], kind="stable")]


def _leading_bytes(text: pa.Array) -> np.ndarray:
    """Each string's first eight bytes after those that all share, as an integer that sorts as they do."""
    least, most = ((end or "").encode() for end in pc.min_max(text).as_py().values())
    shared = next((at for at, byte in enumerate(least) if byte != most[at]), len(least))
    heads = pc.binary_slice(text.cast(pa.large_binary()), shared, shared + 8)
    padded = pc.ascii_rpad(heads.view(pa.large_string()), 8, "\0")
    return np.frombuffer(padded.buffers()[2] or b"", ">u8", len(text)).astype(np.uint64)


def as_numbers(index: pd.Index) -> np.ndarray | None:
    """The values as floats, or None unless each is a finite number or spells one."""
    try:
        # A failing cast reads everything first, and most text fails on its first value.
        for part in (index[:1], index):
            numbers = pc.cast(pa.array(part), pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return None
    return numbers if np.isfinite(numbers).all() else None


def match(wanted: Any, index: pd.Index, *, ignore_case: bool = False) -> np.ndarray:
    """The position in `index` of each wanted value, or -1.

    An equal value is found first. Failing that, "2", " 2", "2.0" and 2 find each other, as do
    "TRUE" and True, unless the spelling fits two entries. The text "007" never finds the text "7".
    """
    if wanted is index:
        return np.arange(len(index))
    codes, distinct = encode(wanted)
    positions = _match_exactly(distinct, index)
    for fold_case in (False, True) if ignore_case else (False,):
        lost = positions < 0
        if lost.any() and len(index):
            positions[lost] = _match_spelling(distinct[lost], index, fold_case)
    return np.append(positions, -1)[codes]


def _match_exactly(wanted: pd.Index, index: pd.Index) -> np.ndarray:
    if isinstance(wanted.dtype, pd.StringDtype) and isinstance(index.dtype, pd.StringDtype):
        # pandas would first make a Python object of every string.
        found = pc.index_in(arrow_text(wanted), value_set=arrow_text(index))
        return found.fill_null(-1).to_numpy().astype(np.intp)
    return index.get_indexer(wanted)


def _match_spelling(wanted: pd.Index, index: pd.Index, fold_case: bool) -> np.ndarray:
    if wanted.dtype.kind in "iu" and index.dtype.kind in "iu":
        return np.full(len(wanted), -1)
    spelt = _spelling(wanted, index.dtype.kind, fold_case)
    entries = _spelling(index, wanted.dtype.kind, fold_case)
    unambiguous = np.flatnonzero(~entries.duplicated(keep=False))
    return np.append(unambiguous, -1)[entries[unambiguous].get_indexer(spelt)]


def _spelling(index: pd.Index, other_kind: str, fold_case: bool) -> pd.Index:
    """One spelling for all the ways of writing a value, given the dtype kind that it is to meet."""
    text = index.map(str) if index.dtype == object else index.astype(str)
    text = text.astype("string[pyarrow]").str.strip()
    text = text.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    if other_kind in "iuf":
        text = text.str.replace(r"^\+?0*(\d)", r"\1", regex=True)
    if "b" in (index.dtype.kind, other_kind):
        return text.str.lower().map(lambda word: {"true": "1", "false": "0"}.get(word, word))
    return text.str.normalize("NFKC").str.lower().str.removesuffix(".") if fold_case else text
