import os
from pathlib import Path

import transformers

from tests.trainers.jobs.cases import BATCH, EPOCHS, Case, Noting

CASES = [
    Case("stream"),
    Case("stream", 2),
    Case("stream", 0, 99, "undispatched"),
    Case("stream", 2, 90, "undispatched"),
    Case("stream", 2, 90, "persistent"),
    Case("stream", 0, 75, "accumulated"),
    Case("loader"),
    Case("loader", 2, 99),
    Case("stream loader", 0, 75, "accumulated"),
    Case("stream loader", 2),
]


def named(batch):
    return {"x": batch[0], "labels": batch[1]}


def train(case, folder, saves, resume):
    model = Noting()

    class Watching(transformers.TrainerCallback):
        def on_epoch_end(self, args, state, control, **_):
            model.epoch += 1

        def on_step_end(self, args, state, control, **_):
            control.should_save = not resume
            saves[len(model.steps)] = str(Path(folder, f"checkpoint-{state.global_step}"))

    class OnALoader(transformers.Trainer):
        def get_train_dataloader(self):
            return case.batches(folder, named)

    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH,
        gradient_accumulation_steps=2 if case.option == "accumulated" else 1,
        num_train_epochs=EPOCHS,
        max_steps=-1 if case.data == "loader" else updates(case),
        dataloader_num_workers=case.workers,
        dataloader_persistent_workers=case.option == "persistent",
        accelerator_config={"dispatch_batches": False if case.option == "undispatched" else None},
        use_cpu=True,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    if case.data == "stream":
        stream = case.opened(folder).map(named).shuffle()
        trainer = transformers.Trainer(model, arguments, train_dataset=stream, callbacks=[Watching()])
    else:
        trainer = OnALoader(model, arguments, callbacks=[Watching()])
    trainer.train(resume_from_checkpoint=resume)
    trainer.accelerator.wait_for_everyone()
    return model.steps


def updates(case):
    """A little more than three epochs have."""
    size = BATCH * int(os.environ.get("WORLD_SIZE", 1)) * (2 if case.option == "accumulated" else 1)
    return EPOCHS * (case.rows // size + 2)
