"""`FOLDER CASE PHASE`: one run with workers, which writes its weights and history to FOLDER.

In the second epoch of the PHASE "training" or "validation", or as its workers are "starting", it makes the
file FOLDER/waiting-RANK, and waits for FOLDER/signalled. Validation then becomes slow, and a
rank that still gets to its end makes FOLDER/validated-RANK.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

import rowfeed as rf
from tests.training import untimed, weights

RANK = int(os.environ.get("RANK", 0))
VALIDATION_STEPS = 20


def wait_for_the_signal(folder):
    (folder / f"waiting-{RANK}").touch()
    while not (folder / "signalled").exists():
        time.sleep(0.01)


def jitter(x):
    return x + 0.1 * torch.randn(2)


class StallsInANewWorker:
    """`jitter`, whose unpickling holds a worker up before torch has set it going."""

    def __init__(self, folder):
        self.folder, self.armed = folder, False

    def __call__(self, x):
        return jitter(x)

    def __setstate__(self, state):
        vars(self).update(state)
        if self.armed:
            wait_for_the_signal(self.folder)


class Stalls(rf.callbacks.Callback):
    def __init__(self, folder, phase, transform):
        self.folder, self.phase, self.transform = folder, phase, transform

    def on_epoch_begin(self, epoch, logs):
        self.now, self.validated = self.phase if epoch == 1 else None, 0
        self.transform.armed = self.now == "starting"

    def on_train_batch_end(self, batch, logs):
        if self.now == "training" and batch == 0:
            wait_for_the_signal(self.folder)

    def step(self, model, batch):
        if self.now == "validation" and not model.training:
            self.validated += 1
            if self.validated > 1:
                wait_for_the_signal(self.folder)
                time.sleep(1)
            if self.validated == VALIDATION_STEPS:
                (self.folder / f"validated-{RANK}").touch()
        output = model(batch[0] + 0.01 * torch.randn(2))
        return nn.functional.cross_entropy(output, batch[1]), output, batch[1]


def loaders(folder, case, phase, transform):
    options = {"label": "y", "streaming": case == "stream"}
    train = rf.read_csv(folder.parent / "train.csv", transform=transform, **options)
    val = rf.read_csv(folder.parent / "val.csv", like=train, transform=jitter, **options)
    if case == "stock":
        return DataLoader(train, 4, True, num_workers=2), DataLoader(val, 1, num_workers=1)
    if case == "forkserver":
        context = case if phase == "starting" else "fork"  # which gives the same batches sooner
        return rf.Loader(train, 4, shuffle=True, num_workers=1, multiprocessing_context=context), None
    return rf.Loader(train, 4, shuffle=True, num_workers=2), rf.Loader(val, 1, num_workers=1)


def main(folder, case, phase):
    torch.manual_seed(RANK)
    model = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 2))
    stalls = Stalls(folder, phase, StallsInANewWorker(folder))
    train, val = loaders(folder, case, phase, stalls.transform)
    history = rf.fit(
        model,
        train,
        val,
        epochs=3 if val else 2,
        step=stalls.step,
        validation_steps=VALIDATION_STEPS,
        gradient_accumulation_steps=8,  # more batches than the workers have made ahead
        callbacks=[stalls, rf.callbacks.EarlyStopping("val_loss" if val else "loss", patience=2)],
        checkpoint=folder,
    )
    if RANK == 0:
        (folder / "result.json").write_text(json.dumps([weights(model).tolist(), untimed(history)]))


if __name__ == "__main__":
    for number, handler in [(signal.SIGINT, signal.default_int_handler), (signal.SIGTERM, signal.SIG_DFL)]:
        signal.signal(number, handler)  # a forked rank has its launcher's
    main(Path(sys.argv[1]), *sys.argv[2:])
