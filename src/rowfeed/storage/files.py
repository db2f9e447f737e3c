"""From what a user gives as a path to the files that it names."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import copy_context
from itertools import chain, groupby
from typing import Any, TypeAlias

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, listed, printable
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.folders import local_listing
from rowfeed.storage.folders.braces import brace_expansions, has_braces
from rowfeed.storage.folders.lake_tables import LakeTables
from rowfeed.storage.folders.local_listing import is_pattern
from rowfeed.storage.folders.splits import warn_of_splits
from rowfeed.storage.local import LocalFile
from rowfeed.storage.remote.listing import remote_children, remote_matches, remote_walk
from rowfeed.storage.remote.opening import open_urls, store_of
from rowfeed.storage.remote.store import READERS
from rowfeed.storage.remote.urls import is_http, is_url, joined_url, links_of, redacted, root_of
from rowfeed.storage.unpacking import plain_suffix

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]
Options: TypeAlias = Mapping[str, Any] | None

_HIDDEN = 'A folder that starts with "_" or "." is read only where the path names it.'


def local_file(path: PathLike) -> File:
    return LocalFile(spelled(path))


def repeatable(paths: Paths) -> Paths:
    """Paths that can be gone through twice, as those of `Path.glob` cannot."""
    return list(paths) if isinstance(paths, Iterator) and not hasattr(paths, "read") else paths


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

    A list keeps its order, as do braces; globs and folders are sorted. A folder gives the visible files at
    any depth whose `plain_suffix` is in `suffixes`. `docs/files.md` has the rules.
    """
    given, rules = all_spelled(path), copy_context()

    def expand(one: str) -> list[str]:
        return rules.copy().run(expanded, one, suffixes or (), storage_options)

    found = list(overlapped(expand, given, READERS if is_url(given[0]) else 0))
    files = _opened(chain.from_iterable(found), storage_options)
    origins = ([redacted(one)] * len(names) for one, names in zip(given, found, strict=True))
    for file, origin in zip(files, chain.from_iterable(origins), strict=True):
        file.found_in = origin
    return files


def expanded(path: str, suffixes: Collection[str] | None, storage_options: Options = None) -> list[str]:
    """The paths or URLs that one path, glob, folder or URL stands for.

    With `suffixes=None` this only looks at what lies there: it reads no table's log, and gives no warning.
    """
    if not (parts := _alternatives(path, storage_options)):
        return _without_braces(path, suffixes, storage_options)
    rules = copy_context()

    def expand(part: str) -> list[str]:
        # Asking a store whether each shard is a folder would double the requests.
        is_file = plain_suffix(redacted(part)) in (suffixes or ()) and not is_pattern(part)
        return [part] if is_file else rules.copy().run(_without_braces, part, suffixes, storage_options)

    return [*chain.from_iterable(overlapped(expand, parts, READERS if is_url(path) else 0))]


def _alternatives(path: str, storage_options: Options) -> list[str]:
    """What braces stand for, and nothing where they are part of a name."""
    if not has_braces(path) or _exists(path, storage_options):
        return []
    if is_url(path):
        pattern, mark, query = path.partition("?") if is_http(path) else (path, "", "")
        return [name + mark + query for name in brace_expansions(pattern)] if has_braces(pattern) else []
    cuts = (found.end() for found in re.finditer(r"[/\\]", path))
    literal = max((cut for cut in cuts if os.path.isdir(path[:cut])), default=0)
    rest = path[literal:]
    return [path[:literal] + name for name in brace_expansions(rest)] if has_braces(rest) else []


def _exists(path: str, storage_options: Options) -> bool:
    if not is_url(path):
        return os.path.lexists(path) or (is_pattern(path) and bool(local_listing.matches(path)))
    # Servers refuse such a name in many ways. A failure that is not about the name will come again.
    with suppress(OSError, DataError):
        store = store_of(path, storage_options)
        if store.is_pattern(path):
            return bool(remote_matches(store, path))
        if store.is_folder(path):
            return bool(store.listings([path])[0])
        return bool(store.open([path.removeprefix(links_of(path)[0])]))
    return False


