"""What one column says of the label, with no model: the rows are sorted by it, and neighbours compared.

A row never answers for itself, so a column cannot score by being learnt by heart, as an id would.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Values = NDArray[np.float64]

_LEAST_ROWS = 50  # in fewer, a column can follow the label by chance
_MOST_LABELS = 16
_BEYOND_CHANCE = 3  # standard errors


class Neighbours:
    """`y` has the labels of some rows, which are in random order."""

    def __init__(self, y: Tensor) -> None:
        self._are_amounts = y.is_floating_point()
        labels = y.reshape(len(y), -1)[:, :_MOST_LABELS].double().numpy()
        if self._are_amounts:
            low, high = np.quantile(labels, [0.005, 0.995], axis=0)  # or one outlier would decide
            labels = np.where(low < high, labels.clip(low, high), labels)
        self._labels = labels
        self._by_chance = self._differences(labels).sum(0)
        least = self._differences(np.sort(labels, axis=0)).sum(0)
        can_tell = (self._by_chance > 4 * least) & (len(y) >= _LEAST_ROWS)
        self._explicable = np.where(can_tell, self._by_chance - least, np.inf)

    def explained_by(self, column: Tensor) -> float:
        """The share of a label's variation: 0 is what any order gives, and 1 what the label's own gives."""
        left = self._differences(self._sorted_by(column)).sum(0)
        return float(((self._by_chance - left) / self._explicable).max())

    def has_detail(self, column: Tensor, bins: int) -> bool:
        """Whether neighbours are more alike than rows that lie one of so many bins apart."""
        labels, apart = self._sorted_by(column), len(column) // bins
        if apart < 2:
            return False
        gains = self._differences(labels, apart) - self._differences(labels)[: len(labels) - apart]
        return bool((gains.mean(0) * len(gains) ** 0.5 > _BEYOND_CHANCE * gains.std(0)).any())

    def _sorted_by(self, column: Tensor) -> Values:
        return self._labels[np.argsort(column.numpy(), kind="stable")]

    def _differences(self, labels: Values, apart: int = 1) -> Values:
        steps = labels[apart:] - labels[:-apart]
        return steps**2 if self._are_amounts else (steps != 0).astype(np.float64)
