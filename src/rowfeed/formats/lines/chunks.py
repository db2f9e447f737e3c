"""One chunk of a text file, cut into rows and summarised without knowing what lies before it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.lines.format import LineFormat, limits_of, row_too_long, undecodable
from rowfeed.schema.faults import Fault, row_message
from rowfeed.schema.summaries import ColumnSummary, SummaryRequest, column_summary
from rowfeed.storage.file import Bytes, File

_OVERLAP_BYTES = 16 << 10
_LONGEST_GUESS_BYTES = 4 << 20


class Part(NamedTuple):
    """The rows that start from `begin` up to a chunk's end. The offsets count from `begin`.

    It holds no text but its last row, so that it is small enough to send to another rank.
    """

    begin: int
    last_row: Bytes
    starts: Indices
    end: int
    lines: int
    in_quotes: bool
    summary: _core.Summary | None = None  # None if the last row is too long, or the text is not UTF-8
    faults: tuple[Fault, ...] = ()
    doubts: tuple[tuple[str, int], ...] = ()  # warnings, each with its offset


class Guess(NamedTuple):
    stop: int
    digest: bytes
    part: Part | None


@dataclass(frozen=True)
class ChunkReader:
    """A thread guesses that its chunk's first line end is not inside quotes.

    The chunk before then shows whether that was so. If not, the chunk is done again from the right place.
    """

    file: File
    form: LineFormat
    summary_request: SummaryRequest
    skips: bool
    max_row_bytes: int

    def guess(self, start: int, stop: int) -> Guess:
        before, begin = max(0, start - 1), self.form.start
        text = self._read(before, stop + _OVERLAP_BYTES)
        digest = xxhash.xxh3_128_digest(text[start - before : stop - before].data)
        if begin < start:
            line_end = self.form.syntax.line_end.search(text.data)
            begin = before + line_end.end() if line_end else stop
        if begin >= stop:
            return Guess(stop, digest, None)
        longest = min(self.max_row_bytes, _LONGEST_GUESS_BYTES)
        return Guess(stop, digest, self._parse(begin, stop, longest, text[max(0, begin - 1) - before :]))

    def confirm(self, guess: Guess, begin: int, line: int) -> Part:
        """The chunk's rows, given where the first of them starts. Raises for what cannot be skipped."""
        part = guess.part
        if part is None or part.begin != begin or part.summary is None:
            part = self._parse(begin, guess.stop, self.max_row_bytes)
        name, syntax, limit = self.file.name, self.form.syntax, self.max_row_bytes
        line_at = partial(self.line_at, part, line)
        if part.summary is None and (
            error := undecodable(self._read(begin, begin + part.end).data, name, line_at(0), syntax)
        ):
            raise error
        for fault in part.faults:
            message = row_message(fault, syntax.written_fields)
            if message.fatal or not self.skips:
                raise message.error(name, line_at(part.starts[fault.row]))
        if part.end > limit and (too_long := limits_of(part.starts, part.end) - part.starts > limit).any():
            raise row_too_long(name, line_at(part.starts[too_long.argmax()]), limit)
        if begin + part.end < guess.stop:
            raise row_too_long(name, line_at(part.end), limit, part.in_quotes)
        return part

    def line_at(self, part: Part, first_line: int, offset: int) -> int:
        syntax, begin = self.form.syntax, part.begin
        if begin and not syntax.lines:
            first_line -= self._read(begin - 1, begin + 1).tobytes() == b"\r\n"
        return first_line + syntax.count_lines(self._read(begin, begin + offset).tobytes())

    def ends_in_totals(self, last: Part, summary: _core.Summary) -> bool:
        """`summary` is that of the whole file."""
        row = (last.last_row, np.zeros(1, np.int64), np.array([len(last.last_row)]))
        return self.form.is_totals_row(*row, partial(self._facts_at, summary))

    def _facts_at(self, summary: _core.Summary, position: int) -> ColumnSummary | None:
        requests = enumerate(self.summary_request.requests.values())
        return next((column_summary(summary, at, r) for at, r in requests if r.position == position), None)

    def _parse(self, begin: int, stop: int, longest: int, text: Bytes | None = None) -> Part:
        """`text` starts a byte early, to tell the LF of a CRLF from a line end of its own."""
        form, lead, overlap = self.form, min(1, begin), _OVERLAP_BYTES
        while True:
            text = self._read(begin - lead, stop + overlap) if text is None else text
            is_final = self.file.ends_at(begin - lead + len(text))
            starts, end, lines, in_quotes = form.syntax.splitter.find(
                text, lead, stop - begin + lead, is_final
            )
            is_done = end - lead >= stop - begin
            if is_done or len(text) - end > longest:
                break
            text, overlap = None, min(8 * overlap, longest + _OVERLAP_BYTES)
        last_row = text[starts[-1] if len(starts) else end : end].copy()
        part = Part(begin, last_row, starts - lead, end - lead, lines, in_quotes)
        if not is_done or undecodable(text[lead:end].data, "", 0, form.syntax):
            return part
        cells = form.cells(text, starts, limits_of(starts, end), self.summary_request.positions)
        summary = self.summary_request.blank()
        faults = tuple(Fault(*fault) for fault in summary.add(cells.native))
        doubts = form.doubts(text[:end], lead) if lines != len(starts) else {}
        placed = tuple((doubt, offset - lead) for doubt, offset in doubts.items())
        return part._replace(summary=summary, faults=faults, doubts=placed)

    def _read(self, start: int, stop: int) -> Bytes:
        return self.file.read(start, self.file.reach(stop) - start)
