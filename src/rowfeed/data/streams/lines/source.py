"""What all streams of lines share: a schema from a sample, and a policy for the rows that break it."""

from abc import abstractmethod
from collections.abc import Generator
from functools import partial

from rowfeed.batch.rows import ArrayRows
from rowfeed.data.streams.lines.late_faults import Decoded, FaultLog, LateFault
from rowfeed.data.streams.source import Chunks, Position, StreamPass, StreamSource
from rowfeed.formats.lines.format import HEAD_BYTES, Head, LineFormat
from rowfeed.formats.lines.reading import LineReading
from rowfeed.formats.lines.runs import LineRun
from rowfeed.formats.lines.sample import LineDecoder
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
        first_rows = LineRun(form, head.path, 0, 1, head.text, starts, end)
        self._faults.refuse(self._decoded_run(first_rows, 0, len(starts), None).faults)

    @abstractmethod
    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded, None, None]: ...

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        is_whole = position is None and stream_pass.shard.count == 1
        return self._faults.settled(self._pieces(stream_pass, position), is_whole=is_whole)

    def _decoded_run(self, run: LineRun, first: int, stop: int, after: Position) -> Decoded:
        begin, text = run.rows(first, stop)
        with stage("decode", stop - first):
            arrays, bad = self._decoder.decode(run.form, text)
        faults = [
            LateFault(run.path, run.offset + begin + offset, partial(run.line_at, begin + offset), message)
            for offset, message in bad
        ]
        return Decoded(ArrayRows(arrays), faults, after)
