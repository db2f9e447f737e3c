"""Records, columns and labels of any table. Here `rows` may be in any order."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.order.views import RowView
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.records import value_at
from rowfeed.schema.values import EXACT_WHOLE
from rowfeed.table.source import TableSource, gathered_rows
from rowfeed.table.table import Table


def read_records(table: Table, rows: Indices, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """The rows as the file has them: all columns, or those named."""
    distinct, places = np.unique(rows, return_inverse=True)
    if names is None:
        found = table.records(distinct) if len(rows) else []
        return [dict(found[place]) for place in places]
    table = table.having(names)
    columns = table.column_names
    found = table.records(distinct, [columns.positions[name] for name in columns.resolve("keep", names)])
    keys = record_keys(columns, names)
    return [{name: value_at(found[place], key) for name, key in keys.items()} for place in places.tolist()]


def read_column(source: TableSource, name: str, rows: RowView) -> NDArray[Any]:
    """Whole numbers come as int64, other numbers as float64 with NaN for gaps, and text as strings."""
    table, schema = source.table.having([name]), source.decoder.schema
    names = table.column_names.resolve("column", name) if table is source.table else [name]
    if len(names) > 1:
        return np.stack([read_column(source, inner, rows) for inner in names], axis=1)
    position, gaps = table.column_names.positions[names[0]], source.decoder.conventions

    def read(run: Indices, kind: str) -> Any:
        parts = [getattr(cells.native, kind)(position, gaps) for cells in table.cells(run, [position])]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    collected = partial(_collected, table, rows, [position])
    stored: NDArray[Any] | None = collected(partial(table.stored_values, column=position))
    if stored is not None:
        return stored
    is_category = any(source.decoder.positions[category] == position for category in schema.categorical)
    numbers: NDArray[np.float64] | None = None if is_category else collected(partial(read, kind="numbers"))
    if numbers is not None and (numbers != np.floor(numbers)).any():
        return numbers
    if numbers is not None and (abs(numbers) < EXACT_WHOLE).all():
        return numbers.astype(np.int64)
    texts: NDArray[np.str_] = collected(partial(read, kind="texts"))
    if numbers is None:
        return texts
    try:
        return texts.astype(np.int64)  # beyond 2^53 only the digits are exact
    except (ValueError, OverflowError):
        return texts if np.char.isdigit(texts).all() else numbers


def label_source(source: TableSource) -> TableSource:
    """A source of `y` alone, which does not decode the features."""
    return replace(source, decoder=source.decoder.of([source.decoder.schema.target]))


def read_labels(source: TableSource, rows: RowView) -> NDArray[Any]:
    labels = label_source(source)
    columns = labels.decoder.columns

    def read(run: Indices) -> Any:
        return gathered_rows(labels, run)["y"]

    y: NDArray[Any] = _collected(source.table, rows, columns, read) if len(rows) else read(rows.rows())
    return y


def _collected(table: Table, rows: RowView, columns: Collection[int], read: Callable[[Indices], Any]) -> Any:
    """`read` over all the rows, joined; None as soon as `read` gives that."""
    ordered, parts = rows.in_file_order(), []
    for part in table.map_runs(read, ordered, columns):
        if part is None:
            return None
        parts.append(part)
    values = np.concatenate(parts) if parts else np.empty(0)
    return values if rows.ascending else values[ordered.rank(rows.rows())]


def record_keys(columns: ColumnNames, names: Sequence[str]) -> dict[str, str]:
    """Where a record has each of the columns that `keep=` names."""
    return {name: _record_key(columns, name) for name in names}


def _record_key(columns: ColumnNames, name: str) -> str:
    names = columns.resolve("keep", name)
    return names[0] if len(names) == 1 and not names[0].startswith((f"{name}[", f"{name}.")) else name
