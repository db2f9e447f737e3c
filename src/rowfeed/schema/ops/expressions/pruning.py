"""Whether a condition can hold for any row, given only bounds on the columns."""

import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import product, takewhile
from math import inf, nextafter
from typing import Any, NamedTuple

from rowfeed.errors import DataError
from rowfeed.schema.ops.expressions.syntax import Script
from rowfeed.schema.ops.expressions.terms import KINDS, STORED, Kind, Term, evaluate
from rowfeed.schema.ops.expressions.texts import like_parts
from rowfeed.schema.ops.expressions.values import (
    REAL,
    TIME,
    WHOLE,
    Failing,
    from_python,
    scalar,
    to_python,
)
from rowfeed.schema.values import EXACT_WHOLE

_ANY: Any = object()
_PYTHON_TYPES: dict[Kind, Any] = {"number": int | float, "text": str, "time": datetime}
_RISING = {
    "to number", "number to double", "floor", "ceil", "trunc", "date", "date_trunc", "year", "epoch",
    "add interval", "to_timestamp",
}  # fmt: skip
_ARITHMETIC: dict[str, Any] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "neg": operator.neg,
}  # fmt: skip


class Bounds(NamedTuple):
    """Of a column's values: Python numbers, text or naive times in UTC, or None if all are null."""

    low: Any
    high: Any
    may_be_null: bool
    is_exact: bool = False  # every row has the one value
    ascii_high: str | None = None  # a closer `high`, for the ASCII characters that a text starts with
    written: "Bounds | None" = None  # of the text that the values are read from


class Span(NamedTuple):
    """What a term may be. Truths run from False to True, and times are microseconds."""

    low: Any = _ANY
    high: Any = _ANY
    may_be_null: bool = True
    may_fail: bool = False
    ascii_high: str | None = None
    exact: Any = None  # the Arrow scalar that every row has

    @property
    def may_be_true(self) -> bool:
        return self.high is _ANY or self.high is True

    @property
    def may_be_false(self) -> bool:
        return self.low is _ANY or self.low is False


def span_of(
    term: Term, bounds: Mapping[str, Bounds], kinds: Mapping[str, Kind | None], script: Script
) -> Span:
    if term.constant is not None:
        return _exactly(term.constant)
    if term.read:
        kind, found = kinds[term.read.name], bounds.get(term.read.name)
        if kind and term.read.as_text:
            kind, found = "text", found and found.written
        return _column(found, kind) if found and kind else Span(may_fail=not kind)
    args = []
    for arg in term.args:  # a comprehension would take a frame of the stack
        args.append(span_of(arg, bounds, kinds, script))
    if term.kernel is None:
        return Span(may_fail=True)
    if all(arg.exact is not None for arg in args):
        constants = tuple(Term("constant", "unknown", term.node, constant=arg.exact) for arg in args)
        with suppress(DataError):
            values, failures = evaluate(replace(term, args=constants), {}, 1, script)
            if not failures:
                return _exactly(values[0])
        return Span(may_fail=True)
    if term.op in ("and", "or"):
        return _all(args) if term.op == "and" else _not(_all(list(map(_not, args))))
    span = _applied(term, args)
    return span._replace(may_fail=span.may_fail or any(arg.may_fail for arg in args))


