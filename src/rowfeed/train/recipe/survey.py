"""A look at the training rows, in flat memory, from which a table's model takes its constants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rowfeed.data.stream import Stream
from rowfeed.train.architectures.ensemble import first_codes
from rowfeed.train.changed.sampling import is_pair, rows_to_sample, sampled
from rowfeed.train.loop.given import rows_of
from rowfeed.train.objective.outcome import signed
from rowfeed.train.step.devices import moved

_KEPT_ROWS = 1 << 16
_KEPT_VALUES = 1 << 22
_COUNTED_ROWS = 1 << 21
_LONG_STREAM = 1 << 21  # the rows that a stream is taken to have, if the survey does not reach its end
_BATCH_SIZE = 512


@dataclass(frozen=True)
class Survey:
    """Some of the data's `rows`, in random order, and about how many of all rows have each column's codes."""

    numbers: Tensor
    codes: Tensor
    y: Tensor
    w: Tensor  # 1, where rows have no weights
    counts: Tensor
    rows: int
    is_counted: bool  # or else `rows` is a guess


def survey(
    data: Any, usual_form: Callable[[Any], dict[str, Tensor]], features: int, cardinalities: Sequence[int]
) -> Survey | None:
    """None if the data cannot be read twice, or its batches are not `(x, y)` tensors."""
    source, size = rows_of(data), min(_BATCH_SIZE, rows_to_sample(data))
    counts, starts = torch.zeros(sum(cardinalities)), first_codes(cardinalities)
    most_kept = max(_BATCH_SIZE, min(_KEPT_ROWS, _KEPT_VALUES // (features + len(cardinalities))))
    asked = _COUNTED_ROWS if cardinalities and not isinstance(source, Stream) else most_kept
    kept, read = [], 0
    with sampled(data, asked, size) as batches:
        for batch in batches:
            if not is_pair(batch):
                return None
            x, y, *w = moved(batch, torch.device("cpu"))
            given, none = usual_form(x), torch.empty(len(y), 0, dtype=torch.int64)
            numbers = given["numeric"][:, :features] if features else none
            codes = given["categorical"] if cardinalities else none
            counts.index_add_(0, (codes + starts).flatten(), torch.ones(codes.numel()))
            if read < most_kept:
                parts = numbers.float(), codes, signed(y), w[0] if w else torch.ones(len(y))
                kept.append([part.detach().clone() for part in parts])
            read, size = read + len(y), max(size, len(y))
    if not read:
        return None
    is_counted = not isinstance(source, Stream) or (source.source.repeatable and read + size <= asked)
    rows = (read if is_counted else _LONG_STREAM) if isinstance(source, Stream) else len(source)
    for column in counts.split(list(cardinalities)):  # type: ignore[no-untyped-call]
        column[1:] += (rows - read) / len(column)  # in a sorted file, a code that was not met may be common
    order = torch.randperm(sum(len(w) for *_, w in kept), generator=torch.Generator().manual_seed(0))
    numbers, codes, y, w = (torch.cat(parts)[order] for parts in zip(*kept, strict=True))
    return Survey(numbers, codes, y, w, counts, rows, is_counted)
