"""The options of the table readers, each declared once. `docs/reference.md` gives their meanings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

from rowfeed.schema.features.target import Label
from rowfeed.schema.infer.choices import ColumnChoices, TextChoices
from rowfeed.schema.schema import Schema
from rowfeed.storage.files import PathLike


class HasSchema(Protocol):
    @property
    def schema(self) -> Schema: ...


class FileOptions(TypedDict, total=False):
    like: HasSchema | Schema | None
    transform: Callable[[Any], Any] | None
    on_error: Literal["raise", "skip"]
    max_bad_fraction: float
    storage_options: Mapping[str, Any] | None


class LineOptions(FileOptions, total=False):
    """For the formats that are lines of text. Their readers also take `streaming=` and `pack=`."""

    encoding: str
    skip_rows: int
    max_row_bytes: int


class CsvOptions(LineOptions, ColumnChoices, total=False):
    sep: str | None
    header: bool | Literal["auto"]
    names: Sequence[str] | None
    quote: str | None
    decimal: str | None
    thousands: str | None
    ragged: bool


class TextOptions(LineOptions, TextChoices, total=False):
    label: Literal[-1, 0] | None


class JsonlOptions(LineOptions, ColumnChoices, total=False):
    pass


class ColumnarOptions(FileOptions, ColumnChoices, total=False):
    """For Parquet and Arrow. Their readers also take `pack=`."""


class LabelOptions(TypedDict, total=False):
    """Those of the table readers that images and arrays have besides their own."""

    classes: Sequence[Label] | PathLike | None
    label_map: Mapping[Any, Label] | None
    na_values: str | float | Sequence[str | float] | None


class ArrayOptions(LabelOptions, total=False):
    on_error: Literal["raise", "skip"]
    max_bad_fraction: float
