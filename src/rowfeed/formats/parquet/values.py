"""Where the values of a column chunk of bytes lie. In a page, each follows its length."""

import zlib
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Lock
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.formats.arrow.media.contents import (
    PIECE_BYTES,
    UNPACKED_WHOLE,
    Cursor,
    InMemory,
    InPlace,
    Packed,
)
from rowfeed.formats.arrow.media.places import NULL, Content, Places, Unusual
from rowfeed.formats.parquet import thrift
from rowfeed.formats.parquet.chunks import Footer, extent
from rowfeed.formats.parquet.page_index import indexed_pages
from rowfeed.formats.parquet.pages import CODECS, OFFSET, ROW, chunk_pages
from rowfeed.formats.parquet.runs import run_numbers
from rowfeed.formats.parquet.snappy import NotInBlocks, SnappyBlocks, snappy_pieces
from rowfeed.storage.cache import cached
from rowfeed.storage.file import File, overlapped
from rowfeed.table.table import CACHE_VERSION, load_arrays, save_arrays

_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_2 = 0, 2, 3
_FACTS = {_DATA_PAGE: 5, _DICTIONARY_PAGE: 7, _DATA_PAGE_2: 8}  # the header's field for each kind
_PLAIN, _RUNS, _CODED = 0, 3, (2, 8)
_KNOWN_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
_HEADER_BYTES = 1 << 10
_SMALL_PAGE_BYTES = 4 << 20  # which is read whole
_LONG_VALUE_BYTES = 16 << 10  # that are worth skipping on a disk
_MOST_PADDING = 8  # after the values, as fastparquet writes
_PAGES_AT_ONCE = 8

Reader: TypeAlias = Callable[[int, int], bytes]  # by an offset that never goes back, and a length


class _Header(NamedTuple):
    """`body` leaves out the `levels` bytes before it, which version 2 does not pack."""

    kind: int
    count: int  # type: ignore[assignment]
    encoding: int
    levels: int
    body: Packed
    checksum: int | None


class _Page(NamedTuple):
    """A coded page has no content, and its `starts` are indices in the dictionary, or NULL."""

    content: Content | None
    starts: Indices
    lengths: Indices
    in_memory: Content | None = None


def chunk_values(file: File, footer: Footer, group: int, number: int, caches: bool) -> "ChunkValues | None":
    chunk, column = footer.row_group(group).column(number), footer.schema.column(number)
    is_usual = chunk.physical_type == "BYTE_ARRAY" and {*chunk.encodings} <= _KNOWN_ENCODINGS
    start, stop = extent(chunk)
    if not (is_usual and chunk.compression in CODECS and 0 < start < stop <= file.size):
        return None
    return None if column.max_repetition_level else ChunkValues(file, footer, group, number, caches)


