"""HDF5. h5py finds where an array's bytes lie; plain and gzip arrays are then read without its lock."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError, import_extra, printable, quoted
from rowfeed.formats.arrays.packing import packing_attributes
from rowfeed.formats.arrays.stored import FlatArray, StoredArray, copy_rows, runs_of
from rowfeed.storage.cache import cached
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.local import CachedFile

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_MOST_KEYS = 1000
DEFLATE, SHUFFLE = 1, 2  # HDF5's numbers for these filters
_KEPT_BAND_BYTES = 32 << 20


def list_arrays(file: File) -> dict[str, tuple[int, ...]]:
    """The shapes of the file's arrays by key, up to a thousand of them."""
    shapes = {}

    def visit(key: str, item: Any) -> bool | None:
        if getattr(item, "shape", None):
            shapes[key] = item.shape
        return len(shapes) == _MOST_KEYS or None

    with _opened(file) as handle:
        handle.visititems(visit)
    return shapes


def describe_arrays(shapes: dict[str, tuple[int, ...]]) -> str:
    shown = [f"{quoted(key)} {shape}" for key, shape in shapes.items()]
    return ", ".join(shown[:20]) + (" and more" if len(shown) > 20 else "") or "no arrays"


def open_hdf5(file: File, key: str) -> StoredArray:
    """The array at `key`. Where its bytes lie is kept in the cache, so opening it again needs no h5py."""

    def build(folder: Path) -> None:
        with _opened(file) as handle:
            array = handle.get(key)
            if getattr(array, "shape", None) is None:
                raise DataError(
                    f"there is no array {quoted(key)}. The file has {describe_arrays(list_arrays(file))}.",
                    path=file.name,
                )
            storage = _storage(array, handle)
            if "filters" in storage:
                _chunk_table(array).tofile(folder / "chunks")
            facts = {"shape": array.shape, "dtype": array.dtype.str, "chunks": array.chunks, **storage}
            facts["attributes"] = packing_attributes(array.attrs, array.dtype)
        (folder / "array.json").write_text(json.dumps(facts))

    def load(folder: Path) -> StoredArray:
        facts = json.loads((folder / "array.json").read_text())
        array = stored(folder, facts)
        array.attributes = facts["attributes"]
        return array

    def stored(folder: Path, facts: dict[str, Any]) -> StoredArray:
        shape, dtype, chunks = facts["shape"], np.dtype(facts["dtype"]), facts["chunks"]
        if "offset" in facts:
            return FlatArray(file, key, shape, dtype, facts["offset"])
        if "filters" not in facts:
            array = _LibraryArray(file, key, shape, dtype)
            array.chunk_rows = chunks[0] if chunks else 1
            return array
        bands, *across = _grid(shape, chunks)
        table = FlatArray(CachedFile(folder / "chunks"), key, (bands, prod(across), 3), np.dtype("<i8"))
        fill = np.array(facts["fill"], np.uint8)
        return ChunkedArray(file, key, shape, dtype, chunks, facts["filters"], fill, table)

    return cached("hdf5-index", [key, "with attributes"], build, load, files=[file])


class _LibraryArray(StoredArray):
    """What only HDF5 itself can decode: other filters, checksums, virtual arrays, strings of any length.

    The file is open only during a read, so no handle crosses a fork or keeps others from writing.
    """

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        self.file.check_unchanged()
        span = max(1, self.fetch_bytes // max(1, self.row_bytes * self.chunk_rows)) * self.chunk_rows
        with _opened(self.file) as handle:
            array = handle[self.name]
            for part in runs_of(rows // span):
                starts, counts, places = _core.coalesce(rows[part], rows[part] + 1, self.chunk_rows - 1)
                pieces = [array[start : start + count] for start, count in zip(starts, counts, strict=True)]
                copy_rows(np.concatenate(pieces), places, out[part])
        self.file.check_unchanged()


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5")
    with ExitStack() as stack:
        try:
            yield stack.enter_context(h5py.File(file.path or stack.enter_context(file.open()), "r"))
        except (OSError, RuntimeError) as error:
            if getattr(error, "errno", None):
                raise
            hint = " For Blosc, LZ4 or Zstandard, import hdf5plugin first." if "plugin" in str(error) else ""
            raise DataError(
                f"HDF5 cannot read this: {printable(str(error))}.{hint}", path=file.name
            ) from None


def _storage(array: Any, handle: Any) -> dict[str, Any]:
    """An `offset` for contiguous values, `filters` and `fill` for chunks, or nothing if h5py must read it."""
    properties = array.id.get_create_plist()
    filters = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
    as_numpy = array.dtype.kind in "biufS" and array.id.get_type() == import_extra(
        "h5py", "hdf5"
    ).h5t.py_create(array.dtype, logical=True)
    # Versions of HDF5 disagree on whether a chunk's offset counts the user block.
    if not as_numpy or array.file != handle or handle.userblock_size or properties.get_external_count():
        return {}
    if array.chunks and filters in ([], [DEFLATE], [SHUFFLE], [SHUFFLE, DEFLATE]):
        return {"filters": filters, "fill": list(np.array(array.fillvalue, array.dtype).tobytes())}
    offset = array.id.get_offset()
    return {} if offset is None else {"offset": offset}


def _grid(shape: tuple[int, ...], chunks: tuple[int, ...]) -> list[int]:
    return [-(-size // step) for size, step in zip(shape, chunks, strict=True)]


def _chunk_table(array: Any) -> Indices:
    steps = array.chunks
    table = np.zeros((*_grid(array.shape, steps), 3), "<i8")

    def note(chunk: Any) -> None:
        place = tuple(start // step for start, step in zip(chunk.chunk_offset, steps, strict=True))
        table[place] = chunk.byte_offset, chunk.size, chunk.filter_mask

    array.id.chunk_iter(note)
    return table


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
