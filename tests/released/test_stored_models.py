"""Pinned for good: the checkpoints and models that release 0.1.0 stored still work."""

import lzma
import pkgutil

import pytest
import torch

import rowfeed as rf
from tests.released.networks import weights_of
from tests.released.recorded import FIXTURES, recorded
from tests.released.rows import COUNT, record
from tests.released.snapshots import assert_same, snapshot
from tests.released.trained import PICKLED, RUNS, SAVED, STEPS, STEPS_BEFORE_THE_STOP, Steps, fit

MODELS = FIXTURES / "models"


def unpack(name, path):
    path.write_bytes(lzma.decompress((MODELS / name).read_bytes()))


def check_model(model, schema, trained, facts):
    assert schema.to_json() == facts["schema"]
    predictions = rf.predict(model, trained.training.open_like(schema))
    assert_same(snapshot(predictions), facts["predictions"], max(1e-4, trained.training.tolerance / 10))
    with pytest.raises(rf.DataError, match="like="):
        rf.predict(model, trained.other.open())


def load_whole(path):
    return torch.load(path, weights_only=False)


def load_weights_only(path):
    """A user allows each class by the name that the file has for it."""
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(pkgutil.resolve_name(name), name) for name in names]):
        return torch.load(path, weights_only=True)


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_resumes_to_the_weights_of_an_unbroken_run(name, tmp_path):
    unpack(f"{name}_checkpoint.pt.xz", tmp_path / "checkpoint.pt")
    data, steps, facts = RUNS[name].training.open(), Steps(), recorded("checkpoints")[name]
    model = RUNS[name].build(data.schema)
    history = fit(model, data, checkpoint=tmp_path, callbacks=[steps])
    assert steps.count == STEPS - STEPS_BEFORE_THE_STOP
    assert_same(snapshot(weights_of(model)), facts["weights"], 1e-4)
    assert history["loss"] == pytest.approx(facts["loss"], rel=1e-4)


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_model_predicts_as_it_did(name, tmp_path):
    trained, facts = SAVED[name], recorded("saved_models")[name]
    unpack(f"{name}.safetensors.xz", tmp_path / "model.safetensors")
    fresh = trained.build and trained.build(rf.Schema.from_json(facts["schema"]))
    check_model(*rf.load(tmp_path, model=fresh), trained, facts)


@pytest.mark.parametrize("load", [load_whole, load_weights_only])
@pytest.mark.parametrize("name", PICKLED)
def test_a_model_from_torch_save_predicts_as_it_did(name, load):
    model = load(MODELS / f"{name}.pt")
    check_model(model, model.rowfeed_provenance.schema, PICKLED[name], recorded("pickled_models")[name])


@pytest.mark.parametrize("name", ["table", "table_with_encoder"])
def test_a_model_from_torch_save_encodes_records(name):
    predictions = rf.predict(load_whole(MODELS / f"{name}.pt"), [record(row) for row in range(COUNT)])
    assert_same(snapshot(predictions), recorded("pickled_models")[name]["predictions"], 1e-4)
