"""A table with a history of up to 50 ids, read by rowfeed and by hand."""

import math

import numpy as np
import pyarrow.parquet as pq
import torch

from benchmarks.files.logs import LONGEST, NUMBERS
from benchmarks.harness.measuring import first_rate, rate, with_workers
from rowfeed import Loader, read

BATCH = 1024


def opened(path):
    return read(path, label="label", sequences={"history": "item_id"}, max_length=LONGEST)


def epoch(path):
    loader = Loader(opened(path), BATCH, shuffle=True)
    return rate(lambda: loader, math.inf)


def opened_again(path):
    """Opening a file that has been scanned before, and one whole epoch."""
    opened(path)
    return rate(lambda: Loader(opened(path), BATCH, shuffle=True), math.inf)


def first_epoch(path):
    return first_rate(lambda: Loader(opened(path), BATCH, shuffle=True))


class Clicks(torch.utils.data.Dataset):
    """The whole table in memory, with its ids already turned into codes. No clock sees that work."""

    def __init__(self, path, convert):
        table = pq.read_table(path)
        history = table["history"].combine_chunks()
        ids = np.concatenate([table["item_id"].to_numpy(), history.values.to_numpy()])
        codes = convert(np.unique(ids, return_inverse=True)[1] + 1)
        self.items, self.history = codes[: len(table), None], codes[len(table) :]
        self.numbers = convert(np.column_stack([table[name].to_numpy() for name in NUMBERS]))
        self.offsets, self.labels = history.offsets.to_pylist(), table["label"].to_pylist()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        history = self.history[self.offsets[row] : self.offsets[row + 1]]
        return self.numbers[row], self.items[row], history, self.labels[row]


def _padded_by_torch(samples):
    numbers, items, histories, labels = zip(*samples, strict=True)
    history = torch.nn.utils.rnn.pad_sequence(histories, batch_first=True)
    x = {"numeric": torch.stack(numbers), "categorical": torch.stack(items)}
    return x | {"history": history, "history_mask": history > 0}, torch.tensor(labels)


def _padded_by_numpy(samples):
    numbers, items, histories, labels = zip(*samples, strict=True)
    lengths = np.fromiter(map(len, histories), np.int64)
    mask = np.arange(lengths.max()) < lengths[:, None]
    history = np.zeros(mask.shape, np.int64)
    history[mask] = np.concatenate(histories)
    x = {
        "numeric": np.array(numbers),
        "categorical": np.array(items),
        "history": history,
        "history_mask": mask,
    }
    return {name: torch.from_numpy(array) for name, array in x.items()}, torch.tensor(labels)


def by_hand(path, in_numpy):
    """With tensors and `pad_sequence`, as most write it, or with no tensor until a batch is whole."""
    convert, collate = (np.asarray, _padded_by_numpy) if in_numpy else (torch.from_numpy, _padded_by_torch)
    data = Clicks(path, convert)
    return rate(lambda: with_workers(data, BATCH, shuffle=True, collate_fn=collate))
