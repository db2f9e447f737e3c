"""The options that `fit`, `evaluate` and `predict` have in common."""

import os
from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.utils.data import TensorDataset

import rowfeed as rf
from tests.training import batched, network, tensors

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.errors.DataWarning")
every_call = pytest.mark.parametrize(
    "call", [partial(rf.fit, verbose=0), rf.evaluate, rf.predict], ids=["fit", "evaluate", "predict"]
)


def outside(process, x):
    """Ones in any other process, and zeros in that one."""
    return torch.full_like(x, os.getpid() != process)


@every_call
@pytest.mark.parametrize("num_workers", [0, 1])
def test_num_workers_moves_transforms_out_of_the_process(call, num_workers):
    model, seen = network(), set()
    model.register_forward_pre_hook(lambda module, inputs: seen.update(inputs[0].flatten().tolist()))
    data = rf.from_dataset(TensorDataset(*tensors()), transform=partial(outside, os.getpid()))
    call(model, data, num_workers=num_workers)
    assert seen == {num_workers}


@every_call
def test_batch_size(call):
    model, seen = network(), set()
    model.register_forward_pre_hook(lambda module, inputs: seen.add(len(inputs[0])))
    call(model, TensorDataset(*tensors(100)), batch_size=40)
    assert seen == {40, 20}


@every_call
def test_mixed_precision_computes_in_half(call):
    model, seen = network(), set()
    model.register_forward_hook(lambda module, x, output: seen.add(output.dtype))
    call(model, batched(*tensors()), mixed_precision="bfloat16", device="cpu")
    assert seen == {torch.bfloat16}


@every_call
def test_a_device_that_is_not_there_is_refused(call, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs a GPU"):
        call(network(), batched(*tensors()), device="cuda")


def test_evaluate_stops_after_its_steps():
    model, batches = network(), batched(*tensors())
    assert rf.evaluate(model, batches, steps=2) == rf.evaluate(model, batches[:2])


def test_evaluate_reports_the_loss_of_a_step():
    def step(model, batch):
        return functional.l1_loss(model(batch[0])[:, 0], batch[1])

    model, batches = network(), batched(*tensors())
    assert rf.evaluate(model, batches, step=step)["loss"] == pytest.approx(rf.evaluate(model, batches)["mae"])


@pytest.mark.parametrize("options", [{"shuffle": True}, {"drop_last": True}])
def test_a_training_loader_in_a_stock_wrapper_is_scored_whole_and_in_order(options):
    model, data = network(), TensorDataset(*tensors(100))
    wrapped, plain = rf.Loader(data, 16, **options).as_dataloader(), rf.Loader(data, 16)
    assert torch.equal(rf.predict(model, wrapped), rf.predict(model, plain))
    assert rf.evaluate(model, wrapped) == rf.evaluate(model, plain)
    history = rf.fit(model, data, wrapped, verbose=0)
    assert history["val_loss"] == [rf.evaluate(model, plain)["loss"]]


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
def test_unsigned_labels_are_class_numbers(dtype):
    def results(labels):
        data, model, tokens = TensorDataset(x, labels), network(3), labels.view(10, 10)
        fitted = rf.fit(model, data, data, metrics=["f1"], verbose=0)
        of_tokens = rf.evaluate(language, [{"input": y.view(10, 10), "labels": tokens}])
        return fitted["val_f1"], of_tokens, rf.models.train(data, epochs=1, verbose=False)[1].report

    (x, y), language = tensors(classes=3), torch.nn.Embedding(3, 3)
    assert results(y.to(dtype)) == results(y)
