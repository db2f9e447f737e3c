"""Copies in the cache folder: of files that cannot be read by range, and of those that a user wants near."""

import shutil
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

import xxhash

from rowfeed.errors import warn
from rowfeed.storage.cache import Draft, cache_folder, cached, check_room
from rowfeed.storage.cache.folder import explaining_a_full_disk
from rowfeed.storage.file import File
from rowfeed.storage.local import LocalCopy
from rowfeed.storage.remote.failures import BadReply
from rowfeed.storage.remote.files import RemoteFile, Stamp
from rowfeed.storage.remote.store import run_all

PIECE_BYTES = 16 << 20


class Download(NamedTuple):
    """`is_whole` is false where only the connection's end told the file's, so that a cut would not show."""

    stamp: Stamp
    is_whole: bool


Downloader = Callable[[Callable[[bytes], None]], Awaitable[Download]]


def local_copy(
    file: File, content: Callable[[], AbstractContextManager[IO[bytes]]], form: str, why: str = ""
) -> File:
    """What `content` opens, kept until `file` changes. `why` begins a warning, if the user did not ask."""

    def build(folder: Path) -> None:
        check_room(file.size, f"Copying {file.name}")
        with content() as source, open(folder / "content", "wb") as copy:
            shutil.copyfileobj(source, copy, PIECE_BYTES)
        if why:
            warn(f"{why} once into the cache folder, {cache_folder()}.")

    return cached("copy", form, build, lambda folder: LocalCopy(folder / "content", file, form), files=[file])


def downloaded(file: RemoteFile, download: Downloader) -> File:
    """For a server that sends only whole files. Where it gives no version, the saved bytes' hash is that."""
    draft = None

    def build(folder: Path) -> None:
        warn(
            "The server ignores Range requests, so a file cannot be read in place, and is downloaded "
            f"once into the cache folder, {cache_folder()}."
        )
        if draft:
            (draft.path / "content").rename(folder / "content")
        else:
            _save(file, download, folder / "content")

    try:
        if not file.version:
            with explaining_a_full_disk():
                draft = Draft("download", None, [file])
                file.version = _save(file, download, draft.path / "content")
        return cached("download", "whole", build, lambda at: LocalCopy(at / "content", file), files=[file])
    finally:
        if draft:
            draft.discard()


class _DiskFailure(Exception):
    """Not to be retried as if it were the server's."""


def _save(file: RemoteFile, download: Downloader, path: Path) -> str:
    """Returns the hash of what was saved."""
    check_room(file.size, f"Downloading {file.name}")
    sizes: dict[str, int] = {}  # of the downloads so far, by their hashes

    async def save() -> str | BaseException:
        digest = xxhash.xxh3_128()

        def write(piece: bytes) -> None:
            digest.update(piece)
            try:
                copy.write(piece)
            except OSError as error:
                raise _DiskFailure(error) from None

        copy.seek(0)
        copy.truncate()
        try:
            stamp, is_whole = await download(write)
        except _DiskFailure as failure:
            return OSError(*failure.args[0].args)
        is_confirmed = sizes.get(digest.hexdigest()) == max(sizes.values(), default=-1)
        sizes[digest.hexdigest()] = copy.tell()
        if not (is_whole or is_confirmed):
            raise BadReply("the server does not say how long the file is, and no two downloads agree")
        file.compare(stamp)
        return digest.hexdigest()

    with open(path, "wb") as copy:
        (result,) = run_all([(save, file.name)], None)
    if isinstance(result, BaseException):
        raise result
    return result
