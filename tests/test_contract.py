"""Every indexable source through every promise. A new format is one line in `every_format.FORMATS`."""

import json
import pickle
import random
from functools import partial
from itertools import chain, islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed import Loader
from rowfeed.arrays import row_bytes
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.features.windows import Windows
from tests.every_format import COUNT, FORMATS, at_the_scale_of, revealed

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")
LONG = pytest.mark.long
EVERY_ROW = list(range(COUNT))
FORK = pytest.mark.skipif("fork" not in torch.multiprocessing.get_all_start_methods(), reason="needs fork")


# A name with a comma is a variant of another format.
@pytest.fixture(scope="module", params=[pytest.param(name, marks=[LONG] * ("," in name)) for name in FORMATS])
def data(request, tmp_path_factory):
    with at_the_scale_of(request.param):
        yield FORMATS[request.param](tmp_path_factory.mktemp("rows"))


@pytest.fixture(params=["whole", pytest.param("split", marks=LONG), pytest.param("subset", marks=LONG)])
def part(request, data):
    if request.param == "split":
        return data.split(0.7, 0.3)[0]
    return (
        data.subset(np.random.default_rng(0).permutation(COUNT)[:90]) if request.param == "subset" else data
    )


def rows_in(batches):
    """The rows of these batches, once each `x` is seen to go with its own label."""
    rows = []
    for x, y in batches:
        assert revealed(x) == y.tolist()
        rows += revealed(x)
    return rows


def labels(data):
    if data.schema.text and not data.schema.target:  # a language model's rows, which are in order
        return data.view.rows().tolist()
    return (data.column("y") if data.schema.feature(Raw) else data.labels.ravel()).tolist()


def loader(data, batch_size=8, **options):
    """Shuffles in several windows of many blocks, as it would a large file."""
    block_size = int(3 * data.source.layout.stored_row_bytes) + 1
    small = {"shuffle": True, "window": 60 * row_bytes(data.fields), "block_size": block_size}
    return Loader(data, batch_size, **(small | options))


def on_ranks(data, world_size, state=None, **options):
    loaders = [loader(data, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    for each in loaders if state else ():
        each.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def test_rows_by_index(data):
    assert len(data) == COUNT
    assert [float(data[index][1]) for index in (0, 90, -1)] == [0, 90, COUNT - 1]
    assert rows_in([data[[150, 2, 2, 149, 0]]]) == [150, 2, 2, 149, 0]
    assert labels(data) == rows_in(Loader(data, 16)) == EVERY_ROW
    assert labels(data.subset([9, 4])) == [9, 4]
    with pytest.raises(IndexError):
        data[COUNT]


def test_records_follow_the_indices(data):
    late, early = map(repr, data.records([120, 3]))
    assert late == repr(data.subset([5, 120]).records([1])[0])
    assert late != early
    assert "120" in late


def test_a_copy_by_pickle_reads_the_same(part):
    assert rows_in(Loader(pickle.loads(pickle.dumps(part)), 64)) == labels(part)


def test_the_parts_of_a_split_share_a_schema_and_no_row(data):
    parts = data.split(0.6, 0.2, 0.2, seed=3)
    assert [len(part) for part in parts] == [122, 40, 41]
    assert sorted(row for part in parts for row in rows_in(loader(part))) == EVERY_ROW
    assert parts[0].schema == parts[1].schema == parts[2].schema


@pytest.mark.long
def test_folds_and_a_refit_keep_their_rows(data):
    held_out = []
    for train, val in data.folds(3):
        rows, held = rows_in(loader(train)), rows_in(loader(val))
        assert train.schema == val.schema
        assert {*rows}.isdisjoint(held)
        assert sorted(rows_in(loader(val.refit()))) == sorted(held)
        held_out += held
    # The folds of windows go by time, and the earliest only train.
    assert sorted(held_out) == EVERY_ROW[-len(held_out) if data.schema.feature(Windows) else 0 :]


@pytest.mark.parametrize("shuffle", [False, True, "full"])
def test_every_row_once_in_equal_steps_over_ranks(part, shuffle):
    loaders = on_ranks(part, 3, shuffle=shuffle)
    epochs = [list(each) for each in loaders]
    assert len({*map(len, epochs), *map(len, loaders)}) == 1
    assert sorted(row for epoch in epochs for row in rows_in(epoch)) == sorted(labels(part))


def test_a_shuffle_is_real_and_new_each_epoch(data):
    batches = loader(data)
    first, second = rows_in(batches), rows_in(batches)
    assert first != second
    assert np.mean(np.abs(np.diff(first))) > COUNT / 5  # a uniform shuffle gives a third


def test_one_seed_gives_one_order_and_leaves_the_global_state_alone(part):
    def global_state():
        return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))

    before = global_state()
    order = rows_in(loader(part, threads=1))
    assert order == rows_in(loader(part, threads=3)) != rows_in(loader(part, seed=1))
    assert global_state() == before


