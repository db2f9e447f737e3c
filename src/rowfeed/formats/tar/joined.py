"""Many files as one, since a shuffled batch may have each of its rows from another shard."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rowfeed.arrays import Indices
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
        cuts = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(numbers)]

        def read(run: tuple[int, int]) -> int:
            first, stop = run
            file, own = self.files[numbers[first]], out[places[first] : places[stop]]
            if file._read_into(offsets[first:stop], lengths[first:stop], own) < len(own):
                file.read_ranges(offsets[first:stop], lengths[first:stop], own)  # which names the file
            return len(own)

        return sum(overlapped(read, [*pairwise(cuts)], min(self.concurrency, _FILES_AT_ONCE)))
