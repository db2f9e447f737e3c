"""The first samples of some shards, which show their columns, and stand in for a stream's rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.formats.json.shape import Shape
from rowfeed.formats.tar.columns import LABEL, SampleColumns, ShardRequest, rows_of
from rowfeed.formats.tar.folders import ClassFolders
from rowfeed.formats.tar.members import MemberColumn, json_shape
from rowfeed.formats.tar.names import Grouping
from rowfeed.formats.tar.runs import Run, runs_of
from rowfeed.formats.tar.samples import SIZE, START, Holding, Samples
from rowfeed.formats.tar.table import SampleTable
from rowfeed.schema.ops.cells import Cells
from rowfeed.storage.archives.tar import UnpackedTar
from rowfeed.storage.file import File, overlapped
from rowfeed.storage.fingerprint import evenly_spaced
from rowfeed.storage.unpacking import packing_of
from rowfeed.table.sampled import Sample
from rowfeed.table.table import name_of

_FEWEST_MEMBERS = 8
_HELD_BYTES = 4 << 20
_MOST_OVERRUN = 4
IF_LACKING = (
    'on_error="skip" to leave such samples out. If the members of a key do not lie together in the shard, '
    "leave streaming= out, or make it with `tar --sort=name`."
)


def sample_ids(number: int, samples: Samples) -> Indices:
    """The same wherever the reading began. `number` is the shard's."""
    return (samples.places[:, 0, START] >> 9) + (number << 40)


def first_run(
    shard: File, grouping: Grouping | None, members: int, size: int, *, for_media: bool = False
) -> Run:
    """Up to so many members, and up to `size` bytes where going past them has a cost."""
    is_packed = bool(packing_of(shard))
    is_slow = is_packed or shard.concurrency

    def is_enough(count: int, spanned: int, held: int) -> bool:
        is_large = spanned >= size if is_slow else held >= min(size, _HELD_BYTES)
        return count >= members or (is_large and count >= _FEWEST_MEMBERS)

    holding = Holding(None, size / _FEWEST_MEMBERS if is_packed and for_media else 0)
    with closing(runs_of(shard, grouping, holding, 0, is_enough)) as runs:
        run = next(runs)
    return run._replace(samples=run.samples._replace(shard=UnpackedTar(shard))) if is_packed else run


class ShardHeads(SampleTable, Sample):
    """The starts of up to `most` shards from all along, since each may hold a single class."""

    def __init__(
        self,
        shards: Sequence[File],
        request: ShardRequest,
        most: int,
        members: int,
        size: int,
        *,
        for_media: bool = False,
    ) -> None:
        numbers = evenly_spaced(len(shards), most)
        read = partial(
            first_run, members=members // len(numbers), size=size // len(numbers), for_media=for_media
        )
        for number in range(len(shards)):
            if (first := read(shards[number], None)).samples.rows or first.after is not None:
                break
        if isinstance(first.samples.shard, UnpackedTar) and first.after:
            # Each start of shards whose members are huge costs much to unpack.
            numbers = evenly_spaced(len(shards), min(most, max(2, _MOST_OVERRUN * size // first.after)))
        self.grouping, later = first.grouping, [one for one in numbers if one > number]
        runs = [first, *overlapped(lambda at: read(shards[at], self.grouping), later, shards[0].concurrency)]
        self._parts = [run.samples for run in runs]
        self.ids = np.concatenate([*map(sample_ids, [number, *later], self._parts)])
        # How many others are looked at depends on where the shards lie, and an order must not.
        self.first_bytes = max(1, int(np.maximum(first.samples.places[:1, :, SIZE], 0).sum()))
        self.is_whole = number + len(runs) == len(shards) and all(run.after is None for run in runs)
        self.name, self.fingerprint = name_of(shards), ""
        folders = None
        if self.grouping == "none":
            # The start of a single shard that is sorted by class has but one.
            found = chain.from_iterable(run.folders for run in runs)
            folders = class_folders(found, request, len(shards) == 1 and not self.is_whole)
        suffixes = {suffix for part in self._parts for suffix in part.suffixes}
        self._use(SampleColumns(self.name, suffixes, folders, self.shape, request), 0)
        self.broken = np.flatnonzero(np.concatenate([*map(self.sample_columns.bad_rows, self._parts)]))

    def __len__(self) -> int:
        return len(self.ids)

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        yield self.sample_columns.cells(self._samples(rows), columns, IF_LACKING)

    def shape(self, members: Mapping[str, MemberColumn]) -> Shape:
        return json_shape(members, self._parts)

    def _samples(self, rows: Indices) -> list[Samples]:
        return rows_of(self._parts, rows)

    def _stored_bytes(self, members: Collection[MemberColumn]) -> int:
        sizes = (part.places[:, one.slots(part.suffixes), SIZE] for one in members for part in self._parts)
        return sum(int(np.maximum(own, 0).sum()) for own in sizes)


def class_folders(found: Iterable[str], request: ShardRequest, may_be_more: bool) -> ClassFolders | None:
    """A single folder is a class only where the options say so."""
    folders = ClassFolders.of(found)
    if len(folders.names) != 1 or may_be_more:
        return folders if folders.names else None
    is_class = LABEL in request.named if request.classes is None else folders.names[0] in request.classes
    return folders if is_class else None
