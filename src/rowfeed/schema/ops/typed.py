"""Cells as Arrow arrays of four types, with every gap null, and such arrays as cells again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.schema.amounts import Amount
from rowfeed.schema.faults import Fault, amount_message, cell_message
from rowfeed.schema.ops.cells import Cells, ColumnType, NativeColumn, StoredType, native_rows
from rowfeed.schema.values import ISO_DATES, Spelling, conventions

ValueType: TypeAlias = Literal["integer", "float", "time", "text"]

STORED_AS: dict[ValueType, StoredType] = {
    "integer": "number",
    "float": "number",
    "time": "date",
    "text": "text",
}
MICROSECONDS_A_DAY = 86_400_000_000
_ARROW_TYPES = {"integer": pa.int64(), "float": pa.float64(), "time": pa.timestamp("us")}


@dataclass(frozen=True)
class TypedColumn:
    """How a column's cells are read. An "integer" comes as float64 where an int64 cannot hold it."""

    name: str
    type: ValueType
    date_format: str = ""
    amount: Amount | None = None
    is_written: bool = False  # whether the file has it as text
    doubt: str = field(default="", compare=False)  # why text that looks like dates is not read as such
    has_words: bool = field(default=False, compare=False)  # a few, among its numbers
    is_empty: bool = field(default=False, compare=False)  # so that any type would do


class TypedReader:
    """Reads columns of one table in one pass. It pickles, and is safe on threads.

    Each of `wanted` is a column, its position, and whether to give it as text whatever its type.
    """

    def __init__(
        self,
        wanted: Sequence[tuple[TypedColumn, int, bool]],
        types: Sequence[ColumnType],
        na_values: Sequence[str],
        spelling: Spelling,
    ) -> None:
        self._wanted, self._na_values, self._spelling = wanted, na_values, spelling
        self._stored = {position: types[position].stored for _, position, _ in wanted}
        self.positions = sorted(self._stored)
        self._requests = [self._request(*one) for one in wanted]

    def __call__(self, cells: Cells) -> tuple[list[pa.Array], list[Fault]]:
        """An array for each wanted column, and each bad row's first fault."""
        columns, faults = _core.typed_columns(cells.native, self._requests, self._conventions)
        arrays = []
        for (column, _, as_text), (name, buffers) in zip(self._wanted, columns, strict=True):
            kind = _ARROW_TYPES.get(name, pa.string())
            array = pa.Array.from_buffers(kind, len(cells.native), [*map(pa.py_buffer, buffers)])
            arrays.append(spelled(array) if as_text or column.type == "text" else array)
        return arrays, [self._explained(Fault(*fault)) for fault in faults]

    def _request(self, column: TypedColumn, position: int, as_text: bool) -> tuple[int, str, str]:
        if self._stored[position] == "date" or (column.type == "time" and not as_text):
            return position, "time", column.date_format or ISO_DATES
        return position, "spelled" if as_text and column.type != "text" else column.type, ""

    def _explained(self, fault: Fault) -> Fault:
        if fault.column < 0:
            return fault
        column = next(column for column, position, _ in self._wanted if position == fault.column)
        message = cell_message(fault, column.name, date_format=column.date_format or ISO_DATES, is_input=True)
        message = amount_message(fault, column.amount, message) if column.amount else message
        return fault._replace(message=message._replace(note=""))

    @cached_property
    def _conventions(self) -> _core.Conventions:
        amounts = [(at, c.amount) for c, at, _ in self._wanted if c.amount and self._stored[at] != "number"]
        return conventions(self._na_values, self._spelling, amounts)

    def __getstate__(self) -> Mapping[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_conventions"}


def spelled(array: pa.Array) -> pa.Array:
    """As text. A time at midnight is its date."""
    if not pa.types.is_timestamp(array.type):
        return array.cast(pa.string())
    return pc.replace_substring_regex(array.cast(pa.string()), r"( 00:00:00)?\.0+$", "")


def of_one_type(arrays: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """A run of whole numbers comes as floats if one of them is too large."""
    is_mixed = len({array.type for array in arrays}) > 1
    return [array.cast(pa.float64(), safe=False) for array in arrays] if is_mixed else arrays


def numpy_values(array: pa.Array) -> Any:
    """A view of numbers, or of times as int64. What a null holds is arbitrary."""
    dtype = np.float64 if pa.types.is_floating(array.type) else np.int64
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), 8 * array.offset)


def null_rows(array: pa.Array) -> NDArray[np.bool_]:
    if not array.null_count:
        return np.zeros(len(array), np.bool_)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return ~bits[array.offset : array.offset + len(array)].view(np.bool_)


def native_column(array: pa.Array) -> NativeColumn:
    """Times become days, as the core has them. Text may have a dictionary."""
    validity, values, *text = (np.frombuffer(buffer or b"", np.uint8) for buffer in array.buffers())
    name, indices = "string" if text else str(array.type), None
    if pa.types.is_timestamp(array.type):
        ticks = values[: 8 * (array.offset + len(array))].view(np.int64)
        name, values = "double", (ticks / MICROSECONDS_A_DAY).view(np.uint8)
    elif pa.types.is_dictionary(array.type):
        indices, (name, offsets, *text, _, _, _, _) = values, native_column(array.dictionary)
        values = offsets[: 4 * len(array.dictionary) + 4]
    return (
        name,
        values,
        text[0] if text else None,
        validity if array.null_count else None,
        array.offset,
        1,
        indices,
    )


def typed_rows(
    columns: Sequence[NativeColumn | None], count: int, picks: Indices | None = None
) -> _core.Rows:
    return native_rows(columns, count, Spelling(), picks)


def arrow_indices(rows: Indices) -> pa.Array:
    """Given a NumPy array, pyarrow would import pandas."""
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(np.ascontiguousarray(rows))])
