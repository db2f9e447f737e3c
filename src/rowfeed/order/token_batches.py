"""Cutting rows of known widths into batches that hold a limited count of tokens.

Batches are given by their `edges`: where each begins among the rows, and then the count of rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices

MOST_PADDING = 0.04  # of bucketed batches, which are divided until they have no more
_NO_LIMIT = 1 << 30


class Budget(NamedTuple):
    """What a batch may hold."""

    max_tokens: int
    most_rows: int | None = None

    def caps(self, widths: Indices) -> NDArray[np.int32]:
        """The most rows of a batch that has each of these rows."""
        return np.minimum(self.max_tokens // widths, min(self.most_rows or _NO_LIMIT, _NO_LIMIT)).astype(
            np.int32
        )

    def has_room(self, widths: Indices) -> bool:
        """Whether a batch of these rows could take one more."""
        return len(widths) < int(self.caps(widths).min())


def filled(widths: Indices, budget: Budget) -> Indices:
    """The fewest batches of the rows as they come: each takes rows until the next would not fit."""
    sizes = _longest_runs(budget.caps(widths)).data
    edges, total = [0], len(widths)
    while (start := edges[-1]) < total:
        edges.append(min(total, start + sizes[start]))
    return np.array(edges)


def _longest_runs(caps: NDArray[np.int32]) -> NDArray[np.int32]:
    """From each row on, the longest run in which no row has a cap below its length. It may pass the end."""
    if (caps[1:] >= caps[:-1]).all():
        return caps
    # `lowest[k][i]` is the lowest cap of the `2 ** k` rows from `i` on, or 0 where they pass the end.
    lowest = [np.append(caps, np.int32(0))]
    while lowest[-1].max() >= 2 * (half := 1 << len(lowest) - 1):
        lowest.append(np.zeros_like(lowest[0]))
        np.minimum(lowest[-2][:-half], lowest[-2][half:], out=lowest[-1][:-half])
    starts, sizes, cap = np.arange(len(caps)), np.zeros_like(caps), caps
    for level in reversed(range(len(lowest))):
        longer, lower = sizes + (1 << level), np.minimum(cap, lowest[level][starts + sizes])
        fits = lower >= longer
        sizes, cap = np.where(fits, longer, sizes), np.where(fits, lower, cap)
    return sizes


def longest_first(widths: Indices) -> Indices:
    """The order that bucketing cuts. Rows of one width stay as they came."""
    widest = int(widths.max())
    # NumPy sorts narrow integers in linear time.
    return np.argsort((widest - widths).astype(np.min_scalar_type(widest)), kind="stable")


def tightened(widths: Indices, edges: Indices, most: int) -> Indices:
    """Batches of descending `widths`, divided where that saves most padding, into `most` at most."""
    tokens = int(widths.sum())
    while len(edges) <= most:
        sizes = np.diff(edges)
        excess = int(widths[edges[:-1]] @ sizes) - tokens / (1 - MOST_PADDING)
        if excess <= 0:
            break
        # A cut is best made where the width drops.
        cuts = np.flatnonzero(widths[1:] < widths[:-1]) + 1
        batches = edges.searchsorted(cuts, "right") - 1
        savings = (widths[edges[batches]] - widths[cuts]) * (edges[batches + 1] - cuts)
        ranked = np.argsort(-savings, kind="stable")
        best = ranked[np.sort(np.unique(batches[ranked], return_index=True)[1])]
        best = best[2 * savings[best] > savings[best[0]]]
        enough = int(savings[best].cumsum().searchsorted(excess)) + 1
        edges = np.union1d(edges, cuts[best[: min(enough, most + 1 - len(edges))]])
    return edges


def halved(edges: Indices, count: int) -> Indices:
    """`count` batches, for which there must be rows enough. Those of most rows are divided."""
    while (lacking := count + 1 - len(edges)) > 0:
        sizes = np.diff(edges)
        largest = np.argsort(-sizes, kind="stable")[:lacking]
        largest = largest[2 * sizes[largest] > sizes[largest[0]]]
        edges = np.union1d(edges, edges[largest] + sizes[largest] // 2)
    return edges


def arranged(widths: Indices, budget: Budget, count: int | None, seed: int | None) -> tuple[Indices, Indices]:
    """An order of the rows, and the edges of its batches: `count` of them, or else as many as are best.

    With a `seed` they are bucketed: each has rows of like width, and they come in a random order.
    """
    if seed is None:
        return np.arange(len(widths)), halved(filled(widths, budget), count or 0)
    order = longest_first(widths)
    widths = widths[order]
    edges = halved(tightened(widths, filled(widths, budget), count or len(widths)), count or 0)
    turns = _core.shuffled(len(edges) - 1, seed)
    sizes = np.diff(edges)[turns]
    return order[_core.expand_ranges(edges[turns], sizes)], np.append(0, sizes.cumsum())
