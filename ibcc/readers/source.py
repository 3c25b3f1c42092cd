"""A file or standard input, unpacked and turned into UTF-8."""

import codecs
import gzip
import io
import itertools
import os
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ibcc.errors import InputError, listing, notify
from ibcc.progress import track
from ibcc.readers.options import flag

MAX_ROW_BYTES = 32 * 2**20
BLOCK_BYTES = 8 * 2**20
HEAD_BYTES = 2**16

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Source:
    """Bytes that can be read more than once: a path, "-" for standard input, or an open file."""

    def __init__(self, given: Any, encoding: str | None = None) -> None:
        self.encoding = encoding
        if encoding is not None:
            try:
                "".encode(encoding)
            except LookupError:
                raise InputError(f"There is no text encoding called {encoding!r}.") from None
        if hasattr(given, "read"):
            self.name, self._stored = "the input", self._spool(given)
        elif not isinstance(given, str | os.PathLike):
            raise InputError(
                f"Expected a path, an open file, a frame or a 2-D array, but got a {type(given).__name__}. "
                "For three columns, use Labels.from_arrays(item, worker, label)."
            )
        elif str(given) == "-":
            self.name, self._stored = "standard input", self._spool(getattr(sys.stdin, "buffer", sys.stdin))
        else:
            self.name, self._stored = str(given), Path(given).expanduser()
            if self._stored.is_dir():
                raise InputError(f"{given} is a folder. Name the files in it.")
            if not self._stored.is_file():
                with self._stored.open("rb") as pipe:
                    self._stored = self._spool(pipe)

    def _spool(self, stream: Any) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="ibcc-")
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        with open(descriptor, "wb") as file:  # noqa: PTH123
            is_text = isinstance(stream.read(0), str)
            shutil.copyfileobj(stream, codecs.getwriter("utf-8")(file) if is_text else file)
        return Path(name)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The bytes, out of their gzip or zip wrapping."""
        with self._stored.open("rb") as stored, self._unpacked(stored) as file:
            yield file

    @contextmanager
    def _unpacked(self, file: Any) -> Iterator[Any]:
        with ExitStack() as stack:
            try:
                magic = file.peek(4)
                if magic.startswith(b"\x1f\x8b"):
                    file = stack.enter_context(gzip.open(file))
                elif magic.startswith(b"PK\x03\x04"):
                    file = self._member(stack.enter_context(zipfile.ZipFile(file)), file)
                yield file
            except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"{self.name} is damaged or incomplete ({error}). Fetch it again.") from None

    def _member(self, archive: zipfile.ZipFile, file: Any) -> Any:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if {"[Content_Types].xml", "content.xml"} & set(names):
            file.seek(0)
            return file
        if len(names) != 1:
            raise InputError(f"{self.name} is an archive of {listing(names)}. Unpack it and name the files.")
        try:
            return archive.open(names[0])
        except (RuntimeError, OSError) as error:
            raise InputError(f"{self.name} cannot be unpacked ({error}).") from None

    def magic(self) -> bytes:
        """The first bytes."""
        with self.open() as file:
            return file.read(8)

    def chunks(
        self, size: int = BLOCK_BYTES, advance: Callable[[int], Any] = lambda _: None
    ) -> Iterator[bytes]:
        """The text in UTF-8, piece by piece. `advance` hears how many stored bytes each piece took."""
        decoder, mark, done = None, codecs.BOM_UTF8, 0
        with self._stored.open("rb") as stored, self._unpacked(stored) as file:
            while chunk := _read_to_line_end(file, size):
                if self.encoding is None and not chunk.isascii():
                    self.encoding = self._encoding_of(chunk)
                if self.encoding not in (None, "utf_8"):
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    try:
                        chunk = decoder.decode(chunk).encode()
                    except UnicodeError:
                        raise self._not_text() from None
                yield chunk.removeprefix(mark)
                advance(stored.tell() - done)
                mark, done = b"", stored.tell()

    def _encoding_of(self, chunk: bytes) -> str:
        from charset_normalizer import from_bytes

        # The padding completes a UTF-16 line end. Only decodability may count, so any mess is let through.
        fitting = from_bytes(chunk + b"\0" * (len(chunk) % 2), cp_isolation=_ENCODINGS, threshold=1e9)
        if not fitting:
            raise self._not_text()
        encoding = min((match.encoding for match in fitting), key=_ENCODINGS.index)
        if encoding == "cp1252":
            notify(
                f"{Path(self.name).name} is not UTF-8, and was read as Windows-1252. If letters look wrong, "
                f"name its encoding with {flag('encoding')}."
            )
        return encoding

    def _not_text(self) -> InputError:
        return InputError(
            f"{self.name} is not {self.encoding or 'UTF-8, UTF-16 or Windows-1252'} text, nor xlsx or Parquet. "
            f"If it is text, name its encoding with {flag('encoding')}."
        )

    def head(self) -> str:
        """The first lines."""
        head = b""
        for block in self._whole_lines(self.chunks(HEAD_BYTES)):
            head += block
            if head.count(b"\n") >= 40 or len(head) > 8 * HEAD_BYTES:
                break
        if b"\0" in head[:256]:
            self.encoding = None
            raise self._not_text()
        return head.decode(errors="replace")

    def first_block(self) -> Iterator[bytes]:
        """The first megabyte or so of `blocks`."""
        return itertools.islice(self._whole_lines(self.chunks(2**20)), 1)

    def blocks(self) -> Iterator[bytes]:
        """The text in runs of whole lines, each line ending in a line feed."""
        with track(f"Reading {Path(self.name).name}", self._stored.stat().st_size) as advance:
            yield from self._whole_lines(self.chunks(BLOCK_BYTES, advance))

    def _whole_lines(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        rest = b""
        for chunk in chunks:
            text = rest + chunk
            # A carriage return at the very end may be half of a line end.
            end = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
            if (text.find(b"\n") if b"\n" in text else len(text) - end) > MAX_ROW_BYTES:
                raise InputError(
                    f"{self.name} has a line of over {MAX_ROW_BYTES // 2**20} MB, the limit for a row. "
                    "Check that it is a table of labels."
                )
            rest = text[end:]
            if end:
                yield _with_line_feeds(text[:end])
        # Old DOS programs end a file with Ctrl-Z.
        if rest := rest.rstrip(b"\x1a"):
            yield _with_line_feeds(rest + b"\n")


def _read_to_line_end(file: Any, size: int) -> bytes:
    if not isinstance(file, io.BufferedReader):
        return file.read(size) + file.readline(size)
    # Looking ahead saves copying the chunk to add the rest of its last line.
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(size))
    file.seek(start)
    return file.read(size)


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
