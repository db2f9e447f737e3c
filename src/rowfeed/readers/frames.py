"""`from_frame`: data that is in memory already."""

import os
import weakref
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any, Unpack, overload

import numpy as np
import pyarrow as pa
import torch
import xxhash

from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import DataError, printable
from rowfeed.formats.arrow.columns import plain
from rowfeed.formats.arrow.frame import FrameTable
from rowfeed.formats.arrow.huggingface import with_classes
from rowfeed.formats.arrow.takeable import takeable
from rowfeed.readers.joins import is_frame
from rowfeed.readers.opening import finished, requested_columns, table_request
from rowfeed.readers.options import FrameOptions, check_names
from rowfeed.schema.infer.options import NAMING_COLUMNS
from rowfeed.table.prepared.opening import open_source

_HASHED_ROWS, _HASHED_FILES = 1 << 14, 64  # at a time


@overload
def from_frame(frame: Any, *, pack: None = None, **options: Unpack[FrameOptions]) -> Dataset: ...
@overload
def from_frame(frame: Any, *, pack: int, **options: Unpack[FrameOptions]) -> Stream: ...
@checked
def from_frame(frame: Any, *, pack: int | None = None, **options: Unpack[FrameOptions]) -> Any:
    """A pandas or polars data frame, an Arrow table or stream, or a dict of columns, read as Parquet is.

    Its memory is shared where that is possible. So with pandas 2 or NumPy, do not change it in place later.

    >>> train, val = rf.from_frame(df, label="price", standardize=True).split(0.9, 0.1)
    """
    check_names(from_frame, options, FrameOptions)
    request, table = table_request(_by_name(frame, options), pack), takeable(as_arrow(frame))
    requested = requested_columns(request)
    if requested.media and isinstance(frame, pa.Table):
        with suppress(ValueError):  # the rows do not depend on it
            table = pa.Table.from_arrays(
                table.columns, schema=with_classes(table.schema, frame.schema.metadata)
            )
    if not len(table) or not table.num_columns:
        raise DataError("the frame has no rows of data.")
    rows = FrameTable(
        table, "the frame", requested, _fingerprint(table, _HASHED_FILES if requested.media else _HASHED_ROWS)
    )
    if _is_pandas(frame):
        # While another view of it lives, pandas 3 copies what the user writes to.
        weakref.finalize(rows, id, frame.copy(deep=False))
    source = open_source(rows, request)
    return finished(Dataset(source, transform=options.get("transform")), request, pack)


def _by_name(frame: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """A whole number that names a column, as pandas' default ones do, is no position."""
    labels = frame.columns if _is_pandas(frame) else ()

    def named(given: Any) -> Any:
        if isinstance(given, list | tuple | range):
            return [*map(named, given)]
        return (
            str(given)
            if isinstance(given, Integral) and not isinstance(given, bool) and given in labels
            else given
        )

    return {name: named(given) if name in NAMING_COLUMNS else given for name, given in options.items()}


def as_arrow(frame: Any) -> pa.Table:
    if hasattr(frame, "collect") and hasattr(frame, "explain"):
        raise TypeError(
            "from_frame takes a frame that is in memory. For a lazy one, call its collect() first."
        )
    if hasattr(frame, "save_to_disk"):
        raise TypeError(
            'Pass one split of a Hugging Face data set as its table, split.with_format("arrow")[:], or as '
            "the folder that its save_to_disk writes."
        )
    if _is_pandas(frame):
        return _from_pandas(frame)
    if not is_frame(frame):
        raise TypeError(
            f"from_frame takes a data frame, an Arrow table or stream, or a dict of columns, not "
            f"{type(frame).__name__}. For a file, call rf.read."
        )
    try:
        frame = (
            {str(name): _as_column(one) for name, one in frame.items()} if isinstance(frame, dict) else frame
        )
        return pa.table(frame).replace_schema_metadata()
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"the frame cannot be read as a table: {printable(str(error))}") from None


def _as_column(values: Any) -> Any:
    """An array or tensor of several axes has a list for each row."""
    if isinstance(values, list) and values and isinstance(values[0], os.PathLike):
        return [one and os.fspath(one) for one in values]
    array = values.numpy(force=True) if isinstance(values, torch.Tensor) else values
    if not isinstance(array, np.ndarray) or array.ndim < 2:
        return array
    return pa.FixedSizeListArray.from_arrays(
        pa.array(_as_column(array.reshape(-1, *array.shape[2:]))), array.shape[1]
    )


def _is_pandas(frame: Any) -> bool:
    return hasattr(frame, "iloc") and frame.ndim == 2


def _from_pandas(frame: Any) -> pa.Table:
    """An index that has a name is a column. One that has none only numbers the rows."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*((name, frame.index.get_level_values(name)) for name in named), *frame.items()]
    names = [".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name, _ in columns]
    return pa.Table.from_arrays([_from_series(values) for _, values in columns], names)


def _from_series(values: Any) -> Any:
    """Values of several types are read as their text, as they would be from a CSV file."""
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(
            values.sparse.to_dense() if "Sparse" in str(values.dtype) else values, from_pandas=True
        )
        if "pandas." not in str(array.type):  # as periods and intervals are
            return array
    return pa.array(
        [None if is_gap else str(one) for one, is_gap in zip(values, values.isna(), strict=True)],
        pa.string(),
    )


def _fingerprint(table: pa.Table, step: int) -> str:
    """Of every value, since no file's stamp tells of an edit. It does not depend on the chunks."""
    hashed = xxhash.xxh3_64(table.schema.serialize())
    for column in table.columns:
        for start in range(0, len(table), step):
            parts = [plain(part) for part in column.slice(start, step).chunks]
            hashed.update(pa.record_batch([pa.concat_arrays(parts)], [""]).serialize())
    return hashed.hexdigest()
