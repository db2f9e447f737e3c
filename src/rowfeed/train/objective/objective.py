"""The loss of a batch, and what it is a mean of."""

from typing import Any

import torch
from torch import Tensor, nn

from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.objective.divisors import divisor
from rowfeed.train.objective.losses import LossForm, Takes
from rowfeed.train.objective.meaning import Meaning, fitting_axes
from rowfeed.train.objective.outcome import Outcome, divided, on_host, signed, weighed
from rowfeed.train.objective.pixel_loss import PixelLoss
from rowfeed.train.objective.shaping import Shaped, Shaping
from rowfeed.train.objective.watching import watched
from rowfeed.train.step.calling import with_row_axis


class Objective:
    """Turns an output and its labels into a loss. Training and validation share `loss` and `meaning`.

    With `has_plain_labels`, they come straight from a reader, which gives none that is to be ignored.
    """

    def __init__(self, loss: LossForm, meaning: Meaning, class_weights: Tensor | None = None) -> None:
        meaning.follow(loss)
        self.loss, self.meaning, self.shaping = loss, meaning, Shaping(loss, meaning)
        self.has_plain_labels = False
        self._class_weights, self._by_pixel = class_weights, PixelLoss(loss, meaning)
        self._has_begun = False
        self._usual_form: object = None
        self._usual: tuple[Any, ...]

    def __call__(self, output: Tensor, y: Tensor, w: Tensor | None, given_y: Tensor) -> Outcome:
        """`given_y` is `y` where the batch had it, maybe on the host, where a look at it costs no wait."""
        if (output.shape, y.shape, y.dtype) == self._usual_form and w is None:
            # All was decided for the last batch. Deciding again would cost a tenth of a small model's step.
            function, rows, mass, shape, dtype, ignored = self._usual
            if ignored is None or given_y.min().item() > ignored:
                target = y if shape is None else y.reshape(*shape)
                target = target if dtype is None else target.to(dtype=dtype)
                try:
                    return Outcome(function(output, target), rows, mass, output, target)
                except IndexError:
                    self.shaping.check_labels(y, output.shape[-1])
                    raise
        if self.meaning.task != "regression":  # amounts become floats, and may lie past int64
            y, given_y = signed(y), signed(given_y)
        if not self._has_begun:
            self.meaning.check_probabilities(output)
        if self.meaning.task == "segmentation":
            outcome = self._by_pixel(output, y, w, self._class_weights)
        else:
            outcome = self._by_label(with_row_axis(output, len(y)) if len(y) == 1 else output, y, w, given_y)
        if not self._has_begun:
            self._has_begun = True
            default: Takes = "probabilities" if self.meaning.gives_probabilities else "logits"
            taken_as = "logits" if self.loss.squashes else self.loss.given_as
            self.meaning.see_ending(output, default if self.loss.function is None else taken_as)
        return outcome

    @property
    def counts_every_label(self) -> bool:
        """And each as 1, but for sample weights."""
        is_weighed = self._class_weights is not None or self.loss.class_weights is not None
        return self.has_plain_labels and self.loss.ignored == IGNORED and not (self.loss.is_own or is_weighed)

    def for_figures(self, output: Tensor, y: Tensor) -> Outcome:
        """For a step that has computed its loss itself."""
        if not self._has_begun:
            self._has_begun = True
            self.meaning.check_probabilities(output)
            self.meaning.see_ending(output, self.loss.given_as)
        with torch.no_grad():
            return self(output.float(), y, None, y)

    def to(self, device: torch.device) -> None:
        """A loss may have weights of its own."""
        if isinstance(self.loss.function, nn.Module):
            self.loss.function.to(device)
        if self._class_weights is not None:
            self._class_weights = self._class_weights.to(device)

    def _by_label(self, output: Tensor, y: Tensor, w: Tensor | None, given_y: Tensor) -> Outcome:
        shaped, form, rows = self.shaping(output, y, given_y), self.loss, len(y)
        is_weighed, loss, count = w is not None or self._class_weights is not None, None, None
        function = form.unreduced(shaped.function) if is_weighed else shaped.function
        if form.is_watched:
            recording = watched(function, shaped.scores, shaped.target, form, self.meaning)
            loss, count = recording.result, divisor(recording) if form.mean_of == "its own count" else None
            shaped = self.shaping(output, y, given_y)  # as the loss may have shown another task
        _, scores, target, by_class, _ = shaped
        parts, weights = self._parts(shaped, given_y), self._weights(y, shaped, w, given_y)
        labels = target.numel() // (scores.shape[1] if shaped.has_shares else 1)
        if count is None:
            count = labels if parts is None or form.mean_of in ("rows", "labels") else parts.sum()
        mass = on_host(count)
        if not isinstance(mass, Tensor) and not mass:
            loss = scores[:0].sum()  # a mean over no label is NaN
        elif loss is None:
            loss = self._loss_of(function, shaped, parts, mass)
        if loss.ndim and not loss.numel() == 1 < rows:
            loss, mass = weighed(loss, rows, parts, weights)
            mass = on_host(mass * rows / scores.numel() if form.reduction == "batchmean" else mass)
            loss = loss if form.sums else divided(loss, mass)
        elif weights is not None and bool(mass):
            raise ValueError("With sample or class weights, loss= must return one value for each row.")
        else:
            mass = rows if form.mean_of == "rows" else mass
            if loss.ndim:  # as from a parameter of the shape [1]
                loss = loss.reshape(())
            elif parts is None and scores is output and not (form.sums or form.is_watched):
                self._remember(shaped, y, given_y, mass)
        if by_class and output.ndim > 2 and not shaped.has_shares:
            return Outcome(loss, rows, mass, *self._classes_second(output, shaped), is_sum=form.sums)
        return Outcome(loss, rows, mass, scores, target, is_sum=form.sums)

    def _loss_of(self, function: Any, shaped: Shaped, parts: Tensor | None, mass: float | Tensor) -> Tensor:
        target, loss = shaped.target, self.loss
        if parts is not None and not (shaped.by_class or loss.is_own):
            # Binary cross-entropy ignores no label by itself.
            function, target = loss.unreduced(shaped.function), target * parts
        elif isinstance(mass, Tensor):
            # Whether any label counts is known only on the device. If none does, it gets some that would.
            target = target.where(mass > 0, loss.counted_label)
            return (mass > 0) * function(shaped.scores, target)  # type: ignore[no-any-return]
        return function(shaped.scores, target)  # type: ignore[no-any-return]

    def _classes_second(self, output: Tensor, shaped: Shaped) -> tuple[Tensor | None, Tensor | None]:
        """As the figures take them. None for shapes that only the user's loss knows."""
        if not self.loss.is_own:
            axis = shaped.axis
        elif fitting := fitting_axes(output, shaped.target, is_exact=True):
            axis = self.meaning.axis_of(output, fitting)
        else:
            return None, None
        scores = output.movedim(axis, 1)
        return scores, shaped.target.reshape(len(scores), *scores.shape[2:]).long()

    def _may_ignore(self, shaped: Shaped) -> bool:
        is_vouched = self.has_plain_labels and self.loss.ignored == IGNORED
        return not (is_vouched or shaped.has_shares or self.meaning.task == "regression")

    def _parts(self, shaped: Shaped, given_y: Tensor) -> Tensor | None:
        """What each label adds to the divisor of the mean, as in torch. None if each adds 1."""
        target, ignored = shaped.target, self.loss.ignored
        weights = self.loss.class_weights if shaped.by_class and not shaped.has_shares else None
        if weights is None and not self._may_ignore(shaped):
            return None
        if weights is None and given_y.is_cpu and not (given_y.long() == ignored).any():
            return None
        counts = target != ignored
        return counts if weights is None else weights[target.long().clamp(0, len(weights) - 1)] * counts

    def _weights(self, y: Tensor, shaped: Shaped, w: Tensor | None, given_y: Tensor) -> Tensor | None:
        """`[rows, 1]`, or one for each of a row's labels, as for the steps of a window."""
        rows, by_class, task = len(y), self._class_weights, self.meaning.task
        w = None if w is None else w.reshape(rows, -1)
        if by_class is None:
            return w
        if task != "classification" or shaped.has_shares:
            raise ValueError(f"class_weight= needs one class for each row, and the task is {task}.")
        if not self.meaning.classes and given_y.is_cpu:
            highest = int(given_y.masked_fill(given_y == self.loss.ignored, 0).max())
            if highest >= len(by_class):
                raise ValueError(f"class_weight= gives no weight for the class {highest}.")
        weights = by_class[y.reshape(rows, -1).long().clamp(0, len(by_class) - 1)]
        return weights if w is None else weights * w

    def _remember(self, shaped: Shaped, y: Tensor, given_y: Tensor, mass: float | Tensor) -> None:
        """So that later batches of this form go the short way."""
        function, scores, target = shaped.function, shaped.scores, shaped.target
        ignored = self.loss.ignored if self._may_ignore(shaped) else None
        if (
            target.numel() == y.numel() > 0
            and (scores.ndim <= 2 or not shaped.by_class)
            and (ignored is None or ignored < 0)
            and (scores.is_cpu or not self.shaping.needs_check(given_y, scores.numel() // y.numel()))
        ):
            shape = None if target.shape == y.shape else tuple(target.shape)
            dtype = None if target.dtype == y.dtype else target.dtype
            self._usual_form = scores.shape, y.shape, y.dtype
            self._usual = function, len(y), mass, shape, dtype, ignored
