"""How a data set's rows are ordered: the kind of shuffle, and the sizes of its blocks and windows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.order.blocks import Blocks, EvenBlocks, Grid, UnevenBlocks
from rowfeed.order.layout import Layout
from rowfeed.order.sampling import Sampling
from rowfeed.order.views import RowView

ORDER_FORMAT = 2  # of a loader's state; an older one selects the order that it was saved in
WINDOW_BLOCKS = 1024
ENOUGH_BLOCKS = 256  # in a window; rowfeed makes its own blocks smaller to reach this
TOO_FEW_BLOCKS = 64  # with fewer, batches from a file sorted into ten classes lose over 3% of their entropy
_MIB = 1 << 20
# Data this large comes from the disk, whose count of requests a second is the limit. The size is fixed, since
# the order must not depend on the machine.
_HUGE_BYTES, _HUGE_BLOCK_FACTOR = 16 << 30, 4
_PART_BYTES = 32 * _MIB
MAX_WINDOW_ROWS = 1 << 20  # each row also takes a row number and a place in the permutation


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides an epoch's order, but for the epoch's number and the world size."""

    view: RowView
    layout: Layout
    row_bytes: int
    shuffle: bool | Literal["full"] = False
    seed: int = 0
    window: int | None = None
    block_size: int | None = None
    sampling: Sampling | None = None
    order_format: int = ORDER_FORMAT

    @cached_property
    def block_rows(self) -> int:
        """The most rows that a block holds."""
        return self.grid.largest if self.layout.whole_blocks else self._wanted_block_rows

    @cached_property
    def _wanted_block_rows(self) -> int:
        if self.block_size:
            return max(1, int(self.block_size / max(1, self.layout.stored_row_bytes)))
        return 1 if self.layout.whole_blocks else max((1, *self.layout.block_rows))

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.layout, self._wanted_block_rows)

    @cached_property
    def window_rows(self) -> int:
        if self.window:
            return max(1, self.window // self.row_bytes)
        block_bytes = self.block_rows * self.row_bytes
        size = min(max(WINDOW_BLOCKS * block_bytes, 32 * _MIB), 64 * _MIB)
        if self.layout.whole_blocks:
            # A block that is divided between windows is decoded once for each.
            size = max(size, min(block_bytes, 128 * _MIB))
        return max(1, min(size // self.row_bytes, MAX_WINDOW_ROWS))

    @cached_property
    def part_rows(self) -> int | None:
        """Where large blocks make windows large, each is taken in parts of at most so many rows."""
        if self.order_format < 2 or self.window or self.sampling or self.shuffle == "full":
            return None
        # Data that fits the memory of two windows keeps its better shuffle.
        is_large = (
            self.block_rows * self.row_bytes > 16 * _MIB and len(self.view) * self.row_bytes > 128 * _MIB
        )
        return max(1, _PART_BYTES // self.row_bytes) if self.layout.continues and is_large else None

    @property
    def oldest_format(self) -> int:
        """Of the states that give this order."""
        return 2 if self.part_rows else 1

    def by_blocks(self, world_size: int) -> bool:
        """Whether to shuffle blocks and then windows, and not single rows."""
        if self.shuffle in (False, "full") or self.sampling or self.layout.by_row:
            return False
        if not self.layout.whole_blocks or world_size == 1:
            return True
        # Blocks that are too few to go round are better read by every rank, if the data is small.
        return len(self.view) > self.window_rows or self._window_blocks(world_size) >= TOO_FEW_BLOCKS

    def blocks(self, world_size: int, seed: int | None) -> Blocks:
        """Blocks of the rows of `in_file_order`."""
        if self.layout.whole_blocks:
            return UnevenBlocks(self.grid, self.in_file_order.rank, seed)
        return EvenBlocks(len(self.view), self._even_block_rows(world_size), seed)

    @cached_property
    def in_file_order(self) -> RowView:
        return self.view.in_file_order()

    def cuts(self, rows: Indices, parts: int) -> list[int]:
        """The edges of up to `parts` even runs of ascending `rows`. None lies inside a whole block."""
        cuts = np.arange(parts) * len(rows) // parts
        if self.layout.whole_blocks:
            cuts = np.searchsorted(rows, self.grid.block_starts(rows[cuts]))
        return [*np.unique(cuts).tolist(), len(rows)]

    def poorly_mixed(self, world_size: int) -> int | None:
        """The blocks in a window, where they are too few for a real shuffle."""
        exact = world_size == 1 and len(self.view) <= self.window_rows
        if exact or not self.by_blocks(world_size):
            return None
        blocks = self._window_blocks(world_size)
        single_rows = blocks >= self._rows_in_a_window(world_size)
        return blocks if blocks < TOO_FEW_BLOCKS and not single_rows else None

    def rereads_blocks(self) -> bool:
        """Whether an epoch decodes each block many times over."""
        by_row = bool(self.sampling) or self.shuffle == "full"
        times = min(len(self.view) // self.window_rows, self.block_rows)
        return self.layout.whole_blocks and by_row and times >= 4

    def _rows_in_a_window(self, world_size: int) -> int:
        share = max(1, len(self.view) // world_size)
        return share // -(-share // self.window_rows)

    def _window_blocks(self, world_size: int) -> int:
        if self.layout.whole_blocks:
            return max(1, self._rows_in_a_window(world_size) * self.grid.count // max(1, len(self.view)))
        return max(1, self._rows_in_a_window(world_size) // self._even_block_rows(world_size))

    def _even_block_rows(self, world_size: int) -> int:
        if self.block_size:
            return self.block_rows
        # A window that the user chose is theirs to enlarge: smaller blocks would silently cost speed.
        rows = len(self.view) // world_size if self.window else self._rows_in_a_window(world_size)
        is_huge = len(self.view) * self.layout.stored_row_bytes > _HUGE_BYTES
        return max(1, min(self.block_rows * (_HUGE_BLOCK_FACTOR if is_huge else 1), rows // ENOUGH_BLOCKS))
