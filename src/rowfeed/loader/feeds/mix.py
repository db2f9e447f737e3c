"""The feed of a mix of data sets. Its length is known, so ranks share it as they share a `Dataset`."""

from collections.abc import Generator
from contextlib import closing

from rowfeed.data.stream import Stream
from rowfeed.data.streams.cursor import Cursor
from rowfeed.data.streams.source import Chunks, CountedSource, StreamPass
from rowfeed.loader.feeds.feed import Position
from rowfeed.loader.feeds.scheduling import scheduled
from rowfeed.loader.feeds.stream import BatchOfRows, PassFeed
from rowfeed.loader.ranks import Ranks
from rowfeed.loader.settings import Settings
from rowfeed.order.shares import RankShares


class MixFeed(PassFeed):
    """A position is a log of (world size, progress)."""

    def __init__(self, stream: Stream, settings: Settings) -> None:
        super().__init__(stream, settings)
        assert isinstance(stream.source, CountedSource)
        self._source = stream.source

    def steps(self, ranks: Ranks) -> int:
        return scheduled(RankShares(len(self._source), [], ranks.world_size), ranks.rank, self.settings).steps

    def position(self, mark: tuple[RankShares, int]) -> Position:
        rank_shares, progress = mark
        return rank_shares.log(progress)

    def _steps(
        self, stream_pass: StreamPass, position: Position, ranks: Ranks
    ) -> Generator[BatchOfRows, None, None]:
        rank_shares = RankShares(len(self._source), position or [], ranks.world_size)
        schedule = scheduled(rank_shares, ranks.rank, self.settings)

        def chunks(stream_pass: StreamPass, _: Position) -> Chunks:
            for start, stop in rank_shares.spans(ranks.rank, schedule.start, schedule.stop):
                yield from self._source.chunks_between(start, stop, stream_pass, None)

        with closing(Cursor(chunks, stream_pass)) as cursor:
            for step in range(1, schedule.steps + 1):
                (size,), first = schedule.sizes(step - 1, step), schedule.start + cursor.place.taken
                mark = (
                    (rank_shares, rank_shares.progress + step * schedule.batch_size)
                    if step < schedule.steps
                    else None
                )
                yield BatchOfRows(cursor.take(size), first, mark)
