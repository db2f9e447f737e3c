"""`Schema`: all that is needed to encode new data as the training data was."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import takewhile
from math import prod
from typing import Any, Self, TypeVar

import xxhash

from rowfeed.errors import DataError, listed, quoted
from rowfeed.schema.amounts import Amount
from rowfeed.schema.features.feature import Feature, assembled, collated
from rowfeed.schema.features.media.audio import Audio
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.media.mask import Mask
from rowfeed.schema.features.packing import Packing
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.features.tabular import CategoryColumn, Missing, NumberColumn, Tabular
from rowfeed.schema.features.target import Label, Target, Task, Weight
from rowfeed.schema.features.tensor import Tensor
from rowfeed.schema.features.text import Text
from rowfeed.schema.ops.preparation import Preparation
from rowfeed.schema.records import RecordEncoder
from rowfeed.schema.stored import fits_format_1, parsed, written
from rowfeed.schema.values import Spelling

Kind = TypeVar("Kind", bound=Feature)


@dataclass(frozen=True, repr=False, init=False)
class Schema:
    """The columns of a data set, with their statistics, vocabularies and classes.

    >>> text = train.schema.to_json()
    >>> x = Schema.from_json(text).encode([{"age": 31, "city": "Oslo"}])
    """

    features: tuple[Feature, ...]  # the inputs, and then any label and weight
    na_values: tuple[str, ...]
    decimal: str  # with `thousands`, how the training file spelled numbers
    thousands: str
    columns: tuple[str, ...]  # every column of the training file, to name those of a headerless one
    amounts: tuple[tuple[str, Amount], ...]  # the columns whose numbers have a spelling of their own
    preparation: Preparation  # the joined and derived columns

    def __init__(
        self,
        numbers: tuple[NumberColumn, ...] = (),
        categories: tuple[CategoryColumn, ...] = (),
        text: Text | None = None,
        image: Image | None = None,
        array: Tensor | None = None,
        target: Target | None = None,
        weight: str | None = None,
        standardize: bool = False,
        one_hot: bool = False,
        missing: Missing = "mean",
        na_values: tuple[str, ...] = (),
        decimal: str = ".",
        thousands: str = "",
        columns: tuple[str, ...] = (),
        *,
        features: Iterable[Feature | None] = (),
        amounts: Iterable[tuple[str, Amount]] = (),
        preparation: Preparation | None = None,
    ) -> None:
        """The first ten are short for one feature of each usual kind, in place of any in `features`."""
        tabular = Tabular(numbers, categories, standardize, one_hot, missing)
        usual = _present([tabular, text, image, array, target, Weight(weight) if weight else None])
        others = [feature for feature in _present(features) if type(feature) not in map(type, usual)]
        ordered = tuple(sorted([*usual, *others], key=_place_in_batch))
        vars(self).update(features=ordered, na_values=na_values, columns=columns)
        vars(self).update(decimal=decimal, thousands=thousands, preparation=preparation or Preparation())
        vars(self).update(amounts=tuple((name, Amount(*amount)) for name, amount in amounts))

    def feature(self, kind: type[Kind]) -> Kind | None:
        """The first of this kind."""
        return next((feature for feature in self.features if isinstance(feature, kind)), None)

    def with_features(self, features: Iterable[Feature | None]) -> Self:
        return replace(self, features=tuple(_present(features)))

    def with_feature(self, feature: Feature) -> Self:
        """This schema with `feature` in place of any of its kind."""
        return self.with_features([*(each for each in self.features if each.kind != feature.kind), feature])

    @cached_property
    def tabular(self) -> Tabular:
        return self.feature(Tabular) or Tabular()

    @property
    def numbers(self) -> tuple[NumberColumn, ...]:
        return self.tabular.numbers

    @property
    def categories(self) -> tuple[CategoryColumn, ...]:
        return self.tabular.categories

    @property
    def standardize(self) -> bool:
        return self.tabular.standardize

    @property
    def one_hot(self) -> bool:
        return self.tabular.one_hot

    @property
    def missing(self) -> Missing:
        return self.tabular.missing

    @property
    def text(self) -> Text | None:
        """The first, where there are several."""
        return self.feature(Text)

    @property
    def texts(self) -> tuple[Text, ...]:
        """A pair counts as one. Each has the `prefix` of its keys in a batch."""
        return tuple(feature for feature in self.features if isinstance(feature, Text))

    @property
    def sequences(self) -> tuple[SequenceFeature, ...]:
        return tuple(feature for feature in self.features if isinstance(feature, SequenceFeature))

    @cached_property
    def padded(self) -> tuple[Text | SequenceFeature | Audio, ...]:
        """The features whose width differs from row to row."""
        return (*self.texts, *self.sequences, *([self.audio] if self.audio else []))

    @property
    def image(self) -> Image | None:
        return self.feature(Image)

    @property
    def audio(self) -> Audio | None:
        return self.feature(Audio)

    @property
    def mask(self) -> Mask | None:
        return self.feature(Mask)

    @property
    def media_columns(self) -> list[str]:
        """Those of pictures, masks and clips."""
        return [name for feature in self.features for name in feature.media_columns]

    @property
    def has_media_among_others(self) -> bool:
        """Whether a picture or a clip is one input of several."""
        inputs = [feature for feature in self.features if feature.is_input and feature.columns]
        return len(inputs) > 1 and any(feature.media_columns for feature in inputs)

    @property
    def array(self) -> Tensor | None:
        return self.feature(Tensor)

    @property
    def target(self) -> Target | None:
        return self.feature(Target)

    @property
    def weight(self) -> str | None:
        return weight.name if (weight := self.feature(Weight)) else None

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.decimal, self.thousands)

    @property
    def used_columns(self) -> list[str]:
        return [name for feature in self.features for name in feature.columns]

    @property
    def numeric(self) -> list[str]:
        """The numeric columns, in the order of `x`."""
        return [column.name for column in self.numbers]

    @property
    def categorical(self) -> list[str]:
        """The categorical columns, in the order of `x`."""
        return [column.name for column in self.categories]

    @property
    def label(self) -> str | list[str] | None:
        """The label's name, or a list where there are several."""
        if self.target is None:
            return self.mask.name if self.mask else None
        return self.target.names[0] if len(self.target.names) == 1 else list(self.target.names)

    @property
    def task(self) -> Task | None:
        return self.target.task if self.target else "segmentation" if self.mask else None

    @property
    def classes(self) -> list[Label] | None:
        """For classification, the label that each class number stands for.

        Those of masks are found by reading them all, once, unless `classes=` was given.
        """
        if self.mask:
            return list(self.mask.with_classes().classes)
        return list(self.target.classes) if self.target and self.target.classes else None

    @property
    def tags(self) -> list[Label] | None:
        """For lists of tags, the one that each column of `y` stands for."""
        return list(getattr(self.target, "tags", ())) or None

    @property
    def num_features(self) -> int:
        """The floats in one row of `x` (or of `x["numeric"]`), one-hot columns included."""
        if self.array:
            return prod(self.array.shape)
        if self.image and not self.has_media_among_others:
            return 3 * prod(self.image.size)
        return self.tabular.float_width

    @property
    def cardinalities(self) -> list[int]:
        """For each categorical column, the size of an embedding table that holds all its codes."""
        return [column.cardinality for column in self.categories]

    @property
    def vocab_size(self) -> int | None:
        """The size of an embedding table that holds every token id."""
        return self.text.vocab_size if self.text else None

    def encode(self, records: Iterable[Mapping[str, Any]]) -> Any:
        """The `x` of a batch, made from dicts by column name. Other keys, the label's too, are ignored.

        A picture or a clip is a path, a file's bytes or a `PIL.Image`. With no column, its key is its kind.
        """
        inputs = self.unpacked.without_label()
        arrays = inputs._record_encoder(list(records))
        return assembled(inputs.features, collated(inputs.features, arrays))

    @cached_property
    def unpacked(self) -> Self:
        """Of the documents, where this is the schema of their blocks."""
        kept = [feature for feature in self.features if not isinstance(feature, Packing)]
        return self if len(kept) == len(self.features) else self.with_features(kept)

    def without_label(self) -> Self:
        return self if all(one.is_input or isinstance(one, Weight) for one in self.features) else self._inputs

    @cached_property
    def _inputs(self) -> Self:
        return self.with_features(feature for feature in self.features if feature.is_input)

    @cached_property
    def _record_encoder(self) -> RecordEncoder:
        if self.array or self.feature(Raw) or not self.used_columns:
            raise TypeError(
                "Only the schema of a table, of text or of media can encode records. Pass tensors instead."
            )
        return RecordEncoder(self)

    @cached_property
    def digest(self) -> str:
        """A short hash of the schema, which the states of streams hold."""
        hashed = self.with_features(f.for_digest() if isinstance(f, Text) else f for f in self.features)
        return xxhash.xxh3_64_hexdigest(hashed._written(for_digest=True).encode(errors="surrogatepass"))

    def difference(self, other: "Schema") -> str | None:
        """How `other` encodes differently, as a phrase, or None. A label that one lacks is none."""
        # A transcript or a caption has a vocabulary that no input shares.
        are_labelled = all(one.task or (one.texts and not one._inputs.texts) for one in (self, other))
        pair = (self, other) if are_labelled else (self._inputs, other._inputs)
        features = ((schema.tabular, *schema.features) for schema in pair)
        ours, theirs = (dict(trait for each in own for trait in each.traits().items()) for own in features)
        ours |= self.preparation.traits(pair[0].used_columns)
        theirs |= other.preparation.traits(pair[1].used_columns)
        differing = (what for what in (*ours, *theirs) if ours.get(what) != theirs.get(what))
        return next((f"{what}: {_contrast(ours.get(what), theirs.get(what))}" for what in differing), None)

    def to_json(self) -> str:
        """Format 1 wherever that can hold the schema, since the states of streams hold a hash of this."""
        whole = self.with_feature(self.mask.with_classes()) if self.mask else self
        return whole._written(for_digest=False)

    def _written(self, *, for_digest: bool) -> str:
        usual = {name: getattr(self, name) for name in _FORMAT_1}
        in_format_1 = Schema(**usual) == self and all(map(fits_format_1, self.features))
        stored = {"format": 1, **usual} if in_format_1 else {"format": 2, **self.__getstate__()}
        if self.preparation:
            stored["preparation"] = self.preparation.stored(for_digest=for_digest)
        return written(stored)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            return cls(**parsed(text))
        except DataError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(f"this is not the JSON of a rowfeed schema ({error}).") from None

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value for name, value in state.items() if value or name not in ("amounts", "preparation")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may have the parts of format 1, and values that were cached beside them."""
        Schema.__init__(self, **{name: state[name] for name in _ARGUMENTS if name in state})

    def __repr__(self) -> str:
        inputs = tuple(text for text in self.texts if text.is_input)
        classes = self.mask.classes if self.mask else self.classes
        facts = {
            "numeric": self.numbers and f"[{listed(self.numeric, 6)}]",
            "categorical": self.categories and f"[{listed(self.categorical, 6)}]",
            "text": inputs and _as_option(inputs),
            "text_target": listed([text.name for text in self.texts if not text.is_input]),
            "sequences": self.sequences and f"[{listed([one.name for one in self.sequences], 6)}]",
            "image": self.image and self.image.size,
            "sample_rate": self.audio and self.audio.sample_rate,
            "duration": self.audio and self.audio.duration,
            "channels": self.audio and not self.audio.mono and self.audio.channels,
            "array": self.array and f"{self.array.dtype}{list(self.array.shape)}",
            "mask": self.mask and quoted(self.mask.name),
            "label": self.target and listed(self.target.names, 6),
            "task": self.task and quoted(self.task),
            "classes": classes and f"[{listed(classes, 6)}]",
        }
        return f"Schema({', '.join(f'{name}={fact}' for name, fact in facts.items() if fact)})"


_ARGUMENTS = tuple(inspect.signature(Schema).parameters)
_FORMAT_1 = _ARGUMENTS[: _ARGUMENTS.index("features")]


def _present(features: Iterable[Feature | None]) -> list[Feature]:
    return [feature for feature in features if feature and feature != Tabular()]


def _place_in_batch(feature: Feature) -> tuple[bool, ...]:
    return not feature.is_input, not isinstance(feature, Tabular), isinstance(feature, Weight)


def _as_option(texts: tuple[Text, ...]) -> str:
    if texts[0].prefix:
        return f"{{{', '.join(f'{quoted(text.prefix[:-1])}: {quoted(text.name)}' for text in texts)}}}"
    return f"[{listed(texts[0].columns)}]" if texts[0].columns[1:] else quoted(texts[0].name)


def _contrast(ours: Any, theirs: Any) -> str:
    if not (isinstance(ours, tuple) and isinstance(theirs, tuple)):
        return f"{quoted(ours)} against {quoted(theirs)}"
    agreed = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False)))
    start = agreed if agreed >= 6 else 0
    return " against ".join(f"[{'..., ' * bool(start)}{listed(side[start:], 6)}]" for side in (ours, theirs))
