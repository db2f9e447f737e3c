"""Thrift's compact protocol, in which Parquet writes its footer and the header of each page."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

_TRUE, _FALSE, _BYTE, _I16, I32, I64, _DOUBLE, BINARY, LIST, _SET, _MAP, STRUCT = range(1, 13)


class Nonsense(ValueError):
    pass


class Reader:
    """It raises `IndexError` where the bytes end too soon, and `Nonsense` where they make no sense."""

    def __init__(self, stored: memoryview, position: int = 0) -> None:
        self._stored, self.position = stored, position

    def struct(self) -> dict[int, Any]:
        """By field number. Text and floats, which are never needed, are None."""
        return {number: self.value(kind) for number, kind in self.fields()}

    def fields(self) -> Iterator[tuple[int, int]]:
        """Each one's number and kind. The caller reads its value."""
        number = 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self.value(_I16)
            yield number, head & 15

    def value(self, kind: int) -> Any:
        if _I16 <= kind <= I64:
            return (folded := self.unsigned()) >> 1 ^ -(folded & 1)
        if kind == STRUCT:
            return self.struct()
        if kind in (_TRUE, _FALSE):
            return kind == _TRUE
        if kind in (BINARY, _DOUBLE, _BYTE):
            size = self.unsigned() if kind == BINARY else 8 if kind == _DOUBLE else 1
            self.position += size
            return None
        if kind not in (LIST, _SET):
            raise Nonsense("a header has a field of no known kind")
        head = self._byte()
        count = self.unsigned() if head >> 4 == 15 else head >> 4
        if count > len(self._stored):
            raise IndexError
        return [self.value(max(head & 15, _BYTE)) for _ in range(count)]

    def _byte(self) -> int:
        self.position += 1
        return self._stored[self.position - 1]

    def unsigned(self) -> int:
        number = shift = 0
        while (byte := self._byte()) >= 0x80 and shift < 63:
            number, shift = number | (byte & 0x7F) << shift, shift + 7
        return number | byte << shift


class Value(NamedTuple):
    kind: int
    stored: bytes


def integer(kind: int, number: int) -> Value:
    """It must not be negative."""
    return Value(kind, unsigned(2 * number))


def binary(content: bytes) -> Value:
    return Value(BINARY, unsigned(len(content)) + content)


def listed(kind: int, values: Sequence[Value]) -> Value:
    head = bytes([min(len(values), 15) << 4 | kind]) + (unsigned(len(values)) if len(values) >= 15 else b"")
    return Value(LIST, head + b"".join(value.stored for value in values))


def field(step: int, value: Value) -> bytes:
    """Of a struct. Its number is `step` more than the last one's, by 15 at most."""
    return (step << 4 | value.kind).to_bytes() + value.stored


def struct(fields: Mapping[int, Value]) -> Value:
    stored = (field(number - last, fields[number]) for last, number in pairwise([0, *fields]))
    return Value(STRUCT, b"".join(stored) + b"\0")


def unsigned(number: int) -> bytes:
    stored = bytearray()
    while number >= 0x80:
        stored.append(number & 0x7F | 0x80)
        number >>= 7
    stored.append(number)
    return bytes(stored)
