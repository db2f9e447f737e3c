"""The options of `split` and `folds`, turned into views of a data set's rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from rowfeed.order import splits
from rowfeed.order.views import RowView
from rowfeed.schema.schema import Schema

Part = TypeVar("Part")


class Rows(Protocol):
    """What is needed of a `Dataset`."""

    view: RowView

    @property
    def schema(self) -> Schema: ...

    def column(self, name: str) -> NDArray[Any]: ...

    def read_labels(self) -> NDArray[Any]: ...


def is_stratified(stratify: Any) -> bool:
    return stratify is not None and stratify is not False


def part_views(data: Rows, sizes: list[int], seed: int | None, stratify: Any, groups: Any) -> list[RowView]:
    """Without a `seed`, the rows are cut in their order."""
    strata = _strata(data, seed, stratify, groups)
    if groups is not None:
        owners = splits.group_owners(sizes, seed, row_values(data, "groups", groups))
        return splits.split_by_owners(data.view, owners, len(sizes))
    if seed is None:
        return splits.split_in_order(data.view, sizes)
    if strata is None:
        return splits.split_at_random(data.view, sizes, seed)
    return splits.split_by_strata(data.view, sizes, seed, strata)


def fold_views(
    data: Rows, count: int, seed: int | None, stratify: Any, groups: Any
) -> Callable[[int], list[RowView]]:
    strata, rows = _strata(data, seed, stratify, groups), len(data.view)
    if groups is None:
        return partial(splits.fold_of, data.view, splits.fold_owners(rows, count, seed, strata))
    sizes, values = splits.even_sizes(rows, count), row_values(data, "groups", groups)
    return partial(splits.fold_of, data.view, splits.group_owners(sizes, seed, values))


def row_values(data: Rows, option: str, given: Any) -> NDArray[Any]:
    values = data.column(given) if isinstance(given, str) else np.asarray(given)
    if values.shape[:1] != (len(data.view),):
        raise ValueError(
            f"{option}= takes a column's name, or one value for each of the {len(data.view):,} rows, "
            f"not an array of shape {values.shape}."
        )
    return values


def _strata(data: Rows, seed: int | None, stratify: Any, groups: Any) -> NDArray[Any] | None:
    if not is_stratified(stratify):
        return None
    if groups is not None or seed is None:
        raise ValueError("stratify= draws single rows, so it cannot go with groups= or shuffle=False.")
    by_label = stratify is True or (isinstance(stratify, str) and stratify == data.schema.label)
    return data.read_labels() if by_label else row_values(data, "stratify", stratify)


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
