"""A plain shard's samples by number. The index and the small members in use lie in the cache folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from rowfeed.arrays import Indices, runs_of
from rowfeed.errors import DataError
from rowfeed.formats.tar.folders import telling_folders
from rowfeed.formats.tar.joined import JoinedFiles
from rowfeed.formats.tar.names import Grouping, grouping_of
from rowfeed.formats.tar.samples import HELD, SIZE, START, Holding, Members, Samples
from rowfeed.storage.archives.tar import read_by_range, tar_members
from rowfeed.storage.cache import DamagedEntry
from rowfeed.storage.file import File
from rowfeed.storage.local import CachedFile, LocalFile
from rowfeed.storage.sharing import Recipe
from rowfeed.storage.unpacking import packing_of

_VERSION = 3
_HASHED_BYTES = 4 << 20


@dataclass(frozen=True)
class ShardIndex:
    """`sizes` has the bytes of each suffix's members, and `digests` a hash of their places and copies."""

    shard: File
    stored: File  # what is held, and then the places
    places_start: int
    rows: int
    grouping: Grouping
    suffixes: Sequence[str]
    sizes: Mapping[str, int]
    folders: Sequence[str]
    digests: Mapping[str, str]


class ShardIndexes:
    """The samples of many shards, numbered through."""

    def __init__(self, indexes: Sequence[ShardIndex]) -> None:
        self._shards = JoinedFiles([one.shard for one in indexes])
        self._stored = JoinedFiles([one.stored for one in indexes])
        self._places_starts = self._stored.starts + [one.places_start for one in indexes]
        self._firsts = np.cumsum([0, *(one.rows for one in indexes)])
        layouts: dict[tuple[str, ...], int] = {}
        self._layouts = np.array([layouts.setdefault((*one.suffixes,), len(layouts)) for one in indexes])
        self._suffixes = [*layouts]

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def own_rows(self, rows: Indices) -> tuple[Indices, Indices]:
        """Each row's shard, and its number there."""
        numbers = self._firsts.searchsorted(rows, "right") - 1
        return numbers, rows - self._firsts[numbers]

    def samples(self, rows: Indices) -> list[Samples]:
        """In one part for each run of shards that have the same suffixes."""
        numbers, own = self.own_rows(rows)
        return [self._part(numbers[run], own[run]) for run in runs_of(self._layouts[numbers])]

    def _part(self, numbers: Indices, rows: Indices) -> Samples:
        suffixes = self._suffixes[self._layouts[numbers[0]]]
        width = 3 * 8 * len(suffixes)
        found = self._stored.read_ranges(
            self._places_starts[numbers] + rows * width, np.full(len(rows), width)
        )
        places = found.view(np.int64).reshape(len(rows), -1, 3)
        places[:, :, START] += self._shards.starts[numbers, None]
        places[:, :, HELD] += self._stored.starts[numbers, None] * (places[:, :, HELD] >= 0)
        return Samples(self._shards, suffixes, places, self._stored)


def refuse_packed(shard: File) -> None:
    if packing := packing_of(shard):
        raise DataError(
            f"this shard is compressed with {packing}, so its samples can be read only in order. Pass "
            "streaming=True, or unpack it to a plain tar.",
            path=shard.name,
        )


def index_recipe(shard: File, grouping: Grouping, words: Sequence[str] | None) -> Recipe[ShardIndex]:
    """`grouping` is what the first members suggest. Where that is "none", all the names have their say."""

    holding = Holding(None if words is None else frozenset(words))

    def build(folder: Path) -> None:
        refuse_packed(shard)
        with open(folder / "samples", "wb") as stored:
            members = Members(shard, read := read_by_range(shard, sparingly=True), holding, stored)
            for member in tar_members(read, shard.name):
                members.add(member)
            members.follow_links()
            own = grouping_of(members.names) if grouping == "none" else grouping
            suffixes, places, folders = members.grouped(own)
            stored.flush()
            samples = Samples(shard, suffixes, places, LocalFile(stored.name))
            facts = {
                "places_start": stored.tell(),
                "rows": len(places),
                "grouping": own,
                "suffixes": suffixes,
                "sizes": dict(zip(suffixes, np.maximum(places[:, :, SIZE], 0).sum(0).tolist(), strict=True)),
                "folders": telling_folders(folders) if own == "none" else [],
                "digests": {suffix: _digest(samples, slot) for slot, suffix in enumerate(suffixes)},
            }
            stored.write(places.tobytes())
        (folder / "facts.json").write_text(json.dumps(facts))

    def load(folder: Path) -> ShardIndex:
        try:
            return ShardIndex(
                shard, CachedFile(folder / "samples"), **json.loads((folder / "facts.json").read_text())
            )
        except (ValueError, TypeError) as error:
            raise DamagedEntry from error

    return Recipe("shard", [_VERSION, grouping, words], build, load, [shard])


def _digest(samples: Samples, slot: int) -> str:
    places = samples.places[:, slot]
    digest, held = xxhash.xxh3_128(places[:, :HELD].tobytes()), places[places[:, HELD] >= 0]
    for part in np.split(held, np.flatnonzero(np.diff(held[:, SIZE].cumsum() // _HASHED_BYTES)) + 1):
        digest.update(b"".join(samples.contents(part)))
    return digest.hexdigest()