class ChunkValues:
    """Pages are looked into as their rows are asked for. The footer, which may be large, is not kept."""

    def __init__(self, file: File, footer: Footer, group: int, number: int, caches: bool) -> None:
        chunk = footer.row_group(group).column(number)
        self._file, self._caches, self._rows = file, caches, footer.row_group(group).num_rows
        self._start, self._stop = extent(chunk)
        self._codec = CODECS[chunk.compression][1] or ""
        self._present = footer.schema.column(number).max_definition_level  # the level of a value
        # Walking the headers takes a read for each, one after the other.
        self._indexed_as = (group, number) if chunk.has_offset_index and file.concurrency else None
        self._table: Indices | None = None
        self._kept: dict[int, _Page] = {}
        self._lock = Lock()

    def entry(self) -> tuple[int, str]:
        if self._codec in ("", "snappy"):
            return 1, self._codec
        with _doubting():
            return self._header(self._start, self._stop, self._file.read).count, self._codec

    def first(self, length: int) -> bytes:
        """The start of a value, if one is found without a pass over its page, which may be the whole file."""
        with suppress(Unusual, NotInBlocks), _doubting():
            header = self._header(self._start, self._stop, self._file.read)
            reader, _ = _reader(header, self._file.read, False, [])
            has_levels = self._present and header.kind == _DATA_PAGE
            offset = 4 + int.from_bytes(reader(0, 4), "little") if has_levels else 0
            return reader(offset + 4, length)
        return b""

    def places(self, rows: Indices) -> Iterator[Places]:
        with self._lock, _doubting():
            table = self._table = self._page_table() if self._table is None else self._table
        pages = np.unique(table[:, ROW].searchsorted(rows, "right") - 1).tolist()
        at_once = min(self._file.concurrency, _PAGES_AT_ONCE)
        return overlapped(partial(self._places, table), pages, at_once)

    def _page_table(self) -> Indices:
        """Each data page's first row and its offset, and then the chunk's end."""
        if self._indexed_as:
            table = np.vstack([indexed_pages(self._file, *self._indexed_as), [self._rows, self._stop]])
        elif (walked := chunk_pages(self._file, self._start, self._stop)) is not None:
            table = walked[:, [ROW, OFFSET]]
        else:
            raise Unusual
        is_sound = table[0, ROW] == 0 and table[-1, ROW] == self._rows and table[0, OFFSET] >= self._start
        if not (is_sound and (np.diff(table, axis=0) > 0).all()):
            raise Unusual
        return table

    def _places(self, table: Indices, number: int) -> Places:
        (first, start), (after, stop) = table[number : number + 2].tolist()
        with _doubting():
            content, starts, lengths, in_memory = self._page(start, stop, after - first)
            if content is None:
                content, entries, sizes, _ = self._page(self._start, int(table[0, OFFSET]), None)
                if content is None or starts.max() >= len(entries):
                    raise Unusual
                starts, lengths = np.append(entries, 0)[starts], np.append(sizes, NULL)[starts]
        return Places(first, [content], 0, starts, lengths, in_memory)

    def _page(self, start: int, stop: int, rows: int | None) -> _Page:
        """Without `rows` it is the dictionary. Threads wait for each other where a page is costly."""
        if rows is not None and stop - start <= _SMALL_PAGE_BYTES:
            return self._found(start, stop, rows)
        with self._lock:
            if start not in self._kept:
                self._kept[start] = self._found(start, stop, rows)._replace(in_memory=None)
        return self._kept[start]

    def _found(self, start: int, stop: int, rows: int | None) -> _Page:
        file, is_small = self._file, stop - start <= _SMALL_PAGE_BYTES
        read = InMemory(start, file.read(start, stop - start)).read if is_small else file.read
        header = self._header(start, stop, read)
        body = header.body
        if (header.kind == _DICTIONARY_PAGE) != (rows is None) or rows not in (None, header.count):
            raise Unusual
        in_memory = None

        def find() -> dict[str, Any]:
            nonlocal in_memory
            _check_sum(header, read)
            edges: list[int] = []
            try:
                reader, in_memory = _reader(header, read, is_small, edges)
                found = self._walked(header, read, reader)
            except NotInBlocks:
                edges, in_memory = [], InMemory(0, body.whole(read))
                found = self._walked(header, read, Cursor(iter([in_memory.content])).read)
            return {**found, "edges": np.array(edges, np.int64)}

        if self._caches and not is_small and (body.codec or file.concurrency):
            key = [CACHE_VERSION, start]
            found = cached("values", key, lambda to: save_arrays(to, **find()), load_arrays, files=[file])
        else:
            found = find()
        if "indices" in found:
            return _Page(None, found["indices"], found["indices"])
        if not body.codec:
            return _Page(InPlace(file), found["starts"] + body.start, found["lengths"], in_memory)
        content = SnappyBlocks(body, found["edges"]) if len(found["edges"]) else body
        return _Page(content, found["starts"], found["lengths"], in_memory)

    def _header(self, start: int, stop: int, read: Any) -> _Header:
        length = _HEADER_BYTES
        while True:  # its statistics may hold two whole values
            reader = thrift.Reader(read(start, min(length, stop - start)).data)
            with suppress(IndexError):
                header = reader.struct()
                break
            if length >= stop - start:
                raise Unusual
            length *= 16
        kind, facts = header[1], header[_FACTS[header[1]]]
        is_second = kind == _DATA_PAGE_2
        levels, after = facts[5] if is_second else 0, start + reader.position
        codec = self._codec if not is_second or facts.get(7, True) else ""
        body = Packed(self._file, after + levels, header[3] - levels, header[2] - levels, codec)
        has_usual_levels = not facts[6] if is_second else kind != _DATA_PAGE or facts[3] == _RUNS
        is_whole = min(levels, body.length, body.size, facts[1]) >= 0 and after + header[3] <= stop
        if (
            not is_whole
            or (self._present and not has_usual_levels)
            or not (codec or body.size == body.length)
        ):
            raise Unusual
        body = body if body.length else Packed(self._file, body.start, 0, 0, "")
        return _Header(kind, facts[1], facts[4 if is_second else 2], levels, body, header.get(4))

    def _walked(self, header: _Header, read: Any, reader: Reader) -> dict[str, Any]:
        """The values' starts and lengths within the body, or their indices in the dictionary."""
        count, size, offset = header.count, header.body.size, 0
        if header.kind == _DICTIONARY_PAGE:
            return dict(zip(("starts", "lengths"), _chain(reader, 0, size, count), strict=True))
        levels = read(header.body.start - header.levels, header.levels).tobytes()
        if self._present and header.kind == _DATA_PAGE:
            offset = 4 + int.from_bytes(reader(0, 4), "little")
            if offset > size:
                raise Unusual
            levels = reader(4, offset - 4)
        is_there = run_numbers(levels, self._present.bit_length(), count) == self._present
        starts, lengths = np.zeros(count, np.int64), np.full(count, NULL)
        if header.encoding == _PLAIN:
            starts[is_there], lengths[is_there] = _chain(reader, offset, size, int(is_there.sum()))
            return {"starts": starts, "lengths": lengths}
        stored = reader(offset, min(size - offset, 16 * count + _HEADER_BYTES)) or b"\0"
        if header.encoding not in _CODED or stored[0] > 32:
            raise Unusual
        lengths[is_there] = run_numbers(stored[1:], stored[0], int(is_there.sum()))
        return {"indices": lengths}


