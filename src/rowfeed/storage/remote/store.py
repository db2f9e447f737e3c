"""Requests to remote storage through fsspec: many at a time, retried, and never quoted in an error."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

from rowfeed.errors import DataError, counted, import_extra, printable
from rowfeed.storage.remote.urls import is_http

Result = TypeVar("Result")
Request: TypeAlias = Callable[[Any], Awaitable[Result]]
"""One try at one request, given the file system."""

READERS = 16  # threads that are worth having wait on a store at once
IN_FLIGHT = 128
ATTEMPTS = 8
FIRST_WAIT = 0.05  # seconds, doubled after each failure
STALL = 30  # seconds without a byte that count as a failure

# botocore's retries and s3fs's are turned off, since they would multiply with those made here.
_S3_CONFIG = {"max_pool_connections": IN_FLIGHT, "retries": {"total_max_attempts": 1}}
_BUSY_STATUSES = (408, 425, 429)
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, ImportError, TypeError, ValueError)


class BadReply(Exception):
    """A reply that cannot be used, though the next may be. Its text is rowfeed's own, so it may be shown."""


class Store:
    """The file system behind a URL. It pickles, and connects anew in each process."""

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        self._root, self._options = self.root_of(url), dict(options or {})
        self.is_http, self.is_s3 = is_http(url), url.startswith(("s3://", "s3a://"))

    @staticmethod
    def root_of(url: str) -> str:
        """The part of a URL that names a file system: up to the host, or all of a chain of several."""
        return url if "::" in url and not is_http(url) else "/".join(url.split("/")[:3]) + "/"

    @property
    def filesystem(self) -> Any:
        known, key = _process(os.getpid()).filesystems, (self._root, repr(self._options))
        if key not in known:
            known[key] = self._connect()
        return known[key]

    def path_of(self, url: str) -> str:
        """What the file system calls this URL."""
        return url if self.is_http else str(self.filesystem._strip_protocol(url.split("::")[0]))

    def run(self, request: Request[Result], name: str) -> Result:
        return self.run_all([(request, name)])[0]

    def run_all(
        self, requests: Sequence[tuple[Request[Result], str]], missing_ok: bool = False
    ) -> list[Result]:
        """The results, in order, of requests that each come with the name to blame if they fail.

        With `missing_ok`, the result for an object that does not exist is None.
        """
        work = _all_of(requests, self.filesystem, (FileNotFoundError,) if missing_ok else ())
        future = asyncio.run_coroutine_threadsafe(work, import_extra("fsspec.asyn", "remote").get_loop())
        try:
            return future.result()
        finally:
            future.cancel()

    def _connect(self) -> Any:
        fsspec, defaults = import_extra("fsspec", "remote"), {"use_listings_cache": False, **self._options}
        if self.is_http:
            defaults.setdefault("get_client", _http_client)
        elif self.is_s3:
            import_extra("s3fs", "s3")
            defaults["config_kwargs"] = {**_S3_CONFIG, **defaults.get("config_kwargs", {})}
        try:
            filesystem = fsspec.core.url_to_fs(self._root, **defaults)[0]
            if self.is_s3:
                filesystem.retries = 1
            return filesystem
        except ImportError:
            raise
        except Exception as error:
            unknown = str(error).startswith("Protocol not known")
            cause = "fsspec knows no such protocol" if unknown else f"connecting failed ({_described(error)})"
        raise ValueError(
            f"For {self._root.partition(':')[0]} URLs, {cause}. Check the URL and storage_options=."
        )


async def call(filesystem: Any, method: str, *arguments: Any, **options: Any) -> Any:
    """One of fsspec's methods, on a thread if this file system has no asynchronous form of it."""
    if filesystem.async_impl:
        return await getattr(filesystem, f"_{method}")(*arguments, **options)
    bound = partial(getattr(filesystem, method), *arguments, **options)
    return await asyncio.get_running_loop().run_in_executor(_process(os.getpid()).pool, bound)


class _Process:
    """What cannot cross a fork. A child keeps its parent's, unused: closing it would cut the parent off."""

    def __init__(self) -> None:
        self.filesystems: dict[tuple[str, str], Any] = {}
        self.slots = asyncio.Semaphore(IN_FLIGHT)
        self.pool = ThreadPoolExecutor(2 * READERS, thread_name_prefix="fsspec")


@cache
def _process(pid: int) -> _Process:
    return _Process()


async def _http_client(**options: Any) -> Any:
    aiohttp = import_extra("aiohttp", "remote")
    options.setdefault("timeout", aiohttp.ClientTimeout(sock_connect=STALL, sock_read=STALL))
    if "connector" not in options:
        options["connector"] = aiohttp.TCPConnector(limit=IN_FLIGHT)
    return aiohttp.ClientSession(**options)


async def _all_of(
    requests: Sequence[tuple[Request[Result], str]], filesystem: Any, ignored: tuple[type[OSError], ...]
) -> list[Result]:
    results: list[Any] = [None] * len(requests)
    waiting, slots = enumerate(requests), _process(os.getpid()).slots

    async def work() -> None:
        for index, (request, name) in waiting:
            async with slots:
                with suppress(*ignored):
                    results[index] = await _retried(request, filesystem, name)

    workers = [asyncio.create_task(work()) for _ in range(min(IN_FLIGHT, len(requests)))]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    return results


async def _retried(request: Request[Result], filesystem: Any, name: str) -> Result:
    tenacity = import_extra("tenacity", "remote")
    retrying = tenacity.AsyncRetrying(
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        # No jitter: it would draw from the global generator, which belongs to the user.
        wait=tenacity.wait_exponential(FIRST_WAIT),
        retry=tenacity.retry_if_exception(_may_pass),
        reraise=True,
    )
    try:
        async for attempt in retrying:
            with attempt:
                return await request(filesystem)
    except (DataError, ImportError):
        raise
    except Exception as error:
        failure = _failure(error, printable(name))
    # Raised out here, so that it has no context: a library's own error may spell out a signed URL.
    raise failure


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status", None) or getattr(error.__cause__, "status", None)
    return status if isinstance(status, int) else None


def _refused(error: BaseException) -> bool:
    no_keys = "Credentials" in type(error).__name__
    return no_keys or isinstance(error, PermissionError) or _status(error) in (401, 403)


def _may_pass(error: BaseException) -> bool:
    if status := _status(error):
        return status >= 500 or status in _BUSY_STATUSES
    # fsspec's HTTP reports any failure as a missing file.
    error = error.__cause__ if isinstance(error.__cause__, OSError) else error
    return isinstance(error, Exception) and not isinstance(error, _LASTING) and not _refused(error)


def _described(error: BaseException) -> str:
    if isinstance(error, BadReply):
        return str(error)
    if status := _status(error):
        return f"HTTP status {status}"
    number = getattr(error, "errno", None)
    return type(error).__name__ + (
        f": {os.strerror(number)}" if isinstance(number, int) and number > 1 else ""
    )


def _failure(error: Exception, name: str) -> OSError:
    if _refused(error):
        return PermissionError(
            f"{name}: access was refused ({_described(error)}). Pass credentials in storage_options=."
        )
    if _may_pass(error):
        return ConnectionError(f"{name}: reading failed {counted(ATTEMPTS, 'time')} ({_described(error)}).")
    if isinstance(error, FileNotFoundError) or _status(error) in (404, 410):
        return FileNotFoundError(f"{name}: no such file or folder.")
    return OSError(f"{name}: reading failed ({_described(error)}). Check the URL and storage_options=.")
