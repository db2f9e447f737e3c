"""A user's own data set, given rowfeed's order, splits and resume."""

from typing import Any, overload

from torch.utils.data import IterableDataset

from rowfeed.batch.transforms import Function
from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.sources.samples import SampleTable, is_map_style
from rowfeed.data.stream import Stream
from rowfeed.data.streams.generators import stream_of
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.schema import Schema
from rowfeed.table.source import TableSource


@overload
def from_dataset(  # type: ignore[overload-overlap]
    dataset: IterableDataset[Any], *, transform: Function | None = None, sharded: bool = False
) -> Stream: ...
@overload
def from_dataset(dataset: object, *, transform: Function | None = None) -> Dataset: ...
@checked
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
    elif isinstance(dataset, Dataset):
        data = dataset
    elif is_map_style(dataset):
        table = SampleTable(dataset)
        data = Dataset(TableSource(table, Decoder(Schema(), {}), table.fingerprint))
    else:
        raise TypeError(
            "expected a data set with __len__ and __getitem__, or an IterableDataset, not "
            f"{type(dataset).__name__}. For a file, call rowfeed.read(path); for a generator function, "
            "rowfeed.from_generator(fn)."
        )
    return data if transform is None else data.with_transform(transform)
