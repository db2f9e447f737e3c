"""Finding the rows that a schema cannot encode, and saying what is wrong with them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rowfeed.errors import DataError, counted, place
from rowfeed.formats.source import BadRow, Selection
from rowfeed.formats.table import Piece, Place, StoredRows
from rowfeed.schema.arrays import Arrays, Indices, allocate
from rowfeed.schema.encoder import TableEncoder
from rowfeed.schema.faults import Complaint, Fault, row_complaint
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import Facts
from rowfeed.threads import ordered_map

MAX_BAD_FRACTION = 0.05
_EXPLAINED_AT_ONCE = 4096


def faults_in(piece: Piece, encoder: TableEncoder, out: Arrays) -> list[Fault]:
    """Encode into `out`. Returns each bad row's first fault, in row order."""
    faults = encoder.encode(piece.rows, out)
    return (
        sorted({fault.row: fault for fault in (*faults, *piece.faults)}.values()) if piece.faults else faults
    )


def complaint_of(fault: Fault, piece: Piece, encoder: TableEncoder) -> Complaint:
    return row_complaint(fault, piece.fields) if fault.column < 0 else encoder.complaint(fault)


class GoodRows:
    """All rows but those `skipped`, as a `Selection`."""

    def __init__(self, count: int, skipped: Indices, key: str) -> None:
        self.key, self._count = key, count - len(skipped)
        self._good_before = skipped - np.arange(len(skipped))

    def __len__(self) -> int:
        return self._count

    def locate(self, indices: Indices) -> Indices:
        return indices + self._good_before.searchsorted(indices, "right")


class Finding(NamedTuple):
    place: Place
    complaint: Complaint

    def error(self) -> DataError:
        return self.complaint.error(*self.place)


class Checker:
    """Encodes only the columns that can have a fault."""

    def __init__(self, stored: StoredRows, schema: Schema, positions: dict[str, int]) -> None:
        self._stored, self._schema = stored, replace(schema, categories=(), text=None)
        self._encoder = TableEncoder(self._schema, positions)

    def bad_rows(self, facts: Facts, everything: Selection, *, first_only: bool) -> Indices:
        """The summary says which rows to try first. Only if one of those is bad are all the rows read."""
        suspects, conclusive = self._suspects(facts)
        found = np.union1d(self._bad_among(suspects), self._stored.broken)
        if conclusive and (first_only or len(found) == len(self._stored.broken)):
            return found
        return np.union1d(found, self._all_bad(everything))

    def explain(self, rows: Indices) -> list[Finding]:
        """Bad rows are read again for their reasons, so that millions of them cost 8 bytes each."""
        complaints = [row_complaint(Fault(0, -1, "totals", ""), 0)] * len(rows)
        for index, fault, piece in self._faults(rows):
            complaints[index] = complaint_of(fault, piece, self._encoder)
        return [Finding(*pair) for pair in zip(self._stored.places(rows), complaints, strict=True)]

    def _suspects(self, facts: Facts) -> tuple[Indices, bool]:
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

    def _all_bad(self, everything: Selection) -> Indices:
        def compute() -> bytes:
            runs = ordered_map(self._bad_among, self._stored.runs(everything), self._stored.threads)
            return b"".join(rows.tobytes() for rows in runs)

        key = [self._schema.digest, self._encoder.positions]
        return np.frombuffer(self._stored.remembered("bad-rows", key, compute), np.int64)

    def _bad_among(self, rows: Indices) -> Indices:
        return rows[[index for index, _, _ in self._faults(rows)]]

    def _faults(self, rows: Indices) -> Iterator[tuple[int, Fault, Piece]]:
        done, fields = 0, self._encoder.fields()
        for piece in self._stored.pieces(rows, self._encoder.columns):
            for fault in faults_in(piece, self._encoder, allocate(fields, len(piece.rows))):
                yield done + fault.row, fault, piece
            done += len(piece.rows)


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


def skipping_report(first: Finding, bad: int, rows: int, max_bad_fraction: float) -> str:
    """The warning for skipped rows. Raises where they are too many."""
    if bad > max_bad_fraction * rows or bad == rows:
        reason = (
            f"{first.complaint.reason}\n{bad:,} of {counted(rows, 'row')} are bad ({bad / rows:.1%}), "
            f"and max_bad_fraction={max_bad_fraction} allows fewer."
        )
        remedy = first.complaint.advice.partition('on_error="skip"')[0].removesuffix(", or ").rstrip(".")
        advice = f"a larger max_bad_fraction= to skip them all{', or ' * bool(remedy)}{remedy}."
        raise first.complaint._replace(reason=reason, advice=advice, note="").error(*first.place)
    return (
        f"Skipped {counted(bad, 'bad row')} of {rows:,}; data.bad_rows lists them. The first: "
        f"{place(*first.place, first.complaint.column)}: {first.complaint.reason}"
    )
