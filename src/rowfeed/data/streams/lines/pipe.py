"""Standard input or a named pipe as a stream."""

import io
import mmap
import os
import select
import sys
import time
from collections.abc import Generator
from typing import Any, BinaryIO

import numpy as np

from rowfeed.batch.rows import RowBuffer
from rowfeed.data.streams.late_faults import Decoded
from rowfeed.data.streams.lines.sequential import OrderedSource, discard
from rowfeed.data.streams.source import Position, StreamPass
from rowfeed.errors import DataError
from rowfeed.formats.lines.format import Head
from rowfeed.formats.lines.reading import LineReading
from rowfeed.formats.lines.runs import LineRun, head_from
from rowfeed.storage.unpacking import unpacked_stream
from rowfeed.table.sampled import SAMPLE_BYTES

_SAMPLE_SECONDS = 0.5  # a live pipe may take for ever to fill a whole sample
_FEWEST_SAMPLED_LINES = 50


class PipeSource(OrderedSource):
    """A position is an offset and its line, which hold if the same bytes come again."""

    repeatable = False
    _remedy = "shuffle it before it is piped"

    def __init__(self, path: str, reading: LineReading) -> None:
        self.name = "standard input" if path == "-" else path
        pipe = _standard_input() if path == "-" else open(path, "rb")  # noqa: SIM115
        self._pipe: BinaryIO | None = pipe
        self._content: Any = reading.stream_as_lines(unpacked_stream(pipe, self.name, reading.encoding))
        # In shared memory, so that the parent of a forked worker knows of its reading too.
        self._was_read: Any = mmap.mmap(-1, 1)
        try:
            head = self._head(pipe, reading)
            super().__init__(reading.first_format(head), head, [], reading, "a pipe")
        except BaseException:
            pipe.close()
            raise
        self._sample = io.BytesIO(head.text)

    def check_ranks(self, world_size: int) -> None:
        if world_size > 1:
            raise DataError(
                f"{world_size} ranks cannot share a pipe. Read files, or give each rank a pipe of its own "
                "and pass world_size=1 to its Loader.",
                path=self.name,
            )

    def sampled_rows(self) -> RowBuffer:
        """Those that were read for the schema. They are still held, so this uses nothing up."""
        form, text = self._form, self._sample.getvalue()
        starts, end, _, _ = form.syntax.splitter.find(
            np.frombuffer(text, np.uint8), form.start, len(text), False
        )
        run = LineRun(form, self.name, 0, 1, text, starts, end)
        return self._decoded_run(run, 0, len(starts), None).rows

    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]:
        """Of several workers, the first reads it all."""
        if stream_pass.shard.index:
            return
        if self._pipe is None:
            raise DataError(
                "a pipe cannot be handed to a spawned worker. Pass num_workers=0.", path=self.name
            )
        if self._was_read[0]:
            raise DataError(
                "a pipe can be read only once, and this one has been. Save it to a file, or train with "
                "steps_per_epoch=, which goes on where the last epoch stopped.",
                path=self.name,
            )
        self._was_read[0] = 1

        def read(size: int) -> bytes:
            if not stream_pass.shuffle:
                return bytes(self._sample.read(size) or self._arrived(size))
            # A shuffle must not depend on how much had arrived when.
            sampled = self._sample.read(size)
            return bytes(sampled + self._content.read(size - len(sampled)))

        start = position or (self._form.start, self._form.first_line)
        with self._pipe:
            discard(read, max(0, start[0] - 1))
            for run, after in self._runs(read, self._form, self.name, start, stream_pass):
                yield self._decoded_run(run, 0, len(run.starts), after)

    def _arrived(self, size: int) -> bytes:
        """What is there now. Only a huge row asks for more than a sample, and is not searched piecemeal."""
        return bytes((self._content.read if size > SAMPLE_BYTES else self._content.read1)(size))

    def _head(self, pipe: BinaryIO, reading: LineReading) -> Head:
        lines = reading.skip_rows + (2 if reading.like else _FEWEST_SAMPLED_LINES)
        text, is_whole, _ = head_from(self._arrived, self.name, 0, lines, reading.max_row_bytes)
        deadline = time.monotonic() + _SAMPLE_SECONDS * (not reading.like)
        while not is_whole and len(text) < SAMPLE_BYTES and _has_more_before(pipe, deadline):
            more = self._content.read1(SAMPLE_BYTES - len(text))
            text, is_whole = text + more, not more
        if not text:
            raise DataError("nothing came through the pipe.", path=self.name)
        return Head(text, is_whole, self.name)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker can still finish batches."""
        return vars(self) | dict.fromkeys(("_pipe", "_content", "_was_read", "_sample"))


def _standard_input() -> BinaryIO:
    try:
        # A descriptor of its own, since a forked worker closes `sys.stdin`.
        return open(os.dup(sys.stdin.fileno()), "rb")
    except io.UnsupportedOperation:
        return io.BufferedReader(sys.stdin.buffer)  # type: ignore[type-var]


def _has_more_before(pipe: BinaryIO, deadline: float) -> bool:
    wait = deadline - time.monotonic()
    try:
        return wait > 0 and bool(select.select([pipe], [], [], wait)[0])
    except OSError:  # Windows cannot wait on a pipe, so there the read does
        return True
