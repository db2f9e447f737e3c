"""Finding an entry, or building it once."""

import errno
import getpass
import json
import secrets
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from rowfeed.errors import printable
from rowfeed.storage.atomic import sync_file
from rowfeed.storage.cache.contents import MANIFEST, lock_of, manifest
from rowfeed.storage.cache.eviction import cache_limit, make_room, tidy_after
from rowfeed.storage.cache.folder import (
    ELSEWHERE,
    ENTRIES,
    cache_folder,
    explaining_a_full_disk,
    share,
    writable_entries,
)
from rowfeed.storage.cache.holds import Hold, lease_in, when_dropped
from rowfeed.storage.file import File

Result = TypeVar("Result")


class DamagedEntry(Exception):
    """Raised by a `load` that finds its entry unusable, to have it built again."""


class Draft:
    """A folder in the cache that no other process touches, and that goes with its last reference."""

    def __init__(self, kind: str, key: Any, files: Sequence[File]) -> None:
        folder = writable_entries()
        with explaining_a_full_disk():
            self._lease = lease_in(folder)
            owner = f"{self._lease.name}-{secrets.token_hex(4)}"
            self.path = folder / f"{_name(kind, key, files)}.{owner}.partial"
            self.path.mkdir(0o700)
        share(self.path, folder)
        self.discard = partial(shutil.rmtree, self.path, ignore_errors=True)
        when_dropped(self, self.discard)


def cached(
    kind: str,
    key: Any,
    build: Callable[[Path], object],
    load: Callable[[Path], Result],
    *,
    about: str = "",
    files: Sequence[File] = (),
) -> Result:
    """`load(folder)`, where `build(folder)` has filled the folder once for this `key`, in any process.

    `key` is anything that JSON can write. `files` are those that the entry is derived from: they are part
    of the key, and building an entry removes those derived from their earlier versions. `about` is shown
    by `rowfeed cache`. What `load` means to read later, it must open as a `CachedFile`.
    """
    name = _name(kind, key, files)
    with suppress(DamagedEntry):
        return _loaded(cache_folder() / ENTRIES / name, load)
    entry = writable_entries() / name
    limit = cache_limit(entry.parent)
    with explaining_a_full_disk(), lock_of(entry):
        # Another process may have built it while this one waited.
        if entry.exists():
            with suppress(DamagedEntry):
                return _loaded(entry, load)
            shutil.rmtree(entry, ignore_errors=True)
            if entry.exists():  # it is another user's, so this one gets an entry of its own
                return cached(kind, [key, getpass.getuser()], build, load, about=about, files=files)
        draft = Draft(kind, key, files)
        try:
            build(draft.path)
            size = _seal(draft.path, about or ", ".join(file.name for file in files[:3]) or kind)
            _publish(draft.path, entry)
        finally:
            draft.discard()
        hold = Hold(entry)
    tidy_after(entry, size, limit)
    result = load(entry)
    del hold
    return result


def found(kind: str, key: Any, load: Callable[[Path], Result], files: Sequence[File]) -> Result | None:
    """What `cached` would give without building."""
    with suppress(DamagedEntry):
        return _loaded(cache_folder() / ENTRIES / _name(kind, key, files), load)
    return None


def check_room(size: int, what: str) -> None:
    """Evict for `size` bytes if the disk lacks them, or else refuse. `what` is like "Unpacking a.gz"."""
    folder = writable_entries()
    if size > (free := shutil.disk_usage(folder).free):
        make_room(folder, size - free)
    if size > (free := shutil.disk_usage(folder).free):
        raise OSError(
            errno.ENOSPC,
            f"{printable(what)} needs about {size / 1e6:,.0f} MB in the cache folder {folder.parent}, "
            f"which has room for {free / 1e6:,.0f} MB. {ELSEWHERE}",
        )


def hashed(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def _name(kind: str, key: Any, files: Sequence[File]) -> str:
    key_hash = hashed([key, [file.identity for file in files]])
    place = hashed([file.location for file in files]) if files else key_hash
    return f"{kind}-{place[:16]}-{hashed([file.version for file in files])[:16]}-{key_hash}"


def _loaded(entry: Path, load: Callable[[Path], Result]) -> Result:
    hold = Hold(entry)
    try:
        stamps = manifest(entry).get("files")
        if not isinstance(stamps, dict) or any(_stamp(entry / name) != own for name, own in stamps.items()):
            raise DamagedEntry
        return load(entry)
    except FileNotFoundError:
        raise DamagedEntry from None
    finally:
        del hold


def _seal(draft: Path, about: str) -> int:
    """Write the manifest, and return the size of the files."""
    stamps = {}
    for file in list(draft.iterdir()):
        sync_file(file)
        stamps[file.name] = _stamp(file)
    (draft / MANIFEST).write_text(json.dumps({"about": about, "files": stamps}))
    for name in (*stamps, MANIFEST):
        share(draft / name, draft)
    return sum(size for size, _ in stamps.values())


def _publish(draft: Path, entry: Path) -> None:
    try:
        draft.rename(entry)
    except OSError:
        # Where locks do not reach other hosts, one of those may have come first.
        if not manifest(entry):
            raise


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]
