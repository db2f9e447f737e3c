"""When schedules step, what a resume makes of a changed one, and epochs that change nothing."""

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler as schedulers

import rowfeed as rf
from tests.advice import warnings_of
from tests.train.resuming import AtStep, Crash
from tests.training import assert_alike, batched, network, tensors

approx = pytest.approx
pytestmark = pytest.mark.filterwarnings("error::rowfeed.DataWarning")
STEPS = 4


def run(scheduler=None, epochs=3, model=None, **options):
    options = {"optimizer": torch.optim.SGD, "learning_rate": 0.1, "verbose": False} | options
    return rf.fit(model or network(), batched(*tensors(64)), epochs=epochs, scheduler=scheduler, **options)


def one_cycle(optimizer, epochs):
    return schedulers.OneCycleLR(optimizer, 0.1, epochs * STEPS)


def warmed_up(optimizer, epochs):
    parts = [
        schedulers.LinearLR(optimizer, total_iters=2),
        schedulers.CosineAnnealingLR(optimizer, epochs - 2),
    ]
    return schedulers.SequentialLR(optimizer, parts, [2])


LENGTHENED = {
    "polynomial": lambda optimizer, epochs: schedulers.PolynomialLR(optimizer, epochs),
    "cosine": schedulers.CosineAnnealingLR,
    "one cycle": one_cycle,
    "function": lambda optimizer, epochs: schedulers.LambdaLR(optimizer, lambda epoch: 1 - epoch / epochs),
    "milestones": lambda optimizer, epochs: schedulers.MultiStepLR(optimizer, np.array([epochs - 1])),
    "chained": lambda optimizer, epochs: schedulers.ChainedScheduler([one_cycle(optimizer, epochs)]),
    "sequence": warmed_up,
}


@pytest.mark.parametrize("name", LENGTHENED)
def test_a_longer_schedule_wins_on_resume(name, tmp_path):
    def rates(epochs, until, **options):
        return run(lambda optimizer: LENGTHENED[name](optimizer, epochs), until, **options)["learning_rate"]

    rates(3, 3, checkpoint=tmp_path)
    rates(6, 4, checkpoint=tmp_path)
    assert rates(6, 6, checkpoint=tmp_path)[3:] == approx(rates(6, 6)[3:])


def test_a_longer_schedule_wins_over_a_checkpoint_without_settings(tmp_path):
    run(lambda optimizer: schedulers.CosineAnnealingLR(optimizer, 3), checkpoint=tmp_path)
    state = torch.load(tmp_path / "checkpoint.pt")
    state["trainer"] = {name: state["trainer"][name] for name in ("optimizer", "scheduler")}
    torch.save(state, tmp_path / "checkpoint.pt")
    longer = lambda optimizer: schedulers.CosineAnnealingLR(optimizer, 6)  # noqa: E731
    assert run(longer, 6, checkpoint=tmp_path)["learning_rate"][3:] == approx(
        run(longer, 6)["learning_rate"][3:]
    )


def test_the_same_objects_may_be_passed_again(tmp_path):
    model, whole = network(), network()
    scheduler = schedulers.StepLR(torch.optim.SGD(model.parameters(), 0.1), 1, 0.5)
    options = {"model": model, "optimizer": None, "learning_rate": None, "checkpoint": tmp_path}
    with pytest.raises(Crash):
        run(scheduler, 2, callbacks=[AtStep(7)], **options)
    run(scheduler, 2, **options)
    run(scheduler, 4, **options)
    run(lambda optimizer: schedulers.StepLR(optimizer, 1, 0.5), 4, whole)
    assert_alike(model, whole, 0)


def test_a_plateau_schedule_keeps_its_progress_and_takes_new_settings(tmp_path):
    def plateau(factor):
        return lambda optimizer: schedulers.ReduceLROnPlateau(
            optimizer, factor=factor, patience=0, threshold=1
        )

    run(plateau(0.5), 2, checkpoint=tmp_path)
    rates = run(plateau(0.1), 4, checkpoint=tmp_path)["learning_rate"]
    assert rates[3] == approx(rates[2] * 0.1) and rates[2] == approx(rates[1] * 0.5)


