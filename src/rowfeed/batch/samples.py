"""See a finished batch as the list of samples that a stock `DataLoader` expects, without taking it apart."""

from collections import UserList
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import default_collate_fn_map  # documented, but exported nowhere else

from rowfeed.batch.by_value import sent_by_value


def unbatched(batch: Any, count: int) -> list[Any]:
    """The samples of a batch of `count` rows. What has no first axis is given to every sample."""
    if _has_rows(batch):
        return list(batch)
    if isinstance(batch, Mapping) and batch:
        return [dict(zip(batch, values, strict=True)) for values in unbatched(tuple(batch.values()), count)]
    if isinstance(batch, list) and len(batch) == count and not _are_columns(batch):
        return batch
    if isinstance(batch, tuple | list) and batch:
        rows = zip(*(unbatched(part, count) for part in batch), strict=False)
        return [type(batch)(*row) for row in rows] if hasattr(batch, "_fields") else list(rows)
    return [batch] * count


def as_samples(batch: Any, count: int) -> Sequence[Any]:
    """A list of the batch's samples, from which `default_collate` gets the batch back."""
    if type(batch) in _MARKERS and count:
        return _Samples.over(batch, count)
    return unbatched(batch, count)


def stacked(samples: Sequence[Any]) -> Any:
    """`default_collate`, but a batch of tuples is a tuple, and a failure names the remedy."""
    try:
        batch = default_collate(samples)  # type: ignore[arg-type]
    except (RuntimeError, TypeError) as error:
        raise type(error)(
            f"these samples cannot be stacked into a batch: {error}. Make them tensors of one shape, "
            "or pass collate_fn= (rowfeed.pad_collate pads sequences)."
        ) from None
    return tuple(batch) if type(samples[0]) is tuple else batch


def as_tensors(sample: Any) -> Any:
    """A user's sample with its numbers and arrays as tensors, so that it stacks with a reader's."""
    if type(sample) is tuple:
        return tuple(map(as_tensors, sample))
    if type(sample) is dict:
        return {key: as_tensors(value) for key, value in sample.items()}
    if isinstance(sample, int | float | np.number | np.ndarray):
        tensor = torch.as_tensor(sample)
        return tensor.float() if tensor.dtype == torch.float64 else tensor
    return sample


def plain_sample(sample: Any) -> Any:
    """A sample from `as_samples` as an ordinary tuple or dict."""
    return type(sample).__bases__[0](sample) if type(sample) in _MARKERS.values() else sample


def collate_with(function: Callable[[Any], Any], *kinds: type) -> None:
    """Have `default_collate` call `function(samples)` where the first sample is of one of these types."""
    default_collate_fn_map.update(dict.fromkeys(kinds, lambda samples, **_: function(samples)))


def _has_rows(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray) and value.ndim > 0


def _are_columns(items: list[Any]) -> bool:
    """Tells `[x, y]` in a batch of two from a list with one item a row."""
    return any(_has_rows(item) for item in items) and all(
        isinstance(item, Mapping) or (_has_rows(item) and len(item) == len(items)) for item in items
    )


def _first_sample(batch: Any, count: int) -> Any:
    """`unbatched(batch, count)[0]`, without making the others for the usual kinds of batch."""
    if type(batch) is dict:
        return {key: _first_sample(value, count) for key, value in batch.items()}
    if type(batch) is tuple:
        return tuple(_first_sample(part, count) for part in batch)
    return batch[0] if _has_rows(batch) else unbatched(batch, count)[0]


class _TupleSample(tuple[Any, ...]):
    __slots__ = ()


class _DictSample(dict[Any, Any]):
    __slots__ = ()


_MARKERS: dict[type, type] = {tuple: _TupleSample, dict: _DictSample}


class _Samples(UserList[Any]):
    """Becomes a real list on any use but `len` and `[0]`, which are all that `default_collate` needs.

    The type of that first sample leads `default_collate` to `_collate_samples`.
    """

    batch: Any
    rows: int

    @classmethod
    def over(cls, batch: Any, rows: int) -> "_Samples":
        samples = cls.__new__(cls)
        samples.batch, samples.rows = batch, rows
        return samples

    @cached_property
    def data(self) -> list[Any]:  # type: ignore[override]
        return [self._first, *unbatched(self.batch, self.rows)[1:]]

    @cached_property
    def _first(self) -> Any:
        return _MARKERS[type(self.batch)](_first_sample(self.batch, self.rows))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Collators, such as Hugging Face's, ask whether they were given a list."""
        return list

    @property
    def is_whole(self) -> bool:
        return "data" not in vars(self)

    def __len__(self) -> int:
        return self.rows if self.is_whole else len(self.data)

    def __getitem__(self, index: Any) -> Any:
        return self._first if self.is_whole and index == 0 else self.data[index]

    def __iter__(self) -> Any:
        return iter(self.data)

    def __copy__(self) -> Any:
        return list(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)


def _collate_samples(samples: Any) -> Any:
    if type(samples) is _Samples and samples.is_whole:
        return sent_by_value(samples.batch)
    first, *others = samples
    return default_collate([plain_sample(first), *others])


collate_with(_collate_samples, *_MARKERS.values())
