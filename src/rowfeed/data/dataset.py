"""`Dataset`: what readers return."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rowfeed.arrays import Indices
from rowfeed.batch.batches import Finisher, Function, SampleSource, Seeds, Transforms
from rowfeed.batch.samples import plain_sample, stacked
from rowfeed.batch.text_samples import paddable
from rowfeed.data.sources.decoded import DecodedSource, cached_rows
from rowfeed.errors import counted, printable, quoted, warn
from rowfeed.order import splits
from rowfeed.order.views import Listed, RowRange, RowView, fingerprint_of, usable_rows
from rowfeed.schema.schema import Schema
from rowfeed.table.source import BadRow, Source

Positions: TypeAlias = Iterable[int] | slice | ArrayLike


class Dataset(torch.utils.data.Dataset[Any]):
    """Rows of a file, as a map-style torch `Dataset`. It never changes: its methods return views.

    >>> data = rf.read_csv("train.csv", label="target")
    >>> x, y = data[0]
    >>> train, val = data.split(0.9, 0.1)
    """

    def __init__(self, source: Source, *, transform: Function | None = None) -> None:
        self.source = source
        self.view = usable_rows(len(source), source.skipped)
        self.finisher = Finisher(source, Transforms(transform))
        self._held_out = False

    @property
    def schema(self) -> Schema:
        """The columns, with the statistics, vocabularies and classes that encode them."""
        return self.source.schema

    @property
    def fingerprint(self) -> str:
        """A hash of the content and of the choice of rows. Moving or copying the files keeps it."""
        return fingerprint_of(self.source.fingerprint, self.view)

    @property
    def bad_rows(self) -> Sequence[BadRow]:
        """The rows that `on_error="skip"` left out, each with its `path`, `line` and `reason`."""
        return self.source.bad_rows

    @cached_property
    def labels(self) -> NDArray[Any]:
        """Every row's `y` as one array, read without the features and before any `map`."""
        return self._read_labels()

    def column(self, name: str) -> NDArray[Any]:
        """One column as an array, neither filled nor scaled. It need not be a feature."""
        return self.source.column(name, self.view)

    def records(self, indices: Positions) -> list[dict[str, Any]]:
        """Rows as dicts by column name, as the file has them.

        >>> data.records([0, -1])
        """
        rows, places = np.unique(self._rows(indices), return_inverse=True)
        found = self.source.records(rows) if len(rows) else []
        return [dict(found[place]) for place in places]

    def __len__(self) -> int:
        return len(self.view)

    def __getitem__(self, index: Any) -> Any:
        """One sample. A slice or a list of indices gives a batch."""
        if isinstance(index, str):
            raise TypeError(f"a Dataset is indexed by row. For a column, call column({quoted(index)}).")
        if not isinstance(index, slice | range) and np.ndim(index) == 0:
            sample, text = plain_sample(self.__getitems__([index])[0]), self.schema.text
            return paddable(sample, text) if text else sample
        samples = self.__getitems__(index)
        if not samples:
            raise IndexError("a batch needs at least one row.")
        return stacked(samples)

    def __getitems__(self, indices: Positions) -> Sequence[Any]:
        """The samples of one batch of a stock `DataLoader`, read together."""
        rows = self._rows(indices)
        return self.finisher.samples(rows, self._fresh_seeds(len(rows))) if len(rows) else []

    def split(
        self,
        *fractions: float,
        seed: int = 0,
        shuffle: bool = True,
        stratify: bool | str | ArrayLike | None = None,
        groups: str | ArrayLike | None = None,
    ) -> tuple["Dataset", ...]:
        """Parts that share no row, from fractions that add up to 1 or from row counts.

        Each part is spread over the whole data and keeps its order; `shuffle=False` cuts it into runs
        instead. `stratify=` (True for the label, a column's name, or an array) gives each part the same
        mix of values. `groups=` keeps rows of equal value in one part, so its sizes are only near.

        Statistics and vocabularies come from the first part, which alone keeps augmentation. A later
        part that is split again keeps the statistics it has.

        >>> train, val, test = data.split(0.8, 0.1, 0.1, stratify=True)
        """
        if not isinstance(seed, Integral):
            raise TypeError(f"seed= must be a whole number, not {quoted(seed)}.")
        sizes = splits.part_sizes(np.array(fractions, object).ravel().tolist(), len(self))
        first, *others = self._divide(sizes, int(seed), shuffle, stratify, groups)
        source = self.source if self._held_out else self.source.fitted(first.in_file_order())
        plain = source.without_augmentation()
        held_out = (self._derive(source=plain, view=view, held_out=True) for view in others)
        return (self._derive(source=source, view=first), *held_out)

    def subset(self, indices: Positions) -> "Dataset":
        """The rows at these indices, in their order, or where a mask is true. The schema stays as it is."""
        if isinstance(indices, slice):
            indices = range(len(self))[indices]
        if (
            isinstance(indices, range)
            and indices.step == 1
            and 0 <= indices.start <= indices.stop <= len(self)
        ):
            return self._derive(view=RowRange(self.view, indices.start, indices.stop))
        return self._derive(view=Listed(self._rows(indices)))

    def with_transform(self, transform: Function | None) -> "Dataset":
        """These rows with `transform(x)` as each sample's `x`, in place of any earlier transform."""
        return self._derive(steps=replace(self.finisher.steps, transform=transform))

    def map(self, function: Function) -> "Dataset":
        """These rows with `function(batch)` as each batch, after the transform and any earlier `map`.

        >>> logged = data.map(lambda batch: (batch[0], batch[1].log1p()))
        """
        steps = self.finisher.steps
        return self._derive(steps=replace(steps, maps=(*steps.maps, function)))

    def cache(self) -> "Dataset":
        """These rows, decoded once into the cache folder, where later epochs and runs find them.

        The values stay the same; a transform or `map` still runs each time. The blocks are new, so the
        shuffled order differs. Split first: a later split that changes the statistics decodes again.

        >>> train, val = (part.cache() for part in data.split(0.9, 0.1))
        """
        if isinstance(self.source, SampleSource):
            raise TypeError(
                f"cache() keeps what rowfeed decodes from files, and the samples of {self.source.name} come "
                "from your own code. Save them as NPY or HDF5, and read that."
            )
        if self.source.augments or not self.finisher.fields:
            warn(
                "These images are not cached, because augment= and transform= work on the original files in "
                "each epoch. A part that has neither, such as a validation split, can be cached."
            )
            return self
        if isinstance(self.source, DecodedSource) or not len(self):
            return self
        source, view = cached_rows(self.source, self.view)
        return self._derive(source=source, view=view)

    def without_augmentation(self) -> "Dataset":
        """These rows without the reader's own `augment=`. A user's transform stays."""
        return self._derive(source=self.source.without_augmentation()) if self.source.augments else self

    def __repr__(self) -> str:
        rows = counted(len(self), "row")
        if len(self) != len(self.source):
            rows = f"{len(self):,} of {counted(len(self.source), 'row')}"
        steps = self.finisher.steps
        facts = [
            printable(self.source.name),
            rows,
            repr(self.schema).removeprefix("Schema(").removesuffix(")"),
            self.schema.standardize and "standardized",
            self.source.augments and "augmented",
            isinstance(self.source, DecodedSource) and "cached",
            steps.transform is not None and "with a transform",
            steps.maps and counted(len(steps.maps), "map"),
        ]
        return f"Dataset({', '.join(fact for fact in facts if isinstance(fact, str) and fact)})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "labels"}

    def _derive(
        self,
        *,
        source: Source | None = None,
        view: RowView | None = None,
        steps: Transforms | None = None,
        held_out: bool = False,
    ) -> "Dataset":
        derived = Dataset.__new__(Dataset)
        derived.source = self.source if source is None else source
        derived.view = self.view if view is None else view
        derived.finisher = Finisher(derived.source, steps or self.finisher.steps)
        derived._held_out = self._held_out or held_out
        return derived

    def _divide(
        self, sizes: list[int], seed: int, shuffle: bool, stratify: Any, groups: Any
    ) -> list[RowView]:
        if stratify is not None and stratify is not False:
            if groups is not None or not shuffle:
                raise ValueError(
                    "stratify= draws single rows, so it cannot go with groups= or shuffle=False."
                )
            by_label = stratify is True or (isinstance(stratify, str) and stratify == self.schema.label)
            values = self._read_labels() if by_label else self._values("stratify", stratify)
            return splits.split_by_strata(self.view, sizes, seed, values)
        if groups is not None:
            values = self._values("groups", groups)
            return splits.split_by_groups(self.view, sizes, seed if shuffle else None, values)
        if shuffle:
            return splits.split_at_random(self.view, sizes, seed)
        return splits.split_in_order(self.view, sizes)

    def _read_labels(self) -> NDArray[Any]:
        if self.schema.target is None and not isinstance(self.source, SampleSource):
            raise ValueError(f"{printable(self.source.name)} was opened without a label. Pass label=.")
        return self.source.labels(self.view)

    def _values(self, option: str, given: Any) -> NDArray[Any]:
        values = self.column(given) if isinstance(given, str) else np.asarray(given)
        if values.shape[:1] != (len(self),):
            raise ValueError(
                f"{option}= takes a column's name, or one value for each of the {len(self):,} rows, "
                f"not an array of shape {values.shape}."
            )
        return values

    def _rows(self, indices: Any) -> Indices:
        """The source's rows for a user's indices, which may be negative, a slice or a mask."""
        count = len(self)
        if isinstance(indices, slice):
            indices = np.arange(*indices.indices(count))
        elif isinstance(indices, Iterable) and not hasattr(indices, "__array__"):
            indices = list(indices)
        given = np.atleast_1d(np.asarray(indices))
        if given.dtype == np.bool_ and given.shape == (count,):
            given = np.flatnonzero(given)
        if given.size and (given.dtype.kind not in "iu" or given.ndim > 1):
            raise TypeError(
                f"indices must be whole numbers, or a mask with one value for each of the {count:,} rows, "
                f"not {given.dtype.name} of shape {given.shape}."
            )
        if (outside := given[(given < -count) | (given >= count)]).size:
            raise IndexError(f"index {outside[0]} is out of range for {counted(count, 'row')}.")
        positions = given.astype(np.int64)
        positions[positions < 0] += count
        return self.view.locate(positions)

    def _fresh_seeds(self, count: int) -> Seeds:
        """Outside a `Loader` there is no epoch, so augmentation draws on torch, which seeds each worker."""
        if not self.source.augments:
            return None
        return torch.empty(count, dtype=torch.int64).random_().numpy().view(np.uint64)
