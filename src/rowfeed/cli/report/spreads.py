"""The range and the histogram of some sampled numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BINS = 10


def spread(sample: NDArray[Any]) -> dict[str, Any]:
    """The figures of a column that has no summary. NaN and infinity count as gaps."""
    values = sample[np.isfinite(sample)]
    column: dict[str, Any] = {"sampled": True, "gaps": len(sample) - len(values)}
    if not len(values):
        return column
    low, high = float(values.min()), float(values.max())
    return column | {
        "min": low,
        "max": high,
        "mean": float(values.mean(dtype=np.float64)),
        "histogram": histogram(values, low, high),
    }


def histogram(sample: NDArray[Any], low: float, high: float) -> list[int]:
    """Counts in bins of equal width, from `low` up."""
    values = sample[np.isfinite(sample)].astype(np.float64)
    width, bins = (high - low) / BINS, BINS
    if not width or (low % 1 == high % 1 == 0 and (values == values.round()).all()):
        # Bins that held one whole number or two by turns would show peaks that are not there.
        width = (high - low) // BINS + 1
        bins = int((high - low) // width) + 1
    places = ((values - low) // width).clip(0, bins - 1).astype(np.int64)
    counts: list[int] = np.bincount(places, minlength=bins).tolist()
    return counts
