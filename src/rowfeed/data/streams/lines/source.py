"""What all streams of lines share: a schema from a sample, and a policy for the rows that break it."""

from abc import abstractmethod
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from rowfeed.batch.rows import ArrayRows, RowBuffer
from rowfeed.data.streams.source import Chunk, Chunks, Position, StreamPass, StreamSource
from rowfeed.errors import warn
from rowfeed.formats.lines.format import HEAD_BYTES, Head, LineFormat
from rowfeed.formats.lines.runs import LineRun
from rowfeed.formats.lines.sample import LineDecoder
from rowfeed.formats.lines.table import LineReading
from rowfeed.schema.faults import FaultMessage
from rowfeed.stages import stage
from rowfeed.table.bad_rows import BadRow, LocatedFault, OnError, skipping_report
from rowfeed.table.table import RowLocation

_MOST_LISTED = 1000
_ROWS_BEFORE_JUDGING = 100_000  # a bad patch at the start says little of the whole
SAMPLE_BYTES = 2 << 20


class LateFault(NamedTuple):
    """`line` is worked out only when asked for, since that may take reading all that lies before."""

    path: str
    offset: int
    line: Callable[[], int | None]
    message: FaultMessage

    def located(self) -> LocatedFault:
        line, message = self.line(), self.message
        if line is None:
            message = message._replace(reason=f"at byte {self.offset:,}, {message.reason}")
        return LocatedFault(RowLocation(self.path, line), message)


class Decoded(NamedTuple):
    """A chunk, with the faults of the rows that were left out of it."""

    rows: RowBuffer
    faults: list[LateFault]
    after: Position


class FaultLog:
    """`bad_rows` grows as rows are skipped, and holds each once however many epochs meet it."""

    def __init__(self, on_error: OnError) -> None:
        self._on_error = on_error
        self.bad_rows: list[BadRow] = []
        self._listed: set[tuple[str, int]] = set()

    def settled(self, pieces: Generator[Decoded], *, is_whole: bool) -> Chunks:
        """Raise for bad rows, or warn at the first and count them at the end.

        `is_whole` says that `pieces` are all the data, so that the share of bad rows is final.
        """
        first, allowed = None, self._on_error.max_bad_fraction
        seen = bad = reported = 0
        with closing(pieces):
            for rows, faults, after in pieces:
                self.refuse(faults)
                self._list(faults)
                seen, bad = seen + len(rows) + len(faults), bad + len(faults)
                first = first or (faults[0].located() if faults else None)
                if first and bad > allowed * max(seen, _ROWS_BEFORE_JUDGING):
                    skipping_report(first, bad, seen, allowed)
                if first and not reported and bad < seen:
                    reported = bad
                    warn(skipping_report(first, bad, seen, 1))
                yield Chunk(rows, after)
        if first and (is_whole or bad < seen):
            report = skipping_report(first, bad, seen, allowed if is_whole else 1)
            if bad > reported:
                warn(report)

    def refuse(self, faults: list[LateFault]) -> None:
        """Raise for the first fault that may not be skipped."""
        for fault in faults:
            if fault.message.fatal or not self._on_error.skips:
                raise fault.located().error()

    def _list(self, faults: list[LateFault]) -> None:
        for fault in faults[:_MOST_LISTED]:
            if len(self._listed) < _MOST_LISTED and (fault.path, fault.offset) not in self._listed:
                self._listed.add((fault.path, fault.offset))
                place, message = fault.located()
                self.bad_rows.append(BadRow(*place, message.column, message.reason))


class LineSource(StreamSource):
    def __init__(self, form: LineFormat, head: Head, later: bytes, reading: LineReading, digest: str) -> None:
        """`later` are more rows for the sample. `digest` is a fingerprint of the input."""
        self._form, self._reading = form, reading
        self._decoder = LineDecoder(form, head, later, reading)
        self._faults = FaultLog(reading.on_error)
        self.schema, self.bad_rows = self._decoder.schema, self._faults.bad_rows
        self.fingerprint = f"{digest}, schema {self.schema.digest}"
        # A mistake in the options shows in the first rows, and should not wait for training to start.
        starts, end, _, _ = form.syntax.splitter.find(head.buffer, form.start, HEAD_BYTES, head.is_whole)
        first_rows = LineRun(form, head.path, 0, 1, head.text, starts, end)
        self._faults.refuse(self._decoded_run(first_rows, 0, len(starts), None).faults)

    @abstractmethod
    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]: ...

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        is_whole = position is None and stream_pass.shard.count == 1
        return self._faults.settled(self._pieces(stream_pass, position), is_whole=is_whole)

    def _decoded_run(self, run: LineRun, first: int, stop: int, after: Position) -> Decoded:
        begin, text = run.rows(first, stop)
        with stage("decode", stop - first):
            arrays, bad = self._decoder.decode(run.form, text)
        placed = ((begin + offset, message) for offset, message in bad)
        faults = [LateFault(run.path, run.offset + at, partial(run.line_at, at), why) for at, why in placed]
        return Decoded(ArrayRows(arrays), faults, after)
