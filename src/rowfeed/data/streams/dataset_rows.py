"""A `Dataset` read as a stream, to be mixed or packed."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from copy import copy
from typing import Any

from rowfeed.arrays import Indices
from rowfeed.batch.batches import GROUP_BYTES, SOURCE_ROW, BatchRecipe
from rowfeed.batch.pictures import gets_pictures
from rowfeed.batch.rows import ArrayRows, RowBuffer
from rowfeed.data.dataset import Dataset
from rowfeed.data.sources.row_reader import RowReader
from rowfeed.data.stream import Stream
from rowfeed.data.streams.parts import SplitsItself
from rowfeed.data.streams.source import CountedSource, StreamPass, StreamSource
from rowfeed.errors import counted, printable, warn
from rowfeed.order.epoch import EpochOrder, ReadRequest
from rowfeed.order.plan import Plan
from rowfeed.table.token_store import is_flat


def as_stream(data: Dataset) -> Stream:
    return Stream(DatasetRows(data), data.recipe.transforms)


class OfDataset(StreamSource):
    """A stream of a data set's rows, which is described as the data set is."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self.schema, self.name, self.fingerprint = data.schema, data.origin.name, data.fingerprint
        self.bad_rows, self.files = data.bad_rows, data.origin.table.files
        self.has_flat_files = is_flat(data.source)

    @property
    def remade(self) -> Sequence[object]:
        return [self._data.origin.table]


class DatasetRows(OfDataset, CountedSource, SplitsItself):
    """Rows come in the order that a `Loader` on one rank would give them."""

    def __len__(self) -> int:
        return len(self._data)

    @property
    def data(self) -> Dataset:
        return self._data

    @property
    def recipe(self) -> BatchRecipe:
        return self._data.recipe

    def span(self, stream_pass: StreamPass, start: int, stop: int) -> Generator[RowBuffer]:
        plan = self.plan(stream_pass)
        order = EpochOrder(plan, 0)
        requests = order.requests([(start, stop)], stream_pass.chunk_rows)
        with closing(self.reader(stream_pass, order, requests)) as reader:
            while start < stop:
                count = min(reader.at_hand(), max(stream_pass.chunk_rows, GROUP_BYTES // plan.row_bytes))
                start += count
                yield self.taken(reader, count)

    def rows_at(self, stream_pass: StreamPass, rows: Indices) -> RowBuffer:
        """These rows of the data set's source."""
        order, request = EpochOrder(self.plan(stream_pass), 0), ReadRequest.of(rows, 0)
        with closing(self.reader(stream_pass, order, iter([request]))) as reader:
            return self.taken(reader, len(rows))

    def parts(self, fractions: Sequence[float], **options: Any) -> list[StreamSource]:
        return [*map(DatasetRows, self._data.split(*fractions, **options))]

    def oldest_format(self, stream_pass: StreamPass) -> int:
        return self.plan(stream_pass).oldest_format

    def block_layouts(self, stream_pass: StreamPass) -> list[str]:
        plan = self.plan(stream_pass)
        return [plan.block_layout] if plan.follows_layout else []

    def without_augmentation(self) -> "DatasetRows":
        return DatasetRows(self._data.without_augmentation())

    def for_transform(self, is_given: bool) -> "DatasetRows":
        if not gets_pictures(self.schema) or is_given == (self.recipe.transforms.transform is not None):
            return self
        # The stream applies its own. This one only has the data set give pictures in place of tensors.
        return DatasetRows(self._data.with_transform(copy if is_given else None))

    def plan(self, stream_pass: StreamPass) -> Plan:
        return self._data.plan(
            shuffle=stream_pass.shuffle,
            seed=stream_pass.share_seed,
            window=stream_pass.window,
            block_size=stream_pass.block_size,
            order_format=stream_pass.order_format,
        )

    def reader(
        self, stream_pass: StreamPass, order: EpochOrder, requests: Iterator[ReadRequest]
    ) -> RowReader:
        if blocks := order.plan.poorly_mixed(1):
            warn(
                f"{printable(self.name)}: a shuffle window holds only {counted(blocks, 'block')}, so batches "
                "are poorly mixed if the file is sorted. Raise window=, or call .cache() on the data."
            )
        data, threads = self._data, max(stream_pass.threads, order.plan.layout.concurrency)
        seeded = data.recipe.runs_user_code or data.origin.augments
        return RowReader(data.source, data.fields, order, requests, threads, seeded)

    def taken(self, reader: RowReader, count: int) -> ArrayRows:
        arrays, numbers, _ = reader.take(count)
        return ArrayRows(arrays | {SOURCE_ROW: numbers} if self.recipe.runs_user_code else arrays)
