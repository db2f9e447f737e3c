"""Taking any number of rows from a stream's chunks, and going on later from the same row."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from rowfeed.batch.rows import RowBuffer, SampleRows, joined
from rowfeed.data.streams.source import Chunk, Chunks, Position, StreamPass


class StreamPosition(NamedTuple):
    """`skip` rows into the chunk that starts at `position`, with `taken` rows behind in all.

    `chunk_rows` is kept so that the same chunks are made again under another batch size.
    """

    position: Position
    skip: int
    taken: int
    chunk_rows: int


class Cursor:
    """Reads from `place`, which is a `StreamPosition`, its JSON, or None for the start."""

    def __init__(
        self,
        chunks: Callable[[StreamPass, Position], Chunks],
        stream_pass: StreamPass,
        place: Position = None,
    ) -> None:
        start = StreamPosition(*place) if place else StreamPosition(None, 0, 0, stream_pass.chunk_rows)
        self._position, self._skip, self._taken, self._chunk_rows = start
        self._chunks = chunks(replace(stream_pass, chunk_rows=self._chunk_rows), self._position)
        self._chunk: Chunk | None = None

    @property
    def place(self) -> StreamPosition:
        return StreamPosition(self._position, self._skip, self._taken, self._chunk_rows)

    def take(self, count: int) -> RowBuffer:
        """The next `count` rows: fewer only at the end."""
        runs = []
        while count and (rows := self.take_ready(count)):
            runs.append(rows)
            count -= len(rows)
        return runs[0] if len(runs) == 1 else joined(runs)

    def take_ready(self, most: int | None = None) -> RowBuffer:
        """The next rows, from one chunk: none only at the end."""
        while chunk := self._chunk or next(self._chunks, None):
            start, length = self._skip, len(chunk.rows)
            stop = length if most is None else min(length, start + most)
            if stop < length:
                self._chunk, self._skip = chunk, stop
            else:
                self._chunk, self._position, self._skip = None, chunk.after, max(0, start - length)
            if start < stop:
                self._taken += stop - start
                return chunk.rows if stop - start == length else chunk.rows.cut(start, stop)
        return SampleRows([])

    def close(self) -> None:
        self._chunks.close()
