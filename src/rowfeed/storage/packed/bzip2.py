"""The blocks of bzip2. They start at any bit, and only a mark of 48 bits shows where."""

import bz2
import re
from collections.abc import Iterator

import numpy as np

from rowfeed.storage.file import File
from rowfeed.storage.packed.frames import MOST_FRAME_BYTES, Frame, OwnFrames, ReadAhead

_BLOCK_MARK, _END_MARK = 0x314159265359, 0x177245385090
_MARK_BITS, _CRC_BITS = 48, 32
_HEADER = re.compile(rb"BZh[1-9]")
_SEARCH_BYTES = 128 << 10
_MOST_STORED_BYTES = 1200 << 10
# Wherever in a byte a mark starts, the next five bytes lie wholly within it.
_PATTERNS = [
    (mark, bit, (mark << 8 - bit).to_bytes(7)[1:6]) for mark in (_BLOCK_MARK, _END_MARK) for bit in range(8)
]


class Bzip2(OwnFrames):
    """An entry counts the bits of the first and of the last byte that are not the block's."""

    def find(self, file: File) -> Iterator[Frame | None]:
        ahead, offset = ReadAhead(file), 0
        while offset < file.size and _HEADER.match(ahead.read(offset, 4).tobytes()):
            offset, bit, combined = offset + 4, 0, 0
            stored = ahead.read(offset, _MOST_STORED_BYTES).tobytes()
            while _bits(stored, bit, _MARK_BITS) == _BLOCK_MARK and (end := _next_mark(stored, bit)):
                combined = (combined << 1 | combined >> 31) % 2**32 ^ _bits(
                    stored, bit + _MARK_BITS, _CRC_BITS
                )
                own = np.frombuffer(stored[: -(-end // 8)], np.uint8)
                yield Frame(offset, own, np.array([bit, -end % 8], np.uint8))
                offset, bit = offset + end // 8, end % 8
                stored = ahead.read(offset, _MOST_STORED_BYTES).tobytes()
            if _bits(stored, bit, _MARK_BITS + _CRC_BITS) != _END_MARK << _CRC_BITS | combined:
                yield None
                return
            offset += -(-(bit + _MARK_BITS + _CRC_BITS) // 8)
        if offset != file.size:
            yield None

    def text_of(self, frame: Frame) -> bytes | None:
        """From a stream of this block alone, whose checksum is so the block's."""
        stored, (before, after) = frame.stored.tobytes(), frame.entry.tolist()
        count = 8 * len(stored) - before - after
        ending = _END_MARK << _CRC_BITS | _bits(stored, before + _MARK_BITS, _CRC_BITS)
        bits = _bits(stored, before, count) << _MARK_BITS + _CRC_BITS | ending
        stream = b"BZh9" + (bits << -count % 8).to_bytes(-(-(count + _MARK_BITS + _CRC_BITS) // 8))
        unpacker = bz2.BZ2Decompressor()
        text = unpacker.decompress(stream, MOST_FRAME_BYTES + 1)
        return text if unpacker.eof else None


def _bits(stored: bytes, start: int, count: int) -> int:
    """As a number, with zeros beyond the end."""
    first, stop = start // 8, -(-(start + count) // 8)
    whole = int.from_bytes(stored[first:stop].ljust(stop - first, b"\0"))
    return whole >> -(start + count) % 8 & (1 << count) - 1


def _next_mark(stored: bytes, after: int) -> int | None:
    """The bit at which the first mark past this one starts."""
    for start in range((after + _MARK_BITS) // 8, len(stored), _SEARCH_BYTES):
        found = []
        for mark, bit, pattern in _PATTERNS:
            at = start
            while (at := stored.find(pattern, at + 1, start + _SEARCH_BYTES + len(pattern))) >= 0:
                if _bits(stored, 8 * (at - 1) + bit, _MARK_BITS) == mark:
                    found.append(8 * (at - 1) + bit)
        if found:
            return min(found)
    return None
