"""What a user may say about a table's columns, and the same checked, with every column resolved."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from rowfeed.errors import check_choice, listed, quoted, whole_number
from rowfeed.schema.features.feature import VocabularyLimits
from rowfeed.schema.features.tabular import Missing
from rowfeed.schema.features.target import Label, Task
from rowfeed.schema.features.text import Text
from rowfeed.schema.infer.tokenizers import text_column
from rowfeed.schema.naming import ColumnNames, as_list
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.values import DATE_ORDERS, ISO_DATES, UNAMBIGUOUS_DATES, tidy

Column: TypeAlias = str | int
"""A column's name, or its position (negative from the end). Digits that name no column are a position."""

Columns: TypeAlias = Column | Sequence[Column]
MAX_CATEGORIES = 50_000
MAX_VOCAB = 50_000
MOST_CLASSES = 100_000
_DATE_FORMAT = re.compile(r"[^%]*(%[YymdjHIMSfpbBaAz%][^%]*)+")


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
    decimal: str | Mapping[Column, str] | None
    thousands: str | Mapping[Column, str] | None
    sample_weight: Column | None
    standardize: bool
    one_hot: bool
    missing: Missing
    na_values: str | float | Sequence[str | float] | None
    max_categories: int


@dataclass(frozen=True)
class GivenMarks:
    """`decimal=` and `thousands=`, each by column, with None for all columns."""

    decimal: Mapping[str | None, str]
    thousands: Mapping[str | None, str]

    def names(self, column: str) -> bool:
        return column in self.decimal or column in self.thousands

    def of(self, column: str) -> tuple[str | None, str | None]:
        key = column if self.names(column) else None
        return self.decimal.get(key), self.thousands.get(key)


@dataclass(frozen=True)
class ColumnOptions:
    """`candidates` may become features. Those that are `named` are never left out."""

    candidates: list[str]
    named: set[str]
    numeric: set[str]
    categorical: set[str]
    dates: dict[str, str]
    marks: GivenMarks
    text: Text | None
    labels: list[str]
    weight: str | None
    task: Task | None
    classes: tuple[Label, ...]
    label_map: dict[str, str]
    standardize: bool
    one_hot: bool
    missing: Missing
    na_values: tuple[str, ...]
    limits: VocabularyLimits
    types: Mapping[str, ColumnType]
    most_classes: int = MOST_CLASSES

    @property
    def label_type(self) -> ColumnType:
        return self.types[self.labels[0]] if len(self.labels) == 1 else ColumnType()


def column_options(choices: ColumnChoices, columns: ColumnNames) -> ColumnOptions:
    check_choices(choices)
    lists = ("label", "features", "drop", "numeric", "categorical")
    given = {option: columns.resolve(option, choices.get(option)) for option in lists}
    text, weight = (columns.resolve_one(option, choices.get(option)) for option in ("text", "sample_weight"))
    dates = date_formats(choices, columns)
    given |= {"text": as_list(text), "sample_weight": as_list(weight), "dates": list(dates)}
    _check_overlaps(given)
    if not given["label"]:
        for option in ("task", "classes", "label_map", "sample_weight"):
            if choices.get(option) is not None:
                raise ValueError(f"{option}= needs a label. Pass label= too.")
    for name in chain(*(names for option, names in given.items() if option != "drop")):
        columns.check_usable(name)
    taken = {*given["label"], *given["drop"], text, weight}
    chosen = columns.names if choices.get("features") is None else given["features"]
    with_classes = {name for name, kind in columns.types.items() if kind.classes or kind.stored == "name"}
    categorical = {*given["categorical"]} | (with_classes - {*given["numeric"]})
    is_one_class = {*given["label"]} & (categorical if len(given["label"]) == 1 else {*given["categorical"]})
    return ColumnOptions(
        candidates=[name for name in chosen if name not in taken],
        named={*given["features"], *given["numeric"], *given["categorical"], *dates},
        numeric=set(given["numeric"]),
        categorical=categorical - {*given["label"]},
        dates=dates,
        marks=given_marks(choices, columns),
        text=None if text is None else text_of(text, choices),
        labels=given["label"],
        weight=weight,
        task=choices.get("task") or ("classification" if is_one_class else None),
        classes=_classes(choices.get("classes")),
        label_map=label_map_of(choices),
        standardize=bool(choices.get("standardize")),
        one_hot=bool(choices.get("one_hot")),
        missing=choices.get("missing", "mean"),
        na_values=na_values_of(choices),
        limits=VocabularyLimits(
            choices.get("min_count", 1),
            choices.get("max_categories", MAX_CATEGORIES),
            choices.get("max_vocab", MAX_VOCAB),
        ),
        types=columns.types,
    )


