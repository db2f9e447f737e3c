"""The content of a zip's member: inflated no further than its stated size, and compared with its checksum."""

import bz2
import lzma
import struct
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable
from functools import partial
from importlib import import_module
from typing import Any

from rowfeed.errors import DataError, import_extra
from rowfeed.storage.archives.directory import Member, Method
from rowfeed.storage.archives.tar import DEAD_LINK, SPARSE
from rowfeed.storage.unpackers import PIECE_BYTES, damaged

_HEADER = struct.Struct("<4s22xHH")  # a mark, and the lengths of what else precedes the data
HEADER_BYTES = _HEADER.size
LONGEST_HEADER_BYTES = HEADER_BYTES + 2 * 0xFFFF

_UNPACKERS: dict[int, Callable[[], Any]] = {
    Method.DEFLATED: partial(zlib.decompressobj, -zlib.MAX_WBITS),
    Method.BZIP2: bz2.BZ2Decompressor,
    Method.LZMA: partial(lzma.LZMADecompressor, lzma.FORMAT_ALONE),
}
_COMPLAINTS: tuple[type[Exception], ...] = (zlib.error, lzma.LZMAError, OSError, EOFError)
if hasattr(zipfile, "ZIP_ZSTANDARD"):
    _zstd = import_module("compression.zstd")
    _UNPACKERS[Method.ZSTD], _COMPLAINTS = _zstd.ZstdDecompressor, (*_COMPLAINTS, _zstd.ZstdError)

EXTRACT = "Extract the archive, and read the files in it"
_REFUSALS: dict[int, str] = {
    Method.PASSWORD: "this member has a password",
    Method.DEFLATE64: "this member is packed with Deflate64, which rowfeed does not read",
    Method.ZIPPED_LINK: "this member is a symbolic link",
    Method.DEAD_LINK: DEAD_LINK,
    Method.SPARSE: SPARSE,
}
_WRONG_CONTENT = "a member does not have the size and checksum that the directory gives"


def refusal_of(method: int) -> str:
    """Why a member that is stored so cannot be read, or nothing."""
    if method in _UNPACKERS or method in (Method.STORED, Method.TARRED):
        return ""
    return f"{_REFUSALS.get(method, 'this member has a compression that Python lacks')}. {EXTRACT}"


def header_bytes(head: bytes | memoryview, member: Member, name: str = "") -> int:
    """How far into the member its data starts."""
    if member.method == Method.TARRED:
        return 0
    mark, *lengths = _HEADER.unpack_from(head) if len(head) >= HEADER_BYTES else (b"",)
    length = HEADER_BYTES + int(sum(lengths))
    if mark != b"PK\3\4" or member.start + length + member.stored > member.stop:
        raise damaged(name, "zip", "a member is not where the directory says")
    if member.method == Method.STORED and member.stored != member.size:
        raise damaged(name, "zip", _WRONG_CONTENT)
    return length


def content_of(data: bytes | memoryview, member: Member) -> bytes:
    """A picture or a clip. zlib would add a tenth to a JPEG's decoding, and libdeflate adds half that."""
    if member.method == Method.TARRED:
        return bytes(data)
    if member.method not in (Method.STORED, Method.DEFLATED) or not member.size:
        return b"".join(inflated([bytes(data)], member, ""))
    deflate = import_extra("deflate", "images")
    try:
        content = deflate.deflate_decompress(data, member.size) if member.method else data
    except deflate.DeflateError:
        raise damaged("", "zip", _WRONG_CONTENT) from None
    if (len(content), deflate.crc32(content)) != (member.size, member.crc):
        raise damaged("", "zip", _WRONG_CONTENT)
    return bytes(content)


def inflated(stored: Iterable[bytes], member: Member, name: str) -> Generator[bytes]:
    """The content in pieces. The checksum is compared at the end."""
    size = crc = 0
    for piece in stored if member.method == Method.STORED else _unpacked(stored, member, name):
        size, crc = size + len(piece), zlib.crc32(piece, crc)
        yield piece
    if (size, crc) != (member.size, member.crc):
        raise damaged(name, "zip", _WRONG_CONTENT)


def _unpacked(stored: Iterable[bytes], member: Member, name: str) -> Generator[bytes]:
    """`zipfile` puts no bound on what bzip2 and LZMA make of one read."""
    unpacker, left = _UNPACKERS[member.method](), member.size
    for number, unread in enumerate(stored):
        if member.method == Method.LZMA and not number:  # as a .lzma file of unknown size starts
            unread = unread[4:9] + b"\xff" * 8 + unread[9:]
        while left and not unpacker.eof and (piece := _next_piece(unpacker, unread, left, name)):
            unread, left = getattr(unpacker, "unconsumed_tail", b""), left - len(piece)
            yield piece


def _next_piece(unpacker: Any, unread: bytes, left: int, name: str) -> bytes:
    try:
        return bytes(unpacker.decompress(unread, min(left, PIECE_BYTES)))
    except _COMPLAINTS as error:
        raise damaged(name, "zip", str(error)) from None


def problem_in(error: DataError) -> str:
    return error.problem.removesuffix(".")
