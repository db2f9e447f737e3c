"""Which rows a stock `DataLoader`'s sampler gives: by arithmetic for torch's own, or else by a trial run."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from itertools import islice, tee
from math import prod
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data
from torch.utils.data import DataLoader

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.batch.seeding import random_state_kept
from rowfeed.data.wrappers import MOST_OBJECTS, referred_to_by
from rowfeed.errors import DataWarning
from rowfeed.loader.batch_sampler import BatchSampler
from rowfeed.loader.stock import frozen
from rowfeed.train.loop.stock_loaders import (
    changed_loader,
    count_steps,
    has_own_loop,
    index_sampler,
    row_sampler,
    samplers_of,
    unprepared,
)

_ROWS_AT_ONCE = _MOST_COPIED_VALUES = 1 << 16


@dataclass
class Draw:
    """What is kept of a pass's row numbers. Two passes with the same rows in any order have one `digest`."""

    count: int = 0
    digest: int | None = None  # None where the rows were only counted, and none comes twice
    ascends: bool = True
    is_batched: bool = True  # if not, each index may stand for a whole batch
    _last: int = -1

    def add(self, rows: Indices) -> None:
        self.ascends &= bool((np.diff(rows, prepend=self._last) > 0).all())
        self.count, self._last = self.count + len(rows), int(rows[-1]) if len(rows) else self._last
        self.digest = ((self.digest or 0) + int(_core.hash_indices(rows, 0).sum())) % (1 << 64)


def drawn(loader: DataLoader[Any], length: int, *, is_held: bool) -> tuple[DataLoader[Any], Draw | None]:
    """A loader to use in place of this one, and its next pass. None if that cannot be told in row numbers.

    The sampler and the random state are left as they were. A pass that has no end is cut short.
    """
    if draw := _counted(loader):
        return loader, draw
    most = max(length, wanted(loader, length).count)
    steps = count_steps(unprepared(loader)) if has_own_loop(loader) else None
    with random_state_kept(), warnings.catch_warnings(action="ignore", category=DataWarning):
        if (trial := _twin(loader)) is None:
            if is_held or has_own_loop(loader):  # then a copy with another sampler would not be read
                return loader, None
            kept = _FirstPassKept(index_sampler(loader))
            name = "sampler" if loader.batch_sampler is None else "batch_sampler"
            loader, trial = changed_loader(loader, **{name: kept}), kept.trial()
        return loader, _draw(islice(trial, steps), loader, length, most)


def wanted(loader: DataLoader[Any], length: int) -> Draw:
    """The rows that the user listed for its sampler, or else all."""
    if (listed := listed_rows(loader)) is None:
        return Draw(length)
    sampler = row_sampler(loader)
    is_chosen = listed is sampler or isinstance(sampler, torch_data.SubsetRandomSampler)
    with suppress(TypeError, ValueError):  # a sampler of the user's own may keep anything under that name
        if is_chosen or np.unique(listed).shape == np.shape(listed):
            return _draw(listed, loader, length, np.inf) or Draw(length)
    return Draw(length)


def listed_rows(loader: DataLoader[Any]) -> Any:
    """The list of rows, or of batches of them, that its sampler is or draws on, if there is one."""
    sampler = row_sampler(loader)
    if type(sampler) in (torch_data.SequentialSampler, torch_data.RandomSampler):
        length = count_steps(sampler.data_source)
        return None if length in (None, count_steps(loader.dataset)) else range(length or 0)
    lists = (getattr(sampler, "indices", None), sampler)
    return next((rows for rows in lists if isinstance(rows, Sequence | np.ndarray | torch.Tensor)), None)


def digest_of(draw: Draw) -> int:
    """One that was only counted is taken to be of the first rows."""
    if draw.digest is not None:
        return draw.digest
    first = Draw()
    for start in range(0, draw.count, _ROWS_AT_ONCE):
        first.add(np.arange(start, min(draw.count, start + _ROWS_AT_ONCE)))
    return first.digest or 0


def _counted(loader: DataLoader[Any]) -> Draw | None:
    sampler, batches = row_sampler(loader), index_sampler(loader)
    ascends = type(sampler) is torch_data.SequentialSampler
    permutes = type(sampler) is torch_data.RandomSampler and not sampler.replacement
    if not (ascends or permutes) or len(sampler) > len(sampler.data_source):
        return None
    if batches is sampler:
        return Draw(len(sampler), ascends=ascends, is_batched=False)
    if batches.sampler is not sampler:
        return None
    dropped = len(sampler) % batches.batch_size if batches.drop_last else 0
    return Draw(len(sampler) - dropped, ascends=ascends)


def _draw(indices: Iterable[Any], loader: DataLoader[Any], length: int, most: float) -> Draw | None:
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
    if (listed := listed_rows(loader)) is row_sampler(loader):
        spared[id(listed)] = listed
    seen, waiting = dict[int, Any](), [index_sampler(loader)]
    waiting += [getattr(type(sampler), "__iter__", None) for sampler in samplers_of(loader)]
    with suppress(Exception):  # an open file, or whatever a user's own class raises
        while waiting and len(seen) < MOST_OBJECTS:
            part = waiting.pop(0)
            if id(part) in seen or id(part) in spared or isinstance(part, type | ModuleType):
                continue
            seen[id(part)] = part
            if isinstance(part, BatchSampler):
                spared[id(part)] = own = copy(part)
                own._loader = frozen(part._loader)
            elif _is_data(part):
                spared[id(part)] = part
            elif isinstance(part, Iterator):  # a copy may share it, and use it up
                return None
            elif isinstance(part, FunctionType):
                names = inspect.getclosurevars(part)
                waiting += [*names.nonlocals.values(), *names.globals.values(), part.__defaults__]
            else:
                waiting += referred_to_by(part)
        return deepcopy(index_sampler(loader), spared)
    return None


def _is_data(part: Any) -> bool:
    if hasattr(type(part), "shape") and prod(part.shape) > _MOST_COPIED_VALUES:
        return True
    return isinstance(part, torch_data.Dataset | torch.nn.Module)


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
