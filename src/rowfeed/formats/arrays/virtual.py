"""Arrays whose values are those of other arrays, or of raw files."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.arrays.item import Item
from rowfeed.formats.arrays.selections import Axis, index_of
from rowfeed.formats.arrays.stored import FlatArray, StoredArray
from rowfeed.storage.file import Bytes, File

_SOURCE_BYTES = 64 << 20  # read from one source at a time


class LinkedArray(StoredArray):
    """`target`, under a name in another file."""

    def __init__(self, file: File, name: str, target: StoredArray) -> None:
        super().__init__(file, name, target.shape, target.dtype)
        self._target, self.chunk_rows, self.attributes = target, target.chunk_rows, target.attributes

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        self._target.read(rows, out)


class RawArray(FlatArray):
    """Its bytes are those of `segments`, each a file, an offset and a length, end to end."""

    def __init__(self, item: Item, segments: Sequence[tuple[File, int, int]]) -> None:
        StoredArray.__init__(self, item.file, item.key, item.shape, item.dtype)
        self.by_column, self._segments = False, segments
        self._edges = np.cumsum([0, *(length for _, _, length in segments)])

    def _fetch(self, starts: Indices, counts: Indices, out: Bytes | None = None) -> Bytes:
        starts, stops = starts * self.row_bytes, (starts + counts) * self.row_bytes
        out, done = np.empty((stops - starts).sum(), np.uint8) if out is None else out, 0
        for number in range(
            self._edges.searchsorted(starts[0], "right") - 1, self._edges.searchsorted(stops[-1])
        ):
            (file, offset, length), edge = self._segments[number], self._edges[number]
            firsts, ends = (starts - edge).clip(0, length), (stops - edge).clip(0, length)
            done += len(
                file.read_ranges((offset + firsts)[ends > firsts], (ends - firsts)[ends > firsts], out[done:])
            )
        return out


class Piece:
    """The values that `taken` selects in `source` fill those that `filled` selects, both in C's order."""

    def __init__(self, filled: Sequence[Axis], source: StoredArray, taken: Sequence[Axis]) -> None:
        self.filled, self._source, self._taken = filled, source, taken
        self._width, self._source_width = (prod(axis.size for axis in axes[1:]) for axes in (filled, taken))
        rows_for_each = -(-self._width // self._source_width)
        self._step = max(1, _SOURCE_BYTES // max(1, source.row_bytes * rows_for_each))

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        """Into those of the distinct `rows` that it has a part in."""
        places = self.filled[0].count_below(rows)
        own = np.flatnonzero(self.filled[0].count_below(rows + 1) > places)
        for start in range(0, len(own), self._step):
            some = own[start : start + self._step]
            run = slice(some[0], some[-1] + 1) if some[-1] - some[0] < len(some) else some
            source, shape = self._source, [axis.size for axis in self.filled[1:]]
            is_whole = self._width == self._source_width == prod(source.row_shape) == out[0].size
            if (
                is_whole
                and isinstance(run, slice)
                and (source.native_dtype, source.row_shape) == (out.dtype, out.shape[1:])
            ):
                source.read(self._taken[0].at(places[some]), out[run])
            else:
                values = _converted(self._values(places[some]), out.dtype)
                out[index_of(run, self.filled[1:])] = values.reshape(-1, *shape)

    def _values(self, places: Indices) -> NDArray[Any]:
        """`[places, width]`. A row here may be a part of one of the source's, or several."""
        firsts, skipped = np.divmod(places * self._width, self._source_width)
        needed = np.unique(_core.expand_ranges(firsts, -(-(skipped + self._width) // self._source_width)))
        values: NDArray[Any] = self._source[self._taken[0].at(needed)]
        values = values[index_of(slice(0, len(needed)), self._taken[1:])]
        if self._width != self._source_width:
            starts = needed.searchsorted(firsts) * self._source_width + skipped
            values = sliding_window_view(values.ravel(), self._width)[starts]
        return values


class VirtualArray(StoredArray):
    """Where pieces overlap, the later one holds. Where there is none, the value is its fill value."""

    def __init__(self, item: Item, shape: Sequence[int], pieces: Sequence[Piece]) -> None:
        super().__init__(item.file, item.key, shape, item.dtype)
        self._pieces, self._fill = pieces, item.fill.view(self.dtype) if self.dtype.kind in "biufS" else b""
        self._bounds = np.array(
            [(one.filled[0].start, one.filled[0].stop) for one in pieces], np.int64
        ).reshape(-1, 2)

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        if (rows[1:] == rows[:-1]).any():
            distinct, places = np.unique(rows, return_inverse=True)
            out[...] = self[distinct][places]
            return
        out[...] = self._fill
        reach = rows.searchsorted(self._bounds)
        for number in np.flatnonzero(reach[:, 0] < reach[:, 1]).tolist():
            own = slice(*reach[number])
            self._pieces[number].read(rows[own], out[own])


def _converted(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """HDF5 gives the nearest integer that fits, where NumPy would wrap round."""
    if dtype.kind not in "iu" or np.can_cast(values.dtype, dtype):
        return values
    limits = np.iinfo(dtype)
    with np.errstate(invalid="ignore"):
        converted = values.astype(dtype)
    converted[values >= limits.max], converted[values <= limits.min] = limits.max, limits.min
    return converted
