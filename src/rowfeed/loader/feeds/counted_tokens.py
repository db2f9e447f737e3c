"""The feeds under `max_tokens` of a `Dataset` and of a mix of them, whose rows' widths are known ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.batch.batches import BatchGroup, group_batches
from rowfeed.batch.rows import ArrayRows, MixedRows, RowBuffer, SampleRows
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import DatasetRows
from rowfeed.data.streams.mix import CountedMix
from rowfeed.data.streams.source import Shard, StreamPass, StreamSource
from rowfeed.loader.delivery.device import DeviceCopier
from rowfeed.loader.feeds.dataset import DatasetFeed
from rowfeed.loader.feeds.feed import Batches, Position, check_kind
from rowfeed.loader.feeds.mixed_rows import parts_of, plans_of, reads_single_rows
from rowfeed.loader.feeds.stream import PassFeed, Step
from rowfeed.loader.feeds.widths import Widths
from rowfeed.loader.ranks import Ranks
from rowfeed.loader.settings import Settings
from rowfeed.loader.state import check_same
from rowfeed.order.epoch import EpochOrder, ReadRequest
from rowfeed.order.plan import Plan
from rowfeed.order.shares import EvenCut
from rowfeed.order.token_epoch import Orders, Piece, RowOrder, TokenEpoch, TokenEpochs
from rowfeed.threads import read_ahead

_ID_BYTES = 8
_UNSTARTED: dict[str, Position] = {"order": None, "phases": []}
_MIX_READ_TOKENS = 1 << 21  # a read of a mix cannot be broken off, so it is kept short where that is cheap


def _epochs(
    orders: Orders, of_keys: Callable[[Indices], Indices], widths: Widths, settings: Settings, *, varies: bool
) -> TokenEpochs:
    return TokenEpochs(
        orders,
        of_keys,
        widths.budget,
        varies=varies,
        bucket_seed=settings.seed if settings.bucket else None,
        drop_last=settings.drop_last,
        evaluation=settings.evaluation,
    )


class _DatasetOrder(RowOrder):
    """A key is a row of the source. The order is that of one rank, since ranks share its batches."""

    def __init__(self, plan: Plan, number: int, most_rows: int | None) -> None:
        self._order = EpochOrder(plan, number, 1, most_rows)
        self.windows = self._order.windows()

    def keys(self, start: int, stop: int) -> Indices:
        return self._order.rows(start, stop)


class TokenDatasetFeed(DatasetFeed):
    """A position is that of a `TokenEpoch`, with the layout of the blocks that it refers to."""

    def __init__(self, data: Dataset, settings: Settings, widths: Widths) -> None:
        super().__init__(data, settings)
        orders, varies = partial(_DatasetOrder, self._plan), bool(settings.shuffle or self._plan.sampling)
        self._epochs = _epochs(orders, widths.by_source_row(data), widths, settings, varies=varies)
        self._at_once = group_batches(_ID_BYTES, widths.budget.max_tokens)

    @property
    def order_format(self) -> int:
        return self.settings.order_format

    def steps(self, ranks: Ranks) -> int:
        return self._epochs.steps(*ranks)

    def position(self, mark: tuple[TokenEpoch, int]) -> Position:  # type: ignore[override]
        rest, steps = mark
        return rest.position(steps) | {"layout": self._layout}

    def unstarted(self) -> Position:
        return _UNSTARTED | {"layout": self._layout}

    def row_batches(self, epoch: int, position: Position, ranks: Ranks) -> Batches:
        rest = self._epochs.epoch(epoch, position, ranks.world_size)
        steps, done = rest.steps(ranks.rank), 0
        for piece in rest.pieces(ranks.rank, early=False) if steps else ():
            for rows in np.split(piece.keys, np.cumsum(piece.sizes[:-1], dtype=int)):
                done += 1
                yield rows, (rest, done) if done < steps else None

    def _batches(self, epoch: int, position: Position, ranks: Ranks, copier: DeviceCopier | None) -> Batches:
        rest = self._epochs.epoch(epoch, position, ranks.world_size)
        if not (steps := rest.steps(ranks.rank)):
            return
        requested: deque[list[int]] = deque()

        def requests() -> Iterator[ReadRequest]:
            for piece in rest.pieces(ranks.rank, early=reads_single_rows(self._plan)):
                requested.append(piece.sizes)
                yield ReadRequest.of(piece.keys, piece.start)

        def groups() -> Iterator[BatchGroup]:
            left = steps
            while left and reader.at_hand():
                left -= len(sizes := requested.popleft())
                for first in range(0, len(sizes), self._at_once):
                    own = sizes[first : first + self._at_once]
                    arrays, numbers, seeds = reader.take(sum(own))
                    yield BatchGroup(ArrayRows(arrays), own, numbers, seeds)

        self._warn_of_a_poor_order(1)
        reader = self._reader_of(EpochOrder(self._plan, epoch), requests())
        yield from self._made(reader, groups(), ((rest, done) for done in range(1, steps)), copier)


class _MixOrder(RowOrder):
    """Its keys are those of `mixed_rows`."""

    def __init__(self, source: CountedMix, stream_pass: StreamPass, most_rows: int | None) -> None:
        self._source, self._pass, self.stages = source, stream_pass, source.stage_starts
        size, group, edges = _window_rows(source, stream_pass), most_rows or 1, {len(source)}
        for start, stop in pairwise([0, *self.stages, len(source)]):
            cut = EvenCut(stop - start, -(-(stop - start) // size))
            edges.update(start + cut.edge(part) // group * group for part in range(cut.parts))
        self.windows = list(pairwise(sorted(edges)))

    def keys(self, start: int, stop: int) -> Indices:
        return _keys(self._source, self._pass, start, stop)


def _window_rows(source: StreamSource, stream_pass: StreamPass) -> int:
    return min(plan.window_rows for plan in plans_of(source, stream_pass))


def _keys(source: StreamSource, stream_pass: StreamPass, start: int, stop: int) -> Indices:
    if isinstance(source, DatasetRows):
        return EpochOrder(source.plan(stream_pass), 0).rows(start, stop)
    assert isinstance(source, CountedMix)
    interleaving, parts = source.interleaving(stream_pass), parts_of(source, stream_pass)
    given = interleaving.given_before(start)
    which = interleaving.following(given, stop - start)
    keys = np.empty_like(which)
    for number, (part, first) in enumerate(zip(parts, given, strict=True)):
        if len(own := np.flatnonzero(which == number)):
            keys[own] = _keys(*part, first, first + len(own)) * len(parts) + number
    return keys


def _rows_at(source: StreamSource, stream_pass: StreamPass, keys: Indices) -> RowBuffer:
    if not len(keys):
        return SampleRows([])
    if isinstance(source, DatasetRows):
        return source.rows_at(stream_pass, keys)
    parts = parts_of(source, stream_pass)
    within, which = np.divmod(keys, len(parts))
    return MixedRows(which, [_rows_at(*part, within[which == number]) for number, part in enumerate(parts)])


def _widths_by_key(source: StreamSource, widths: Widths) -> Callable[[Indices], Indices]:
    if isinstance(source, DatasetRows):
        return widths.by_source_row(source.data)
    assert isinstance(source, CountedMix)
    return partial(_mixed_widths, [_widths_by_key(part, widths) for part in source.sources])


def _mixed_widths(parts: list[Callable[[Indices], Indices]], keys: Indices) -> Indices:
    (within, which), widths = np.divmod(keys, len(parts)), np.empty_like(keys)
    for number, of_part in enumerate(parts):
        own = np.flatnonzero(which == number)
        widths[own] = of_part(within[own])
    return widths


class TokenMixFeed(PassFeed):
    """A position is that of a `TokenEpoch`, with the size of the windows that it refers to."""

    def __init__(self, stream: Stream, settings: Settings, widths: Widths) -> None:
        super().__init__(stream, settings)
        assert isinstance(stream.source, CountedMix)
        self._source, first_pass = stream.source, self._pass(0, Shard(0, 1))
        plans = plans_of(self._source, first_pass)
        self._layout = "; ".join(
            [f"windows of {_window_rows(self._source, first_pass):,} rows", *self._layouts]
        )
        self._early = all(map(reads_single_rows, plans))
        self._most_batches = max(1, _MIX_READ_TOKENS // widths.budget.max_tokens) if self._early else None
        of_keys, varies = _widths_by_key(self._source, widths), any(plan.shuffle for plan in plans)
        self._epochs = _epochs(self._order, of_keys, widths, settings, varies=varies)

    def steps(self, ranks: Ranks) -> int:
        return self._epochs.steps(*ranks)

    def position(self, mark: tuple[TokenEpoch, int]) -> Position:
        rest, steps = mark
        return rest.position(steps) | {"layout": self._layout}

    def unstarted(self) -> Position:
        return _UNSTARTED | {"layout": self._layout}

    def check(self, position: Position) -> None:
        check_kind(position, self.settings)
        saved = position["layout"]
        own = self._layout if "; " in saved else self._layout.partition("; ")[0]  # as `PassFeed.check` does
        check_same({"block layout": saved}, {"block layout": own})

    def _order(self, number: int, most_rows: int | None) -> RowOrder:
        return _MixOrder(self._source, self._pass(number, Shard(0, 1)), most_rows)

    def _steps(self, stream_pass: StreamPass, position: Position, ranks: Ranks) -> Generator[Step]:
        rest = self._epochs.epoch(stream_pass.epoch or 0, position, ranks.world_size)
        steps, done = rest.steps(ranks.rank), 0

        def read(piece: Piece) -> BatchGroup:
            rows = _rows_at(self._source, stream_pass, piece.keys)
            return BatchGroup(rows, piece.sizes, piece.start + np.arange(len(rows)))

        pieces = rest.pieces(ranks.rank, early=self._early, most_batches=self._most_batches)
        with closing(read_ahead(map(read, pieces), 1)) as groups:
            for batch in (batch for group in groups for batch in group.singly()):
                done += 1
                yield Step(batch, 0, (rest, done) if done < steps else None)
