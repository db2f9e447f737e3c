import multiprocessing
import os
import random
import time

import numpy as np
import pytest
import torch

import rowfeed as rf
from tests.sources import numbered


class Noisy:
    def __init__(self, fault=None):
        self.fault = fault

    def __len__(self):
        return 40

    def __getitem__(self, row):
        if row == 21 and self.fault:
            self.fault()
        return row, torch.rand(1).item(), random.random(), np.random.rand()


def values(loader):
    return [torch.stack(list(batch)).tolist() for batch in loader]


def test_a_user_s_data_set_gives_one_result_for_any_workers_and_after_a_resume():
    alone = rf.Loader(Noisy(), 8, shuffle=True)
    first, second = values(alone), values(alone)
    assert sorted(row for batch in first for row in batch[0]) == list(range(40))
    assert not {*np.ravel(np.array(first)[:, 1:])} & {*np.ravel(np.array(second)[:, 1:])}
    loader = rf.Loader(Noisy(), 8, shuffle=True, num_workers=2)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    assert values(loader) + values(loader) == first[1:] + second
    assert not multiprocessing.active_children()


def test_transform_and_collate_fn_run_in_the_workers():
    data = numbered(20).with_transform(lambda x: (int(x[0]), os.getpid()))
    batches = list(rf.Loader(data, 5, num_workers=2, collate_fn=lambda samples: [x for x, _ in samples]))
    rows, processes = zip(*(sample for batch in batches for sample in batch), strict=True)
    assert rows == tuple(range(20))
    assert len(set(processes) - {os.getpid()}) == 2


@pytest.mark.long
def test_spawned_workers_give_the_same_batches():
    data = numbered(20).with_transform(torch.rand_like)
    spawned = rf.Loader(data, 10, num_workers=1, multiprocessing_context="spawn")
    assert [x.tolist() for x, _ in spawned] == [x.tolist() for x, _ in rf.Loader(data, 10)]


@pytest.mark.filterwarnings("ignore:Got pickle error")
def test_what_spawn_cannot_pickle_is_explained():
    loader = rf.Loader(Noisy(lambda: None), 8, num_workers=1, multiprocessing_context="spawn")
    with pytest.raises(TypeError, match=r'"spawn", which must pickle.*num_workers=0'):
        list(loader)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_exception_keeps_its_type_and_names_the_row(workers):
    with pytest.raises(ZeroDivisionError, match="21"):
        list(rf.Loader(Noisy(lambda: 1 / 0), 8, num_workers=workers))
    assert not multiprocessing.active_children()


def test_a_data_error_keeps_its_place_across_processes():
    def fault():
        raise rf.DataError("broken", path="a.jpg")

    with pytest.raises(rf.DataError) as caught:
        list(rf.Loader(Noisy(fault), 8, num_workers=1))
    assert caught.value.path == "a.jpg"


def test_a_worker_that_dies_is_reported():
    with pytest.raises(RuntimeError, match=r"worker.*exited unexpectedly"):
        list(rf.Loader(Noisy(lambda: os._exit(3)), 8, num_workers=1))


def test_a_worker_that_passes_the_timeout_is_reported():
    with pytest.raises(RuntimeError, match=r"timeout=0\.3"):
        list(rf.Loader(Noisy(lambda: time.sleep(1)), 8, num_workers=1, timeout=0.3))
    assert not multiprocessing.active_children()
