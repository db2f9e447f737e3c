"""HDF5. h5py finds where an array's bytes lie; plain and gzip arrays are then read without its lock."""

from rowfeed.errors import DataError, quoted
from rowfeed.formats.arrays.library import (
    MOST_KEYS,
    Shapes,
    contents,
    item_at,
)
from rowfeed.formats.arrays.opener import Opener
from rowfeed.formats.arrays.stored import StoredArray
from rowfeed.formats.arrays.virtual import LinkedArray
from rowfeed.storage.file import File
from rowfeed.storage.files import Options

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")


def list_arrays(file: File) -> Shapes:
    """The shapes of the file's own arrays by key, up to a thousand of them."""
    return contents(file)[0]


def linked_arrays(file: File, storage_options: Options) -> Shapes:
    """The same for those in other files that its links lead to. A link that leads nowhere has no axes."""
    opener, seen = Opener(storage_options), {(file.identity, "")}
    shapes: Shapes = {}
    links = [(key, file, key) for key in contents(file)[1]]
    for (shown, origin, key), _ in zip(links, range(MOST_KEYS), strict=False):
        try:
            item = opener.followed(origin, key)
        except DataError:
            shapes[shown] = ()
            continue
        if (place := (item.file.identity, item.key.strip("/"))) in seen:
            continue
        seen.add(place)
        if "group" in item.facts:
            own, further = contents(item.file, item.key)
            shapes |= {f"{shown}/{name}": shape for name, shape in own.items()}
            links += [(f"{shown}/{name}", item.file, f"{item.key}/{name}") for name in further]
        elif item.facts["shape"]:
            shapes[shown] = tuple(item.facts["shape"])
    return shapes


def has_array(file: File, key: str) -> bool:
    """A link counts wherever it leads, so that one that is broken is not passed over."""
    return bool({"shape", "link"} & item_at(file, key).facts.keys())


def describe_arrays(shapes: Shapes) -> str:
    shown = [f"{quoted(key)} {shape or '(a broken link)'}" for key, shape in shapes.items()]
    return ", ".join(shown[:20]) + (" and more" if len(shown) > 20 else "") or "no arrays"


def open_hdf5(file: File, key: str, storage_options: Options = None) -> StoredArray:
    """The array at `key`. The other files that it lies in are looked for anew, and are its `sources`."""
    opener = Opener(storage_options)
    item = opener.followed(file, key)
    if "shape" not in item.facts:
        shapes = list_arrays(file) | linked_arrays(file, storage_options)
        raise DataError(
            f"there is no array {quoted(key)}. The file has {describe_arrays(shapes)}.", path=file.name
        )
    if not item.facts["shape"]:
        raise DataError(f"{quoted(key)} is a single value, and has no rows.", path=file.name)
    array = opener.array(item)
    array.attributes = item.facts["attributes"]
    array = array if (item.file, item.key) == (file, key) else LinkedArray(file, key, array)
    array.sources = [file for _, file in sorted(opener.files.found.items())]
    return array
