"""The rows of columnar files that a stream takes its schema from."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.arrow.columns import core_rows, joined_cells
from rowfeed.formats.arrow.mixedness import Stretches, sampled_stretches
from rowfeed.formats.arrow.table import GroupedTable
from rowfeed.order.layout import Layout
from rowfeed.order.views import RowView
from rowfeed.schema.infer.options import MOST_CLASSES
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.storage.file import overlapped
from rowfeed.storage.fingerprint import evenly_spaced
from rowfeed.table.sampled import SAMPLE_BYTES, Sample
from rowfeed.table.table import RowLocation, Table, spans

_MOST_GROUPS, _TELLING_GROUPS = 32, 8
_PAGE_BYTES = 1 << 20  # of each column, that a group's first rows cost
_READ_BYTES = 8 << 20
_MOST_LABEL_ROWS = 16 << 20


class GroupSample(Sample):
    """The first rows of some row groups from all over the files. Each column is read once.

    A sorted group begins with one class alone. So a `label` that looks like classes, and so is cheap to
    decode, is taken from rows all through its groups: a schema sees each column by itself.
    """

    stores_numbers = True

    def __init__(self, table: GroupedTable, label: int | None, rows: RowView) -> None:
        """`rows` are those of the groups that the stream reads."""
        self._table, self._label, self._read_rows = table, label, rows
        self.name, self.columns, self.fingerprint = table.name, table.columns, ""
        self._runs = self._starts_of_groups()
        self._rows = np.concatenate(self._runs)
        self.ids, self.is_whole = self._rows, len(self._rows) == len(rows)
        self.layout = Layout((len(self),), (len(self),), table.layout.stored_row_bytes)
        self.is_mixed: bool | None = None
        self._held: dict[int, pa.Array] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        wanted = self._table.leaves.holding(columns)
        if lacking := wanted.keys() - self._held.keys():
            self._held |= self._read(self._runs, lacking)
            if self._label is not None and self._label in lacking and self._hides_classes(self._label):
                self._held |= self._read(self._runs_through_groups(), [self._label])
        native = core_rows({at: self._held[at] for at in wanted}, len(self), len(self.columns), rows)
        loaders = {
            at: lambda _, at=at: self._table.media(self._rows[rows], at) for at in self._table.leaves.media
        }
        yield Cells(native, loaders=loaders, picked=lambda some: next(self.cells(rows[some], columns)))

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        return self._table.records(self._rows[rows], columns)

    def locations(self, rows: Indices) -> list[RowLocation]:
        return self._table.locations(self._rows[rows])

    def scan_of(self, rows: RowView, request: SummaryRequest) -> tuple[Table, _core.Summary]:
        """It also tells whether the rows are mixed already, unless it is too narrow to show that they are."""
        chosen, stretches = sampled_stretches(len(self), len(self), seed=0), Stretches()
        (cells,) = self.cells(chosen.ravel(), request.positions)
        stretches.add(request.blank().marks(cells.native).reshape(-1, *chosen.shape))
        are_alike = Stretches.are_alike([stretches])
        if not are_alike or len(self._runs) >= _TELLING_GROUPS or self.is_whole:
            self.is_mixed = are_alike
        return super().scan_of(rows, request)

    def _starts_of_groups(self) -> list[Indices]:
        table, row_bytes = self._table, self._table.plain_row_bytes
        count = max(1, int(SAMPLE_BYTES / row_bytes))
        if len(self._read_rows) <= count:
            return [self._read_rows.rows()]
        group_cost = min(max(table.layout.block_rows) * row_bytes, _PAGE_BYTES * len(table.columns))
        starts, sizes = self._groups(int(np.clip(_READ_BYTES // group_cost, 1, _MOST_GROUPS)))
        each = -(-count // len(starts))
        return [start + np.arange(min(size, each)) for start, size in zip(starts, sizes, strict=True)]

    def _groups(self, most: int) -> tuple[Indices, Indices]:
        """The first row and the size of some that are evenly spaced."""
        ends = np.unique(np.append(0, self._table.group_ends))
        read = np.flatnonzero(np.diff(self._read_rows.rank(ends)))
        chosen = read[evenly_spaced(len(read), most)]
        return ends[chosen], np.diff(ends)[chosen]

    def _hides_classes(self, label: int) -> bool:
        cells = self._held[label]
        is_single = len(cells) == len(self) and not self.is_whole
        return is_single and pc.count_distinct(cells).as_py() <= min(MOST_CLASSES, len(self) // 8)

    def _runs_through_groups(self) -> list[Indices]:
        most = np.clip(_MOST_LABEL_ROWS // max(self._table.layout.block_rows), 1, _MOST_GROUPS)
        starts, sizes = self._groups(int(most))
        ends = np.cumsum(sizes)
        places = np.arange(len(self)) * (ends[-1] - 1) // (len(self) - 1)
        return [starts[group] + own for group, own in spans(places, ends)]

    def _read(self, runs: list[Indices], columns: Collection[int]) -> dict[int, pa.Array]:
        def read(rows: Indices) -> list[dict[int, pa.Array]]:
            return list(self._table.arrays(rows, columns))

        parts = [part for own in overlapped(read, runs, self._table.layout.concurrency) for part in own]
        return {at: joined_cells([part[at] for part in parts]) for at in parts[0]}
