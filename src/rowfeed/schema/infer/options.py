"""What a user may say about a table's columns, and the same checked, with every column resolved."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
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
from rowfeed.schema.features.text_pair import TextPair
from rowfeed.schema.features.texts.pretrained import NATIVE_NAMES
from rowfeed.schema.infer.media.masks import check_mask_options
from rowfeed.schema.infer.media.options import MEDIA_OPTIONS, MediaChoices, media_columns, media_features
from rowfeed.schema.infer.tokenizers import loaded, target_column, text_column
from rowfeed.schema.naming import ColumnNames, as_list, classes_given, loosely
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
    texts, sequences = _texts(choices, columns), _sequences(choices, columns)
    weight = columns.resolve_one("sample_weight", choices.get("sample_weight"))
    dates = date_formats(choices, columns)
    given |= {"text": [name for text in texts for name in text.columns], "sample_weight": as_list(weight)}
    given |= {"dates": list(dates), "sequences": [sequence.name for sequence in sequences]}
    media = media_features(choices, columns)
    given |= {MEDIA_OPTIONS[type(feature)]: [*feature.columns[:1]] for feature in media}
    _check_overlaps(given)
    check_lengths(choices, [*texts, *sequences])
    _check_keys([*texts, *sequences, *(feature for feature in media if isinstance(feature, Audio))])
    sharing = _sharing(sequences, given)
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
        for length in _values(choices.get(option)):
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
    shared = [
        column for column in _values(sequences) if column is not None and isinstance(sequences, Mapping)
    ]
    texts = [*_values(choices.get("text")), *as_list(choices.get("text_target"))]
    return [
        *as_list(choices.get("categorical")),
        *texts,
        *as_list(sequences),
        *shared,
        *media_columns(choices),
    ]


def lengths_of(choices: ColumnChoices, names: Iterable[str]) -> dict[str, Any]:
    """`max_length` and `pad_to`, where they are given for a feature that goes by any of `names`."""
    lengths, own = dict[str, Any](), set(map(loosely, names))
    for option in ("max_length", "pad_to"):
        if isinstance(given := choices.get(option), Mapping):
            found = {key: length for key, length in given.items() if loosely(str(key)) in own}
            if len({*found.values()}) > 1:
                raise ValueError(f"{option}= gives one column several lengths, as {listed(found)}. Keep one.")
            lengths |= {option: next(iter(found.values()))} if found else {}
        elif option in choices:
            lengths[option] = given
    return lengths


def names_of(feature: Text | SequenceFeature) -> list[str]:
    """What a dict of lengths may call it: its column, "first+second" for a pair, or its key in `text=`."""
    return [
        "+".join(feature.columns),
        *([feature.prefix[:-1]] if isinstance(feature, Text) and feature.prefix else []),
    ]


def check_lengths(choices: ColumnChoices, features: Sequence[Text | SequenceFeature]) -> None:
    pairs = {loosely(name): one for one in features if isinstance(one, TextPair) for name in one.columns}
    names = list(dict.fromkeys(name for feature in features for name in names_of(feature)))
    for option in ("max_length", "pad_to"):
        for key in given if isinstance(given := choices.get(option), Mapping) else ():
            if pair := pairs.get(loosely(str(key))):
                apart = ", ".join(f"{quoted(name, None)}: {quoted(name, None)}" for name in pair.columns)
                raise ValueError(
                    f"{option}= names {quoted(key)}, but a pair is one run of tokens, with one length for "
                    f"both texts. Pass that as a number, or under the key {quoted(names_of(pair)[0], None)}. "
                    f"To give each text its own, pass text={{{apart}}}, which encodes them apart."
                )
            if loosely(str(key)) not in map(loosely, names):
                known = f"Those are {listed(names)}." if names else "Name it in text= or sequences= too."
                raise ValueError(f"{option}= names {quoted(key)}, which is no text or sequence. {known}")


def text_of(column: str, names: Sequence[str], choices: ColumnChoices) -> Text:
    """That of `column`, whose lengths may be given under any of `names`."""
    tokenizer, lengths = choices.get("tokenizer", "auto"), lengths_of(choices, names)
    return text_column(column, tokenizer, lengths.get("max_length"), lengths.get("pad_to"))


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


def na_values_of(choices: ColumnChoices, known: Iterable[str] = ()) -> tuple[str, ...]:
    """Those that are given, together with any that are `known` from `like=`."""
    if isinstance(choices.get("na_values"), Mapping):
        raise TypeError("na_values= takes a list of values, which holds for every column, not a dict.")
    return tuple(sorted({*known, *(tidy(str(value)) for value in as_list(choices.get("na_values")))}))


def _values(given: Any) -> list[Any]:
    return list(given.values()) if isinstance(given, Mapping) else as_list(given)


def _texts(choices: ColumnChoices, columns: ColumnNames) -> list[Text]:
    """Those of `text=`, and then that of `text_target=`."""
    target = columns.resolve_one("text_target", choices.get("text_target"))
    has_input, tokenizer = bool(_values(choices.get("text"))), choices.get("tokenizer", "auto")
    if not has_input and target is None:
        return []
    if not (has_input or media_columns(choices)):
        raise ValueError("text_target= needs the text that it answers. Pass text= too, or audio= or image=.")
    # A model that listens can spell a word that it has never heard.
    is_spelled = not has_input and choices.get("audio") is not None and tokenizer == "auto"
    choices = choices | {"tokenizer": "char" if is_spelled else loaded(tokenizer)}
    if target is None:
        return _input_texts(choices, columns)
    lengths = lengths_of(choices, [target, "text_target"])
    last = target_column(target, choices["tokenizer"], lengths.get("max_length"), lengths.get("pad_to"))
    texts = [*(_input_texts(choices, columns) if has_input else ()), last]
    if last.tokenizer not in NATIVE_NAMES:
        return texts
    shares = tuple(dict.fromkeys(name for text in texts for name in text.columns))
    return [replace(text, shares=shares) for text in texts]


def _input_texts(choices: ColumnChoices, columns: ColumnNames) -> list[Text]:
    given = choices.get("text")
    names = [str(columns.resolve_one("text", column)) for column in _values(given)]
    if isinstance(given, Mapping):
        keyed = zip(given, names, strict=True)
        return [replace(text_of(name, [name, key], choices), prefix=f"{key}_") for key, name in keyed]
    if len(names) > 2:
        apart = ", ".join(f"{quoted(name, None)}: {quoted(name, None)}" for name in names)
        raise ValueError(
            f"text= takes one column or a pair, which is joined, not {len(names)} columns. "
            f"Pass text={{{apart}}} to encode each by itself."
        )
    text = text_of(names[0], ["+".join(names)], choices)
    return [TextPair.of(text, names[1]) if names[1:] else text]


def _sequences(choices: ColumnChoices, columns: ColumnNames) -> list[SequenceFeature]:
    given = choices.get("sequences")
    shares: dict[str, str | None] = {}
    for column, owner in (given if isinstance(given, Mapping) else dict.fromkeys(as_list(given))).items():
        name = str(columns.resolve_one("sequences", column))
        shares[name] = columns.resolve_one("sequences", owner)
    for name, owner in shares.items():
        if owner is not None and shares.get(owner) is not None:
            raise ValueError(
                f"in sequences=, {quoted(name)} cannot share the vocabulary of {quoted(owner)}, which has "
                "none of its own. Name a categorical column, or a sequence whose own value is None."
            )
    return [
        SequenceFeature(name, shares=owner, **lengths_of(choices, [name])) for name, owner in shares.items()
    ]


def _sharing(sequences: Sequence[SequenceFeature], given: Mapping[str, list[str]]) -> list[str]:
    """The columns that share a vocabulary, and so are categorical."""
    names = [name for one in sequences if one.shares is not None for name in (one.shares, one.name)]
    for option in ("label", "drop", "numeric", "text", "dates", "sample_weight"):
        if both := [name for name in names if name in given[option]]:
            raise ValueError(
                f"{quoted(both[0])} cannot be in {option}=, since sequences= has it share a vocabulary, as "
                "only categorical features can. Pass sequences= as a list, for a vocabulary each."
            )
    return names


def _check_keys(features: Sequence[Text | SequenceFeature | Audio]) -> None:
    texts = [text for text in features if isinstance(text, Text) and text.tokenizer is None]
    keys = Counter(["numeric", "categorical", *(name for text in texts for name in text.field_names)])
    keys.update(key for feature in features if feature not in texts for key in feature.paddings)
    for key in (key for key, count in keys.items() if count > 1):
        raise ValueError(
            f"two parts of a batch would both be x[{quoted(key, None)}]. Rename the column in the file, or "
            "choose another key in text=."
        )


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
