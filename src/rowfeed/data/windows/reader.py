"""A `Loader`'s way to read windows: it holds their rows, and cuts each window straight into its batch."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from math import ceil

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices, concatenate
from rowfeed.data.sources.row_reader import DecodedRows
from rowfeed.data.windows.source import WindowSource
from rowfeed.order.epoch import EpochOrder, ReadRequest
from rowfeed.order.layout import Layout
from rowfeed.order.plan import Plan
from rowfeed.stages import stage
from rowfeed.threads import shut_down

_BLOCK_WINDOWS = 64
_NUMBERS_BYTES = 24  # for each window: its number, its start, and its place in the permutation
_SAMPLED_WINDOWS = 1 << 14


def plan_for_rows(plan: Plan, source: WindowSource) -> Plan:
    """`plan`, for a reader that holds rows. Windows that overlap share them, so many more can be shuffled."""
    layout = Layout((len(source),), (_BLOCK_WINDOWS,), plan.layout.stored_row_bytes)
    plan = replace(plan, layout=layout)
    in_order = plan.view.ascending and not (plan.shuffle or plan.sampling)
    if len(plan.view) < 2 or not (in_order or plan.by_blocks(1)):
        return _holding(plan, source, source.span)
    ordered = plan.in_file_order
    sample = _core.permute(np.arange(min(_SAMPLED_WINDOWS, len(ordered) - 1)), len(ordered) - 1, 0)
    apart = source.starts.of(ordered.locate(sample + 1)) - source.starts.of(ordered.locate(sample))
    added = np.where(apart > source.span + source.gap_rows, source.span, apart).mean()
    # Each block takes a whole window's rows more. If few then fit, the plan makes its blocks smaller.
    block = plan.block_rows
    while True:
        plan = _holding(plan, source, added + (source.span - added) / block)
        if in_order or plan.even_block_rows(1) >= block:
            return plan
        block = plan.even_block_rows(1)


def _holding(plan: Plan, source: WindowSource, rows: float) -> Plan:
    return replace(plan, row_bytes=ceil(rows * source.record_bytes) + _NUMBERS_BYTES)


class WindowReader:
    """Holds two requests, as a `RowReader` does. `take` serves one thread; `close` may come from another."""

    def __init__(
        self, source: WindowSource, order: EpochOrder, requests: Iterator[ReadRequest], seeded: bool
    ) -> None:
        self._source, self._order, self._requests, self._seeded = source, order, requests, seeded
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="rowfeed-decode")
        self._next: Future[tuple[DecodedRows, Indices] | None] = self._pool.submit(self._load)
        self._ready, self._starts, self._done = DecodedRows({}), np.empty(0, np.int64), 0

    def at_hand(self) -> int:
        """How many windows can be taken without waiting again, once there are any."""
        if self._done == len(self._starts):
            loaded = self._next.result()
            assert loaded is not None
            (self._ready, self._starts), self._done = loaded, 0
            self._next = self._pool.submit(self._load)
        return len(self._starts) - self._done

    def take(self, count: int) -> DecodedRows:
        """The next `count` windows."""
        parts = []
        while count:
            size = min(count, self.at_hand())
            own, (rows, numbers, seeds) = slice(self._done, self._done + size), self._ready
            with stage("shuffle", size):
                arrays = self._source.cut(rows, self._starts[own])
            parts.append(
                DecodedRows(arrays) if seeds is None else DecodedRows(arrays, numbers[own], seeds[own])
            )
            self._done, count = own.stop, count - size
        if len(parts) == 1:
            return parts[0]
        numbers = np.concatenate([part.rows for part in parts])
        seeds = np.hstack([part.seeds for part in parts if part.seeds is not None]) if self._seeded else None
        return DecodedRows(concatenate([part.arrays for part in parts]), numbers, seeds)

    def close(self) -> None:
        shut_down(self._pool)

    def _load(self) -> tuple[DecodedRows, Indices] | None:
        """The next request's rows, and its windows' numbers, seeds and starts in the order of delivery."""
        if (request := next(self._requests, None)) is None:
            return None
        with stage("decode", len(request.rows)):
            rows, starts = self._source.hold(request.rows, list(self._source.fields))
        picks = self._order.delivery(request)
        if not self._seeded:
            return DecodedRows(rows), starts[picks]
        return DecodedRows(rows, request.rows[picks], self._order.seeds(request)[picks]), starts[picks]
