import json
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from tests import streams
from tests.every_format import COUNT, FORMATS, at_the_scale_of
from tests.sources import numbered

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
WORKERS = {
    "no workers": {},
    "two workers": {"num_workers": 2},
    "persistent workers": {"num_workers": 2, "persistent_workers": True},
}
with_any_workers = pytest.mark.parametrize("workers", WORKERS.values(), ids=WORKERS)
SHUFFLED = {"shuffle": True, "window": 1200, "block_size": 60}


@pytest.fixture
def data():
    return numbered(203, labels=np.arange(203))


def rows(batches):
    return [y.tolist() for _, y in batches]


def stock(data, *arguments, workers=WORKERS["no workers"], **options):
    return DataLoader(data, batch_sampler=rf.BatchSampler(data, *arguments, **options), **workers)


@pytest.mark.long
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_has_the_loaders_batches(name, tmp_path):
    with at_the_scale_of(name):
        whole = FORMATS[name](tmp_path)
        repeating = whole.subset(np.random.default_rng(0).integers(COUNT, size=70))
        for part in (whole, whole.split(0.7, 0.3)[1], repeating):
            options = {"shuffle": True, "rank": 1, "world_size": 2}
            assert rows(stock(part, 8, **options)) == rows(rf.Loader(part, 8, **options))


@pytest.mark.parametrize("ranks", [{}, {"rank": 0, "world_size": 3}, {"rank": 2, "world_size": 3}])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": "full", "seed": 3},
        SHUFFLED,
        SHUFFLED | {"drop_last": True},
        {"shuffle": True, "balance": True},
        {"shuffle": True, "weights": np.arange(203.0)},
    ],
)
def test_each_option_gives_the_loaders_order_and_states(options, ranks):
    data = numbered(203, labels=np.arange(203) % 7 == 0)
    sampler, loader = (kind(data, 8, **options, **ranks) for kind in (rf.BatchSampler, rf.Loader))
    for _ in range(2):
        count = 0
        for indices, (x, _) in zip(sampler, loader, strict=True):
            assert indices == x[:, 0].long().tolist()
            assert sampler.state_dict() == loader.state_dict()
            count += 1
        assert len(sampler) == count


@pytest.mark.parametrize("bucket", [False, True])
def test_batches_by_tokens_are_the_loaders(bucket, tmp_path):
    texts = FORMATS["text"](tmp_path).split(0.9, 0.1)[0]
    options = {"max_tokens": 900, "shuffle": True, "bucket": bucket, "rank": 1, "world_size": 2}
    assert rows(stock(texts, **options)) == rows(rf.Loader(texts, **options))


@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_a_global_batch_is_the_loaders(data, world_size):
    options = {"global_batch_size": 24, "lanes": 4, "rank": world_size - 1, "world_size": world_size}
    assert rows(stock(data, **options, **SHUFFLED)) == rows(rf.Loader(data, **options, **SHUFFLED))


def test_a_step_that_leaves_a_rank_without_rows_is_refused_on_every_rank(data):
    with pytest.raises(ValueError, match="cannot take a batch of none"):
        rf.BatchSampler(data, global_batch_size=8, rank=0, world_size=4)


def test_clips_are_bucketed_as_by_the_loader(tmp_path):
    clips, options = FORMATS["clips in parquet"](tmp_path), {"shuffle": True, "bucket": True}
    assert rows(stock(clips, 8, **options)) == rows(rf.Loader(clips, 8, **options))


def test_a_users_own_data_set_has_the_loaders_order():
    samples = [(torch.zeros(1), row) for row in range(50)]
    assert rows(stock(samples, 8, shuffle=True)) == rows(rf.Loader(samples, 8, shuffle=True))


@with_any_workers
def test_epochs_advance_by_themselves_and_can_be_named(data, workers):
    batches, loader = stock(data, 8, workers=workers, **SHUFFLED), rf.Loader(data, 8, **SHUFFLED)
    epochs = [rows(loader) for _ in range(3)]
    assert [rows(batches) for _ in range(3)] == epochs
    batches.batch_sampler.set_epoch(1)
    assert rows(batches) == epochs[1] != epochs[2]


