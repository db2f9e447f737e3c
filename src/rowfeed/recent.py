"""Keeping values that are costly to make again: the latest few, or one for each process."""

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import wraps
from threading import Lock
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """The values that were used last: as many as `budget` has room for, and one at least."""

    def __init__(self, budget: int) -> None:
        self._budget, self._used, self._lock = budget, 0, Lock()
        self._values: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self.dropped = 0

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if key not in self._values:
                return None
            self._values.move_to_end(key)
            return self._values[key][0]

    def put(self, key: Hashable, value: Value, size: int) -> None:
        with self._lock:
            self._used += size - self._values.pop(key, (None, 0))[1]
            self._values[key] = value, size
            while self._used > self._budget and len(self._values) > 1:
                _, (_, freed) = self._values.popitem(last=False)
                self._used, self.dropped = self._used - freed, self.dropped + freed


def per_process(make: Callable[..., Value]) -> Callable[..., Value]:
    """`functools.cache` for what cannot cross a fork, such as a lock. All threads get the same value.

    A child keeps its parent's values, unused: closing a connection would cut the parent off.
    """
    made: dict[Hashable, Value] = {}

    @wraps(make, updated=())
    def cached(*arguments: Any) -> Value:
        key = os.getpid(), arguments
        return made[key] if key in made else made.setdefault(key, make(*arguments))

    return cached