@pytest.mark.parametrize("shuffle", [True, pytest.param("full", marks=LONG)])
def test_resuming_is_exact_at_the_start_middle_and_end(part, shuffle):
    unbroken = loader(part, shuffle=shuffle)
    expected = rows_in(unbroken) + rows_in(unbroken)
    for steps in (0, 9, len(unbroken)):
        stopped = loader(part, shuffle=shuffle)
        rows = rows_in(islice(stopped, steps))
        (resumed,) = on_ranks(part, 1, stopped.state_dict(), shuffle=shuffle)
        while len(rows) < len(expected):
            rows += rows_in(resumed)
        assert rows == expected


def test_an_epoch_goes_on_from_two_ranks_to_three_to_one(part):
    rows, state = [], None
    for world_size, steps in ((2, 2), (3, 1), (1, None)):
        loaders = on_ranks(part, world_size, state)
        rows += [row for each in loaders for row in rows_in(islice(each, steps))]
        state, *others = (each.state_dict() for each in loaders)
        assert all(other == state for other in others)
    assert sorted(rows) == sorted(labels(part))


def global_steps(data, world_size, state=None, steps=None):
    """Each step's rows over all ranks, and the state after them."""
    loaders = on_ranks(data, world_size, state, batch_size=None, global_batch_size=24)
    by_rank = [[rows_in([batch]) for batch in islice(each, steps)] for each in loaders]
    return [[*chain(*step)] for step in zip(*by_rank, strict=True)], loaders[-1].state_dict()


def test_a_global_batch_has_the_same_steps_from_two_ranks_to_three_to_one(part):
    unbroken, steps, state = global_steps(part, 1)[0], [], None
    for world_size, count in ((2, 2), (3, 1), (1, None)):
        more, state = global_steps(part, world_size, state, count)
        steps += more
    assert steps == unbroken
    assert sorted(chain(*steps)) == sorted(labels(part))


def test_a_state_of_other_rows_is_refused(data):
    first, second = map(loader, data.split(101, 101, 1)[:2])
    next(iter(first))
    with pytest.raises(ValueError, match=first.data.fingerprint):
        second.load_state_dict(first.state_dict())


def is_mapped_to_pairs(data):
    return data.schema.feature(Raw) or (data.schema.text and not data.schema.target)


def noise(_):
    return torch.rand(1) + random.random() + np.random.random()


def noisy_batch(batch):
    return torch.stack([noise(x) for x in batch[0]]), batch[1]


@pytest.mark.long
@FORK
def test_workers_change_neither_order_nor_augmentation(data):
    part = data.split(0.3, 0.7)[0]
    noisy = part.map(noisy_batch) if is_mapped_to_pairs(data) else part.with_transform(noise)
    alone = list(loader(noisy, 16))
    torch.testing.assert_close(list(loader(noisy, 16, num_workers=2, multiprocessing_context="fork")), alone)
    assert torch.cat([x for x, _ in alone]).unique().numel() == len(noisy)


@pytest.mark.long
@FORK
def test_a_stock_loader_with_workers_gives_every_row_once(data):
    data[0]  # Whatever this opens must not be shared with the workers.
    batches = DataLoader(data, 64, shuffle=True, num_workers=2, multiprocessing_context="fork")
    assert sorted(rows_in(batches)) == EVERY_ROW


@pytest.mark.parametrize("make", FORMATS.values(), ids=FORMATS)
def test_the_users_files_are_only_read(make, tmp_path, monkeypatch):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    def after_a_snapshot(reader, *args, **options):
        before.update(snapshot())
        return reader(*args, **options)

    before = {}  # `make` writes the files and opens them, and the scan must count
    for name in [name for name in rf.__all__ if name.startswith(("read_", "from_"))]:
        monkeypatch.setattr(rf, name, partial(after_a_snapshot, getattr(rf, name)))
    assert len(rows_in(loader(make(tmp_path).split(0.5, 0.5)[0]))) == 102
    assert snapshot() == before
