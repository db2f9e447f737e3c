"""Train with Lightning, which saves the loader's position and so resumes in the middle of an epoch."""

import tempfile
from pathlib import Path

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import rowfeed as rf


class Classifier(lightning.LightningModule):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def training_step(self, batch):
        x, y = batch
        return torch.nn.functional.cross_entropy(self.network(x), y)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


def train(network, data, folder, **options):
    """Goes on from the checkpoint in `folder`, if there is one. `options` are for the `Trainer`."""
    saving = ModelCheckpoint(folder, filename="latest", every_n_train_steps=5, enable_version_counter=False)
    trainer = lightning.Trainer(max_epochs=2, callbacks=[saving], logger=False, **options)
    latest = Path(folder, "latest.ckpt")
    # The loader finds its rank by itself, and Lightning adds no sampler to it.
    batches = rf.Loader(data, 32, shuffle=True).as_dataloader()
    trainer.fit(Classifier(network), batches, ckpt_path=latest if latest.exists() else None)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        x = np.random.default_rng(0).normal(size=(2000, 2))
        np.savetxt(f"{folder}/points.csv", np.column_stack([x, x.sum(1) > 0]), fmt="%.4g", delimiter=",")
        data = rf.read_csv(f"{folder}/points.csv", label=-1)
        network = rf.models.default(data)
        train(network, data, folder, max_steps=20)  # as if killed in the first epoch
        train(network, data, folder)
        print(rf.evaluate(network, data))
