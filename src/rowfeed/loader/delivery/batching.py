"""Having batches made on the thread or in the process where each kind of work belongs."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from rowfeed.batch.batches import BatchGroup, BatchRecipe, batches, group_batches
from rowfeed.batch.rows import ArrayRows
from rowfeed.batch.transforms import Function
from rowfeed.data.sources.row_reader import RowReader
from rowfeed.loader.delivery.device import BatchCopy, DeviceCopier
from rowfeed.loader.delivery.workers import in_workers
from rowfeed.loader.settings import Settings
from rowfeed.order.shares import Schedule
from rowfeed.stages import stage
from rowfeed.threads import read_ahead

_GROUPS_AHEAD = 3


def groups(reader: RowReader, schedule: Schedule, row_bytes: int) -> Iterator[BatchGroup]:
    most = group_batches(row_bytes, schedule.batch_size)
    step = 0
    while step < schedule.steps:
        count = min(most, schedule.steps - step, max(1, reader.at_hand() // schedule.batch_size))
        sizes = schedule.sizes(step, step + count)
        arrays, numbers, seeds = reader.take(sum(sizes))
        yield BatchGroup(ArrayRows(arrays), sizes, numbers, seeds)
        step += count


def native_batches(
    groups: Iterator[BatchGroup], recipe: BatchRecipe, copier: DeviceCopier | None
) -> Generator[Any]:
    """Batches that need none of a user's code, and so can be made ahead on another thread."""

    def made(group: BatchGroup) -> Iterable[Any]:
        with stage("collate", sum(group.sizes)):
            return batches(recipe, group, send=partial(BatchCopy, copier) if copier else None)

    # Finished pictures are four times the size of those that the reader holds ahead.
    depth = 1 if recipe.schema.image and not copier else _GROUPS_AHEAD
    with closing(read_ahead(map(made, groups), depth)) as ahead:
        for ready in ahead:
            yield from ready


def user_batches(
    groups: Iterator[BatchGroup], recipe: BatchRecipe, settings: Settings, own: object
) -> Generator[Any]:
    """Batches that a user's code makes: in workers or on this thread, since it draws on global generators.

    `own` is their data set, if `recipe` reads one.
    """
    finish = partial(one_batch, recipe, settings.collate_fn)
    with closing(read_ahead(groups, _GROUPS_AHEAD)) as ahead:
        jobs = (one for group in ahead for one in group.singly())
        yield from in_workers(finish, jobs, settings, own) if settings.num_workers else map(finish, jobs)


def one_batch(recipe: BatchRecipe, collate_fn: Function | None, group: BatchGroup) -> Any:
    with nullcontext() if group.seeds is None else stage("transform"):
        (batch,) = batches(recipe, group, collate_fn)
    return batch
