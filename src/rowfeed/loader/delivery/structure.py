"""The leaves of a batch of any structure."""

from collections import UserDict, deque
from collections.abc import Callable
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any


def with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` in new containers of the same types, with `change(leaf)` for each leaf.

    What can move itself is a leaf, as it knows best: a `PackedSequence` keeps its sizes on the host.
    """
    if hasattr(value, "to"):
        return change(value)
    if type(value) in (tuple, list, deque):
        return type(value)([with_leaves(item, change) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(with_leaves(item, change) for item in value)
    if isinstance(value, dict | UserDict):
        changed = copy(value)
        for key, item in value.items():
            changed[key] = with_leaves(item, change)
        return changed
    if is_dataclass(value) and not isinstance(value, type):
        record = copy(value)
        for field in fields(value):
            object.__setattr__(record, field.name, with_leaves(getattr(value, field.name), change))
        return record
    return change(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    with_leaves(value, found.append)
    return found
