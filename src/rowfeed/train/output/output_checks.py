"""That a model gives one output for each row, and all of one shape."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import IterableDataset

from rowfeed.batch.seeding import random_state_kept
from rowfeed.data.adopt import from_dataset
from rowfeed.errors import counted, warn

_ADVICE = "Does the model flatten or average its batch, or does a map or collate_fn drop or add rows?"


class OutputCount:
    """Compares the outputs with the `total` of rows where that is known, and with each batch's rows.

    Args:
        is_plain: Each batch's first axis is sure to be its rows. A `collate_fn` may put time first.
        collated: What a `collate_fn` draws on.
        handed: Gives the count of samples that it got, for when there is no `total`.
        held: The batches and the rows of a loader within a wrapper. These count only if as many batches come.
    """

    def __init__(
        self,
        total: int | None = None,
        *,
        is_plain: bool = False,
        collated: Any = None,
        handed: Callable[[], int | None] | None = None,
        held: tuple[int | None, int | None] = (None, None),
    ) -> None:
        self.total, self._is_plain, self._collated = total, is_plain, collated
        self._handed, self._held = handed, held
        self._doubts = total is None and handed is None
        self._axes: int | None = None  # of the last batch's first tensor, if it had one
        self._all_fit, self._batches = True, 0

    def check_batch(self, batch: Any, x: Any, rows: int, output: Tensor) -> None:
        self._axes, self._batches = _axes(x), self._batches + 1
        if len(output) == rows or self._axes is None:
            return
        parts = [x] if self._is_plain or x is batch else batch
        if any(len(output) in _lengths(part) for part in parts):
            return
        self._all_fit = False
        found = f"it gave {list(output.shape)} for a batch of {counted(rows, 'row')}. {_ADVICE}"
        if self._is_plain or (self._doubts and isinstance(x, Tensor) and len(output) not in x.shape):
            raise ValueError(f"The model must give one output for each row, and {found}")
        if self._doubts:
            self._doubts = False
            warn(f"The outputs may not match the rows, as the model should give one for each, and {found}")

    def checked(self, pieces: Iterable[Tensor]) -> Iterator[Tensor]:
        """`pieces` are the outputs for all the rows."""
        done = 0
        for piece in pieces:
            done += len(piece)
            if self.total is not None and done > self.total and not self._may_be_joined():
                break
            yield piece
        total = self._handed() if self.total is None and self._handed else self.total
        if self._batches == self._held[0] and done < (self._held[1] or 0):
            total = self._held[1]
        if total is not None and done > total and self._may_be_joined():
            warn(
                f"There are more outputs than the {total:,} samples, which is right only if each sample "
                "holds several rows. Pass iter(loader) to say so."
            )
        elif total not in (None, done):
            raise ValueError(f"The model must give one output for each of the {total:,} rows. {_ADVICE}")

    def _may_be_joined(self) -> bool:
        """Whether a `collate_fn` may have laid samples end to end, as it does chunks of rows, or graphs."""
        if self._collated is None or not self._all_fit:
            return False
        if self._axes is None or isinstance(self._collated, IterableDataset):
            return True
        return self._axes == self._axes_of_sample

    @cached_property
    def _axes_of_sample(self) -> int | None:
        with random_state_kept():
            return _axes(from_dataset(self._collated)[0])


def inputs_of(batch: Any) -> Any:
    """The part of a batch that the model gets."""
    return batch[0] if isinstance(batch, tuple | list) and not isinstance(batch[0], str) else batch


def of_one_shape(pieces: Iterable[Tensor]) -> Iterator[Tensor]:
    first = None
    for piece in pieces:
        shape = list(piece.shape[1:])
        if first not in (None, shape):
            raise ValueError(
                f"The model's output for a row has the shape {first} in one batch and {shape} in another, so "
                "they cannot be joined. Give all batches one width: read texts or sequences with pad_to=, at "
                "least the length of the longest, and clips with duration=. For dicts, pass a batch_size= "
                "that holds them all."
            )
        first = shape
        yield piece


def _lengths(batch: Any) -> Iterator[int]:
    """Each length that may be the count of rows."""
    if isinstance(batch, Mapping | tuple | list):
        if isinstance(batch, list) or (isinstance(batch, tuple) and batch and isinstance(batch[0], str)):
            yield len(batch)
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _lengths(part)
    elif getattr(batch, "ndim", 0):
        yield len(batch)


def _axes(value: Any) -> int | None:
    """Of the first tensor or array in it."""
    if isinstance(value, Mapping | tuple | list):
        found = map(_axes, value.values() if isinstance(value, Mapping) else value)
        return next((axes for axes in found if axes is not None), None)
    return value.ndim if isinstance(value, Tensor | np.ndarray) else None
