"""What a user may say about a table's columns, whatever its format."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from rowfeed.schema.features.tabular import Missing
from rowfeed.schema.features.target import Label, Task

Column: TypeAlias = str | int
"""A column's name, or its position (negative from the end). Digits that name no column are a position."""

Columns: TypeAlias = Column | Sequence[Column]


class TextChoices(TypedDict, total=False):
    """How text and its label are encoded."""

    task: Task | None
    classes: Sequence[Label] | str | PathLike[str] | None
    label_map: Mapping[Any, Label] | None
    tokenizer: Literal["auto", "char", "word"] | Callable[..., Any] | Any | None
    max_vocab: int
    min_count: int
    max_length: int | None
    pad_to: int | None


class ColumnChoices(TextChoices, total=False):
    """Which columns are used, and how."""

    label: Columns | None
    features: Columns | None
    drop: Columns | None
    numeric: Columns | None
    categorical: Columns | None
    text: Column | None
    dates: Mapping[Column, str] | None
    sample_weight: Column | None
    standardize: bool
    one_hot: bool
    missing: Missing
    na_values: str | float | Sequence[str | float] | None
    max_categories: int
