"""`Folds`: the (train, val) pairs of a cross-validation."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Part = TypeVar("Part")


class Folds(Sequence[tuple[Part, Part]]):
    """Each pair is made, and its statistics are fitted, when it is asked for."""

    def __init__(self, pair: Callable[[int], tuple[Part, Part]], count: int) -> None:
        self._pair, self._count = pair, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._pair(fold) for fold in range(self._count)[index]]
        if not -self._count <= index < self._count:
            raise IndexError(f"fold {index} is out of range for {self._count} folds.")
        return self._pair(range(self._count)[index])

    def __repr__(self) -> str:
        return f"Folds({self._count} pairs of train and val)"
