"""`BatchSampler`: a `Loader`'s order, ranks and state, for a stock `DataLoader`."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import IterableDataset, Sampler

from rowfeed.arrays import Indices
from rowfeed.checking import checked
from rowfeed.data.adopt import from_dataset
from rowfeed.data.sources.samples import is_map_style
from rowfeed.data.stock.call_stack import draws_ahead, find_caller, is_shared_by_accelerate
from rowfeed.data.stock.caller import FetchedAhead
from rowfeed.errors import whole_number
from rowfeed.loader.feeds.dataset import DatasetFeed
from rowfeed.loader.feeds.feed import Batches
from rowfeed.loader.loader import Loader
from rowfeed.loader.progress import Pass, Progress
from rowfeed.loader.state import LoaderPosition
from rowfeed.loader.stock import frozen, has_ended, refuse_empty_batches
from rowfeed.order.views import RowView

_KEPT_MARKS = 1 << 14  # far more batches than any workers draw ahead


class BatchSampler(Sampler[list[int]]):
    """The indices of the batches that a `Loader` with these options gives. Each `for` loop is one epoch.

    >>> sampler = rf.BatchSampler(data, 32, shuffle=True)
    >>> for x, y in DataLoader(data, batch_sampler=sampler, num_workers=2): ...

    It takes this rank's share by itself. `Loader` says what each option means.
    """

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
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
    ) -> None:
        if isinstance(data, IterableDataset) or not is_map_style(data):
            raise TypeError(
                f"a BatchSampler draws rows by index, and a {type(data).__name__} has none. For a stream or "
                "a generator, use rowfeed.Loader(data, batch_size).as_dataloader()."
            )
        self._loader = _IndexLoader(
            from_dataset(data),
            batch_size,
            global_batch_size=global_batch_size,
            lanes=lanes,
            max_tokens=max_tokens,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            window=window,
            block_size=block_size,
            balance=balance,
            weights=weights,
            bucket=bucket,
            rank=rank,
            world_size=world_size,
            group=group,
        )
        self._loader.check_order()
        self._forget_loop()

    @property
    def batch_size(self) -> int | None:
        """The most rows in a batch, or None where `max_tokens` alone decides."""
        return self._loader.batch_size

    def __len__(self) -> int:
        """The batches in a whole epoch on this rank, even after a resume."""
        return len(self._loader)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[list[int]]:
        """The next epoch, or the rest of a loaded one. Nothing moves before its first batch."""
        self._forget_loop()
        return _Epoch(self)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next loop's epoch. Naming the epoch of a loaded state keeps its position."""
        caller = find_caller()
        # Accelerate names its own count of passes, which starts again at a resume.
        if not (caller and caller.begins_pass and caller.only_counts):
            self._loader.set_epoch(epoch)
            self._forget_loop()

    def state_dict(self, batches_done: int | None = None) -> dict[str, Any]:
        """A `Loader`'s state, after the first `batches_done` batches of the latest `for` loop.

        The count is needed where batches are drawn ahead of training, as by a `DataLoader`'s workers.
        """
        if batches_done is not None:
            return self._after(whole_number("batches_done", batches_done, 0)).state_dict()
        # torchdata asks as it draws each batch, and keeps the answer until that batch is handed over.
        if self._is_ahead and not sys._getframe(1).f_globals.get("__name__", "").startswith("torchdata."):
            raise ValueError(
                "batches are drawn from this sampler ahead of training, so it cannot tell which are done. "
                "Call state_dict(batches_done) with the count of this loop's batches that were trained on, "
                "or save the state of a torchdata StatefulDataLoader."
            )
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from the state of a `BatchSampler` or a `Loader`, on any ranks."""
        self._loader.load_state_dict(state)
        self._forget_loop()

    def __repr__(self) -> str:
        return f"BatchSampler({repr(self._loader).removeprefix('Loader(')}"

    def _forget_loop(self) -> None:
        self._marks: deque[Any] = deque(maxlen=_KEPT_MARKS)
        self._drawn, self._is_ahead = 0, False

    def _check_reader(self) -> None:
        """Called within whatever draws the first batch of a loop."""
        self._loader.check_order()
        self._is_ahead = draws_ahead()
        if self._loader.world_size > 1 and is_shared_by_accelerate():
            raise ValueError(
                "Accelerate is sharing out the batches of a BatchSampler that has taken its rank's share "
                "already, so most rows would be lost. Do not prepare() this DataLoader, or give the sampler "
                "world_size=1."
            )

    def _note_batch(self) -> None:
        latest = self._loader._progress.latest
        assert latest
        self._marks.append(latest.mark)
        self._drawn += 1

    def _after(self, count: int) -> Loader:
        """The loader as it stood after so many batches of the latest loop."""
        if not self._drawn - len(self._marks) < count <= self._drawn and count:
            raise ValueError(
                f"batches_done={count:,} does not fit the latest loop, which has drawn {self._drawn:,}. "
                "Count the batches of that loop alone, from 0 even after a resume."
            )
        loader: Loader = frozen(self._loader)
        if not (self._drawn and (this := loader._progress.latest)):
            return loader
        if count:
            this.mark, this.fetched_ahead = self._marks[count - self._drawn - 1], FetchedAhead()
        else:
            loader._progress = Progress.at(LoaderPosition(this.epoch, this.start))
        return loader


class _Epoch(Iterator[list[int]]):
    """Its own state tells torchdata's `StatefulDataLoader` an epoch's end from the next one's start."""

    def __init__(self, sampler: BatchSampler) -> None:
        self._sampler, self._is_over = sampler, False
        self._batches: Iterator[list[int]] | None = None

    def __next__(self) -> list[int]:
        sampler = self._sampler
        if self._is_over:
            raise StopIteration
        if self._batches is None:
            sampler._check_reader()
            self._batches = iter(sampler._loader)
        if (batch := next(self._batches, None)) is None:
            self._is_over = True
            raise StopIteration
        sampler._note_batch()
        self._is_over = has_ended(sampler._loader)
        return batch

    def state_dict(self) -> dict[str, bool]:
        return {"is_over": self._is_over}

    def load_state_dict(self, state: Mapping[str, bool]) -> None:
        self._is_over = state["is_over"]


class _IndexLoader(Loader):
    """Its batches are lists of indices into its data."""

    _feed: DatasetFeed

    def check_order(self) -> None:
        """Refuse, on all ranks alike, an order that indices cannot give."""
        if self._feed.orders_decoded_rows:
            raise ValueError(
                "bucket=True orders texts as they are decoded, and a BatchSampler decodes none. Pass "
                "max_tokens= too, or use rowfeed.Loader(data, batch_size, bucket=True).as_dataloader()."
            )
        refuse_empty_batches(self, "a DataLoader")

    def _delivered(self, this: Pass) -> Batches:
        indices_of = _finder(self.data.view)
        with closing(self._feed.row_batches(this.epoch, this.start, self._ranks())) as batches:
            for rows, mark in batches:
                yield indices_of(rows).tolist(), mark


def _finder(view: RowView) -> Callable[[Indices], Indices]:
    """From a source's rows to places in `view`. Any place of a repeated row gives the same sample."""
    if view.ascending:
        return view.rank
    distinct, places = np.unique(view.rows(), return_index=True)
    return lambda rows: places[distinct.searchsorted(rows)]
