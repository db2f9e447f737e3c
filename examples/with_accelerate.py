"""Train with Accelerate, alone or under `accelerate launch` or `torchrun`."""

import tempfile

import numpy as np
import torch
from accelerate import Accelerator

import rowfeed as rf


def train(network, data):
    accelerator = Accelerator()
    # The loader takes this rank's share by itself, so prepare() hands it back as it is.
    batches = rf.Loader(data, 32, shuffle=True, device=accelerator.device).as_dataloader()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    network, optimizer, batches = accelerator.prepare(network, optimizer, batches)
    for _ in range(2):
        for x, y in batches:
            optimizer.zero_grad()
            accelerator.backward(torch.nn.functional.cross_entropy(network(x), y))
            optimizer.step()
    return accelerator


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        x = np.random.default_rng(0).normal(size=(2000, 2))
        np.savetxt(f"{folder}/points.csv", np.column_stack([x, x.sum(1) > 0]), fmt="%.4g", delimiter=",")
        data = rf.read_csv(f"{folder}/points.csv", label=-1)
        network = rf.models.default(data)
        accelerator = train(network, data)
        accelerator.print(rf.evaluate(network, data))
        accelerator.end_training()
