"""`mix`: several data sets or streams as one."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.rows import MixedRows, RowBuffer
from rowfeed.checking import checked
from rowfeed.data.adopt import from_dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import as_stream
from rowfeed.data.streams.mix_options import check_alike, shared_schema, stages_of
from rowfeed.data.streams.source import (
    Chunk,
    Chunks,
    CountedSource,
    Cursor,
    Position,
    Shard,
    StreamPass,
    StreamSource,
)
from rowfeed.errors import DataError, listed, printable, warn
from rowfeed.order.mixing import Stage, StagedInterleaving, with_quotas
from rowfeed.order.seeds import derive
from rowfeed.order.shares import EvenCut
from rowfeed.schema.schema import Schema

_EARLY_ROWS = 1024


@checked
def mix(
    parts: Sequence[Any],
    weights: Mapping[int, Sequence[float]] | Sequence[float] | None = None,
    *,
    seed: int | None = 0,
    repeat: bool = False,
) -> Stream:
    """Interleave data sets or streams in the proportions of `weights`, which by default are equal.

    An epoch ends when a part runs out, so no row comes twice. With `repeat`, such a part starts again
    and the stream has no end. Open the later parts with `like=`, so that all are encoded alike.

    A dict gives the weights by stage. Each key is the row at which its stage begins, counted over all ranks
    and workers. Every epoch goes through the stages anew.

    >>> both = rf.mix([news, rf.read_text("blogs.txt", label=-1, like=news)], weights=[0.7, 0.3])
    >>> staged = rf.mix([web, code], weights={0: [0.9, 0.1], 1_000_000: [0.5, 0.5]}, repeat=True)
    """
    if not isinstance(parts, list | tuple) or not parts:
        raise TypeError("mix takes a list of data sets or streams, as in mix([a, b], weights=[0.7, 0.3]).")
    stages = stages_of(weights, len(parts))
    streams = [data if isinstance(data, Stream) else as_stream(data) for data in map(from_dataset, parts)]
    check_alike(streams)
    used = sorted({part for stage in stages for part in stage.parts})
    streams = [streams[part] for part in used]
    stages = [Stage(stage.start, [stage.shares[part] for part in used]) for stage in stages]
    for stream in streams:
        if isinstance(stream.source, CountedSource) and not len(stream.source):
            raise ValueError(f"{printable(stream.source.name)} has no rows to mix. Give it the weight 0.")
    if repeat or not all(isinstance(stream.source, CountedSource) for stream in streams):
        return Stream(Mix(streams, stages, seed, repeat))
    whole = CountedMix(streams, stages, seed, repeat)
    whole.check_stages()
    return Stream(whole)


class Mix(StreamSource):
    """A position is each part's place."""

    def __init__(self, parts: Sequence[Stream], stages: Sequence[Stage], seed: Any, repeat: bool) -> None:
        self._parts, self._stages, self._seed, self._repeat = parts, stages, seed, repeat
        sources = [part.source for part in parts]
        self.sources: Sequence[StreamSource] = sources
        self.stage_starts: Sequence[int] = [stage.start for stage in stages[1:]]
        self.most_shares = [max(shares) for shares in zip(*(stage.shares for stage in stages), strict=True)]
        self._described = next((source for source in sources if source.schema != Schema()), sources[0])
        self.schema = shared_schema(self._described.schema, [source.schema for source in sources])
        self.name = f"a mix of {listed([source.name for source in sources], 4)}"
        contents = derive(0, *(source.fingerprint for source in sources))
        proportions = ", then ".join(map(_described, stages))
        self.fingerprint = f"{contents:016x} mixed {proportions} by seed {seed}{' and repeated' * repeat}"
        self.files = [file for source in sources for file in source.files]
        self.from_files = any(source.from_files for source in sources)
        self.has_flat_files = any(source.has_flat_files for source in sources)
        self.repeatable = all(source.repeatable for source in sources)
        self.makes_own_share = self.finds_own_share = any(source.finds_own_share for source in sources)

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        index, shards = stream_pass.shard
        # Shards take rows in turn, so each has its even share of those before a stage.
        stages = [stage._replace(start=EvenCut(stage.start, shards).size(index)) for stage in self._stages]
        interleaving = StagedInterleaving(
            with_quotas(stages), derive(self._order_seed(stream_pass), index, shards)
        )
        places = position or [None] * len(self._parts)
        if places == "ended":
            return
        with ExitStack() as stack:
            cursors = []
            for number, (part, place) in enumerate(zip(self._parts, places, strict=True)):
                chunks = partial(_repeated, part.source) if self._repeat else part.source.chunks
                cursors.append(stack.enter_context(Cursor(chunks, self.pass_of(number, stream_pass), place)))
            for size in self._chunk_sizes(stream_pass):
                given = [cursor.place.taken for cursor in cursors]
                rows = _drawn(which := interleaving.following(given, size), cursors)
                if len(rows) < len(which):
                    length = sum(given) + len(rows)
                    reached = sum(stage.start < length for stage in stages)
                    self._warn_of_stages(
                        reached, f"{'about ' * (shards > 1)}{length * shards:,}", which[len(rows)]
                    )
                    yield Chunk(rows, "ended")
                    return
                yield Chunk(rows, [cursor.place for cursor in cursors])

    def interleaving(self, stream_pass: StreamPass) -> StagedInterleaving:
        """Of all ranks' rows together."""
        return StagedInterleaving(with_quotas(self._stages), self._order_seed(stream_pass))

    def oldest_format(self, stream_pass: StreamPass) -> int:
        return max(
            part.source.oldest_format(self.pass_of(n, stream_pass)) for n, part in enumerate(self._parts)
        )

    def block_layouts(self, stream_pass: StreamPass) -> list[str]:
        passes = ((source, self.pass_of(number, stream_pass)) for number, source in enumerate(self.sources))
        return [layout for source, own in passes for layout in source.block_layouts(own)]

    @property
    def recipe(self) -> BatchRecipe:
        parts = tuple(part.recipe for part in self._parts)
        return BatchRecipe(self.schema, parts=parts, collate=self._described.recipe.collate)

    def check_ranks(self, world_size: int) -> None:
        for part in self._parts:
            part.source.check_ranks(world_size)

    def without_augmentation(self) -> StreamSource:
        parts = [part.without_augmentation() for part in self._parts]
        return type(self)(parts, self._stages, self._seed, self._repeat)

    def _warn_of_stages(self, reached: int, length: str, spent: int) -> None:
        """Name the stages after the first `reached`, if there are any."""
        if missed := [f"{stage.start:_}" for stage in self._stages[max(1, reached) :]]:
            warn(
                f"This mix ends after {length} rows, when {printable(self._parts[spent].source.name)} runs "
                f"out, so it never reaches the stage of weights= at {' or '.join(missed)}. Pass repeat=True, "
                "or lower the keys."
            )

    def _chunk_sizes(self, stream_pass: StreamPass) -> Iterator[int]:
        """The first rows come at once. Later ones come in bulk, unless drawing them runs a user's code."""
        small = stream_pass.chunk_rows
        yield from [small] * -(-_EARLY_ROWS // small)
        large = small * self.recipe.batches_at_once(small) if self.repeatable else small
        while True:
            yield large

    def _order_seed(self, stream_pass: StreamPass) -> int:
        return derive(self._seed, stream_pass.share_seed if stream_pass.shuffle else 0)

    def pass_of(self, number: int, stream_pass: StreamPass) -> StreamPass:
        own_seed = self._parts[number].shuffle_seed
        return stream_pass.reseeded(self._seed, number).shuffled_by(own_seed)


class CountedMix(CountedSource, Mix):
    """A mix of data sets, in which the row at any place can be worked out."""

    sources: Sequence[CountedSource]

    def __init__(self, parts: Sequence[Stream], stages: Sequence[Stage], seed: Any, repeat: bool) -> None:
        super().__init__(parts, stages, seed, repeat)
        self._reached = with_quotas(stages, [len(source) for source in self.sources])
        self._length = self._reached[-1].start + sum(self._reached[-1].quotas or ())
        self.stage_starts = [stage.start for stage in stages[1:] if stage.start < self._length]

    def __len__(self) -> int:
        return self._length

    def check_stages(self) -> None:
        if staged := next((source for source in self.sources if source.stage_starts), None):
            raise ValueError(
                f"{printable(staged.name)} has stages, which ranks would not reach together within another "
                "mix. Mix all of the parts in one call, with the stages in its weights=."
            )
        left = np.subtract([*map(len, self.sources)], np.array([one.quotas for one in self._reached]).sum(0))
        last = self._reached[-1]
        spent = min(last.parts, key=lambda part: left[part] / last.shares[part])
        self._warn_of_stages(1 + len(self.stage_starts), f"{len(self):,}", spent)

    def interleaving(self, stream_pass: StreamPass) -> StagedInterleaving:
        return StagedInterleaving(self._reached, self._order_seed(stream_pass))

    def span(self, stream_pass: StreamPass, start: int, stop: int) -> Generator[RowBuffer]:
        interleaving = self.interleaving(stream_pass)
        given, ends = interleaving.given_before(start), interleaving.given_before(stop)
        with ExitStack() as stack:
            cursors = []
            for number, source in enumerate(self.sources):
                chunks = partial(source.chunks_in, [(given[number], ends[number])])
                cursors.append(stack.enter_context(Cursor(chunks, self.pass_of(number, stream_pass))))
            sizes = self._chunk_sizes(stream_pass)
            while start < stop:
                so_far = [before + cursor.place.taken for before, cursor in zip(given, cursors, strict=True)]
                which = interleaving.following(so_far, min(next(sizes), stop - start))
                start += len(which)
                yield _drawn(which, cursors)


def _described(stage: Stage) -> str:
    shares = listed([round(share, 9) for share in stage.shares], len(stage.shares))
    return f"{shares} from row {stage.start}" if stage.start else shares


def _drawn(which: Indices, cursors: Sequence[Cursor]) -> MixedRows:
    """The rows that `which` asks for, up to the first that its part cannot give."""
    wanted = np.bincount(which, minlength=len(cursors)).tolist()
    rows = MixedRows(which, [cursor.take(size) for cursor, size in zip(cursors, wanted, strict=True)])
    short = [(number, len(run)) for number, run in enumerate(rows.parts) if len(run) < wanted[number]]
    lacking = [int(np.flatnonzero(which == number)[given]) for number, given in short]
    return rows.cut(0, min(lacking)) if lacking else rows


def _repeated(source: StreamSource, stream_pass: StreamPass, position: Position) -> Chunks:
    """A shard that gets no row of a round takes all of them. Its position then has a third item."""
    round_number, start, *takes_all = position or (0, None)
    can_take_all = stream_pass.shard.count > 1 and source.repeatable and not source.finds_own_share
    while True:
        own, empty = stream_pass.reseeded("round", round_number), start is None
        with closing(source.chunks(replace(own, shard=Shard(0, 1)) if takes_all else own, start)) as chunks:
            # No position may lie in a round without rows, since a resume could not tell that it had none.
            held = []
            for rows, after in chunks:
                held.append(Chunk(rows, (round_number, after, *takes_all)))
                if not (empty := empty and not len(rows)):
                    yield from held
                    held.clear()
        if empty and (takes_all or not can_take_all):
            raise DataError(
                f"{printable(source.name)} has no rows for one of {stream_pass.shard.count} shards, so it "
                "cannot be repeated. Give it the weight 0, or use fewer ranks or workers."
            )
        round_number, start, takes_all = round_number + (not empty), None, [True] * empty
