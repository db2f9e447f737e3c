"""A user's own data set gets from a `Loader` what it gets from a stock `DataLoader`."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, get_worker_info

import rowfeed as rf


class OnlyBatches:
    calls = 0

    def __len__(self):
        return 10

    def __getitems__(self, rows):
        self.calls += 1
        return [(torch.tensor([float(row)]), row % 2) for row in rows]


class OnlyBatchesOfTorch(OnlyBatches, Dataset):
    pass


class LooksAtWorker:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return get_worker_info().dataset is self


class IterableLooksAtWorker(IterableDataset):
    def __iter__(self):
        yield from [get_worker_info().dataset is self] * 4


@pytest.mark.parametrize("kind", [OnlyBatches, OnlyBatchesOfTorch])
def test_getitems_alone_is_asked_once_for_each_batch(kind):
    own = kind()
    assert [x.flatten().tolist() for x, _ in rf.Loader(own, 4)] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert own.calls == 3
    data = rf.from_dataset(own)
    assert data[3][0] == 3 and data.labels.tolist() == [0, 1] * 5
    assert rf.predict(nn.Identity(), own).flatten().tolist() == list(range(10))


def test_getitems_alone_works_under_a_subset():
    assert rf.predict(nn.Identity(), Subset(OnlyBatchesOfTorch(), [7, 2])).flatten().tolist() == [7, 2]


def test_getitems_that_makes_a_whole_batch_is_sent_to_a_stock_loader():
    class Finished(OnlyBatches):
        def __getitems__(self, rows):
            return torch.tensor(rows)[:, None], torch.zeros(len(rows))

    with pytest.raises(TypeError, match="collate_fn=lambda batch: batch"):
        next(iter(rf.Loader(Finished(), 2)))
    stock = DataLoader(Finished(), 2, collate_fn=lambda batch: batch)
    assert rf.predict(nn.Identity(), stock).flatten().tolist() == list(range(10))


@pytest.mark.parametrize("kind", [LooksAtWorker, IterableLooksAtWorker])
def test_a_worker_knows_the_users_own_data_set(kind):
    assert [batch.tolist() for batch in rf.Loader(kind(), 2, num_workers=1)] == [[True, True]] * 2


def test_several_workers_round_a_loader_are_refused_and_its_own_work():
    inner = rf.Loader(OnlyBatches(), 4).as_dataloader().dataset
    with pytest.raises(ValueError, match=r"each worker.*num_workers=N"):
        list(DataLoader(inner, None, num_workers=2))
    own = rf.Loader(OnlyBatches(), 4, num_workers=2).as_dataloader()
    assert torch.cat([x for x, _ in own]).flatten().tolist() == list(range(10))
