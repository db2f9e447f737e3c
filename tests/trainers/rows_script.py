"""`-m ... TRAINER FOLDER` runs an example's `train`, and writes down the rows that this rank met."""

import importlib
import json
import os
import sys
from pathlib import Path

import torch

from tests.sources import numbered, row_numbers

ROWS = 501


def rows_met(trainer, folder, max_steps=-1):
    rows, network = [], torch.nn.Linear(3, 2)
    network.register_forward_pre_hook(lambda module, inputs: rows.extend(row_numbers(inputs)))
    example = importlib.import_module(f"examples.with_{trainer}")
    if trainer == "lightning":
        ranks = int(os.environ.get("WORLD_SIZE", 1))
        options = {"accelerator": "cpu", "devices": ranks, "enable_progress_bar": False}
        example.train(network, numbered(ROWS), folder, max_steps=max_steps, **options)
    else:
        example.train(network, numbered(ROWS))
    return rows


if __name__ == "__main__":
    trainer, folder = sys.argv[1:]
    rows = rows_met(trainer, folder, 5) if trainer == "lightning" else []
    rows += rows_met(trainer, folder)
    Path(folder, f"rows-{os.environ['RANK']}.json").write_text(json.dumps(rows))
