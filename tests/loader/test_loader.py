import multiprocessing
import pickle
import random
import tracemalloc
import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.order.layout import Layout
from tests.sources import numbered, row_numbers, rows_of

SMALL_WINDOWS = {"shuffle": True, "window": 56 * 400, "block_size": 12 * 3}


def whole_blocks(count, block_rows):
    return numbered(count, layout=Layout((count,), (block_rows,), 12.0, whole_blocks=True))


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": "full"}, SMALL_WINDOWS])
def test_an_epoch_holds_each_row_once_with_its_own_values(options):
    loader = rf.Loader(numbered(2003, skipped=[0, 77], text=True), 50, **options)
    batches = list(loader)
    assert len(batches) == len(loader) == 41
    assert sorted(rows_of(batches)) == [row for row in range(1, 2003) if row != 77]
    for x, y in batches:
        rows = x["numeric"][:, 0].long()
        assert x["numeric"].is_contiguous()
        assert torch.equal(y, rows % 2)
        assert torch.equal(x["input_ids"][:, 0], 2 + rows % 50)
        assert torch.equal(x["attention_mask"].sum(1), 1 + rows % 17)


def test_the_order_ignores_threads_and_batch_size_but_not_seed_or_epoch():
    def order(size=32, epoch=0, **options):
        loader = rf.Loader(numbered(3000), size, **SMALL_WINDOWS, **options)
        loader.set_epoch(epoch)
        return rows_of(loader)

    assert order(threads=1) == order(threads=5) == order(7) == order(1000)
    assert order() != order(seed=1) != order(epoch=1) != order()


def test_drop_last_and_data_smaller_than_a_batch():
    assert [len(y) for _, y in rf.Loader(numbered(10), 4, drop_last=True)] == [4, 4]
    assert [len(y) for _, y in rf.Loader(numbered(3), 4, shuffle=True)] == [3]
    assert list(rf.Loader(numbered(3).subset([]), 4, shuffle=True)) == []


def test_iter_alone_moves_nothing_and_a_break_ends_the_epoch():
    data = numbered(100)
    loader, reference = rf.Loader(data, 10, shuffle=True), rf.Loader(data, 10, shuffle=True)
    iter(loader)
    assert not data.origin.table.reads
    epochs = [rows_of(reference) for _ in range(3)]
    assert row_numbers(next(iter(loader))) == epochs[0][:10]
    assert rows_of(loader) == epochs[1]
    loader.set_epoch(0)
    assert rows_of(loader) == epochs[0]


def test_changing_a_batch_in_place_spoils_no_other_batch_s_gradient():
    weight = torch.ones(3, requires_grad=True)
    losses = [(x.mul_(2) * weight).sum() for x, _ in rf.Loader(numbered(40), 2)]
    sum(losses).backward()
    assert weight.grad[0] == 2 * sum(range(40))


def test_the_global_random_state_is_left_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    data = numbered(50).with_transform(lambda x: x + torch.rand(1) + random.random() + np.random.rand())
    list(rf.Loader(data, 8, shuffle=True))
    list(rf.Loader(data, 8, num_workers=1).as_dataloader())
    assert states() == before


def test_augmentation_differs_by_row_epoch_and_draw():
    loader = rf.Loader(numbered(200, augment=True), 200)
    first, second = (next(iter(loader))[0][:, -1] for _ in range(2))
    assert len(torch.cat([first, second]).unique()) == 400
    x, _ = next(iter(rf.Loader(numbered(200, augment=True), 200, weights=np.arange(200) == 5)))
    assert (len(x[:, 0].unique()), len(x[:, -1].unique())) == (1, 200)


def test_the_first_batch_is_read_by_itself_and_read_ahead_is_bounded():
    data = numbered(500_000)
    with rf.Loader(data, 64, shuffle=True, window=20 * 20_000, threads=1) as loader:
        batches = iter(loader)
        first = row_numbers(next(batches))
    assert data.origin.table.reads[0].tolist() == sorted(first)
    assert sum(map(len, data.origin.table.reads)) <= 64 + 3 * 20_000


def test_memory_is_flat():
    def peak(count):
        data = numbered(count)
        data.origin.table.reads = type("Forgetful", (), {"append": lambda *_: None})()
        tracemalloc.start()
        for _ in rf.Loader(data, 50_000, shuffle=True, window=20 * 100_000, threads=1):
            pass
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(6_000_000) < 1.5 * peak(600_000)


