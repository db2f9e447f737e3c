"""`batches`: the one place where rows become what a user gets. A user's own code runs here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain, islice, pairwise
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import torch

from rowfeed.arrays import Arrays, Indices, Ragged, Seeds, interleaved, inverse, row_bytes, sliced
from rowfeed.batch.long_rows import Divided, LongRows, cut_to, divided_sizes, fits, row_widths, width_limit
from rowfeed.batch.padding import for_samples
from rowfeed.batch.rows import ArrayRows, BatchRows, MixedRows, RowBuffer, SampleRows
from rowfeed.batch.samples import as_tensors, stacked, unbatched
from rowfeed.batch.seeding import random_state_kept, seed_generators
from rowfeed.batch.transforms import Function, Transforms
from rowfeed.schema.features.feature import Feature, assembled, collated
from rowfeed.schema.features.packing import Packing
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.schema import Schema

SOURCE_ROW = "source row"  # an array that carries each row's number through a stream
GROUP_BYTES = 2 << 20  # a batch that a user keeps holds on to its whole group
_GROUP_BATCHES = 512
_BATCH_SALT = 0x9E3779B97F4A7C15  # keeps a batch's draws apart from those of its first row
_MANY_BATCHES = 32
_TOKENS_AT_ONCE = 1 << 17

SampleMaker: TypeAlias = Callable[[Indices, Seeds], Callable[[int], Any]]
"""For some rows of a source and their seeds, a function that makes the `i`-th one's sample."""


@dataclass(frozen=True)
class BatchRecipe:
    """All that a data set or stream has to say about its batches."""

    schema: Schema
    transforms: Transforms = field(default_factory=Transforms)
    maker: SampleMaker | None = None  # where rows are not decoded ahead, but made one by one
    parts: tuple["BatchRecipe", ...] = ()  # of a mix
    collate: Callable[[Arrays], Arrays] | None = None  # in place of the features' own
    long_rows: LongRows = None

    def __post_init__(self) -> None:
        if self.schema.mask and self.transforms.transform is not None:
            raise ValueError(
                "A transform gets the picture alone, and would part it from its mask. Pass augment=, which "
                "moves both, or call map() with a function of each batch, (pictures, masks)."
            )

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """Those that make a batch."""
        return (packing,) if (packing := self.schema.feature(Packing)) else self.schema.features

    @cached_property
    def runs_user_code(self) -> bool:
        inner: tuple[Feature | BatchRecipe, ...] = (*self.features, *self.parts)
        own = self.maker is not None or self.transforms != Transforms()
        return own or any(each.runs_user_code for each in inner)

    def batches_at_once(self, batch_size: int) -> int:
        """How many of a stream's batches to make together. A user's code, and padding, go one at a time."""
        fields = [field for feature in self.features for field in feature.fields(0).items()]
        is_plain = fields and not self.runs_user_code and not any(field.ragged for _, field in fields)
        if not is_plain or any(part.batches_at_once(1) == 1 for part in self.parts):
            return 1
        return group_batches(row_bytes(dict(fields)), batch_size)

    def tensors(self, arrays: Arrays) -> dict[str, Any]:
        return collated((), self.collate(arrays)) if self.collate else collated(self.features, arrays)


class BatchGroup(NamedTuple):
    """The rows of one batch or several. Work for each batch in Python is dear, so they travel together.

    Only a user's code needs `numbers` and `seeds`. With no seeds it draws on the global generators.
    """

    rows: RowBuffer
    sizes: list[int]
    numbers: Indices = np.empty(0, np.int64)
    seeds: Seeds = None

    def singly(self) -> Iterator["BatchGroup"]:
        for start, stop in pairwise(accumulate(self.sizes, initial=0)):
            seeds = None if self.seeds is None else self.seeds[start:stop]
            yield BatchGroup(self.rows.cut(start, stop), [stop - start], self.numbers[start:stop], seeds)


