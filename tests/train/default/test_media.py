import numpy as np
import pytest
import torch
from PIL import Image

import rowfeed as rf
from rowfeed.train.output.saved import save_model

ROWS = 400
COLUMNS = {"image": "photo", "text": "title", "sequences": ["seen"], "label": "price", "size": 16}


@pytest.fixture(scope="module")
def listings(tmp_path_factory):
    """Each of five inputs adds 0 or 1,000 to the price."""
    folder, random, lines = tmp_path_factory.mktemp("listings"), np.random.default_rng(0), []
    for colour in ("red", "blue"):
        Image.new("RGB", (20, 20), colour).save(folder / f"{colour}.png")
    for bits in random.integers(2, size=(ROWS, 5)):
        choices = [("red.png", "blue.png"), (5000.5, 9000.5), ("Oslo", "Rome"), ("old hut", "new villa")]
        cells = [pair[bit] for pair, bit in zip([*choices, ("a b", "c d")], bits, strict=True)]
        lines.append(",".join(map(str, [*cells, 1000.5 * bits.sum()])))
    (folder / "listings.csv").write_text("\n".join(["photo,area,city,title,seen,price", *lines, ""]))
    return folder / "listings.csv"


@pytest.mark.long
def test_every_input_beside_a_picture_is_learnt_from_and_the_model_loads_again(listings, tmp_path):
    data = rf.read_csv(listings, **COLUMNS)
    torch.manual_seed(0)
    model = rf.models.default(data)
    rf.fit(model, data, epochs=6, learning_rate=0.003, verbose=False)
    outputs = rf.predict(model, data)
    # One input that was ignored would leave an error of 500.
    assert (outputs - data[:][1]).square().mean().sqrt() < 300
    save_model(model, tmp_path / "model.safetensors")
    loaded, schema = rf.load(tmp_path)
    assert torch.equal(rf.predict(loaded, rf.read_csv(listings, like=schema)), outputs)


@pytest.mark.parametrize(
    "others",
    [{"features": ["city"]}, {"features": ["area"]}, {"text": "title", "drop": ["area", "city", "seen"]}],
)
def test_a_picture_goes_with_any_one_other_column(listings, others):
    data = rf.read_csv(listings, image="photo", label="price", size=4, **others)
    assert data.schema.num_features == len(data.schema.numbers)
    x, y = data[:3]
    assert rf.models.default(data)(x).shape == y.shape


def test_a_map_may_change_the_size_of_the_picture_and_the_scale_of_the_numbers(listings):
    def changed(batch):
        x, y = batch
        return x | {"pixel_values": x["pixel_values"][..., :8, :8], "numeric": x["numeric"] * 1e6}, y

    data = rf.read_csv(listings, **COLUMNS).map(changed)
    model = rf.models.default(data)
    assert type(model).__name__ == "MediaMLP"
    assert model.inputs(data[:50][0]["numeric"]).abs().max() < 2


def test_a_transform_of_the_picture_leaves_the_other_inputs_to_the_model(listings):
    def thumbnail(x):
        pixels = torch.from_numpy(np.array(x["pixel_values"].resize((8, 8))))
        return x | {"pixel_values": pixels.permute(2, 0, 1) / 255}

    data = rf.read_csv(listings, **COLUMNS, transform=thumbnail).subset(slice(40))
    model = rf.models.default(data)
    assert type(model).__name__ == "MediaMLP"
    assert rf.predict(model, data).shape == (40,)


def test_a_mix_and_a_stream_get_the_same_model(listings):
    data = rf.read_csv(listings, **COLUMNS)
    mixed = rf.mix([data, rf.read_csv(listings, like=data, streaming=True)])
    model, (x, y) = rf.models.default(mixed), next(iter(rf.Loader(mixed, 8)))
    assert model.arguments == rf.models.default(data).arguments
    assert model(x).shape == y.shape


def test_windows_say_how_to_leave_the_picture_out(listings):
    data = rf.read_csv(listings, image="photo", features=["area"], label="price")
    with pytest.raises(TypeError, match='name "photo" in drop='):
        data.windows(past=2, future=1)
