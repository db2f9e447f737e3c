"""The steps that readers share: from options to a request for a table, and from that to data."""

from collections.abc import Collection, Mapping
from typing import Any, cast

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.lines.opening import stream_lines
from rowfeed.data.streams.packing import packed
from rowfeed.data.windows.making import like_windows
from rowfeed.errors import quoted, whole_number
from rowfeed.formats.arrow.leaves import RequestedColumns
from rowfeed.formats.lines.format import MAX_ROW_BYTES, Detect
from rowfeed.formats.lines.reading import LineReading
from rowfeed.readers.joins import ops_request
from rowfeed.readers.options import FileOptions, LineOptions, like_schema
from rowfeed.readers.roots import root_for
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.features.windows import Windows
from rowfeed.schema.infer.media.options import media_columns
from rowfeed.schema.infer.options import ColumnChoices
from rowfeed.storage.files import Paths
from rowfeed.table.bad_rows import MAX_BAD_FRACTION, OnError
from rowfeed.table.prepared.opening import TableRequest


def on_error_of(options: Mapping[str, Any]) -> OnError:
    policy, fraction = options.get("on_error", "raise"), options.get("max_bad_fraction", MAX_BAD_FRACTION)
    if not 0 <= fraction <= 1:
        raise ValueError(f"max_bad_fraction= must be from 0 to 1, not {quoted(fraction)}.")
    return OnError(policy == "skip", fraction)


def choices_of(options: Mapping[str, Any], pack: int | None) -> ColumnChoices:
    choices = {name: value for name, value in options.items() if name in ColumnChoices.__annotations__}
    if pack is not None:
        whole_number("pack", pack)
        if cuts := [name for name in ("max_length", "pad_to") if choices.get(name)]:
            raise ValueError(f"{cuts[0]}= cannot go with pack=, which makes every row {pack} tokens long.")
        choices |= {"max_length": None, "pad_to": None}
    return cast(ColumnChoices, choices)


def table_request(options: Mapping[str, Any], pack: int | None, path: Paths | None = None) -> TableRequest:
    """It opens any joined tables. `path` is that of the table."""
    choices, like, on_error = (
        choices_of(options, pack),
        like_schema(options.get("like")),
        on_error_of(options),
    )
    windows = None
    if like and like.feature(Windows):
        like, windows = like_windows(like, on_error.skips)
    is_raw = bool(options.get("raw") or (like and like.feature(Raw)))
    if is_raw and pack:
        raise ValueError("pack= cannot go with raw=True, which makes no tokens.")
    root = root_for(path, options) if media_columns(choices) or (like and like.media_columns) else None
    return TableRequest(
        choices, like, on_error, ops_request(options, like), is_raw, finish=windows, root=root
    )


def requested_columns(request: TableRequest) -> RequestedColumns:
    """Those that expressions and joins read count as named."""
    requested = RequestedColumns.of(request.choices, request.like)
    return requested._replace(named=(*requested.named, *request.ops.names), raw=request.raw)


def finished(data: Dataset | Stream, request: TableRequest, pack: int | None) -> Any:
    if request.finish and isinstance(data, Stream):
        raise ValueError("like= has windows, which need each row's place. Leave streaming= out.")
    data = request.finish(data) if request.finish else data
    return data if pack is None else packed(data, pack)


def line_reading(
    detect: Detect, suffixes: Collection[str], options: LineOptions, request: TableRequest
) -> LineReading:
    skip_rows, max_row_bytes = options.get("skip_rows", 0), options.get("max_row_bytes", MAX_ROW_BYTES)
    whole_number("skip_rows", skip_rows, 0)
    whole_number("max_row_bytes", max_row_bytes)
    return LineReading(
        detect,
        suffixes,
        request,
        options.get("encoding"),
        skip_rows,
        max_row_bytes,
        options.get("storage_options"),
    )


def read_lines(
    path: Paths, reading: LineReading, options: FileOptions, streaming: bool, pack: int | None
) -> Any:
    transform = options.get("transform")
    data: Dataset | Stream
    if streaming:
        data = stream_lines(path, reading, transform)
    elif isinstance(path, str) and path == "-":
        raise ValueError("Standard input can be read only once, in order. Pass streaming=True.")
    else:
        data = Dataset(reading.scanned(path), transform=transform)
    return finished(data, reading.request, pack)
