"""Work on other threads. Every task ends by itself, so an interpreter that exits waits for little."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import accumulate, groupby
from typing import TypeVar

from rowfeed.stages import stage

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads() -> int:
    """This rank's share of the cores on its host."""
    return max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result]:
    """`map` on threads, holding two results a thread at most. No thread outlives the generator."""
    threads = threads or usable_cores()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="rowfeed")
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_turns(items: Sequence[Item], sizes: Iterable[int], budget: int) -> Iterator[list[Item]]:
    """`items` in runs whose `sizes` add up to about `budget`. Each run has one at least."""
    befores = zip(accumulate(sizes, initial=0), items, strict=False)
    return ([item for _, item in run] for _, run in groupby(befores, lambda pair: pair[0] // budget))


def shut_down(pool: ThreadPoolExecutor) -> None:
    """Drop the tasks that have not begun, and wait for the others."""
    # The garbage collector may close an abandoned iterator on one of its own threads.
    pool.shutdown(wait=not threading.current_thread().name.startswith("rowfeed"), cancel_futures=True)


def read_ahead(items: Iterator[Item], depth: int, waiting: str | None = "wait") -> Generator[Item]:
    """`items`, made on another thread up to `depth` before they are needed. None may be None.

    `waiting` is the stage that a wait for one counts as.
    """
    pool = ThreadPoolExecutor(1, thread_name_prefix="rowfeed-batches")
    try:
        pending = deque(pool.submit(next, items, None) for _ in range(depth))
        while True:
            with stage(waiting) if waiting else nullcontext():
                item = pending.popleft().result()
            if item is None:
                pool.shutdown()  # which any thread may wait for, as nothing is left to do
                return
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        shut_down(pool)
