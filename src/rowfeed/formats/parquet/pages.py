"""Where the pages of a row group lie. Few writers store a page index, so their headers are walked."""

from collections.abc import Generator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.parquet import thrift
from rowfeed.formats.parquet.chunks import Footer, extent
from rowfeed.storage.file import Bytes, File

# pyarrow's name for each codec: its number in a footer, and its name for `pa.Codec`.
CODECS = {
    "UNCOMPRESSED": (0, None),
    "SNAPPY": (1, "snappy"),
    "GZIP": (2, "gzip"),
    "BROTLI": (4, "brotli"),
    "ZSTD": (6, "zstd"),
    "LZ4": (7, "lz4_raw"),
}
ROW, OFFSET, VALUES, CODED = range(4)  # the columns of a table of pages
_DATA_PAGE, _DATA_PAGE_2 = 0, 3
_DICTIONARY_ENCODINGS, _RUN_LENGTH_ENCODING = (2, 8), 3
_HEADER_BYTES, _SMALL_PAGE_BYTES, _PAGES_AHEAD = 512, 8 << 10, 16
_ROUND_BYTES = 16 << 20

_Walk: TypeAlias = Generator[tuple[int, int], Bytes, Indices | None]
"""It asks for a range at a time."""


def page_tables(file: File, footer: Footer, group: int, numbers: Sequence[int]) -> list[Indices] | None:
    """For each of these chunks, a line for each page that starts a row, and one for the chunk's end.

    A line has the page's first row and its offset, and how many values and dictionary-coded pages lie before
    it. None says that some chunk cannot be entered.
    """
    facts = footer.row_group(group)
    chunks = {number: facts.column(number) for number in numbers}
    walks = {
        number: _walk(*extent(chunk), footer.schema.column(number).max_repetition_level, chunk.compression)
        for number, chunk in chunks.items()
    }
    wanted, tables = {number: next(walk) for number, walk in walks.items()}, {}
    while wanted:
        # All chunks go on together, since on a network each round takes long.
        offsets, lengths = np.array(list(wanted.values())).T
        count = 1 + int(lengths.cumsum().searchsorted(_ROUND_BYTES))
        parts = np.split(file.read_ranges(offsets[:count], lengths[:count]), lengths[: count - 1].cumsum())
        for number, part in zip(list(wanted)[:count], parts, strict=False):
            try:
                wanted[number] = walks[number].send(part)
            except StopIteration as end:
                if end.value is None or end.value[-1, ROW] != facts.num_rows:
                    return None
                tables[number] = end.value
                del wanted[number]
    return [tables[number] for number in numbers]


def chunk_pages(file: File, start: int, stop: int) -> Indices | None:
    """The table of one chunk that holds no lists."""
    walk = _walk(start, stop)
    try:
        wanted = next(walk)
        while True:
            wanted = walk.send(file.read(*wanted))
    except StopIteration as end:
        table: Indices | None = end.value
        return table


def _walk(offset: int, end: int, deepest_list: int = 0, compression: str = "") -> _Walk:
    """Anything odd gives None. pyarrow then reads the chunk from its start, and says what is wrong."""
    lines = []
    rows = values = coded = 0
    held, size = np.empty(0, np.uint8), _HEADER_BYTES
    while offset < end:
        reader = thrift.Reader(held.data)
        try:
            header = reader.struct()
            size, facts = reader.position + header[3], header.get(5) or header.get(8, {})
            counts_levels = header[1] == _DATA_PAGE and deepest_list
            if counts_levels and len(held) < size:
                held = yield offset, min(size, end - offset)
            if header[1] in (_DATA_PAGE, _DATA_PAGE_2):
                own_rows, starts_row = facts[3 if header[1] == _DATA_PAGE_2 else 1], True
                if counts_levels:
                    body = _unpacked(held[reader.position : size], header[2], compression)
                    own_rows, starts_row = _rows_in(body, facts, deepest_list)
                if starts_row and own_rows:
                    lines.append((rows, offset, values, coded))
                rows, values = rows + own_rows, values + facts[1]
                coded += facts[4 if header[1] == _DATA_PAGE_2 else 2] in _DICTIONARY_ENCODINGS
        except IndexError:
            if len(held) >= end - offset:
                return None
            ahead = _PAGES_AHEAD * size if size < _SMALL_PAGE_BYTES else _HEADER_BYTES
            held = yield offset, min(max(ahead, 8 * len(held)), end - offset)
            continue
        except (KeyError, TypeError, ValueError, OSError, RecursionError):
            return None
        if size < reader.position:
            return None
        offset, held = offset + size, held[size:] if size < len(held) else np.empty(0, np.uint8)
    return (
        np.array([*lines, (rows, end, values, coded)], np.int64) if lines and not lines[0][VALUES] else None
    )


def _unpacked(stored: Bytes, size: int, compression: str) -> Bytes:
    name = CODECS[compression][1]
    return np.frombuffer(pa.Codec(name).decompress(stored, size), np.uint8) if name else stored


def _rows_in(body: Bytes, facts: dict[int, Any], deepest_list: int) -> tuple[int, bool]:
    """A header of version 1 counts values, and its page may begin within a row."""
    if facts[4] != _RUN_LENGTH_ENCODING:
        raise ValueError
    return _core.row_starts(body[4:], deepest_list.bit_length(), facts[1])
