"""`MediaTable`: a column of pictures or tensors, and columns of labels."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.order.views import RowView
from rowfeed.schema.ops.cells import Cells, ColumnType, NativeColumn, native_rows
from rowfeed.table.media.labels import LabelColumn
from rowfeed.table.table import Table

RUN_VALUES = 1 << 19
Moments: TypeAlias = tuple[NDArray[Any], NDArray[Any]]


class MediaTable(Table):
    """Column 0 is the picture or tensor, and `labels` follow."""

    holds_arrays = False  # then a record has them as such, and not as lists

    def __init__(self, name: str, media: str, labels: Mapping[str, LabelColumn]) -> None:
        self.name, self.labels, self._by_position = name, labels, dict(enumerate(labels.values(), 1))
        media = f"<{media}>" if media in labels else media
        self.columns = {media: ColumnType("object")} | {key: label.type for key, label in labels.items()}

    @abstractmethod
    def media(self, rows: Indices, out: Any) -> Any:
        """`Cells.values` of column 0."""

    @abstractmethod
    def label_moments(self) -> Moments:
        """The mean and deviation of each label, in all rows."""

    def native(self, rows: Indices, columns: Collection[int]) -> list[NativeColumn | None]:
        labels = self._by_position.items()
        return [None, *(label.native(rows) if at in columns else None for at, label in labels)]

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        labels = {at: label for at, label in self._by_position.items() if at in columns}
        loaders: dict[int, Any] = {at: partial(label.take, rows) for at, label in labels.items()}
        loaders[0] = partial(self.media, rows)
        yield Cells(native_rows(self.native(rows, columns), len(rows), self.spelling), loaders=loaders)

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any]:
        return self._by_position[column].take(rows)

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = [{} for _ in rows]
        for column in range(1 + len(self.labels)) if columns is None else columns:
            values = self.stored_values(rows, column)
            as_arrays = values.ndim > 1 and self.holds_arrays
            for record, value in zip(records, values if as_arrays else values.tolist(), strict=True):
                record[self.column_names.names[column]] = value
        return records

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        width = sum(label.width for label in self.labels.values())
        return super().runs(rows, columns) if 0 in columns else rows.runs(max(1, RUN_VALUES // max(1, width)))


def moments(runs: Iterable[NDArray[Any]]) -> Moments:
    """The mean and deviation by column."""
    count, mean, squares = 0, np.zeros(1), np.zeros(1)
    for run in runs:
        run = run.reshape(len(run), -1).astype(np.float64)
        shift, share = run.mean(axis=0) - mean, len(run) / (count + len(run))
        squares = squares + run.var(axis=0) * len(run) + shift**2 * count * share
        count, mean = count + len(run), mean + shift * share
    return mean, np.sqrt(squares / count)
