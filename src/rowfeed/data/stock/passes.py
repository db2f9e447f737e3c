"""A stream's samples for a stock `DataLoader`, whose workers and ranks cannot ask each other anything.

As a rule each process reads a share of its own. A trainer on several ranks needs equal steps, or shares the
rows itself. Then every process reads the whole stream in one order, and keeps the batches dealt to it.
"""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from rowfeed.batch.batches import BatchGroup, BatchRecipe, samples_of
from rowfeed.batch.rows import RowBuffer
from rowfeed.batch.transforms import unchanged
from rowfeed.data.streams.source import Cursor, Shard, StreamPass, StreamSource
from rowfeed.errors import counted, printable, warn
from rowfeed.order.shares import EvenCut

SAMPLES_AT_ONCE = 32
_MANY_READERS = 8


@dataclass(frozen=True)
class Reading:
    """How one pass is shared out. It holds no object of a trainer's, so a spawned worker can be sent it.

    With `dealing`, a step's rows are cut among the ranks "here"; or all are given to Accelerate's
    "dispatcher" on rank 0; or each is offered to its "slicer" once for every rank.
    """

    rank: int = 0
    world_size: int = 1
    epoch: int | None = None
    epoch_is_a_count: bool = True
    salt: int = 0  # tells apart passes that have one epoch
    batch_size: int | None = None  # unknown without a trainer, or where other code stands in between
    drop_last: bool = False
    batches_done: int = 0
    dealing: Literal["here", "dispatcher", "slicer"] | None = None
    batches_in_step: int = 1  # that the dispatcher takes for all the ranks
    all_read_alike: bool = False  # the same rows on every rank, whether they are dealt here or not
    by_accelerate: bool = False  # whose loader calls the stream's `set_epoch` before each pass
    evaluates: bool = False
    doubts: tuple[str, ...] = ()  # warnings
    collator: str | None = None  # the name of one of transformers' own

    @property
    def step_rows(self) -> int:
        return (self.batch_size or 1) * (
            self.batches_in_step if self.dealing == "dispatcher" else self.world_size
        )

    def usable(self, rows: int) -> int:
        """How many of a step's rows go round the ranks, with none repeated and no rank left empty."""
        if rows == self.step_rows:
            return rows
        if self.drop_last:
            return 0
        if self.dealing == "dispatcher" and self.evaluates:
            return rows  # `Trainer` takes the dispatcher's padding off its results
        if self.dealing == "here":
            return rows if rows >= self.world_size else 0
        return rows - rows % self.world_size  # Accelerate pads and gathers unless all are of one size


