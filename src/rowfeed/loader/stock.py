"""A `Loader` in the shape of a stock `DataLoader`, for trainers that accept nothing else."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from rowfeed.loader.delivery.workers import unchanged


class _Batches(IterableDataset[Any]):
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __iter__(self) -> Iterator[Any]:
        batches: Iterator[Any] = iter(self.loader)
        return batches

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)


class _CountedBatches(_Batches):
    """Trainers look for the method, not for whether it works."""

    def __len__(self) -> int:
        return len(self.loader)


def loader_within(stock: Any) -> Any:
    """The `Loader` that `stock_loader` wrapped, or `stock` itself if it is anything else."""
    batches = getattr(stock, "dataset", None)
    return batches.loader if isinstance(batches, _Batches) else stock


def stock_loader(loader: Any, *, counted: bool) -> DataLoader[Any]:
    batches = _CountedBatches(loader) if counted else _Batches(loader)
    stock = DataLoader(batches, batch_size=None, collate_fn=unchanged, generator=torch.Generator())
    # On the instance, since trainers rebuild a subclass of `DataLoader` from its parts.
    for method in ("state_dict", "load_state_dict", "set_epoch"):
        setattr(stock, method, getattr(loader, method))
    # Without this mark, Accelerate's `prepare` would share out rank 0's batches and lose all others.
    vars(stock)["_is_accelerate_prepared"] = True
    return stock
