"""Which device a model runs on, in what precision, and how a batch gets there."""

import os
from collections.abc import Mapping
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import nn

from rowfeed.errors import counted
from rowfeed.loader.delivery.device import named_device, type_on

Device: TypeAlias = str | int | torch.device | None
Precision: TypeAlias = bool | Literal["bfloat16", "float16"]


def device_of(model: nn.Module) -> torch.device:
    first = next(chain(model.parameters(), model.buffers()), None)
    return torch.device("cpu") if first is None else first.device


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    # Ranks have no way to average gradients on MPS.
    alone = int(os.environ.get("WORLD_SIZE", 1)) == 1
    return torch.device("mps" if alone and torch.backends.mps.is_available() else "cpu")


def place(model: nn.Module, device: Device) -> torch.device:
    """Move `model` to `device`, if there is one, and say where it is. A bare "cuda" is this rank's GPU."""
    if device is None:
        return device_of(model)
    device = named_device(device)
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise ValueError(f'device="{device}" needs a GPU, and torch finds none. Pass device="cpu".')
        if device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
        if device.index >= (count := torch.cuda.device_count()):
            raise ValueError(
                f"This process would use {device}, but torch sees {counted(count, 'GPU')}. Start one rank "
                'for each GPU, or pass another device=, such as "cpu".'
            )
        if "LOCAL_RANK" in os.environ:
            torch.cuda.set_device(device)
    model.to(device)
    return device


def half_type(mixed_precision: Precision, device: torch.device) -> torch.dtype | None:
    """The type for autocast. `True` picks bfloat16, which needs no loss scaling, where the device has it."""
    if not mixed_precision:
        return None
    if mixed_precision is True:
        has_bfloat = device.type == "cpu" or (device.type == "cuda" and torch.cuda.is_bf16_supported(False))
        return torch.bfloat16 if has_bfloat else torch.float16
    return torch.bfloat16 if mixed_precision == "bfloat16" else torch.float16


def moved(value: Any, device: torch.device) -> Any:
    """`value` with its tensors on `device`, at any depth. NumPy arrays of numbers become tensors."""
    if isinstance(value, torch.Tensor):
        if value.device == device:
            return value
        # A copy towards the host that does not block can be read before it has arrived.
        return value.to(device, type_on(device, value.dtype), non_blocking=device.type == "cuda")
    if type(value) in (tuple, list):
        return type(value)([moved(item, device) for item in value])
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return moved(torch.tensor(np.ascontiguousarray(value)), device)
    if hasattr(value, "to"):
        return value.to(device)
    if isinstance(value, Mapping):
        return {key: moved(item, device) for key, item in value.items()}
    if hasattr(value, "_make"):
        return value._make(moved(item, device) for item in value)
    return value
