import os

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import TensorDataset

import rowfeed as rf
from rowfeed.train.metrics.epoch import BUFFERED_BATCHES
from tests.sources import numbered
from tests.torchrun import job, torchrun_command
from tests.train.resuming import AtStep, Crash, fresh_model, train
from tests.training import batched, network, tensors, untimed, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

ON_TWO_GPUS = """
import sys, torch
from tests.train.resuming import train
from tests.training import weights
options = {"mixed_precision": "float16", "gradient_accumulation_steps": 2, "clipnorm": 1.0}
model, _ = train(sys.argv[1] + "/run", **options)
torch.save(weights(model), f"{sys.argv[1]}/{model[0].weight.device.index}.pt")
"""


def test_the_gpu_is_found_and_the_weights_equal_a_hand_written_loops():
    batches, expected = batched(*tensors(1000, 3)), network(3).cuda()
    optimizer, total = torch.optim.Adam(expected.parameters()), 0.0
    for x, y in batches:
        optimizer.zero_grad()
        loss = functional.cross_entropy(expected(x.cuda()), y.cuda())
        loss.backward()
        optimizer.step()
        total += loss.item() * len(y)
    model = network(3)
    history = rf.fit(model, batches)
    assert next(model.parameters()).is_cuda
    assert torch.equal(weights(model), weights(expected))
    assert history["loss"] == [pytest.approx(total / 1000)]
    assert history["device_memory"][0] > 0


@pytest.mark.parametrize(("classes", "outputs"), [(0, 1), (2, 1), (3, 3)])
def test_figures_and_predictions_are_those_of_the_cpu(classes, outputs):
    x, y = tensors(1000, classes)
    data, model = TensorDataset(x, y, torch.rand(1000)), network(outputs)
    options = {"batch_size": 16, "metrics": ["auc", "f1"] if classes else []}
    figures, predictions = rf.evaluate(model, data, **options), rf.predict(model, data)
    assert rf.evaluate(model, data, device="cuda", **options) == pytest.approx(figures, abs=2e-3)
    torch.testing.assert_close(rf.predict(model, data), predictions, atol=1e-4, rtol=0)


@pytest.mark.parametrize("precision", [False, "bfloat16"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_steps_do_not_wait_on_the_device(precision, outputs):
    class Strict(rf.callbacks.Callback):
        """Makes a wait an error, between the first steps and the next reading of the losses."""

        def on_train_batch_end(self, batch, logs):
            torch.cuda.set_sync_debug_mode("error" if 2 <= batch < BUFFERED_BATCHES - 2 else "default")

    options = {"batch_size": 8, "mixed_precision": precision, "clipnorm": 1.0, "callbacks": [Strict()]}
    try:
        history = rf.fit(network(outputs, inputs=3), numbered(16 * BUFFERED_BATCHES), **options)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert history["epoch"] == [1]


@pytest.mark.parametrize(("choice", "dtype"), [("bfloat16", torch.bfloat16), ("float16", torch.float16)])
def test_mixed_precision_computes_in_half_and_learns(choice, dtype):
    model, seen, data = network(3), set(), TensorDataset(*tensors(1000, 3))
    model.register_forward_hook(lambda module, x, output: seen.add(output.dtype))
    options = {"clipnorm": 5.0, "gradient_accumulation_steps": 2, "class_weight": [1, 1, 1.1]}
    history = rf.fit(model, data, data, epochs=4, learning_rate=0.05, mixed_precision=choice, **options)
    assert seen == {dtype}
    assert history["val_accuracy"][-1] > 0.9


@pytest.mark.parametrize("precision", [False, "float16"])
def test_a_resume_is_exact(precision, tmp_path):
    options = {"mixed_precision": precision, "metrics": ["f1"]}
    expected, history = train(**options)
    with pytest.raises(Crash):
        train(tmp_path, AtStep(9), checkpoint_every=1, **options)
    model, resumed = train(tmp_path, model=fresh_model(seed=1), **options)
    assert torch.equal(weights(model), weights(expected))
    assert untimed(resumed) == untimed(history)


def test_a_run_from_the_gpu_goes_on_on_the_cpu(tmp_path):
    with pytest.raises(Crash):
        train(tmp_path, AtStep(9), checkpoint_every=1)
    assert train(tmp_path, device="cpu")[1]["epoch"] == [1, 2, 3]


def test_a_nan_that_is_read_late_still_names_its_step():
    x, y = tensors(2000)
    x[40] = torch.nan
    with pytest.raises(FloatingPointError, match="NaN at step 3 of epoch 1"):
        rf.fit(network(), batched(x, y))


def test_a_bad_label_is_caught_before_the_device_meets_it():
    x, y = tensors(classes=3)
    y[90] = 3
    with pytest.raises(ValueError, match="label is 3"):
        rf.fit(network(3), batched(x, y))
    with pytest.raises(ValueError, match="5 classes"):
        rf.fit(nn.Linear(3, 4), numbered(500, labels=[0] * 499 + [4]), shuffle=False)
    assert torch.ones(1, device="cuda").item() == 1


def test_a_leak_on_the_device_is_warned_of():
    model, kept = network(), []
    model.register_forward_hook(lambda *_: kept.append(torch.empty(1 << 20, device="cuda")))
    with pytest.warns(rf.DataWarning, match="Device memory keeps growing"):
        rf.fit(model, batched(*tensors(16 * 60)))


def test_a_pinned_buffer_that_a_generator_writes_over_is_read_in_time():
    def batches():
        buffer = torch.empty(1 << 20, 1).pin_memory()
        for number in range(20):
            torch.cuda._sleep(20_000_000)  # so that the device lags behind the host
            yield buffer.fill_(number)

    assert rf.predict(nn.Identity(), batches(), device="cuda")[:: 1 << 20].flatten().tolist() == [*range(20)]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_two_ranks_train_one_model_over_nccl_each_on_its_gpu(tmp_path):
    (tmp_path / "script.py").write_text(ON_TWO_GPUS)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1")
    command = torchrun_command(2, tmp_path / "script.py", tmp_path)
    with job(command, CUDA_VISIBLE_DEVICES=visible, NCCL_SOCKET_IFNAME="lo") as process:
        _, errors = process.communicate()
    assert process.returncode == 0, errors[-6000:]
    first, second = (torch.load(tmp_path / f"{device}.pt") for device in range(2))
    assert torch.equal(first, second)
