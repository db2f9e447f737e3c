"""A table with a history of up to 50 ids, read by rowfeed and by hand."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from benchmarks.measuring import empty_cache, rate, with_workers
from rowfeed import Loader, read

ITEMS, LONGEST, BATCH = 20_000, 50, 1024
NUMBERS = ["price", "age", "hour", "dwell"]


def write_clicks(inputs, path):
    """A few items are far more popular than the rest, and their ids have gaps."""
    import polars as pl

    random, count = np.random.default_rng(0), inputs.rows(1_000_000)
    ids = random.choice(50 * ITEMS, ITEMS, replace=False)

    def items(size):
        return ids[((ITEMS + 1) ** random.random(size)).astype(np.int64) - 1]

    ends = np.cumsum(random.integers(1, LONGEST + 1, count))
    columns = {name: random.standard_normal(count, np.float32) for name in NUMBERS}
    columns["item_id"] = items(count)
    columns["history"] = pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), items(ends[-1]))
    table = pa.table({**columns, "label": random.integers(0, 2, count)})
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".jsonl":
        pl.from_arrow(table).write_ndjson(path)
    else:
        joined = pl.col("history").cast(pl.List(pl.String)).list.join("|")
        pl.from_arrow(table).with_columns(joined).write_csv(path)


def opened(path):
    return read(path, label="label", sequences={"history": "item_id"}, max_length=LONGEST)


def epoch(path):
    """Opening a file that has been scanned before, and one whole epoch."""
    opened(path)
    return rate(lambda: Loader(opened(path), BATCH, shuffle=True), math.inf)


def first_epoch(path):
    def batches():
        with empty_cache():
            yield from Loader(opened(path), BATCH, shuffle=True)

    return rate(batches, math.inf)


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
