"""Arrow values to and from Python and NumPy. pyarrow's own conversions would import pandas."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowfeed.schema.ops.expressions.syntax import Misuse

Values: TypeAlias = Any
"""An Arrow array, or a scalar that stands for every row."""
Mask: TypeAlias = NDArray[np.bool_]

WHOLE, REAL, TEXT, TRUTH, TIME = pa.int64(), pa.float64(), pa.string(), pa.bool_(), pa.timestamp("us")
_MOST_NEW_TEXT = 256 << 20


class Failure(NamedTuple):
    rows: Mask
    reason: Callable[[int], str]


class Failing(NamedTuple):
    """What a kernel returns if some rows have no answer."""

    values: Values
    failure: Failure


def from_numpy(data: NDArray[Any], valid: Mask | None = None, kind: Any = None) -> pa.Array:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    if data.dtype == bool:
        return pa.Array.from_buffers(
            TRUTH, len(data), [bits, pa.py_buffer(np.packbits(data, bitorder="little"))]
        )
    kind = kind or (REAL if data.dtype.kind == "f" else WHOLE)
    data = np.ascontiguousarray(data, np.float64 if kind == REAL else np.int64)
    return pa.Array.from_buffers(kind, len(data), [bits, pa.py_buffer(data)])


def from_python(items: Sequence[Any], kind: Any = None) -> pa.Array:
    """`items` are of one type, without None. A time is a count of microseconds."""
    if kind != TEXT and not (items and isinstance(items[0], str)):
        return from_numpy(np.array(items), None, kind)
    encoded = [item.encode() for item in items]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        TEXT, len(items), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def scalar(value: Any, kind: Any = None) -> pa.Scalar:
    return pa.nulls(1, kind)[0] if value is None else from_python([value], kind)[0]


def to_python(value: pa.Scalar) -> Any:
    return value.value if value.type == TIME else value.as_py()


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Numbers, or times as microseconds. A null's place may hold anything."""
    dtype = np.float64 if array.type == REAL else np.int64
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), 8 * array.offset)


def _bits(array: pa.Array, buffer: int) -> Mask:
    bits = np.frombuffer(array.buffers()[buffer], np.uint8)
    return np.unpackbits(bits, count=array.offset + len(array), bitorder="little")[array.offset :].view(bool)


def valid(array: pa.Array) -> Mask:
    return _bits(array, 0) if array.null_count else np.ones(len(array), bool)


def is_true(array: pa.Array) -> Mask:
    return _bits(array, 1) & valid(array)


def only(array: pa.Array, rows: Mask) -> pa.Array:
    """`array`, null outside `rows`."""
    return pc.if_else(from_numpy(rows), array, scalar(None, array.type))


def failing(values: pa.Array, rows: Mask, reason: Callable[[int], str]) -> Values | Failing:
    return Failing(values, Failure(rows, reason)) if rows.any() else values


def trying(kernel: Callable[..., Values | Failing]) -> Callable[..., Values]:
    """`kernel` with gaps for its failures."""

    def tried(*args: Values) -> Values:
        result = kernel(*args)
        return only(result.values, ~result.failure.rows) if isinstance(result, Failing) else result

    return tried


def spread(values: Values, count: int) -> pa.Array:
    if not isinstance(values, pa.Scalar):
        return values
    if values.type == TEXT and values.is_valid:
        check_growth(values.as_buffer().size * count)
    return pa.repeat(values, count)


def row_count(values: Sequence[Values]) -> int:
    return next(len(one) for one in values if not isinstance(one, pa.Scalar))


def item(values: Values, row: int) -> Any:
    return to_python(values if isinstance(values, pa.Scalar) else values[row])


def real(values: Values) -> Values:
    return values if values.type == REAL else pc.cast(values, REAL, safe=False)


def alike(*values: Values) -> Sequence[Values]:
    """All as floats, if any is. Arrow's own promotion refuses whole numbers past 2**53."""
    return [real(one) for one in values] if any(one.type == REAL for one in values) else values


def check_growth(new_bytes: int) -> None:
    if new_bytes > _MOST_NEW_TEXT:
        raise Misuse(
            f"this would make {new_bytes >> 20:,} MiB of text for one block of rows. Make less of it."
        )
