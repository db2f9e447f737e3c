"""The headers of a tar, read by range or in order: POSIX's, GNU's and those of older writers."""

import posixpath
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple, TypeAlias

from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.unpackers import damaged, unpacked
from rowfeed.storage.unpacking import opened_for_unpacking, packing_of, stream_of

BLOCK_BYTES = 512
SPARSE = "this member is sparse, or goes on in another volume"
DEAD_LINK = "this member links to a folder or to nothing"

_ZEROS = bytes(BLOCK_BYTES)
_MOST_ZERO_BYTES = 16 << 20  # more is no padding, but room for a download that stopped
_MOST_EXTENSION_BYTES = 1 << 20
_MOST_LINKS = 40
_PIECE_BYTES = 1 << 20
_FIRST_AHEAD_BYTES = 4 << 10
# The size below which members are read through, and the most that is read ahead.
_ON_DISK, _OVER_NETWORK, _SPARINGLY = (16 << 10, 256 << 10), (256 << 10, 4 << 20), (16 << 10, 1 << 20)

_FILES, _LINKS, _WITHOUT_DATA, _EXTENSIONS = b"0\x007", b"12", b"123456", b"xXgLK"
_PAX_KEYS = re.compile(rb" (?:path|linkpath|size)=| GNU\.sparse\.")
_PAX_RECORD = re.compile(rb"(\d{1,9}) ([^=]*)=")
_ADLER_PRIME, _BLANK_CHECKSUM = 65521, 8 * ord(" ")

Read: TypeAlias = Callable[[int, int], bytes]
"""So many bytes from an offset on: fewer only at the end. No call starts before the last one's end."""


class TarMember(NamedTuple):
    """Its content is `size` bytes from `start` on, unless it has a `problem`, or is a `link` to that name.

    The next member's headers begin at `after`.
    """

    name: str
    start: int
    size: int
    after: int
    link: str | None = None
    problem: str = ""


def normal(name: str) -> str:
    """A member's name, without the "./" that tar often puts first."""
    is_plain = name[:1] not in "./" and "/." not in name and "//" not in name and name[-1] != "/"
    return name if is_plain else posixpath.normpath(f"/{name.lstrip('/')}").lstrip("/")


