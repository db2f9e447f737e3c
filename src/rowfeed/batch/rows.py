"""Runs of a stream's rows, in the form in which they came, that can be cut, joined and reordered."""

import io
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import torch

from rowfeed.arrays import HELD_KEY, Arrays, Indices, Ragged, concatenate, sliced, take
from rowfeed.batch.samples import stacked, unbatched
from rowfeed.errors import DataError

_OBJECT_BYTES = 200  # roughly what Python spends on an array, a tensor or a container, beside its content


class RowBuffer(ABC):
    """Rows that are not yet a batch. They never change, and they pickle."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def cut(self, start: int, stop: int) -> Self: ...

    @abstractmethod
    def followed_by(self, others: Sequence[Self]) -> Self: ...


class ReorderableRows(RowBuffer):
    """Rows that a shuffle may reorder."""

    @abstractmethod
    def reordered(self, order: Indices) -> Self: ...

    @abstractmethod
    def size(self) -> int:
        """Their bytes in memory, estimated alike on every run."""


@dataclass(frozen=True)
class ArrayRows(ReorderableRows):
    """Rows that rowfeed decoded."""

    arrays: Arrays

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def cut(self, start: int, stop: int) -> Self:
        return type(self)(sliced(self.arrays, start, stop))

    def followed_by(self, others: Sequence[Self]) -> Self:
        return type(self)(concatenate([part.arrays for part in (self, *others)]))

    def reordered(self, order: Indices) -> Self:
        return type(self)(take(self.arrays, order))

    def size(self) -> int:
        return int(np.sum(self.arrays.get(HELD_KEY, 0))) + sum(
            int(array.lengths.sum()) * array.values.itemsize + 2 * array.lengths.nbytes
            if isinstance(array, Ragged)
            else array.nbytes
            for array in self.arrays.values()
        )


@dataclass(frozen=True)
class SampleRows(ReorderableRows):
    """A user's samples."""

    samples: list[Any]

    @property
    def batch(self) -> Any:
        return stacked(self.samples)

    def __len__(self) -> int:
        return len(self.samples)

    def cut(self, start: int, stop: int) -> Self:
        return type(self)(self.samples[start:stop])

    def followed_by(self, others: Sequence[Self]) -> Self:
        return type(self)(list(chain(self.samples, *(part.samples for part in others))))

    def reordered(self, order: Indices) -> Self:
        return type(self)([self.samples[index] for index in order.tolist()])

    def size(self) -> int:
        return len(self) and len(self) * _size(self.samples[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), _pickled_by_value(self.samples))


@dataclass(frozen=True)
class BatchRows(ReorderableRows):
    """A user's batch: columns, in any nesting of tuples, lists and dicts."""

    batch: Any
    count: int

    @classmethod
    def copy_of(cls, batch: Any) -> Self:
        """A copy, since generators often fill the same arrays again for their next batch."""
        lengths: list[int] = []

        def copied(column: Any) -> Any:
            if not isinstance(column, list | tuple) and getattr(column, "ndim", 0) == 0:
                raise DataError(
                    f"with batched=True every part of an item needs a first axis of rows, and this "
                    f"{type(column).__name__} has none. If the items are samples, leave batched= out."
                )
            lengths.append(len(column))
            return _column(column)

        batch = _by_column(copied, batch)
        if len(set(lengths)) != 1:
            raise DataError(
                f"with batched=True the parts of an item must have equally many rows, not {lengths}. "
                "If the items are samples, leave batched= out."
            )
        return cls(batch, lengths[0])

    @property
    def samples(self) -> list[Any]:
        return unbatched(self.batch, self.count)

    def __len__(self) -> int:
        return self.count

    def cut(self, start: int, stop: int) -> Self:
        return type(self)(_by_column(lambda column: column[start:stop], self.batch), stop - start)

    def followed_by(self, others: Sequence[Self]) -> Self:
        batch = _by_column(_joined, self.batch, *(part.batch for part in others))
        return type(self)(batch, self.count + sum(part.count for part in others))

    def reordered(self, order: Indices) -> Self:
        def picked(column: Any) -> Any:
            return [column[index] for index in order] if isinstance(column, list) else column[order]

        return type(self)(_by_column(picked, self.batch), len(order))

    def size(self) -> int:
        return _size(self.batch)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), _pickled_by_value(self.batch), self.count)


