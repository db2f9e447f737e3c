"""Some batches as a user's code leaves them. They are the same on all ranks, and nothing is used up."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate

from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.transforms import Function, Transforms
from rowfeed.data.adopt import from_dataset
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.lines.pipe import PipeSource
from rowfeed.data.streams.source import Chunk, Chunks, Position, StreamPass, StreamSource
from rowfeed.errors import DataWarning
from rowfeed.loader.loader import Loader
from rowfeed.loader.settings import Settings
from rowfeed.loader.stock import loader_within
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.batches import with_long_rows_cut
from rowfeed.train.loop.given import holds_samples, rows_of, schema_of, source_of

_ROWS = 2048
_VALUES = 1 << 22
_CLIP_VALUES = 1 << 16
_PLACES = 64  # each may cost a request, or the decoding of a large block


class Sample(NamedTuple):
    """`raw` has the same rows without the user's code, or is empty where that cannot be had."""

    batches: list[Any]
    raw: list[Any]


def changes_batches(data: object) -> bool:
    source = source_of(data)
    is_ours = isinstance(source, Dataset | Stream)
    return _collate_of(data) is not None or (is_ours and _has_transforms(source.recipe))


def is_pair(batch: object) -> bool:
    """Whether it is `(x, y)` or `(x, y, w)`, with a tensor of labels."""
    return (
        isinstance(batch, tuple | list)
        and len(batch) > 1
        and isinstance(batch[1], Tensor)
        and batch[1].ndim > 0
    )


def check_not_raw(schema: Schema | None, data: object, what: str) -> None:
    """Refuse raw rows of which no code of the user's makes inputs and labels."""
    if schema is not None and schema.feature(Raw) and not changes_batches(data):
        raise ValueError(
            f"{what} needs inputs and a label, and raw=True gives each column as it is stored. Make them "
            "with data.map(lambda batch: (x, y)), or read the data with label= in place of raw=True."
        )


def sample_of(given: Any) -> Sample:
    """It has no batches if the data cannot be read twice."""
    schema, rows = schema_of(given), rows_to_sample(given)
    with sampled(given, rows) as batches:
        changed = list(batches)
    with sampled(given, rows if schema and schema.target else 0, is_raw=True) as batches:
        return Sample(changed, list(batches))


@contextmanager
def sampled(
    given: Any, rows: int, size: int = Settings.batch_size, *, is_raw: bool = False
) -> Iterator[Iterator[Any]]:
    """About so many rows from all over, shuffled, in batches of a loader's own size or else of `size`."""
    loader = loader_within(given)
    is_batches = loader is source_of(given) and not holds_samples(given)
    data = None if is_batches else _rereadable(rows_of(given))
    if data is not None and is_raw:
        data = (
            data._with(recipe=data._recipe(Transforms()))
            if isinstance(data, Dataset)
            else Stream(data.source)
        )
    if data is None or not rows or (is_raw and _has_transforms(data.recipe)):
        yield iter(())
        return
    size = (loader is not source_of(given) and getattr(loader, "batch_size", None)) or size
    count = max(1, rows // size)
    if isinstance(data, Dataset):
        data = data.subset(_spread(len(data), count * size))
    options: dict[str, Any] = {
        # A user's code may count on whole batches.
        "drop_last": getattr(getattr(loader, "settings", loader), "drop_last", False),
        "collate_fn": None if is_raw else _collate_of(given),
    }
    with (
        warnings.catch_warnings(action="ignore", category=DataWarning),  # training will give them
        closing(with_long_rows_cut(Loader(data, size, shuffle=True, world_size=1, **options))) as batches,
    ):
        yield islice(batches, count)


def rows_to_sample(data: object) -> int:
    """Fewer, the more numbers a row has."""
    schema = schema_of(data) or Schema()
    pixels = 3 * prod(schema.image.size) if schema.image else 0
    values = max(1, schema.num_features, pixels, _CLIP_VALUES if schema.audio else 0)
    return max(1, min(_ROWS, _VALUES // values))


def _collate_of(data: object) -> Function | None:
    loader = loader_within(data)
    collate: Function | None = None
    if isinstance(loader, Loader):
        collate = loader.settings.collate_fn
    elif isinstance(loader, DataLoader) and loader.batch_sampler is not None:
        collate = loader.collate_fn
    return None if collate is default_collate else collate


def _has_transforms(recipe: BatchRecipe) -> bool:
    return recipe.transforms != Transforms() or any(map(_has_transforms, recipe.parts))


def _rereadable(data: Any) -> Dataset | Stream | None:
    if isinstance(data, Stream):
        if isinstance(data.source, PipeSource):
            return Stream(_FirstRows(data.source), data.transforms)
        return data.without_augmentation() if data.source.repeatable and data.source.from_files else None
    if isinstance(data, IterableDataset) or not (isinstance(data, list) or holds_samples(data)):
        return None
    rows: Dataset = from_dataset(data)
    return rows.without_augmentation()


def _spread(length: int, count: int) -> Any:
    """Runs of neighbours from all over, as the data may be sorted."""
    if count >= length:
        return slice(None)
    runs = np.array_split(np.arange(count), min(_PLACES, count))
    gaps = np.linspace(0, length - count, len(runs)).astype(int)
    return np.concatenate([run + gap for run, gap in zip(runs, gaps, strict=True)])


class _FirstRows(StreamSource):
    """The rows that a pipe has already given for its schema, and still holds."""

    def __init__(self, pipe: PipeSource) -> None:
        self.schema, self.name, self.fingerprint = pipe.schema, pipe.name, pipe.fingerprint
        self._rows = pipe.sampled_rows()

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        yield Chunk(self._rows, len(self._rows))
