"""A user's `DataLoader`: its parts, and the state between passes that a resume must bring back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import torch
from torch.utils.data import ChainDataset, DataLoader, IterableDataset

from rowfeed.data.stream import Stream
from rowfeed.data.wrappers import wrapped_by
from rowfeed.loader.batch_sampler import BatchSampler
from rowfeed.loader.delivery.processes import workers_tied_to_parent
from rowfeed.loader.loader import Loader
from rowfeed.loader.ranks import find_ranks
from rowfeed.order.seeds import derive


class SampledBatches:
    """A `DataLoader` over a `BatchSampler`, with the sampler's state at the last batch handed over."""

    def __init__(self, batches: DataLoader[Any], sampler: BatchSampler) -> None:
        self._batches, self._sampler, self._done = batches, sampler, 0
        iter(sampler)  # so that the count is not taken for one of an earlier loop

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[Any]:
        self._done = 0
        seed = derive(torch.initial_seed(), self.state_dict()["epoch"], find_ranks().rank)
        # Starting draws a seed for the workers. Within an epoch, that would shift a resumed run's draws.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            batches = start(self._batches)
        return self._counted(batches)

    def set_epoch(self, epoch: int) -> None:
        self._sampler.set_epoch(epoch)
        self._done = 0

    def state_dict(self) -> dict[str, Any]:
        return self._sampler.state_dict(self._done)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._sampler.load_state_dict(state)
        self._done = 0

    def _counted(self, batches: Iterator[Any]) -> Iterator[Any]:
        end = object()
        while (batch := next(batches, end)) is not end:
            self._done += 1
            yield batch


def start(batches: Iterable[Any]) -> Iterator[Any]:
    """Begin a pass. The workers of a stock `DataLoader` then bear a signal as a `Loader`'s do."""
    with workers_tied_to_parent(batches):
        return iter(batches)


def close(iterator: Iterator[Any], batches: object) -> None:
    """Stop the threads of an unfinished pass. A user's own iterator is theirs to go on with."""
    if iterator is not batches and hasattr(iterator, "close"):
        iterator.close()


def count_steps(batches: Any) -> int | None:
    try:
        return len(batches)
    except (TypeError, NotImplementedError):
        return None


def has_own_loop(loader: DataLoader[Any]) -> bool:
    """A subclass may make one iterator for good, over a sampler that repeats without end."""
    return type(unprepared(loader)).__iter__ is not DataLoader.__iter__


def own_sampler(batches: object) -> BatchSampler | None:
    sampler = getattr(batches, "batch_sampler", None)
    return sampler if isinstance(sampler, BatchSampler) else None


def index_sampler(loader: Any) -> Any:
    """What it draws on for each batch. Beside a `batch_sampler`, its `sampler` is an unused default."""
    batches = getattr(loader, "batch_sampler", None)
    return getattr(loader, "sampler", None) if batches is None else batches


def row_sampler(loader: Any) -> Any:
    """What chooses the rows, under any of torch's batch samplers, which only group them."""
    sampler = index_sampler(loader)
    while type(sampler) is torch.utils.data.BatchSampler:
        sampler = sampler.sampler
    return sampler


def samplers_of(loader: object) -> list[Any]:
    """Its samplers and those within them, each once, the outermost first."""
    found, holders = dict[int, Any](), [loader]
    while holders:
        holder = holders.pop(0)
        for part in (getattr(holder, name, None) for name in ("sampler", "batch_sampler")):
            if part is not None and id(part) not in found:
                found[id(part)] = part
                holders.append(part)
    return list(found.values())


def unprepared(loader: DataLoader[Any]) -> DataLoader[Any]:
    """The one that does the reading for a loader from Accelerate's `prepare`, or else `loader` itself."""
    inner: DataLoader[Any] = vars(loader).get("base_dataloader", loader)
    return inner


def changed_loader(loader: DataLoader[Any], **changes: Any) -> DataLoader[Any]:
    """A copy of any class of `DataLoader` with other parts, and with no workers running yet."""
    other = object.__new__(type(loader))
    if (inner := unprepared(loader)) is not loader:
        vars(other).update(vars(loader), base_dataloader=changed_loader(inner, **changes))
        return other
    if changes.get("num_workers") == 0:
        changes |= {"persistent_workers": False, "timeout": 0}
    vars(other).update(vars(loader), _iterator=None, **changes)
    return other


