"""What is asked of h5py. It is kept within one file: left to open others, HDF5 gives zeros or crashes."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices, runs_of
from rowfeed.errors import DataError, import_extra, quoted
from rowfeed.formats.arrays.chunks import DEFLATE, SHUFFLE, chunk_table
from rowfeed.formats.arrays.handles import with_handle
from rowfeed.formats.arrays.item import Item
from rowfeed.formats.arrays.packing import packing_attributes
from rowfeed.formats.arrays.selections import stored_selection
from rowfeed.formats.arrays.stored import StoredArray, copy_rows
from rowfeed.storage.cache import cached
from rowfeed.storage.file import File
from rowfeed.storage.local import CachedFile

MOST_KEYS = 1000
MOST_LINKS = 16  # on the way to one array, as in HDF5
_VERSION = 3  # of the facts

Shapes: TypeAlias = dict[str, tuple[int, ...]]


def item_at(file: File, key: str) -> Item:
    """It is kept in the cache, so opening the file again needs no h5py."""

    def build(folder: Path) -> None:
        def note(handle: Any) -> None:
            facts = _facts(handle, key, file)
            if "filters" in facts:
                chunk_table(handle[key], bool(facts["filters"])).tofile(folder / "chunks")
            (folder / "array.json").write_text(json.dumps(facts))

        with_handle(file, note)

    def load(folder: Path) -> Item:
        facts = json.loads((folder / "array.json").read_text())
        return Item(file, key, facts, CachedFile(folder / "chunks") if "filters" in facts else None)

    return cached("hdf5-index", [key, _VERSION], build, load, files=[file])


def contents(file: File, group: str = "/") -> tuple[Shapes, list[str]]:
    """The shapes of a group's arrays, each under its first key, and the keys of its links to other files."""
    h5l, seen = _h5py().h5l, set[int]()
    shapes: Shapes = {}
    links: list[str] = []

    def visit(top: Any, name: bytes, link: Any) -> bool | None:
        key = name.decode(errors="backslashreplace")
        if link.type == h5l.TYPE_EXTERNAL:
            links.append(key)
        elif link.type == h5l.TYPE_HARD and link.u not in seen and (shape := _shape(top[name])):
            shapes[key] = shape
            seen.add(link.u)
        return len(shapes) + len(links) == MOST_KEYS or None

    def visit_all(handle: Any) -> None:
        top = handle[group]
        top.id.links.visit(partial(visit, top), info=True)

    with_handle(file, visit_all)
    return shapes, links


