"""Telling a packing by its first bytes, and unpacking it in order."""

import bz2
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Generator
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO

from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.storage.file import File
from rowfeed.storage.folders.hidden import is_hidden

# Content decides, since browsers unpack a download and keep its name, and tools pack without renaming.
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<zip>PK(?:\x03\x04|\x05\x06))"
    rb"|(?P<lz4>\x04\x22\x4d\x18)|(?P<lzma>\]\0\0..(?:\xff{8}|.{6}\0\0))"
    rb"|(?P<compress>\x1f\x9d[\x89-\x90])|(?P<lzip>LZIP\x01)|(?P<lzop>\x89LZO\0)|(?P<Snappy>\xff\x06\0\0sNaPpY)",
    re.DOTALL,
)
MAGIC_BYTES = 16
PADDING = b"\0\r\n"
PIECE_BYTES = 1 << 20
_FIRST_PIECE_BYTES = 128 << 10  # often only the first lines are wanted
_STORED_BYTES = 32 << 10  # what is left of them is copied after each stream, and BGZF has very many
_BGZF = re.compile(rb"\x1f\x8b\x08\x04.{8}BC\x02\0", re.DOTALL)
_BGZF_END, _MOST_PADDING_BYTES = b"BC\x02\0\x1b\0\x03", 16 << 10
# By what zstd's own error says.
_ZSTD_LIMITS = {
    "too much memory": ("a window of over 128 MiB, as `zstd --long` may use", "zstd -d --long=31"),
    "Dictionary mismatch": ("a dictionary", "zstd -d -D <dictionary>"),
}


def packing_in(head: bytes) -> str | None:
    return match.lastgroup if (match := _MAGIC.match(head)) else None


def damaged(name: str, packing: str, how: str) -> DataError:
    return DataError(
        f"the {packing} data is damaged or cut short ({printable(how)}). Fetch it again.", path=name
    )


def other_bytes(found: bytes) -> str:
    """For `damaged`."""
    start = found[:MAGIC_BYTES].decode("ascii", "backslashreplace")
    return f"other bytes follow the end of the data: {quoted(start)}"


def doubt_end(file: File, head: bytes) -> None:
    """BGZF is many whole gzip members, so only an empty last one shows that none is missing."""
    if _BGZF.match(head):
        start = max(0, file.size - _MOST_PADDING_BYTES)
        if not file.read(start, file.size - start).tobytes().rstrip(PADDING).endswith(_BGZF_END):
            _warn_of_cut_bgzf(file.name)


def _warn_of_cut_bgzf(name: str) -> None:
    warn(
        f"{printable(name)}: this BGZF file lacks the empty block that marks its end, so it was probably "
        "cut short, and rows are missing. Fetch it again."
    )


def unpacked(stored: BinaryIO, name: str, packing: str, *, may_be_tar: bool = False) -> Generator[bytes]:
    try:
        with _unpacker(stored, name, packing) as content:
            piece = content.read(_FIRST_PIECE_BYTES)
            if piece[257:263] in (b"ustar\x00", b"ustar ") and not may_be_tar:
                raise DataError("this is a tar archive. Extract it, and read the files in it.", path=name)
            while piece:
                yield piece
                piece = content.read(PIECE_BYTES)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        # The unpackers raise OSError too, but a bare one, and without the number that a pipe's failure has.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        for cause, command in (pair for words, pair in _ZSTD_LIMITS.items() if words in str(error)):
            raise DataError(
                f"the zstd data needs {cause}, which rowfeed does not read. Unpack it with `{command}`.",
                path=name,
            ) from None
        raise damaged(name, packing, str(error)) from None


class Pieces(io.RawIOBase):
    def __init__(self, pieces: Generator[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._pieces), b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def close(self) -> None:
        self._pieces.close()
        super().close()


_STREAM_UNPACKERS: dict[str, Callable[[], Any]] = {
    "gzip": partial(zlib.decompressobj, 16 + zlib.MAX_WBITS),
    "bzip2": bz2.BZ2Decompressor,
    "xz": partial(lzma.LZMADecompressor, lzma.FORMAT_XZ),
    "lzma": partial(lzma.LZMADecompressor, lzma.FORMAT_ALONE),
}


def _unpacker(stored: BinaryIO, name: str, packing: str) -> Any:
    if packing in ("zstd", "lz4"):
        # pyarrow closes what it is given, and a pipe is looked at after its end.
        given = stored if stored.seekable() else Pieces(piece for piece in iter(_reader(stored), b""))
        return import_module("pyarrow").CompressedInputStream(given, packing)
    if packing == "zip":
        return _only_member(stored, name)
    if packing in _STREAM_UNPACKERS:
        return io.BufferedReader(Pieces(_joined_streams(stored, name, packing)))
    raise DataError(
        f"this is packed with {packing}, which rowfeed does not read. Unpack it, or use gzip or zstd.",
        path=name,
    )


def _reader(stored: Any) -> Callable[[], bytes]:
    """`read1` hands over what a slow pipe has so far, but would pass by the buffer of a file."""
    return partial(stored.read if stored.seekable() else stored.read1, _STORED_BYTES)


def _joined_streams(stored: BinaryIO, name: str, packing: str) -> Generator[bytes]:
    """Python's own readers stop without a word at a damaged later stream, and each takes other padding."""
    read, unread, awaits_end = _reader(stored), b"", False
    while unread := unread or read():
        if not (unread := unread.lstrip(PADDING)):
            continue
        while len(unread) < MAGIC_BYTES and (more := read()):
            unread += more
        if packing_in(unread) != packing:
            raise EOFError(other_bytes(unread))
        unpacker, is_bgzf, awaits_end = _STREAM_UNPACKERS[packing](), bool(_BGZF.match(unread)), False
        while not unpacker.eof:
            # An unpacker may hold back text, and zlib hands back what it has not used.
            if text := unpacker.decompress(unread, _FIRST_PIECE_BYTES):
                unread, awaits_end = getattr(unpacker, "unconsumed_tail", b""), is_bgzf
                yield text
            elif not (unpacker.eof or (unread := read())):
                raise EOFError("it ends too soon")
        unread = unpacker.unused_data
    if awaits_end:
        _warn_of_cut_bgzf(name)


def _only_member(stored: BinaryIO, name: str) -> Any:
    if not stored.seekable():
        raise DataError("a zip archive cannot be read from a pipe. Pass its path.", path=name)
    archive = zipfile.ZipFile(stored)
    members = [
        member
        for member in archive.namelist()
        if not member.endswith("/") and not any(is_hidden(part) for part in member.split("/") if part != ".")
    ]
    if {"xl/workbook.xml", "content.xml"} & set(members):
        raise DataError("this is a spreadsheet workbook. Save the sheet as CSV.", path=name)
    if len(members) != 1:
        raise DataError(
            f"a zip archive must hold one file, and this one holds {listed(members, 6) or 'none'}. "
            "Extract it, and read the files in it.",
            path=name,
        )
    try:
        return archive.open(members[0])
    except RuntimeError:
        raise DataError(
            "the zip archive has a password, or a compression that Python lacks. Extract it first.", path=name
        ) from None
