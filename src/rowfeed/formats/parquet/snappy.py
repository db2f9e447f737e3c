"""Values from within a page that Snappy has packed, by unpacking only the blocks that they lie in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.arrow.media.contents import PIECE_BYTES, Packed, Read, cut
from rowfeed.formats.parquet.thrift import unsigned
from rowfeed.storage.file import Bytes

_BLOCK_BYTES = 64 << 10


class NotInBlocks(Exception):
    """A few writers pack a page as one."""


@dataclass(frozen=True, eq=False)
class SnappyBlocks:
    """`edges` are the offsets in the file at which the blocks start, and the last one's end."""

    packed: Packed
    edges: Indices

    def values(self, starts: Indices, lengths: Indices) -> Sequence[bytes]:
        firsts, counts, _ = _core.coalesce(starts // _BLOCK_BYTES, -(-(starts + lengths) // _BLOCK_BYTES), 0)
        offsets = self.edges[firsts]
        sizes = self.edges[firsts + counts] - offsets
        stored, found = self.packed.file.read_ranges(offsets, sizes), list[bytes]()
        stops = [*starts.searchsorted(firsts[1:] * _BLOCK_BYTES).tolist(), len(starts)]
        for first, count, size, stop in zip(
            firsts.tolist(), counts.tolist(), sizes.tolist(), stops, strict=True
        ):
            origin, own = first * _BLOCK_BYTES, slice(len(found), stop)
            content = _unpacked(
                self.packed, stored[:size], min(count * _BLOCK_BYTES, self.packed.size - origin)
            )
            found += cut(content, starts[own] - origin, lengths[own])
            stored = stored[size:]
        return found


def snappy_pieces(packed: Packed, read: Read, edges: list[int]) -> Iterator[Bytes]:
    """All of its content. The blocks' `edges` are added as they are found."""
    edges.append(packed.start + len(unsigned(packed.size)))
    left, end = packed.size, packed.start + packed.length
    while left:
        stored = read(edges[-1], min(PIECE_BYTES, max(0, end - edges[-1])))
        try:
            ends = _core.snappy_blocks(stored, _BLOCK_BYTES, left)
        except ValueError:
            raise NotInBlocks from None
        if not len(ends):
            raise NotInBlocks
        size = min(left, len(ends) * _BLOCK_BYTES)
        edges += (edges[-1] + ends).tolist()
        left -= size
        yield _unpacked(packed, stored[: ends[-1]], size)


def _unpacked(packed: Packed, blocks: Bytes, size: int) -> Bytes:
    return packed.unpacked(np.concatenate([np.frombuffer(unsigned(size), np.uint8), blocks]), size)
