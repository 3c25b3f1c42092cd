"""Writing result tables, so that a spreadsheet shows users' text instead of running it."""

from pathlib import Path
from typing import Any

import polars as pl

from ibcc.errors import InputError
from ibcc.files import PathLike

SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*SEPARATORS, ".parquet", ".jsonl")

# A lone sign is no formula. Text that already starts with apostrophes gains one more, so that taking
# one off again is always right.
_FORMULA = r"(?s)'*(?:\s*[=+\-@＝＋－＠].|[\t\r])"
_NUMBER = r"^[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def write_table(frame: Any, path: PathLike) -> None:
    """Write a pandas or polars frame in the format that the path's suffix names.

    In .csv and .tsv, text that a spreadsheet would run as a formula gets a leading apostrophe, which
    this package's readers take off. Plain numbers are left alone. .parquet and .jsonl hold exact values.
    A pandas index is written only if it has a name.
    """
    suffix = table_suffix(path)
    table = to_polars(frame)
    # An open file keeps polars from taking the name for an address.
    with Path(path).open("wb") as file:
        if suffix == ".parquet":
            try:
                table.write_parquet(file)
            except pl.exceptions.ComputeError as error:
                # polars wraps a full disk in an error of its own.
                raise OSError(f"Cannot write {Path(path).name}: {error}") from None
        elif suffix == ".jsonl":
            table.write_ndjson(file)
        else:
            names = neutralise(pl.Series(table.columns, dtype=pl.String))
            safe = pl.DataFrame(
                [neutralise(cells).alias(name) for name, cells in zip(names, table, strict=True)]
            )
            safe.write_csv(file, separator=SEPARATORS[suffix], datetime_format="%Y-%m-%d %H:%M:%S%.f")


def table_suffix(path: PathLike) -> str:
    """The path's suffix, which must be one that `write_table` knows."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(
            f"Cannot tell what to write to {path}. End its name in one of {', '.join(SUFFIXES)}."
        )
    return suffix


def neutralise(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before each text that a spreadsheet would run."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    text = cells.cast(pl.String)
    risky = text.str.contains("^" + _FORMULA)
    return ("'" + text).zip_with(risky & ~text.str.contains(_NUMBER), text) if risky.any() else text


def restore(cells: pl.Series) -> pl.Series:
    """Undo `neutralise`."""
    if not cells.str.starts_with("'").any():
        return cells
    return cells.str.slice(1).zip_with(cells.str.contains("^'" + _FORMULA), cells)


def to_polars(frame: Any) -> pl.DataFrame:
    """A pandas or polars frame as a polars one. A named index becomes columns, and mixed objects text."""
    if isinstance(frame, pl.DataFrame):
        return frame
    has_ids = any(name is not None and name not in frame.columns for name in frame.index.names)
    ids = frame.index.to_frame(index=False).items() if has_ids else ()
    return pl.DataFrame([_column(values).alias(str(name)) for name, values in (*ids, *frame.items())])


def _column(values: Any) -> pl.Series:
    import pyarrow as pa

    if values.dtype == "category":
        codes = pl.Series(values.cat.codes.to_numpy())
        names = _column(values.cat.categories.to_series())
        if values.cat.ordered and names.dtype == pl.String and names.is_unique().all():
            names = names.cast(pl.Enum(names))
        return names.gather(codes.set(codes < 0, None))
    try:
        return pl.Series(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return pl.Series(pa.array(values.astype("string"), from_pandas=True))
