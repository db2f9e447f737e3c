"""Kernels for times, which are microseconds since 1970 in UTC, in the years 1 to 9999."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.errors import listed, quoted
from rowfeed.schema.ops.expressions.syntax import Interval, Misuse
from rowfeed.schema.ops.expressions.values import (
    REAL,
    TIME,
    Failing,
    Mask,
    Values,
    failing,
    from_numpy,
    item,
    real,
    to_numpy,
    valid,
)

Wholes: TypeAlias = Any  # NumPy arrays of int64
SECOND, DAY = 10**6, 86_400 * 10**6
FIRST, END = -719_162 * DAY, 2_932_897 * DAY
_MICROS = {
    "microsecond": 1, "millisecond": 1000, "second": SECOND, "minute": 60 * SECOND, "hour": 3600 * SECOND,
    "day": DAY, "week": 7 * DAY,
}  # fmt: skip
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_SHORT = {
    "us": "microsecond", "ms": "millisecond", "s": "second", "sec": "second", "min": "minute", "h": "hour",
    "hr": "hour", "d": "day", "w": "week", "mon": "month", "y": "year", "yr": "year", "dow": "dayofweek",
    "weekday": "dayofweek", "doy": "dayofyear", "dayofmonth": "day", "weekofyear": "week",
}  # fmt: skip


def _unit(given: str, known: Any) -> str:
    for name in (given.lower(), given.lower().removesuffix("s")):
        if _SHORT.get(name, name) in known:
            return _SHORT.get(name, name)
    raise Misuse(f"{quoted(given)} is not a unit here. The units are {listed(list(known), 20)}.")


def interval(text: str) -> Interval:
    part = r"\s*+([-+]?[0-9]{1,18}(?:\.[0-9]+)?)\s*([a-zA-Z]++)\s*+"
    if not re.fullmatch(f"(?:{part})+", text):
        raise Misuse("an interval is written: interval 3 day, or interval '1 hour 30 minutes'. "
                     "For a column of amounts, write: n * interval 1 hour.")  # fmt: skip
    months = micros = Decimal()
    for amount, given in re.findall(part, text):
        unit = _unit(given, _MICROS | _MONTHS)
        months += Decimal(amount) * _MONTHS.get(unit, 0)
        micros += Decimal(amount) * _MICROS.get(unit, 0)
    if abs(months) > 120_000 or abs(micros) > END - FIRST or months != int(months):
        raise Misuse("an interval has a whole number of months, and is at most 10,000 years long.")
    return Interval(int(months), round(micros))


def _micros(x: pa.Array) -> Wholes:
    return np.where(valid(x), to_numpy(x), 0) if x.null_count else to_numpy(x)


def _like(x: pa.Array, data: Wholes, kind: Any = None) -> pa.Array:
    return from_numpy(data, valid(x) if x.null_count else None, kind)


def first_day(months: Wholes) -> Wholes:
    """From months since 1970 to days."""
    years, month = np.divmod(months + (1970 * 12 - 2), 12)  # from March, so that a leap day comes last
    return years * 365 + years // 4 - years // 100 + years // 400 + (153 * month + 2) // 5 - 719_468


def _months(x: pa.Array) -> Wholes:
    return _micros(x).view("M8[us]").astype("M8[M]").view(np.int64)


def date_of(year: Wholes, month: Wholes, day: Wholes) -> tuple[Wholes, Mask]:
    """Days since 1970, and whether the calendar has each date."""
    months = (year - 1970) * 12 + month - 1
    days = first_day(months) + day - 1
    real_month = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12)
    return days, real_month & (day >= 1) & (day <= 31) & (days < first_day(months + 1))


def _by_arrow(name: str, **options: Any) -> Callable[[pa.Array], pa.Array]:
    return lambda x: getattr(pc, name)(x, **options)


def _clock(unit: int, cycle: int, shift: int = 0, first: int = 0) -> Callable[[pa.Array], pa.Array]:
    def kernel(x: pa.Array) -> pa.Array:
        units = to_numpy(x) // unit + shift
        return _like(x, units - (units // cycle * cycle - first))  # NumPy's % is several times slower

    return kernel


PARTS: dict[str, Callable[[pa.Array], pa.Array]] = {
    **{name: _by_arrow(name) for name in ("year", "quarter", "month", "day")},
    "week": _by_arrow("iso_week"),
    "isoyear": _by_arrow("iso_year"),
    "dayofyear": _by_arrow("day_of_year"),
    "dayofweek": _clock(DAY, 7, 4),
    "isodow": _clock(DAY, 7, 3, 1),
    "hour": _clock(3600 * SECOND, 24),
    "minute": _clock(60 * SECOND, 60),
    "second": _clock(SECOND, 60),
    "millisecond": _clock(1000, 60_000),
    "microsecond": _clock(1, 60 * SECOND),
    "epoch": lambda x: _like(x, to_numpy(x) / SECOND),
}


def part_name(unit: str) -> str:
    return _unit(unit, PARTS)


def _count(unit: str, x: pa.Array) -> Wholes:
    """Whole units since 1970. Weeks start on Monday."""
    if unit in _MONTHS:
        return _months(x) // _MONTHS[unit]
    return (_micros(x) + 3 * DAY * (unit == "week")) // _MICROS[unit]


def truncated(unit: str, x: pa.Array) -> pa.Array:
    count = _count(unit := _unit(unit, _MICROS | _MONTHS), x)
    if unit in _MONTHS:
        return _like(x, first_day(count * _MONTHS[unit]) * DAY, TIME)
    return _like(x, count * _MICROS[unit] - 3 * DAY * (unit == "week"), TIME)


def boundaries(unit: str, start: pa.Array, end: pa.Array) -> pa.Array:
    """`date_diff`: how many times the unit changes. Weeks are whole sevens of days."""
    unit = _unit(unit, _MICROS | _MONTHS)
    counted = "day" if unit == "week" else unit
    count = _count(counted, end) - _count(counted, start)
    return from_numpy(
        np.sign(count) * (abs(count) // 7) if unit == "week" else count, valid(start) & valid(end)
    )


def days_between(end: pa.Array, start: pa.Array) -> pa.Array:
    return from_numpy((to_numpy(end) - to_numpy(start)) / DAY, valid(start) & valid(end))


def seconds_of(days: pa.Array) -> pa.Array:
    with np.errstate(all="ignore"):
        seconds = np.rint(to_numpy(real(days)) * DAY) / SECOND
    return from_numpy(seconds, valid(days) & np.isfinite(seconds))


def _within(micros: Wholes, known: Mask, shown: Callable[[int], str]) -> Values | Failing:
    outside = known & ((micros < FIRST) | (micros >= END))
    reason = "{} gives a time outside the years 1 to 9999. Check its unit, or leave it out with case when."
    return failing(from_numpy(micros, known, TIME), outside, lambda row: reason.format(shown(row)))


def _scaled(amount: pa.Array, unit: int) -> Wholes:
    """In microseconds. What is too large stays so, and does not wrap round."""
    most = 2 * END // unit
    near = np.clip(_micros(amount), -most, most) * unit
    return np.rint(near).astype(np.int64) if amount.type == REAL else near


def shifted(sign: int, x: pa.Array, days: pa.Array) -> Values | Failing:
    micros = to_numpy(x) + sign * _scaled(days, DAY)
    return _within(micros, valid(x) & valid(days), lambda row: f"adding {sign * item(days, row)} days")


def shifted_by(months: int, micros: int, x: pa.Array) -> Values | Failing:
    moved = _micros(x)
    if months:
        start = _months(x)
        day, clock = np.divmod(moved, DAY)
        day = np.minimum(
            first_day(start + months) + day - first_day(start), first_day(start + months + 1) - 1
        )
        moved = day * DAY + clock
    return _within(moved + micros, valid(x), lambda row: f"the interval from {pc.cast(x[row], pa.string())}")


def from_epoch(unit: int, x: pa.Array) -> Values | Failing:
    name = "seconds" if unit == SECOND else "milliseconds"
    return _within(_scaled(x, unit), valid(x), lambda row: f"{item(x, row)}, as {name} since 1970,")


def epoch_ms(x: pa.Array) -> pa.Array:
    return _like(x, to_numpy(x) // 1000)


def make_time(*parts: pa.Array) -> Values | Failing:
    """From a year, a month and a day, and perhaps an hour, a minute and seconds."""
    days, exists = date_of(*map(_micros, parts[:3]))
    micros, known = days * DAY, np.logical_and.reduce([valid(part) for part in parts])
    for part, unit, most in zip(parts[3:], (3600, 60, 1), (24, 60, 60), strict=False):
        exists &= (_micros(part) >= 0) & (_micros(part) < most)
        micros += _scaled(part, unit * SECOND)
    reason = "the calendar has no {}. Leave such rows out with case when."
    return failing(
        from_numpy(micros, known, TIME),
        known & ~exists,
        lambda row: reason.format(tuple(item(part, row) for part in parts)),
    )
