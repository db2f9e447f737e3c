"""Windows of 56 and 14 days over 1,000 series: rowfeed, and a Dataset written by hand."""

import math

import numpy as np
import torch

from benchmarks.harness.measuring import first_rate, rate, with_workers
from rowfeed import Loader, read_csv

PAST, FUTURE, BATCH_SIZE = 56, 14, 1024
NUMBERS, KNOWN = ["price", "promo", "temperature", "visitors"], ["price", "promo"]


def opened(path):
    data = read_csv(
        path, label="sales", numeric=NUMBERS, categorical=["store"], drop=["day"], standardize=True
    )
    return data.windows(past=PAST, future=FUTURE, series="store", time="day", known=KNOWN)


def epoch(path):
    """Opening a file that has been read before, and one whole epoch."""
    opened(path).cache()
    return rate(lambda: Loader(opened(path), BATCH_SIZE, shuffle=True), math.inf)


def first_epoch(path):
    return first_rate(lambda: Loader(opened(path), BATCH_SIZE, shuffle=True))


class HandWritten(torch.utils.data.Dataset):
    """The same samples, from a file in series order whose rows it holds in memory."""

    def __init__(self, path):
        import polars as pl

        frame = pl.read_csv(path)
        past = frame.select((pl.col(name) - pl.mean(name)) / pl.std(name) for name in [*NUMBERS, "sales"])
        self.past, self.known, self.y = (
            np.ascontiguousarray(part.to_numpy(), np.float32)
            for part in (past, past.select(KNOWN), frame["sales"])
        )
        stores = frame["store"].rle_id().to_numpy().astype(np.int64)
        self.stores = stores[:, None]
        self.cuts = (
            np.flatnonzero(stores[: 1 - PAST - FUTURE] == stores[PAST + FUTURE - 1 :]) + PAST
        ).tolist()

    def __len__(self):
        return len(self.cuts)

    def __getitem__(self, index):
        cut = self.cuts[index]
        x = {
            "past": self.past[cut - PAST : cut],
            "known": self.known[cut : cut + FUTURE],
            "categorical": self.stores[cut - 1],
        }
        return x, self.y[cut : cut + FUTURE]


def stacked(samples):
    """Quicker than `default_collate`, whether of arrays or of tensors."""
    inputs, labels = zip(*samples, strict=True)
    x = {name: torch.from_numpy(np.array([one[name] for one in inputs])) for name in inputs[0]}
    return x, torch.from_numpy(np.array(labels))


def hand_written(path, workers=False, own_collate=True):
    """Reading the file is not timed."""
    data, loader = HandWritten(path), with_workers if workers else torch.utils.data.DataLoader
    return rate(lambda: loader(data, BATCH_SIZE, shuffle=True, collate_fn=stacked if own_collate else None))
