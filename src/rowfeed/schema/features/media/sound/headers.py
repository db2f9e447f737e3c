"""What libsndfile does not tell: that a file was cut short, and the name of a format that it lacks."""

import re
from collections.abc import Callable
from typing import Literal, TypeAlias

from rowfeed.schema.features.media.cell import Unusable

Read: TypeAlias = Callable[[int, int], bytes]
"""Up to so many bytes of a file, from an offset."""

CUT = "the file ends before its sound does, so it was cut short"
_FOREIGN = {
    rb"....ftyp": "MP4 (M4A, AAC)",
    rb"\xff[\xf0\xf1\xf8\xf9]|ADIF": "AAC",
    rb"\x1a\x45\xdf\xa3": "WebM or Matroska",
    rb"\x30\x26\xb2\x75": "WMA",
    rb"#!AMR": "AMR",
    rb"wvpk": "WavPack",
    rb"MAC ": "Monkey's Audio",
    rb"\x0b\x77": "AC-3",
    rb"MThd": "MIDI",
    rb"OggS.{24}Speex": "Speex",
}
_ANY_FOREIGN = re.compile(b"|".join(b"(%b)" % pattern for pattern in _FOREIGN), re.DOTALL)
_CHUNKED: dict[bytes, tuple[Literal["little", "big"], bytes]] = {
    b"RIFF": ("little", b"data"),
    b"RF64": ("little", b"data"),
    b"RIFX": ("big", b"data"),
    b"FORM": ("big", b"SSND"),
}
_MOST_CHUNKS = 64
# A program that writes to a pipe cannot go back to the header, and leaves a size near 2 or 4 GiB there.
_UNKNOWN_SIZES = (range(0x7F000000, 0x7F000010), range(0x7FFF0000, 0x80010000), range(0xFFFF0000, 1 << 32))
_LONGEST_PAGE, _PAGE_HEADER = 65_307, 27
_PAGE_COUNT = re.compile(rb"OggS\0.(.{8})", re.DOTALL)


def check_format(start: bytes) -> None:
    """`start` is what follows any ID3 tag."""
    if match := _ANY_FOREIGN.match(start):
        name = [*_FOREIGN.values()][(match.lastindex or 0) - 1]
        raise Unusable(f"this is {name}, which soundfile cannot read. Convert it to FLAC, as with ffmpeg")


def check_whole(start: bytes, read: Read, size: int) -> None:
    """libsndfile would give what is left of these formats without a word."""
    if start[:4] in _CHUNKED:
        _check_chunks(read, size, *_CHUNKED[start[:4]])
    elif start[:4] == b"OggS":
        _check_pages(start, read(max(0, size - _LONGEST_PAGE), _LONGEST_PAGE))


def samples_in_last_page(read: Read, size: int) -> int | None:
    """Of an Ogg Vorbis file, each of whose pages says how many samples there are up to its end."""
    end = read(max(0, size - 2 * _LONGEST_PAGE), 2 * _LONGEST_PAGE)
    counts = [int.from_bytes(count, "little", signed=True) for count in _PAGE_COUNT.findall(end)[-2:]]
    return counts[1] - counts[0] if len(counts) == 2 and 0 <= counts[0] <= counts[1] else None


def _check_chunks(read: Read, size: int, order: Literal["little", "big"], sound: bytes) -> None:
    offset, long_size = 12, None
    for _ in range(_MOST_CHUNKS):
        if len(header := read(offset, 24)) < 8:
            return
        length = int.from_bytes(header[4:8], order)
        if header[:4] == b"ds64":
            long_size = int.from_bytes(header[16:], order)
        elif header[:4] == sound:
            is_known = long_size or not any(length in sizes for sizes in _UNKNOWN_SIZES)
            # Some programs count the header too, or a last byte that they do not write.
            if is_known and (long_size or length) > size - offset - 7 and length not in (size, size - 8):
                raise Unusable(CUT)
            return
        offset += 8 + length + length % 2


def _check_pages(start: bytes, end: bytes) -> None:
    """A live recording may lack the mark of its last page, so only a part of a page shows a cut."""
    if (last := end.rfind(b"OggS\0")) < 0:
        return
    page = end[last:]
    if len(page) < _PAGE_HEADER:
        raise Unusable(CUT)
    body = _PAGE_HEADER + page[_PAGE_HEADER - 1]
    if len(page) < body + sum(page[_PAGE_HEADER:body]):
        raise Unusable(CUT)
    if page[14:18] != start[14:18]:
        raise Unusable("this Ogg file holds several streams, and soundfile would read only the first")
