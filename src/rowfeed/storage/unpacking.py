"""Compressed and re-encoded files: read in order as they are, or unpacked once into the cache folder."""

import codecs
import io
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, quoted, warn
from rowfeed.storage.cache import cache_folder, cached, check_room
from rowfeed.storage.file import File
from rowfeed.storage.local import LocalCopy
from rowfeed.storage.remote.urls import own_name
from rowfeed.storage.unpackers import MAGIC_BYTES, PIECE_BYTES, Pieces, doubt_end, packing_in, unpacked
from rowfeed.storage.watched import WatchedFile

_SUFFIXES = (".gz", ".gzip", ".bgz", ".zst", ".zstd", ".bz2", ".xz", ".zip")
_LATER_SUFFIXES = (".lz4", ".lzma")  # in a folder, release 0.1 passed over these
ROOM_CHECK_BYTES = 64 << 20


def plain_suffix(name: str) -> str:
    """The suffix that tells the format: ".csv" for "a.CSV.gz"."""
    stem, suffix = os.path.splitext((name if old_rules() else own_name(name)).lower())
    is_packed = suffix in _SUFFIXES or (suffix in _LATER_SUFFIXES and not old_rules())
    return os.path.splitext(stem)[1] if is_packed else suffix


def packing_of(file: File) -> str | None:
    return packing_in(file.head(MAGIC_BYTES))


def checked_packing(file: File) -> str | None:
    """`packing_of`, with a warning if the file's end shows that it was cut. A pass in order gives its own."""
    doubt_end(file, head := file.head(MAGIC_BYTES))
    return packing_in(head)


def readable_in_place(file: File, encoding: str | None = None) -> File:
    """`file` itself if it is plain and UTF-8, and otherwise such a copy of it, under the same name."""
    codec, packing = codec_name(encoding), checked_packing(file)
    if codec == "utf-8" and not packing:
        return file

    def build(folder: Path) -> None:
        with opened_for_unpacking(file) as stored, open(folder / "content", "wb") as copy:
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
    codec = codec_name(encoding)

    def pieces() -> Generator[bytes]:
        with opened_for_unpacking(file) as stored:
            yield from _plain_pieces(stored, file.name, codec)

    return stream_of(pieces())


@contextmanager
def opened_for_unpacking(file: File, buffer_bytes: int | None = None) -> Iterator[BinaryIO]:
    """Within it, a failure of the file's store is not taken for damage."""
    usual = 8 << 20 if file.concurrency else 256 << 10
    with WatchedFile(file) as watched, watched.open(buffer_bytes or usual) as stored:
        yield stored


def unpacked_stream(stored: BinaryIO, name: str, encoding: str | None = None) -> BinaryIO:
    """`open_sequential` for any buffered stream, such as a pipe. The caller closes `stored`."""
    return stream_of(_plain_pieces(stored, name, codec_name(encoding)))


def stream_of(pieces: Generator[bytes]) -> BinaryIO:
    return io.BufferedReader(Pieces(pieces), PIECE_BYTES)


def _plain_pieces(stored: Any, name: str, codec: str) -> Generator[bytes]:
    packing = packing_in(stored.peek(MAGIC_BYTES))
    # `read1` hands over what a slow pipe has so far.
    pieces = unpacked(stored, name, packing) if packing else iter(lambda: stored.read1(PIECE_BYTES), b"")
    yield from pieces if codec == "utf-8" else as_utf8(pieces, codec, name)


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
