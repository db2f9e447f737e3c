"""One batch's result, and how unreduced losses become one."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Outcome(NamedTuple):
    """`loss` is a mean, and `mass` what it was divided by. That weighs it in an update and in the epoch.

    With `is_sum` it was not divided. `output` and `y` are for the figures: classes lie on axis 1.
    """

    loss: Tensor
    rows: int
    mass: float | Tensor
    output: Tensor | None = None
    y: Tensor | None = None
    extras: dict[str, Any] | None = None
    is_sum: bool = False


def weighed(
    losses: Tensor, rows: int, parts: Tensor | None, weights: Tensor | None
) -> tuple[Tensor, float | Tensor]:
    """The total of unreduced `losses`, and the divisor of their mean.

    `parts` is what each label adds to the divisor, if not 1. `weights` is `[rows, 1]` or `[rows, labels]`.
    """
    losses = at_least_float32(losses)
    if parts is not None and parts.numel() == losses.numel():
        parts = parts.reshape(losses.shape)
        losses = losses.where(parts > 0, 0)
    elif weights is None:
        return losses.sum(), losses.numel()
    else:
        parts = torch.ones_like(losses)
    if weights is None:
        return losses.sum(), parts.sum()
    weights = weights.to(losses.dtype).reshape(rows, -1, 1)
    total, mass = ((values.reshape(rows, weights.shape[1], -1) * weights).sum() for values in (losses, parts))
    return total, mass


def divided(total: Tensor, mass: float | Tensor) -> Tensor:
    """0 for a mean over nothing."""
    return total / (mass.clamp_min(1e-30) if isinstance(mass, Tensor) else mass or 1)


def on_host(mass: float | Tensor) -> float | Tensor:
    """As a number, where reading it costs no wait."""
    return float(mass) if isinstance(mass, Tensor) and mass.is_cpu else mass


def at_least_float32(values: Tensor) -> Tensor:
    return values.float() if values.element_size() < 4 else values


def signed(labels: Tensor) -> Tensor:
    """int64 in place of the unsigned types that torch can hold, but cannot compare or index with."""
    return labels.long() if labels.dtype in (torch.uint16, torch.uint32, torch.uint64) else labels
