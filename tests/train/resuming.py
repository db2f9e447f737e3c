"""A run with all that a resume must restore: dropout, augmentation, BatchNorm, a schedule and callbacks."""

import random

import numpy as np
import torch
from torch import nn

import rowfeed as rf
from tests.sources import numbered


class Crash(Exception):
    pass


class AtStep(rf.callbacks.Callback):
    """Calls `action` at the end of this process's `step`th batch."""

    def __init__(self, step, action=None):
        self.left, self.action = step, action

    def on_train_batch_end(self, batch, logs):
        self.left -= 1
        if self.left == 0 and self.action:
            self.action()
        elif self.left == 0:
            raise Crash


class Noise(nn.Module):
    def forward(self, x):
        return x + 0.01 * (random.random() + np.random.rand()) if self.training else x


def jitter(x):
    return x / 50 + 0.1 * torch.randn(3)


def fresh_model(seed=0):
    for generator in (random.seed, np.random.seed, torch.manual_seed):
        generator(seed)
    return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), Noise(), nn.Dropout(0.3), nn.Linear(8, 3))


def train(folder=None, *extra_callbacks, data=None, model=None, **options):
    model = model or fresh_model()
    if data is None:
        data, options = (
            numbered(41, classes=3, augment=True).with_transform(jitter),
            {"batch_size": 8} | options,
        )
    defaults = {
        "val": numbered(10, classes=3),
        "epochs": 3,
        "learning_rate": 0.01,
        "scheduler": lambda optimizer: torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda n: np.cos(n / 900)
        ),
        "scheduler_interval": "step",
        "callbacks": [rf.callbacks.ReduceLROnPlateau(patience=1, min_delta=9, factor=0.9), *extra_callbacks],
        "verbose": False,
    }
    return model, rf.fit(model, data, checkpoint=folder, **defaults | options)
