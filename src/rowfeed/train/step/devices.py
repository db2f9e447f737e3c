"""Which device a model runs on, in what precision, and how a batch gets there."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from rowfeed.data.ranks import launched, rank_and_world_size
from rowfeed.errors import counted, warn
from rowfeed.loader.delivery.device import named_device, type_on

Device: TypeAlias = str | int | torch.device | None
Precision: TypeAlias = bool | Literal["bfloat16", "float16"]

_GPU_LISTS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def device_of(model: nn.Module) -> torch.device:
    first = next(chain(model.parameters(), model.buffers()), None)
    return torch.device("cpu") if first is None else first.device


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    # Ranks have no way to average gradients on MPS.
    alone = rank_and_world_size()[1] == 1
    return torch.device("mps" if alone and torch.backends.mps.is_available() else "cpu")


def place(model: nn.Module, device: Device) -> torch.device:
    """Move `model` to `device`, if there is one, and say where it is. A bare "cuda" is this rank's GPU."""
    chosen = device_of(model) if device is None else named_device(device)
    if chosen.type == "cuda":
        if not torch.cuda.is_available():
            raise ValueError(f'device="{chosen}" needs a GPU, and torch finds none. Pass device="cpu".')
        if chosen.index is None:
            chosen = torch.device("cuda", _own_gpu())
        if chosen.index >= (count := torch.cuda.device_count()):
            raise ValueError(
                f"This process would use {chosen}, but torch sees {counted(count, 'GPU')}. Start one rank "
                'for each GPU, or pass another device=, such as "cpu".'
            )
        if launched() or rank_and_world_size()[1] > 1:
            # Or NCCL, autocast and a loader's bare "cuda" would give every rank a context on GPU 0.
            torch.cuda.set_device(chosen)
    if device is not None:
        model.to(chosen)
    return chosen


def _own_gpu() -> int:
    """The one that the script chose or that the task was confined to, else that of its place on the host."""
    launch, current, count = launched(), torch.cuda.current_device(), torch.cuda.device_count()
    if launch is None or current or (count == 1 and any(name in os.environ for name in _GPU_LISTS)):
        return current
    if launch.local_rank is None and launch.rank and count > 1:
        warn(
            f"Rank {launch.rank} takes GPU 0 of {count}, since its launcher does not tell its place on the "
            "host. If ranks share a host, set LOCAL_RANK or pass device=."
        )
    return launch.local_rank or 0


def half_type(mixed_precision: Precision, device: torch.device) -> torch.dtype | None:
    """The type for autocast. `True` picks bfloat16, which needs no loss scaling, where the device has it."""
    if not mixed_precision:
        return None
    if mixed_precision is True:
        return torch.bfloat16 if _has_bfloat16(device) else torch.float16
    return torch.bfloat16 if mixed_precision == "bfloat16" else torch.float16


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "mps":
        return bool(torch.backends.mps.is_macos_or_newer(14, 0))
    return device.type == "cpu" or (device.type == "cuda" and torch.cuda.is_bf16_supported(False))


def loss_scaler(half: torch.dtype | None, device: torch.device) -> torch.GradScaler | None:
    if half != torch.float16:
        return None
    if device.type == "mps" and torch.__version__ < "2.8":
        raise ValueError(
            "Training in float16 needs loss scaling, which torch has on MPS from release 2.8. Pass "
            'mixed_precision="bfloat16" on macOS 14 or later, or leave mixed_precision= out.'
        )
    return torch.GradScaler(device.type)


def may_reuse_memory(batches: object) -> bool:
    """Whether a batch may be written over as the next is made. A `DataLoader` pins a fresh copy of each."""
    return not isinstance(batches, DataLoader | Sequence)


def moved(value: Any, device: torch.device, reused: bool = False) -> Any:
    """`value` with its tensors on `device`, at any depth. NumPy arrays of numbers become tensors."""
    if isinstance(value, torch.Tensor):
        if value.device == device:
            return value
        # A copy that does not block reads pinned memory later, and one to the host arrives later.
        may_lag = device.type == "cuda" and not (reused and value.is_pinned())
        return value.to(device, type_on(device, value.dtype), non_blocking=may_lag)
    if type(value) in (tuple, list):
        return type(value)([moved(item, device, reused) for item in value])
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return moved(torch.tensor(np.ascontiguousarray(value)), device)
    if hasattr(value, "to"):
        return value.to(device)
    if isinstance(value, Mapping):
        return {key: moved(item, device, reused) for key, item in value.items()}
    if hasattr(value, "_make"):
        return value._make(moved(item, device, reused) for item in value)
    return value
