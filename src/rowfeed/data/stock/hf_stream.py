"""A `Stream` as an `IterableDataset` of the `datasets` library.

It has one shard, so one worker reads it. On several ranks each reads all of it, and Accelerate deals the rows
out. That comes after a trainer's own filters, and so the ranks' steps stay equal.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from inspect import isfunction
from itertools import islice
from typing import Any, Self

import numpy as np
from datasets import IterableDataset
from datasets.iterable_dataset import ExamplesIterable

from rowfeed.data.stock.call_stack import find_caller
from rowfeed.data.stock.trl_rows import Row, rows_of
from rowfeed.data.stream import Stream
from rowfeed.errors import counted, printable, warn


class _Examples:
    """One object serves all that is derived from a data set, so that each can tell it the epoch."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self.epoch = stream, 0

    def __call__(self) -> Iterator[tuple[int, Row]]:
        for number, row in enumerate(rows_of(self._stream, self.epoch)):
            yield (
                number,
                {name: one.tolist() if isinstance(one, np.ndarray) else one for name, one in row.items()},
            )

    def __deepcopy__(self, _: object) -> Self:
        return self


class HfStream(IterableDataset):  # type: ignore[misc]
    """What its methods derive from it is one too."""

    _examples: _Examples
    _ranks = 1  # that Accelerate deals its rows to

    @classmethod
    def of(cls, stream: Stream) -> Self:
        source = stream.source
        if not source.repeatable:
            raise ValueError(
                f"{printable(source.name)} can be read only once, and TRL looks at the first rows before it "
                "trains, so those would be lost. Pass a file, or a generator's function."
            )
        if source.finds_own_share:
            raise ValueError(
                f"{printable(source.name)} divides itself among the ranks, and Accelerate would divide it "
                "again. Pass data that gives every rank all of its rows."
            )
        examples = _Examples(stream)
        made = cls(ExamplesIterable(examples, {}))
        made._examples = examples
        return made

    def set_epoch(self, epoch: int) -> None:
        """Accelerate calls this in the main process, before each pass."""
        super().set_epoch(epoch)
        caller = find_caller()
        if caller and (slicer := caller.slicer) is not None:
            # It fills the last step with rows from the first. With one row a step, that is never short.
            slicer.batch_size, slicer.split_batches, self._ranks = 1, False, slicer.num_processes
        elif caller and caller.dispatcher is not None and not caller.evaluates:
            self._ranks = caller.dispatcher.state.num_processes

    def __iter__(self) -> Iterator[Row]:
        self._examples.epoch = self.epoch
        rows = super().__iter__()
        while len(dealt := list(islice(rows, self._ranks))) == self._ranks:
            yield from dealt
        if dealt:
            warn(
                f"This epoch's last {counted(len(dealt), 'row')} cannot go round {self._ranks} ranks, and "
                "will be left out."
            )


def _keeping_its_class(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def derive(self: HfStream, *given: Any, **named: Any) -> Any:
        made = method(self, *given, **named)
        if type(made) is IterableDataset:
            made.__class__, made._examples = HfStream, self._examples
        return made

    return derive


for _name, _method in vars(IterableDataset).items():
    if isfunction(_method) and not _name.startswith("_") and _name not in vars(HfStream):
        setattr(HfStream, _name, _keeping_its_class(_method))
