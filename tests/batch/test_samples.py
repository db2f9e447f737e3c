"""A `Dataset` in torch's own `DataLoader`."""

import copy
import pickle

import pytest
import torch
from torch.utils._pytree import tree_map
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    StackDataset,
    Subset,
    WeightedRandomSampler,
    default_collate,
    random_split,
)

from tests.sources import numbered, row_numbers, rows_of

KINDS = [{}, {"classes": 0}, {"text": True}, {"text": True, "classes": 0}]


@pytest.mark.parametrize("options", KINDS)
def test_a_batch_is_read_at_once_and_equals_its_collated_samples(options):
    data = numbered(50, **options)
    (batch,) = DataLoader(data, batch_sampler=[[9, 3, 3, 40]])
    assert len(data.origin.table.reads) == 1
    assert row_numbers(batch) == [9, 3, 3, 40]
    torch.testing.assert_close(batch, default_collate(list(data.__getitems__([9, 3, 3, 40]))))


def test_the_default_collate_gets_the_batch_without_taking_it_apart():
    made = (torch.zeros(3, 1), torch.zeros(3))
    assert default_collate(numbered(3).map(lambda _: made).__getitems__([0, 1, 2])) is made


def test_the_samples_act_as_a_list():
    def fetch():
        return numbered(10).__getitems__([2, 0, 1])

    samples = fetch()
    samples.sort(key=lambda sample: sample[0][0])
    samples.append(samples.pop(0))
    assert row_numbers(default_collate(samples)) == [1, 2, 0]
    assert row_numbers(default_collate(fetch()[:2])) == [2, 0]
    assert row_numbers(default_collate(fetch() + fetch())) == [2, 0, 1] * 2
    assert [int(x[0]) for x, _ in reversed(fetch())] == [1, 0, 2]
    assert torch.stack(next(zip(*fetch(), strict=True))).shape == (3, 3)
    assert type(pickle.loads(pickle.dumps(fetch()))) is type(copy.copy(fetch())) is list


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_map_may_return_a_list_whatever_the_batch_size(size):
    x, y = next(iter(DataLoader(numbered(6).map(list), size)))
    assert (x.shape, y.shape) == ((size, 3), (size,))


def test_samples_of_differing_shape_reach_a_custom_collate():
    data = numbered(4).with_transform(lambda x: torch.zeros(int(x[0])))
    assert list(DataLoader(data, 4, collate_fn=lambda batch: [len(x) for x, _ in batch])) == [[0, 1, 2, 3]]


@pytest.mark.parametrize("options", KINDS)
def test_pin_memory_reaches_every_tensor_of_a_batch(options, monkeypatch):
    """Real pinning needs an accelerator, so adding one stands in for it."""
    data = numbered(6, **options)
    expected = [tree_map(lambda tensor: tensor + 1, batch) for batch in DataLoader(data, 3)]
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: tensor + 1)
    torch.testing.assert_close(list(DataLoader(data, 3, pin_memory=True)), expected)


def test_torchs_wrappers_and_samplers_work():
    data = numbered(20)
    assert rows_of(DataLoader(Subset(data, torch.tensor([7, 2, 5])), 2)) == [7, 2, 5]
    halves = random_split(data, [0.5, 0.5])
    assert sorted(rows_of(DataLoader(ConcatDataset(halves), 8, shuffle=True))) == list(range(20))
    assert all(
        row % 2 for row in rows_of(DataLoader(data, 8, sampler=WeightedRandomSampler(data.labels, 16)))
    )
    assert rows_of(DataLoader(data, None, sampler=BatchSampler(range(5), 2, False))) == [0, 1, 2, 3, 4]
    left, right = next(iter(DataLoader(StackDataset(data, data), 3)))
    assert row_numbers(left) == row_numbers(right) == [0, 1, 2]


@pytest.mark.long
@pytest.mark.parametrize(("method", "workers"), [(None, 0), ("fork", 2), ("spawn", 1)])
def test_augmentation_differs_by_row_and_epoch(method, workers):
    if method and method not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform has no {method}")
    torch.manual_seed(0)
    train, _ = numbered(40, augment=True).split(0.5, 0.5)
    loader = DataLoader(
        train, 5, num_workers=workers, multiprocessing_context=method, persistent_workers=bool(workers)
    )
    x = torch.cat([x for _ in range(2) for x, _ in loader])
    assert x[:, 0].tolist() == train.column("x0").tolist() * 2
    assert x[:, -1].unique().numel() == 40
