"""Text in the stock `Trainer`, wrapped streams, and what is refused. Two ranks play all in one job."""

import json
import os
import sys
from itertools import islice
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import rowfeed as rf
from tests import streams
from tests.sources import numbered, rows_of
from tests.torchrun import torchrun
from tests.trainers.tiny_bert import REVIEWS, review_numbers, tiny_bert, write_reviews

pytestmark = pytest.mark.trainers


class Wrapped(IterableDataset):
    def __init__(self, items, passes=1):
        self.items, self.passes = items, passes

    def __iter__(self):
        for _ in range(self.passes):
            yield from self.items


def prepared(data_loader, **options):
    from accelerate import Accelerator, DataLoaderConfiguration

    return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options)).prepare(data_loader)


def trainer_of(folder, data, *, pads=True, steps=4, **options):
    """It has `seen`, the arguments of each of its model's calls."""
    import transformers

    model, tokenizer = tiny_bert(folder)
    sizes = {"per_device_train_batch_size": 8, "per_device_eval_batch_size": 8, "max_steps": steps}
    arguments = transformers.TrainingArguments(folder, use_cpu=True, save_strategy="no", **sizes, **options)
    data = data(tokenizer) if callable(data) else data
    trainer = transformers.Trainer(model, arguments, None, data, processing_class=tokenizer if pads else None)
    trainer.seen = []
    model.register_forward_pre_hook(lambda _, __, given: trainer.seen.append(given), with_kwargs=True)
    return trainer


def reviews(folder, **options):
    path = folder / "reviews.csv"
    return lambda tokenizer: rf.read_csv(path, text="text", label="stars", tokenizer=tokenizer, **options)


def trained_on(trainer):
    trainer.train()
    numbers = [number for given in trainer.seen for number in review_numbers(given["input_ids"])]
    labels = torch.cat([given["labels"] for given in trainer.seen]).tolist()
    lengths = torch.cat([given["attention_mask"].sum(1) for given in trainer.seen]).tolist()
    assert labels == [number % 2 for number in numbers]
    assert lengths == [3 + number % 7 for number in numbers]
    return numbers


def refusal(batches):
    with pytest.raises(ValueError, match=r"as_dataloader\(\)") as caught:
        list(batches)
    return str(caught.value)


def accumulated():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=3), torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), 1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 6 * accelerator.num_processes)
    batches = rf.Loader(numbered(64), 4).as_dataloader()
    model, optimizer, schedule, batches = accelerator.prepare(model, optimizer, schedule, batches)
    updates, rates = [], []
    for _ in range(2):
        for x, _ in batches:
            with accelerator.accumulate(model):
                accelerator.backward(model(x).mean())
                updates.append(accelerator.sync_gradients)
                rates += schedule.get_last_lr() * accelerator.sync_gradients
                optimizer.step()
                schedule.step()
    return updates, rates


