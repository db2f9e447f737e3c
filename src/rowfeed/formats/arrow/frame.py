"""Arrow data in memory as a table."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from rowfeed.arrays import Indices
from rowfeed.formats.arrow.columns import array_at, cells_of
from rowfeed.formats.arrow.leaves import Leaves, RequestedColumns
from rowfeed.formats.arrow.records import as_dicts
from rowfeed.formats.arrow.row_groups import PickedRows
from rowfeed.formats.arrow.schemas import ArrowSchemas
from rowfeed.formats.arrow.table import cells_in
from rowfeed.formats.arrow.takeable import takeable
from rowfeed.order.layout import Layout
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.ops.typed import arrow_indices
from rowfeed.table.table import HEAD_ROWS, Table, spans


class FrameTable(Table):
    stores_numbers = True

    def __init__(
        self, frame: pa.Table, name: str, requested: RequestedColumns | None = None, fingerprint: str = ""
    ) -> None:
        frame, requested = takeable(frame), requested or RequestedColumns()
        self._chunks, self.name, self.fingerprint = frame.to_batches(), name, fingerprint
        found = ArrowSchemas([(frame.schema, name)], lambda _: iter(frame.to_batches(HEAD_ROWS)), requested)
        self.leaves = Leaves(found.leaves, requested)
        self.columns, self._ends = self.leaves.types, np.cumsum([len(one) for one in self._chunks])
        self.layout = Layout((len(frame),), (1,), max(1, frame.nbytes / max(1, len(frame))), by_row=True)

    def __len__(self) -> int:
        return self.layout.segment_rows[0]

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        leaves = self.leaves.holding(columns)
        for batch in self._batches(rows, columns):
            cells = {start: cells_of(array_at(batch, leaf.keys), leaf) for start, leaf in leaves.items()}
            yield cells_in(PickedRows(0, batch), cells, len(self.columns), {})

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        return [record for batch in self._batches(rows, columns) for record in as_dicts(batch)]

    def _batches(self, rows: Indices, columns: Collection[int] | None) -> Any:
        """Chunk by chunk, since pyarrow would join all of a column's chunks to take from them."""
        keys = {leaf.keys[0] for leaf in self.leaves.holding(columns or ()).values()}
        for number, own in spans(rows, self._ends):
            batch = self._chunks[number].select(sorted(keys)) if keys else self._chunks[number]
            is_run = own[-1] - own[0] + 1 == len(own) and (own[1:] > own[:-1]).all()
            yield batch.slice(own[0], len(own)) if is_run else batch.take(arrow_indices(own))
