"""`Schema`: all that is needed to encode new data as the training data was."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from itertools import takewhile
from math import prod
from typing import Any, Self

import xxhash

from rowfeed.errors import DataError, check_format, listed, quoted
from rowfeed.schema.encoder import TableEncoder
from rowfeed.schema.encoding import Encoding
from rowfeed.schema.features.collation import assemble, to_tensors
from rowfeed.schema.parts import (
    ArrayFeature,
    CategoryColumn,
    ImageRecipe,
    Label,
    NumberColumn,
    Target,
    Task,
    TextColumn,
)
from rowfeed.schema.records import encode_records, record_encoder

FORMAT_VERSION = 1
_PARTS = {
    "numbers": NumberColumn,
    "categories": CategoryColumn,
    "text": TextColumn,
    "image": ImageRecipe,
    "array": ArrayFeature,
    "target": Target,
}


@dataclass(frozen=True, repr=False)
class Schema(Encoding):
    """The columns of a data set, with their statistics, vocabularies and classes.

    >>> text = train.schema.to_json()
    >>> x = Schema.from_json(text).encode([{"age": 31, "city": "Oslo"}])
    """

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
            return None
        return self.target.names[0] if len(self.target.names) == 1 else list(self.target.names)

    @property
    def task(self) -> Task | None:
        return self.target.task if self.target else None

    @property
    def classes(self) -> list[Label] | None:
        """For classification, the label that each class number stands for."""
        return list(self.target.classes) if self.target and self.target.classes else None

    @property
    def num_features(self) -> int:
        """The floats in one row of `x` (or of `x["numeric"]`), one-hot columns included."""
        if self.array:
            return prod(self.array.shape)
        if self.image:
            return 3 * prod(self.image.size)
        return self.float_width

    @property
    def cardinalities(self) -> list[int]:
        """For each categorical column, the size of an embedding table that holds all its codes."""
        return [column.cardinality for column in self.categories]

    @property
    def vocab_size(self) -> int | None:
        """The size of an embedding table that holds every token id."""
        return self.text.vocab_size if self.text else None

    def encode(self, records: Iterable[Mapping[str, Any]]) -> Any:
        """The `x` of a batch, made from dicts by column name. Other keys, the label's too, are ignored."""
        inputs = self.without_label()
        return assemble(inputs, to_tensors(inputs, encode_records(inputs._record_encoder, list(records))))

    def without_label(self) -> Self:
        return self if self.target is None else self._inputs

    @cached_property
    def _inputs(self) -> Self:
        return replace(self, target=None, weight=None)

    @cached_property
    def _record_encoder(self) -> TableEncoder:
        return record_encoder(self)

    @cached_property
    def digest(self) -> str:
        """A short hash of the whole schema."""
        return xxhash.xxh3_64_hexdigest(self.to_json().encode())

    def difference(self, other: "Schema") -> str | None:
        """How `other` encodes differently, as a phrase, or None. A label that one lacks is none."""
        labelled = bool(self.target and other.target)
        for (what, ours), (_, theirs) in zip(_traits(self, labelled), _traits(other, labelled), strict=True):
            if ours != theirs:
                return f"{what}: {_contrast(ours, theirs)}"
        return None

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **_plain(self)}, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            stored = json.loads(text)
            check_format("schema", stored.pop("format"), FORMAT_VERSION)
            return cls(**{name: _restored(value, _PARTS.get(name)) for name, value in stored.items()})
        except DataError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(f"this is not the JSON of a rowfeed schema ({error}).") from None

    def __repr__(self) -> str:
        facts = {
            "numeric": self.numbers and f"[{listed(self.numeric, 6)}]",
            "categorical": self.categories and f"[{listed(self.categorical, 6)}]",
            "text": self.text and quoted(self.text.name),
            "image": self.image and self.image.size,
            "array": self.array and f"{self.array.dtype}{list(self.array.shape)}",
            "label": self.target and listed(self.target.names, 6),
            "task": self.task and quoted(self.task),
            "classes": self.classes and f"[{listed(self.classes, 6)}]",
        }
        return f"Schema({', '.join(f'{name}={fact}' for name, fact in facts.items() if fact)})"


def _traits(schema: Schema, labelled: bool) -> Iterator[tuple[str, Any]]:
    """All that decides what a batch holds. Each trait is reached only if those before it agreed."""
    yield "the numeric columns", tuple(schema.numeric)
    yield "the categorical columns", tuple(schema.categorical)
    yield "the text column", schema.text and schema.text.name
    yield "the image recipe", schema.image
    yield "the arrays", schema.array and (schema.array.dtype, *schema.array.shape)
    yield "standardize=", schema.standardize
    yield "one_hot=", schema.one_hot
    for number in schema.numbers:
        yield f"the date origin of {quoted(number.name)}", number.origin
        if schema.standardize:
            yield f"the mean and deviation of {quoted(number.name)}", (number.mean, number.std)
    for category in schema.categories:
        yield f"the hash buckets of {quoted(category.name)}", category.buckets
        yield f"the categories of {quoted(category.name)}", category.values
    if schema.text:
        yield "the tokenizer", (schema.text.tokenizer, schema.text.definition)
        yield "the vocabulary", schema.text.tokens
    if schema.target and labelled:
        yield "the task", schema.target.task
        yield "the number of labels", len(schema.target.names)
        yield "the classes", schema.target.class_values or schema.target.classes


def _contrast(ours: Any, theirs: Any) -> str:
    if not (isinstance(ours, tuple) and isinstance(theirs, tuple)):
        return f"{quoted(ours)} against {quoted(theirs)}"
    agreed = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False)))
    start = agreed if agreed >= 6 else 0
    return " against ".join(f"[{'..., ' * bool(start)}{listed(side[start:], 6)}]" for side in (ours, theirs))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value) if field.compare}
    if isinstance(value, tuple) and value and is_dataclass(value[0]):
        return [_plain(item) for item in value]
    return value


def _restored(value: Any, part: Any = None) -> Any:
    if isinstance(value, list):
        return tuple(_restored(item, part) if isinstance(item, list | dict) else item for item in value)
    if isinstance(value, dict):
        return part(**{name: _restored(item) for name, item in value.items()})
    return value
