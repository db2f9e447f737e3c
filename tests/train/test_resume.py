import errno
import multiprocessing
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import rowfeed as rf
from tests.sources import numbered
from tests.train.resuming import AtStep, Crash, fresh_model, train
from tests.training import batched, network, read_rows, tensors, untimed, weights

FIXTURES = Path(__file__).parent / "fixtures"
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def assert_same(run, expected):
    assert torch.equal(weights(run[0]), weights(expected[0]))
    assert untimed(run[1]) == untimed(expected[1])


def pairs():
    x, y = tensors(41, classes=3)
    return TensorDataset(x[:, :3], y)


def samples():
    yield from pairs()


CASES = {
    "plain": lambda: {"metrics": ["f1", "auc"]},
    "accumulating": lambda: {"gradient_accumulation_steps": 4},
    "short epochs": lambda: {"steps_per_epoch": 4},
    "stock loader": lambda: {"data": DataLoader(pairs(), 8, shuffle=True)},
    "generator": lambda: {"data": rf.from_generator(samples), "batch_size": 8},
    "float16": lambda: {"mixed_precision": "float16"},
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_a_crash_at_any_step_changes_nothing(case, tmp_path):
    expected = train(**CASES[case]())
    for step in (2, 5, 6, 7, 8, 12):
        folder = tmp_path / str(step)
        with pytest.raises(Crash):
            train(folder, AtStep(step), checkpoint_every=1, **CASES[case]())
        model = fresh_model(seed=int((folder / "checkpoint.pt").exists()))
        assert_same(train(folder, model=model, **CASES[case]()), expected)


def test_nothing_is_replayed_and_a_finished_run_only_goes_on_for_more_epochs(tmp_path):
    with pytest.raises(Crash):
        train(tmp_path, AtStep(10), checkpoint_every=3)
    for epochs, steps in [(3, 9), (3, 0), (4, 6)]:
        counter = AtStep(0)
        run = train(tmp_path, counter, epochs=epochs)
        assert -counter.left == steps
        assert_same(run, train(epochs=epochs))


def test_a_hook_at_the_epochs_start_takes_effect_once(tmp_path):
    class Halve(rf.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            self.optimizer.param_groups[0]["lr"] /= 2

    with pytest.raises(Crash):
        train(tmp_path, Halve(), AtStep(9), checkpoint_every=1, scheduler=None)
    assert_same(train(tmp_path, Halve(), scheduler=None), train(None, Halve(), scheduler=None))


def test_the_batch_size_may_change_and_the_epoch_still_has_each_row_once(tmp_path):
    rows = []

    def step(model, batch):
        rows.extend(batch[0][:, 0].tolist())
        return model(batch[0]).mean()

    options = {"data": numbered(41), "val": None, "epochs": 1, "step": step, "callbacks": []}
    with pytest.raises(KeyboardInterrupt):
        stop = AtStep(2, lambda: signal.raise_signal(signal.SIGINT))
        train(tmp_path, batch_size=8, **options | {"callbacks": [stop]})
    train(tmp_path, batch_size=5, **options)
    assert sorted(rows) == list(range(41))


@pytest.mark.parametrize("hook", ["on_train_batch_end", "on_test_begin", "on_epoch_end"])
def test_ctrl_c_saves_and_then_interrupts(hook, tmp_path):
    callback = rf.callbacks.Callback()
    setattr(callback, hook, lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, callback)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    counter = AtStep(0)
    assert_same(train(tmp_path, counter), train())
    assert -counter.left == (17 if hook == "on_train_batch_end" else 12)


def forked(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_sigterm_saves_and_then_ends_the_process(tmp_path):
    expected = train()
    process = forked(lambda: train(tmp_path, AtStep(8, lambda: os.kill(os.getpid(), signal.SIGTERM))))
    process.join()
    assert process.exitcode == -signal.SIGTERM
    counter = AtStep(0)
    assert_same(train(tmp_path, counter), expected)
    assert -counter.left == 10


@pytest.mark.long
@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_twenty_kills_at_random_points_end_in_the_same_weights(tmp_path):
    def run(folder, *callbacks):
        logger = rf.callbacks.CSVLogger(tmp_path / "log.csv")
        return train(folder, logger, *callbacks, epochs=30, checkpoint_every=1 if folder else None)

    def run_until_killed(step, ready):
        # A process that got ahead of its killer waits for it, so that no run ends early.
        run(tmp_path / "run", AtStep(step, ready.set), AtStep(step + 4, lambda: time.sleep(60)))

    expected, chance = run(None), random.Random(0)
    for _ in range(20):
        ready, step = multiprocessing.get_context("fork").Event(), chance.randint(1, 4)
        process = forked(lambda step=step, ready=ready: run_until_killed(step, ready))
        assert ready.wait(60)
        time.sleep(chance.uniform(0, 0.03))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    counter = AtStep(0)
    assert_same(run(tmp_path / "run", counter), expected)
    assert 0 < -counter.left < 30 * 6 - 20
    assert [int(row["epoch"]) for row in read_rows(tmp_path / "log.csv")] == list(range(1, 31))
    assert not list((tmp_path / "run").glob(".*"))


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_write_that_fails_keeps_the_last_good_checkpoint(tmp_path):
    import resource

    def run_out_of_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        shrink = AtStep(8, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
        with pytest.raises(OSError, match="last good checkpoint") as raised:
            train(tmp_path, shrink, checkpoint_every=1)
        assert raised.value.errno == errno.EFBIG

    expected = train()
    process = forked(run_out_of_room)
    process.join()
    assert process.exitcode == 0
    assert not list(tmp_path.glob(".*"))
    assert_same(train(tmp_path), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 7}, "seed.*0.*7"),
        ({"data": numbered(42, classes=3)}, "41 rows.*42 rows"),
        ({"optimizer": torch.optim.SGD}, "Adam.*SGD"),
        ({"model": torch.nn.Linear(3, 3)}, "cannot go on"),
        ({"data": DataLoader(pairs(), 8)}, "another kind of loader"),
    ],
)
def test_another_run_is_refused(options, message, tmp_path):
    train(tmp_path, epochs=1)
    with pytest.raises(rf.DataError, match=message):
        train(tmp_path, **options)


def test_batches_that_are_skipped_by_count_must_keep_their_size(tmp_path):
    with pytest.raises(Crash):
        train(tmp_path, AtStep(3), data=DataLoader(pairs(), 8), checkpoint_every=1)
    with pytest.raises(rf.DataError, match="count of batches is 6, and this run's is 11"):
        train(tmp_path, data=DataLoader(pairs(), 4))


class RunsCode:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_checkpoint_that_is_damaged_newer_or_holds_code_is_refused(tmp_path):
    train(tmp_path, epochs=1)
    path = tmp_path / "checkpoint.pt"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(rf.DataError, match="damaged"):
        train(tmp_path)
    torch.save({"format": 1, "model": RunsCode(tmp_path / "ran")}, path)
    with pytest.raises(rf.DataError, match="not a rowfeed checkpoint"):
        train(tmp_path)
    assert not (tmp_path / "ran").exists()
    torch.save({"format": 3}, path)
    with pytest.raises(rf.DataError, match="format 3"):
        train(tmp_path)


def test_a_state_that_could_not_be_loaded_is_refused_when_saving(tmp_path):
    callback = rf.callbacks.Callback()
    callback.state_dict = lambda: {"where": tmp_path}
    with pytest.raises(TypeError, match="callbacks/Callback/where"):
        train(tmp_path, callback)


def test_weights_that_are_nan_are_never_saved(tmp_path):
    def step(model, batch):
        return (0 * model(batch[0])).sqrt().mean()  # a loss of 0, with a gradient of NaN

    with pytest.raises(FloatingPointError, match="weights became NaN at step 1"):
        rf.fit(network(), batched(*tensors()), step=step, checkpoint=tmp_path, checkpoint_every=1)
    assert not list(tmp_path.iterdir())


def train_without_chance(folder, *callbacks, **options):
    """Random draws differ between builds of torch, so the stored run has none."""
    model = torch.nn.Linear(3, 3)
    torch.nn.utils.vector_to_parameters(torch.linspace(-0.1, 0.1, 12), model.parameters())
    data = numbered(41, classes=3)
    return train(folder, *callbacks, data=data, model=model, batch_size=8, metrics=["f1"], **options)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    """The fixture is from `train_without_chance(folder, AtStep(9), checkpoint_every=8)`."""
    shutil.copy(FIXTURES / "checkpoint-1.pt", tmp_path / "checkpoint.pt")
    counter = AtStep(0)
    _, history = train_without_chance(tmp_path, counter)
    assert -counter.left == 10
    assert history["loss"] == pytest.approx(train_without_chance(None)[1]["loss"], abs=1e-3)


@pytest.mark.parametrize("crash_at", [4, 5])
def test_a_stock_loader_with_its_own_generator_resumes_exactly(crash_at, tmp_path):
    def trained(folder, crash_at=None):
        model, steps = torch.nn.Linear(1, 1), iter(range(1, 10))
        torch.nn.utils.vector_to_parameters(torch.zeros(2), model.parameters())
        generator = torch.Generator().manual_seed(1)
        loader = torch.utils.data.DataLoader(torch.arange(6.0)[:, None], 2, True, generator=generator)

        def step(model, x):
            if next(steps) == crash_at:
                raise KeyError
            return (model(x) - x).square()

        rf.fit(model, loader, epochs=3, step=step, checkpoint=tmp_path / folder, checkpoint_every=1)
        return model.weight

    with pytest.raises(KeyError):
        trained("broken", crash_at)
    assert torch.equal(trained("broken"), trained("whole"))
