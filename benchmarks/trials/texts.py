"""Text files and streams."""

import math
import random
from itertools import islice

import numpy as np
import torch

from benchmarks.harness.measuring import empty_cache, peak_mb, rate, resident_mb, started, timed, with_workers
from rowfeed import Loader, from_generator, read_csv, read_text


def _opened(path):
    return read_text(path, label=-1, tokenizer="char")


def epoch(path):
    _opened(path)
    return rate(lambda: Loader(_opened(path), 128, shuffle=True), math.inf)


def padding(path, bucket):
    masks = (x["attention_mask"] for x, _ in Loader(_opened(path), 128, shuffle=True, bucket=bucket))
    real, padded = np.sum([(int(mask.sum()), mask.numel()) for mask in masks], axis=0)
    return {"padding %": 100 * (1 - real / padded)}


class Lines(torch.utils.data.IterableDataset):
    """Each worker takes every other line, and shuffles 10,000 at a time."""

    def __init__(self, path):
        self.path = path
        with path.open(encoding="utf-8") as file:
            self.ids = {char: number for number, char in enumerate(sorted(set(file.read(1 << 20))), 2)}

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        with self.path.open(encoding="utf-8") as file:
            share = islice(file, worker.id, None, worker.num_workers)
            while lines := list(islice(share, 10_000)):
                random.shuffle(lines)
                for line in lines:
                    text, label = line.rsplit("\t", 1)
                    yield torch.tensor([self.ids.get(char, 1) for char in text]), int(label)


def _padded(samples):
    sequences, labels = zip(*samples, strict=True)
    return torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True), torch.tensor(labels)


def line_reader(path):
    data = Lines(path)
    return rate(lambda: with_workers(data, 128, collate_fn=_padded))


def stream_start(path):
    with empty_cache():
        seconds, _ = timed(
            lambda: started(Loader(read_csv(path, label="label", streaming=True), 1024, shuffle=True))
        )
    return {"first batch ms": 1e3 * seconds}


def generated():
    """Memory over 100 million rows."""

    def endless():
        while True:
            yield torch.ones(2500, 8), torch.zeros(2500)

    batches = iter(Loader(from_generator(endless, batched=True), 1000, shuffle=True))
    before, peaks = resident_mb(), []
    for steps in (10_000, 90_000):
        for _ in islice(batches, steps):
            pass
        peaks.append(peak_mb() - before)
    return {"peak MB at 10 million": peaks[0], "peak MB at 100 million": peaks[1]}
