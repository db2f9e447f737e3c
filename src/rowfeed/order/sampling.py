"""Drawing rows with replacement. A draw depends on its position and the seed alone, so it needs no state."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.order.seeds import derive

_MIRRORED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


class Sampling(ABC):
    def __init__(self, weights: NDArray[np.float64]) -> None:
        self._bounds = weights / weights.max()
        np.cumsum(self._bounds, out=self._bounds)
        self._bounds /= self._bounds[-1]
        self.digest = xxhash.xxh3_64_hexdigest(self._bounds.data)

    @abstractmethod
    def draw(self, positions: Indices, seed: int) -> Indices:
        """The row drawn at each position."""

    def _choose(self, bits: NDArray[np.uint64]) -> Indices:
        return np.searchsorted(self._bounds, (bits >> np.uint64(11)) / 2**53, "right")


class ByWeight(Sampling):
    """Each row as often as its weight says."""

    def draw(self, positions: Indices, seed: int) -> Indices:
        return self._choose(_core.hash_indices(positions, seed))


class ByClass(Sampling):
    """Each class in its share, closely so in every batch, and the rows of a class with equal chances.

    `classes` has a number for each row, and `shares` one for each class: 0 where it has no rows.
    """

    def __init__(self, classes: NDArray[Any], shares: NDArray[np.float64]) -> None:
        super().__init__(shares)
        self._counts = np.bincount(classes, minlength=len(shares))
        self._starts = np.cumsum(self._counts) - self._counts
        self._members = np.argsort(classes, kind="stable").astype(np.min_scalar_type(len(classes)))

    def draw(self, positions: Indices, seed: int) -> Indices:
        # A count with its bits mirrored (van der Corput's sequence) is evenly spread over any run of it.
        spread = _MIRRORED_BYTES[positions.view(np.uint8)].view(np.uint64).byteswap()
        classes = self._choose(spread + np.uint64(derive(seed, "offset")))
        within = _core.hash_indices(positions, seed) % self._counts[classes].astype(np.uint64)
        return np.asarray(self._members[self._starts[classes] + within.astype(np.int64)], np.int64)
