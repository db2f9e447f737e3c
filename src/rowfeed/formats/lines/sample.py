"""Lines that are never scanned: a schema from a sample of them, and a decoder for any run of whole rows."""

import codecs
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Indices, allocate, row_bytes, take
from rowfeed.errors import DataError, DataWarning
from rowfeed.formats.lines.format import Head, LineFormat, Syntax, limits_of, row_too_long, undecodable
from rowfeed.formats.lines.table import LineColumns, LineReading
from rowfeed.order.layout import Layout
from rowfeed.schema.faults import Fault, FaultMessage
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.storage.file import Bytes
from rowfeed.table.bad_rows import OnError
from rowfeed.table.table import RowLocation, Table


class BadLine(NamedTuple):
    """`offset` counts bytes from the start of the decoded text."""

    offset: int
    message: FaultMessage


class LineDecoder:
    """The schema comes from `head` and from `later`: whole rows from further on, in the same `form`.

    A decoder pickles, and is safe on threads.
    """

    def __init__(self, form: LineFormat, head: Head, later: bytes, reading: LineReading) -> None:
        # Bad rows are reported when the stream reaches them, whether or not the sample held them.
        lenient = replace(reading, on_error=OnError(skips=True, max_bad_fraction=1))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipped ", DataWarning)
            source = lenient.open(_Sample(form, head, later))
        self._decoder, self.schema, self._fields = source.decoder, source.decoder.schema, source.fields
        self.stored_row_bytes = source.layout.stored_row_bytes
        self.expansion = row_bytes(source.fields) / self.stored_row_bytes
        self._max_row_bytes = reading.max_row_bytes
        self._classes_are_sampled = reading.like is None and reading.choices.get("classes") is None

    def decode(self, form: LineFormat, text: Bytes) -> tuple[Arrays, list[BadLine]]:
        """The good rows of `text`, which starts at a row and ends with one, and what is wrong with the rest.

        `form` is that of the file that the text is from. A `fatal` fault must not be skipped.
        """
        starts, end, _, _ = form.syntax.splitter.find(text, 0, len(text), True)
        limits = limits_of(starts, end)
        unreadable = self._unreadable(form, text, starts, limits)
        if unreadable:
            starts, limits = starts[:0], limits[:0]
        cells = form.cells(text, starts, limits, self._decoder.columns)
        arrays = allocate(self._fields, len(starts))
        faults = self._decoder.decode(cells, arrays)
        arrays = {name: arrays[name] for name in self._fields}
        if not faults:
            return arrays, unreadable
        bad = [BadLine(int(starts[fault.row]), self._message(fault, cells)) for fault in faults]
        return take(arrays, np.delete(np.arange(len(starts)), [fault.row for fault in faults])), bad

    def _message(self, fault: Fault, cells: Cells) -> FaultMessage:
        message = self._decoder.message(fault, cells)
        if fault.problem != "unseen" or not self._classes_are_sampled:
            return message
        advice = "classes= to list them all, since a stream knows only those of its sample"
        return message._replace(advice=f"{advice}, or {message.advice}")

    def _unreadable(self, form: LineFormat, text: Bytes, starts: Indices, limits: Indices) -> list[BadLine]:
        try:
            codecs.utf_8_decode(text.data, "strict", True)
        except UnicodeDecodeError as error:
            offset, fault = error.start, undecodable(text[error.start :].data, "", 0, form.syntax)
        else:
            too_long = starts[limits - starts > self._max_row_bytes]
            if not len(too_long):
                return []
            offset, fault = int(too_long[0]), row_too_long("", 0, self._max_row_bytes)
        assert fault
        return [BadLine(offset, FaultMessage(fault.problem, "", fatal=True))]


def whole_rows_end(form: LineFormat, head: Head) -> int:
    return form.syntax.splitter.find(head.buffer, form.start, len(head.text), head.is_whole)[1]


def lines_between(syntax: Syntax, text: bytes, start: int, stop: int) -> int:
    """The line ends in a range of `text`. The LF of a CRLF that began before the range is not one."""
    lead = max(0, start - 1)
    return syntax.count_lines(text[lead:stop]) - syntax.count_lines(text[lead:start])


class _Sample(LineColumns, Table):
    def __init__(self, form: LineFormat, head: Head, later: bytes) -> None:
        super().__init__(form, head, head.path)
        self._head_end, self.fingerprint = whole_rows_end(form, head), ""
        self._text = Head(head.text[: self._head_end] + b"\n" + later, True, head.path)
        self._starts, self._limits = self._text.rows(form.syntax, form.start)
        self.layout = Layout((len(self),), (len(self),), len(self._text.text) / max(1, len(self)))

    def scan(self, request: SummaryRequest, skips: bool) -> tuple[Table, _core.Summary]:
        if not len(self) and not self._head.is_whole:
            raise DataError("no row ends within the first bytes. Is a quote left open?", path=self.name)
        (cells,), summary = self.cells(np.arange(len(self)), request.positions), request.blank()
        self.broken = np.array([row for row, *_ in summary.add(cells.native)], np.int64)
        return self, summary

    def __len__(self) -> int:
        return len(self._starts)

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        yield self._form.cells(self._text.buffer, self._starts[rows], self._limits[rows], columns)

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        return self._form.records(self._text.buffer, self._starts[rows], self._limits[rows])

    def locations(self, rows: Indices) -> list[RowLocation]:
        """The lines of rows beyond the head are unknown."""
        text, count_lines = self._text, self._form.syntax.count_lines
        return [
            RowLocation(text.path, 1 + count_lines(text.text[:start]) if start < self._head_end else None)
            for start in self._starts[rows].tolist()
        ]
