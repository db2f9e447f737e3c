"""NumPy's `.npy` files."""

from tokenize import TokenError

from numpy.lib import format as npy_format

from rowfeed.errors import DataError
from rowfeed.formats.arrays.stored import FlatArray, StoredArray
from rowfeed.storage.file import File

SUFFIXES = (".npy",)


def open_npy(file: File, name: str) -> StoredArray:
    """The file's array, under the name `name`."""
    with file.open() as stream:
        try:
            major, _ = npy_format.read_magic(stream)
            read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
            shape, by_column, dtype = read_header(stream)
        except DataError:
            raise
        except (ValueError, TokenError):
            raise DataError("this is not an array as `numpy.save` writes it.", path=file.name) from None
        offset = stream.tell()
    if dtype.hasobject:
        raise DataError(
            "this array holds pickled Python objects, and loading those can run code. "
            'Save it with a plain type, as in array.astype("float32") or array.astype(str).',
            path=file.name,
        )
    return FlatArray(file, name, shape, dtype, offset, by_column)
