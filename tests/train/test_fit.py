import copy
import itertools

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import rowfeed as rf
from tests.leftovers import rowfeed_threads
from tests.sources import numbered, row_numbers
from tests.training import batched, network, tensors, weights


def by_hand(model, batches, loss, optimizer, epochs, after_step=lambda: None):
    for _ in range(epochs):
        for x, y in batches:
            optimizer.zero_grad()
            loss(model(x), y).backward()
            optimizer.step()
            after_step()
    return weights(model)


@pytest.mark.parametrize(
    ("classes", "outputs", "loss"),
    [
        (0, 1, lambda output, y: functional.mse_loss(output, y[:, None])),
        (3, 3, functional.cross_entropy),
        (2, 1, lambda output, y: functional.binary_cross_entropy_with_logits(output, y[:, None].float())),
    ],
)
def test_weights_equal_a_hand_written_loops(classes, outputs, loss):
    batches = batched(*tensors(classes=classes))
    model = network(outputs, dropout=0.3)
    expected = by_hand(model, batches, loss, torch.optim.Adam(model.parameters()), 3)
    model = network(outputs, dropout=0.3)
    rf.fit(model, batches, batches, epochs=3)
    assert torch.equal(weights(model), expected)


def test_a_data_set_is_trained_in_the_order_of_a_shuffled_loader():
    data = TensorDataset(*tensors(classes=3))
    model = network(3)
    loader = rf.Loader(data, 8, shuffle=True, seed=5)
    expected = by_hand(model, loader, functional.cross_entropy, torch.optim.Adam(model.parameters()), 3)
    model = network(3)
    rf.fit(model, data, epochs=3, batch_size=8, seed=5)
    assert torch.equal(weights(model), expected)


def test_history_has_a_value_for_each_epoch_and_the_model_learns():
    data = TensorDataset(*tensors(400))
    history = rf.fit(network(), data, data, epochs=5, learning_rate=0.05)
    assert history["epoch"] == [1, 2, 3, 4, 5]
    assert {len(values) for values in history.values()} == {5}
    assert {"loss", "rmse", "val_loss", "val_rmse", "val_mae", "val_r2"} < set(history)
    assert history["val_r2"][-1] > 0.95
    assert min(history["rows_per_second"]) > 0
    assert all(0 < share < 1 for share in history["data_wait"])
    assert min(history["host_memory"]) > 50e6


def test_the_training_loss_is_a_mean_over_rows():
    x, y = tensors(17)
    model = network()
    history = rf.fit(model, batched(x, y), learning_rate=0.0)
    assert history["loss"][0] == pytest.approx(functional.mse_loss(model(x)[:, 0], y).item())


@pytest.mark.parametrize("rows", [96, 70, 33])
def test_accumulation_equals_a_larger_batch_to_the_last_row(rows):
    x, y = tensors(rows)
    small, large = network(), network()
    options = {"epochs": 2, "optimizer": torch.optim.SGD, "learning_rate": 0.1}
    rf.fit(small, batched(x, y, size=8), gradient_accumulation_steps=4, **options)
    rf.fit(large, batched(x, y, size=32), **options)
    torch.testing.assert_close(weights(small), weights(large), atol=1e-6, rtol=0)


def test_an_optimizers_hooks_and_profiler_marks_still_work():
    model, batches, calls = network(), batched(*tensors(32)), []
    optimizer = torch.optim.SGD(model.parameters())
    with optimizer.register_step_post_hook(lambda *_: calls.append("own")):
        rf.fit(model, batches, optimizer=optimizer)
    with register_optimizer_step_pre_hook(lambda *_: calls.append("global")):
        rf.fit(model, batches, optimizer=optimizer)
    assert calls == ["own", "own", "global", "global"]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        rf.fit(model, batches, optimizer=optimizer)
    assert [event.name for event in profile.events()].count("Optimizer.step#SGD.step") == 2


def test_clipping_bounds_the_update():
    model = network()
    before = weights(model)
    rf.fit(model, batched(*tensors(16)), optimizer=torch.optim.SGD, learning_rate=1.0, clipnorm=0.01)
    assert (weights(model) - before).norm() == pytest.approx(0.01, rel=1e-3)


def test_a_scheduler_steps_each_epoch_and_a_one_cycle_each_batch():
    model, batches = network(), batched(*tensors(64))
    halving = torch.optim.lr_scheduler.StepLR(torch.optim.SGD(model.parameters(), lr=0.1), 1, 0.5)
    assert rf.fit(model, batches, epochs=3, scheduler=halving)["learning_rate"] == [0.1, 0.05, 0.025]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=8)
    rf.fit(model, batches, epochs=2, optimizer=optimizer, scheduler=cycle)
    assert cycle.last_epoch == 8


def test_a_scheduler_can_step_with_each_update():
    model = network()
    halving = torch.optim.lr_scheduler.StepLR(torch.optim.SGD(model.parameters(), lr=0.1), 1, 0.5)
    rf.fit(model, batched(*tensors(64)), epochs=2, scheduler=halving, scheduler_interval="step")
    assert halving.last_epoch == 8


