"""Decoded rows as named arrays, which each feature names and shapes for itself."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core

Indices: TypeAlias = NDArray[np.int64]
Lengths: TypeAlias = NDArray[np.signedinteger[Any]]  # of a whole data set, and so no wider than they need be
_LONG_ROW = 1024  # values, from which on a slice for each row costs less than an index for each value


@dataclass(frozen=True)
class Ragged:
    """Rows of differing length: row `i` is `values[starts[i] : starts[i] + lengths[i]]`."""

    values: NDArray[Any]
    starts: Indices
    lengths: Indices

    @classmethod
    def packed(cls, values: NDArray[Any], lengths: Indices) -> "Ragged":
        """Rows that lie end to end in `values`."""
        return cls(values, np.cumsum(lengths) - lengths, lengths)

    @classmethod
    def of_bytes(cls, rows: Sequence[bytes]) -> "Ragged":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.packed(np.frombuffer(b"".join(rows), np.uint8), lengths)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Indices) -> "Ragged":
        return Ragged(self.values, self.starts[rows], self.lengths[rows])

    def compact(self) -> "Ragged":
        """A copy that holds only these rows' values, end to end."""
        if self.has_long_rows:
            return _end_to_end([self])
        return Ragged.packed(self.values[_core.expand_ranges(self.starts, self.lengths)], self.lengths)

    @property
    def has_long_rows(self) -> bool:
        return bool(self.lengths.sum() > _LONG_ROW * len(self))

    def __reduce__(self) -> tuple[Any, ...]:
        # A few rows sent to a worker must not drag a whole window's values along.
        return Ragged.packed, (self.compact().values, self.lengths)


Seeds: TypeAlias = NDArray[np.uint64] | None
"""One number a row: all the randomness that augmentation and a user's code may use."""

Arrays: TypeAlias = dict[str, Any]
"""Each value is an `ndarray` or a `Ragged`, and all have the same length."""


BUCKET_KEY = "bucket key"
"""An array that a source may add to its fields: the lengths by which `bucket=True` is to order the rows."""

HELD_KEY = "\0held bytes"
"""An array beside any that hold Python's objects: the bytes that those take, for each row."""


class Field(NamedTuple):
    """The type and shape of one row of a named array. For a ragged one, `shape` is a typical row's."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()
    ragged: bool = False


def row_bytes(fields: Mapping[str, Field]) -> int:
    """The size of one decoded row."""
    return max(1, sum(field.dtype.itemsize * prod(field.shape) for field in fields.values()))


def allocate(fields: Mapping[str, Field], rows: int) -> Arrays:
    """Empty arrays for the fields of fixed size. Whoever fills them adds the ragged ones."""
    fixed = ((name, field) for name, field in fields.items() if not field.ragged)
    return {name: np.empty((rows, *field.shape), field.dtype) for name, field in fixed}


def ragged_lengths(arrays: Arrays) -> Indices | None:
    """Each row's values in all ragged arrays together, if there are any."""
    lengths = [array.lengths for array in arrays.values() if isinstance(array, Ragged)]
    return reduce(np.add, lengths) if lengths else None


def sliced(arrays: Arrays, start: int, stop: int) -> Arrays:
    """Views of a range of rows."""
    return {name: array[start:stop] for name, array in arrays.items()}


def take(arrays: Arrays, rows: Indices, out: Arrays | None = None) -> Arrays:
    """Copies of the given rows, in the given order, made without the GIL; in `out` where it has the name."""
    taken: Arrays = {}
    for name, array in arrays.items():
        if isinstance(array, Ragged):
            spans = take({"starts": array.starts, "lengths": array.lengths}, rows)
            taken[name] = Ragged(array.values, **spans)
            if array.values.dtype == object:  # or a few rows would keep all the others' files in memory
                taken[name] = taken[name].compact()
            continue
        target = out[name] if out and name in out else np.empty((len(rows), *array.shape[1:]), array.dtype)
        _core.gather(array, rows, target)
        taken[name] = target
    return taken


def concatenate(parts: Sequence[Arrays]) -> Arrays:
    """The rows of all parts, one after another."""
    if len(parts) == 1:
        return parts[0]
    return {name: _joined([part[name] for part in parts]) for name in parts[0]}


def interleaved(parts: Sequence[Arrays], places: Indices) -> Arrays:
    """The rows of all parts, one after another, each copied to its place. `places` is a permutation."""
    made: Arrays = {}
    for name, first in parts[0].items():
        if isinstance(first, Ragged):
            made[name] = _joined([part[name] for part in parts])[inverse(places)]
            continue
        made[name], done = np.empty((len(places), *first.shape[1:]), first.dtype), 0
        for array in (part[name] for part in parts):
            _core.scatter(array, places[done : done + len(array)], made[name])
            done += len(array)
    return made


def inverse(permutation: Indices) -> Indices:
    places = np.empty_like(permutation)
    places[permutation] = np.arange(len(permutation))
    return places


def runs_of(keys: NDArray[Any]) -> list[slice]:
    """The stretches in which neighbouring keys are equal."""
    edges = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def _joined(parts: list[Any]) -> Any:
    if not isinstance(parts[0], Ragged):
        return np.concatenate(parts)
    if all(part.has_long_rows for part in parts):
        return _end_to_end(parts)
    parts = [part.compact() if part.lengths.sum() < len(part.values) else part for part in parts]
    shifts = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
    return Ragged(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.starts + shift for part, shift in zip(parts, shifts, strict=True)]),
        np.concatenate([part.lengths for part in parts]),
    )


def _end_to_end(parts: Sequence[Ragged]) -> Ragged:
    rows = [
        part.values[start : start + length]
        for part in parts
        for start, length in zip(part.starts.tolist(), part.lengths.tolist(), strict=True)
    ]
    return Ragged.packed(np.concatenate(rows), np.concatenate([part.lengths for part in parts]))


def forced_portable() -> bool:
    """Whether `ROWFEED_PORTABLE=1` turns the vector instructions off."""
    return os.environ.get("ROWFEED_PORTABLE", "0") != "0"
