"""How an output and its labels are cast and shaped to suit the loss."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rowfeed.errors import counted, listed
from rowfeed.schema.features.target import Task
from rowfeed.train.objective.losses import Loss, LossForm
from rowfeed.train.objective.meaning import Meaning, fitting_axes
from rowfeed.train.objective.outcome import at_least_float32


class Shaped(NamedTuple):
    """The loss is `function(scores, target)`. With `by_class`, several scores answer each label.

    `axis` is where the model's output has those.
    """

    function: Loss
    scores: Tensor
    target: Tensor
    by_class: bool
    axis: int = 1

    @property
    def has_shares(self) -> bool:
        """Whether each label is a share for each class, and not a class number."""
        return self.by_class and self.scores.shape == self.target.shape


class Shaping:
    """`given_y` is `y` where the batch had it, maybe on the host, where a look at it costs no wait."""

    def __init__(self, loss: LossForm, meaning: Meaning) -> None:
        self._loss, self._meaning = loss, meaning
        self._checked = False

    def __call__(self, output: Tensor, y: Tensor, given_y: Tensor) -> Shaped:
        if self._meaning.task is None:
            self._meaning.task = self._implied_task(output, y)
        if self._meaning.task == "regression" and self._meaning.is_told_of_classes and not self._loss.is_own:
            raise ValueError(
                f'outputs="{self._meaning.outputs}" is for classes, and these labels are taken for amounts. '
                'Read the data with task="classification", or pass a loss= for classes, such as nn.BCELoss().'
            )
        if self._meaning.task != "classification" or self._loss.wants_binary or _is_one_logit(output, y):
            return self._elementwise(output, y, given_y)
        return self._by_class(output, y, given_y)

    def check_labels(self, y: Tensor, outputs: int) -> None:
        """Refuse a class number that has no output. What a loss of the user's own accepts is its business."""
        if self._loss.is_own or self._loss.takes == "amounts":
            return
        if len(outside := labels_outside(y, outputs, self._loss.ignored)):
            classes = self._meaning.classes
            known = f" The data has {len(classes)} classes: {listed(classes)}." * bool(classes)
            raise ValueError(
                f"A label is {outside[0].item():g}, but the model has {counted(outputs, 'output')}, for the "
                f"labels 0 to {max(1, outputs - 1)}.{known} Give the model's last layer one output for each "
                "class, and number the classes from 0. If the labels are amounts, pass loss=nn.MSELoss()."
            ) from None

    def needs_check(self, y: Tensor, outputs: int) -> bool:
        """On a GPU a bad label ends the process, so labels that no schema vouches for are looked at first."""
        if self._meaning.task != "classification":
            return False
        return len(self._meaning.classes) > max(2, outputs) if self._meaning.classes else y.is_cpu

    def _implied_task(self, output: Tensor, y: Tensor) -> Task:
        loss = self._loss
        if loss.wants_binary or (loss.is_own and self._meaning.is_told_of_classes):
            return binary_task(output, y)
        if y.is_floating_point():
            return "regression"
        if loss.function is not None and output.numel() == y.numel() and y.max() > 1:
            return "regression"  # one output cannot tell three classes apart, so the user's loss is on counts
        return binary_task(output, y)

    def _elementwise(self, output: Tensor, y: Tensor, given_y: Tensor) -> Shaped:
        """One label for each output: amounts, or answers of yes and no."""
        loss, task = self._loss, self._meaning.task
        if loss.wants_index and output.numel() == len(y):
            raise ValueError(
                "This loss needs an output for each class, and the model has one, from which it would learn "
                "nothing. For two classes and one logit, leave loss= out or pass nn.BCEWithLogitsLoss()."
            )
        if task == "classification" or (task == "multilabel" and not y.is_floating_point()):
            if output.numel() == y.numel():
                self._check_if_needed(given_y, 1)
            elif fitting := fitting_axes(output, y):
                axis = 1 if output.ndim == 2 else self._meaning.axis_of(output, fitting)
                self._check_if_needed(given_y, output.shape[axis])
                y = _one_hot(y, output.shape[axis], loss.ignored).movedim(-1, axis)
        if output.shape != y.shape:
            if output.numel() == y.numel():
                y = y.reshape(output.shape)
            elif not loss.is_own:
                raise ValueError(
                    f"The model's output has the shape {list(output.shape)} and the labels {list(y.shape)}, "
                    f"but {task} needs one output for each label. If the labels are classes, read the "
                    'data with task="classification".'
                )
        return self._alike(output, y, by_class=False)

    def _by_class(self, output: Tensor, y: Tensor, given_y: Tensor) -> Shaped:
        """One output for each class. A label is a class number, or a share for each class."""
        loss = self._loss
        if y.shape == output.shape:
            if output.ndim > 2 and not loss.is_own:
                axis = self._meaning.axis_of(output, _axes_of_shares(y), 1)
                output, y = (part.movedim(axis, -1).flatten(0, -2) for part in (output, y))
            return self._alike(output, y, by_class=True)
        if y.ndim == output.ndim:
            y = y.squeeze(1)
        function, axis = self._function(by_class=True), 1
        if output.ndim > 2:
            if loss.is_own:
                return Shaped(function, output, y, True)
            if not (fitting := fitting_axes(output, y)):
                raise ValueError(
                    f"The model's output has the shape {list(output.shape)} and the labels {list(y.shape)}, "
                    "but each label needs one output for each class."
                )
            axis = self._meaning.axis_of(output, fitting, 1 if loss.is_wrapped else -1)
            output, y = output.movedim(axis, -1).flatten(0, -2), y.flatten()
        if not self._checked and y.is_floating_point() and len(fractions := y[y != y.round()]):
            raise ValueError(
                f"A label is {fractions[0].item():g}, which is no class number. If the labels are amounts, "
                "give the model one output and pass loss=nn.MSELoss()."
            )
        self._check_if_needed(given_y, output.shape[1])
        return Shaped(function, output, y if y.dtype == torch.int64 else y.long(), True, axis)

    def _alike(self, output: Tensor, y: Tensor, *, by_class: bool) -> Shaped:
        """In one type. A half type would round the labels, but a loss's own weights may need it."""
        if y.dtype != output.dtype:
            output = output if self._loss.weights else at_least_float32(output)
            y = y.to(output.dtype)
        return Shaped(self._function(by_class=by_class), output, y, by_class)

    def _function(self, *, by_class: bool) -> Loss:
        given = self._loss.function
        return default_loss(self._meaning, by_class=by_class) if given is None else given

    def _check_if_needed(self, y: Tensor, outputs: int) -> None:
        if not self._checked or y.is_cpu or self.needs_check(y, outputs):
            self.check_labels(y, outputs)
        self._checked = True


