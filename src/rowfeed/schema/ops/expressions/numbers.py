"""Kernels for numbers, and for their casts from and to text.

A result that is not finite is null, and a whole number that overflows fails.
"""

from collections.abc import Callable
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowfeed.errors import quoted
from rowfeed.schema.ops.expressions.values import (
    REAL,
    TEXT,
    WHOLE,
    Failing,
    Mask,
    Values,
    alike,
    failing,
    from_numpy,
    from_python,
    is_true,
    item,
    only,
    real,
    scalar,
    to_numpy,
    valid,
)
from rowfeed.schema.values import EXACT_WHOLE

_LOWEST = -(2**63)
_NO_NUMBER = scalar(None, REAL)
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_TRUTHS = ["false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"]


def finite(values: pa.Array) -> pa.Array:
    if np.isfinite(to_numpy(values)).all():
        return values
    return pc.if_else(pc.is_finite(values), values, _NO_NUMBER)


def of_reals(function: Callable[..., NDArray[Any]]) -> Callable[..., pa.Array]:
    """For what Arrow lacks."""

    def kernel(*args: pa.Array) -> pa.Array:
        with np.errstate(all="ignore"):
            result = function(*(to_numpy(real(arg)) for arg in args))
        return from_numpy(result, np.logical_and.reduce([np.isfinite(result), *map(valid, args)]))

    return kernel


def by_arrow(name: str) -> Callable[..., pa.Array]:
    return lambda *args: finite(pc.call_function(name, [real(arg) for arg in args]))


def _overflowing(values: pa.Array, rows: Mask, form: str, *args: Values) -> Values | Failing:
    def reason(row: int) -> str:
        shown = form.format(*(item(arg, row) for arg in args))
        return f"{shown} is too large for a whole number of 64 bits. Use cast(... as double) first."

    return failing(values, rows & valid(values), reason)


def arithmetic(name: str, form: str) -> Callable[..., Values | Failing]:
    wrapping, checked = pc.get_function(name), pc.get_function(f"{name}_checked")

    def kernel(*given: Values) -> Values | Failing:
        args = alike(*given)
        if args[0].type == REAL:
            return finite(wrapping.call(args))
        try:
            return checked.call(args)
        except pa.ArrowInvalid:
            wrapped, near = wrapping.call(args), wrapping.call([real(arg) for arg in args])
            # Wrapping moves a result by a multiple of 2**64, and rounding by far less.
            return _overflowing(wrapped, ~(abs(to_numpy(near) - to_numpy(wrapped)) < 2.0**62), form, *args)

    return kernel


def divide(a: Values, b: Values) -> pa.Array:
    return finite(pc.divide(real(a), real(b)))


def _divisor(a: pa.Array, b: pa.Array) -> tuple[NDArray[Any], Mask]:
    usable = valid(a) & valid(b) & (to_numpy(b) != 0)
    return np.where(usable, to_numpy(b), 1), usable


def quotient(a: pa.Array, b: pa.Array) -> Values | Failing:
    """Rounds towards zero, floats too: the answer must not depend on how a file stores 7."""
    if REAL in (a.type, b.type):
        return pc.trunc(divide(a, b))
    divisor, usable = _divisor(a, b)
    values = pc.divide(a, from_numpy(divisor, usable))
    return _overflowing(values, (to_numpy(a) == _LOWEST) & (divisor == -1), "{} // {}", a, b)


def remainder(a: pa.Array, b: pa.Array) -> pa.Array:
    if REAL in (a.type, b.type):
        return of_reals(np.fmod)(a, b)
    divisor, usable = _divisor(a, b)
    return from_numpy(np.fmod(to_numpy(a), np.where(divisor == -1, 1, divisor)), usable)


def to_whole(name: str) -> Callable[[pa.Array], pa.Array]:
    return lambda x: pc.call_function(name, [x]) if x.type == REAL else x


def sign(x: pa.Array) -> pa.Array:
    return pc.cast(pc.sign(x), WHOLE)


def _half_away(x: NDArray[Any], lost: Any = 0.0) -> Any:
    """`lost` is what rounding has taken from `x` already, which decides a seeming half."""
    cut, direction = np.trunc(x), np.sign(x)
    rest = abs(x - cut)
    return np.where((rest > 0.5) | ((rest == 0.5) & (lost * direction >= 0)), cut + direction, cut)


