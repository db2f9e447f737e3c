"""Very many small files that are each read whole, such as images."""

import os
from array import array
from collections.abc import Iterable, Iterator
from itertools import groupby

import xxhash

from rowfeed.stages import stage
from rowfeed.storage.files import Options, joined
from rowfeed.storage.local import Stamp, absolute
from rowfeed.storage.remote.opening import store_of
from rowfeed.storage.remote.store import READERS, Store
from rowfeed.storage.remote.urls import is_url, redacted, root_of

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
        self.concurrency = READERS if is_url(first) else 0
        self._options = storage_options
        self._stores: dict[str, Store] = {}

    def __len__(self) -> int:
        return len(self._ends) - 1

    def name(self, index: int) -> str:
        """The path as the user would write it, less any credentials."""
        return redacted(joined(self._shown_root, self._own_name(index)))

    def contents(self, indices: list[int]) -> Iterator[bytes | None]:
        """Each file's bytes, or None for one that does not exist."""
        for start in range(0, len(indices), _REQUESTS_AT_ONCE):
            for store, places in self._by_store(indices[start : start + _REQUESTS_AT_ONCE]):
                if store is None:
                    yield from map(_local_content, places)
                    continue
                with stage("read"):
                    contents = store.contents(places)
                yield from contents

    def first_missing(self) -> int | None:
        """The first local path that is no file. URLs are not asked, since each would cost a request."""
        places = enumerate(map(self._location, range(0 if self.concurrency else len(self))))
        return next((index for index, at in places if not (os.path.isfile(at) or is_url(at))), None)

    def identity(self) -> str:
        """A hash of where the files lie, and of the size and version of each as they are now."""
        digest = xxhash.xxh3_128(os.fsencode(self._root) + self._text + self._ends.tobytes())
        for start in range(0, len(self), _STAMPS_AT_ONCE):
            for store, places in self._by_store(range(start, min(start + _STAMPS_AT_ONCE, len(self)))):
                digest.update(repr(list(store.versions(places) if store else map(_stamp, places))).encode())
        return digest.hexdigest()

    def _by_store(self, indices: Iterable[int]) -> Iterator[tuple[Store | None, list[str]]]:
        """Runs of files that lie in one store, or on the disk. A list may name several hosts or archives."""
        for root, places in groupby(
            map(self._location, indices), lambda at: root_of(at) if is_url(at) else ""
        ):
            if root and root not in self._stores:
                self._stores[root] = store_of(root, self._options)
            yield self._stores.get(root), list(places)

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


def _stamp(path: str) -> Stamp | None:
    try:
        return Stamp.of(os.stat(path))
    except OSError:
        return None
