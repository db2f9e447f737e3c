"""Predicted masks."""

import csv

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import rowfeed as rf
from tests.schema.masks.drawn import COLOURS, drawn, listed, painted, read, shapes


def knowing(data, outputs=3):
    """It tells the class of `painted` pixels, and has been through `fit`."""
    model = nn.Conv2d(3, outputs, 1)
    with torch.no_grad():
        weights = torch.tensor([[0.0, 0, 0], [9, 0, -9], [0, 9, -9]])
        model.weight[..., 0, 0] = weights if outputs == 3 else weights.sum(0)
        model.bias[:] = torch.tensor([3.5, 0, 0] if outputs == 3 else [-3.5])
    rf.fit(model, data, learning_rate=0, verbose=False)
    return model


def rows_of(path):
    with open(path, newline="") as file:
        return [*csv.DictReader(file)]


@pytest.mark.parametrize(("outputs", "options"), [(3, {}), (1, {"label_map": {2: 1}})])
def test_class_maps_and_probabilities(tmp_path, outputs, options):
    data = read(drawn(tmp_path, 5), **options)
    model, (x, y) = knowing(data, outputs), data[:]
    for given in (data, x, [{"photo": tmp_path / f"list-{row}.png"} for row in range(5)]):
        assert torch.equal(rf.predict(model, given, batch_size=2), y)
    shares = rf.predict(model, data, probabilities=True)
    assert torch.equal(shares.argmax(1), y) and torch.allclose(shares.sum(1), torch.tensor(1.0))


def test_a_file_for_each_picture_at_its_own_size(tmp_path):
    classes = [shapes(size) for size in ((120, 80), (50, 90), (60, 40))]
    pictures = [*map(painted, classes)]
    pictures[1] = pictures[1].transpose(Image.Transpose.ROTATE_90)
    pictures[1].getexif()[0x0112] = 6
    data = read(listed(tmp_path, classes, pictures))
    out = rf.predict(
        knowing(data), data.subset([2, 0, 1, 0]), out=tmp_path / "out", keep="photo", probabilities=True
    )
    rows = rows_of(out / "predictions.csv")
    assert [row["mask"] for row in rows] == ["list-2.png", "list-0.png", "list-1.png", "list-0-3.png"]
    for row, number in zip(rows, [2, 0, 1, 0], strict=True):
        with Image.open(out / row["mask"]) as mask:
            assert mask.mode == "P" and (np.asarray(mask) == classes[number]).mean() > 0.98
        assert row["photo"] == f"list-{number}.png" and np.load(out / row["probabilities"]).shape == (
            3,
            40,
            60,
        )


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ((shapes() > 0).astype(np.uint8) * 255, {}),
        (shapes() + 1, {"classes": [1, 2, 3]}),
        (shapes().astype(np.uint16) * 500, {"classes": [0, 500, 1000]}),
        (COLOURS[shapes()], {"classes": COLOURS[:3]}),
    ],
)
def test_files_hold_what_the_training_masks_did(tmp_path, stored, options):
    data = read(listed(tmp_path, [stored], [painted(shapes())]), **options)
    rf.predict(knowing(data, 3 if options else 1), data, out=tmp_path / "found.parquet")
    with Image.open(tmp_path / "found" / "list-0.png") as mask:
        assert np.array_equal(mask, stored)


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@pytest.mark.parametrize("streaming", [False, True])
def test_a_skipped_row_is_blank(tmp_path, streaming):
    path = drawn(tmp_path, 3)
    train = read(path)
    model = knowing(train)
    (tmp_path / "list-1.png").write_bytes(b"no picture")
    data = read(
        path, like=train.schema.without_label(), on_error="skip", max_bad_fraction=1, streaming=streaming
    )
    rf.predict(model, data, out=tmp_path / "found.csv", keep="photo")
    first, second, third = rows_of(tmp_path / "found.csv")
    assert (second["photo"], second["mask"]) == ("list-1.png", "")
    for row, seed in ((first, 0), (third, 2)):
        with Image.open(tmp_path / row["mask"]) as mask:
            assert np.array_equal(mask, shapes(seed=seed))


def test_only_earlier_predictions_are_written_over(tmp_path):
    data = read(drawn(tmp_path, 1))
    model = knowing(data)
    with pytest.raises(ValueError, match="holds something else"):
        rf.predict(model, data, out=tmp_path)
    for _ in range(2):
        rf.predict(model, data, out=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"list-0.png", "predictions.csv"}
