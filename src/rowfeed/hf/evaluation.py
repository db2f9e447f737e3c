"""Batches for `Trainer`'s evaluation, whose ranks take equal steps and gather their results after each."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import torch
from accelerate.utils import recursively_apply
from torch import Tensor

from rowfeed.batch.transforms import Function
from rowfeed.loader.delivery.counting import count_rows
from rowfeed.loader.loader import Loader


class DealtBatches:
    """Every rank reads all of `loader`, and takes its batches in turn, so results come in file order.

    A rank that has none left for the last step runs another's, and its results are left out.
    """

    remainder = -1  # Accelerate asks whether a rank was padded

    def __init__(self, loader: Loader, arguments: Function, accelerator: Any, args: Any) -> None:
        self.loader, self._arguments, self._accelerator = loader, arguments, accelerator
        self._rank, self._ranks = int(args.process_index), int(args.world_size)
        self.batch_size = args.eval_batch_size
        self.rows = self._own_rows = 0
        self.end_of_dataloader = False
        self._sums = torch.zeros(2, dtype=torch.float64)

    def __len__(self) -> int:
        return -(-len(self.loader) // self._ranks)

    def __iter__(self) -> Iterator[Any]:
        self.rows, self._sums = 0, torch.zeros_like(self._sums)
        self.loader.set_epoch(0)
        gradient_state = self._accelerator.gradient_state  # which tells `batch_eval_metrics` of the end
        gradient_state._add_dataloader(self)
        try:
            with closing(self.loader):
                batches = iter(self.loader)
                following = list(islice(batches, self._ranks))
                while step := following:
                    following = list(islice(batches, self._ranks))
                    self.end_of_dataloader = not following
                    self.rows += sum(map(count_rows, step))
                    self._own_rows = count_rows(step[self._rank]) if self._rank < len(step) else 0
                    yield self._arguments(step[self._rank % len(step)])
        finally:
            gradient_state._remove_dataloader(self)

    def add_loss(self, loss: Tensor, count: Tensor) -> None:
        """This step's, which is a mean over `count` labels."""
        if self._own_rows and (labels := float(count)):
            self._sums += torch.tensor([float(loss) * labels, labels], dtype=torch.float64)

    def mean_loss(self) -> float:
        """Over the labels of all ranks, which must call this together."""
        sums = self._sums.float().to(self._accelerator.device)
        total, count = self._accelerator.reduce(sums, "sum")
        return float(total / count)

    def gather(self, values: Any) -> Any:
        """This step's tensors from all ranks, whose rows may differ in number."""
        return recursively_apply(self._gathered, values)

    def _gathered(self, own: Tensor) -> Tensor:
        own, accelerator = torch.atleast_1d(own), self._accelerator  # type: ignore[no-untyped-call]
        if own.shape == (self.batch_size,):  # such as the loss, which `Trainer` repeats for a whole batch
            own = own[torch.arange(self._own_rows) % self.batch_size]
        if self._ranks == 1:
            return own
        sizes = accelerator.gather(torch.tensor([len(own) if self._own_rows else 0], device=own.device))
        parts = accelerator.gather(accelerator.pad_across_processes(own).contiguous()).chunk(self._ranks)
        return torch.cat([part[:size] for part, size in zip(parts, sizes.tolist(), strict=True)])
