"""`ShardTable`: plain shards, whose samples can be read in any order."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import numpy as np
import xxhash

from rowfeed.arrays import Indices
from rowfeed.formats.json.shape import Shape
from rowfeed.formats.tar.columns import SampleColumns, ShardRequest
from rowfeed.formats.tar.heads import ShardHeads, class_folders
from rowfeed.formats.tar.index import ShardIndex, ShardIndexes, index_recipe, refuse_packed
from rowfeed.formats.tar.members import MemberColumn, json_shape
from rowfeed.formats.tar.samples import Samples
from rowfeed.formats.tar.table import SampleTable
from rowfeed.order.views import AllRows
from rowfeed.schema.naming import loosely
from rowfeed.storage.file import File
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.storage.sharing import cached_together
from rowfeed.table.table import RowLocation, name_of

_HEAD_MEMBERS, _HEAD_BYTES = 256, 1 << 20


class ShardTable(SampleTable):
    def __init__(self, shards: Sequence[File], request: ShardRequest) -> None:
        refuse_packed(shards[0])
        self.name, self.files, concurrency = name_of(shards), shards, max(one.concurrency for one in shards)
        head = ShardHeads(shards, request, 1, _HEAD_MEMBERS, _HEAD_BYTES)
        words = _words_in_use(head.sample_columns, request)
        recipes = [index_recipe(shard, head.grouping, words) for shard in shards]
        indexes = [*cached_together(recipes, concurrency)]  # on a disk, threads would fight for the GIL
        self._index = ShardIndexes(indexes)
        self._sizes = Counter[str]()
        for one in indexes:
            self._sizes.update(one.sizes)
        self.key = [head.grouping, words]
        folders = None
        if all(one.grouping == "none" for one in indexes):
            folders = class_folders(chain.from_iterable(one.folders for one in indexes), request, False)
        shape_of = self._shape if words is None or {"json", "jsn"} & {*words} else head.shape
        self._use(SampleColumns(self.name, self._sizes.keys(), folders, shape_of, request), concurrency)
        self.fingerprint, self.key = self._identified(indexes), [self.key, self.sample_columns.key]
        self.broken = np.frombuffer(self.remembered("broken", None, (), self._broken), np.int64)

    def __len__(self) -> int:
        return len(self._index)

    def locations(self, rows: Indices) -> list[RowLocation]:
        pairs = zip(super().locations(rows), self._index.own_rows(rows)[1].tolist(), strict=True)
        return [location._replace(row=row) for location, row in pairs]

    def _samples(self, rows: Indices) -> list[Samples]:
        return self._index.samples(rows)

    def _stored_bytes(self, members: Collection[MemberColumn]) -> int:
        return sum(
            size for suffix, size in self._sizes.items() for one in members if suffix and one.has(suffix)
        )

    def _identified(self, indexes: Sequence[ShardIndex]) -> str:
        """By the keys and the members in use, and by a sample of all the bytes."""
        used = self.sample_columns.used.values()
        suffixes = {suffix for suffix in self._sizes if not suffix or any(one.has(suffix) for one in used)}
        digests = (own for one in indexes for suffix, own in one.digests.items() if suffix in suffixes)
        return xxhash.xxh3_128_hexdigest("".join([sampled_fingerprint(self.files), *digests]).encode())

    def _shape(self, members: Mapping[str, MemberColumn]) -> Shape:
        def compute() -> bytes:
            runs = self._runs_of(AllRows(len(self)), [one for one in members.values() if one.kind == "json"])
            return Shape.merged(json_shape(members, self._samples(run)) for run in runs).dump()

        return Shape.loaded(self.remembered("keys", [*members], (), compute))

    def _broken(self) -> bytes:
        return b"".join(
            run[np.concatenate([*map(self.sample_columns.bad_rows, self._samples(run))])].tobytes()
            for run in self._runs_of(AllRows(len(self)), ())
        )


def _words_in_use(head: SampleColumns, request: ShardRequest) -> list[str] | None:
    """The parts of the suffixes to hold. A name that the first samples lack may be a field or a member."""
    if request.uses_all:
        return None
    words = set()
    for name, member in head.used.items():
        if member.kind in ("text", "json"):
            words |= {"json", "jsn"} if member.kind == "json" else {name.partition(".")[0]}
    for given in request.named:
        if isinstance(given, str) and given not in request.media and not [*head.positions_of([given])]:
            words |= {loosely(given).partition(".")[0], "json", "jsn"}
    return sorted(words)
