"""Opening any input as a `Table`, by its content: frames, Parquet, workbooks, JSON and delimited text."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.columns import candidates
from ibcc.data.tables import to_polars
from ibcc.errors import InputError, listing
from ibcc.progress import track
from ibcc.readers.options import Options, flag
from ibcc.readers.source import Source
from ibcc.readers.table import FIRST_ROWS, FrameTable, Table, counting, find_start

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([{\[]|\]\s*$))')
_PARQUET_BATCH_ROWS = 2**21


def is_frame(given: Any) -> bool:
    """Whether this is a pandas or polars frame."""
    return isinstance(given, pl.LazyFrame) or hasattr(given, "columns")


def open_table(given: Any, options: Options) -> Table:
    """The table in a frame, a file or standard input."""
    if isinstance(given, np.ndarray) and given.ndim == 2:
        table = _frame_table(pd.DataFrame(given), options)
        table.is_matrix = options.layout == "auto" and not options.columns
        return table
    if is_frame(given):
        return _frame_table(given, options)
    source = Source(given, options.encoding)
    magic = source.magic()
    if magic.startswith(_WORKBOOK):
        return _sheet_table(source, options)
    options.refuse(["sheet"], f"{source.name} is not a workbook")
    if magic.startswith(b"PAR1"):
        return ParquetTable(source, options)
    # JSON may be one line of any length, so it is recognised before lines are looked for.
    if _JSON.match(next(source.chunks(4096), b"").decode(errors="replace")):
        from ibcc.readers.json_text import RecordTable

        return RecordTable(source, options)
    from ibcc.readers.delimited import DelimitedTable

    return DelimitedTable(source, source.head(), options)


def _frame_table(given: Any, options: Options) -> Table:
    if isinstance(given, pd.DataFrame) and _has_row_names(given):
        given = given.rename_axis("item")
    frame = given.collect() if isinstance(given, pl.LazyFrame) else to_polars(given)
    table = FrameTable("the frame", frame.columns, frame.get_columns(), counting(1, len(frame)), options)
    table.is_typed = True
    return table


def _has_row_names(frame: pd.DataFrame) -> bool:
    """Whether an unnamed index is all that names the items, as in a pivoted frame."""
    has_own = candidates(frame.columns, "item") or candidates(frame.columns, "worker")
    return frame.index.names == [None] and not has_own and not frame.index.equals(pd.RangeIndex(len(frame)))


class ParquetTable(Table):
    """A Parquet file, of which only the wanted columns are read."""

    format = "Parquet table"
    is_typed = True

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        self._names = next(self._read(None)).schema_arrow.names
        super().__init__(source.name, self._names, options)

    def _read(self, columns: list[str] | None) -> Iterator[Any]:
        """The opened file, and then its batches."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._source.open() as file:
            try:
                yield (parquet := pq.ParquetFile(file, pre_buffer=False))
                yield from parquet.iter_batches(
                    FIRST_ROWS if self.wants_first_rows else _PARQUET_BATCH_ROWS, columns=columns
                )
                yield parquet.schema_arrow.empty_table()
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise InputError(f"{self._source.name} is a damaged Parquet file ({error}).") from None

    def _batches(self, positions: list[int], ragged: bool) -> Iterator[tuple[list[pl.Series], pl.Series]]:
        names, row = [self._names[at] for at in positions], 1
        batches = self._read(list(dict.fromkeys(names)))
        with track("Reading", next(batches).metadata.num_rows) as advance:
            for batch in batches:
                try:
                    batch.validate(full=True)
                    columns = [pl.Series(batch.column(name)) for name in names]
                except (ValueError, KeyError, pl.exceptions.PolarsError) as error:
                    raise InputError(f"{self.name} is a damaged Parquet file ({error}).") from None
                yield columns, counting(row, batch.num_rows)
                row += batch.num_rows
                advance(batch.num_rows)


def _sheet_table(source: Source, options: Options) -> Table:
    import fastexcel

    with source.open() as file:
        content = file.read()
    try:
        book = fastexcel.read_excel(content)
        names = [name for name in book.sheet_names if options.sheet in (None, name)]
        if not names:
            raise InputError(
                f"{source.name} has no sheet {options.sheet!r}, only {listing(book.sheet_names)}."
            )
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in names
        }
    except fastexcel.FastExcelError as error:
        raise InputError(f"{source.name} is a damaged workbook ({str(error).splitlines()[0]}).") from None
    starts = {
        name: find_start([[(cell or "").strip() for cell in row] for row in cells.head(200).rows()], options)
        for name, cells in sheets.items()
        if len(cells)
    }
    if not starts:
        raise InputError(f"{source.name} is empty.")
    merit = {name: (min(start.familiarity, 3), sheets[name].width > 1) for name, start in starts.items()}
    name, *others = (name for name in starts if merit[name] == max(merit.values()))
    if others:
        raise InputError(
            f"{source.name} has several sheets with tables: {listing([name, *others])}. "
            f"Choose one with {flag('sheet')}."
        )
    cells, start = sheets[name], starts[name]
    header = [(cell or "") * start.is_header for cell in cells.row(start.row)]
    body = cells[start.row + start.is_header :]
    lines = counting(len(cells) - len(body) + 1, len(body))
    table = FrameTable(source.name, header, body.get_columns(), lines, options)
    table.header_line = start.row + 1
    table.format, table.has_header = f"workbook, sheet {name!r}", start.is_header
    return table
