import math
from types import SimpleNamespace

import pytest
import torch
import torchmetrics
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import rowfeed as rf
from tests.sources import numbered
from tests.training import batched, network, tensors

approx = pytest.approx


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_regression_figures_are_means_over_rows(size):
    model, (x, y) = network(), tensors()
    error = (model(x)[:, 0] - y).detach()
    mse = error.square().mean().item()
    expected = {"loss": mse, "rmse": mse**0.5, "mae": error.abs().mean().item()}
    expected["r2"] = 1 - mse / y.var(correction=0).item()
    assert rf.evaluate(model, TensorDataset(x, y), batch_size=size) == approx(expected, abs=1e-6)


def test_r2_of_several_targets_is_the_mean_of_theirs():
    y = torch.randn(50, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 1000])
    guess = torch.stack([y[:, 0], y[:, 1].mean().expand(50)], 1)
    assert rf.evaluate(nn.Identity(), batched(guess, y))["r2"] == approx(0.5)


@pytest.mark.parametrize(
    "loss",
    [
        None,
        nn.CrossEntropyLoss(torch.tensor([1.0, 9.0, 2.0])),
        nn.CrossEntropyLoss(ignore_index=1),
        functional.cross_entropy,
    ],
)
def test_the_loss_does_not_depend_on_the_batch_size(loss):
    model, (x, y) = network(3), tensors(classes=3)
    figures = rf.evaluate(model, batched(x, y, size=11), loss=loss)
    assert figures["loss"] == approx((loss or functional.cross_entropy)(model(x), y).item())
    counted = y != getattr(loss, "ignore_index", -100)
    assert figures["accuracy"] == approx((model(x).argmax(1) == y)[counted].float().mean().item())


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_a_loss_that_is_not_a_mean_is_reported_as_one(reduction):
    model, batches = network(), batched(*tensors())
    figures = rf.evaluate(model, batches, loss=nn.MSELoss(reduction=reduction))
    assert figures == approx(rf.evaluate(model, batches))


def test_sample_weights_give_the_weighted_mean():
    model, (x, y) = network(), tensors()
    w = torch.arange(100.0)
    expected = ((model(x)[:, 0] - y).abs() * w).sum() / w.sum()
    assert rf.evaluate(model, batched(x, y, w), loss=nn.L1Loss())["loss"] == approx(expected.item())


def test_one_logit_two_logits_and_a_probability_agree():
    x, y = tensors(classes=2)
    logit = x[:, 1:2] - 0.3 * x[:, :1]
    names = ["auc", "f1", "recall", "precision"]
    one = rf.evaluate(nn.Identity(), batched(logit, y), metrics=names)
    assert rf.evaluate(nn.Identity(), batched(torch.cat([0 * logit, logit], 1), y), metrics=names) == approx(
        one
    )
    assert rf.evaluate(nn.Sigmoid(), batched(logit, y.float()), metrics=names, loss=nn.BCELoss()) == approx(
        one
    )
    positive, negative = logit[y == 1], logit[y == 0]
    assert one["auc"] == approx((positive > negative.T).float().mean().item())
    assert one["recall"] == approx((positive > 0).float().mean().item())


def test_logits_that_happen_to_lie_between_0_and_1_are_still_logits():
    figures = rf.evaluate(nn.Identity(), [(torch.tensor([0.1, 0.2]), torch.tensor([1, 1]))], metrics="recall")
    assert figures["recall"] == 1


def test_torchmetrics_objects_are_copied_and_named():
    model, (x, y) = network(3), tensors(classes=3)
    metric = torchmetrics.F1Score("multiclass", num_classes=3, average="macro")
    figures = rf.evaluate(model, batched(x, y), metrics=[metric, "f1"])
    assert not metric.update_called
    assert figures["multiclass_f1_score"] == figures["f1"] == approx(metric(model(x), y).item())
    assert "own" in rf.evaluate(model, batched(x, y), metrics={"own": metric})


def test_metrics_that_keep_every_row_are_for_validation_only():
    batches = batched(*tensors(classes=2))
    history = rf.fit(network(2), batches, batches, metrics=["auc", "f1"])
    assert {"val_auc", "val_f1", "f1"} < set(history)
    assert "auc" not in history


def test_multilabel():
    x, _ = tensors()
    y = (x > 0).float()
    y[:25, 0] = 1 - y[:25, 0]
    figures = rf.evaluate(nn.Identity(), batched(x, y), loss=nn.BCEWithLogitsLoss(), metrics=["f1"])
    assert figures["accuracy"] == 375 / 400
    assert figures["loss"] == approx(functional.binary_cross_entropy_with_logits(x, y).item())
    assert 0.9 < figures["f1"] < 1


def test_a_label_for_each_token():
    generator = torch.Generator().manual_seed(0)
    logits, y = torch.randn(10, 6, 5, generator=generator), torch.randint(5, (10, 6), generator=generator)
    y[:4, 2:] = -100
    figures = rf.evaluate(nn.Identity(), batched(logits, y, size=4))
    assert figures["loss"] == approx(functional.cross_entropy(logits.transpose(1, 2), y).item())
    assert figures["accuracy"] == approx((logits.argmax(2) == y).sum().item() / 44)


