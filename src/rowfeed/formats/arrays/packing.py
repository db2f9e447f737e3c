"""Arrays whose attributes say what the stored values stand for, as netCDF's do."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.errors import printable, quoted, warn
from rowfeed.formats.arrays.stored import StoredArray

_GAPS = ("_FillValue", "missing_value")
# Each attribute, with the value at which it changes nothing.
_NEUTRAL = {"scale_factor": 1, "add_offset": 0, "_Unsigned": 0} | dict.fromkeys(_GAPS, np.nan)


def packing_attributes(attributes: Mapping[str, Any], dtype: np.dtype[Any]) -> dict[str, list[float]]:
    """Those of an array's attributes that change what its values mean."""
    found = {}
    for name, neutral in _NEUTRAL.items() if dtype.kind in "iuf" else ():
        with suppress(KeyError, OSError, TypeError, ValueError):
            values = np.ravel(attributes[name])
            if name == "_Unsigned":
                values = np.ravel(dtype.kind == "i" and "true" in str(values).lower())
            values = values if values.dtype.kind in "iu" else values.astype(np.float64)
            if own := [value for value in values.tolist() if value == value and value != neutral]:
                found[name] = own
    return found


def doubt_packing(arrays: Sequence[StoredArray], is_alike: bool) -> None:
    """`is_alike` says that `like=` has settled the matter."""
    if array := next((array for array in arrays if array.attributes), None):
        shown = ", ".join(f"{name}={values[0]:g}" for name, values in array.attributes.items())
        where = "to the training data " * is_alike
        warn(
            f"{printable(array.file.name)}: {quoted(array.name)} has the attributes {shown}, and is read as "
            f"it is stored, without them. Pass unpack=True {where}for the values that it stands for, "
            "with NaN for gaps, or unpack=False for the stored ones."
        )


def unpacked(parts: Sequence[StoredArray], as_floats: bool = False) -> list[StoredArray]:
    """Each file has its own scale and offset. If none has any, they stay as they are unless `as_floats`."""
    are_packed = as_floats or any(part.attributes for part in parts)
    return [*map(_UnpackedArray, parts)] if are_packed else [*parts]


class _UnpackedArray(StoredArray):
    """Floats: float32 where that holds every stored value."""

    is_unpacked = True

    def __init__(self, stored: StoredArray) -> None:
        super().__init__(stored.file, stored.name, stored.shape, np.result_type(stored.dtype, np.float32))
        self._stored, self.chunk_rows, self.sources = stored, stored.chunk_rows, stored.sources

    def read(self, rows: Indices, out: NDArray[Any]) -> None:
        values, attributes = self._stored[rows], self._stored.attributes
        gaps = np.array([value for name in _GAPS for value in attributes.get(name, ())])
        with np.errstate(over="ignore"):  # an attribute may be a double beside values of float32
            is_gap = np.isin(values, gaps.astype(values.dtype) if values.dtype.kind == "f" else gaps)
        if "_Unsigned" in attributes:
            values = values.view(f"u{values.itemsize}")
        scale, offset = attributes.get("scale_factor", [1])[0], attributes.get("add_offset", [0])[0]
        out[...] = np.where(is_gap, np.nan, values.astype(np.float64) * scale + offset)
