"""Decoding an epoch's requests on threads, and handing their rows out in the epoch's order."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rowfeed.arrays import (
    BUCKET_KEY,
    Arrays,
    Field,
    Indices,
    Seeds,
    allocate,
    concatenate,
    ragged_lengths,
    sliced,
    take,
)
from rowfeed.order.epoch import EpochOrder, ReadRequest
from rowfeed.stages import stage
from rowfeed.table.source import Source
from rowfeed.threads import default_threads, shut_down

_CALL_BYTES = 4 << 20  # stored bytes for one call of a source
_MEDIA_CALL_BYTES = 2 << 20  # they take far longer to decode, and a call holds them twice
_WHOLE_BLOCK_CALL_BYTES = 8 << 20  # their libraries take long to set a read up
_WAITING_CALL_BYTES = 512 << 10  # on a network, where there are many more threads than cores


class DecodedRows(NamedTuple):
    """Decoded rows in arrays of their own. Their numbers and seeds are there where a user's code runs."""

    arrays: Arrays
    rows: Indices = np.empty(0, np.int64)
    seeds: Seeds = None

    def part(self, start: int, stop: int) -> "DecodedRows":
        seeds = None if self.seeds is None else self.seeds[start:stop]
        return DecodedRows(sliced(self.arrays, start, stop), self.rows[start:stop], seeds)


@dataclass
class _Load:
    """A request that is being decoded into `buffer`."""

    request: ReadRequest
    seeds: Seeds
    buffer: Arrays
    calls: list[tuple[DecodedRows, Future[Arrays]]]


class RowReader:
    """Holds two requests: one that is being handed out, and one that is being decoded.

    `take` serves one thread. `close` may come from any other.
    """

    def __init__(
        self,
        source: Source,
        fields: Mapping[str, Field],
        order: EpochOrder,
        requests: Iterator[ReadRequest],
        threads: int | None,
        seeded: bool,
        has_media: bool = False,
    ) -> None:
        self._source, self._fields, self._order, self._requests = source, fields, order, requests
        self._seeded, self._is_closed = seeded, False
        self._call_bytes = _MEDIA_CALL_BYTES if has_media and order.plan.layout.by_row else _CALL_BYTES
        self._threads = threads or max(default_threads(), order.plan.concurrency)
        # The thread that takes rows decodes too, but only while it has none. So a training loop that is
        # never short of rows keeps a core to itself. A whole block, or a run of pictures or clips, is
        # too long a call to share in this way.
        self._helps = self._threads > 1 and not (order.plan.layout.whole_blocks or has_media)
        self._pool = ThreadPoolExecutor(self._threads - self._helps, thread_name_prefix="rowfeed-decode")
        self._loads: deque[_Load] = deque()
        self._ready = DecodedRows({})
        self._picks: Indices = np.empty(0, np.int64)

    def at_hand(self) -> int:
        """How many rows can be taken without waiting again, once there are any."""
        if not len(self._picks):
            self._advance()
        return len(self._picks)

    def take(self, count: int) -> DecodedRows:
        """The next `count` rows."""
        out = allocate(self._fields, count)
        ragged, rows, seeds = [], [], []
        done = 0
        while done < count:
            size = min(count - done, self.at_hand())
            picks, self._picks = self._picks[:size], self._picks[size:]
            with stage("shuffle", size):
                taken = take(self._ready.arrays, picks, sliced(out, done, done + size))
            ragged.append({name: array for name, array in taken.items() if name not in out})
            if self._ready.seeds is not None:
                rows.append(self._ready.rows[picks])
                seeds.append(self._ready.seeds[picks])
            done += size
        out |= concatenate(ragged)
        arrays = {name: out[name] for name in self._fields}
        return DecodedRows(arrays, np.hstack(rows), np.hstack(seeds)) if seeds else DecodedRows(arrays)

    def close(self) -> None:
        self._is_closed = True
        shut_down(self._pool)

    def _advance(self) -> None:
        """Start a request in the buffer that was just used up, and then wait for the one before it."""
        spent = self._loads.popleft().buffer if self._loads else {}
        self._ready = DecodedRows({})
        # A request that goes on within the last one's block would otherwise decode it again from its start.
        self._fill(1 if self._order.plan.part_rows else 2, spent)
        load = self._loads[0]
        ragged = self._finished(load)
        self._fill(2, spent)
        lengths = ragged.pop(BUCKET_KEY) if BUCKET_KEY in ragged else ragged_lengths(ragged)
        arrays = sliced(load.buffer, 0, len(load.request.rows)) | ragged
        self._ready = DecodedRows(arrays, load.request.rows, load.seeds)
        self._picks = self._order.delivery(load.request, lengths)

    def _fill(self, count: int, spare: Arrays) -> None:
        """Start requests until there are `count`. The first takes the arrays out of `spare`."""
        while len(self._loads) < count and (request := next(self._requests, None)):
            self._loads.append(self._start(request, {name: spare.pop(name) for name in list(spare)}))

    def _finished(self, load: _Load) -> Arrays:
        """Wait for a request's calls, taking on those that have not begun. Returns its ragged arrays."""
        calls, load.calls = load.calls, []
        own = {}
        for number, (part, call) in enumerate(calls if self._helps else ()):
            if not self._is_closed and call.cancel():
                own[number] = self._decode(part)
        return concatenate([own[n] if n in own else call.result() for n, (_, call) in enumerate(calls)])

    def _start(self, request: ReadRequest, buffer: Arrays) -> _Load:
        rows = request.rows
        if not buffer or any(len(array) < len(rows) for array in buffer.values()):
            buffer.clear()
            # Windows differ a little in size, and pages that are never written cost nothing.
            buffer = allocate(self._fields, len(rows) + len(rows) // 8)
        seeds = self._order.seeds(request) if self._seeded else None
        whole = DecodedRows(buffer, rows, seeds)
        parts = [whole.part(*span) for span in pairwise(self._cuts(rows))]
        calls = [(part, self._pool.submit(self._decode, part)) for part in parts]
        return _Load(request, seeds, buffer, calls)

    def _cuts(self, rows: Indices) -> list[int]:
        """Where to divide a request among calls: enough for all threads, and never inside a whole block."""
        layout = self._order.plan.layout
        if not self._fields or layout.in_one_call:
            return [0, len(rows)]
        call_bytes = _WHOLE_BLOCK_CALL_BYTES if layout.whole_blocks else self._call_bytes
        if layout.concurrency:
            call_bytes = _WAITING_CALL_BYTES
        stored = len(rows) * layout.stored_row_bytes
        calls = min(len(rows), max(self._threads, int(stored / call_bytes)))
        return self._order.plan.cuts(rows, calls)

    def _decode(self, part: DecodedRows) -> Arrays:
        """Fill a part of the buffer, and return the ragged arrays, which have no place in it."""
        out = dict(part.arrays)
        with stage("decode", len(part.rows)):
            if self._fields:
                self._source.read(part.rows, out, part.seeds)
        return {name: array for name, array in out.items() if name not in part.arrays}
