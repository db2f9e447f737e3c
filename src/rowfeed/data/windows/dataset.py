"""`WindowDataset`: a `Dataset` whose samples are windows of time."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.batch.transforms import Transforms
from rowfeed.data.cuts import parts_by_value
from rowfeed.data.dataset import Dataset, RowIndices
from rowfeed.data.sources.decoded import labels_of
from rowfeed.data.splitting import is_stratified, row_values
from rowfeed.data.windows import parts
from rowfeed.data.windows.forecasts import latest_runs, why_no_forecast
from rowfeed.data.windows.placing import Starts, Stretches
from rowfeed.data.windows.plans import PlannedSource, open_plans, rows_with
from rowfeed.data.windows.source import WindowSource
from rowfeed.data.windows.steps import stated_step
from rowfeed.data.windows.values import with_statistics_of
from rowfeed.errors import DataError, counted, printable, warn
from rowfeed.order import splits
from rowfeed.order.plan import Plan
from rowfeed.order.views import AllRows, Listed, RowView, fingerprint_of
from rowfeed.schema.ops.typed import arrow_indices
from rowfeed.schema.schema import Schema
from rowfeed.table.queries import read_column, read_records
from rowfeed.table.source import TableSource


class WindowDataset(Dataset):
    """What `Dataset.windows` returns. Its methods count windows where those of a `Dataset` count rows."""

    source: WindowSource

    def __init__(self, source: WindowSource, stretches: Stretches, held_out: bool, why_none: str) -> None:
        self._why_none, self._ends_early = why_none, False
        self.origin, self.source, self._stretches = source.origin, source, stretches
        self._numbering = self.view = AllRows(len(source))
        self.recipe, self._held_out = self._recipe(Transforms()), held_out

    @property
    def schema(self) -> Schema:
        return self.source.schema

    @property
    def fingerprint(self) -> str:
        source, options = self.source, self.source.options
        rule = [options.past, options.future, options.stride, options.series, options.time, options.step]
        made_of = json.dumps([self.origin.fingerprint, source.index.rows.key, *rule, source.is_forecast])
        return fingerprint_of(xxhash.xxh3_64_hexdigest(made_of.encode()), self.view)

    @property
    def origin_rows(self) -> RowView:
        """Each window's last past row."""
        return parts.LastPastRows(self.source, self.view)

    def plan(self, **order: Any) -> Plan:
        self.cache()  # here, and not on a loader's thread, which could not be interrupted
        return super().plan(**order)

    def forecast(self, plans: Any = None, *, like: Dataset | Schema | None = None) -> Self:
        """For each series, the one window whose past ends at its last label. It has no `y`.

        A part or a subset gives its own series, from its own last rows.

        >>> rf.predict(model, windows.forecast("promotions.csv"), out="forecast.csv")

        Args:
            plans: A file or a frame with the series, the time and the `known=` columns of the future.
                Without it, those come from rows with blank labels, which only `like=` reads.
            like: The training part, whose statistics are then used. `predict` takes them from the model.
        """
        if like is not None:
            schema = like if isinstance(like, Schema) else like.schema
            fitted = self.with_statistics_of(schema)
            if difference := schema.difference(fitted.schema):
                raise DataError(f"like= and these windows differ in {difference}. Read the file with like=.")
            return fitted.forecast(plans)
        source, options = self.source, self.source.options
        if source.is_forecast and plans is None:
            return self
        self._refuse_forecast("cannot take other plans")
        firsts, stops, count = latest_runs(source, self._stretches, self.view, ends_early=self._ends_early)
        fits = has_past = stops - firsts >= options.past
        if plans is not None:
            plans, rows = open_plans(plans, source), np.full((len(stops), options.future), -1)
            if has_past.any():
                wanted = self._ending_at(stops[has_past]).future_keys()
                rows[has_past] = rows_with(plans, wanted).reshape(-1, options.future)
            fits = rows.min(axis=1) >= 0
        elif options.known:
            fits = has_past & (self._stretches.steps_after(stops) >= options.future)
        if lacking := count - int(fits.sum()):
            why = why_no_forecast(source, firsts[~fits], stops[~fits], has_plans=plans is not None)
            if not fits.any():
                raise DataError(f"no series has what a forecast needs. {why}", path=self.origin.name)
            warn(f"{printable(self.origin.name)}: no forecast for {lacking:,} of {count:,} series. {why}")
        latest = self._ending_at(stops[fits])
        if plans is None:
            return latest
        own = source.origin, source.index, options, latest.source.starts
        return latest._with_source(
            PlannedSource(*own, is_forecast=True, plans=plans, planned_rows=rows[fits])
        )

    def with_statistics_of(self, like: Schema) -> Self:
        """These windows, scaled and coded as `like` says if it differs in no other way."""
        decoder = self.origin.decoder
        fitted = decoder.of(with_statistics_of(like, decoder.schema).features)
        return self._with_origin(replace(self.origin, decoder=fitted))

    def future_keys(self, indices: RowIndices = slice(None)) -> dict[str, pa.Array]:
        """The series' columns and the time, with a value for each future step of each of these windows.

        They are in the order of `y.flatten()`. Past the end of the data, times go on by the step.
        """
        index, options = self.source.index, self.source.options
        places = self._places(self._rows(indices))
        series = arrow_indices(np.repeat(index.series_at(places[:, 0] - 1), options.future))
        keys = {name: values.take(series) for name, values in zip(options.series, index.names, strict=True)}
        if options.time is None:
            return keys
        is_there = self._are_rows(places)
        times = index.entries.at(np.where(is_there, places, places[:, :1] - 1))["time"]
        if not is_there.all() and options.step != "row":
            last = index.entries.at(places[:, 0] - 1)["time"]
            later = stated_step(options.step, index.are_dates).later(last, options.future, index.on_weekdays)
            times, is_there = np.where(is_there, times, later).astype(times.dtype), np.ones_like(is_there)
        kind = pa.timestamp("us") if index.are_dates else pa.from_numpy_dtype(times.dtype)
        buffers = [np.packbits(is_there, axis=None, bitorder="little"), np.ascontiguousarray(times).ravel()]
        return keys | {options.time: pa.Array.from_buffers(kind, times.size, [*map(pa.py_buffer, buffers)])}

    def column(self, name: str) -> NDArray[Any]:
        """A column of `series=` has one value for each window, and any other `[N, future]`, as `y` has."""
        places, entries = self._places(self.view.rows()), self.source.index.entries
        if name in self.source.options.series:
            return self._series_column(name, places[:, 0] - 1)
        if not self._are_rows(places).all():
            raise ValueError("These windows' future lies past the data. For its times, call future_keys().")
        distinct, which = np.unique(places, return_inverse=True)
        return read_column(self.origin, name, Listed(entries.at(distinct)["row"]))[
            which.reshape(places.shape)
        ]

    def records(self, indices: RowIndices) -> list[dict[str, Any]]:
        """For each window, its `"past"` and its `"future"`: lists of rows as the file has them."""
        past, records = self.source.options.past, []
        for future in self._places(self._rows(indices)):
            places = np.append(
                np.arange(future[0] - past, future[0]), future[self._are_rows(future[None])[0]]
            )
            rows = read_records(self.origin.table, self.source.index.entries.at(places)["row"])
            records.append({"past": rows[:past], "future": rows[past:]})
        return records

    def read_labels(self) -> NDArray[Any]:
        self._refuse_forecast("have no labels")
        self._check_samples()
        return labels_of(self.view, self.source.fields["y"], self.source.read)

    def cache(self) -> Self:
        """Windows always keep their decoded rows in the cache folder. This decodes them now."""
        self._check_samples()
        _ = self.source.file
        return self

    def __repr__(self) -> str:
        options, kind = self.source.options, "forecast" if self.source.is_forecast else "window"
        series = f" over {len(self.source.index.edges) - 1:,} series" if options.series else ""
        steps = "rows" if options.step == "row" else f"steps of {options.step}"
        size = f"{counted(len(self), kind)} of {options.past:,} + {options.future:,} {steps}"
        return self._described(f"{size}{series}")

    def _check_samples(self) -> None:
        if self._why_none:
            raise DataError(self._why_none, path=self.origin.name)

    def _ending_at(self, stops: Indices) -> Self:
        starts = Starts(stops - self.source.options.past, np.ones_like(stops), 1)
        latest = self._with_source(replace(self.source, starts=starts, is_forecast=True))
        return latest._with(_numbering=AllRows(len(starts)), view=AllRows(len(starts)), _why_none="")

    def _holding(self, first: RowView, others: list[RowView]) -> tuple[Self, ...]:
        return tuple(
            part._with(_ends_early=self._ends_early or isinstance(part.view, parts.EarlierPart))
            for part in super()._holding(first, others)
        )

    def _series_column(self, name: str, places: Indices) -> NDArray[Any]:
        """As text where numbers would not be the keys as they are written."""
        index = self.source.index
        values = read_column(self.origin, name, Listed(index.entries.at(index.edges[:-1])["row"]))
        keys = index.names[self.source.options.series.index(name)]
        if pa.types.is_string(keys.type) and values.astype(str).tolist() != keys.to_pylist():
            values = np.array(keys.to_pylist())
        return values[index.series_at(places)]

    def _places(self, windows: Indices) -> Indices:
        """`[N, future]`: those of the future rows."""
        options = self.source.options
        return self.source.starts.of(windows)[:, None] + options.past + np.arange(options.future)

    def _are_rows(self, places: Indices) -> NDArray[np.bool_]:
        return places - places[:, :1] < self._stretches.steps_after(places[:, 0])[:, None]

    def _refuse_forecast(self, what: str) -> None:
        if self.source.is_forecast:
            raise ValueError(f"These windows are forecasts, whose future is not known, so they {what}.")

    def _with_source(self, source: WindowSource) -> Self:
        return self._reading(origin=source.origin, source=source)

    def _with_origin(self, origin: TableSource) -> Self:
        is_same = origin.decoder.schema == self.origin.decoder.schema
        return self if is_same else self._with_source(replace(self.source, origin=origin))

    def _fitted_to(self, first: RowView, others: list[RowView]) -> Self:
        self._refuse_forecast("cannot be fitted to")
        return self._fitted_to_places(parts.covered(self.source, first))

    def _fitted_to_places(self, chosen: NDArray[np.bool_]) -> Self:
        rows = parts.rows_at(self.source.index, chosen)
        return self._with_origin(self.origin.refitted(rows.in_file_order(), ()))

    def _split_by_value(self, by: str | None, at: Any) -> tuple[Self, ...]:
        self._refuse_forecast("cannot be split")
        self._check_samples()
        index = self.source.index
        owners = parts.in_series_order(index, parts_by_value(self.origin, index.rows, by, at))
        first, *others = self._windows_in(owners, _each(int(owners.max()) + 1))
        if self._held_out or not isinstance(self.view, AllRows):
            return self._as_parts([first, *others])
        # All rows before the cut, so that the statistics are those of the same split of the rows.
        return self._fitted_to_places(owners == 0)._holding(first, others)

    def _parts(self, sizes: list[int], seed: int | None, stratify: Any, groups: Any) -> list[RowView]:
        if (owners := self._group_owners(sizes, seed, stratify, groups)) is not None:
            return splits.split_by_owners(self.view, owners, len(sizes))
        return self._windows_in(parts.parts_by_time(self.source, self.view, sizes), _each(len(sizes)))

    def _fold_views(
        self, count: int, seed: int | None, stratify: Any, groups: Any
    ) -> Callable[[int], list[RowView]]:
        if (
            owners := self._group_owners(splits.even_sizes(len(self), count), seed, stratify, groups)
        ) is not None:
            return partial(splits.fold_of, self.view, owners)
        owners = parts.parts_by_time(self.source, self.view, splits.even_sizes(len(self), count + 1))
        self._windows_in(owners, _each(count + 1))
        return partial(self._time_fold, owners)

    def _time_fold(self, owners: NDArray[Any], fold: int) -> list[RowView]:
        return self._windows_in(owners, [range(fold + 1), range(fold + 1, fold + 2)])

    def _windows_in(self, owners: NDArray[Any], wanted: list[range]) -> list[RowView]:
        views = []
        for number, own in enumerate(wanted, 1):
            views.append(parts.windows_in(self.source, self.view, owners, own) if len(self) else self.view)
            if not len(views[-1]):
                options = self.source.options
                raise ValueError(
                    f"Part {number} of {len(wanted)} would have no window. One needs all "
                    f"{counted(options.future, 'row')} of its future in the part, and the "
                    f"{counted(options.past, 'row')} of its past there or earlier. Make the part larger."
                )
        return views

    def _group_owners(self, sizes: list[int], seed: int | None, stratify: Any, groups: Any) -> Any:
        """The part of each window, if they go by groups and not by time."""
        self._refuse_forecast("cannot be split")
        why = "Neighbouring windows are near copies, and would leak from one part into another."
        if is_stratified(stratify):
            raise ValueError(
                f"stratify= draws single windows. {why} Leave it out to split by time, or pass groups=."
            )
        if groups is None:
            return None
        index = self.source.index
        series = index.series_at(self.source.starts.of(self.view.rows()))
        if isinstance(groups, str) and groups in self.source.options.series:
            names = index.names[self.source.options.series.index(groups)]
            values = np.asarray(names.dictionary_encode().indices)[series]
        elif isinstance(groups, str):
            values = read_column(self.origin, groups, self.origin_rows)
        else:
            values = row_values(self, "groups", groups)
        owners = splits.group_owners(sizes, seed, values)
        of_series = np.zeros(len(index.edges), owners.dtype)
        of_series[series] = owners
        if (of_series[series] != owners).any():
            raise ValueError(
                f"groups= changes within a series. {why} Pass a column that is the same for all of a series, "
                "or leave it out to split by time."
            )
        return owners


def _each(count: int) -> list[range]:
    return [range(part, part + 1) for part in range(count)]
