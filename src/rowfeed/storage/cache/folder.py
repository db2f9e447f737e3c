"""Where the cache lies, and who may use what is in it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from rowfeed.errors import warn

ENTRIES = "entries-v2"
ELSEWHERE = "Set ROWFEED_CACHE to a folder on a larger disk, or free some room with `rowfeed cache clear`."
_FULL = (errno.ENOSPC, errno.EDQUOT)


def cache_folder() -> Path:
    """`ROWFEED_CACHE`, or the platform's place for caches."""
    chosen = os.environ.get("ROWFEED_CACHE") or platformdirs.user_cache_dir("rowfeed", appauthor=False)
    return Path(chosen).expanduser().absolute()


def writable_entries() -> Path:
    """The folder of entries, or else a temporary one."""
    folder = cache_folder() / ENTRIES
    with suppress(OSError):
        # Private, because it holds copies of files that may be.
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        share(folder, folder.parent)
        if os.access(folder, os.W_OK):
            return folder
    return Path(_stand_in(folder.parent).name)


def share(path: Path, folder: Path) -> None:
    """Give `path` the group and permissions of `folder`, whatever the umask. Only its owner writes a file."""
    status = folder.stat()
    mode = stat.S_IMODE(status.st_mode)
    with suppress(OSError, AttributeError):  # it is another user's, or the system has no groups
        os.chown(path, -1, status.st_gid)
    with suppress(OSError):
        path.chmod(mode if path.is_dir() else mode & 0o044 | 0o600)


@contextmanager
def explaining_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _FULL and ELSEWHERE not in str(error):
            raise OSError(error.errno, f"The cache folder {cache_folder()} is full. {ELSEWHERE}") from None
        raise


@cache
def _stand_in(folder: Path) -> TemporaryDirectory[str]:
    warn(
        f"The cache folder {folder} cannot be written, so a temporary one is used and files will be "
        "scanned again in the next run. Set ROWFEED_CACHE to a folder that can be written."
    )
    return TemporaryDirectory(prefix="rowfeed-", ignore_cleanup_errors=True)
