"""Very many small files that are each read whole, such as images."""

import errno
import os
import secrets
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TypeAlias, TypeVar

import xxhash

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, listed, quoted
from rowfeed.stages import stage
from rowfeed.storage.file import WHOLE_BYTES, File, Unreadable
from rowfeed.storage.files import Options, is_folder, joined, local_file, walk
from rowfeed.storage.folders.sorted_names import SortedNames, key_of
from rowfeed.storage.folders.written_paths import (
    Suffixes,
    files_with_stem,
    is_id,
    spellings,
    split_glob,
    tidied,
)
from rowfeed.storage.local import Stamp, absolute
from rowfeed.storage.remote.opening import store_of
from rowfeed.storage.remote.store import READERS, Store
from rowfeed.storage.remote.urls import is_in_archive, is_url, redacted, root_of

Answer = TypeVar("Answer")
Content: TypeAlias = bytes | File | Unreadable | None
Ask: TypeAlias = Callable[[Store | None, list[str]], Iterable[Answer | None]]
"""Something about each file of a store, or of the disk. It is None for a file that does not exist."""

_NO_SUCH_FILE = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)
_REQUESTS_AT_ONCE = 64
_STAMPS_AT_ONCE = 4096


class FileRoot:
    """The folder that paths start from, unless they are absolute or URLs.

    A path that leads to no file is tried with slashes for backslashes, in Unicode's other form, and as an id:
    the name of a file less one of `suffixes`. A `root` with "*" stands for each folder that it matches.
    """

    def __init__(self, root: str = "", storage_options: Options = None, *, is_known: bool = True) -> None:
        self._is_known = is_known
        self.shown, self.location = root, root if is_url(root) else absolute(root)
        self.storage_options = storage_options
        self._stores: dict[str, Store] = {}
        self._token = secrets.token_bytes(8)  # under which its folders' listings are remembered
        self._is_remote = bool(self.concurrency(""))
        self._has_ids = False

    def name(self, path: str) -> str:
        """As the user would write it, less any credentials."""
        return redacted(joined(self.shown, path))

    def full(self, path: str) -> str:
        """The same from whichever folder it starts."""
        return place if is_url(place := joined(self.location, path)) else absolute(place)

    def concurrency(self, path: str) -> int:
        place = joined(self.location, path)
        while is_in_archive(place):
            place = place.partition("::")[2]
        return READERS if is_url(place) else 0

    def contents(self, paths: Sequence[str], suffixes: Suffixes = ()) -> Iterator[Content]:
        """Each file's bytes, or None for one that does not exist. A store's failure is raised."""
        for start in range(0, len(paths), _REQUESTS_AT_ONCE):
            yield from self._found(_contents, paths[start : start + _REQUESTS_AT_ONCE], suffixes)

    def lacks(self, path: str, suffixes: Suffixes = ()) -> bool:
        """Whether a path leads to no file, or to several. It is asked where that costs no request."""
        if is_url(place := self._placed(path)):
            if not is_in_archive(place):
                return False
        elif os.path.isfile(place):
            return False
        return next(self._found(_presences, [path], suffixes)) is not True

    def versions(self, paths: Sequence[str], suffixes: Suffixes = ()) -> bytes:
        """It differs wherever the files, as they are now, could."""
        return repr([self.location, paths, [*self._found(_versions, paths, suffixes)]]).encode()

    def with_suffixes(self, paths: Iterable[str], suffixes: Suffixes) -> Iterator[str]:
        """With each id replaced by its file's path. The first that may be an id decides whether any is."""
        are_ids = False if old_rules() else None
        for path in paths:
            if are_ids is not False and is_id(path, suffixes):
                are_ids = are_ids or next(self.contents([path])) is None
            files = self._meant_by(path, suffixes) if are_ids else []
            if files[1:]:
                raise DataError(f"{_ambiguous(files).problem}.", path=self.name(path))
            yield files[0] if files else path

    def _found(
        self, ask: Ask[Answer], paths: Sequence[str], suffixes: Suffixes
    ) -> Iterator[Answer | Unreadable | None]:
        firsts = [self._likeliest(path, suffixes) for path in paths] if self._is_remote else paths
        for path, first, answer in zip(paths, firsts, self._answers(ask, firsts), strict=True):
            yield self._otherwise(ask, path, first, suffixes) if answer is None else answer

    def _likeliest(self, path: str, suffixes: Suffixes) -> str:
        """Where a wrong guess costs a request."""
        files = self._meant_by(path, suffixes) if self._has_ids else []
        return files[0] if len(files) == 1 else tidied(path)

    def _otherwise(
        self, ask: Ask[Answer], path: str, tried: str, suffixes: Suffixes
    ) -> Answer | Unreadable | None:
        for other in spellings(path):
            if other != tried and (answer := next(self._answers(ask, [other]))) is not None:
                return answer
        if not (files := self._meant_by(path, suffixes)):
            return None
        self._has_ids = True
        return _ambiguous(files) if files[1:] else next(self._answers(ask, files))

    def _meant_by(self, path: str, suffixes: Suffixes) -> list[str]:
        top, pattern = split_glob(self.location)
        for spelling in spellings(path) if pattern else ():
            index, ends = self._in_matched_folders, ("", *suffixes)
            found = (index[at].partition("\n") for mark in "\n." for at in index.starting(spelling + mark))
            if files := [joined(top, name) for own, _, name in found if own[len(spelling) :].lower() in ends]:
                return files
        for spelling in spellings(path) if is_id(path, suffixes) else ():
            above, slash, stem = spelling.rpartition("/")
            folder = self._placed(above + slash)
            names = files_with_stem(self._token, self._store(_root_of(folder)), folder, stem, suffixes)
            if names:
                return [above + slash + name for name in names]
        return []

    @cached_property
    def _in_matched_folders(self) -> SortedNames:
        """Each is a file's path within its folder, and on a second line its path from above them all."""
        top, pattern = split_glob(self.location)
        depth, keys = pattern.count("/") + 1, []
        for name in walk(top, self.storage_options) if is_folder(top, self.storage_options) else ():
            parts = name.split("/", depth)
            if parts[depth:] and fnmatchcase("/".join(parts[:depth]), pattern):
                keys.append(key_of(f"{parts[depth]}\n{name}"))
        return SortedNames(sorted(keys))

    def _answers(self, ask: Ask[Answer], paths: Sequence[str]) -> Iterator[Answer | None]:
        """A list may name several hosts or archives, in any order. Each is asked once."""
        places = [*map(self._placed, paths)]
        roots, by_root = [*map(_root_of, places)], dict[str, list[str]]()
        for root, place in zip(roots, places, strict=True):
            by_root.setdefault(root, []).append(place)
        answers = {root: iter(ask(self._store(root), own)) for root, own in by_root.items()}
        return (next(answers[root]) for root in roots)

    def _placed(self, path: str) -> str:
        if not (self._is_known or not path or is_url(path) or os.path.isabs(path)):
            raise DataError(
                f"the table's files lie in several folders, so {quoted(path)} could start from any. Pass "
                "root= with the folder that its paths start from."
            )
        return joined(self.location, path)

    def _store(self, root: str) -> Store | None:
        if root and root not in self._stores:
            self._stores[root] = store_of(root, self.storage_options)
        return self._stores.get(root)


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
        first = self.path(0) if len(self) else ""
        self.concurrency = self.root.concurrency(first)
        self._is_known_at_once = not self.concurrency or is_in_archive(joined(root, first))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def path(self, index: int) -> str:
        return os.fsdecode(bytes(self._text[self._ends[index] : self._ends[index + 1]]))

    def name(self, index: int) -> str:
        return self.root.name(self.path(index))

    def contents(self, indices: Iterable[int]) -> Iterator[Content]:
        return self.root.contents([*map(self.path, indices)])

    def first_missing(self) -> int | None:
        indices = range(len(self) if self._is_known_at_once else 0)
        return next((index for index in indices if self.root.lacks(self.path(index))), None)

    def identity(self) -> str:
        """A hash of where the files lie, and of the size and version of each as they are now."""
        digest = xxhash.xxh3_128()
        for start in range(0, len(self), _STAMPS_AT_ONCE):
            indices = range(start, min(start + _STAMPS_AT_ONCE, len(self)))
            digest.update(self.root.versions([*map(self.path, indices)]))
        return digest.hexdigest()


