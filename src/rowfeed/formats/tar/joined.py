"""Many files as one, since a shuffled batch may have each of its rows from another shard."""

from collections.abc import Sequence

import numpy as np

from rowfeed.arrays import Indices, runs_of
from rowfeed.storage.file import Bytes, File, overlapped
from rowfeed.table.table import name_of

_FILES_AT_ONCE = 8


class JoinedFiles(File):
    """`files` end to end, from their `starts` on. No range may cross from one into the next."""

    def __init__(self, files: Sequence[File]) -> None:
        self.files, self.name = files, name_of(files)
        edges = np.cumsum([0, *(file.size for file in files)])
        self.starts, self.size = edges[:-1], int(edges[-1])
        self.concurrency = max(file.concurrency for file in files)

    def numbers(self, offsets: Indices) -> Indices:
        """Of the files that these lie in."""
        return self.starts.searchsorted(offsets, "right") - 1

    def check_unchanged(self) -> None:
        for file in self.files:
            file.check_unchanged()

    def _read_into(self, offsets: Indices, lengths: Indices, out: Bytes) -> int:
        numbers = self.numbers(offsets)
        offsets, places = offsets - self.starts[numbers], [0, *lengths.cumsum().tolist()]

        def read(run: slice) -> int:
            file, own = self.files[numbers[run.start]], out[places[run.start] : places[run.stop]]
            if file._read_into(offsets[run], lengths[run], own) < len(own):
                file.read_ranges(offsets[run], lengths[run], own)  # which names the file
            return len(own)

        return sum(overlapped(read, runs_of(numbers), min(self.concurrency, _FILES_AT_ONCE)))
