"""Kernels that compare and choose, and the rows in which each of their arguments counts."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.schema.ops.expressions.values import (
    REAL,
    TRUTH,
    Mask,
    Values,
    alike,
    from_numpy,
    from_python,
    is_true,
    real,
    row_count,
    scalar,
    spread,
    to_numpy,
    valid,
)

_FALSE, _TRUE, _NULL, _ZERO = scalar(False), scalar(True), scalar(None, TRUTH), scalar(0.0)
_ORDERS = {
    "=": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


def _comparison(name: str) -> Callable[[Values, Values], Values]:
    function = pc.get_function(name)
    return lambda a, b: function.call([a, b] if a.type == b.type else [real(a), real(b)])


equal = _comparison("equal")


def same(a: Values, b: Values) -> Values:
    return pc.coalesce(equal(a, b), pc.and_(pc.is_null(a), pc.is_null(b)))


def between(x: Values, low: Values, high: Values) -> Values:
    return pc.and_kleene(COMPARISONS[">="](x, low), COMPARISONS["<="](x, high))


def among(x: Values, *others: Values) -> Values:
    return reduce(pc.or_kleene, (equal(x, other) for other in others))


COMPARISONS: dict[str, Callable[..., Values]] = {
    **{op: _comparison(name) for op, name in _ORDERS.items()},
    "is not distinct from": same,
    "is distinct from": lambda a, b: pc.invert(same(a, b)),
    "between": between,
    "in": among,
}


class Members:
    """`x in (...)` for constants, by a hash table. `items` are sorted, and without null."""

    def __init__(self, items: list[Any], kind: Any) -> None:
        known = [item for item in items if item is not None]
        self.has_null = len(known) < len(items)
        self.has_floats = any(isinstance(item, float) for item in known)
        self.items = sorted(map(float, known) if self.has_floats else known)
        self._set = from_python(self.items, REAL if self.has_floats else kind)

    def __call__(self, x: pa.Array) -> pa.Array:
        x, members = alike(x, self._set)
        if x.type == REAL:  # -0.0 has another hash
            x, members = pc.add(x, _ZERO), pc.add(members, _ZERO)
        found = pc.is_in(x, value_set=members)
        if self.has_null:
            return pc.or_kleene(found, _NULL)
        return pc.if_else(pc.is_valid(x), found, _NULL) if x.null_count else found


def all_of(*args: Values) -> Values:
    return reduce(pc.and_kleene, args)


def any_of(*args: Values) -> Values:
    return reduce(pc.or_kleene, args)


def needed_by_and(*args: pa.Array) -> list[Mask]:
    return [~is_true(pc.invert(all_of(*args)))] * len(args)


def needed_by_or(*args: pa.Array) -> list[Mask]:
    return [~is_true(any_of(*args))] * len(args)


def holds(x: Values) -> Values:
    return pc.coalesce(x, _FALSE)


def fails(x: Values) -> Values:
    return pc.invert(pc.coalesce(x, _TRUE))


def case(*args: Values) -> pa.Array:
    """`args` are pairs of a condition and a value, and then the value for all other rows."""
    count = row_count(args)
    *values, chosen = alike(*args[1::2], args[-1])
    for condition, value in zip(args[-3::-2], reversed(values), strict=True):
        chosen = pc.if_else(holds(spread(condition, count)), value, chosen)
    return chosen


def needed_by_case(*args: pa.Array) -> Iterator[Mask]:
    undecided = np.ones(len(args[0]), bool)
    for condition in args[:-1:2]:
        yield undecided
        yield undecided & (taken := is_true(condition))
        undecided = undecided & ~taken
    yield undecided


def _matched(x: Values, args: tuple[Values, ...]) -> list[Values]:
    return [arg if place % 2 or place == len(args) - 1 else equal(x, arg) for place, arg in enumerate(args)]


def case_of(x: Values, *args: Values) -> pa.Array:
    return case(*_matched(x, args))


def needed_by_case_of(x: pa.Array, *args: pa.Array) -> list[Mask]:
    return [np.ones(len(x), bool), *needed_by_case(*_matched(x, args))]


def coalesce(*args: Values) -> Values:
    return pc.coalesce(*alike(*args))


def needed_by_coalesce(*args: pa.Array) -> Iterator[Mask]:
    undecided = np.ones(len(args[0]), bool)
    for arg in args:
        yield undecided
        undecided = undecided & ~valid(arg)


def nullif(a: Values, b: Values) -> Values:
    return pc.if_else(holds(equal(a, b)), scalar(None, a.type), a)


def least(*args: Values) -> Values:
    return pc.min_element_wise(*alike(*args))


def greatest(*args: Values) -> Values:
    return pc.max_element_wise(*alike(*args))


def nonzero(x: pa.Array) -> pa.Array:
    return from_numpy(to_numpy(x) != 0, valid(x) if x.null_count else None)


FORMS: dict[str, tuple[Callable[..., Values], Any]] = {
    "and": (all_of, needed_by_and),
    "or": (any_of, needed_by_or),
    "case": (case, needed_by_case),
    "case of": (case_of, needed_by_case_of),
    "coalesce": (coalesce, needed_by_coalesce),
    "nullif": (nullif, None),
    "least": (least, None),
    "greatest": (greatest, None),
    "is null": (pc.is_null, None),
}
