"""The feed of a mix of data sets. Its length is known, so ranks share it as they share a `Dataset`."""

from collections.abc import Generator
from contextlib import closing

from rowfeed.data.cursor import Cursor
from rowfeed.data.stream import Stream
from rowfeed.data.stream_source import Chunks, CountedSource, Sweep
from rowfeed.loader.feed import Position
from rowfeed.loader.ranks import Ranks
from rowfeed.loader.scheduling import scheduled
from rowfeed.loader.settings import Settings
from rowfeed.loader.stream_feed import Step, SweepFeed
from rowfeed.order.shares import Deal


class MixFeed(SweepFeed):
    """A position is a log of (world size, progress)."""

    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__(stream, settings)
        assert isinstance(stream.source, CountedSource)
        self._source = stream.source

    def steps(self, ranks: Ranks) -> int:
        return scheduled(Deal(len(self._source), [], ranks.world_size), ranks.rank, self.settings).steps

    def position(self, mark: tuple[Deal, int]) -> Position:
        deal, progress = mark
        return deal.log(progress)

    def _steps(self, sweep: Sweep, position: Position, ranks: Ranks) -> Generator[Step, None, None]:
        deal = Deal(len(self._source), position or [], ranks.world_size)
        schedule = scheduled(deal, ranks.rank, self.settings)

        def chunks(sweep: Sweep, _: Position) -> Chunks:
            for start, stop in deal.spans(ranks.rank, schedule.start, schedule.stop):
                yield from self._source.chunks_between(start, stop, sweep, None)

        with closing(Cursor(chunks, sweep)) as cursor:
            for step in range(1, schedule.steps + 1):
                (size,), first = schedule.sizes(step - 1, step), schedule.start + cursor.place.taken
                mark = (deal, deal.progress + step * schedule.batch_size) if step < schedule.steps else None
                yield Step(cursor.take(size), first, mark)
