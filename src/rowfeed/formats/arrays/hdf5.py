"""HDF5 files. h5py finds where an array's bytes lie; plain and gzip arrays are then read without it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError, import_extra, printable, quoted
from rowfeed.formats.arrays.chunks import DEFLATE, SHUFFLE, ChunkedArray
from rowfeed.formats.arrays.stored import FlatArray, StoredArray, copy_rows, runs_of
from rowfeed.storage.cache import cached
from rowfeed.storage.file import File
from rowfeed.storage.files import local_file

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_MOST_KEYS = 1000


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
        (folder / "array.json").write_text(json.dumps(facts))

    def load(folder: Path) -> StoredArray:
        facts = json.loads((folder / "array.json").read_text())
        shape, dtype, chunks = facts["shape"], np.dtype(facts["dtype"]), facts["chunks"]
        if "offset" in facts:
            return FlatArray(file, key, shape, dtype, facts["offset"])
        if "filters" not in facts:
            array = _LibraryArray(file, key, shape, dtype)
            array.chunk_rows = chunks[0] if chunks else 1
            return array
        bands, *across = _grid(shape, chunks)
        table = FlatArray(local_file(folder / "chunks"), key, (bands, prod(across), 3), np.dtype("<i8"))
        fill = np.array(facts["fill"], np.uint8)
        return ChunkedArray(
            file, key, shape, dtype, chunk_shape=chunks, filters=facts["filters"], fill=fill, table=table
        )

    return cached("hdf5-index", key, build, load, files=[file])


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
