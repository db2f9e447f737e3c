"""Dividing each rank's interval into windows of equal size. A short last window would be poorly mixed."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import partial

from rowfeed.order.blocks import Blocks
from rowfeed.order.shares import EvenCut, Span


@dataclass(frozen=True)
class Windows:
    """Windows of `rows` at most, unless an edge moves: to a near edge of `blocks`, or to a whole `group`."""

    shares: EvenCut
    rows: int
    group: int = 1
    blocks: Blocks | None = None

    def around(self, position: int) -> Span:
        """The window that holds `position`."""
        start, stop = self.shares.span(self.shares.part_at(position))
        cut = EvenCut(stop - start, -(-(stop - start) // self.rows))
        edge = partial(self._edge, start, cut)
        window = bisect_right(range(cut.parts), position, key=edge) - 1
        return edge(window), edge(window + 1)

    def _edge(self, start: int, cut: EvenCut, window: int) -> int:
        offset = cut.edge(window)
        if window in (0, cut.parts):
            return start + offset
        if self.blocks:
            nearest = self.blocks.nearest_edge(start + offset) - start
            # A block far larger than a window has to be divided.
            if abs(nearest - offset) <= self.rows // 2:
                offset = min(max(nearest, 0), cut.total)
        return start + offset - offset % self.group
