"""An object in a store, read by range."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed.errors import DataError, quoted
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.remote.failures import BadReply
from rowfeed.storage.remote.store import READERS
from rowfeed.storage.remote.urls import redacted

if TYPE_CHECKING:
    from rowfeed.storage.remote.stores.generic import GenericStore

# What stores call a version, best first.
_TAG_NAMES = (
    *("ETag", "etag", "generation", "blob_id", "Last-Modified", "LastModified", "last_modified"),
    *("mtime", "modify", "modified", "modificationTime", "created"),
)
_REQUEST_BYTES = 4 << 20
_LEAST_PART_BYTES = 512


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


class Filling:
    """One range, which a server may send in parts. A retry goes on where the last try ended."""

    def __init__(self, fetch: Callable[[int, int], Awaitable[bytes]], start: int, out: Bytes) -> None:
        self._fetch, self._start, self._out, self._done = fetch, start, out, 0

    async def __call__(self) -> None:
        while asked := len(self._out) - self._done:
            data = await self._fetch(self._start + self._done, self._start + len(self._out))
            if len(data) <= asked:
                self._out[self._done : self._done + len(data)] = np.frombuffer(data, np.uint8)
                self._done += len(data)
            # A trickle counts as a failure, or it could take a request for each byte.
            if not min(asked, _LEAST_PART_BYTES) <= len(data) <= asked:
                raise BadReply(f"a Range of {asked:,} bytes was asked for, and {len(data):,} came")


class RemoteFile(File):
    """A reply over HTTP or from S3 names its version. Other stores are asked for it after each read."""

    concurrency = READERS

    def __init__(self, store: "GenericStore", url: str, stamp: Stamp) -> None:
        self._store, self._key, self._stamp = store, store.path_of(url), stamp
        self.name = redacted(url)
        # A query may be what tells two objects apart, and may be a secret.
        self.location = (
            self.name if self.name == url else f"{self.name}#{xxhash.xxh3_64_hexdigest(url.encode())}"
        )
        self.size, self.version = stamp.size or 0, stamp.tag + stamp.start

    def check_unchanged(self) -> None:
        try:
            self.compare(self._store.run(partial(self._store.stamp, self._key), self.name))
        except FileNotFoundError:
            raise self._gone() from None

    def _read_into(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64], out: Bytes) -> int:
        if (offsets + lengths)[lengths > 0].max() > self.size:
            return 0
        requests, done = [], 0
        for start, stop in _requests(offsets, lengths):
            requests.append((Filling(self._range, start, out[done : done + stop - start]), self.name))
            done += stop - start
        try:
            self._store.run_all(requests)
        except FileNotFoundError:
            raise self._gone() from None
        if not self._store.replies_are_stamped:
            self.check_unchanged()
        return done

    async def _range(self, start: int, stop: int) -> bytes:
        try:
            data, stamp = await self._store.range(self._key, start, stop)
        except Exception:
            await self._blame_a_change()
            raise
        if stamp:
            self.compare(stamp)
        elif len(data) < stop - start:
            await self._blame_a_change()
        return data

    async def _blame_a_change(self) -> None:
        """Each store fails in its own way when an object has shrunk, and then no retry will help."""
        stamp = None
        if not self._store.replies_are_stamped:
            with suppress(Exception):  # which must not hide the first failure
                stamp = await self._store.stamp(self._key)
        if stamp:
            self.compare(stamp)

    def compare(self, stamp: Stamp) -> None:
        """Raise `DataError` if this is not the version that was found."""
        known = self._stamp
        starts_otherwise = stamp.start and known.start and stamp.start != known.start
        if known.size not in (None, stamp.size) or starts_otherwise:
            raise self._changed()
        if stamp.tag != known.tag:
            was, now = (quoted(tag.strip('"')) for tag in (known.tag, stamp.tag))
            raise DataError(
                f"the file has changed since it was opened: its ETag or time was {was}, and is {now}. Open "
                "it again. If several servers answer for it and each has its own, read from one of them.",
                path=self.name,
            )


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
