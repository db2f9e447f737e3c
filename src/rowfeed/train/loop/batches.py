"""From whatever a user passes as data to an iterable of batches."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.long_rows import LongRows
from rowfeed.batch.transforms import Transforms
from rowfeed.data.adopt import from_dataset
from rowfeed.data.dataset import Dataset
from rowfeed.data.ranks import spans_all_ranks
from rowfeed.data.sources.samples import is_map_style
from rowfeed.data.stream import Stream
from rowfeed.data.wrappers import wrapped_by
from rowfeed.errors import listed, warn
from rowfeed.loader.delivery.processes import workers_tied_to_parent
from rowfeed.loader.feeds.widths import with_tokens
from rowfeed.loader.loader import Loader
from rowfeed.loader.ranks import find_ranks
from rowfeed.loader.stock import loader_within
from rowfeed.schema.features.texts.target import target_texts
from rowfeed.schema.features.windows import Windows
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.held_out import unaugmented, warn_of_hidden_augmentation, with_rows_checked
from rowfeed.train.loop.ranks import RankGroup, rank_group_for
from rowfeed.train.loop.stock_loaders import count_steps, own_sampler, row_sampler, unprepared
from rowfeed.train.loop.stock_rows import listed_rows

EVALUATION_BATCH_SIZE = 256
_EVALUATED_CLIPS = 16
_EVALUATED_PIXELS = 1 << 20


def holds_samples(data: object) -> bool:
    """Whether `data` needs a loader. Anything else that can be iterated is taken to hold batches."""
    if isinstance(data, str | os.PathLike):
        raise TypeError(f"The data must be opened first: pass rf.read({os.fspath(data)!r}, label=...).")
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


@contextmanager
def training_batches(
    data: Any, device: torch.device, batch_size: int | None, shuffle: Any, **options: Any
) -> Iterator[Iterable[Any]]:
    """A loader for a data set, which is closed afterwards. Batches are used as they come."""
    if holds_samples(data):
        shuffle = is_shuffled_by_default(data) if shuffle is None else shuffle
        with Loader(data, batch_size, shuffle=shuffle, device=device, **options) as loader:
            yield loader
        return
    if batch_size not in (None, getattr(data, "batch_size", None)):
        raise ValueError(
            f"batch_size= has no effect on a {type(data).__name__}, which holds whole batches already. "
            "Leave it out, or pass a data set: rf.from_dataset(samples) makes one of a list of samples."
        )
    _check_settings(data, options)
    if shuffle and not _may_shuffle(data):
        warn(f"shuffle= has no effect on a {type(data).__name__}, whose batches come in their own order.")
    if find_ranks().world_size > 1 and _gives_all_rows(data):
        warn("Every rank reads all the rows of this DataLoader. Pass its data set, and each gets a share.")
    yield data


@contextmanager
def evaluation_batches(
    data: Any,
    device: torch.device,
    batch_size: int | None,
    *,
    is_chosen: bool = True,
    checks_rows: bool = True,
    steps: int | None = None,
    **options: Any,
) -> Iterator[Iterable[Any]]:
    """Each row once, in file order and not augmented, even from a `Loader` that was made for training.

    Unless the user has chosen the size, a batch with a very long row comes as a `Divided`.
    A stock `DataLoader` keeps its sampler. With `checks_rows`, all ranks see together that it gives each row,
    as far as that matters to its first `steps` batches.
    """
    max_tokens = options.get("max_tokens")
    _check_settings(data, {} if holds_samples(data) else options)
    warn_of_hidden_augmentation(data)
    if checks_rows:
        data = with_rows_checked(data, rank_group_for(data), steps)
    if isinstance(data, Loader) or holds_samples(data):
        divides = not _has_chosen_size(data, batch_size if is_chosen else None)
        if batch_size is max_tokens is None and not isinstance(data, torch_data.IterableDataset):
            batch_size = evaluation_batch_size(schema_of(data))
        loader = Loader.for_evaluation(data, batch_size, device=device, **options)
        loader = _with_long_rows(loader, "divide") if divides else loader
        with loader:
            yield loader
    else:
        yield unaugmented(data) if isinstance(data, torch_data.DataLoader) else data


def with_long_rows_cut(loader: Loader) -> Loader:
    """A new loader like this one, which cuts a text or sequence that is far longer than its batch's others.

    The rows of each batch, `len()` and states stay the same, which they could not if batches were divided.
    """
    return _with_long_rows(loader, "cut")


def evaluation_batch_size(schema: Schema | None) -> int:
    """A clip may have millions of samples, and the output for a mask as many scores."""
    if schema and schema.image and schema.image.whole:
        return max(1, min(EVALUATION_BATCH_SIZE, _EVALUATED_PIXELS // prod(schema.image.size)))
    return _EVALUATED_CLIPS if schema and schema.audio else EVALUATION_BATCH_SIZE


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


def max_tokens_of(batches: object) -> int | None:
    tokens: int | None = setting_of(batches, "max_tokens")
    return tokens


def ordering_loader(batches: object) -> Loader | None:
    """The `Loader` whose order these batches have, also by way of a `BatchSampler`."""
    loader = sampler._loader if (sampler := own_sampler(batches)) else loader_within(batches)
    return loader if isinstance(loader, Loader) else None


def setting_of(batches: object, name: str) -> Any:
    loader = ordering_loader(batches)
    return loader and getattr(loader.settings, name)


def future_of(schema: Schema | None) -> int | None:
    """For windows, the steps that each has labels for."""
    windows = schema.feature(Windows) if schema else None
    return windows.future if windows else None


def check_labelled(expected: Schema | None, data: object, what: str) -> None:
    """Refuse data that was read with `like=` from a file that lacks the label."""
    found = schema_of(data)
    if found and not found.target and future_of(found):
        raise ValueError(f"{what} is of forecasts, whose future has no labels to compare the outputs with.")
    if expected and found and expected.media_columns and target_texts(expected) and not target_texts(found):
        raise ValueError(
            f"{what} has no text {listed(target_texts(expected))} to compare the outputs with. If it is "
            "stored under another name, pass text_target= when reading."
        )
    if expected and expected.mask and found and not found.mask:
        raise ValueError(
            f"{what} has no mask {listed(expected.mask.columns)} to compare the outputs with. If it is "
            "stored under another name, pass mask= when reading."
        )
    if expected and expected.target and found and not found.target:
        raise ValueError(
            f"{what} has no label {listed(expected.target.names)} to compare the outputs with. If it is "
            "stored apart or under another name, pass label= when reading."
        )


def count_full_steps(batches: object) -> int:
    """How many batches of the next pass are sure to be whole. A rank may divide its last but one."""
    if not (isinstance(batches, Loader) and isinstance(batches.data, Dataset)):
        return 0
    is_varied = batches.settings.max_tokens or batches.settings.bucket
    return 0 if is_varied or batches._is_within_epoch() else len(batches) - 2


def are_alike_on_ranks(batches: object, rank_group: RankGroup) -> bool:
    """In their count and size. A user may give each rank a loader of its own."""
    return len(set(rank_group.share((count_steps(batches), setting_of(batches, "batch_size"))))) == 1


def start(batches: Iterable[Any]) -> Iterator[Any]:
    """Begin a pass. The workers of a stock `DataLoader` then bear a signal as a `Loader`'s do."""
    with workers_tied_to_parent(batches):
        return iter(batches)


