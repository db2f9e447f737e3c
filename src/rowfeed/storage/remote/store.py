"""`Store`: what is asked of whatever lies behind a URL, and how its requests are made and retried."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias, TypeVar

from rowfeed.errors import DataError, import_extra
from rowfeed.recent import per_process
from rowfeed.storage.file import File, Unreadable
from rowfeed.storage.folders.local_listing import is_pattern
from rowfeed.storage.remote.failures import BadOptions, asked_wait, failure, may_pass, was_retried
from rowfeed.storage.remote.urls import joined_url

Result = TypeVar("Result")
Request: TypeAlias = tuple[Callable[[], Awaitable[Result]], str]
"""One try at one request, and the name to blame if all tries fail."""

READERS = 16  # threads that are worth having wait on a store at once
IN_FLIGHT = 128
ATTEMPTS = 8
FIRST_WAIT = 0.05  # seconds, doubled after each failure

_EXPLAINED = (DataError, BadOptions, ImportError)


class Store(ABC):
    """It pickles, and is safe on threads and across a fork. Every answer is whole, or an error."""

    @abstractmethod
    def path_of(self, url: str) -> str:
        """What the store calls this URL."""

    @abstractmethod
    def is_folder(self, url: str) -> bool: ...

    @abstractmethod
    def listings(self, folders: Sequence[str], start: str = "", typed: bool = True) -> list[list[str]]:
        """The names in each folder, where a subfolder's ends in "/".

        Those that do not begin with `start` may be left out. Without `typed`, no request is spent on
        telling a folder from a file.
        """

    @abstractmethod
    def open(self, urls: Sequence[str]) -> list[File]:
        """The files at these URLs, each as it is now."""

    @abstractmethod
    def contents(self, urls: Sequence[str]) -> Iterable[bytes | File | Unreadable | None]:
        """Each small file's bytes, or None for one that does not exist."""

    @abstractmethod
    def versions(self, urls: Sequence[str]) -> Sequence[object]:
        """For each file, something whose `repr` changes when the file does. None if it does not exist."""

    def is_pattern(self, url: str) -> bool:
        return is_pattern(self.path_of(url))

    def refresh(self) -> None:  # noqa: B027
        """Drop whatever is remembered of the folders."""

    def walk(self, folder: str, enters: Callable[[str], bool], depth: int | None, start: str) -> list[str]:
        """The files under a folder, relative to it.

        Only those are needed that begin with `start`, lie up to `depth` levels down, and are in subfolders
        that `enters` accepts. fsspec's own walk takes a folder that cannot be listed for an empty one.
        """
        files: set[str] = set()
        level, seen, reached = [""], {""}, 1
        while level:
            urls = [joined_url(folder, name) if name else folder for name in level]
            listings = self.listings(urls, start if reached == 1 else "", typed=reached != depth)
            names = {above + name for above, own in zip(level, listings, strict=True) for name in own}
            files |= {name for name in names if not name.endswith("/")}
            level = sorted(name for name in names - seen if name.endswith("/") and enters(name))
            seen.update(level)
            reached += 1
        return list(files)


def run_all(
    requests: Sequence[Request[Result]], secrets: Collection[str] | None, missing_ok: bool = False
) -> list[Result]:
    """The results, in order. With `missing_ok`, that for an object that does not exist is None."""
    loop = _fsspec_threads().get_loop()
    future = asyncio.run_coroutine_threadsafe(_all_of(requests, secrets, missing_ok), loop)
    try:
        return future.result()
    finally:
        future.cancel()


@cache
def _fsspec_threads() -> Any:
    threads = import_extra("fsspec.asyn", "remote")
    # Up to 2025.3.0, fsspec leaves a forked child waiting on a thread that only its parent has.
    if hasattr(os, "register_at_fork") and not hasattr(threads, "reset_after_fork"):
        os.register_at_fork(after_in_child=threads.reset_lock)
    return threads


@per_process
def _slots() -> asyncio.Semaphore:
    return asyncio.Semaphore(IN_FLIGHT)


async def _all_of(
    requests: Sequence[Request[Result]], secrets: Collection[str] | None, missing_ok: bool
) -> list[Result]:
    results: list[Any] = [None] * len(requests)
    waiting, slots = enumerate(requests), _slots()
    ignored = (FileNotFoundError,) if missing_ok else ()

    async def work() -> None:
        for index, request in waiting:
            async with slots:
                with suppress(*ignored):
                    results[index] = await _retried(request, secrets)

    workers = [asyncio.create_task(work()) for _ in range(min(IN_FLIGHT, len(requests)))]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    return results


async def _retried(request: Request[Result], secrets: Collection[str] | None) -> Result:
    attempt, name = request
    # No jitter: it would draw from the global generator, which belongs to the user.
    for tries in range(1, ATTEMPTS + 1):
        try:
            return await attempt()
        except _EXPLAINED:
            raise
        except Exception as error:
            if tries == ATTEMPTS or not may_pass(error) or was_retried(error):
                failed = failure(error, name, tries, secrets)
                break
            wait = asked_wait(error)
        await asyncio.sleep(max(wait, FIRST_WAIT * 2 ** (tries - 1)))
    # Raised out here, so that it has no context: a library's own error may spell out a signed URL.
    raise failed
