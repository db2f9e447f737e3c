"""Very many small files that are each read whole, such as images."""

import os
from array import array
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import xxhash

from rowfeed.stages import stage
from rowfeed.storage.files import Options, joined
from rowfeed.storage.local import Stamp, absolute
from rowfeed.storage.remote.files import stamps_of
from rowfeed.storage.remote.store import READERS, Store, call
from rowfeed.storage.remote.urls import is_url, redacted

_REQUESTS_AT_ONCE = 64
_STAMPS_AT_ONCE = 4096


class PathList:
    """Numbered paths or URLs under `root`, held end to end in one buffer: no Python object for each."""

    def __init__(self, root: str, names: Iterable[str], storage_options: Options = None) -> None:
        self._text, self._ends, digest = bytearray(), array("q", [0]), xxhash.xxh3_128()
        for name in names:
            self._text += os.fsencode(name)
            self._ends.append(len(self._text))
            digest.update(os.fsencode(os.path.basename(redacted(name)) + "/"))
        self.names_hash = digest.digest()  # of the names without their folders, so the same after a move
        self._shown_root, self._root = root, root if is_url(root) else absolute(root)
        first = self._location(0) if len(self) else root
        self._store = Store(first, storage_options) if is_url(first) else None
        self.concurrency = READERS if self._store else 0

    def __len__(self) -> int:
        return len(self._ends) - 1

    def name(self, index: int) -> str:
        """The path as the user would write it, less any credentials."""
        return redacted(joined(self._shown_root, self._own_name(index)))

    def contents(self, indices: list[int]) -> Iterator[bytes | None]:
        """Each file's bytes, or None for one that does not exist."""
        if self._store is None:
            yield from (_local_content(self._location(index)) for index in indices)
            return
        for start in range(0, len(indices), _REQUESTS_AT_ONCE):
            urls = [self._location(index) for index in indices[start : start + _REQUESTS_AT_ONCE]]
            requests = [(partial(_remote_content, self._store.path_of(url)), redacted(url)) for url in urls]
            with stage("read"):
                contents = self._store.run_all(requests, missing_ok=True)
            yield from contents

    def first_missing(self) -> int | None:
        """The first local path that is no file. URLs are not asked, since each would cost a request."""
        indices = range(0 if self._store else len(self))
        return next((index for index in indices if not os.path.isfile(self._location(index))), None)

    def identity(self) -> str:
        """A hash of where the files lie, and of the size and version of each as they are now."""
        digest = xxhash.xxh3_128(os.fsencode(self._root) + self._text + self._ends.tobytes())
        for start in range(0, len(self), _STAMPS_AT_ONCE):
            places = [*map(self._location, range(start, min(start + _STAMPS_AT_ONCE, len(self))))]
            stamps = stamps_of(self._store, places, missing_ok=True) if self._store else map(_stamp, places)
            digest.update(repr(list(stamps)).encode())
        return digest.hexdigest()

    def _own_name(self, index: int) -> str:
        return os.fsdecode(bytes(self._text[self._ends[index] : self._ends[index + 1]]))

    def _location(self, index: int) -> str:
        return joined(self._root, self._own_name(index))


def _local_content(path: str) -> bytes | None:
    try:
        with stage("read"), open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


async def _remote_content(key: str, filesystem: Any) -> bytes | None:
    return bytes(await call(filesystem, "cat_file", key))


def _stamp(path: str) -> Stamp | None:
    try:
        return Stamp.of(os.stat(path))
    except OSError:
        return None
