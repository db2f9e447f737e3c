"""An fsspec file system for each process, and the threads that its methods may run on."""

import asyncio
import io
import os
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Lock
from typing import Any, TypeVar

from rowfeed.errors import import_extra, printable
from rowfeed.recent import per_process
from rowfeed.storage.remote.failures import BadOptions, described
from rowfeed.storage.remote.urls import links_of

Result = TypeVar("Result")

_THREADS = 32
# Not their subclasses, which may add any state.
_SAFE_ON_THREADS = (
    "fsspec.implementations.memory",
    "fsspec.implementations.local",
    "fsspec.implementations.arrow",
)
_WRAPPERS = {"ChainedFileSystem", "DirFileSystem", "AsyncFileSystemWrapper"}
_OPEN_FILES = (io.FileIO, io.BufferedReader, io.BufferedRandom)


class _Process:
    """What cannot cross a fork."""

    def __init__(self) -> None:
        self.filesystems: dict[tuple[str, str], Any] = {}
        self.connecting = Lock()
        self.pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="fsspec")
        # One for all unsafe stores, since two of them may be views of the same thing.
        self.single = ThreadPoolExecutor(1, thread_name_prefix="fsspec-single")


_process = per_process(_Process)


class Connection:
    """It pickles, and connects anew in each process. `prepare` is given each new file system.

    A file system that is not known to be safe on threads is made and used on one thread alone.
    """

    def __init__(
        self, root: str, options: Mapping[str, Any], prepare: Callable[[Any], None], secrets: list[str] | None
    ) -> None:
        self._root, self._options, self._prepare, self._secrets = root, options, prepare, secrets
        # A file object can be given to only one file system, which moves in it and may close it.
        self._objects = [id(one) for one in options.values() if hasattr(one, "seek")]
        self._key, self._maker = (root, repr([options, self._objects])), os.getpid()
        self.protocol = root.partition(":")[0]
        self.wraps = bool(links_of(root)[2] or _WRAPPERS & {base.__name__ for base in self.kind.__mro__})
        self.is_asynchronous = bool(self.kind.async_impl) and not self.wraps
        is_known = self.kind.__module__ in _SAFE_ON_THREADS or getattr(self.kind, "thread_safe", False)
        self.is_safe_on_threads = self.is_asynchronous or (bool(is_known) and not self.wraps)

    @property
    def kind(self) -> Any:
        """The file system's class."""
        try:
            return import_extra("fsspec", "remote").get_filesystem_class(self.protocol)
        except ValueError:
            raise _unusable(self.protocol, "fsspec knows no such protocol") from None

    async def filesystem(self) -> Any:
        """An asynchronous one. Others are reached through `on_thread`."""
        known = _process().filesystems.get(self._key)
        return await self.on_thread(lambda filesystem: filesystem) if known is None else known

    async def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        """One of fsspec's methods, in its asynchronous form if it has one."""
        if self.is_asynchronous:
            return await getattr(await self.filesystem(), f"_{method}")(*arguments, **options)
        return await self.on_thread(lambda filesystem: getattr(filesystem, method)(*arguments, **options))

    async def on_thread(self, work: Callable[[Any], Result]) -> Result:
        threads = _process().pool if self.is_safe_on_threads else _process().single
        return await asyncio.get_running_loop().run_in_executor(threads, self._done, work)

    def forget(self) -> None:
        """Have the next request connect anew: a file system may hold on to what it saw at first."""
        if not (self.is_asynchronous or self._objects):
            _process().filesystems.pop(self._key, None)

    def _done(self, work: Callable[[Any], Result]) -> Result:
        process = _process()
        if (filesystem := process.filesystems.get(self._key)) is None:
            with process.connecting:
                if (filesystem := process.filesystems.get(self._key)) is None:
                    filesystem = process.filesystems[self._key] = self._connect()
        try:
            return work(filesystem)
        except FileNotFoundError:
            raise
        except Exception:
            self.forget()  # it may have timed out, or be in the middle of a reply
            raise

    def _connect(self) -> Any:
        if os.getpid() != self._maker and any(isinstance(one, _OPEN_FILES) for one in self._options.values()):
            raise BadOptions(
                "storage_options= holds an open file, whose position all workers would share. "
                "Give its path instead, or use no workers."
            )
        try:
            options = {**self._options, "skip_instance_cache": True}
            filesystem = import_extra("fsspec.core", "remote").url_to_fs(self._root, **options)[0]
        except (TypeError, ValueError) as error:
            cause = described(error, self._secrets)
        else:
            # Not as an option, which some file systems hand on to a library that refuses it.
            listings = getattr(filesystem, "dircache", None)
            if "use_listings_cache" not in self._options and hasattr(listings, "use_listings_cache"):
                filesystem.dircache.use_listings_cache = False
            self._prepare(filesystem)
            return filesystem
        raise _unusable(self.protocol, f"connecting failed ({cause})")


def wrap_method(filesystem: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Have this one file system call `wrapper(filesystem, own_method, ...)` in place of a method."""
    # A strong reference would be a cycle, and keep a forgotten file system's descriptors open.
    reference, method = weakref.ref(filesystem), getattr(type(filesystem), name)

    def wrapped(*arguments: Any, **options: Any) -> Any:
        return wrapper(reference(), partial(method, reference()), *arguments, **options)

    setattr(filesystem, name, wrapped)


def _unusable(protocol: str, cause: str) -> BadOptions:
    return BadOptions(f"For {printable(protocol)} URLs, {cause}. Check the URL and storage_options=.")
