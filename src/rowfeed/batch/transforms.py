"""A user's own functions of a sample and of a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from rowfeed.arrays import Indices, Seeds
from rowfeed.batch.seeding import seed_generators

Function: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True)
class Transforms:
    """A user's `transform` of one sample's `x`, and then each of their `maps` of a batch."""

    transform: Function | None = None
    maps: tuple[Function, ...] = ()

    def __post_init__(self) -> None:
        for function in self.maps if self.transform is None else (self.transform, *self.maps):
            if not callable(function):
                raise TypeError(f"a transform or map must be a function, not {type(function).__name__}.")

    def samples(self, make: Callable[[int], Any], numbers: Indices, seeds: Seeds) -> list[Any]:
        """Each `make(i)`, transformed. With `seeds`, this moves the global generators."""
        samples = []
        for index in range(len(numbers)):
            if seeds is not None:
                seed_generators(int(seeds[index]))
            try:
                samples.append(self._transformed(make(index)))
            except Exception as error:
                _name_row(error, int(numbers[index]))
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


def _name_row(error: Exception, row: int) -> None:
    """Adds the row to the message, and keeps the type that the user's own handlers expect."""
    where = f"while loading the row at index {row}"
    if len(error.args) == 1 and isinstance(error.args[0], str) and not isinstance(error, KeyError):
        error.args = (f"{error.args[0]} ({where})",)
    else:
        error.add_note(f"This happened {where}.")


def unchanged(batch: Any) -> Any:
    return batch