def _without_braces(path: str, suffixes: Collection[str] | None, storage_options: Options) -> list[str]:
    if is_folder(path, storage_options):
        names = _chosen(path, [joined(path, name) for name in walk(path, storage_options)], suffixes)
        top = path
    elif names := _matches(path, suffixes, storage_options):
        top = re.sub(r"[^/\\]*[*?[].*", "", path) or "."
    else:
        return [path]
    if suffixes is None:
        return names
    if not old_rules():
        names = _current(path, top, names, storage_options)
    warn_of_splits(path, [name for name in names if plain_suffix(redacted(name)) in suffixes] or names)
    return names


def is_pipe(path: str) -> bool:
    """A look at one would use it up."""
    return path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


def is_folder(path: str, storage_options: Options = None) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    if has_braces(path) and _alternatives(path, storage_options):
        return False
    store = store_of(path, storage_options)
    return not store.is_pattern(path) and store.is_folder(path)


def walk(folder: str, storage_options: Options = None) -> Iterator[str]:
    """The visible files under a folder, relative to it and joined by "/", sorted level by level."""
    if is_url(folder):
        return iter(remote_walk(store_of(folder, storage_options), folder))
    return local_listing.walk(folder)


def joined(folder: str, name: str) -> str:
    """`name` within `folder`, unless it is an absolute path or a URL."""
    if is_url(name):
        return name
    return joined_url(folder, name) if is_url(folder) else os.path.join(folder, name)


def _matches(path: str, suffixes: Collection[str] | None, storage_options: Options) -> list[str]:
    """The files of a glob, and none for a path that is not one."""
    if is_url(path):
        store = store_of(path, storage_options)
        return remote_matches(store, path) if store.is_pattern(path) else []
    if not is_pattern(path) or os.path.exists(path):
        return []
    if not (found := local_listing.matches(path)):
        raise FileNotFoundError(f"{printable(path)}: no file matches this pattern. {_HIDDEN}")
    files = [name for name in found if not os.path.isdir(name)]
    return files or _chosen(path, [joined(top, name) for top in found for name in walk(top)], suffixes)


def _current(path: str, top: str, names: list[str], storage_options: Options) -> list[str]:
    """In a chain such as "zip://table::s3://bucket/a.zip", folders are those of its head."""
    rest = links_of(path)[2] if is_url(path) else ""

    def children(folder: str) -> list[str]:
        if is_url(folder):
            return remote_children(store_of(folder + rest, storage_options), folder + rest)
        return os.listdir(folder)

    tables = LakeTables(children, lambda found: _opened([name + rest for name in found], storage_options))
    heads = [name.removesuffix(rest) for name in names]
    return [name + rest for name in tables.current(top.removesuffix(rest), heads, whole=top == path)]


def _opened(names: Iterable[str], storage_options: Options) -> list[File]:
    files: list[File] = []
    for root, group in groupby(names, lambda name: root_of(name) if is_url(name) else None):
        alike = list(group)
        files += open_urls(alike, storage_options) if root else map(LocalFile, alike)
    return files


def _chosen(folder: str, names: list[str], suffixes: Collection[str] | None) -> list[str]:
    folder = printable(redacted(folder))
    if not names:
        raise FileNotFoundError(f"{folder}: the folder has no files. {_HIDDEN}")
    if not suffixes:
        return names
    own = [links_of(name)[1] if is_url(name) else name for name in names]  # less the archive that holds it
    for tried in (own, names):
        if chosen := [name for name, one in zip(names, tried, strict=True) if plain_suffix(one) in suffixes]:
            return chosen
    raise FileNotFoundError(
        f"{folder}: no file in the folder ends in {listed(suffixes)}. "
        f"It holds {listed([os.path.basename(name) for name in own], 4)}. Name the files, or pass a glob."
    )
