"""Encode dicts, as a server gets them, exactly as rows of a file are."""

import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from rowfeed.arrays import Arrays, Ragged, allocate
from rowfeed.errors import DataError, import_extra, listed, quoted
from rowfeed.schema.amounts import Amount
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.media.cell import MediaCell
from rowfeed.schema.features.texts.target import without_target_text
from rowfeed.schema.naming import ColumnNames, loosely
from rowfeed.schema.ops.cells import Cells, ColumnType, NativeColumn, native_rows, text_cells
from rowfeed.schema.ops.ops import Ops, OpsRequest

if TYPE_CHECKING:
    from rowfeed.schema.schema import Schema

_ABSENT = object()
_ELEMENT = re.compile(r"(.*)\[(\d+)\]")


class RecordEncoder:
    """A key that some records lack is a gap. One that all of them lack is an error."""

    def __init__(self, schema: "Schema") -> None:
        schema = without_target_text(schema)
        used, preparation = schema.used_columns, schema.preparation
        typed, added = {column.name: column for column in preparation.inputs}, {*preparation.added}
        own = dict.fromkeys([*(name for name in used if name not in added), *typed], ColumnType())
        request = OpsRequest().after(preparation, used, used)
        self._ops = Ops(request, ColumnNames(own, ""), typed, schema.na_values, schema.spelling)
        self._decoder = Decoder(schema, {name: place for place, name in enumerate(self._ops.columns)})
        needed = {*self._ops.needs(self._decoder.columns)}
        self._names = [name if place in needed else None for place, name in enumerate(own)]
        self._media = {
            name: feature.kind
            for feature in schema.features
            for name in {*feature.media_columns} - added - {*typed}
        }
        numbers = {name: column for name, column in typed.items() if column.type != "text"}
        self._formats = {one.name: one.date_format for one in schema.numbers}
        self._formats |= {name: column.date_format for name, column in numbers.items()}
        self._amounts = dict.fromkeys(self._formats, Amount(schema.decimal)) | dict(schema.amounts)
        self._amounts |= {name: column.amount for name, column in numbers.items() if column.amount}

    def __call__(self, records: Sequence[Mapping[str, Any]]) -> Arrays:
        decoder, cells = self._decoder, self._cells(records)
        cells = self._ops.beside(cells, decoder.columns, self._ops.evaluation(decoder.columns)(cells))
        out = allocate(decoder.fields(), len(records))
        for fault in decoder.decode(cells, out):
            raise decoder.message(fault, cells)._replace(advice="", note="").error(fault.path, row=fault.row)
        return out

    def _cells(self, records: Sequence[Mapping[str, Any]]) -> Cells:
        if strangers := [record for record in records if not isinstance(record, Mapping)]:
            raise TypeError(
                f"Records must be a list of dicts by column name, not of {type(strangers[0]).__name__}."
            )
        searchable = [_Record(record) for record in records]
        columns = [None if name is None else self._column(name, searchable) for name in self._names]
        loaders = {
            at: partial(_media, _key_of(name, self._media[name], searchable), searchable)
            for at, name in enumerate(self._names)
            if name and name in self._media
        }
        return Cells(native_rows(columns, len(records), self._decoder.schema.spelling), loaders=loaders)

    def _column(self, name: str, records: Sequence["_Record"]) -> NativeColumn | None:
        if name in self._media:
            return None
        amount, date_format = self._amounts.get(name), self._formats.get(name)
        return text_cells(
            Ragged.of_bytes([_spelled(one, amount, date_format) for one in _values(name, records)])
        )


def _values(name: str, records: Sequence["_Record"]) -> list[Any]:
    values = [record.look_up(name) for record in records]
    if records and all(value is _ABSENT for value in values):
        raise DataError(
            f"no record has the key {quoted(name)}. The first has {listed(records[0].keys)}. "
            "Give None for a missing value."
        )
    return values


