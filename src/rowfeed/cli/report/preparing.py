"""What joins, derived columns, a condition and windows have made of a table."""

from typing import Any

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.decoding import DecodingSource
from rowfeed.data.windows.dataset import WindowDataset
from rowfeed.schema.ops.ops import Ops
from rowfeed.schema.ops.values import DerivedValue, JoinedValue
from rowfeed.table.chats import ChatTable
from rowfeed.table.prepared.table import PreparedTable


def column_origins(data: Dataset | Stream) -> dict[str, dict[str, str]]:
    """For each column that the file lacks, the expression or the table that it comes from."""
    ops, origins = _ops_of(data), {}
    for value in ops.added.values() if ops else ():
        if isinstance(value, DerivedValue):
            origins[str(value.name)] = {"derived": value.text}
        elif isinstance(value, JoinedValue):
            origins[value.name] = {"joined": value.match.lookup.name}
    return origins


def describe_preparation(data: Dataset | Stream) -> dict[str, Any]:
    """Only the parts that were asked for. A stream has no counts."""
    ops, table, report = _ops_of(data), _prepared_table(data), dict[str, Any]()
    if ops and ops.condition:
        counts = (
            {"kept": len(table.kept), "of": len(table.inner.kept)} if table else {"kept": None, "of": None}
        )
        report["where"] = {"condition": ops.condition.text, **counts}
    if ops and ops.matches:
        # A join whose columns are not in use is tried on no row.
        unmatched = [one.count if one.rows else None for one in table.unmatched] if table else None
        report["joins"] = [
            {
                "table": match.lookup.name,
                "on": [key.name for key in match.lookup.on],
                "unmatched": unmatched and unmatched[number],
            }
            for number, match in enumerate(ops.matches)
        ]
    return report


def describe_windows(data: WindowDataset) -> dict[str, Any]:
    windows = data.source.windows
    named = ("past", "future", "stride", "series", "time", "step", "past_columns", "known_columns")
    counts = {"count": len(data), "series_count": len(data.source.index.edges) - 1}
    return counts | {name: getattr(windows, name) for name in named}


def _prepared_table(data: Dataset | Stream) -> PreparedTable | None:
    table = data.origin.table if isinstance(data, Dataset) else None
    table = table.inner if isinstance(table, ChatTable) else table
    return table if isinstance(table, PreparedTable) else None


def _ops_of(data: Dataset | Stream) -> Ops | None:
    if isinstance(data, Stream) and isinstance(data.source, DecodingSource):
        ops: Ops = data.source.decoder.ops
        return ops
    table = _prepared_table(data)
    return None if table is None else table.ops
