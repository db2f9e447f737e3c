"""The members of a zip or tar archive, wherever that lies.

fsspec's own file systems for them share one file position, keep the directory that they first saw, and
inflate a member from its start for each range. Here a member is a stretch of the archive's `File`.
"""

import io
import posixpath
import struct
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.typing import NDArray

from rowfeed.errors import DataError, import_extra
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.remote.copies import PIECE_BYTES, local_copy
from rowfeed.storage.remote.failures import missing
from rowfeed.storage.remote.store import Store
from rowfeed.storage.remote.stores.members import Member, blaming, directory_of, normal
from rowfeed.storage.remote.urls import links_of, redacted
from rowfeed.storage.unpacking import packing_of

_SMALL_BYTES = 256 << 10  # such a member is inflated for each read, which costs less than a cache entry
_HEADER = struct.Struct("<4s22xHH")  # of a zip's member: a mark, and the lengths of what precedes the data


class ArchiveStore(Store):
    def __init__(self, kind: str, archive: File) -> None:
        self._kind, self._archive = kind, _plain_tar(archive) if kind == "tar" else archive
        self._members, self._folders = directory_of(kind, self._archive)

    def path_of(self, url: str) -> str:
        return normal(links_of(url)[1].partition("://")[2])

    def is_folder(self, url: str) -> bool:
        path = self.path_of(url)
        if path not in self._folders and path not in self._members:
            raise missing(redacted(url))
        return path not in self._members

    def listings(self, folders: Sequence[str], start: str = "", typed: bool = True) -> list[list[str]]:
        return [list({"".join(name.partition("/")[:2]) for name in self._under(url)}) for url in folders]

    def walk(self, folder: str, enters: Callable[[str], bool], depth: int | None, start: str) -> list[str]:
        return self._under(folder)

    def open(self, urls: Sequence[str]) -> list[File]:
        for url in urls:
            if self.is_folder(url):
                raise DataError("this is a folder, and a file is needed here.", path=redacted(url))
        members = [self._members[self.path_of(url)].checked(redacted(url)) for url in urls]
        skips = [0] * len(urls)
        if self._kind == "zip":
            headers = self._stored([member.start for member in members], [_HEADER.size] * len(urls))
            skips = [*map(_header_bytes, headers, members, map(redacted, urls))]
        return [*map(self._opened, urls, members, skips)]

    def contents(self, urls: Sequence[str]) -> list[bytes | None]:
        found = {
            url: one.checked(redacted(url)) for url in urls if (one := self._members.get(self.path_of(url)))
        }
        starts, stops = [one.start for one in found.values()], [one.stop for one in found.values()]
        stored = dict(zip(found, self._stored(starts, np.subtract(stops, starts).tolist()), strict=True))
        return [_content(stored[url], found[url], redacted(url)) if url in found else None for url in urls]

    def versions(self, urls: Sequence[str]) -> Sequence[object]:
        return [self._archive.identity] * len(urls)

    def _under(self, folder: str) -> list[str]:
        if (path := self.path_of(folder)) not in self._folders:
            raise missing(redacted(folder))
        top = posixpath.join(path, "")
        return [name.removeprefix(top) for name in self._members if name.startswith(top)]

    def _stored(self, starts: list[int], lengths: list[int]) -> list[bytes]:
        stream = io.BytesIO(self._archive.read_ranges(starts, lengths).data)
        return [*map(stream.read, lengths)]

    def _opened(self, url: str, member: Member, skip: int) -> File:
        place, start, info = f"{self._kind}://{self.path_of(url)}", member.start + skip, member.zipped
        if info is None or info.compress_type == zipfile.ZIP_STORED:
            size = member.stop - start if info is None else info.file_size
            return _Stretch(self._archive, redacted(url), place, start, size)
        file = _Inflated(_Stretch(self._archive, redacted(url), place, start, info.compress_size), info)
        why = "A compressed member of an archive cannot be read in place, so it is unpacked"
        return file if file.size <= _SMALL_BYTES else local_copy(file, file.inflating, "member", why)


class _Stretch(File):
    def __init__(self, archive: File, name: str, place: str, start: int, size: int) -> None:
        self._archive, self._start, self.name, self.size = archive, start, name, size
        self.location, self.version = f"{place}::{archive.location}", archive.version
        self.concurrency = archive.concurrency

    def check_unchanged(self) -> None:
        self._archive.check_unchanged()

    def _read_into(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64], out: Bytes) -> int:
        if (offsets + lengths)[lengths > 0].max() > self.size:
            return 0
        return len(self._archive.read_ranges(offsets + self._start, lengths, out))


class _Inflated(File):
    def __init__(self, stored: File, info: zipfile.ZipInfo) -> None:
        self._stored, self._info, self.size = stored, info, info.file_size
        self.name, self.location, self.version = stored.name, stored.location, stored.version
        self.concurrency = stored.concurrency

    def check_unchanged(self) -> None:
        self._stored.check_unchanged()

    @contextmanager
    def inflating(self) -> Iterator[IO[bytes]]:
        with _inflating(
            self._stored.open(min(PIECE_BYTES, self._stored.size + 1)), self._info, self.name
        ) as one:
            yield one

    def _read_into(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64], out: Bytes) -> int:
        with self.inflating() as stream:
            content = stream.read()
        spans = zip(offsets.tolist(), (offsets + lengths).tolist(), strict=True)
        wanted = np.frombuffer(b"".join(content[start:stop] for start, stop in spans), np.uint8)
        out[: len(wanted)] = wanted
        return len(wanted)


def _plain_tar(archive: File) -> File:
    if not (packing := packing_of(archive)):
        return archive
    unpackers = import_extra("fsspec.compression", "remote").compr
    if not (unpacker := unpackers.get(packing.replace("bzip2", "bz2"))):
        raise DataError(f"fsspec cannot unpack {packing} here. Extract the archive.", path=archive.name)

    @contextmanager
    def content() -> Iterator[IO[bytes]]:
        with blaming(archive.name, packing), unpacker(archive.open(PIECE_BYTES), mode="rb") as stream:
            yield stream

    why = "A compressed tar archive cannot be read in place, so it is unpacked"
    return local_copy(archive, content, "tar", why)


def _header_bytes(header: bytes, member: Member, name: str) -> int:
    with blaming(name, "zip"):
        mark, *lengths = _HEADER.unpack_from(header)
        size = _HEADER.size + sum(lengths)
        assert member.zipped
        if mark != b"PK\x03\x04" or member.start + size + member.zipped.compress_size > member.stop:
            raise zipfile.BadZipFile("a member is not where the directory says")
    return int(size)


def _content(stored: bytes, member: Member, name: str) -> bytes:
    if member.zipped is None:
        return stored
    data = io.BytesIO(stored[_header_bytes(stored, member, name) :])
    with _inflating(data, member.zipped, name) as stream:
        return stream.read()


@contextmanager
def _inflating(stored: IO[bytes], info: zipfile.ZipInfo, name: str) -> Iterator[IO[bytes]]:
    """The checksum is compared at the end."""
    with blaming(name, "zip"), zipfile.ZipExtFile(stored, "r", info) as stream:
        yield stream  # type: ignore[misc]
