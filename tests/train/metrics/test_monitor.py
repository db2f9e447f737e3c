import random
import time
import warnings

import pytest
import torch

import rowfeed as rf
from rowfeed.train.metrics.monitor import Growth
from tests.training import batched, network, tensors

MB = 1 << 20


class Slow(list):
    def __iter__(self):
        for batch in super().__iter__():
            time.sleep(0.1)
            yield batch


def warnings_of(*arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        history = rf.fit(*arguments, **options)
    return history, [str(warning.message) for warning in caught]


def test_a_slow_loader_is_warned_of_once():
    history, messages = warnings_of(network(), Slow(batched(*tensors(48))), epochs=2)
    assert min(history["data_wait"]) > 1 / 3
    assert len(messages) == 1
    assert "waiting for data" in messages[0]


def test_an_epoch_of_two_batches_is_not():
    assert not warnings_of(network(), Slow(batched(*tensors(48))[:2]))[1]


def test_a_slow_model_is_not():
    model = network()
    model.register_forward_hook(lambda *_: time.sleep(0.05))
    history, messages = warnings_of(model, batched(*tensors(48)), epochs=3)
    assert max(history["data_wait"]) < 1 / 3
    assert not messages


@pytest.mark.parametrize(("epochs", "batches"), [(1, 40), (10, 4)])
def test_a_leak_is_warned_of_once(epochs, batches):
    model, kept = network(), []
    # Larger than what an allocator serves from memory that earlier tests freed.
    model.register_forward_hook(lambda *_: kept.append(torch.empty(9 * MB)[:MB].fill_(1)))
    history, messages = warnings_of(model, batched(*tensors(16 * batches)), epochs=epochs)
    assert len(messages) == 1
    assert "Memory keeps growing" in messages[0]
    assert history["host_memory"] == sorted(history["host_memory"])


@pytest.mark.parametrize(
    "used",
    [
        lambda step, chance: min(step, 9) * 30 * MB,  # buffers that fill at the start
        lambda step, chance: (step > 20) * 500 * MB,  # one large thing, once
        lambda step, chance: chance.randrange(128 * MB),  # windows that come and go
        lambda step, chance: step * MB // 8,  # an allocator's drift
    ],
)
def test_ordinary_use_of_memory_is_no_leak(used):
    for seed in range(50):
        growth, chance = Growth(), random.Random(seed)
        growth.samples = [used(step, chance) for step in range(24)]
        assert not growth.leaked()
