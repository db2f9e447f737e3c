"""The files and row groups of Parquet in which `where=` may keep a row."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from rowfeed.errors import DataError
from rowfeed.formats.arrow.frame import FrameTable
from rowfeed.formats.arrow.sample import GroupSample
from rowfeed.formats.arrow.table import GroupedTable
from rowfeed.formats.parquet.bounds import group_bounds
from rowfeed.formats.partitions import Partition
from rowfeed.order.views import RowView, Spans
from rowfeed.schema.naming import ColumnNames, loosely
from rowfeed.schema.ops.cells import ColumnType, StoredType
from rowfeed.schema.ops.expressions.expression import Bounds, Operand
from rowfeed.schema.ops.ops import Ops
from rowfeed.schema.ops.typed import TypedColumn, ValueType
from rowfeed.schema.ops.values import FileValue
from rowfeed.table.prepared.opening import TableRequest, known_columns
from rowfeed.table.typed_columns import judged_columns, typed_runs

_BY_STORAGE: dict[StoredType | None, ValueType] = {"number": "integer", "date": "time", "text": "text"}


def possible_files(
    partitions: Sequence[Partition], request: TableRequest
) -> tuple[list[int], dict[str, TypedColumn]]:
    """The numbers of the files whose folders' names allow a match, and the keys that were judged for it."""
    where, everything = request.ops.where, [*range(len(partitions))]
    if where is None or not partitions[0]:
        return everything, {}
    folders = _as_table(partitions)
    derived = {*map(loosely, request.ops.derived)}
    keys = {
        name: folders.column_names.find(name)
        for name in where.written_names()
        if loosely(name) not in derived
    }
    if not (used := [*dict.fromkeys(filter(None, keys.values()))]):
        return everything, {}
    typed = judged_columns(folders, used, request.choices_with_gaps)[1] | known_columns(folders, request)
    types = dict.fromkeys((keys.get(name) or name for name in where.written_names()), ColumnType())
    operands = {
        name: FileValue(name, 0, typed[name]).operand if name in used else Operand(None) for name in types
    }
    try:
        program = where.compile(ColumnNames(types, ""), operands, condition=True)
        values = _rows(folders, [typed[name] for name in used], request.na_values)
        texts = _rows(folders, [TypedColumn(name, "text") for name in used], request.na_values)
    except DataError:
        return everything, {}  # it is raised again for the table itself, with its place
    rows = [tuple(map(_exactly, *pair)) for pair in zip(values, texts, strict=True)]
    verdicts = {row: program.may_match(dict(zip(used, row, strict=True))) for row in {*rows}}
    return [number for number, row in enumerate(rows) if verdicts[row]], {name: typed[name] for name in used}


def with_texts_judged(table: GroupedTable, request: TableRequest) -> TableRequest:
    """Whether text is plain shows in some rows, which are taken from groups that are read anyway."""
    if request.ops.where is None:
        return request
    known = known_columns(table, request)
    stored = {name: _BY_STORAGE.get(kind.stored) for name, kind in table.columns.items()}
    assumed = {name: TypedColumn(name, kind) for name, kind in stored.items() if kind}
    try:
        ops = Ops(request.ops, table.column_names, assumed | known, request.na_values, table.spelling)
    except DataError:
        return request  # text may yet turn out to be dates
    texts = [value.name for value in ops.inputs if stored[value.name] == "text" and value.name not in known]
    if not texts or not 0 < len(rows := possible_rows(table, ops, request.na_values)) < len(table):
        return request
    judged = judged_columns(GroupSample(table, None, rows), texts, request.choices_with_gaps)[1]
    plain = {name: column for name, column in judged.items() if column.type == "text" and not column.doubt}
    return replace(request, typed={**request.typed, **plain})


def possible_rows(table: GroupedTable, ops: Ops, na_values: Sequence[str]) -> RowView:
    """Those of the row groups whose statistics allow a match."""
    if ops.condition is None:
        return table.kept
    operands = ops.condition.operands.values()
    columns = {
        value.name: value.column for value in operands if isinstance(value, FileValue) and value.column
    }
    may_match = []
    for footer in table.footers():
        for group in range(footer.num_row_groups):
            found = group_bounds(footer, group, columns, bool(na_values))
            bounds = {name: own for name, one in found.items() if (own := _as_read(one, columns[name]))}
            may_match.append(ops.condition.program.may_match(bounds))
    sizes = np.diff(table.group_ends, prepend=0)
    if (chosen := np.array(may_match) & (sizes > 0)).sum() == np.count_nonzero(sizes):
        return table.kept
    return Spans(table.kept, (table.group_ends - sizes)[chosen], sizes[chosen])


def _as_read(bounds: Bounds, column: TypedColumn) -> Bounds | None:
    """Text that is read as something else has another order."""
    if not isinstance(bounds.low, str):
        return None if column.date_format and not isinstance(bounds.low, datetime | None) else bounds
    return bounds if column.type == "text" else None


def _rows(table: FrameTable, columns: Sequence[TypedColumn], na_values: Sequence[str]) -> list[Sequence[Any]]:
    runs = typed_runs(table, columns, table.kept, na_values)
    return [row for _, arrays in runs for row in zip(*(array.to_pylist() for array in arrays), strict=True)]


def _exactly(value: Any, text: str | None) -> Bounds:
    return Bounds(value, value, value is None, True, written=Bounds(text, text, text is None, True))


def _as_table(partitions: Sequence[Partition]) -> FrameTable:
    """Their cells decide the types, as in the table itself."""
    columns: dict[str, Any] = {key: [one[key] for one in partitions] for key in partitions[0]}
    table = FrameTable(pa.table(columns), "the folders")
    table.columns = dict.fromkeys(table.columns, ColumnType())
    return table
