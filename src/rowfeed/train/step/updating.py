"""`optimizer.step()` and `zero_grad()` without their profiler marks, which cost a tenth of a small step."""

from importlib import import_module

import torch
from torch.optim import Optimizer

# These names are torch's own. Where a release lacks one, every step goes the usual way.
_GLOBALS = vars(import_module("torch.optim.optimizer"))
_is_profiling = getattr(torch.autograd, "_profiler_enabled", lambda: True)
_MARKING = getattr(Optimizer, "profile_hook_step", lambda _: lambda: None)(print).__code__


def step(optimizer: Optimizer) -> None:
    """Goes the usual way whenever anything could tell the difference: a hook, a patch or a profiler."""
    method, own = type(optimizer).step, vars(optimizer)
    if (
        "step" in own
        or getattr(method, "__code__", None) is not _MARKING  # the wrapper that adds the marks
        or own.get("_optimizer_step_pre_hooks", True)
        or own.get("_optimizer_step_post_hooks", True)
        or _GLOBALS.get("_global_optimizer_pre_hooks", True)
        or _GLOBALS.get("_global_optimizer_post_hooks", True)
        or _is_profiling()
    ):
        optimizer.step()
    else:
        method.__wrapped__(optimizer)  # type: ignore[attr-defined]


def zero_grad(optimizer: Optimizer) -> None:
    if type(optimizer).zero_grad is not Optimizer.zero_grad:
        optimizer.zero_grad()
        return
    for group in optimizer.param_groups:
        for weight in group["params"]:
            weight.grad = None
