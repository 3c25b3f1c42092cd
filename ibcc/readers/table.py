"""Rows and named columns, whatever held them."""

import copy
import fnmatch
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import msgspec
import polars as pl

from ibcc.data.columns import plain_header
from ibcc.data.tables import restore
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.readers.options import Names, Options, flag, texts

Columns = dict[str, pl.Series]

LINE = "\x1fline"
"""The column of line numbers, under a name that no header has."""
BROKEN = "broken row"
FIRST_ROWS = 5000
_BATCH_BYTES = 2**24
_TOTALS = r"(?i)^((grand )?totals?|sum|average|mean):?$"


class Faults:
    """Stops at a file's first broken row, or counts them all if the user asked to go on."""

    def __init__(self, name: str, skip: bool) -> None:
        self.name, self.skip = name, skip
        self.left_out: Counter[str] = Counter()

    def add(self, place: str, fault: str, count: int = 1) -> None:
        """Report `count` rows, of which the first is at `place` ("line 7")."""
        if not self.skip:
            more = f" {count - 1:,} more rows are like it." if count > 1 else ""
            raise InputError(
                f"{self.name}, {place}: {fault}.{more} Mend it, or pass {flag('skip_bad_rows', True)} "
                "to leave such rows out."
            )
        if not self.left_out:
            notify(f"Bad rows are left out. The first: {Path(self.name).name}, {place}: {fault}.")
        self.left_out[BROKEN] += count


class Table:
    """A table whose columns are read on demand."""

    format = "table"
    unit = "row"
    """What `LINE` counts."""
    is_typed = False
    """Whether cells keep their own types and exact values. Otherwise they are text as people save it."""
    has_header = True
    expects_short_rows = False
    """Whether its writer leaves off blank cells at the end of a row, so that this needs no notice."""
    wants_first_rows = False
    """Whether `_batches` may stop after about `FIRST_ROWS`."""
    is_matrix = False
    """Whether it is known to have a row per item and a column per worker."""
    is_settled = False
    """Whether a reader built it, with the columns `item`, `worker`, `label` and perhaps `task`."""
    n_title_lines = 0
    """The lines of text above the table."""
    header_line = 1
    header_order: Sequence[str] = ()
    """The first file's headers, so that an id joined from several columns is alike in every file."""

    def __init__(self, name: str, columns: Sequence[str], options: Options) -> None:
        self.name = name
        # Notices reach the report, which is passed around, and a file's folders may name people.
        self.short_name = Path(name).name
        self.columns = distinct_names(columns)
        self.first_is_unnamed = len(columns) > 1 and not columns[0].strip() and any(columns)
        self.faults = Faults(name, options.skip_bad_rows)
        self.origins: dict[str, str] = {}
        """For a table that a reader built, where each role came from, in words."""

    def _batches(self, positions: list[int], ragged: bool) -> Iterator[tuple[list[pl.Series], pl.Series]]:
        """The columns at these positions, and each row's line number. At least one batch."""
        raise NotImplementedError

    def batches(
        self, wanted: Mapping[str, str], ragged: bool = False, gaps: bool = False, raw: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Frames of the columns `{new name: header}` and `LINE`, without blank rows unless `gaps` matter.

        Text is trimmed, and null where empty, except in the `raw` columns. `ragged` rows may stop short of
        a wanted column.
        """
        positions = [self.columns.index(name) for name in wanted.values()]
        parts = self._batches(positions, ragged)
        frames = (
            pl.DataFrame({**dict(zip(wanted, cells, strict=True)), LINE: lines}) for cells, lines in parts
        )
        for frame in frames if self.is_typed else _gathered(frames):
            if not self.is_typed:
                frame = _tidy(frame, [name for name in wanted if name not in raw])
            yield frame if self.is_typed or gaps else self._without_filler(frame, wanted)

    def read(self, wanted: Mapping[str, str], ragged: bool = False) -> pl.DataFrame:
        """All of `batches` in one frame."""
        return pl.concat(self.batches(wanted, ragged), rechunk=False)

    def read_text(self, wanted: Mapping[str, str]) -> pl.DataFrame:
        """As `read`, with typed cells turned to text."""
        return pl.DataFrame([cells if cells.name == LINE else text_of(cells) for cells in self.read(wanted)])

    def read_columns(self, names: Iterable[str], ragged: bool = False, gaps: bool = False) -> Columns:
        """As `batches`, but each column whole and under its own header."""
        return _by_header(names, lambda wanted: pl.concat(self.batches(wanted, ragged, gaps)))

    def peek(self, names: Iterable[str], first_rows: bool = False) -> Columns:
        """These columns as text, to look at before reading. Broken rows are passed over uncounted."""
        quiet = self.uncounted()
        quiet.wants_first_rows = first_rows

        def read(wanted: dict[str, str]) -> pl.DataFrame:
            batches = quiet.batches(wanted, ragged=True)
            return next(batches).head(FIRST_ROWS) if first_rows else pl.concat(batches)

        with collect_notices(quiet=True):
            return {name: text_of(cells) for name, cells in _by_header(names, read).items() if name != LINE}

    def uncounted(self) -> Self:
        """A copy to try something on, whose broken rows neither stop it nor count against this table."""
        trial = copy.copy(self)
        trial.faults = Faults(self.name, skip=True)
        return trial

    def sample(self, wanted: Mapping[str, str]) -> pl.DataFrame:
        """The first rows of `peek`, under new names."""
        cells = self.peek(list(wanted.values()), first_rows=True)
        return pl.DataFrame({new: cells[old] for new, old in wanted.items()})

    def prefixed(self, prefix: str) -> dict[str, str]:
        """The headers that start with `prefix`, in any case, by the rest of their name."""
        names = [*(name for name in self.header_order if name in self.columns), *self.columns]
        return {name[len(prefix) :]: name for name in names if name.lower().startswith(prefix.lower())}

    def _without_filler(self, frame: pl.DataFrame, wanted: Mapping[str, str]) -> pl.DataFrame:
        if all(frame[name].has_nulls() for name in wanted):
            frame = frame.filter(pl.any_horizontal(pl.exclude(LINE) != ""))
        first, header = next(iter(wanted.items()))
        if self.has_header and len(wanted) > 1 and frame[first].str.ends_with(header).any():
            # Files joined end to end repeat their header, perhaps after a byte-order mark.
            again = [pl.col(name).str.strip_prefix("\ufeff").eq_missing(old) for name, old in wanted.items()]
            frame = frame.filter(~pl.all_horizontal(again))
        return frame

    def find(self, name: str) -> str | None:
        """The header that spells `name`, give or take case and punctuation."""
        near = (column for column in self.columns if plain_header(column) == plain_header(name))
        return name if name in self.columns else next(near, None)

    def require(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            raise InputError(f"{self.name} has no column {name!r}. It has {listing(self.columns, 20)}.")
        return found

    def named(self, option: Names) -> list[str]:
        """The columns that an option names: one, several in a list or between commas, or a pattern with `*`."""
        names = texts(option)
        if len(names) == 1 and names[0] not in self.columns and "," in names[0]:
            names = [name.strip() for name in names[0].split(",") if name.strip()]
        found = []
        for name in names:
            is_pattern = "*" in name and name not in self.columns
            found += (is_pattern and fnmatch.filter(self.columns, name)) or [self.require(name)]
        return list(dict.fromkeys(found))

    def reject(self, frame: pl.DataFrame, bad: pl.Series, column: str, fault: str) -> pl.DataFrame:
        """The frame without its `bad` rows. `fault` has `{}` for the first one's cell in `column`."""
        if not bad.any():
            return frame
        rows = frame.filter(bad)
        self.faults.add(f"{self.unit} {rows[LINE][0]}", fault.format(listing([rows[column][0]])), len(rows))
        return frame.filter(~bad.fill_null(False))


class FrameTable(Table):
    """A table that is already in memory."""

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        cells: Sequence[pl.Series],
        lines: pl.Series,
        options: Options,
    ) -> None:
        super().__init__(name, columns, options)
        self._cells, self._lines = cells, lines

    def _batches(self, positions: list[int], ragged: bool) -> Iterator[tuple[list[pl.Series], pl.Series]]:
        yield [self._cells[at] for at in positions], self._lines


