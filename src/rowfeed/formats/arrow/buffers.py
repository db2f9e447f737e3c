"""Where each column's buffers lie in a record batch. Fields are numbered as in Message.fbs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.arrow.flatbuffers import field_at, followed, number_at, value_of
from rowfeed.storage.file import Bytes, File

CONTINUATION = -1
HEADER_BYTES = 1024  # which most messages' headers fit in
UNPACKED = -1  # in place of a buffer's size, in a batch that is compressed
_CODECS = ("lz4", "zstd")
_NEAR_BYTES = 1 << 10

Keys = tuple[str, ...]


class Column(NamedTuple):
    """A column or a struct's field: the number of its node, and its buffers with those within it."""

    kind: pa.DataType
    node: int
    buffers: range


def has_values_apart(kind: pa.DataType) -> bool:
    return bool(types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind))


class BatchBuffers:
    """The message at `start`. `spans` has each buffer's offset within the body, and its length."""

    def __init__(self, file: File, start: int, stop: int, schema: pa.Schema) -> None:
        head = file.read(start, min(HEADER_BYTES, stop - start))
        skip = 8 if number_at(head, 0, "<i") == CONTINUATION else 4
        size = skip + number_at(head, skip - 4, "<I")
        if size > stop - start:
            raise IndexError("its header is too long")
        self._header = header = head[:size] if size <= len(head) else file.read(start, size)
        self.file, self.body, self._root = file, start + size, followed(header, skip)
        batch = followed(header, field_at(header, self._root, 2) or size)
        self.rows, packing = value_of(header, batch, 0), field_at(header, batch, 3)
        self.codec = _CODECS[value_of(header, followed(header, packing), 0, "B")] if packing else ""
        self.nulls, self.spans = _vector(header, batch, 1, 2)[:, 1], _vector(header, batch, 2, 2)
        self._varying = _vector(header, batch, 4, 1).ravel().tolist()
        self._nodes = self._buffers = 0
        self.columns = dict(self._walked(schema, ()))
        is_sound = (self._nodes, self._buffers) == (len(self.nulls), len(self.spans))
        room = stop - self.body
        if not is_sound or (self.spans < 0).any() or (self.spans[:, 1] > room - self.spans[:, 0]).any():
            raise IndexError("its buffers do not fit its schema and its length")

    def sizes(self) -> dict[str, int]:
        """As stored, by dotted path."""
        leaves = ((keys, one) for keys, one in self.columns.items() if not types.is_struct(one.kind))
        return {".".join(keys): int(self.spans[one.buffers, 1].sum()) for keys, one in leaves}

    def message(self, is_wanted: Callable[[Keys], bool]) -> Bytes:
        """With only the buffers of the wanted columns. Their other fields of bytes have empty values."""
        old, kept, emptied = self.spans.copy(), np.zeros(len(self.spans), np.bool_), []
        for keys, column in self.columns.items():
            if has_values_apart(column.kind) and not is_wanted(keys):
                kept[column.buffers[1:]] = False
                emptied += [column.buffers[1]] if kept[column.buffers[0]] else []
            elif not keys[1:]:
                kept[column.buffers] = is_wanted(keys)
        order = np.flatnonzero(kept & (old[:, 1] > 0))
        order = order[old[order, 0].argsort()]
        offsets, lengths, places = _core.coalesce(old[order, 0], old[order].sum(axis=1), _NEAR_BYTES)
        # Each range starts where it would be aligned in the file, since pyarrow counts on that.
        padded = lengths + -lengths % 8
        shifts = (padded.cumsum() - padded) - (lengths.cumsum() - lengths)
        zeros = 8 + 16 * (self.rows + 1) if emptied else 0
        header, size = len(self._header), int(padded.sum())
        self.spans[:] = 0
        self.spans[order, 0] = places + shifts[lengths.cumsum().searchsorted(places, "right")]
        self.spans[order, 1], self.spans[emptied] = old[order, 1], (size, zeros)
        message = np.zeros(header + size + zeros, np.uint8)
        message[:header], self.spans[:] = self._header, old
        self.file.read_ranges(self.body + offsets, padded, message[header:])
        if emptied and self.codec:
            message[header + size :][:8] = np.array([UNPACKED], "<i8").view(np.uint8)
        if at := field_at(message, self._root, 3):
            message[at : at + 8] = np.array([size + zeros], "<i8").view(np.uint8)
        return message

    def _walked(self, fields: Iterable[pa.Field], keys: Keys) -> Iterator[tuple[Keys, Column]]:
        """A struct comes before its fields."""
        for field in fields:
            kind, node, first = field.type, self._nodes, self._buffers
            while isinstance(kind, pa.BaseExtensionType):
                kind = kind.storage_type
            self._nodes, self._buffers = node + 1, first + self._own_buffers(kind)
            inner = [*self._walked(map(kind.field, range(kind.num_fields)), (*keys, field.name))]
            if not first <= self._buffers <= len(self.spans):
                raise IndexError("it has too few buffers")
            yield (*keys, field.name), Column(kind, node, range(first, self._buffers))
            yield from inner if types.is_struct(kind) else ()

    def _own_buffers(self, kind: pa.DataType) -> int:
        if types.is_binary_view(kind) or types.is_string_view(kind):
            return 2 + int(self._varying.pop(0))
        lacks_validity = types.is_null(kind) or types.is_union(kind) or types.is_run_end_encoded(kind)
        return int(kind.num_buffers - lacks_validity)


def _vector(header: Bytes, table: int, number: int, width: int) -> Indices:
    """A view of a vector of `width` longs each."""
    at = field_at(header, table, number)
    start = followed(header, at) if at else 0
    size = 8 * width * number_at(header, start, "<I") if at else 0
    if start + 4 + size > len(header):
        raise IndexError("its header is too short")
    found: Any = header[start + 4 :][:size].view("<i8").reshape(-1, width)
    return found  # type: ignore[no-any-return]