def _root_of(place: str) -> str:
    return root_of(place) if is_url(place) else ""


def _ambiguous(files: list[str]) -> Unreadable:
    shared = os.path.commonprefix(shown := [*map(redacted, files)]).rfind("/") + 1  # noqa: RUF071
    names = [name[shared:] for name in shown]
    advice = "Give the folder" if "/" in names[0].partition("::")[0] else "Give the suffix"
    return Unreadable(f"this could mean {listed(names)}. {advice} in the list")


def _contents(store: Store | None, places: list[str]) -> Iterable[Content]:
    if store is None:
        return map(_local_content, places)
    with stage("read"):
        return store.contents(places)


def _versions(store: Store | None, places: list[str]) -> Iterable[object]:
    return store.versions(places) if store else map(_stamp, places)


def _presences(store: Store | None, places: list[str]) -> list[bool | None]:
    return [bool(one) or None for one in (store.versions(places) if store else map(os.path.isfile, places))]


def _local_content(path: str) -> bytes | File | None:
    try:
        with stage("read"), open(path, "rb", buffering=0) as file:
            return local_file(path) if os.fstat(file.fileno()).st_size > WHOLE_BYTES else file.read()
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return None
        raise


def _stamp(path: str) -> Stamp | None:
    try:
        return Stamp.of(os.stat(path))
    except OSError:
        return None
