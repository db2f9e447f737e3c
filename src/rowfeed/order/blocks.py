"""Blocks of neighbouring rows, laid end to end in a permuted order. Nothing is kept for each block."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.order.layout import Layout
from rowfeed.order.seeds import derive

_PAGE = 1024  # uneven blocks for each running count that is kept
_PAGES_AT_ONCE = 256

Permute: TypeAlias = Callable[[Indices, int, int], Indices]  # `spread`, or `at_random`


def at_random(slots: Indices, count: int, seed: int) -> Indices:
    """The core's own function cannot be pickled, and a loader that holds an order must be."""
    return _core.permute(slots, count, seed)


def spread(slots: Indices, count: int, seed: int, stretches: int = 1) -> Indices:
    """A permutation of `range(count)` in which any run of slots draws evenly from the whole length.

    Slots go to so many equal `stretches` in turn, so that a run of as many has one from each.
    """
    turns = np.arange(max(1, min(stretches, count)))
    order = _halving(turns, np.zeros_like(turns), np.full_like(turns, len(turns)), derive(seed, "stretches"))
    sizes = np.empty_like(turns)
    sizes[order] = count // len(turns) + (turns < count % len(turns))
    own = order[slots % len(turns)]
    return _halving(slots // len(turns), (sizes.cumsum() - sizes)[own], sizes[own], seed)


def _halving(slots: Indices, firsts: Indices, sizes: Indices, seed: int) -> Indices:
    """Slots go to the halves of their range in turn, those of each half to its quarters, and so on.

    Which of two parts begins is random.
    """
    for depth in range((int(sizes.max(initial=1)) - 1).bit_length()):
        right_begins = _core.hash_indices(firsts, derive(seed, depth)).view(np.int64) & 1
        is_second = slots >> depth & 1
        # The part that begins is the larger.
        firsts = firsts + (is_second ^ right_begins) * ((sizes + 1 - right_begins) // 2)
        sizes = (sizes + 1 - is_second) // 2
    return firsts


class Blocks(ABC):
    """Maps positions to rows, a block at a time. With no seed, the blocks stay in order."""

    def __init__(self, count: int, seed: int | None, permute: Permute) -> None:
        self._count, self._seed, self._permute = count, seed, permute

    @abstractmethod
    def _covering(self, start: int, stop: int) -> tuple[int, Indices, Indices]:
        """Blocks that cover these positions: where they begin, and their first rows and lengths."""

    def _in_slots(self, slots: Indices) -> Indices:
        return slots if self._seed is None else self._permute(slots, self._count, self._seed)

    def rows(self, start: int, stop: int) -> Indices:
        """The rows at these positions, in ascending order."""
        firsts, lengths = self._clipped(start, stop)
        ascending = np.argsort(firsts)
        return _core.expand_ranges(firsts[ascending], lengths[ascending])

    def placed_rows(self, start: int, stop: int) -> tuple[Indices, Indices]:
        """The same rows, and which of them is at each position."""
        firsts, lengths = self._clipped(start, stop)
        ascending, places = np.argsort(firsts), np.empty_like(firsts)
        places[ascending] = np.cumsum(lengths[ascending]) - lengths[ascending]
        return _core.expand_ranges(firsts[ascending], lengths[ascending]), _core.expand_ranges(
            places, lengths
        )

    def _clipped(self, start: int, stop: int) -> tuple[Indices, Indices]:
        """The first rows and the lengths of the blocks, as far as they lie at these positions."""
        origin, firsts, lengths = self._covering(start, stop)
        ends = origin + np.cumsum(lengths)
        starts = ends - lengths
        return firsts + np.maximum(start - starts, 0), np.clip(ends, start, stop) - np.clip(
            starts, start, stop
        )

    def nearest_edge(self, position: int) -> int:
        origin, _, lengths = self._covering(position, position + 1)
        edges = np.append(origin, origin + np.cumsum(lengths))
        return int(edges[np.abs(edges - position).argmin()])


class EvenBlocks(Blocks):
    """Blocks of `size` rows. The short one takes a random slot, so that it does not end every epoch."""

    def __init__(self, total: int, size: int, seed: int | None, permute: Permute) -> None:
        super().__init__(total // size, seed, permute)
        self._size, self._short = size, total % size
        self._short_slot = self._count if seed is None else seed % (self._count + 1)

    def _covering(self, start: int, stop: int) -> tuple[int, Indices, Indices]:
        first = start // self._size
        slots = np.arange(first, min(stop // self._size + 2, self._count + 1))
        full = slots != self._short_slot
        blocks = np.full(len(slots), self._count)
        blocks[full] = self._in_slots((slots - (slots > self._short_slot))[full])
        origin = first * self._size - (self._size - self._short) * (first > self._short_slot)
        return origin, blocks * self._size, np.where(full, self._size, self._short)


class Grid:
    """A source's own blocks: small ones joined up to `target_rows`, and large ones cut to `most_rows`."""

    def __init__(self, layout: Layout, target_rows: int = 1, most_rows: int | None = None) -> None:
        rows = np.array(layout.segment_rows, np.int64)
        sizes = np.maximum(1, np.array(layout.block_rows, np.int64))
        self._sizes = sizes * np.maximum(1, target_rows // sizes)
        if most_rows:
            # Each block becomes a segment, of equal parts.
            counts = -(-rows // self._sizes)
            before = _core.expand_ranges(np.zeros_like(counts), counts) * np.repeat(self._sizes, counts)
            rows = np.minimum(np.repeat(self._sizes, counts), np.repeat(rows, counts) - before)
            self._sizes = -(-rows // -(-rows // most_rows))
        self._first_rows = np.append(0, np.cumsum(rows))
        self._first_blocks = np.append(0, np.cumsum(-(-rows // self._sizes)))
        self.count = int(self._first_blocks[-1])
        self.largest = int(np.minimum(self._sizes, rows).max(initial=1))

    def bounds(self, blocks: Indices) -> tuple[Indices, Indices]:
        """Each block's first row, and the row after its last."""
        segments = np.searchsorted(self._first_blocks, blocks, "right") - 1
        starts = self._first_rows[segments] + (blocks - self._first_blocks[segments]) * self._sizes[segments]
        return starts, np.minimum(starts + self._sizes[segments], self._first_rows[segments + 1])

    def block_starts(self, rows: Indices) -> Indices:
        """The first row of the block that holds each of `rows`."""
        segments = np.searchsorted(self._first_rows, rows, "right") - 1
        within: Indices = (rows - self._first_rows[segments]) % self._sizes[segments]
        return rows - within


class UnevenBlocks(Blocks):
    """The selected rows of each block of `grid`. `rank` counts those that lie before a source row."""

    def __init__(
        self, grid: Grid, rank: Callable[[Indices], Indices], seed: int | None, permute: Permute
    ) -> None:
        super().__init__(grid.count, seed, permute)
        self._grid, self._rank = grid, rank
        page_rows = [np.zeros(1, np.int64)]
        for page in range(0, -(-grid.count // _PAGE), _PAGES_AT_ONCE):
            _, lengths = self._pages(page, page + _PAGES_AT_ONCE)
            page_rows.append(np.add.reduceat(lengths, np.arange(0, len(lengths), _PAGE)))
        self._page_starts = np.cumsum(np.concatenate(page_rows))

    def _pages(self, first: int, stop: int) -> tuple[Indices, Indices]:
        blocks = self._in_slots(np.arange(first * _PAGE, min(stop * _PAGE, self._count)))
        starts, stops = map(self._rank, self._grid.bounds(blocks))
        return starts, stops - starts

    def _covering(self, start: int, stop: int) -> tuple[int, Indices, Indices]:
        first, last = (np.searchsorted(self._page_starts, [start, stop - 1], "right") - 1).tolist()
        return int(self._page_starts[first]), *self._pages(first, last + 1)
