"""Pinned for good: a run of the default model that release 0.1.0 started goes on by that release's recipe."""

import lzma
import warnings
from pathlib import Path

import pytest
import safetensors.torch
import torch

import rowfeed as rf
from tests.released.recorded import recorded
from tests.released.resuming import started
from tests.released.resuming.started import COMMANDS, MORE_EPOCHS, RUNS
from tests.released.snapshots import assert_same, snapshot


@pytest.fixture(autouse=True)
def among_the_inputs(tmp_path, monkeypatch):
    if started.dropout_draws() != recorded("default_runs")["dropout_draws"]:
        pytest.skip("this build of torch draws other dropout masks than the recorded runs had")
    monkeypatch.chdir(tmp_path)
    started.write_tables()
    with started.on_the_cpu(), warnings.catch_warnings(action="ignore", category=rf.DataWarning):
        yield


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    """With the fixture above, this spares writing the big inputs."""
    monkeypatch.setenv("ROWFEED_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def updates():
    numbers = []
    with started.after_each_update(numbers.append):
        yield numbers


def unpacked(name):
    folder = Path("run")
    folder.mkdir()
    for packed in (RUNS / name).iterdir():
        (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return folder


def check_figures(found, expected):
    assert_same(snapshot(started.unmeasured(found)), snapshot(expected), 1e-4)


def check_weights(found, name):
    expected = safetensors.torch.load(lzma.decompress((RUNS / f"{name}.safetensors.xz").read_bytes()))
    torch.testing.assert_close(dict(found), expected, rtol=0, atol=1e-4)


def check_command(name, arguments, updates):
    folder, facts = unpacked(name), recorded("default_runs")[name]
    printed = started.train(arguments, folder).json
    assert len(updates) == facts["updates"]
    check_weights(safetensors.torch.load_file(folder / "model.safetensors"), name)
    check_figures(started.history_in(folder), facts["history"])
    check_figures(printed, facts["printed"])


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_ends_as_the_unbroken_run_did(name, updates):
    check_command(name, COMMANDS[name].arguments, updates)


def test_a_finished_run_goes_on_with_more_epochs_as_it_did(updates):
    check_command("more_epochs", MORE_EPOCHS, updates)


def test_the_same_call_of_fit_ends_as_the_unbroken_run_did(updates):
    facts = recorded("default_runs")["fit"]
    model, history = started.fit(unpacked("fit"))
    assert len(updates) == facts["updates"]
    check_weights(model.state_dict(), "fit")
    check_figures(history, facts["history"])