def play_scenes(folder):
    text, counting = reviews(folder, streaming=True), rf.from_dataset(streams.Counting(64)).shuffle()
    spawned = {"num_workers": 2, "multiprocessing_context": "spawn"}
    odd = (folder / "reviews.csv").read_text().splitlines()[:-1]
    (folder / f"odd{os.environ['RANK']}.csv").write_text("\n".join(odd))
    trainer = trainer_of(folder, text)
    odd = rf.read_csv(folder / f"odd{os.environ['RANK']}.csv", like=trainer.train_dataset, streaming=True)
    return {
        "text": trained_on(trainer),
        "predicted": trainer.predict(odd).label_ids.tolist(),
        "text with workers": trained_on(trainer_of(folder, text, pads=False, dataloader_num_workers=2)),
        "spawned": rows_of(prepared(DataLoader(counting, 4, **spawned), dispatch_batches=False)),
        "wrapped": rows_of(prepared(DataLoader(Wrapped(counting), 4))),
        "wrapped, undispatched": rows_of(prepared(DataLoader(Wrapped(counting), 4), dispatch_batches=False)),
        "shard": rows_of(
            prepared(DataLoader(rf.from_generator(lambda shard: streams.shard_of_samples(64, shard)), 4))
        ),
        "many": rows_of(prepared(DataLoader(counting.shuffle(), 4, num_workers=5), dispatch_batches=False)),
        "accumulated": accumulated(),
        "refused": [
            refusal(prepared(DataLoader(data, 1), dispatch_batches=False))
            for data in (
                Wrapped(rf.Loader(numbered(64))),
                rf.from_dataset(streams.SelfSharding(9), sharded=True),
                rf.mix([rf.from_dataset(streams.SelfSharding(9), sharded=True)] * 2),
            )
        ],
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    write_reviews(folder)
    return folder


@pytest.fixture(scope="module")
def scene(folder):
    said = torchrun(2, "-m", "tests.trainers.test_hugging_face", folder).stderr
    results = [json.loads((folder / f"{rank}.json").read_text()) | {"said": said} for rank in range(2)]
    return lambda name: [result[name] for result in results]


@pytest.mark.parametrize("name", ["text", "text with workers"])
def test_text_of_unequal_length_is_dispatched(scene, name):
    first, second = scene(name)
    assert sorted(first + second) == list(range(REVIEWS))


def test_predictions_leave_no_row_out(scene):
    assert scene("predicted") == [[row % 2 for row in range(REVIEWS - 1)]] * 2


@pytest.mark.parametrize("name", ["spawned", "wrapped", "wrapped, undispatched", "shard", "many"])
def test_a_stream_is_not_divided_twice(scene, name):
    first, second = scene(name)
    assert sorted(first + second) == list(range(64))


def test_many_readers_of_a_whole_stream_are_told_of_the_loader(scene):
    assert scene("said")[0].count("processes reads all of") == 1
    assert "each of 10 processes" in scene("said")[0]


def test_gradients_are_applied_at_an_epochs_end_and_a_longer_schedule_lasts(scene):
    for updates, rates in scene("accumulated"):
        assert updates == [False, False, True, False, False, True, False, True] * 2
        assert rates == pytest.approx([1 - done / 6 for done in range(6)])


def test_what_has_taken_its_share_already_is_refused(scene):
    for loader, dataset, mixed in scene("refused"):
        assert "has taken its rank's share" in loader
        assert "divides itself" in dataset and "divides itself" in mixed


@pytest.mark.parametrize("pads", [True, False])
@pytest.mark.parametrize("streaming", [True, False])
def test_a_readers_text_needs_no_collator(folder, streaming, pads):
    trainer = trainer_of(folder, reviews(folder, streaming=streaming), pads=pads, steps=7)
    assert sorted(trained_on(trainer)) == list(range(REVIEWS))
    assert isinstance(next(iter(trainer.train_dataset)), tuple)


def test_packed_text_is_its_own_labels(folder):
    def packed(tokenizer):
        return rf.read_text(folder / "reviews.csv", tokenizer=tokenizer, pack=6, streaming=True)

    batch = next(iter(trainer_of(folder, packed).get_train_dataloader()))
    assert batch["input_ids"].shape == (8, 6)
    assert torch.equal(batch["labels"], batch["input_ids"])


def test_other_tuples_are_refused_with_the_map_that_names_them(folder):
    with pytest.raises(TypeError, match=r"stream\.map\("):
        trainer_of(folder, rf.from_dataset(streams.Counting(9)), pads=False).train()


@pytest.mark.parametrize("form", [lambda loader: loader, rf.Loader.as_dataloader])
def test_a_loader_is_refused_as_a_data_set(folder, form):
    with pytest.raises(TypeError, match="get_train_dataloader"):
        trainer_of(folder, form(rf.Loader(numbered(64)))).train()


def test_a_wrapper_that_repeats_gets_a_new_order_each_time():
    stream = rf.from_dataset(streams.Counting(40)).shuffle()
    rows = rows_of(prepared(DataLoader(Wrapped(stream, 2), 8)))
    assert sorted(rows[:40]) == sorted(rows[40:]) == list(range(40))
    assert rows[:40] != rows[40:]


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_passes_that_are_left_early_differ_until_the_epoch_is_named(options):
    stream = rf.from_dataset(streams.Counting(40)).shuffle()
    batches = prepared(DataLoader(stream, 8, **options))
    starts = [rows_of(islice(batches, 1)) for _ in range(3)]
    starts.append(rows_of(islice(prepared(DataLoader(stream, 8, **options)), 1)))
    assert len(set(map(tuple, starts))) == 4
    for named in (batches, stream):
        named.set_epoch(1)
        assert [rows_of(islice(batches, 1)) for _ in range(2)] == starts[1:3]


def test_a_stream_that_a_training_step_reads_is_left_alone(folder):
    trainer, orders = trainer_of(folder, reviews(folder), steps=2), []
    other, step = DataLoader(rf.from_dataset(streams.Counting(20)).shuffle(), 4), trainer.compute_loss
    trainer.compute_loss = lambda *given, **named: (orders.append(rows_of(other)), step(*given, **named))[1]
    trainer.train()
    assert orders[0] != orders[1]


def test_workers_keep_predictions_in_file_order(folder):
    trainer = trainer_of(folder, reviews(folder, streaming=True), dataloader_num_workers=2)
    trainer.predict(trainer.train_dataset)
    assert [n for given in trainer.seen for n in review_numbers(given["input_ids"])] == list(range(REVIEWS))


def test_skipping_in_a_stream_needs_the_epoch():
    from accelerate import skip_first_batches

    batches = prepared(DataLoader(rf.from_dataset(streams.Counting(40)).shuffle(), 8))
    with pytest.warns(rf.DataWarning, match="set_epoch"):
        assert len(list(skip_first_batches(batches, 2))) == 3


def test_skipping_needs_the_epoch_and_no_loaded_state():
    from accelerate import skip_first_batches

    loader = rf.Loader(numbered(40), 8, shuffle=True)
    with pytest.warns(rf.DataWarning, match="set_epoch"):
        assert len(list(skip_first_batches(loader.as_dataloader(), 2))) == 3
    list(islice(loader, 2))
    loader.load_state_dict(loader.state_dict())
    assert "drop the next 2 batches" in refusal(skip_first_batches(loader.as_dataloader(), 2))


if __name__ == "__main__":
    shared = Path(sys.argv[1])
    (shared / f"{os.environ['RANK']}.json").write_text(json.dumps(play_scenes(shared)))
