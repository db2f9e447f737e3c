"""The optimizer that `fit`'s options ask for, and its settings from one call to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import torch
from torch import nn
from torch.optim import Optimizer

from rowfeed.errors import warn, whole_number
from rowfeed.train.step.schedules import Interval, plain
from rowfeed.train.step.trained import weights_of


class Scheduler(Protocol):
    """Torch's own, or one that works as they do."""

    def step(self) -> Any: ...


OptimizerChoice: TypeAlias = Optimizer | Callable[..., Optimizer] | None
SchedulerChoice: TypeAlias = Scheduler | Callable[[Optimizer], Any] | None
Settings: TypeAlias = list[dict[str, Any]]

_WAYS = ("foreach", "fused", "capturable", "differentiable")  # of computing the same update


@dataclass(frozen=True)
class OptimizerOptions:
    """`fit`'s options on how weights change."""

    optimizer: OptimizerChoice
    learning_rate: float | None
    scheduler: SchedulerChoice
    scheduler_interval: Interval
    gradient_accumulation_steps: int
    clipnorm: float | None

    def __post_init__(self) -> None:
        whole_number("gradient_accumulation_steps", self.gradient_accumulation_steps)
        if self.clipnorm is not None and not self.clipnorm > 0:
            raise ValueError(f"clipnorm= must be above 0, not {self.clipnorm}.")

    def build(self, model: nn.Module) -> tuple[Optimizer, Any]:
        """The optimizer and its scheduler, if there is one."""
        scheduled = getattr(self.scheduler, "optimizer", None)
        optimizer = self.optimizer or scheduled or torch.optim.Adam
        if callable(optimizer):
            rate: dict[str, Any] = {} if self.learning_rate is None else {"lr": self.learning_rate}
            optimizer = optimizer(model.parameters(), **rate)
        elif not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer= takes a torch optimizer or its class, not {optimizer!r}.")
        elif self.learning_rate is not None:
            raise ValueError("This optimizer has its own learning rate. Leave learning_rate= out.")
        if isinstance(optimizer, torch.optim.LBFGS):
            raise ValueError("LBFGS computes the loss many times an update, so it needs a loop of your own.")
        if set(model.parameters()).isdisjoint(weights_of(optimizer)):
            raise ValueError(
                "optimizer= holds none of this model's parameters: it was made for another model."
            )
        if scheduled is not None and scheduled is not optimizer:
            raise ValueError("scheduler= was made for another optimizer than optimizer=.")
        if any(
            _is_elsewhere(part, weight)
            for weight, state in optimizer.state.items()
            for part in state.values()
        ):
            optimizer.load_state_dict(optimizer.state_dict())  # which puts each state beside its weight
        return optimizer, self.scheduler(optimizer) if callable(self.scheduler) else self.scheduler


def settings_of(groups: list[dict[str, Any]]) -> Settings:
    """Each group's numbers and switches, with the rate that it had before any schedule."""
    found = [plain({key: value for key, value in group.items() if key != "params"}) for group in groups]
    for group in found:
        group["lr"] = group.pop("initial_lr", group.get("lr"))
    return [
        {key: value for key, value in group.items() if _is_plain(value) and key not in _WAYS}
        for group in found
    ]


def name_other_settings(first: Settings, last: Settings, new: Settings) -> None:
    """The saved run began with `first` and had come to `last`, from which it goes on."""
    for began, ended, given in zip(first, last, new, strict=False):
        for key in began.keys() & given.keys():
            if given[key] not in (began[key], ended.get(key)):
                warn(
                    f"The saved run began with {key}={began[key]}, and this call has {key}={given[key]}. It "
                    "goes on with the saved settings. To change them, set self.optimizer.param_groups in a "
                    "callback's on_epoch_begin, or train the model from rf.load with another checkpoint=."
                )
                return


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else type(value) in (int, float, bool)


def _is_elsewhere(state: object, weight: torch.Tensor) -> bool:
    """An optimizer may have been given state, such as Adagrad's sums, before `fit` moved the model."""
    return isinstance(state, torch.Tensor) and state.ndim > 0 and state.device != weight.device
