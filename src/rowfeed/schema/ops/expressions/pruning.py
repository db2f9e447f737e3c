"""Whether a condition can hold for any row, given only bounds on the columns."""

from typing import Any, NamedTuple


class Bounds(NamedTuple):
    """Of a column's values: Python numbers, text or naive times in UTC, or None if all are null."""

    low: Any
    high: Any
    may_be_null: bool
    is_exact: bool = False  # every row has the one value
