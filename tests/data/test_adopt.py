from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import rowfeed as rf


class Sequences:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        assert type(index) is int
        return [7] * (index + 1), index % 3


def test_samples_come_as_the_user_made_them():
    data = rf.from_dataset(Sequences())
    assert data[-11] == ([7, 7], 1)
    assert data.with_transform(len)[4] == (5, 1)
    assert data.records([1]) == [{"x": [7, 7], "y": 1}]
    assert rf.from_dataset(data) is data
    assert repr(data) == "Dataset(Sequences, 12 rows)"


@pytest.mark.parametrize("loader", [DataLoader, rf.Loader])
def test_a_collate_fn_gets_the_samples(loader):
    (_, lengths), labels = next(iter(loader(rf.from_dataset(Sequences()), 3, collate_fn=rf.pad_collate)))
    assert (lengths.tolist(), labels.tolist()) == ([1, 2, 3], [0, 1, 2])


def test_labels_come_from_an_attribute_or_else_from_the_samples():
    own = Sequences()
    assert sorted(rf.from_dataset(own).split(0.75, 0.25, stratify=True)[1].labels) == [0, 1, 2]
    own.targets = torch.arange(12)
    assert rf.from_dataset(own).subset([5, 2]).labels.tolist() == [5, 2]
    assert rf.from_dataset([{"a": 0.5, "label": 4}]).labels.tolist() == [4]
    with pytest.raises(ValueError, match="`labels` attribute"):
        _ = rf.from_dataset(np.zeros((3, 2))).labels
    with pytest.raises(ValueError, match='no "z", only "x", "y"'):
        rf.from_dataset(own).column("z")


def test_a_column_is_read_from_the_chosen_samples_alone():
    data = rf.from_dataset([{}, {"group": 4, 1: 0.5}, {"group": 3, 1: 1.5}]).subset([2, 1])
    assert (data.column("group").tolist(), data.column(1).tolist()) == ([3, 4], [1.5, 0.5])
    assert not len(data.subset([]).column("group"))


class Counting(IterableDataset):
    def __iter__(self):
        return iter(range(3))


def test_an_iterable_data_set_becomes_a_stream():
    stream = rf.from_dataset(Counting(), transform=lambda x: x + 0.5)
    assert isinstance(stream, rf.Stream)
    assert list(stream) == [0.5, 1.5, 2.5]
    with pytest.raises(ValueError, match="IterableDataset"):
        rf.from_dataset(Sequences(), sharded=True)


@pytest.mark.parametrize("wrong", ["train.csv", Path("train.csv"), lambda: None])
def test_what_is_no_data_set_is_refused(wrong):
    with pytest.raises(TypeError, match=r"rowfeed\.read\(path\)"):
        rf.from_dataset(wrong)