def tar_members(read: Read, name: str, start: int = 0, *, to_the_end: bool = True) -> Iterator[TarMember]:
    """The files and links of the tar `name`, whose contents may be `read` as each one comes.

    `to_the_end` goes on past the closing mark, where joined tars have more members, and damage may hide.
    """
    extended: dict[bytes, bytes] = {}
    at, zeros = start, 0
    while len(header := read(at, BLOCK_BYTES)) == BLOCK_BYTES:
        if header == _ZEROS:
            at, zeros = at + BLOCK_BYTES, zeros + BLOCK_BYTES
            if extended or zeros > _MOST_ZERO_BYTES:
                raise damaged(name, "tar", f"only zeros from byte {at - zeros:,} on")
            if not to_the_end:
                return
            continue
        try:
            kind, size, zeros = header[156], _checked_size(header), 0
            if kind in _EXTENSIONS:
                extended |= _extension(kind, read, at + BLOCK_BYTES, size)
            elif b"size" in extended:
                size = _not_negative(int(extended[b"size"]))
        except ValueError:
            raise _no_header(name, at) from None
        at += BLOCK_BYTES
        if kind == ord("S") and header[482]:  # more blocks list a sparse member's parts
            while any(read(at, BLOCK_BYTES)[504:505]):
                at += BLOCK_BYTES
            at += BLOCK_BYTES
        after = at if kind in _WITHOUT_DATA else at + -(-size // BLOCK_BYTES) * BLOCK_BYTES
        if kind not in _EXTENSIONS:
            if member := _member(header, extended, at, size, after):
                yield member
            extended = {}
        at = after
    if not zeros:
        raise damaged(name, "tar", f"it ends with no header and no closing mark at byte {at:,}")


def members_of(archive: File) -> dict[str, TarMember]:
    """A plain tar's members by name, with links followed. Of two with one name, the later counts."""
    found = {one.name: one for one in tar_members(read_by_range(archive), archive.name, to_the_end=False)}
    return {name: followed(member, found) for name, member in found.items()}


def followed(member: TarMember, members: Mapping[str, TarMember]) -> TarMember:
    """A link with the content of what it leads to."""
    target: TarMember | None = member
    for _ in range(_MOST_LINKS):
        if target is None or target.link is None:
            break
        target = members.get(target.link)
    if target is None or target.link is not None:
        return member._replace(link=None, problem=DEAD_LINK)
    return member if target is member else target._replace(name=member.name, after=member.after)


def read_by_range(archive: File, sparingly: bool = False) -> Read:
    """It reads through small members, which is quicker than asking for each header, and jumps over others.

    Many shards are read at once, which hides the waits and divides the bandwidth, and so `sparingly`.
    """
    small, most = (_SPARINGLY if sparingly else _OVER_NETWORK) if archive.concurrency else _ON_DISK
    held, held_start, last_end, ahead = b"", 0, 0, _FIRST_AHEAD_BYTES

    def read(offset: int, length: int) -> bytes:
        nonlocal held, held_start, last_end, ahead
        if offset + length > held_start + len(held):
            if held:
                is_near = offset - last_end < small
                ahead = min(4 * ahead, most) if is_near else max(ahead // 4, _FIRST_AHEAD_BYTES)
            rest = held[offset - held_start :]
            start, stop = offset + len(rest), archive.reach(offset + length + ahead)
            if start >= stop:
                return rest
            held, held_start = rest + archive.read(start, stop - start).data, offset
        last_end = offset + length
        return held[offset - held_start : last_end - held_start]

    return read


def read_in_order(stream: BinaryIO) -> Read:
    position = 0

    def read(offset: int, length: int) -> bytes:
        nonlocal position
        while position < offset:
            if not (passed := len(stream.read(min(offset - position, _PIECE_BYTES)))):
                return b""
            position += passed
        position += len(found := stream.read(length))
        return found

    return read


@contextmanager
def opened_tar(archive: File, sparingly: bool = False) -> Iterator[Read]:
    """A plain tar, or a compressed one that is unpacked as it is read."""
    if not (packing := packing_of(archive)):
        yield read_by_range(archive, sparingly)
        return
    with tar_stream(archive, packing, _PIECE_BYTES) as content:
        yield read_in_order(content)


@contextmanager
def tar_stream(archive: File, packing: str, buffer_bytes: int | None = None) -> Iterator[BinaryIO]:
    """A compressed tar's content, unpacked as it is read."""
    with (
        opened_for_unpacking(archive, buffer_bytes) as stored,
        stream_of(unpacked(stored, archive.name, packing, may_be_tar=True)) as content,
    ):
        yield content


class UnpackedTar(File):
    """A compressed tar's content, for a few ranges: each call unpacks it from its start."""

    def __init__(self, archive: File) -> None:
        self._archive, self.name, self.size = archive, archive.name, sys.maxsize
        self.location, self.version = archive.location, archive.version

    def check_unchanged(self) -> None:
        self._archive.check_unchanged()

    def _read_into(self, offsets: Indices, lengths: Indices, out: Bytes) -> int:
        with opened_tar(self._archive) as read:
            spans = [*zip(offsets.tolist(), lengths.tolist(), strict=True)]
            found = {span: read(*span) for span in sorted({*spans})}
        content = b"".join(found[span] for span in spans)
        out.data[: len(content)] = content
        return len(content)


def content_of(member: TarMember, read: Read, name: str) -> bytes:
    if len(content := read(member.start, member.size)) < member.size:
        raise damaged(name, "tar", f"it ends inside {member.name}")
    return content


def _no_header(name: str, offset: int) -> DataError:
    if offset:
        return damaged(name, "tar", f"no header and no closing mark at byte {offset:,}")
    return damaged(name, "tar", "it does not start as a tar does")


def _checked_size(header: bytes) -> int:
    # Adler's sum is far quicker than Python's, and is that sum plus one, modulo a prime.
    stated = int(header[148:156].partition(b"\0")[0], 8)
    total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(header[148:156]) + _BLANK_CHECKSUM
    if (total - stated) % _ADLER_PRIME:
        signed = sum(byte - 256 * (byte > 127) for byte in header[:148] + header[156:])  # as old Suns had it
        if signed + _BLANK_CHECKSUM != stated:
            raise ValueError
    if header[124] == 0x80:
        return int.from_bytes(header[125:136], "big")
    return _not_negative(int(header[124:136].partition(b"\0")[0].strip() or b"0", 8))


def _not_negative(size: int) -> int:
    if size < 0:
        raise ValueError
    return size


def _extension(kind: int, read: Read, start: int, size: int) -> dict[bytes, bytes]:
    """What a GNU or PAX header says of the next member, under PAX's keys."""
    if kind == ord("g"):
        return {}
    if size > _MOST_EXTENSION_BYTES:
        raise ValueError
    text, found, at = read(start, size), {}, 0
    if kind in b"LK":
        return {b"path" if kind == ord("L") else b"linkpath": text.partition(b"\0")[0]}
    # Most hold only times, as WebDataset's do.
    if not _PAX_KEYS.search(text):
        return {b"": b""}
    while record := _PAX_RECORD.match(text, at):
        if (at := at + int(record[1])) <= record.end():
            raise ValueError
        found[record[2]] = text[record.end() : at - 1]
    return found


def _member(
    header: bytes, extended: dict[bytes, bytes], start: int, size: int, after: int
) -> TarMember | None:
    """None for a folder, a device or a label."""
    kind, path = header[156], extended.get(b"GNU.sparse.name") or extended.get(b"path")
    if not path:
        path = header[:100].partition(b"\0")[0]
        if header[345] and header[257:263] == b"ustar\0":
            path = header[345:500].partition(b"\0")[0] + b"/" + path
    if path.endswith(b"/"):
        return None
    name = normal(path.decode(errors="surrogateescape"))
    if kind in _LINKS:
        link = (extended.get(b"linkpath") or header[157:257].partition(b"\0")[0]).decode(
            errors="surrogateescape"
        )
        folder = posixpath.dirname(name) if kind == ord("2") else ""
        return TarMember(name, start, 0, after, normal(posixpath.join(folder, link)))
    if kind in b"SM" or (len(extended) > 1 and any(key.startswith(b"GNU.sparse.") for key in extended)):
        return TarMember(name, start, 0, after, None, SPARSE)
    return TarMember(name, start, size, after) if kind in _FILES else None
