"""Which of how many training processes this is."""

from typing import NamedTuple

from rowfeed.data.ranks import rank_and_world_size
from rowfeed.errors import whole_number


class Ranks(NamedTuple):
    rank: int = 0
    world_size: int = 1


def find_ranks(rank: int | None = None, world_size: int | None = None) -> Ranks:
    """What was given, else this process's place in its job."""
    found = Ranks(*rank_and_world_size())
    world_size = found.world_size if world_size is None else whole_number("world_size", world_size)
    if rank is None and world_size not in (1, found.world_size):
        raise ValueError(
            f"world_size={world_size} needs rank= too, or every process would read the same rows."
        )
    rank = found.rank % world_size if rank is None else whole_number("rank", rank, 0)
    if rank >= world_size:
        raise ValueError(f"rank= must be less than world_size=, which is {world_size}, not {rank}.")
    return Ranks(rank, world_size)