def _column(bounds: Bounds, kind: Kind) -> Span:
    low, high = bounds.low, bounds.high
    if low is None:
        return Span(None, None)
    if not all(isinstance(end, _PYTHON_TYPES[kind]) for end in (low, high)):  # as for times stored as text
        return Span()
    if kind == "time":
        low, high = ((end - datetime(1970, 1, 1)) // timedelta(microseconds=1) for end in (low, high))
    if bounds.is_exact and not bounds.may_be_null:
        is_real = kind == "number" and (isinstance(low, float) or not -(2**63) <= low < 2**63)
        return _exactly(
            scalar(float(low), REAL) if is_real else scalar(+low if kind == "number" else low, STORED[kind])
        )
    if kind == "number":
        low, high = _outwards(low, high)
    return Span(low, high, bounds.may_be_null, ascii_high=bounds.ascii_high)


def _outwards(low: float, high: float) -> tuple[float, float]:
    """As floats that hold whether the values come as whole numbers or as floats."""
    low, high = float(low), float(high)
    return (
        low if abs(low) < EXACT_WHOLE else nextafter(low, -inf),
        high if abs(high) < EXACT_WHOLE else nextafter(high, inf),
    )


def _exactly(value: Any) -> Span:
    one = to_python(value)
    low, high = _outwards(one, one) if value.is_valid and value.type in (WHOLE, REAL) else (one, one)
    return Span(low, high, not value.is_valid, exact=value)


def _truth(may_be_true: bool, may_be_false: bool, may_be_null: bool, may_fail: bool = False) -> Span:
    low, high = (not may_be_false, may_be_true) if may_be_true or may_be_false else (None, None)
    return Span(low, high, may_be_null, may_fail)


def _not(x: Span) -> Span:
    return _truth(x.may_be_false, x.may_be_true, x.may_be_null, x.may_fail)


def _all(args: list[Span]) -> Span:
    if any(not (arg.may_be_true or arg.may_be_null or arg.may_fail) for arg in args):
        return _truth(False, True, False)
    return _truth(
        all(arg.may_be_true for arg in args),
        any(arg.may_be_false for arg in args),
        any(arg.may_be_null for arg in args),
        any(arg.may_fail for arg in args),
    )


def _strict(test: Callable[..., tuple[bool, bool]]) -> Callable[..., Span]:
    """A test that is null if an argument is. `test` says whether it may be true, and whether false."""

    def spanned(*args: Span) -> Span:
        if any(arg.low is None for arg in args):
            return Span(None, None)
        answers = (True, True) if any(arg.low is _ANY for arg in args) else test(*args)
        return _truth(*answers, any(arg.may_be_null for arg in args))

    return spanned


def _high_for(x: Span, other: Any) -> Any:
    return x.ascii_high if x.ascii_high is not None and other.isascii() else x.high


def _may_equal(a: Span, b: Span) -> tuple[bool, bool]:
    a, b = (b, a) if a.low == a.high else (a, b)
    high = _high_for(a, b.low) if b.low == b.high else a.high
    return a.low <= b.high and b.low <= high, not a.low == a.high == b.low == b.high


_equal = _strict(_may_equal)
_less = _strict(lambda a, b: (a.low < b.high, a.high >= b.low))
_TESTS: dict[str, Callable[..., Span]] = {
    "=": _equal,
    "!=": lambda a, b: _not(_equal(a, b)),
    "<": _less,
    ">": lambda a, b: _less(b, a),
    ">=": lambda a, b: _not(_less(a, b)),
    "<=": lambda a, b: _not(_less(b, a)),
    "between": lambda x, low, high: _all([_not(_less(x, low)), _not(_less(high, x))]),
    "in": lambda x, *others: _not(_all([_not(_equal(x, other)) for other in others])),
    "not": _not,
    "to truth": lambda x: _not(_equal(x, Span(0, 0, False))),
    "is null": lambda x: _truth(x.may_be_null, x.low is not None, False),
    "is true": lambda x: _truth(x.may_be_true, x.may_be_false or x.may_be_null, False),
    "is false": lambda x: _truth(x.may_be_false, x.may_be_true or x.may_be_null, False),
}


def _in_list(x: Span, items: list[Any]) -> tuple[bool, bool]:
    nearest = items[bisect_left(items, x.low) :][:1]
    if isinstance(x.low, str) and nearest and not all(item.isascii() for item in items):
        x = x._replace(ascii_high=None)
    found = any(item <= _high_for(x, item) for item in nearest)
    return found, not (found and x.low == x.high)


def _starts_with(x: Span, prefix: str, is_enough: bool) -> tuple[bool, bool]:
    size = len(prefix)
    may_start = x.low[:size] <= prefix <= _high_for(x, prefix)[:size]
    return may_start, not (is_enough and x.low[:size] == prefix == x.high[:size])


def _applied(term: Term, args: list[Span]) -> Span:
    op, (x, *rest) = term.op, args
    if op in _TESTS:
        return _TESTS[op](*args)
    if op == "in list":
        span = _strict(lambda x: _in_list(x, term.kernel.items))(x)
        return _truth(span.may_be_true, False, True) if term.kernel.has_null else span
    if op in ("like", "starts_with") and all(arg.exact is not None and arg.low is not None for arg in rest):
        parts = like_parts(*(arg.low for arg in rest)) if op == "like" else [(c, False) for c in rest[0].low]
        prefix = "".join(char for char, _ in takewhile(lambda part: not part[1], parts))
        is_enough = op != "like" or parts[len(prefix) :] == [("%", True)]
        return _strict(lambda x: _starts_with(x, prefix, is_enough))(x)
    if op in _RISING or (op in _ARITHMETIC and all(KINDS[arg.type] == "number" for arg in term.args)):
        if any(arg.low is None for arg in args):
            return Span(None, None)
        if all(arg.low is not _ANY for arg in args):
            return _rising(term, x) if op in _RISING else _arithmetic(op, args)
    return Span(may_fail=term.can_fail)


def _rising(term: Term, x: Span) -> Span:
    ends = term.kernel(from_python([x.low, x.high], TIME if KINDS[term.args[0].type] == "time" else None))
    if isinstance(ends, Failing) or ends.null_count:
        return Span(may_fail=term.can_fail)
    low, high = map(to_python, ends)
    if term.op == "to_timestamp" and max(-low, high) >= EXACT_WHOLE:  # whole seconds would not be rounded
        return Span()
    low, high = (low, high) if ends.type == TIME else _outwards(low, high)
    return Span(low, high, x.may_be_null)


def _arithmetic(op: str, args: list[Span]) -> Span:
    if op == "/" and args[1].low <= 0 <= args[1].high:
        return Span()
    corners = [_ARITHMETIC[op](*ends) for ends in product(*((arg.low, arg.high) for arg in args))]
    if not all(abs(corner) < 2.0**62 for corner in corners):
        return Span(may_fail=op != "/")
    return Span(*_outwards(min(corners), max(corners)), any(arg.may_be_null for arg in args))
