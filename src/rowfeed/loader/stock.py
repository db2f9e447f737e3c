"""A `Loader` in the shape of a stock `DataLoader`, for trainers that accept nothing else."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from copy import copy
from typing import Any, NoReturn

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from rowfeed.batch.transforms import unchanged
from rowfeed.data.stock.caller import Caller
from rowfeed.loader.ranks import Ranks


class _Batches(IterableDataset[Any]):
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __iter__(self) -> Iterator[Any]:
        if (worker := get_worker_info()) and worker.num_workers > 1:
            raise ValueError(
                "each worker of this DataLoader would give all of the Loader's batches. Ask the Loader for "
                "them instead: rowfeed.Loader(data, batch_size, num_workers=N).as_dataloader()."
            )
        batches: Generator[Any] = iter(self.loader)
        accelerate = sys.modules.get("accelerate.state")
        if accelerate and accelerate.is_initialized():
            return _Accumulating(self.loader).over(batches, accelerate.GradientState())
        return batches

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)


class _CountedBatches(_Batches):
    """Trainers look for the method, not for whether it works."""

    def __len__(self) -> int:
        return len(self.loader)


class _Accumulating:
    """Tells Accelerate's `accumulate` of an epoch's last batch, as the loaders that it prepares do."""

    remainder = -1  # no rank was padded

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    @property
    def end_of_dataloader(self) -> bool:
        return has_ended(self._loader)

    def over(self, batches: Generator[Any], gradient_state: Any) -> Iterator[Any]:
        gradient_state._add_dataloader(self)
        try:
            with closing(batches):
                yield from batches
        finally:
            gradient_state._remove_dataloader(self)


class _OwnGenerator(torch.Generator):
    """Keeps a `DataLoader` from drawing on the global one. torch's own cannot be sent to a spawned rank."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


def loader_within(stock: Any) -> Any:
    """The `Loader` that `stock_loader` wrapped, or `stock` itself if it is anything else."""
    batches = getattr(stock, "dataset", None)
    return batches.loader if isinstance(batches, _Batches) else stock


def has_ended(loader: Any) -> bool:
    """Whether the batch that it handed over last was known to end its epoch."""
    latest = loader._progress.latest
    return bool(latest and latest.mark is None)


@contextmanager
def standing_in(loader: Any) -> Iterator[Callable[[], Any]]:
    """For a loop that can bear a batch of no rows. Gives what returns, after one, a batch to run instead."""
    loader._takes_stand_ins = True
    try:
        yield lambda: loader._progress.latest.stand_in
    finally:
        del loader._takes_stand_ins


def frozen(loader: Any) -> Any:
    """A copy that keeps the state of this moment. Unlike `state_dict`, it asks nothing of other ranks."""
    kept = copy(loader)
    kept._progress = loader._progress.held()
    return kept


def unshared(loader: Any) -> Any:
    """A copy that gives all the rows on every rank."""
    whole = copy(loader)
    whole._rank, whole._world_size = 0, 1
    return whole


def stock_loader(loader: Any, *, counted: bool) -> DataLoader[Any]:
    batches = _CountedBatches(loader) if counted else _Batches(loader)
    stock = DataLoader(batches, batch_size=None, collate_fn=unchanged, generator=_OwnGenerator())
    # On the instance, since trainers rebuild a subclass of `DataLoader` from its parts.
    for method in ("state_dict", "load_state_dict", "set_epoch"):
        setattr(stock, method, getattr(loader, method))
    # Without this mark, Accelerate's `prepare` would share out rank 0's batches and lose all others.
    vars(stock).update(_is_accelerate_prepared=True, __getitems__=refuse_as_dataset)
    return stock


def refuse_empty_batches(loader: Any, taker: str) -> None:
    """On all ranks alike, so that none is left waiting."""
    if loader._feed.ends_idle(Ranks(0, loader.world_size)):  # the first rank is the first to go short
        raise ValueError(
            f"The last step of each epoch has fewer rows than the {loader.world_size} ranks, and {taker} "
            "cannot take a batch of none. Pass drop_last=True, or another global_batch_size=."
        )


def refuse_as_dataset(indices: object) -> NoReturn:
    raise TypeError(
        "a Loader gives batches, so it cannot be a DataLoader's data set, or Trainer's train_dataset=. Pass "
        "the Dataset or Stream itself; or, in a subclass of Trainer, have get_train_dataloader() return "
        "loader.as_dataloader()."
    )


def check_caller(caller: Caller, ranks: Ranks, *, is_within_epoch: bool) -> None:
    """Refuse the ways in which Accelerate would lose or repeat a loader's rows."""
    if ranks.world_size > 1 and (caller.slicer is not None or caller.dispatcher is not None):
        raise ValueError(
            "Accelerate is sharing out the batches of a Loader that has taken its rank's share already, so "
            "most rows would be lost. Give it loader.as_dataloader() itself, with nothing wrapped round it: "
            "accelerator.prepare(loader.as_dataloader())."
        )
    if caller.skips and is_within_epoch:
        raise ValueError(
            "this Loader goes on from its loaded state, and skip_first_batches would drop the next "
            f"{caller.skips:,} batches as well. Iterate over loader.as_dataloader() itself; with Trainer, "
            "pass ignore_data_skip=True."
        )
