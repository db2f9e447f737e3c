"""Arrow data in memory as a table."""

from collections.abc import Collection, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.formats.arrow.columns import array_at, cells_of, without
from rowfeed.formats.arrow.leaves import Leaf, Leaves, RequestedColumns
from rowfeed.formats.arrow.media.cells import add_to_records, media_cells, stored_files, with_media
from rowfeed.formats.arrow.records import as_dicts
from rowfeed.formats.arrow.row_groups import PickedRows
from rowfeed.formats.arrow.schemas import ArrowSchemas
from rowfeed.formats.arrow.table import cells_in
from rowfeed.formats.arrow.takeable import takeable
from rowfeed.order.layout import Layout
from rowfeed.schema.features.media.cell import MediaCell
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
        media = [leaf.keys for leaf in self.leaves.media.values()]
        self._plain_chunks = [without(chunk, media) for chunk in self._chunks]
        self.layout = Layout((len(frame),), (1,), max(1, frame.nbytes / max(1, len(frame))), by_row=True)

    def __len__(self) -> int:
        return self.layout.segment_rows[0]

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        leaves, done = self._plain(columns), 0
        media = [at for at in self.leaves.media if at in columns]
        for batch in self._batches(rows, columns):
            arrays = {start: cells_of(array_at(batch, leaf.keys), leaf) for start, leaf in leaves.items()}
            cells = cells_in(PickedRows(0, batch), arrays, len(self.columns), {})
            yield with_media(cells, rows[done : done + len(batch)], media, self)
            done += len(batch)

    def media(self, rows: Indices, column: int) -> Iterator[MediaCell | str]:
        leaf = self.leaves.media[column]
        for number, own in spans(rows, self._ends):
            chunk, places = self._chunks[number], own.tolist()
            paths = _picked(chunk, leaf.path_keys, places) if leaf.path_keys else repeat("")
            yield from media_cells(_picked(chunk, leaf.keys, places), paths)

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        """Pictures and clips are there only where `columns` has them."""
        found = [record for batch in self._batches(rows, columns) for record in as_dicts(batch)]
        for at in self.leaves.media.keys() & {*(columns or ())}:
            add_to_records(found, self.leaves.media[at], self.media(rows, at))
        return found

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any] | None:
        return stored_files(self.media(rows, column)) if column in self.leaves.media else None

    def _plain(self, columns: Collection[int]) -> dict[int, Leaf]:
        return {start: leaf for start, leaf in self.leaves.holding(columns).items() if not leaf.is_media}

    def _batches(self, rows: Indices, columns: Collection[int] | None) -> Any:
        """Chunk by chunk, since pyarrow would join all of a column's chunks to take from them."""
        keys = {leaf.keys[0] for leaf in self._plain(columns or ()).values()}
        for number, own in spans(rows, self._ends):
            batch = self._plain_chunks[number].select(sorted(keys)) if keys else self._plain_chunks[number]
            is_run = own[-1] - own[0] + 1 == len(own) and (own[1:] > own[:-1]).all()
            yield batch.slice(own[0], len(own)) if is_run else batch.take(arrow_indices(own))


def _picked(batch: pa.RecordBatch, keys: tuple[str, ...], rows: list[int]) -> Iterator[Any]:
    """One at a time, so that only one is copied."""
    values = array_at(batch, keys)
    return (values[row].as_py() for row in rows)
