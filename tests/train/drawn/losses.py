"""A draw's loss in the form that `fit` is given."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional

OVERRIDDEN_SCALE = 1.5
MODULES = {
    "cross_entropy": nn.CrossEntropyLoss,
    "nll_loss": nn.NLLLoss,
    "binary_cross_entropy_with_logits": nn.BCEWithLogitsLoss,
    "binary_cross_entropy": nn.BCELoss,
    "mse_loss": nn.MSELoss,
    "huber_loss": nn.HuberLoss,
    "soft_margin_loss": nn.SoftMarginLoss,
    "poisson_nll_loss": nn.PoissonNLLLoss,
}


def function_of(draw):
    if draw.formula == "nll_of_log":
        # The default loss scales probabilities to add up to 1, which matters only along a wrong axis.
        function = functional.cross_entropy if draw.form == "default" else functional.nll_loss
        return lambda output, y, **options: function(output.log(), y, **options)
    return getattr(functional, draw.formula)


def options_of(draw):
    options = {}
    if draw.loss_weight:
        options["weight"] = torch.tensor([1.5, 0.25, 3.0, 1.0][: draw.columns], dtype=torch.float64)
    if draw.smoothing:
        options["label_smoothing"] = 0.125
    if draw.ignored not in (None, -100):
        options["ignore_index"] = draw.ignored
    return options


def loss_of(draw):
    function, options = function_of(draw), options_of(draw) | {"reduction": draw.reduction}

    def wrapped(output, y):
        return function(*_as_torch_takes(draw, output, y), **options)

    forms = {
        "default": lambda: None,
        "module": lambda: MODULES[draw.formula](**options),
        "function": lambda: function,
        "partial": lambda: partial(function, **options),
        "subclass": lambda: type("Subclass", (MODULES[draw.formula],), {})(**options),
        "overridden": lambda: _overridden(draw)(**options),
        "lambda": lambda: wrapped,
        "handwritten": lambda: lambda output, y: _handwritten(draw, output, y),
        "temperature": lambda: Tempered(wrapped, draw.gives_probabilities),
    }
    return forms[draw.form]()


def _as_torch_takes(draw, output, y):
    if draw.task == "tokens" and draw.axis == -1:
        return output.transpose(1, 2), y
    return output, y if draw.has_classes else y.to(output.dtype).view_as(output)


def _overridden(draw):
    class Scaled(MODULES[draw.formula]):
        def forward(self, output, y):
            return OVERRIDDEN_SCALE * super().forward(*_as_torch_takes(draw, output, y))

    return Scaled


class Tempered(nn.Module):
    def __init__(self, loss, as_power):
        super().__init__()
        self.loss, self.as_power = loss, as_power
        self.log_temperature = nn.Parameter(torch.tensor(0.25, dtype=torch.float64))

    def tempered(self, output):
        temperature = self.log_temperature.exp()
        return output**temperature if self.as_power else output / temperature

    def forward(self, output, y):
        return self.loss(self.tempered(output), y)


def _handwritten(draw, output, y):
    if draw.has_classes:
        output = output.movedim(draw.axis, -1)
        logs = output.log() if draw.gives_probabilities else output.log_softmax(-1)
        kept = y != -100
        values = -logs.gather(-1, y.clamp(min=0)[..., None])[..., 0] * kept
        counted = values[kept]
    elif draw.task == "amounts":
        values = counted = (output - y.view_as(output)).square()
    else:
        chance, y = output if draw.gives_probabilities else 1 / (1 + (-output).exp()), y.view_as(output)
        values = counted = -(y * chance.log() + (1 - y) * (1 - chance).log())
    return (
        values if draw.reduction == "none" else counted.sum() if draw.reduction == "sum" else counted.mean()
    )
