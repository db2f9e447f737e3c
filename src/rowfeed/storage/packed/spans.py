"""The index of a compressed file: its text as spans, each of which can be had without the others.

A span is a frame's text, moved on to whole lines: it leaves the end of a line that an earlier frame began to
that one, as its tail. So no row costs two frames. Where a file has no frames, a span is all tail, and the
index is then a copy. Each span has a note in the index: a `_RECORD`, and its entry and tail as a zstd frame.
"""

import re
import struct
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, warn
from rowfeed.storage.cache import DamagedEntry, cache_folder, check_room
from rowfeed.storage.cache.folder import explaining_a_full_disk
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.local import LocalCopy, LocalFile
from rowfeed.storage.packed.bzip2 import Bzip2
from rowfeed.storage.packed.frames import FRAME_BYTES, NOTHING, Frame, Framing
from rowfeed.storage.packed.gzip import Gzip
from rowfeed.storage.packed.xz import Xz
from rowfeed.storage.packed.zstd import Zstd
from rowfeed.storage.unpacking import ROOM_CHECK_BYTES, opened_for_unpacking, unpacked_stream

_FRAMINGS: dict[str, Framing] = {"gzip": Gzip(), "zstd": Zstd(), "xz": Xz(), "bzip2": Bzip2()}
_NOTES, _EDGES = "notes", "edges.npy"
_RECORD = struct.Struct("<QIQIIII")
_LINE_END = re.compile(rb"\n|\r(?!\n)")
_LONGEST_TAIL_BYTES = 32 << 10
_NO_FRAME = Frame(0, NOTHING)


class _Record(NamedTuple):
    offset: int
    stored_bytes: int
    digest: int  # of the stored bytes, since a file can change and keep its size and time
    frame_bytes: int
    skipped: int
    entry_bytes: int
    tail_bytes: int


class SpanText(NamedTuple):
    own: Bytes
    tail: Bytes

    @property
    def size(self) -> int:
        return len(self.own) + len(self.tail)


class SpanIndex(NamedTuple):
    """Span `i` is the text from `starts[i]` to the next start, and its note likewise in `notes`."""

    starts: Indices
    note_starts: Indices
    notes: File

    def notes_of(self, spans: Indices) -> list[Bytes]:
        sizes = self.note_starts[spans + 1] - self.note_starts[spans]
        return np.split(self.notes.read_ranges(self.note_starts[spans], sizes), sizes.cumsum()[:-1])


def load_index(folder: Path, file: File) -> SpanIndex:
    try:
        starts, note_starts = np.load(folder / _EDGES)
    except (ValueError, EOFError) as error:
        raise DamagedEntry from error
    return SpanIndex(starts, note_starts, LocalCopy(folder / _NOTES, file, _NOTES))


def texts_of(notes: list[Bytes], file: File, packing: str) -> list[SpanText]:
    """The spans that have these notes."""
    records, codec = [_Record(*_RECORD.unpack_from(note.data)) for note in notes], _codec()
    stored = file.read_ranges([r.offset for r in records], [r.stored_bytes for r in records])
    frames, sizes, tails = [], [], []
    for record, note in zip(records, notes, strict=True):
        own, stored = stored[: record.stored_bytes], stored[record.stored_bytes :]
        if xxhash.xxh3_64_intdigest(own.data) != record.digest:
            raise DataError(
                "the file has changed since it was scanned, though its size and time have not. Touch it, or "
                "run `rowfeed cache clear`, and open it again.",
                path=file.name,
            )
        size = record.entry_bytes + record.tail_bytes
        extra = np.frombuffer(codec.decompress(note[_RECORD.size :], size, asbytes=True), np.uint8)
        tails.append(extra[record.entry_bytes :])
        if record.frame_bytes:
            frames.append(Frame(record.offset, own, extra[: record.entry_bytes]))
            sizes.append(record.frame_bytes)
    texts = iter(_FRAMINGS[packing].unpack(frames, sizes) if frames else ())
    return [
        SpanText(next(texts)[record.skipped :] if record.frame_bytes else NOTHING, tail)
        for record, tail in zip(records, tails, strict=True)
    ]


