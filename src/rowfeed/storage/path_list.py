"""Very many small files that are each read whole, such as images."""

import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import xxhash

from rowfeed.errors import DataError, quoted
from rowfeed.stages import stage
from rowfeed.storage.file import File
from rowfeed.storage.files import Options, joined, local_file
from rowfeed.storage.local import Stamp, absolute
from rowfeed.storage.remote.opening import store_of
from rowfeed.storage.remote.store import READERS, Store
from rowfeed.storage.remote.urls import is_url, redacted, root_of

WHOLE_BYTES = 1 << 20  # a longer file is handed on unread, as only a part of it may be wanted
_REQUESTS_AT_ONCE = 64
_STAMPS_AT_ONCE = 4096


class FileRoot:
    """The folder that paths start from, unless they are absolute or URLs."""

    def __init__(self, root: str = "", storage_options: Options = None, *, is_known: bool = True) -> None:
        self._is_known = is_known
        self._shown, self.location = root, root if is_url(root) else absolute(root)
        self.storage_options = storage_options
        self._stores: dict[str, Store] = {}

    def name(self, path: str) -> str:
        """As the user would write it, less any credentials."""
        return redacted(joined(self._shown, path))

    def concurrency(self, path: str) -> int:
        return READERS if is_url(joined(self.location, path)) else 0

    def contents(self, paths: Sequence[str]) -> Iterator[bytes | File | None]:
        """Each file's bytes, or None for one that does not exist."""
        for start in range(0, len(paths), _REQUESTS_AT_ONCE):
            for store, places in self._by_store(paths[start : start + _REQUESTS_AT_ONCE]):
                if store is None:
                    yield from map(_local_content, places)
                    continue
                with stage("read"):
                    contents = store.contents(places)
                yield from contents

    def lacks(self, path: str) -> bool:
        """Whether a local path is no file. URLs are not asked, since each would cost a request."""
        return not (is_url(place := self._placed(path)) or os.path.isfile(place))

    def versions(self, paths: Sequence[str]) -> bytes:
        """It differs wherever the files, as they are now, could."""
        runs = self._by_store(paths)
        found = [list(store.versions(places) if store else map(_stamp, places)) for store, places in runs]
        return repr([self.location, paths, found]).encode()

    def _placed(self, path: str) -> str:
        if not (self._is_known or not path or is_url(path) or os.path.isabs(path)):
            raise DataError(
                f"the table's files lie in several folders, so {quoted(path)} could start from any. Pass "
                "root= with the folder that its paths start from."
            )
        return joined(self.location, path)

    def _by_store(self, paths: Iterable[str]) -> Iterator[tuple[Store | None, list[str]]]:
        """Runs of files that lie in one store, or on the disk. A list may name several hosts or archives."""
        for root, places in groupby(map(self._placed, paths), lambda at: root_of(at) if is_url(at) else ""):
            if root and root not in self._stores:
                self._stores[root] = store_of(root, self.storage_options)
            yield self._stores.get(root), list(places)


class PathList:
    """Numbered paths or URLs under `root`, held end to end in one buffer: no Python object for each."""

    def __init__(self, root: str, names: Iterable[str], storage_options: Options = None) -> None:
        self._text, self._ends, digest = bytearray(), array("q", [0]), xxhash.xxh3_128()
        for name in names:
            self._text += os.fsencode(name)
            self._ends.append(len(self._text))
            digest.update(os.fsencode(os.path.basename(redacted(name)) + "/"))
        self.names_hash = digest.digest()  # of the names without their folders, so the same after a move
        self.root = FileRoot(root, storage_options)
        self.concurrency = self.root.concurrency(self.path(0) if len(self) else "")

    def __len__(self) -> int:
        return len(self._ends) - 1

    def path(self, index: int) -> str:
        return os.fsdecode(bytes(self._text[self._ends[index] : self._ends[index + 1]]))

    def name(self, index: int) -> str:
        return self.root.name(self.path(index))

    def contents(self, indices: Iterable[int]) -> Iterator[bytes | File | None]:
        return self.root.contents([*map(self.path, indices)])

    def first_missing(self) -> int | None:
        indices = range(0 if self.concurrency else len(self))
        return next((index for index in indices if self.root.lacks(self.path(index))), None)

    def identity(self) -> str:
        """A hash of where the files lie, and of the size and version of each as they are now."""
        digest = xxhash.xxh3_128()
        for start in range(0, len(self), _STAMPS_AT_ONCE):
            indices = range(start, min(start + _STAMPS_AT_ONCE, len(self)))
            digest.update(self.root.versions([*map(self.path, indices)]))
        return digest.hexdigest()


def _local_content(path: str) -> bytes | File | None:
    try:
        with stage("read"), open(path, "rb", buffering=0) as file:
            return local_file(path) if os.fstat(file.fileno()).st_size > WHOLE_BYTES else file.read()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


def _stamp(path: str) -> Stamp | None:
    try:
        return Stamp.of(os.stat(path))
    except OSError:
        return None
