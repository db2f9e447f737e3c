"""The directories of the archives that were opened last, or are still in use."""

from threading import Lock
from weakref import WeakValueDictionary

from rowfeed.recent import Recent, per_process
from rowfeed.storage.archives.directory import Directory, tar_directory
from rowfeed.storage.archives.zip_directory import zip_directory
from rowfeed.storage.file import File

_REMEMBERED_BYTES = 128 << 20
_LEAST_BYTES = 2 << 10


def directory_of(kind: str, archive: File, encoding: str | None = None) -> Directory:
    """It is read once for each version of the archive, however many members are named."""
    lock, recent, alive = _remembered()
    with lock:
        if (directory := alive.get(key := (f"{kind} {encoding}", archive.identity))) is None:
            directory = zip_directory(archive, encoding) if kind == "zip" else tar_directory(archive)
            alive[key] = directory
        recent.put(key, directory, directory.nbytes + _LEAST_BYTES)
    return directory


@per_process
def _remembered() -> tuple[Lock, Recent[Directory], WeakValueDictionary[tuple[str, str], Directory]]:
    return Lock(), Recent(_REMEMBERED_BYTES), WeakValueDictionary()
