"""The step between the rows of a series: stated by a user, or found from the times."""

import re
from dataclasses import dataclass
from datetime import timedelta
from math import isfinite
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rowfeed.errors import counted, quoted
from rowfeed.schema.ops.typed import MICROSECONDS_A_DAY as DAY

# A difference this near to the step is one step. That allows for months of 28 to 31 days, for days of 23 to
# 25 hours where clocks change, and for a logger that is a little late.
_SLACK = 0.1
_LEAST_SHARE = 0.1  # of all differences, for the smallest of them to be taken for the step
_MONTH = 30.436875 * DAY
_THURSDAY, _FRIDAY, _SATURDAY, _SUNDAY = 3, 4, 5, 6
_SECOND = 1_000_000
_HOUR = 3600 * _SECOND
_DURATIONS = {"week": 7 * DAY, "day": DAY, "hour": _HOUR, "minute": 60 * _SECOND, "second": _SECOND}
_DURATIONS |= {"millisecond": 1000, "microsecond": 1}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_SHORT = {"y": "year", "q": "quarter", "mo": "month", "w": "week", "d": "day", "h": "hour", "min": "minute"}
_SHORT |= {"s": "second", "sec": "second", "ms": "millisecond", "us": "microsecond"}
_STATED = re.compile(r"(\d{1,18})? ?([a-z]+)")


@dataclass(frozen=True)
class Step:
    """`size` counts microseconds for a duration, and is in the column's own unit for a number."""

    kind: Literal["number", "duration", "months", "weekday", "row"]
    size: float = 1

    @property
    def stored(self) -> str | float:
        """What `step=` takes for it."""
        if self.kind in ("number", "weekday", "row"):
            return self.size if self.kind == "number" else self.kind
        units = _MONTHS if self.kind == "months" else _DURATIONS
        unit = next(unit for unit, size in units.items() if not self.size % size)
        return counted(int(self.size) // units[unit], unit).replace(",", "")

    def follows(self, before: NDArray[Any], after: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether each time of `after` is one step later than that of `before`."""
        length = {"months": self.size * _MONTH, "weekday": DAY}.get(self.kind, self.size)
        is_next: NDArray[np.bool_] = abs(after - before - length) < _SLACK * length
        if self.kind == "weekday":
            # East of Greenwich, Friday begins on UTC's Thursday.
            is_last = np.isin(weekdays(before), (_THURSDAY, _FRIDAY))
            is_next |= is_last & (abs(after - before - 3 * DAY) < _SLACK * DAY)
        return is_next

    def later(self, times: NDArray[Any], count: int, on_weekdays: NDArray[np.int64]) -> NDArray[Any]:
        """`[N, count]`: the times of the steps that follow each of these."""
        steps, times = np.arange(1, count + 1), times[:, None]
        if self.kind not in ("months", "weekday"):
            return np.asarray(times + steps * self.size)
        days = (times // DAY).astype("M8[D]")
        if self.kind == "weekday":
            week = "1111001" if on_weekdays[_SUNDAY] else "1111100"
            dates = np.busday_offset(days, steps, roll="backward", weekmask=week)
        else:
            month = days.astype("M8[M]")
            months = month + steps * int(self.size)
            ends = (months + 1).astype("M8[D]") - 1
            same_day = np.minimum(months.astype("M8[D]") + (days - month.astype("M8[D]")), ends)
            dates = np.where((days + 1).astype("M8[M]") > month, ends, same_day)
        later: NDArray[np.int64] = dates.astype(np.int64) * DAY + times % DAY
        return later


def weekdays(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """In UTC, with Monday as 0."""
    return (times // DAY + _THURSDAY) % 7


def lacks_weekends(on_weekdays: NDArray[np.int64]) -> bool:
    """From the count of rows on each day of the week."""
    return not on_weekdays[_SATURDAY] and not (on_weekdays[_FRIDAY] and on_weekdays[_SUNDAY])


def stated_step(step: Any, are_dates: bool) -> Step:
    if isinstance(step, str) and step == "row":
        return Step("row")
    if found := _stated_duration(step) if are_dates else _stated_number(step):
        return found
    wanted = 'a timedelta, or a length such as "15 minutes", "1 day", "weekday" or "month"'
    raise ValueError(
        f"The times are {'dates' if are_dates else 'numbers'}, so step= must be "
        f'{wanted if are_dates else "a number above 0"}, or "row" for rows as steps, not {quoted(step)}.'
    )


def found_step(differences: NDArray[Any], on_weekdays: NDArray[np.int64] | None) -> Step | None:
    """The smallest difference between neighbouring times that is common; None if there is none."""
    ordered = np.sort(differences)
    lows = ordered.searchsorted(ordered * (1 - _SLACK), "right")
    highs = ordered.searchsorted(ordered * (1 + _SLACK))
    if not len(common := np.flatnonzero(highs - lows >= _LEAST_SHARE * len(ordered))):
        return None
    # Those of a cluster lie up to a slack on either side of the step.
    near = ordered[lows[common[0]] : ordered.searchsorted(ordered[common[0]] * (1 + 2 * _SLACK))]
    size = near[len(near) // 2].item()
    if on_weekdays is None:
        return Step("number", float(f"{size:.9g}") if isinstance(size, float) else size)
    months = round(size / _MONTH)
    is_calendar = np.ptp(near) > DAY / 2 or round(size / DAY) in (31, 92, 365, 366)
    if months and is_calendar and abs(size - months * _MONTH) < 3 * DAY:
        return Step("months", months)
    if abs(size - DAY) < _SLACK * DAY and lacks_weekends(on_weekdays) and (on_weekdays > 0).sum() == 5:
        return Step("weekday")
    return Step("duration", size)


def _stated_number(step: Any) -> Step | None:
    if isinstance(step, str) and re.fullmatch(r"\d{1,18}(\.\d+)?", step):
        step = float(step) if "." in step else int(step)
    if not isinstance(step, Real) or isinstance(step, np.timedelta64) or not isfinite(step) or step <= 0:
        return None
    return Step("number", int(float(step)) if step % 1 == 0 and step < 2**53 else float(step))


def _stated_duration(step: Any) -> Step | None:
    if isinstance(step, np.timedelta64):
        unit = {"M": "month", "Y": "year"}.get(np.datetime_data(step.dtype)[0])
        step = f"{step.astype(np.int64)} {unit}" if unit else step.astype("m8[us]").item()
    if isinstance(step, timedelta):
        return Step("duration", size) if (size := step // timedelta(microseconds=1)) > 0 else None
    if not (isinstance(step, str) and (match := _STATED.fullmatch(step.strip().lower()))):
        return None
    count, unit = int(match[1] or 1), _SHORT.get(match[2], match[2].removesuffix("s"))
    if unit == "weekday" and count == 1:
        return Step("weekday")
    if unit in _MONTHS and count:
        return Step("months", count * _MONTHS[unit])
    return Step("duration", count * _DURATIONS[unit]) if unit in _DURATIONS and count else None
