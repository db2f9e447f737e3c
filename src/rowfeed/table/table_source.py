"""The `Source` of every table: stored rows, read through a schema."""

import json
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, Indices, Ragged, allocate, concatenate, sliced
from rowfeed.order.views import RowView
from rowfeed.schema.encoder import TableEncoder
from rowfeed.schema.infer.roles import Role
from rowfeed.schema.infer.statistics import Fitter
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.records import value_at
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import SummaryRequest, TableSummary
from rowfeed.schema.values import Spelling, conventions
from rowfeed.table.bad_rows import faults_in, message_of
from rowfeed.table.source import BadRow, Source
from rowfeed.table.table import Table
from rowfeed.threads import ordered_map

_EXACT_WHOLE = 2.0**53


@dataclass(frozen=True)
class Report:
    """What opening a table found. `roles` has every column, and `facts` those that were looked at."""

    description: Mapping[str, Any]
    roles: Mapping[str, Role]
    facts: TableSummary


@dataclass(frozen=True)
class Refit:
    """How to take the statistics again from some of the rows."""

    fitter: Fitter
    summary_request: SummaryRequest


class TableSource(Source):
    """`report` stays in the process that opened the table."""

    report: Report | None = None

    def __init__(
        self,
        stored: Table,
        columns: ColumnNames,
        schema: Schema,
        positions: dict[str, int],
        *,
        skipped: Indices,
        bad_rows: Sequence[BadRow],
        refit: Refit | None,
    ) -> None:
        self._stored, self._columns, self.positions, self._refit = stored, columns, positions, refit
        self.name, self.skipped, self.bad_rows = columns.path, skipped, bad_rows
        self.files, self.fingerprint, self.layout = stored.files, stored.fingerprint, stored.layout
        self.identity = json.dumps([stored.key, positions])
        self.concurrency = stored.files[0].concurrency if stored.files else 0
        self._adopt(schema)

    def __len__(self) -> int:
        return len(self._stored)

    def read(self, rows: Indices, out: Arrays, seeds: NDArray[np.uint64] | None = None) -> None:
        self._encode(self._encoder, rows, out)

    def records(self, rows: Indices, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        if names is None:
            return self._stored.records(rows)
        columns = [self._columns.positions[name] for name in self._columns.resolve("keep", names)]
        records = self._stored.records_with(rows, columns)
        keys = {name: self._record_key(name) for name in names}
        return [{name: value_at(record, key) for name, key in keys.items()} for record in records]

    def column(self, name: str, rows: RowView) -> NDArray[Any]:
        """Whole numbers come as int64, other numbers as float64 with NaN for gaps, and text as strings."""
        names = self._columns.resolve("column", name)
        if len(names) > 1:
            return np.stack([self.column(inner, rows) for inner in names], axis=1)
        position, schema = self._columns.positions[names[0]], self.schema
        gaps = conventions(schema.na_values, Spelling(schema.decimal, schema.thousands))

        def read(run: Indices, kind: str) -> Any:
            parts = [getattr(p.rows, kind)(position, gaps) for p in self._stored.cells(run, [position])]
            return None if any(part is None for part in parts) else np.concatenate(parts)

        is_category = any(self.positions[category] == position for category in schema.categorical)
        numbers: NDArray[np.float64] | None = (
            None if is_category else self._collect(rows, lambda run: read(run, "numbers"))
        )
        if numbers is not None and (numbers != np.floor(numbers)).any():
            return numbers
        if numbers is not None and (abs(numbers) < _EXACT_WHOLE).all():
            return numbers.astype(np.int64)
        texts: NDArray[np.str_] = self._collect(rows, lambda run: read(run, "texts"))
        if numbers is None:
            return texts
        try:
            return texts.astype(np.int64)  # beyond 2^53 only the digits are exact
        except (ValueError, OverflowError):
            return texts if np.char.isdigit(texts).all() else numbers

    def labels(self, rows: RowView) -> NDArray[Any]:
        labels_only = replace(self.schema, numbers=(), categories=(), text=None, weight=None)
        encoder = TableEncoder(labels_only, self.positions)

        def read(run: Indices) -> Any:
            out = allocate(encoder.fields(), len(run))
            self._encode(encoder, run, out)
            return out["y"]

        labels: NDArray[Any] = self._collect(rows, read) if len(rows) else read(np.empty(0, np.int64))
        return labels

    def fitted(self, rows: RowView) -> Self:
        if self._refit is None or not len(rows):
            return self
        summary_request, refitted = self._refit.summary_request, copy(self)
        refitted._adopt(
            self._refit.fitter.fit(
                self.schema, summary_request.facts(self._stored.summarize(rows, summary_request))
            )
        )
        return refitted

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "report"}

    def _adopt(self, schema: Schema) -> None:
        self.schema, self._encoder = schema, TableEncoder(schema, self.positions)
        self.fields = self._encoder.fields(self.layout.stored_row_bytes)

    def _encode(self, encoder: TableEncoder, rows: Indices, out: Arrays) -> None:
        fixed = {name: array for name, array in out.items() if name != "text"}
        done, texts = 0, []
        for cells in self._stored.cells(rows, encoder.columns):
            part = sliced(fixed, done, done + len(cells.rows))
            for fault in faults_in(cells, encoder, part):
                (place,) = self._stored.places(rows[done + fault.row :][:1])
                raise message_of(fault, cells, encoder).error(*place)
            texts.append({"text": part.get("text")})
            done += len(cells.rows)
        if encoder.encoding.text:
            empty = Ragged.packed(np.empty(0, self.fields["text"].dtype), np.empty(0, np.int64))
            out["text"] = concatenate(texts)["text"] if texts else empty

    def _collect(self, rows: RowView, read: Callable[[Indices], Any]) -> Any:
        """`read` over rows in any order, joined; None as soon as `read` gives that."""
        ordered = rows.in_file_order()
        parts = []
        for part in ordered_map(read, self._stored.runs(ordered), self._stored.threads):
            if part is None:
                return None
            parts.append(part)
        values = np.concatenate(parts) if parts else np.empty(0)
        return values if rows.ascending else values[ordered.rank(rows.rows())]

    def _record_key(self, name: str) -> str:
        names = self._columns.resolve("keep", name)
        return names[0] if len(names) == 1 and not names[0].startswith((f"{name}[", f"{name}.")) else name
