"""The vectors of Spark ML, which Parquet and Arrow hold as structs: each is dense or sparse by itself."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.arrays import Indices

FIELDS = ("type", "size", "indices", "values")
_DENSE = 1


def is_vector(kind: pa.DataType) -> bool:
    if not pa.types.is_struct(kind) or sorted(field.name for field in kind) != sorted(FIELDS):
        return False
    form, size, indices, values = (kind.field(name).type for name in FIELDS)
    index, value = (getattr(lists, "value_type", lists) for lists in (indices, values))
    # A file of dense vectors alone may not say what the absent parts would hold.
    are_whole = all(pa.types.is_integer(part) or pa.types.is_null(part) for part in (form, size, index))
    return are_whole and value != values and pa.types.is_floating(value)


def vector_sizes(vectors: pa.Array) -> Indices:
    """0 for a null."""
    form, size, _, values = _parts(vectors)
    return np.where(_whole(form) == _DENSE, _lengths(values), _whole(size))


def dense_values(vectors: pa.Array, size: int) -> pa.Array:
    """The values of those that have this `size`, end to end."""
    if not (fits := vector_sizes(vectors) == size).all():
        vectors = vectors.filter(pa.array(fits))
    form, _, indices, values = _parts(vectors)
    counts, is_sparse = _lengths(values), _whole(form) != _DENSE
    if (_lengths(indices) != counts * is_sparse).any():
        raise pa.ArrowInvalid("a vector's indices and values differ in number")
    rows = np.repeat(np.arange(len(vectors)), counts)
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    if (is_given := is_sparse[rows]).any():
        places[is_given] = _whole(indices.flatten())
    if ((places < 0) | (places >= size)).any():
        raise pa.ArrowInvalid(f"a vector of size {size:,} has an index outside it")
    dense = np.zeros(len(vectors) * size)
    dense[rows * size + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.Array.from_buffers(pa.float64(), len(dense), [None, pa.py_buffer(dense)])


def _parts(vectors: pa.Array) -> list[pa.Array]:
    return [pc.struct_field(vectors, [name]) for name in FIELDS]


def _whole(numbers: pa.Array) -> Indices:
    return np.asarray(numbers.cast(pa.int64()).fill_null(0))


def _lengths(lists: pa.Array) -> Indices:
    return _whole(lists if pa.types.is_null(lists.type) else pc.list_value_length(lists))
