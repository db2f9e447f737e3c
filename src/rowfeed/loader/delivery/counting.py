"""The size of a batch of any structure."""

from collections.abc import Mapping
from typing import Any


def count_rows(batch: Any) -> int:
    """The length of the batch's first tensor, or of its first list of strings."""
    if isinstance(batch, Mapping):
        parts = list(batch.values())
    elif isinstance(batch, tuple | list):
        if batch and isinstance(batch[0], str):
            return len(batch)
        parts = list(batch)
    else:
        return len(batch) if getattr(batch, "ndim", 0) else 1
    return count_rows(parts[0]) if parts else 1
