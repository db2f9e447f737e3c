"""`from_frame`: data that is in memory already."""

import json
from typing import Any, Unpack

import pyarrow as pa
import xxhash

from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.errors import DataError, printable
from rowfeed.formats.arrow.frame import FrameTable
from rowfeed.order.views import AllRows
from rowfeed.readers.options import FrameOptions, check_names, finished, requested_columns, table_request
from rowfeed.table.prepared.opening import open_source

_HASHED_ROWS = 4096  # from all over, as a file's fingerprint has samples


@checked
def from_frame(frame: Any, **options: Unpack[FrameOptions]) -> Dataset:
    """A pandas or polars data frame, an Arrow table or stream, or a dict of columns, read as Parquet is.

    The frame is not copied where Arrow can share its memory, so it must not be changed afterwards.

    >>> train, val = rf.from_frame(df, label="price", standardize=True).split(0.9, 0.1)
    """
    check_names(from_frame, options, FrameOptions)
    request, table = table_request(options, None), _as_arrow(frame)
    if not len(table) or not table.num_columns:
        raise DataError("the frame has no rows of data.")
    source = open_source(
        FrameTable(table, "the frame", requested_columns(request), _fingerprint(table)), request
    )
    data: Dataset = finished(Dataset(source, transform=options.get("transform")), request, None)
    return data


def _as_arrow(frame: Any) -> pa.Table:
    if hasattr(frame, "collect") and hasattr(frame, "explain"):
        raise TypeError(
            "from_frame takes a frame that is in memory. For a lazy one, call its collect() first."
        )
    if type(frame).__module__.partition(".")[0] == "pandas" and getattr(frame, "ndim", 0) == 2:
        return _from_pandas(frame)
    if not (
        isinstance(frame, dict) or hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__")
    ):
        raise TypeError(
            f"from_frame takes a data frame, an Arrow table or stream, or a dict of columns, not "
            f"{type(frame).__name__}. For a file, call rf.read."
        )
    try:
        return pa.table(frame).replace_schema_metadata()
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"the frame cannot be read as a table: {printable(str(error))}") from None


def _from_pandas(frame: Any) -> pa.Table:
    """An index that has a name is a column. One that has none only numbers the rows."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*((name, frame.index.get_level_values(name)) for name in named), *frame.items()]
    names = [".".join(map(str, name)) if isinstance(name, tuple) else str(name) for name, _ in columns]
    return pa.Table.from_arrays([_from_series(values) for _, values in columns], names)


def _from_series(values: Any) -> Any:
    """Values of several types are read as their text, as they would be from a CSV file."""
    try:
        if str(values.dtype).startswith(("period", "interval", "Sparse")):
            values = values.astype(object).where(values.notna())
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(
            [None if is_gap else str(one) for one, is_gap in zip(values, values.isna(), strict=True)],
            pa.string(),
        )


def _fingerprint(table: pa.Table) -> str:
    hashed = xxhash.xxh3_64(json.dumps([len(table), table.column_names]).encode())
    step = max(1, len(table) * table.num_columns // (16 * _HASHED_ROWS), len(table) // _HASHED_ROWS)
    rows = AllRows(len(table)).rows()[::step]
    hashed.update(ascii(FrameTable(table, "").records(rows)).encode())
    return hashed.hexdigest()