def test_torchs_plateau_scheduler_is_given_the_loss():
    def plateau(optimizer):
        return torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.9)

    rates = rf.fit(network(), batched(*tensors()), epochs=3, scheduler=plateau)["learning_rate"]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4])


@pytest.mark.parametrize(("choice", "dtype"), [(True, torch.bfloat16), ("float16", torch.float16)])
def test_mixed_precision_computes_in_half_and_learns(choice, dtype):
    model, seen, batches = network(3), set(), batched(*tensors(200, 3))
    model.register_forward_hook(lambda module, x, output: seen.add(output.dtype))
    history = rf.fit(
        model, batches, batches, epochs=4, learning_rate=0.05, mixed_precision=choice, clipnorm=5
    )
    assert seen == {dtype}
    assert history["val_accuracy"][-1] > 0.85


def test_a_step_of_ones_own_trains_and_validates():
    x, y = tensors()
    batches = [{"left": a[:, :2], "right": a[:, 2:], "goal": b} for a, b in batched(x, y)]

    def step(model, batch):
        error = model(torch.cat([batch["left"], batch["right"]], 1))[:, 0] - batch["goal"]
        return {"loss": error.square().mean(), "bias": error.mean()}

    model, plain = network(), network()
    history = rf.fit(model, batches, batches, step=step)
    rf.fit(plain, batched(x, y))
    assert torch.equal(weights(model), weights(plain))
    assert history["val_bias"] == [pytest.approx((model(x)[:, 0] - y).mean().item(), abs=1e-6)]


def test_a_step_that_returns_its_output_gets_metrics():
    def step(model, batch):
        output = model(batch[0])
        return functional.cross_entropy(output, batch[1], label_smoothing=0.1), output, batch[1]

    model, (x, y) = network(3), tensors(classes=3)
    history = rf.fit(model, batched(x, y), batched(x, y), step=step)
    assert history["val_accuracy"] == [pytest.approx((model(x).argmax(1) == y).float().mean().item())]
    with pytest.raises(ValueError, match=r"return \(loss, output, y\)"):
        rf.fit(model, batched(x, y), step=lambda *given: step(*given)[0], metrics=["f1"])


def test_class_weights_are_those_of_cross_entropy_and_spare_validation():
    batches = batched(*tensors(classes=3))
    ours, theirs = network(3), network(3)
    history = rf.fit(ours, batches, batches, class_weight={1: 5.0})
    rf.fit(theirs, batches, loss=nn.CrossEntropyLoss(torch.tensor([1.0, 5.0, 1.0])))
    torch.testing.assert_close(weights(ours), weights(theirs), atol=1e-6, rtol=0)
    assert history["val_loss"] == [rf.evaluate(ours, batches)["loss"]]


def test_balanced_class_weights_come_from_the_counts():
    data = numbered(40, labels=[0] * 30 + [1] * 10, width=4)
    counted, given = network(2), network(2)
    rf.fit(counted, data, class_weight="balanced")
    rf.fit(given, data, class_weight=[2 / 3, 2])
    assert torch.equal(weights(counted), weights(given))


def test_rows_of_no_weight_teach_nothing():
    x, y = tensors(32)
    w = (torch.arange(32) < 20).float()
    weighted, cut = network(), network()
    rf.fit(weighted, [(x, y + 100 * (1 - w), w), (x, y, 0 * w)], optimizer=torch.optim.SGD)
    rf.fit(cut, [(x[:20], y[:20])], optimizer=torch.optim.SGD)
    torch.testing.assert_close(weights(weighted), weights(cut), atol=1e-6, rtol=0)


def test_a_last_batch_of_one_row_does_not_break_batch_norm():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
    rf.fit(model, batched(*tensors(33)), epochs=2)
    assert model[1].training
    assert model[1].num_batches_tracked == 4


def test_lazy_layers_train_and_resume(tmp_path):
    models = [nn.LazyLinear(2), nn.LazyLinear(2)]
    for model in models:
        rf.fit(model, numbered(20), checkpoint=tmp_path)
    assert torch.equal(weights(models[0]), weights(models[1]))


def test_a_loss_of_ones_own_decides_which_labels_are_valid():
    x, y = tensors(classes=2)
    assert rf.fit(network(), batched(x, 2 * y - 1), loss=nn.SoftMarginLoss())["loss"][0] > 0


