"""NumPy's `.npy` files."""

from tokenize import TokenError

from numpy.lib import format as npy_format

from rowfeed.errors import DataError, counted, printable, warn
from rowfeed.formats.arrays.stored import FlatArray, StoredArray
from rowfeed.storage.file import File
from rowfeed.storage.watched import WatchedFile

SUFFIXES = (".npy",)


def open_npy(file: File, name: str) -> FlatArray:
    """The file's array, under the name `name`."""
    with WatchedFile(file) as watched, watched.open() as stream:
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
    array = FlatArray(file, name, shape, dtype, offset, by_column)
    _doubt_end(array, offset + array.rows * array.row_bytes)
    return array


def _doubt_end(array: StoredArray, end: int) -> None:
    file, mark = array.file, npy_format.MAGIC_PREFIX
    if not (extra := file.size - end):
        return
    if file.read(end, min(extra, len(mark))).tobytes() == mark:
        cause = "another array follows, as after a second `numpy.save`. Save each array to a file of its own"
    else:
        cause = f"{extra:,} more bytes follow. If they are rows, save the array again with its whole shape"
    warn(
        f"{printable(file.name)}: only the {counted(array.rows, 'row')} in its header are read, and {cause}."
    )
