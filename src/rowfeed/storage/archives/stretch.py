"""`Stretch`: a part of an archive as a file of its own."""

import numpy as np
from numpy.typing import NDArray

from rowfeed.storage.file import Bytes, File


class Stretch(File):
    """`place` is the head of the URL that opens it, such as "tar://ants/7.jpg"."""

    def __init__(self, archive: File, name: str, place: str, start: int, size: int) -> None:
        self._archive, self._start, self.name, self.size = archive, start, name, size
        self.location, self.version = f"{place}::{archive.location}", archive.version
        self.concurrency = archive.concurrency

    def check_unchanged(self) -> None:
        self._archive.check_unchanged()

    def _read_into(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64], out: Bytes) -> int:
        if (offsets + lengths)[lengths > 0].max() > self.size:
            return 0
        return len(self._archive.read_ranges(offsets + self._start, lengths, out))
