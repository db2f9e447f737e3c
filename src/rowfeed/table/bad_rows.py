"""Finding the rows that a schema cannot encode, and saying what is wrong with them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rowfeed.arrays import Arrays, Indices, allocate
from rowfeed.errors import DataError, counted, place
from rowfeed.order.views import RowView
from rowfeed.schema.encoder import TableEncoder
from rowfeed.schema.faults import Fault, FaultMessage, row_message
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import TableSummary
from rowfeed.table.source import BadRow
from rowfeed.table.table import Cells, RowLocation, Table
from rowfeed.threads import ordered_map

MAX_BAD_FRACTION = 0.05
_EXPLAINED_AT_ONCE = 4096


def faults_in(cells: Cells, encoder: TableEncoder, out: Arrays) -> list[Fault]:
    """Encode into `out`. Returns each bad row's first fault, in row order."""
    faults = encoder.encode(cells.rows, out)
    return (
        sorted({fault.row: fault for fault in (*faults, *cells.faults)}.values()) if cells.faults else faults
    )


def message_of(fault: Fault, cells: Cells, encoder: TableEncoder) -> FaultMessage:
    return row_message(fault, cells.fields) if fault.column < 0 else encoder.message(fault)


class LocatedFault(NamedTuple):
    place: RowLocation
    message: FaultMessage

    def error(self) -> DataError:
        return self.message.error(*self.place)


class Checker:
    """Encodes only the columns that can have a fault."""

    def __init__(self, stored: Table, schema: Schema, positions: dict[str, int]) -> None:
        self._stored, self._schema = stored, replace(schema, categories=(), text=None)
        self._encoder = TableEncoder(self._schema, positions)

    def bad_rows(self, facts: TableSummary, everything: RowView, *, first_only: bool) -> Indices:
        """The summary says which rows to try first. Only if one of those is bad are all the rows read."""
        suspects, conclusive = self._suspects(facts)
        found = np.union1d(self._bad_among(suspects), self._stored.broken)
        if conclusive and (first_only or len(found) == len(self._stored.broken)):
            return found
        return np.union1d(found, self._all_bad(everything))

    def explain(self, rows: Indices) -> list[LocatedFault]:
        """Bad rows are read again for their reasons, so that millions of them cost 8 bytes each."""
        messages = [row_message(Fault(0, -1, "totals", ""), 0)] * len(rows)
        for index, fault, cells in self._faults(rows):
            messages[index] = message_of(fault, cells, self._encoder)
        return [LocatedFault(*pair) for pair in zip(self._stored.places(rows), messages, strict=True)]

    def _suspects(self, facts: TableSummary) -> tuple[Indices, bool]:
        """Rows that stand for each odd kind of cell and each label, and whether any fault shows in them."""
        rows, conclusive, target = [], True, self._schema.target
        for name in self._schema.used_columns:
            column = facts[name]
            rows += [
                seen.row
                for seen in (column.blanks, column.markers, column.words, column.infinite)
                if seen.cells
            ]
            if target and name in target.names:
                rows += column.first_rows
                by_lookup = target.task == "classification" or target.label_map
                out_of_range = target.task == "multilabel" and (column.low < 0 or column.high > 1)
                conclusive &= column.has_values or not (by_lookup or out_of_range)
            elif name == self._schema.weight:
                conclusive &= column.low >= 0
        for number in self._schema.numbers if self._schema.standardize else ():
            extremes = (
                np.array([facts[number.name].low, facts[number.name].high]) - number.origin - number.mean
            )
            conclusive &= not facts[number.name].numbers or bool(abs(extremes).max() < 1e38 * number.std)
        return np.unique(np.array(rows, np.int64)), conclusive

    def _all_bad(self, everything: RowView) -> Indices:
        def compute() -> bytes:
            runs = ordered_map(self._bad_among, self._stored.runs(everything), self._stored.threads)
            return b"".join(rows.tobytes() for rows in runs)

        key = [self._schema.digest, self._encoder.positions]
        return np.frombuffer(self._stored.remembered("bad-rows", key, compute), np.int64)

    def _bad_among(self, rows: Indices) -> Indices:
        return rows[[index for index, _, _ in self._faults(rows)]]

    def _faults(self, rows: Indices) -> Iterator[tuple[int, Fault, Cells]]:
        done, fields = 0, self._encoder.fields()
        for cells in self._stored.cells(rows, self._encoder.columns):
            for fault in faults_in(cells, self._encoder, allocate(fields, len(cells.rows))):
                yield done + fault.row, fault, cells
            done += len(cells.rows)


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


def skipping_report(first: LocatedFault, bad: int, rows: int, max_bad_fraction: float) -> str:
    """The warning for skipped rows. Raises where they are too many."""
    if bad > max_bad_fraction * rows or bad == rows:
        reason = (
            f"{first.message.reason}\n{bad:,} of {counted(rows, 'row')} are bad ({bad / rows:.1%}), "
            f"and max_bad_fraction={max_bad_fraction} allows fewer."
        )
        remedy = first.message.advice.partition('on_error="skip"')[0].removesuffix(", or ").rstrip(".")
        advice = f"a larger max_bad_fraction= to skip them all{', or ' * bool(remedy)}{remedy}."
        raise first.message._replace(reason=reason, advice=advice, note="").error(*first.place)
    return (
        f"Skipped {counted(bad, 'bad row')} of {rows:,}; data.bad_rows lists them. The first: "
        f"{place(*first.place, first.message.column)}: {first.message.reason}"
    )
