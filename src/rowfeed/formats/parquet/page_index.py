"""Where a chunk's pages lie, by the index that some writers store. pyarrow does not say where that is."""

from functools import lru_cache

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.formats.parquet.footers import MAGIC
from rowfeed.formats.parquet.thrift import STRUCT, Reader
from rowfeed.storage.file import File

_GROUPS = 4  # fields are numbered as in parquet.thrift


def indexed_pages(file: File, group: int, number: int) -> Indices:
    """Each data page's first row and its offset. Bad bytes raise what a `Reader` does, or `KeyError`."""
    offset, length = _indexes(file, number)[group].tolist()
    if not 0 < offset < offset + length <= file.size:
        raise IndexError
    pages = Reader(file.read(offset, length).data).struct()[1]
    return np.array([(page[3], page[1]) for page in pages], np.int64).reshape(-1, 2)


@lru_cache(1024)
def _indexes(file: File, number: int) -> Indices:
    """The offset and length of this column's index, in each group."""
    end = file.size - 4 - len(MAGIC)
    size = int.from_bytes(file.read(end, 4).data, "little")
    groups = Reader(file.read(end - size, size).data).value(STRUCT)[_GROUPS]
    return np.array([[group[1][number].get(field, 0) for field in (4, 5)] for group in groups], np.int64)
