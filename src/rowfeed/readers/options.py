"""The readers' shared options, each declared once, and their checks. `docs/reference.md` has the meanings."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Number, Real
from typing import Any, Literal, Protocol, TypedDict, cast

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.lines.opening import stream_lines
from rowfeed.data.streams.packing import packed
from rowfeed.data.windows.making import like_windows
from rowfeed.errors import WrongKind, check_choice, quoted, whole_number
from rowfeed.formats.arrow.leaves import RequestedColumns
from rowfeed.formats.lines.format import MAX_ROW_BYTES, Detect
from rowfeed.formats.lines.reading import LineReading
from rowfeed.readers.joins import Join, ops_request
from rowfeed.readers.roots import root_for
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.features.target import Label
from rowfeed.schema.features.windows import Windows
from rowfeed.schema.infer.media.options import media_columns
from rowfeed.schema.infer.options import ColumnChoices, TextChoices
from rowfeed.schema.schema import Schema
from rowfeed.storage.files import PathLike, Paths
from rowfeed.table.bad_rows import MAX_BAD_FRACTION, OnError
from rowfeed.table.prepared.opening import TableRequest

# What users of pandas and torch reach for first.
_OTHER_NAMES = {
    "delimiter": "sep",
    "skiprows": "skip_rows",
    "usecols": "features",
    "columns": "features",
    "quotechar": "quote",
    "escapechar": "escape",
    "on_bad_lines": "on_error",
    "parse_dates": "dates",
    "target": "label",
    "normalize": "standardize",
    "filter": "where",
    "filters": "where",
    "query": "where",
    "merge": "join",
}
_LOADER_OPTIONS = ("batch_size", "shuffle", "chunksize", "num_workers")


class HasSchema(Protocol):
    @property
    def schema(self) -> Schema: ...


class CompatOption(TypedDict, total=False):
    compat: Literal["0.1"] | None


class FileOptions(CompatOption, total=False):
    like: HasSchema | Schema | None
    transform: Callable[[Any], Any] | None
    on_error: Literal["raise", "skip"]
    max_bad_fraction: float
    storage_options: Mapping[str, Any] | None


class PreparingOptions(TypedDict, total=False):
    """`docs/preparing.md` has the meanings."""

    join: Mapping[Any, Any] | Join | Sequence[Join] | None
    derive: Mapping[str, str] | None
    where: str | None
    raw: bool


class LineOptions(FileOptions, PreparingOptions, total=False):
    """For the formats that are lines of text. Their readers also take `streaming=` and `pack=`."""

    encoding: str | None
    skip_rows: int
    max_row_bytes: int


class CsvOptions(LineOptions, ColumnChoices, total=False):
    sep: str | None
    header: bool | Literal["auto"]
    names: Sequence[str | float] | str | None
    quote: str | Literal[False] | None
    escape: str | None
    ragged: bool
    empty_rows: Literal["keep", "skip"] | None
    check_totals: bool


class TextOptions(LineOptions, TextChoices, total=False):
    label: Literal[-1, 0] | None


class JsonlOptions(LineOptions, ColumnChoices, total=False):
    field: str | None


class ColumnarOptions(FileOptions, PreparingOptions, ColumnChoices, total=False):
    """For Parquet and Arrow. Their readers also take `streaming=` and `pack=`."""


class DocumentOptions(FileOptions, total=False):
    """For chats and token ids, whose readers take tables of several formats."""

    max_length: int | None
    pad_to: int | None
    join: Mapping[Any, Any] | Join | Sequence[Join] | None
    derive: Mapping[str, str] | None
    where: str | None
    field: str | None
    max_row_bytes: int


class FrameOptions(PreparingOptions, ColumnChoices, total=False):
    like: HasSchema | Schema | None
    transform: Callable[[Any], Any] | None
    on_error: Literal["raise", "skip"]
    max_bad_fraction: float
    storage_options: Mapping[str, Any] | None  # for the files that a column's paths name


class LabelOptions(CompatOption, total=False):
    """Those of the table readers that images and arrays have besides their own."""

    classes: Sequence[Label] | PathLike | None
    label_map: Mapping[Any, Label] | None
    na_values: str | float | Sequence[str | float] | None


class ArrayOptions(LabelOptions, total=False):
    on_error: Literal["raise", "skip"]
    max_bad_fraction: float


def check_names(reader: Callable[..., Any], options: Mapping[str, Any], declared: Any) -> None:
    """Refuse an option that the TypedDict `declared` lacks, as Python would for a plain signature."""
    known = [*declared.__annotations__, *inspect.signature(reader).parameters]
    for name in options.keys() - declared.__annotations__.keys():
        close = get_close_matches(name, known, 1)
        near = [other for other in (_OTHER_NAMES.get(name), *close) if other in known]
        hint = f" Did you mean {near[0]}=?" if near and near[0] != name else ""
        if name in _LOADER_OPTIONS:
            hint = " Batches and their order are options of Loader and fit."
        raise TypeError(f"{reader.__name__}() got an unexpected keyword argument {name!r}.{hint}")
    if isinstance(gaps := options.get("na_values"), bool) or not isinstance(gaps, Number | Iterable | None):
        raise WrongKind(f"na_values= must be a word, a number or a list of them, not {quoted(gaps)}.")


def on_error_of(options: Mapping[str, Any]) -> OnError:
    policy, fraction = options.get("on_error", "raise"), options.get("max_bad_fraction", MAX_BAD_FRACTION)
    check_choice("on_error", policy, ("raise", "skip"))
    if not isinstance(fraction, Real) or not 0 <= float(fraction) <= 1:
        raise ValueError(f"max_bad_fraction= must be from 0 to 1, not {quoted(fraction)}.")
    return OnError(policy == "skip", cast(float, fraction))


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


def like_schema(like: object) -> Schema | None:
    """The schema that `like` is, or has. That of packed data reads documents, which are packed again."""
    schema = getattr(like, "schema", like)
    if schema is not None and not isinstance(schema, Schema):
        raise TypeError(f"like= takes a data set or a schema, not {type(like).__name__}.")
    return schema and schema.unpacked
