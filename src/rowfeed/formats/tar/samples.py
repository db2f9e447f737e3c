"""`Samples`: where the members of some samples lie."""

import json
from array import array
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, listed
from rowfeed.formats.tar.joined import JoinedFiles
from rowfeed.formats.tar.names import MEDIA, Grouping, is_data, kind_of, parted
from rowfeed.storage.archives.limits import MAX_MEMBER_BYTES
from rowfeed.storage.archives.tar import DEAD_LINK, SPARSE, Read, TarMember, content_of, followed
from rowfeed.storage.file import File

MAX_TEXT_BYTES = 8 << 20
MOST_SUFFIXES = 1000
_FEW_PLACES, _MOST_GAPS = 1 << 20, 64  # for each member

START, SIZE, HELD = range(3)
LACKING = -1
_LINK = "this member is a link, which cannot be followed in a stream. Leave streaming= out"
_TOO_LARGE = f"this member is larger than the limit of {MAX_MEMBER_BYTES >> 20} MiB"
_LONG_TEXT = f"this member is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB for text"
_NOT_TEXT, _NOT_JSON = "this member is not UTF-8 text", "this member is not valid JSON"
_PROBLEMS = (SPARSE, DEAD_LINK, _LINK, _TOO_LARGE, _LONG_TEXT, _NOT_TEXT, _NOT_JSON)


def problem_of(size: int) -> str:
    return _PROBLEMS[LACKING - 1 - size]


class Samples(NamedTuple):
    """`places` is `[sample, suffix, 3]`, and the first suffix is "", for the key itself.

    A place has a member's START in the shard, its SIZE, and where a copy is HELD, or -1. A size below zero is
    LACKING, or stands for a problem. A key's START is that of its first member.
    """

    shard: File
    suffixes: Sequence[str]
    places: NDArray[np.int64]
    held: File | bytes

    @property
    def rows(self) -> int:
        return len(self.places)

    def taken(self, rows: Indices | slice) -> "Samples":
        return Samples(self.shard, self.suffixes, self.places[rows], self.held)

    def keys(self) -> list[str]:
        return [key.decode(errors="surrogateescape") for key in self.contents(self.places[:, 0])]

    def origins(self) -> list[tuple[File, int]]:
        """Each sample's own shard, and where that starts in `shard`."""
        if not isinstance(joined := self.shard, JoinedFiles):
            return [(joined, 0)] * self.rows
        numbers = joined.numbers(self.places[:, 0, START])
        shards = map(joined.files.__getitem__, numbers.tolist())
        return [*zip(shards, joined.starts[numbers].tolist(), strict=True)]

    def contents(self, places: NDArray[np.int64]) -> list[bytes]:
        """Those of some places, `[member, 3]`. A member that is lacking or bad is empty."""
        sizes, is_held = np.maximum(places[:, SIZE], 0), places[:, HELD] >= 0
        if is_held[sizes > 0].all():
            return _ranges(self.held, np.maximum(places[:, HELD], 0), sizes)
        found = _ranges(self.shard, places[:, START], sizes * ~is_held)
        if is_held.any():
            held = _ranges(self.held, np.maximum(places[:, HELD], 0), sizes * is_held)
            found = [one or other for one, other in zip(found, held, strict=True)]
        return found


def _ranges(source: File | bytes, starts: Indices, sizes: Indices) -> list[bytes]:
    if isinstance(source, File):
        source = source.read_ranges(starts[sizes > 0], sizes[sizes > 0]).tobytes()
        starts = sizes.cumsum() - sizes
    return [
        source[start:stop] for start, stop in zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
    ]


class Holding(NamedTuple):
    """Which members are copied as they go by. `words` are parts of text members' suffixes; None is any.

    Pictures and clips are held if they are smaller than `media_bytes`.
    """

    words: frozenset[str] | None
    media_bytes: float = 0

    def takes(self, name: str, size: int) -> bool:
        if (kind := kind_of(name)) in MEDIA or kind == "binary":
            return size < self.media_bytes and kind != "binary"
        if self.words is None:
            return True
        return not self.words.isdisjoint(name.rpartition("/")[2].lower().split(".")[1:])


