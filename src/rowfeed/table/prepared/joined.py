"""The other table of a join: its keys and columns, read when they are asked for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, place, quoted, warn
from rowfeed.order.views import RowView
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.ops.lookup import Key, Lookup, key_name
from rowfeed.schema.ops.typed import STORED_AS, TypedColumn, of_one_type
from rowfeed.schema.ops.values import KINDS, FileValue, Value
from rowfeed.schema.values import Spelling
from rowfeed.table.source import TableSource
from rowfeed.table.typed_columns import as_text, columns_of, typed_runs

_MOST_TEXT_BYTES = (1 << 31) - 1
_PADDED = r"^0\d+$"


@dataclass(frozen=True)
class JoinedColumns:
    """`on` has the joined table's key for each of the main table's, and `names` its name for each new column.

    Those `as_text` are never numbers. Those `as_spelled` are numbers only if that loses no spelling.
    """

    on: Mapping[str, str]
    names: Mapping[str, str]
    as_text: Collection[str]
    as_spelled: Collection[str]


class JoinedTable:
    """Ascending `rows` of a source. `stored` is JSON from which it can be opened again."""

    def __init__(
        self, source: TableSource, rows: RowView, chosen: JoinedColumns, skips: bool, stored: Any
    ) -> None:
        self._loader, self._chosen, self._stored = _Loader(source, rows, {}, skips), chosen, stored
        types = source.table.columns
        usable = [name for name in chosen.names.values() if not _unusable(types[name])]
        judged = columns_of(source, "join", [*chosen.on.values(), *usable])
        self._typed = {one.name: as_text(one) if one.name in chosen.as_text else one for one in judged}
        self._codes = self._found_codes()
        self._columns = {new: self._type_of(own, types[own]) for new, own in chosen.names.items()}

    def lookup(self, keys: Sequence[Value | None]) -> Lookup:
        pairs = zip(self._chosen.on.items(), keys, strict=True)
        return self.lookup_on([Key(name, self._goes_by_text(own, key)) for (name, own), key in pairs])

    def lookup_on(self, keys: Sequence[Key]) -> Lookup:
        typed, chosen = self._typed, self._chosen
        columns = {
            new: as_text(typed[own]) if own in self._codes else typed[own]
            for new, own in chosen.names.items()
            if own in typed
        }
        for number, (key, own) in enumerate(zip(keys, chosen.on.values(), strict=True)):
            columns[key_name(number)] = as_text(typed[own]) if key.as_text else typed[own]
        loader = replace(self._loader, columns=columns)
        return Lookup(loader.source.name, keys, self._columns, loader, self._stored)

    def _goes_by_text(self, own: str, key: Value | None) -> bool:
        """Keys of two kinds are compared as they are written, and so are codes."""
        ours = self._typed[own]
        if key is None or key.operand.kind is None:
            return False
        if key.operand.kind != KINDS[STORED_AS[ours.type]] or ours.has_words:
            return True
        has_words = isinstance(key, FileValue) and key.column and key.column.has_words
        return bool(has_words or (own in self._codes and key.operand.is_written))

    def _type_of(self, own: str, kind: ColumnType) -> ColumnType:
        """The cells of codes decide their role, as they would in the file."""
        if reason := _unusable(kind):
            return ColumnType(unusable=reason)
        return ColumnType(None if own in self._codes else STORED_AS[self._typed[own].type], kind.classes)

    def _found_codes(self) -> set[str]:
        """The numbers whose spelling says more than their value: 007, and where it is asked, 1.10 or true."""
        as_spelled = self._chosen.as_spelled
        numbers = (one for one in self._typed.values() if one.is_written and STORED_AS[one.type] == "number")
        doubtful = [
            one for one in numbers if not one.amount and (one.type == "integer" or one.name in as_spelled)
        ]
        codes = {
            one.name
            for one in doubtful
            if one.name in as_spelled and self._loader.source.table.spelling == Spelling()
        }
        doubtful = [as_text(one) for one in doubtful if one.name not in codes]
        for _, arrays in self._loader.runs(doubtful) if doubtful else ():
            are_padded = (pc.any(pc.match_substring_regex(array, _PADDED)).as_py() for array in arrays)
            codes |= {one.name for one in compress(doubtful, are_padded)}
        return codes


@dataclass(frozen=True)
class _Loader:
    source: TableSource
    rows: RowView
    columns: Mapping[str, TypedColumn]
    skips: bool

    def runs(
        self, columns: Sequence[TypedColumn], bad: list[DataError] | None = None
    ) -> Iterator[tuple[Indices, list[pa.Array]]]:
        return typed_runs(self.source.table, columns, self.rows, self.source.decoder.schema.na_values, bad)

    def arrays(self, names: Sequence[str]) -> list[pa.Array]:
        columns, bad = [self.columns[name] for name in names], list[DataError]()
        runs = [arrays for _, arrays in self.runs(columns, bad if self.skips else None)]
        if bad:
            first = min(bad, key=lambda error: (error.path, error.line, error.row))
            warn(f"The bad cells of a joined table are gaps. The first: {str(first).splitlines()[0]}")
        return [
            self._whole(column, parts) for column, parts in zip(columns, zip(*runs, strict=True), strict=True)
        ]

    def place(self, row: int) -> str:
        return place(*self.source.table.locations(self.rows.locate(np.array([row])))[0], None)

    def _whole(self, column: TypedColumn, parts: Sequence[pa.Array]) -> pa.Array:
        if column.type == "text" and sum(part.nbytes for part in parts) > _MOST_TEXT_BYTES:
            raise DataError(
                "a joined column is held in memory, and may have 2 GiB of text at most. Pass "
                f"drop=[{quoted(column.name, None)}].",
                path=self.source.name,
                column=column.name,
            )
        return pa.concat_arrays(of_one_type(parts))


def _unusable(kind: ColumnType) -> str:
    return (
        "it holds objects, or lists that sequences= does not name"
        if kind.stored == "object"
        else kind.unusable
    )