def test_each_whole_block_is_read_in_one_call():
    data = whole_blocks(40_000, 64)
    assert sorted(rows_of(rf.Loader(data, 100, shuffle=True, window=20 * 6000, threads=3))) == [
        *range(40_000)
    ]
    assert sum(len(np.unique(rows // 64)) for rows in data.origin.table.reads) == 625


def test_a_sparse_part_reads_only_its_own_rows():
    _, val = numbered(5000).split(0.98, 0.02)
    rows = rows_of(rf.Loader(val, 32, shuffle=True))
    assert sorted(np.concatenate(val.origin.table.reads)) == sorted(rows) == val.view.rows().tolist()


def test_too_few_blocks_in_a_window_get_one_warning_with_the_remedy():
    loader = rf.Loader(whole_blocks(8000, 1000), 500, shuffle=True, window=20 * 2000)
    with pytest.warns(rf.DataWarning, match=r"only 2 blocks.*cache\(\).*window=") as caught:
        assert sorted(rows_of(loader)) == sorted(rows_of(loader)) == list(range(8000))
    assert len(caught) == 1
    with pytest.warns(rf.DataWarning, match='block_size= or shuffle="full"'):
        list(rf.Loader(numbered(8000), 500, shuffle=True, window=20 * 200))
    with warnings.catch_warnings(action="error"):
        list(rf.Loader(whole_blocks(8000, 1000), 500, shuffle=True))


def test_bucketing_gives_batches_of_like_length():
    batches = list(rf.Loader(numbered(5000, text=True), 20, shuffle=True, bucket=True, window=56 * 2000))
    assert sorted(rows_of(batches)) == list(range(5000))
    masks = torch.cat([x["attention_mask"].flatten() for x, _ in batches])
    assert masks.float().mean() > 0.97


def test_balancing_draws_classes_in_their_shares():
    data = numbered(1000, labels=np.arange(1000) < 20)
    assert {int(y.sum()) for _, y in rf.Loader(data, 50, balance=True)} == {25}
    y = torch.cat([y for _, y in rf.Loader(data, 50, balance={0: 1, 1: 3})])
    assert (len(y), int(y.sum())) == (1000, 750)
    own = [(row, "rare" if row < 3 else "usual") for row in range(100)]
    assert {labels.count("rare") for _, labels in rf.Loader(own, 10, balance=True)} == {5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size= must be 1 or more, not 0"),
        ({"batch_size": 2.5}, "batch_size= must be a whole number"),
        ({"window": "64MB"}, "window= must be a whole number"),
        ({"shuffle": "yes"}, "shuffle= must be one of"),
        ({"rank": 2, "world_size": 2}, "rank= must be less than"),
        ({"world_size": 2}, "needs rank= too"),
        ({"bucket": True}, "no text column"),
        ({"balance": {0: 1}}, "no share to 1"),
        ({"balance": {0: 1, 1: 1, 7: 1}}, "names the class 7"),
        ({"balance": {0: 1, 1: -1}}, "not negative"),
        ({"balance": [1, 2]}, "pass weights="),
        ({"balance": True, "weights": [1] * 10}, "not both"),
        ({"weights": [1, 2]}, "each of the 10 rows"),
        ({"weights": [0] * 10}, "nothing to draw"),
        ({"weights": [np.nan] * 10}, "finite"),
        ({"device": "cuda:99"}, "CUDA devices"),
    ],
)
def test_bad_options_are_refused_at_construction(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rf.Loader(numbered(10), **options)


@pytest.mark.long
def test_as_dataloader_can_be_sent_to_a_spawned_rank():
    ranks = multiprocessing.get_context("spawn")
    rank = ranks.Process(target=list, args=[rf.Loader(numbered(20), 5).as_dataloader()])
    rank.start()
    rank.join()
    assert rank.exitcode == 0


def test_as_dataloader_is_a_stock_loader_that_shares_the_state():
    loader = rf.Loader(numbered(100), 10, shuffle=True)
    stock, expected = loader.as_dataloader(), rows_of(rf.Loader(numbered(100), 10, shuffle=True))
    assert (type(stock), len(stock)) == (DataLoader, 10)
    assert row_numbers(next(iter(stock))) == expected[:10]
    stock.load_state_dict(stock.state_dict())
    assert rows_of(stock) == expected[10:]


def test_a_loader_pickles_in_the_middle_of_an_epoch():
    with rf.Loader(numbered(100), 10, shuffle=True) as loader:
        batches = iter(loader)
        next(batches)
        assert pickle.loads(pickle.dumps(loader)).state_dict() == loader.state_dict()
