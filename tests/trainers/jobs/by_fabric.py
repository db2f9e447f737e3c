import os
from pathlib import Path

import torch
from lightning import Fabric

from tests.trainers.jobs.cases import EPOCHS, Case, Noting

CASES = [
    *(
        Case(data, workers, rows)
        for data in ("stream", "loader", "stream loader")
        for workers, rows in [(0, 99), (2, 90)]
    ),
    Case("stream", 2, 90, "persistent"),
]


def train(case, folder, saves, resume):
    """A stock `DataLoader` has no state, so with one the run is saved only after each epoch."""
    fabric, noting = Fabric(accelerator="cpu", devices=int(os.environ.get("WORLD_SIZE", 1))), Noting()
    fabric.launch()
    model, optimizer = fabric.setup(noting, torch.optim.SGD(noting.parameters(), 0.001))
    batches = fabric.setup_dataloaders(case.batches(folder))
    has_state = case.data != "stream"
    state = {"model": model, "epoch": 0} | ({"batches": batches} if has_state else {})
    if resume:
        fabric.load(resume, state)

    def save(epoch):
        if not resume:
            saves[len(noting.steps)] = Path(folder, f"{len(noting.steps)}.ckpt")
            fabric.save(saves[len(noting.steps)], state | {"epoch": epoch})

    for noting.epoch in range(state["epoch"], EPOCHS):
        batches.dataset.set_epoch(noting.epoch)
        for x, y in batches:
            fabric.backward(model(x, y)["loss"])
            optimizer.step()
            if has_state:
                save(noting.epoch)
        if not has_state:
            save(noting.epoch + 1)
    return noting.steps
