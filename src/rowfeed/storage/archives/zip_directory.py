"""The directory at the end of a zip, read into arrays. `zipfile` takes 600 bytes for each member."""

import re
import stat
import struct
import zlib
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.storage.archives.directory import MEMBER, Directory, Method
from rowfeed.storage.archives.tar import normal
from rowfeed.storage.archives.zip_members import LONGEST_HEADER_BYTES, refusal_of
from rowfeed.storage.file import File
from rowfeed.storage.folders.sorted_names import key_of
from rowfeed.storage.unpackers import damaged

# Each has a mark. The two ends go on with the disk's number, and the directory's size and offset.
_END, _END64 = struct.Struct("<4sH6xIIH"), struct.Struct("<4s12xI20xQQ")
_END_MARK, _END64_MARK, _LOCATOR_MARK, _LOCATOR_BYTES = b"PK\5\6", b"PK\6\6", b"PK\6\7", 20
_TAIL_BYTES = (4 << 10, _END64.size + _LOCATOR_BYTES + _END.size + 0xFFFF)  # the second fits any comment
_ENTRY = np.dtype(
    [
        *[("mark", "S4"), ("version", "u1"), ("system", "u1"), ("needs", "<u2"), ("flags", "<u2")],
        *[("method", "<u2"), ("time", "<u4"), ("crc", "<u4"), ("stored", "<u4"), ("size", "<u4")],
        *[("name", "<u2"), ("extra", "<u2"), ("comment", "<u2"), ("disk", "<u2"), ("is_text", "<u2")],
        *[("attributes", "<u2"), ("mode", "<u2"), ("start", "<u4")],
    ]
)
_LENGTHS, _EXTRA = struct.Struct("<28xHHH12x"), struct.Struct("<HH")
_ZIP64_EXTRA, _UNICODE_EXTRA, _ELSEWHERE = 0x0001, 0x7075, 0xFFFFFFFF
_HAS_PASSWORD, _UNIX = 1, 3
_PIECE_BYTES = 4 << 20
# Nearly all names need no change: ASCII, with no backslash, and no part that is empty or starts with a dot.
_PLAIN_NAME = re.compile(rb"(?:(?!\.)[ -.0-\[\]-~]++/?+)++")


class _End(NamedTuple):
    """The directory lies within `start` and `stop`. `shift` counts bytes before the zip, as of a program."""

    start: int
    stop: int
    shift: int
    is_zip64: bool
    tail: bytes


def zip_directory(archive: File, encoding: str | None = None) -> Directory:
    """`encoding` is that of the names that are not UTF-8."""
    end, keys, parts, guessed = _end_of(archive), list[bytes](), [np.empty(0, MEMBER)], ""

    def decoded(stored: bytes) -> str:
        nonlocal guessed
        name = stored.decode(encoding or "cp437", "backslashreplace")
        guessed = "" if encoding else guessed or name
        return name

    for text, starts in _pieces(archive, end):
        stored = np.frombuffer(text, np.uint8)[starts[:, None] + np.arange(_ENTRY.itemsize)]
        entries = stored.view(_ENTRY)[:, 0]
        if (entries["mark"] != b"PK\1\2").any():
            raise damaged(archive.name, "zip", "its directory cannot be read")
        names = starts + _ENTRY.itemsize
        extras = names + entries["name"]
        spans = np.stack([names, extras, extras + entries["extra"]])
        keys += map(_key, repeat(decoded), repeat(text), *spans.tolist())
        parts.append(_members(entries, text, spans, archive.name))
    members = np.concatenate(parts)
    parts.clear()
    _place(members, end, archive)
    refusals = [*map(refusal_of, np.unique(members["method"][members["size"] > 0]).tolist())]
    if refusals and all(refusals):
        raise DataError(f"no member can be read: {refusals[0]}.", path=archive.name)
    return Directory(keys, members, guessed)


def _end_of(archive: File) -> _End:
    tail = b""
    for length in _TAIL_BYTES:
        origin = max(0, archive.size - length)
        tail = archive.read(origin, archive.size - len(tail) - origin).tobytes() + tail
        at, least = len(tail) - _END.size + len(_END_MARK), _END64.size + _LOCATOR_BYTES if origin else 0
        while at > 0 and (at := tail.rfind(_END_MARK, least, at)) >= 0:
            if end := _end_at(tail, at, origin, archive.name):
                return end
    if not archive.head(2).startswith(b"PK"):
        raise DataError("this is not a zip archive.", path=archive.name)
    raise damaged(archive.name, "zip", "it has no directory at its end, or is one part of a split archive")


