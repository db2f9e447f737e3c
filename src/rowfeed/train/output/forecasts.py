"""From a model's outputs for windows to tables with a row for each future step."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from torch import Tensor

from rowfeed.data.windows.dataset import WindowDataset
from rowfeed.schema.ops.typed import MICROSECONDS_A_DAY, arrow_indices
from rowfeed.table.queries import read_records
from rowfeed.train.output.decoding import Columns, OutputDecoder
from rowfeed.train.output.predictions import ROWS_AT_ONCE, in_runs


def forecast_tables(
    pieces: Iterable[Tensor], decoder: OutputDecoder, windows: WindowDataset, keep: Sequence[str]
) -> Iterator[Columns]:
    """The series, the time (or else the window's number), the `horizon` from 1, `keep` and the predictions.

    Kept columns are those of the step's own row, and are blank past the end of the data. A label is kept
    as `actual_<name>`.
    """
    options, done, are_days = windows.source.options, 0, _are_days(windows)
    future, size = options.future, max(1, ROWS_AT_ONCE // options.future)
    for output in in_runs(pieces, size):
        own, done = slice(done, done + len(output)), done + len(output)
        if done > len(windows):
            break
        keys = windows.future_keys(own)
        if options.time and are_days:
            keys[options.time] = keys[options.time].cast(pa.date32())
        others = [name for name in dict.fromkeys(keep) if name not in keys]
        records = _future_records(windows, own, others) if others else []
        predicted = decoder.as_columns(output)
        columns: Columns = {}
        for name in others:
            taken = {*keys, *others, *predicted, *columns}
            heading = _unused(f"actual_{name}", taken) if name in predicted else name
            columns[heading] = [record.get(name) for record in records]
        columns |= predicted
        counts = {} if options.time else {"window": np.repeat(np.arange(own.start, own.stop), future)}
        counts["horizon"] = np.tile(np.arange(1, future + 1), len(output))
        for name, values in counts.items():
            keys[_unused(name, {*keys, *columns})] = arrow_indices(values)
        yield keys | columns
    if done != len(windows):
        raise ValueError(
            f"The model must give one output for each of the {len(windows):,} windows. Does a map drop or "
            "add rows?"
        )


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"_{name}", taken) if name in taken else name


def _are_days(windows: WindowDataset) -> bool:
    index = windows.source.index
    return index.are_dates and not any(
        (run["time"] % MICROSECONDS_A_DAY).any() for _, run in index.entries.runs()
    )


def _future_records(windows: WindowDataset, own: slice, names: Sequence[str]) -> list[dict[str, Any]]:
    places = windows._places(windows._rows(own))
    are_rows = windows._are_rows(places)
    rows = windows.source.index.entries.at(places[are_rows])["row"] if are_rows.any() else places[are_rows]
    found = iter(read_records(windows.origin.table, rows, names))
    return [next(found) if is_row else {} for is_row in are_rows.ravel().tolist()]
