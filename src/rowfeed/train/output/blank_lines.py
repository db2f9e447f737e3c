"""A warning where the blank lines of a file put its predictions out of step with its lines."""

from typing import Any

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.lines.source import LineSource
from rowfeed.formats.lines.table import IndexedLines
from rowfeed.train.loop.stock_loaders import over_rows, rows_under


def with_blank_lines_named(data: Any) -> Any:
    """`data`, or the same rows with the warning as they are read. A part of a file is never in step."""
    rows = rows_under(data)
    if isinstance(rows, Dataset):
        table = getattr(rows.origin.table, "inner", rows.origin.table)  # under derive= and join=
        if isinstance(table, IndexedLines) and len(rows) + len(rows.origin.skipped) == len(table):
            table.warn_of_blank_lines()
    if not (isinstance(rows, Stream) and isinstance(rows.source, LineSource)) or rows.source.decoder.filters:
        return data
    if (source := rows.source.naming_blank_lines()) is rows.source:
        return data
    return over_rows(data, rows.with_source(source))
