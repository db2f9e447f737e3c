"""gzip has no frames, but can be entered between any two symbols, given the 32 KiB of text before."""

import zlib
from bisect import bisect_left
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices, forced_portable
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.packed.frames import FRAME_BYTES, Frame, Framing, ReadAhead
from rowfeed.storage.unpackers import PADDING, damaged, other_bytes
from rowfeed.threads import read_ahead

_ENTRY_BYTES, _OVERRUN_BYTES = _core.GZIP_ENTRY_BYTES, _core.GZIP_OVERRUN_BYTES
_MOST_STORED_BYTES = 2 * FRAME_BYTES
_FRAMES_AHEAD = 8
_MOST_PADDING_BYTES = 4 << 10  # that are passed over in one step


class Gzip(Framing):
    """An entry is the inflater's state and that text, with zeros for the bytes that nothing refers to."""

    def walk(self, file: File) -> Generator[tuple[Frame, Bytes] | None]:
        member, inflated = _Member(file), _inflated(file)
        if file.size > _MOST_STORED_BYTES:
            # No thread can share this work, so it gets one that does nothing else.
            inflated = read_ahead(inflated, _FRAMES_AHEAD, waiting=None)
        with closing(inflated):
            for frame, text, member_ends in inflated:
                member.check(text, member_ends)
                yield frame, text

    def unpack(self, frames: Sequence[Frame], sizes: Sequence[int]) -> list[Bytes]:
        buffers = [_buffer(frame.entry, size) for frame, size in zip(frames, sizes, strict=True)]
        made = _core.inflate_each([frame.stored for frame in frames], buffers, forced_portable())
        return [buffer[_ENTRY_BYTES:][:size] for buffer, size in zip(buffers, made, strict=True)]


def _inflated(file: File) -> Generator[tuple[Frame, Bytes, Indices]]:
    """Each frame, its text, and the end, checksum and size of each member that ends in it."""
    ahead, offset, state, is_between_members = ReadAhead(file), 0, np.zeros(_ENTRY_BYTES, np.uint8), False
    while offset < file.size or not is_between_members:
        stored, buffer = ahead.read(offset, _MOST_STORED_BYTES), _buffer(state, FRAME_BYTES)
        inflated, stored, padding = _inflated_next(stored, buffer, file.name)
        used, size, member_ends, entry, state, is_between_members = inflated
        if not (used or size or padding):
            raise damaged(file.name, "gzip", "it ends too soon")
        # The last symbol may end within the next byte.
        yield Frame(offset, stored[: used + 1], entry), buffer[_ENTRY_BYTES:][:size], member_ends
        offset += used + padding


def _inflated_next(stored: Bytes, buffer: Bytes, name: str) -> tuple[Any, Bytes, int]:
    """The core's result, the bytes that it was given, and the padding after them: it takes only zeros."""
    entry = buffer[:_ENTRY_BYTES].copy()

    def attempt(length: int) -> Any:
        buffer[:_ENTRY_BYTES] = entry
        try:
            return _core.inflate_next(stored[:length], buffer, forced_portable())
        except ValueError as error:
            return error

    if not isinstance(result := attempt(len(stored)), ValueError):
        return result, stored, 0
    if not str(result).startswith("other bytes"):
        raise damaged(name, "gzip", str(result))
    good = bisect_left(range(len(stored)), True, key=lambda last: isinstance(attempt(last + 1), ValueError))
    result = attempt(good)
    rest = stored[result[0] :][:_MOST_PADDING_BYTES].tobytes()
    if not (padding := len(rest) - len(rest.lstrip(PADDING))):
        raise damaged(name, "gzip", other_bytes(rest))
    return result, stored[: result[0]], padding


class _Member:
    """The checksum and size of the present member's text so far."""

    def __init__(self, file: File) -> None:
        self._name, self._crc, self._size = file.name, 0, 0

    def check(self, text: Bytes, member_ends: Indices) -> None:
        start = 0
        for end, crc, size in member_ends.reshape(-1, 3).tolist():
            self._add(text[start:end])
            if (crc, size) != (self._crc, self._size % 2**32):
                raise damaged(self._name, "gzip", "its checksum is wrong")
            start, self._crc, self._size = end, 0, 0
        self._add(text[start:])

    def _add(self, text: Bytes) -> None:
        self._crc, self._size = zlib.crc32(text.data, self._crc), self._size + len(text)


def _buffer(entry: Bytes, size: int) -> Bytes:
    buffer = np.empty(_ENTRY_BYTES + size + _OVERRUN_BYTES, np.uint8)
    buffer[:_ENTRY_BYTES] = entry
    return buffer