@pytest.mark.parametrize(("outputs", "label"), [(3, 3), (3, -1), (1, 2)])
def test_a_label_outside_the_outputs_is_explained_however_late(outputs, label):
    x, y = tensors(classes=2)
    y[90] = label
    with pytest.raises(ValueError, match=f"label is {label}, but the model has {outputs} output"):
        rf.evaluate(network(outputs), batched(x, y))


def test_too_few_outputs_for_the_schemas_classes_are_explained():
    with pytest.raises(ValueError, match="The data has 5 classes"):
        rf.fit(nn.Linear(3, 4), numbered(50, classes=5))


def test_several_outputs_for_one_amount_are_not_broadcast():
    with pytest.raises(ValueError, match=r"shape \[16, 16\] and the labels \[16\]"):
        rf.evaluate(network(16), batched(*tensors()))


class Whole(nn.Module):
    def forward(self, x):
        return x["numeric"]


class Named(nn.Module):
    def forward(self, input_ids, numeric, attention_mask=None):
        assert attention_mask is not None
        return numeric


class SomeNamed(nn.Module):
    def forward(self, numeric):
        return numeric, None


class Open(nn.Module):
    def forward(self, input_ids=None, labels=None, **rest):
        return SimpleNamespace(logits=rest["numeric"])


@pytest.mark.parametrize("model", [Whole, Named, SomeNamed, Open])
def test_a_dict_is_passed_as_forward_asks(model):
    assert rf.evaluate(model(), numbered(30, classes=3, text=True))["accuracy"] == approx(1 / 3)


def test_a_dict_for_a_plain_layer_is_explained():
    with pytest.raises(TypeError, match='dict of "numeric"'):
        rf.evaluate(network(), numbered(30, text=True))


def test_modes_are_kept_and_dropout_is_off():
    model, batches = network(dropout=0.5), batched(*tensors())
    model[0].eval()
    assert rf.evaluate(model, batches) == rf.evaluate(model, batches)
    assert [layer.training for layer in model] == [False, True, True, True]


def test_a_training_loader_is_evaluated_whole_and_without_augmentation():
    model, data = network(2, inputs=3), numbered(50, augment=True)
    expected = rf.evaluate(model, numbered(50))
    assert rf.evaluate(model, rf.Loader(data, 16, shuffle=True, drop_last=True)) == approx(expected)
    assert rf.evaluate(model, DataLoader(data, 16)) == approx(expected)


def test_auc_leaves_out_classes_that_the_rows_lack():
    y = torch.tensor([0, 0, 2, 2])
    logits = torch.eye(4)[y]
    assert rf.evaluate(nn.Identity(), [(logits, y)], metrics="auc")["auc"] == 1
    assert math.isnan(rf.evaluate(nn.Identity(), [(logits[:2, :2], y[:2])], metrics="auc")["auc"])
    answers = logits.long()
    assert rf.evaluate(nn.Identity(), [(logits, answers)], metrics="auc")["auc"] == 1


@pytest.mark.parametrize("padding", [0, -100])
def test_ignored_tokens_count_in_no_figure(padding):
    logits, y = torch.eye(3)[None, [1, 2, 1, 1]], torch.tensor([[1, 2, padding, padding]])
    loss = nn.CrossEntropyLoss(ignore_index=padding)
    figures = rf.evaluate(nn.Identity(), [(logits, y)], loss=loss, metrics="f1")
    assert figures["accuracy"] == figures["f1"] == 1


@pytest.mark.parametrize("loss", [None, nn.BCEWithLogitsLoss()])
def test_integer_answers_for_each_output_are_multilabel(loss):
    logits, y = torch.tensor([[2.0, 1, 1, -1]]), torch.tensor([[1, 0, 1, 0]])
    assert rf.evaluate(nn.Identity(), [(logits, y)], loss=loss)["accuracy"] == 0.75
    with pytest.raises(ValueError, match="A label is 5"):
        rf.evaluate(nn.Identity(), [(logits, 5 * y)], loss=loss)


@pytest.mark.parametrize(("outputs", "y", "message"), [(1, [0, 1], "learn nothing"), (3, [1, 1.5], "is 1.5")])
def test_cross_entropy_that_would_mean_nothing_is_refused(outputs, y, message):
    with pytest.raises(ValueError, match=message):
        rf.evaluate(nn.Identity(), [(torch.ones(2, outputs), torch.tensor(y))], loss=nn.CrossEntropyLoss())


def test_counts_under_a_loss_of_ones_own_are_amounts():
    batches = [(torch.tensor([1.0, 4.0]), torch.tensor([2, 5]))]
    assert rf.evaluate(nn.Identity(), batches, loss=lambda output, y: (output - y).abs())["mae"] == 1
