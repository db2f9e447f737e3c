"""The `known=` columns of a forecast's future, from a table of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.data.windows.keys import as_key
from rowfeed.data.windows.source import HeldRows, WindowSource
from rowfeed.data.windows.values import known_values
from rowfeed.errors import DataError
from rowfeed.schema.features.tabular import Tabular
from rowfeed.schema.features.windows import WindowColumns
from rowfeed.schema.ops.typed import of_one_type, spelled
from rowfeed.table.source import TableSource, gathered_rows
from rowfeed.table.typed_columns import columns_of, typed_runs


@dataclass(frozen=True, eq=False)
class PlannedSource(WindowSource):
    """Forecasts whose future is `planned_rows`, `[windows, future]`, of the table `plans`."""

    plans: TableSource = field(kw_only=True)
    planned_rows: Indices = field(kw_only=True)

    @property
    def key(self) -> str:
        return repr([super().key, self.plans.key])

    def hold(self, windows: Indices, names: list[str]) -> HeldRows:
        past = self.options.past
        records = self.file.at(self.starts.of(windows)[:, None] + np.arange(self.span).clip(max=past - 1))
        records["known"][:, past:] = self._known[windows]
        arrays = {name: np.ascontiguousarray(records.ravel()[name]) for name in names}
        return HeldRows(arrays, self.span * np.arange(len(windows)))

    @cached_property
    def _known(self) -> NDArray[np.float32]:
        """In the plans' own spelling, and with the statistics that the windows have now."""
        wanted, decoder = _known_columns(self), self.plans.decoder
        pairs = zip(wanted.numbers, decoder.schema.numbers, strict=True)
        numbers = tuple(replace(column, date_format=own.date_format) for column, own in pairs)
        decoder = decoder.of([replace(wanted, numbers=numbers)])
        decoded = gathered_rows(replace(self.plans, decoder=decoder), self.planned_rows.ravel())
        return known_values(self.options.known, decoder.schema, decoded).reshape(*self.planned_rows.shape, -1)


def open_plans(given: Any, source: WindowSource) -> TableSource:
    """A file or a frame with a row for each series and future time. It needs no other columns."""
    options = source.options
    if not options.known:
        raise ValueError("plans= gives the future of the known= columns, and these windows have none.")
    if options.time is None or options.step == "row":
        raise ValueError('plans= is matched by time, so the windows need time=, and a step other than "row".')
    keys = WindowColumns((*options.series, options.time), None, options.known)
    like = source.origin.decoder.schema.with_features([_known_columns(source), keys])
    # Only the readers can open a table, and they lie above this folder.
    plans: TableSource = import_module("rowfeed.readers.joins").opened(given, like=like).origin
    return plans


def rows_with(plans: TableSource, keys: Mapping[str, pa.Array]) -> Indices:
    """The row that has each of these series and times, or -1."""
    table, (*series, time) = plans.table, keys
    columns = [as_key(table, column) for column in columns_of(plans, "series", series)] if series else []
    columns += columns_of(plans, "time", [time])
    runs, parts = zip(*typed_runs(table, columns, plans.usable, plans.decoder.schema.na_values), strict=True)
    rows = np.concatenate(runs)
    own = _joined([pa.concat_arrays(of_one_type(column)) for column in zip(*parts, strict=True)])
    firsts = pc.index_in(own, own, skip_nulls=True).fill_null(len(own)).to_numpy()
    if len(repeats := np.flatnonzero(firsts < np.arange(len(own)))):
        ((path, line, row),) = table.locations(rows[repeats[:1]])
        problem = "an earlier row has this series and time too. Plans need one row for each."
        raise DataError(problem, path=path, line=line, row=row)
    found: Indices = pc.index_in(_joined([*keys.values()]), own).fill_null(-1).to_numpy()
    return np.append(rows, -1)[found]


def _known_columns(source: WindowSource) -> Tabular:
    tabular, known = source.origin.decoder.schema.tabular, source.options.known
    numbers = tuple(column for column in tabular.numbers if column.name in known)
    categories = tuple(column for column in tabular.categories if column.name in known)
    return replace(tabular, numbers=numbers, categories=categories)


def _joined(columns: Sequence[pa.Array]) -> pa.Array:
    """Keys are compared as text, since one file may store as numbers what the other spells."""
    return pc.binary_join_element_wise(*map(spelled, columns), "\0")