class Survey:
    """The one pass that checks a file and writes its index into `folder`, a span at a time."""

    def __init__(self, file: File, packing: str, codec: str, folder: Path) -> None:
        self._notes, self._codec = folder / _NOTES, _codec()
        self._notes.touch()
        self._spans = _whole_lines(_pieces(file, packing, codec))
        self._edges = np.zeros((2, 64), np.int64)
        self.starts: Indices = self._edges[0, :1]

    def __next__(self) -> SpanText:
        frame, text, skipped, tail = next(self._spans)
        if frame is _NO_FRAME:
            text, skipped, tail = NOTHING, 0, np.concatenate([text[skipped:], tail])
        digest = xxhash.xxh3_64_intdigest(frame.stored.data)
        record = _Record(
            frame.offset, len(frame.stored), digest, len(text), skipped, len(frame.entry), len(tail)
        )
        note = _RECORD.pack(*record) + self._codec.compress(np.concatenate([frame.entry, tail]), asbytes=True)
        with explaining_a_full_disk(), self._notes.open("ab") as notes:
            notes.write(note)
        span, count = SpanText(text[skipped:], tail), len(self.starts)
        if count == self._edges.shape[1]:
            self._edges = np.hstack([self._edges, self._edges])
        self._edges[:, count] = self._edges[:, count - 1] + (span.size, len(note))
        self.starts = self._edges[0, : count + 1]
        return span

    def so_far(self) -> SpanIndex:
        """It holds until the next span is added."""
        return SpanIndex(self.starts, self._edges[1], LocalFile(str(self._notes)))

    def save(self, folder: Path) -> None:
        np.save(folder / _EDGES, self._edges[:, : len(self.starts)])
        self._notes.replace(folder / _NOTES)

    def close(self) -> None:
        self._spans.close()


def _codec() -> Any:
    return import_module("pyarrow").Codec("zstd", 1)


def _whole_lines(pieces: Generator[tuple[Frame, Bytes]]) -> Generator[tuple[Frame, Bytes, int, Bytes]]:
    """Each piece, with the bytes at its start that go to the one before, and the tail that it gets."""
    with closing(pieces):
        last: tuple[Frame, Bytes, int] | None = None
        for frame, text in pieces:
            skipped = 0
            if last and last[1][-1] != ord("\n"):
                line_end = _LINE_END.search(text.data, 0, min(_LONGEST_TAIL_BYTES, len(text) - 1))
                skipped = line_end.end() if line_end else 0
            if last:
                yield *last, text[:skipped]
            last = frame, text, skipped
        if last:
            yield *last, NOTHING


def _pieces(file: File, packing: str, codec: str) -> Generator[tuple[Frame, Bytes]]:
    """All of the text, in pieces that are never empty: frames for as long as the file has them."""
    done = 0
    if codec == "utf-8" and packing in _FRAMINGS:
        with closing(_FRAMINGS[packing].walk(file)) as frames:
            for found in frames:
                if found is None:
                    break
                if len(found[1]):
                    done += len(found[1])
                    yield found
            else:
                return
    for text in _copied(file, codec, done):
        yield _NO_FRAME, np.frombuffer(text, np.uint8)


def _copied(file: File, codec: str, start: int) -> Iterator[bytes]:
    with opened_for_unpacking(file) as stored:
        read = unpacked_stream(stored, file.name, codec).read
        for skipped in range(0, start, FRAME_BYTES):
            read(min(FRAME_BYTES, start - skipped))
        for number, text in enumerate(iter(partial(read, FRAME_BYTES), b"")):
            if number % (ROOM_CHECK_BYTES // FRAME_BYTES) == 0:
                # Quick compression takes more room than the best.
                left = file.size - (stored.tell() if number else 0)
                check_room(3 * left // 2, f"Copying {file.name}")
            if not number:
                # The file is not named, so that a thousand shards give one warning.
                warn(
                    "A compressed file can be read only from its start, so a copy of about its size, in "
                    f"small compressed frames, is kept in the cache folder, {cache_folder()}."
                )
            yield text
