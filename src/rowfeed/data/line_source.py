"""What all streams of lines share: a schema from a sample, and a policy for the rows that break it."""

from abc import abstractmethod
from collections.abc import Generator
from functools import partial

from rowfeed.data.late_faults import Decoded, FaultLog, LateFault
from rowfeed.data.rows import ArrayRows
from rowfeed.data.stream_source import Chunks, Position, StreamSource, Sweep
from rowfeed.formats.line_reading import LineReading
from rowfeed.formats.line_runs import Run
from rowfeed.formats.line_sample import LineDecoder
from rowfeed.formats.lines import HEAD_BYTES, Head, LineFormat
from rowfeed.stages import stage

SAMPLE_BYTES = 2 << 20


class LineSource(StreamSource):
    def __init__(
        self, form: LineFormat, head: Head, later: bytes, reading: LineReading, content: str
    ) -> None:
        """`later` are more rows for the sample. `content` is a fingerprint of the input."""
        self._form, self._reading = form, reading
        self._decoder = LineDecoder(form, head, later, reading)
        self._faults = FaultLog(reading.on_error)
        self.schema, self.bad_rows = self._decoder.schema, self._faults.bad_rows
        self.fingerprint = f"{content}, schema {self.schema.digest}"
        # A mistake in the options shows in the first rows, and should not wait for training to start.
        starts, end, _, _ = form.syntax.splitter.find(head.buffer, form.start, HEAD_BYTES, head.is_whole)
        first_rows = Run(form, head.path, 0, 1, head.text, starts, end)
        self._faults.refuse(self._decoded_run(first_rows, 0, len(starts), None).faults)

    @abstractmethod
    def _pieces(self, sweep: Sweep, position: Position) -> Generator[Decoded, None, None]: ...

    def chunks(self, sweep: Sweep, position: Position) -> Chunks:
        is_whole = position is None and sweep.shard.count == 1
        return self._faults.settled(self._pieces(sweep, position), is_whole=is_whole)

    def _decoded_run(self, run: Run, first: int, stop: int, after: Position) -> Decoded:
        begin, text = run.rows(first, stop)
        with stage("decode", stop - first):
            arrays, bad = self._decoder.decode(run.form, text)
        faults = [
            LateFault(run.path, run.offset + begin + offset, partial(run.line_at, begin + offset), complaint)
            for offset, complaint in bad
        ]
        return Decoded(ArrayRows(arrays), faults, after)