@with_any_workers
def test_a_count_gives_the_loaders_state_at_every_step(data, workers):
    batches, loader = stock(data, 16, workers=workers, **SHUFFLED), rf.Loader(data, 16, **SHUFFLED)
    for epoch in range(2):
        loader.set_epoch(epoch)
        start = loader.state_dict()
        for done, _ in enumerate(zip(batches, loader, strict=True), 1):
            assert batches.batch_sampler.state_dict(done) == loader.state_dict()
        assert batches.batch_sampler.state_dict(0) == start


@pytest.mark.long
@with_any_workers
def test_a_state_goes_on_on_other_ranks_and_in_a_loader(data, workers):
    seen = []
    for rank in range(2):
        batches = stock(data, 8, workers=workers, rank=rank, world_size=2, **SHUFFLED)
        seen += rows(islice(batches, 3))
        state = json.loads(json.dumps(batches.batch_sampler.state_dict(3)))
    for rank in range(3):
        batches = stock(data, 4, workers=workers, rank=rank, world_size=3, **SHUFFLED)
        batches.batch_sampler.load_state_dict(state)
        batches.batch_sampler.set_epoch(0)
        seen += rows(islice(batches, 2))
        assert batches.batch_sampler.state_dict(0) == state
        later = batches.batch_sampler.state_dict(2)
    loader = rf.Loader(data, 8, **SHUFFLED)
    loader.load_state_dict(later)
    assert sorted(row for batch in seen + rows(loader) for row in batch) == list(range(203))


def test_a_state_needs_the_count_where_workers_draw_ahead(data):
    batches = stock(data, 8, workers=WORKERS["two workers"])
    sampler = batches.batch_sampler
    assert sampler.state_dict()["epoch"] == 0
    next(iter(batches))
    with pytest.raises(ValueError, match=r"Call state_dict\(batches_done\)"):
        sampler.state_dict()
    with pytest.raises(ValueError, match="batches_done=20 does not fit the latest loop"):
        sampler.state_dict(20)
    sampler.set_epoch(1)
    assert sampler.state_dict()["epoch"] == 1


def test_what_has_no_known_order_is_refused(data, tmp_path):
    for stream in (rf.from_generator(lambda: streams.samples(9)), streams.Counting(9), streams.samples(9)):
        with pytest.raises(TypeError, match="draws rows by index"):
            rf.BatchSampler(stream, 8)
    with pytest.raises(ValueError, match="a BatchSampler decodes none"):
        rf.BatchSampler(FORMATS["text"](tmp_path), 8, bucket=True)


class Stopped(Exception):
    pass


def fitted(data, workers, folder, stop_at=None, **options):
    """The rows of each step, and the weights."""
    torch.manual_seed(0)
    model, seen = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(3, 1)), []

    def step(model, batch):
        if len(seen) == stop_at:
            raise Stopped
        seen.append(batch[1].tolist())
        return model(batch[0]).abs().mean()

    batches = stock(data, 16, workers=workers, **SHUFFLED)
    saving = {"checkpoint": folder, "checkpoint_every": 1, "verbose": False}
    try:
        rf.fit(model, batches, epochs=3, step=step, **saving, **options)
    except Stopped:
        return seen, None
    return seen, model[1].weight.tolist()


@pytest.mark.long
@with_any_workers
@pytest.mark.parametrize("options", [{}, {"steps_per_epoch": 10}], ids=["whole epochs", "steps_per_epoch"])
def test_fit_resumes_exactly(data, workers, options, tmp_path):
    unbroken, weights = fitted(data, workers, tmp_path / "whole", **options)
    loader = rf.Loader(data, 16, **SHUFFLED)
    assert unbroken == [batch for _ in range(3) for batch in rows(loader)][: len(unbroken)]
    runs = [fitted(data, workers, tmp_path / "parts", stop_at, **options) for stop_at in (5, 8, 4, None)]
    assert [batch for seen, _ in runs for batch in seen] == unbroken
    assert runs[-1][1] == weights


@pytest.mark.filterwarnings("error::rowfeed.DataWarning")
def test_fit_knows_that_the_sampler_shuffles(data):
    batches = stock(data, 16, shuffle=True)
    history = rf.fit(torch.nn.Linear(3, 203), batches, shuffle=True, verbose=False)
    assert history["epoch"] == [1]
