"""Cutting bytes that arrive in order into runs of whole rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.formats.lines.format import Head, LineFormat, row_too_long, shows_rows
from rowfeed.storage.file import Bytes

_LARGE_READ = 1 << 20

Read: TypeAlias = Callable[[int], bytes]
"""Gives up to so many of the next bytes, and none at the end."""


class LineRun(NamedTuple):
    """Rows at `starts` in `text`, up to `end`. `text[0]` is at `offset` in the file, and on `line`."""

    form: LineFormat
    path: str
    offset: int
    line: int
    text: bytes
    starts: Indices
    end: int

    def rows(self, first: int, stop: int) -> tuple[int, Bytes]:
        """Where a range of the rows starts in `text`, and its bytes."""
        begin, end = (int(self.starts[row]) if row < len(self.starts) else self.end for row in (first, stop))
        return begin, np.frombuffer(self.text, np.uint8)[begin:end]

    def line_at(self, position: int) -> int:
        return self.line + self.form.syntax.count_lines(self.text[:position])


def runs_of(
    read: Read, form: LineFormat, path: str, start: tuple[int, int], *, size: int, max_row_bytes: int
) -> Iterator[tuple[LineRun, tuple[int, int]]]:
    """Runs of about `size` bytes, each with the offset and line at which the next starts.

    `read` must stand one byte before the offset of `start`, to tell the LF of a CRLF from a line end.
    """
    (offset, line), syntax = start, form.syntax
    text = read(1) if offset else b""
    lead, ended, wanted = len(text), False, size
    while not ended or len(text) > lead:
        if not ended and (lacking := lead + wanted - len(text)) > 0:
            more = read(lacking)
            text, ended = text + more, not more
        # What lies beyond is hidden, so that a run is the same wherever the reading began.
        window = np.frombuffer(text, np.uint8)[: lead + wanted]
        starts, end, lines, in_quotes = syntax.splitter.find(window, lead, len(window), ended)
        if end > lead:
            first_line = line - syntax.count_lines(text[:lead])
            run = LineRun(form, path, offset - lead, first_line, text, starts, end)
            offset, line = offset + end - lead, line + lines
            yield run, (offset, line)
            text, lead, wanted = text[end - 1 :], 1, size
        elif len(window) - lead > max_row_bytes:
            raise row_too_long(path, line, max_row_bytes, in_quotes)
        elif len(window) == lead + wanted:
            wanted *= 2


def head_from(read: Read, path: str, size: int, lines: int, max_row_bytes: int) -> Head:
    """The first `size` bytes, or more until they hold so many `lines`."""
    text = bytearray()
    while more := read(size - len(text) if len(text) < size else max(len(text), _LARGE_READ)):
        text += more
        found = max(text.count(b"\n"), text.count(b"\r"))
        if len(text) >= size and found >= lines and (lines < 3 or shows_rows(text, max_row_bytes)):
            break
        if len(text) - max(text.rfind(b"\n"), text.rfind(b"\r")) > max_row_bytes:
            raise row_too_long(path, found + 1, max_row_bytes)
    return Head(bytes(text), not more, path)
