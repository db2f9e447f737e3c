"""Objects over HTTP. fsspec's own requests hide the headers that say what a reply is part of."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import xxhash

from rowfeed.errors import import_extra
from rowfeed.storage.file import File
from rowfeed.storage.remote.connection import Connection
from rowfeed.storage.remote.copies import Download, downloaded
from rowfeed.storage.remote.failures import BadReply, StatusError
from rowfeed.storage.remote.files import RemoteFile, Stamp, tag_in
from rowfeed.storage.remote.listing import query_refused
from rowfeed.storage.remote.store import IN_FLIGHT
from rowfeed.storage.remote.stores.generic import GenericStore
from rowfeed.storage.remote.stores.index_pages import names_on_pages
from rowfeed.storage.remote.urls import links_of, redacted

STALL = 30  # seconds without a byte that count as a failure
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_START_BYTES = 4 << 10
_ANSWERS = (200, 203, 206)
_LEGAL = "%/:?@!$&'()*+,;=~"


class OverHttp(GenericStore):
    """A store whose objects are read through `get`, however they are listed."""

    replies_are_stamped, is_quoted = True, False

    def get(self, path: str, **headers: str) -> AbstractAsyncContextManager[Any]:
        return get(self._connection, path, headers)

    def opened(self, url: str, stamp: Stamp) -> File:
        if stamp.serves_ranges:
            return super().opened(url, stamp)
        return downloaded(RemoteFile(self, url, stamp), partial(self._download, self.path_of(url)))

    async def stamp(self, path: str, length: int = _START_BYTES) -> Stamp:
        """Ask for the first bytes: a signed URL allows GET, and often nothing else."""
        async with self.get(path, **_asking(0, length)) as reply:
            tag, size = _tag(reply), reply.content_length if reply.status == 200 else None
            has_range = _CONTENT_RANGE.fullmatch(_content_range(reply))
            if has_range:
                start = await reply.read()
                size = whole_size(_content_range(reply), 0, len(start))
            stamp = Stamp(0, tag) if reply.status == 416 else Stamp(size, tag, serves_ranges=False)
        if has_range:
            while len(start) < (wanted := min(size or 0, length)):
                rest, again = await self.range(path, len(start), wanted)
                if again != Stamp(size, tag):
                    raise BadReply("two replies name different versions")
                start += rest
            return Stamp(size, tag, start=xxhash.xxh3_64_hexdigest(start))
        # Servers differ in how they answer for a range that reaches the end of a short file.
        is_short = stamp.size is not None and stamp.size <= length
        return await self.stamp(path, 1) if is_short and length > 1 else stamp

    async def range(self, path: str, start: int, stop: int) -> tuple[bytes, Stamp | None]:
        async with self.get(path, **_asking(start, stop)) as reply:
            if reply.status == 416:
                return b"", Stamp(None, _tag(reply))
            if reply.status == 200 and start == 0 and reply.content_length == stop:
                return await reply.read(), Stamp(stop, _tag(reply))
            whole_size(_content_range(reply), start)  # before the body, which may be all of the file
            data = await reply.read()
            return data, Stamp(whole_size(_content_range(reply), start, len(data)), _tag(reply))

    async def content(self, path: str) -> bytes | None:
        async with self.get(path) as reply:
            return bytes(await reply.read())

    async def _download(self, path: str, write: Callable[[bytes], None]) -> Download:
        async with self.get(path, **{"Accept-Encoding": "identity"}) as reply:
            size = 0
            async for piece in reply.content.iter_any():
                write(piece)
                size += len(piece)
            return Download(Stamp(size, _tag(reply), serves_ranges=False), _tells_its_end(reply))


class HttpStore(OverHttp):
    def __init__(self, root: str, options: Mapping[str, Any]) -> None:
        import_extra("aiohttp", "remote")
        super().__init__(root, {"get_client": client, **options})

    def path_of(self, url: str) -> str:
        return links_of(url)[1]

    def is_pattern(self, url: str) -> bool:
        return "*" in redacted(url)

    def is_folder(self, url: str) -> bool:
        if (is_folder := redacted(url).endswith("/")) and "?" in url:
            raise query_refused(url)
        return is_folder

    async def names_in(self, folder: str, start: str, typed: bool) -> list[str]:
        return await names_on_pages(self._page, folder.removesuffix("/") + "/", typed)

    async def _page(self, url: str) -> tuple[str, str | None]:
        """Where the page was found, and its text if it is HTML."""
        async with self.get(url) as reply:
            if "html" not in reply.headers.get("Content-Type", "html").lower():
                return str(reply.url), None
            text = await reply.text(errors="replace")
            if not _tells_its_end(reply) and "<html" in text.lower() and "</html" not in text.lower():
                raise BadReply("the index page is cut short")
            return str(reply.url), text


@asynccontextmanager
async def get(connection: Connection, url: str, headers: Mapping[str, str]) -> AsyncIterator[Any]:
    filesystem = await connection.filesystem()
    # Offsets count the stored bytes, so where those are asked for, nothing may be unpacked on the way.
    options = {**filesystem.kwargs, "auto_decompress": "Accept-Encoding" not in headers}
    options |= {"headers": {**options.get("headers", {}), **headers}, "raise_for_status": False}
    async with (await filesystem.set_session()).get(_as_given(url), **options) as reply:
        if reply.status not in _ANSWERS and not (reply.status == 416 and "Range" in headers):
            raise StatusError(reply.status, reply.headers)
        if reply.status == 206 and "Range" not in headers:
            raise BadReply("all of the file was asked for, and a part came")
        yield reply


async def client(**options: Any) -> Any:
    aiohttp = import_extra("aiohttp", "remote")
    options.setdefault("timeout", aiohttp.ClientTimeout(sock_connect=STALL, sock_read=STALL))
    if "connector" not in options:
        options["connector"] = aiohttp.TCPConnector(limit=IN_FLIGHT)

    def request(method: str, url: Any, **rest: Any) -> Any:
        return aiohttp.ClientRequest(method, _as_given(str(url)), **rest)

    # The target of a redirect may be signed too.
    return aiohttp.ClientSession(**{"requote_redirect_url": False, "request_class": request, **options})


def whole_size(content_range: str, start: int, count: int | None = None) -> int:
    """The object's size, from the header of a reply of `count` bytes that should begin at `start`."""
    answered = _CONTENT_RANGE.fullmatch(content_range)
    if not answered or int(answered[1]) != start:
        raise BadReply("the server ignored the Range that was asked for")
    if count is not None and (not count or int(answered[2]) + 1 - start != count):
        raise BadReply(f"a Range of {int(answered[2]) + 1 - start:,} bytes was announced, and {count:,} came")
    return int(answered[3])


def _as_given(url: str) -> Any:
    """Only what may not stand in a URL is escaped, and nothing is unescaped: a signature covers the text."""
    parse = import_extra("yarl", "remote").URL
    usual, given = parse(url), urlsplit(url)
    path = usual.raw_path if {".", ".."} & set(given.path.split("/")) else given.path or "/"
    target = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", path + "?" * bool(given.query) + given.query)
    return parse(
        str(usual.with_path("/"))[:-1] + quote(target, _LEGAL, errors="surrogateescape"), encoded=True
    )


def _asking(start: int, stop: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}


def _tag(reply: Any) -> str:
    """The Hub names the content's hash as it redirects to one of several networks that deliver it."""
    linked = [step.headers["X-Linked-ETag"] for step in reply.history if "X-Linked-ETag" in step.headers]
    return str(linked[0]) if linked else tag_in(reply.headers)


def _tells_its_end(reply: Any) -> bool:
    return reply.content_length is not None or "chunked" in reply.headers.get("Transfer-Encoding", "").lower()


def _content_range(reply: Any) -> str:
    return str(reply.headers.get("Content-Range", "")) if reply.status == 206 else ""
