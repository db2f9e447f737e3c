"""A source in memory whose rows reveal their own number, for tests of all that lies above the formats."""

from dataclasses import replace

import numpy as np
import torch

from rowfeed.arrays import Field, Ragged
from rowfeed.data.dataset import Dataset
from rowfeed.order.layout import Layout
from rowfeed.schema.parts import NumberColumn, Target, TextColumn
from rowfeed.schema.schema import Schema
from rowfeed.table.source import BadRow, Source


class NumberedSource(Source):
    """Row `r` has `x = [r, r + 1, ...]`, and `y = labels[r]`, or by default `r % classes`.

    With `classes=0` there is no label. With `text`, there are also `1 + r % 17` tokens, each `2 + r % 50`.
    With `augment`, the last column is a number below 1 that comes from the row's seed. `reads` lists the
    rows of every call to `read`.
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
        text=False,
        augment=False,
        name="numbered",
    ):
        self._options = {key: value for key, value in locals().items() if key != "self"}
        self._count, self._classes = count, classes if labels is None else int(np.max(labels)) + 1
        self._labels = None if labels is None else np.asarray(labels, np.int64)
        self.name, self.augments, self.reads = name, augment, []
        self.fingerprint = f"{name}-{count}"
        self.layout = layout or Layout((count,), (block_rows,), 4.0 * width)
        self.skipped = np.array(skipped, np.int64)
        self.bad_rows = [BadRow(name, row + 1, row, None, "marked as bad") for row in skipped]
        self.fields = {"numeric": Field(np.dtype(np.float32), (width,))}
        self.schema = Schema(numbers=tuple(NumberColumn(f"x{column}") for column in range(width)))
        if text:
            self.fields["text"] = Field(np.dtype(np.int32), (9,), ragged=True)
            column = TextColumn("text", "char", tuple(map(chr, range(65, 115))), vocab_size=52)
            self.schema = replace(self.schema, text=column)
        if self._classes:
            self.fields["y"] = Field(np.dtype(np.int64))
            target = Target(("y",), "classification", tuple(range(self._classes)))
            self.schema = replace(self.schema, target=target)

    def __len__(self):
        return self._count

    def read(self, rows, out, seeds=None):
        assert rows.dtype == np.int64
        assert (np.diff(rows) >= 0).all(), "rows must ascend"
        assert ((rows >= 0) & (rows < self._count)).all(), "rows must exist"
        assert not np.isin(rows, self.skipped).any(), "a skipped row was read"
        self.reads.append(rows.copy())
        out["numeric"][:] = rows[:, None] + np.arange(out["numeric"].shape[1])
        if self.augments:
            out["numeric"][:, -1] = (seeds % np.uint64(1 << 24)) / (1 << 24)
        if "text" in self.fields:
            lengths = 1 + rows % 17
            out["text"] = Ragged.packed(np.repeat(2 + rows % 50, lengths).astype(np.int32), lengths)
        if self._classes:
            out["y"][:] = self._label_of(rows)

    def records(self, rows, names=None):
        return [{name: self._column_of(name, row).item() for name in names or ("x0", "y")} for row in rows]

    def column(self, name, rows):
        return self._column_of(name, rows.locate(np.arange(len(rows))))

    def labels(self, rows):
        return self.column("y", rows)

    def without_augmentation(self):
        return NumberedSource(**{**self._options, "augment": False}) if self.augments else self

    def _label_of(self, rows):
        return rows % max(1, self._classes) if self._labels is None else self._labels[rows]

    def _column_of(self, name, rows):
        return self._label_of(rows) if name == "y" else rows + int(name[1:])


def numbered(count, **options):
    """A `Dataset` over a `NumberedSource`."""
    return Dataset(NumberedSource(count, **options))


def row_numbers(batch):
    """The rows that a batch from `numbered` holds."""
    x = batch[0] if isinstance(batch, tuple | list) else batch
    x = x if isinstance(x, torch.Tensor) else x["numeric"]
    return x[:, 0].long().tolist()


def rows_of(batches):
    """The rows of all these batches, in order."""
    return [row for batch in batches for row in row_numbers(batch)]
