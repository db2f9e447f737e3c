"""The processes that train together under `torchrun`. Alone, every call here is trivial."""

import atexit
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from rowfeed.data.ranks import host_group
from rowfeed.loader.loader import Loader
from rowfeed.loader.ranks import find_ranks

Value = TypeVar("Value")


class RankGroup:
    """All ranks must make the same calls in the same order. With `alone`, other ranks are ignored."""

    def __init__(self, *, alone: bool = False) -> None:
        self.rank, self.size = (0, 1) if alone else find_ranks()
        self._group = None
        self._pending_vote: tuple[Any, torch.Tensor] | None = None
        if self.size > 1:
            if not distributed.is_initialized():
                _start_process_group()
            self._group = host_group()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, value: Value) -> list[Value]:
        """Every rank's `value`, in rank order."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, self._group)
        return values

    def collect(self, value: Value) -> list[Value]:
        """Every rank's `value` on the leader, and nothing on the others."""
        values = [value] * self.size if self.leads else []
        if self.size > 1:
            distributed.gather_object(value, values or None, 0, self._group)
        return values

    def on_leader(self, work: Callable[[], Value]) -> Value:
        """Do `work` on the leader. All ranks get its result or its error, so that none is left waiting."""
        if self.size == 1:
            return work()
        reply: list[Any] = [None, None]
        if self.leads:
            try:
                reply[0] = work()
            except Exception as error:
                reply[1] = error
        distributed.broadcast_object_list(reply, 0, self._group)
        result: Value = reply[0]
        if reply[1] is not None:
            raise reply[1]
        return result

    def vote(self, value: int) -> int:
        """The highest `value` of any rank at the call before this one: answering late spares the wait."""
        if self.size == 1:
            return value
        result = self.close_vote()
        highest = torch.tensor(value)
        pending = distributed.all_reduce(highest, distributed.ReduceOp.MAX, self._group, True)
        self._pending_vote = pending, highest
        return result

    def close_vote(self) -> int:
        if self._pending_vote is None:
            return 0
        (work, highest), self._pending_vote = self._pending_vote, None
        work.wait()
        return int(highest)

    def copy_buffers(self, model: nn.Module) -> None:
        """Give all ranks the leader's buffers, such as BatchNorm's statistics, which are the ones saved."""
        if self.size > 1:
            for buffer in model.buffers():
                distributed.broadcast(buffer, 0)


def rank_group_for(data: object) -> RankGroup:
    """A loader with `world_size=1` has all the rows, so its rank needs no other."""
    return RankGroup(alone=isinstance(data, Loader) and data.world_size == 1)


def is_leader() -> bool:
    return find_ranks().rank == 0


def _start_process_group() -> None:
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    atexit.register(_end_process_group)


def _end_process_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
