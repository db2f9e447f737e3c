"""All that lies between a source and the batch that a user gets. A user's own code runs here."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, Field, Indices, allocate, take
from rowfeed.batch.samples import as_samples, stacked, unbatched
from rowfeed.batch.seeding import random_state_kept, seed_generators
from rowfeed.order.views import Listed
from rowfeed.schema.features.collation import assemble, to_tensors
from rowfeed.schema.schema import Schema
from rowfeed.table.source import Source

Function: TypeAlias = Callable[[Any], Any]
Seeds: TypeAlias = NDArray[np.uint64] | None
"""One number a row. With None, a user's code draws from the global generators as they are."""

_MAP_SALT = 0x9E3779B97F4A7C15  # keeps a batch's draws apart from those of its first row


class SampleSource(Source):
    """A source whose rows are Python objects that a user's code makes. It has no fields to read."""

    @abstractmethod
    def sample(self, row: int) -> Any: ...


@dataclass(frozen=True)
class Transforms:
    """A user's `transform` of one sample's `x`, and then each of their `maps` of a batch."""

    transform: Function | None = None
    maps: tuple[Function, ...] = ()

    def __post_init__(self) -> None:
        for function in self.maps if self.transform is None else (self.transform, *self.maps):
            if not callable(function):
                raise TypeError(f"a transform or map must be a function, not {type(function).__name__}.")

    def needed(self, schema: Schema) -> bool:
        """Whether making a batch under `schema` runs Python code that is not rowfeed's."""
        foreign_tokenizer = schema.text and schema.text.tokenizer and not schema.text.is_native
        return bool(self.transform is not None or self.maps or foreign_tokenizer)

    def from_arrays(
        self, schema: Schema, arrays: Arrays, rows: Indices, seeds: Seeds, collate_fn: Function | None = None
    ) -> Any:
        """The batch for decoded rows. `rows` only names a row in an error."""
        if collate_fn is None and not self.needed(schema):
            return assemble(schema, to_tensors(schema, arrays))
        with _seeded(seeds):
            _seed_batch(seeds)
            batch = assemble(schema, to_tensors(schema, arrays))
            if self.transform is not None or collate_fn:
                samples = unbatched(batch, len(rows))
                batch = self._collated(self.samples(samples.__getitem__, rows, seeds), seeds, collate_fn)
            return self.mapped(batch)

    def from_samples(
        self, make: Callable[[int], Any], rows: Indices, seeds: Seeds, collate_fn: Function | None = None
    ) -> Any:
        """The batch whose `i`-th sample is `make(i)`."""
        with _seeded(seeds):
            return self.mapped(self._collated(self.samples(make, rows, seeds), seeds, collate_fn))

    def samples(self, make: Callable[[int], Any], rows: Indices, seeds: Seeds) -> list[Any]:
        """Each `make(i)`, transformed. With `seeds`, this moves the global generators."""
        samples = []
        for index in range(len(rows)):
            if seeds is not None:
                seed_generators(int(seeds[index]))
            try:
                samples.append(self._transformed(make(index)))
            except Exception as error:
                _name_row(error, int(rows[index]))
                raise
        return samples

    def mapped(self, batch: Any) -> Any:
        for function in self.maps:
            batch = function(batch)
            if batch is None:
                raise TypeError("the function given to map() returned None. It must return the new batch.")
        return batch

    def _transformed(self, sample: Any) -> Any:
        if self.transform is None:
            return sample
        if isinstance(sample, tuple | list):
            return (self.transform(sample[0]), *sample[1:])
        return self.transform(sample)

    def _collated(self, samples: list[Any], seeds: Seeds, collate_fn: Function | None) -> Any:
        if collate_fn or self.maps:
            _seed_batch(seeds)
        return (collate_fn or stacked)(samples)


class Finisher:
    """Reads rows on any thread, and makes the batch where a user's code may run."""

    def __init__(self, source: Source, steps: Transforms) -> None:
        self.source, self.steps = source, steps
        self._by_sample = isinstance(source, SampleSource) or (
            steps.transform is not None and source.originals(np.empty(0, np.int64)) is not None
        )
        self.fields: dict[str, Field] = {} if self._by_sample else source.fields
        self.runs_user_code = self._by_sample or steps.needed(source.schema)

    def read(self, rows: Indices, out: Arrays, seeds: Seeds = None) -> None:
        """Fill `out` with the `fields` of ascending source rows. Safe on threads."""
        if self.fields:
            self.source.read(rows, out, seeds)

    def gather(self, rows: Indices, seeds: Seeds = None) -> Arrays:
        """The `fields` of source rows in any order. Safe on threads."""
        arrays = allocate(self.fields, len(rows))
        if (rows[1:] >= rows[:-1]).all():
            self.read(rows, arrays, seeds)
            return arrays
        order = np.argsort(rows)
        self.read(rows[order], arrays, None if seeds is None else seeds[order])
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return take(arrays, places)

    def __call__(
        self, arrays: Arrays, rows: Indices, seeds: Seeds, collate_fn: Function | None = None
    ) -> Any:
        """The batch for source `rows`, in their order, whose `fields` are in `arrays`.

        A user's code is seeded by row, and the global random state is left as it was.
        """
        if self._by_sample:
            return self.steps.from_samples(self._maker(rows, seeds), rows, seeds, collate_fn)
        return self.steps.from_arrays(self.source.schema, arrays, rows, seeds, collate_fn)

    def samples(self, rows: Indices, seeds: Seeds) -> Sequence[Any]:
        """These rows as a list of samples. `seeds` serve the source's own augmentation alone."""
        steps = self.steps
        if self._by_sample:
            make = self._maker(rows, seeds)
        else:
            schema = self.source.schema
            batch = assemble(schema, to_tensors(schema, self.gather(rows, seeds)))
            if steps.transform is None:
                return as_samples(steps.mapped(batch), len(rows))
            make = unbatched(batch, len(rows)).__getitem__
        if steps.maps:
            return as_samples(steps.from_samples(make, rows, None), len(rows))
        # Left unstacked, since their shapes may differ until the user's collate_fn has seen them.
        return steps.samples(make, rows, None)

    def _maker(self, rows: Indices, seeds: Seeds) -> Callable[[int], Any]:
        source = self.source
        if isinstance(source, SampleSource):
            return lambda index: source.sample(int(rows[index]))
        labels = torch.tensor(source.labels(Listed(rows))) if source.schema.target else None

        def make(index: int) -> Any:
            one = slice(index, index + 1)
            (original,) = source.originals(rows[one], None if seeds is None else seeds[one]) or []
            return original if labels is None else (original, labels[index])

        return make


def _seeded(seeds: Seeds) -> AbstractContextManager[None]:
    return nullcontext() if seeds is None else random_state_kept()


def _seed_batch(seeds: Seeds) -> None:
    if seeds is not None:
        seed_generators(int(seeds[0]) ^ _MAP_SALT)


def _name_row(error: Exception, row: int) -> None:
    """Adds the row to the message, and keeps the type that the user's own handlers expect."""
    where = f"while loading the row at index {row}"
    if len(error.args) == 1 and isinstance(error.args[0], str) and not isinstance(error, KeyError):
        error.args = (f"{error.args[0]} ({where})",)
    else:
        error.add_note(f"This happened {where}.")
