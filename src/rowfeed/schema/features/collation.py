"""From named arrays to the batch that a user sees, in two steps so that tensors can change device between."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rowfeed.arrays import Arrays
from rowfeed.schema.features.feature import Feature


def collated(features: Sequence[Feature], arrays: Arrays) -> dict[str, Any]:
    """One batch's arrays as tensors that share their memory."""
    for feature in features:
        arrays = feature.collate(arrays)
    return {name: torch.from_numpy(a) if isinstance(a, np.ndarray) else a for name, a in arrays.items()}


def assembled(features: Sequence[Feature], tensors: dict[str, Any]) -> Any:
    """`x`, `(x, y)` or `(x, y, w)`, on the device of `tensors`, which this uses up."""
    for feature in features:
        tensors = feature.finish(tensors)
    y, w = tensors.pop("y", None), tensors.pop("w", None)
    x = next(iter(tensors.values())) if len(tensors) == 1 else tensors
    if y is None:
        return x
    return (x, y) if w is None else (x, y, w)
