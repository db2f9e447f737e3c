"""`Stream`: rows of unknown number, read from start to end."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import index as as_integer
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import IterableDataset, get_worker_info

from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.transforms import Function, Transforms
from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.ranks import in_process_group, rank_and_world_size, warn_of_separate_tasks
from rowfeed.data.splitting import is_stratified
from rowfeed.data.stock.call_stack import find_caller
from rowfeed.data.stock.caller import Caller
from rowfeed.data.stock.epochs import EpochKeeper
from rowfeed.data.stock.model_arguments import recipe_for
from rowfeed.data.stock.passes import SAMPLES_AT_ONCE, Reading, StockPass
from rowfeed.data.stock.readings import reading_for
from rowfeed.data.streams.parts import split_source
from rowfeed.data.streams.source import Shard, StreamPass, StreamSource
from rowfeed.data.tokens.rules import PackingRules
from rowfeed.data.tokens.stream import PackedStream
from rowfeed.errors import DataWarning, printable, warn, whole_number
from rowfeed.order.seeds import derive
from rowfeed.schema.schema import Schema
from rowfeed.table.bad_rows import BadRow
from rowfeed.threads import default_threads


class Stream(IterableDataset[Any]):
    """A torch `IterableDataset` of samples. Each rank and each `DataLoader` worker gets rows of its own.

    >>> stream = rf.read_csv("huge.csv", label="target", streaming=True)
    >>> for x, y in rf.Loader(stream, 256, shuffle=True): ...
    """

    def __init__(self, source: StreamSource, transforms: Transforms | None = None) -> None:
        self.transforms = transforms or Transforms()
        self.source = source.for_transform(self.transforms.transform is not None)
        self.shuffle_seed: int | None = None
        self.open_by_old_rules: Callable[[], Stream] | None = None
        self._held_out = False
        self._passes, self._epochs = 0, EpochKeeper()
        self._parent_reading: Reading | None = None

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
        """This stream with no shuffle of its own, and without the readers' own `augment=`."""
        return self._with(source=self.source.without_augmentation(), shuffle_seed=None)

    @checked
    def with_transform(self, transform: Function | None) -> Self:
        """This stream with `transform`, in place of any other, applied to each sample's `x`."""
        source = self.source.for_transform(transform is not None)
        return self._with(source=source, transforms=replace(self.transforms, transform=transform))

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

    @checked
    def split(
        self,
        *fractions: float,
        seed: int = 0,
        shuffle: bool = True,
        stratify: bool | str | ArrayLike | None = None,
        groups: str | None = None,
        by: str | None = None,
        at: Any = None,
    ) -> tuple[Self, ...]:
        """Streams that share no row, and have the same rows in every epoch and on any number of ranks.

        A hash places each row, or each value of the column `groups`, so sizes are near the fractions.
        `by=` and `at=` cut at a column's value, as for a `Dataset`. Each part reads all of the data.
        Statistics and vocabularies come from the sample's rows in the first part, which alone keeps
        augmentation. `shuffle=False` and `stratify=` need a `Dataset`.

        >>> train, val = stream.split(0.99, 0.01)
        """
        if is_stratified(stratify):
            raise ValueError(f"{needs_dataset('stratify=', self)} Or leave it out.")
        if not shuffle and by is None:
            raise ValueError(f"{needs_dataset('shuffle=False', self)} Or cut at a value, with by= and at=.")
        shares = np.array(fractions, object).ravel().tolist()
        sources = split_source(
            self.source, shares, as_integer(seed), groups, by, at, refits=not self._held_out
        )
        sources[1:] = (source.without_augmentation() for source in sources[1:])
        return tuple(
            self._with(source=source, open_by_old_rules=None, _held_out=self._held_out or number > 0)
            for number, source in enumerate(sources)
        )

    @checked
    def pack(self, n: int, *, whole: bool = False, eos: int | str | None = None) -> "Stream":
        """Blocks of `n` tokens, as `Dataset.pack` gives them, with each document tokenized once an epoch.

        >>> blocks = rf.read_jsonl("web/", text="text", tokenizer=tokenizer, streaming=True).pack(1024)
        """
        source = PackedStream(self.source, PackingRules.of(self.recipe, self.source.name, n, whole, eos))
        return self._with(source=source, open_by_old_rules=None)

    def to_hf(self) -> Any:
        """These samples as a Hugging Face `datasets.IterableDataset`, for TRL's trainers."""
        from rowfeed.data.stock.to_hf import to_hf  # it takes a Dataset or a Stream

        return to_hf(self)

    def with_source(self, source: StreamSource) -> Self:
        return self._with(source=source)

    def by_old_rules(self) -> Self | None:
        """This stream as `compat="0.1"` reads it, if it came from a reader and can be read again."""
        if self.open_by_old_rules is None:
            return None
        with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(ValueError):
            return self._with(source=self.open_by_old_rules().source)
        return None

    def set_epoch(self, epoch: int) -> None:
        """Choose a stock `DataLoader`'s order from now on, as for a `DistributedSampler`."""
        caller = find_caller()
        if caller is None or caller.accelerate_loader is None:
            self._epochs.name(whole_number("epoch", epoch, 0))
            return
        # Accelerate calls this in the main process, which is the only chance to tell all its workers.
        reading = self._reading(caller)
        if reading.by_accelerate and self.source.repeatable:
            workers = 1 if self.source.finds_own_share else caller.data_loader.num_workers or 1
            caller.carry_skip_over_epochs(
                lambda epoch, most: self._pass(replace(reading, epoch=epoch), 0, workers).count_batches(most)
            )
        self._epochs.follow_accelerate(
            caller if caller.transformers_trainer else replace(caller, epoch=epoch)
        )

    def __iter__(self) -> Iterator[Any]:
        caller, worker = find_caller(), get_worker_info()
        reading = self._epochs.settled(self._reading(caller), caller, in_worker=worker is not None)
        self.source.check_ranks(reading.world_size)
        self._passes += 1
        index, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        if index == 0:
            warn_of_separate_tasks()
            for doubt in reading.doubts:
                warn(doubt)
        return self._pass(reading, index, workers).samples()

    def __getitem__(self, index: object) -> NoReturn:
        raise NotImplementedError(f"{needs_dataset('Indexing', self)} Or iterate over it.")

    if not TYPE_CHECKING:  # which would take any name for an attribute

        def __getattr__(self, name: str) -> Any:
            """An `AttributeError` still, so that `hasattr` tells a stream from a `Dataset`."""
            if not name.startswith("_") and hasattr(Dataset, name) and not hasattr(Stream, name):
                raise AttributeError(needs_dataset(name + "()" * callable(getattr(Dataset, name)), self))
            return object.__getattribute__(self, name)

    def _reading(self, caller: Caller | None) -> Reading:
        if caller is None and self._parent_reading and get_worker_info():
            return self._parent_reading
        return reading_for(caller, self, self.source, *rank_and_world_size())

    def _pass(self, reading: Reading, index: int, workers: int) -> StockPass:
        worker = get_worker_info()
        # A generator's own draws need not repeat, unless other processes must make the same items.
        by_epoch = self.source.from_files or self.shuffle_seed is not None or reading.all_read_alike
        if reading.epoch is not None and (by_epoch or worker is None):
            seed = share_seed = derive(reading.epoch, reading.salt, "evaluation" * reading.evaluates)
        else:
            # Workers that are started anew count from nought, but share a seed that torch draws each epoch.
            seed = derive(self._passes, (worker.seed - worker.id if worker else 0) + reading.salt)
            # Ranks agree on neither of those, so each keeps its rows from epoch to epoch.
            share_seed = seed if reading.world_size == 1 else 0
        whole = StreamPass(
            Shard(0, 1),
            seed,
            share_seed,
            epoch=reading.epoch,
            own_random_state=worker is not None or reading.all_read_alike,
            chunk_rows=SAMPLES_AT_ONCE if self.source.repeatable else 1,
            threads=max(1, default_threads() // workers),
        ).shuffled_by(self.shuffle_seed)
        recipe = recipe_for(reading.collator, self.recipe)
        return StockPass(self.source, recipe, reading, whole, index, workers)

    def _with(self, **changes: Any) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes, _epochs=self._epochs.copy())
        changed.source.remake = changed.source.remake or self.source.remake  # it reads the same files
        return changed

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has neither its parent's process group nor its stack.
        caller = find_caller()
        reading = self._reading(caller) if caller or in_process_group() else None
        return {**vars(self), "_parent_reading": reading, "open_by_old_rules": None}

    def __repr__(self) -> str:
        schema = f", {self.schema!r}" if self.schema != Schema() else ""
        return f"Stream({printable(self.source.name)}{schema})"


def needs_dataset(what: str, stream: Stream) -> str:
    """The message for a method or an option that no stream can have."""
    return (
        f"{what} needs a Dataset, whose rows can be found by their number, and "
        f"{printable(stream.source.name)} is a Stream, as streaming=True, pack=, mix() and generators give. "
        "Use data that is opened without these."
    )
