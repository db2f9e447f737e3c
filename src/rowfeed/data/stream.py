"""`Stream`: rows of unknown number, read from start to end."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from operator import index as as_integer
from typing import Any, Self

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from rowfeed.batch.batches import BatchGroup, BatchRecipe, samples_of
from rowfeed.batch.transforms import Function, Transforms
from rowfeed.checking import checked
from rowfeed.data.ranks import in_process_group, rank_and_world_size
from rowfeed.data.streams.source import Cursor, Shard, StreamPass, StreamSource
from rowfeed.errors import DataWarning, printable
from rowfeed.order.seeds import derive
from rowfeed.schema.schema import Schema
from rowfeed.table.bad_rows import BadRow
from rowfeed.threads import default_threads

_SAMPLES_AT_ONCE = 32


class Stream(IterableDataset[Any]):
    """A torch `IterableDataset` of samples. Each rank and each `DataLoader` worker gets rows of its own.

    >>> stream = rf.read_csv("huge.csv", label="target", streaming=True)
    >>> for x, y in rf.Loader(stream, 256, shuffle=True): ...
    """

    def __init__(self, source: StreamSource, transforms: Transforms | None = None) -> None:
        self.source, self.transforms = source, transforms or Transforms()
        self.shuffle_seed: int | None = None
        self.open_by_old_rules: Callable[[], Stream] | None = None
        self._passes = 0
        self._parent_ranks: tuple[int, int] | None = None

    @property
    def schema(self) -> Schema:
        """The columns and how they are encoded. A generator's schema is empty."""
        return self.source.schema

    @property
    def bad_rows(self) -> Sequence[BadRow]:
        """The first of the rows that `on_error="skip"` has left out so far, in this process."""
        return self.source.bad_rows

    @property
    def recipe(self) -> BatchRecipe:
        return replace(self.source.recipe, transforms=self.transforms)

    def without_augmentation(self) -> Self:
        """This stream with no shuffle of its own, and with the images of a mix unaugmented."""
        return self._with(source=self.source.without_augmentation(), shuffle_seed=None)

    @checked
    def with_transform(self, transform: Function | None) -> Self:
        """This stream with `transform`, in place of any other, applied to each sample's `x`."""
        return self._with(transforms=replace(self.transforms, transform=transform))

    @checked
    def map(self, function: Function) -> Self:
        """This stream with each batch replaced by `function(batch)`."""
        return self._with(transforms=replace(self.transforms, maps=(*self.transforms.maps, function)))

    @checked
    def shuffle(self, *, seed: int = 0) -> Self:
        """This stream in a new order each epoch, for a stock `DataLoader`, which cannot shuffle one.

        >>> DataLoader(stream.shuffle(), batch_size=32, num_workers=4)
        """
        return self._with(shuffle_seed=as_integer(seed))

    def by_old_rules(self) -> Self | None:
        """This stream as `compat="0.1"` reads it, if it came from a reader and can be read again."""
        if self.open_by_old_rules is None:
            return None
        with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(ValueError):
            return self._with(source=self.open_by_old_rules().source)
        return None

    def __iter__(self) -> Iterator[Any]:
        # Counted here, since persistent workers see no change that is made in the parent.
        self._passes += 1
        rank, world_size = self._ranks()
        self.source.check_ranks(world_size)
        worker = get_worker_info()
        index, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        # Workers that are started anew count from nought, but share a seed that torch draws each epoch.
        seed = derive(self._passes, worker.seed - worker.id if worker else 0)
        stream_pass = StreamPass(
            Shard(rank * workers + index, world_size * workers),
            seed,
            # Ranks agree on neither of those, so each keeps its rows from epoch to epoch.
            share_seed=seed if world_size == 1 else 0,
            own_random_state=worker is not None,
            chunk_rows=_SAMPLES_AT_ONCE if self.source.repeatable else 1,
            threads=max(1, default_threads() // workers),
        )
        return self._iterate(stream_pass.shuffled_by(self.shuffle_seed))

    def _iterate(self, stream_pass: StreamPass) -> Iterator[Any]:
        recipe = self.recipe
        with Cursor(self.source.chunks, stream_pass) as cursor:
            while rows := cursor.take_ready(_SAMPLES_AT_ONCE):
                taken = cursor.place.taken
                yield from samples_of(recipe, BatchGroup(rows, [len(rows)], taken + np.arange(-len(rows), 0)))

    def _ranks(self) -> tuple[int, int]:
        return self._parent_ranks if self._parent_ranks and get_worker_info() else rank_and_world_size()

    def _with(self, **changes: Any) -> Self:
        changed = copy(self)
        vars(changed).update(changes, open_by_old_rules=self.open_by_old_rules)
        return changed

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is not in its parent's process group.
        ranks = rank_and_world_size() if in_process_group() else None
        return {**vars(self), "_parent_ranks": ranks, "open_by_old_rules": None}

    def __repr__(self) -> str:
        schema = f", {self.schema!r}" if self.schema != Schema() else ""
        return f"Stream({printable(self.source.name)}{schema})"
