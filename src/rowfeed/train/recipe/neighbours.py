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
_MOST_ALIKE = 0.99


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
        margin = 3 * least if self._are_amounts else np.minimum(3 * least, _LEAST_ROWS)
        can_tell = (self._by_chance > least + margin) & (len(y) >= _LEAST_ROWS)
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

    def likeness_within(self, codes: Tensor) -> float:
        """How far labels of the same code are correlated, less what chance could account for."""
        is_pair = np.diff(np.sort(codes.numpy())) == 0
        varies = self._by_chance > 0
        if not (is_pair.any() and varies.any()):
            return 0.0
        within = self._differences(self._sorted_by(codes))[is_pair][:, varies]
        across = self._differences(self._labels)[:, varies]
        doubt = _BEYOND_CHANCE * across.std(0) / len(within) ** 0.5
        return float((1 - (within.mean(0) + doubt) / across.mean(0)).max().clip(0, _MOST_ALIKE))

    def _sorted_by(self, column: Tensor) -> Values:
        return self._labels[np.argsort(column.numpy(), kind="stable")]

    def _differences(self, labels: Values, apart: int = 1) -> Values:
        steps = labels[apart:] - labels[:-apart]
        return steps**2 if self._are_amounts else (steps != 0).astype(np.float64)
