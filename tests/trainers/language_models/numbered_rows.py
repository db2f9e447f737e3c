"""Rows whose tokens tell their number, and a trainer that notes which it sees."""

import rowfeed as rf
from tests.trainers.language_models.tiny import arguments, tiny

ROWS = 20


def write_numbers(file):
    file.write_text("".join(f"{row} " * (2 + row % 5) + "\n" for row in range(ROWS)))


def _tokenized(texts):
    return [[int(word) + 2 for word in text.split()] for text in texts]


def labelled(batch):
    return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


def unlabelled(file, **options):
    if not file.exists():
        write_numbers(file)
    return rf.read_text(file, tokenizer=_tokenized, **options)


def numbers(file, **options):
    return unlabelled(file, **options).map(labelled)


def noting(trainer):
    """It gets `seen`, with the rows of each update by the count of those before it."""

    def note(model, _, given):
        if model.training:
            rows = (given["input_ids"][:, 0] - 2).tolist()
            trainer.seen.setdefault(trainer.state.global_step, []).extend(rows)

    trainer.seen = {}
    trainer.model.register_forward_pre_hook(note, with_kwargs=True)
    return trainer


def trainer_of(folder, data, **options):
    usual = {"per_device_train_batch_size": 3, "gradient_accumulation_steps": 2, "num_train_epochs": 3}
    args = arguments(folder, learning_rate=0.01, **usual | options)
    return noting(rf.hf.Trainer(tiny("gpt2", dropout=0.2, vocab_size=32), args, train_dataset=data))
