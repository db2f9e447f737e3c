"""The loss for masks: a mean over the pixels that count."""

from torch import Tensor

from rowfeed.errors import counted
from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.objective.losses import Loss, LossForm
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.objective.outcome import Outcome, divided, on_host
from rowfeed.train.objective.pixels import check_pixels, pixel_classes, pixel_scores, with_ignored
from rowfeed.train.objective.shaping import default_loss
from rowfeed.train.objective.watching import watched


class PixelLoss:
    """Where no pixel counts, the loss is 0."""

    def __init__(self, loss: LossForm, meaning: Meaning) -> None:
        self._loss, self._meaning = loss, meaning
        self._checked = False

    def __call__(self, output: Tensor, y: Tensor, w: Tensor | None, class_weights: Tensor | None) -> Outcome:
        form, classes, y = self._loss, len(self._meaning.classes), pixel_classes(y)
        if output.ndim < 4 and len(y) == 1 and len(output) > 1:  # the model ends in `squeeze()`
            output = output.unsqueeze(0)
        scores, rows = pixel_scores(output, y.shape[1:], classes), len(y)
        target = with_ignored(y, classes or scores.shape[1], form.ignored)
        if target.is_cpu or not (self._checked and classes):
            check_pixels(target, scores.shape[1])
        self._checked, counts, numbers = True, target != IGNORED, target.clamp_min(0)
        weights = counts.float() if class_weights is None else class_weights[numbers] * counts
        weights = weights if w is None else weights * w.reshape(rows, 1, 1)
        is_weighed = w is not None or class_weights is not None
        if form.takes == "amounts" or form.is_own:
            y = y if form.ignored == IGNORED else y.masked_fill(~counts, form.ignored)
            losses = self._own_losses(scores, y.where(counts.any(), form.counted_label), is_weighed)
        else:
            losses = self._torch_losses(scores, numbers)
        mass = (weights if form.class_weights is None else weights * form.class_weights[numbers]).sum()
        if losses.numel() == y.numel():
            total = (losses.reshape(y.shape) * weights).sum()
            loss = total if form.sums else divided(total, mass)
        elif is_weighed:
            raise ValueError("With sample or class weights, loss= must give a value for each pixel.")
        else:
            loss = losses.mean() * (mass > 0)
        return Outcome(loss, rows, on_host(mass), scores, target, is_sum=form.sums)

    def _own_losses(self, scores: Tensor, y: Tensor, is_weighed: bool) -> Tensor:
        form = self._loss
        assert form.function is not None
        function: Loss = form.unreduced(form.function) if is_weighed else form.function
        if form.is_unseen:
            return watched(function, scores, y, form, self._meaning).result
        return function(scores, y)

    def _torch_losses(self, scores: Tensor, numbers: Tensor) -> Tensor:
        form, has_one = self._loss, scores.shape[1] == 1
        if form.wants_index if has_one else form.wants_binary:
            raise ValueError(
                f"This loss does not suit a model with {counted(scores.shape[1], 'output channel')}. Binary "
                "cross-entropy takes one, and cross-entropy one for each class. Leave loss= out."
            )
        function = form.unreduced(default_loss(self._meaning, by_class=not has_one))
        return function(scores, numbers[:, None].to(scores.dtype) if has_one else numbers)
