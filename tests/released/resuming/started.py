"""The runs of the default model that the release started: their tables, commands and calls."""

import csv
import json
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import rowfeed as rf
from tests.command_line import run
from tests.released.recorded import FIXTURES
from tests.released.rows import record

RUNS = FIXTURES / "default_runs"
_MEASURED = ("rows_per_second", "data_wait", "host_memory", "device_memory")


class Command(NamedTuple):
    arguments: str
    stop: int  # the update after which it was broken off


COMMANDS = {
    "defaults": Command("short.csv --label kind", 24),
    # It stops early, and its best epoch lies before the break.
    "streaming": Command("long.csv --label kind --streaming --val contrary.csv --patience 3 --epochs 8", 7),
    "text": Command("notes.csv --label amount --text note --patience 2 --epochs 4", 10),
}
MORE_EPOCHS = "short.csv --label kind --epochs 13"  # after "defaults" has finished
FIT_STOP = 7


def write_tables():
    columns = ["size", "amount", "city", "day", "kind"]
    rows = [record(row) for row in range(600)]
    for name, names, records in [
        ("short.csv", columns, rows[:120]),
        ("long.csv", columns, rows),
        ("contrary.csv", columns, [row | {"kind": "maybe"} for row in rows[:20]]),
        ("notes.csv", ["size", "city", "note", "amount"], rows[:120]),
    ]:
        with open(name, "w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, names, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(records)


def train(arguments, folder):
    return run("train", *arguments.split(), "--checkpoint", folder, "--json")


def fit(folder):
    data = rf.read("long.csv", label="kind")
    model = rf.models.default(data)
    return model, rf.fit(model, data, checkpoint=folder)


def unmeasured(figures):
    """Times and memory keep their names, and lose their values."""
    return {name: None if name in _MEASURED else value for name, value in figures.items()}


def history_in(folder):
    return unmeasured(json.loads(Path(folder, "history.json").read_text(encoding="utf-8")))


def dropout_draws():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return torch.dropout(torch.ones(128), 0.1, train=True).eq(0).nonzero().flatten().tolist()


@contextmanager
def after_each_update(call):
    """Calls `call(number)`, from 1, with no callback that would change the command or call."""
    numbers = count(1)
    with register_optimizer_step_post_hook(lambda *_: call(next(numbers))):
        yield


@contextmanager
def on_the_cpu():
    """Dropout draws otherwise on a GPU, and these runs name no device."""
    with (
        patch("torch.cuda.is_available", return_value=False),
        patch("torch.backends.mps.is_available", return_value=False),
    ):
        yield
