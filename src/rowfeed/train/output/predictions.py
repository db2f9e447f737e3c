"""Tables of predictions, with a row for each input row and the columns that are kept of it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from rowfeed.arrays import Indices
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import DatasetRows
from rowfeed.data.streams.decoding import DecodingSource
from rowfeed.errors import listed, quoted
from rowfeed.table.queries import read_records
from rowfeed.table.sampled import Tally
from rowfeed.train.output.decoding import Columns, OutputDecoder

ROWS_AT_ONCE = 1 << 14
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class InputRows:
    """The rows that predictions go beside. Those at the positions `skipped` have none."""

    count: int
    skipped: Indices
    records: Callable[[Indices], Sequence[Mapping[str, Any]]]


def is_records(data: object) -> bool:
    """Whether `data` is a list of rows as dicts, and not of batches as dicts."""
    if not (isinstance(data, list) and data and isinstance(data[0], Mapping)):
        return False
    return not any(isinstance(value, Tensor) and value.ndim for value in data[0].values())


def input_rows(data: Any, keep: Sequence[str]) -> InputRows | None:
    """None where rows cannot be looked up, as in a generator."""
    if is_records(data):
        inputs = InputRows(len(data), _NONE, lambda rows: [data[row] for row in rows])
        for name in keep:
            if not any(name in record for record in data):
                raise ValueError(f"keep= names {quoted(name)}, but the keys are {listed(list(data[0]))}.")
        return inputs
    if isinstance(data, Stream) and isinstance(data.source, DatasetRows):
        data = data.source.data
    if not isinstance(data, Dataset):
        if keep:
            raise ValueError(
                f"keep= needs what a reader returns, or a list of dicts: this {type(data).__name__} does not "
                "keep its input rows."
            )
        return None
    origin, rows = data.origin, data.origin_rows
    usable = origin.usable
    runs = rows.runs(ROWS_AT_ONCE), usable.runs(ROWS_AT_ONCE)
    if len(rows) == len(usable) and all(map(np.array_equal, *runs)):
        kept = origin.table.kept
        return InputRows(
            len(kept), kept.rank(origin.skipped), lambda at: read_records(origin.table, kept.locate(at), keep)
        )
    return InputRows(len(rows), _NONE, lambda at: read_records(origin.table, rows.locate(at), keep))


def in_runs(pieces: Iterable[Tensor], most_rows: int) -> Iterator[Tensor]:
    return (run for piece in pieces for run in torch.split(piece, most_rows))


def tables(
    pieces: Iterable[Tensor], decoder: OutputDecoder, inputs: InputRows | None, keep: Sequence[str]
) -> Iterator[Columns]:
    """The kept columns and the predictions, a bounded run of rows at a time."""
    if inputs is None:
        yield from map(decoder.as_columns, pieces)
        return
    usable = inputs.count - len(inputs.skipped)
    usable_before = inputs.skipped - np.arange(len(inputs.skipped))
    done = start = 0
    for output in in_runs(pieces, ROWS_AT_ONCE):
        done += len(output)
        if done > usable:
            break
        stop = done + int(np.searchsorted(usable_before, done, "right"))
        rows = np.arange(start, stop)
        records = inputs.records(rows) if keep else []
        yield _with_kept(records, keep, decoder.as_columns(output), np.isin(rows, inputs.skipped))
        start = stop
    if done != usable:
        raise ValueError(
            f"The model must give one output for each of the {usable:,} rows. Does a map drop or add rows?"
        )


class StreamInputs:
    """The rows that a stream's predictions go beside. They come in order, ahead of their outputs."""

    def __init__(self, stream: Stream, keep: Sequence[str]) -> None:
        assert isinstance(stream.source, DecodingSource)
        self._tallies: deque[Tally] = deque()
        self._waiting, self._keep = Tally(), keep
        self.stream = stream.with_source(stream.source.keeping(keep, self._tallies.append))

    def tables(self, pieces: Iterable[Tensor], decoder: OutputDecoder) -> Iterator[Columns]:
        columns: Columns = {}
        for output in in_runs(pieces, ROWS_AT_ONCE):
            columns = decoder.as_columns(output)
            yield self._beside(columns, len(output))
        # Skipped rows may end the stream.
        last = self._beside({name: column[:0] for name, column in columns.items()}, 0, is_last=True)
        if any(map(len, last.values())):
            yield last

    def _beside(self, columns: Columns, count: int, is_last: bool = False) -> Columns:
        waiting = self._waiting
        good = len(waiting.skipped) - waiting.skipped.count(True)
        while self._tallies and (good < count or is_last):
            waiting.add(later := self._tallies.popleft())
            good += len(later.skipped) - later.skipped.count(True)
        if good < count or (is_last and good):
            raise ValueError("The model must give one output for each row. Does a map drop or add rows?")
        skipped = np.array(waiting.skipped, np.bool_)
        stop = len(skipped) if is_last else int(np.flatnonzero(~skipped)[count - 1]) + 1
        records = waiting.inputs[:stop]
        del waiting.inputs[:stop], waiting.skipped[:stop]
        return _with_kept(records, self._keep, columns, skipped[:stop])


def _with_kept(
    records: Sequence[Mapping[str, Any]], keep: Sequence[str], predicted: Columns, blank: NDArray[np.bool_]
) -> Columns:
    for name in keep:
        if name in predicted:
            raise ValueError(
                f"keep= names {quoted(name)}, which is the column that the predictions go under."
            )
    if blank.any():
        places = pa.array(np.cumsum(~blank) - 1, mask=blank)
        predicted = {name: column.take(places) for name, column in predicted.items()}
    return {name: [record.get(name) for record in records] for name in keep} | predicted
