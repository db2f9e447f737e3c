"""The feed of a `Dataset`: joins the order, the ranks' shares, decoding and batching."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from rowfeed.arrays import Indices, row_bytes
from rowfeed.batch.batches import BatchGroup
from rowfeed.data.dataset import Dataset
from rowfeed.data.sources.clip_lengths import ClipLengths
from rowfeed.data.sources.row_reader import RowReader
from rowfeed.data.windows.reader import WindowReader, plan_for_rows
from rowfeed.data.windows.source import WindowSource
from rowfeed.data.wrappers import users_own
from rowfeed.errors import counted, printable, warn
from rowfeed.loader.delivery import batching
from rowfeed.loader.delivery.device import DeviceCopier
from rowfeed.loader.feeds import drawing
from rowfeed.loader.feeds.feed import Batches, Feed, Position, check_kind, scheduled
from rowfeed.loader.ranks import Ranks
from rowfeed.loader.settings import Settings
from rowfeed.loader.state import check_same
from rowfeed.order.epoch import EpochOrder, ReadRequest
from rowfeed.order.plan import ENOUGH_BLOCKS
from rowfeed.order.shares import RankShares, Schedule
from rowfeed.schema.features.packing import Packing

_MORE_BLOCKS_AHEAD = 8


class _EpochPart(NamedTuple):
    """The part of an epoch that one set of ranks works through."""

    shares: RankShares
    group: int | None  # the batch size that bucketing began the epoch with


class Work(NamedTuple):
    """What is left of one rank's epoch. `marks` has one for each batch but the last."""

    schedule: Schedule
    order: EpochOrder
    requests: Iterator[ReadRequest]
    marks: Iterable[Any]


