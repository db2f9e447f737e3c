"""The first call of a user's own loss, and what it shows of the model's output."""

import sys
from contextlib import nullcontext

import torch
from torch import Tensor

from rowfeed.train.objective.endings import ending_of
from rowfeed.train.objective.losses import Loss, LossForm, Takes, inner_class_loss, takes_of
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.objective.recording import Recording
from rowfeed.train.objective.shaping import binary_task


def watched(function: Loss, output: Tensor, y: Tensor, form: LossForm, meaning: Meaning) -> Tensor:
    """`function(output, y)`, from whose calls `form` and `meaning` learn."""
    # A compiled loss would hide its calls. There is none unless the compiler, which is slow to load, is.
    uncompiled = torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
    with uncompiled, Recording() as recording:
        loss = function(output, y)
    form.learn(recording, loss, y)
    with torch.no_grad():
        form.given_as = _inner_takes(recording, 0, output)
        if meaning.task == "regression" and output.shape == y.shape:
            takes = form.given_as or _inner_takes(recording, 1, y)
            if takes == "a score for each class":
                meaning.task = "classification"
            elif takes in ("logits", "probabilities"):
                meaning.task = binary_task(output, y)
            elif ending_of(output) != "Sigmoid" and _is_least_elsewhere(recording, loss, output, y):
                meaning.conclude("other")
        elif meaning.task == "classification" and output.numel() > y.numel():
            meaning.class_axis = meaning.class_axis or _class_axis(recording, output)
            has_head = any(weight.ndim > 1 for weight in form.weights.values()) and not form.given_as
            if has_head or _scores_other_classes(recording, output, y):
                meaning.conclude("other")
    return loss


def _inner_takes(recording: Recording, place: int, value: Tensor) -> Takes | None:
    """What the first of torch's losses takes that got `value` at this place, at most turned or clamped."""
    for call in recording.calls:
        takes = takes_of(call.function)
        if takes and call.tensors[place:] and _is_same(call.tensors[place], value):
            return takes
    return None


def _class_axis(recording: Recording, output: Tensor) -> int | None:
    """The axis of the output that lay second when one of torch's losses got it."""
    inner = inner_class_loss(recording)
    given = inner.tensors[0] if inner else None
    if given is None or given.ndim < 2 or output.ndim < 3 or given.data_ptr() != output.data_ptr():
        return None
    axes = [axis for axis in (1, -1) if output.stride(axis) == given.stride(1)]
    return axes[0] if len(axes) == 1 else None


def _scores_other_classes(recording: Recording, output: Tensor, y: Tensor) -> bool:
    """Whether the loss made its scores anew, or moved or renumbered the labels."""
    if recording.picks(y) == "by place":
        return True
    if not (inner := inner_class_loss(recording)):
        return False
    scores, *head, target = inner.tensors
    if head or (scores.ndim > 1 and scores.shape[1] not in output.shape[1:]):
        return True
    return target.numel() == y.numel() and bool(target.sum() != y.sum())


def _is_least_elsewhere(recording: Recording, loss: Tensor, output: Tensor, y: Tensor) -> bool:
    """Whether the loss prefers another output to the labels themselves, as one on a log rate does."""
    step = y.where(y != 0, 1) / 2
    try:
        exact, *others = (recording.replayed(loss, output, y + n * step).mean().item() for n in (0, -1, 1))
    except Exception:  # other values may give other shapes, or be refused
        return False
    return any(other < exact - 1e-4 * (1 + abs(exact)) for other in others)


def _is_same(given: Tensor, output: Tensor) -> bool:
    if given.numel() != output.numel():
        return False
    is_view = given.data_ptr() == output.data_ptr()
    return is_view or torch.allclose(given.flatten().float(), output.flatten().float(), 0, 1e-3)
