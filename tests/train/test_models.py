import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import rowfeed as rf
from tests.training import batched, network, tensors, weights, write_shop

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
FIXTURES = Path(__file__).parent / "fixtures"


def learnt(data, folder, epochs=10):
    """The validation figures of a default model, which must also come back whole from its folder."""
    torch.manual_seed(0)
    train, val = data.split(0.8, 0.2)
    model = rf.models.default(train)
    history = rf.fit(model, train, val, epochs=epochs, learning_rate=0.003, checkpoint=folder / "run")
    loaded, schema = rf.load(folder / "run")
    assert schema == train.schema
    assert torch.equal(rf.predict(loaded, val), rf.predict(model, val))
    return history.last


@pytest.mark.long
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"one_hot": True}])
def test_a_target_in_the_hundreds_of_thousands(options, tmp_path):
    data = rf.read_csv(write_shop(tmp_path / "a.csv", 400), label="price", drop=["id", "sold"], **options)
    assert learnt(data, tmp_path)["val_r2"] > 0.95


def test_a_target_that_a_map_has_changed(tmp_path):
    data = rf.read_csv(write_shop(tmp_path / "a.csv", 400), label="price", drop=["id", "sold"])
    assert learnt(data.map(lambda batch: (batch[0], batch[1].log())), tmp_path)["val_r2"] > 0.9


def test_categories_alone_with_sample_weights(write, tmp_path):
    lines = [
        f"{kind},{answer},{weight}\n" for kind, answer, weight in ["ay9", "an1", "an1", "bn9", "by1", "by1"]
    ]
    data = rf.read_csv(write("kind,answer,w\n" + "".join(lines * 40)), label="answer", sample_weight="w")
    learnt(data, tmp_path)
    assert rf.predict(rf.load(tmp_path / "run")[0], [{"kind": "a"}, {"kind": "b"}]).argmax(1).tolist() == [
        1,
        0,
    ]


def test_text_in_which_only_the_order_of_words_tells(write, tmp_path):
    lines = ["dog bites man today\tusual\n", "so man bites dog\tnews\n", "so dog bites man\tusual\n"]
    lines += ["man bites dog today\tnews\n"]
    assert (
        learnt(rf.read_text(write("".join(lines * 40), "a.txt"), label=-1), tmp_path, 4)["val_accuracy"] == 1
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "network"),
    [((12, 12, 3), "u1", "CNN"), ((3, 12, 12), "f8", "CNN"), ((12, 12), "i2", "CNN"), ((5,), "f2", "MLP")],
)
def test_arrays_of_any_shape_and_type(shape, dtype, network, tmp_path):
    random = np.random.default_rng(0)
    y = random.integers(2, size=160)
    x = random.uniform(100, 150, (160, *shape))
    x[y == 1, :2] += 60
    np.save(tmp_path / "x.npy", x.astype(dtype))
    np.save(tmp_path / "y.npy", y)
    data = rf.read_npy(tmp_path / "x.npy", label=tmp_path / "y.npy")
    assert learnt(data, tmp_path, 4)["val_accuracy"] > 0.9
    assert type(rf.models.default(data.schema)).__name__ == network


def test_data_without_a_label_is_refused(write):
    with pytest.raises(ValueError, match="label="):
        rf.models.default(rf.read_csv(write("a,b\n1.5,2\n2.5,4\n")))


def test_a_model_of_ones_own_is_passed_to_load(tmp_path):
    def tied(seed):
        model = torch.nn.Sequential(network(4, seed=seed), network(4), network())
        model[1][0].weight = model[0][0].weight
        return model

    model = tied(0)
    history = rf.fit(model, batched(*tensors()), checkpoint=tmp_path)
    assert json.loads((tmp_path / "history.json").read_text()) == history
    assert torch.equal(weights(rf.load(tmp_path, model=tied(1))[0]), weights(model))
    with pytest.raises(ValueError, match=r'"Sequential".*model='):
        rf.load(tmp_path)
    with pytest.raises(ValueError, match="do not fit"):
        rf.load(tmp_path, model=network())


def test_a_folder_without_a_model_of_this_format_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="--out"):
        rf.load(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"something else")
    with pytest.raises(rf.DataError, match="damaged"):
        rf.load(tmp_path)
    save_file({"bias": torch.zeros(1)}, tmp_path / "model.safetensors", {"rowfeed": '{"format": 3}'})
    with pytest.raises(rf.DataError, match="format 3"):
        rf.load(tmp_path)


def test_models_of_format_1_still_give_their_outputs():
    model, schema = rf.load(FIXTURES / "mlp-1.safetensors")
    outputs = rf.predict(model, [{"size": -9, "colour": "blue", "note": "good not new"}])
    assert schema.classes == ["no", "yes"]
    assert outputs[0].tolist() == pytest.approx([0.73330, -0.12726], abs=1e-4)
    model, _ = rf.load(FIXTURES / "cnn-1.safetensors")
    assert model(torch.arange(192, dtype=torch.uint8).reshape(1, 8, 8, 3)).item() == pytest.approx(
        5.18542, abs=1e-4
    )


@pytest.mark.parametrize(
    ("shape", "y", "kind", "output"),
    [
        ((5,), torch.arange(100) // 49 * (torch.arange(100) != 99), "MLP", (3,)),
        ((1, 8, 8), torch.arange(100.0), "CNN", ()),
        ((5,), torch.eye(4).long().repeat(25, 1), "MLP", (4,)),
    ],
)
def test_a_data_set_of_ones_own_gets_a_model(shape, y, kind, output):
    x = torch.randn(100, *shape, generator=torch.Generator().manual_seed(0))
    model = rf.models.default(torch.utils.data.TensorDataset(x, y))
    assert (type(model).__name__, model(x).shape[1:]) == (kind, output)


def test_a_generator_is_told_to_bring_a_model():
    with pytest.raises(ValueError, match="Module of your own"):
        rf.models.default(rf.from_generator(lambda: iter([(1.0, 0)])))


def test_a_table_that_a_map_has_narrowed(write):
    data = rf.read_csv(write("a,b,y\n1.5,2,0\n2.5,4,1\n"), label="y", task="classification")
    data = data.map(lambda batch: (batch[0][:, :1], batch[1]))
    assert rf.predict(rf.models.default(data), data).shape == (2, 2)


def test_a_model_saved_under_torchs_suffix_is_read_by_torch_too(tmp_path):
    model, path = network(), tmp_path / "best.pt"
    rf.fit(model, batched(*tensors()), callbacks=[rf.callbacks.ModelCheckpoint(path)])
    fresh = network(seed=1)
    fresh.load_state_dict(torch.load(path, weights_only=True))
    assert torch.equal(weights(fresh), weights(model))
    assert torch.equal(weights(rf.load(path, model=network(seed=1))[0]), weights(model))
