"""Where the members of an archive lie."""

import lzma
import os
import posixpath
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from threading import Lock
from typing import NamedTuple, Self

from rowfeed.errors import DataError
from rowfeed.recent import Recent
from rowfeed.storage.file import File
from rowfeed.storage.remote.copies import PIECE_BYTES
from rowfeed.storage.unpackers import damaged

_REMEMBERED_MEMBERS = 100_000
_MOST_LINKS = 40
_JUDGED_MEMBERS, _SMALL_BYTES = 32, 256 << 10
_METHODS = {
    getattr(zipfile, f"ZIP_{name}", 0) for name in ("STORED", "DEFLATED", "BZIP2", "LZMA", "ZSTANDARD")
}
_COMPLAINTS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, struct.error, EOFError)


class Member(NamedTuple):
    """A stretch of the archive. In a zip it starts with a header. `problem` says why it cannot be read."""

    start: int
    stop: int
    zipped: zipfile.ZipInfo | None = None
    problem: str = ""

    def checked(self, name: str) -> Self:
        if self.problem:
            raise DataError(f"{self.problem}. Extract the archive, and read the files in it.", path=name)
        return self


class Directory(NamedTuple):
    members: dict[str, Member]
    folders: set[str]


def directory_of(kind: str, archive: File) -> Directory:
    """It is read once for each version of the archive, however many members are named."""
    lock, recent = _remembered(os.getpid())
    with lock:
        if (directory := recent.get((kind, archive.identity))) is None:
            with blaming(archive.name, kind):
                members = _zipped(archive) if kind == "zip" else _tarred(archive)
            directory = Directory(members, _folders(members))
            recent.put((kind, archive.identity), directory, len(members) + 1)
    return directory


def normal(name: str) -> str:
    """A member's name, without the "./" that tar often puts first."""
    return posixpath.normpath(f"/{name}").lstrip("/")


@contextmanager
def blaming(name: str, packing: str) -> Iterator[None]:
    """Turn a decoder's complaint into a `DataError`. A failed read has a number, and stays."""
    try:
        yield
    except (*_COMPLAINTS, OSError) as error:
        # zipfile takes a read that fails for a sign that this is no zip.
        for cause in (error, error.__context__):
            if isinstance(cause, OSError) and cause.errno:
                raise cause from None
        raise damaged(name, packing, str(error)) from None


@cache
def _remembered(pid: int) -> tuple[Lock, Recent[Directory]]:
    return Lock(), Recent(_REMEMBERED_MEMBERS)


def _zipped(archive: File) -> dict[str, Member]:
    with zipfile.ZipFile(archive.open()) as opened:
        infos, end = opened.infolist(), opened.start_dir
    stops = dict(pairwise([*sorted({info.header_offset for info in infos}), end]))
    if any(not 0 <= start < stop for start, stop in stops.items()):
        raise zipfile.BadZipFile("a member lies outside it")
    members = {}
    for info in infos:
        is_known = info.compress_type in _METHODS
        problem = "" if is_known else "this member has a compression that Python lacks"
        problem = "this member has a password" if info.flag_bits & 1 else problem
        if not info.is_dir():
            members[normal(info.filename)] = Member(
                info.header_offset, stops[info.header_offset], info, problem
            )
    return members


def _tarred(archive: File) -> dict[str, Member]:
    with tarfile.open(fileobj=archive.open(4 * tarfile.BLOCKSIZE), mode="r:") as opened:
        infos = {}
        for count, info in enumerate(opened, 1):
            infos[normal(info.name)] = info
            # Small members are read through, which is quicker than a request for each one's header.
            if count == _JUDGED_MEMBERS and archive.concurrency and info.offset < count * _SMALL_BYTES:
                opened.fileobj = archive.open(PIECE_BYTES)
        end = opened.offset
    # tarfile stops without a word at a header that is cut or damaged.
    if end + tarfile.BLOCKSIZE > archive.size or archive.read(end, tarfile.BLOCKSIZE).any():
        raise tarfile.ReadError(f"no header and no closing mark at byte {end:,}")
    members = {}
    for name, info in infos.items():
        target = _followed(info, infos)
        if target is None or target.issparse():
            members[name] = Member(0, 0, problem="this member is sparse, or links to a folder or to nothing")
        elif target.isfile():
            members[name] = Member(target.offset_data, target.offset_data + target.size)
    return members


def _followed(info: tarfile.TarInfo, infos: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo | None:
    """What a link leads to, if that is a file."""
    for _ in range(_MOST_LINKS):
        if not (info.issym() or info.islnk()):
            return info
        folder = posixpath.dirname(info.name) if info.issym() else ""
        if (target := infos.get(normal(posixpath.join(folder, info.linkname)))) is None or target.isdir():
            break
        info = target
    return None


def _folders(members: dict[str, Member]) -> set[str]:
    folders = {""}
    for name in members:
        while (name := name.rpartition("/")[0]) not in folders:
            folders.add(name)
    return folders