def rebuilt(table: Table, cells: Columns, lines: pl.Series, options: Options) -> Table:
    """A table of these cells, which a reader took from these `lines` of another."""
    built = FrameTable(table.name, list(cells), list(cells.values()), lines, options)
    built.format, built.unit, built.faults = table.format, table.unit, table.faults
    return built


def text_of(cells: pl.Series) -> pl.Series:
    """Cells of any type as text. Lists and objects become JSON."""
    if cells.dtype.is_nested():
        encoded = [None if cell is None else msgspec.json.encode(cell).decode() for cell in cells.to_list()]
        return pl.Series(cells.name, encoded, pl.String)
    try:
        return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    except pl.exceptions.PolarsError:
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells], pl.String)


def counting(first: int, length: int) -> pl.Series:
    """Line numbers."""
    return pl.int_range(first, first + length, dtype=pl.UInt32, eager=True)


def _by_header(names: Iterable[str], read: Callable[[dict[str, str]], pl.DataFrame]) -> Columns:
    """Read under numbers, since polars takes a name such as `*` for a pattern."""
    wanted = {str(at): name for at, name in enumerate(dict.fromkeys(names))}
    return {wanted.get(cells.name, LINE): cells for cells in read(wanted)}


def _gathered(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join small frames, since each step on a frame has a fixed cost."""
    waiting, size = [next(frames)], 0
    for frame in frames:
        size += int(frame.estimated_size()) + 16 * frame.width * frame.height
        if size > _BATCH_BYTES:
            yield pl.concat(waiting, rechunk=True)
            waiting, size = [], 0
        waiting.append(frame)
    yield pl.concat(waiting, rechunk=True)


def _tidy(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    # Most columns are clean, and looking costs a fraction of copying.
    cells = pl.col(names)
    is_padded = cells.str.strip_chars().str.len_bytes().sum() < cells.str.len_bytes().sum()
    flags = frame.select(is_padded | (cells == "").any() | cells.str.starts_with("'").any())
    untidy = (frame[name] for name in names if flags[name][0])
    return frame.with_columns(restore(column.str.strip_chars()).replace("", None) for column in untidy)


def distinct_names(columns: Sequence[str]) -> list[str]:
    """Blank headers get their column's number. A repeated one gets a mark that still leaves it ambiguous."""
    names: dict[str, None] = {}
    for number, name in enumerate(restore(pl.Series(list(columns), dtype=pl.String).str.strip_chars()), 1):
        name = name or (f"column {number}" if any(columns) else str(number))
        while name in names:
            name += "'"
        names[name] = None
    return list(names)


def are_totals(first_cells: pl.Series) -> pl.Series:
    """Which rows are totals at the foot of a table, going by their first cells."""
    return text_of(first_cells).str.contains(_TOTALS).fill_null(False).cum_min(reverse=True)


def file_names(tables: Sequence[Table]) -> list[str]:
    """A short name for each table that tells it from the others."""
    paths = [Path(table.name) for table in tables]
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for names in (stems, [path.parent.name for path in paths], [path.name for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{stem} {number}" for number, stem in enumerate(stems, 1)]
