"""All that the optimizer holds is trained and saved, and what the user froze stays so."""

import pytest
import torch
from torch import nn

import rowfeed as rf
from tests.train.resuming import AtStep, Crash
from tests.train.step.thawing import Tempered, Thaw, frozen_first, with_loss
from tests.training import assert_alike, batched, network, tensors, weights

pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
BATCHES = batched(*tensors(64, classes=3))


def run(model, *callbacks, epochs=4, **options):
    return rf.fit(model, BATCHES, BATCHES, epochs=epochs, callbacks=callbacks, verbose=False, **options)


@pytest.mark.parametrize("adds_group", [False, True])
@pytest.mark.parametrize("crash_at", [None, 3, 7, 11])
def test_a_thawed_layer_stays_thawed_after_a_resume(adds_group, crash_at, tmp_path):
    def trained(*callbacks, **options):
        model, optimizer = frozen_first(adds_group)
        run(model, Thaw(adds_group), *callbacks, optimizer=optimizer, **options)
        return model

    if crash_at:
        with pytest.raises(Crash):
            trained(AtStep(crash_at), checkpoint=tmp_path, checkpoint_every=1)
    trained(checkpoint=tmp_path, epochs=3 if crash_at else 2)
    assert_alike(trained(checkpoint=tmp_path), trained(), 0)
    assert not torch.equal(weights(trained()[0]), weights(frozen_first(False)[0][0]))


def test_a_layer_that_the_new_call_thaws_or_freezes_is_so(tmp_path):
    first = network(3)
    first[0].requires_grad_(False)
    run(first, checkpoint=tmp_path, epochs=1)
    second = network(3)
    second[3].requires_grad_(False)
    run(second, checkpoint=tmp_path, epochs=2)
    assert not torch.equal(first[0].weight, second[0].weight)
    assert torch.equal(first[3].weight, second[3].weight)


