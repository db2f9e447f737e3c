"""What a user would pass in. States and schemas hold some of these names, so they must not be changed."""

import random

import numpy as np
import torch

from tests.released.rows import COUNT


def word_lengths(texts):
    return [[len(word) for word in text.split()] for text in texts]


def noisy(x):
    """Draws from each of the global generators that a loader seeds."""
    return x + torch.rand(()) + random.random() + float(np.random.rand())


def noisy_batch(batch):
    return {"labels": batch[1], "inputs": noisy(batch[0])}


def corner(image):
    return torch.from_numpy(np.array(image)[:2, 0])


def sample(row):
    return torch.tensor([row, row / 4]), row % 3


def samples():
    return (sample(row) for row in range(COUNT))


def random_samples():
    for row in range(COUNT):
        yield noisy(torch.tensor([float(row)])), row % 3


def shard_of_samples(shard):
    index, count = shard
    return (sample(row) for row in range(index, COUNT, count))


def batches():
    for rows in torch.arange(COUNT).split(4):
        yield rows[:, None] / 2, rows % 3


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return COUNT

    def __getitem__(self, row):
        return sample(int(row))


class Sequences(Samples):
    def __getitem__(self, row):
        return torch.full((1 + row % 3,), int(row)), row % 2


class IterableSamples(torch.utils.data.IterableDataset):
    def __iter__(self):
        return samples()


class StatefulSamples(torch.utils.data.IterableDataset):
    first = following = 0

    def __iter__(self):
        self.following, self.first = self.first, 0
        while self.following < COUNT:
            self.following += 1
            yield sample(self.following - 1)

    def state_dict(self):
        return {"following": self.following}

    def load_state_dict(self, state):
        self.first = self.following = state["following"]
