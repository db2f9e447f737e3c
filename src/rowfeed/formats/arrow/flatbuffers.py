"""The few numbers that are taken from Arrow's headers. Bad bytes raise `struct.error` or `IndexError`."""

import struct
from typing import Any


def number_at(buffer: Any, at: int, form: str = "<q") -> int:
    return int(struct.unpack_from(form, buffer, at)[0])


def followed(buffer: Any, at: int) -> int:
    return at + number_at(buffer, at, "<I")


def field_at(buffer: Any, table: int, number: int) -> int | None:
    """Where a table's field lies, unless it was left out for having its default."""
    slots, slot = table - number_at(buffer, table, "<i"), 4 + 2 * number
    offset = number_at(buffer, slots + slot, "<H") if slot < number_at(buffer, slots, "<H") else 0
    return table + offset if offset else None


def value_of(buffer: Any, table: int, number: int, form: str = "<q") -> int:
    return 0 if (at := field_at(buffer, table, number)) is None else number_at(buffer, at, form)