def _reader(header: _Header, read: Any, is_small: bool, edges: list[int]) -> tuple[Reader, InMemory | None]:
    """For one pass over a page's body. A small one stays in memory."""
    body = header.body
    if not body.codec and is_small:
        content = read(body.start, body.length)
        return Cursor(iter([content])).read, InMemory(body.start, content)
    if not body.codec and not body.file.concurrency and body.size > header.count * _LONG_VALUE_BYTES:
        return lambda offset, length: read(body.start + offset, length).tobytes(), None
    if not body.codec:
        return Cursor(_stored_pieces(read, body.start, body.length)).read, None
    if not (is_small and body.size <= UNPACKED_WHOLE):
        return Cursor(
            snappy_pieces(body, read, edges) if body.codec == "snappy" else body.pieces()
        ).read, None
    pieces = [*snappy_pieces(body, read, edges)] if body.codec == "snappy" else [body.whole(read)]
    content = pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, np.uint8), *pieces])
    return Cursor(iter([content])).read, InMemory(0, content)


def _stored_pieces(read: Any, start: int, length: int) -> Iterator[Any]:
    return (read(start + at, min(4 * PIECE_BYTES, length - at)) for at in range(0, length, 4 * PIECE_BYTES))


def _chain(reader: Reader, offset: int, size: int, count: int) -> tuple[Indices, Indices]:
    """The starts and lengths of so many values, which must fill the body."""
    edges = array("q", [offset])
    for _ in range(count):
        if offset + 4 > size or len(length := reader(offset, 4)) < 4:
            raise Unusual
        edges.append(offset := offset + 4 + int.from_bytes(length, "little"))
    # Its last byte is read too, so that all of a packed body has been seen.
    if not 0 <= size - offset <= _MOST_PADDING or (size and not reader(size - 1, 1)):
        raise Unusual
    return np.array(edges[:-1], np.int64) + 4, np.diff(edges) - 4


def _check_sum(header: _Header, read: Any) -> None:
    if header.checksum is None:
        return
    found = 0
    for piece in _stored_pieces(read, header.body.start - header.levels, header.levels + header.body.length):
        found = zlib.crc32(piece, found)
    if found != header.checksum % (1 << 32):
        raise DataError(
            f"the page at byte {header.body.start:,} is damaged: its checksum is wrong.",
            path=header.body.file.name,
        )


@contextmanager
def _doubting() -> Iterator[None]:
    """For bytes that make no sense as a header or as levels."""
    try:
        yield
    except (IndexError, KeyError, TypeError, RecursionError, thrift.Nonsense):
        raise Unusual from None
