"""From a model's outputs to tables of predictions, with a row for each input row."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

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
from rowfeed.errors import listed, quoted, warn
from rowfeed.schema.schema import Schema
from rowfeed.table.queries import read_records
from rowfeed.table.sampled import Tally
from rowfeed.train.loop.given import future_of
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.provenance import Provenance
from rowfeed.train.step.transcripts import Transcripts

Columns: TypeAlias = dict[str, Any]
"""By name: an Arrow array of predictions, or a list of an input column's values."""

ROWS_AT_ONCE = 1 << 14
_NONE = np.empty(0, np.int64)


class OutputDecoder:
    """What a model's outputs mean. Those for a window are a row for each future step."""

    def __init__(
        self,
        meaning: Meaning,
        known: Provenance,
        schema: Schema | None,
        probabilities: bool,
        transcripts: Transcripts | None = None,
    ) -> None:
        if probabilities and transcripts:
            raise ValueError("probabilities=True needs classes, and this model writes transcripts.")
        self._transcripts = transcripts
        target = (known.schema and known.schema.target) or (schema and schema.target)
        self._meaning, self._task = meaning, meaning.task
        self._names = target.outputs if target else ("prediction",)
        self._classes = target.classes if target else ()
        self._future = future_of(schema or known.schema)
        self._probabilities = probabilities
        if probabilities and self._task == "regression":
            raise ValueError("probabilities=True needs classes, and this model was trained for regression.")

    @property
    def _given(self) -> bool:
        return self._meaning.gives_probabilities

    def with_doubts_named(self, pieces: Iterable[Tensor], *, is_decoded: bool) -> Iterator[Tensor]:
        """Without `is_decoded`, the user gets the outputs as they are."""
        if is_decoded and self._meaning.outputs == "other":
            warn(
                "This model's outputs are not in the labels' terms: its loss took them for something else, "
                "such as a log rate or an embedding. Add that last step to the model, as in "
                'nn.Sequential(model, head). If they need none, say so with outputs="logits", '
                '"probabilities" or "amounts".'
            )
        yield from pieces
        self._meaning.name_doubts()

    def as_tensor(self, output: Tensor) -> Tensor:
        if not self._probabilities:
            return output
        chances = self._chances(self._by_step(output))
        return chances.reshape(len(output), self._future, -1) if self._future else chances

    def as_columns(self, output: Tensor) -> Columns:
        if self._transcripts:
            return {self._transcripts.text.name: pa.array(self._transcripts.texts(output), pa.string())}
        output = self._by_step(output)
        names_class = self._task == "classification" or (self._probabilities and self._task != "multilabel")
        if names_class and sum(size > 1 for size in output.shape[1:]) > 1:
            raise ValueError(
                f"A file has one class for each row, and the model's output has the shape "
                f"{list(output.shape)}, with scores for several places in a row. Leave out= out to get them."
            )
        output = output.reshape(len(output), -1)
        output = output.float() if output.dtype in (torch.float16, torch.bfloat16) else output
        if self._task == "multilabel":
            names, chances = self._names_for(output), self._chances(output)
            columns = _columns(names, (chances > 0.5).long())
        elif self._task == "classification" or self._probabilities:
            chances = self._chances(output)
            classes = self._classes_for(chances)
            names, chances = [str(label) for label in classes], chances[:, : len(classes)]
            columns = {self._names[0]: _class_array(classes).take(chances.argmax(1).numpy())}
        else:
            return _columns(self._names_for(output), output)
        if self._probabilities:
            columns |= _columns([f"probability_{name}" for name in names], chances)
        return columns

    def _by_step(self, output: Tensor) -> Tensor:
        if self._future is None:
            return output
        if output.ndim == 3 and self._task == "classification":
            fitting = [axis for axis in (-1, 1) if output.shape[-axis] == self._future]
            output = output.movedim(self._meaning.axis_of(output, fitting or [-1]), -1)
        width, rest = divmod(output[0].numel(), self._future)
        if rest or (output.ndim > 2 and output.shape[1] != self._future):
            raise ValueError(
                f"Each window has {self._future:,} future steps, and the model's output has the shape "
                f"{list(output.shape)}. For outputs of another kind, leave out= and probabilities= out."
            )
        return output.reshape(-1, width)

    def _chances(self, output: Tensor) -> Tensor:
        """One for each class, even from one logit; or one for each label."""
        self._meaning.check_probabilities(output)
        self._meaning.see_values(output)
        if self._task != "multilabel" and output.numel() > len(output):
            if output.shape[axis := self._class_axis(output)] > 1:
                return output if self._given else output.softmax(axis)
            yes = output if self._given else output.sigmoid()
            return torch.cat([1 - yes, yes], axis)
        yes = output if self._given else output.sigmoid()
        return yes if self._task == "multilabel" else torch.stack([1 - yes.flatten(), yes.flatten()], 1)

    def _class_axis(self, output: Tensor) -> int:
        """Where training has not settled it, the sizes may."""
        if output.ndim == 2 or self._meaning.class_axis:
            return self._meaning.class_axis or -1
        count = len(self._classes)
        fitting = [axis for axis in (-1, 1) if output.shape[axis] >= max(2, count)]
        exact = [axis for axis in fitting if output.shape[axis] == count]
        return self._meaning.axis_of(output, exact or fitting or [-1])

    def _classes_for(self, chances: Tensor) -> Sequence[Any]:
        if len(self._classes) > chances.shape[1]:
            raise ValueError(f"The model has too few outputs for the classes {listed(self._classes)}.")
        return self._classes or range(chances.shape[1])

    def _names_for(self, output: Tensor) -> Sequence[str]:
        width = output.shape[1]
        return self._names if len(self._names) == width else [f"{self._names[0]}_{k}" for k in range(width)]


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
    for output in (part for piece in pieces for part in torch.split(piece, ROWS_AT_ONCE)):
        done += len(output)
        if done > usable:
            break
        stop = done + int(np.searchsorted(usable_before, done, "right"))
        rows = np.arange(start, stop)
        records = inputs.records(rows) if keep else []
        yield beside(records, keep, decoder.as_columns(output), np.isin(rows, inputs.skipped))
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
        for output in (part for piece in pieces for part in torch.split(piece, ROWS_AT_ONCE)):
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
        return beside(records, self._keep, columns, skipped[:stop])


def beside(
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


def _class_array(classes: Sequence[Any]) -> pa.Array:
    """As text where no one type holds them, as with ids past int64, or "01" beside 10."""
    try:
        return pa.array(classes)
    except (OverflowError, pa.ArrowException):
        return pa.array([str(label) for label in classes])


def _columns(names: Sequence[str], values: Tensor) -> Columns:
    return {name: pa.array(column) for name, column in zip(names, values.T.contiguous().numpy(), strict=True)}
