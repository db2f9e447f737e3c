"""A user's `collate_fn`, watched for rows that it moves, drops or adds. It still runs once for each batch."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from rowfeed.batch.transforms import Function

_VALUES_COMPARED = 8
_LEAST_EVIDENCE = 4  # distinct values: fewer may be moved by chance, as when classes are numbered anew

Marks = list[tuple[Any, ...]]
"""For each row, a few values by which it is known again."""


class OrderKept:
    """Raises if the samples' values are found in the batch in another order.

    With `counts`, also if the batch plainly has another count of rows.
    """

    def __init__(self, collate: Function, *, counts: bool) -> None:
        self._collate, self._counts = collate, counts

    def __call__(self, samples: Any) -> Any:
        if not isinstance(samples, Sequence):
            return self._collate(samples)
        before = list(samples)
        marks = list(_marks_of_samples(before))  # first, since it may change them
        batch = self._collate(samples)
        arrays = [part for part in _leaves(batch) if isinstance(part, Tensor | np.ndarray) and part.ndim]
        lengths = {len(array) for array in arrays}
        if self._counts and len(lengths) == 1 and not any(len(before) in array.shape for array in arrays):
            raise ValueError(
                f"collate_fn made {lengths.pop():,} rows of {len(before):,} samples, so the outputs would "
                "not match the rows. For predict, use one that keeps every sample."
            )
        is_sorted = isinstance(samples, list) and [*map(id, samples)] != [*map(id, before)]
        if _are_moved(marks, [array for array in arrays if len(array) == len(before)], is_sorted):
            raise ValueError(
                "collate_fn changes the order of a batch's rows, so the outputs would not match the rows. "
                "For predict, use one that does not sort, or batch_size=1."
            )
        return batch


def _are_moved(marks: list[tuple[slice, Marks]], arrays: list[Any], is_sorted: bool) -> bool:
    is_moved = is_sorted
    for array in arrays:
        is_known = False
        for span, own in marks:
            found = _marks_of_rows(array, span)
            if found == own:
                return False
            if Counter(found) == Counter(own):
                is_known = True
                is_moved |= len(set(own)) * len(own[0]) >= _LEAST_EVIDENCE
        if not is_known and _may_restore_order(array):
            return False
    return is_moved


def _may_restore_order(array: Any) -> bool:
    """A model may be given the places of sorted rows, to put its outputs back."""
    places = list(range(len(array)))
    is_index = array.ndim == 1 and array.dtype in (torch.int64, np.int64)
    return is_index and array.tolist() != places and sorted(array.tolist()) == places


def _marks_of_samples(samples: list[Any]) -> Iterator[tuple[slice, Marks]]:
    """The length, the first values and the last ones of each part, where they tell any samples apart."""
    for parts in zip(*map(_leaves, samples), strict=False):
        if not all(isinstance(part, Tensor | np.ndarray | np.number | int | float | list) for part in parts):
            continue
        arrays = [part if isinstance(part, Tensor) else np.asarray(part) for part in parts]
        if not all(map(_is_numbers, arrays)):
            continue
        rows = [array.reshape(-1) for array in arrays]
        width = min(_VALUES_COMPARED, *map(len, rows))
        found = [(slice(1), [(len(array) if array.ndim else 0,) for array in arrays])]
        for span in (slice(width), slice(-width, None)) if width else ():
            found.append((span, [_rounded(row[span]) for row in rows]))
        yield from ((span, marks) for span, marks in found if len(set(marks)) > 1)


def _marks_of_rows(array: Any, span: slice) -> Marks:
    if not _is_numbers(array) or 0 in array.shape:
        return []
    return [_rounded(row) for row in array.reshape(len(array), -1)[:, span]]


def _rounded(values: Any) -> tuple[Any, ...]:
    """As float32, which a `collate_fn` often casts to."""
    return tuple(np.array(values.tolist(), np.float32).tolist())


def _is_numbers(array: Any) -> bool:
    if isinstance(array, Tensor):
        return array.layout == torch.strided and not (array.is_nested or array.is_complex())
    return bool(array.dtype.kind in "biuf")


def _leaves(value: Any) -> Iterator[Any]:
    """A list of numbers is one leaf."""
    is_numbers = isinstance(value, list) and all(isinstance(item, int | float) for item in value)
    if isinstance(value, Mapping | tuple | list) and not (is_numbers or isinstance(value, PackedSequence)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(part)
    else:
        yield value