def test_an_optimizer_with_its_weights_in_another_order_is_refused(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    run(model, checkpoint=tmp_path, epochs=1)
    with pytest.raises(rf.DataError, match="another order"):
        run(model, checkpoint=tmp_path, optimizer=torch.optim.Adam(model[::-1].parameters()))


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_losss_weights_are_saved(is_hidden, tmp_path):
    def trained(**options):
        model, loss, optimizer = with_loss()
        run(
            model,
            loss=(lambda output, y: loss(output, y)) if is_hidden else loss,
            optimizer=optimizer,
            **options,
        )
        return nn.ModuleList([model, nn.ParameterList([loss.temperature]) if is_hidden else loss])

    trained(checkpoint=tmp_path, epochs=3)
    assert_alike(trained(checkpoint=tmp_path), trained(), 0)


def test_the_new_calls_class_weights_win(tmp_path):
    run(network(3), checkpoint=tmp_path, epochs=1, loss=nn.CrossEntropyLoss(torch.ones(3)))
    run(network(3), checkpoint=tmp_path, loss=(loss := nn.CrossEntropyLoss(torch.arange(1.0, 4))))
    assert loss.weight.tolist() == [1, 2, 3]


def test_early_stopping_brings_back_the_losss_weights_too():
    def trained(*callbacks, epochs):
        model, loss, optimizer = with_loss()
        run(model, *callbacks, loss=loss, optimizer=optimizer, epochs=epochs)
        return loss.temperature.item()

    assert trained(rf.callbacks.EarlyStopping(patience=2, min_delta=9), epochs=9) == trained(epochs=1) != 1


def test_a_losss_weights_that_are_not_trained_are_named():
    with pytest.warns(rf.DataWarning, match=r'"temperature".*optimizer='):
        run(network(3), loss=Tempered())
    run(network(3), loss=Tempered().requires_grad_(False))


def test_an_optimizer_from_before_a_layer_was_replaced_is_named():
    model = network(3)
    optimizer = torch.optim.Adam(model.parameters())
    model[3] = nn.Linear(8, 3)
    with pytest.warns(rf.DataWarning, match='lacks the model\'s "3.weight"'):
        run(model, optimizer=optimizer)
    run(model, optimizer=torch.optim.Adam(model[3].parameters()))


def normed():
    torch.manual_seed(0)
    body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    body[1].running_mean.fill_(5)
    return nn.Sequential(body, nn.Linear(4, 3))


def modes_in_training(model, *callbacks, **options):
    seen = set()
    body = model[0]
    model.register_forward_hook(
        lambda *_: seen.add((body[1].training, body[2].training)) if model.training else None
    )
    run(model, *callbacks, **options)
    assert (body[1].running_mean == 5).all() == (True not in {norm for norm, _ in seen})
    return seen


@pytest.mark.parametrize(
    ("prepare", "norm", "dropout"),
    [
        (lambda model: model[0][1].requires_grad_(False).eval(), False, True),
        (lambda model: model[0][1].eval(), False, True),
        (lambda model: model[0][2].eval(), True, False),
        (lambda model: model[0].requires_grad_(False).eval(), False, False),
        (lambda model: model.eval(), True, True),
        (lambda model: model.eval()[0].requires_grad_(False), False, True),
    ],
)
def test_a_layer_in_evaluation_mode_stays_so_unless_the_whole_model_is(prepare, norm, dropout):
    class Meddling(rf.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            self.model.eval()

    for callbacks in ([], [Meddling()]):
        prepare(model := normed())
        assert modes_in_training(model, *callbacks) == {(norm, dropout)}


def test_statistics_whose_fate_is_unclear_are_named():
    (model := normed())[0].requires_grad_(False)
    with pytest.warns(rf.DataWarning, match=r'"0\.1" are frozen.*call eval\(\)'):
        assert modes_in_training(model) == {(True, True)}
    (model := normed())[0].eval()
    with pytest.warns(rf.DataWarning, match=r'running statistics of "0\.1"'):
        assert modes_in_training(model) == {(True, True)}


@pytest.mark.parametrize("crash_at", [3, 7, 11])
def test_a_callback_may_freeze_and_thaw_statistics(crash_at, tmp_path):
    class Switch(rf.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            if epoch == 0:
                self.model[0].requires_grad_(False).eval()
            if epoch == 2:
                self.model[0].requires_grad_(True)

    with pytest.raises(Crash):
        run(normed(), Switch(), AtStep(crash_at), checkpoint=tmp_path, checkpoint_every=1)
    run(resumed := normed(), Switch(), checkpoint=tmp_path)
    run(whole := normed(), Switch())
    assert_alike(resumed, whole, 0)
    assert whole[0][1].num_batches_tracked == 2 * len(BATCHES)


def test_more_patience_lets_a_stopped_run_go_on(tmp_path):
    def epochs(patience, epochs=9, monitor="val_loss", folder=tmp_path):
        stopping = rf.callbacks.EarlyStopping(monitor, patience=patience, min_delta=9)
        return len(run(network(3), stopping, epochs=epochs, checkpoint=folder)["epoch"])

    assert [epochs(1), epochs(1), epochs(3)] == [2, 2, epochs(3, folder=None)]
    with pytest.warns(rf.DataWarning, match="more patience="):
        assert epochs(3, 20) == 4
    with pytest.warns(rf.DataWarning, match='watched for a low "val_loss", and now'):
        epochs(9, 2, folder=tmp_path / "other")
        assert epochs(1, monitor="val_accuracy", folder=tmp_path / "other") == 4


def test_a_state_that_cannot_be_saved_is_refused_before_the_first_step(tmp_path):
    callback = rf.callbacks.Callback()
    callback.state_dict = lambda: {"lock": object()}
    with pytest.raises(TypeError, match="callbacks/Callback"):
        run(network(3), callback, checkpoint=tmp_path, step=lambda *_: pytest.fail("it ran"))


def test_a_group_that_is_added_starts_without_gradients():
    def trained(is_frozen):
        model, optimizer = frozen_first(True)
        run(model.requires_grad_(True) if not is_frozen else model, Thaw(True), optimizer=optimizer)
        return model

    assert_alike(trained(False), trained(True), 0)


def test_weights_that_cannot_train_are_left_alone(tmp_path):
    model = network(3)
    model.codes = nn.Parameter(torch.ones(3, dtype=torch.int8), requires_grad=False)
    assert run(model, checkpoint=tmp_path)["epoch"] == [1, 2, 3, 4]


def test_a_teacher_that_gets_no_gradient_raises_no_doubt():
    class Distilling(nn.Linear):
        def forward(self, output, y):
            with torch.no_grad():
                taught = super().forward(output)
            return nn.functional.cross_entropy(output, y) + (output - taught).square().mean()

    assert run(network(3), loss=Distilling(3, 3))["epoch"] == [1, 2, 3, 4]


def test_a_callback_may_have_no_state_before_its_first_epoch(tmp_path):
    class Best(rf.callbacks.Callback):
        def on_train_begin(self, logs):
            self.losses = []

        def on_epoch_end(self, epoch, logs):
            self.losses.append(logs["loss"])

        def state_dict(self):
            return {"best": min(self.losses)}

    assert run(network(3), Best(), checkpoint=tmp_path)["epoch"] == [1, 2, 3, 4]


def test_layers_from_a_model_in_evaluation_mode_train_in_a_new_one():
    loaded = network(3, dropout=0.5).eval()
    model = nn.Sequential(loaded[0].requires_grad_(False), loaded[1], loaded[2], nn.Linear(8, 3))
    run(model)
    assert model[2].training


def test_a_frozen_recurrent_layer_can_pass_gradients_on_a_gpu():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.rnn = nn.Linear(4, 4), nn.GRU(4, 3).requires_grad_(False).eval()

        def forward(self, x):
            assert self.rnn.training == self.training  # or cuDNN refuses the backward pass
            return self.rnn(self.first(x)[None])[0][0]

    run(Recurrent())
