"""A bounded sample from all over the data, for what a scan does not keep."""

import numpy as np

from rowfeed.arrays import Arrays, Indices, row_bytes
from rowfeed.data.dataset import Dataset
from rowfeed.table.source import gathered_rows

_MOST_ROWS, _MOST_BYTES = 16_384, 16 << 20


def sample_positions(data: Dataset) -> Indices:
    """Evenly spaced runs of rows; few of them where each read is costly."""
    source = data.source
    widest = max(row_bytes(source.fields), source.layout.stored_row_bytes)
    size = max(1, min(_MOST_ROWS, int(_MOST_BYTES / widest)))
    if len(data) <= size:
        return np.arange(len(data))
    runs = min(size, 64 if source.layout.concurrency or source.layout.whole_blocks else 2048)
    if source.layout.whole_blocks and max(source.layout.block_rows) > size:
        runs = min(runs, 8)
    length = size // runs
    starts = np.linspace(0, len(data) - length, runs).astype(np.int64)
    return (starts[:, None] + np.arange(length)).ravel()


def sample_arrays(data: Dataset) -> Arrays:
    return gathered_rows(data.source, data.view.locate(sample_positions(data)))
