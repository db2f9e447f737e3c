"""Files of records of one size in the cache folder, written in any order and read by range."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowfeed.arrays import Indices
from rowfeed.storage.local import CachedFile

RUN_RECORDS = 1 << 18  # of a few bytes each, handled at once


class RecordFile:
    """It pickles, and is safe on threads."""

    def __init__(self, path: Path, dtype: np.dtype[Any]) -> None:
        self._file, self.dtype = CachedFile(path), dtype

    def __len__(self) -> int:
        return self._file.size // self.dtype.itemsize

    def read(self, starts: ArrayLike, counts: ArrayLike) -> NDArray[Any]:
        """Runs of records, end to end."""
        offsets, lengths = (np.atleast_1d(one) * self.dtype.itemsize for one in (starts, counts))
        return self._file.read_ranges(offsets, lengths).view(self.dtype)

    def at(self, places: Indices) -> NDArray[Any]:
        """Records in any order, in the shape of `places`."""
        pages, which = np.unique(places.ravel() >> 6, return_inverse=True)
        found = self.read(pages << 6, np.minimum(64, len(self) - (pages << 6)))
        return found[which << 6 | places.ravel() & 63].reshape(places.shape)

    def runs(self, size: int = RUN_RECORDS, overlap: int = 0) -> Iterator[tuple[int, NDArray[Any]]]:
        """All records, and where each run starts. A run ends with the next one's first `overlap`."""
        for start in range(0, len(self), size):
            yield start, self.read(start, min(size + overlap, len(self) - start))


def write_at(file: BinaryIO, places: Indices, records: NDArray[Any]) -> None:
    """Put each record in its place, with one write for each run of neighbours."""
    size = records.itemsize
    if (places[1:] < places[:-1]).any():
        order = np.argsort(places)
        places, records = places[order], records.view(f"V{size}")[order]
    firsts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
    content, edges = records.view(np.uint8).data, (np.append(firsts, len(places)) * size).tolist()
    for offset, start, stop in zip((places[firsts] * size).tolist(), edges, edges[1:], strict=False):
        file.seek(offset)
        file.write(content[start:stop])
