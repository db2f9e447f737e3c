"""Values from within a file: in place, or from a stretch that is packed as a whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.arrow.row_groups import blaming
from rowfeed.recent import Recent, per_process
from rowfeed.storage.archives.stretch import Stretch
from rowfeed.storage.file import WHOLE_BYTES, Bytes, File

PIECE_BYTES = 1 << 20
KEPT_BYTES = 16 << 20  # of what was unpacked whole
UNPACKED_WHOLE = 16 << 20  # more is unpacked a piece at a time, where the codec allows
NEAR_BYTES = 4 << 10
_STREAMED = ("zstd", "gzip", "brotli", "lz4")
_MOST_RATIO = 256  # that the other codecs can reach
_STREAM_BYTES = 256 << 10
_IDLE_CURSORS = 4

Read: TypeAlias = Callable[[int, int], Bytes]  # by offset and length


def cut(content: Bytes, starts: Indices, lengths: Indices) -> list[bytes]:
    view = content.data
    return [bytes(view[a:b]) for a, b in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)]


def stretch_of(file: File, start: int, size: int) -> File:
    return Stretch(file, file.name, f"bytes://{start}", start, size)


class InPlace(NamedTuple):
    file: File

    def values(self, starts: Indices, lengths: Indices) -> Sequence[bytes | File]:
        is_long = lengths > WHOLE_BYTES
        read = np.where(is_long, 0, lengths)
        offsets, sizes, places = _core.coalesce(starts, starts + read, NEAR_BYTES)
        found: list[bytes | File] = [*cut(self.file.read_ranges(offsets, sizes), places, read)]
        for at in np.flatnonzero(is_long).tolist():
            found[at] = stretch_of(self.file, int(starts[at]), int(lengths[at]))
        return found


class InMemory(NamedTuple):
    """The bytes from `start` on."""

    start: int
    content: Bytes

    def read(self, offset: int, length: int) -> Bytes:
        return self.content[offset - self.start :][:length]

    def values(self, starts: Indices, lengths: Indices) -> Sequence[bytes]:
        return cut(self.content, starts - self.start, lengths)


class Cursor:
    """Reads from `pieces`, never before the one that it has reached. A read past their end is short."""

    def __init__(self, pieces: Iterator[Bytes]) -> None:
        self._pieces, self._piece, self.start = pieces, memoryview(b""), 0

    def read(self, offset: int, length: int) -> bytes:
        parts = []
        while length > 0:
            if offset >= (end := self.start + len(self._piece)):
                if (piece := next(self._pieces, None)) is None:
                    break
                self.start, self._piece = end, piece.data
                continue
            parts.append(part := self._piece[offset - self.start :][:length])
            offset, length = offset + len(part), length - len(part)
        return b"".join(parts)


@dataclass(frozen=True, eq=False)
class Packed:
    """`length` bytes from `start` on, which unpack to `size`. pyarrow knows the `codec` by this name."""

    file: File
    start: int
    length: int
    size: int
    codec: str

    def values(self, starts: Indices, lengths: Indices) -> Sequence[bytes]:
        if not self._is_streamed:
            return cut(self.whole(self.file.read), starts, lengths)
        cursor, found = _memory().cursor(self, int(starts[0])), list[bytes]()
        spans = [*zip(starts.tolist(), lengths.tolist(), strict=True)]
        for at, (start, length) in enumerate(spans):
            if at and spans[at - 1] == (start, length):
                found.append(found[-1])
                continue
            cursor = cursor if cursor.start <= start else Cursor(self.pieces())
            found.append(cursor.read(start, length))
            if len(found[-1]) < length:
                raise self.damaged()
        _memory().leave(self, cursor)
        return found

    def pieces(self) -> Iterator[Bytes]:
        if not self._is_streamed:
            yield self.whole(self.file.read)
            return
        with blaming(stretch_of(self.file, self.start, self.length), self._problem) as watched:
            stream = pa.CompressedInputStream(
                pa.PythonFile(watched.open(PIECE_BYTES if self.file.concurrency else _STREAM_BYTES), "r"),
                self.codec,
            )
        for _ in range(0, self.size, _STREAM_BYTES):
            with blaming(watched, self._problem):
                piece = stream.read(_STREAM_BYTES)
            yield np.frombuffer(piece, np.uint8)

    def whole(self, read: Read) -> Bytes:
        kept, key = _memory().unpacked, (self.file.identity, self.start)
        if (content := kept.get(key)) is None:
            if self.size > max(UNPACKED_WHOLE, _MOST_RATIO * self.length):
                raise self.damaged()
            kept.put(key, content := self.unpacked(read(self.start, self.length), self.size), self.size)
        return content

    def unpacked(self, stored: Bytes, size: int) -> Bytes:
        with blaming(self.file, self._problem):
            content = np.frombuffer(pa.Codec(self.codec).decompress(stored, size, asbytes=True), np.uint8)
        if len(content) != size:
            raise self.damaged()
        return content

    def damaged(self) -> DataError:
        return DataError(f"{self._problem}: it is not as long as it says.", path=self.file.name)

    @property
    def _problem(self) -> str:
        return f"the data at byte {self.start:,} is damaged"

    @property
    def _is_streamed(self) -> bool:
        return self.size > UNPACKED_WHOLE and self.codec in _STREAMED


class _Memory:
    """What one process keeps of packed stretches, since the next request is likely to go on in them."""

    def __init__(self) -> None:
        self.unpacked, self._lock = Recent[Bytes](KEPT_BYTES), Lock()
        self._idle: list[tuple[Packed, Cursor]] = []

    def cursor(self, packed: Packed, offset: int) -> Cursor:
        with self._lock:
            behind = [cursor for own, cursor in self._idle if own is packed and cursor.start <= offset]
            nearest = max(behind, key=lambda cursor: cursor.start, default=None)
            self._idle = [pair for pair in self._idle if pair[1] is not nearest]
        return nearest or Cursor(packed.pieces())

    def leave(self, packed: Packed, cursor: Cursor) -> None:
        with self._lock:
            self._idle = [*self._idle, (packed, cursor)][-_IDLE_CURSORS:]


@per_process
def _memory() -> _Memory:
    return _Memory()
