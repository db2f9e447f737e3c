"""`SeriesIndex`: a table's rows sorted by series, with their times. It is kept in the cache folder."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rowfeed import __version__, _core
from rowfeed.arrays import Indices, allocate, inverse
from rowfeed.data.cuts import leaving_out, refuse_gaps, shown
from rowfeed.data.windows.keys import LeftOut, as_stored, next_places, series_numbers
from rowfeed.data.windows.record_file import RUN_RECORDS, RecordFile, writing
from rowfeed.data.windows.steps import weekdays
from rowfeed.errors import DataError, place, quoted
from rowfeed.order.views import Listed, RowView
from rowfeed.schema.ops.typed import TypedColumn, arrow_indices, numpy_values
from rowfeed.storage.cache import cached, check_room
from rowfeed.storage.remaking import Remake
from rowfeed.table.queries import label_source
from rowfeed.table.source import TableSource
from rowfeed.table.table import load_arrays, save_arrays
from rowfeed.table.typed_columns import typed_runs

FORMAT_VERSION = 2
_SAMPLED_DIFFERENCES = 1 << 16
_PLACE = np.dtype(np.int64)

Labels: TypeAlias = Literal["checked", "may be blank", "may be bad"]
"""Whether opening has checked them. If not, a bad one is an error or counts as blank."""


class EarlierInLaterFile(DataError):
    """A time that is out of order, after one in another file."""


class SeriesIndex:
    """A row's place is its number in this order: series as they first appear, and their rows as given.

    `entries` has each place's `row` in the table, its `time`, and whether its label `is_blank`. Without a
    column of times, they count the rows of each series. `places` has the place of each of `rows`, and
    `edges` the place where each series starts, and the end. An entry's `left_out` differs from that of the
    one before it if a row of their series lies between them that is `among` these and not in `rows`.
    """

    def __init__(
        self,
        source: TableSource,
        rows: RowView,
        series: Sequence[TypedColumn],
        time: TypedColumn | None,
        labels: Labels,
        among: RowView | None,
    ) -> None:
        self._source, self.rows, self.series, self.time = source, rows, series, time
        self.labels, self._among, schema = labels, among, source.decoder.schema
        kind = np.float64 if time and time.type == "float" else np.int64
        parts = [("row", np.int64), ("time", kind), ("left_out", np.uint32), ("is_blank", np.bool_)]
        self._dtype = np.dtype(parts, align=True)
        reading = labels if labels == "checked" else [labels, label_source(source).key]
        self.key = [source.fingerprint, source.table.key, rows.key, repr([*series, time]), reading]
        self.entries, self.places, found = cached(
            "series",
            [FORMAT_VERSION, __version__, self.key, schema.na_values, among and among.key],
            self._build,
            self._load,
            about=source.name,
            files=source.table.files,
        )
        self.edges: Indices = found["edges"]
        self.differences: NDArray[Any] = found["differences"]  # a sample, between neighbours in a series
        self.on_weekdays: Indices = found["on_weekdays"]
        self.has_blanks = bool(found["has_blanks"])
        again = partial(_sorted_again, source, rows, series, time, labels, among)
        self._remake = Remake([self.entries, self.places], again)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def are_dates(self) -> bool:
        return self.time is not None and self.time.type == "time"

    def first_location(self, places: Indices) -> str:
        """For a message about the table: where the earliest in it of these places' rows lies."""
        ((path, line, row),) = self._source.table.locations(self.entries.at(places)["row"].min(keepdims=True))
        return place(None if path == self._source.name else path, line, row, None)

    def series_at(self, places: Indices) -> Indices:
        return self.edges.searchsorted(places, "right") - 1

    @cached_property
    def names(self) -> list[pa.Array]:
        """For each of the series' columns, its value in each series."""
        rows = self.entries.at(self.edges[:-1])["row"]
        pairs = zip(self.series, self._values(self.series, rows), strict=True)
        return [as_stored(self._source.table, column.name, rows, keys) for column, keys in pairs]

    def _values(self, columns: Sequence[TypedColumn], rows: Indices) -> list[pa.Array]:
        order = np.argsort(rows)
        runs = (arrays for _, arrays in self._typed_runs(columns, Listed(rows[order]))) if columns else ()
        return [pa.concat_arrays(one).take(arrow_indices(inverse(order))) for one in zip(*runs, strict=True)]

    def _typed_runs(self, columns: Sequence[TypedColumn], rows: RowView) -> Iterator[tuple[Indices, Any]]:
        if not columns:
            return ((run, []) for run in rows.runs(RUN_RECORDS))
        return typed_runs(self._source.table, columns, rows, self._source.decoder.schema.na_values)

    def _load(self, folder: Path) -> tuple[RecordFile, RecordFile, dict[str, Any]]:
        entries, places = RecordFile(folder / "entries", self._dtype), RecordFile(folder / "places", _PLACE)
        return entries, places, load_arrays(folder)

    def _build(self, folder: Path) -> None:
        """A counting sort: the series are counted, and then each row is written to its place."""
        check_room(len(self) * (2 * self._dtype.itemsize + 16), f"Sorting the series of {self._source.name}")
        unsorted, counts = folder / "unsorted", np.zeros(0, np.int64)
        with unsorted.open("wb") as file, (folder / "places").open("wb") as numbers:
            for series, entries in self._in_given_order():
                found = np.bincount(series, minlength=len(counts))
                found[: len(counts)] += counts
                counts = found
                file.write(entries.view(np.uint8).data)
                numbers.write(series.data)
        edges = np.append(0, np.cumsum(counts))
        free = edges[:-1].copy()
        sorting = writing(folder / "entries", len(self), self._dtype.itemsize)
        with (folder / "places").open("r+b") as numbers, sorting as write:
            for start in range(0, len(self), RUN_RECORDS):
                series = np.frombuffer(numbers.read(_PLACE.itemsize * RUN_RECORDS), _PLACE)
                places, entries = next_places(series, free), self._run_in(unsorted, start, RUN_RECORDS)
                if self.time is None:
                    entries["time"] = places - edges[series]
                write(places, entries)
                numbers.seek(-places.nbytes, os.SEEK_CUR)
                numbers.write(places.data)
        unsorted.unlink()
        save_arrays(folder, edges=edges, **self._checked(folder / "entries", edges))

    def _run_in(self, path: Path, start: int, count: int) -> NDArray[Any]:
        return np.fromfile(path, self._dtype, count, offset=start * self._dtype.itemsize)

    def _in_given_order(self) -> Iterator[tuple[Indices, NDArray[Any]]]:
        if self.rows.ascending:
            yield from self._in_file_order(self.rows)
            return
        ordered = self.rows.in_file_order()
        series, entries = zip(*self._in_file_order(ordered), strict=True)
        order = ordered.rank(self.rows.rows())
        yield np.concatenate(series)[order], np.concatenate(entries, dtype=self._dtype)[order]

    def _in_file_order(self, rows: RowView) -> Iterator[tuple[Indices, NDArray[Any]]]:
        """Runs of rows: the number of each one's series, and its entry."""
        columns, known = [*self.series, *([self.time] if self.time else [])], dict[Any, int]()
        left_out = self._among and LeftOut(self._source, self.series, rows, self._among)
        for run, arrays in self._placeable_runs(columns, rows):
            for column, values in zip(columns, arrays, strict=True):
                refuse_gaps(
                    self._source.table, run, values, column.name, "so the row has no place in a series"
                )
            entries = np.zeros(len(run), self._dtype)
            entries["row"] = run
            if left_out:
                entries["left_out"] = left_out.take(len(run))
            if self.time:
                np.copyto(entries["time"], numpy_values(arrays[-1]))
            if self.labels != "checked":
                entries["is_blank"] = _blank_labels(self._source, run, self.labels)
            yield series_numbers(arrays[: len(self.series)], len(run), known), entries

    def _placeable_runs(self, columns: Sequence[TypedColumn], rows: RowView) -> Iterator[tuple[Indices, Any]]:
        try:
            yield from self._typed_runs(columns, rows)
        except DataError as error:
            if not error.column:
                raise
            advice = f"Once it is missing, {leaving_out(error.column)} leaves its row out."
            where = {name: getattr(error, name) for name in ("path", "line", "row", "column")}
            raise DataError(f"{error.problem} {advice}", **where) from None

    def _checked(self, path: Path, edges: Indices) -> dict[str, Any]:
        """Refuses times that do not ascend, and gives what a step is found from."""
        sample, on_weekdays, faults, has_blanks = [], np.zeros(7, np.int64), [], False
        for start in range(0, len(self), RUN_RECORDS):
            entries = self._run_in(path, start, RUN_RECORDS + 1)
            times, has_blanks = entries["time"].copy(), has_blanks or bool(entries["is_blank"].any())
            inside = np.ones(len(times) - 1, np.bool_)
            inside[edges[(edges > start) & (edges < start + len(times))] - start - 1] = False
            if len(wrong := np.flatnonzero(inside & (times[1:] <= times[:-1]))):
                at = wrong[entries["row"][wrong + 1].argmin()]
                faults.append((*entries["row"][[at + 1, at]].tolist(), times[at] == times[at + 1]))
            differences = np.diff(times)[inside]
            count = -(-len(differences) * _SAMPLED_DIFFERENCES // max(len(self), _SAMPLED_DIFFERENCES))
            sample.append(differences[_core.permute(np.arange(count), max(1, len(differences)), 0)])
            if self.are_dates:
                on_weekdays += np.bincount(weekdays(times), minlength=7)
        if faults:
            raise self._order_error(*min(faults))
        return {"differences": np.concatenate(sample), "on_weekdays": on_weekdays, "has_blanks": has_blanks}

    def _order_error(self, row: int, earlier: int, is_repeat: bool) -> DataError:
        assert self.time is not None
        *names, times = self._values([*self.series, self.time], np.array([row, earlier]))
        here, there = (self._source.table.locations(np.array([one]))[0] for one in (row, earlier))
        other = place(None if there.path == here.path else there.path, there.line, there.row, None)
        named = ", ".join(f"{one.name} = {shown(name)}" for one, name in zip(self.series, names, strict=True))
        where = f" in the series {named}" if named else ""
        if is_repeat:
            problem = f"the time {shown(times)} is repeated{where}, after {other}."
            advice = "Name all the columns that tell the series apart in series=, or leave repeats out."
        else:
            problem = f"the time {shown(times)} is out of order{where}: {other} has {shown(times[1:])}."
            advice = (
                f"{'' if named else 'If there are several series, pass series=. '}To sort the rows, first "
                f"call data.subset(numpy.argsort(data.column({quoted(self.time.name)}))), or "
                "data.subset(slice(None, None, -1)) if the newest row comes first."
            )
        path, line, number = here
        kind = DataError if is_repeat or there.path == path else EarlierInLaterFile
        return kind(f"{problem} {advice}", path=path, line=line, row=number, column=self.time.name)


def with_files_by_time(source: TableSource, rows: RowView, time: TypedColumn) -> RowView:
    """Ascending `rows`, with their files in the order of their first times. Names sort month 10 before 7."""
    edges = np.unique(np.append(0, rows.rank(source.table.file_ends)))
    firsts = typed_runs(
        source.table, [time], Listed(rows.locate(edges[:-1])), source.decoder.schema.na_values
    )
    order = np.argsort(np.concatenate([numpy_values(times) for _, (times,) in firsts]), kind="stable")
    return Listed(rows.locate(_core.expand_ranges(edges[order], np.diff(edges)[order])))


def _blank_labels(source: TableSource, rows: Indices, labels: Labels) -> NDArray[np.bool_]:
    decoder, blank, done = label_source(source).decoder, np.zeros(len(rows), np.bool_), 0
    for cells in source.table.cells(rows, decoder.columns):
        for fault in decoder.decode(cells, allocate(decoder.fields(), len(cells.native))):
            if fault.problem != "no_label" and labels != "may be bad":
                message = decoder.message(fault, cells)._replace(note="")
                raise message.error(*source.table.locations(rows[[done + fault.row]])[0])
            blank[done + fault.row] = True
        done += len(cells.native)
    return blank


def _sorted_again(*arguments: Any) -> list[RecordFile]:
    index = SeriesIndex(*arguments)
    return [index.entries, index.places]
