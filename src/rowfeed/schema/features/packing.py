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

    A decoded block has the token after its last, too, and marks where each document `begins`. Padding is
    one more document, and is held as `~id` as is every token that is not learnt.
    """

    length: int
    whole: bool = False
    eos: int | None = None
    shifts: bool = True  # the labels, which are then `y`

    @property
    def columns(self) -> list[str]:
        return []

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        shape = (self.length + 1,)
        return {"tokens": Field(np.dtype(np.int32), shape), "begins": Field(np.dtype(np.uint8), shape)}

    def collate(self, arrays: Arrays) -> Arrays:
        # One allocation, since the allocator gives three back to the system, which then has to clear them.
        ids, positions, labels = np.empty((3, len(arrays["tokens"]), self.length), np.int64)
        blocks = arrays["tokens"], arrays["begins"], self.shifts
        _core.model_inputs(*blocks, ids, positions, labels, forced_portable())
        return {"input_ids": ids, "position_ids": positions, "y" if self.shifts else "labels": labels}

    def traits(self) -> dict[str, Any]:
        """A model may be given blocks of another length, or documents."""
        return {}
