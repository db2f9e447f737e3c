"""`Shard`: the ids of one file, read by range."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.schema.features.tokens import wrong_id
from rowfeed.storage.file import File


@dataclass(frozen=True)
class Shard:
    """`count` ids that lie end to end from the byte `offset`. `dtype` is the stored one.

    Where all its documents are of one length, `width` has that.
    """

    file: File
    dtype: np.dtype[Any]
    count: int
    offset: int = 0
    width: int | None = None

    def read(self, starts: Indices, counts: Indices, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The spans end to end, in the machine's byte order. They may overlap, and come in any order."""
        size, native = self.dtype.itemsize, self.dtype.newbyteorder("=")
        out = np.empty(int(counts.sum()), native) if out is None else out
        if out.dtype != native:
            out[:] = self.read(starts, counts)
            return out
        self._read_bytes(self.offset + starts * size, counts * size, out.view(np.uint8))
        return out if self.dtype.isnative else out.byteswap(inplace=True)

    def run(self, start: int, count: int) -> NDArray[Any]:
        return self.read(np.array([start]), np.array([min(count, self.count - start)]))

    def check(self, ids: NDArray[Any], starts: Indices, counts: Indices, limit: int) -> None:
        """Refuse spans that have an id below 0 or from `limit` on."""
        if ids.dtype.kind == "u" and limit >> 8 * ids.itemsize:
            return
        # A negative id is then a large one, so one pass finds both.
        unsigned, bound = ids.view(f"u{ids.itemsize}"), min(limit, np.iinfo(ids.dtype).max + 1)
        if unsigned.max(initial=0) < bound:
            return
        first, ends = int(np.argmax(unsigned >= bound)), np.cumsum(counts)
        span = ends.searchsorted(first, "right")
        place = starts[span] + counts[span] - (ends[span] - first)
        raise DataError(
            f"at token {place:,}, {wrong_id(ids[first], limit)}\n"
            f"The file is read as {self.dtype.name}. Check that, and any vocab_size=.",
            path=self.file.name,
        )

    def _read_bytes(self, offsets: Indices, lengths: Indices, out: NDArray[np.uint8]) -> None:
        places = np.cumsum(lengths) - lengths
        if (offsets[1:] < offsets[:-1]).any():
            order = np.argsort(offsets)
            offsets, lengths, places = offsets[order], lengths[order], places[order]
        # A gap is read through where that is cheaper than another request.
        gap = 32 << 10 if self.file.concurrency else 1 << 10
        starts, sizes, found = _core.coalesce(offsets, offsets + lengths, gap)
        if (found == places).all() and sizes.sum() == len(out):
            self.file.read_ranges(starts, sizes, out)
        else:
            ranges = np.column_stack([found, found + lengths, places])
            _core.copy_overlaps(self.file.read_ranges(starts, sizes), 0, ranges, out)
