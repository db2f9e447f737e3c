"""What loading and `fit` cost a model in time, and what the order costs it in accuracy."""

import math
import random
from itertools import cycle, islice

import numpy as np
import torch
from torch import nn

from benchmarks.files.inputs import CLASSES, FEATURES, clustered
from benchmarks.harness.measuring import rate, timed
from benchmarks.trials.tables import opened
from rowfeed import Loader, fit


def _mlp(outputs):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(len(FEATURES), 64), nn.ReLU(), nn.Linear(64, outputs))
    return model, torch.optim.Adam(model.parameters())


def _binary_loss(output, y):
    return nn.functional.binary_cross_entropy_with_logits(output.squeeze(1), y.float())


def _trained(model, optimizer, batches, loss=_binary_loss):
    """The plain loop. It yields each batch after its step."""
    for x, y in batches:
        optimizer.zero_grad()
        loss(model(x), y).backward()
        optimizer.step()
        yield x, y


def from_file(path, in_memory=False):
    batches = Loader(opened(path), 1024, shuffle=True)
    batches = [(x.clone(), y.clone()) for x, y in batches] if in_memory else batches
    model, optimizer = _mlp(1)
    return rate(lambda: _trained(model, optimizer, batches), math.inf)


def loop_or_fit(path, batch_size, use_fit):
    """Both get the same batches, held in memory so that only the loops differ, after a short warm-up."""
    batches = list(islice(cycle(Loader(opened(path), batch_size, shuffle=True)), 8000))
    model, optimizer = _mlp(1)

    def train(batches):
        if use_fit:
            fit(model, batches, epochs=1, loss=nn.BCEWithLogitsLoss(), optimizer=optimizer, verbose=False)
        else:
            for _ in _trained(model, optimizer, batches):
                pass

    train(batches[:20])
    seconds, _ = timed(lambda: train(batches))
    return {"rows/s": sum(len(y) for _, y in batches) / seconds}


def _through_buffer(count, size=10_000):
    """The order that a shuffle buffer gives."""
    chooser, held = random.Random(0), list(range(min(size, count)))
    for row in range(len(held), count):
        slot = chooser.randrange(size)
        yield held[slot]
        held[slot] = row
    yield from chooser.sample(held, len(held))


def _ordered(data, order, batch_size):
    if order == "rowfeed":
        return Loader(data, batch_size, shuffle=True)
    if order == "huge":
        return Loader(data, batch_size, shuffle=True, block_size=256 << 10, window=32 << 20)
    x, y = data[:]
    if order == "full":
        rows = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    else:
        rows = torch.tensor(list(_through_buffer(len(y))))
    return ((x[batch], y[batch]) for batch in rows.split(batch_size))


def label_entropy(batches):
    """The mean over batches, where 1 is an even mix of the classes."""
    entropies = [torch.special.entr(y.bincount() / len(y)).sum().item() for _, y in batches]
    return float(np.mean(entropies)) / math.log(CLASSES)


def on_sorted_file(path, order):
    """The evenness of batches of 1,024, and test accuracy through one epoch of batches of 256."""
    data = opened(path)
    entropy = label_entropy(_ordered(data, order, 1024))
    x, y = map(torch.from_numpy, clustered(20_000, seed=2))
    model, optimizer = _mlp(CLASSES)
    checks = set(np.linspace(1, math.ceil(len(data) / 256), 41).astype(int))
    steps = _trained(model, optimizer, _ordered(data, order, 256), nn.functional.cross_entropy)
    curve = [
        100 * (model(x).argmax(1) == y).float().mean().item()
        for step, _ in enumerate(steps, 1)
        if step in checks
    ]
    return {"entropy": entropy, "accuracy %": curve[-1], "curve": curve}
