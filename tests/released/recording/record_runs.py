"""Stores runs of the default model. Alone: `python -m tests.released.recording.record_runs`, with 0.1.0."""

import os
import shutil
import signal
import sys
import warnings
from contextlib import chdir, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

import rowfeed as rf
from tests.released.recorded import store
from tests.released.recording.frozen_inputs import pack
from tests.released.resuming import started
from tests.released.resuming.started import COMMANDS, FIT_STOP, MORE_EPOCHS, RUNS

_LIVE_UNITS = 16
_default = rf.models.default


def record_runs():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with (
        TemporaryDirectory() as scratch,
        chdir(scratch),
        started.on_the_cpu(),
        patch.object(rf.models, "default", _mostly_zero),
    ):
        started.write_tables()
        facts = {name: _broken_off(name, command) for name, command in COMMANDS.items()}
        facts |= {"more_epochs": _more_epochs(), "fit": _fit()}
        store("default_runs", facts | {"dropout_draws": started.dropout_draws()})


@torch.no_grad()
def _mostly_zero(data):
    """The release's model, from first weights that pack well: a unit at zero gets no gradient."""
    model = _default(data)
    linear = [layer for layer in model.layers if isinstance(layer, torch.nn.Linear)]
    for layer, following in pairwise(linear):
        for unused in (
            layer.weight[_LIVE_UNITS:],
            layer.bias[_LIVE_UNITS:],
            following.weight[:, _LIVE_UNITS:],
        ):
            unused.zero_()
    if model.text:
        model.text.table.weight.zero_()
    return model


def _ctrl_c_at(stop):
    return started.after_each_update(lambda number: number == stop and signal.raise_signal(signal.SIGINT))


def _broken_off(name, command):
    with _ctrl_c_at(command.stop):
        assert started.train(command.arguments, "run").code
    _keep_start(name, "run", within_an_epoch=True)
    facts = _finished(name, command.arguments, name)
    return facts | {"updates": facts["updates"] - command.stop}


def _more_epochs():
    _keep_start("more_epochs", shutil.copytree("defaults", "run"), within_an_epoch=False)
    return _finished("more_epochs", MORE_EPOCHS, "defaults")


def _finished(name, arguments, folder):
    updates = []
    with started.after_each_update(updates.append):
        printed = started.train(arguments, folder).json
    return _keep_end(name, folder) | {"updates": len(updates), "printed": started.unmeasured(printed)}


def _fit():
    torch.manual_seed(0)
    with _ctrl_c_at(FIT_STOP), suppress(KeyboardInterrupt):
        started.fit("run")
    _keep_start("fit", "run", within_an_epoch=True)
    torch.manual_seed(0)
    updates = []
    with started.after_each_update(updates.append):
        started.fit("fit")
    return _keep_end("fit", "fit") | {"updates": len(updates) - FIT_STOP}


def _keep_start(name, folder, *, within_an_epoch):
    position = torch.load(Path(folder, "checkpoint.pt"))["ranks"][0]["position"]
    assert bool(position["step"]) == within_an_epoch
    for path in list(shutil.copytree(folder, RUNS / name).iterdir()):
        pack(path)
    shutil.rmtree(folder)


def _keep_end(name, folder):
    pack(Path(shutil.copy(Path(folder, "model.safetensors"), RUNS / f"{name}.safetensors")))
    return {"history": started.history_in(folder)}


def main():
    if RUNS.exists():
        sys.exit(f"{RUNS} exists. To record it again with the release, delete it first.")
    warnings.simplefilter("ignore", rf.DataWarning)
    torch.set_num_threads(1)
    with TemporaryDirectory() as cache:
        os.environ["ROWFEED_CACHE"] = cache
        record_runs()


if __name__ == "__main__":
    main()
