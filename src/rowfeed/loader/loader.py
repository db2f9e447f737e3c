"""`Loader`: batches of any data, epoch after epoch, from a position that can be saved."""

import atexit
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from copy import copy, deepcopy
from dataclasses import replace
from multiprocessing.context import BaseContext
from typing import Any, Literal, NoReturn, Self
from weakref import WeakKeyDictionary

import torch
from numpy.typing import ArrayLike
from torch.utils.data import DataLoader

from rowfeed.checking import checked
from rowfeed.compat import FIRST_RELEASE
from rowfeed.data.ranks import warn_of_separate_tasks
from rowfeed.data.stock.call_stack import find_caller
from rowfeed.data.stream import Stream
from rowfeed.errors import printable, warn, whole_number
from rowfeed.loader.delivery.device import usable_device
from rowfeed.loader.delivery.structure import as_numpy, without_rows
from rowfeed.loader.feeds.choosing import choose_feed
from rowfeed.loader.feeds.feed import Batches, Feed
from rowfeed.loader.progress import Pass, Progress
from rowfeed.loader.ranks import Ranks, find_ranks, process_group
from rowfeed.loader.settings import Settings
from rowfeed.loader.state import may_be_of_old_rules, restored, saved_lanes, stored
from rowfeed.loader.stock import refuse_as_dataset, stock_loader
from rowfeed.schema.schema import Schema

_OPEN_ITERATORS: WeakKeyDictionary[Generator[Any], int] = WeakKeyDictionary()


@atexit.register
def _close_iterators() -> None:
    """Left to the interpreter, they would be closed after the modules that they need."""
    for iterator in list(_OPEN_ITERATORS):
        with suppress(ValueError):  # it is running on a daemon thread
            iterator.close()


