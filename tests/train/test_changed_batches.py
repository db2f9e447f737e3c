"""`models.default` after a transform, a map or a `collate_fn`."""

import os
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import rowfeed as rf
from tests.training import weights

FIXTURES = Path(__file__).parent / "fixtures"
ROWS = 600


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Sorted by `size`, of whose logarithm `price` is a power. `kind` moves the price too."""
    chance = np.random.default_rng(0)
    exponents, kinds = np.sort(chance.uniform(5, 20, ROWS)), chance.integers(3, size=ROWS)
    lines = [
        f"{np.exp(exponent):.6g},{chance.normal():.3f},{'abc'[kind]},{'uv'[row % 2]},"
        f"{np.exp(exponent / 3 + 2 * (kind == 1)):.6g}\n"
        for row, (exponent, kind) in enumerate(zip(exponents, kinds, strict=True))
    ]
    path = tmp_path_factory.mktemp("changed") / "table.csv"
    path.write_text("size,noise,kind,side,price\n" + "".join(lines))
    return path


def numbers(x):
    return torch.stack([x["numeric"][..., 0].log(), x["numeric"][..., 1]], -1)


def logged(x):
    return x | {"numeric": numbers(x)}


def one_hot(x):
    return torch.nn.functional.one_hot(x["categorical"][:, 0], 5)


def mapping(change):
    return lambda batch: (change(batch[0]), batch[1].log())


def collate(samples):
    return mapping(logged)(default_collate(samples))


def log_price(data):
    return data.map(mapping(lambda x: x))


def assert_learnt(data, folder, val=None):
    torch.manual_seed(0)
    model, val = rf.models.default(data), val or data
    history = rf.fit(model, data, val, epochs=6, learning_rate=0.003, checkpoint=folder, verbose=False)
    assert history["val_r2"][-1] > 0.95
    assert torch.equal(rf.predict(rf.load(folder)[0], val), rf.predict(model, val))


CHANGES = {
    "scaled": logged,
    "one tensor": lambda x: torch.cat([numbers(x), one_hot(x)], 1),
    "fewer columns": lambda x: {"numeric": numbers(x)[:, :1], "categorical": x["categorical"][:, :1]},
    "other keys": lambda x: {"x": numbers(x)[:, 0], "more": {"kinds": x["categorical"].flip(1)}, "note": "a"},
    "a tuple": lambda x: (numbers(x).double(), x["categorical"]),
    "other codes": lambda x: logged(x) | {"categorical": x["categorical"] * 7 + 100},
}


@pytest.mark.long
@pytest.mark.parametrize("change", CHANGES)
def test_what_a_map_gives_is_learnt(change, table, tmp_path):
    assert_learnt(rf.read_csv(table, label="price").map(mapping(CHANGES[change])), tmp_path)


KINDS = {
    "transform": lambda path: log_price(rf.read_csv(path, label="price", transform=logged)),
    "stream": lambda path: rf.read_csv(path, label="price", streaming=True).map(mapping(logged)),
    "mix": lambda path: rf.mix([rf.read_csv(path, label="price").map(mapping(logged))] * 2),
    "loader": lambda path: rf.Loader(rf.read_csv(path, label="price"), shuffle=True, collate_fn=collate),
}


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_data_is_looked_into(kind, table, tmp_path):
    assert_learnt(KINDS[kind](table), tmp_path)


def test_a_stock_loaders_collate_fn_counts(table, tmp_path):
    data = rf.read_csv(table, label="price")
    assert_learnt(
        DataLoader(data, 32, True, collate_fn=collate), tmp_path, DataLoader(data, 32, collate_fn=collate)
    )


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_is_judged_by_its_first_rows_and_keeps_them(table):
    read, write = os.pipe()
    with open(write, "wb") as pipe:
        pipe.write(table.read_bytes())
    stream = rf.read_csv(f"/dev/fd/{read}", label="price", streaming=True).map(mapping(logged))
    os.close(read)
    model = rf.models.default(stream)
    ((x, y),) = rf.Loader(stream, 1000)
    assert len(y) == ROWS
    assert model.inputs(x["numeric"]).std(0).tolist() == pytest.approx([1, 1], abs=0.01)
    assert model.outputs.shift.item() == pytest.approx(y.mean().item(), abs=0.01)


@pytest.mark.parametrize("streaming", [False, True])
def test_all_ranks_get_one_scaling_and_nothing_moves(streaming, table, monkeypatch):
    def noisy(x):
        return logged(x) | {"noise": torch.rand(1) + random.random()}

    loader = rf.Loader(rf.read_csv(table, label="price", transform=noisy, streaming=streaming), shuffle=True)
    next(iter(loader))
    state, buffers = loader.state_dict(), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        torch.manual_seed(rank)
        drawn = random.getstate()
        buffers.append(torch.cat([*rf.models.default(loader).buffers()]))
        assert random.getstate() == drawn
    assert torch.equal(*buffers)
    assert loader.state_dict() == state


def test_an_outlier_that_a_map_clips_sets_no_scale(write):
    lines = "".join(f"{10**12 if row == 77 else row % 10}.5,{row % 2}\n" for row in range(50_000))
    data = rf.read_csv(write(f"a,y\n{lines}"), label="y").map(lambda batch: (batch[0].clamp(0, 10), batch[1]))
    assert rf.models.default(data).inputs.scale.item() == pytest.approx(1 / 2.87, rel=0.1)


@pytest.mark.parametrize(
    ("label", "change", "shape"),
    [
        ("price", lambda y: torch.stack([y, y.log()], 1), (2,)),
        ("kind", lambda y: y + 2, (5,)),
        ("kind", lambda y: torch.nn.functional.one_hot(y, 4).float(), (4,)),
    ],
)
def test_the_outputs_suit_the_changed_labels(label, change, shape, table):
    data = rf.read_csv(table, label=label).map(lambda batch: (batch[0], change(batch[1])))
    model = rf.models.default(data)
    rf.fit(model, data, verbose=False)
    assert rf.predict(model, data).shape == (ROWS, *shape)


@pytest.mark.parametrize(
    "change",
    [lambda x: x["input_ids"], lambda x: {"mask": x["attention_mask"].bool(), "words": x["input_ids"]}],
)
def test_tokens_are_found_under_any_name(change, write):
    lines = "dog bites man today\tusual\nso man bites dog at last\tnews\n" * 80
    data = rf.read_text(write(lines, "a.txt"), label=-1).map(lambda batch: (change(batch[0]), batch[1]))
    torch.manual_seed(0)
    model = rf.models.default(data)
    assert rf.fit(model, data, data, epochs=3, learning_rate=0.01, verbose=False)["val_accuracy"][-1] == 1
    assert model.text is not None
    with torch.no_grad():
        model.eval()
        torch.testing.assert_close(model(data[[0]][0])[0], model(data[[0, 1]][0])[0])


def test_pictures_in_a_dict_get_a_cnn(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((40, 8, 8), np.float32))
    np.save(tmp_path / "y.npy", np.arange(40) % 2)
    data = rf.read_npy(tmp_path / "x.npy", label=tmp_path / "y.npy")
    data = data.map(lambda batch: ({"pixels": batch[0] * 1000}, batch[1]))
    model = rf.models.default(data)
    assert model.inputs.scale.item() == pytest.approx(12**0.5 / 1000, rel=0.1)
    assert (type(model).__name__, rf.predict(model, data).shape) == ("CNN", (40, 2))


def test_a_data_set_of_ones_own_is_seen_through_collate_fn():
    samples = [(torch.tensor([float(row)]), row % 2) for row in range(100)]
    loader = DataLoader(
        samples,
        10,
        collate_fn=lambda rows: (
            torch.stack([x.repeat(3) for x, _ in rows]),
            torch.tensor([y for _, y in rows]),
        ),
    )
    assert rf.predict(rf.models.default(loader), loader).shape == (100, 2)


def test_batches_that_are_no_pairs_are_named(table):
    data = rf.read_csv(table, label="price")
    torch.manual_seed(0)
    with pytest.warns(rf.DataWarning, match="as the file has them"):
        model = rf.models.default(data.map(lambda batch: dict(zip("xy", batch, strict=True))))
    torch.manual_seed(0)
    assert torch.equal(weights(model), weights(rf.models.default(data)))


def test_data_that_lacks_the_training_datas_map_is_warned_of(table, tmp_path):
    raw = rf.read_csv(table, label="price")
    data = raw.map(mapping(logged))
    rf.fit(rf.models.default(data), data, checkpoint=tmp_path, verbose=False)
    model, _ = rf.load(tmp_path)
    for use in (
        lambda: rf.predict(model, raw),
        lambda: rf.predict(model, raw.records([0])),
        lambda: rf.evaluate(model, raw),
        lambda: rf.fit(model, data, raw, verbose=False),
    ):
        with pytest.warns(rf.DataWarning, match="same transform"):
            use()


def test_a_transform_that_only_augments_need_not_come_again(table):
    raw = rf.read_csv(table, label="price")
    model = rf.models.default(
        raw.with_transform(lambda x: x | {"numeric": x["numeric"] + torch.randn(2) / 10})
    )
    with warnings.catch_warnings(action="error"):
        assert rf.predict(model, raw).shape == (ROWS,)


def test_a_stored_model_with_its_own_inputs_still_gives_its_outputs():
    """The fixture is a default model for `CHANGES["other keys"]`, with hidden layers of 4."""
    model, _ = rf.load(FIXTURES / "mlp-1-inputs.safetensors")
    x = {"x": torch.tensor([9.0]), "more": {"kinds": torch.tensor([[2, 3]])}}
    assert model(x).item() == pytest.approx(4.48376, abs=1e-4)
    assert model.rowfeed_provenance.changed_inputs
