"""Tar shards as a stream: several are read at once, each from its start, and shuffled in a buffer."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import accumulate
from math import inf
from typing import NamedTuple, TypeAlias

import numpy as np

from rowfeed import _core
from rowfeed.batch.rows import ArrayRows
from rowfeed.data.streams.decoding import DecodingSource
from rowfeed.data.streams.late_faults import Decoded, LateFault
from rowfeed.data.streams.shuffle_buffer import buffer_warning, shuffled_in_buffers
from rowfeed.data.streams.source import Chunks, Position, StreamPass
from rowfeed.formats.tar.columns import ShardRequest, locations_of
from rowfeed.formats.tar.heads import IF_LACKING, ShardHeads, sample_ids
from rowfeed.formats.tar.runs import runs_of
from rowfeed.formats.tar.samples import Holding, Samples
from rowfeed.schema.faults import FaultMessage
from rowfeed.stages import stage
from rowfeed.storage.file import WHOLE_BYTES, File
from rowfeed.storage.fingerprint import sampled_fingerprint
from rowfeed.storage.unpacking import packing_of
from rowfeed.table.bad_rows import LocatedFault
from rowfeed.table.prepared.opening import TableRequest
from rowfeed.table.sampled import SampledDecoder
from rowfeed.table.table import name_of
from rowfeed.threads import ordered_map, shut_down

_SHARDS_AT_ONCE, _ENOUGH_SHARDS = 16, 8
_RUN_BYTES, _RUNS_IN_A_WINDOW = 1 << 20, 16
_ENOUGH_MEMBERS = 64  # for a run of small ones, which then mixes more finely
# The shards and the bytes that a sample looks at.
_ON_DISK, _OVER_NETWORK = (64, 32 << 20), (16, 8 << 20)
_OPEN_BYTES = 128 << 20  # of the samples that open shards have ready, where those are huge
_SAMPLED_MEMBERS = 2048
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples' fractions lie evenly in any interval


class _Share(NamedTuple):
    """A rank has the part from `low` to `high` of this shard, which as a whole goes from 0 to 1."""

    number: int
    low: float
    high: float


_Runs: TypeAlias = Generator[tuple[int, Samples, Position]]
"""Samples with their shard's number, and the position after them."""


class _Turn(NamedTuple):
    """An open shard, by its place among the rank's, with its position and its next run."""

    share: int
    position: Position
    runs: _Runs
    coming: Future[tuple[int, Samples, Position] | None]


