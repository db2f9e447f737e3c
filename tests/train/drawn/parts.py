"""A draw's batches, model, optimizer, schedule and metrics. Each call builds them afresh."""

import random
from functools import partial

import torch
import torchmetrics
from torch import nn
from torch.optim import lr_scheduler as schedules
from torchmetrics import classification, wrappers

from tests.train.drawn.draws import CLASSES

FEATURES, HIDDEN, RATE, THAW_EPOCH = 3, 5, 0.03, 1
OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.8, weight_decay=0.1),
    "adamw": partial(torch.optim.AdamW, weight_decay=0.1),
}


def batches_of(draw, rank, part):
    rng = random.Random(f"{draw.seed} {rank} {part}")
    torch.manual_seed(rng.getrandbits(32))
    count = draw.batches if part == "train" else 3
    full = rng.randrange(count)  # so that no epoch's mean is 0 / 0
    return [_batch(draw, rng, _width(draw, rng, rank, index), index == full) for index in range(count)]


def _width(draw, rng, rank, index):
    if draw.ties == "all" or (draw.ties == "first" and index == 0 and rank == draw.ranks - 1):
        return CLASSES
    may_tie = index > 0 if draw.ties == "later" else draw.ties == "first" and index != 1
    return CLASSES if may_tie and rng.random() < 0.5 else rng.choice([2, 3, 5, 6])


def _batch(draw, rng, width, is_full):
    rows = rng.randint(1, 6)
    shape = (rows, width) if draw.task == "tokens" else (rows,)
    x = torch.randn(*shape, FEATURES, dtype=torch.float64)
    y, weights = _labels(draw, shape), torch.randint(0, 8, (rows,)).double() / 4
    is_empty = draw.empty_batches and not is_full and rng.random() < 0.6
    if draw.ignored is not None:
        y[torch.rand(shape) < (1 if is_empty and rng.random() < 0.7 else 0.3)] = draw.ignored
    if is_empty and rng.random() < 0.7:
        weights.zero_()
    if is_full:
        y.view(-1)[0], weights[0] = 1, 1
    return (x, y, weights) if draw.sample_weights else (x, y)


def _labels(draw, shape):
    if draw.has_classes:
        return torch.randint(CLASSES, shape)
    shape = (*shape, draw.columns) if draw.columns > 1 else shape
    if draw.task == "amounts":
        return torch.randn(shape, dtype=torch.float64)
    if draw.task == "counts":
        return torch.randint(4, shape).double()
    flags = torch.randint(2, shape)
    return flags.double() * 2 - 1 if draw.task == "signs" else flags.double() if draw.float_labels else flags


class Body(nn.Module):
    def __init__(self, draw):
        super().__init__()
        self.stem, self.head = nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, draw.columns)
        self.stem.requires_grad_(not draw.thaw)
        self.norm = nn.BatchNorm1d(HIDDEN).requires_grad_(False).eval() if draw.frozen_norm else nn.Identity()
        self.rare = nn.Parameter(torch.ones(HIDDEN)) if draw.rare_weight else None
        self.axis = draw.axis

    def forward(self, x):
        hidden = self.stem(x)
        hidden = self.norm(hidden.flatten(0, -2)).view_as(hidden).tanh()
        if self.rare is not None and len(x) == 5:  # so an update may use it on one rank, or on none
            hidden = hidden * self.rare
        return self.head(hidden).movedim(-1, self.axis)


class EndsInFunction(nn.Module):
    def __init__(self, body, function):
        super().__init__()
        self.body, self.function = body, function

    def forward(self, x):
        return self.function(self.body(x))


def model_of(draw):
    torch.manual_seed(draw.seed)
    body = Body(draw).double()
    if draw.ending == "logits":
        return nn.Sequential(body)
    module, function = {
        "sigmoid": (nn.Sigmoid(), torch.sigmoid),
        "softmax": (nn.Softmax(draw.axis), partial(torch.softmax, dim=draw.axis)),
        "log_softmax": (nn.LogSoftmax(draw.axis), partial(torch.log_softmax, dim=draw.axis)),
    }[draw.ending]
    return nn.Sequential(body, module) if draw.ending_is_module else EndsInFunction(body, function)


def thaw(draw, model, optimizer):
    stem = next(model.children()).stem.requires_grad_(True)
    if draw.thaw == "added":
        optimizer.add_param_group({"params": list(stem.parameters()), "lr": RATE / 2})


def optimizer_of(draw, model, loss):
    held = [weight for weight in model.parameters() if weight.requires_grad or draw.thaw != "added"]
    if draw.form == "temperature" and draw.holds_temperature:
        held += loss.parameters()
    return OPTIMIZERS[draw.optimizer](held, lr=RATE)


def schedule_of(draw, epochs, optimizer):
    length = epochs * (draw.updates if draw.steps_each_update else 1)
    one_cycle = partial(schedules.OneCycleLR, optimizer, 2 * RATE, total_steps=length)
    cyclic = partial(schedules.CyclicLR, optimizer, RATE / 4, 2 * RATE, step_size_up=2)
    exponential = partial(schedules.ExponentialLR, optimizer, 0.8)
    plateau = partial(schedules.ReduceLROnPlateau, optimizer, factor=0.5, patience=0, threshold=0.02)
    return {
        None: lambda: None,
        "cosine": lambda: schedules.CosineAnnealingLR(optimizer, T_max=length),
        "polynomial": lambda: schedules.PolynomialLR(optimizer, total_iters=length),
        "one_cycle": one_cycle,
        "chained": lambda: schedules.ChainedScheduler([one_cycle(), exponential()]),
        "exponential": exponential,
        "from_zero": lambda: schedules.LambdaLR(optimizer, lambda step: min(step / 2, 1)),
        "cyclic": cyclic,
        "sequential": lambda: schedules.SequentialLR(optimizer, [exponential(), cyclic()], [2]),
        "plateau": plateau,
        "rising_plateau": partial(plateau, mode="max"),
    }[draw.schedule]()


def metrics_of(draw):
    """A plain, a composed and a wrapped one. Hinge and squared errors tell probabilities from all else."""
    if not draw.metrics:
        return {}
    if draw.has_classes:
        recalls = wrappers.ClasswiseWrapper(
            classification.MulticlassRecall(CLASSES, average=None), prefix="of_"
        )
        return {
            "plain": classification.MulticlassHingeLoss(CLASSES),
            "composed": 1 - classification.MulticlassF1Score(CLASSES),
            "wrapped": recalls["of_1"],
        }
    if draw.task == "binary":
        return {"plain": classification.BinaryHingeLoss(), "composed": 1 - classification.BinaryF1Score()}
    squared, absolute = torchmetrics.MeanSquaredError, torchmetrics.MeanAbsoluteError
    metrics = {"plain": absolute(), "composed": (squared() ** 0.5 + absolute()) / 2}
    if draw.columns > 1:
        metrics["wrapped"] = wrappers.MultioutputWrapper(squared(), draw.columns, remove_nans=False)[1]
    return metrics
