"""Opening any input as a `Table`, by its content: frames, Parquet, workbooks, JSON and delimited text."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ibcc.data.columns import candidates
from ibcc.data.tables import to_polars
from ibcc.errors import InputError, listing
from ibcc.progress import track
from ibcc.readers.delimited import DelimitedTable
from ibcc.readers.headers import find_start
from ibcc.readers.json_text import RecordTable, is_json
from ibcc.readers.options import Options, flag
from ibcc.readers.source import Source
from ibcc.readers.table import FIRST_ROWS, FrameTable, Table, counting

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_BATCH_ROWS = 2**21


def open_table(given: Any, options: Options) -> Table:
    """The table in a frame, a file or standard input."""
    if isinstance(given, np.ndarray) and given.ndim == 2:
        table = _frame_table(pd.DataFrame(given), options)
        table.is_matrix = options.layout == "auto" and not options.columns
        return table
    if isinstance(given, pl.LazyFrame) or hasattr(given, "columns"):
        return _frame_table(given, options)
    source = Source(given, options.encoding)
    magic = source.magic()
    if magic.startswith(_WORKBOOK):
        return _sheet_table(source, options)
    options.refuse(["sheet"], f"{source.name} is not a workbook")
    if magic.startswith(b"PAR1"):
        return ParquetTable(source, options)
    # JSON may be one line of any length, so it is recognised before lines are looked for.
    return RecordTable(source, options) if is_json(source) else DelimitedTable(source, options)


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
        with self._opened() as parquet:
            self._names = parquet.schema_arrow.names
        super().__init__(source.name, self._names, options)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._source.open() as file:
            try:
                yield pq.ParquetFile(file, pre_buffer=False)
            except (pa.ArrowException, OSError, ValueError, KeyError, pl.exceptions.PolarsError) as error:
                raise InputError(f"{self._source.name} is a damaged Parquet file ({error}).") from None

    def _batches(self, positions: list[int], ragged: bool) -> Iterator[tuple[list[pl.Series], pl.Series]]:
        names, row = [self._names[at] for at in positions], 1
        size = FIRST_ROWS if self.wants_first_rows else _PARQUET_BATCH_ROWS
        with self._opened() as parquet, track("Reading", parquet.metadata.num_rows) as advance:
            batches = parquet.iter_batches(size, columns=list(dict.fromkeys(names)))
            for batch in itertools.chain(batches, [parquet.schema_arrow.empty_table()]):
                batch.validate(full=True)
                yield [pl.Series(batch.column(name)) for name in names], counting(row, batch.num_rows)
                row += batch.num_rows
                advance(batch.num_rows)


def _sheets(source: Source, options: Options) -> dict[str, pl.DataFrame]:
    """The cells of the chosen sheet, or of every sheet, as text."""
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
        return {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in names
        }
    except fastexcel.FastExcelError as error:
        raise InputError(f"{source.name} is a damaged workbook ({str(error).splitlines()[0]}).") from None


def _sheet_table(source: Source, options: Options) -> Table:
    """The table on the sheet that is most like one."""
    sheets = _sheets(source, options)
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
