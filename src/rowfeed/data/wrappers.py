"""Data sets inside others: torch's own wrappers, those that `from_dataset` makes, and a user's."""

import gc
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from itertools import islice
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn
from torch.utils.data import ChainDataset, ConcatDataset, StackDataset, Subset

from rowfeed.data.dataset import Dataset
from rowfeed.data.sources.samples import SampleTable
from rowfeed.data.stream import Stream
from rowfeed.data.streams.generators import GeneratorSource

_NEVER_ENTERED = (type, ModuleType, FunctionType, CodeType, nn.Module, Tensor, str, bytes, int, float)
_PASSED_THROUGH = (dict, list, tuple, CellType, Iterator)
_MOST_ITEMS, MOST_OBJECTS, _MOST_LEVELS = 64, 4096, 3


def wrapped_by(data: Any) -> list[Any]:
    """What `data` takes its samples from, if it is a wrapper whose workings are known."""
    if isinstance(data, Subset):
        return [data.dataset]
    if isinstance(data, ConcatDataset | ChainDataset | StackDataset):
        parts = data.datasets
        if isinstance(parts, Mapping):
            return list(parts.values())
        return list(parts) if isinstance(parts, list | tuple) else []  # a chain's may come only once
    if isinstance(data, Dataset) and isinstance(data.origin.table, SampleTable):
        return [data.origin.table.dataset]
    if isinstance(data, Stream) and isinstance(data.source, GeneratorSource):
        return [data.source._origin]
    return []


def users_own(data: Dataset | Stream) -> Any:
    """The data set or generator that `data` takes its samples from, if those are a user's."""
    return next(iter(wrapped_by(data)), None)


def innermost(data: Any) -> list[Any]:
    """The data sets under all known wrappers."""
    return [inner for part in wrapped_by(data) for inner in innermost(part)] or [data]


def for_evaluation(data: Any) -> Any:
    """`data` without a reader's `augment=` or a stream's shuffle, at any depth. It is itself left alone."""
    parts = wrapped_by(data)
    plain = [for_evaluation(part) for part in parts]
    if any(new is not old for new, old in zip(plain, parts, strict=True)):
        data = _around(data, plain)
    return data.without_augmentation() if isinstance(data, Dataset | Stream) else data


def augments(data: object) -> bool:
    """Whether it is rowfeed's own data, with a reader's `augment=` on."""
    if isinstance(data, Stream):
        is_random = any(feature.is_random for feature in data.schema.features)
        return is_random and getattr(data.source, "_augments", False)
    return isinstance(data, Dataset) and data.origin.augments


def held_by(holder: object, is_wanted: Callable[[Any], bool]) -> tuple[list[Any], bool]:
    """The nearest wanted things that a user's object refers to, and whether it holds them itself.

    No code of the user's runs, and nothing shows whether the object uses them.
    """
    seen, level = {id(holder)}, [holder]
    for depth in range(_MOST_LEVELS):
        found, deeper = list[Any](), list[Any]()
        while level and len(seen) < MOST_OBJECTS:
            for part in referred_to_by(level.pop()):
                if id(part) in seen or isinstance(part, _NEVER_ENTERED):
                    continue
                seen.add(id(part))
                if is_wanted(part):
                    found.append(part)
                elif isinstance(part, _PASSED_THROUGH) or wrapped_by(part):
                    level.append(part)
                elif not isinstance(part, Dataset | Stream):
                    deeper.append(part)
        if found:
            return found, depth == 0
        level = deeper
    return [], False


def referred_to_by(holder: Any) -> list[Any]:
    """The first few objects that it refers to."""
    if type(holder) in (dict, list, tuple):
        return list(islice(holder.values() if isinstance(holder, dict) else holder, _MOST_ITEMS))
    return wrapped_by(holder) or gc.get_referents(holder)[:_MOST_ITEMS]


def _around(wrapper: Any, parts: list[Any]) -> Any:
    """A wrapper like this one, round other parts."""
    if isinstance(wrapper, Dataset):
        return wrapper._with_origin(replace(wrapper.origin, table=SampleTable(parts[0])))
    if isinstance(wrapper, Stream):
        source: Any = copy(wrapper.source)
        source._origin = parts[0]
        return wrapper.with_source(source)
    other = object.__new__(type(wrapper))  # `copy` would ask a subclass's `__getattr__` before it has parts
    vars(other).update(vars(wrapper))
    if isinstance(wrapper, Subset):
        other.dataset = parts[0]
    elif isinstance(wrapper.datasets, Mapping):
        other.datasets = dict(zip(wrapper.datasets, parts, strict=True))
    else:
        other.datasets = type(wrapper.datasets)(parts)
    return other
