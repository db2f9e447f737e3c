"""Trains and stores the models and checkpoints."""

import shutil
from contextlib import suppress
from pathlib import Path

import torch

import rowfeed as rf
from tests.released.networks import weights_of
from tests.released.recorded import FIXTURES, store
from tests.released.recording.frozen_inputs import pack
from tests.released.snapshots import snapshot
from tests.released.trained import PICKLED, RUNS, SAVED, STEPS_BEFORE_THE_STOP, Steps, Stopped, fit

_FOLDER = FIXTURES / "models"


def record_models():
    _FOLDER.mkdir()
    store("saved_models", {name: _saved(name, trained) for name, trained in SAVED.items()})
    store("pickled_models", {name: _pickled(name, trained) for name, trained in PICKLED.items()})
    store("checkpoints", {name: _checkpoint(name, trained) for name, trained in RUNS.items()})


def _untrained(trained):
    torch.manual_seed(0)
    data = trained.training.open()
    model = trained.build(data.schema) if trained.build else rf.models.default(data)
    for weight in model.parameters():
        if weight.numel() > 2000:
            # A default model has up to 4 MB of weights. A fixed pattern packs into almost nothing.
            pattern = (torch.arange(weight.numel()) * 37 % 101 - 50) / 512
            weight.requires_grad_(False).copy_(pattern.view_as(weight))
    return model, data


def _facts(model, data):
    return {"schema": data.schema.to_json(), "predictions": snapshot(rf.predict(model, data))}


def _saved(name, trained):
    model, data = _untrained(trained)
    fit(model, data, checkpoint=f"saved/{name}")
    pack(Path(shutil.copy(f"saved/{name}/model.safetensors", _FOLDER / f"{name}.safetensors")))
    return _facts(model, data)


def _pickled(name, trained):
    model, data = _untrained(trained)
    fit(model, data)
    if trained.encodes_records:
        rf.predict(model, data.records([0]))
    torch.save(model, _FOLDER / f"{name}.pt")
    return _facts(model, data)


def _checkpoint(name, trained):
    with suppress(Stopped):
        steps = Steps(STEPS_BEFORE_THE_STOP)
        fit(*_untrained(trained), checkpoint=f"runs/{name}", checkpoint_every=1, callbacks=[steps])
    pack(Path(shutil.copy(f"runs/{name}/checkpoint.pt", _FOLDER / f"{name}_checkpoint.pt")))
    unbroken, data = _untrained(trained)
    history = fit(unbroken, data)
    return {"weights": snapshot(weights_of(unbroken)), "loss": history["loss"]}
