"""Rows that are never scanned: a schema from a sample of them, and a decoder that expects bad ones."""

import warnings

import numpy as np

from rowfeed.arrays import Arrays, allocate, take
from rowfeed.errors import DataWarning
from rowfeed.schema.faults import Fault, FaultMessage
from rowfeed.schema.infer.options import ColumnChoices
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.schema import Schema
from rowfeed.table.bad_rows import OnError
from rowfeed.table.opening import open_table
from rowfeed.table.table import Table

SAMPLE_BYTES = 2 << 20


class SampledDecoder:
    """It pickles, and is safe on threads."""

    def __init__(self, sample: Table, choices: ColumnChoices, like: Schema | None) -> None:
        # Bad rows are reported when the stream reaches them, whether or not the sample held them.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipped ", DataWarning)
            source = open_table(sample, choices, like, OnError(skips=True, max_bad_fraction=1))
        self.decoder, self.schema, self.fields = source.decoder, source.decoder.schema, source.fields
        self.stored_row_bytes = source.layout.stored_row_bytes
        self._classes_are_sampled = like is None and choices.get("classes") is None

    def good_rows(self, cells: Cells) -> tuple[Arrays, list[tuple[int, FaultMessage]]]:
        """Their arrays, and each of the other rows with what is wrong with it."""
        count = len(cells.native)
        arrays = allocate(self.fields, count)
        faults = self.decoder.decode(cells, arrays)
        arrays = {name: arrays[name] for name in self.fields}
        if faults:
            arrays = take(arrays, np.delete(np.arange(count), [fault.row for fault in faults]))
        return arrays, [(fault.row, self._message(fault, cells)) for fault in faults]

    def _message(self, fault: Fault, cells: Cells) -> FaultMessage:
        message = self.decoder.message(fault, cells)
        if fault.problem != "unseen" or not self._classes_are_sampled:
            return message
        advice = "classes= to list them all, since a stream knows only those of its sample"
        return message._replace(advice=f"{advice}, or {message.advice}")
