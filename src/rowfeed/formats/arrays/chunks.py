"""HDF5 chunks, fetched by byte range and inflated here, since h5py would hold its one lock throughout."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, import_extra
from rowfeed.formats.arrays.stored import StoredArray, copy_rows, runs_of
from rowfeed.storage.file import Bytes, File

DEFLATE, SHUFFLE = 1, 2  # HDF5's numbers for these filters
_KEPT_BAND_BYTES = 32 << 20


class ChunkedArray(StoredArray):
    """An array cut into a grid of chunks. A band is all the chunks over one range of rows.

    `table` is `[bands, chunks in a band, 3]`: a chunk's offset, its size (0 if it was never written, so
    that it holds `fill`), and a bit for each of `filters` that was not applied to it.
    """

    def __init__(
        self,
        file: File,
        name: str,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        *,
        chunk_shape: Sequence[int],
        filters: Sequence[int],
        fill: Bytes,
        table: StoredArray,
    ) -> None:
        super().__init__(file, name, shape, dtype)
        self.chunk_rows = chunk_shape[0]
        self._chunk_shape, self._chunk_bytes = tuple(chunk_shape), prod(chunk_shape) * dtype.itemsize
        self._undone = list(enumerate(filters))[::-1]
        self._fill, self._table = fill, table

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
