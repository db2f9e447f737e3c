"""What the cache folder holds."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rowfeed.storage.cache.folder import ENTRIES, cache_folder
from rowfeed.storage.cache.holds import lease_in

MANIFEST = "rowfeed-entry.json"
ENTRY_NAME = re.compile(
    r"(?P<kind>[\w-]+)-(?P<place>[0-9a-f]{16})-(?P<version>[0-9a-f]{16})-[0-9a-f]{32}(\.[0-9a-f-]+\.partial)?"
)
RELEASED_ENTRIES = "entries-v1"  # of release 0.1.0, in a folder for each set of files
_RELEASED_NAME = re.compile(r"(?P<kind>[\w-]+)-[0-9a-f]{16}-[0-9a-f]{32}(\.partial)?")


class Entry(NamedTuple):
    """One thing in the cache. `about` is empty where its build was cut off or is still going on.

    `modified` is when it was last used.
    """

    kind: str
    about: str
    bytes: int
    modified: float
    path: Path


def entries() -> list[Entry]:
    """All that the cache holds, the least recently used first."""
    return sorted([*entries_in(cache_folder() / ENTRIES), *released_entries()], key=last_use)


def entries_in(folder: Path, names: re.Pattern[str] = ENTRY_NAME) -> Iterator[Entry]:
    for path in folder.glob("*"):
        # Another process may remove or rename it meanwhile, and another user may keep it private.
        with suppress(OSError):
            if (name := names.fullmatch(path.name)) and not path.is_symlink():
                size = sum(file.stat().st_size for file in list(os.scandir(path)) if file.is_file())
                about = str(manifest(path).get("about", ""))
                yield Entry(name["kind"], about, size, path.stat().st_mtime, path)


def released_entries() -> Iterator[Entry]:
    for group in released_groups():
        yield from entries_in(group, _RELEASED_NAME)


def released_groups() -> list[Path]:
    groups = (cache_folder() / RELEASED_ENTRIES).glob("[0-9a-f]" * 32)
    return [group for group in groups if not group.is_symlink()]


def last_use(entry: Entry) -> float:
    return entry.modified


def manifest(entry: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((entry / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def lock_of(entry: Path, timeout: float = -1) -> AbstractContextManager[object]:
    """It is taken to build or remove an entry. Where there are no locks, two jobs may both build one."""
    with suppress(OSError):  # a full disk has no room for a lease, and entries must be removed from it
        if os.name != "nt" and not lease_in(entry.parent).is_locked:
            return nullcontext()
    # Slow to import, and opening a file again takes no lock.
    from filelock import FileLock

    return FileLock(entry.with_suffix(".lock"), timeout, mode=entry.parent.stat().st_mode & 0o666)
