"""`PreparedTable`: another table's rows with the added columns, and which of the rows are kept."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from copy import copy
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.order.views import Marked, RowView
from rowfeed.schema.naming import ColumnNames, as_list
from rowfeed.schema.ops.cells import Cells, ColumnType
from rowfeed.schema.ops.ops import Ops
from rowfeed.schema.summaries import ColumnRequest, SummaryRequest
from rowfeed.storage.sharing.messages import packed_arrays, unpacked_arrays
from rowfeed.table.table import Pass, RowLocation, Table
from rowfeed.threads import read_ahead

_LONG_ROWS = 1 << 16


class Unmatched(NamedTuple):
    """Of the `rows` that a join was tried on, so many found nothing. `first` is one of those."""

    count: int  # type: ignore[assignment]
    rows: int
    first: int


class NamesWithAdded(ColumnNames):
    """A position is one in the file, so `label=-1` does not depend on what is added."""

    def __init__(self, types: Mapping[str, ColumnType], own: ColumnNames) -> None:
        super().__init__(types, own.path)
        self._own = own

    def resolve(self, option: str, given: Any) -> list[str]:
        from_end = (str(one).startswith("-") and str(one) not in self.positions for one in as_list(given))
        pairs = zip(as_list(given), from_end, strict=True)
        return super().resolve(
            option, [n for one, own in pairs for n in (self._own.resolve(option, one) if own else [one])]
        )


class PreparedTable(Table):
    """One pass over the `possible` rows finds those that are kept, and those in which `checked` columns fail.

    Rows keep their numbers. Where `possible` is None, the condition is not applied.
    """

    def __init__(
        self, inner: Table, ops: Ops, own: ColumnNames, checked: Collection[int], possible: RowView | None
    ) -> None:
        self.inner, self.ops, self._own, self._checked = inner, ops, own, sorted(checked)
        self.name, self.columns, self.spelling, self.description = (
            inner.name,
            ops.columns,
            inner.spelling,
            inner.description,
        )
        self.files, self.fingerprint, self.layout = inner.files, inner.fingerprint, inner.layout
        self.is_whole = inner.is_whole
        self.stores_numbers, self.row_noun, self.is_sample = (
            inner.stores_numbers,
            inner.row_noun,
            inner.is_sample,
        )
        self.key = inner.key and [inner.key, ops.key(())]
        self._filters = bool(ops.condition) and possible is not None
        rows = inner.kept if possible is None else possible
        needed = ops.needs(self._checked, filters=self._filters)
        examined = inner.shared_pass(self._examined, rows, needed, packed_arrays, unpacked_arrays)
        compute = partial(self._merged, examined)
        found = self.remembered("prepared", [rows.key, self._filters], self._checked, compute, examined)
        kept, self._failed, unmatched = unpacked_arrays(found)
        self._kept = Marked(inner.kept, kept) if self._filters else inner.kept
        self.unmatched = [Unmatched(*counts) for counts in unmatched.tolist()]
        broken = inner.broken[self._kept.rank(inner.broken + 1) > self._kept.rank(inner.broken)]
        self.broken = np.union1d(broken, self._failed)

    def __len__(self) -> int:
        return len(self.inner)

    @property
    def kept(self) -> RowView:
        return self._kept

    @property
    def threads(self) -> int:
        return self.inner.threads

    @cached_property
    def column_names(self) -> ColumnNames:
        return NamesWithAdded(self.columns, self._own)

    def cells(self, rows: Indices, columns: Collection[int]) -> Iterator[Cells]:
        # A row that failed says why, whichever columns are asked for.
        explains = bool(len(self._failed)) and bool(np.isin(rows, self._failed).any())
        made, filters = ([*columns, *self._checked], self._filters) if explains else (columns, False)
        evaluation = self.ops.evaluation(made, filters=filters)
        own = self.inner.cells(rows, self.ops.needs(made, filters=filters))
        parts = (self.ops.beside(cells, columns, evaluation(cells)) for cells in own)
        # Threads cannot divide a long row group, but they can divide the work on it.
        is_long = self.layout.continues and len(rows) > _LONG_ROWS
        return read_ahead(parts, 1, waiting=None) if is_long else parts

    def records(self, rows: Indices, columns: Collection[int] | None = None) -> list[dict[str, Any]]:
        own = None if columns is None else [at for at in columns if at not in self.ops.added]
        wanted = [at for at in self.ops.added if columns is None or at in columns]
        records, evaluation, whole = (
            self.inner.records(rows, own),
            self.ops.evaluation(wanted),
            list[dict[str, Any]](),
        )
        for cells in self.inner.cells(rows, evaluation.positions):
            part = records[len(whole) : len(whole) + len(cells.native)]
            whole += self.ops.with_added(part, wanted, evaluation(cells))
        return whole

    def stored_values(self, rows: Indices, column: int) -> NDArray[Any] | None:
        return None if column in self.ops.added else self.inner.stored_values(rows, column)

    def head(self, columns: Collection[int]) -> Cells:
        return next(self.cells(next(self._kept.runs(256)), columns))

    @property
    def file_ends(self) -> Indices:
        return self.inner.file_ends

    def locations(self, rows: Indices) -> list[RowLocation]:
        return self.inner.locations(rows)

    def runs(self, rows: RowView, columns: Collection[int]) -> Iterator[Indices]:
        return self.inner.runs(rows, self.ops.needs(columns))

    def pieces(self, rows: RowView, columns: Collection[int]) -> Iterable[Iterable[Indices]]:
        return self.inner.pieces(rows, self.ops.needs(columns))

    def remembered(
        self, kind: str, key: Any, columns: Collection[int], compute: Callable[[], bytes], *passes: Pass
    ) -> bytes:
        key = [self.ops.key(columns) if self.key else None, key]
        return super().remembered(kind, key, columns, compute, *passes)

    def scan_of(self, rows: RowView, request: SummaryRequest) -> tuple[Table, _core.Summary]:
        """The rows are mixed already only if what the added columns are made from is too."""
        table = copy(self)

        def of_own(own: SummaryRequest) -> _core.Summary:
            table.inner, summary = self.inner.scan_of(rows, own)
            return summary

        summary = self._in_two_parts(rows, request, of_own)
        hidden = {*self.ops.needs(request.positions, filters=True)} - {*request.positions}
        if table.inner.layout.is_mixed and hidden:
            of_own(request.of({str(at): ColumnRequest(at) for at in sorted(hidden)}))
        table.layout = table.inner.layout
        return table, summary

    def summarize(self, rows: RowView, request: SummaryRequest) -> _core.Summary:
        return self._in_two_parts(rows, request, lambda own: self.inner.summarize(rows, own))

    def _in_two_parts(
        self, rows: RowView, request: SummaryRequest, of_own: Callable[[SummaryRequest], _core.Summary]
    ) -> _core.Summary:
        """A columnar format has its own best way through its columns. A line is best split once."""
        if not self.inner.stores_numbers:
            return super().summarize(rows, request)
        summary, named = request.blank(), list(request.requests.items())
        for is_added in (False, True):
            places = [at for at, (_, one) in enumerate(named) if (one.position in self.ops.added) == is_added]
            part = request.of(dict(named[at] for at in places))
            if places or not (is_added or named):
                summary.adopt(super().summarize(rows, part) if is_added else of_own(part), places)
        return summary

    def _merged(self, examined: Pass) -> bytes:
        kept = np.zeros(-(-len(self) // 8) if self._filters else 0, np.uint8)
        failed, unmatched = [np.empty(0, np.int64)], np.zeros((len(self.ops.matches), 3), np.int64)
        for found in examined.results():
            for first, bits, bad, counts in zip(*[iter(found)] * 4, strict=True):
                kept[first : first + len(bits)] |= bits
                failed.append(bad)
                unmatched[:, 2] = np.where(unmatched[:, 0], unmatched[:, 2], counts[:, 2])
                unmatched[:, :2] += counts[:, :2]
        return packed_arrays([kept, np.concatenate(failed), unmatched])

    def _examined(self, run: Indices) -> list[NDArray[Any]]:
        """For each part of a run in turn: `_bits` of its kept rows, those that fail, and each `Unmatched`."""
        ops, parts = self.ops, list[NDArray[Any]]()
        condition, checked = ops.evaluation((), filters=self._filters), ops.evaluation(self._checked)
        for rows, cells in self.inner.numbered_cells(run, ops.needs(self._checked, filters=self._filters)):
            counts, failed = np.zeros((len(ops.matches), 3), np.int64), list[int]()
            for evaluation in (condition, checked):
                found = evaluation(cells)
                failed += rows[[fault.row for fault in found.faults]].tolist()
                for match, places in found.matches.items():
                    if not counts[number := ops.matches.index(match), 1]:
                        lacking = rows[places == len(match.lookup)]
                        counts[number] = [len(lacking), len(rows), lacking[0] if len(lacking) else 0]
                if evaluation is condition and self._filters and ops.condition:
                    assert cells.picked
                    kept = np.flatnonzero(found.holds(ops.condition))
                    if not len(rows := rows[kept]):
                        break
                    cells = cells.picked(kept)
            parts += [
                *_bits(rows if self._filters else rows[:0]),
                np.unique(np.array(failed, np.int64)),
                counts,
            ]
        return parts


def _bits(rows: Indices) -> tuple[Indices, NDArray[np.uint8]]:
    """A stretch of a bitmap in which these ascending rows are set: the number of its first byte, and it."""
    first, stop = (int(rows[0]) // 8, int(rows[-1]) + 1) if len(rows) else (0, 0)
    mask = np.zeros(stop - 8 * first, np.bool_)
    mask[rows - 8 * first] = True
    return np.array(first), np.packbits(mask)
