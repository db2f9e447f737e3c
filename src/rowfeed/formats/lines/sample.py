"""Lines that are never scanned: a schema from a sample of them, and a decoder for any run of whole rows."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Indices, row_bytes
from rowfeed.errors import DataError, place, warn
from rowfeed.formats.lines.format import (
    Head,
    LineFormat,
    Syntax,
    first_undecodable,
    row_too_long,
    undecodable,
)
from rowfeed.formats.lines.reading import LineReading
from rowfeed.formats.lines.table import LineColumns
from rowfeed.order.layout import Layout
from rowfeed.schema.faults import FaultMessage
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.storage.file import Bytes
from rowfeed.table.sampled import Sample, SampledDecoder, Tally
from rowfeed.table.table import RowLocation, Table


class BadLine(NamedTuple):
    """`offset` counts bytes from the start of row number `row`."""

    row: int
    offset: int
    message: FaultMessage


class SampledRows(NamedTuple):
    """Whole rows, with the format of their file, and the id of their first byte."""

    form: LineFormat
    text: bytes
    first_id: int = 0


def row_ids(file_number: int, offsets: Any) -> Any:
    """What tells a row from all others, wherever the reading began."""
    return offsets + (file_number << 44)


class LineDecoder(SampledDecoder):
    """The schema comes from `head` and from `later`: whole rows from further on, in the same syntax."""

    def __init__(
        self, form: LineFormat, head: Head, later: Sequence[SampledRows], reading: LineReading, is_whole: bool
    ) -> None:
        super().__init__(_Sample(form, head, later, is_whole), reading.request)
        self.expansion = row_bytes(self.fields) / self.stored_row_bytes
        self._max_row_bytes = reading.max_row_bytes

    def decode(
        self, form: LineFormat, text: Bytes, starts: Indices, limits: Indices, ids: Indices
    ) -> tuple[Arrays, list[BadLine], Tally]:
        """The good rows of `text`, and what is wrong with the rest.

        `form` is that of the file that the text is from. A `fatal` fault must not be skipped.
        """
        unreadable = self._unreadable(form, text, starts, limits)
        if unreadable:
            starts, limits, ids = starts[:0], limits[:0], ids[:0]
        arrays, bad, tally = self.good_rows(form.rows(text, starts, limits, self.columns), ids)
        rows = [row for row, _ in bad]
        if rows and (damage := form.damage(text, starts[rows], limits[rows])):
            unreadable = [
                BadLine(rows[damage.row], damage.offset, FaultMessage(damage.problem, "", fatal=True))
            ]
        return arrays, unreadable or [BadLine(row, 0, message) for row, message in bad], tally

    def _unreadable(self, form: LineFormat, text: Bytes, starts: Indices, limits: Indices) -> list[BadLine]:
        if (offset := first_undecodable(text.data, form.syntax)) is not None:
            fault = undecodable(text[offset:].data, "", 0, form.syntax)
            row = int(np.flatnonzero((starts <= offset) & (offset < limits))[0])
            offset -= int(starts[row])
        elif len(too_long := np.flatnonzero(limits - starts > self._max_row_bytes)):
            row, offset, fault = int(too_long[0]), 0, row_too_long("", 0, self._max_row_bytes)
        else:
            return []
        assert fault
        return [BadLine(row, offset, FaultMessage(fault.problem, "", fatal=True))]


def whole_rows_end(form: LineFormat, head: Head) -> int:
    return form.syntax.splitter.find(head.buffer, form.start, len(head.text), head.is_whole)[1]


def lines_between(syntax: Syntax, text: bytes, start: int, stop: int) -> int:
    """The line ends in a range of `text`. The LF of a CRLF that began before the range is not one."""
    lead = max(0, start - 1)
    return syntax.count_lines(text[lead:stop]) - syntax.count_lines(text[lead:start])


class _Sample(LineColumns, Sample):
    def __init__(self, form: LineFormat, head: Head, later: Sequence[SampledRows], is_whole: bool) -> None:
        super().__init__(form, head, head.path)
        self._head_end, self.fingerprint = whole_rows_end(form, head), ""
        parts = [SampledRows(form, head.text[: self._head_end]), *(later or [SampledRows(form, b"")])]
        self._text = Head(b"\n".join(part.text for part in parts), True, head.path)
        self._starts, self._limits = self._text.rows(form.syntax, form.start)
        # Rows are read together for as long as they are of one partition.
        alike = [list(run) for _, run in groupby(parts, lambda part: part.form.partition)]
        self._forms = [run[0].form for run in alike]
        sizes = [sum(len(part.text) + 1 for part in run) for run in alike]
        self._ends = self._starts.searchsorted(np.cumsum(sizes))
        begins = np.cumsum([0, *(len(part.text) + 1 for part in parts[:-1])])
        shifts = np.array([part.first_id for part in parts]) - begins
        self.ids = self._starts + shifts[begins.searchsorted(self._starts, "right") - 1]
        self.is_whole = is_whole
        self.layout = Layout((len(self),), (len(self),), len(self._text.text) / max(1, len(self)))

    def scan(self, request: SummaryRequest, skips: bool) -> tuple[Table, _core.Summary]:
        if not len(self) and not self._head.is_whole:
            raise DataError("no row ends within the first bytes. Is a quote left open?", path=self.name)
        text, syntax = self._text.text, self._form.syntax
        for doubt, at in self._form.doubts(self._text.buffer, self._form.start).items():
            if at <= self._starts.max(initial=-1):
                line = 1 + syntax.count_lines(text[:at]) if at < self._head_end else None
                warn(f"{place(self.name, line, None, None)}: {doubt}")
        summary, broken = request.blank(), list[int]()
        for cells in self.cells(np.arange(len(self)), request.positions):
            before = summary.rows
            broken += [before + row for row, *_ in summary.add(cells.native)]
        self.broken = np.array(broken, np.int64)
        return self, summary

    def __len__(self) -> int:
        return len(self._starts)

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        return (form.rows(self._text.buffer, *extents, columns) for form, extents in self._parts(rows))

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        parts = (form.records(self._text.buffer, *extents) for form, extents in self._parts(rows))
        return [record for part in parts for record in part]

    def _parts(self, rows: Indices) -> Iterator[tuple[LineFormat, tuple[Indices, Indices]]]:
        for form, own in zip(self._forms, np.split(rows, rows.searchsorted(self._ends[:-1])), strict=True):
            yield form, (self._starts[own], self._limits[own])

    def locations(self, rows: Indices) -> list[RowLocation]:
        """The lines of rows beyond the head are unknown."""
        text, count_lines = self._text, self._form.syntax.count_lines
        return [
            RowLocation(text.path, 1 + count_lines(text.text[:start]) if start < self._head_end else None)
            for start in self._starts[rows].tolist()
        ]
