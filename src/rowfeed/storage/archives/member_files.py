"""A zip's members as `File`s."""

from collections.abc import Generator
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError
from rowfeed.recent import per_process
from rowfeed.storage.archives.directory import Member
from rowfeed.storage.archives.limits import MAX_HELD_BYTES
from rowfeed.storage.archives.stretch import Stretch
from rowfeed.storage.archives.zip_members import content_of, inflated, problem_in
from rowfeed.storage.file import Bytes, File
from rowfeed.storage.unpackers import PIECE_BYTES

SMALL_BYTES = 256 << 10  # such a member is inflated for each read, which costs less than keeping it
_REMOTE_PIECE_BYTES = 16 << 20


class LongMember(Stretch):
    """A picture or clip that is not compressed, so that a part can be read. `whole` finds any `problem`."""

    def __init__(self, archive: File, name: str, place: str, start: int, member: Member) -> None:
        super().__init__(archive, name, place, start, member.size)
        self._member, self.problem = member, ""

    def whole(self) -> bytes | None:
        data = self.read(0, self.size).data
        try:
            return content_of(data, self._member)
        except DataError as error:
            self.problem = problem_in(error)
            return None


class _Held:
    """The content of one member, for as long as any file of this process stands for that."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.content: Bytes | None = None


class Inflated(File):
    """The member whose data is `stored`. After `hold`, it is inflated only once."""

    def __init__(self, stored: File, member: Member) -> None:
        self._stored, self._member, self.size = stored, member, member.size
        self.name, self.location, self.version = stored.name, stored.location, stored.version
        self.concurrency = stored.concurrency
        self._held: _Held | None = None

    def check_unchanged(self) -> None:
        self._stored.check_unchanged()

    def pieces(self) -> Generator[bytes]:
        spans = self._stored.chunks(0, _REMOTE_PIECE_BYTES if self.concurrency else PIECE_BYTES)
        stored = (self._stored.read(start, stop - start).tobytes() for start, stop in spans)
        return inflated(stored, self._member, self.name)

    def hold(self) -> None:
        lock, held = _holdings()
        with lock:
            self._held = held.setdefault(self.identity, _Held(self.size))

    def _read_into(self, offsets: Indices, lengths: Indices, out: Bytes) -> int:
        ranges = np.column_stack([offsets, offsets + lengths, lengths.cumsum() - lengths])[lengths > 0]
        if ranges[:, 1].max() > self.size:
            return 0
        _core.copy_overlaps(self._kept(self._held) if self._held else self._content(), 0, ranges, out)
        return len(out)

    def _kept(self, held: _Held) -> Bytes:
        if not self.concurrency:
            self.check_unchanged()
        with _holdings()[0]:
            held.content = self._content() if held.content is None else held.content
            return held.content

    def _content(self) -> Bytes:
        content, at = np.empty(self.size, np.uint8), 0
        for piece in self.pieces():
            content[at : (at := at + len(piece))] = np.frombuffer(piece, np.uint8)
        return content

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": bool(self._held)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _held=None)
        if state["_held"]:
            self.hold()


def hold_all(files: list[Inflated]) -> bool:
    """Whether they fit beside those that this process holds already. If not, none is held."""
    lock, held = _holdings()
    with lock:
        sizes = {key: one.size for key, one in held.items()} | {file.identity: file.size for file in files}
        if fit := sum(sizes.values()) <= MAX_HELD_BYTES:
            for file in files:
                file.hold()
    return fit


@per_process
def _holdings() -> tuple[RLock, WeakValueDictionary[str, _Held]]:
    return RLock(), WeakValueDictionary()