class Loader:
    """Batches from a `Dataset`, a `Stream`, or a data set of your own. Each `for` loop is one epoch.

    >>> loader = rf.Loader(rf.read_csv("train.csv", label="target"), 256, shuffle=True)
    >>> for x, y in loader: ...

    The order depends on the seed, the epoch and the world size, and never on threads, workers or timing.

    Args:
        batch_size: Rows in a batch on each rank. If not given, 32; a generator of batches keeps its own.
        global_batch_size: Rows in a step over all ranks, in place of `batch_size`. Each step then holds the
            same rows on any number of ranks that divides `lanes`.
        lanes: A divisor of `global_batch_size`. By default a loaded state's, or the largest up to 64.
        max_tokens: Make batches of any count of rows, in which no padded tensor holds more tokens than this.
            A `batch_size` beside it is the most rows.
        shuffle: True shuffles blocks of rows, and then the rows within a window of blocks. "full" permutes
            single rows, at one read each.
        drop_last: Leave out the rows that fill no whole batch on every rank.
        window: Decoded bytes that are shuffled together. Two windows are in memory at a time.
        block_size: Stored bytes that are read together.
        balance: Draw the classes evenly, or by a dict of shares, with replacement.
        weights: Draw rows in proportion to a number for each, with replacement.
        bucket: Put texts of like length in one batch. A `Stream` can do so only with `max_tokens`.
        device: Deliver batches there, copied ahead of their use.
        output: "numpy" gives arrays in place of tensors.
        threads: For rowfeed's own decoding. By default, this rank's share of the cores.
        num_workers: Processes for your own code: a data set, a transform, `collate_fn`.
        timeout: Seconds to wait for a worker's batch, or 0 for no limit.
        multiprocessing_context: How workers start, such as "spawn".
        collate_fn: Makes a batch from a list of samples.
        rank, world_size: By default, from `torch.distributed` or the job's launcher when an epoch starts.
        group: The data-parallel process group, or that dimension of a `DeviceMesh`. Rows are shared among
            its ranks, so those of one replica get the same.
    """

    data: Any
    settings: Settings
    _feed: Feed
    _progress: Progress
    _takes_stand_ins = False  # as `fit` does, which needs no warning of a batch without rows

    @checked
    def __init__(
        self,
        data: Any,
        batch_size: int | None = None,
        *,
        global_batch_size: int | None = None,
        lanes: int | None = None,
        max_tokens: int | None = None,
        shuffle: bool | Literal["full"] = False,
        seed: int = 0,
        drop_last: bool = False,
        window: int | None = None,
        block_size: int | None = None,
        balance: bool | Mapping[Any, float] = False,
        weights: ArrayLike | None = None,
        bucket: bool = False,
        device: torch.device | str | int | None = None,
        output: Literal["torch", "numpy"] = "torch",
        threads: int | None = None,
        num_workers: int = 0,
        timeout: float | None = 0,
        multiprocessing_context: Literal["fork", "forkserver", "spawn"] | BaseContext | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
    ) -> None:
        if group is not None:
            if rank is not None or world_size is not None:
                raise ValueError("group= gives the rank and the world size. Leave rank= and world_size= out.")
            group = process_group(group)
            rank, world_size = group.rank(), group.size()
        if world_size is not None:
            find_ranks(rank, world_size)
        self._rank, self._world_size = rank, world_size
        if global_batch_size is not None:
            if batch_size is not None:
                raise ValueError(
                    "Pass batch_size= (for each rank) or global_batch_size= (for all), not both."
                )
            batch_size = max(1, whole_number("global_batch_size", global_batch_size) // self.world_size)
        settings = Settings(
            batch_size=Settings.batch_size if batch_size is None else batch_size,
            keeps_batches=batch_size is None,
            max_tokens=max_tokens,
            global_batch_size=global_batch_size,
            lanes=lanes,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            window=window,
            block_size=block_size,
            balance=dict(balance) if isinstance(balance, Mapping) else balance,
            weights=weights,
            bucket=bucket,
            device=usable_device(device),
            output=output,
            group=group,
            threads=threads,
            num_workers=num_workers,
            timeout=timeout or 0,
            multiprocessing_context=multiprocessing_context,
            collate_fn=collate_fn,
        )
        self._begin(data, settings)
        if global_batch_size:
            self._feed.check_ranks(self._ranks())

    @classmethod
    @checked
    def for_evaluation(cls, data: Any, batch_size: int | None = None, **options: Any) -> "Loader":
        """A loader of every row once, in file order, without augmentation. `data` may be another loader.

        Each rank gets one run of the rows, so ranks may take unequal steps.
        """
        loader = data if isinstance(data, Loader) else cls(data, batch_size, **options)
        plain = {"shuffle": False, "drop_last": False, "balance": False, "weights": None, "bucket": False}
        return loader._varied(evaluation=True, long_rows=None, global_batch_size=None, lanes=None, **plain)

    @property
    def schema(self) -> Schema:
        schema: Schema = self.data.schema
        return schema

    @property
    def dataset(self) -> Any:
        """For loops written for a `DataLoader`, with their `len(loader.dataset)`."""
        return self.data

    @property
    def batch_size(self) -> int | None:
        """The most rows in a batch, or None where `max_tokens` alone decides."""
        settings = self.settings
        if settings.global_batch_size:
            return settings.global_batch_size // self.world_size
        return None if settings.max_tokens and settings.keeps_batches else settings.batch_size

    @property
    def world_size(self) -> int:
        """Among how many ranks an epoch that started now would be shared."""
        return self._ranks().world_size

    def __len__(self) -> int:
        """The batches in a whole epoch on this rank, even after a resume."""
        steps = self._feed.steps(self._ranks())
        if steps is None:
            raise TypeError(
                "this Loader has no len(), since the length of its stream is unknown. Where a data set is "
                "wanted, as by transformers' Trainer, pass the stream itself."
            )
        return steps

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """The next epoch, or the rest of a loaded one. Nothing starts or moves before its first batch."""
        if caller := find_caller():
            for doubt in caller.doubts(None if self._world_size else self.world_size, self._feed.repeatable):
                warn(doubt)
        for doubt in () if self._takes_stand_ins else self._feed.doubts(self._ranks()):
            warn(doubt)
        iterator = self._iterate()
        _OPEN_ITERATORS[iterator] = id(self)
        return iterator

    def __getitems__(self, indices: object) -> NoReturn:
        """What a stock `DataLoader` calls, if it takes this for a data set."""
        refuse_as_dataset(indices)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iterator's epoch. Naming the epoch of a loaded state keeps its position."""
        self._progress = self._progress.in_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed over, as a small JSON dict, the same on all ranks."""
        place = self._progress.place(self._feed)
        if place.position is None:
            place = place._replace(position=self._feed.unstarted())
        formats = self._feed.order_format, self.settings.order_format
        return deepcopy(stored(place, self._identity(self._feed), *formats))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iterator go on from `state`. The batch size and the world size may have changed."""
        data, feed = self._as_saved(state)
        place = restored(deepcopy(state), self._identity(feed))
        lanes = self.settings.lanes or saved_lanes(state, self.settings.global_batch_size)
        settings = replace(self.settings, order_format=state["format"], lanes=lanes)
        if (settings.order_format, settings.lane_count) != (feed.order_format, feed.settings.lane_count):
            _, feed = choose_feed(data, settings)
            feed.check_ranks(self._ranks())
        if place.position is not None:
            feed.check(place.position)
        if data is not self.data:
            warn(
                f"This state was saved by release {FIRST_RELEASE}, which read {printable(data.source.name)} "
                "with other rows or columns. The loader goes on in that way. Open all of the run's data with "
                f'compat="{FIRST_RELEASE}", so that it agrees.'
            )
        self.data, self._feed = data, feed
        self.settings = replace(
            self.settings, order_format=feed.settings.order_format, lanes=feed.settings.lanes
        )
        self._progress = Progress.at(place)

    def as_dataloader(self) -> DataLoader[Any]:
        """These batches in a stock `DataLoader`, with this loader's state, for trainers that need one."""
        return stock_loader(self, counted=self._feed.steps(self._ranks()) is not None)

    def close(self) -> None:
        """End every open iterator, with its threads and workers. The loader can be used again."""
        for iterator, owner in list(_OPEN_ITERATORS.items()):
            if owner == id(self):
                iterator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        sizes = {"batch_size": self.batch_size, "max_tokens": self.settings.max_tokens}
        if self.settings.global_batch_size:
            sizes = {"global_batch_size": self.settings.global_batch_size, "lanes": self.settings.lane_count}
        size = ", ".join(f"{name}={value}" for name, value in sizes.items() if value)
        return f"Loader({self.data!r}, {size}, shuffle={self.settings.shuffle!r})"

    def _begin(self, data: Any, settings: Settings) -> None:
        self.settings, self._progress = settings, Progress()
        self.data, self._feed = choose_feed(data, settings)

    def _varied(self, data: Any = None, **changes: Any) -> Self:
        """A new loader like this one, at its first epoch, with other data or some settings changed."""
        other = copy(self)
        other._begin(self.data if data is None else data, replace(self.settings, **changes))
        return other

    def _iterate(self) -> Generator[Any]:
        if caller := find_caller():
            self._progress = self._progress.following(caller, self._feed, self._ranks())
        this = self._progress.next_pass(caller)
        if self._progress.is_spent:
            self._progress = self._progress.having_begun(this)
            return
        if self._world_size is None:
            warn_of_separate_tasks()
        with closing(self._delivered(this)) as batches:
            first = next(batches, None)
            self._progress = self._progress.having_begun(this)
            if first is None:
                return
            batch, this.mark = first
            del first
            while this.mark is not None:
                yield batch
                following, this.earlier = next(batches, None), this.mark
                if following is None:
                    this.mark = None
                    return
                batch, this.mark = following
        if self._feed.ends_idle(self._ranks()):
            this.stand_in, batch = batch, without_rows(batch)
        # Trainers stop by counting and never ask again, so all is closed before the last batch.
        yield batch

    def _delivered(self, this: Pass) -> Batches:
        batches = self._feed.delivered(this.epoch, this.start, self._ranks())
        return _as_arrays(batches) if self.settings.output == "numpy" else batches

    def _is_within_epoch(self) -> bool:
        """Whether the next iterator gives only the rest of an epoch."""
        return self._progress.start is not None

    def _ranks(self) -> Ranks:
        return find_ranks(self._rank, self._world_size)

    def _as_saved(self, state: Any) -> tuple[Any, Feed]:
        """The data and its feed: by release 0.1's rules, if only those give what `state` was saved from.

        Not for a `Dataset`, whose other parts would still be split by today's rules, and share its rows.
        """
        may_be_old = isinstance(self.data, Stream) and may_be_of_old_rules(state, self._feed.identity())
        if may_be_old and (stream := self.data.by_old_rules()) is not None:
            data, feed = choose_feed(stream, self.settings)
            if not may_be_of_old_rules(state, feed.identity()):
                return data, feed
        return self.data, self._feed

    def _identity(self, feed: Feed) -> dict[str, Any]:
        shuffle = self.settings.shuffle
        order = {"seed": self.settings.seed, "shuffle": shuffle if shuffle == "full" else bool(shuffle)}
        return feed.identity() | order


def _as_arrays(batches: Batches) -> Batches:
    with closing(batches):
        for batch, mark in batches:
            yield as_numpy(batch), mark
