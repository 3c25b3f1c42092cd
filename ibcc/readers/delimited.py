"""Comma-, semicolon- and tab-separated text.

Blocks in which each line is one well-formed row are parsed by polars. Any other block
goes through Python's `csv`, which is several times slower but can say what is wrong and where.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from ibcc.errors import InputError, notify
from ibcc.readers.headers import Start, find_start, usual_width
from ibcc.readers.options import Options, flag
from ibcc.readers.source import MAX_ROW_BYTES, Source
from ibcc.readers.table import Table, counting

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 200
_PIECE_BYTES = 2**18
_QUOTED = r'"[^"]*"'
_UNDECODED = re.compile("[\udc80-\udcff\0]")


class DelimitedTable(Table):
    """A text table, read block by block."""

    format = "CSV table"
    unit = "line"

    def __init__(self, source: Source, options: Options) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        head = source.head()
        lines = _lines(head)
        declared = re.match(r'"?sep=(.)"?\s*\n', head)
        if declared:
            lines[0] = "\n"
        self._source = source
        self.separator, rows, ends, start = _best_reading(lines, declared[1] if declared else None, options)
        if not any(map(any, rows)):
            raise InputError(f"{source.name} is empty.")
        self.has_header = start.is_header
        header, body = rows[start.row], rows[start.row + 1 :]
        begins = ends[start.row - 1] if start.row else 0
        self._skipped = ends[start.row] if start.is_header else begins
        self.header_line = begins + 1
        self.n_title_lines = begins if any(map(any, rows[: start.row])) else int(bool(declared))
        self._is_from_r = start.is_header and _is_from_r(lines[begins], lines[self._skipped : ends[-1]])
        if self._is_from_r and body and all(len(row) == len(header) + 1 and row[-1] for row in body):
            header = ["", *header]  # R's write.table gives the row names no header.
        if not start.is_header:
            header = [""] * usual_width(rows[start.row :])[0]
        self._short_lines: list[int] = []
        super().__init__(source.name, header, options)

    def _batches(self, positions: list[int], ragged: bool) -> Iterator[tuple[list[pl.Series], pl.Series]]:
        line, rest, self._short_lines = self._skipped + 1, b"", []
        for block, parsed in self._parsed_blocks(positions):
            if parsed is not None and not rest:
                yield parsed, counting(line, len(parsed[0]))
                line += len(parsed[0])
            else:
                text = rest + block
                columns, numbers, rest = self._parse_slowly(text, line, positions, ragged, is_last=False)
                yield columns, numbers
                line += text.count(b"\n") - rest.count(b"\n")
        yield self._parse_slowly(rest, line, positions, ragged, is_last=True)[:2]
        if self._short_lines and not self.expects_short_rows:
            notify(
                f"{self.short_name}: {len(self._short_lines):,} rows, from line {self._short_lines[0]} on, are "
                "shorter than the header. Their last cells were taken as blank."
            )

    def _parsed_blocks(self, positions: list[int]) -> Iterator[tuple[bytes, list[pl.Series] | None]]:
        """Each block with its columns, if it is plain."""
        to_skip = self._skipped
        for block in self._source.first_block() if self.wants_first_rows else self._source.blocks():
            *skipped, block = block.split(b"\n", to_skip)
            to_skip -= len(skipped)
            if (parsed := self._parse_quickly(block, positions)) is not None or len(block) <= _PIECE_BYTES:
                yield block, parsed
                continue
            # One odd row must not slow down a whole block.
            text = io.BytesIO(block)
            while piece := text.read(_PIECE_BYTES) + text.readline():
                yield piece, self._parse_quickly(piece, positions)

    def _parse_quickly(self, block: bytes, positions: list[int]) -> list[pl.Series] | None:
        """The columns, or None unless each line is one plain row."""
        mark, width = self.separator.encode(), len(self.columns)
        has_open_quote = block.count(b'"', block.rfind(b"\n", 0, -1) + 1) % 2
        if not block or mark == b" " or len(mark) > 1 or has_open_quote or b"\0" in block:
            return None
        if self._is_from_r and (mark + b'"NA"' in block or b'\n"NA"' in b"\n" + block):
            return None
        # polars pads short rows and cuts long ones, which the last column and one beyond it reveal.
        header = mark.join(b"%d" % at for at in range(width + 1)) + b"\n"
        wanted = sorted({*positions, width - 1, width})
        try:
            frame = pl.read_csv(header + block, separator=self.separator, columns=wanted, infer_schema=False)
        except pl.exceptions.PolarsError:
            return None
        n_blank = frame[str(width - 1)].null_count()
        if frame[str(width)].count() or len(frame) != _count_lines(block):
            return None
        if n_blank and n_blank != block.count(mark + b"\n"):
            return None
        # polars does not see a quote that follows a space as opening a cell. Large exports never pad theirs.
        may_be_padded = b'"' in block and (len(block) < 4 * _PIECE_BYTES or mark + b'"' not in block[:4096])
        if may_be_padded and any(frame.select(pl.all().str.contains('^ +"').any()).row(0)):
            return None
        if self._is_from_r:
            frame = frame.select(pl.all().replace("NA", None))
        return [frame[str(at)] for at in positions]

    def _parse_slowly(
        self, block: bytes, first_line: int, positions: list[int], ragged: bool, is_last: bool
    ) -> tuple[list[pl.Series], pl.Series, bytes]:
        """The columns, their line numbers, and the lines of a row that the block leaves unfinished."""
        text = block.decode(errors="surrogateescape")
        lines, is_damaged = _lines(text), bool(_UNDECODED.search(text))
        width, needed = len(self.columns), 0 if ragged else max(positions) + 1
        rows, numbers, done = [], [], 0
        for row, end in _records(lines, self.separator, not is_last and len(block) <= MAX_ROW_BYTES, width):
            begin, done = done, end
            fault = None
            if row is None:
                fault = "a quotation mark opens a cell and nothing in its row closes it"
            elif len(row) != width:
                if not any(map(str.strip, row)) or row == ["```"]:  # A pasted table keeps its code fence.
                    continue
                if len(row) < needed or any(map(str.strip, row[width:])):
                    fault = f"the row has {len(row)} cells where the table has {width} columns"
                elif len(row) < width and not ragged:
                    self._short_lines.append(first_line + begin)
                row += [""] * (width - len(row))
            if row and is_damaged and any(_UNDECODED.search(row[at]) for at in positions):
                fault = f"some bytes are not UTF-8 text (if the file has another encoding, use {flag('encoding')})"
            if row is None or fault:
                self.faults.add(f"line {first_line + begin}", str(fault))
                continue
            if self._is_from_r and "NA" in row:
                bare = re.sub(_QUOTED, '"', "".join(lines[begin:end]).rstrip("\n")).split(self.separator)
                row = [
                    "" if raw == "NA" else cell for cell, raw in itertools.zip_longest(row, bare[: len(row)])
                ]
            rows.append([row[at] for at in positions])
            numbers.append(first_line + begin)
        columns = [pl.Series([row[at] for row in rows], dtype=pl.String) for at in range(len(positions))]
        rest = "".join(lines[done:]).encode(errors="surrogateescape")
        return columns, pl.Series(numbers, dtype=pl.UInt32), rest


def _count_lines(block: bytes) -> int:
    """Several times faster than `bytes.count`, and it lets other threads run."""
    text = np.frombuffer(block, np.uint8)
    return sum(int(np.count_nonzero(text[at : at + 2**19] == ord("\n"))) for at in range(0, len(text), 2**19))


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def _records(
    lines: list[str], separator: str, may_continue: bool, width: int = 0
) -> Iterator[tuple[list[str] | None, int]]:
    """Each row, or None for a line with a stray quote, and the number of lines used so far.

    Tab-separated text is often written without quoting, so there a line of `width` cells is a row as it stands.
    """

    def are_rows(first: int, stop: int) -> bool:
        return width > 1 and all(lines[at].count(separator) == width - 1 for at in range(first, stop))

    def as_it_stands(at: int) -> list[str] | None:
        return lines[at].rstrip("\n").split("\t") if separator == "\t" and are_rows(at, at + 1) else None

    done = 0
    while done < len(lines):
        resumed, remaining = done, map(lines.__getitem__, range(done, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                begin, done = done, resumed + reader.line_num
                has_swallowed = done - begin > 1 and (separator == "\t" or done - begin > 2 or width > 3)
                if has_swallowed and are_rows(begin, done):
                    done = begin + 1
                    yield as_it_stands(begin), done
                    break
                yield (len(row) != width and as_it_stands(begin)) or row, done
        except csv.Error as error:
            ran_out = "end of data" in str(error)
            if ran_out and may_continue:
                return
            line, done = lines[done], done + 1
            # Text after a closing quote is harmless within one line.
            is_closed = not ran_out and line.count('"') % 2 == 0 and len(line) < MAX_ROW_BYTES
            leniently = csv.reader([line], delimiter=separator, skipinitialspace=True)
            yield as_it_stands(done - 1) or (next(leniently) if is_closed else None), done


def _best_reading(
    lines: list[str], declared: str | None, options: Options
) -> tuple[str, list[list[str]], list[int], Start]:
    """The separator under which the head is most like a table, its rows, their last lines, and its start."""
    text = "".join(lines[:_HEAD_ROWS])
    readings = []
    for separator in declared or [mark for mark in _SEPARATORS if mark in text] or ", ":
        records = list(itertools.islice(_records(lines, separator, may_continue=False), _HEAD_ROWS))
        rows = [[cell.strip() for cell in row or ()] for row, _ in records]
        start = find_start(rows, options)
        width, n_rows = usual_width(rows[start.row :])
        if separator != " " or start.familiarity >= 2:
            # Commas lose a tie, as they may be decimal marks.
            merit = (start.familiarity >= 2, width > 1, n_rows, start.familiarity, separator != ",")
            readings.append((merit, (separator, rows, [end for _, end in records], start)))
        if start.familiarity >= 3:
            break
    return max(readings, key=lambda reading: reading[0])[1]


def _is_from_r(header: str, body: list[str]) -> bool:
    """Whether all text is quoted, so that a bare NA is a blank."""
    if not header.startswith('"') or re.search(r"\w", re.sub(_QUOTED, "", header)):
        return False
    words = set(re.findall(r"[^\W\d]{2,}", re.sub(_QUOTED, "", "".join(body[:-1] or body))))
    return words <= {"NA", "NaN", "Inf", "TRUE", "FALSE"}
