"""A schema's joined and derived columns, for dicts that have only the raw ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from rowfeed.schema.amounts import Amount
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.ops.ops import Ops, OpsRequest
from rowfeed.schema.ops.preparation import Preparation
from rowfeed.schema.records import record_cells
from rowfeed.schema.values import Spelling


class RecordOps:
    def __init__(
        self, preparation: Preparation, used: Sequence[str], na_values: Sequence[str], spelling: Spelling
    ) -> None:
        self._typed, self._spelling = {one.name: one for one in preparation.inputs}, spelling
        own = ColumnNames(dict.fromkeys(self._typed, ColumnType()), "")
        self._ops = Ops(OpsRequest().after(preparation, used, used), own, self._typed, na_values, spelling)
        self._columns = [at for at, value in self._ops.added.items() if value.name in used]

    def __call__(self, records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        evaluation, typed = self._ops.evaluation(self._columns), self._typed
        names = [name if at in evaluation.positions else None for at, name in enumerate(typed)]
        filled = [{**{n: None for n in typed if n not in names}, **r} for r in records]
        amounts = {
            n: c.amount or Amount(self._spelling.decimal) for n, c in typed.items() if c.type != "text"
        }
        found = evaluation(
            record_cells(
                filled, [*typed], amounts, {n: c.date_format for n, c in typed.items()}, self._spelling
            )
        )
        return self._ops.with_added(records, self._columns, found)
