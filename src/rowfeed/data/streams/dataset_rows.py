"""A `Dataset` read as a stream, to be mixed or packed."""

from collections.abc import Generator
from contextlib import closing
from itertools import pairwise
from typing import Any

from rowfeed.arrays import Arrays, Indices, allocate, concatenate, row_bytes, sliced, take
from rowfeed.batch.batches import Function, Seeds, Transforms
from rowfeed.batch.rows import ArrayRows, RowBuffer
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.source import CountedSource, StreamPass
from rowfeed.errors import counted, printable, warn
from rowfeed.order.epoch import EpochOrder, ReadRequest
from rowfeed.order.plan import Plan
from rowfeed.stages import stage
from rowfeed.threads import ordered_map

_ROW = "source row"


def as_stream(data: Dataset) -> Stream:
    return Stream(DatasetRows(data), data.finisher.steps)


class DatasetRows(CountedSource):
    """Rows come in the order that a `Loader` on one rank would give them."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self.schema, self.name, self.fingerprint = data.schema, data.source.name, data.fingerprint
        self.bad_rows, self.files = data.bad_rows, data.source.files

    def __len__(self) -> int:
        return len(self._data)

    def span(self, stream_pass: StreamPass, start: int, stop: int) -> Generator[RowBuffer, None, None]:
        data = self._data
        plan = Plan(
            data.view,
            data.source.layout,
            row_bytes(data.finisher.fields),
            shuffle=stream_pass.shuffle,
            seed=stream_pass.share_seed,
            window=stream_pass.window,
            block_size=stream_pass.block_size,
        )
        if blocks := plan.poorly_mixed(1):
            warn(
                f"{printable(self.name)}: a shuffle window holds only {counted(blocks, 'block')}, so batches "
                "are poorly mixed if the file is sorted. Raise window=, or call .cache() on the data."
            )
        order = EpochOrder(plan, 0)
        threads = max(stream_pass.threads, data.source.concurrency)
        requests = order.requests([(start, stop)], stream_pass.chunk_rows)
        yield from ordered_map(lambda request: self._read(plan, order, request, threads), requests, 1)

    def batch(
        self, rows: RowBuffer, steps: Transforms, numbers: Indices, seeds: Seeds, collate_fn: Function | None
    ) -> Any:
        assert isinstance(rows, ArrayRows)
        arrays = dict(rows.arrays)
        source_rows = arrays.pop(_ROW, numbers)
        return self._data.finisher(arrays, source_rows, seeds, collate_fn)

    def runs_user_code(self, steps: Transforms) -> bool:
        return self._data.finisher.runs_user_code

    def without_augmentation(self) -> "DatasetRows":
        return DatasetRows(self._data.without_augmentation())

    def _read(self, plan: Plan, order: EpochOrder, request: ReadRequest, threads: int) -> ArrayRows:
        finisher, rows = self._data.finisher, request.rows
        seeds = order.seeds(request) if finisher.source.augments else None
        buffer = allocate(finisher.fields, len(rows))

        def decode(span: tuple[int, int]) -> Arrays:
            out, part = sliced(buffer, *span), slice(*span)
            with stage("decode", len(rows[part])):
                finisher.read(rows[part], out, None if seeds is None else seeds[part])
            return {name: array for name, array in out.items() if name not in buffer}

        with closing(ordered_map(decode, pairwise(plan.cuts(rows, threads)), threads)) as ragged:
            decoded = buffer | concatenate(list(ragged))
        arrays = {name: decoded[name] for name in finisher.fields}
        if finisher.runs_user_code:
            arrays[_ROW] = rows
        return ArrayRows(take(arrays, order.delivery(request)))
