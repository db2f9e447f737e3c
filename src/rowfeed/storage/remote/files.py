"""Files behind URLs. fsspec's own requests hide the headers that say what a reply is part of."""

import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, printable, warn
from rowfeed.storage.cache import cache_folder, cached, check_room
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.storage.folders.hidden import visible_to
from rowfeed.storage.local import LocalCopy, by_level, is_pattern
from rowfeed.storage.remote.store import READERS, BadReply, Store, call
from rowfeed.storage.remote.urls import joined_url, redacted

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
# What stores call a version, best first.
_TAG_NAMES = ("ETag", "etag", "generation", "blob_id", "Last-Modified", "LastModified", "mtime", "created")
_REQUEST_BYTES = 4 << 20
_START_BYTES = 4 << 10


class Stamp(NamedTuple):
    """What a server says of an object. `tag` is empty where it gives no version.

    Most web servers make their tag of the size and time, so `start` has a hash of the first bytes.
    """

    size: int | None
    tag: str
    serves_ranges: bool = True
    start: str = ""


def tag_in(facts: Mapping[str, Any]) -> str:
    """The version in a reply's headers or in fsspec's `info`, or nothing."""
    return next((str(facts[name]) for name in _TAG_NAMES if facts.get(name)), "")


async def fetch_stamp(filesystem: Any, url: str, length: int = _START_BYTES) -> Stamp:
    """Ask for the first bytes: a signed URL allows GET, and often nothing else."""
    async with _get(filesystem, url, Range=f"bytes=0-{length - 1}") as reply:
        tag = tag_in(reply.headers)
        if _CONTENT_RANGE.fullmatch(_content_range(reply)):
            start, size = await reply.read(), _whole_size(_content_range(reply), 0)
            if len(start) != min(size, length):
                raise BadReply(f"a Range of {length:,} bytes was asked for, and {len(start):,} came")
            return Stamp(size, tag, start=xxhash.xxh3_64_hexdigest(start))
        size_given = reply.content_length if reply.status == 200 else None
        stamp = Stamp(0, tag) if reply.status == 416 else Stamp(size_given, tag, serves_ranges=False)
    # Servers differ in how they answer for a range that reaches the end of a short file.
    is_short = stamp.size is not None and stamp.size <= length
    return await fetch_stamp(filesystem, url, 1) if is_short and length > 1 else stamp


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


class RemoteFile(File):
    """A reply over HTTP or from S3 names its version. Other stores are asked for it after each read."""

    concurrency = READERS

    def __init__(self, store: Store, url: str, stamp: Stamp) -> None:
        self._store, self._key, self._stamp = store, store.path_of(url), stamp
        self.name = redacted(url)
        # A query may be what tells two objects apart, and may be a secret.
        self.location = (
            self.name if self.name == url else f"{self.name}#{xxhash.xxh3_64_hexdigest(url.encode())}"
        )
        self.size, self.version = stamp.size or 0, stamp.tag + stamp.start

    def check_unchanged(self) -> None:
        try:
            self._compare(self._store.run(partial(_stamp_of, self._store, self._key), self.name))
        except FileNotFoundError:
            raise self._gone() from None

    def downloaded(self) -> File:
        """A copy in the cache folder, for a server that sends only whole files."""
        if not self.version:
            self.version = self._store.run(self._content_hash, self.name)

        def build(folder: Path) -> None:
            warn(
                "The server ignores Range requests, so a file cannot be read in place, and is downloaded "
                f"once into the cache folder, {cache_folder()}."
            )
            check_room(self.size, f"Downloading {self.name}")
            self._store.run(partial(self._save, folder / "content"), self.name)

        return cached(
            "download", None, build, lambda folder: LocalCopy(folder / "content", self), files=[self]
        )

    def _read_into(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64], out: Bytes) -> int:
        if (offsets + lengths)[lengths > 0].max() > self.size:
            return 0
        requests, done = [], 0
        for start, stop in _requests(offsets, lengths):
            requests.append((partial(self._fetch, start, out[done : done + stop - start]), self.name))
            done += stop - start
        try:
            self._store.run_all(requests)
        except FileNotFoundError:
            raise self._gone() from None
        if not (self._store.is_http or self._store.is_s3):
            self.check_unchanged()
        return done

    async def _fetch(self, start: int, out: Bytes, filesystem: Any) -> None:
        try:
            data = await self._range(filesystem, start, start + len(out))
            if len(data) != len(out):
                raise BadReply(f"a Range of {len(out):,} bytes was asked for, and {len(data):,} came")
        except (OSError, BadReply):
            # Each store fails in its own way when an object has shrunk, and then no retry will help.
            if not self._store.is_http:
                self._compare(await _stamp_of(self._store, self._key, filesystem))
            raise
        out[:] = np.frombuffer(data, np.uint8)

    async def _range(self, filesystem: Any, start: int, stop: int) -> bytes:
        if not (self._store.is_http or self._store.is_s3):
            return bytes(await call(filesystem, "cat_file", self._key, start=start, end=stop))
        fetch = fetch_range if self._store.is_http else fetch_s3_range
        data, stamp = await fetch(filesystem, self._key, start, stop)
        self._compare(stamp)
        return data

    async def _content_hash(self, filesystem: Any) -> str:
        digest = xxhash.xxh3_128()
        await download(filesystem, self._key, digest.update)
        return digest.hexdigest()

    async def _save(self, path: Path, filesystem: Any) -> None:
        with open(path, "wb") as copy:
            self._compare(await download(filesystem, self._key, copy.write))

    def _compare(self, stamp: Stamp) -> None:
        known = self._stamp
        starts_otherwise = stamp.start and known.start and stamp.start != known.start
        if stamp.tag != known.tag or known.size not in (None, stamp.size) or starts_otherwise:
            raise self._changed()


