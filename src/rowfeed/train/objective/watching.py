"""What the recorded call of a user's own loss shows of the model's output."""

import torch
from torch import Tensor
from torch.nn import functional

from rowfeed.train.objective.endings import ending_of
from rowfeed.train.objective.losses import Loss, LossForm, Takes, takes_of
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.objective.recording import Recording
from rowfeed.train.objective.shaping import binary_task

_SQUASHINGS = ("sigmoid", "log_sigmoid", "softmax", "log_softmax")


def watched(function: Loss, output: Tensor, y: Tensor, form: LossForm, meaning: Meaning) -> Recording:
    """Call it, and let `form` and `meaning` learn what they have not yet."""
    recording = Recording(function, output, y)
    if form.is_unseen:
        with torch.no_grad():
            form.learn(recording)
            form.given_as = _inner_takes(recording, 0, output)
            squashed = (
                call.tensors[0] for call in recording.calls if call.name in _SQUASHINGS and call.tensors
            )
            form.squashes = any(_is_same(given, output) for given in squashed)
            if _answers_otherwise(recording, form, meaning):
                meaning.conclude("other")
    return recording


def _answers_otherwise(recording: Recording, form: LossForm, meaning: Meaning) -> bool:
    """Whether figures that hold the output against the labels would mean nothing."""
    output, y, given_as = recording.output, recording.y, form.given_as
    if meaning.task == "regression" and output.shape == y.shape:
        takes = _inner_takes(recording, 1, y)
        if (given_as or takes) == "a score for each class":
            meaning.task = "classification"
        elif (given_as or takes) in ("logits", "probabilities") and _are_answers(y, form.ignored):
            meaning.task = binary_task(output, y)
        elif not (given_as == takes == "amounts" or ending_of(output) == "Sigmoid"):
            return min(_rises(recording, _outwards(y), _outwards(y).abs()), default=0) < 0
    elif meaning.task == "classification" and output.numel() > y.numel():
        meaning.class_axis = meaning.class_axis or _class_axis(recording)
        if _moves_labels(recording):
            return True
        has_head = any(weight.ndim > 1 and weight.requires_grad for weight in form.weights.values())
        return given_as != "a score for each class" and (
            (has_head and not given_as) or _scores_anew(recording)
        )
    elif meaning.task != "segmentation" and output.shape == y.shape and ending_of(output) == "unbounded":
        # Least at 0 and 1 themselves, as a squared error is, so the outputs are no logits.
        rises = _rises(recording, _outwards(y)) if given_as in (None, "amounts") else []
        return len(rises) == 2 and min(rises) > 0
    return False


def _inner_takes(recording: Recording, place: int, value: Tensor) -> Takes | None:
    """What the first of torch's losses takes that got `value` at this place, at most turned or clamped."""
    for call in recording.calls:
        takes = takes_of(call.function)
        if takes and call.tensors[place:] and _is_same(call.tensors[place], value):
            return takes
    return None


def _class_axis(recording: Recording) -> int | None:
    """The axis of the output that lay second when one of torch's losses got it."""
    inner, output = recording.class_loss(), recording.output
    given = inner.tensors[0] if inner else None
    if given is None or given.ndim < 2 or output.ndim < 3 or given.data_ptr() != output.data_ptr():
        return None
    axes = [axis for axis in (1, -1) if output.stride(axis) == given.stride(1)]
    return axes[0] if len(axes) == 1 else None


def _moves_labels(recording: Recording) -> bool:
    """Whether it takes a slice of the labels, as in shifting them, or renumbers them."""
    y = recording.y
    for call in recording.calls:
        if call.name == "getitem" and call.arguments[0] is y and call.result.numel() < y.numel():
            index = call.arguments[1]
            if any(isinstance(part, slice) for part in (index if isinstance(index, tuple) else (index,))):
                return True
    inner = recording.class_loss()
    return bool(inner and (target := inner.tensors[-1]).numel() == y.numel() and target.sum() != y.sum())


def _scores_anew(recording: Recording) -> bool:
    """Whether it makes the classes' scores itself, or does not prefer the output that names each label."""
    output, y = recording.output, recording.y
    if inner := recording.class_loss():
        scores, *head, _ = inner.tensors
        if head or (scores.ndim > 1 and scores.shape[1] not in output.shape[1:]):
            return True
    if output.ndim != 2 or y.ndim != 1:
        return False
    classes = output.shape[1]
    ideal = (0.9 * functional.one_hot(y.clamp(0, classes - 1), classes) + 0.1 / classes).to(output.dtype)
    right, *wrong = (recording.replayed(ideal.roll(shift, 1)) for shift in (0, 1, -1))
    return bool(right) and any(loss <= right + 1e-5 * abs(right) for loss in wrong)


def _outwards(y: Tensor) -> Tensor:
    """A step away from 0, and for 0 away from 1."""
    return y.where(y != 0, -1) / 2


def _rises(recording: Recording, *steps: Tensor) -> list[float]:
    """How much larger the loss is a step to either side of the labels than at them, where that is clear."""
    y = recording.y
    exact = recording.replayed(y.to(steps[0].dtype))
    others = [recording.replayed(y + sign * step) for step in steps for sign in (-1, 1)]
    return [other - exact for other in others if abs(other - exact) > 1e-4 * (1 + abs(exact))]


def _are_answers(y: Tensor, ignored: int) -> bool:
    return bool(((y == 0) | (y == 1) | (y == ignored)).all())


def _is_same(given: Tensor, value: Tensor) -> bool:
    if given.numel() != value.numel():
        return False
    is_view = given.data_ptr() == value.data_ptr()
    return is_view or torch.allclose(given.flatten().float(), value.flatten().float(), 0, 1e-3)