def check_choices(choices: ColumnChoices) -> None:
    check_choice("task", choices.get("task"), (None, *get_args(Task)))
    check_choice("missing", choices.get("missing", "mean"), get_args(Missing))
    for option in ("min_count", "max_categories", "max_vocab"):
        whole_number(option, choices.get(option, 1))
    for option in ("max_length", "pad_to"):
        if choices.get(option) is not None:
            whole_number(option, choices.get(option))
    for option in ("dates", "label_map"):
        if not isinstance(choices.get(option) or {}, Mapping):
            raise TypeError(f"{option}= takes a dict, not {type(choices.get(option)).__name__}.")


def text_of(name: str, choices: ColumnChoices) -> Text:
    tokenizer = choices.get("tokenizer", "auto")
    return text_column(name, tokenizer, choices.get("max_length"), choices.get("pad_to"))


def date_formats(choices: ColumnChoices, columns: ColumnNames) -> dict[str, str]:
    formats: dict[str, str] = {}
    for column, spelled in (choices.get("dates") or {}).items():
        if spelled not in (ISO_DATES, UNAMBIGUOUS_DATES, *DATE_ORDERS) and not _DATE_FORMAT.fullmatch(
            str(spelled)
        ):
            raise ValueError(
                f'dates= takes formats such as "%d/%m/%Y", made of %Y %y %m %b %B %d %j %a %A %H %I %p %M %S '
                f"%f %z, or one of {listed([ISO_DATES, *DATE_ORDERS])}, not {quoted(spelled)}."
            )
        formats |= dict.fromkeys(columns.resolve("dates", column), spelled)
    return formats


def given_marks(choices: ColumnChoices, columns: ColumnNames) -> GivenMarks:
    def by_column(option: str, allowed: Sequence[str]) -> dict[str | None, str]:
        given: Any = choices.get(option)
        marks: dict[str | None, str] = {}
        if isinstance(given, Mapping):
            marks = {name: mark for key, mark in given.items() for name in columns.resolve(option, key)}
        elif given is not None:
            marks = {None: given}
        for mark in marks.values():
            check_choice(option, mark, allowed)
        return marks

    decimal, thousands = (
        by_column("decimal", (".", ",")),
        by_column("thousands", ("", ",", ".", " ", "'", "_")),
    )
    if decimal.items() & thousands.items():
        raise ValueError("decimal= and thousands= must differ.")
    return GivenMarks(decimal, thousands)


def label_map_of(choices: ColumnChoices) -> dict[str, str]:
    return {tidy(str(old)): tidy(str(new)) for old, new in (choices.get("label_map") or {}).items()}


def na_values_of(choices: ColumnChoices) -> tuple[str, ...]:
    if isinstance(choices.get("na_values"), Mapping):
        raise TypeError("na_values= takes a list of values, which holds for every column, not a dict.")
    return tuple(sorted({tidy(str(value)) for value in as_list(choices.get("na_values"))}))


def _classes(given: Sequence[Label] | str | PathLike[str] | None) -> tuple[Label, ...]:
    if isinstance(given, str | PathLike):
        given = [line for line in Path(given).expanduser().read_text("utf-8-sig").split("\n") if line.strip()]
    plain = (label.item() if hasattr(label, "item") else label for label in as_list(given))
    classes = tuple(tidy(label) if isinstance(label, str) else label for label in plain)
    if len(set(classes)) < len(classes):
        raise ValueError(f"classes= names a class twice: {listed(classes)}.")
    return classes


def _check_overlaps(given: dict[str, list[str]]) -> None:
    compatible = [{"features", other} for other in ("numeric", "categorical", "dates", "text", "drop")]
    compatible += [{"drop", other} for other in ("numeric", "categorical", "dates", "label", "sample_weight")]
    compatible += [{"label", "numeric"}, {"label", "categorical"}]
    compatible += [{"numeric", "dates"}, {"numeric", "sample_weight"}]
    for first, second in combinations(given, 2):
        if {first, second} not in compatible and (both := sorted({*given[first]} & {*given[second]})):
            raise ValueError(f"{listed(both)} cannot be in both {first}= and {second}=.")
