"""What every trainer is given, and a model that notes the rows that it sees."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import rowfeed as rf

EPOCHS, BATCH = 3, 8


@dataclass(frozen=True)
class Case:
    """`data` is a "stream" in a stock DataLoader, a "loader" of a data set, or a "stream loader"."""

    data: str
    workers: int = 0
    rows: int = 90
    option: str = ""

    def __str__(self):
        return f"{self.data}, {self.rows} rows, {self.workers} workers, {self.option}".strip(", ")

    def write(self, folder):
        path = Path(folder, f"{self.rows}.csv")
        path.write_text("n,y\n" + "".join(f"{row:03}.0,{row % 2}\n" for row in range(self.rows)))

    def opened(self, folder):
        path = Path(folder, f"{self.rows}.csv")
        return rf.read_csv(
            path, features=["n"], label="y", standardize=False, streaming=self.data != "loader"
        )

    def batches(self, folder, function=None):
        data = self.opened(folder)
        if function or self.workers:
            data = data.map(function or unchanged)
        if self.data == "stream":
            persistent = self.option == "persistent"
            return DataLoader(data.shuffle(), BATCH, num_workers=self.workers, persistent_workers=persistent)
        return rf.Loader(data, BATCH, shuffle=True, num_workers=self.workers, block_size=8).as_dataloader()


def unchanged(batch):
    return batch


class Noting(torch.nn.Module):
    """`steps` gets the trainer's epoch and the rows, at each training step."""

    def __init__(self):
        super().__init__()
        self.linear, self.steps, self.epoch = torch.nn.Linear(1, 2), [], 0

    def forward(self, x, labels):
        if self.training:
            self.steps.append((self.epoch, x[:, 0].long().tolist()))
        logits = self.linear(x)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}
