"""The parts of arrays that HDF5's virtual arrays select: some indices along each axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import import_extra

UNLIMITED = -1


@dataclass(frozen=True, eq=False)
class Axis:
    """`size` ascending indices from `start` on: runs of `block`, `stride` apart, or the `listed` steps."""

    start: int
    size: int
    stride: int = 1
    block: int = 1
    listed: Indices | None = None

    def at(self, places: Any) -> Any:
        if self.listed is not None:
            return self.start + self.listed[places]
        return self.start + places // self.block * self.stride + places % self.block

    def count_below(self, indices: Any) -> Any:
        steps = np.maximum(indices - self.start, 0)
        if self.listed is not None:
            return self.listed.searchsorted(steps)
        count = steps // self.stride * self.block + np.minimum(steps % self.stride, self.block)
        return count if self.size == UNLIMITED else np.minimum(count, self.size)

    def below(self, index: int) -> Self:
        return replace(self, size=int(self.count_below(index)))

    @property
    def stop(self) -> int:
        return int(self.at(self.size - 1)) + 1 if self.size > 0 else 0


def stored_selection(space: Any) -> list[list[Any]] | None:
    """For JSON, the fields of each `Axis` of a selection of h5py's. None stands for the whole array."""
    h5s = import_extra("h5py", "hdf5").h5s
    if space.get_select_type() != h5s.SEL_HYPERSLABS:
        return None if space.get_select_type() == h5s.SEL_ALL else [[0, 0]] * max(1, len(space.shape))
    if space.is_regular_hyperslab():
        axes = []
        for start, stride, count, block in zip(*space.get_regular_hyperslab(), strict=True):
            size = UNLIMITED if h5s.UNLIMITED in (count, block) else count * block
            axes.append([start, size] if count == 1 else [start, size, stride, block])
        return axes
    corners = space.get_select_hyper_blocklist().astype(np.int64).T  # [axes, first and last, blocks]
    runs = (np.unique(pairs, axis=1) for pairs in corners)
    indices = [np.unique(_core.expand_ranges(first.copy(), last + 1 - first)) for first, last in runs]
    if prod(map(len, indices)) != space.get_select_npoints():
        raise NotImplementedError("it is a virtual array with a selection that is no grid")
    return [[int(own[0]), len(own), 1, 1, (own - own[0]).tolist()] for own in indices]


def axes_of(stored: list[list[Any]] | None, shape: Sequence[int]) -> list[Axis]:
    if stored is None:
        return [Axis(0, size) for size in shape]
    return [replace(Axis(*own[:4]), listed=np.array(own[4]) if own[4:] else None) for own in stored]


def index_of(rows: slice | Indices, axes: Sequence[Axis]) -> tuple[Any, ...]:
    """For NumPy: these rows, and `axes` within each."""
    if all(axis.stop - axis.start == axis.size for axis in axes):
        return rows, *(slice(axis.start, axis.stop) for axis in axes)
    rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    return np.ix_(rows, *(axis.at(np.arange(axis.size)) for axis in axes))