@dataclass(frozen=True)
class MixedRows(RowBuffer):
    """Row `i` is the next one of `parts[which[i]]`."""

    which: Indices
    parts: list[RowBuffer]

    def __len__(self) -> int:
        return len(self.which)

    def cut(self, start: int, stop: int) -> Self:
        starts, stops = (np.bincount(self.which[:edge], minlength=len(self.parts)) for edge in (start, stop))
        parts = [rows.cut(int(starts[at]), int(stops[at])) for at, rows in enumerate(self.parts)]
        return type(self)(self.which[start:stop], parts)

    def followed_by(self, others: Sequence[Self]) -> Self:
        runs = (self, *others)
        parts = [joined(pieces) for pieces in zip(*(run.parts for run in runs), strict=True)]
        return type(self)(np.concatenate([run.which for run in runs]), parts)


def snapshot(sample: Any) -> Any:
    """A copy of a sample's arrays and containers, since generators often fill the same ones again."""
    kind = type(sample)
    if kind is np.ndarray:
        return sample.copy()
    if kind is torch.Tensor:
        return sample.clone()
    if kind is dict:
        return {key: snapshot(value) for key, value in sample.items()}
    if kind is list and sample and isinstance(sample[0], int | float) and type(sample[-1]) is type(sample[0]):
        return sample.copy()
    if kind is tuple or kind is list:
        return kind(map(snapshot, sample))
    return kind(*map(snapshot, sample)) if isinstance(sample, tuple) and hasattr(kind, "_fields") else sample


def joined(runs: Iterable[RowBuffer]) -> RowBuffer:
    """The rows of all these runs, which are of one kind unless empty."""
    first, *others = [rows for rows in runs if len(rows)] or [SampleRows([])]
    return first.followed_by(others) if others else first


def _by_column(function: Callable[..., Any], *batches: Any) -> Any:
    """A batch of the same nesting, made of `function` of each set of matching columns."""
    first = batches[0]
    if isinstance(first, Mapping):
        return {key: _by_column(function, *(batch[key] for batch in batches)) for key in first}
    if not (isinstance(first, tuple) or _holds_columns(first)):
        return function(*batches)
    parts = [_by_column(function, *matching) for matching in zip(*batches, strict=True)]
    return type(first)(*parts) if hasattr(first, "_fields") else type(first)(parts)


def _holds_columns(value: Any) -> bool:
    """Tells `[x, y]` from a list with one number or string a row."""
    item = value[0] if isinstance(value, list) and value else None
    return isinstance(item, Mapping) or getattr(item, "ndim", 0) > 0


def _column(values: Any) -> Any:
    """A new tensor, or a list for what no tensor holds."""
    if isinstance(values, torch.Tensor):
        return values.clone()
    try:
        if isinstance(values, list):
            return torch.tensor(values)
        return torch.from_numpy(np.array(values, order="C"))
    except (TypeError, ValueError, RuntimeError):
        return list(values) if isinstance(values, list) else np.asarray(values).tolist()


def _joined(*columns: Any) -> Any:
    if isinstance(columns[0], list):
        return list(chain(*columns))
    shapes = sorted({tuple(column.shape[1:]) for column in columns})
    if len(shapes) > 1:
        raise DataError(
            f"the generator's batches cannot be joined, as their rows have the shapes {shapes[0]} and "
            f"{shapes[1]}. Leave batch_size= and shuffle= out to keep its batches as they are."
        )
    return torch.cat(columns)


def _size(value: Any) -> int:
    if isinstance(value, torch.Tensor | np.ndarray):
        return _OBJECT_BYTES + value.nbytes
    if isinstance(value, Mapping | tuple | list):
        return _OBJECT_BYTES + sum(map(_size, value.values() if isinstance(value, Mapping) else value))
    return 32 + (len(value) if isinstance(value, str | bytes) else 0)


class _ByValue(pickle.Pickler):
    """Torch would send each tensor through a shared file of its own, with all the storage it is a view of."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not torch.Tensor:
            return NotImplemented
        try:
            return torch.from_numpy, (value.numpy(),)
        except (TypeError, RuntimeError):
            return NotImplemented


def _pickled_by_value(content: Any) -> bytes:
    pickled = io.BytesIO()
    _ByValue(pickled, protocol=4).dump(content)
    return pickled.getvalue()


def _unpickled(kind: Callable[..., RowBuffer], content: bytes, *rest: Any) -> RowBuffer:
    return kind(pickle.loads(content), *rest)
