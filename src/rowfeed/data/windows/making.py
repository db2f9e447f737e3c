"""From a `Dataset` of rows, and options or a saved schema, to its windows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rowfeed.arrays import row_bytes
from rowfeed.batch.transforms import Transforms
from rowfeed.data.dataset import Dataset
from rowfeed.data.windows.dataset import WindowDataset
from rowfeed.data.windows.keys import as_key
from rowfeed.data.windows.placing import Stretches, fitting, stretches
from rowfeed.data.windows.series import EarlierInLaterFile, Labels, SeriesIndex, with_files_by_time
from rowfeed.data.windows.source import WindowSource
from rowfeed.data.windows.steps import Step, found_step, lacks_weekends, stated_step
from rowfeed.data.windows.values import described
from rowfeed.errors import DataError, counted, listed, printable, quoted, warn, whole_number
from rowfeed.order.views import AllRows, RowRange
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.tabular import Tabular
from rowfeed.schema.features.target import Weight
from rowfeed.schema.features.windows import WindowColumns, Windows
from rowfeed.schema.ops.typed import TypedColumn
from rowfeed.schema.schema import Schema
from rowfeed.table.prepared.opening import able_to_repeat
from rowfeed.table.source import TableSource
from rowfeed.table.typed_columns import columns_of, typed_runs

_MOST_WINDOW_BYTES = 256 << 20
_TO_FORECAST = (
    "For the steps after each series' last label, call forecast(), or give rowfeed predict --forecast."
)


def asked_for(past: int, future: int, stride: int, series: Any, time: str | None, known: Any) -> Windows:
    series, known = ((names,) if isinstance(names, str) else tuple(names or ()) for names in (series, known))
    past, future, stride = map(whole_number, ("past", "future", "stride"), (past, future, stride))
    return Windows(past, future, stride, series, time, known=known)


def windows_of(data: Dataset, options: Windows, step: Any, labels: Labels = "checked") -> WindowDataset:
    """`options` have the names as a user gave them. Their step and their columns are not looked at."""
    _check_rows(data)
    origin, span = data.origin, options.past + options.future
    options = replace(options, known=_known(origin, options.known))
    series, time = _key_columns(origin, options)
    stated = Step("row") if time is None else None if step is None else stated_step(step, time.type == "time")
    if time is None and step not in (None, "row"):
        raise ValueError("step= is the distance between times. Name their column in time=.")
    _check_size(data, options, span if labels == "checked" else options.past)
    # Beside time=, step="row" asks for the rows that where= keeps, as they come.
    among = origin.table.kept if time else AllRows(len(origin))
    rows, rest = data.origin_rows, (series, time, labels, among if stated == Step("row") else None)
    try:
        index = SeriesIndex(origin, rows, *rest)
    except EarlierInLaterFile:
        if not (time and rows.ascending):
            raise
        index = SeriesIndex(origin, with_files_by_time(origin, rows, time), *rest)
    used = _checked_step(origin, index, stated)
    options = replace(options, series=tuple(one.name for one in series), time=time.name if time else None)
    options = replace(options, step=used.stored)
    origin = able_to_repeat(origin, options.columns[: len(series) + bool(time)])
    found = stretches(index, used)
    source = WindowSource(origin, index, options, found.windows(span, min(options.stride, len(index))))
    why_none = _report_lost(source, found)
    if why_none and labels == "checked":
        raise DataError(why_none, path=origin.name)
    return WindowDataset(source, found, data._held_out, why_none)


def like_windows(schema: Schema, skips: bool = False) -> tuple[Schema, Callable[[Dataset], Dataset]]:
    """The schema to read rows with, and what makes of those rows the windows that `schema` describes.

    Labels may be blank, or bad if the reader `skips` bad rows, which makes gaps. There may be no window,
    as in a file that has only what `forecast()` needs.
    """
    windows = schema.feature(Windows)
    assert windows is not None
    if schema.target is None:
        raise ValueError(
            "like= needs the windows that have labels, or their schema, and these are forecasts."
        )
    needed = WindowColumns(tuple(dict.fromkeys(windows.columns)), schema.target, windows.known)
    labels: Labels = "may be bad" if skips else "may be blank"
    return schema.with_features([schema.tabular, needed]), partial(_windows_like, schema, windows, labels)


def _windows_like(schema: Schema, windows: Windows, labels: Labels, data: Dataset) -> Dataset:
    origin, names = data.origin, data.origin.table.column_names
    positions = dict(origin.decoder.positions)
    features: list[Feature | None] = [data.schema.tabular, schema.target]
    if schema.weight and (found := names.find(schema.weight)):
        positions[schema.weight] = names.positions[found]
        features.append(Weight(schema.weight))
    labelled = replace(origin, decoder=Decoder(data.schema.with_features(features), positions))
    rows = data._with_origin(labelled)._with(recipe=replace(data.recipe, transforms=Transforms()))
    made = windows_of(rows, windows, windows.step, labels)
    return made._with(recipe=made._recipe(data.recipe.transforms))


def _check_rows(data: Dataset) -> None:
    schema, name = data.schema, printable(data.origin.name)
    if isinstance(data, WindowDataset):
        raise TypeError("These are windows already. Call windows() on the rows.")
    others = [one for one in schema.features if one.is_input and not isinstance(one, Tabular)]
    if others or data.recipe.maker:
        columns = [name for feature in others for name in feature.columns]
        is_table = columns and schema.target and not (schema.media_columns or schema.array)
        advice = f"Leave out {listed(columns)} with drop=." if is_table else "Read a table, with label=."
        if schema.has_media_among_others:
            advice = f"Leave out image= and audio=, and name {listed(columns)} in drop=."
        raise TypeError(f"Windows are made of numbers and categories, and {name} has more. {advice}")
    if schema.target is None:
        raise ValueError(f"Windows need the column to forecast, but {name} was opened without label=.")
    if data.recipe.transforms != Transforms():
        raise ValueError("A transform or map of rows cannot work on windows. Add it after windows().")


def _known(origin: TableSource, given: tuple[str, ...]) -> tuple[str, ...]:
    schema, names = origin.decoder.schema, origin.table.column_names
    in_schema = {origin.decoder.positions[name]: name for name in schema.used_columns}
    known = []
    for column in (column for name in given for column in names.resolve("known", name)):
        name = in_schema.get(names.positions[column], column)
        if schema.target and name in schema.target.names:
            raise ValueError(f"known= names the label {quoted(name)}, which would give the answer away.")
        if name not in schema.tabular.columns:
            raise ValueError(
                f"known= names {quoted(name)}, which is not a feature. Name it in the reader's features=, "
                "numeric= or categorical=."
            )
        known.append(name)
    return tuple(dict.fromkeys(known))


def _key_columns(origin: TableSource, options: Windows) -> tuple[list[TypedColumn], TypedColumn | None]:
    judged = columns_of(origin, "series", options.series) if options.series else []
    series = [as_key(origin.table, column) for column in judged]
    if options.time is None:
        return series, None
    (time,) = columns_of(origin, "time", [options.time])
    if time.type == "text":
        advice = time.doubt or "Pass its format in dates=, or make a time of it with derive= and strptime."
        problem = f"time= needs dates or numbers, and this is text. {advice}"
        raise DataError(problem, path=origin.name, column=time.name)
    if time.name in [column.name for column in series]:
        raise ValueError(f"{quoted(time.name)} cannot be both time= and one of series=.")
    # A format's stored numbers all count as "integer", and only reading them shows their type.
    first = RowRange(origin.usable, 0, 1)
    ((_, (values,)),) = typed_runs(origin.table, [time], first, origin.decoder.schema.na_values)
    return series, replace(time, type="float") if pa.types.is_floating(values.type) else time


def _check_size(data: Dataset, options: Windows, rows: int) -> None:
    if rows > len(data):
        raise ValueError(
            f"A window of past={options.past:,} and future={options.future:,} takes {counted(rows, 'row')}, "
            f"but {printable(data.origin.name)} has {len(data):,}. Make it shorter."
        )
    if (size := row_bytes(described(options, data.schema).fields(0))) > _MOST_WINDOW_BYTES:
        raise ValueError(
            f"One window would take {size >> 20:,} MiB, and the limit is {_MOST_WINDOW_BYTES >> 20}. "
            "Make past= and future= shorter, or read fewer columns."
        )


def _checked_step(origin: TableSource, index: SeriesIndex, stated: Step | None) -> Step:
    column = index.time.name if index.time else None
    if stated and stated.kind == "weekday" and not lacks_weekends(index.on_weekdays):
        problem = 'step="weekday" skips weekends, but there are rows on them. Leave them out with where=.'
        raise DataError(problem, path=origin.name, column=column)
    if not (stated or len(index.differences)):
        return Step("row")  # no series has two rows, so there will be no window
    if step := stated or found_step(index.differences, index.on_weekdays if index.are_dates else None):
        return step
    problem = (
        'the times are not evenly spaced. State their step in step=, or pass step="row" for rows as steps.'
    )
    raise DataError(problem, path=origin.name, column=column)


def _report_lost(source: WindowSource, found: Stretches) -> str:
    """Gives one warning for all the windows that are lost. If none is left, it returns the reason instead."""
    index, options, span, origin = source.index, source.options, source.span, source.origin
    ends, notes = found.ends(index), []
    lengths = ends - index.edges[:-1]  # the blank labels that a series ends in are its future
    lost = int(fitting(lengths, span, source.starts.stride).sum()) - len(source)
    if lost > 0:
        gaps = np.setdiff1d(np.union1d(found.firsts, found.stops), np.append(index.edges, ends))
        first = index.first_location(gaps)
        what = (
            "a row that is left out"
            if options.step == "row"
            else f"a gap in time (the step is {options.step})"
        )
        what += " or a blank or bad label" * index.has_blanks
        notes.append(f"{counted(lost, 'window')} would cross {what}, first at {first}")
    if short := int((lengths < span).sum()):
        rows = "labelled rows" if index.has_blanks else "rows"
        notes.append(f"{short:,} of {len(lengths):,} series have fewer than the {span:,} {rows} of a window")
    advice = ' If another step is right, pass step=; step="row" takes the rows as they come.'
    advice *= lost > 0 and options.step != "row"
    if lost > 0 and options.time is None and len(origin.table.kept) < len(origin):
        advice = ' To take the rows that where= keeps as they come, pass time= and step="row".'
    if not len(source):
        longest = counted(int((found.stops - found.firsts).max(initial=0)), "row")
        remedy = f"Make past= and future= shorter.{advice}" if index.labels == "checked" else _TO_FORECAST
        reason = f"there is no window: {', and '.join(notes)}."
        return f"{reason} The longest run without a gap has {longest}. {remedy}"
    if notes:
        left = f"They are left out, and {counted(len(source), 'window')} can be used."
        warn(f"{printable(origin.name)}: {', and '.join(notes)}. {left}{advice}")
    return ""
