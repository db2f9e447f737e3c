"""What lies under whatever a user passes as data: its data set, its schema and its loader."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from rowfeed.batch.transforms import Transforms
from rowfeed.data.adopt import from_dataset
from rowfeed.data.dataset import Dataset
from rowfeed.data.sources.samples import is_map_style
from rowfeed.data.stream import Stream
from rowfeed.data.wrappers import wrapped_by
from rowfeed.loader.loader import Loader
from rowfeed.loader.stock import loader_within
from rowfeed.readers.frames import from_frame
from rowfeed.schema.features.windows import Windows
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.stock_loaders import own_sampler
from rowfeed.train.loop.stock_rows import listed_rows


def opened_like(data: Any, schema: Schema | None) -> Any:
    """A data frame can only be meant as rows for the model that has this schema."""
    return from_frame(data, like=schema) if schema and _is_table(data) else data


def _is_table(data: object) -> bool:
    """A pandas or polars frame, or an Arrow table. A reader of record batches is an iterable like another."""
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def holds_samples(data: object) -> bool:
    """Whether `data` needs a loader. Anything else that can be iterated is taken to hold batches."""
    if isinstance(data, str | os.PathLike):
        raise TypeError(
            f"The data must be opened first: pass rf.read({os.fspath(data)!r}, label=...) to train on it, "
            "or else with like=train."
        )
    if _is_table(data):
        raise TypeError(
            "A frame must be opened first: pass rf.from_frame(frame, label=...) to train on it, or else "
            "with like=train."
        )
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        raise TypeError(
            "Files must be opened first: pass rf.read(paths, like=train). To predict, you may also pass "
            "a list of dicts by column name."
        )
    is_pair = (
        isinstance(data, tuple) and data and all(isinstance(part, torch.Tensor | np.ndarray) for part in data)
    )
    if is_pair or isinstance(data, torch.Tensor | np.ndarray):
        raise TypeError("Tensors must be paired in a data set first: pass TensorDataset(x, y).")
    if isinstance(data, torch_data.Dataset) or (isinstance(data, list) and data and _is_sample(data[0])):
        return True
    if isinstance(data, Iterable) and not isinstance(data, Mapping):
        return False
    if is_map_style(data) and not isinstance(data, Mapping):
        return True
    remedy = " For a generator function, pass rf.from_generator(function)." if callable(data) else ""
    raise TypeError(
        f"Pass a data set, a loader or an iterable of batches, not a {type(data).__name__}.{remedy}"
    )


def is_shuffled_by_default(data: object) -> bool:
    """A generator's order is the user's own."""
    if isinstance(data, Stream):
        return data.source.from_files
    return not isinstance(data, torch_data.IterableDataset)


def source_of(data: Any) -> Any:
    """The data set under any loaders and `Subset`s."""
    data = loader_within(data)
    if isinstance(data, Loader):
        return source_of(data.data)
    if isinstance(data, torch_data.DataLoader | torch_data.Subset):
        return source_of(data.dataset)
    return data


def rows_of(data: Any) -> Any:
    """Like `source_of`, but with only the rows that a `Subset`, or a sampler's list of them, keeps."""
    data = loader_within(data)
    if isinstance(data, Loader):
        return data.data
    if isinstance(data, torch_data.DataLoader):
        kept = listed_rows(data)
    elif isinstance(data, torch_data.Subset):
        kept = data.indices
    else:
        return data
    rows = rows_of(data.dataset)
    is_listed = isinstance(kept, Sequence | np.ndarray | torch.Tensor) and np.ndim(kept[:1]) == 1
    return from_dataset(rows).subset(np.asarray(kept)) if is_listed else rows


def is_used_up(data: object) -> bool:
    """Whether reading it leaves nothing to read again."""
    source = source_of(data)
    return isinstance(source, Iterator) or (isinstance(source, Stream) and not source.source.repeatable)


def schema_of(data: object) -> Schema | None:
    """The schema of rowfeed's own data, or of all the parts of a concatenation. A user's own has none."""
    source = source_of(data)
    if isinstance(source, torch_data.ConcatDataset | torch_data.ChainDataset):
        return _shared_schema(wrapped_by(source))
    schema = getattr(source, "schema", None)
    return schema if isinstance(schema, Schema) and schema != Schema() else None


def schemas_of(data: object) -> list[Schema]:
    """The schema of each of rowfeed's own data sets whose samples are those of `data`."""
    source = source_of(data)
    parts = [] if isinstance(source, torch_data.StackDataset) else wrapped_by(source)
    if parts:
        return [schema for part in parts for schema in schemas_of(part)]
    return [schema] if (schema := schema_of(source)) else []


def future_of(schema: Schema | None) -> int | None:
    """For windows, the steps that each has labels for."""
    windows = schema.feature(Windows) if schema else None
    return windows.future if windows else None


def ordering_loader(batches: object) -> Loader | None:
    """The `Loader` whose order these batches have, also by way of a `BatchSampler`."""
    loader = sampler._loader if (sampler := own_sampler(batches)) else loader_within(batches)
    return loader if isinstance(loader, Loader) else None


def setting_of(batches: object, name: str) -> Any:
    """None where no `Loader` orders them."""
    loader = ordering_loader(batches)
    return loader and getattr(loader.settings, name)


def _is_sample(item: object) -> bool:
    """A batch has a label for each row, so `(x, one number)` is a sample."""
    if not (isinstance(item, tuple | list) and len(item) == 2):
        return False
    return isinstance(item[1], int | float) or getattr(item[1], "ndim", None) == 0


def _shared_schema(parts: Sequence[Any]) -> Schema | None:
    """None unless all parts encode alike, and no code of the user's changes what they give."""
    first = schema_of(parts[0]) if parts else None
    for part in parts:
        source, schema = source_of(part), schema_of(part)
        if not (first and schema) or first.difference(schema) or first.task != schema.task:
            return None
        if isinstance(source, Dataset | Stream) and source.recipe.transforms != Transforms():
            return None
    return first
