"""Weights go between models that differ only in what is compiled or made parallel."""

from collections import OrderedDict
from itertools import product

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

import rowfeed as rf
from rowfeed.train.output.saved import save_model
from rowfeed.train.output.weights import load_plain_state, plain_state
from tests.training import batched, tensors, weights


def compiled(module):
    return torch.compile(module, backend="eager")


WRAPS = [lambda module: module, compiled, nn.DataParallel, lambda module: compiled(nn.DataParallel(module))]


class Halved(nn.Linear):
    """Its first version stored the weight doubled."""

    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata.get("version", 1) < 2:
            state[f"{prefix}weight"] = state[f"{prefix}weight"] / 2
        super()._load_from_state_dict(state, prefix, metadata, *rest)


def nested(wrap, seed, name="layer"):
    torch.manual_seed(seed)
    inner = nn.Sequential(OrderedDict({name: wrap(Halved(4, 3)), "norm": nn.BatchNorm1d(3)}))
    return wrap(nn.Sequential(wrap(inner), nn.Linear(3, 1)))


@pytest.mark.parametrize("name", ["layer", "module"])
@pytest.mark.parametrize("file", ["model.safetensors", "model.pt"])
def test_a_saved_model_loads_however_either_is_wrapped(file, name, tmp_path):
    for saved, loaded in product(WRAPS, WRAPS):
        model = nested(saved, 0, name)
        assert list(plain_state(model)) == list(nested(WRAPS[0], 0, name).state_dict())
        save_model(model, tmp_path / file)
        assert torch.equal(
            weights(rf.load(tmp_path / file, model=nested(loaded, 1, name))[0]), weights(model)
        )


def test_a_file_with_the_wrappers_in_its_keys_loads(tmp_path):
    save_model(nested(WRAPS[0], 0), file := tmp_path / "model.safetensors")
    with safe_open(file, "pt") as opened:
        metadata = opened.metadata()
    for saved, loaded in product(WRAPS, WRAPS):
        save_file((model := nested(saved, 0)).state_dict(), file, metadata)
        assert torch.equal(weights(rf.load(file, model=nested(loaded, 1))[0]), weights(model))


def test_a_state_shares_memory_and_keeps_its_modules_versions():
    for saved, loaded in product(WRAPS, WRAPS):
        old = nested(saved, 0)
        layer = next(module for module in old.modules() if isinstance(module, Halved))
        layer._version = 1
        assert plain_state(old)["0.layer.weight"].data_ptr() == layer.weight.data_ptr()
        load_plain_state(new := nested(loaded, 1), plain_state(old))
        assert torch.equal(plain_state(new)["0.layer.weight"], layer.weight / 2)


def test_missing_weights_are_refused_unless_that_is_allowed():
    model, state = nn.Sequential(nn.Linear(1, 1), compiled(nn.Linear(1, 1))), {"1.bias": torch.ones(1)}
    with pytest.raises(RuntimeError, match="Missing key"):
        load_plain_state(model, state)
    load_plain_state(model, state, strict=False)
    assert plain_state(model)["1.bias"].item() == 1


def test_early_stopping_restores_a_compiled_part():
    def trained(wrap, **options):
        torch.manual_seed(0)
        model = nn.Sequential(wrap(Halved(4, 1)))
        rf.fit(model, batched(*tensors(32)), verbose=False, **options)
        return weights(model)

    stopping = rf.callbacks.EarlyStopping("epoch", mode="min", patience=2)
    assert torch.equal(trained(compiled, epochs=3, callbacks=[stopping]), trained(WRAPS[0], epochs=1))