def seen_rows(data, **options):
    epochs = []

    class Note(rf.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            epochs.append([])

    def step(model, batch):
        if model.training:
            epochs[-1] += row_numbers(batch)
        return model(batch[0]).mean()

    rf.fit(nn.Linear(3, 1), data, step=step, callbacks=[Note()], **options)
    return epochs


def endless():
    for row in itertools.count():
        yield np.full(3, row, np.float32), 0


def test_each_epoch_of_an_endless_stream_goes_on_where_the_last_stopped():
    stream = rf.from_generator(endless)
    epochs = seen_rows(stream, val=stream, validation_steps=2, epochs=3, steps_per_epoch=2, batch_size=4)
    assert epochs == [list(range(start, start + 8)) for start in (0, 8, 16)]
    assert not rowfeed_threads()


def test_steps_per_epoch_wraps_round_a_data_set():
    rows = sum(seen_rows(numbered(20), epochs=4, steps_per_epoch=3, batch_size=5), [])  # noqa: RUF017
    assert [sorted(rows[start : start + 20]) for start in (0, 20, 40)] == [list(range(20))] * 3
    assert rows[:20] != rows[20:40]


def test_an_iterable_data_set_holds_samples():
    class Samples(IterableDataset):
        def __iter__(self):
            return itertools.islice(endless(), 10)

    assert seen_rows(Samples(), batch_size=4) == [list(range(10))]


def test_numpy_batches_and_stock_loaders_train_alike():
    x, y = tensors()
    arrays, stock = network(), network()
    rf.fit(arrays, [(a.double().numpy(), b.double().numpy()) for a, b in batched(x, y)])
    rf.fit(stock, DataLoader(TensorDataset(x, y), 16))
    assert torch.equal(weights(arrays), weights(stock))


def test_a_used_up_generator_is_an_error_and_not_an_empty_epoch():
    with pytest.raises(ValueError, match=r"used up.*from_generator"):
        rf.fit(network(), (batch for batch in batched(*tensors())), epochs=2)


def test_a_failing_step_leaves_no_thread_and_no_mark():
    model = nn.Linear(99, 2)
    with pytest.raises(RuntimeError, match="shapes"):
        rf.fit(model, numbered(5000))
    assert not rowfeed_threads()
    assert not hasattr(model, "stop_training")


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda x, y: x[40].fill_(torch.nan), {}, "NaN at step 3 of epoch 1. The inputs hold NaN"),
        (lambda x, y: y[20].fill_(torch.nan), {}, "NaN at step 2 of epoch 1. The labels"),
        (lambda x, y: x.mul_(1e6), {"optimizer": torch.optim.SGD}, "learning rate.*standardize=True"),
    ],
)
def test_a_loss_that_is_not_finite_stops_the_run_with_its_cause(spoil, options, cause):
    x, y = tensors()
    spoil(x, y)
    with pytest.raises(FloatingPointError, match=cause):
        rf.fit(nn.Linear(4, 1), batched(x, y), **options)


def test_a_trained_model_can_be_copied():
    model = nn.Linear(3, 2)
    rf.fit(model, numbered(10))
    with pytest.raises(rf.DataError, match="like="):
        rf.evaluate(copy.deepcopy(model), numbered(10, classes=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs="),
        ({"checkpoint_every": 5}, "checkpoint="),
        ({"batch_size": 7}, "holds whole batches"),
        ({"loss": nn.MSELoss}, r"nn.MSELoss\(\)"),
        ({"optimizer": "adam"}, "torch optimizer"),
        ({"optimizer": torch.optim.SGD(network().parameters())}, "another model"),
        ({"metrics": ["aux"]}, '"auc"'),
        ({"metrics": ["auc"]}, "does not suit the task"),
        ({"mixed_precision": "half"}, "bfloat16"),
        ({"class_weight": {0: 2}}, "task is regression"),
        ({"callbacks": [print]}, "Callback"),
        ({"step": lambda model, batch: None}, "must return the loss"),
        ({"train": "train.csv"}, "rf.read"),
        ({"train": tensors()}, "TensorDataset"),
        ({"train": endless}, "from_generator"),
        ({"train": tuple(zip(*tensors(), strict=True))}, "single samples"),
        ({"train": [torch.zeros(3, 4)]}, "label="),
        ({"train": []}, "no batches"),
        ({"val": []}, "validation data gave no batches"),
    ],
)
def test_a_wrong_option_is_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rf.fit(network(), **{"train": batched(*tensors()), **options})


def test_a_list_of_samples_is_trained_as_a_data_set():
    x, y = tensors(classes=3)
    data = TensorDataset(x, y)
    models = []
    for given in (data, list(zip(x, y.tolist(), strict=True))):
        models.append(network(3))
        rf.fit(models[-1], given, batch_size=8)
    assert torch.equal(*map(weights, models))
    assert torch.equal(rf.predict(models[0], list(data)), rf.predict(models[0], x.numpy()))


def test_a_nan_before_any_update_is_not_put_down_to_the_learning_rate():
    with pytest.raises(FloatingPointError, match=r"step 1 of epoch 1\. No update came before it"):
        rf.fit(network(), batched(*tensors()), loss=lambda output, y: (output - y).log().mean())


def test_a_model_that_squeezes_survives_a_batch_of_one_row():
    class Squeezing(nn.Linear):
        def forward(self, x):
            return super().forward(x).squeeze()

    model, (x, y) = Squeezing(4, 3), tensors(5, classes=3)
    batches = batched(x, y, size=4)
    rf.fit(model, batches, epochs=2)
    assert rf.evaluate(model, batches)["loss"] == pytest.approx(functional.cross_entropy(model(x), y).item())
    torch.testing.assert_close(rf.predict(model, batches), model(x))


def test_a_shuffle_that_cannot_be_done_is_not_passed_over():
    with pytest.warns(rf.DataWarning, match="shuffle= has no effect"):
        rf.fit(network(), batched(*tensors()), shuffle=True)
