"""A model's state under the keys that it has without `torch.compile` or DDP round any of its parts."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.parameter import is_lazy

from rowfeed.train.output.packing import are_atoms
from rowfeed.train.step.calling import unwrapped


def plain_state(model: nn.Module) -> dict[str, Any]:
    """The state dict under plain keys. Nothing is copied."""
    model = unwrapped(model)
    return _renamed(model.state_dict(), lambda key: _plain_own_key(model, key))


def load_plain_state(model: nn.Module, state: Mapping[str, Any], *, strict: bool = True) -> None:
    """As `load_state_dict`, whichever parts are wrapped now, or were when `state` was taken."""
    model = unwrapped(model)
    own = model.state_dict()
    own_keys = {_plain_own_key(model, key): key for key in own}
    plain_key = _plain_own_key if state.keys() == own.keys() else _plain_stored_key
    state = _renamed(state, lambda key: plain_key(model, key))
    fitted = OrderedDict((own_keys.get(key, key), part) for key, part in state.items())
    # A lazy layer that had had no batch by then has nothing to give.
    fitted.update({key: own[key] for key, part in fitted.items() if is_lazy(part) and key in own})
    own_versions = getattr(own, "_metadata", {})
    if versions := getattr(state, "_metadata", None):
        paths = {path: _plain_own_key(model, f"{path}.")[:-1] for path in own_versions}
        vars(fitted)["_metadata"] = {path: versions.get(plain, {}) for path, plain in paths.items()}
    elif fitted.keys() == own.keys() or not strict:
        # A module that is told no version takes the state for its oldest, and may convert it.
        vars(fitted)["_metadata"] = own_versions
    model.load_state_dict(fitted, strict=strict)


def copied_weights(model: nn.Module) -> dict[str, Any]:
    """A copy of `plain_state`, with its tensors on the host. Tied weights come apart."""
    state = plain_state(model)
    state.update({key: _copied(part) for key, part in state.items()})
    return state


def _copied(value: Any) -> Any:
    if is_lazy(value):
        return type(value)()
    if isinstance(value, Tensor):
        copy = value.detach().to("cpu", copy=True)
        return copy.contiguous() if copy.layout == torch.strided else copy
    if type(value) in (dict, list) and are_atoms(value.values() if type(value) is dict else value):
        return value.copy()
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return deepcopy(value)


def _renamed(state: Mapping[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
    renamed = OrderedDict((rename(key), part) for key, part in state.items())
    if versions := getattr(state, "_metadata", None):
        # These lie under the modules' paths. A wrapper comes before its module, which so takes its place.
        vars(renamed)["_metadata"] = OrderedDict(
            (rename(f"{path}.")[:-1], version) for path, version in versions.items()
        )
    return renamed


def _plain_own_key(model: nn.Module, key: str) -> str:
    """For a key of this very model."""
    *path, last = key.split(".")
    kept, module = [], model
    for name in path:
        is_parallel = isinstance(module, DistributedDataParallel | nn.DataParallel)
        if name != "_orig_mod" and not (name == "module" and is_parallel):
            kept.append(name)
        module = getattr(module, name, module)
    return ".".join([*kept, last])


def _plain_stored_key(model: nn.Module, key: str) -> str:
    """For a key of the same model, wrapped in any way. A part of its own named `module` stays so."""
    *path, last = key.split(".")
    kept: list[str] = []
    module: object = model
    for name in path:
        if name == "_orig_mod" or (name == "module" and module is not None and not hasattr(module, name)):
            continue
        kept.append(name)
        module = getattr(module, name, None)
        module = unwrapped(module) if isinstance(module, nn.Module) else None
    return ".".join([*kept, last])
