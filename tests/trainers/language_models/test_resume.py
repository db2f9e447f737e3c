"""`rf.hf.Trainer`'s place in its data, in one process."""

import json
import shutil

import pytest
import torch

import rowfeed as rf
from tests.trainers.language_models.numbered_rows import ROWS, labelled, numbers, trainer_of, unlabelled
from tests.trainers.language_models.tiny import weights

pytestmark = [pytest.mark.trainers, pytest.mark.filterwarnings("error::rowfeed.DataWarning")]

# The data, and the arguments that it needs. Three epochs have 4 updates each, of which the last is short.
KINDS = {
    "dataset": lambda file: (numbers(file), {}),
    "a count of steps": lambda file: (numbers(file), {"max_steps": 10}),
    "part of an epoch": lambda file: (numbers(file), {"num_train_epochs": 2.5}),
    "stream": lambda file: (numbers(file, streaming=True), {"max_steps": 10}),
    "mix": lambda file: (rf.mix(list(unlabelled(file).split(0.5, 0.5))).map(labelled), {}),
    "max_tokens": lambda file: (rf.Loader(numbers(file), max_tokens=14, shuffle=True, bucket=True), {}),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "numbers.txt"


@pytest.mark.parametrize("kind", KINDS)
def test_a_resume_from_any_step_replays_nothing_and_ends_alike(kind, file, tmp_path):
    data, options = KINDS[kind](file)
    whole = trainer_of(tmp_path / "whole", data, save_strategy="steps", save_steps=1, **options)
    steps = whole.train().global_step
    rows = [row for update in whole.seen.values() for row in update]
    first, second = rows[:ROWS], rows[ROWS : 2 * ROWS]
    assert sorted(first) == sorted(second) == list(range(ROWS)) != first != second
    for step in (1, 4, 5, steps - 1, steps):
        resumed = trainer_of(tmp_path / "resumed", KINDS[kind](file)[0], **options)
        assert resumed.train(tmp_path / "whole" / f"checkpoint-{step}").global_step == steps
        assert resumed.seen == {done: update for done, update in whole.seen.items() if done >= step}
        assert torch.equal(weights(resumed.model), weights(whole.model))
        assert resumed.state.epoch == whole.state.epoch


def test_no_batch_is_made_to_be_skipped(file, tmp_path):
    made = []
    data = numbers(file).map(lambda batch: made.append(len(batch["labels"])) or batch)
    trainer_of(tmp_path, data, max_steps=7, save_strategy="steps", save_steps=6).train()
    made.clear()
    resumed = trainer_of(tmp_path, data, max_steps=7)
    resumed.train(tmp_path / "checkpoint-6")
    assert sum(made) == len(resumed.seen[6]) == 6


@pytest.mark.parametrize("batch_size", [1, 2, 7])
def test_epochs_are_finished_with_another_count_of_rows_in_a_step(batch_size, file, tmp_path):
    first = trainer_of(tmp_path, numbers(file), save_strategy="steps", save_steps=5)
    first.train()
    resumed = trainer_of(tmp_path, numbers(file), per_device_train_batch_size=batch_size)
    with pytest.warns(rf.DataWarning, match="schedule is fitted"):
        resumed.train(tmp_path / "checkpoint-5")
    updates = [first.seen[step] for step in range(5)] + list(resumed.seen.values())
    assert sorted(row for update in updates for row in update) == sorted([*range(ROWS)] * 3)
    assert resumed.state.epoch == 3


def test_a_checkpoint_that_has_no_place_in_this_data_is_refused(file, tmp_path):
    data, checkpoint = numbers(file), tmp_path / "checkpoint-5"
    trainer_of(tmp_path, data, save_strategy="steps", save_steps=5).train()
    assert json.loads((checkpoint / "rowfeed_loader.json").read_text())["epoch"] == 1
    with pytest.raises(rf.DataError, match=r"seed was 42 and is now 1.*ignore_data_skip"):
        trainer_of(tmp_path, data, data_seed=1).train(checkpoint)
    (checkpoint / "rowfeed_loader.json").unlink()
    with pytest.raises(rf.DataError, match=r"checkpoint-5: this checkpoint has no rowfeed_loader\.json"):
        trainer_of(tmp_path, data).train(checkpoint)
    again = trainer_of(tmp_path, data, ignore_data_skip=True, max_steps=9)
    with pytest.warns(rf.DataWarning, match="its epoch starts again"):
        again.train(checkpoint)
    assert sorted(row for update in again.seen.values() for row in update) == list(range(ROWS))


def test_a_checkpoint_that_was_cut_off_is_passed_over(file, tmp_path):
    with pytest.raises(ValueError, match="no checkpoint to resume from"):
        trainer_of(tmp_path, numbers(file)).train(resume_from_checkpoint=True)
    trainer_of(tmp_path, numbers(file), save_strategy="epoch").train()
    shutil.rmtree(tmp_path / "checkpoint-12")
    (tmp_path / "checkpoint-8" / "trainer_state.json").write_text("{")
    resumed = trainer_of(tmp_path, numbers(file))
    with pytest.warns(rf.DataWarning, match="checkpoint-8 was not saved to its end"):
        resumed.train(resume_from_checkpoint=True)
    assert list(resumed.seen) == list(range(4, 12))


def test_a_data_set_of_your_own_goes_through_the_collator(tmp_path):
    from transformers import DataCollatorWithFlattening

    rows = [{"input_ids": [row + 2] * (2 + row % 3), "note": "unused"} for row in range(6)]
    trainer = trainer_of(tmp_path, rows, num_train_epochs=1, per_device_train_batch_size=1)
    trainer.data_collator = DataCollatorWithFlattening()
    trainer.train()
    assert sorted(row for update in trainer.seen.values() for row in update) == list(range(6))
