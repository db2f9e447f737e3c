"""Masks in `fit` and `evaluate`."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, interpolate
from torch.nn.utils import parameters_to_vector
from torch.utils.data import TensorDataset
from torchmetrics.classification import MulticlassF1Score, MulticlassJaccardIndex

import rowfeed as rf
from tests.schema.masks.drawn import drawn, listed, painted, read, shapes

SGD = {"optimizer": torch.optim.SGD, "learning_rate": 1, "verbose": False}


class Pixels(nn.Module):
    def __init__(self, outputs=3, stride=1, wrapped=lambda logits: logits):
        super().__init__()
        torch.manual_seed(1)
        self.layer, self.wrapped = nn.Conv2d(3, outputs, stride, stride), wrapped

    def forward(self, x):
        return self.wrapped(self.layer(x))


@pytest.fixture
def path(tmp_path):
    """Of each mask a different share is unlabelled, and of the first all."""
    classes = [shapes(seed=seed) for seed in range(4)]
    masks = [
        np.where(np.arange(60) < edge, 255, one) for edge, one in zip((60, 45, 0, 9), classes, strict=True)
    ]
    return listed(tmp_path, [mask.astype(np.uint8) for mask in masks], [*map(painted, classes)])


def assert_one_step(data, loss_of, make=Pixels, batch_size=1, **options):
    model, by_hand = make(), make()
    x, y = data[:]
    loss = loss_of(by_hand.layer(x), y.masked_fill(y == 255, -100))
    loss.backward()
    torch.optim.SGD(by_hand.parameters(), 1).step()
    history = rf.fit(model, data, batch_size=batch_size, gradient_accumulation_steps=4, **SGD, **options)
    assert history["loss"] == pytest.approx([loss.item()], rel=1e-4)
    ours, theirs = (parameters_to_vector(one.parameters()) for one in (model, by_hand))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("ignore_index", [None, 255])
@pytest.mark.parametrize(
    "loss", [None, nn.CrossEntropyLoss(), nn.CrossEntropyLoss(ignore_index=255), cross_entropy]
)
def test_an_update_is_a_mean_over_the_pixels_that_count(path, loss, ignore_index):
    assert_one_step(read(path, ignore_index=ignore_index), cross_entropy, loss=loss)


@pytest.mark.parametrize(("ignore_index", "held"), [(None, 255), (255, -100)])
def test_a_loss_of_ones_own_gets_the_masks_as_they_are(path, ignore_index, held):
    def own(logits, y):
        return cross_entropy(logits, y, ignore_index=held)

    assert_one_step(read(path, ignore_index=ignore_index), cross_entropy, loss=own)


def test_class_weights(path):
    data = read(path, classes=["ground", "disc", "box"])
    y, weights = data[:][1], torch.tensor([1.0, 5, 1])
    for given, options in [
        (weights, {"class_weight": {"disc": 5}}),
        (weights, {"loss": nn.CrossEntropyLoss(weights)}),
        (1 / y[y < 255].bincount(), {"class_weight": "balanced"}),
    ]:
        assert_one_step(data, lambda logits, y, given=given: cross_entropy(logits, y, given), **options)


@pytest.mark.parametrize("wrapped", [lambda logits: logits, lambda logits: logits.squeeze()])
@pytest.mark.parametrize("loss", [None, nn.BCEWithLogitsLoss()])
def test_one_channel_serves_two_classes(path, wrapped, loss):
    def by_hand(logits, y):
        return binary_cross_entropy_with_logits(logits[:, 0][y >= 0], y[y >= 0].float())

    assert_one_step(read(path, label_map={2: 1}), by_hand, lambda: Pixels(1, 1, wrapped), loss=loss)


@pytest.mark.parametrize(
    "wrapped", [lambda out: {"out": out, "aux": -out}, lambda out: SimpleNamespace(logits=out)]
)
def test_outputs_of_other_libraries_at_a_lower_resolution(path, wrapped):
    def by_hand(logits, y):
        return cross_entropy(interpolate(logits, (40, 60), mode="bilinear"), y)

    assert_one_step(read(path), by_hand, lambda: Pixels(3, 4, wrapped))


@pytest.mark.parametrize("outputs", [3, 7])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_figures_are_of_all_pixels_together(path, outputs, batch_size):
    data, model = read(path), Pixels(outputs)
    with torch.no_grad():
        model.layer.weight[1:3, :, 0, 0] += 1.5 * torch.eye(3)[:2]
        model.layer.bias[:] = torch.tensor([0.3, 0, 0, -9, -9, -9, -9])[:outputs]
        model.layer.weight[2, 0] += 2
    x, y = data[:]
    found = model(x).argmax(1)
    metrics = {"dice": "dice", "f1": "f1", "theirs": MulticlassJaccardIndex(outputs)}
    figures = rf.evaluate(model, data, batch_size=batch_size, metrics=metrics)
    iou, dice = (
        kind(outputs, ignore_index=255)(found, y).item()
        for kind in (MulticlassJaccardIndex, MulticlassF1Score)
    )
    assert 0.1 < iou < 0.9
    assert figures == pytest.approx(
        {
            "loss": cross_entropy(model(x), y, ignore_index=255).item(),
            "accuracy": (found == y)[y < 255].float().mean().item(),
            "iou": iou,
            "theirs": iou,
            "dice": dice,
            "f1": dice,
        },
        rel=1e-4,
    )
    assert rf.evaluate(model, TensorDataset(x, y), metrics=["iou"])["iou"] == pytest.approx(iou)


@pytest.mark.parametrize(
    ("model", "options", "said"),
    [
        (Pixels(2), {}, r"as \[batch, 3, height, width\]"),
        (Pixels(3, 1, lambda logits: logits.mean((2, 3))), {}, "a score for each class at each pixel"),
        (Pixels(3), {"loss": nn.BCEWithLogitsLoss()}, "does not suit"),
        (Pixels(3), {"metrics": ["rmse"]}, "does not suit"),
    ],
)
def test_what_does_not_suit_masks_is_refused(path, model, options, said):
    with pytest.raises(ValueError, match=said):
        rf.fit(model, read(path), verbose=False, **options)


def test_a_class_that_has_no_output_is_refused(path):
    with pytest.raises(ValueError, match="A mask holds 3, but the model has 3"):
        rf.fit(Pixels(), read(path).map(lambda batch: (batch[0], batch[1] % 255 + 1)), verbose=False)


def test_validation_needs_masks(path):
    train = read(path)
    with pytest.raises(ValueError, match="has no mask"):
        rf.fit(Pixels(), train, read(path, like=train, drop="mask"), verbose=False)


@pytest.mark.long
def test_the_default_model_learns_shapes_and_is_saved(tmp_path):
    train, val = read(drawn(tmp_path, 60, (33, 25)), size=(25, 33), augment=True).split(48, 12)
    torch.manual_seed(0)
    model, stopping = rf.models.default(train), rf.callbacks.EarlyStopping("val_iou", patience=9)
    options = {"batch_size": 8, "learning_rate": 0.01, "callbacks": [stopping], "verbose": False}
    history = rf.fit(model, train, val, epochs=6, checkpoint=tmp_path / "run", **options)
    assert stopping.best == max(history["val_iou"]) > 0.95
    loaded, schema = rf.load(tmp_path / "run")
    assert schema == train.schema and rf.evaluate(loaded, val)["iou"] == pytest.approx(
        stopping.best, abs=1e-3
    )
    assert [loaded(torch.ones(1, 3, *size)).shape[2:] for size in ((1, 1), (50, 7))] == [(1, 1), (50, 7)]