def rows_under(data: Any) -> Any:
    """A loader's data set, or else `data` itself."""
    return data.dataset if isinstance(data, Loader | DataLoader) else data


def over_rows(data: Any, rows: Any, **stock_changes: Any) -> Any:
    """`data` with `rows` in place of its `rows_under`. `stock_changes` apply only to a `DataLoader`."""
    if isinstance(data, DataLoader):
        return changed_loader(data, dataset=rows, **stock_changes)
    return data._varied(rows) if isinstance(data, Loader) else rows


def first_epochs(batches: object) -> list[int | None]:
    """For each part that has `set_epoch`, the epoch that its first pass is to be, or None if it is unknown.

    A loader and its `sampler` count from 0. Parts within them count on from what the user has set.
    """
    outer = (batches, getattr(batches, "sampler", None))
    found = [
        0 if any(part is one for one in outer) else getattr(part, "epoch", getattr(part, "_epoch", ...))
        for part in _with_epochs(batches)
    ]
    return [int(epoch or 0) if isinstance(epoch, Integral | None) else None for epoch in found]


def name_epoch(batches: object, firsts: Sequence[int | None], passes: int) -> None:
    """Call each `set_epoch` within `batches`. A part whose epoch is unknown keeps it for the first pass."""
    for part, first in zip(_with_epochs(batches), firsts, strict=False):
        if passes or first is not None:
            part.set_epoch((first or 0) + passes)


def _with_epochs(batches: object) -> list[Any]:
    """An outer one comes later, so that it has the last word."""
    leaves_it = isinstance(batches, DataLoader) and not hasattr(batches, "set_epoch")
    own = _own_iterables(getattr(batches, "dataset", None)) if leaves_it else []
    return [part for part in reversed([batches, *samplers_of(batches), *own]) if hasattr(part, "set_epoch")]


def count_passes(batches: object, passes: int) -> None:
    """A stream that is read in this process takes its order from its count of passes."""
    if isinstance(batches, DataLoader) and isinstance(batches.dataset, Stream) and not batches.num_workers:
        batches.dataset._passes = passes


def _own_iterables(data: object) -> list[Any]:
    """A `Stream` counts its passes itself. Once named, an epoch would hold for the user's later loops too."""
    if isinstance(data, Stream) or not isinstance(data, IterableDataset):
        return []
    parts = wrapped_by(data) if isinstance(data, ChainDataset) else []
    return [data, *(own for part in parts for own in _own_iterables(part))]


def resumable(batches: Any) -> Any:
    """`batches`, with a state if their order comes from a `BatchSampler`."""
    if (sampler := own_sampler(batches)) is None:
        return batches
    if not getattr(batches, "in_order", True):
        raise ValueError(
            "With in_order=False, a count of batches does not tell which are done. Leave it out."
        )
    return SampledBatches(batches, sampler)


def generator_states(batches: object) -> list[torch.Tensor]:
    return [generator.get_state() for generator in _generators(batches)]


def restore_loader(batches: object, states: Sequence[torch.Tensor], *, has_run: bool) -> None:
    """This may draw from the global generators, so restore those afterwards."""
    persists = isinstance(batches, DataLoader) and batches.persistent_workers
    if has_run and persists and not isinstance(getattr(batches, "dataset", None), IterableDataset):
        # Only the pass that starts the workers draws a seed for them, which would shift all later draws.
        start(batches)  # type: ignore[arg-type]
    for generator, state in zip(_generators(batches), states, strict=False):
        generator.set_state(state)


def _generators(batches: object) -> list[torch.Generator]:
    """A `DataLoader` or its sampler may shuffle with a `generator=` of its own."""
    inner = getattr(getattr(batches, "batch_sampler", None), "sampler", None)
    parts = (batches, getattr(batches, "sampler", None), inner)
    found = (getattr(part, "generator", None) for part in parts)
    return [generator for generator in found if isinstance(generator, torch.Generator)]
