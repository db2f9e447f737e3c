"""A bounded sample from all over the data, for what a scan does not keep."""

from dataclasses import replace

import numpy as np

from rowfeed.arrays import Arrays, Indices, row_bytes
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import DatasetRows
from rowfeed.data.streams.decoding import DecodingSource
from rowfeed.table.source import Source, gathered_rows

_MOST_ROWS, _MOST_BYTES = 16_384, 16 << 20


def rows_at_hand(data: Dataset | Stream) -> Dataset | None:
    """Of a stream, the sample that its schema came from."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data.source, DatasetRows):
        return data.source.data
    source = data.source.decoder.source if isinstance(data.source, DecodingSource) else None
    return None if source is None else Dataset(source)


def sample_positions(data: Dataset, most: int | None = None) -> Indices:
    """Evenly spaced runs of rows; few of them where each read is costly."""
    source = data.source
    size = most or _affordable_rows(source)
    if len(data) <= size:
        return np.arange(len(data))
    runs = min(size, 64 if source.layout.concurrency or source.layout.whole_blocks else 2048)
    if source.layout.whole_blocks and max(source.layout.block_rows) > size:
        runs = min(runs, 8)
    if source.layout.whole_blocks and most:
        runs = min(runs, 4)
    length = size // runs
    starts = np.linspace(0, len(data) - length, runs).astype(np.int64)
    return (starts[:, None] + np.arange(length)).ravel()


def sample_arrays(data: Dataset) -> Arrays:
    """Without pictures and clips, of which only a few could be read."""
    if data.schema.media_columns:
        others = (feature for feature in data.schema.features if not feature.media_columns)
        data = Dataset(replace(data.origin, decoder=data.origin.decoder.of(others), file_layout=None))
    return gathered_rows(data.source, data.view.locate(sample_positions(data)))


def _affordable_rows(source: Source) -> int:
    widest = max(1, row_bytes(source.fields), source.layout.stored_row_bytes)
    return max(1, min(_MOST_ROWS, int(_MOST_BYTES / widest)))
