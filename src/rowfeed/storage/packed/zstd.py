"""The frames of zstd (RFC 8878). The `zstd` command makes a single one, unless files are joined."""

from collections.abc import Iterator
from importlib import import_module

from rowfeed.storage.file import Bytes, File
from rowfeed.storage.packed.frames import MOST_FRAME_BYTES, Frame, OwnFrames, ReadAhead

_MAGIC, _SKIPPABLE_MAGIC = 0xFD2FB528, 0x184D2A5
_LEAST_STORED_BYTES = 32 << 10  # smaller frames are taken several at a time
_REPEATED_BYTE = 1


class Zstd(OwnFrames):
    def find(self, file: File) -> Iterator[Frame | None]:
        ahead, offset = ReadAhead(file), 0
        while offset < file.size:
            stored, end = ahead.read(offset, MOST_FRAME_BYTES), 0
            while end < min(len(stored), _LEAST_STORED_BYTES):
                end = _frame_end(stored, end)
            if end > len(stored):
                yield None
                return
            yield Frame(offset, stored[:end])
            offset += end

    def text_of(self, frame: Frame) -> bytes:
        pa = import_module("pyarrow")
        with pa.CompressedInputStream(pa.BufferReader(pa.py_buffer(frame.stored)), "zstd") as content:
            text: bytes = content.read(MOST_FRAME_BYTES + 1)
        return text


def _frame_end(stored: Bytes, start: int) -> int:
    """It is beyond `stored` if that holds no whole frame here."""

    def number(at: int, size: int) -> int:
        return int.from_bytes(stored[at : at + size].data, "little")

    if number(start, 4) >> 4 == _SKIPPABLE_MAGIC:
        return start + 8 + number(start + 4, 4)
    if number(start, 4) != _MAGIC:
        return len(stored) + 1
    flags = number(start + 4, 1)
    has_no_window, has_checksum = flags >> 5 & 1, flags >> 2 & 1
    at = start + 6 - has_no_window + (0, 1, 2, 4)[flags & 3] + (has_no_window, 2, 4, 8)[flags >> 6]
    header = 0
    while not header & 1 and at <= len(stored):
        header = number(at, 3)
        at += 3 + (1 if header >> 1 & 3 == _REPEATED_BYTE else header >> 3)
    return at + 4 * has_checksum