class Members:
    """A shard's members, gathered in order. Those that are held, and at last the keys, go to `held`."""

    def __init__(self, shard: File, read: Read, holding: Holding, held: BinaryIO) -> None:
        self._shard, self._read, self._holding, self._held = shard, read, holding, held
        self._names: list[str] = []
        self._places, self._links = array("q"), dict[int, TarMember]()

    def __len__(self) -> int:
        return len(self._names)

    @property
    def names(self) -> list[str]:
        return [*filter(is_data, self._names)]

    def add(self, member: TarMember) -> None:
        name, problem, held = member.name, member.problem, -1
        if member.link is not None:
            self._links[len(self)], problem = member, _LINK
        elif member.size > MAX_TEXT_BYTES and kind_of(name) in ("text", "json"):
            problem = _LONG_TEXT
        elif member.size > MAX_MEMBER_BYTES:
            problem = _TOO_LARGE
        elif not problem and self._holding.takes(name, member.size):
            content = content_of(member, self._read, self._shard.name)
            if not (problem := _problem_in(content, name)):
                held = self._held.tell()
                self._held.write(content)
        self._names.append(name)
        self._places.extend((member.start, _code(problem) if problem else member.size, held))

    def follow_links(self) -> None:
        """Once all the shard's members are here."""
        if not self._links:
            return
        places = np.frombuffer(self._places, np.int64).reshape(-1, 3)
        # A member's number stands in for its start.
        known = {
            name: self._links.get(at) or TarMember(name, at, 0, 0) for at, name in enumerate(self._names)
        }
        for at, link in self._links.items():
            target = followed(link, known)
            places[at] = (link.start, _code(target.problem), -1) if target.problem else places[target.start]

    def grouped(self, grouping: Grouping) -> tuple[list[str], NDArray[np.int64], set[str]]:
        """The suffixes and places of `Samples`, and their keys' folders.

        A key's members may lie anywhere. One that comes again begins another sample, as in joined tars.
        """
        slots, latest, folders = {"": 0}, dict[str, int](), set[str]()
        taken: list[int] = []  # each sample's suffixes, as bits
        cells, keys = array("q"), array("q")
        for at, name in enumerate(self._names):
            if not is_data(name) or (grouping == "none" and kind_of(name) not in MEDIA):
                continue
            key, suffix = parted(name, grouping)
            slot, row = slots.setdefault(suffix, len(slots)), latest.get(key)
            if row is None or grouping == "none" or taken[row] >> slot & 1:
                row = latest[key] = len(taken)
                taken.append(0)
                keys.extend((self._places[3 * at], len(spelled := _encoded(key)), self._held.tell()))
                self._held.write(spelled)
                folders.add(key.rpartition("/")[0])
            if slot > MOST_SUFFIXES or len(taken) * len(slots) > max(_FEW_PLACES, _MOST_GAPS * len(self)):
                raise self._too_many_suffixes([*slots][1:])
            taken[row] |= 1 << slot
            cells.extend((row, slot, at))
        places = np.full((len(taken), len(slots), 3), LACKING, np.int64)
        rows, columns, members = np.array(cells, np.int64).reshape(-1, 3).T
        places[rows, columns] = np.array(self._places, np.int64).reshape(-1, 3)[members]
        places[:, 0] = np.array(keys, np.int64).reshape(-1, 3)
        suffixes = sorted(slots)
        return suffixes, places[:, [slots[suffix] for suffix in suffixes]], folders

    def _too_many_suffixes(self, suffixes: Sequence[str]) -> DataError:
        return DataError(
            f"the members have too many different suffixes to be columns: {listed(suffixes, 4)}. A sample's "
            "key ends at the first dot of a member's name, so rename those that have dots in their keys.",
            path=self._shard.name,
        )


def _encoded(key: str) -> bytes:
    return key.encode(errors="surrogateescape")


def _code(problem: str) -> int:
    return LACKING - 1 - _PROBLEMS.index(problem)


def _problem_in(content: bytes, name: str) -> str:
    if (kind := kind_of(name)) in MEDIA:
        return ""
    try:
        text = content.decode()
        if kind == "json":
            json.loads(text.removeprefix("\ufeff"))
    except UnicodeDecodeError:
        return _NOT_TEXT
    except (ValueError, RecursionError):
        return _NOT_JSON
    return ""
