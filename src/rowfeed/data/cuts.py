"""`split(by=, at=)`: the part that each row belongs to, by the value in one of its columns."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import pairwise
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowfeed.errors import DataError, listed, printable, quoted
from rowfeed.order.views import RowView
from rowfeed.schema.ops.expressions.values import scalar
from rowfeed.schema.ops.typed import TypedColumn, numpy_values, of_one_type, spelled
from rowfeed.table.source import TableSource
from rowfeed.table.table import Table
from rowfeed.table.typed_columns import columns_of, typed_runs

_EXAMPLES = {"time": 'dates, such as at="2024-03-07"', "text": 'text, such as at="m"'}


def cut_values(column: TypedColumn, at: Any, dtype: str = "") -> list[Any]:
    """`at` as ascending values of a column that is stored as `dtype`. Times are microseconds since 1970."""
    if column.doubt:
        raise DataError(column.doubt)
    given = list(at) if isinstance(at, Iterable) and not isinstance(at, str | bytes) else [at]
    cuts = [_cut_value(column, value) for value in given]
    if not cuts or None in cuts:
        holds = _EXAMPLES.get(column.type, "numbers, such as at=100")
        wrong = quoted(given[cuts.index(None)]) if cuts else "an empty list"
        raise ValueError(f"The column {quoted(column.name)} is cut at {holds}, and not at {wrong}.")
    if any(low >= high for low, high in pairwise(cuts)):
        raise ValueError(f"at= must ascend, with no value twice, but it is [{listed(given)}].")
    is_narrow = dtype in ("float16", "float32") and column.type in ("integer", "float")
    return [_narrowed(cut, dtype) for cut in cuts] if is_narrow else cuts


def _narrowed(cut: float, dtype: str) -> float:
    """The float32 that is written 0.7 lies below 0.7, and has reached it all the same."""
    with np.errstate(over="ignore"):
        stored = np.dtype(dtype).type(cut)
    return min(cut, float(stored)) if float(str(stored)) >= cut else cut


def part_numbers(values: pa.Array, cuts: Sequence[Any]) -> NDArray[Any]:
    """How many of `cuts` each value has reached. What a gap gets is arbitrary."""
    parts = np.zeros(len(values), np.min_scalar_type(len(cuts)))
    for cut in cuts:
        if isinstance(cut, str):
            parts += numpy_values(pc.greater_equal(values, scalar(cut)).cast(pa.int64())) > 0
        else:
            parts += numpy_values(values) >= cut
    return parts


def parts_by_value(source: TableSource, rows: RowView, by: str | None, at: Any) -> NDArray[Any]:
    """The number of the part that each of `rows` goes to. No part is empty."""
    if by is None or at is None:
        raise ValueError('by= and at= go together, as in split(by="day", at="2024-03-07").')
    (column,) = columns_of(source, "by", [by])
    cuts, ordered = cut_values(column, at, source.table.columns[column.name].dtype), rows.in_file_order()
    owners, done = np.empty(len(rows), np.min_scalar_type(len(cuts))), 0
    counts, extremes = np.zeros(len(cuts) + 1, np.int64), []
    for run, (values,) in typed_runs(source.table, [column], ordered, source.decoder.schema.na_values):
        refuse_gaps(source.table, run, values, column.name, "so the row belongs to no part of the split")
        owners[done : done + len(run)] = parts = part_numbers(values, cuts)
        counts += np.bincount(parts, minlength=len(counts))
        extremes += [pa.repeat(end, 1) for end in pc.min_max(values).values()]
        done += len(run)
    if not counts.all():
        empty, ends = int(counts.argmin()), "it has no rows"
        if extremes:
            low, high = pc.min_max(pa.chunked_array(of_one_type(extremes))).values()
            ends = f"its values go from {shown(pa.repeat(low, 1))} to {shown(pa.repeat(high, 1))}"
        raise ValueError(
            f"{printable(source.name)}: cutting {quoted(column.name)} there leaves part {empty + 1} of "
            f"{len(counts)} empty: {ends}. A part ends below its value of at=."
        )
    return owners if rows.ascending else owners[ordered.rank(rows.rows())]


def refuse_gaps(table: Table, rows: NDArray[np.int64], values: pa.Array, name: str, consequence: str) -> None:
    if values.null_count:
        first = pc.indices_nonzero(values.is_null())[0].as_py()
        path, line, row = table.locations(rows[first : first + 1])[0]
        advice = f"Pass {leaving_out(name)} to the reader to leave such rows out."
        raise DataError(
            f"there is no value, {consequence}. {advice}", path=path, line=line, row=row, column=name
        )


def leaving_out(name: str) -> str:
    """The option that leaves out the rows that have no value in this column."""
    column = name if name.isidentifier() else f'\\"{printable(name)}\\"'
    return f'where="{column} is not null"'


def shown(values: pa.Array) -> str:
    """The first value, for a message."""
    text = spelled(values)[0].as_py()
    return quoted(text) if pa.types.is_string(values.type) else str(text)


def _cut_value(column: TypedColumn, value: Any) -> Any:
    """None for a value that the column cannot hold."""
    if column.type == "text":
        return value.encode(errors="replace").decode() if isinstance(value, str) else None
    if column.type == "time":
        return _microseconds(value)
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return _cut_value(column, kind(value))
    if isinstance(value, Integral):
        return int(value) if abs(int(value)) < 2**63 else float(value)
    return float(value) if isinstance(value, Real) and isfinite(value) else None


def _microseconds(value: Any) -> int | None:
    with suppress(ValueError, TypeError):
        if isinstance(value, str):
            is_month = len(value) in (4, 7) and value.replace("-", "", 1).isdecimal()
            value = np.datetime64(value) if is_month else datetime.fromisoformat(value)
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)
        if isinstance(value, date | np.datetime64) and not np.isnat(time := np.array(value, "M8[us]")):
            return int(time.astype(np.int64))
    return None
