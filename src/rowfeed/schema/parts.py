"""The parts of a schema: what is known of each input and of the target."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Task: TypeAlias = Literal["classification", "regression", "multilabel"]
Missing: TypeAlias = Literal["mean", "zero", "nan", "error"]
Label: TypeAlias = str | int | float | bool

ISO_DATES = "iso"
PAD, UNKNOWN = 0, 1


@dataclass(frozen=True)
class NumberColumn:
    """A numeric feature. A date is a count of days since `origin`, itself in days since 1970."""

    name: str
    mean: float = 0.0
    std: float = 1.0
    date_format: str | None = None
    origin: float = 0.0


@dataclass(frozen=True)
class CategoryColumn:
    """A categorical feature. `values[i]` has code `i + 1`; with `buckets`, a hash gives the code instead."""

    name: str
    values: tuple[str, ...] = field(default=(), repr=False)
    buckets: int = 0
    all_numbers: bool = False  # then "3.0" is the category "3"

    @property
    def cardinality(self) -> int:
        return (self.buckets or len(self.values)) + 1


@dataclass(frozen=True)
class TextColumn:
    """A text feature. `tokens[i]` has id `i + 2`.

    `tokenizer` is "char" or "word"; "huggingface", with its JSON in `definition`; "callable", with its name
    there; or None for plain strings. `function` is the user's own object, which JSON does not keep.
    """

    name: str
    tokenizer: str | None
    tokens: tuple[str, ...] = field(default=(), repr=False)
    max_length: int | None = None
    pad_to: int | None = None
    vocab_size: int | None = None
    pad_id: int = PAD
    definition: str | None = field(default=None, repr=False)
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)

    @property
    def is_native(self) -> bool:
        return self.tokenizer in ("char", "word")

    @property
    def most_tokens(self) -> int | None:
        """Where a row is cut."""
        return min(filter(None, (self.max_length, self.pad_to)), default=None)


@dataclass(frozen=True)
class ImageRecipe:
    """How a picture becomes a tensor: cropped to `size` (height, width), scaled to 0..1, normalised."""

    size: tuple[int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class ArrayFeature:
    """One row of an HDF5 or NPY array: its key, shape and NumPy type."""

    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Target:
    """The label or labels.

    For classification, `classes[i]` is class `i` as the user wrote it. If the file holds numbers,
    `class_values[i]` is the number that stands for it. For regression, `mean` and `std` describe each
    label, for a model to scale its output by: `y` itself is never scaled.
    """

    names: tuple[str, ...]
    task: Task
    classes: tuple[Label, ...] = ()
    class_values: tuple[float, ...] = ()
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    label_map: tuple[tuple[str, str], ...] = ()
