"""The parts of the device path that need no accelerator."""

from collections import OrderedDict, UserDict, defaultdict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import rowfeed as rf
from rowfeed.loader.delivery.device import on_device
from tests.sources import numbered

Pair = namedtuple("Pair", "ids name")


def test_batches_of_any_structure_arrive_whole_and_in_order():
    def batch(number):
        grid = torch.arange(6.0 * number).reshape(2, 3 * number).T
        return {"grid": grid, "pair": Pair(torch.arange(number), "a"), "flag": torch.tensor(number % 2 == 0)}

    arrived = list(on_device(((batch(number), number) for number in range(50)), torch.device("cpu")))
    assert [mark for _, mark in arrived] == list(range(50))
    for found, number in arrived:
        expected = batch(number)
        assert found["pair"].name == "a"
        torch.testing.assert_close(found["pair"].ids, expected["pair"].ids)
        torch.testing.assert_close([found["grid"], found["flag"]], [expected["grid"], expected["flag"]])


def test_reading_ahead_to_a_device_does_not_move_the_state():
    for data in (numbered(100), numbered(100, text=True), numbered(100).with_transform(abs)):
        loaders = rf.Loader(data, 8, device="meta"), rf.Loader(data, 8)
        for (_, moved), (_, y) in zip(*loaders, strict=True):
            assert (moved.device.type, moved.shape) == ("meta", y.shape)
            assert loaders[0].state_dict() == loaders[1].state_dict()


def test_a_packed_sequence_keeps_its_sizes_on_the_host():
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(2), torch.ones(1)])
    ((found, _),) = on_device((pair for pair in [(packed, 0)]), torch.device("meta"))
    assert found.data.is_meta
    assert found.batch_sizes.tolist() == [2, 1]


@pytest.mark.parametrize("grouped", [True, False])
def test_a_buffer_that_a_users_code_writes_over_is_copied_in_time(grouped):
    def batches():
        batch = {"tensor": torch.zeros(2), "array": np.zeros(2)}
        for number in range(50):
            batch["tensor"][:] = batch["array"][:] = batch["number"] = number
            yield batch, number

    for found, number in on_device(batches(), torch.device("cpu"), grouped=grouped):
        assert [*found["tensor"].tolist(), *found["array"], found["number"]] == [number] * 5


@dataclass(frozen=True)
class Record:
    ids: torch.Tensor


def test_containers_keep_their_types():
    def collate(samples):
        ids = torch.arange(len(samples))
        return OrderedDict(a=defaultdict(list, b=deque([ids])), c=UserDict(d=[Record(ids)]), e=ids.shape)

    (batch,) = rf.Loader(numbered(4), 4, collate_fn=collate, device="meta")
    kinds = [type(part) for part in (batch, batch["a"], batch["a"]["b"], batch["c"], batch["e"])]
    assert kinds == [OrderedDict, defaultdict, deque, UserDict, torch.Size]
    assert batch["a"]["b"][0].is_meta
    assert batch["c"]["d"][0].ids.is_meta
