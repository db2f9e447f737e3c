"""Arrays that lie in a file, read by rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices, runs_of
from rowfeed.errors import DataError, quoted
from rowfeed.storage.file import Bytes, File
from rowfeed.table.table import spans

# How much is fetched at a time: what the processor's cache holds, or enough to hide a network's latency.
_LOCAL_BYTES, _REMOTE_BYTES = 2 << 20, 16 << 20


class StoredArray(ABC):
    """One array in one file. `dtype` is the stored one, so it may be big-endian."""

    chunk_rows = 1  # reading one row costs as much as reading this many
    attributes: Mapping[str, list[float]] = {}  # those that say what its values stand for
    is_unpacked = False
    sources: Sequence[File] = ()  # the other files that its values depend on

    def __init__(self, file: File, name: str, shape: Sequence[int], dtype: np.dtype[Any]) -> None:
        if not shape:
            raise DataError(f"{quoted(name)} is a single value, and has no rows.", path=file.name)
        self.file, self.name, self.dtype = file, name, dtype
        self.shape, self.rows, self.row_shape = tuple(shape), shape[0], tuple(shape[1:])
        self.row_bytes = dtype.itemsize * prod(self.row_shape)
        self.fetch_bytes = _REMOTE_BYTES if file.concurrency else _LOCAL_BYTES

    @property
    def native_dtype(self) -> np.dtype[Any]:
        return self.dtype.newbyteorder("=")

    @abstractmethod
    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        """`out[:] = array[rows]`, for rows that ascend and may repeat."""

    def __getitem__(self, rows: Indices) -> NDArray[Any]:
        out = np.empty((len(rows), *self.row_shape), self.native_dtype)
        self.read(rows, out)
        return out


class FlatArray(StoredArray):
    """Uncompressed values from `offset` on, row after row or, with `by_column`, in Fortran's order."""

    def __init__(
        self,
        file: File,
        name: str,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        offset: int = 0,
        by_column: bool = False,
    ) -> None:
        super().__init__(file, name, shape, dtype)
        self.offset, self.by_column = offset, by_column
        if (needed := offset + self.rows * self.row_bytes) > file.size:
            raise DataError(
                f"an array of shape {tuple(shape)} needs {needed:,} bytes, and the file has {file.size:,}. "
                "Was it cut short?",
                path=file.name,
            )

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        if not out.size:
            return
        cell_bytes = self.dtype.itemsize if self.by_column else self.row_bytes
        # A gap is read through where that is cheaper than another request.
        gap = (32 << 10 if self.file.concurrency else 2 << 10) // cell_bytes
        starts, counts, places = _core.coalesce(rows, rows + 1, gap)
        as_stored = not self.by_column and out.dtype == self.dtype and out.flags.c_contiguous
        if as_stored and (np.diff(places) == 1).all():
            self._fetch(starts, counts, out.reshape(-1).view(np.uint8))
            return
        for part in runs_of(places // max(1, 2 * self.fetch_bytes // self.row_bytes)):
            starts, counts, places = _core.coalesce(rows[part], rows[part] + 1, gap)
            values = self._fetch(starts, counts).view(self.dtype)
            values = values.reshape((-1, *self.row_shape), order="F" if self.by_column else "C")
            copy_rows(values, places, out[part])

    def _fetch(self, starts: Indices, counts: Indices, out: Bytes | None = None) -> Bytes:
        if not self.by_column:
            return self.file.read_ranges(self.offset + starts * self.row_bytes, counts * self.row_bytes, out)
        columns, size = prod(self.row_shape), self.dtype.itemsize
        cells = np.add.outer(np.arange(columns) * self.rows, starts).ravel()
        return self.file.read_ranges(self.offset + cells * size, np.tile(counts * size, columns))


class JoinedArrays:
    """The same array of several files, end to end."""

    def __init__(self, parts: Sequence[StoredArray]) -> None:
        self.parts = parts
        self.ends = np.cumsum([part.rows for part in parts])
        self.name, self.row_shape = parts[0].name, parts[0].row_shape
        self.files = [part.file for part in parts]
        self.sources = [file for part in parts for file in part.sources]

    def __len__(self) -> int:
        return int(self.ends[-1])

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        done = 0
        for number, own_rows in spans(rows, self.ends):
            self.parts[number].read(own_rows, out[done : done + len(own_rows)])
            done += len(own_rows)


def copy_rows(values: NDArray[Any], rows: Indices, out: NDArray[Any]) -> None:
    """`out[:] = values[rows]`, with no copy between where the two are laid out alike."""
    alike = values.dtype == out.dtype and values.flags.c_contiguous and out.flags.c_contiguous
    if alike and values.dtype.kind in "iuf":
        _core.gather(values, rows, out)
    else:
        out[...] = values[rows]
