"""Work on other threads. Every task ends by itself, so an interpreter that exits waits for little."""

import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rowfeed.stages import stage

Item = TypeVar("Item")


def shut_down(pool: ThreadPoolExecutor) -> None:
    """Drop the tasks that have not begun, and wait for the others."""
    # The garbage collector may close an abandoned iterator on one of its own threads.
    pool.shutdown(wait=not threading.current_thread().name.startswith("rowfeed"), cancel_futures=True)


def read_ahead(items: Iterator[Item], depth: int) -> Generator[Item, None, None]:
    """`items`, made on another thread up to `depth` before they are needed. None may be None."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="rowfeed-batches")
    try:
        pending = deque(pool.submit(next, items, None) for _ in range(depth))
        while True:
            with stage("wait"):
                item = pending.popleft().result()
            if item is None:
                return
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        shut_down(pool)