def test_another_rate_is_named_and_the_advice_works(tmp_path):
    class SetRate(rf.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            self.optimizer.param_groups[0]["lr"] = 0.01

    run(epochs=1, checkpoint=tmp_path)
    with pytest.warns(
        rf.DataWarning, match=r"began with lr=0\.1, and this call has lr=0\.01.*on_epoch_begin"
    ):
        assert run(epochs=2, checkpoint=tmp_path, learning_rate=0.01)["learning_rate"] == [0.1, 0.1]
    assert run(checkpoint=tmp_path, callbacks=[SetRate()])["learning_rate"] == [0.1, 0.1, 0.01]


def test_another_interval_is_named(tmp_path):
    halving = lambda optimizer: schedulers.ExponentialLR(optimizer, 0.5)  # noqa: E731
    run(halving, 1, checkpoint=tmp_path)
    with pytest.warns(rf.DataWarning, match="took 1 step an epoch in the saved run, and takes 4 now"):
        run(halving, 2, checkpoint=tmp_path, scheduler_interval="step")


def test_schedules_within_others_step_with_each_update():
    def cyclic(optimizer):
        parts = [schedulers.ConstantLR(optimizer), schedulers.CyclicLR(optimizer, 0.01, 0.1, 5)]
        return schedulers.SequentialLR(optimizer, parts, [2])

    for make in (cyclic, lambda optimizer: LENGTHENED["chained"](optimizer, 3)):
        assert run(make)["learning_rate"] == run(make, scheduler_interval="step")["learning_rate"]
        assert run(make)["learning_rate"] != run(make, scheduler_interval="epoch")["learning_rate"]


def test_an_epoch_at_rate_0_is_named_before_it_runs_and_the_advice_works():
    warm_up = lambda optimizer: schedulers.LambdaLR(optimizer, lambda step: min(1, step / 3))  # noqa: E731
    with pytest.raises(
        rf.DataWarning, match=r'Epoch 1 runs at a learning rate of 0.*scheduler_interval="step"'
    ):
        run(warm_up, 1, step=lambda *_: pytest.fail("it ran"))
    assert run(warm_up, 2, scheduler_interval="step")["learning_rate"] == [0, 0.1]


def test_a_schedule_as_long_as_the_updates_is_named():
    cosine = lambda optimizer: schedulers.CosineAnnealingLR(optimizer, 3 * STEPS)  # noqa: E731
    with pytest.warns(rf.DataWarning, match="seems to count updates"):
        run(cosine)
    assert run(cosine, scheduler_interval="step")["learning_rate"] == approx([0.1, 0.075, 0.025])
    assert run(cosine, scheduler_interval="epoch")["learning_rate"][2] > 0.09


def test_an_epoch_that_changed_no_weight_is_named_once():
    short = lambda optimizer: schedulers.PolynomialLR(optimizer, STEPS)  # noqa: E731
    _, (message,) = warnings_of(run, short, scheduler_interval="step")
    assert "Epoch 2 changed no weight" in message and "shorter than the run" in message
    batches = [(x.bfloat16(), y) for x, y in batched(*tensors())]
    with pytest.warns(rf.DataWarning, match="changed no weight.*precision"):
        rf.fit(network().bfloat16(), batches, learning_rate=1e-7, verbose=False)


def test_a_plateau_that_wants_a_rising_figure_is_refused_and_the_advice_works():
    with pytest.raises(ValueError, match=r'rf\.callbacks\.ReduceLROnPlateau\("val_accuracy"\)'):
        run(lambda optimizer: schedulers.ReduceLROnPlateau(optimizer, "max", patience=0))
    batches, plateau = (
        batched(*tensors(classes=3)),
        rf.callbacks.ReduceLROnPlateau("val_accuracy", patience=0),
    )
    history = rf.fit(network(3), batches, batches, epochs=3, learning_rate=0.02, callbacks=[plateau])
    assert history["val_accuracy"] == sorted(history["val_accuracy"])
    assert history["learning_rate"] == [0.02] * 3


def test_a_schedule_that_cannot_be_saved_is_refused_at_the_start(tmp_path):
    class Stateless:
        def step(self):
            pass

    with pytest.raises(TypeError, match="must have state_dict"):
        run(Stateless(), checkpoint=tmp_path, step=lambda *_: pytest.fail("it ran"))
    assert run(Stateless())["epoch"] == [1, 2, 3]


@pytest.mark.parametrize("name", ["cosine", "one cycle"])
def test_a_schedule_that_is_fitted_to_another_accumulation_keeps_its_place(name, tmp_path):
    def rates(group, epochs, **options):
        def make(optimizer):
            updates = 4 * STEPS // group
            return LENGTHENED[name](optimizer, updates if name == "cosine" else updates // STEPS)

        return run(make, epochs, gradient_accumulation_steps=group, scheduler_interval="step", **options)

    rates(1, 2, checkpoint=tmp_path)
    assert rates(2, 4, checkpoint=tmp_path)["learning_rate"][2:] == approx(rates(2, 4)["learning_rate"][2:])


def test_a_callbacks_cuts_that_a_new_schedule_replaces_are_named(tmp_path):
    def leg(length, epochs):
        cuts = rf.callbacks.ReduceLROnPlateau("loss", patience=0, min_delta=9)
        run(
            lambda optimizer: schedulers.PolynomialLR(optimizer, length),
            epochs,
            callbacks=[cuts],
            checkpoint=tmp_path,
        )

    leg(4, 2)
    leg(4, 3)
    with pytest.warns(rf.DataWarning, match="a callback had changed rates"):
        leg(6, 4)


def test_another_switch_of_the_optimizer_is_named(tmp_path):
    def leg(epochs, amsgrad):
        optimizer = lambda weights, lr: torch.optim.Adam(weights, lr, amsgrad=amsgrad)  # noqa: E731
        run(
            lambda made: schedulers.PolynomialLR(made, epochs),
            epochs,
            optimizer=optimizer,
            checkpoint=tmp_path,
        )

    leg(2, False)
    with pytest.warns(rf.DataWarning, match="began with amsgrad=False"):
        leg(3, True)
