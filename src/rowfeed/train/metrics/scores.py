"""The figures that every run reports, from sums that add up over batches and ranks."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rowfeed.schema.features.feature import IGNORED
from rowfeed.schema.features.target import Task
from rowfeed.train.objective.outcome import at_least_float32
from rowfeed.train.objective.pixels import likeliest

USUAL_SCORES = {
    "regression": ("rmse", "mae", "r2"),
    "classification": ("accuracy",),
    "multilabel": ("accuracy",),
    "segmentation": ("iou", "accuracy"),
}


def is_yes_or_no(task: Task, output: Tensor, y: Tensor) -> bool:
    """Whether each output answers a question of its own, rather than standing for one of the classes."""
    return task == "multilabel" or (output.shape == y.shape and (output.ndim != 2 or output.shape[1] == 1))


def class_numbers(shares: Tensor) -> Tensor:
    """The likeliest class of each row. The shares of a label that does not count are all negative."""
    return shares.argmax(1).masked_fill(shares[:, 0] < 0, IGNORED)


def score_sums(task: Task, output: Tensor, y: Tensor, gives_probabilities: bool) -> Tensor | None:
    """`[sum, column]` as float64, with the count first. None for shapes that only a user's loss knows."""
    if task == "segmentation":
        return _pixel_sums(likeliest(output, gives_probabilities), y, max(2, output.shape[1]))
    if output.device.type == "mps":  # which has no float64
        output, y = output.cpu(), y.cpu()
    if task != "classification" and output.shape != y.shape:
        return None
    if task == "regression":
        columns = y.shape[1] if y.ndim == 2 else 1
        error = (at_least_float32(output) - y).reshape(-1, columns).double().abs_()
        y = y.reshape(-1, columns).to(torch.float64, copy=True)
        absolute, total = error.sum(0), y.sum(0)
        count = torch.full_like(total, len(y))
        return torch.stack([count, error.square_().sum(0), absolute, total, y.square_().sum(0)])
    if output.ndim > 2 and output.shape != y.shape:
        output, y = output.movedim(1, -1).flatten(0, -2), y.flatten()
    elif output.ndim != 2 and output.shape != y.shape:
        return None
    yes_or_no = is_yes_or_no(task, output, y)
    # NumPy does these several times faster than torch does on the host.
    found, wanted = (_fastest(part) for part in (output, y))
    if yes_or_no:
        right = ((found > 0.5 * gives_probabilities) == (wanted > 0.5)) & (wanted >= 0)
    else:
        wanted = wanted.argmax(1) if wanted.ndim == 2 else wanted
        right = (found[:, 1] > found[:, 0] if found.shape[1] == 2 else found.argmax(1)) == wanted
    if isinstance(right, Tensor):
        return torch.stack([(wanted >= 0).sum(), right.sum()]).double().unsqueeze(1)
    return torch.from_numpy(np.array([[np.count_nonzero(wanted >= 0)], [np.count_nonzero(right)]], float))


def added(total: Tensor | None, sums: Tensor) -> Tensor:
    if total is None:
        return sums
    sums = sums.to(total.device)
    if total.shape != sums.shape:  # sequences of varying length have no columns
        total, sums = total.sum(1, keepdim=True), sums.sum(1, keepdim=True)
    return total + sums


def scores(task: Task, sums: Tensor) -> dict[str, float]:
    """With several targets, `r2` is the mean of theirs. `iou` is a mean over the classes that occur."""
    count, *totals = sums.sum(1).tolist()
    if task == "segmentation":
        labelled, right, found = sums[:, sums[0] + sums[2] > 0].double()
        shares = {"iou": right / (labelled + found - right), "dice": 2 * right / (labelled + found)}
        means = {name: share.mean().item() for name, share in shares.items()}
        return means | {"accuracy": totals[0] / count if count else math.nan}
    if task != "regression":
        return {"accuracy": totals[0] / count if count else math.nan}
    rows, squared_error, _, y, y_squared = sums
    spread = y_squared - y * y / rows
    r2 = torch.where(spread > 1e-14 * y_squared, 1 - squared_error / spread, math.nan).mean().item()
    mse = totals[0] / count
    exact = {"rmse": math.sqrt(mse), "mae": totals[1] / count, "r2": r2, "mse": mse}
    # The last digits depend on how the rows were grouped, which a resume or another rank count changes.
    return {name: float(f"{value:.9g}") for name, value in exact.items()}


def _pixel_sums(found: Tensor, y: Tensor, classes: int) -> Tensor:
    """For each class, how many pixels have it, are rightly given it, and are given it at all."""
    counts = y >= 0
    sums = y.new_zeros((3, classes))
    # `bincount` would wait for the device.
    parts = ((y.clamp_min(0), counts), (found, found == y), (found, counts))
    for row, (numbers, added_for) in zip(sums, parts, strict=True):
        row.scatter_add_(0, numbers.flatten(), added_for.flatten().long())
    return sums


def _fastest(values: Tensor) -> Any:
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy() if values.is_cpu else values
