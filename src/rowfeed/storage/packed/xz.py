"""The blocks of xz, which an index at the end of each stream lists."""

import lzma
import zlib
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from rowfeed.storage.file import File
from rowfeed.storage.packed.frames import MOST_FRAME_BYTES, Frame, OwnFrames, ReadAhead

_END_BYTES = 12  # of a stream's header, and of its footer
_MOST_PADDING_BYTES = 1024
_MOST_INDEX_BYTES = 64 << 20


class Xz(OwnFrames):
    """An entry is the header of the block's stream, and then the size of its text."""

    def find(self, file: File) -> Iterator[Frame | None]:
        streams, end = [], file.size
        while end:
            if (stream := _stream_before(file, end)) is None:
                yield None
                return
            streams.append(stream)
            end = stream[0]
        ahead = ReadAhead(file)
        for start, blocks in reversed(streams):
            header = ahead.read(start, _END_BYTES).tobytes()
            offsets = accumulate((stored for stored, _ in blocks), initial=start + _END_BYTES)
            for offset, (stored, size) in zip(offsets, blocks, strict=False):
                if max(stored // 2, size) > MOST_FRAME_BYTES:
                    yield None
                    return
                entry = np.frombuffer(header + size.to_bytes(4, "little"), np.uint8)
                yield Frame(offset, ahead.read(offset, stored), entry)

    def text_of(self, frame: Frame) -> bytes | None:
        entry, unpacker = frame.entry.tobytes(), lzma.LZMADecompressor(lzma.FORMAT_XZ)
        text = unpacker.decompress(entry[:_END_BYTES] + frame.stored.tobytes(), MOST_FRAME_BYTES + 1)
        return text if len(text) == int.from_bytes(entry[_END_BYTES:], "little") else None


def _stream_before(file: File, end: int) -> tuple[int, list[tuple[int, int]]] | None:
    """Where the stream that ends here starts, and each block's size as stored and as text."""
    first = max(0, end - _MOST_PADDING_BYTES)
    footer = file.read(first, end - first).tobytes().rstrip(b"\0")
    index_end = first + len(footer) - _END_BYTES
    index_bytes = 4 * (int.from_bytes(footer[-8:-4], "little") + 1)
    if not footer.endswith(b"YZ") or not 8 <= index_bytes <= min(index_end, _MOST_INDEX_BYTES):
        return None
    index = file.read(index_end - index_bytes, index_bytes).tobytes()
    if zlib.crc32(index[:-4]) != int.from_bytes(index[-4:], "little"):
        return None
    count, *numbers = [*_numbers(index[1:-4]), 0]
    blocks = [(-(-stored // 4) * 4, size) for stored, size in zip(numbers[::2], numbers[1::2], strict=False)]
    start = index_end - index_bytes - sum(stored for stored, _ in blocks[:count]) - _END_BYTES
    return (start, blocks[:count]) if start >= 0 else None


def _numbers(stored: bytes) -> Iterator[int]:
    """Each has seven bits in a byte, the lowest first."""
    number = shift = 0
    for byte in stored:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80 or shift > 63:
            yield number
            number = shift = 0
