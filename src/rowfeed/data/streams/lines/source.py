"""What all streams of lines share: decoding a run of them, and placing its faults."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from rowfeed.batch.rows import ArrayRows
from rowfeed.data.streams.decoding import DecodingSource
from rowfeed.data.streams.late_faults import Decoded, LateFault
from rowfeed.data.streams.source import Position
from rowfeed.formats.lines.format import HEAD_BYTES, Head, LineFormat, limits_of
from rowfeed.formats.lines.reading import LineReading
from rowfeed.formats.lines.runs import LineRun
from rowfeed.formats.lines.sample import LineDecoder, SampledRows, row_ids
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


class LineSource(DecodingSource[LineDecoder]):
    _is_sampled_whole = False

    def __init__(
        self, form: LineFormat, head: Head, later: Sequence[SampledRows], reading: LineReading, digest: str
    ) -> None:
        """`later` are more rows for the sample. `digest` is a fingerprint of the input."""
        self._form, self._reading = form, reading
        self._numbers = {file.name: number for number, file in enumerate(self.files)}
        if form.partition and reading.partitions:
            digest += partitions_digest(list(reading.partitions.values()))
        super().__init__(
            LineDecoder(form, head, later, reading, self._is_sampled_whole), reading.request.on_error, digest
        )
        # A mistake in the options shows in the first rows, and should not wait for training to start.
        starts, end, _, _ = form.syntax.splitter.find(head.buffer, form.start, HEAD_BYTES, head.is_whole)
        first_rows = LineRun(form, head.path, 0, 1, head.text, starts, end)
        self._faults.refuse(self._decoded_run(first_rows, 0, len(starts), None).faults)

    @abstractmethod
    def naming_blank_lines(self) -> Self:
        """These rows, with a warning of a blank line that may be meant as one, now or as they are read."""

    def _decoded_run(self, run: LineRun, first: int, stop: int, after: Position) -> Decoded:
        begin, text = run.rows(first, stop)
        starts = run.starts[first:stop] - begin
        ids = row_ids(self._numbers.get(run.path, 0), starts + (run.offset + begin))
        with stage("decode", stop - first):
            arrays, bad, tally = self.decoder.decode(
                run.form, text, starts, limits_of(starts, len(text)), ids
            )
        placed = ((begin + int(starts[row]) + offset, message) for row, offset, message in bad)
        faults = [
            line_fault(run.form, run.path, run.offset + at, partial(run.line_at, at), why)
            for at, why in placed
        ]
        return Decoded(ArrayRows(arrays), faults, after, tally)