def _lost(a: NDArray[Any], b: NDArray[Any]) -> Any:
    """The exact product less `a * b`, by Dekker's splitting. So 2.675, which is a little less, gives 2.67."""
    a_high, b_high = (x * 134_217_729 - (x * 134_217_729 - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


def _round_reals(x: NDArray[Any], digits: NDArray[Any]) -> Any:
    scale = 10.0 ** np.minimum(abs(digits), 308)
    finer = np.where(abs(x * scale) < EXACT_WHOLE, _half_away(x * scale, _lost(x, scale)) / scale, x)
    return np.where(digits < 0, _half_away(x / scale) * scale, finer) if (digits < 0).any() else finer


def rounded(x: pa.Array, digits: pa.Array | None = None) -> Values | Failing:
    if digits is None:
        return of_reals(_half_away)(x) if x.type == REAL else x
    if x.type == REAL:
        return of_reals(_round_reals)(x, digits)
    places, known = np.where(valid(digits), -to_numpy(real(digits)), 0), valid(x) & valid(digits)
    step, whole = 10 ** np.clip(places, 0, 18).astype(np.int64), np.where(places > 18, 0, to_numpy(x))
    rest = np.fmod(whole, step)
    result = whole - rest + np.where(2 * abs(rest) >= step, np.sign(whole) * step, 0)
    wrapped = np.sign(result) * np.sign(whole) < 0
    return _overflowing(from_numpy(result, known), wrapped, "round({}, {})", x, digits)


def logarithm(*args: pa.Array) -> pa.Array:
    """Of base 10, or of the base that comes first."""
    logs = [by_arrow("log10")(arg) for arg in args]
    return logs[0] if len(logs) == 1 else divide(logs[1], logs[0])


def whole(x: pa.Array) -> Values | Failing:
    """A cast, which rounds halves to even."""
    if x.type == WHOLE:
        return x
    with np.errstate(invalid="ignore"):
        near = np.rint(to_numpy(x))
        values, fits = from_numpy(near.astype(np.int64), valid(x)), (near >= -(2.0**63)) & (near < 2.0**63)
    reason = "{} is too large for a whole number of 64 bits. Use try_cast to make it a gap."
    return failing(values, valid(x) & ~fits, lambda row: reason.format(item(x, row)))


def count_of(x: pa.Array) -> Values | Failing:
    """An argument that must be a whole number, however it is stored."""
    if x.type == WHOLE:
        return x
    with np.errstate(invalid="ignore"):
        cut = to_numpy(x).astype(np.int64)
    reason = "{} is not a whole number of 64 bits, which is needed here. Use round() or floor()."
    wrong = valid(x) & (cut != to_numpy(x))
    return failing(from_numpy(cut, valid(x)), wrong, lambda row: reason.format(item(x, row)))


def _unread(values: pa.Array, x: pa.Array, read: pa.Array, what: str) -> Values | Failing:
    def reason(row: int) -> str:
        return f"{quoted(item(x, row))} cannot be read as {what}. Use try_cast to make it a gap."

    return failing(values, valid(x) & ~valid(read), reason)


def _matching(x: pa.Array, pattern: str) -> pa.Array:
    return pc.ascii_ltrim(only(x, is_true(pc.match_substring_regex(x, pattern))), "+")


def text_to_real(x: pa.Array) -> Values | Failing:
    with suppress(pa.ArrowInvalid):
        pc.cast(x[:64], REAL)  # Arrow is slow to refuse many values
        return finite(pc.cast(x, REAL))
    reals = pc.cast(_matching(pc.ascii_trim_whitespace(x), _NUMBER), REAL)
    return _unread(finite(reals), x, reals, "a number")


def text_to_whole(x: pa.Array) -> Values | Failing:
    with suppress(pa.ArrowInvalid):
        pc.cast(x[:64], WHOLE)
        if not pc.any(pc.match_substring(pc.ascii_lower(x), "x")).as_py():  # Arrow reads 0x1F
            return pc.cast(x, WHOLE)
    numbers = _matching(pc.ascii_trim_whitespace(x), _NUMBER)
    reals = finite(pc.cast(numbers, REAL))
    near = np.where(valid(reals), to_numpy(reals), np.inf)
    known = abs(near) < 2.0**40
    near = np.where(known, near, 0)
    wholes = np.rint(near).astype(np.int64)
    # A float may have lost the digits that decide these.
    for row in np.flatnonzero(valid(reals) & (~known | (abs(near - wholes) == 0.5))).tolist():
        exact = int(Decimal(item(numbers, row)).to_integral_value(ROUND_HALF_UP))
        if -(2**63) <= exact < 2**63:
            wholes[row], known[row] = exact, True
    values = from_numpy(wholes, known)
    return _unread(values, x, values, "a whole number")


def text_to_truth(x: pa.Array) -> Values | Failing:
    places = pc.cast(pc.index_in(pc.ascii_lower(x), value_set=from_python(_TRUTHS)), WHOLE)
    return _unread(from_numpy(to_numpy(places) % 2 == 1, valid(places)), x, places, "true or false")


def to_text(x: pa.Array) -> pa.Array:
    """As Python and DuckDB write numbers. Arrow leaves out ".0", and turns to exponents sooner or later."""
    texts = pc.cast(x, TEXT)
    if x.type != REAL:
        return texts
    pointed = pc.binary_join_element_wise(texts, scalar(".0"), scalar(""))
    texts, size = pc.if_else(pc.match_substring(texts, "."), texts, pointed), abs(to_numpy(x))
    odd = valid(x) & (size != 0) & ((size < 1e-4) | (size >= 1e9))
    if not odd.any():
        return texts
    return pc.replace_with_mask(
        texts, from_numpy(odd), from_python(list(map(repr, to_numpy(x)[odd].tolist())))
    )
