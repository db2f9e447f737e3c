"""The other table of a join: its keys and columns, read when they are asked for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rowfeed.errors import DataError, place, quoted
from rowfeed.order.views import RowView
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.ops.expressions.expression import Kind
from rowfeed.schema.ops.lookup import Key, Lookup, key_name
from rowfeed.schema.ops.typed import STORED_AS, TypedColumn
from rowfeed.schema.ops.values import KINDS
from rowfeed.table.source import TableSource
from rowfeed.table.typed_columns import columns_of, typed_runs

_MOST_TEXT_BYTES = (1 << 31) - 1


class JoinedTable:
    """Ascending `rows` of a source. `keys` are its names for `on`, and `names` those that it adds.

    Those `as_text` are codes, even if they spell numbers. `stored` is JSON from which it can be opened again.
    """

    def __init__(
        self,
        source: TableSource,
        rows: RowView,
        on: Mapping[str, str],
        names: Mapping[str, str],
        as_text: Collection[str],
        stored: Any,
    ) -> None:
        """`on` has its own key for each of the main table's, and `names` its own name for each new one."""
        self._source, self._rows, self._on, self._names, self._stored = source, rows, on, names, stored
        types = source.table.columns
        usable = [name for name in names.values() if not types[name].unusable]
        judged = columns_of(source, "join", [*on.values(), *usable])
        self._typed = {one.name: _as_text(one) if one.name in as_text else one for one in judged}
        self._columns = {
            new: types[own]
            if types[own].unusable
            else ColumnType(STORED_AS[self._typed[own].type], types[own].classes)
            for new, own in names.items()
        }

    def lookup(self, kinds: Sequence[Kind | None]) -> Lookup:
        """Keys of two kinds, such as numbers and text, are compared as they are written."""
        ours = (KINDS[STORED_AS[self._typed[own].type]] for own in self._on.values())
        pairs = zip(self._on, kinds, ours, strict=True)
        return self.lookup_on([Key(name, kind not in (None, own)) for name, kind, own in pairs])

    def lookup_on(self, keys: Sequence[Key]) -> Lookup:
        columns = {new: self._typed[own] for new, own in self._names.items() if own in self._typed}
        for number, (key, own) in enumerate(zip(keys, self._on.values(), strict=True)):
            columns[key_name(number)] = _as_text(self._typed[own]) if key.as_text else self._typed[own]
        return Lookup(
            self._source.name, keys, self._columns, _Loader(self._source, self._rows, columns), self._stored
        )


class _Loader:
    def __init__(self, source: TableSource, rows: RowView, columns: Mapping[str, TypedColumn]) -> None:
        self._source, self._rows, self._columns = source, rows, columns

    def arrays(self, names: Sequence[str]) -> list[pa.Array]:
        columns, source = [self._columns[name] for name in names], self._source
        runs = [
            arrays
            for _, arrays in typed_runs(source.table, columns, self._rows, source.decoder.schema.na_values)
        ]
        return [
            self._whole(column, parts) for column, parts in zip(columns, zip(*runs, strict=True), strict=True)
        ]

    def place(self, row: int) -> str:
        return place(*self._source.table.locations(self._rows.locate(np.array([row])))[0], None)

    def _whole(self, column: TypedColumn, parts: Sequence[pa.Array]) -> pa.Array:
        if column.type == "text" and sum(part.nbytes for part in parts) > _MOST_TEXT_BYTES:
            raise DataError(
                "a joined column is held in memory, and may have 2 GiB of text at most. Pass "
                f"drop=[{quoted(column.name, None)}].",
                path=self._source.name,
                column=column.name,
            )
        is_mixed = len({part.type for part in parts}) > 1
        return pa.concat_arrays([part.cast(pa.float64(), safe=False) if is_mixed else part for part in parts])


def _as_text(column: TypedColumn) -> TypedColumn:
    return replace(column, type="text", date_format="", amount=None)
