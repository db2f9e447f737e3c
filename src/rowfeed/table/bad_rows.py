"""Finding the rows that a schema cannot encode, and saying what is wrong with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rowfeed.arrays import Indices, allocate
from rowfeed.errors import DataError, counted, place
from rowfeed.order.views import RowView
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import Fault, FaultMessage, row_message
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.summaries import TableSummary
from rowfeed.table.file_columns import decoding_pass, files_key
from rowfeed.table.table import RowLocation, Table

MAX_BAD_FRACTION = 0.05
_EXPLAINED_AT_ONCE = 4096


class BadRow(NamedTuple):
    """A row that `on_error="skip"` left out. `row` counts from 0 within its file."""

    path: str
    line: int | None
    row: int | None
    column: str | None
    reason: str


@dataclass(frozen=True)
class OnError:
    skips: bool
    max_bad_fraction: float


class LocatedFault(NamedTuple):
    location: RowLocation
    message: FaultMessage

    def error(self) -> DataError:
        return self.message.error(*self.location)


def located(fault: Fault, location: RowLocation, message: FaultMessage) -> LocatedFault:
    """A cell that is a file of its own is found by its path, and not by the line that lists it."""
    return LocatedFault(RowLocation(fault.path, None, location.row) if fault.path else location, message)


class Checker:
    """Decodes only what can have a fault."""

    def __init__(self, table: Table, decoder: Decoder, skips: bool) -> None:
        self._table, self._skips = table, skips
        decodes = skips and not table.is_sample  # a stream meets its broken files as it goes
        self._decoder = decoder.of(
            feature.for_checking(decodes if feature.media_columns else skips)
            for feature in decoder.schema.features
        )
        self._schema = self._decoder.schema

    def bad_rows(self, facts: TableSummary, everything: RowView) -> Indices:
        """The summary says which rows to try first. Only if one of those is bad are all the rows read."""
        suspects, conclusive = self._suspects(facts)
        suspects = everything.locate(suspects) if conclusive else suspects[:0]
        found = np.union1d(self._bad_among(suspects), self._table.broken)
        if conclusive and (not self._skips or len(found) == len(self._table.broken)):
            return found
        return np.union1d(found, self._all_bad(everything))

    def explain(self, rows: Indices) -> list[LocatedFault]:
        """Bad rows are read again for their reasons, so that millions of them cost 8 bytes each."""
        totals = row_message(Fault(0, -1, "totals", ""), 0)  # the one fault that no row shows by itself
        found = [LocatedFault(location, totals) for location in self._table.locations(rows)]
        for index, fault, cells in self._faults(rows):
            found[index] = located(fault, found[index].location, self._decoder.message(fault, cells))
        return found

    def _suspects(self, facts: TableSummary) -> tuple[Indices, bool]:
        """Rows that stand for each odd kind of cell and each label, and whether any fault shows in them."""
        rows, conclusive, target = [], True, self._schema.target
        for name in self._schema.used_columns:
            if (column := facts.get(name)) is None:
                conclusive = False  # pictures and tensors have no summary
                continue
            odd_kinds = column.blanks, column.markers, column.words, column.infinite, column.bad_lists
            rows += [kind.row for kind in odd_kinds if kind.cells]
            if target and name in target.names:
                rows += column.first_rows
                out_of_range = target.task == "multilabel" and (column.low < 0 or column.high > 1)
                conclusive &= column.has_values or not (target.is_looked_up or out_of_range)
            elif name == self._schema.weight:
                conclusive &= column.low >= 0
        numbers = [*self._schema.numbers, *(one.number for one in self._schema.sequences if one.number)]
        for number in numbers if self._schema.standardize else ():
            column = facts[number.name]
            extremes = np.array([column.low, column.high]) - number.origin - number.mean
            conclusive &= not column.numbers or bool(abs(extremes).max() < 1e38 * number.std)
        return np.unique(np.array(rows, np.int64)), conclusive

    def _all_bad(self, everything: RowView) -> Indices:
        def of_run(run: Indices) -> bytes:
            return self._bad_among(run).tobytes()

        runs = decoding_pass(self._table, self._decoder, of_run, everything, bytes, bytes)
        key = [self._schema.digest, self._decoder.positions, everything.key]
        key += files_key(self._table, self._decoder)
        columns = self._decoder.columns
        found = self._table.remembered("bad-rows", key, columns, lambda: b"".join(runs.results()), runs)
        return np.frombuffer(found, np.int64)

    def _bad_among(self, rows: Indices) -> Indices:
        return rows[[index for index, _, _ in self._faults(rows)]]

    def _faults(self, rows: Indices) -> Iterator[tuple[int, Fault, Cells]]:
        done, fields = 0, self._decoder.fields()
        for cells in self._table.cells(rows, self._decoder.columns):
            for fault in self._decoder.decode(cells, allocate(fields, len(cells.native))):
                yield done + fault.row, fault, cells
            done += len(cells.native)


class BadRows(Sequence[BadRow]):
    """The skipped rows, each explained when it is asked for."""

    def __init__(self, checker: Checker, rows: Indices) -> None:
        self._checker, self._rows = checker, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        rows, order = np.unique(self._rows[index], return_inverse=True)
        found = [BadRow(*where, why.column, why.reason) for where, why in self._checker.explain(rows)]
        return [found[place] for place in order] if isinstance(index, slice) else found[0]

    def __iter__(self) -> Iterator[BadRow]:
        for start in range(0, len(self), _EXPLAINED_AT_ONCE):
            yield from self[start : start + _EXPLAINED_AT_ONCE]

    def __repr__(self) -> str:
        return repr(self[:10]) if len(self) <= 10 else f"{repr(self[:10])[:-1]}, and {len(self) - 10:,} more]"


def skipping_report(first: LocatedFault, bad: int, rows: int, allowed: float, noun: str = "row") -> str:
    """The warning for skipped rows. Raises where they are too many."""
    if bad > allowed * rows or bad == rows:
        reason = (
            f"{first.message.reason}\n{bad:,} of {counted(rows, noun)} are bad ({bad / rows:.1%}), "
            f"and max_bad_fraction={allowed} allows fewer."
        )
        remedy = first.message.other_advice
        advice = f"a larger max_bad_fraction= to skip them all{', or ' * bool(remedy)}{remedy}."
        raise first.message._replace(reason=reason, advice=advice, note="").error(*first.location)
    return (
        f"Skipped {counted(bad, f'bad {noun}')} of {rows:,}; data.bad_rows lists them. The first: "
        f"{place(*first.location, first.message.column)}: {first.message.reason}"
    )
