"""Whether a user's `collate_fn` keeps the order of its samples, found by handing it two in both orders."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Subset, get_worker_info

from rowfeed.batch.seeding import random_state_kept
from rowfeed.batch.transforms import Function
from rowfeed.train.output.output_checks import inputs_of

_BATCHES_TRIED, _PAIRS_A_BATCH, _MOST_WORKERS = 3, 6, 1024


class OrderChangedError(ValueError):
    pass


class OrderKept:
    """A `collate_fn` that raises if the user's own sorts. With `counts`, it also counts the samples."""

    def __init__(self, collate: Function, *, counts: bool = False) -> None:
        self._collate, self._trials = collate, _BATCHES_TRIED
        slots: Any = torch.zeros(_MOST_WORKERS, dtype=torch.int64, device="cpu")
        self._counts = slots.share_memory_() if counts else None

    def samples(self) -> int | None:
        """How many it has been handed in all processes, if it counts them."""
        return None if self._counts is None else int(self._counts.sum()) or None

    def __call__(self, samples: Any) -> Any:
        if not isinstance(samples, Sequence):
            return self._collate(samples)
        if self._counts is not None:
            self._counts[worker.id if (worker := get_worker_info()) else 0] += len(samples)
        if len(samples) < 2 or not self._trials:
            return self._collate(samples)
        self._trials -= 1
        before, copies = list(samples), []
        with suppress(Exception):  # first, since it may change them
            copies = [_pickled(sample) for sample in before[:: -(-len(before) // (_PAIRS_A_BATCH + 1))]]
        batch = self._collate(samples)
        places = {id(sample): place for place, sample in enumerate(before)}
        left = [places.get(id(sample), -1) for sample in samples] if isinstance(samples, list) else []
        is_permuted = len(places) == len(before) and left != sorted(left) == list(range(len(before)))
        if is_permuted or any(self._ignores_order(copies[0], other) for other in copies[1:]):
            raise OrderChangedError(
                "collate_fn changes the order of a batch's rows, or drops some, so the outputs would not "
                "match the rows. For predict, use one that keeps each in its place, or batch_size=1."
            )
        return batch

    def _ignores_order(self, a: bytes, b: bytes) -> bool:
        """Whether a model could tell the two samples apart, but not which came first."""
        with suppress(Exception):  # it may need a whole batch, or make what cannot be pickled
            return self._inputs(a, b) == self._inputs(b, a) and self._inputs(a, a) != self._inputs(b, b)
        return False

    def _inputs(self, *samples: bytes) -> bytes:
        with random_state_kept():
            return _pickled(inputs_of(self._collate([pickle.loads(sample) for sample in samples])))


def check_first_batches(loader: Any, rows: Any, size: int) -> None:
    """Try the `collate_fn` of a loader that cannot be given another. `rows` are read by index."""
    first = Subset(rows, range(min(len(rows), size * _BATCHES_TRIED)))
    # In a worker if it has any, since a data set may open files that a later fork must not inherit.
    workers, start = min(1, loader.num_workers), getattr(loader, "worker_init_fn", None)
    collate = OrderKept(loader.collate_fn)
    with random_state_kept():
        try:
            for _ in DataLoader(first, size, collate_fn=collate, num_workers=workers, worker_init_fn=start):
                pass
        except OrderChangedError:
            raise
        except Exception:  # the real pass will meet any error that is not the trial's own
            return


class _ByValue(pickle.Pickler):
    """torch would write the whole storage that a row is a view of, and its address."""

    def reducer_override(self, part: Any) -> Any:
        if not isinstance(part, Tensor):
            return NotImplemented
        values = part.float() if part.dtype is torch.bfloat16 else part
        return _tensor, (values.numpy(force=True).copy(), part.dtype)


def _tensor(values: Any, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(values).to(dtype)


def _pickled(value: Any) -> bytes:
    """Equal values give equal bytes."""
    pickler = _ByValue(written := BytesIO())
    pickler.fast = True  # which does not note that two parts are one object
    pickler.dump(value)
    return written.getvalue()