def default_loss(meaning: Meaning, *, by_class: bool) -> Callable[..., Tensor]:
    given = meaning.gives_probabilities
    if by_class:
        return _cross_entropy_of_probabilities if given else functional.cross_entropy
    if meaning.task == "regression":
        return functional.mse_loss
    return functional.binary_cross_entropy if given else functional.binary_cross_entropy_with_logits


def binary_task(output: Tensor, y: Tensor) -> Task:
    return "multilabel" if output.numel() == y.numel() > len(y) else "classification"


def labels_outside(y: Tensor, outputs: int, ignored: int) -> Tensor:
    """Those that are no class of so many outputs. One output serves two classes."""
    last = max(1, outputs - 1)
    low, high = (bound.item() for bound in torch.aminmax(y))
    return y[((y < 0) | (y > last)) & (y != ignored)] if low < 0 or high > last else y.new_empty(0)


def _is_one_logit(output: Tensor, y: Tensor) -> bool:
    return output.numel() == y.numel() and (output.numel() == len(y) or not y.is_floating_point())


def _one_hot(y: Tensor, classes: int, ignored: int) -> Tensor:
    """An ignored label stays so for every class."""
    counts = (y != ignored).unsqueeze(-1)
    return functional.one_hot(y.long() * counts.squeeze(-1), classes).where(counts, ignored)


def _axes_of_shares(y: Tensor) -> list[int]:
    """Shares add up to 1 along the classes."""
    return [axis for axis in (1, -1) if ((y.sum(axis) - 1).abs() < 0.01).all()] or [1, -1]


def _cross_entropy_of_probabilities(output: Tensor, y: Tensor, reduction: str = "mean") -> Tensor:
    logits = output.clamp_min(torch.finfo(output.dtype).tiny).log()
    return functional.cross_entropy(logits, y, reduction=reduction)
