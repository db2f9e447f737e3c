"""A user's indices as positions in a view."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.errors import counted


def positions_in(count: int, indices: Any) -> Indices:
    """`indices` may be negative, a slice or a mask."""
    if isinstance(indices, slice):
        indices = np.arange(*indices.indices(count))
    elif isinstance(indices, Iterable) and not hasattr(indices, "__array__"):
        indices = list(indices)
    given = np.atleast_1d(np.asarray(indices))
    if given.dtype == np.bool_ and given.shape == (count,):
        given = np.flatnonzero(given)
    if given.size and (given.dtype.kind not in "iu" or given.ndim > 1):
        raise TypeError(
            f"indices must be whole numbers, or a mask with one value for each of the {count:,} rows, "
            f"not {given.dtype.name} of shape {given.shape}."
        )
    if (outside := given[(given < -count) | (given >= count)]).size:
        raise IndexError(f"index {outside[0]} is out of range for {counted(count, 'row')}.")
    positions = given.astype(np.int64)
    positions[positions < 0] += count
    return positions