def group_batches(row_size: int, batch_size: int) -> int:
    return max(1, min(_GROUP_BATCHES, GROUP_BYTES // (row_size * batch_size)))


def batches(
    recipe: BatchRecipe, group: BatchGroup, collate_fn: Function | None = None, send: Function | None = None
) -> Iterable[Any]:
    """The group's batches. It is safe on threads unless a user's code runs.

    `send` starts tensors on their way to a device, and returns what will `receive()` them. The batches are
    then put together there as they are iterated over, so that images travel as bytes.
    """
    if recipe.long_rows:
        widths = _widths(recipe, group.rows, sum(group.sizes))
        if not fits(widths, max(group.sizes)):
            return _with_long_rows(recipe, group, widths, collate_fn, send)
    if isinstance(group.rows, MixedRows):
        group = group._replace(rows=_unmixed(recipe, group.rows, group))
    rows, sizes, features = group.rows, group.sizes, recipe.features
    if recipe.runs_user_code or collate_fn or not isinstance(rows, ArrayRows):
        return [_by_user_code(recipe, one, collate_fn) for one in (group.singly() if sizes[1:] else [group])]
    if (packing := recipe.schema.feature(Packing)) and sizes[1:] and not send:
        return _blocks_as_needed(packing, rows.arrays, sizes)
    # Ragged rows are padded batch by batch.
    is_ragged = any(isinstance(array, Ragged) for array in rows.arrays.values())
    at_once = len(sizes) == 1 or (not is_ragged and (send or len(sizes) >= _MANY_BATCHES))
    spans = pairwise(accumulate(sizes, initial=0))
    parts = [rows.arrays] if at_once else [sliced(rows.arrays, *span) for span in spans]
    pieces = [recipe.tensors(arrays) for arrays in parts]
    if send:
        return _received(features, send(pieces), sizes if at_once else None)
    whole = [assembled(features, tensors) for tensors in pieces]
    return _cut(whole[0], sizes) if at_once and sizes[1:] else whole


def samples_of(recipe: BatchRecipe, group: BatchGroup) -> list[Any]:
    """One batch's rows as finished samples, which can be collated beside those of other batches."""
    if recipe.transforms.maps:
        (batch,) = batches(recipe, group)
        samples = unbatched(batch, group.sizes[0])
    else:
        # Left unstacked, since their shapes may differ until a collate_fn has seen them.
        (samples,) = batches(recipe, group, list)
    schema, strip = recipe.schema, recipe.transforms == Transforms()
    is_marked = schema.padded or schema.feature(Raw)
    return [for_samples(sample, schema, strip=strip) for sample in samples] if is_marked else samples


def apart(tensor: torch.Tensor, sizes: list[int]) -> list[torch.Tensor]:
    """`tensor.split(sizes)`, but autograd does not take a change to one piece for a change to all."""
    return list(tensor.unsafe_split_with_sizes(sizes))


def _with_long_rows(
    recipe: BatchRecipe,
    group: BatchGroup,
    widths: Indices,
    collate_fn: Function | None,
    send: Function | None,
) -> Iterable[Any]:
    """Still one item for each of the group's sizes, so that steps and positions count as ever."""
    plain, by_batch = (
        replace(recipe, long_rows=None),
        np.split(widths, np.cumsum(group.sizes[:-1], dtype=int)),
    )
    limits = [width_limit(own) for own in by_batch]
    if recipe.long_rows == "cut":
        rows = _rows_cut(recipe, group.rows, np.repeat(limits, group.sizes))
        return batches(plain, group._replace(rows=rows), collate_fn, send)
    runs = [
        divided_sizes(own) if own.max() > limit else [len(own)]
        for own, limit in zip(by_batch, limits, strict=True)
    ]
    made = iter(batches(plain, group._replace(sizes=list(chain(*runs))), collate_fn, send))
    return (Divided(list(islice(made, len(sizes)))) if sizes[1:] else next(made) for sizes in runs)


def _widths(recipe: BatchRecipe, rows: RowBuffer, count: int) -> Indices:
    if not isinstance(rows, MixedRows):
        return row_widths(recipe.features, rows.arrays if isinstance(rows, ArrayRows) else {}, count)
    widths = np.zeros(count, np.int64)
    for number, run in enumerate(rows.parts):
        widths[rows.which == number] = _widths(recipe.parts[number], run, len(run))
    return widths


def _rows_cut(recipe: BatchRecipe, rows: RowBuffer, limits: Indices) -> RowBuffer:
    if isinstance(rows, MixedRows):
        runs = enumerate(zip(recipe.parts, rows.parts, strict=True))
        return MixedRows(
            rows.which, [_rows_cut(*pair, limits[rows.which == number]) for number, pair in runs]
        )
    return ArrayRows(cut_to(recipe.features, rows.arrays, limits)) if isinstance(rows, ArrayRows) else rows


def _cut(batch: Any, sizes: list[int]) -> list[Any]:
    """One large batch as many small ones, with no Python work for each."""
    if isinstance(batch, dict):
        return [dict(zip(batch, values, strict=True)) for values in _cut(tuple(batch.values()), sizes)]
    if isinstance(batch, tuple):
        return list(zip(*(_cut(part, sizes) for part in batch), strict=True))
    return apart(batch, sizes)


def _blocks_as_needed(packing: Packing, arrays: Arrays, sizes: list[int]) -> Iterator[Any]:
    """A block grows twelvefold into a batch. Made far ahead, it would leave the processor's cache first."""
    step, start = max(1, _TOKENS_AT_ONCE // (sizes[0] * packing.length)), 0
    for first in range(0, len(sizes), step):
        own = sizes[first : first + step]
        rows, start = sliced(arrays, start, start + sum(own)), start + sum(own)
        yield from _cut(assembled([packing], collated([packing], rows)), own)


def _received(features: Sequence[Feature], sent: Any, sizes: list[int] | None) -> Iterator[Any]:
    pieces = sent.receive()
    for tensors in _cut(pieces[0], sizes) if sizes else pieces:
        yield assembled(features, tensors)


def _by_user_code(recipe: BatchRecipe, group: BatchGroup, collate_fn: Function | None) -> Any:
    """One batch. A user's code is seeded by row, and the global random state is left as it was."""
    rows, (count,), numbers, seeds = group
    transforms = recipe.transforms
    with nullcontext() if seeds is None else random_state_kept():
        if isinstance(rows, ArrayRows):
            arrays = dict(rows.arrays)
            numbers = arrays.pop(SOURCE_ROW, numbers)
            if recipe.maker:
                make = recipe.maker(numbers, seeds)
            else:
                _seed_batch(seeds, _BATCH_SALT)
                batch = assembled(recipe.features, recipe.tensors(arrays))
                if transforms.transform is None and not collate_fn:
                    return transforms.mapped(batch)
                make = unbatched(batch, count).__getitem__
        else:
            assert isinstance(rows, SampleRows | BatchRows)
            if transforms.transform is None:
                # Seeding each row would cost more than collating it, and only a transform needs that.
                _seed_batch(seeds, 0)
                return transforms.mapped(collate_fn(rows.samples) if collate_fn else rows.batch)
            make = rows.samples.__getitem__
        samples = transforms.samples(make, numbers, seeds)
        if recipe.parts and recipe.schema.padded and isinstance(rows, SampleRows):
            # A mix's samples are not padded yet, and a transform may have dropped the mark that says how.
            samples = [for_samples(sample, recipe.schema) for sample in samples]
        if collate_fn or transforms.maps:
            _seed_batch(seeds, _BATCH_SALT)
        return transforms.mapped((collate_fn or stacked)(samples))


def _seed_batch(seeds: Seeds, salt: int) -> None:
    if seeds is not None:
        seed_generators(int(seeds[0]) ^ salt)


def _unmixed(recipe: BatchRecipe, rows: MixedRows, group: BatchGroup) -> RowBuffer:
    """A mix's rows as one kind: arrays where all parts allow it, and else each part's finished samples."""
    # NumPy sorts narrow integers in linear time.
    places = np.argsort(rows.which.astype(np.min_scalar_type(len(rows.parts))), kind="stable")
    present = [(number, run) for number, run in enumerate(rows.parts) if len(run)]
    are_arrays = all(isinstance(run, ArrayRows) for _, run in present)
    if are_arrays and not any(part.runs_user_code for part in recipe.parts):
        return ArrayRows(interleaved([cast(ArrayRows, run).arrays for _, run in present], places))
    samples: list[Any] = []
    for number, run in present:
        part, own = recipe.parts[number], rows.which == number
        # Salted, or a part's transform and the mix's would draw the same numbers.
        seeds = None if group.seeds is None else ~group.seeds[own]
        made = samples_of(part, BatchGroup(run, [len(run)], group.numbers[own], seeds))
        samples += map(as_tensors, made) if part.schema == Schema() != recipe.schema else made
    return SampleRows(samples).reordered(inverse(places))
