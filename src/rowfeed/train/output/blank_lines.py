"""A warning where the blank lines of a file put its predictions out of step with its lines."""

from typing import Any

from torch.utils.data import DataLoader

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.lines.source import LineSource
from rowfeed.formats.lines.table import IndexedLines
from rowfeed.loader.loader import Loader
from rowfeed.train.loop.stock_loaders import changed_loader


def with_blank_lines_named(data: Any) -> Any:
    """`data`, or the same rows with the warning as they are read. A part of a file is never in step."""
    rows = data.dataset if isinstance(data, Loader | DataLoader) else data
    if isinstance(rows, Dataset):
        table = getattr(rows.origin.table, "inner", rows.origin.table)  # under derive= and join=
        if isinstance(table, IndexedLines) and len(rows) + len(rows.origin.skipped) == len(table):
            table.warn_of_blank_lines()
    if not (isinstance(rows, Stream) and isinstance(rows.source, LineSource)) or rows.source.decoder.filters:
        return data
    if (source := rows.source.naming_blank_lines()) is rows.source:
        return data
    stream = rows.with_source(source)
    if isinstance(data, DataLoader):
        return changed_loader(data, dataset=stream)
    return data._varied(stream) if isinstance(data, Loader) else stream
