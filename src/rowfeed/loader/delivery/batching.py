"""Cutting decoded rows into batches, on the thread or in the process where each kind of work belongs."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from rowfeed.arrays import Arrays, sliced
from rowfeed.batch.batches import Finisher, Function
from rowfeed.data.sources.row_reader import DecodedRows, RowReader
from rowfeed.loader.delivery.device import BatchCopy, DeviceCopier, apart
from rowfeed.loader.delivery.workers import in_workers
from rowfeed.loader.settings import Settings
from rowfeed.order.shares import Schedule
from rowfeed.schema.features.collation import assemble, to_tensors
from rowfeed.schema.schema import Schema
from rowfeed.stages import stage
from rowfeed.threads import read_ahead

_RUN_BYTES = 2 << 20  # a batch that a user keeps holds on to its whole run
_RUN_BATCHES = 512
_MANY_BATCHES = 32
_RUNS_AHEAD = 3


class BatchGroup(NamedTuple):
    """The rows of several batches. Work for each batch in Python is dear, so they travel together."""

    rows: DecodedRows
    sizes: list[int]

    def spans(self) -> Iterator[tuple[int, int]]:
        return pairwise(accumulate(self.sizes, initial=0))

    def batches(self) -> Iterator[Arrays]:
        return (sliced(self.rows.arrays, *span) for span in self.spans())


def runs(reader: RowReader, schedule: Schedule, row_bytes: int) -> Iterator[BatchGroup]:
    most = max(1, min(_RUN_BATCHES, _RUN_BYTES // (row_bytes * schedule.batch_size)))
    step = 0
    while step < schedule.steps:
        count = min(most, schedule.steps - step, max(1, reader.at_hand() // schedule.batch_size))
        sizes = schedule.sizes(step, step + count)
        yield BatchGroup(reader.take(sum(sizes)), sizes)
        step += count


def native_batches(runs: Iterator[BatchGroup], schema: Schema) -> Generator[Any, None, None]:
    """Batches that need none of a user's code, and so can be finished ahead on another thread."""

    def finished(run: BatchGroup) -> list[Any]:
        with stage("collate", sum(run.sizes)):
            if schema.text or len(run.sizes) < _MANY_BATCHES:
                return [assemble(schema, to_tensors(schema, arrays)) for arrays in run.batches()]
            return _cut(assemble(schema, to_tensors(schema, run.rows.arrays)), run.sizes)

    with closing(read_ahead(map(finished, runs), _RUNS_AHEAD)) as ahead:
        for batches in ahead:
            yield from batches


def _cut(batch: Any, sizes: list[int]) -> list[Any]:
    """One large batch as many small ones, with no Python work for each."""
    if isinstance(batch, dict):
        return [dict(zip(batch, values, strict=True)) for values in _cut(tuple(batch.values()), sizes)]
    if isinstance(batch, tuple):
        return list(zip(*(_cut(part, sizes) for part in batch), strict=True))
    return apart(batch, sizes)


def device_batches(
    runs: Iterator[BatchGroup], schema: Schema, copier: DeviceCopier
) -> Generator[Any, None, None]:
    """The same, put together on the device, so that images travel as bytes."""

    def sent(run: BatchGroup) -> tuple[BatchCopy, list[int]]:
        with stage("collate", sum(run.sizes)):
            # Text is padded batch by batch. All else travels as one piece.
            parts = run.batches() if schema.text else [run.rows.arrays]
            tensors = [to_tensors(schema, arrays) for arrays in parts]
            return BatchCopy(copier, tensors), run.sizes

    with closing(read_ahead(map(sent, runs), _RUNS_AHEAD)) as ahead:
        for batch_copy, sizes in ahead:
            parts = batch_copy.receive()
            if not schema.text:
                parts = _cut(parts[0], sizes)
            for tensors in parts:
                yield assemble(schema, tensors)


def user_batches(
    runs: Iterator[BatchGroup], finisher: Finisher, settings: Settings
) -> Generator[Any, None, None]:
    """Batches that a user's code makes: in workers or on this thread, since it draws on global generators."""
    finish = _Finishing(finisher, settings.collate_fn)
    with closing(read_ahead(runs, _RUNS_AHEAD)) as ahead:
        jobs = (run.rows.part(*span) for run in ahead for span in run.spans())
        yield from in_workers(finish, jobs, settings) if settings.num_workers else map(finish, jobs)


@dataclass(frozen=True)
class _Finishing:
    finisher: Finisher
    collate_fn: Function | None

    def __call__(self, job: DecodedRows) -> Any:
        with stage("transform"):
            return self.finisher(*job, self.collate_fn)