def open_urls(store: Store, urls: Sequence[str]) -> list[File]:
    """The files at these URLs, each as it is now."""
    files: list[File] = []
    for url, stamp in zip(urls, stamps_of(store, urls), strict=True):
        file = RemoteFile(store, url, stamp)
        if stamp.serves_ranges and not stamp.tag:
            file.version = sampled_fingerprint([file])
        files.append(file if stamp.serves_ranges else file.downloaded())
    return files


def stamps_of(store: Store, urls: Sequence[str], missing_ok: bool = False) -> list[Stamp]:
    return store.run_all(
        [(partial(_stamp_of, store, store.path_of(url)), redacted(url)) for url in urls], missing_ok
    )


def is_remote_pattern(store: Store, url: str) -> bool:
    return "*" in redacted(url) if store.is_http else is_pattern(store.path_of(url))


def is_remote_folder(store: Store, url: str) -> bool:
    if store.is_http:
        return redacted(url).endswith("/")
    info = store.run(lambda filesystem: call(filesystem, "info", store.path_of(url)), redacted(url))
    return bool(info["type"] == "directory")


def remote_children(store: Store, url: str) -> list[str]:
    """The names in a folder, hidden ones too. There are none if it is absent, or may not be listed."""
    try:
        found = store.run(partial(_list, store.path_of(url)), redacted(url))
    except ConnectionError:
        raise
    except OSError:
        return []
    names = [path.rstrip("/").rpartition("/")[2] for path in found]
    return [unquote(name) for name in names] if store.is_http else names


def remote_walk(store: Store, url: str) -> list[str]:
    """The visible files under a folder, relative to it, in the order of `local.walk`."""
    root = store.path_of(url)
    root = root and root.rstrip("/") + "/"  # the top of an archive has no name
    found = store.run(lambda filesystem: call(filesystem, "find", root), redacted(url))
    return _visible(store, [path.removeprefix(root) for path in found if path.startswith(root)], "")


def remote_matches(store: Store, url: str) -> list[str]:
    """The URLs of the visible files that a glob matches. The pattern may be a file's own name."""
    pattern = store.path_of(url)
    root = re.sub(r"[^/]*[*?[].*", "", pattern)
    for attempt in dict.fromkeys([pattern, pattern.replace("[", "[[]")]):
        found = store.run(partial(_glob, attempt), redacted(url))
        names = [path.removeprefix(root) for path, info in found.items() if info["type"] != "directory"]
        if names := _visible(store, names, "" if old_rules() else pattern.removeprefix(root)):
            head, link, rest = url.partition("::")
            folder = head.removesuffix(pattern.removeprefix(root)) + link + rest
            return [joined_url(folder, name) for name in names]
    raise FileNotFoundError(f"{printable(redacted(url))}: no file matches this pattern.")


async def _glob(pattern: str, filesystem: Any) -> Any:
    return await call(filesystem, "glob", pattern, detail=True)


async def _list(folder: str, filesystem: Any) -> Any:
    return await call(filesystem, "ls", folder, detail=False)


def _visible(store: Store, names: list[str], pattern: str) -> list[str]:
    names = [unquote(name) for name in names] if store.is_http else names
    # Consoles mark a folder with an empty object whose name ends in "/".
    shown = filter(visible_to(pattern), (name for name in names if all(name.split("/"))))
    return sorted(shown, key=by_level)


async def _stamp_of(store: Store, key: str, filesystem: Any) -> Stamp:
    if store.is_http:
        return await fetch_stamp(filesystem, key)
    filesystem.invalidate_cache(key)
    info = await call(filesystem, "info", key)
    if info["type"] == "directory":
        raise DataError("this is a folder, and a file is needed here.", path=redacted(key))
    return Stamp(info["size"], tag_in(info))


def _requests(offsets: NDArray[np.int64], lengths: NDArray[np.int64]) -> list[tuple[int, int]]:
    """The ranges, with neighbours joined and long ones cut."""
    ends = offsets + lengths
    apart = offsets[1:] != ends[:-1]
    starts, stops = offsets[np.append(True, apart)], ends[np.append(apart, True)]
    return [
        (start, min(start + _REQUEST_BYTES, stop))
        for first, stop in zip(starts.tolist(), stops.tolist(), strict=True)
        for start in range(first, stop, _REQUEST_BYTES)
    ]
