"""The feeds of a `Stream`, and of one that mixes data sets."""

from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rowfeed import _core
from rowfeed.batch.batches import BatchGroup, batches
from rowfeed.batch.transforms import Function
from rowfeed.data.ranks import spans_all_ranks
from rowfeed.data.stream import Stream, needs_dataset
from rowfeed.data.streams.source import CountedSource, Cursor, Shard, StreamPass
from rowfeed.data.wrappers import users_own
from rowfeed.errors import DataError, printable, warn
from rowfeed.loader.delivery.batching import one_batch
from rowfeed.loader.delivery.device import on_device
from rowfeed.loader.delivery.workers import in_workers
from rowfeed.loader.feeds import lockstep
from rowfeed.loader.feeds.feed import Batches, Feed, Position, check_kind, scheduled
from rowfeed.loader.ranks import Ranks
from rowfeed.loader.settings import Settings
from rowfeed.loader.state import check_same
from rowfeed.order.seeds import derive
from rowfeed.order.shares import RankShares
from rowfeed.threads import default_threads


class Step(NamedTuple):
    """Batch number `batch` of a group of rows, and the mark after it."""

    group: BatchGroup
    batch: int
    mark: Any


class PassFeed(Feed):
    """What the feeds of all streams share. A subclass says which rows make each step."""

    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__(settings)
        self._stream, self.repeatable = stream, stream.source.repeatable
        self._batch_recipe = replace(stream.recipe, long_rows=settings.long_rows)
        self._at_once = 1 if settings.collate_fn else stream.recipe.batches_at_once(settings.batch_size)
        by_row = {
            'shuffle="full"': settings.shuffle == "full",
            "balance=": settings.balance,
            "weights=": settings.weights is not None,
            "bucket= without max_tokens=": settings.bucket and not settings.max_tokens,
        }
        if settings.group and stream.source.finds_own_share and not spans_all_ranks(settings.group):
            raise ValueError(
                f"{printable(stream.source.name)} finds its own share, so the ranks of one replica would get "
                "different rows. With group=, leave sharded=True out, or take a `shard` parameter."
            )
        if option := next((option for option, given in by_row.items() if given), None):
            raise ValueError(f"{needs_dataset(option, stream)} Or leave it out.")

    @abstractmethod
    def _steps(self, stream_pass: StreamPass, position: Position, ranks: Ranks) -> Generator[Step]: ...

    def identity(self) -> dict[str, Any]:
        return {
            "data": self._stream.source.fingerprint,
            "window": self.settings.window,
            "block_size": self.settings.block_size,
            "the stream's own shuffle seed": self._stream.shuffle_seed,
        } | ({"bucket": True} if self.settings.bucket else {})

    @cached_property
    def order_format(self) -> int:
        if self.settings.max_tokens or self._layouts:
            return self.settings.order_format
        return self._stream.source.oldest_format(self._pass(0, Shard(0, 1)))

    @cached_property
    def _layouts(self) -> list[str]:
        """Of a mix's data sets. They end a position that is a list, but in format 1, which has no room."""
        layouts = self._stream.source.block_layouts(self._pass(0, Shard(0, 1)))
        return layouts if self.settings.order_format > 1 else []

    def check(self, position: Position) -> None:
        """A position that names no layout may be from release 0.1, and is taken on trust."""
        if saved := [one for one in position if isinstance(one, str)]:
            check_same({"block layout": "; ".join(saved)}, {"block layout": "; ".join(self._layouts)})

    def batches(self, epoch: int, position: Position, ranks: Ranks) -> Batches:
        stream, settings = self._stream, self.settings
        stream.source.check_ranks(ranks.world_size)
        stream_pass = self._pass(epoch, Shard(*ranks))
        with closing(self._steps(stream_pass, position, ranks)) as steps:
            if stream.recipe.runs_user_code or settings.collate_fn:
                yield from self._by_user_code(steps, self._row_seed(epoch, ranks))
                return
            recipe, made = self._batch_recipe, []
            for group, batch, mark in steps:
                if batch == 0:
                    made = list(batches(recipe, group))
                yield made[batch], mark

    def _seed(self, epoch: int) -> int:
        # Without the salt, a random generator would validate on the very rows that it trained on.
        return derive(self.settings.seed, epoch, "evaluation" * self.settings.evaluation)

    def _row_seed(self, epoch: int, ranks: Ranks) -> int:
        return derive(self._seed(epoch), ranks.rank)

    def _pass(self, epoch: int, shard: Shard) -> StreamPass:
        settings, seed = self.settings, self._seed(epoch)
        return StreamPass(
            shard,
            seed,
            seed,
            shuffle=bool(settings.shuffle),
            epoch=epoch,
            chunk_rows=settings.batch_size,
            window=settings.window,
            block_size=settings.block_size,
            threads=settings.threads or default_threads(),
            workers=settings.num_workers,
            in_workers=self._in_workers,
            order_format=settings.order_format,
        ).shuffled_by(self._stream.shuffle_seed)

    def _by_user_code(self, steps: Iterator[Step], row_seed: int) -> Batches:
        settings = self.settings
        finish = partial(one_batch, self._batch_recipe, settings.collate_fn)
        marks: deque[Any] = deque()

        def jobs() -> Iterator[BatchGroup]:
            for group, _, mark in steps:
                marks.append(mark)
                yield group._replace(seeds=_core.hash_indices(group.numbers, row_seed))

        made = (
            in_workers(finish, jobs(), settings) if settings.num_workers else (finish(job) for job in jobs())
        )
        with closing(made):
            for batch in made:
                yield batch, marks.popleft()

    def _batches_ready(self, cursor: Cursor) -> int:
        """How many batches to take together: more than one only from within the chunk at hand."""
        return max(1, min(self._at_once, (cursor.ready - 1) // self.settings.batch_size))

    def _in_workers(self, function: Function, jobs: Iterable[Any], count: int) -> Generator[Any]:
        return in_workers(function, jobs, replace(self.settings, num_workers=count), users_own(self._stream))


class StreamFeed(PassFeed):
    """A position is every rank's place in its own share, so it holds for one world size."""

    def steps(self, ranks: Ranks) -> None:
        return None

    def position(self, mark: tuple[Ranks, Any, int]) -> Position:
        ranks, after_group, rows_left = mark
        place = after_group.earlier(rows_left) if rows_left else after_group
        places = {ranks.rank: place}
        if self._in_lockstep(ranks):
            places = lockstep.gathered(place, ranks, self.settings.group)
        return [_as_json(places.get(rank)) for rank in range(ranks.world_size)] + self._layouts

    def delivered(self, epoch: int, position: Position, ranks: Ranks) -> Batches:
        if self.settings.device and self._in_lockstep(ranks):
            # Ranks that read ahead by the clock would reach their collectives at different steps.
            return on_device(self.batches(epoch, position, ranks), self.settings.device, grouped=False)
        return super().delivered(epoch, position, ranks)

    def _steps(self, stream_pass: StreamPass, position: Position, ranks: Ranks) -> Generator[Step]:
        source, settings = self._stream.source, self.settings
        with closing(self._own_steps(stream_pass, _own_place(_without_layouts(position), ranks))) as own:
            steps: Iterator[Step] = own
            if self._in_lockstep(ranks):
                steps = lockstep.together(
                    steps, lambda step: step.group.sizes[step.batch], ranks, settings.group
                )
            elif ranks.world_size > 1 and not settings.evaluation:
                warn(
                    "The ranks of a stream can stop together only in a process group, so they may take "
                    "unequal steps. Call torch.distributed.init_process_group() first."
                )
            # Looking ahead would hold a live pipe's rows back, and it has no next epoch to tell apart.
            yield from _with_last_marked(steps) if source.repeatable else steps

    def _own_steps(self, stream_pass: StreamPass, place: Position) -> Generator[Step]:
        """Those of one rank's share, whatever other ranks have."""
        source, settings, ranks = self._stream.source, self.settings, Ranks(*stream_pass.shard)
        size, keeps_batches = (
            settings.batch_size,
            settings.keeps_batches and source.batched and not stream_pass.shuffle,
        )
        least = size if settings.drop_last and not keeps_batches else 1
        with Cursor(source.chunks, stream_pass, place) as cursor:
            while True:
                count = self._batches_ready(cursor)
                rows = cursor.take_ready() if keeps_batches else cursor.take(count * size)
                if len(rows) < least:
                    return
                after = cursor.place
                numbers = np.arange(after.taken - len(rows), after.taken)
                group = BatchGroup(rows, [len(rows) // count] * count, numbers)
                for batch in range(count):
                    yield Step(group, batch, (ranks, after, (count - 1 - batch) * size))

    def _in_lockstep(self, ranks: Ranks) -> bool:
        return lockstep.can_communicate(ranks) and not self.settings.evaluation


def _without_layouts(position: Position) -> list[Any]:
    return [one for one in position or () if not isinstance(one, str)]


def _own_place(position: Position, ranks: Ranks) -> Position:
    if not position:
        return None
    if len(position) != ranks.world_size:
        raise DataError(
            f"this state was saved with world size {len(position)}, and it is now {ranks.world_size}. Within "
            "an epoch a stream resumes only on as many ranks; a state from an epoch's end resumes on any. "
            "To give up the rest of that epoch, call set_epoch() with the next."
        )
    if position[ranks.rank] is None:
        raise DataError(
            f"this state lacks the place of rank {ranks.rank}. With no process group, each rank saves and "
            "loads a stream's state of its own."
        )
    return position[ranks.rank]


def _with_last_marked(steps: Iterator[Step]) -> Iterator[Step]:
    step = next(steps, None)
    while step:
        following = next(steps, None)
        yield step if following else step._replace(mark=None)
        step = following


def _as_json(place: Any) -> Any:
    """Tuples as the lists that JSON would make of them. A generator's own state is left as it is."""
    return [_as_json(part) for part in place] if isinstance(place, tuple | list) else place


class MixFeed(PassFeed):
    """Its length is known, so ranks share it as they do a `Dataset`: by a log of (world size, progress)."""

    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__(stream, settings)
        assert isinstance(stream.source, CountedSource)
        self._source = stream.source

    def steps(self, ranks: Ranks) -> int:
        return scheduled(RankShares(len(self._source), [], ranks.world_size), ranks.rank, self.settings).steps

    def check(self, position: Position) -> None:
        check_kind(position, self.settings)
        super().check(position)

    def position(self, mark: tuple[RankShares, int]) -> Position:
        rank_shares, progress = mark
        return [*rank_shares.log(progress), *self._layouts]

    def _steps(self, stream_pass: StreamPass, position: Position, ranks: Ranks) -> Generator[Step]:
        rank_shares = RankShares(
            len(self._source), _without_layouts(position), ranks.world_size, self._source.stage_starts
        )
        schedule = scheduled(rank_shares, ranks.rank, self.settings)
        spans = rank_shares.spans(ranks.rank, schedule.start, schedule.stop)
        with Cursor(partial(self._source.chunks_in, spans), stream_pass) as cursor:
            done = 0
            while done < schedule.steps:
                sizes = schedule.sizes(done, min(done + self._batches_ready(cursor), schedule.steps))
                numbers = schedule.start + cursor.place.taken + np.arange(sum(sizes))
                group = BatchGroup(cursor.take(len(numbers)), sizes, numbers)
                for batch in range(len(sizes)):
                    done += 1
                    mark = rank_shares, rank_shares.progress + done * schedule.batch_size
                    yield Step(group, batch, mark if done < schedule.steps else None)
