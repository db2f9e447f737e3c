"""An Arrow table in memory, as a table."""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from rowfeed.arrays import Indices
from rowfeed.formats.arrow.columns import array_at, as_dicts, cells_of, core_rows
from rowfeed.formats.arrow.leaves import Leaves, RequestedColumns
from rowfeed.formats.arrow.schemas import ArrowSchemas
from rowfeed.order.layout import Layout
from rowfeed.schema.ops.cells import Cells
from rowfeed.table.table import HEAD_ROWS, RowLocation, Table


class FrameTable(Table):
    def __init__(self, frame: pa.Table, name: str) -> None:
        self._frame, self.name, self.fingerprint = frame, name, ""
        found = ArrowSchemas([(frame.schema, name)], lambda _: iter(frame.to_batches(HEAD_ROWS)))
        self._leaves = Leaves(found.leaves, RequestedColumns())
        self.columns, self.layout = self._leaves.types, Layout((len(frame),), (1,), 1.0, by_row=True)

    def __len__(self) -> int:
        return len(self._frame)

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        leaves = self._leaves.holding(columns)
        for batch in self._batches(rows, columns):
            cells = {start: cells_of(array_at(batch, leaf.keys), leaf) for start, leaf in leaves.items()}
            yield Cells(core_rows(cells, len(batch), len(self.columns)))

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        return [record for batch in self._batches(rows, columns) for record in as_dicts(batch)]

    def locations(self, rows: Indices) -> list[RowLocation]:
        return [RowLocation(self.name, None, row) for row in rows.tolist()]

    def _batches(self, rows: Indices, columns: Collection[int] | None) -> Any:
        keys = {leaf.keys[0] for leaf in self._leaves.holding(columns or ()).values()}
        return (self._frame.select(sorted(keys)) if keys else self._frame).take(rows).to_batches()
