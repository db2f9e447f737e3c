"""Where an MP3's frames lie.

libsndfile guesses the length of a file that does not state it, and stops at its guess. After a seek it gives
wrong samples and prints errors. So it is only ever handed a run of frames to decode from their start.
"""

import re
from array import array
from bisect import bisect_right
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from rowfeed.schema.features.media.cell import Unusable
from rowfeed.schema.features.media.sound.headers import CUT, Read

_RATES = {3: (44_100, 48_000, 32_000), 2: (22_050, 24_000, 16_000), 0: (11_025, 12_000, 8_000)}
# In kbit/s, by whether it is MPEG-1, and by layer.
_BITRATES = {
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    **{(False, layer): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160) for layer in (2, 3)},
}
_SYNC = re.compile(rb"\xff(?=[\xe2-\xfd])")
_DECODER_DELAY = 529
_OVERLAPPING_FRAMES = 2
_LENDING_BYTES = 4096  # of frames, which hold the 511 bytes that the next one may borrow
_SEARCHED_BYTES, _PIECE_BYTES = 16 << 10, 4 << 20
_FRAMES_IN_A_ROW = 3  # which chance does not give


class _Header(NamedTuple):
    size: int
    form: tuple[int, int, int]  # the sample rate, the channels, and the samples of a frame


class Frames(NamedTuple):
    """`edges` are the offsets of the frames, and the end. The clip starts `skipped` samples into them."""

    edges: "array[int]"
    rate: int
    channels: int
    frame_samples: int
    skipped: int
    length: int

    def part(self, read: Read, start: int, stop: int) -> tuple[bytes, int]:
        """A file that holds these samples of the clip, and how many others come before them."""
        edges, size = self.edges, self.frame_samples
        first = max(0, (start + self.skipped) // size - _OVERLAPPING_FRAMES)
        last = min(len(edges) - 1, -(-(stop + self.skipped) // size))
        lender = max(0, bisect_right(edges, edges[first] - _LENDING_BYTES) - 1)
        stored, bounds = read(edges[lender], edges[last] - edges[lender]), edges[lender : first + 1]
        earlier = (stored[low - bounds[0] : high - bounds[0]] for low, high in pairwise(bounds))
        lent = b"".join(frame[_data_start(frame) + 2 * (~frame[1] & 1) :] for frame in earlier)
        # The length is guessed from the first frame, so one of the least size makes it long enough.
        silent = [_silent(stored, 1, b""), *([_silent(stored, 14, lent)] if lent else [])]
        part = b"".join([*silent, stored[edges[first] - edges[lender] :]])
        return part, start + self.skipped - (first - len(silent)) * size


def _silent(like: bytes, bitrate: int, lent: bytes) -> bytes:
    """A frame that ends as `lent` does, since a frame's data may begin within the frames before it."""
    four = bytes([0xFF, like[1] | 1, like[2] & 0x0C | bitrate << 4, like[3]])
    header = _header(four)
    assert header
    return four + lent[-(511 if header.form[2] == 1152 else 255) :].rjust(header.size - 4, b"\0")


def _data_start(frame: bytes) -> int:
    """Where there is no checksum, which takes two bytes more."""
    return 4 + ((32, 17) if frame[1] >> 3 & 3 == 3 else (17, 9))[frame[3] >> 6 == 3]


def after_tags(read: Read, offset: int = 0) -> int:
    """The first offset from this one on that lies in no ID3 tag."""
    while len(tag := read(offset, 10)) == 10 and tag[:3] in (b"ID3", b"TAG"):
        length = sum((byte & 0x7F) << shift for byte, shift in zip(tag[6:], (21, 14, 7, 0), strict=True))
        offset += 128 if tag[:3] == b"TAG" else length + (20 if tag[5] & 0x10 else 10)
    return offset


def frames_of(read: Read, size: int) -> Frames | None:
    """None unless frames begin near the start."""
    if (first := _next_frame(read, size, 0)) is None:
        return None
    header = _header(read(first, 4))
    assert header
    edges, (rate, channels, samples) = _edges(read, size, first, header), header.form
    skipped = padding = 0
    if counts := _stated(read(first, header.size)):
        del edges[0]
        stated, delay, padding = counts
        if len(edges) <= stated - 1:  # some encoders count the frame that states this
            raise Unusable(CUT)
        skipped, padding = delay + _DECODER_DELAY, max(0, padding - _DECODER_DELAY)
    return Frames(edges, rate, channels, samples, skipped, (len(edges) - 1) * samples - skipped - padding)


def _edges(read: Read, size: int, offset: int, first: _Header) -> "array[int]":
    edges, piece, base = array("q"), b"", offset
    while True:
        if offset + 4 > base + len(piece):
            piece, base = read(offset, _PIECE_BYTES), offset
        if (header := _header(piece[offset - base : offset - base + 4])) and header.form == first.form:
            edges.append(offset)
            if (offset := offset + header.size) > size:
                raise Unusable(CUT)
            continue
        # Tags end a file, and lie between files that were joined.
        untagged = after_tags(read, offset)
        if (later := _next_frame(read, size, untagged)) is None:
            edges.append(offset)
            return edges
        if later == offset:
            raise Unusable("the sample rate or the channels change within this MP3")
        if later > untagged:
            raise Unusable(f"the clip is broken (no MP3 frame starts at byte {offset:,})")
        offset = later


def _next_frame(read: Read, size: int, start: int) -> int | None:
    piece = read(start, 2 * _SEARCHED_BYTES)
    for match in _SYNC.finditer(piece, 0, _SEARCHED_BYTES):
        offset, forms = match.start(), list[tuple[int, int, int]]()
        while len(forms) < _FRAMES_IN_A_ROW and (header := _header(piece[offset : offset + 4])):
            offset += header.size
            forms.append(header.form)
        if len({*forms}) == 1 and (len(forms) == _FRAMES_IN_A_ROW or start + offset == size):
            return start + match.start()
    return None


@lru_cache(4096)
def _header(four: bytes) -> _Header | None:
    if len(four) < 4 or four[0] != 0xFF or four[1] < 0xE0:
        return None
    version, layer, bitrate, rate = four[1] >> 3 & 3, 4 - (four[1] >> 1 & 3), four[2] >> 4, four[2] >> 2 & 3
    if version not in _RATES or layer not in (2, 3) or not 0 < bitrate < 15 or rate == 3:
        return None
    samples, hertz = 1152 if version == 3 or layer == 2 else 576, _RATES[version][rate]
    size = samples * 125 * _BITRATES[version == 3, layer][bitrate - 1] // hertz + (four[2] >> 1 & 1)
    return _Header(size, (hertz, 1 if four[3] >> 6 == 3 else 2, samples))


def _stated(frame: bytes) -> tuple[int, int, int] | None:
    """From a first frame that holds no sound: the count of frames, and the samples added at each end."""
    tag = frame[_data_start(frame) :]
    if tag[:4] not in (b"Xing", b"Info") or len(tag) < 12:
        return None
    encoder = tag[8 + sum(length for bit, length in enumerate((4, 4, 100, 4)) if tag[7] >> bit & 1) :]
    added = int.from_bytes(encoder[21:24]) if len(encoder) >= 24 and encoder[0] else 0
    return int.from_bytes(tag[8:12]) if tag[7] & 1 else 0, added >> 12, added & 0xFFF
