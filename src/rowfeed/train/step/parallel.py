"""The step under `DistributedDataParallel`."""

import warnings
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from rowfeed.train.step.objective import Outcome
from rowfeed.train.step.step import Step


class _StepModule(nn.Module):
    def __init__(self, model: nn.Module, step: Step) -> None:
        super().__init__()
        self.model, self.step = model, step

    def forward(self, batch: Any) -> Outcome:
        return self.step(self.model, batch)


class ParallelStep:
    """DDP wraps the whole step, so that a user's step gets their own model and may call any part of it.

    It looks for unused parameters, as a script that works alone must work on ranks. That also stops it from
    regrouping gradients after the first step, which would change the last bits of a resumed run.
    """

    def __init__(self, model: nn.Module, step: Step) -> None:
        self.wrapper = DistributedDataParallel(_StepModule(model, step), find_unused_parameters=True)
        self._has_searched = False

    def __call__(self, batch: Any) -> Outcome:
        if self._has_searched:
            outcome: Outcome = self.wrapper(batch)
            return outcome
        self._has_searched = self.wrapper.require_backward_grad_sync
        # Where it finds none, DDP advises dropping an option that the user never passed. It writes that
        # straight to stderr, unless it runs inside a torch operator, which makes it a Python warning.
        warnings.filterwarnings("ignore", "find_unused_parameters=True was specified")
        outcomes: list[Outcome] = []

        def compute(_: float) -> float:
            outcomes.append(self.wrapper(batch))
            return 0.0

        torch.zeros(1).apply_(compute)
        return outcomes[0]