class LibraryArray(StoredArray):
    """What only HDF5 itself can decode: other filters, checksums, strings of any length.

    With a `box`, it is that part of the array.
    """

    def __init__(self, item: Item, box: Sequence[int | slice] = ()) -> None:
        box = box or [slice(0, size) for size in item.shape]
        kept = [(axis, side) for axis, side in enumerate(box) if isinstance(side, slice)]
        shape = [side.stop - side.start for _, side in kept]
        super().__init__(item.file, item.key, shape, item.dtype)
        axis, side = kept[0]
        self._before, self._first, self._after = box[:axis], side.start, box[axis + 1 :]
        self.chunk_rows = item.facts["chunks"][axis] if item.facts["chunks"] else 1

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        self.file.check_unchanged()
        with_handle(self.file, partial(self._copy, rows + self._first, out))
        self.file.check_unchanged()

    def _copy(self, rows: Indices, out: NDArray[Any], handle: Any) -> None:
        span = max(1, self.fetch_bytes // max(1, self.row_bytes * self.chunk_rows)) * self.chunk_rows
        array = handle[self.name]
        array = array if array.shape else array[...].reshape(1)
        for part in runs_of(rows // span):
            starts, counts, places = _core.coalesce(rows[part], rows[part] + 1, self.chunk_rows - 1)
            pieces = [array[*self._before, run, *self._after] for run in map(slice, starts, starts + counts)]
            copy_rows(np.concatenate(pieces), places, out[part])


def circular(file: File, key: str) -> DataError:
    return DataError(f"{quoted(key)} leads back to itself.", path=file.name)


def _h5py() -> Any:
    return import_extra("h5py", "hdf5")


def _facts(handle: Any, key: str, file: File) -> dict[str, Any]:
    """The key is followed a step at a time, so that it stops at a link to another file."""
    h5py, item, steps = _h5py(), handle, key.split("/")
    soft: list[str] = []
    own_steps = len(steps)  # how many of the last steps are the key's, and not a link's
    while steps:
        step, is_own = steps.pop(0), len(steps) < own_steps
        own_steps -= is_own
        if step in ("", "."):
            continue
        if not (isinstance(item, h5py.Group) and item.id.links.exists(step.encode())):
            return {} if is_own else {"link": [".", soft[-1]], "broken": True}
        link = item.get(step, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            return {"link": [link.filename, "/".join([link.path, *steps])]}
        if not isinstance(link, h5py.SoftLink):
            item = item[step]
        elif len(soft) == MOST_LINKS:
            raise circular(file, key)
        else:
            soft.append(link.path)
            item, steps = handle if link.path.startswith("/") else item, [*link.path.split("/"), *steps]
    if (shape := _shape(item)) is None:
        return {"group": True} if isinstance(item, h5py.Group) else {}
    attributes = packing_attributes(item.attrs, item.dtype)
    facts = {"shape": shape, "dtype": item.dtype.str, "chunks": item.chunks, "attributes": attributes}
    try:
        return facts | _storage(item, handle)
    except NotImplementedError as error:
        advice = "Copy it into a plain array, as with h5repack."
        raise DataError(f"{quoted(key)} cannot be read: {error}. {advice}", path=file.name) from None


def _shape(item: Any) -> tuple[int, ...] | None:
    """That of a virtual array as it was stored. Asked for the present one, HDF5 would open its sources."""
    if not isinstance(item, _h5py().Dataset):
        return None
    has_sources = item.is_virtual and (properties := item.id.get_create_plist()).get_virtual_count()
    shape: tuple[int, ...] | None = properties.get_virtual_vspace(0).shape if has_sources else item.shape
    return shape


def _storage(array: Any, handle: Any) -> dict[str, Any]:
    """`mappings`, raw `segments`, an `offset`, the `filters` of chunks, or nothing if h5py must read it."""
    properties, is_plain = array.id.get_create_plist(), array.dtype.kind in "biufS"
    has_fill = is_plain and properties.fill_value_defined() == _h5py().h5d.FILL_VALUE_USER_DEFINED
    fill = list(np.array(array.fillvalue, array.dtype).tobytes()) if has_fill else [0] * array.dtype.itemsize
    if array.is_virtual:
        return {
            "fill": fill,
            "mappings": [_mapping(properties, n) for n in range(properties.get_virtual_count())],
        }
    as_numpy = is_plain and array.id.get_type() == _h5py().h5t.py_create(array.dtype, logical=True)
    if array.external:
        if not as_numpy:
            raise NotImplementedError("it lies in raw files, in a type that NumPy lacks")
        return {"segments": array.external}
    # Versions of HDF5 disagree on whether a chunk's offset counts the user block.
    if not as_numpy or handle.userblock_size:
        return {}
    filters = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
    if array.chunks and filters in ([], [DEFLATE], [SHUFFLE], [SHUFFLE, DEFLATE]):
        # HDF5 may list chunks at the wrong places where the one unlimited axis is not the first.
        is_listed = array.maxshape.count(None) != 1 or array.maxshape[0] is None
        return {"filters": filters, "fill": fill} if is_listed else {}
    offset = array.id.get_offset()
    return {} if offset is None else {"offset": offset}


def _mapping(properties: Any, number: int) -> list[Any]:
    return [
        properties.get_virtual_filename(number),
        properties.get_virtual_dsetname(number),
        stored_selection(properties.get_virtual_vspace(number)),
        stored_selection(properties.get_virtual_srcspace(number)),
    ]
