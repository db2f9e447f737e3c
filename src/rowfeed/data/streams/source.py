"""A stream's rows: chunks, each with the position after it, and a cursor that takes any number of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.rows import RowBuffer, SampleRows, joined
from rowfeed.batch.transforms import Function
from rowfeed.order.plan import ORDER_FORMAT
from rowfeed.order.seeds import derive
from rowfeed.order.shares import RankShares, Span
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import File
from rowfeed.storage.remaking import Remake
from rowfeed.table.bad_rows import BadRow

Position: TypeAlias = Any
"""A small JSON value that never changes and holds no rows. None is the start."""

InWorkers: TypeAlias = Callable[[Function, Iterable[Any], int], Generator[Any]]
"""`map` over so many processes, which take the jobs in turn."""


class Shard(NamedTuple):
    """Share `index` of `count`, as a generator's `shard` parameter gets it."""

    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]


@dataclass(frozen=True)
class StreamPass:
    """How to go once through one shard of a stream.

    `seed` is new for each pass. `share_seed` says which shard gets which rows, so all shards must have
    the same. With `own_random_state`, a user's generator draws from global generators seeded by `seed`.
    """

    shard: Shard
    seed: int
    share_seed: int
    shuffle: bool = False
    keep_neighbours: bool = False  # then a shuffle moves whole blocks, and leaves the rows in each alone
    epoch: int | None = None
    own_random_state: bool = True
    chunk_rows: int = 32  # for sources that can make any number of rows at a time
    window: int | None = None
    block_size: int | None = None
    threads: int = 1
    workers: int = 0
    in_workers: InWorkers | None = None
    order_format: int = ORDER_FORMAT

    def reseeded(self, *parts: int | str) -> "StreamPass":
        return replace(self, seed=derive(self.seed, *parts), share_seed=derive(self.share_seed, *parts))

    def shuffled_by(self, seed: int | None) -> "StreamPass":
        """This pass, for a stream on which `shuffle` may have been called."""
        return self if seed is None else replace(self.reseeded("shuffle", seed), shuffle=True)


class Chunk(NamedTuple):
    """Rows, perhaps none, and the position after them."""

    rows: RowBuffer
    after: Position


Chunks: TypeAlias = Generator[Chunk]


class StreamSource(ABC):
    """A recipe with no position of its own."""

    schema: Schema = Schema()
    name: str  # for messages and `repr`
    fingerprint: str
    files: Sequence[File] = ()  # those that it reads
    from_files: bool = True  # otherwise the order is the user's own, and `fit` leaves it alone
    is_generated: bool = False  # whether its rows are a user's samples, and no mix of them
    repeatable: bool = True  # a pipe or a generator object can be read only once
    seekable: bool = False  # whether a shuffle can take blocks from anywhere
    batched: bool = False  # whether each chunk is a batch that a user made
    makes_own_share: bool = False  # a user's code does, and so is spared the work on all other shares
    finds_own_share: bool = False  # that code asks for its rank itself, so it cannot be told to make all
    has_flat_files: bool = False  # of ids, each of which is one row
    bad_rows: Sequence[BadRow] = ()
    remake: Remake | None = None  # for a pickle that is loaded without its cache entries

    @abstractmethod
    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        """The shard's rows from `position` on. Equal arguments give equal chunks, whatever the threads."""

    @property
    def remade(self) -> Sequence[object]:
        """What may hold files of the cache folder, which `remake` makes again."""
        return self.files

    @property
    def recipe(self) -> BatchRecipe:
        """How its rows become batches, but for the stream's own transforms."""
        return BatchRecipe(self.schema)

    def oldest_format(self, stream_pass: StreamPass) -> int:
        """Of the states that give this pass's order."""
        return 1

    def block_layouts(self, stream_pass: StreamPass) -> list[str]:
        """Those of any data sets in it that this pass's order follows. No fingerprint tells of them."""
        return []

    def without_augmentation(self) -> "StreamSource":
        return self

    def for_transform(self, is_given: bool) -> "StreamSource":
        """These rows, in the form that suits a user's transform, or the lack of one."""
        return self

    def check_ranks(self, world_size: int) -> None:  # noqa: B027
        """Refuse a number of ranks that this source cannot serve."""


class CountedSource(StreamSource):
    """A source of known length that can start anywhere, so that ranks need not ask each other."""

    stage_starts: Sequence[int] = ()  # places that all ranks must reach together

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def span(self, stream_pass: StreamPass, start: int, stop: int) -> Generator[RowBuffer]:
        """The rows at these places in the order of the whole, which `stream_pass.share_seed` decides."""

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        (index, count), done = stream_pass.shard, position or 0
        shares = RankShares(len(self), [], count, self.stage_starts)
        return self.chunks_in(shares.spans(index, done, shares.shares.size(index)), stream_pass, done)

    def chunks_in(self, spans: Iterable[Span], stream_pass: StreamPass, done: int | None) -> Chunks:
        """The rows at these places, with positions that count on from `done`."""
        done = done or 0
        for start, stop in spans:
            with closing(self.span(stream_pass, start, stop)) as runs:
                for rows in runs:
                    done += len(rows)
                    yield Chunk(rows, done)


class StreamPosition(NamedTuple):
    """`skip` rows into the chunk that starts at `position`, with `taken` rows behind in all.

    `chunk_rows` is kept so that the same chunks are made again under another batch size.
    """

    position: Position
    skip: int
    taken: int
    chunk_rows: int

    def earlier(self, rows: int) -> "StreamPosition":
        """So many rows back, in the same chunk."""
        return self._replace(skip=self.skip - rows, taken=self.taken - rows)

    def later(self, rows: int) -> "StreamPosition":
        """So many rows on, which may lie in a later chunk."""
        return self.earlier(-rows)


class Cursor:
    """Reads from `place`, which is a `StreamPosition`, its JSON, or None for the start."""

    def __init__(
        self,
        chunks: Callable[[StreamPass, Position], Chunks],
        stream_pass: StreamPass,
        place: Position = None,
    ) -> None:
        start = StreamPosition(*place) if place else StreamPosition(None, 0, 0, stream_pass.chunk_rows)
        self._position, self._skip, self._taken, self._chunk_rows = start
        self._chunks = chunks(replace(stream_pass, chunk_rows=self._chunk_rows), self._position)
        self._chunk: Chunk | None = None

    @property
    def place(self) -> StreamPosition:
        return StreamPosition(self._position, self._skip, self._taken, self._chunk_rows)

    @property
    def ready(self) -> int:
        """The rows that are left in the chunk at hand."""
        return len(self._chunk.rows) - self._skip if self._chunk else 0

    def take(self, count: int) -> RowBuffer:
        """The next `count` rows: fewer only at the end."""
        runs = []
        while count and (rows := self.take_ready(count)):
            runs.append(rows)
            count -= len(rows)
        return runs[0] if len(runs) == 1 else joined(runs)

    def take_ready(self, most: int | None = None) -> RowBuffer:
        """The next rows, from one chunk: none only at the end."""
        while chunk := self._chunk or next(self._chunks, None):
            start, length = self._skip, len(chunk.rows)
            stop = length if most is None else min(length, start + most)
            if stop < length:
                self._chunk, self._skip = chunk, stop
            else:
                self._chunk, self._position, self._skip = None, chunk.after, max(0, start - length)
            if start < stop:
                self._taken += stop - start
                return chunk.rows if stop - start == length else chunk.rows.cut(start, stop)
        return SampleRows([])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._chunks.close()
