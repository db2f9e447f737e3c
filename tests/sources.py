"""A table in memory whose rows reveal their own number, for tests of all that lies above the formats."""

from dataclasses import dataclass

import numpy as np
import torch

from rowfeed.arrays import Ragged
from rowfeed.data.dataset import Dataset
from rowfeed.order.layout import Layout
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.tabular import NumberColumn
from rowfeed.schema.features.target import Target
from rowfeed.schema.features.text import Text
from rowfeed.schema.ops.cells import Cells, ColumnType, native_rows, number_cells, text_cells
from rowfeed.schema.schema import Schema
from rowfeed.table.bad_rows import BadRow
from rowfeed.table.source import TableSource
from rowfeed.table.table import RowLocation, Table


class NumberedTable(Table):
    """Row `r` has `x0, x1, ... = r, r + 1, ...`, and `y = labels[r]`, or by default `r % classes`.

    Its `text` has `1 + r % 17` letters, each the token `2 + r % 50`. `reads` lists the rows of every request
    for all the features.
    """

    def __init__(
        self,
        count,
        *,
        width=3,
        classes=2,
        labels=None,
        block_rows=16,
        layout=None,
        skipped=(),
        name="numbered",
    ):
        self._count, self.classes = count, classes if labels is None else int(np.max(labels)) + 1
        self._labels = None if labels is None else np.asarray(labels, np.int64)
        self.name, self.width, self.skipped, self.reads = name, width, np.array(skipped, np.int64), []
        self.fingerprint = f"{name}-{count}"
        self.layout = layout or Layout((count,), (block_rows,), 4.0 * width)
        self.columns = dict.fromkeys([*(f"x{k}" for k in range(width)), "y", "text"], ColumnType())

    def __len__(self):
        return self._count

    def cells(self, rows, columns):
        assert rows.dtype == np.int64
        assert (np.diff(rows) >= 0).all(), "rows must ascend"
        assert ((rows >= 0) & (rows < self._count)).all(), "rows must exist"
        assert not np.isin(rows, self.skipped).any(), "a skipped row was read"
        if 0 in columns:
            self.reads.append(rows.copy())
        native = [self._native(rows, at) if at in columns else None for at in range(len(self.columns))]
        yield Cells(native_rows(native, len(rows), self.spelling))

    def records(self, rows, columns=None):
        columns, names = (0, self.width) if columns is None else columns, list(self.columns)
        return [{names[at]: self.stored_values(row, at).item() for at in columns} for row in rows]

    def locations(self, rows):
        return [RowLocation(self.name, row + 1, row) for row in rows.tolist()]

    def stored_values(self, rows, column):
        if column < self.width:
            return rows + column
        return rows % max(1, self.classes) if self._labels is None else self._labels[rows]

    def _native(self, rows, column):
        if column <= self.width:
            return number_cells(self.stored_values(rows, column))
        lengths = 1 + rows % 17
        return text_cells(Ragged.packed(np.repeat(65 + rows % 50, lengths).astype(np.uint8), lengths))


@dataclass(frozen=True)
class Noise(Feature, kind="noise"):
    """Puts a number below 1, which comes from the row's seed, in place of the last numeric column."""

    columns = ()

    def fields(self, stored_row_bytes):
        return {}

    def traits(self):
        return {}

    def decode(self, cells, positions, out, seeds):
        if seeds is not None:
            out["numeric"][:, -1] = (seeds % np.uint64(1 << 24)) / (1 << 24)
        return []


def numbered(count, *, text=False, augment=False, refit=None, table=NumberedTable, **options):
    """A `Dataset` over a `NumberedTable`. With `classes=0` there is no label."""
    table = table(count, **options)
    classes = tuple(range(table.classes))
    schema = Schema(
        numbers=tuple(NumberColumn(f"x{column}") for column in range(table.width)),
        text=Text("text", "char", tuple(map(chr, range(65, 115))), vocab_size=52) if text else None,
        target=Target(("y",), "classification", classes, tuple(map(float, classes))) if classes else None,
        features=[Noise()] if augment else [],
    )
    bad_rows = [BadRow(*place, None, "marked as bad") for place in table.locations(table.skipped)]
    decoder = Decoder(schema, table.column_names.positions)
    return Dataset(TableSource(table, decoder, table.fingerprint, table.skipped, bad_rows, refit, augment))


def row_numbers(batch):
    """The rows that a batch from `numbered` holds."""
    x = batch[0] if isinstance(batch, tuple | list) else batch
    x = x if isinstance(x, torch.Tensor) else x["numeric"]
    return x[:, 0].long().tolist()


def rows_of(batches):
    """The rows of all these batches, in order."""
    return [row for batch in batches for row in row_numbers(batch)]
