"""What a user may say about a table's columns, and the same checked, with every column resolved."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from rowfeed.errors import check_choice, listed, quoted, whole_number
from rowfeed.schema.features.feature import Feature, VocabularyLimits
from rowfeed.schema.features.media.audio import Audio
from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.features.tabular import Missing
from rowfeed.schema.features.target import Label, Task
from rowfeed.schema.features.text import Text
from rowfeed.schema.infer.media.masks import check_mask_options
from rowfeed.schema.infer.media.options import MEDIA_OPTIONS, MediaChoices, media_columns, media_features
from rowfeed.schema.infer.padded.options import (
    check_batch_keys,
    check_lengths,
    sequence_features,
    sharing_columns,
    text_features,
    values_of,
)
from rowfeed.schema.naming import ColumnNames, as_list, classes_given
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.values import DATE_ORDERS, ISO_DATES, UNAMBIGUOUS_DATES, tidy

Column: TypeAlias = str | int
"""A column's name, or its position (negative from the end). Digits that name no column are a position."""

Columns: TypeAlias = Column | Sequence[Column]
MAX_CATEGORIES = 50_000
MAX_VOCAB = 50_000
MOST_CLASSES = 100_000
_DATE_FORMAT = re.compile(r"[^%]*(%[YymdjHIMSfpbBaAz%][^%]*)+")

# The options whose values are columns.
NAMING_COLUMNS = (
    *("label", "features", "drop", "numeric", "categorical"),
    *("text", "text_target", "sequences", "sample_weight"),
    *MEDIA_OPTIONS.values(),
)


class TextChoices(TypedDict, total=False):
    """How text and its label are encoded."""

    task: Task | None
    classes: Sequence[Label | Sequence[int]] | int | str | PathLike[str] | None
    label_map: Mapping[Any, Label | None] | None
    tokenizer: Literal["auto", "char", "word"] | Callable[..., Any] | Any | None
    max_vocab: int
    min_count: int
    max_length: int | Mapping[str, int | None] | None
    pad_to: int | Mapping[str, int | None] | None


class ColumnChoices(TextChoices, MediaChoices, total=False):
    """Which columns are used, and how."""

    label: Columns | None
    features: Columns | None
    drop: Columns | None
    numeric: Columns | None
    categorical: Columns | None
    text: Columns | Mapping[str, Column] | None
    text_target: Column | None
    sequences: Columns | Mapping[Column, Column | None] | None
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
    texts: list[Text]
    sequences: list[SequenceFeature]  # whose items are not known yet
    media: list[Feature]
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
    texts, sequences = text_features(choices, columns), sequence_features(choices, columns)
    weight = columns.resolve_one("sample_weight", choices.get("sample_weight"))
    dates = date_formats(choices, columns)
    given |= {"text": [name for text in texts for name in text.columns], "sample_weight": as_list(weight)}
    given |= {"dates": list(dates), "sequences": [sequence.name for sequence in sequences]}
    media = media_features(choices, columns)
    given |= {MEDIA_OPTIONS[type(feature)]: [*feature.columns[:1]] for feature in media}
    _check_overlaps(given)
    check_lengths(choices, [*texts, *sequences])
    check_batch_keys([*texts, *sequences, *(feature for feature in media if isinstance(feature, Audio))])
    sharing = sharing_columns(sequences, given)
    given["categorical"] += sharing
    check_mask_options(choices, has_mask="mask" in given)
    if not given["label"]:
        for option in ("task", "classes", "label_map", "sample_weight"):
            if choices.get(option) is not None and not (option != "sample_weight" and "mask" in given):
                raise ValueError(f"{option}= needs a label. Pass label= too.")
    for name in chain(*(names for option, names in given.items() if option != "drop")):
        columns.check_usable(name)
    taken = {*given["label"], *given["drop"], *given["text"], *given["sequences"], weight}
    taken |= {name for feature in media for name in feature.columns}
    # The paths beside a column's bytes only name its files.
    asked = {*given["features"], *given["numeric"], *given["categorical"]}
    taken |= {f"{name}.path" for feature in media for name in feature.media_columns} - asked
    chosen = columns.names if choices.get("features") is None else dict.fromkeys(given["features"] + sharing)
    if choices.get("features") is None and (choices.get("text_target") is not None or "mask" in given):
        # A model that writes text, or marks pixels, takes no other inputs.
        chosen = tuple(name for name in chosen if name in {*given["numeric"], *given["categorical"], *dates})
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
        texts=texts,
        sequences=sequences,
        media=media,
        labels=given["label"],
        weight=weight,
        task=choices.get("task") or ("classification" if is_one_class else None),
        classes=() if "mask" in given else classes_given(choices.get("classes")),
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
        for length in values_of(choices.get(option)):
            if length is not None:
                whole_number(option, length)
    if choices.get("mask") is not None and as_list(choices.get("label")):
        raise ValueError("mask= cannot go with label=, since each says what is to be learnt. Keep one.")
    if choices.get("mask") is not None and choices.get("text_target") is not None:
        raise ValueError("mask= cannot go with text_target=, since each says what is to be learnt. Keep one.")
    if choices.get("text_target") is not None and as_list(choices.get("label")):
        raise ValueError(
            "text_target= cannot go with label=, since each says what is to be learnt. Keep text_target= "
            "for a model that writes text, or label= for one that predicts a class or a number."
        )
    for option in ("dates", "label_map"):
        if not isinstance(choices.get(option) or {}, Mapping):
            raise TypeError(f"{option}= takes a dict, not {type(choices.get(option)).__name__}.")


