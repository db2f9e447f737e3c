"""From what a trainer wants to how a stream is read for it."""

from dataclasses import replace

from rowfeed.data.stock.caller import Caller
from rowfeed.data.stock.model_arguments import collator_name
from rowfeed.data.stock.passes import Reading
from rowfeed.data.streams.source import StreamSource
from rowfeed.errors import printable


def reading_for(caller: Caller | None, stream: object, source: StreamSource, rank: int, size: int) -> Reading:
    """`rank` and `size` are this process's place in its job."""
    if caller is None:
        return Reading(rank, size)
    slicer, dispatcher, loader = caller.slicer, caller.dispatcher, caller.data_loader
    if slicer is not None:
        rank, size = slicer.process_index, slicer.num_processes
    elif dispatcher is not None and getattr(dispatcher, "submesh_tp", None):
        rank, size = 0, 1  # its ranks hold parts of one model, and all get the same batch
    is_shared = slicer is not None or dispatcher is not None
    if is_shared and source.finds_own_share:
        raise ValueError(
            f"{printable(source.name)} divides itself among the ranks, and Accelerate would divide it again. "
            "Give the trainer rowfeed.Loader(stream, batch_size).as_dataloader(), which it leaves alone."
        )
    reading = Reading(rank, size, all_read_alike=is_shared, evaluates=caller.evaluates)
    is_own = caller.is_direct and getattr(loader if slicer is None else slicer, "dataset", None) is stream
    if is_own:
        reading = _dealt(caller, source, reading)
        follows_epoch = reading.by_accelerate or reading.dealing is not None or not caller.only_counts
    else:
        follows_epoch = slicer is not None or caller.transformers_trainer is not None
    reading = replace(
        reading, doubts=(*_doubts(caller, reading, source), *caller.doubts(size, source.repeatable))
    )
    if follows_epoch:
        return replace(reading, epoch=caller.epoch, salt=caller.salt, epoch_is_a_count=caller.only_counts)
    return replace(reading, salt=caller.epoch)


def _dealt(caller: Caller, source: StreamSource, reading: Reading) -> Reading:
    """For a stream that is the data set of the trainer's own `DataLoader`."""
    slicer, dispatcher, loader = caller.slicer, caller.dispatcher, caller.data_loader
    reading = replace(
        reading,
        batch_size=loader.batch_size or 1,
        drop_last=loader.drop_last,
        batches_done=caller.batches_done,
        by_accelerate=hasattr(caller.accelerate_loader, "iteration"),
        collator=collator_name(loader),
    )
    if dispatcher is not None:
        steps = 1 if dispatcher.split_batches else reading.world_size
        return replace(reading, dealing="dispatcher", batches_in_step=steps)
    if slicer is not None:
        # It fills the last step with rows from the first. With one row a step, that is never short.
        slicer.batch_size, slicer.split_batches = 1, False
        return replace(reading, dealing="slicer")
    needs_equal_steps = reading.world_size > 1 and not caller.evaluates
    needs_file_order = reading.by_accelerate and caller.evaluates and loader.num_workers > 1  # to predict
    if (needs_equal_steps or needs_file_order) and not source.makes_own_share:
        return replace(reading, dealing="here", all_read_alike=True)
    return reading


def _doubts(caller: Caller, reading: Reading, source: StreamSource) -> list[str]:
    advice = "rowfeed.Loader(data, batch_size).as_dataloader()"
    if (
        reading.batch_size is None
        and reading.world_size > 1
        and not (reading.all_read_alike or caller.evaluates)
    ):
        return [
            f"{printable(source.name)} is read from within other code, so its ranks' shares may end at "
            f"different steps, and the trainer may then hang. With {advice} they stop together."
        ]
    if reading.batches_done and caller.epoch and caller.data_loader.persistent_workers:
        return [
            "Persistent workers count a stream's epochs by themselves, and may have counted otherwise before "
            f"this resume, so some of this epoch's rows may come twice. {advice} resumes exactly."
        ]
    return []
