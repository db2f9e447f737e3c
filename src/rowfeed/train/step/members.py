"""The training loss of an `Ensemble`."""

from typing import Any

import torch
from torch import Tensor

from rowfeed.train.architectures.ensemble import Ensemble
from rowfeed.train.objective.objective import Objective
from rowfeed.train.objective.outcome import Outcome


def by_member(
    model: Ensemble, objective: Objective, half: torch.dtype | None, x: Any, y: Tensor, w: Tensor | None
) -> Outcome:
    """Each member answers for itself. By the loss of their mean they would be one wider network."""
    with torch.autocast(y.device.type, half, enabled=half is not None):
        outputs = model.each_member(model.usual_form(x))
    members, rows = outputs.shape[:2]
    if objective.loss.function is None and outputs.requires_grad:
        # As if each label had the deviation 1. Adam stalls on the gradients of amounts like 1e10 or 1e-6.
        scale = model.outputs.scale
        outputs.register_hook(lambda gradient: gradient / scale / scale)  # type: ignore[no-untyped-call]
    y, w = torch.cat([y] * members), None if w is None else torch.cat([w] * members)
    outcome = objective(outputs.flatten(0, 1), y, w, y)
    assert outcome.output is not None and outcome.y is not None
    mean = torch.unflatten(outcome.output.detach(), 0, (members, rows)).mean(0)
    return outcome._replace(rows=rows, mass=outcome.mass / members, output=mean, y=outcome.y[:rows])
