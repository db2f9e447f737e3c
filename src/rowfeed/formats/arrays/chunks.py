"""HDF5's plain and gzip chunks, read by range and inflated without h5py's lock."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices, runs_of
from rowfeed.errors import DataError, import_extra
from rowfeed.formats.arrays.item import Item
from rowfeed.formats.arrays.stored import FlatArray, StoredArray, copy_rows
from rowfeed.storage.file import Bytes, File

DEFLATE, SHUFFLE = 1, 2  # HDF5's numbers for these filters
_NONE_APPLIED = 0b11
_KEPT_BAND_BYTES = 32 << 20


def chunk_grid(shape: Sequence[int], chunks: Sequence[int]) -> list[int]:
    return [-(-size // step) for size, step in zip(shape, chunks, strict=True)]


def chunk_table(array: Any, is_filtered: bool) -> Indices:
    """The `chunks` of a `ChunkedArray`, for an array of h5py's."""
    steps = array.chunks
    table = np.zeros((*chunk_grid(array.shape, steps), 3), "<i8")

    def note(chunk: Any) -> None:
        place = tuple(start // step for start, step in zip(chunk.chunk_offset, steps, strict=True))
        table[place] = chunk.byte_offset, chunk.size, chunk.filter_mask

    array.id.chunk_iter(note)
    if is_filtered:
        _mark_unfiltered_edges(array, table)
    return table


def _mark_unfiltered_edges(array: Any, table: Indices) -> None:
    """A writer may exempt all chunks that overhang from the filters. Neither their masks nor h5py say so."""
    steps, is_edge = np.array(array.chunks), table[..., 1] > 0
    is_edge[tuple(map(slice, array.shape // steps))] = False
    if (table[is_edge, 1] != steps.prod() * array.dtype.itemsize).any():
        return
    for corner in np.argwhere(is_edge) * steps:
        values = array[tuple(map(slice, corner, corner + steps))]
        stored = np.frombuffer(array.id.read_direct_chunk(tuple(corner.tolist()))[1], array.dtype)
        if stored.reshape(steps)[tuple(map(slice, values.shape))].tobytes() != values.tobytes():
            return
    table[is_edge, 2] = _NONE_APPLIED


class ChunkedArray(StoredArray):
    """An array cut into a grid of chunks. A band is all the chunks over one range of rows.

    `chunks` holds `[bands, chunks in a band, 3]`: a chunk's offset, its size (0 if it was never written, so
    that it holds the fill value), and a bit for each filter that was not applied to it.
    """

    def __init__(self, item: Item, chunks: File) -> None:
        super().__init__(item.file, item.key, item.shape, dtype := item.dtype)
        chunk_shape, filters = item.facts["chunks"], item.facts["filters"]
        bands, *across = chunk_grid(item.shape, chunk_shape)
        self.chunk_rows = chunk_shape[0]
        self._chunk_shape, self._chunk_bytes = tuple(chunk_shape), prod(chunk_shape) * dtype.itemsize
        self._undone = list(enumerate(filters))[::-1]
        self._fill = item.fill
        self._table = FlatArray(chunks, item.key, (bands, prod(across), 3), np.dtype("<i8"))

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        if not out.size:
            return
        band = int(rows[0]) // self.chunk_rows
        few = rows[-1] // self.chunk_rows == band and 2 * len(rows) <= self.chunk_rows
        if few and not self.file.concurrency and self.chunk_rows * self.row_bytes <= _KEPT_BAND_BYTES:
            self.file.check_unchanged()
            copy_rows(_whole_band(self, band), rows % self.chunk_rows, out)
        else:
            self.decode(rows, out)

    def decode(self, rows: Indices, out: NDArray[Any]) -> None:
        bands, within = np.divmod(rows, self.chunk_rows)
        runs = runs_of(bands)
        chunks = self._chunks(self._table[bands[[run.start for run in runs]]].reshape(-1, 3))
        tiles = self._tiles()
        for run in runs:
            for place, extent in tiles:
                if (chunk := next(chunks)) is None:
                    first = int(bands[run.start]) * self.chunk_rows
                    raise DataError(
                        "the chunk that holds this row is damaged.",
                        path=self.file.name,
                        row=first,
                        column=self.name,
                    )
                copy_rows(chunk[:, *extent], within[run], out[run, *place])

    def _tiles(self) -> list[tuple[tuple[slice, ...], tuple[slice, ...]]]:
        """For each chunk of a band, its place in a row, and the part of it that does not overhang."""
        steps = self._chunk_shape[1:]
        corners = product(*(range(0, size, step) for size, step in zip(self.row_shape, steps, strict=True)))
        return [
            (
                tuple(slice(start, start + step) for start, step in zip(corner, steps, strict=True)),
                tuple(slice(size - start) for start, size in zip(corner, self.row_shape, strict=True)),
            )
            for corner in corners
        ]

    def _chunks(self, entries: Indices) -> Iterator[NDArray[Any] | None]:
        """Each of these chunks decoded, or None for one that is damaged."""
        deflate = import_extra("deflate", "hdf5")
        for group in runs_of(np.cumsum(entries[:, 1]) // self.fetch_bytes):
            stored = self.file.read_ranges(entries[group, 0], entries[group, 1])
            for _, size, skipped in entries[group].tolist():
                try:
                    yield self._decoded(stored[:size], skipped, deflate)
                except (deflate.DeflateError, ValueError):
                    yield None
                stored = stored[size:]

    def _decoded(self, data: Bytes, skipped: int, deflate: Any) -> NDArray[Any]:
        if not len(data):
            return np.broadcast_to(self._fill.view(self.dtype), self._chunk_shape)
        for position, kind in self._undone:
            if skipped >> position & 1:
                continue
            if kind == DEFLATE:
                data = np.frombuffer(deflate.zlib_decompress(data, self._chunk_bytes), np.uint8)
            elif self.dtype.itemsize > 1:
                data = np.stack(list(data.reshape(self.dtype.itemsize, -1)), axis=1).reshape(-1)
        return data.view(self.dtype).reshape(self._chunk_shape)


@lru_cache(maxsize=1)
def _whole_band(array: ChunkedArray, band: int) -> NDArray[Any]:
    """Kept, so that `data[0]`, `data[1]`, ... does not inflate the same chunks for every row."""
    rows = np.arange(band * array.chunk_rows, min((band + 1) * array.chunk_rows, array.rows))
    values = np.empty((len(rows), *array.row_shape), array.native_dtype)
    array.decode(rows, values)
    return values
