"""Where the values of a column of bytes lie in one of Arrow's record batches. Its offsets say so."""

import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pyarrow import types

from rowfeed.arrays import Indices
from rowfeed.formats.arrow.buffers import UNPACKED, BatchBuffers, Keys, has_values_apart
from rowfeed.formats.arrow.flatbuffers import number_at
from rowfeed.formats.arrow.media.contents import InPlace, Packed
from rowfeed.formats.arrow.media.places import NULL, Content, Places, Unusual

_VIEW = np.dtype([("length", "<i4"), ("prefix", "<i4"), ("buffer", "<i4"), ("offset", "<i4")])
_MOST_INLINE = 12  # bytes of a value that lies in its view
_LONGEST = 2**31 - 1


class BatchValues:
    def __init__(self, buffers: Callable[[], BatchBuffers], keys: Keys) -> None:
        self._buffers, self._keys = buffers, keys
        self._packed: dict[int, Packed] = {}

    def entry(self) -> tuple[int, str]:
        batch = self._batch()
        data = batch.columns[self._keys].buffers[2:]
        return (-(-batch.rows // max(1, len(data))) if batch.codec else 1), batch.codec

    def places(self, rows: Indices) -> Iterator[Places]:
        batch = self._batch()
        column, count = batch.columns[self._keys], batch.rows
        stretches = [self._stretch(batch, number) for number in column.buffers[1:]]
        if types.is_binary_view(column.kind):
            views = _numbers(stretches[0], _VIEW, count)
            lengths = views["length"].astype(np.int64)
            is_inline = lengths <= _MOST_INLINE
            numbers = np.where(is_inline, 0, views["buffer"].astype(np.int64) + 1)
            starts = np.where(is_inline, _VIEW.itemsize * np.arange(count) + 4, views["offset"])
        else:
            kind = np.dtype("<i4" if types.is_binary(column.kind) else "<i8")
            offsets = _numbers(stretches[0], kind, count + 1).astype(np.int64)
            numbers, starts, lengths = np.ones(count, np.int64), offsets[:-1], np.diff(offsets)
        is_there = self._validity(batch)
        numbers, starts, lengths = numbers * is_there, starts * is_there, lengths * is_there
        if min(numbers.min(), starts.min(), lengths.min()) < 0 or numbers.max() >= len(stretches):
            raise Unusual
        origins, sizes = np.array([(0 if one.codec else one.start, one.size) for one in stretches])[numbers].T
        if (lengths > np.minimum(sizes - starts, _LONGEST)).any():
            raise Unusual
        yield Places(
            0, [*map(_content, stretches)], numbers, origins + starts, np.where(is_there, lengths, NULL)
        )

    def _batch(self) -> BatchBuffers:
        try:
            batch = self._buffers()
        except (IndexError, struct.error):
            raise Unusual from None
        if self._keys not in batch.columns or not has_values_apart(batch.columns[self._keys].kind):
            raise Unusual
        return batch

    def _validity(self, batch: BatchBuffers) -> Any:
        """A value is null where a struct round it is."""
        is_there = np.ones(batch.rows, np.bool_)
        for column in (batch.columns[self._keys[: depth + 1]] for depth in range(len(self._keys))):
            if batch.nulls[column.node]:
                bits = _numbers(self._stretch(batch, column.buffers[0]), np.dtype("u1"), -(-batch.rows // 8))
                is_there &= np.unpackbits(bits, count=batch.rows, bitorder="little").view(np.bool_)
        return is_there

    def _stretch(self, batch: BatchBuffers, number: int) -> Packed:
        """The same for every thread, so that one can go on where another stopped."""
        offset, length = batch.spans[number].tolist()
        start, size, codec = batch.body + offset, length, ""
        if batch.codec and length:
            if length < 8 or (size := number_at(batch.file.read(start, 8), 0)) < UNPACKED:
                raise Unusual
            start, length = start + 8, length - 8
            size, codec = (length, "") if size == UNPACKED else (size, batch.codec)
        return self._packed.setdefault(number, Packed(batch.file, start, length, size, codec))


def _content(stretch: Packed) -> Content:
    return stretch if stretch.codec else InPlace(stretch.file)


def _numbers(stretch: Packed, kind: np.dtype[Any], count: int) -> Any:
    if (size := count * kind.itemsize) > stretch.size:
        raise Unusual
    if not stretch.codec:
        return stretch.file.read(stretch.start, size).view(kind)
    return np.frombuffer(stretch.values(np.zeros(1, np.int64), np.array([size]))[0], kind)
