"""Single requests over HTTP and to S3. fsspec's own hide the headers that say what a reply is part of."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from rowfeed.storage.remote.store import BadReply

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
# What stores call a version, best first.
_TAG_NAMES = ("ETag", "etag", "generation", "blob_id", "Last-Modified", "LastModified", "mtime", "created")


class Stamp(NamedTuple):
    """What a server says of an object. `tag` is empty where it gives no version."""

    size: int | None
    tag: str
    serves_ranges: bool = True


def tag_in(facts: Mapping[str, Any]) -> str:
    """The version in a reply's headers or in fsspec's `info`, or nothing."""
    return next((str(facts[name]) for name in _TAG_NAMES if facts.get(name)), "")


async def probe(filesystem: Any, url: str) -> Stamp:
    """Ask for the first byte: a signed URL allows GET, and often nothing else."""
    async with _get(filesystem, url, Range="bytes=0-0") as reply:
        if reply.status == 416:
            return Stamp(0, tag_in(reply.headers))
        if _CONTENT_RANGE.fullmatch(_content_range(reply)):
            await reply.read()
            return Stamp(_whole_size(_content_range(reply), 0), tag_in(reply.headers))
        return Stamp(
            reply.content_length if reply.status == 200 else None, tag_in(reply.headers), serves_ranges=False
        )


async def fetch_range(filesystem: Any, url: str, start: int, stop: int) -> tuple[bytes, Stamp]:
    """These bytes, and what they came from. There are none if the object now ends before `start`."""
    async with _get(filesystem, url, Range=f"bytes={start}-{stop - 1}") as reply:
        if reply.status == 416:
            return b"", Stamp(None, tag_in(reply.headers))
        if reply.status == 200 and start == 0 and reply.content_length == stop:
            return await reply.read(), Stamp(stop, tag_in(reply.headers))
        stamp = Stamp(_whole_size(_content_range(reply), start), tag_in(reply.headers))
        return await reply.read(), stamp


async def fetch_s3_range(filesystem: Any, key: str, start: int, stop: int) -> tuple[bytes, Stamp]:
    """`fetch_range` for s3fs."""
    bucket, name, version = filesystem.split_path(key)
    options = {**filesystem.req_kw, **({"VersionId": version} if version else {})}
    reply = await filesystem._call_s3(
        "get_object", Bucket=bucket, Key=name, Range=f"bytes={start}-{stop - 1}", **options
    )
    async with reply["Body"]:
        whole = start == 0 and reply.get("ContentLength") == stop and "ContentRange" not in reply
        size = stop if whole else _whole_size(reply.get("ContentRange", ""), start)
        return await reply["Body"].read(), Stamp(size, tag_in(reply))


async def download(filesystem: Any, url: str, write: Callable[[bytes], object]) -> Stamp:
    """Hand the whole object to `write`, piece by piece."""
    async with _get(filesystem, url) as reply:
        size = 0
        async for piece in reply.content.iter_any():
            write(piece)
            size += len(piece)
        return Stamp(size, tag_in(reply.headers), serves_ranges=False)


@asynccontextmanager
async def _get(filesystem: Any, url: str, **headers: str) -> AsyncIterator[Any]:
    options = {**filesystem.kwargs, "auto_decompress": False, "raise_for_status": False}
    # Offsets count the stored bytes, so nothing may be packed or unpacked on the way.
    options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity", **headers}
    session = await filesystem.set_session()
    async with session.get(filesystem.encode_url(url), **options) as reply:
        if reply.status != 416:
            reply.raise_for_status()
        yield reply


def _whole_size(content_range: str, start: int) -> int:
    answered = _CONTENT_RANGE.fullmatch(content_range)
    if not answered or int(answered[1]) != start:
        raise BadReply("the server ignored the Range that was asked for")
    return int(answered[2])


def _content_range(reply: Any) -> str:
    return str(reply.headers.get("Content-Range", "")) if reply.status == 206 else ""
