"""A run that a signal interrupted, wherever that was, goes on as if none had come."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import rowfeed as rf
from tests.sources import numbered
from tests.torchrun import job
from tests.train.resuming import AtStep, fresh_model, jitter, train
from tests.training import tensors, untimed, weights

FIXTURES = Path(__file__).parents[1] / "fixtures"


def pairs(rows):
    x, y = tensors(rows, classes=3)
    return TensorDataset(x[:, :3], y)


def interrupt():
    signal.raise_signal(signal.SIGINT)


def noisy_step(interrupt_at=None):
    """Draws in validation too, where it interrupts at the batch of this number."""
    validated = iter(range(1, 1000))

    def step(model, batch):
        if not model.training and next(validated) == interrupt_at:
            interrupt()
        return nn.functional.cross_entropy(model(batch[0] + torch.randn(3)), batch[1])

    return step


class Halves(rf.callbacks.Callback):
    """Validates other weights than it trains, as weight averaging does."""

    def on_test_begin(self, logs):
        self.model[0].weight.data /= 2

    def on_test_end(self, logs):
        self.model[0].weight.data *= 2


class Stops(rf.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs):
        if (self.epoch, batch) == (1, 1):
            self.model.stop_training = True


def with_generator():
    return DataLoader(pairs(30), 4, True, generator=torch.Generator().manual_seed(1))


CASES = {
    "draws": lambda: {"val": DataLoader(pairs(30), 4)},
    "random transform": lambda: {"val": numbered(30, classes=3).with_transform(jitter)},
    "own generator": lambda: {"val": with_generator()},
    "changed weights": lambda: {"val": pairs(30), "callbacks": [Halves()]},
    "stopped": lambda: {"val": pairs(30), "callbacks": [Stops()]},
    "persistent workers": lambda: {
        "data": DataLoader(pairs(41), 8, True, num_workers=1, persistent_workers=True),
        "val": DataLoader(pairs(30), 4, num_workers=1, persistent_workers=True),
    },
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_an_interrupted_validation_is_done_again_as_it_began(case, tmp_path):
    expected, history = train(step=noisy_step(), validation_steps=3, **CASES[case]())
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, step=noisy_step(5), validation_steps=3, **CASES[case]())
    model, resumed = train(
        tmp_path, model=fresh_model(1), step=noisy_step(), validation_steps=3, **CASES[case]()
    )
    assert untimed(resumed) == untimed(history)
    assert torch.equal(weights(model), weights(expected))


def test_a_request_to_stop_is_not_lost_to_a_signal_at_the_same_step(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, Stops(), AtStep(8, interrupt))
    assert untimed(train(tmp_path, Stops())[1]) == untimed(train(None, Stops())[1])


def stopped_without_chance(folder, *callbacks):
    """Draws from torch's global generator may differ between builds, so the stored run has none."""
    model = nn.Linear(3, 3)
    nn.utils.vector_to_parameters(torch.linspace(-0.1, 0.1, 12), model.parameters())
    val = DataLoader(numbered(30, classes=3), 4, True, generator=torch.Generator().manual_seed(1))
    options = {"data": numbered(41, classes=3), "val": val, "batch_size": 8, "validation_steps": 1}
    return train(folder, Stops(), *callbacks, model=model, **options)[1]


def test_a_stored_checkpoint_from_the_validation_of_a_stopped_run_resumes(tmp_path):
    """The fixture is from `stopped_without_chance(folder, AtStep(8, interrupt))`."""
    shutil.copy(FIXTURES / "checkpoint-1-stopping.pt", tmp_path / "checkpoint.pt")
    counter = AtStep(0)
    history = stopped_without_chance(tmp_path, counter)
    assert counter.left == 0
    assert history["val_loss"] == pytest.approx(stopped_without_chance(None)["val_loss"], abs=1e-3)


HIDDEN_WORKERS = """
import os, signal, sys, time
from torch.utils.data import DataLoader
from tests.train.resuming import AtStep, train
from tests.sources import numbered

class Wrapped:
    def __iter__(self):
        for step, batch in enumerate(DataLoader(numbered(400, classes=3), 8, num_workers=1)):
            if step == 3 and sys.argv[2] == "fetch":
                preempt()
                raise ConnectionResetError  # as when a dead worker's tensors are fetched
            yield batch

def preempt():
    os.killpg(0, signal.SIGTERM)
    time.sleep(0.5)

train(sys.argv[1], AtStep(3, preempt if sys.argv[2] == "step" else int), data=Wrapped())
"""


@pytest.mark.long
@pytest.mark.skipif(not hasattr(os, "killpg"), reason="needs process groups")
@pytest.mark.parametrize("moment", ["step", "fetch"])
def test_workers_that_fit_cannot_reach_may_die_of_the_signal(moment, tmp_path):
    with job([sys.executable, "-c", HIDDEN_WORKERS, tmp_path, moment]) as process:
        _, errors = process.communicate()
    assert process.returncode == -signal.SIGTERM, errors
    assert torch.load(tmp_path / "checkpoint.pt")["steps"] == 3