def close(iterator: Iterator[Any], batches: object) -> None:
    """Stop the threads of an unfinished pass. A user's own iterator is theirs to go on with."""
    if iterator is not batches and hasattr(iterator, "close"):
        iterator.close()


def no_batches(batches: object, what: str) -> ValueError:
    if isinstance(batches, Iterator):
        return ValueError(
            f"The {what} is a {type(batches).__name__} that is used up: it can be read only once. Pass "
            "rf.from_generator(function), which calls the function again for each epoch."
        )
    remedy = (
        "" if isinstance(batches, Sequence) else " Is it empty, or shorter than a batch with drop_last=True?"
    )
    return ValueError(f"The {what} gave no batches.{remedy}")


def _with_long_rows(loader: Loader, long_rows: LongRows) -> Loader:
    is_bounded = loader.settings.max_tokens or not _has_tokens(loader.data.recipe)
    # A row is judged by the others in its batch, which under a global batch depend on the ranks.
    return loader if is_bounded or loader.settings.global_batch_size else loader._varied(long_rows=long_rows)


def _has_tokens(recipe: BatchRecipe) -> bool:
    return bool(with_tokens(recipe.schema)) or any(map(_has_tokens, recipe.parts))


def _has_chosen_size(data: object, batch_size: int | None) -> bool:
    if isinstance(data, Loader):
        return not (data.settings.keeps_batches or data.settings.long_rows)
    return batch_size is not None


def _check_settings(batches: object, options: Mapping[str, Any]) -> None:
    """Refuse options that only a new loader could follow."""
    check_loader(batches)
    for name in ("max_tokens", "global_batch_size", "lanes"):
        if options.get(name) not in (None, setting_of(batches, name)):
            raise ValueError(
                f"{name}= has no effect on a {type(batches).__name__}, which holds whole batches already. "
                "Leave it out, or pass a data set."
            )


def check_loader(batches: object) -> None:
    """Refuse one that was made for a loop of the user's own."""
    if setting_of(batches, "output") == "numpy":
        raise ValueError('A torch model takes tensors, and this Loader has output="numpy". Leave that out.')
    if (group := setting_of(batches, "group")) and not spans_all_ranks(group):
        raise ValueError(
            "fit, evaluate and predict run a whole model on every rank, and this Loader's group= has only "
            "some of the ranks. For a model that is split among ranks, write a loop of your own."
        )


def _may_shuffle(batches: object) -> bool:
    if isinstance(batches, Loader):
        return bool(batches.settings.shuffle)
    sampler = row_sampler(batches)
    return not (isinstance(batches, Sequence) or isinstance(sampler, torch_data.SequentialSampler))


def _gives_all_rows(batches: object) -> bool:
    """Accelerate may share out batches after they are made."""
    is_prepared = isinstance(batches, torch_data.DataLoader) and unprepared(batches) is not batches
    whole = (torch_data.RandomSampler, torch_data.SequentialSampler)
    return isinstance(row_sampler(batches), whole) and not is_prepared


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
