"""Arrow arrays of any type, as the few types that the core reads."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.errors import DataError, quoted
from rowfeed.formats.arrow.leaves import Leaf, misfit
from rowfeed.formats.arrow.vectors import dense_values, is_vector, vector_sizes
from rowfeed.schema.ops.cells import StoredType, native_rows
from rowfeed.schema.ops.typed import arrow_indices
from rowfeed.schema.values import Spelling
from rowfeed.storage.file import Bytes

_NATIVE = {
    pa.float32().id: "float",
    pa.float64().id: "double",
    pa.int32().id: "int32",
    pa.int64().id: "int64",
    pa.string().id: "string",
}
_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_A_DAY = 86_400


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of the values themselves, whatever dictionary or extension wraps them."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return plain_type(kind.value_type) if types.is_dictionary(kind) else kind


def is_list(kind: pa.DataType) -> bool:
    return types.is_nested(kind) and hasattr(kind, "value_type")


def is_bytes(kind: pa.DataType) -> bool:
    tests = (types.is_binary, types.is_large_binary, types.is_fixed_size_binary, types.is_binary_view)
    return any(test(kind) for test in tests)


def stored_type(kind: pa.DataType) -> StoredType | None:
    """None for a type that is not a single number, date or text."""
    if types.is_timestamp(kind) or types.is_date(kind):
        return "date"
    if is_bytes(kind) or types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return "text"
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    return "number" if any(test(kind) for test in (*tests, types.is_time, types.is_duration)) else None


def array_at(batch: pa.RecordBatch, keys: tuple[str, ...]) -> pa.Array:
    """A column, or a field within it, which is null wherever something round it is."""
    array = batch.column(keys[0])
    for key in keys[1:]:
        array = array if types.is_null(array.type) else pc.struct_field(plain(array), [key])
    return array


def without(batch: pa.RecordBatch, fields: Iterable[tuple[str, ...]]) -> pa.RecordBatch:
    """Less the columns, or the fields within them, that these keys lead to."""

    def less(struct: pa.Array, keys: tuple[str, ...]) -> pa.Array:
        if not types.is_struct((struct := plain(struct)).type):
            return struct
        parts = zip((field.name for field in struct.type), struct.flatten(), strict=True)
        kept = {n: less(part, keys[1:]) if n == keys[0] else part for n, part in parts if (n,) != keys}
        if not kept:
            return pa.nulls(len(struct))
        return pa.StructArray.from_arrays([*kept.values()], [*kept], mask=struct.is_null())

    for name, *inner in fields:
        if (at := batch.schema.get_field_index(name)) >= 0:
            batch = (
                batch.set_column(at, name, less(batch[at], (*inner,))) if inner else batch.remove_column(at)
            )
    return batch


def plain(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        is_flag = array.type.extension_name == "arrow.bool8"  # any value but 0 is true
        return array.storage.cast(pa.bool_()).cast(pa.int8()) if is_flag else plain(array.storage)
    return plain(array.dictionary_decode()) if isinstance(array, pa.DictionaryArray) else array


def length_counts(lists: pa.Array) -> Counter[int]:
    sizes = vector_sizes(lists) if is_vector(lists.type) else _lengths(lists.drop_null())
    lengths, counts = np.unique(sizes, return_counts=True)
    return Counter(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))


def cells_of(array: pa.Array, leaf: Leaf) -> pa.Array:
    """`leaf.size` cells for each row of `array`, row after row, in a type that the core reads."""
    if leaf.stored == "object":
        return pa.nulls(len(array), pa.float32())
    if leaf.classes:  # -1 is the label of a row that has none
        zero = arrow_indices(np.zeros(1, np.int64))[0]  # pyarrow imports pandas to make a scalar
        array = pc.if_else(pc.less(array, zero), pa.nulls(len(array), array.type), array)
    if isinstance(array, pa.DictionaryArray) and array.type.value_type in (pa.string(), pa.large_string()):
        array = array if array.type == _CODED_TEXT else array.cast(_CODED_TEXT)
    if not leaf.shape and (array.type.id in _NATIVE or _is_coded_text(array)):
        return array
    if leaf.stored == "list" and _holds_single_values(plain_type(array.type)):
        return _native_lists(plain(array), leaf)
    if leaf.stored in ("text", "list") and types.is_nested(plain_type(array.type)):
        lists = plain(array).to_pylist()
        return pa.array([json.dumps(one, ensure_ascii=False, default=str) for one in lists], pa.string())
    if array.null_count == len(array):
        return pa.nulls(len(array) * leaf.size, pa.float32())
    try:
        return _flattened(array if leaf.place is None else _element(plain(array), leaf.place), leaf.shape)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"its values cannot be read ({error}). Pass drop=[{quoted(leaf.name)}].", column=leaf.name
        ) from None


def joined_cells(parts: Sequence[pa.Array]) -> pa.Array:
    """Results of `cells_of` for one leaf, whose types may differ from file to file."""
    arrays = [plain(part) for part in parts]
    if any(is_list(array.type) for array in arrays):
        items = joined_cells([array.flatten() for array in arrays if is_list(array.type)])
        return _lists_of(items, arrays)
    if len(kinds := {array.type for array in arrays}) > 1:
        common = pa.string() if pa.string() in kinds else pa.float64()
        common = pa.int64() if kinds == {pa.int32(), pa.int64()} else common
        arrays = [array.cast(common, safe=False) for array in arrays]
    return pa.concat_arrays(arrays)


def core_rows(
    cells: Mapping[int, pa.Array], count: int, width: int, picks: Indices | None = None
) -> _core.Rows:
    """`cells` are those of some leaves, each by its first column. The other columns are null."""
    columns: list[Any] = [None] * width
    lists = []
    for start, array in cells.items() if count else ():
        step = len(array) // count
        if isinstance(array, pa.ListArray):
            validity, offsets, *_ = _buffers(array)
            lists.append(
                (start, offsets, validity if array.null_count else None, array.offset, len(array.values))
            )
            array = array.values
        validity, values, *text = _buffers(array)
        kind, indices = array.type, None
        if isinstance(array, pa.DictionaryArray):
            kind, indices, (values, *text) = pa.string(), values, _entries(array.dictionary)
        parts = _NATIVE[kind.id], values, text[0] if text else None, validity if array.null_count else None
        columns[start : start + step] = [
            (*parts, array.offset + place, step, indices) for place in range(step)
        ]
    return native_rows(columns, count, Spelling(), picks, lists)


def _is_coded_text(array: pa.Array) -> bool:
    """Whether it has a dictionary that is worth keeping, so that each text is looked up once."""
    if array.type != _CODED_TEXT:
        return False
    return 0 < len(array.dictionary) <= 4 * len(array) and not array.dictionary.null_count


def _entries(strings: pa.Array) -> tuple[Bytes, Bytes]:
    """Their offsets and their bytes, with the room after them that spares the core a copy of each."""
    _, offsets, text = _buffers(strings)
    return offsets[4 * strings.offset :][: 4 * (len(strings) + 1)], np.append(text, np.zeros(32, np.uint8))


def _buffers(array: pa.Array) -> list[Bytes]:
    return [np.frombuffer(buffer or b"", np.uint8) for buffer in array.buffers()]


def _holds_single_values(kind: pa.DataType) -> bool:
    return is_list(kind) and not types.is_map(kind) and not types.is_nested(plain_type(kind.value_type))


def _native_lists(lists: pa.Array, leaf: Leaf) -> pa.Array:
    """With 32-bit offsets, and items of a type that the core reads."""
    if types.is_list(lists.type) and lists.type.value_type.id in _NATIVE:
        return lists
    return _lists_of(cells_of(lists.flatten(), Leaf(leaf.keys)), [lists])


def _lengths(lists: pa.Array) -> Indices:
    """0 for a null. From the buffers, since `to_numpy` imports pandas."""
    lengths = pc.list_value_length(lists).cast(pa.int64())
    validity, values = _buffers(lengths)
    found = values[8 * lengths.offset :][: 8 * len(lengths)].view(np.int64)
    if not lengths.null_count:
        return found
    return found * np.unpackbits(validity, bitorder="little")[lengths.offset :][: len(lengths)]


def _lists_of(items: pa.Array, parts: Sequence[pa.Array]) -> pa.Array:
    """The lists of all parts, with these items in place of their own. A part of another type is null."""
    lengths = [_lengths(part) if is_list(part.type) else np.zeros(len(part), np.int64) for part in parts]
    offsets = np.cumsum(np.concatenate([[0], *lengths]), dtype=np.int32)
    buffers = [pa.concat_arrays([part.is_valid() for part in parts]).buffers()[1], pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(items.type), len(offsets) - 1, buffers, children=[items])


def _element(lists: pa.Array, place: int) -> pa.Array:
    lengths = _lengths(lists)
    return lists.flatten().take(pa.array(np.cumsum(lengths) - lengths + place, mask=lengths <= place))


def _flattened(array: pa.Array, shape: tuple[int, ...]) -> pa.Array:
    array = plain(array)
    if not shape:
        return _native(array)
    if is_vector(array.type):
        lengths = vector_sizes(array)
        held, values = lengths * (lengths == shape[0]), dense_values(array, shape[0])
    else:
        lengths = _lengths(array)
        held, values = lengths, array.flatten()
    cells, fits = _flattened(values, shape[1:]), lengths == shape[0]
    if fits.all():
        return cells
    inner = int(np.prod(shape[1:]))
    places = (np.cumsum(held) - held)[:, None] * inner + np.arange(shape[0] * inner)  # [rows, size]
    if (misfits := np.flatnonzero(~fits & (lengths > 0))).size:
        places[misfits] = len(cells) + np.arange(len(misfits))[:, None]
        words = pa.array([misfit(length, shape[0]) for length in lengths[misfits].tolist()])
        exact = cells.cast(pa.float64()) if types.is_floating(cells.type) else cells
        cells = pa.concat_arrays([exact.cast(pa.string()), words])
    return cells.take(pa.array(places.ravel(), mask=np.repeat(lengths == 0, places.shape[1])))


def _native(array: pa.Array) -> pa.Array:
    kind = array.type
    if kind.id in _NATIVE:
        return array
    if types.is_temporal(kind):
        if types.is_date32(kind):
            return array.view(pa.int32())
        per_second = _PER_SECOND[getattr(kind, "unit", "ms")]
        return _divided(array, per_second * (_SECONDS_A_DAY if stored_type(kind) == "date" else 1))
    if types.is_float16(kind):
        return array.cast(pa.float32())
    if types.is_integer(kind) and (kind.bit_width < 64 or (pc.max(array).as_py() or 0) < 2**63):
        return array.cast(pa.int64())
    # As text, a decimal is rounded once and correctly, a huge integer stays exact, and true is as in a CSV.
    return (array.cast(pa.binary()) if is_bytes(kind) else array).cast(pa.string())


def _divided(times: pa.Array, divisor: int) -> pa.Array:
    """In NumPy, since pyarrow imports pandas to make a scalar of a Python number."""
    width = times.type.bit_width // 8
    ticks = np.frombuffer(times.buffers()[1] or b"", f"i{width}", len(times), times.offset * width)
    valid = times.is_valid().buffers()[1] if times.null_count else None
    return pa.Array.from_buffers(pa.float64(), len(times), [valid, pa.py_buffer(ticks / float(divisor))])