@dataclass(frozen=True)
class StockPass:
    """One pass, as one of a rank's workers makes it. `whole` is that of a single process."""

    source: StreamSource
    recipe: BatchRecipe
    reading: Reading
    whole: StreamPass
    worker: int
    workers: int

    def samples(self) -> Iterator[Any]:
        return self._dealt() if self.reading.dealing else self._own_share()

    def count_batches(self, most: int) -> int:
        """This rank's batches from all its workers, up to `most`. No samples are made."""
        if self.reading.dealing:
            with closing(self._steps()) as steps:
                return sum(1 for rows, _ in islice(steps, most) if self.reading.usable(len(rows)))
        with ExitStack() as stack:
            return sum(1 for _ in islice(self._in_turn(self._cursors(stack)), most))

    def _own_share(self) -> Iterator[Any]:
        size = self.reading.batch_size
        with ExitStack() as stack:
            cursors = self._cursors(stack)
            deque(islice(self._in_turn(cursors), self.reading.batches_done), maxlen=0)
            # The new workers start from the first, which takes the share whose turn had come.
            cursor = cursors[self.worker]
            while rows := cursor.take(size) if size else cursor.take_ready(SAMPLES_AT_ONCE):
                yield from self._made(rows, cursor.place.taken - len(rows))

    def _cursors(self, stack: ExitStack) -> deque[Cursor]:
        """One for each of this rank's workers. They read nothing until they are asked."""
        reading = self.reading
        rank, world_size = (0, 1) if reading.all_read_alike else (reading.rank, reading.world_size)
        shards = (Shard(rank * self.workers + at, world_size * self.workers) for at in range(self.workers))
        passes = (replace(self.whole, shard=shard) for shard in shards)
        return deque(stack.enter_context(Cursor(self.source.chunks, each)) for each in passes)

    def _in_turn(self, cursors: deque[Cursor]) -> Iterator[None]:
        """Pass over batches as a `DataLoader` takes them: from each worker in turn, until all have ended."""
        size, ended = self.reading.batch_size or 1, 0
        while ended < len(cursors):
            rows = cursors[0].take(size)
            cursors.rotate(-1)
            is_batch = len(rows) >= (size if self.reading.drop_last else 1)
            ended = 0 if is_batch else ended + 1
            if is_batch:
                yield None

    def _steps(self) -> Generator[tuple[RowBuffer, int]]:
        """The rows of each step of all ranks, and the number of the first."""
        with Cursor(self.source.chunks, self.whole) as cursor:
            while rows := cursor.take(self.reading.step_rows):
                yield rows, cursor.place.taken - len(rows)

    def _dealt(self) -> Iterator[Any]:
        reading = self.reading
        leads = self.worker == reading.rank == 0
        readers = self.workers * (1 if reading.dealing == "dispatcher" else reading.world_size)
        if leads and readers > _MANY_READERS and not reading.epoch:
            warn(
                f"For equal steps, each of {readers} processes reads all of {printable(self.source.name)}. "
                "With rowfeed.Loader(stream, batch_size).as_dataloader(), each rank reads only its share."
            )
        with closing(self._steps()) as steps:
            for step, (rows, first) in enumerate(islice(steps, reading.batches_done, None)):
                usable = reading.usable(len(rows))
                if usable < len(rows) and not reading.drop_last and leads:
                    warn(
                        f"This epoch's last {counted(len(rows) - usable, 'row')} cannot go round "
                        f"{reading.world_size} ranks, and will be left out."
                    )
                if usable and reading.dealing == "dispatcher":
                    yield from self._for_dispatcher(step, rows.cut(0, usable), first)
                elif usable and step % self.workers == self.worker:
                    start, stop = EvenCut(usable, reading.world_size).span(reading.rank)
                    copies = reading.world_size if reading.dealing == "slicer" else 1
                    for sample in self._made(rows.cut(start, stop), first + start):
                        yield from [sample] * copies

    def _for_dispatcher(self, step: int, rows: RowBuffer, first: int) -> Iterator[Any]:
        size = self.reading.batch_size or 1
        numbered = enumerate(range(0, len(rows), size), step * self.reading.batches_in_step)
        starts = [start for batch, start in numbered if batch % self.workers == self.worker]
        if starts and self.recipe.schema.padded:
            # It joins a step's batches, so they must be padded to one width. A map keeps that padding.
            maps = (*self.recipe.transforms.maps, unchanged)
            padded = replace(self.recipe, transforms=replace(self.recipe.transforms, maps=maps))
            samples = replace(self, recipe=padded)._made(rows, first)
            yield from (sample for start in starts for sample in samples[start : start + size])
        else:
            for start in starts:
                yield from self._made(rows.cut(start, min(start + size, len(rows))), first + start)

    def _made(self, rows: RowBuffer, first: int) -> list[Any]:
        samples = samples_of(self.recipe, BatchGroup(rows, [len(rows)], first + np.arange(len(rows))))
        if self.reading.collator and isinstance(samples[0], tuple):
            raise TypeError(
                f"transformers' {self.reading.collator} takes a dict of the model's arguments, and this "
                "stream gives (x, y). Name them, as in "
                'stream.map(lambda batch: {"x": batch[0], "labels": batch[1]}).'
            )
        return samples
