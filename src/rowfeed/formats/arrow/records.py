"""Arrow's rows as Python's values, whose times end at the year 9999 and at microseconds."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from rowfeed.formats.arrow.columns import is_list, stored_type

_UNFIT = (ValueError, OverflowError)


def as_dicts(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    with suppress(*_UNFIT):
        return list(batch.to_pylist())
    names, rows = batch.schema.names, zip(*map(_values, batch.columns), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def as_written(value: Any) -> Any:
    """A value as JSON would have it. Structs have the keys of all of a column's objects, with nulls."""
    if isinstance(value, dict):
        return {key: as_written(inner) for key, inner in value.items() if inner is not None}
    if not isinstance(value, list):
        return value
    is_map = value and isinstance(value[0], tuple)
    return {str(key): as_written(inner) for key, inner in value} if is_map else list(map(as_written, value))


def _values(array: pa.Array) -> list[Any]:
    with suppress(*_UNFIT):
        return list(array.to_pylist())
    if types.is_timestamp(array.type) and array.type.unit == "ns":  # which takes pandas
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    return [_value(cell) for cell in array]


def _value(cell: pa.Scalar) -> Any:
    """A time that Python cannot hold comes as one of NumPy's."""
    kind = cell.type
    try:
        return cell.as_py()
    except _UNFIT:
        if types.is_temporal(kind):
            unit = "D" if types.is_date32(kind) else getattr(kind, "unit", "ms")
            return np.array(cell.value, f"{'M' if stored_type(kind) == 'date' else 'm'}8[{unit}]")[()]
        if types.is_struct(kind):
            return {name: _value(cell[name]) for name in cell}
        if types.is_map(kind):
            return [tuple(pair.values()) for pair in _values(cell.values)]
        if is_list(kind):
            return _values(cell.values)
        if isinstance(cell, pa.DictionaryScalar | pa.ExtensionScalar):
            return _value(cell.value)
        raise
