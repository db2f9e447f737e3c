"""`Packing`: blocks of documents, in the form that a language model takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, forced_portable
from rowfeed.schema.features.feature import Feature


@dataclass(frozen=True)
class Packing(Feature, kind="packing"):
    """It alone makes the batches of its schema, whose text says what the documents' tokens are.

    A decoded block is its `tokens`, with no padding but with the one that its last label needs, and the
    places where documents begin. It is ragged, so that stored ids go from the buffer that they were read into
    straight into a batch. They may be uint16 there.
    """

    length: int
    whole: bool = False
    eos: int | None = None
    shifts: bool = True  # the labels, which are then `y`
    pad_id: int = 0

    @property
    def columns(self) -> list[str]:
        return []

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        sizes = {"tokens": self.length + 1, "begins": 1}
        return {name: Field(np.dtype(np.int32), (size,), ragged=True) for name, size in sizes.items()}

    def collate(self, arrays: Arrays) -> Arrays:
        # One allocation, since the allocator gives three back to the system, which then has to clear them.
        out = np.empty((3, len(arrays["tokens"]), self.length), np.int64)
        tokens, begins = (
            (rows.values, rows.starts, rows.lengths) for rows in map(arrays.__getitem__, ("tokens", "begins"))
        )
        _core.model_inputs(tokens, begins, self.pad_id, self.shifts, out, forced_portable())
        return {"input_ids": out[0], "position_ids": out[1], "y" if self.shifts else "labels": out[2]}

    def traits(self) -> dict[str, Any]:
        """A model may be given blocks of another length, or documents."""
        return {}
