"""From whatever a user passes as data to an iterable of batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import torch
from torch.utils import data as torch_data

from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.long_rows import LongRows
from rowfeed.data.ranks import spans_all_ranks
from rowfeed.errors import warn
from rowfeed.loader.feeds.widths import with_tokens
from rowfeed.loader.loader import Loader
from rowfeed.loader.ranks import find_ranks
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.given import holds_samples, is_shuffled_by_default, schema_of, setting_of
from rowfeed.train.loop.held_out import unaugmented, warn_of_hidden_augmentation, with_rows_checked
from rowfeed.train.loop.ranks import RankGroup, rank_group_for
from rowfeed.train.loop.stock_loaders import count_steps, row_sampler, unprepared

EVALUATION_BATCH_SIZE = 256
_EVALUATED_CLIPS = 16
_EVALUATED_PIXELS = 1 << 20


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


def validation_sizes(batches: object, val: object, batch_size: int | None) -> dict[str, Any]:
    """The `batch_size` and `max_tokens` for `val`, beside these training batches and `fit`'s `batch_size`."""
    max_tokens = setting_of(batches, "max_tokens") if holds_samples(val) else None
    is_unsized = max_tokens or isinstance(val, torch_data.IterableDataset)
    size = batch_size if is_unsized else getattr(batches, "batch_size", None)
    return {"batch_size": size, "max_tokens": max_tokens}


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


def are_alike_on_ranks(batches: object, rank_group: RankGroup) -> bool:
    """In their count and size. A user may give each rank a loader of its own."""
    return len(set(rank_group.share((count_steps(batches), setting_of(batches, "batch_size"))))) == 1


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
