"""Which epoch a stream's pass belongs to, where no `Loader` keeps count."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any
from weakref import ref

import torch

from rowfeed.data.stock.caller import Caller
from rowfeed.data.stock.passes import Reading


class EpochKeeper:
    """The main process names epochs here. Each process that reads counts its own passes."""

    def __init__(self, named: int | None = None) -> None:
        self._named = None if named is None else _in_shared_memory(named)
        self._expected = named  # of Accelerate's next pass
        self._begun = -1  # by Accelerate
        self._begun_shared: torch.Tensor | None = None
        self._repeats: Counter[Any] = Counter()

    def copy(self) -> "EpochKeeper":
        return EpochKeeper(None if self._named is None else int(self._named))

    def name(self, epoch: int) -> None:
        """A user's own call."""
        self._named, self._expected = _in_shared_memory(epoch, self._named), epoch

    def follow_accelerate(self, caller: Caller) -> None:
        """Its loader's `set_epoch` was called: by a user, or by itself as it begins a pass."""
        if not caller.begins_pass:
            self._expected = caller.epoch
            return
        if not caller.only_counts:
            self._begun = caller.epoch
        elif self._expected is not None:
            self._begun = self._expected
        else:
            caller.doubt_skipped_epoch(is_known=self._begun >= 0)
            # Its count leaves out passes that were left early, and starts again with each new loader.
            self._begun = max(caller.epoch, self._begun + 1)
        self._expected, self._begun_shared = None, _in_shared_memory(self._begun, self._begun_shared)

    def settled(self, reading: Reading, caller: Caller | None, *, in_worker: bool) -> Reading:
        """`reading`, for the pass that starts now."""
        if reading.epoch_is_a_count and not reading.by_accelerate and self._named is not None:
            return replace(reading, epoch=int(self._named), salt=0)
        if reading.epoch is None:
            return reading
        # Each call of `Trainer.train` has a loader of its own, and must count from nought to resume.
        loader = caller.accelerate_loader if caller and not caller.only_counts else None
        run = None if loader is None else ref(loader)
        key = os.getpid(), reading.epoch, reading.salt, run
        again, self._repeats[key] = self._repeats[key], self._repeats[key] + 1
        # A persistent worker still sees the trainer, and this object, as they stood when it began.
        is_stale = in_worker and again > 0
        if reading.by_accelerate and self._begun_shared is not None:
            return replace(reading, epoch=int(self._begun_shared) if is_stale else self._begun)
        if reading.batch_size is None:  # a user's wrapper may go through the stream many times
            return replace(reading, salt=reading.salt + again)
        return replace(reading, epoch=reading.epoch + again, batches_done=0) if is_stale else reading

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_repeats": Counter()}


def _in_shared_memory(number: int, place: torch.Tensor | None = None) -> torch.Tensor:
    """Persistent workers see no other change that is made in their parent."""
    shared: torch.Tensor = torch.tensor(number, device="cpu") if place is None else place.fill_(number)
    shared.share_memory_()  # type: ignore[no-untyped-call]
    return shared