class ShardSource(DecodingSource[SampledDecoder]):
    """A position holds the count of shards begun, and the offset and samples passed in each that is open."""

    def __init__(self, shards: Sequence[File], request: TableRequest, wanted: ShardRequest) -> None:
        self.name, self.files = name_of(shards), shards
        most, size = _OVER_NETWORK if shards[0].concurrency else _ON_DISK
        heads = ShardHeads(shards, wanted, most, _SAMPLED_MEMBERS, size, for_media=True)
        self._columns, self._grouping = heads.sample_columns, heads.grouping
        self._most_open = int(np.clip(_OPEN_BYTES // heads.first_bytes, 1, _SHARDS_AT_ONCE))
        super().__init__(SampledDecoder(heads, request), request.on_error, sampled_fingerprint(shards))

    def _stored_chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        if not stream_pass.shuffle or stream_pass.keep_neighbours:
            return super()._stored_chunks(stream_pass, position)
        is_mixed = len(self.files) >= _ENOUGH_SHARDS
        warning = None if is_mixed else buffer_warning(self.name, "read plain shards without streaming=")
        return shuffled_in_buffers(super()._stored_chunks, stream_pass, position, warning)

    def _pieces(self, stream_pass: StreamPass, position: Position) -> Generator[Decoded]:
        with closing(self._interleaved(self._shares(stream_pass), stream_pass, position)) as runs:
            yield from ordered_map(lambda run: self._decoded(*run), runs, stream_pass.threads)

    def _shares(self, stream_pass: StreamPass) -> list[_Share]:
        """Ranks get equal intervals of the shuffled shards' bytes, so each divides two shards at most."""
        (index, count), numbers = stream_pass.shard, list(range(len(self.files)))
        if stream_pass.shuffle:
            numbers = _core.shuffled(len(numbers), stream_pass.share_seed).tolist()
        if not self.decoder.is_even and len(numbers) < _ENOUGH_SHARDS * count:
            # The samples that a filter keeps may all lie in one rank's shards.
            return [_Share(number, index / count, (index + 1) / count) for number in numbers]
        sizes = [max(1, self.files[number].size) for number in numbers]
        *befores, total = accumulate(sizes, initial=0)
        shares = (
            _Share(number, *((edge * total - before * count) / (size * count) for edge in (index, index + 1)))
            for number, before, size in zip(numbers, befores, sizes, strict=True)
        )
        return [share for share in shares if share.low < 1 and share.high > 0]

    def _interleaved(self, shares: Sequence[_Share], stream_pass: StreamPass, position: Position) -> _Runs:
        """A run from each open shard in turn. Each one's next is read meanwhile."""
        begun, places = position or (0, ())
        at_once = self._most_open if stream_pass.shuffle else 1
        pool = ThreadPoolExecutor(at_once if self.files[0].concurrency else stream_pass.threads, "rowfeed")

        def turn(share: int, at: Position, runs: _Runs | None = None) -> _Turn:
            runs = runs or self._runs(shares[share], at, stream_pass)
            return _Turn(share, at, runs, pool.submit(next, runs, None))

        turns = deque(turn(*place) for place in places)
        try:
            while turns or begun < len(shares):
                while len(turns) < at_once and begun < len(shares):
                    turns.append(turn(begun, None))
                    begun += 1
                share, _, runs, coming = turns.popleft()
                if found := coming.result():
                    turns.append(turn(share, found[2], runs))
                    yield *found[:2], (begun, [one[:2] for one in turns])
        finally:
            shut_down(pool)
            for one in turns:
                one.coming.add_done_callback(lambda _, runs=one.runs: runs.close())  # type: ignore[misc]

    def _runs(self, share: _Share, position: Position, stream_pass: StreamPass) -> _Runs:
        """Past a shard's last run, the offset is None."""
        shard, (start, passed) = self.files[share.number], position or (0, 0)
        if start is None:
            return
        size = stream_pass.block_size or min(_RUN_BYTES, (stream_pass.window or inf) / _RUNS_IN_A_WINDOW)
        # What a disk has is read once it is known to be wanted, and so is what needs a request of its own.
        holding = Holding(None, inf if packing_of(shard) else WHOLE_BYTES if shard.concurrency else 0)

        def is_enough(count: int, spanned: int, _: int) -> bool:
            return count > 0 and spanned >= (size / 4 if count >= _ENOUGH_MEMBERS else size)

        with closing(runs_of(shard, self._grouping, holding, start, is_enough)) as runs:
            for samples, _, _, after in runs:
                lots = np.arange(passed, passed := passed + samples.rows) * _GOLDEN_RATIO % 1
                own = np.flatnonzero((share.low <= lots) & (lots < share.high))
                yield share.number, samples.taken(own), (after, passed)

    def _decoded(self, number: int, samples: Samples, after: Position) -> Decoded:
        ids = sample_ids(number, samples)

        def fault(row: int, message: FaultMessage) -> LateFault:
            (location,) = locations_of(samples.taken(slice(row, row + 1)))
            return LateFault(
                (samples.shard.name, int(ids[row])), message, lambda: LocatedFault(location, message)
            )

        with stage("decode", samples.rows):
            cells = self._columns.cells([samples], self.decoder.columns, IF_LACKING)
            arrays, bad, tally = self.decoder.good_rows(cells, ids)
        return Decoded(ArrayRows(arrays), [fault(*one) for one in bad], after, tally)
