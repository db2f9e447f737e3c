"""This process's place in a distributed job."""

import os

from torch import distributed


def in_process_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank_and_world_size() -> tuple[int, int]:
    """What the process group says, else what `torchrun` left in the environment."""
    if in_process_group():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1