def _key_of(column: str, kind: str, records: Sequence["_Record"]) -> str:
    """The files of a folder or a list are in no column of the user's."""
    if column not in ("path", f"<{kind}>"):
        return column
    keys = ("path", kind) if column == "path" else (kind, "path")
    return next((key for key in keys if any(one.look_up(key) is not _ABSENT for one in records)), keys[0])


def _media(name: str, records: Sequence["_Record"], _: None) -> Iterator[MediaCell | str]:
    for value in _values(name, records):
        if isinstance(value, Mapping) and {"bytes", "path"} & {*value}:  # as Hugging Face has it
            value = value.get("bytes") or value.get("path")
        if value is None or value is _ABSENT:
            yield ""
        elif isinstance(value, str | os.PathLike):
            yield os.fspath(value)
        elif isinstance(value, bytes | bytearray | memoryview):
            yield MediaCell(bytes(value))
        elif hasattr(value, "getexif"):
            upright = import_extra("PIL.ImageOps", "images").exif_transpose(value)
            upright.save(stored := io.BytesIO(), "TIFF", compression="raw")  # which holds every mode
            yield MediaCell(stored.getvalue())
        else:
            raise TypeError(
                f"{quoted(name)} must be a path, a file's bytes or a PIL.Image, not {type(value).__name__}."
            )


class _Record:
    """A dict whose keys may be spelled loosely, and whose lists and objects hold further columns."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values, self.keys = values, values.keys()

    def look_up(self, name: str) -> Any:
        """By the name itself, as a path such as `user.scores[2]`, or whatever its case and padding."""
        if name in self._values:
            return self._values[name]
        if element := _ELEMENT.fullmatch(name):
            values, index = self.look_up(element[1]), int(element[2])
            if isinstance(values, list | tuple) or np.ndim(values):
                if index >= len(values):
                    raise DataError(f"the list has only {len(values)} values.", column=element[1])
                return values[index]
            if values is not _ABSENT:
                return None
        for dot in re.finditer(r"\.", name):
            if (key := name[: dot.start()]) in self._values:
                inner = self._values[key]
                return _Record(inner).look_up(name[dot.end() :]) if isinstance(inner, Mapping) else None
        alike = self._alike.get(loosely(name), ())
        return alike[0] if len(alike) == 1 else _ABSENT

    @cached_property
    def _alike(self) -> dict[str, list[Any]]:
        alike = defaultdict(list)
        for key, value in self._values.items():
            alike[loosely(str(key))].append(value)
        return alike


def _spelled(value: Any, amount: Amount | None, date_format: str | None) -> bytes:
    """`amount` is the spelling of a column of numbers."""
    if isinstance(value, bytes | str):
        return value if isinstance(value, bytes) else value.encode(errors="replace")
    if getattr(value, "ndim", None) == 0 and not isinstance(value, np.datetime64):
        # As a category, a float32 is the digits that were written, and not those of its double.
        is_float32 = not amount and str(value.dtype).endswith("float32")
        value = float(str(np.float32(value.item()))) if is_float32 else value.item()
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return b"[%b]" % b", ".join(map(_spelled_item, value))
    if value is None or value is _ABSENT or (isinstance(value, Real | date) and value != value):
        return b""
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if amount and isinstance(value, Real | Decimal):
        return amount.written(value if isinstance(value, int | Decimal) else float(value)).encode()
    if isinstance(value, date) and date_format and "%" in date_format:
        return value.strftime(date_format).encode()
    return str(value).encode()


def _spelled_item(item: Any) -> bytes:
    spelled = _spelled(item, None, None)
    if isinstance(item, str | bytes):
        return json.dumps(spelled.decode(errors="replace"), ensure_ascii=False).encode()
    return spelled or b"null"


def value_at(record: Mapping[str, Any], name: str) -> Any:
    """A record's value for a column, which may lie inside its lists and objects; None if it has none."""
    value = record[name] if name in record else _Record(record).look_up(name)
    return None if value is _ABSENT else value
