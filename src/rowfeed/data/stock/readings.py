"""From what a trainer wants to how a stream is read for it."""

import os
from dataclasses import replace
from weakref import ref

from rowfeed.data.stock.callers import Caller
from rowfeed.data.stock.model_arguments import collator_name
from rowfeed.data.stock.passes import Reading
from rowfeed.data.streams.source import StreamSource
from rowfeed.errors import printable


def reading_for(caller: Caller | None, stream: object, source: StreamSource, rank: int, size: int) -> Reading:
    """`rank` and `size` are this process's place in its job."""
    if caller is None:
        return Reading(rank, size)
    if not source.repeatable:
        caller.warn_of_a_lost_peek()
    slicer, dispatcher, loader = caller.slicer, caller.dispatcher, caller.data_loader
    if slicer is not None:
        rank, size = slicer.process_index, slicer.num_processes
    elif dispatcher is not None and getattr(dispatcher, "submesh_tp", None):
        size = 1  # its ranks hold parts of one model, and all get the same batch
    is_shared = slicer is not None or dispatcher is not None
    reading = Reading(
        rank % size,
        size,
        epoch=caller.epoch,
        salt=caller.updates,
        epoch_is_a_count=caller.only_counts,
        all_read_alike=is_shared,
        evaluates=caller.evaluates,
    )
    if is_shared and source.finds_own_share:
        raise ValueError(
            f"{printable(source.name)} divides itself among the ranks, and Accelerate would divide it again. "
            "Give the trainer rowfeed.Loader(stream, batch_size).as_dataloader(), which it leaves alone."
        )
    if getattr(slicer if slicer is not None else loader, "dataset", None) is not stream:
        return reading
    reading = replace(
        reading,
        batch_size=loader.batch_size or 1,
        drop_last=loader.drop_last,
        batches_done=caller.batches_done,
        collator=collator_name(loader),
    )
    if dispatcher is not None:
        steps = 1 if dispatcher.split_batches else size
        return replace(reading, dealing="dispatcher", batches_in_step=steps, all_read_alike=True)
    if slicer is not None:
        # It fills the last step with rows from the first. With one row a step, that is never short.
        slicer.batch_size, slicer.split_batches = 1, False
        return replace(reading, dealing="slicer")
    if size > 1 and not source.makes_own_share:
        return replace(reading, dealing="here", all_read_alike=True)
    return reading


class Repeats:
    """Counts a process's passes for which a trainer named one epoch. Derived streams share the count."""

    def __init__(self) -> None:
        self._last: object = None
        self._count = 0

    def told_apart(self, reading: Reading, caller: Caller | None, *, in_worker: bool) -> Reading:
        assert reading.epoch is not None
        # Ranks must agree on the count, though a dispatcher reads on only one of them.
        loader = caller and caller.accelerate_loader
        this = os.getpid(), reading.epoch, None if loader is None else ref(loader)
        self._last, self._count = this, self._count + 1 if this == self._last else 0
        if reading.batch_size is None:  # a user's wrapper may go through the stream many times
            return replace(reading, salt=reading.salt + self._count)
        if in_worker and self._count:  # a persistent one still sees the trainer as it stood at first
            return replace(reading, epoch=reading.epoch + self._count, batches_done=0)
        return reading

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()
