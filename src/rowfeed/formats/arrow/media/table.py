"""Files of row groups that hold pictures or clips. Those are read one by one, and so in any order."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import repeat
from threading import Lock
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.formats.arrow.columns import core_rows, joined_cells
from rowfeed.formats.arrow.leaves import Leaf, RequestedColumns
from rowfeed.formats.arrow.media.cells import add_to_records, media_cells, stored_files, with_media
from rowfeed.formats.arrow.media.layouts import entered_layout, indexed_layout
from rowfeed.formats.arrow.media.places import Unusual
from rowfeed.formats.arrow.media.values import FileValues
from rowfeed.formats.arrow.row_groups import FEW_ROWS, GroupFormat
from rowfeed.formats.arrow.table import GroupedTable
from rowfeed.order.views import RowView
from rowfeed.recent import Recent
from rowfeed.schema.features.media.cell import MediaCell, paths_in
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.storage.file import File, overlapped
from rowfeed.table.table import Table, spans

_HELD_BYTES = 128 << 20  # of the other columns
_INDEX_BYTES = 256 << 20
_PART_BYTES = 8 << 20


class _Memory:
    """What one process has found out. None of it is pickled."""

    def __init__(self) -> None:
        self.process, self.lock, self.holding = os.getpid(), Lock(), Lock()
        self.values = Recent[FileValues](_INDEX_BYTES)
        self.held: dict[int, pa.Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Memory, ()


class GroupsWithMedia(GroupedTable):
    """Its layout is that of its groups, as a stream needs, until it has been scanned.

    Scattered rows would each cost a row group of the other columns, so those are then held in memory.
    """

    def __init__(
        self,
        form: GroupFormat,
        files: Sequence[File],
        requested: RequestedColumns,
        constants: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        super().__init__(form, files, requested, constants)
        self._requested, self._remembered, self._is_indexed = requested, _Memory(), False
        leaves = dict(zip(self.leaves.starts, self.leaves.all, strict=False))
        self._sizes = {start: self._row_bytes(leaf.keys) for start, leaf in leaves.items()}
        self._path_columns = {
            at: start
            for at, media in self.leaves.media.items()
            for start, leaf in leaves.items()
            if leaf.keys == media.path_keys
        }
        self._plain = [
            start
            for start, leaf in leaves.items()
            if not (leaf.is_media or (leaf.has_bytes and leaf.unusable))
        ]
        if self.leaves.media:
            self.plain_row_bytes = max(sum(self._sizes[at] for at in self._plain), 4 * len(self.columns))
            size = self.plain_row_bytes + sum(self._sizes[at] for at in self.leaves.media)
            self.layout = replace(self.layout, stored_row_bytes=size)

    def scan_of(self, rows: RowView, request: SummaryRequest) -> tuple[Table, _core.Summary]:
        scanned, summary = super().scan_of(rows, request)
        assert isinstance(scanned, GroupsWithMedia)
        table = copy(scanned)
        table._is_indexed = True
        if self.leaves.media:
            named = [at for at in self._plain if self._requested.uses(self._leaf(at).keys)]
            table._groups = self._groups.entered(caches=True)
            table.layout = indexed_layout(
                scanned.layout, self._entry(), self._can_hold([*request.positions, *named]), self.name
            )
        return table, summary

    def known_to_be(self, mixed: bool, columns: Collection[int], *, caches: bool) -> Self:
        """A stream divides even mixed groups, unless entering a page takes a pass over it."""
        if caches or not self.leaves.media:
            return super().known_to_be(mixed, columns, caches=caches)
        table, entry = copy(self), self._entry()
        table._groups, table.layout = self._groups.entered(caches=False), replace(self.layout, is_mixed=mixed)
        if not (mixed and entry[1]):
            table.layout = entered_layout(table.layout, entry)
        return table

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        media, done = [at for at in self.leaves.media if at in columns], 0
        for cells in self._plain_cells(rows, columns):
            own, done = rows[done : done + len(cells.native)], done + len(cells.native)
            if not media or len(own) <= self._part_rows:
                yield with_media(cells, own, media, self)
                continue
            assert cells.picked
            for part in self._parts(np.arange(len(own))):
                yield with_media(cells.picked(part), own[part], media, self)

    def media(self, rows: Indices, column: int) -> Iterator[MediaCell | str]:
        for part in self._parts(rows):
            keys = self.leaves.media[column].keys
            files = spans(part, self._groups.file_ends)
            contents = [value for number, own in files for value in self._values(number, keys).read(own)]
            yield from media_cells(contents, self._file_names(part, column, None in contents))

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        """Pictures and clips are there only where `columns` has them."""
        records = super().records(rows, self._plain if columns is None and self.leaves.media else columns)
        for at in self.leaves.media.keys() & {*(columns or ())}:
            add_to_records(records, self.leaves.media[at], self.media(rows, at))
        return records

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any] | None:
        return stored_files(self.media(rows, column)) if column in self.leaves.media else None

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        if self.leaves.media.keys().isdisjoint(columns):
            return super().runs(rows, columns)
        # Threads that share what is packed as a whole each unpack it from its start.
        return rows.runs(max(self._part_rows, self.layout.entry_rows or max(self.layout.block_rows)))

    @property
    def _memory(self) -> _Memory:
        if self._remembered.process != os.getpid():
            self._remembered = _Memory()
        return self._remembered

    @property
    def _part_rows(self) -> int:
        return max(1, int(_PART_BYTES / self.layout.stored_row_bytes))

    def _parts(self, rows: Indices) -> Iterator[Indices]:
        return (rows[start : start + self._part_rows] for start in range(0, len(rows), self._part_rows))

    def _leaf(self, column: int) -> Leaf:
        return self.leaves.all[self.leaves.number_of(column)]

    def _entry(self) -> tuple[int, str]:
        """`GroupValues.entry`, at its worst among some groups."""

        def entry_of(place: tuple[int, int, Leaf]) -> tuple[int, str]:
            number, group, leaf = place
            try:
                if values := self._groups.values(number, group, leaf.keys):
                    return values.entry()
            except Unusual:
                pass
            return int(np.diff(self._groups.group_ends[number], prepend=0)[group]), ""

        groups = self._groups.typical_groups()
        # A column of nulls alone, as where the paths are all that is stored, costs nothing.
        leaves = [leaf for at, leaf in self.leaves.media.items() if self._sizes[at] > 8]
        places = [(number, group, leaf) for number, group in groups for leaf in leaves]
        return max(overlapped(entry_of, places, self.layout.concurrency), default=(1, ""))

    def _values(self, number: int, keys: tuple[str, ...]) -> FileValues:
        memory = self._memory
        with memory.lock:
            if (values := memory.values.get((number, keys))) is None:
                values = FileValues(self._groups, number, keys)
                memory.values.put((number, keys), values, values.nbytes)
        return values

    def _file_names(self, rows: Indices, column: int, are_needed: bool) -> Iterator[str]:
        """Where they only name the files in messages, they are not worth a row group for each row."""
        at = self._path_columns.get(column)
        if at is None or not (are_needed or not self.layout.by_row or self._can_hold([at])):
            return repeat("")
        return (path for cells in self._plain_cells(rows, [at]) for path in paths_in(cells.native, at))

    def _plain_cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        columns = [at for at in columns if at not in self.leaves.media]
        if not len(rows):
            return iter(())
        is_scattered = len(rows) > FEW_ROWS and rows[-1] - rows[0] > 4 * len(rows)
        if columns and not (
            self._is_indexed and (is_scattered or self._groups.keeps(rows)) and self._can_hold(columns)
        ):
            return super().cells(rows, columns)
        return iter([self._held_cells(rows, columns)])

    def _can_hold(self, columns: Collection[int]) -> bool:
        return len(self) * sum(self._sizes[at] for at in self.leaves.holding(columns)) <= _HELD_BYTES

    def _held_cells(self, rows: Indices, columns: list[int]) -> Cells:
        memory, wanted = self._memory, self.leaves.holding(columns)
        with memory.holding:
            if lacking := wanted.keys() - memory.held.keys():
                runs = self.map_runs(lambda run: [*self.arrays(run, lacking)], self.kept, lacking)
                parts = [part for own in runs for part in own]
                memory.held |= {at: joined_cells([part.pop(at) for part in parts]) for at in lacking}
                self.free_memory()
        return Cells(
            core_rows({at: memory.held[at] for at in wanted}, len(self), len(self.columns), rows),
            picked=lambda some: self._held_cells(rows[some], columns),
            records=partial(super().records, rows, columns),
        )
