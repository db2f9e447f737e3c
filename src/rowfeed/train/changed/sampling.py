"""Some batches as a user's code leaves them. They are the same on all ranks, and nothing is used up."""

import warnings
from contextlib import closing
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np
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
from rowfeed.train.loop.batches import holds_samples, source_of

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


def check_not_raw(schema: Schema | None, data: object, what: str) -> None:
    """Refuse raw rows of which no code of the user's makes inputs and labels."""
    if schema is not None and schema.feature(Raw) and not changes_batches(data):
        raise ValueError(
            f"{what} needs inputs and a label, and raw=True gives each column as it is stored. Make them "
            "with data.map(lambda batch: (x, y)), or read the data with label= in place of raw=True."
        )


def sample_of(given: Any) -> Sample:
    """It has no batches if the data cannot be read twice."""
    loader, data = loader_within(given), _rereadable(source_of(given))
    if data is None:
        return Sample([], [])
    size = getattr(loader, "batch_size", None) if loader is not source_of(given) else None
    size = size or Settings.batch_size
    count = max(1, min(_ROWS, _VALUES // _row_values(data.schema)) // size)
    if isinstance(data, Dataset):
        data = data.subset(_spread(len(data), count * size))
        plain: Dataset | Stream = data._with(recipe=data._recipe(Transforms()))
    else:
        plain = Stream(data.source)
    # A user's code may count on whole batches.
    drop_last = getattr(getattr(loader, "settings", loader), "drop_last", False)

    def read(rows: Dataset | Stream, collate_fn: Function | None) -> list[Any]:
        options: dict[str, Any] = {"drop_last": drop_last, "collate_fn": collate_fn, "world_size": 1}
        with closing(Loader(rows, size, shuffle=True, **options)) as batches:
            return list(islice(batches, count))

    with warnings.catch_warnings(action="ignore", category=DataWarning):  # training will give them
        has_raw = data.schema.target is not None and not _has_transforms(plain.recipe)
        return Sample(read(data, _collate_of(given)), read(plain, None) if has_raw else [])


def _row_values(schema: Schema) -> int:
    """About how many numbers a row has."""
    pixels = 3 * prod(schema.image.size) if schema.image else 0
    return max(1, schema.num_features, pixels, _CLIP_VALUES if schema.audio else 0)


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
