"""A torchmetrics object's state as plain values, and the states of several ranks as one."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rowfeed.errors import quoted, warn
from rowfeed.train.metrics.objects import is_a, is_plain, is_wrapper, package_of, parts_of

_UPDATES = "_update_count"


def state_of(metric: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A copy on the host, without those of its `attributes_of` that are still as in `settings`.

    The keys of an inner metric start with its path.
    """
    state = {
        path + key: _on_host(value)
        for path, part in parts_of(metric).items()
        for key, value in (declared(part) | {_UPDATES: part.update_count}).items()
    }
    return state | changed(attributes_of(metric), settings)


def attributes_of(metric: Any) -> dict[str, Any]:
    """Copies of the plain attributes, in which a metric may keep count without `add_state`."""
    return {
        path + key: _on_host(value, copies_rows=True)
        for path, part in parts_of(metric).items()
        for key, value in _undeclared(part).items()
    }


def changed(now: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in now.items() if key not in before or not _is_same(value, before[key])}


def declared(metric: Any) -> dict[str, Any]:
    """What this one metric made with `add_state`. A wrapper may list its inner metric's as well."""
    return {key: value for key, value in metric.metric_state.items() if key in vars(metric)}


def is_whole(metric: Any, state: Mapping[str, Any]) -> bool:
    """Release 0.1 stored nothing of inner metrics."""
    return all(path + key in state for path, part in parts_of(metric).items() for key in declared(part))


def set_state(name: str, metric: Any, states: Sequence[Mapping[str, Any]]) -> None:
    """Give a fresh metric these states, joined as torchmetrics does on ranks. Only one can be added to."""
    for path, part in parts_of(metric).items():
        own = [_under(path, state) for state in states]
        if not (own := [state for state in own if state.get(_UPDATES, 1)] or own[:1]):
            continue
        if len(own) > 1 and is_a(part, "NormalizedRootMeanSquaredError"):
            own = [_pooled(own)]
        reductions = {key: part._reductions[key] for key in declared(part)}
        for key in {key for state in own for key in state} - {_UPDATES}:
            values = [_on_host(state.get(key, getattr(part, key, None))) for state in own]
            if key in reductions:
                setattr(part, key, _joined(values, reductions[key]))
                continue
            setattr(part, key, values[0])
            if not package_of(part) and not all(_is_same(value, values[0]) for value in values):
                warn(f"{undeclared_problem(name, key)} The figure has the first rank's.")
        vars(part)[_UPDATES] = sum(state.get(_UPDATES, 1) for state in own)


def undeclared_problem(name: str, key: str) -> str:
    return (
        f"The metric {quoted(name)} keeps {quoted(key)} in a plain attribute, so the ranks' values cannot be "
        f'joined. Declare it with self.add_state({key!r}, default, dist_reduce_fx="sum"), or as it is joined.'
    )


def _undeclared(metric: Any) -> dict[str, Any]:
    if is_wrapper(metric):
        return {}
    attributes = (vars(metric) | dict(metric.named_buffers(recurse=False))).items()
    known = _common_attributes() | declared(metric).keys()
    return {key: value for key, value in attributes if key not in known and _is_data(value)}


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and _is_same(list(one.values()), [other[key] for key in one])
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and (
            (is_plain(one) and is_plain(other) and one == other) or all(map(_is_same, one, other))
        )
    if isinstance(one, Tensor | np.ndarray) or isinstance(other, Tensor | np.ndarray):
        if type(one) is not type(other) or one.shape != other.shape:
            return False
        return bool(((one == other) | ((one != one) & (other != other))).all())
    return bool(one == other or (one != one and other != other))


def _under(path: str, state: Mapping[str, Any]) -> dict[str, Any]:
    own = ((key.removeprefix(path), value) for key, value in state.items() if key.startswith(path))
    return {key: value for key, value in own if "." not in key}


def _joined(values: list[Any], reduce: Any) -> Any:
    if isinstance(values[0], list):
        return [part for value in values for part in value]
    if len(values) == 1:
        return values[0]
    kind = getattr(reduce, "__name__", "")
    if kind == "dim_zero_cat":  # the ranks' lengths may differ
        return reduce(values)
    stacked = torch.stack(values)
    if kind == "dim_zero_mean" and not stacked.is_floating_point():
        stacked = stacked.float()
    return reduce(stacked) if reduce else stacked


def _pooled(states: list[dict[str, Any]]) -> dict[str, Any]:
    """torchmetrics' own joining of these loses all ranks but the first and the last."""
    keys = ("sum_squared_error", "total", "target_squared", "min_val", "max_val", "mean_val", "var_val")
    each = {key: torch.stack([state[key] for state in states]) for key in keys}
    rows = each["total"]
    mean = (rows * each["mean_val"]).sum(0) / rows.sum(0)
    return states[0] | {
        **{key: each[key].sum(0) for key in ("sum_squared_error", "total", "target_squared")},
        "min_val": each["min_val"].amin(0),
        "max_val": each["max_val"].amax(0),
        "mean_val": mean,
        "var_val": (each["var_val"] + rows * (each["mean_val"] - mean) ** 2).sum(0),
    }


def _on_host(value: Any, *, copies_rows: bool = False, is_row: bool = False) -> Any:
    """A copy, as metrics add in place. The rows that they keep in lists stay as they are, and are many."""
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=copies_rows or not is_row)
    if type(value) in (list, tuple):
        if is_plain(value):
            return _plain_copy(value)
        return type(value)(_on_host(item, copies_rows=copies_rows, is_row=True) for item in value)
    if isinstance(value, dict):
        copy = value.copy()  # which keeps a Counter or a defaultdict what it is
        for key, item in zip(value, _on_host(list(value.values()), copies_rows=True), strict=True):
            copy[key] = item
        return copy
    return value.copy() if isinstance(value, np.ndarray | set) else value


def _plain_copy(values: Any) -> Any:
    if not (values and type(values[0]) in (list, tuple)):
        return type(values)(values)
    if type(next(chain.from_iterable(values), None)) in (list, tuple):
        return type(values)(map(_plain_copy, values))
    return type(values)([row[:] for row in values])


def _is_data(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_data(list(value)) and _is_data(list(value.values()))
    if type(value) in (list, tuple, set):
        return is_plain(value) or all(map(_is_data, value))
    return is_plain([value]) or isinstance(value, Tensor | np.ndarray)


@cache
def _common_attributes() -> frozenset[str]:
    """Those that torchmetrics and torch give to every metric."""
    library: Any = import_module("torchmetrics")
    empty = type("Empty", (library.Metric,), {"update": lambda _: None, "compute": lambda _: None})
    return frozenset(vars(empty()))
