"""Streams that can be read from anywhere: decoded on threads, and shuffled a window at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from operator import call
from typing import TypeAlias, cast

from rowfeed import _core
from rowfeed.arrays import interleaved, inverse
from rowfeed.batch.rows import ArrayRows, joined
from rowfeed.data.streams.late_faults import Decoded
from rowfeed.data.streams.source import StreamPass
from rowfeed.order.seeds import derive
from rowfeed.order.shares import EvenCut, Span
from rowfeed.stages import stage
from rowfeed.table.sampled import Tally
from rowfeed.threads import ordered_map, read_ahead

WINDOW_BYTES = 32 << 20

Task: TypeAlias = Callable[[], list[Decoded]]


class WindowEdges:
    """Equal windows of up to `size` over `total` places. Before them come some that double from `first`.

    A window's first batch has to wait for all of it.
    """

    def __init__(self, total: int, size: int, first: int) -> None:
        self._early = [0]
        while first < size < total and self._early[-1] + 2 * first <= total:
            self._early.append(self._early[-1] + first)
            first *= 2
        rest = total - self._early[-1]
        self._later = EvenCut(rest, max(1, -(-rest // size)))

    def __len__(self) -> int:
        return len(self._early) - 1 + self._later.parts

    def span(self, number: int) -> Span:
        if number + 1 < len(self._early):
            return self._early[number], self._early[number + 1]
        start, stop = self._later.span(number + 1 - len(self._early))
        return self._early[-1] + start, self._early[-1] + stop


def decoded_windows(
    tasks_of: Callable[[int], Sequence[Task]],
    numbers: range,
    stream_pass: StreamPass,
    first: int,
    threads: int,
) -> Generator[Decoded]:
    """A chunk for each window, whose position counts the windows behind.

    A window has one task or more, and each decodes some of its rows. `first` is where the shard starts.
    """
    mixes = stream_pass.shuffle and not stream_pass.keep_neighbours

    def whole_windows() -> Generator[Decoded]:
        # The threads go on to the next window's tasks while this one's rows are shuffled.
        task_counts: deque[int] = deque()

        def tasks() -> Iterator[Task]:
            for own in map(tasks_of, numbers):
                task_counts.append(len(own))
                yield from own

        results = ordered_map(call, tasks(), threads) if threads > 1 else (task() for task in tasks())
        with closing(results):
            for number in numbers:
                parts = next(results)
                parts += chain.from_iterable(islice(results, task_counts.popleft() - 1))
                yield _whole(parts, derive(stream_pass.seed, first, number) if mixes else None, number + 1)

    whole = whole_windows()
    try:
        yield from read_ahead(whole, 1)
    finally:
        with suppress(ValueError):  # it may still be running, if the garbage collector closed this
            whole.close()


def _whole(parts: list[Decoded], seed: int | None, after: int) -> Decoded:
    """It empties `parts`, whose rows are not to stay in memory."""
    runs, faults = [part.rows for part in parts], [fault for part in parts for fault in part.faults]
    tally = Tally()
    for part in parts:
        tally.add(part.tally)
    parts.clear()
    if seed is None or not (count := sum(map(len, runs))):
        return Decoded(joined(runs), faults, after, tally)
    with stage("shuffle", count):
        arrays = [cast(ArrayRows, run).arrays for run in runs]
        mixed = ArrayRows(interleaved(arrays, inverse(_core.shuffled(count, seed))))
        return Decoded(mixed, faults, after, tally)
