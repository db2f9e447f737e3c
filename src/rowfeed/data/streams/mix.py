"""`mix`: several data sets or streams as one."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import count
from math import isfinite
from typing import Any

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.rows import MixedRows, RowBuffer
from rowfeed.checking import checked
from rowfeed.data.adopt import from_dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import as_stream
from rowfeed.data.streams.source import (
    Chunk,
    Chunks,
    CountedSource,
    Cursor,
    Position,
    StreamPass,
    StreamSource,
)
from rowfeed.errors import DataError, counted, listed, printable
from rowfeed.order.mixing import Interleaving, quotas
from rowfeed.order.seeds import derive
from rowfeed.schema.schema import Schema

_EARLY_ROWS = 1024


@checked
def mix(
    parts: Sequence[Any],
    weights: Sequence[float] | None = None,
    *,
    seed: int | None = 0,
    repeat: bool = False,
) -> Stream:
    """Interleave data sets or streams in the proportions of `weights`, which by default are equal.

    An epoch ends when a part runs out, so no row comes twice. With `repeat`, such a part starts again
    and the stream has no end. Open the later parts with `like=`, so that all are encoded alike.

    >>> both = rf.mix([news, rf.read_text("blogs.txt", label=-1, like=news)], weights=[0.7, 0.3])
    """
    if not isinstance(parts, list | tuple) or not parts:
        raise TypeError("mix takes a list of data sets or streams, as in mix([a, b], weights=[0.7, 0.3]).")
    weights = [1.0] * len(parts) if weights is None else [float(weight) for weight in weights]
    if len(weights) != len(parts):
        raise ValueError(f"weights= has {counted(len(weights), 'number')} for {counted(len(parts), 'part')}.")
    if not all(isfinite(weight) and weight >= 0 for weight in weights) or not any(weights):
        raise ValueError(f"weights= must be 0 or more, and not all 0, but are [{listed(weights)}].")
    streams = [data if isinstance(data, Stream) else as_stream(data) for data in map(from_dataset, parts)]
    _check_alike(streams)
    streams = [stream for stream, weight in zip(streams, weights, strict=True) if weight]
    shares = [weight / sum(weights) for weight in weights if weight]
    for stream in streams:
        if isinstance(stream.source, CountedSource) and not len(stream.source):
            raise ValueError(f"{printable(stream.source.name)} has no rows to mix. Give it the weight 0.")
    countable = not repeat and all(isinstance(stream.source, CountedSource) for stream in streams)
    return Stream((CountedMix if countable else Mix)(streams, shares, seed, repeat))


class Mix(StreamSource):
    """A position is each part's place."""

    def __init__(self, parts: Sequence[Stream], shares: Sequence[float], seed: Any, repeat: bool) -> None:
        self._parts, self._shares, self._seed, self._repeat = parts, shares, seed, repeat
        sources = [part.source for part in parts]
        self._described = next((source for source in sources if source.schema != Schema()), sources[0])
        self.schema = self._described.schema
        self.name = f"a mix of {listed([source.name for source in sources], 4)}"
        contents = derive(0, *(source.fingerprint for source in sources))
        proportions = listed([round(share, 9) for share in shares], len(shares))
        self.fingerprint = f"{contents:016x} mixed {proportions} by seed {seed}{' and repeated' * repeat}"
        self.files = [file for source in sources for file in source.files]
        self.from_files = any(source.from_files for source in sources)
        self.repeatable = all(source.repeatable for source in sources)
        self.makes_own_share = self.finds_own_share = any(source.finds_own_share for source in sources)

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        interleaving = Interleaving(self._shares, derive(self._order_seed(stream_pass), *stream_pass.shard))
        places = position or [None] * len(self._parts)
        if places == "ended":
            return
        with ExitStack() as stack:
            cursors = []
            for number, (part, place) in enumerate(zip(self._parts, places, strict=True)):
                chunks = partial(_repeated, part.source) if self._repeat else part.source.chunks
                cursors.append(stack.enter_context(Cursor(chunks, self._pass_of(number, stream_pass), place)))
            for size in self._chunk_sizes(stream_pass):
                which = interleaving.following([each.place.taken for each in cursors], size)
                rows = _drawn(which, cursors)
                if len(rows) < len(which):
                    yield Chunk(rows, "ended")
                    return
                yield Chunk(rows, [cursor.place for cursor in cursors])

    def oldest_format(self, stream_pass: StreamPass) -> int:
        return max(
            part.source.oldest_format(self._pass_of(n, stream_pass)) for n, part in enumerate(self._parts)
        )

    @property
    def recipe(self) -> BatchRecipe:
        parts = tuple(part.recipe for part in self._parts)
        return BatchRecipe(self.schema, parts=parts, collate=self._described.recipe.collate)

    def check_ranks(self, world_size: int) -> None:
        for part in self._parts:
            part.source.check_ranks(world_size)

    def without_augmentation(self) -> StreamSource:
        parts = [part.without_augmentation() for part in self._parts]
        return type(self)(parts, self._shares, self._seed, self._repeat)

    def _chunk_sizes(self, stream_pass: StreamPass) -> Iterator[int]:
        """The first rows come at once. Later ones come in bulk, unless drawing them runs a user's code."""
        small = stream_pass.chunk_rows
        yield from [small] * -(-_EARLY_ROWS // small)
        large = small * self.recipe.batches_at_once(small) if self.repeatable else small
        while True:
            yield large

    def _order_seed(self, stream_pass: StreamPass) -> int:
        return derive(self._seed, stream_pass.share_seed if stream_pass.shuffle else 0)

    def _pass_of(self, number: int, stream_pass: StreamPass) -> StreamPass:
        own_seed = self._parts[number].shuffle_seed
        return stream_pass.reseeded(self._seed, number).shuffled_by(own_seed)


class CountedMix(CountedSource, Mix):
    """A mix of data sets, in which the row at any place can be worked out."""

    def __len__(self) -> int:
        return sum(self._quotas())

    def span(self, stream_pass: StreamPass, start: int, stop: int) -> Generator[RowBuffer]:
        interleaving = Interleaving(self._shares, self._order_seed(stream_pass), self._quotas())
        given, ends = interleaving.given_before(start), interleaving.given_before(stop)
        with ExitStack() as stack:
            cursors = []
            for number, source in enumerate(self._sources()):
                chunks = partial(source.chunks_between, given[number], ends[number])
                cursors.append(stack.enter_context(Cursor(chunks, self._pass_of(number, stream_pass))))
            sizes = self._chunk_sizes(stream_pass)
            while start < stop:
                so_far = [before + cursor.place.taken for before, cursor in zip(given, cursors, strict=True)]
                which = interleaving.following(so_far, min(next(sizes), stop - start))
                start += len(which)
                yield _drawn(which, cursors)

    def _sources(self) -> list[CountedSource]:
        return [part.source for part in self._parts if isinstance(part.source, CountedSource)]

    def _quotas(self) -> list[int]:
        return quotas(self._shares, [len(source) for source in self._sources()])


def _drawn(which: Indices, cursors: Sequence[Cursor]) -> MixedRows:
    """The rows that `which` asks for, up to the first that its part cannot give."""
    wanted = np.bincount(which, minlength=len(cursors)).tolist()
    rows = MixedRows(which, [cursor.take(size) for cursor, size in zip(cursors, wanted, strict=True)])
    short = [(number, len(run)) for number, run in enumerate(rows.parts) if len(run) < wanted[number]]
    lacking = [int(np.flatnonzero(which == number)[given]) for number, given in short]
    return rows.cut(0, min(lacking)) if lacking else rows


def _repeated(source: StreamSource, stream_pass: StreamPass, position: Position) -> Chunks:
    first_round, start = position or (0, None)
    for round_number in count(first_round):
        empty = start is None
        with closing(source.chunks(stream_pass.reseeded("round", round_number), start)) as chunks:
            for rows, after in chunks:
                empty = empty and not len(rows)
                yield Chunk(rows, (round_number, after))
        if empty:
            raise DataError(
                f"{printable(source.name)} has no rows for one of {stream_pass.shard.count} shards, so it "
                "cannot be repeated. Give it the weight 0, or use fewer ranks or workers."
            )
        start = None


def _check_alike(streams: Sequence[Stream]) -> None:
    """Nothing is known of a user's own samples, so only readers' schemas are compared."""
    known = [(number, stream) for number, stream in enumerate(streams) if stream.schema != Schema()]
    traits: dict[str, Callable[[Schema], Any]] = {
        "having a label": lambda schema: schema.target is not None,
        "having sample_weight=": lambda schema: schema.weight is not None,
        "pad_to= or pack=": lambda schema: listed([one.pad_to for one in schema.padded]),
    }
    for number, stream in known[1:]:
        first_number, first = known[0]
        ours, theirs = first.schema, stream.schema
        others = (
            f"{what}: {of(ours)} against {of(theirs)}"
            for what, of in traits.items()
            if of(ours) != of(theirs)
        )
        if difference := ours.difference(theirs) or next(others, None):
            raise DataError(
                f"parts {first_number} ({printable(first.source.name)}) and {number} "
                f"({printable(stream.source.name)}) cannot be mixed, as they differ in {difference}. "
                "Open the one with like= the other."
            )
