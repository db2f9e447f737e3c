"""Columns as they are stored, for a user's own `map`."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
import torch

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Ragged, Seeds
from rowfeed.schema.faults import Fault, FaultMessage, cell_message
from rowfeed.schema.features.feature import Feature, Positions
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.records import value_at
from rowfeed.schema.values import Spelling, conventions

_TAG = "\0"  # the one key of an object that stands for a value that JSON lacks
# Each kind of value as text, and back. A subclass comes before its base.
_TAGGED: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    datetime: (datetime.isoformat, datetime.fromisoformat),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts)),
    bytes: (lambda data: base64.b64encode(data).decode(), base64.b64decode),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
    np.generic: (
        lambda one: [one.dtype.str, one.tobytes().hex()],
        lambda it: np.frombuffer(bytes.fromhex(it[1]), it[0])[0],
    ),
}


@dataclass(frozen=True)
class Raw(Feature, kind="raw"):
    """A batch is a dict of `names`: a tensor for each of `numbers`, in its NumPy type, and else a list.

    Unless `left_out` is None, it also has any other key of its rows, as a stream may meet after its sample.
    The values that are not numbers travel as JSON, which has a size, and which a cache can hold.
    """

    names: tuple[str, ...]
    numbers: tuple[tuple[str, str], ...]
    left_out: tuple[str, ...] | None
    na_values: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        fields = {
            "floats": Field(np.dtype(np.float64), (len(self.numbers),)),
            "integers": Field(np.dtype(np.int64), (len(self._whole),)),
            "objects": Field(
                np.dtype(np.uint8), (int(stored_row_bytes + 16) * self._has_objects,), ragged=True
            ),
        }
        return {name: field for name, field in fields.items() if field.shape[0]}

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        requests = [
            (positions[name], "integer" if name in self._whole else "float", "") for name, _ in self.numbers
        ]
        columns, faults = _core.typed_columns(cells.native, requests, conventions(self.na_values, Spelling()))
        for place, ((name, _), (_, (validity, values))) in enumerate(zip(self.numbers, columns, strict=True)):
            is_valid = np.unpackbits(validity, count=len(values), bitorder="little").view(np.bool_)
            out["floats"][:, place] = np.where(is_valid | np.isinf(values), values, np.nan)
            if name in self._whole:
                with np.errstate(invalid="ignore"):
                    out["integers"][:, self._whole[name]] = values
        if self._has_objects:
            assert cells.records
            out["objects"] = Ragged.of_bytes(
                [_ENCODER.encode(self._objects(one)).encode() for one in cells.records()]
            )
        return [Fault(*fault) for fault in faults]

    def collate(self, arrays: Arrays) -> Arrays:
        others, rows = dict(arrays), list[dict[str, Any]]()
        floats, integers = others.pop("floats", None), others.pop("integers", None)
        if self._has_objects:
            texts = others.pop("objects")
            spans = zip(texts.starts.tolist(), texts.lengths.tolist(), strict=True)
            text = b"[%b]" % b",".join([texts.values.data[start : start + length] for start, length in spans])
            rows = json.loads(text, object_hook=_untagged if b'"\\u0000"' in text else None)
        numbers = {}
        for place, (name, dtype) in enumerate(self.numbers):
            values = floats[:, place]
            if name in self._whole:  # a stream may meet gaps and fractions that its sample lacked
                whole = integers[:, self._whole[name]]
                values, dtype = (whole, dtype) if (whole == values).all() else (values, "float64")
            numbers[name] = torch.from_numpy(values.astype(dtype))
        names = dict.fromkeys([*self.names, *(key for row in rows for key in row)])
        batch = {
            name: numbers[name] if name in numbers else [row.get(name) for row in rows] for name in names
        }
        return others | {"raw": batch}

    def for_checking(self, skips: bool) -> None:
        return None

    def message(self, fault: Fault, column: str) -> FaultMessage:
        return cell_message(fault, column, is_input=True)

    def traits(self) -> dict[str, Any]:
        return {"the raw columns": self.names}

    def _objects(self, record: dict[str, Any]) -> dict[str, Any]:
        if self.left_out is None:
            return {name: value_at(record, name) for name in self.names if name not in self._not_objects}
        return {key: value for key, value in record.items() if key not in self._not_objects}

    @cached_property
    def _whole(self) -> dict[str, int]:
        names = (name for name, dtype in self.numbers if np.dtype(dtype).kind in "iu")
        return {name: place for place, name in enumerate(names)}

    @cached_property
    def _not_objects(self) -> set[str]:
        return {*dict(self.numbers), *(self.left_out or ())}

    @property
    def _has_objects(self) -> bool:
        return len(self.numbers) < len(self.names)


def _tagged(value: Any) -> dict[str, Any]:
    for kind, (write, _) in _TAGGED.items():
        if isinstance(value, kind):
            return {_TAG: [kind.__name__, write(value)]}
    return {_TAG: ["", str(value)]}


def _untagged(value: dict[str, Any]) -> Any:
    match value.get(_TAG):
        case [str(name), written] if len(value) == 1:
            return next(
                (read(written) for kind, (_, read) in _TAGGED.items() if kind.__name__ == name), written
            )
    return value


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_tagged, check_circular=False)