class DatasetFeed(Feed):
    """A position is a log of (world size, progress), with the layout of the blocks that it refers to."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        super().__init__(settings)
        self._data = data
        self._runs_user_code = data.recipe.runs_user_code or settings.collate_fn is not None
        self._warned = False
        if settings.bucket and not any(field.ragged for field in data.fields.values()):
            raise ValueError(
                f"bucket=True groups rows by the length of their text or clip, but "
                f"{printable(data.origin.name)} has no text column. Open it with read_text, or with text= or "
                "audio=."
            )
        if settings.balance and isinstance(data.source, WindowSource):
            raise ValueError(
                "balance= needs one class for each sample, and a window has a label for each future row. "
                "Pass weights= with a number for each window, made from data.labels."
            )
        sampling = None
        if settings.weights is not None:
            sampling = drawing.by_weight(data, settings.weights)
        elif settings.balance:
            sampling = drawing.by_class(data, settings.balance)
        self._plan = data.plan(
            shuffle=settings.shuffle,
            seed=settings.seed,
            window=settings.window,
            block_size=settings.block_size,
            sampling=sampling,
            order_format=settings.order_format,
        )
        if isinstance(data.source, WindowSource):
            self._plan = plan_for_rows(self._plan, data.source)
        self._clip_lengths = ClipLengths.of(data.source, data.schema, settings.threads)
        self._layout = self._block_layout()

    def identity(self) -> dict[str, Any]:
        settings = self.settings
        drawn = self._plan.sampling.digest if self._plan.sampling else None
        return {
            "data": f"{self._data.fingerprint} ({counted(len(self._data), 'row')})",
            "window": settings.window,
            "block_size": settings.block_size,
            "bucket": bool(settings.bucket),
            "balance": drawn if isinstance(settings.balance, dict) else bool(settings.balance),
            "weights": None if settings.weights is None else drawn,
        }

    @property
    def order_format(self) -> int:
        return self._plan.oldest_format

    def steps(self, ranks: Ranks) -> int:
        return scheduled(RankShares(len(self._data), [], ranks.world_size), ranks.rank, self.settings).steps

    def position(self, mark: tuple[_EpochPart, int]) -> Position:
        part, progress = mark
        return {"log": part.shares.log(progress), "group": part.group, "layout": self._layout}

    def unstarted(self) -> Position:
        group = self.settings.batch_size if self.settings.bucket else None
        return {"log": [], "group": group, "layout": self._layout}

    def check(self, position: Position) -> None:
        check_kind(position, self.settings)
        check_same({"block layout": position["layout"]}, {"block layout": self._layout})

    def batches(self, epoch: int, position: Position, ranks: Ranks) -> Batches:
        return self._batches(epoch, position, ranks, None)

    def delivered(self, epoch: int, position: Position, ranks: Ranks) -> Batches:
        if self.settings.device and not self._runs_user_code:
            return self._batches(epoch, position, ranks, DeviceCopier(self.settings.device))
        return super().delivered(epoch, position, ranks)

    @property
    def orders_decoded_rows(self) -> bool:
        """Whether batches follow from lengths that only decoding tells, so that `row_batches` cannot."""
        return self.settings.bucket and not (self._clip_lengths or self.settings.max_tokens)

    def row_batches(self, epoch: int, position: Position, ranks: Ranks) -> Batches:
        """As `batches`, but each is only the numbers of the source's rows."""
        schedule, order, requests, marks = self._work(epoch, position, ranks)
        waiting: Indices = np.empty(0, np.int64)
        for step, mark in zip(range(schedule.steps), chain(marks, [None]), strict=False):
            (size,) = schedule.sizes(step, step + 1)
            while len(waiting) < size:
                request = next(requests)
                waiting = np.append(waiting, request.rows[order.delivery(request)])
            yield waiting[: 0 if mark is None and self.ends_idle(ranks) else size], mark
            waiting = waiting[size:]

    def _work(self, epoch: int, position: Position, ranks: Ranks) -> Work:
        size = self.settings.batch_size
        shares = RankShares(len(self._data), position["log"] if position else [], ranks.world_size)
        group = position["group"] if position else size if self.settings.bucket else None
        schedule = scheduled(shares, ranks.rank, self.settings)
        spans, world_size = shares.spans(ranks.rank, schedule.start, schedule.stop), shares.first_world_size
        self._warn_of_a_poor_order(world_size)
        if group and self._clip_lengths:
            order = EpochOrder(self._plan, epoch, world_size)
            requests = order.by_length(spans, group, self._clip_lengths)
        else:
            order = EpochOrder(self._plan, epoch, world_size, group)
            requests = order.requests(spans, self._early_rows(size))
        progress = range(shares.progress + size, shares.progress + schedule.steps * size, size)
        return Work(schedule, order, requests, zip(repeat(_EpochPart(shares, group)), progress))

    def _early_rows(self, batch_size: int) -> int:
        """On a network, a large batch read row by row takes as many requests as a window."""
        return 0 if self._plan.layout.concurrency and batch_size > ENOUGH_BLOCKS else batch_size

    def _reader_of(self, order: EpochOrder, requests: Iterator[ReadRequest]) -> RowReader:
        data = self._data
        seeded = self._runs_user_code or data.origin.augments
        if isinstance(data.source, WindowSource):
            return cast(RowReader, WindowReader(data.source, order, requests, seeded))
        has_media = bool(data.schema.media_columns)
        return RowReader(data.source, data.fields, order, requests, self.settings.threads, seeded, has_media)

    def _batches(self, epoch: int, position: Position, ranks: Ranks, copier: DeviceCopier | None) -> Batches:
        if not len(self._data):
            return
        schedule, order, requests, marks = self._work(epoch, position, ranks)
        if schedule.steps:
            reader = self._reader_of(order, requests)
            groups = batching.groups(reader, schedule, self._waiting_bytes(copier))
            yield from self._made(reader, groups, marks, copier)

    def _waiting_bytes(self, copier: DeviceCopier | None) -> int:
        """Of a row that is read ahead. Blocks wait in their window, so many can bridge a change of it."""
        stay = self._data.schema.feature(Packing) and not (copier or self._runs_user_code)
        return -(-row_bytes(self._data.fields) // (_MORE_BLOCKS_AHEAD if stay else 1))

    def _made(
        self,
        reader: RowReader,
        groups: Iterator[BatchGroup],
        marks: Iterable[Any],
        copier: DeviceCopier | None,
    ) -> Batches:
        """A batch for each mark, and then the last. It closes the reader that `groups` come from."""
        recipe = replace(self._data.recipe, long_rows=self.settings.long_rows)
        if self._runs_user_code:
            batches = batching.user_batches(groups, recipe, self.settings, users_own(self._data))
        else:
            batches = batching.native_batches(groups, recipe, copier)
        try:
            for mark in marks:
                yield next(batches), mark
            yield next(batches), None
        finally:
            # The reader first: the thread that makes batches may be waiting for a whole window.
            reader.close()
            batches.close()

    def _block_layout(self) -> str | None:
        matters = self._plan.by_blocks(1) or self.settings.bucket or self.settings.max_tokens
        return self._plan.block_layout if matters else None

    def _warn_of_a_poor_order(self, world_size: int) -> None:
        plan, name = self._plan, printable(self._data.origin.name)
        if self._warned:
            return
        self._warned = True
        if blocks := plan.poorly_mixed(world_size):
            remedy = "Call .cache() on the data, which stores it in small blocks"
            if not plan.layout.whole_blocks:
                remedy = 'Pass a smaller block_size= or shuffle="full"'
            enough = min(ENOUGH_BLOCKS * plan.block_rows, len(plan.view)) * plan.row_bytes
            warn(
                f"{name}: a shuffle window holds only {counted(blocks, 'block')} of up to "
                f"{counted(plan.block_rows, 'row')}, so batches are poorly mixed if the file is sorted. "
                f"{remedy}, or raise window= (in bytes) to {enough:_}."
            )
        elif plan.rereads_blocks():
            warn(
                f"{name}: drawing single rows decodes a block of up to {counted(plan.block_rows, 'row')} for "
                "each, which is slow. Call .cache() on the data, which stores it in small blocks."
            )
