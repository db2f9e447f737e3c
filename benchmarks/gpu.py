"""Feeding a GPU: `Loader(device="cuda")` beside copying each batch, and beside batches already there.

Run `python -m benchmarks.gpu`. It makes its own data, and prints the median rows a second of each way.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader

import rowfeed as rf

RUNS = 3


def make_table(folder, rows):
    rng = np.random.default_rng(0)
    np.save(folder / "x.npy", rng.standard_normal((rows, 28), np.float32))
    np.save(folder / "y.npy", rng.integers(0, 2, rows))
    return rf.read_npy(folder / "x.npy", label=folder / "y.npy")


def make_images(folder, count):
    rng = np.random.default_rng(0)
    for number in range(count):
        path = folder / "images" / str(number % 2) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 256, (38, 50, 3), np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(path, quality=90)
    return rf.read_images(folder / "images")


def training_step(model):
    model.cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(x, y):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return step


def small_cnn():
    layers = []
    for before, after in [(3, 32), (32, 64), (64, 128)]:
        layers += [nn.Conv2d(before, after, 3, stride=2), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 2))


def rate(batches, step):
    torch.cuda.synchronize()
    rows, start = 0, time.perf_counter()
    for x, y in batches:
        step(x.cuda(non_blocking=True), y.cuda(non_blocking=True))
        rows += len(y)
    torch.cuda.synchronize()
    return rows / (time.perf_counter() - start)


def compare(title, data, batch_size, step=lambda x, y: None, *, held=False):
    ways = {
        'Loader(device="cuda")': rf.Loader(data, batch_size, shuffle=True, device="cuda"),
        "Loader, then .cuda()": rf.Loader(data, batch_size, shuffle=True),
        "DataLoader, 8 workers, pinned": DataLoader(
            data, batch_size, shuffle=True, num_workers=8, pin_memory=True, persistent_workers=True
        ),
    }
    if held:
        ways["batches held on the device"] = list(ways['Loader(device="cuda")'])
    rates = {name: [] for name in ways}
    for _ in range(1 + RUNS):
        for name, batches in ways.items():
            rates[name].append(rate(batches, step))
    print(f"{title}, batches of {batch_size:,}")
    for name, (_warm_up, *measured) in rates.items():
        print(f"  {name:<32}{statistics.median(measured):>14,.0f} rows/s", flush=True)


def main():
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as name:
        table, images = make_table(Path(name), 2_000_000), make_images(Path(name), 4096)
        mlp = training_step(nn.Sequential(nn.Linear(28, 64), nn.ReLU(), nn.Linear(64, 2)))
        compare("28 floats, loading alone", table, 1024)
        compare("28 floats, loading alone", table.subset(range(200_000)), 32)
        compare("28 floats, training an MLP", table, 1024, mlp, held=True)
        compare("28 floats, training an MLP", table.subset(range(50_000)), 32, mlp, held=True)
        compare("JPEGs, training a small CNN", images, 128, training_step(small_cnn()), held=True)
        compare("cached images, loading alone", images.cache(), 128)


if __name__ == "__main__":
    main()
