"""This process's place in a distributed job."""

import os
from typing import Any
from weakref import WeakKeyDictionary

from torch import distributed

_host_groups: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def in_process_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank_and_world_size() -> tuple[int, int]:
    """What the process group says, else what `torchrun` left in the environment."""
    if in_process_group():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


def host_group() -> Any:
    """A group on the CPU, so that agreeing never waits for a device or falls among DDP's own collectives."""
    world = distributed.group.WORLD
    if world not in _host_groups:
        _host_groups[world] = distributed.new_group(backend="gloo")
    return _host_groups[world]
