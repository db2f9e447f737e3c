"""Any rows of a column of bytes. Where they lie is found out as they are asked for, and then kept."""

from threading import Lock
from typing import Any

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.formats.arrow.columns import array_at
from rowfeed.formats.arrow.media.places import NULL, Content, GroupValues, Places, Unusual
from rowfeed.formats.arrow.row_groups import RowGroups
from rowfeed.table.table import spans

_UNKNOWN, _UNUSUAL = 0, -1  # in place of a content's number


class FileValues:
    """The column that `keys` lead to, in the file of this `number`. It takes 16 bytes for each row."""

    def __init__(self, groups: RowGroups, number: int, keys: tuple[str, ...]) -> None:
        self._groups, self._number, self._keys = groups, number, keys
        self._ends = groups.group_ends[number]
        self._starts = np.zeros(self._ends[-1], np.int64)
        self._lengths, self._numbers = np.zeros((2, self._ends[-1]), np.int32)
        self._contents: list[Any] = [None]
        self._number_of: dict[Content, int] = {}
        self._by_group: dict[int, GroupValues | None] = {}
        self._lock = Lock()
        self.nbytes = 16 * len(self._starts)

    def read(self, rows: Indices) -> list[Any]:
        """Bytes, a `File` or None for each of these ascending rows."""
        found: list[Any] = [None] * len(rows)
        numbers = self._numbers[rows]
        if not numbers.all():
            is_read = self._find(rows, np.flatnonzero(numbers == _UNKNOWN), found)
            numbers = np.where(is_read, _UNKNOWN, self._numbers[rows])
        for number in {*numbers.tolist()} - {_UNKNOWN}:
            wanted = np.flatnonzero(numbers == number)
            if number != _UNUSUAL:
                self._fill(found, wanted, rows[wanted], self._contents[number])
                continue
            for at, value in zip(wanted.tolist(), self._decoded(rows[wanted]), strict=True):
                found[at] = value
        return found

    def _fill(self, found: list[Any], wanted: Indices, rows: Indices, content: Content) -> None:
        starts, lengths = self._starts[rows], self._lengths[rows].astype(np.int64)
        order = starts.argsort()
        if len(order := order[lengths[order] != NULL]):
            values = content.values(starts[order], lengths[order])
            for at, value in zip(wanted[order].tolist(), values, strict=True):
                found[at] = value

    def _find(self, rows: Indices, unknown: Indices, found: list[Any]) -> Any:
        """Values that are read on the way are put into `found`. Returns which rows those are."""
        is_read = np.zeros(len(rows), np.bool_)
        for group, own in spans(rows[unknown], self._ends):
            start = int(self._ends[group - 1]) if group else 0
            try:
                for places in self._of_group(group).places(own):
                    first = start + places.first
                    self._keep(first, places)
                    if places.in_memory:
                        wanted = np.arange(*rows.searchsorted([first, first + len(places.starts)]))
                        self._fill(found, wanted, rows[wanted], places.in_memory)
                        is_read[wanted] = True
            except Unusual:
                self._numbers[start : self._ends[group]] = _UNUSUAL
        return is_read

    def _of_group(self, group: int) -> GroupValues:
        if group not in self._by_group:
            self._by_group.setdefault(group, self._groups.values(self._number, group, self._keys))
        if (values := self._by_group[group]) is None:
            raise Unusual
        return values

    def _keep(self, first: int, places: Places) -> None:
        with self._lock:
            for content in places.contents:
                if self._number_of.setdefault(content, len(self._contents)) == len(self._contents):
                    self._contents.append(content)
        own = slice(first, first + len(places.starts))
        self._starts[own], self._lengths[own] = places.starts, places.lengths
        # Last, since other threads go by these.
        self._numbers[own] = np.array([self._number_of[one] for one in places.contents])[places.numbers]

    def _decoded(self, rows: Indices) -> list[Any]:
        groups = self._groups
        rows = rows + (groups.file_ends[self._number - 1] if self._number else 0)
        parts = groups.read(rows, (".".join(self._keys),), groups.keeps(rows))
        return [value for part in parts for value in array_at(part.copied(), self._keys).to_pylist()]
