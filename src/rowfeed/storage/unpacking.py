"""Compressed and re-encoded files: read in order as they are, or unpacked once into the cache folder."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.storage.cache import cache_folder, cached, check_room
from rowfeed.storage.file import File
from rowfeed.storage.folders.hidden import is_hidden
from rowfeed.storage.local import LocalCopy

_SUFFIXES = (".gz", ".gzip", ".bgz", ".zst", ".zstd", ".bz2", ".xz", ".zip")
# Content decides, since browsers unpack a download and keep its name, and tools pack without renaming.
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<zip>PK(?:\x03\x04|\x05\x06))"
)
_MAGIC_BYTES = 10
_PIECE_BYTES = 1 << 20
_FIRST_PIECE_BYTES = 128 << 10  # often only the first lines are wanted
ROOM_CHECK_BYTES = 64 << 20


def plain_suffix(name: str) -> str:
    """The suffix that tells the format: ".csv" for "a.CSV.gz"."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in _SUFFIXES else suffix


def packing_of(file: File) -> str | None:
    return _packing(file.head(_MAGIC_BYTES))


def damaged(name: str, packing: str, how: str) -> DataError:
    return DataError(
        f"the {packing} data is damaged or cut short ({printable(how)}). Fetch it again.", path=name
    )


def readable_in_place(file: File, encoding: str | None = None) -> File:
    """`file` itself if it is plain and UTF-8, and otherwise such a copy of it, under the same name."""
    codec, packing = codec_name(encoding), packing_of(file)
    if codec == "utf-8" and not packing:
        return file

    def build(folder: Path) -> None:
        with file.open(_buffer_bytes(file)) as stored, open(folder / "content", "wb") as copy:
            next_check = 0
            for piece in _plain_pieces(stored, file.name, codec):
                if copy.tell() >= next_check:
                    # Few formats record their unpacked size, so it is projected from the ratio so far.
                    expected = (copy.tell() + len(piece)) * file.size // max(1, stored.tell())
                    check_room(max(expected, file.size) - copy.tell(), f"Unpacking {file.name}")
                    next_check = copy.tell() + ROOM_CHECK_BYTES
                copy.write(piece)
        # The file is not named, so that a thousand shards give one warning.
        warn(
            f"A {packing or codec} file cannot be read in place, so it is "
            f"{'unpacked' if packing else 'transcoded'} once into the cache folder, {cache_folder()}."
        )

    return cached(
        "unpacked", codec, build, lambda folder: LocalCopy(folder / "content", file, codec), files=[file]
    )


def open_sequential(file: File, encoding: str | None = None) -> BinaryIO:
    """The file's content as UTF-8, unpacked as it is read. Nothing is written to the cache."""
    return unpacked_stream(file.open(_buffer_bytes(file)), file.name, encoding)


def unpacked_stream(stored: BinaryIO, name: str, encoding: str | None = None) -> BinaryIO:
    """`open_sequential` for any buffered stream, such as a pipe. The caller closes `stored`."""
    return stream_of(_plain_pieces(stored, name, codec_name(encoding)))


def stream_of(pieces: Generator[bytes]) -> BinaryIO:
    return io.BufferedReader(_Pieces(pieces), _PIECE_BYTES)


class _Pieces(io.RawIOBase):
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


def _buffer_bytes(file: File) -> int:
    return 8 << 20 if file.concurrency else 256 << 10


def _packing(head: bytes) -> str | None:
    return match.lastgroup if (match := _MAGIC.match(head)) else None


def _plain_pieces(stored: Any, name: str, codec: str) -> Generator[bytes]:
    packing = _packing(stored.peek(_MAGIC_BYTES))
    # `read1` hands over what a slow pipe has so far.
    pieces = _unpacked(stored, name, packing) if packing else iter(lambda: stored.read1(_PIECE_BYTES), b"")
    yield from pieces if codec == "utf-8" else as_utf8(pieces, codec, name)


def _unpacked(stored: BinaryIO, name: str, packing: str) -> Iterator[bytes]:
    try:
        with _unpacker(stored, name, packing) as content:
            piece = content.read(_FIRST_PIECE_BYTES)
            if piece[257:263] in (b"ustar\x00", b"ustar "):
                raise DataError("this is a tar archive. Extract it, and read the files in it.", path=name)
            while piece:
                yield piece
                piece = content.read(_PIECE_BYTES)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        # The unpackers raise OSError too, but a bare one, and without the number that a disk's failure has.
        if isinstance(error, OSError) and (error.errno or type(error) not in (OSError, gzip.BadGzipFile)):
            raise
        raise damaged(name, packing, str(error)) from None


def _unpacker(stored: BinaryIO, name: str, packing: str) -> Any:
    if packing == "zstd":
        return import_module("pyarrow").CompressedInputStream(stored, "zstd")
    if packing == "zip":
        return _only_member(stored, name)
    if packing == "gzip":
        return gzip.open(stored)
    unpacker = bz2.BZ2Decompressor if packing == "bzip2" else partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)
    return io.BufferedReader(_Pieces(_joined_streams(stored, unpacker)))


def _joined_streams(stored: Any, new_unpacker: Callable[[], Any]) -> Generator[bytes]:
    """Python's own readers of bzip2 and xz stop without a word at padding, or at a damaged later stream."""
    unread = b""
    while unread := unread or stored.read1(_PIECE_BYTES):
        if unread := unread.lstrip(b"\0\r\n"):
            unpacker = new_unpacker()
            while not unpacker.eof:
                if unpacker.needs_input and not (unread := unread or stored.read1(_PIECE_BYTES)):
                    raise EOFError("it ends too soon")
                yield unpacker.decompress(unread, _FIRST_PIECE_BYTES)
                unread = b""
            unread = unpacker.unused_data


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


def codec_name(encoding: str | None) -> str:
    """Python's own name for `encoding`. A BOM is left to the parser, so "utf-8-sig" is "utf-8"."""
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(
            f'encoding= must name a text encoding, such as "utf-8", "gbk", "cp1252" or "utf-16", '
            f"not {quoted(encoding)}."
        ) from None
    return codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")


def as_utf8(pieces: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    """Transcode the pieces of the file `name`. Bytes that do not decode raise `DataError` with their line."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line_feeds = returns = 0
    remaining = iter(pieces)
    piece = b"start"
    while piece:
        piece, state = next(remaining, b""), decoder.getstate()
        try:
            text = decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            found, good = str(error), ""
            if isinstance(error, UnicodeDecodeError) and error.reason != "Stream does not start with BOM":
                found = f"found the bytes {error.object[error.start : error.end].hex(' ')}"
                decoder.setstate(state)
                good = decoder.decode(piece[: max(0, error.start + len(piece) - len(error.object))])
            raise DataError(
                f"the text is not {encoding} ({found}). Pass the file's own encoding as encoding=.",
                path=name,
                line=1 + (line_feeds + good.count("\n") or returns + good.count("\r")),
            ) from None
        line_feeds += text.count(b"\n")
        returns += 0 if line_feeds else text.count(b"\r")
        yield text
