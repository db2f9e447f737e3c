"""`File`: byte ranges of one version of one file, wherever it lies."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from operator import call
from typing import Any, BinaryIO, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowfeed.errors import DataError
from rowfeed.recent import Recent, per_process
from rowfeed.stages import stage
from rowfeed.threads import ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")
Bytes: TypeAlias = NDArray[np.uint8]

WHOLE_BYTES = 1 << 20  # a longer picture or clip is handed on unread, as only a part of it may be wanted

_BUFFER_BYTES, _SMALL_BUFFER_BYTES = 64 << 10, 512
_FIRST_AHEAD_BYTES, _MOST_AHEAD_BYTES = 4 << 10, 4 << 20
_ENDS_BYTES = 32 << 20


class ContentHash(NamedTuple):
    """What `function` gave for a file. `is_whole` says that it looks at every byte."""

    function: Callable[["File"], bytes]
    digest: bytes
    is_whole: bool


class Unreadable(NamedTuple):
    """In the place of the bytes of one file that is damaged or refused, where the others can be read."""

    problem: str  # a sentence, less its full stop


class File(ABC):
    """A file as it was when it was found. It pickles, is safe on threads, and holds nothing open.

    A read gives exactly the bytes asked for, of that version, or raises.
    """

    name: str  # for messages: as the user wrote it, less any credentials
    location: str  # the absolute path or the URL, less any credentials
    version: str  # changes when the content does
    size: int
    path: str | None = None  # where the bytes lie on this machine, for libraries that open files themselves
    concurrency: int = 0  # reads worth having in flight where they mostly wait
    found_in: str = ""  # the folder or glob that gave it its place among others, less any credentials
    content_hash: ContentHash | None = None  # left by whatever hashed it, to tell a chmod from a rewrite

    @property
    def identity(self) -> str:
        """For cache keys: equal identities mean equal bytes."""
        return f"{self.location}|{self.version}|{self.size}"

    @property
    def stored_size(self) -> int:
        return self.size

    def reach(self, offset: int) -> int:
        """`offset`, or `size` if that is less. A compressed file knows this long before it knows its size."""
        return min(offset, self.size)

    def ends_at(self, offset: int) -> bool:
        return self.reach(offset + 1) == offset

    def has_bytes(self) -> bool:
        return self.size > 0

    def head(self, length: int) -> bytes:
        """Up to so many of the first bytes."""
        return self.read(0, self.reach(length)).tobytes()

    def chunks(self, start: int, length: int) -> Iterator[tuple[int, int]]:
        """The ranges of a pass in order, from `start` to the end."""
        while (stop := self.reach(start + length)) > start:
            yield start, stop
            start = stop

    def span_starts(self, start: int, stop: int) -> NDArray[np.int64]:
        """Where any byte costs as much as a whole span of them: those spans' starts within this range."""
        return np.empty(0, np.int64)

    def check_whole(self) -> None:  # noqa: B027
        """Raise `DataError` if a checksum that lies further on shows that bytes read so far were wrong."""

    def read(self, offset: int, length: int) -> Bytes:
        return self.read_ranges([offset], [length])

    def read_ranges(self, offsets: ArrayLike, lengths: ArrayLike, out: Bytes | None = None) -> Bytes:
        """The ranges, end to end: a view of the start of `out`, if that is given."""
        offsets, lengths = np.ascontiguousarray(offsets, np.int64), np.ascontiguousarray(lengths, np.int64)
        total = int(lengths.sum())
        out = np.empty(total, np.uint8) if out is None else out[:total]
        if len(out) < total:
            raise ValueError(f"{total:,} bytes do not fit a buffer of {len(out):,}.")
        with stage("read"):
            count = self._read_into(offsets, lengths, out) if total else 0
        if count < total:
            raise DataError("the file ends too soon. Was it cut short?", path=self.name)
        return out

    def open(self, buffer_bytes: int | None = None) -> BinaryIO:
        """A seekable file object, for one thread. Over a network it reads little ahead, unless told to."""
        if buffer_bytes is None and self.concurrency and self.size > _BUFFER_BYTES:
            return io.BufferedReader(_SparingCursor(self), _SMALL_BUFFER_BYTES)
        return io.BufferedReader(_Cursor(self), buffer_bytes or _BUFFER_BYTES)

    @abstractmethod
    def check_unchanged(self) -> None:
        """Raise `DataError` if the file is no longer the version that was found."""

    @abstractmethod
    def _read_into(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64], out: Bytes) -> int:
        """Fill `out` and return the count of bytes, which is short only if a range passes the file's end."""

    def _gone(self) -> DataError:
        return self._changed("been moved or deleted")

    def _changed(self, how: str = "changed") -> DataError:
        return DataError(f"the file has {how} since it was opened. Open it again.", path=self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def overlapped(
    function: Callable[[Item], Result], items: Sequence[Item], concurrency: int
) -> Iterator[Result]:
    """`map`, on threads if the work waits on a network, as a `concurrency` other than 0 says."""
    return ordered_map(function, items, concurrency) if concurrency and items[1:] else map(function, items)


def beside(first: Callable[[], Item], second: Callable[[], Result], concurrency: int) -> tuple[Item, Result]:
    """The results of two calls, which run at once if they wait on a network."""
    both: Any = tuple(overlapped(call, [first, second], concurrency))
    return both[0], both[1]


class _Cursor(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        out = np.frombuffer(buffer, np.uint8)
        length = max(0, min(len(out), self._file.size - self._position))
        self._file.read_ranges([self._position], [length], out)
        self._position += length
        return length

    def readall(self) -> bytes:
        return self.read(max(0, self._file.size - self._position)) or b""


class _SparingCursor(_Cursor):
    """It reads ahead by a sixteenth of what was just read in order, so little is fetched in vain.

    A read that reaches the file's end is remembered: pyarrow reads a footer again for each few batches.
    """

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._held, self._start, self._run_start = np.empty(0, np.uint8), 0, 0

    def readinto(self, buffer: Any) -> int:
        out, start = np.frombuffer(buffer, np.uint8), self._position
        end = self._start + len(self._held)
        if not self._start <= start < end:
            self._run_start = self._run_start if start == end else start
            least = _SMALL_BUFFER_BYTES if start > self._run_start else _FIRST_AHEAD_BYTES
            ahead = min(max((start - self._run_start) // 16, least), _MOST_AHEAD_BYTES)
            self._held = self._fetched(start, min(start + len(out) + ahead, self._file.size))
            self._start = start
        found = self._held[start - self._start :][: len(out)]
        out[: len(found)] = found
        self._position += len(found)
        return len(found)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(max(0, self._file.size - self._position)) or b"", b""))

    def _fetched(self, start: int, stop: int) -> Bytes:
        if stop < self._file.size or not 0 < stop - start <= _ENDS_BYTES // 2:
            return self._file.read(start, max(0, stop - start))
        ends, key = _ends(), (self._file.identity, start)
        if (held := ends.get(key)) is None:
            ends.put(key, held := self._file.read(start, stop - start), len(held) + _FIRST_AHEAD_BYTES)
        return held


@per_process
def _ends() -> Recent[Bytes]:
    return Recent(_ENDS_BYTES)
