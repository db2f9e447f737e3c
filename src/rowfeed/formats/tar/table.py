"""Samples as a table's rows."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.formats.tar.columns import SampleColumns, locations_of
from rowfeed.formats.tar.members import MemberColumn
from rowfeed.formats.tar.samples import Samples
from rowfeed.order.layout import Layout
from rowfeed.order.views import RowView
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.ops.cells import Cells
from rowfeed.table.table import RUN_BYTES, RowLocation, Table

ROWS_AT_ONCE = 4096


class SampleTable(Table):
    row_noun = "sample"

    @abstractmethod
    def _samples(self, rows: Indices) -> list[Samples]: ...

    @abstractmethod
    def _stored_bytes(self, members: Collection[MemberColumn]) -> int: ...

    def _use(self, columns: SampleColumns, concurrency: int) -> None:
        self.sample_columns, self.columns = columns, columns.types
        size = self._row_bytes(columns.used.values())
        self.layout = Layout((len(self),), (1,), size, by_row=True, concurrency=concurrency)

    def _row_bytes(self, members: Collection[MemberColumn]) -> float:
        return max(1, self._stored_bytes(members) / max(1, len(self)))

    def _runs_of(self, rows: RowView, members: Collection[MemberColumn]) -> Iterator[Indices]:
        return rows.runs(int(np.clip(RUN_BYTES // self._row_bytes(members), 1, ROWS_AT_ONCE)))

    @cached_property
    def column_names(self) -> ColumnNames:
        return self.sample_columns.names

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        yield self.sample_columns.cells(self._samples(rows), columns)

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        return self.sample_columns.records(self._samples(rows), columns)

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any] | None:
        if not self.sample_columns.is_stored(column):
            return None
        return np.array(
            [value or "" for value in self.sample_columns.values(self._samples(rows), column)], object
        )

    def locations(self, rows: Indices) -> list[RowLocation]:
        return [where for part in self._samples(rows) for where in locations_of(part)]

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        return self._runs_of(rows, self.sample_columns.members_at(columns).values())
