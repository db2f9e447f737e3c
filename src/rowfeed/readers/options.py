"""The readers' shared options, each declared once, and their checks. `docs/reference.md` has the meanings."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Number
from typing import Any, Literal, Protocol, TypedDict

from rowfeed.errors import WrongKind, quoted
from rowfeed.readers.joins import Join
from rowfeed.schema.features.target import Label
from rowfeed.schema.infer.options import ColumnChoices, TextChoices
from rowfeed.schema.schema import Schema
from rowfeed.storage.files import PathLike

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
# What does an option's work for a reader that lacks it.
_INSTEAD = {
    ("batch_size", "shuffle", "chunksize", "num_workers"): (
        "Batches and their order are options of Loader and fit."
    ),
    ("streaming",): "Arrays and frames are read in place, and need no stream. Leave it out.",
    ("pack",): "For blocks of tokens, call .pack(n) on the data.",
    ("where",): "Arrays have no columns to filter by. Choose rows with .subset().",
    ("derive", "join", "standardize"): "To change the values, call .map() on the data.",
}


class HasSchema(Protocol):
    @property
    def schema(self) -> Schema: ...


class CompatOption(TypedDict, total=False):
    compat: Literal["0.1"] | None


class SourceOptions(TypedDict, total=False):
    """A frame has `storage_options` for the files that a column's paths name."""

    like: HasSchema | Schema | None
    transform: Callable[[Any], Any] | None
    on_error: Literal["raise", "skip"]
    max_bad_fraction: float
    storage_options: Mapping[str, Any] | None


class FileOptions(SourceOptions, CompatOption, total=False):
    pass


class OpsOptions(TypedDict, total=False):
    """`docs/preparing.md` has the meanings."""

    join: Mapping[Any, Any] | Join | Sequence[Join] | None
    derive: Mapping[str, str] | None
    where: str | None


class PreparingOptions(OpsOptions, total=False):
    raw: bool


class LayoutOptions(TypedDict, total=False):
    encoding: str | None
    skip_rows: int
    max_row_bytes: int


class LineOptions(FileOptions, PreparingOptions, LayoutOptions, total=False):
    """For the formats that are lines of text. Their readers also take `streaming=` and `pack=`."""


class DialectOptions(TypedDict, total=False):
    sep: str | None
    header: bool | Literal["auto"]
    names: Sequence[str | float] | str | None
    quote: str | Literal[False] | None
    escape: str | None
    ragged: bool
    empty_rows: Literal["keep", "skip"] | None
    check_totals: bool


class CsvOptions(LineOptions, DialectOptions, ColumnChoices, total=False):
    pass


class TextOptions(LineOptions, TextChoices, total=False):
    label: Literal[-1, 0] | None


class JsonlOptions(LineOptions, ColumnChoices, total=False):
    field: str | None


class ColumnarOptions(FileOptions, PreparingOptions, ColumnChoices, total=False):
    """For Parquet and Arrow. Their readers also take `streaming=` and `pack=`."""


class DocumentOptions(FileOptions, OpsOptions, LayoutOptions, total=False):
    """For chats and token ids, whose readers take tables of several formats."""

    max_length: int | None
    pad_to: int | None
    field: str | None


class FrameOptions(SourceOptions, PreparingOptions, ColumnChoices, total=False):
    pass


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
        hint = next((f" {way}" for names, way in _INSTEAD.items() if name in names), hint)
        raise TypeError(f"{reader.__name__}() got an unexpected keyword argument {name!r}.{hint}")
    if isinstance(gaps := options.get("na_values"), bool) or not isinstance(gaps, Number | Iterable | None):
        raise WrongKind(f"na_values= must be a word, a number or a list of them, not {quoted(gaps)}.")


def like_schema(like: object) -> Schema | None:
    """The schema that `like` is, or has. That of packed data reads documents, which are packed again."""
    schema = getattr(like, "schema", like)
    if schema is not None and not isinstance(schema, Schema):
        raise TypeError(f"like= takes a data set or a schema, not {type(like).__name__}.")
    return schema and schema.unpacked
