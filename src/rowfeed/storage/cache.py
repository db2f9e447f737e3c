"""The cache folder, where all that rowfeed derives from a user's files is kept.

    <cache folder>/entries-v1/<files' locations>/<kind>-<their versions>-<key>/   (all hashed)

An entry is built under a lock, in a folder ending in ".partial", and renamed when it is whole. Its
manifest lists the size and time of each of its files, so one that was cut or overwritten is noticed.
"""

import errno
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import platformdirs
import xxhash

from rowfeed.errors import printable, warn
from rowfeed.storage.atomic import sync_file
from rowfeed.storage.file import File

if TYPE_CHECKING:
    from filelock import BaseFileLock

Result = TypeVar("Result")

_ENTRIES = "entries-v1"
_MANIFEST = "rowfeed-entry.json"
_GROUP_NAME = re.compile(r"[0-9a-f]{32}")
_ENTRY_NAME = re.compile(r"(?P<kind>[\w-]+)-(?P<version>[0-9a-f]{16})-[0-9a-f]{32}(\.partial|\.lock)?")
_ELSEWHERE = "Set ROWFEED_CACHE to a folder on a larger disk, or free some room with `rowfeed cache clear`."


class DamagedEntry(Exception):
    """Raised by a `load` that finds its entry unusable, to have it built again."""


class Entry(NamedTuple):
    """One thing in the cache. `about` is empty where its build was cut off or is still going on."""

    kind: str
    about: str
    bytes: int
    modified: float
    path: Path


def cache_folder() -> Path:
    """`ROWFEED_CACHE`, or the platform's place for caches."""
    chosen = os.environ.get("ROWFEED_CACHE") or platformdirs.user_cache_dir("rowfeed", appauthor=False)
    return Path(chosen).expanduser().absolute()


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
    by `rowfeed cache`.
    """
    version = hashed([file.version for file in files])[:16]
    key_hash = hashed([key, [file.identity for file in files]])
    group = hashed([file.location for file in files]) if files else key_hash
    relative = Path(_ENTRIES, group, f"{kind}-{version}-{key_hash}")
    with suppress(DamagedEntry, FileNotFoundError):
        return load(_verified(cache_folder() / relative))

    entry = _writable_folder() / relative
    entry.parent.mkdir(parents=True, exist_ok=True)
    with _lock(entry):
        # Another process may have built it while this one waited.
        with suppress(DamagedEntry, FileNotFoundError):
            return load(_verified(entry))
        for sibling, name in _entries_in(entry.parent):
            if name["version"] != version:
                _remove_unless_busy(sibling)
        _build(entry, build, about or ", ".join(file.name for file in files[:3]) or kind)
        return load(entry)


def check_room(size: int, what: str) -> None:
    """Refuse to go on if the cache folder's disk lacks `size` bytes. `what` is like "Unpacking a.gz"."""
    folder = _writable_folder()
    if size > (free := shutil.disk_usage(folder).free):
        raise OSError(
            errno.ENOSPC,
            f"{printable(what)} needs about {size / 1e6:,.0f} MB in the cache folder {folder}, "
            f"which has room for {free / 1e6:,.0f} MB. {_ELSEWHERE}",
        )


def entries() -> list[Entry]:
    """What the cache holds, oldest first."""
    found = []
    for path, name in _all_entries():
        # Another process may remove or rename it meanwhile.
        with suppress(FileNotFoundError):
            if path.is_dir():
                size = sum(file.stat().st_size for file in _files_under(path))
                about = str(_manifest(path).get("about", ""))
                found.append(Entry(name["kind"], about, size, path.stat().st_mtime, path))
    return sorted(found, key=lambda entry: entry.modified)


def clear() -> list[Entry]:
    """Remove, and return, the entries that are not being built. Anything else in the folder stays."""
    before = entries()
    for path, _ in _all_entries():
        _remove_unless_busy(path)
        with suppress(OSError):
            path.parent.rmdir()
    with suppress(OSError):
        (cache_folder() / _ENTRIES).rmdir()
    return [entry for entry in before if not entry.path.exists()]


def hashed(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def _writable_folder() -> Path:
    folder = cache_folder()
    with suppress(OSError):
        # Private, because it holds copies of files that may be.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / _ENTRIES).mkdir(exist_ok=True)
        if os.access(folder / _ENTRIES, os.W_OK):
            return folder
    return Path(_stand_in(folder).name)


@cache
def _stand_in(folder: Path) -> TemporaryDirectory[str]:
    warn(
        f"The cache folder {folder} cannot be written, so a temporary one is used and files will be "
        "scanned again in the next run. Set ROWFEED_CACHE to a folder that can be written."
    )
    return TemporaryDirectory(prefix="rowfeed-", ignore_cleanup_errors=True)


def _lock(entry: Path, timeout: float = -1) -> "BaseFileLock":
    # Slow to import, and opening a file again takes no lock.
    from filelock import FileLock

    return FileLock(entry.with_suffix(".lock"), timeout=timeout)


def _build(entry: Path, build: Callable[[Path], object], about: str) -> None:
    draft = entry.with_suffix(".partial")
    _remove(entry)
    draft.mkdir()
    try:
        build(draft)
        stamps = {}
        for file in _files_under(draft):
            sync_file(file)
            stamps[file.relative_to(draft).as_posix()] = _stamp(file)
        (draft / _MANIFEST).write_text(json.dumps({"about": about, "files": stamps}))
        draft.rename(entry)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and _ELSEWHERE not in str(error):
            raise OSError(error.errno, f"The cache folder {entry.parents[2]} is full. {_ELSEWHERE}") from None
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _verified(entry: Path) -> Path:
    stamps = _manifest(entry).get("files")
    if not isinstance(stamps, dict) or any(_stamp(entry / name) != stamp for name, stamp in stamps.items()):
        raise DamagedEntry
    return entry


def _manifest(entry: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((entry / _MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def _files_under(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _all_entries() -> Iterator[tuple[Path, re.Match[str]]]:
    for group in list((cache_folder() / _ENTRIES).glob("*")):
        if _GROUP_NAME.fullmatch(group.name) and not group.is_symlink():
            yield from _entries_in(group)


def _entries_in(group: Path) -> list[tuple[Path, re.Match[str]]]:
    """Whole entries, drafts and locks."""
    return [(path, name) for path in group.glob("*") if (name := _ENTRY_NAME.fullmatch(path.name))]


def _remove_unless_busy(path: Path) -> None:
    entry = path.with_suffix("")
    with suppress(TimeoutError, PermissionError):
        with _lock(entry, timeout=0):
            _remove(entry)
        entry.with_suffix(".lock").unlink(missing_ok=True)


def _remove(entry: Path) -> None:
    for folder in (entry, entry.with_suffix(".partial")):
        shutil.rmtree(folder, ignore_errors=True)
