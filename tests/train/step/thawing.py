"""Runs that train more than the model's first weights."""

import torch
from torch import nn

import rowfeed as rf
from tests.training import network


class Thaw(rf.callbacks.Callback):
    def __init__(self, adds_group):
        self.adds_group = adds_group

    def on_epoch_begin(self, epoch, logs):
        if epoch == 1:
            self.model[0].requires_grad_(True)
            if self.adds_group:
                self.optimizer.add_param_group({"params": self.model[0].parameters(), "lr": 0.05})


def frozen_first(adds_group):
    model = network(3)
    model[0].requires_grad_(False)
    return model, torch.optim.SGD((model[3] if adds_group else model).parameters(), 0.1, momentum=0.9)


class Tempered(nn.Module):
    def __init__(self, temperature=1.0):
        super().__init__()
        self.temperature = nn.Parameter(torch.tensor(temperature))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, output, y):
        self.calls += 1
        return nn.functional.cross_entropy(output / self.temperature, y)


def with_loss(temperature=1.0):
    model, loss = network(3), Tempered(temperature)
    return model, loss, torch.optim.SGD([*model.parameters(), *loss.parameters()], 0.1, momentum=0.9)
