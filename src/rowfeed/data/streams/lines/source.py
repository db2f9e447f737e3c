"""What all streams of lines share: a schema from a sample, and a policy for the rows that break it."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from functools import partial

from rowfeed.batch.rows import ArrayRows
from rowfeed.data.streams.late_faults import Decoded, FaultLog, LateFault
from rowfeed.data.streams.source import Chunks, Position, StreamPass, StreamSource
from rowfeed.formats.lines.format import HEAD_BYTES, Head, LineFormat, limits_of
from rowfeed.formats.lines.runs import LineRun
from rowfeed.formats.lines.sample import LineDecoder, SampledRows
from rowfeed.formats.lines.table import LineReading
from rowfeed.formats.partitions import partitions_digest
from rowfeed.schema.faults import FaultMessage
from rowfeed.stages import stage
from rowfeed.table.bad_rows import LocatedFault
from rowfeed.table.table import RowLocation


def line_fault(
    form: LineFormat, path: str, offset: int, line: Callable[[], int | None], message: FaultMessage
) -> LateFault:
    def located() -> LocatedFault:
        if (number := line()) is not None and form.syntax.rows_are_lines:
            return LocatedFault(RowLocation(path, number), message)
        by_byte = message._replace(reason=f"at byte {offset:,}, {message.reason}")
        return LocatedFault(RowLocation(path, number), by_byte)

    return LateFault((path, offset), message, located)


class LineSource(StreamSource):
    def __init__(
        self, form: LineFormat, head: Head, later: Sequence[SampledRows], reading: LineReading, digest: str
    ) -> None:
        """`later` are more rows for the sample. `digest` is a fingerprint of the input."""
        self._form, self._reading = form, reading
        self._decoder = LineDecoder(form, head, later, reading)
        self._faults = FaultLog(reading.on_error)
        self.schema, self.bad_rows = self._decoder.schema, self._faults.bad_rows
        if form.partition and reading.partitions:
            digest += partitions_digest(list(reading.partitions.values()))
        self.fingerprint = f"{digest}, schema {self.schema.digest}"
        # A mistake in the options shows in the first rows, and should not wait for training to start.
        starts, end, _, _ = form.syntax.splitter.find(head.buffer, form.start, HEAD_BYTES, head.is_whole)
        first_rows = LineRun(form, head.path, 0, 1, head.text, starts, end)
        self._faults.refuse(self._decoded_run(first_rows, 0, len(starts), None).faults)

    @abstractmethod
    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]: ...

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        return self._faults.settled(self._pieces(stream_pass, position), stream_pass, position)

    def _decoded_run(self, run: LineRun, first: int, stop: int, after: Position) -> Decoded:
        begin, text = run.rows(first, stop)
        starts = run.starts[first:stop] - begin
        with stage("decode", stop - first):
            arrays, bad = self._decoder.decode(run.form, text, starts, limits_of(starts, len(text)))
        placed = ((begin + int(starts[row]) + offset, message) for row, offset, message in bad)
        faults = [
            line_fault(run.form, run.path, run.offset + at, partial(run.line_at, at), why)
            for at, why in placed
        ]
        return Decoded(ArrayRows(arrays), faults, after)
