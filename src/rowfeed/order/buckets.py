"""Grouping rows of like length, so that batches need little padding."""

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.order.seeds import derive

_BLUR = 0.02  # lengths this close count as alike, so that a row has other neighbours in each epoch


def bucketed(lengths: Indices, group: int, seed: int) -> Indices:
    """An order of the rows in which each run of `group` has like lengths, and the runs are shuffled.

    Rows that fill no run stay at the end, whatever their length, so `drop_last` has no bias.
    """
    runs = len(lengths) // group
    noise = _core.hash_indices(np.arange(runs * group), derive(seed, "blur")) * (_BLUR / 2**64)
    by_length = np.argsort(lengths[: runs * group] * (1 + noise), kind="stable").reshape(runs, group)
    return np.append(by_length[_core.shuffled(runs, seed)], np.arange(runs * group, len(lengths)))