def _end_at(tail: bytes, at: int, origin: int, name: str) -> _End | None:
    """None where the mark is part of a comment, or ends a zip that is a member of one that was cut."""
    _, disk, size, offset, comment = _END.unpack_from(tail, at)
    after, at64 = at + _END.size + comment, at - _LOCATOR_BYTES - _END64.size
    is_zip64 = at64 >= 0 and tail.startswith(_END64_MARK, at64)
    if is_zip64 := is_zip64 and tail.startswith(_LOCATOR_MARK, at - _LOCATOR_BYTES):
        (_, disk, size, offset), at = _END64.unpack_from(tail, at64), at64
    stop = origin + at
    shift, is_last = stop - size - offset, after <= len(tail) and not tail[after:].strip(b"\0")
    if disk and is_last:
        raise DataError(
            "this is one part of a split zip archive. Join the parts with `zip -s 0 a.zip --out whole.zip`.",
            path=name,
        )
    is_sound = shift == 0 or (shift > 0 and is_last and size > 0)
    return _End(stop - size, stop, shift, is_zip64, tail) if is_sound else None


def _pieces(archive: File, end: _End) -> Iterator[tuple[bytes, Indices]]:
    """Runs of whole entries, and where each entry starts."""
    text, origin = b"", archive.size - len(end.tail)
    for start in range(end.start, end.stop, _PIECE_BYTES):
        stop = min(start + _PIECE_BYTES, end.stop)
        text += archive.read(start, max(0, min(stop, origin) - start)).data
        text += end.tail[max(0, start - origin) : max(0, stop - origin)]
        starts, at, last = [], 0, len(text) - _LENGTHS.size
        while at <= last and (ahead := sum(_LENGTHS.unpack_from(text, at))) <= last - at:
            starts.append(at)
            at += _LENGTHS.size + ahead
        yield text, np.array(starts, np.int64)
        text = text[at:]
    if text:
        raise damaged(archive.name, "zip", "its directory cannot be read")


def _key(decoded: Callable[[bytes], str], text: bytes, start: int, stop: int, extra_stop: int) -> bytes:
    """Many writers use UTF-8 without saying so, and other text is seldom valid as that."""
    stored = text[start:stop]
    if _PLAIN_NAME.fullmatch(stored):
        return stored.replace(b"/", b"\0")
    other = _extra(text, stop, extra_stop, _UNICODE_EXTRA)
    if other[1:5] == zlib.crc32(stored).to_bytes(4, "little"):
        stored = other[5:] or stored
    try:
        name = stored.decode()
    except UnicodeDecodeError:
        name = decoded(stored)
    name = name.partition("\0")[0].replace("\\", "/")
    return key_of(normal(name or ".") + "/" * name.endswith("/"))


def _extra(text: bytes, start: int, stop: int, wanted: int) -> bytes:
    while start + _EXTRA.size <= stop:
        kind, length = _EXTRA.unpack_from(text, start)
        start += _EXTRA.size + length
        if kind == wanted:
            return text[start - length : min(start, stop)]
    return b""


def _members(entries: NDArray[Any], text: bytes, spans: Indices, name: str) -> NDArray[Any]:
    fields = ("size", "stored", "start")  # in the order that Zip64 has them
    numbers = np.column_stack([entries[field] for field in fields]).astype(np.int64)
    is_elsewhere = numbers == _ELSEWHERE
    rows = is_elsewhere.any(axis=1)
    wide = zip(*spans[1:, rows].tolist(), is_elsewhere[rows].sum(axis=1).tolist(), strict=True)
    found = b"".join(_extra(text, start, stop, _ZIP64_EXTRA)[: 8 * count] for start, stop, count in wide)
    if len(found) != 8 * is_elsewhere.sum() or (np.frombuffer(found, "<u8") >> 60).any():
        raise damaged(name, "zip", "its directory lacks a member's size")
    numbers[is_elsewhere] = np.frombuffer(found, "<i8")
    members = np.empty(len(entries), MEMBER)
    members["size"], members["stored"], members["start"] = numbers.T
    members["crc"], members["method"] = entries["crc"], entries["method"]
    is_link = (entries["system"] == _UNIX) & (entries["mode"] & 0xF000 == stat.S_IFLNK)
    members["method"][is_link] = Method.ZIPPED_LINK
    members["method"][entries["flags"] & _HAS_PASSWORD > 0] = Method.PASSWORD
    return members


def _place(members: NDArray[Any], end: _End, archive: File) -> None:
    """A member must end where the next one starts, so none can be made of another's bytes."""
    starts = members["start"]
    if end.shift and not end.is_zip64 and not end.shift % (1 << 32):
        # Past 4 GiB, macOS and old Java write no Zip64, and let the offsets go round.
        starts[1:] += np.cumsum(starts[1:] < starts[:-1]) << 32
    elif end.shift and archive.head(4) == b"PK\3\4":
        raise damaged(archive.name, "zip", "its directory leaves out the members that it starts with")
    else:
        starts += end.shift
    if (starts >= end.start).any():
        raise damaged(archive.name, "zip", "a member lies outside it")
    edges = np.sort(np.append(starts, end.start))
    nexts = edges[edges.searchsorted(starts, "right")]
    members["stop"] = np.minimum(nexts, starts + LONGEST_HEADER_BYTES + members["stored"])
