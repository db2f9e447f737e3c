"""FTP. fsspec takes a listing that failed for an empty folder, and any other failure for a missing file."""

import ftplib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from rowfeed.storage.remote.failures import BadReply
from rowfeed.storage.remote.files import Stamp
from rowfeed.storage.remote.stores.generic import GenericStore, stamp_in

Result = TypeVar("Result")


class FtpStore(GenericStore):
    async def info(self, path: str) -> Mapping[str, Any]:
        return await self._ask(partial(_info, path))

    async def entries(self, folder: str, start: str) -> list[Mapping[str, Any]]:
        return await self._ask(partial(_entries, folder))

    async def range(self, path: str, start: int, stop: int) -> tuple[bytes, Stamp | None]:
        return await self._ask(partial(_read, path, start, stop - start)), None

    async def content(self, path: str) -> bytes | None:
        return await self._ask(partial(_read, path, 0, -1))

    async def stamp(self, path: str) -> Stamp:
        return stamp_in(await self.info(path), path)

    async def _ask(self, work: Callable[[Any], Result]) -> Result:
        try:
            return await self._connection.on_thread(work)
        except ftplib.error_perm as error:
            if re.search("^53[02]|denied|permi|privileg", str(error), re.IGNORECASE):
                raise PermissionError(str(error)) from None
            raise (FileNotFoundError if str(error).startswith("550") else ValueError)(str(error)) from None


def _info(path: str, filesystem: Any) -> Mapping[str, Any]:
    """Where the server tells a file's size and time, its whole folder need not be listed after each read."""
    with suppress(ftplib.error_perm):
        filesystem.ftp.voidcmd("TYPE I")
        size, time = filesystem.ftp.size(path), filesystem.ftp.voidcmd(f"MDTM {path}")
        return {"type": "file", "size": size, "modify": time[4:]}
    if path == "/":
        return {"type": "directory"}
    for entry in _entries(path.rpartition("/")[0] or "/", filesystem):
        if entry["name"] == path:
            return entry
    raise FileNotFoundError(path)


def _entries(folder: str, filesystem: Any) -> list[Mapping[str, Any]]:
    with suppress(FileNotFoundError):
        if entries := filesystem.ls(folder, detail=True):
            return list(entries)
    lines: list[str] = []
    filesystem.ftp.dir(folder, lines.append)
    if any(not re.search(r"^total \d+$|\s\.\.?$|^$", line) for line in lines):
        raise BadReply("one listing of the folder was empty, and the next was not")
    return []


def _read(path: str, start: int, length: int, filesystem: Any) -> bytes:
    """A transfer runs to the file's end, unless its connection is closed. Then the server says so, once."""
    filesystem.ftp.voidcmd("TYPE I")
    with filesystem.ftp.transfercmd(f"RETR {path}", start or None) as link, link.makefile("rb") as stream:
        data = bytes(stream.read(length))
    try:
        filesystem.ftp.voidresp()
    except ftplib.Error:
        if len(data) != length:
            raise
    return data
