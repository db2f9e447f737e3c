"""Where windows lie among the sorted rows: never across two series, a gap in time, or a blank label."""

from typing import NamedTuple

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.data.windows.series import SeriesIndex
from rowfeed.data.windows.steps import Step


class Starts:
    """The place of each window's first row, from runs of `counts` windows that lie `stride` apart."""

    def __init__(self, firsts: Indices, counts: Indices, stride: int) -> None:
        firsts, counts = firsts[counts > 0], counts[counts > 0]
        self._ends, self.stride, self.runs = np.cumsum(counts), stride, len(counts)
        self._shifts = firsts - (self._ends - counts) * stride

    def __len__(self) -> int:
        return int(self._ends[-1]) if self.runs else 0

    def of(self, windows: Indices) -> Indices:
        starts: Indices = windows * self.stride + self._shifts[self._ends.searchsorted(windows, "right")]
        return starts


class Stretches(NamedTuple):
    """`unbroken` are the edges of the runs of places with no gap in time. Within them, the stretches from
    `firsts` to `stops` have labels throughout."""

    unbroken: Indices
    firsts: Indices
    stops: Indices

    def windows(self, span: int, stride: int) -> Starts:
        return Starts(self.firsts, fitting(self.stops - self.firsts, span, stride), stride)

    def steps_after(self, stops: Indices) -> Indices:
        """How many rows follow, with no gap in time, the row before each of `stops`."""
        return self.unbroken[self.unbroken.searchsorted(stops)] - stops

    def latest(self, index: SeriesIndex) -> tuple[Indices, Indices]:
        """The `firsts` and `stops` of each series' last stretch."""
        is_last = np.diff(index.series_at(self.firsts), append=-1) != 0
        return self.firsts[is_last], self.stops[is_last]

    def ends(self, index: SeriesIndex) -> Indices:
        """For each series, the place after its last label, or its start if it has none."""
        ends, (firsts, stops) = index.edges[:-1].copy(), self.latest(index)
        ends[index.series_at(firsts)] = stops
        return ends


def fitting(lengths: Indices, span: int, stride: int) -> Indices:
    """The number of windows in stretches of these lengths."""
    return np.maximum((lengths - span) // stride + 1, 0)


def stretches(index: SeriesIndex, step: Step) -> Stretches:
    """Where rows are the steps, one that is left out makes a gap in its series."""
    breaks, changes, was_blank = [index.edges], [], False
    for start, entries in index.entries.runs(overlap=1):
        if step.kind != "row":
            times = entries["time"].copy()
            breaks.append(start + 1 + np.flatnonzero(~step.follows(times[:-1], times[1:])))
        else:
            breaks.append(start + 1 + np.flatnonzero(np.diff(entries["left_out"])))
        changes.append(start + np.flatnonzero(np.diff(entries["is_blank"], prepend=was_blank)))
        was_blank = entries["is_blank"][-1]
    return _labelled(np.unique(np.concatenate(breaks)), np.concatenate(changes))


def _labelled(unbroken: Indices, changes: Indices) -> Stretches:
    """Labels turn blank at the first of `changes`, return at the second, and so on."""
    edges = np.union1d(unbroken, changes)
    has_labels = changes.searchsorted(edges[:-1], "right") % 2 == 0
    return Stretches(unbroken, edges[:-1][has_labels], edges[1:][has_labels])
