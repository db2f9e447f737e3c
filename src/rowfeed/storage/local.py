"""Files on this machine: the user's own, and those of the cache folder."""

import errno
import os
import socket
import stat
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from itertools import islice
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.errors import DataError, printable, quoted
from rowfeed.storage.cache.holds import Hold, kernel_id
from rowfeed.storage.file import Bytes, ContentHash, File

READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_SAMPLE_BYTES = 16 << 10
_NOT_REMADE = "unpickled data could not rebuild its part of the cache folder. "


class Stamp(NamedTuple):
    """Which version of a file is on the disk. A copy can be given the first two, but not the others."""

    size: int
    modified: int
    changed: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class LocalFile(File):
    """Each read opens the file anew, so there is no descriptor to run out of, or to share across a fork."""

    path: str

    def __init__(self, name: str) -> None:
        try:
            status = os.stat(name)
        except (FileNotFoundError, NotADirectoryError):
            raise not_found(name) from None
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(f"{printable(name)} is a folder, and a file is needed here.")
        if not stat.S_ISREG(status.st_mode):
            raise DataError(
                "a pipe or device can be read only once, in order. Pass streaming=True.", path=name
            )
        self.name = name
        self.path = self.location = absolute(name)
        self._stamp = Stamp.of(status)
        self._access = (status.st_mode, status.st_uid, status.st_gid, status.st_nlink)
        self.size, self.version = status.st_size, "-".join(map(str, self._stamp[1:]))
        self._host = _this_host()

    @property
    def is_foreign(self) -> bool:
        """Whether it was found on another host, whose times and inodes say nothing of the copy here."""
        return self._host != _this_host()

    def is_as_found(self) -> bool:
        with suppress(OSError):
            return Stamp.of(os.stat(self.path)) == self._stamp
        return False

    def check_size(self) -> None:
        try:
            if (size := os.stat(self.path).st_size) != self.size:
                raise self._differs(f"it has {size:,} bytes, not {self.size:,}")
        except FileNotFoundError:
            raise self._gone() from None

    def check_unchanged(self) -> None:
        try:
            self._compare(os.stat(self.path))
        except FileNotFoundError:
            raise self._gone() from None

    def _read_into(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64], out: Bytes) -> int:
        try:
            descriptor = os.open(self.path, READ_FLAGS)
        except FileNotFoundError:
            raise self._gone() from None
        try:
            count = _core.read_ranges(descriptor, offsets, lengths, out)
            # After the read, so that a write during it is seen too.
            self._compare(os.fstat(descriptor))
        finally:
            os.close(descriptor)
        return count

    def _compare(self, status: os.stat_result) -> None:
        # Taken before the stamp, since another thread may be adopting this host's copy.
        host = self._host
        if (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino) == self._stamp:
            return
        if host != _this_host():
            self._adopt_copy()
        if (status.st_size, status.st_mtime_ns) != self._stamp[:2]:
            raise self._changed()
        if (status.st_ctime_ns, status.st_ino) != self._stamp[2:]:
            self._check_content()

    def _adopt_copy(self) -> None:
        """From now on, stand for the file at this path on this host, if its content is the same."""
        self.check_size()
        here, known = LocalFile(self.path), self.content_hash
        if known and known.function(here) != known.digest:
            raise self._differs("its content differs")
        self._stamp, self._access = here._stamp, here._access
        self._host = here._host

    def _check_content(self) -> None:
        """The size and time are the old ones, as after a chmod or a new link, but also after `cp -p`."""
        # Taken first, since another thread may be making the same check.
        access, old, known = self._access, self._stamp, self.content_hash
        try:
            now = LocalFile(self.path)
        except FileNotFoundError:
            raise self._gone() from None
        if now._stamp[:2] != old[:2] or (known and known.function(now) != known.digest):
            raise self._changed()
        # Some network file systems number a file anew, and leave its times alone.
        is_untouched = now._stamp.changed == old.changed
        is_explained = now._stamp.inode == old.inode and now._access != access
        if not (is_untouched or is_explained or (known and known.is_whole)):
            raise self._changed("been replaced, or had its attributes set,")
        self._stamp = now._stamp
        self._access = now._access

    def _gone(self) -> DataError:
        return self._differs("it is missing") if self.is_foreign else super()._gone()

    def _differs(self, how: str) -> DataError:
        return DataError(
            f"this file was opened on {printable(self._host.name)}, and here on "
            f"{printable(_this_host().name)} {how}. Every host needs the same file at "
            f"{printable(self.path)}: copy it there, use a shared disk, or read it from a URL.",
            path=self.name,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Another host can tell a copy from a different file only by a hash."""
        if not (self.content_hash or isinstance(self, CachedFile) or get_spawning_popen() or self.is_foreign):
            with suppress(OSError, DataError):  # which a read will meet too
                self.content_hash = ContentHash(_quick_digest, _quick_digest(self), False)
        return vars(self)


class CachedFile(LocalFile):
    """A file of a cache entry, which stays for as long as this object does."""

    why_lost = ""  # why its entry could not be built again, where it was unpickled

    def __init__(self, path: Path) -> None:
        self._hold = Hold(path.parent)
        super().__init__(os.fspath(path))

    def _compare(self, status: os.stat_result) -> None:
        """Only rowfeed writes here, and an entry that is built again has another modification time."""
        self._hold.renew()
        if (status.st_size, status.st_mtime_ns) != self._stamp[:2]:
            raise self._not_remade() if self.why_lost else self._changed()

    def is_as_found(self) -> bool:
        with suppress(OSError):
            return Stamp.of(os.stat(self.path))[:2] == self._stamp[:2] and os.access(self.path, os.R_OK)
        return False

    def _gone(self) -> DataError:
        return self._not_remade() if self.why_lost else self._changed("been removed from the cache folder")

    def _not_remade(self) -> DataError:
        # Decoded rows fail for the same reason as the index that they need.
        return DataError(_NOT_REMADE + self.why_lost.removeprefix(_NOT_REMADE))


class LocalCopy(CachedFile):
    """A copy in the cache that answers for its original, so entries derived from both go stale together.

    `form` says how it was made, where one file may have several copies.
    """

    def __init__(self, path: Path, original: File, form: str = "") -> None:
        super().__init__(path)
        self.name, self.location, self.version = original.name, original.location, original.version
        self._original, self._form, self.found_in = original, form, original.found_in

    @property
    def identity(self) -> str:
        return f"{self._original.identity}|{self._form}"

    def check_unchanged(self) -> None:
        self._original.check_unchanged()
        super().check_unchanged()

    def _gone(self) -> DataError:
        self._original.check_unchanged()
        return self._not_remade() if self.why_lost else self._changed("lost its copy in the cache folder")


class _Host(NamedTuple):
    """Containers may share a kernel or a name, and still have disks and cache folders of their own."""

    name: str
    kernel: str
    cache_folder: str | None


def _this_host() -> _Host:
    return _host_with(os.environ.get("ROWFEED_CACHE"))


@cache
def _host_with(cache_folder: str | None) -> _Host:
    """One object for all files, so that a pickle has it once."""
    return _Host(socket.gethostname(), kernel_id(), cache_folder)


def _quick_digest(file: File) -> bytes:
    """Of the start, the middle and the end."""
    length = min(file.size, _SAMPLE_BYTES)
    last = file.size - length
    return xxhash.xxh3_128_digest(file.read_ranges([0, last // 2, last], [length] * 3).data)


def absolute(path: str) -> str:
    # `abspath` is far cheaper, but it takes a ".." after a symbolic link to the wrong folder.
    return os.path.realpath(path) if ".." in path else os.path.abspath(path)


def not_found(path: str) -> FileNotFoundError:
    """The error for a missing path, with the nearest name that does exist."""
    folder, name = os.path.split(path)
    message = f"{printable(path)}: no such file or folder."
    try:
        with os.scandir(folder or ".") as found:
            neighbours = [entry.name for entry in islice(found, 2000)]
    except OSError:
        neighbours = []
    if near := get_close_matches(name, [other for other in neighbours if other != name], 1, 0.75):
        message += f" Did you mean {quoted(os.path.join(folder, near[0]), 300)}?"
    elif not os.path.isabs(path):
        message += f" The current folder is {printable(os.getcwd())}."
    error = FileNotFoundError(message)
    error.errno = errno.ENOENT
    return error
