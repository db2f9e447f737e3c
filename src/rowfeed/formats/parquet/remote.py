"""A remote Parquet file for pyarrow, which would ask for one column's next page at a time."""

import io
import os
from bisect import bisect_right
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock
from typing import ClassVar
from weakref import WeakValueDictionary

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.storage.file import File

_HELD_BYTES = 16 << 20
_LEAST_PIECE_BYTES, _MOST_PIECE_BYTES = 256 << 10, 1 << 20
_MOST_PAGE_BYTES = 2 << 20
_NEAR_BYTES = 8 << 10


@dataclass
class _Column:
    """A column chunk that ends at `stop`. `held` are its bytes from `start` on, read up to `used`."""

    start: int
    stop: int
    used: int
    held: memoryview

    @property
    def end(self) -> int:
        return self.start + len(self.held)


class _Fetch:
    """Ranges that are fetched once for all who want them at a time, as two windows do that share a group."""

    _in_use: ClassVar[WeakValueDictionary[Hashable, "_Fetch"]] = WeakValueDictionary()

    def __init__(self, file: File, offsets: Indices, lengths: Indices) -> None:
        self._read, self._lock = cache(partial(file.read_ranges, offsets, lengths)), Lock()

    @classmethod
    def of(cls, file: File, offsets: Indices, lengths: Indices) -> "_Fetch":
        key = (os.getpid(), file.identity, offsets.tobytes(), lengths.tobytes())
        return cls._in_use.setdefault(key, cls(file, offsets, lengths))

    def content(self) -> memoryview:
        with self._lock:
            return self._read().data


class RemoteBytes(io.RawIOBase):
    """`extents` are the column chunks that will be read. When one runs out, all that are low are refilled."""

    def __init__(self, file: File, extents: Collection[tuple[int, int]]) -> None:
        self._file, self._position = file, 0
        spans = np.array(sorted(extents), np.int64).reshape(-1, 2).clip(0, file.size).tolist()
        self._columns = [_Column(start, stop, start, memoryview(b"")) for start, stop in spans]
        self._piece, self._page = _HELD_BYTES, 0
        self._fetches: list[_Fetch] = []
        if sum(stop - start for start, stop in spans) > _HELD_BYTES:
            self._piece = min(max(_HELD_BYTES // len(spans), _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES)

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, left = self._position, max(0, self._file.size - self._position)
        self._position = stop = start + (left if size < 0 else min(size, left))
        after = bisect_right(self._columns, start, key=lambda column: column.start)
        column = self._columns[after - 1] if after else None
        if column is None or start > column.end or stop > column.stop:
            return self._file.read(start, stop - start).tobytes()
        column.used = start
        if stop > column.end:
            self._refill(column, stop)
        column.used = stop
        return bytes(column.held[start - column.start : stop - column.start])

    def _refill(self, lacking: _Column, needed: int) -> None:
        # Columns have pages of like size, so the largest read so far tells what the others will lack.
        self._page = min(max(self._page, needed - lacking.used), _MOST_PAGE_BYTES)
        least = self._page + self._piece // 4
        low = [
            each for each in self._columns if each is lacking or each.end < min(each.stop, each.used + least)
        ]
        starts = np.array([column.end for column in low])
        wanted = [max(each.used + self._page + self._piece, needed * (each is lacking)) for each in low]
        stops = np.minimum(wanted, [column.stop for column in low])
        offsets, lengths, places = _core.coalesce(starts, stops, _NEAR_BYTES)
        fetch = _Fetch.of(self._file, offsets, lengths)
        fetched = fetch.content()
        if self._piece == _HELD_BYTES:  # the columns hold these bytes anyway
            self._fetches.append(fetch)
        for column, place, size in zip(low, places.tolist(), (stops - starts).tolist(), strict=True):
            unread, new = column.held[column.used - column.start :], fetched[place : place + size]
            is_all = self._piece == _HELD_BYTES and not unread
            column.start, column.held = column.used, new if is_all else memoryview(b"".join((unread, new)))
