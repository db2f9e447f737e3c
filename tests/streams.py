"""Generators and iterable data sets whose samples reveal their number. They pickle, for spawned workers."""

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info


def sample(row):
    return torch.tensor([float(row), row + 1.0]), row % 2


def samples(stop, start=0):
    yield from map(sample, range(start, stop))


def shard_of_samples(stop, shard):
    index, count = shard
    yield from map(sample, range(index, stop, count))


def batches(stop, size=7):
    for start in range(0, stop, size):
        rows = np.arange(start, min(start + size, stop))
        yield np.stack([rows, rows + 1], axis=1).astype(np.float32), rows % 2


class Counting(IterableDataset):
    def __init__(self, stop):
        self.stop = stop

    def __iter__(self):
        return samples(self.stop)


class SelfSharding(Counting):
    def __iter__(self):
        worker = get_worker_info()
        return shard_of_samples(self.stop, (worker.id, worker.num_workers) if worker else (0, 1))


class Stateful(Counting):
    """Goes on from a loaded state, and lists what it has made."""

    def __init__(self, stop):
        super().__init__(stop)
        self.next, self.made = 0, []

    def __iter__(self):
        while self.next < self.stop:
            self.made.append(self.next)
            self.next += 1
            yield sample(self.next - 1)
        self.next = 0

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]
