"""Dividing windows among parts, so that none holds a row of a later part."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.data.windows.record_file import RUN_RECORDS
from rowfeed.data.windows.series import SeriesIndex
from rowfeed.data.windows.source import WindowSource
from rowfeed.order.views import Marked, RowView

_SAMPLED_WINDOWS = 1 << 14


class LastPastRows(RowView):
    """The table's row at which the past of each of these windows ends."""

    ascending = False

    def __init__(self, source: WindowSource, windows: RowView) -> None:
        self._source, self._windows, self.key = source, windows, f"{source.key}/{windows.key}/last"

    def __len__(self) -> int:
        return len(self._windows)

    def locate(self, indices: Indices) -> Indices:
        places = self._source.starts.of(self._windows.locate(indices)) + self._source.options.past - 1
        return np.ascontiguousarray(self._source.index.entries.at(places)["row"])

    def rank(self, rows: Indices) -> Indices:
        return self.in_file_order().rank(rows)


class EarlierPart(Marked):
    """Windows that the rows of a later part follow."""


def in_series_order(index: SeriesIndex, values: NDArray[Any]) -> NDArray[Any]:
    """A value for each of the index's rows, as one for each place."""
    moved = np.empty_like(values)
    for start, places in index.places.runs():
        moved[places] = values[start : start + len(places)]
    return moved


def rows_at(index: SeriesIndex, chosen: NDArray[np.bool_]) -> RowView:
    """The table's rows at the chosen places."""
    return Marked(index.rows, np.concatenate([chosen[places] for _, places in index.places.runs()]))


def covered(source: WindowSource, view: RowView) -> NDArray[np.bool_]:
    """For each place, whether it lies in one of these windows."""
    marks = np.zeros(len(source.index), np.bool_)
    for starts in _runs_of_starts(source, view.in_file_order()):
        firsts, counts, _ = _core.coalesce(starts, starts + source.span, 0)
        marks[_core.expand_ranges(firsts, counts)] = True
    return marks


def parts_by_time(source: WindowSource, view: RowView, sizes: Sequence[int]) -> NDArray[Any]:
    """A part for each place, such that about so many of the windows start their future in each."""
    sample = np.arange(len(view))
    if len(view) > _SAMPLED_WINDOWS:
        sample = _core.permute(np.arange(_SAMPLED_WINDOWS), len(view), 0)
    places = source.starts.of(view.locate(sample)) + source.options.past
    times = np.sort(_times(source, places, source.index.entries.at(places)))
    cuts = times[[edge * len(times) // len(view) for edge in accumulate(sizes[:-1])]]
    runs = (_times(source, at + np.arange(len(run)), run) for at, run in source.index.entries.runs())
    return np.concatenate(
        [cuts.searchsorted(run, "right").astype(np.min_scalar_type(len(sizes))) for run in runs]
    )


def _times(source: WindowSource, places: Indices, entries: NDArray[Any]) -> NDArray[Any]:
    """Without a column of times, the share of its own series' windows whose future starts before a row."""
    index, times = source.index, entries["time"]
    if index.time is None:
        series = index.series_at(places)
        windows = index.edges[series + 1] - index.edges[series] - source.span + 1
        times = (times - source.options.past) / np.maximum(windows, 1)
    return times


def last_windows(source: WindowSource, view: RowView) -> Indices:
    """The last that the view has of each of its series."""
    last = np.full(len(source.index.edges) - 1, -1)
    for windows in view.runs(RUN_RECORDS):
        np.maximum.at(last, source.index.series_at(source.starts.of(windows)), windows)
    return last[last >= 0]


def windows_in(source: WindowSource, view: RowView, owners: NDArray[Any], parts: range) -> RowView:
    """The windows whose future lies in `parts`, and whose past in those or earlier ones.

    `owners` has the part of each place.
    """
    ordered, past, span, found = view.in_file_order(), source.options.past, source.span, []
    for starts in _runs_of_starts(source, ordered):
        firsts, counts, starts = _core.coalesce(starts, starts + span, 0)
        own = owners[_core.expand_ranges(firsts, counts)]
        later, earlier = (np.append(0, np.cumsum(marks)) for marks in (own >= parts.stop, own < parts.start))
        found.append(
            (later[starts + span] == later[starts]) & (earlier[starts + span] == earlier[starts + past])
        )
    marks = np.concatenate(found)
    part = EarlierPart if owners.max() >= parts.stop else Marked
    return part(view, marks if view.ascending else marks[ordered.rank(view.rows())])


def _runs_of_starts(source: WindowSource, view: RowView) -> Iterator[Indices]:
    """In runs that are made of a bounded number of rows."""
    for windows in view.runs(RUN_RECORDS):
        starts = source.starts.of(windows)
        rows = np.cumsum(np.minimum(np.diff(starts, prepend=starts[0]), source.span))
        yield from np.split(starts, np.flatnonzero(np.diff(rows // max(RUN_RECORDS, source.span))) + 1)
