import os
from pathlib import Path

import lightning
import torch

from tests.trainers.jobs.cases import EPOCHS, Case, Noting

CASES = [
    *(
        Case(data, workers, rows, option)
        for data in ("stream", "loader", "stream loader")
        for workers, rows, option in [
            (0, 99, "on_train_batch_end"),
            (2, 90, "on_train_batch_end"),
            (0, 90, "on_train_epoch_end"),
            (2, 90, "on_validation_end"),
        ]
    ),
    Case("stream", 2, 90, "persistent"),
    *(Case(data, 0, 90, "by steps") for data in ("stream", "loader", "stream loader")),
    *(Case(data, 0, 90, "unwrapped") for data in ("loader", "stream loader")),
]


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.noting = Noting()

    def training_step(self, batch):
        self.noting.epoch = self.current_epoch
        return self.noting(*(batch["long"] if isinstance(batch, dict) else batch))["loss"]

    def validation_step(self, batch):
        self.noting(*batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.001)


def train(case, folder, saves, resume, always_saves=False):
    """As a rule, the case's option is the hook that saves."""
    by_steps = case.option == "by steps"
    hook = "on_validation_end" if by_steps else case.option
    module, saving = Module(), lightning.Callback()

    def save(trainer, *_):
        done = len(module.noting.steps)
        saves[done] = Path(folder, f"{done}.ckpt")
        trainer.save_checkpoint(saves[done])

    if always_saves or not resume:
        setattr(saving, hook if hook.startswith("on_") else "on_train_batch_end", save)
    trainer = lightning.Trainer(
        max_epochs=EPOCHS,
        accelerator="cpu",
        devices=int(os.environ.get("WORLD_SIZE", 1)),
        callbacks=[saving],
        **({"max_steps": 1000, "val_check_interval": 2} if by_steps else {}),
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    held_out = Case("loader", 0, case.rows).batches(folder) if hook == "on_validation_end" else None
    batches = case.batches(folder)
    batches = batches.dataset.loader if case.option == "unwrapped" else batches
    if case.option == "several":
        batches = {"long": batches, "other": case.batches(folder)}
    trainer.fit(module, batches, held_out, ckpt_path=resume)
    return module.noting.steps
