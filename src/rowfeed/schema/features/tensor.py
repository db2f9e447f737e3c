"""A row of an HDF5 or NPY array, handed on as it is stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rowfeed.arrays import Arrays, Field, Seeds
from rowfeed.schema.faults import Fault
from rowfeed.schema.features.feature import Feature, Positions
from rowfeed.schema.ops.cells import Cells


@dataclass(frozen=True)
class Tensor(Feature, kind="tensor"):
    """Gives `array`, `[N, *shape]` in the NumPy type `dtype`."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    unpacked: bool = False  # whether an array's scale, offset and fill value are applied

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def fields(self, stored_row_bytes: float) -> dict[str, Field]:
        return {"array": Field(np.dtype(self.dtype), self.shape)}

    def decode(self, cells: Cells, positions: Positions, out: Arrays, seeds: Seeds) -> list[Fault]:
        cells.values(positions[self.name], out["array"])
        return []

    def for_checking(self, skips: bool) -> None:
        return None

    def traits(self) -> dict[str, Any]:
        return {"the arrays": (self.dtype, *self.shape), "unpack=": self.unpacked}
