"""Small learnable data and models for the tests of training."""

import csv
import warnings
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

import rowfeed as rf

TIMED = ("rows_per_second", "data_wait", "host_memory", "device_memory")


def tensors(rows=100, classes=0, seed=0):
    """Four features, and an amount or a class that follows from them."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(rows, 4, generator=generator)
    if classes:
        return x, x[:, :classes].argmax(1)
    return x, x @ torch.tensor([1.0, -2.0, 0.5, 0.0]) + 0.1 * torch.randn(rows, generator=generator)


def batched(*columns, size=16):
    return list(zip(*(column.split(size) for column in columns), strict=True))


def network(outputs=1, *, inputs=4, dropout=0.0, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, outputs))


def weights(model):
    return torch.cat([part.detach().flatten().double().cpu() for part in model.state_dict().values()])


def untimed(history):
    return {name: values for name, values in history.items() if name not in TIMED}


def write_shop(path, rows=200, seed=0):
    """A table whose `sold` (yes or no) and `price` follow from `size` and `colour`."""
    random = np.random.default_rng(seed)
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "size", "colour", "price", "sold"])
        for row in range(rows):
            size, colour = round(random.normal(50, 10), 2), random.choice(["red", "green", "blue"])
            price = 300_000 + 5_000 * (size - 50) + 80_000 * (colour == "red")
            writer.writerow([f"A{row:04}", size, colour, round(price, 1), "yes" if price > 320_000 else "no"])
    return path


def read_rows(path, **options):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


@contextmanager
def unwarned():
    with warnings.catch_warnings(action="error", category=rf.DataWarning):
        warnings.filterwarnings("ignore", "Training spent")  # that depends on the machine's load
        yield


def assert_alike(model, other, tolerance=1e-6):
    torch.testing.assert_close(weights(model), weights(other), atol=tolerance, rtol=0)
