"""How a data set's rows are ordered: the kind of shuffle, and the sizes of its blocks and windows."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.errors import counted
from rowfeed.order.blocks import Blocks, EvenBlocks, Grid, Permute, UnevenBlocks, at_random, spread
from rowfeed.order.layout import HUGE_BLOCK_FACTOR, HUGE_BYTES, Layout
from rowfeed.order.sampling import Sampling
from rowfeed.order.seeds import derive
from rowfeed.order.views import RowView

ORDER_FORMAT = 2  # of a loader's state; an older one selects the order that it was saved in
WINDOW_BLOCKS = 1024
ENOUGH_BLOCKS = 256  # in a window; rowfeed makes its own blocks smaller to reach this
# With fewer in a window, batches from a file sorted into ten classes lose over 3% of their entropy: if the
# blocks are drawn at random, and if they are spread.
TOO_FEW_BLOCKS, TOO_FEW_SPREAD_BLOCKS = 64, 16
_DIVIDED_BLOCKS = 28  # in a window; with 24, a sorted file ends an epoch up to 0.6 points less accurate
_MOST_WASTE = 8  # rows unpacked for each row of a divided block
_MIB = 1 << 20
_PART_BYTES = 32 * _MIB
_DIVIDED_WINDOW_BYTES = 48 * _MIB  # the pages that are being decoded need room too
_LEAST_CONCURRENCY = 8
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

    def __post_init__(self) -> None:
        if self.order_format < 2 and self.layout.in_format_1:
            object.__setattr__(self, "layout", self.layout.in_format_1)

    @cached_property
    def block_rows(self) -> int:
        """The most rows that a block holds, before any is divided."""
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
        if self.window or not self.divides_blocks:
            return self._undivided_window_rows
        small = self._rows_within(_PART_BYTES)
        is_enough = small >= TOO_FEW_BLOCKS * (self.layout.entry_rows or 0)
        return small if is_enough else self._rows_within(_DIVIDED_WINDOW_BYTES)

    @cached_property
    def divides_blocks(self) -> bool:
        """Whether a shuffle needs parts of whole blocks, and can afford as many as it takes."""
        if self.order_format < 2 or not self.layout.entry_rows or not self._shuffles_blocks:
            return False
        if len(self.view) <= self._undivided_window_rows:
            return False
        rows = self._rows_within(self.window or _DIVIDED_WINDOW_BYTES)
        return rows >= TOO_FEW_SPREAD_BLOCKS * self._least_part_rows

    @cached_property
    def rows_read_together(self) -> int:
        """With `whole_blocks`: how many rows may have to be read to get at one."""
        return min(self.layout.entry_rows or self.block_rows, self.block_rows)

    @property
    def concurrency(self) -> int:
        """The layout's, but each read of a divided block holds far more than its own rows."""
        if not self.divides_blocks:
            return self.layout.concurrency
        affordable = int(_DIVIDED_WINDOW_BYTES / (self.block_rows * self.layout.stored_row_bytes))
        return min(self.layout.concurrency, max(_LEAST_CONCURRENCY, affordable))

    @property
    def _least_part_rows(self) -> float:
        """Where decoding makes rows larger it is most of the work, so more may be unpacked in vain."""
        waste = _MOST_WASTE * max(1, self.row_bytes / max(1, self.layout.stored_row_bytes))
        return (self.layout.entry_rows or 0) / waste

    @property
    def _undivided_window_rows(self) -> int:
        if self.window:
            return max(1, self.window // self.row_bytes)
        block_bytes = self.block_rows * self.row_bytes
        size = min(max(WINDOW_BLOCKS * block_bytes, 32 * _MIB), 64 * _MIB)
        if self.layout.whole_blocks:
            # A block that is divided between windows is decoded once for each.
            size = max(size, min(block_bytes, 128 * _MIB))
        return self._rows_within(size)

    def _rows_within(self, size: int) -> int:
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
        has_parts = is_large and self.layout.continues and not self.divides_blocks
        return max(1, _PART_BYTES // self.row_bytes) if has_parts else None

    @property
    def oldest_format(self) -> int:
        """Of the states that give this order."""
        differs = self.spreads or (self._shuffles_blocks and self.layout.in_format_1)
        return 2 if differs or self.part_rows else 1

    @property
    def block_layout(self) -> str:
        """What the order owes to how the rows are stored and decoded. States hold these words."""
        layout, windows = self.layout, f"windows of {counted(self.window_rows, 'row')}"
        grid = f" ({derive(0, *layout.segment_rows, *layout.block_rows):x})" if layout.whole_blocks else ""
        divided = f", entered every {layout.entry_rows:,}" if self.divides_blocks else ""
        return f"blocks of {counted(self.block_rows, 'row')}{grid}{divided}, {windows}"

    @property
    def follows_layout(self) -> bool:
        """Whether one rank's order depends on that. A few rows, shuffled singly in one window, do not."""
        is_few = len(self.view) <= self.window_rows and self.even_block_rows(1) == 1
        return self.by_blocks(1) and (self.layout.whole_blocks or not is_few)

    @cached_property
    def spreads(self) -> bool:
        """Whether a window has so few blocks that it must take them evenly from the whole length."""
        if self.order_format < 2 or not self._shuffles_blocks or len(self.view) <= self.window_rows:
            return False
        return self.divides_blocks or bool(self.layout.in_format_1) or self._window_blocks(1) < ENOUGH_BLOCKS

    @property
    def _shuffles_blocks(self) -> bool:
        return not (self.shuffle in (False, "full") or self.sampling or self.layout.by_row)

    def by_blocks(self, world_size: int) -> bool:
        """Whether to shuffle blocks and then windows, and not single rows."""
        if not self._shuffles_blocks:
            return False
        if not self.layout.whole_blocks or world_size == 1:
            return True
        # Blocks that are too few to go round are better read by every rank, if the data is small.
        return len(self.view) > self.window_rows or self._window_blocks(world_size) >= TOO_FEW_BLOCKS

    def blocks(self, world_size: int, seed: int | None) -> Blocks:
        """Blocks of the rows of `in_file_order`."""
        permute: Permute = at_random
        if self.spreads:
            permute = partial(spread, stretches=min(self._window_blocks(world_size), ENOUGH_BLOCKS))
        if self.layout.whole_blocks:
            return UnevenBlocks(self._shuffled_grid(world_size), self.in_file_order.rank, seed, permute)
        return EvenBlocks(len(self.view), self.even_block_rows(world_size), seed, permute)

    @cached_property
    def in_file_order(self) -> RowView:
        return self.view.in_file_order()

    def cuts(self, rows: Indices, parts: int) -> list[int]:
        """The edges of up to `parts` even runs of ascending `rows`, of which no two decode the same page."""
        even = cuts = np.arange(parts) * len(rows) // parts
        if self.layout.whole_blocks:
            cuts = np.searchsorted(rows, self.grid.block_starts(rows[even]))
        if entry_rows := self.layout.entry_rows:
            after_gaps = np.append(0, np.flatnonzero(np.diff(rows) > entry_rows) + 1)
            cuts = np.maximum(cuts, after_gaps[after_gaps.searchsorted(even, "right") - 1])
        return [*np.unique(cuts).tolist(), len(rows)]

    def poorly_mixed(self, world_size: int) -> int | None:
        """The blocks in a window, where they are too few for a real shuffle."""
        exact = world_size == 1 and len(self.view) <= self.window_rows
        if exact or self.layout.is_mixed or not self.by_blocks(world_size):
            return None
        blocks = self._window_blocks(world_size)
        single_rows = blocks >= self._rows_in_a_window(world_size)
        enough = TOO_FEW_SPREAD_BLOCKS if self.spreads else TOO_FEW_BLOCKS
        return blocks if blocks < enough and not single_rows else None

    def rereads_blocks(self) -> bool:
        """Whether an epoch decodes each block many times over."""
        by_row = bool(self.sampling) or self.shuffle == "full"
        times = min(len(self.view) // self.window_rows, self.block_rows)
        return self.layout.whole_blocks and by_row and times >= 4

    def _rows_in_a_window(self, world_size: int) -> int:
        share = max(1, len(self.view) // world_size)
        return share // -(-share // self.window_rows)

    def _shuffled_grid(self, world_size: int) -> Grid:
        if not (self.divides_blocks and (entry_rows := self.layout.entry_rows)):
            return self.grid
        if self.block_size:
            return Grid(self.layout, self._wanted_block_rows, self._wanted_block_rows)
        rows = self._rows_in_a_window(world_size)
        # Blocks of two pages or more waste little, so there may be as many of those as help.
        wanted = min(max(2 * entry_rows, rows // ENOUGH_BLOCKS), rows // _DIVIDED_BLOCKS)
        return Grid(self.layout, most_rows=max(1, wanted, int(self._least_part_rows)))

    def _window_blocks(self, world_size: int) -> int:
        if self.layout.whole_blocks:
            count = self._shuffled_grid(world_size).count
            return max(1, self._rows_in_a_window(world_size) * count // max(1, len(self.view)))
        return max(1, self._rows_in_a_window(world_size) // self.even_block_rows(world_size))

    def even_block_rows(self, world_size: int) -> int:
        if self.block_size:
            return self.block_rows
        # A window that the user chose is theirs to enlarge: smaller blocks would silently cost speed.
        rows = len(self.view) // world_size if self.window else self._rows_in_a_window(world_size)
        is_huge = len(self.view) * self.layout.stored_row_bytes > HUGE_BYTES
        return max(1, min(self.block_rows * (HUGE_BLOCK_FACTOR if is_huge else 1), rows // ENOUGH_BLOCKS))
