"""The files of a folder or a glob on this machine."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from rowfeed.storage.folders.hidden import is_hidden, is_hidden_folder, visible_to


def walk(folder: str, _above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The visible files under `folder`, relative to it and joined by "/", sorted level by level.

    Symbolic links are followed, except those that lead back to a folder above them.
    """
    real = os.path.realpath(folder)
    if real in _above:
        return
    with os.scandir(folder) as found:
        entries = sorted((entry.name, entry.is_dir()) for entry in found if not is_hidden(entry.name))
    for name, is_folder in entries:
        if not is_folder:
            yield name
        elif not is_hidden_folder(name):
            yield from (f"{name}/{below}" for below in walk(os.path.join(folder, name), _above | {real}))


def is_pattern(path: str) -> bool:
    return re.search(r"[*?[]", path) is not None


def matches(pattern: str) -> list[str]:
    """The visible paths that a glob matches. Brackets may be part of a name, as in "data [old]/*.csv"."""
    is_visible = visible_to(pattern.replace(os.sep, "/"))
    found = _globbed(pattern, is_visible) or _globbed(pattern.replace("[", "[[]"), is_visible)

    def is_shown(path: str) -> bool:
        is_folder = os.path.basename(path).startswith("_") and os.path.isdir(path)
        return is_visible(path.replace(os.sep, "/") + "/" * is_folder)

    return sorted(filter(is_shown, found), key=by_level)


def _globbed(pattern: str, is_visible: Callable[[str], bool]) -> list[str]:
    """Python's glob takes a folder that it cannot read for an empty one."""
    parts = pattern.replace(os.sep, "/").split("/")
    for count, part in enumerate(parts):
        if count and parts[count - 1] == "**":  # which has opened the same folders
            continue
        above = "".join(f"{name}/" for name in parts[: count + (part == "**")])
        for folder in glob.glob(above, recursive=True) if above else ["./"] * is_pattern(part):
            if folder == "./" or (is_visible(folder.replace(os.sep, "/")) and "lost+found" not in folder):
                with suppress(FileNotFoundError, NotADirectoryError):
                    os.scandir(folder).close() if is_pattern(part) else os.lstat(folder + part)
    return glob.glob(pattern, recursive=True)


def by_level(path: str) -> list[str]:
    """The sort key that orders paths as `walk` does, on every platform and file system."""
    return path.replace(os.sep, "/").split("/")
