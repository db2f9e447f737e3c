"""From what a user gives as a path to the files that it names."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, groupby
from typing import Any, TypeAlias

from rowfeed.errors import listed, printable
from rowfeed.storage import local
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.local import LocalFile
from rowfeed.storage.remote import files as remote
from rowfeed.storage.remote.store import READERS, Store
from rowfeed.storage.remote.urls import is_url, joined_url, redacted
from rowfeed.storage.unpacking import plain_suffix

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]
Options: TypeAlias = Mapping[str, Any] | None


def local_file(path: PathLike) -> File:
    return LocalFile(spelled(path))


def spelled(path: object) -> str:
    """A path or URL as text, with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"Expected a path, a glob, a URL or a list of them, not {type(path).__name__}.")
    return os.path.expanduser(os.fspath(path).removeprefix("file://"))


def all_spelled(path: Paths) -> list[str]:
    """One path or several, as a list that is never empty."""
    several = isinstance(path, Iterable) and not isinstance(path, str | bytes) and not hasattr(path, "read")
    given = [spelled(item) for item in path] if several else [spelled(path)]  # type: ignore[union-attr]
    if not given:
        raise ValueError("The list of files is empty.")
    return sorted(given) if isinstance(path, set | frozenset) else given


def find_files(
    path: Paths, suffixes: Collection[str] | None = None, storage_options: Options = None
) -> list[File]:
    """The files that a path, glob, folder or URL names, or a list of those. Never an empty list.

    A list keeps its order; globs and folders are sorted. A folder gives the visible files at any depth
    whose `plain_suffix` is in `suffixes`.
    """
    given = all_spelled(path)
    expand = partial(expanded, suffixes=suffixes, storage_options=storage_options)
    names = chain.from_iterable(overlapped(expand, given, READERS if is_url(given[0]) else 0))
    files: list[File] = []
    for host, group in groupby(names, lambda name: Store.root_of(name) if is_url(name) else None):
        alike = list(group)
        files += remote.open_urls(Store(host, storage_options), alike) if host else map(LocalFile, alike)
    return files


def expanded(path: str, suffixes: Collection[str] | None, storage_options: Options = None) -> list[str]:
    """The paths or URLs that one path, glob, folder or URL stands for."""
    if is_url(path):
        store = Store(path, storage_options)
        if remote.is_remote_pattern(store, path):
            return remote.remote_matches(store, path)
    elif local.is_pattern(path) and not os.path.exists(path):
        if not (found := local.matches(path)):
            raise FileNotFoundError(f"{printable(path)}: no file matches this pattern.")
        files = [name for name in found if not os.path.isdir(name)]
        return files or _chosen(path, [joined(top, name) for top in found for name in walk(top)], suffixes)
    if not is_folder(path, storage_options):
        return [path]
    return _chosen(path, [joined(path, name) for name in walk(path, storage_options)], suffixes)


def is_folder(path: str, storage_options: Options = None) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    store = Store(path, storage_options)
    return not remote.is_remote_pattern(store, path) and remote.is_remote_folder(store, path)


def walk(folder: str, storage_options: Options = None) -> Iterator[str]:
    """The visible files under a folder, relative to it and joined by "/", sorted level by level."""
    if is_url(folder):
        return iter(remote.remote_walk(Store(folder, storage_options), folder))
    return local.walk(folder)


def joined(folder: str, name: str) -> str:
    """`name` within `folder`, unless it is an absolute path or a URL."""
    if is_url(name):
        return name
    return joined_url(folder, name) if is_url(folder) else os.path.join(folder, name)


def _chosen(folder: str, names: list[str], suffixes: Collection[str] | None) -> list[str]:
    folder = printable(redacted(folder))
    if not names:
        raise FileNotFoundError(f"{folder}: the folder has no files.")
    if not suffixes:
        return names
    if chosen := [name for name in names if plain_suffix(name) in suffixes]:
        return chosen
    raise FileNotFoundError(
        f"{folder}: no file in the folder ends in {listed(suffixes)}. "
        f"It holds {listed([os.path.basename(name) for name in names], 4)}. Name the files, or pass a glob."
    )
