"""From a model's outputs to tables of predictions, with a row for each input row."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from rowfeed.arrays import Indices
from rowfeed.data.dataset import Dataset
from rowfeed.errors import listed, quoted
from rowfeed.order.views import usable_rows
from rowfeed.schema.schema import Schema
from rowfeed.table.queries import read_records
from rowfeed.train.provenance import Provenance

Columns: TypeAlias = dict[str, Any]
"""By name: an Arrow array of predictions, or a list of an input column's values."""

_ROWS_AT_ONCE = 1 << 14
_NONE = np.empty(0, np.int64)


class OutputDecoder:
    """What a model's outputs mean."""

    def __init__(self, known: Provenance, schema: Schema | None, probabilities: bool) -> None:
        target = (known.schema and known.schema.target) or (schema and schema.target)
        self._task = known.task or (target.task if target else None)
        self._names = target.outputs if target else ("prediction",)
        self._classes = target.classes if target else ()
        self._given, self._probabilities = known.gives_probabilities, probabilities
        if probabilities and self._task == "regression":
            raise ValueError("probabilities=True needs classes, and this model was trained for regression.")

    def as_tensor(self, output: Tensor) -> Tensor:
        return self._chances(output) if self._probabilities else output

    def as_columns(self, output: Tensor) -> Columns:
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

    def _chances(self, output: Tensor) -> Tensor:
        """One for each class, even from one logit; or one for each label."""
        if self._task != "multilabel" and output.numel() > len(output):
            return output if self._given else output.softmax(-1)
        yes = output if self._given else output.sigmoid()
        return yes if self._task == "multilabel" else torch.stack([1 - yes.flatten(), yes.flatten()], 1)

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
    """None where rows cannot be looked up, as in a stream."""
    if is_records(data):
        inputs = InputRows(len(data), _NONE, lambda rows: [data[row] for row in rows])
        for name in keep:
            if not any(name in record for record in data):
                raise ValueError(f"keep= names {quoted(name)}, but the keys are {listed(list(data[0]))}.")
        return inputs
    if not isinstance(data, Dataset):
        if keep:
            raise ValueError(
                f"keep= needs a Dataset or a list of dicts: a {type(data).__name__} does not keep its input "
                "rows. Pass the data set itself, read without streaming=True."
            )
        return None
    origin, rows = data.origin, data.origin_rows
    usable = usable_rows(len(origin), origin.skipped)
    runs = rows.runs(_ROWS_AT_ONCE), usable.runs(_ROWS_AT_ONCE)
    if len(rows) == len(usable) and all(map(np.array_equal, *runs)):
        return InputRows(len(origin), origin.skipped, lambda at: read_records(origin.table, at, keep))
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
    for output in (part for piece in pieces for part in torch.split(piece, _ROWS_AT_ONCE)):
        done += len(output)
        if done > usable:
            break
        stop = done + int(np.searchsorted(usable_before, done, "right"))
        rows, columns = np.arange(start, stop), decoder.as_columns(output)
        if len(rows) > len(output):
            blank = np.isin(rows, inputs.skipped)
            places = pa.array(np.cumsum(~blank) - 1, mask=blank)
            columns = {name: column.take(places) for name, column in columns.items()}
        yield _kept(inputs, rows, keep, columns) | columns
        start = stop
    if done != usable:
        raise ValueError(
            f"The model must give one output for each of the {usable:,} rows. Does a map drop or add rows?"
        )


def _kept(inputs: InputRows, rows: Indices, keep: Sequence[str], predicted: Columns) -> Columns:
    for name in keep:
        if name in predicted:
            raise ValueError(
                f"keep= names {quoted(name)}, which is the column that the predictions go under."
            )
    records = inputs.records(rows) if keep else []
    return {name: [record.get(name) for record in records] for name in keep}


def _class_array(classes: Sequence[Any]) -> pa.Array:
    """As text where no one type holds them, as with ids past int64, or "01" beside 10."""
    try:
        return pa.array(classes)
    except (OverflowError, pa.ArrowException):
        return pa.array([str(label) for label in classes])


def _columns(names: Sequence[str], values: Tensor) -> Columns:
    return {name: pa.array(column) for name, column in zip(names, values.T.contiguous().numpy(), strict=True)}
