import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rowfeed as rf
from rowfeed.train.callbacks import (
    Callback,
    CSVLogger,
    EarlyStopping,
    ModelCheckpoint,
    ReduceLROnPlateau,
    TensorBoard,
)
from tests.training import batched, network, read_rows, tensors, weights


class Script(Callback):
    """Adds a figure with chosen values, and keeps each epoch's weights."""

    def __init__(self, *values, name="odd_loss"):
        self.values, self.name, self.weights = values, name, []

    def on_epoch_end(self, epoch, logs=None):
        logs[self.name] = self.values[epoch]
        self.weights.append(weights(self.model))


def run(script, *callbacks, **options):
    model = network()
    options = {"epochs": len(script.values), "callbacks": [script, *callbacks]} | options
    return model, rf.fit(model, batched(*tensors(32)), **options)


def test_hooks_come_in_kerass_order():
    calls, callback = [], Callback()
    hooks = [name for name in dir(Callback) if name.startswith("on_") and "train_batch" not in name]
    for hook in hooks:
        setattr(callback, hook, lambda *given, hook=hook: calls.append((hook[3:], *given[:-1])))
    batches = batched(*tensors(32))
    rf.fit(network(), batches, batches, callbacks=[callback])
    steps = [("batch_begin", 0), ("batch_end", 0), ("batch_begin", 1), ("batch_end", 1)]
    ending = [("test_begin",), ("test_end",), ("epoch_end", 0), ("train_end",)]
    assert calls == [("train_begin",), ("epoch_begin", 0), *steps, *ending]


def test_a_callback_can_stop_within_an_epoch():
    class Stop(Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = True
            self.loss = logs["loss"]

    stop = Stop()
    assert rf.fit(network(), batched(*tensors()), epochs=5, callbacks=[stop])["loss"] == [stop.loss]


@pytest.mark.parametrize(("name", "sign"), [("odd_loss", 1), ("val_auc", -1)])
def test_early_stopping_ends_with_the_best_weights(name, sign):
    script = Script(*(sign * value for value in (5, 3, 4, 2, 2, 9, 1)), name=name)
    model, history = run(script, EarlyStopping(name, patience=2))
    assert history["epoch"][-1] == 6
    assert torch.equal(weights(model), script.weights[3])


def test_early_stopping_can_keep_the_last_weights():
    script = Script(3, 1, 2, 0)
    model, _ = run(script, EarlyStopping("odd_loss", patience=1, restore_best_weights=False))
    assert torch.equal(weights(model), script.weights[2])


def test_a_stopped_run_stays_stopped_and_saves_its_best_weights(tmp_path):
    script = Script(3, 1, 2, 0)
    run(script, EarlyStopping("odd_loss", patience=1), checkpoint=tmp_path)
    again, history = run(Script(3, 1, 2, 0), EarlyStopping("odd_loss", patience=1), checkpoint=tmp_path)
    assert history["epoch"] == [1, 2, 3]
    assert torch.equal(weights(again), script.weights[1])
    assert torch.equal(weights(rf.load(tmp_path, model=network(seed=1))[0]), script.weights[1])


def test_a_figure_that_is_missing_or_has_no_direction_is_explained():
    with pytest.raises(ValueError, match=r'watches "val_loss".*validation data'):
        run(Script(1), EarlyStopping())
    with pytest.raises(ValueError, match='mode="min"'):
        EarlyStopping("bias")


def test_model_checkpoint_keeps_the_best_or_every_epoch(tmp_path):
    script = Script(3, 1, 2)
    best = ModelCheckpoint(tmp_path / "best.safetensors", monitor="odd_loss", save_best_only=True)
    run(script, best, ModelCheckpoint(tmp_path / "all" / "{epoch:02d}-{odd_loss}"))
    assert torch.equal(weights(rf.load(tmp_path / "best.safetensors", model=network())[0]), script.weights[1])
    assert sorted(path.name for path in (tmp_path / "all").iterdir()) == ["01-3", "02-1", "03-2"]


def test_the_learning_rate_falls_on_a_plateau_to_its_floor():
    plateau = ReduceLROnPlateau("odd_loss", factor=0.5, patience=2, min_lr=0.003)
    _, history = run(Script(3, 2, 2, 2, 2, 2, 2), plateau, learning_rate=0.01)
    assert history["learning_rate"] == [0.01, 0.01, 0.01, 0.01, 0.005, 0.005, 0.003]


def test_csv_logger_replaces_or_appends(tmp_path):
    path = tmp_path / "logs" / "run.csv"
    run(Script(1, 2, 3), CSVLogger(path))
    _, history = run(Script(4, 5), CSVLogger(path))
    run(Script(6), CSVLogger(path, append=True))
    assert [row["odd_loss"] for row in read_rows(path)] == ["4", "5", "6"]
    assert [float(row["loss"]) for row in read_rows(path)[:2]] == history["loss"]


def test_tensorboard_reads_the_figures(tmp_path):
    run(Script(1, 2, 3), TensorBoard(tmp_path))
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("odd_loss")
    assert [(event.step, event.value) for event in events] == [(1, 1), (2, 2), (3, 3)]
