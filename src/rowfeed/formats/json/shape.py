"""What the objects of a JSON file hold: their keys, types and lengths of lists."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import isnan
from typing import Any, Self

from rowfeed import _core
from rowfeed.formats.arrow.leaves import Leaf, list_leaf

MOST_KEYS = 20_000
MOST_INNER_KEYS = 1_000  # beyond this, an object's keys are data and not names
MOST_KEYS_IN_ALL = 50_000
DEEPEST = 32


class TooManyKeys(Exception):
    """Its text says which limit the objects pass."""

    @classmethod
    def in_all(cls) -> Self:
        return cls(f"the objects have more than {MOST_KEYS_IN_ALL:,} different keys, inner ones included.")


@dataclass
class Shape:
    """All the values met in one place, counted. Nulls are not."""

    scalars: int = 0
    words: int = 0  # of a list's elements, the strings that spell no number
    types: set[str] = field(default_factory=set)
    objects: int = 0
    fields: dict[str, "Shape"] = field(default_factory=dict)
    lengths: Counter[int] = field(default_factory=Counter)
    element: "Shape | None" = None

    @classmethod
    def of_objects(
        cls, objects: Sequence[dict[str, Any]], only: Collection[str] = (), deepest: int = DEEPEST
    ) -> Self:
        """From what `json` has read. Where `only` has keys, the others are passed over."""
        if only := set(only):
            objects = [{key: value for key, value in one.items() if key in only} for one in objects]
        return cls._of_values(objects, 0, deepest, count(1))

    @classmethod
    def _of_values(cls, values: Sequence[Any], depth: int, deepest: int, keys_met: Iterator[int]) -> Self:
        shape = cls()
        if depth >= deepest:
            return cls(scalars=len(values), types={"str"})
        by_key: dict[str, list[Any]] = {}
        elements = []
        for value in values:
            if isinstance(value, dict):
                shape.objects += 1
                for key, inner in value.items():
                    by_key.setdefault(key, []).append(inner)
            elif isinstance(value, list):
                shape.lengths[len(value)] += 1
                elements += value
            elif value is not None:
                shape.scalars += 1
                shape.types.add(type(value).__name__)
        for key in list(by_key)[: _most_keys(depth) + 1]:
            if next(keys_met) > MOST_KEYS_IN_ALL:
                raise TooManyKeys.in_all()
            shape.fields[key] = cls._of_values(by_key[key], depth + 1, deepest, keys_met)
        if elements:
            shape.element = cls._of_values(elements, depth + 1, deepest, keys_met)
            shape.element.words = sum(map(_is_word, elements))
        return shape

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> Self:
        scalars, words, types, objects, fields, lengths, element = stored
        inner = {key: Shape.from_json(shape) for key, shape in fields.items()}
        element = element and cls.from_json(element)
        return cls(scalars, words, {*types}, objects, inner, Counter(dict(lengths)), element)

    def to_json(self) -> list[Any]:
        fields = {key: shape.to_json() for key, shape in self.fields.items()}
        element = self.element and self.element.to_json()
        lengths = [*self.lengths.items()]
        return [self.scalars, self.words, sorted(self.types), self.objects, fields, lengths, element]

    def dump(self) -> bytes:
        return json.dumps(self.to_json()).encode()

    @classmethod
    def loaded(cls, dumped: bytes) -> Self:
        return cls.from_json(json.loads(dumped))

    @classmethod
    def merged(cls, parts: Iterable["Shape"]) -> Self:
        """It stops at the part that passes a limit."""
        whole, keys_met = cls(), count(1)
        for part in parts:
            whole._merge(part, 0, keys_met)
            whole.check_width()
        return whole

    def check_width(self) -> None:
        if len(self.fields) > MOST_KEYS:
            raise TooManyKeys(f"the objects have more than {MOST_KEYS:,} different keys.")

    def _merge(self, later: "Shape", depth: int, keys_met: Iterator[int]) -> None:
        self.scalars += later.scalars
        self.words += later.words
        self.types |= later.types
        self.objects += later.objects
        self.lengths += later.lengths
        for key, inner in later.fields.items():
            if key not in self.fields and len(self.fields) <= _most_keys(depth):
                if next(keys_met) > MOST_KEYS_IN_ALL:
                    raise TooManyKeys.in_all()
                self.fields[key] = Shape()
            if key in self.fields:
                self.fields[key]._merge(inner, depth + 1, keys_met)
        if later.element:
            self.element = self.element or Shape()
            self.element._merge(later.element, depth + 1, keys_met)

    @property
    def form(self) -> type:
        """What most of the values are: `dict`, `list`, or `object` for single values."""
        counts = {object: self.scalars, dict: self.objects, list: self.lengths.total()}
        return max(counts, key=counts.__getitem__)

    @property
    def holds_floats(self) -> bool:
        return (self.element or Shape()).holds_floats if self.form is list else "float" in self.types

    def leaves(self, keys: tuple[str, ...] = ()) -> Iterator[tuple[Leaf, "Shape"]]:
        if keys and self.form is dict and not 0 < len(self.fields) <= MOST_INNER_KEYS:
            reason = f"its objects have over {MOST_INNER_KEYS:,} keys" if self.fields else "it is empty"
            yield Leaf(keys, unusable=reason), Shape()
        elif self.form is dict:
            for key, inner in self.fields.items():
                yield from inner.leaves((*keys, _sound(key)))
        else:
            yield self._list_leaf(keys) if self.form is list else Leaf(keys, dtype=self._dtype), self

    @property
    def _dtype(self) -> str:
        if self.objects or self.lengths or not self.types or not {*self.types} <= {"int", "float"}:
            return "object"
        return "float64" if "float" in self.types else "int64"

    def _list_leaf(self, keys: tuple[str, ...]) -> Leaf:
        lengths, inner = [], self
        while inner.form is list:
            lengths.append(inner.lengths)
            inner = inner.element or Shape()
        if inner.form is dict or 2 * inner.words >= max(1, inner.scalars):
            return Leaf(keys, unusable=f"it holds lists of {'objects' if inner.form is dict else 'text'}")
        return list_leaf(keys, lengths)


def _most_keys(depth: int) -> int:
    return MOST_INNER_KEYS if depth else MOST_KEYS


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and isnan(_core.parse_number(value if value.isascii() else "", ".", ""))


def _sound(key: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return key.encode(errors="replace").decode()
