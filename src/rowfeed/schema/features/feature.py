"""`Feature`: what some columns become, from their cells to their part of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Seeds
from rowfeed.errors import listed
from rowfeed.schema.faults import Fault, FaultMessage, cell_message
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import TableSummary

Positions: TypeAlias = Mapping[str, int]
"""Each column's place in a table's rows, by the name that the schema has for it."""

IGNORED = -100  # the label that torch's losses pass over
KINDS: dict[str, type["Feature"]] = {}
_STAND_INS = {"y": "\0y", "w": "\0w"}  # for inputs that are named as the label and the weight are


class VocabularyLimits(NamedTuple):
    min_count: int
    max_categories: int
    max_vocab: int


class Padding(NamedTuple):
    """How rows of tokens or of items are brought to one width."""

    pad_id: int = 0
    side: str = "right"
    min_width: int = 1
    multiple: int = 1

    def width(self, longest: int) -> int:
        return -(-max(longest, self.min_width) // self.multiple) * self.multiple


class Feature(ABC):
    """A frozen dataclass, whose fields a schema stores under its `kind`. It knows no format.

    It either adds rules to the native encoder, or decodes in Python. The other steps are optional.
    """

    is_input: ClassVar[bool] = True  # of `x`, and not a label or a weight
    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind, KINDS[kind] = kind, cls

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]:
        """The names of those that it reads."""

    @property
    def media_columns(self) -> Sequence[str]:
        """Those of its columns for which `Cells.values` gives a `MediaCell` for each row."""
        return ()

    @property
    def suffixes(self) -> tuple[str, ...]:
        """Those of its files, which a path in a table may leave out."""
        return ()

    @property
    def is_random(self) -> bool:
        """Whether `decode` uses its seeds."""
        return False

    def seed_of(self, seeds: Seeds, row: int) -> int | None:
        """None where the row is to be read without augmentation."""
        return int(seeds[row]) if seeds is not None and self.is_random else None

    def library_settings(self) -> Any:
        """For the cache: JSON of the versions and settings of any library that decodes its files."""
        return None

    @abstractmethod
    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        """The arrays that it is decoded into. A ragged one guesses its size from a stored row's."""

    def fit(self, summary: TableSummary, limits: VocabularyLimits) -> Self:
        """This feature with its statistics or vocabulary taken from `summary`."""
        return self

    def uses_statistics(self, summary: TableSummary) -> bool:
        """Whether any value depends on which rows it was fitted to."""
        return False

    def add_rules(self, encoder: _core.Encoder, positions: Positions) -> None:  # noqa: B027
        """Have the core parse its cells, in one pass with those of all other features."""

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        """Fill its arrays in `out`, add its ragged ones, and return the bad rows. It runs on any thread."""
        return []

    def collate(self, arrays: Arrays) -> Arrays:
        """One batch's arrays, with its own in the form that a batch has them."""
        return arrays

    def finish(self, tensors: dict[str, Any]) -> dict[str, Any]:
        """The same for tensors, where the work is better done on their device."""
        return tensors

    @property
    def runs_user_code(self) -> bool:
        """Whether `collate` does, and so must stay off rowfeed's threads."""
        return False

    def for_checking(self, skips: bool) -> "Feature | None":
        """The cheapest feature that finds the same bad rows, or None if opening need not look for any."""
        return self

    def message(self, fault: Fault, column: str) -> FaultMessage:
        return cell_message(fault, column)

    def traits(self) -> dict[str, Any]:
        """All that decides its values, each by a phrase, to tell a user how two schemas differ."""
        return {f"the {self.kind} of {listed(self.columns)}": self}


def input_key(name: str) -> str:
    """What `collate` must call the array that is to be `x[name]`."""
    return _STAND_INS.get(name, name)


def collated(features: Sequence[Feature], arrays: Arrays) -> dict[str, Any]:
    """One batch's arrays as tensors that share their memory."""
    for feature in features:
        arrays = feature.collate(arrays)
    return {name: torch.from_numpy(a) if isinstance(a, np.ndarray) else a for name, a in arrays.items()}


def finished(features: Sequence[Feature], tensors: dict[str, Any]) -> dict[str, Any]:
    for feature in features:
        tensors = feature.finish(tensors)
    return tensors


def assembled(features: Sequence[Feature], tensors: dict[str, Any]) -> Any:
    """`x`, `(x, y)` or `(x, y, w)`, on the device of `tensors`, which this uses up."""
    tensors = finished(features, tensors)
    y, w = tensors.pop("y", None), tensors.pop("w", None)
    for name, stand_in in _STAND_INS.items():
        if stand_in in tensors:
            tensors[name] = tensors.pop(stand_in)
    x = next(iter(tensors.values())) if len(tensors) == 1 else tensors
    if y is None:
        return x
    return (x, y) if w is None else (x, y, w)
