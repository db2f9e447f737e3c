from pathlib import Path

import torch
from accelerate import Accelerator, DataLoaderConfiguration

from tests.trainers.jobs.cases import EPOCHS, Case, Noting

CASES = [
    *(Case("stream", workers, 90, option) for workers in (0, 2) for option in ("", "undispatched")),
    Case("stream", 0, 99),
    Case("stream", 2, 90, "persistent"),
    Case("stream", 2, 90, "split"),
    Case("stream", 2, 90, "split, undispatched"),
    Case("loader", 0, 99),
    Case("loader", 2, 90, "undispatched"),
    Case("loader", 0, 90, "skipping"),
    Case("stream loader", 0, 90, "undispatched"),
    Case("stream loader", 2),
]


def train(case, folder, saves, resume):
    """A loader's state goes into the checkpoint. A stream resumes by Accelerate's skipping."""
    sharing = DataLoaderConfiguration("split" in case.option, "undispatched" not in case.option)
    accelerator, noting = Accelerator(cpu=True, dataloader_config=sharing), Noting()
    optimizer = torch.optim.SGD(noting.parameters(), 0.001)
    model, optimizer, batches = accelerator.prepare(noting, optimizer, case.batches(folder))
    skips = case.data == "stream" or case.option == "skipping"
    if not skips:
        accelerator.register_for_checkpointing(batches)
    first, done = 0, 0
    if resume:
        path, first, done = resume
        accelerator.load_state(path)
    for noting.epoch in range(first, EPOCHS):
        batches.set_epoch(noting.epoch)
        rest = accelerator.skip_first_batches(batches, done) if done and skips else batches
        for step, (x, y) in enumerate(rest, done + 1):
            accelerator.backward(model(x, y)["loss"])
            optimizer.step()
            if not resume:
                path = accelerator.save_state(Path(folder, str(len(noting.steps))))
                saves[len(noting.steps)] = path, noting.epoch, step
        done = 0
    accelerator.wait_for_everyone()
    return noting.steps