def named_columns(choices: Mapping[str, Any]) -> list[Column]:
    """Every column that the options mention."""
    plain = ("label", "features", "drop", "numeric", "dates", "sample_weight")
    return [
        *(column for option in plain for column in as_list(choices.get(option))),
        *textual_columns(choices),
    ]


def textual_columns(choices: Mapping[str, Any]) -> list[Column]:
    """Those whose cells are said not to be single numbers."""
    sequences = choices.get("sequences")
    owners = sequences.values() if isinstance(sequences, Mapping) else ()
    shared = [column for column in owners if column is not None]
    texts = [*values_of(choices.get("text")), *as_list(choices.get("text_target"))]
    return [
        *as_list(choices.get("categorical")),
        *texts,
        *as_list(sequences),
        *shared,
        *media_columns(choices),
    ]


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

    decimal = by_column("decimal", (".", ","))
    thousands = by_column("thousands", ("", ",", ".", " ", "'", "_"))
    if decimal.items() & thousands.items():
        raise ValueError("decimal= and thousands= must differ.")
    return GivenMarks(decimal, thousands)


def label_map_of(choices: ColumnChoices) -> dict[str, str]:
    return {tidy(str(old)): tidy(str(new)) for old, new in (choices.get("label_map") or {}).items()}


def na_values_of(choices: ColumnChoices, known: Iterable[str] = ()) -> tuple[str, ...]:
    """Those that are given, together with any that are `known` from `like=`."""
    if isinstance(choices.get("na_values"), Mapping):
        raise TypeError("na_values= takes a list of values, which holds for every column, not a dict.")
    return tuple(sorted({*known, *(tidy(str(value)) for value in as_list(choices.get("na_values")))}))


def _check_overlaps(given: dict[str, list[str]]) -> None:
    compatible = [{"features", other} for other in ("numeric", "categorical", "dates", "text", "drop")]
    compatible += [{"features", other} for other in ("image", "audio")]
    compatible += [{"sequences", other} for other in ("features", "numeric", "categorical")]
    compatible += [{"drop", other} for other in ("numeric", "categorical", "dates", "label", "sample_weight")]
    compatible += [{"label", "numeric"}, {"label", "categorical"}]
    compatible += [{"numeric", "dates"}, {"numeric", "sample_weight"}]
    for first, second in combinations(given, 2):
        if {first, second} not in compatible and (both := sorted({*given[first]} & {*given[second]})):
            raise ValueError(f"{listed(both)} cannot be in both {first}= and {second}=.")
