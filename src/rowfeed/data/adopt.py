"""A user's own data set, given rowfeed's order, splits and resume."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

import numpy as np
import xxhash
from numpy.typing import NDArray
from torch.utils.data import IterableDataset

from rowfeed.arrays import Arrays, Indices
from rowfeed.batch.batches import Function, SampleSource
from rowfeed.batch.seeding import random_state_kept
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.generators import stream_of
from rowfeed.errors import listed, quoted
from rowfeed.order.layout import Layout
from rowfeed.order.views import RowView
from rowfeed.schema.schema import Schema

_RUN = 4096
_LABEL_KEYS = ("label", "labels", "target", "y")


@overload
def from_dataset(  # type: ignore[overload-overlap]
    dataset: IterableDataset[Any], *, transform: Function | None = None, sharded: bool = False
) -> Stream: ...
@overload
def from_dataset(dataset: object, *, transform: Function | None = None) -> Dataset: ...
def from_dataset(
    dataset: Any, *, transform: Function | None = None, sharded: bool = False
) -> Dataset | Stream:
    """A `Dataset` over any object with `__len__` and `__getitem__`, or a `Stream` over an `IterableDataset`.

    `sharded=True` says that an `IterableDataset` divides itself among workers and ranks.

    >>> train, val = rf.from_dataset(MyDataset()).split(0.9, 0.1)
    """
    data: Dataset | Stream
    if isinstance(dataset, IterableDataset):
        data = stream_of(dataset, sharded=sharded)
    elif sharded:
        raise ValueError("sharded= is for an IterableDataset. A Loader divides the rows of any other itself.")
    elif is_map_style(dataset):
        data = dataset if isinstance(dataset, Dataset) else Dataset(AdoptedSource(dataset))
    else:
        raise TypeError(
            "expected a data set with __len__ and __getitem__, or an IterableDataset, not "
            f"{type(dataset).__name__}. For a file, call rowfeed.read(path); for a generator function, "
            "rowfeed.from_generator(fn)."
        )
    return data if transform is None else data.with_transform(transform)


def is_map_style(candidate: Any) -> bool:
    indexable = hasattr(candidate, "__len__") and hasattr(candidate, "__getitem__")
    return indexable and not isinstance(candidate, str | bytes)


class AdoptedSource(SampleSource):
    """Nothing is known of the content, so the fingerprint is of the class's name and the length."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self._count = dataset, len(dataset)
        self.name = type(dataset).__name__
        self.fingerprint = xxhash.xxh3_64_hexdigest(f"{self.name}:{self._count}".encode())
        self.schema = Schema()
        self.layout = Layout((self._count,), (1,), 1.0, by_row=True)
        self.fields = {}

    def __len__(self) -> int:
        return self._count

    def sample(self, row: int) -> Any:
        return self.dataset[row]

    def read(self, rows: Indices, out: Arrays, seeds: NDArray[np.uint64] | None = None) -> None:
        """There are no fields to fill."""

    def records(self, rows: Indices, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        with random_state_kept():
            return [self._record(row, names) for row in rows.tolist()]

    def column(self, name: str, rows: RowView) -> NDArray[Any]:
        runs = [
            np.array([np.asarray(record[name]) for record in self.records(run, [name])])
            for run in rows.runs(_RUN)
        ]
        return np.concatenate(runs) if runs else np.empty(0)

    def labels(self, rows: RowView) -> NDArray[Any]:
        """From a `targets` or `labels` attribute, as torchvision's data sets have; else from each sample."""
        for attribute in ("targets", "labels"):
            known = getattr(self.dataset, attribute, None)
            if known is not None and is_map_style(known) and len(known) == self._count:
                return np.asarray(known)[rows.rows()]
        (first,) = self.records(np.zeros(1, np.int64))
        for key in _LABEL_KEYS:
            if key in first:
                return self.column(key, rows)
        raise ValueError(
            f"the labels of {self.name} are unknown. Give it a `labels` attribute, or (x, y) samples."
        )

    def _record(self, row: int, names: Sequence[str] | None) -> dict[str, Any]:
        """A dict as it is; otherwise the parts of the sample, named x, y and w."""
        sample = self.sample(row)
        if not isinstance(sample, Mapping):
            sample = dict(zip("xyw", sample if isinstance(sample, tuple | list) else [sample], strict=False))
        for name in names or ():
            if name not in sample:
                raise ValueError(f"the samples of {self.name} have no {quoted(name)}, only {listed(sample)}.")
        return {name: sample[name] for name in (sample if names is None else names)}
