"""The state that a user's `DataLoader` keeps from one pass to the next, which a resume must bring back."""

from collections.abc import Sequence

import torch
from torch.utils.data import DataLoader, IterableDataset

from rowfeed.loader.delivery.processes import workers_tied_to_parent


def generator_states(batches: object) -> list[torch.Tensor]:
    return [generator.get_state() for generator in _generators(batches)]


def restore_loader(batches: object, states: Sequence[torch.Tensor], *, has_run: bool) -> None:
    """This may draw from the global generators, so restore those afterwards."""
    persists = isinstance(batches, DataLoader) and batches.persistent_workers
    if has_run and persists and not isinstance(getattr(batches, "dataset", None), IterableDataset):
        # Only the pass that starts the workers draws a seed for them, which would shift all later draws.
        with workers_tied_to_parent(batches):
            iter(batches)  # type: ignore[call-overload]
    for generator, state in zip(_generators(batches), states, strict=False):
        generator.set_state(state)


def _generators(batches: object) -> list[torch.Generator]:
    """A `DataLoader` or its sampler may shuffle with a `generator=` of its own."""
    inner = getattr(getattr(batches, "batch_sampler", None), "sampler", None)
    parts = (batches, getattr(batches, "sampler", None), inner)
    found = (getattr(part, "generator", None) for part in parts)
    return [generator for generator in found if isinstance(generator, torch.Generator)]
