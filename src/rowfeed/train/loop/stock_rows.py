"""Which rows a stock `DataLoader` gives, found by a trial run of its sampler."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from itertools import tee
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data
from torch.utils.data import DataLoader

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.batch.seeding import random_state_kept
from rowfeed.errors import DataWarning
from rowfeed.loader.batch_sampler import BatchSampler
from rowfeed.loader.stock import frozen
from rowfeed.train.loop.stock_loaders import changed_loader, index_sampler, row_sampler, samplers_of

_ROWS_AT_ONCE = 1 << 16


@dataclass
class Draw:
    """What is kept of a pass's row numbers. Two passes with the same rows in any order have one `digest`."""

    count: int = 0
    digest: int = 0
    ascends: bool = True
    is_batched: bool = True  # if not, each index may stand for a whole batch
    _last: int = -1

    def add(self, rows: Indices) -> None:
        self.ascends &= bool((np.diff(rows, prepend=self._last) > 0).all())
        self.count, self._last = self.count + len(rows), int(rows[-1]) if len(rows) else self._last
        self.digest = (self.digest + int(_core.hash_indices(rows, 0).sum())) % (1 << 64)


def drawn(loader: DataLoader[Any]) -> tuple[DataLoader[Any], Draw | None]:
    """A loader to use in place of this one, and its next pass. None if its indices are no row numbers.

    The sampler and the random state are left as they were. A pass that has no end is cut short.
    """
    sampler = index_sampler(loader)
    with random_state_kept(), warnings.catch_warnings(action="ignore", category=DataWarning):
        if (trial := _twin(loader)) is None:
            kept = _FirstPassKept(sampler)
            name = "sampler" if loader.batch_sampler is None else "batch_sampler"
            loader, trial = changed_loader(loader, **{name: kept}), kept.trial()
        return loader, _draw(trial, loader)


def can_be_tried(loader: DataLoader[Any]) -> bool:
    """Whether this very loader is still of use after `drawn`."""
    return _twin(loader) is not None


def wanted(loader: DataLoader[Any]) -> Draw | None:
    """The rows that the user listed for its sampler, or else all. None if that is unknown."""
    if (listed := _listed_rows(loader)) is not None:
        return _draw(listed, loader)
    if (length := _length(loader)) is None:
        return None
    draw = Draw()
    for start in range(0, length, _ROWS_AT_ONCE):
        draw.add(np.arange(start, min(length, start + _ROWS_AT_ONCE)))
    return draw


def _listed_rows(loader: DataLoader[Any]) -> Any:
    sampler = row_sampler(loader)
    rows = sampler.indices if isinstance(sampler, torch_data.SubsetRandomSampler) else sampler
    return rows if isinstance(rows, Sequence | np.ndarray | torch.Tensor) else None


def _length(loader: DataLoader[Any]) -> int | None:
    with suppress(TypeError, NotImplementedError):
        return len(loader.dataset)  # type: ignore[arg-type]
    return None


def _draw(indices: Iterable[Any], loader: DataLoader[Any]) -> Draw | None:
    if (length := _length(loader)) is None:
        return None
    listed = _listed_rows(loader)
    most = length if listed is None else np.inf
    draw, held = Draw(), list[Any]()
    for index in indices:
        index = range(*index.indices(length)) if isinstance(index, slice) else index
        index = index.tolist() if isinstance(index, torch.Tensor | np.ndarray) else index
        if isinstance(index, list | range) or (isinstance(index, tuple) and loader.batch_sampler is not None):
            held += index
        else:
            held.append(index)
            draw.is_batched = False
        if len(held) >= _ROWS_AT_ONCE or draw.count + len(held) > most:
            if not _added(draw, held, length):
                return None
            if draw.count > most:
                break
    return draw if _added(draw, held, length) else None


def _added(draw: Draw, held: list[Any], length: int) -> bool:
    """Move `held` into `draw`, unless they are keys of another kind than row numbers."""
    try:
        rows = np.array(held, None if held else np.int64)
    except (TypeError, ValueError):
        return False
    held.clear()
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < -length) | (rows >= length)).any():
        return False
    draw.add(rows.astype(np.int64) % max(1, length))
    return True


def _twin(loader: DataLoader[Any]) -> Any:
    """A sampler that will give what the loader's own will, if one can be made. No data is copied."""
    spared: dict[int, Any] = {id(loader.dataset): loader.dataset}
    if (listed := _listed_rows(loader)) is not None:
        spared[id(listed)] = listed
    for sampler in samplers_of(loader):
        if isinstance(sampler, BatchSampler):
            spared[id(sampler)] = own = copy(sampler)
            own._loader = frozen(sampler._loader)
        for name, value in getattr(sampler, "__dict__", {}).items():
            if name in ("data_source", "dataset") or isinstance(value, torch_data.Dataset | torch.nn.Module):
                spared[id(value)] = value
    with suppress(Exception):  # a generator or an open file, or whatever a user's own class raises
        return deepcopy(index_sampler(loader), spared)
    return None


class _FirstPassKept:
    """Stands for a sampler that cannot be copied, and gives its first pass again after the trial."""

    def __init__(self, sampler: Any) -> None:
        self.sampler, self._first = sampler, list[Iterator[Any]]()

    def trial(self) -> Iterator[Any]:
        trial, *self._first = tee(map(copy, self.sampler))  # it may fill one list again and again
        return trial

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Any]:
        # Lazily, since a `DataLoader` with workers makes one iterator that it never reads.
        yield from self._first.pop() if self._first else self.sampler
