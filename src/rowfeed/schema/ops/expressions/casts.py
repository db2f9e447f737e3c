"""Kernels that turn text into numbers and truths, and back."""

from collections.abc import Callable
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.errors import quoted
from rowfeed.schema.ops.expressions.numbers import finite
from rowfeed.schema.ops.expressions.values import (
    REAL,
    TEXT,
    WHOLE,
    Failing,
    Values,
    failing,
    from_numpy,
    from_python,
    is_true,
    item,
    only,
    scalar,
    to_numpy,
    valid,
)

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_TRUTHS = ["false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"]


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
    for row in np.flatnonzero(valid(reals) & (~known | (abs(near - wholes) == 0.5))):
        exact = int(Decimal(item(numbers, row)).to_integral_value(ROUND_HALF_UP))
        if -(2**63) <= exact < 2**63:
            wholes[row], known[row] = exact, True
    values = from_numpy(wholes, known)
    return _unread(values, x, values, "a whole number")


def text_to_truth(x: pa.Array) -> Values | Failing:
    places = pc.cast(pc.index_in(pc.ascii_lower(x), value_set=from_python(_TRUTHS)), WHOLE)
    return _unread(from_numpy(to_numpy(places) % 2 == 1, valid(places)), x, places, "true or false")


def number_to_text(x: pa.Array) -> pa.Array:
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


def trying(kernel: Callable[..., Values | Failing]) -> Callable[..., Values]:
    """`kernel` with gaps for its failures."""

    def tried(*args: Values) -> Values:
        result = kernel(*args)
        return only(result.values, ~result.failure.rows) if isinstance(result, Failing) else result

    return tried
