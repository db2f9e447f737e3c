"""Bounds on what an expression will see in a row group, from the statistics in the footer."""

import json
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from rowfeed.formats.parquet.chunks import Footer
from rowfeed.schema.ops.expressions.pruning import Bounds
from rowfeed.schema.values import tidy

_NANOSECONDS = {"milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_EPOCH = datetime(1970, 1, 1)
_PRECISE = timedelta(60_000)  # a time is read as a float of days, which further out loses microseconds
_LAST_CHARACTER = chr(sys.maxunicode)
_FIRST_WITH_ACCENTS = "<"  # no earlier character joins with a combining mark
_UNTIDY_ENDS = "".join(map(chr, range(33)))


class _Column(NamedTuple):
    number: int
    kind: pa.DataType
    stored: Any


_latest: tuple[Footer | None, dict[str, _Column]] = None, {}


def group_bounds(
    footer: Footer, group: int, paths: Collection[str], has_na_values: bool
) -> dict[str, Bounds]:
    """By dotted path. A column is left out wherever its statistics could mislead."""
    columns, row_group, found = _columns(footer), footer.row_group(group), {}
    for path in columns.keys() & set(paths):
        with suppress(ValueError, OverflowError, OSError, pa.ArrowException):
            chunk = row_group.column(columns[path].number)
            if chunk.physical_type != columns[path].stored.physical_type or chunk.physical_type == "UNKNOWN":
                continue  # the footer is damaged, and pyarrow would end the process over its statistics
            statistics = chunk.statistics
            nulls = statistics.null_count if statistics is not None and statistics.has_null_count else None
            if statistics is not None and statistics.has_min_max:
                may_be_null = nulls != 0 or has_na_values
                if bounds := _bounds(columns[path], statistics.min_raw, statistics.max_raw, may_be_null):
                    found[path] = bounds
            elif nulls == row_group.num_rows:
                found[path] = Bounds(None, None, True)
    return found


def _columns(footer: Footer) -> dict[str, _Column]:
    """Those outside lists whose path is their own. They are kept for the file's next group."""
    global _latest
    known, columns = _latest
    if known is not footer:
        stored = [footer.schema.column(number) for number in range(footer.num_columns)]
        kinds, counts = (
            dict(_leaves(footer.schema.to_arrow_schema(), "")),
            Counter(one.path for one in stored),
        )
        columns = {
            one.path: _Column(number, kinds[one.path], one)
            for number, one in enumerate(stored)
            if one.path in kinds and counts[one.path] == 1 and not one.max_repetition_level
        }
        _latest = footer, columns
    return columns


def _leaves(fields: Iterable[pa.Field], prefix: str) -> Iterator[tuple[str, pa.DataType]]:
    for field in fields:
        if types.is_struct(field.type):
            yield from _leaves(field.type, f"{prefix}{field.name}.")
        else:
            yield (
                prefix + field.name,
                field.type.value_type if types.is_dictionary(field.type) else field.type,
            )


def _bounds(column: _Column, low: Any, high: Any, may_be_null: bool) -> Bounds | None:
    kind, stored = column.kind, column.stored
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return _text(low.decode(), high.decode(), may_be_null) if low <= high else None
    if types.is_unsigned_integer(kind):
        low, high = (end % 2 ** (32 if stored.physical_type == "INT32" else 64) for end in (low, high))
    elif types.is_signed_integer(kind) or types.is_boolean(kind):
        low, high = int(low), int(high)
        may_be_null |= low < 0  # as a class's number, that is a gap
    elif types.is_float32(kind) or types.is_float64(kind):
        may_be_null = True  # NaN is not counted
    elif types.is_decimal(kind):
        digits = (end if isinstance(end, int) else int.from_bytes(end, signed=True) for end in (low, high))
        low, high = (end / 10**kind.scale for end in digits)
    elif stored.logical_type.type == "DATE":
        low, high = _EPOCH + timedelta(low), _EPOCH + timedelta(high)
    elif stored.logical_type.type == "TIMESTAMP" and stored.physical_type == "INT64":
        unit = _NANOSECONDS[json.loads(stored.logical_type.to_json())["timeUnit"]]
        low, high = _time(low * unit, unit, -1), _time(high * unit, unit, 1)
    else:
        return None
    return Bounds(low, high, may_be_null) if low <= high else None


def _time(nanoseconds: int, unit: int, outwards: int) -> datetime:
    since = timedelta(microseconds=nanoseconds // 1000)
    doubt = 1000 if abs(since) > _PRECISE else 2 if unit == 1 else 0
    return _EPOCH + since + timedelta(microseconds=outwards * doubt)


def _text(low: str, high: str, may_be_null: bool) -> Bounds | None:
    """Statistics are of the stored bytes, and an expression sees text trimmed and in NFC.

    Between "Ant" and "Elk" lie "A" with a no-break space, which becomes "A", and "E" with a combining
    accent, which becomes "É". So the bounds are wider, but text that stays ASCII is still below "Elk".
    """
    if low == high:
        value = tidy(low) or None
        return Bounds(value, value, may_be_null or not value, is_exact=not may_be_null)
    shared = next((at for at, (a, b) in enumerate(zip(low, high, strict=False)) if a != b), len(low))
    if low[:1] <= " " or not high[: shared + 1].isascii():
        return None
    end = next((at for at in range(shared, len(high)) if high[at] >= _FIRST_WITH_ACCENTS), None)
    widened = high if end is None else high[:end] + _LAST_CHARACTER
    return Bounds(low[: shared + 1].rstrip(_UNTIDY_ENDS), widened, may_be_null, ascii_high=high)
