"""Which series a row belongs to, and how many rows of that series were left out before it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.order.views import RowRange, RowView
from rowfeed.schema.ops.typed import TypedColumn, arrow_indices, null_rows, numpy_values
from rowfeed.table.queries import read_records
from rowfeed.table.source import TableSource
from rowfeed.table.table import Table
from rowfeed.table.typed_columns import typed_reader


def as_key(table: Table, column: TypedColumn) -> TypedColumn:
    """What the file spells is told apart as text, so `007` is not `7`. So is what an int64 cannot hold."""
    kind = table.columns[column.name]
    if kind.stored == "date":
        return TypedColumn(column.name, "time")
    is_number = table.stores_numbers and kind.stored == "number" and kind.dtype not in ("uint64", "object")
    return TypedColumn(column.name, "integer" if is_number else "text")


def as_stored(table: Table, name: str, rows: Indices, keys: pa.Array) -> pa.Array:
    """The `keys` of these rows, in the type that the file has them in."""
    kind = table.columns[name]
    if not (table.stores_numbers and kind.stored in ("number", "date") and kind.dtype):
        return keys
    if kind.dtype == "object":  # dates, decimals and truth values
        return pa.array([record[name] for record in read_records(table, rows, [name])])
    return keys.cast(pa.from_numpy_dtype(np.dtype(kind.dtype)))


def series_numbers(columns: Sequence[pa.Array], count: int, known: dict[Any, int]) -> Indices:
    """Series are numbered as they first appear, and new ones are added to `known`."""
    codes, values = np.zeros(count, np.int64), list[list[Any]]()
    for column in columns:
        encoded = pc.dictionary_encode(
            column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
        )
        own, distinct = numpy_values(encoded.indices.cast(pa.int64())), encoded.dictionary
        if not values:
            codes, values = own, [_listed(distinct)]
            continue
        pairs = pc.dictionary_encode(arrow_indices(codes * len(distinct) + own))
        earlier, latest = np.divmod(numpy_values(pairs.dictionary), len(distinct))
        codes = numpy_values(pairs.indices.cast(pa.int64()))
        values = [[one[code] for code in earlier.tolist()] for one in values]
        values.append(_listed(distinct.take(arrow_indices(latest))))
    keys = values[0] if len(values) == 1 else zip(*values, strict=True)
    numbers = [known.setdefault(key, len(known)) for key in keys]
    return np.array(numbers, np.int64)[codes] if columns else codes


def _listed(values: pa.Array) -> Any:
    return values.to_pylist() if pa.types.is_string(values.type) else numpy_values(values).tolist()


def next_places(series: Indices, free: Indices) -> Indices:
    """Gives each row the next free place of its series."""
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(series.astype(np.min_scalar_type(len(free))), kind="stable")
    ordered = series[order]
    firsts = np.flatnonzero(np.diff(ordered, prepend=-1))
    present, counts = ordered[firsts], np.diff(firsts, append=len(series))
    places = np.empty_like(series)
    places[order] = _core.expand_ranges(free[present], counts)
    free[present] += counts
    return places


class LeftOut:
    """For each of the ascending `rows` in turn, a count of the earlier rows of its series that they lack.

    It counts those of `among`. One whose series cannot be told may be of any, and counts for all.
    """

    def __init__(
        self, source: TableSource, series: Sequence[TypedColumn], rows: RowView, among: RowView
    ) -> None:
        ends = rows.locate(np.array([0, len(rows) - 1])) + np.arange(2)
        between = RowRange(among, *among.rank(ends).tolist())
        self._runs = _counts(source, series, rows, between) if len(between) != len(rows) else None
        self._ready = np.empty(0, np.int64)

    def take(self, count: int) -> Indices | int:
        if self._runs is None:
            return 0
        while len(self._ready) < count:
            self._ready = np.append(self._ready, next(self._runs))
        taken, self._ready = self._ready[:count], self._ready[count:]
        return taken


def _counts(
    source: TableSource, columns: Sequence[TypedColumn], rows: RowView, among: RowView
) -> Iterator[Indices]:
    known, untold = dict[Any, int](), 0
    seen, held = np.zeros((2, 1), np.int64)  # of each series
    for run, is_told, keys in _keys(source, columns, among):
        series = series_numbers(keys, int(is_told.sum()), known)
        seen, held = (np.pad(one, (0, max(0, len(known) - len(one)))) for one in (seen, held))
        repeats = (rows.rank(run + 1) - rows.rank(run))[is_told]
        is_held = repeats > 0
        counts = (next_places(series, seen) + untold + np.cumsum(~is_told)[is_told])[is_held]
        yield np.repeat(counts - next_places(series[is_held], held), repeats[is_held])
        untold += len(run) - len(series)


def _keys(
    source: TableSource, columns: Sequence[TypedColumn], rows: RowView
) -> Iterator[tuple[Indices, Any, list[pa.Array]]]:
    """Runs of rows, which may be bad ones: whether each tells its series, and the keys of those that do."""
    table = source.table
    reader = typed_reader(table, columns, source.decoder.schema.na_values)
    for run in table.runs(rows, reader.positions):
        if not columns:
            yield run, np.ones(len(run), np.bool_), []
        for cells in table.cells(run, reader.positions) if columns else ():
            own, run = run[: len(cells.native)], run[len(cells.native) :]
            keys, faults = reader(cells)
            is_told = ~np.any([null_rows(key) for key in keys], axis=0)
            is_told[[fault.row for fault in faults]] = False
            yield own, is_told, [key.take(arrow_indices(np.flatnonzero(is_told))) for key in keys]
