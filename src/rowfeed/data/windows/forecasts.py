"""Where each series' forecast starts from, and why a series has none."""

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.data.cuts import shown
from rowfeed.data.windows import parts
from rowfeed.data.windows.placing import Stretches
from rowfeed.data.windows.source import WindowSource
from rowfeed.errors import counted
from rowfeed.order.views import AllRows, RowView
from rowfeed.schema.ops.typed import arrow_indices


def latest_runs(
    source: WindowSource, stretches: Stretches, view: RowView, *, ends_early: bool
) -> tuple[Indices, Indices, int]:
    """The first place and the stop of each series' last run of labels, and how many series there are."""
    index = source.index
    if isinstance(view, AllRows):
        return *stretches.latest(index), len(index.edges) - 1
    last = parts.last_windows(source, view)
    starts, following = (source.starts.of(one) for one in (last, np.minimum(last + 1, len(source) - 1)))
    series = index.series_at(starts)
    # A stride or a gap can leave rows after a series' very last window.
    is_final = (following == starts) | (index.series_at(following) != series)
    stops = np.where(is_final & (not ends_early), stretches.ends(index)[series], starts + source.span)
    return stretches.firsts[stretches.stops.searchsorted(stops)], stops, len(series)


def why_no_forecast(source: WindowSource, firsts: Indices, stops: Indices, *, has_plans: bool) -> str:
    """For the first of the series whose last runs of labels these are."""
    index, options = source.index, source.options
    if not len(stops):
        return "It needs labels."
    series, rows = index.series_at(firsts[:1]), int(stops[0] - firsts[0])
    names = (values.take(arrow_indices(series)) for values in index.names)
    which = ", ".join(f"{name} = {shown(one)}" for name, one in zip(options.series, names, strict=True))
    which = f"The series {which}" if which else "The series"
    if rows < options.past:
        start = index.first_location(firsts[:1])
        return (
            f"{which} ends in {counted(rows, 'row')} without a gap or a blank label, from {start}, and "
            f"past= is {options.past:,}. Fill the gap before them, or train with a shorter past=."
        )
    steps = f"{counted(options.future, 'step')} after its last label"
    if has_plans:
        return f"{which} has no row in plans= for some of the {steps}."
    return (
        f"{which} needs the known= columns of the {steps}. Pass plans= with a file or a frame that has "
        "those, beside the series and the time."
    )
