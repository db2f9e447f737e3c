"""Any file system that fsspec knows."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from rowfeed.errors import DataError, import_extra
from rowfeed.storage.file import File
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.storage.remote.connection import Connection, wrap_method
from rowfeed.storage.remote.files import RemoteFile, Stamp, tag_in
from rowfeed.storage.remote.store import Request, Store, run_all
from rowfeed.storage.remote.urls import links_of, redacted

Result = TypeVar("Result")

_SHORTEST_SECRET = 4


class GenericStore(Store):
    """The coroutines are one try each, and take what `path_of` gives."""

    replies_are_stamped = False
    is_quoted = True  # whether a message has the library's own words, less what could be a secret
    finds_whole = False  # whether `find` lists all levels at once, and raises if it cannot

    def __init__(self, root: str, options: Mapping[str, Any]) -> None:
        given = [*_texts(options), *re.findall(r"(?<=:)[^:@/]+(?=@)", root)]
        secrets = [text for text in given if len(text) >= _SHORTEST_SECRET]
        self._secrets = secrets if self.is_quoted else None
        self._connection = Connection(root, options, type(self).prepare, self._secrets)

    @property
    def library(self) -> str:
        return str(self._connection.kind.__module__)

    @staticmethod
    def prepare(filesystem: Any) -> None:
        if not filesystem.async_impl or hasattr(filesystem, "fs"):
            wrap_method(filesystem, "open", _open_without_read_ahead)

    def path_of(self, url: str) -> str:
        return str(self._connection.kind._strip_protocol(links_of(url)[1]))

    def refresh(self) -> None:
        self._connection.forget()

    def run(self, attempt: Callable[[], Awaitable[Result]], url: str) -> Result:
        return self.run_all([(attempt, redacted(url))])[0]

    def run_all(self, requests: Sequence[Request[Result]], missing_ok: bool = False) -> list[Result]:
        return run_all(requests, self._secrets, missing_ok)

    def is_folder(self, url: str) -> bool:
        ask = partial(self.run, partial(self.info, self.path_of(url)), url)
        if not self._connection.is_asynchronous:
            with suppress(FileNotFoundError):
                return bool(ask()["type"] == "directory")
            self.refresh()
        return bool(ask()["type"] == "directory")

    def listings(self, folders: Sequence[str], start: str = "", typed: bool = True) -> list[list[str]]:
        return self._for_each(partial(self.names_in, start=start, typed=typed), folders)

    def walk(self, folder: str, enters: Callable[[str], bool], depth: int | None, start: str) -> list[str]:
        if depth or start or not self.finds_whole:
            return super().walk(folder, enters, depth, start)
        root = self.path_of(folder).rstrip("/") + "/"
        found = self.run(partial(self._connection.call, "find", root), folder)
        return [path.removeprefix(root) for path in found if path.startswith(root)]

    def open(self, urls: Sequence[str]) -> list[File]:
        self.refresh()
        stamps = self._for_each(self.stamp, urls)
        return [self.opened(url, stamp) for url, stamp in zip(urls, stamps, strict=True)]

    def opened(self, url: str, stamp: Stamp) -> File:
        file = RemoteFile(self, url, stamp)
        file.version = file.version if stamp.tag else sampled_fingerprint([file])
        return file

    def contents(self, urls: Sequence[str]) -> list[bytes | None]:
        return self._for_each(self.content, urls, missing_ok=True)

    def versions(self, urls: Sequence[str]) -> Sequence[object]:
        self.refresh()
        return self._for_each(self.stamp, urls, missing_ok=True)

    async def info(self, path: str) -> Mapping[str, Any]:
        return dict(await self._connection.call("info", path))

    async def entries(self, folder: str, start: str) -> list[Mapping[str, Any]]:
        return list(await self._connection.call("ls", folder, detail=True))

    async def names_in(self, folder: str, start: str, typed: bool) -> list[str]:
        names = []
        for entry in await self.entries(folder, start):
            path, kind = entry["name"], entry["type"]
            if typed and kind not in ("file", "directory"):  # a link, which may lead to either
                with suppress(FileNotFoundError):
                    kind = (await self.info(path))["type"]
            if path.strip("/") != folder.strip("/"):
                name = path.rstrip("/").rpartition("/")[2]
                names.append(name + "/" * (kind == "directory" or path.endswith("/")))
        return names

    async def stamp(self, path: str) -> Stamp:
        if self._connection.is_asynchronous:
            (await self._connection.filesystem()).invalidate_cache(path)
        else:
            await self._connection.call("invalidate_cache", path)
        return stamp_in(await self.info(path), path)

    async def range(self, path: str, start: int, stop: int) -> tuple[bytes, Stamp | None]:
        """These bytes or the first of them, and what they came from if the reply says so."""
        if self._connection.wraps:
            # Its own method would leave the opening, and so the read-ahead, to the one within.
            read = import_extra("fsspec", "remote").AbstractFileSystem.cat_file
            return await self._connection.on_thread(lambda own: read(own, path, start, stop)), None
        return await self._connection.call("cat_file", path, start=start, end=stop), None

    async def content(self, path: str) -> bytes | None:
        return bytes(await self._connection.call("cat_file", path))

    def _for_each(
        self, attempt: Callable[[str], Awaitable[Result]], urls: Sequence[str], missing_ok: bool = False
    ) -> list[Result]:
        return self.run_all(
            [(partial(attempt, self.path_of(url)), redacted(url)) for url in urls], missing_ok
        )


def stamp_in(info: Mapping[str, Any], path: str) -> Stamp:
    if info["type"] == "directory":
        raise DataError("this is a folder, and a file is needed here.", path=redacted(path))
    if info.get("size") is None:
        raise DataError("the store does not tell this file's size. Copy it to a disk.", path=redacted(path))
    return Stamp(int(info["size"]), tag_in(info))


def _open_without_read_ahead(
    filesystem: Any, own: Callable[..., Any], *arguments: Any, **options: Any
) -> Any:
    """fsspec's files fetch 5 MiB more than they are asked for. Some refuse the option, and some drop it."""
    try:
        file = own(*arguments, **{"cache_type": "none", **options})
    except TypeError:
        file = own(*arguments, **options)
    plain = import_extra("fsspec.caching", "remote").BaseCache
    if isinstance(cache := getattr(file, "cache", None), plain) and cache.name not in ("none", "all", "mmap"):
        file.cache = plain(0, cache.fetcher, cache.size)
    return file


def _texts(options: Mapping[str, Any]) -> Iterator[str]:
    for value in options.values():
        if isinstance(value, Mapping):
            yield from _texts(value)
        elif isinstance(value, str):
            yield value
